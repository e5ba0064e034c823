"""The control process, in a running hub."""

import signal
import time
from contextlib import closing

import numpy as np
import psutil
import pytest
import zmq

import pipeline
from pipeline.bus.client import Subscriber, request
from pipeline.bus.endpoints import COMMANDS, REPORTS, open_socket
from pipeline.errors import PipelineError
from pipeline.protocol import messages
from pipeline.protocol.messages import Done, HubState, Refused
from pipeline.protocol.schema import decode, encode
from pipeline.protocol.settings import MIB
from tests.support.counter import CountingProducer
from tests.support.hub import RunningHub, is_alive, namespace, processes_in, silent_address
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient


def source_status(hub: RunningHub) -> dict:
    (source,) = hub.status()["sources"]
    return source


def wait_for_updates(hub: RunningHub, count: int) -> None:
    wanted = source_status(hub)["total_received"] + count
    wait_until(lambda: source_status(hub)["total_received"] >= wanted, 60, poll_s=0.1)


def test_killing_control_loses_no_sample_and_no_setting(hub):
    with CountingProducer() as producer, pipeline.connect(hub.run_dir) as client:
        source = hub.add_source(producer.addr, "counter")
        request(hub.instance, messages.SetMaxPoints(max_points=77), Done)
        wait_for_updates(hub, 10)
        ingest, before = hub.pid("ingest", source), hub.state()
        blocks = client.blocks("counter:Count", timeout_s=10)

        hub.kill("control")
        after = hub.state()
        sent_samples = producer.sent_samples
        counts = [next(blocks).values]
        while counts[-1][-1] < sent_samples:
            counts.append(next(blocks).values)

        assert set(np.diff(np.concatenate(counts))) == {1}
        whole = client.read("counter:Count")
        assert (whole.gaps, len(whole) > sent_samples) == ((), True)
        np.testing.assert_array_equal(whole.values, np.arange(len(whole)))
        assert (hub.pid("ingest", source), source_status(hub)["total_lost"]) == (ingest, 0)
        assert after.version >= before.version
        assert (after.max_points, after.wall_offset_ns) == (77, before.wall_offset_ns)
        assert [(s.id, s.number) for s in after.sources] == [(s.id, s.number) for s in before.sources]


def test_a_command_sent_while_control_is_dead_is_carried_out_once(hub):
    hub.kill("control")
    source = hub.add_source(silent_address())
    assert [s.id for s in hub.state().sources] == [source]
    assert [p["source"] for p in hub.status()["processes"] if p["role"] == "ingest"] == [source]


def test_a_late_subscriber_gets_the_whole_state_unasked(hub):
    source = hub.add_source(silent_address())
    with closing(Subscriber(hub.instance, HubState)) as subscriber:
        (state,) = subscriber.receive(timeout_s=10)
    assert [s.id for s in state.sources] == [source]


def test_bad_messages_are_refused_and_disturb_nothing(hub):
    control = hub.pid("control")
    with open_socket(zmq.PUSH) as reports, open_socket(zmq.DEALER) as commands:
        reports.connect(hub.instance.endpoint(REPORTS))
        commands.connect(hub.instance.endpoint(COMMANDS))
        commands.rcvtimeo = 10_000
        for frames in ([b""], [b"Nonsense", b"\x80"], [b"AddSource", b"\x80"], [b"GetState", b"\xc1"]):
            reports.send_multipart(frames)
            commands.send_multipart(frames)
            assert isinstance(decode(commands.recv_multipart()), Refused)
        commands.send_multipart(encode(Done()))
        assert decode(commands.recv_multipart()) == Refused(
            reason="Done is not a command for the control process"
        )
        wait_until(lambda: hub.instance.log_path("control").read_text().count("ignored a report") == 4)
    with pytest.raises(PipelineError, match="no source has the id or label 'absent'"):
        hub.remove_source("absent")
    assert hub.pid("control") == control


def test_a_label_reaches_no_file_name_and_no_supervisord_setting(hub):
    label = "../planted %(here)s ; #\n[program:planted]\ncommand = true"
    source = hub.add_source(silent_address(), label)
    assert [p["source"] for p in hub.status()["processes"] if p["role"] == "ingest"] == [source]
    assert source_status(hub)["label"] == label
    files = list((hub.run_dir / "streamhub-programs").glob("*.conf"))
    assert ["planted" in f"{file}{file.read_text()}" for file in files] == [False]


def test_a_frozen_ingest_is_reported_and_can_still_be_removed(hub):
    with CountingProducer() as producer:
        source = hub.add_source(producer.addr)
        wait_for_updates(hub, 1)
        ingest = psutil.Process(hub.pid("ingest", source))
        ingest.send_signal(signal.SIGSTOP)
        wait_until(lambda: source_status(hub)["state"] == "disconnected", poll_s=0.1)
        hub.remove_source(source)
    wait_until(lambda: not is_alive(ingest) and not hub.instance.segments())


def test_adding_and_removing_sources_levels_off(hub):
    """Most rounds remove the source while its ingest is starting, which is the harder race."""
    lasting = [psutil.Process(pid) for pid in (hub.status()["supervisord_pid"], hub.pid("control"))]
    lasting.append(psutil.Process(hub.pid("gateway")))

    def run(rounds: int) -> tuple[np.ndarray, np.ndarray, list]:
        for serial in range(rounds):
            source = hub.add_source(producer.addr, f"round {time.monotonic_ns()}")
            if serial % 50 == 0:
                wait_for_updates(hub, 1)
            hub.remove_source(source)
        wait_until(lambda: not hub.instance.segments())
        files = sorted(hub.run_dir.rglob("*"))
        return (
            np.array([p.memory_info().rss for p in lasting]),
            np.array([p.num_fds() for p in lasting]),
            files,
        )

    with CountingProducer() as producer:
        early_bytes, early_fds, early_files = run(50)
        late_bytes, _, late_files = run(150)
    assert late_files == early_files
    assert max(late_bytes - early_bytes) < 4 * MIB
    wait_until(lambda: all(p.num_fds() <= fds for p, fds in zip(lasting, early_fds, strict=True)))
    assert [p for p in processes_in(hub.run_dir) if "pipeline.ingest" in p.cmdline()] == []


def test_64_mib_of_shared_memory_gives_shorter_rings_and_a_warning(start_hub):
    with CountingProducer(rate_hz=4e6) as producer:  # 10 s of this is 153 MiB.
        small = namespace("mount", "mount -t tmpfs -o size=64m tmpfs /dev/shm")
        hub = start_hub("--source", producer.addr, prefix=small)
        wait_for_updates(hub, 1)
        ingest = hub.pid("ingest")
        wait_for_updates(hub, 70 * MIB // 4000)
        source = source_status(hub)
    with WebSocketClient(hub.url) as client:  # Only the hub's own processes see its /dev/shm.
        envelope = client.trace("s1:Count", n=100)
        newest = client.trace("s1:Count", t0=envelope["t"][-1] - 1e-5, t1=envelope["t"][-1])
    assert envelope["v"][0] == 0, "summaries outlive the raw samples"
    assert (newest["resolution"], set(np.diff(newest["v"]))) == (0, {1})
    assert any("the rings want" in note and "have 38.4 MiB" in note for note in source["notes"])
    assert "shared memory has 64.0 MiB free, so the memory budget is 51.2 MiB instead of 2,048" in hub.output
    assert source["allowance_bytes"] / 2 < source["used_bytes"] <= source["allowance_bytes"] < 64 * MIB
    assert source["wanted_bytes"] > 64 * MIB
    assert hub.pid("ingest") == ingest
