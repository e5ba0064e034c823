"""The doctor's probe of a source that no hub has."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.cli.doctor import sources
from pipeline.ingest.sources.connection import Connection
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.wire.udps import HEADER, HEADER_BYTES, PacketType, fragment
from tests.ingest.packets import Format, signal
from tests.ingest.peer import Peer
from tests.support import marte
from tests.support.counter import CountingProducer
from tests.support.hub import silent_address
from tests.support.netns import run_in_namespace
from tests.support.waiting import wait_until

FORM = Format(*(signal(f"v{number}", "f8") for number in range(30)))
"""Its CONFIG has several fragments."""


def tried(addr, limits=None, **settings):
    return sources.probe(SourceSettings(label="a", addr=addr, **settings), limits or HubSettings())


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(Connection, "probe_timeout_s", 1.0)


def test_a_streaming_producer_is_ok():
    with CountingProducer() as producer:
        assert tried(producer.addr) == ("ok", f"{producer.addr} describes 2 signals, and sends DATA", "")


def test_a_producer_between_pulses_is_a_warning_and_is_left_again(impatient):
    with Peer(FORM) as peer:
        finding = tried(peer.addr)
        wait_until(lambda: peer.heard[-1] == PacketType.DISCONNECT)
        assert (finding.level, "30 signals, but no DATA" in finding.summary) == ("warning", True)
        finding = tried(peer.addr, HubSettings(max_signals=29))
        assert (finding.level, "MaxSignals" in finding.summary) == ("fault", True)


def test_silence_rubbish_and_a_wrong_sender_are_faults(impatient):
    assert "sent no CONFIG" in tried(silent_address()).summary
    with socket.socket(type=socket.SOCK_DGRAM) as udp, ThreadPoolExecutor(1) as thread:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(20)
        finding = thread.submit(tried, f"127.0.0.1:{udp.getsockname()[1]}")
        _, client = udp.recvfrom(100)
        whole = FORM.announcement()[0]
        for rubbish in (b"", b"UDPS", whole[:40], HEADER.pack(*HEADER.unpack_from(whole)[:3], 5, 1, 0)):
            udp.sendto(rubbish, client)
        marte.send(FORM.announcement(), client[1])
        assert finding.result().level == "fault"
        assert "from another address or port" in finding.result().summary


def test_a_producer_that_a_program_here_receives_is_sent_nothing():
    with Peer(FORM) as peer, socket.socket(type=socket.SOCK_DGRAM) as ingest:
        ingest.connect(("127.0.0.1", peer.port))
        finding = tried(f"localhost:{peer.port}")
    assert (finding.level, "left alone" in finding.summary, peer.heard) == ("warning", True, [])


@pytest.mark.parametrize(
    ("datagram", "level", "words"),
    [
        (marte.records([1])[0], "ok", "5 signals arrive"),
        (b"short", "fault", "had 5 bytes, but the cfg's signals take 25"),
    ],
)
def test_a_stock_sender_is_listened_to(datagram, level, words):
    addr = silent_address()
    with ThreadPoolExecutor(1) as thread:
        finding = thread.submit(tried, addr, marte_signals=marte.LAYOUT)
        wait_until(lambda: marte.send([datagram], int(addr.partition(":")[2])) or finding.done())
    assert (finding.result().level, words in finding.result().summary) == (level, True)


def test_a_stock_sender_that_is_silent_or_whose_port_is_held(impatient):
    finding = tried(silent_address(), marte_signals=marte.LAYOUT, destination="127.0.0.2")
    assert (finding.level, "sends to 127.0.0.2" in finding.summary) == ("fault", True)
    with Peer(None) as holder:
        assert "left alone" in tried(holder.addr, marte_signals=marte.LAYOUT).summary


def a_multicast_producer_answers_over_tcp():
    Connection.probe_timeout_s = 20
    with (
        Peer(None, 5000) as peer,
        socket.create_server(("127.0.0.1", 5000)) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        finding = thread.submit(tried, peer.addr, multicast_group="239.1.2.3")
        control, _ = server.accept()
        with control, control.makefile("rb") as heard:
            assert HEADER.unpack(heard.read(HEADER_BYTES))[1] == PacketType.CONNECT
            control.sendall(b"".join(fragment(PacketType.CONFIG, 0, FORM.payload, 1000)))
            peer.send(FORM.update(0, 0, *range(30)), ("239.1.2.3", 5001))
            assert HEADER.unpack(heard.read())[1] == PacketType.DISCONNECT
    assert finding.result().level == "ok"
    assert "no interface 'eth9'" in tried(peer.addr, multicast_group="239.1.2.3", interface="eth9").summary


def test_multicast():
    run_in_namespace(a_multicast_producer_answers_over_tcp)
