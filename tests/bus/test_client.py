"""The clients' ends of the bus, against bare sockets that stand where control's would."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import zmq

from pipeline.bus.client import Reporter, Subscriber, request
from pipeline.bus.endpoints import COMMANDS, REPORTS, STATE, open_socket
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.messages import Added, Done, GetState, Refused, SourceReport
from pipeline.protocol.schema import decode, encode
from pipeline.runtime.instance import Instance
from tests.support.waiting import wait_until


@pytest.fixture
def instance(tmp_path):
    """Far deeper than a Unix socket's path may be."""
    run_dir = tmp_path / ("deep " * 40)
    run_dir.mkdir()
    return Instance(run_dir)


def bound(kind: int, instance: Instance, name: str) -> zmq.Socket:
    socket = open_socket(kind)
    socket.rcvtimeo = 10_000
    socket.bind(instance.endpoint(name))
    return socket


def test_a_command_whose_reply_is_lost_is_sent_again(instance):
    with bound(zmq.ROUTER, instance, COMMANDS) as control, ThreadPoolExecutor() as threads:
        reply = threads.submit(request, instance, GetState(), Added)
        first, second = control.recv_multipart(), control.recv_multipart()
        control.send_multipart([second[0], *encode(Added(id="s1"))])
        assert (first, reply.result()) == (second, Added(id="s1"))


def test_a_refusal_is_raised_with_its_reason(instance):
    with bound(zmq.ROUTER, instance, COMMANDS) as control, ThreadPoolExecutor() as threads:
        reply = threads.submit(request, instance, GetState(), Done)
        control.send_multipart([control.recv_multipart()[0], *encode(Refused(reason="not today"))])
        with pytest.raises(PipelineError, match="not today"):
            reply.result()


def test_silence_and_absence_are_told_apart(instance, tmp_path):
    with pytest.raises(HubUnavailableError, match=r"did not answer in 0\.1 s"):
        request(instance, GetState(), Done, timeout_s=0.1)
    with pytest.raises(HubUnavailableError, match="no hub at"):
        request(Instance(tmp_path / "absent"), GetState(), Done)


def test_a_subscriber_gets_only_its_kinds_and_ends_on_the_newest(instance):
    with bound(zmq.XPUB, instance, STATE) as control, closing(Subscriber(instance, Added)) as subscriber:
        assert control.recv() == b"\x01Added"
        for message in (Added(id="old"), Done(), Added(id="new")):
            control.send_multipart(encode(message))
        assert wait_until(lambda: subscriber.receive(0.1) == [Added(id="new")])
        assert subscriber.receive() == []


def test_a_reporter_neither_waits_nor_hoards_while_control_is_away(instance):
    with closing(Reporter(instance)) as reporter:
        for _ in range(1000):
            reporter.send(SourceReport(number=1))
        with bound(zmq.PULL, instance, REPORTS) as control:
            stale = 0
            while decode(control.recv_multipart()).number == 1:
                stale += 1
                reporter.send(SourceReport(number=2))
                if not control.poll(100):
                    reporter.send(SourceReport(number=2))
    assert stale <= 4


def test_one_directory_is_one_instance_however_it_is_spelt(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "run")
    run, link, other = (Instance(tmp_path / name).segment_name(1) for name in ("run", "link/.", "other"))
    assert run == link != other
