"""A Receiver and a producer, over loopback sockets."""

import socket
import time

import numpy as np
import pytest

from pipeline.wire.udps import PacketType, header_only
from tests.ingest.packets import MS, Format, scalar, signal
from tests.ingest.peer import Peer, listening
from tests.support.netns import run_in_namespace
from tests.support.waiting import wait_until

FORM = scalar()


def updates(numbers, form=FORM, first_value=0):
    return [datagram for k in numbers for datagram in form.update(k, k * MS, first_value + k)]


def test_it_keeps_the_session_alive_and_disconnects(monkeypatch):
    monkeypatch.setattr("pipeline.ingest.sources.udps_unicast.ACK_PERIOD_NS", 200 * MS)
    with Peer(FORM) as peer:
        with listening(peer.addr, silence_s=60) as listener:
            listener.until(lambda _: peer.heard.count(PacketType.ACK) >= 2)
        wait_until(lambda: peer.heard[-1] == PacketType.DISCONNECT)
    assert peer.heard[0] == PacketType.CONNECT


def test_a_report_that_has_signals_says_connected():
    with Peer(FORM) as peer, listening(peer.addr, silence_s=60) as listener:
        assert listener.until(lambda report: report.signal_count).state == "connected"


def test_it_finds_a_producer_that_starts_late_and_one_that_comes_back():
    with Peer(None) as absent:
        port = absent.port
    with listening(absent.addr, silence_s=0.3) as listener:
        assert absent.addr in listener.until_note("does not answer")
        for life in range(2):
            with Peer(FORM, port) as peer:
                report = listener.until_state("connected")
                peer.send(updates(range(50), first_value=50 * life))
                assert listener.until_values(50 + 50 * life) == list(range(50 + 50 * life))
            assert not any("does not answer" in note for note in report.notes)
            report = listener.until_state("disconnected")
    assert (report.counters["reconnects"], report.counters["restarts"], report.total_lost) == (1, 1, 0)


@pytest.mark.parametrize("numbers", [[], [0, 1, 2, 3], [0, 1, 2, 3, 5]], ids=["idle", "busy", "one held"])
def test_a_producer_that_says_goodbye_is_disconnected(numbers):
    with Peer(FORM) as peer, listening(peer.addr, silence_s=600) as listener:
        listener.until_state("connected")
        peer.form = None
        peer.send([*updates(numbers), header_only(PacketType.DISCONNECT)])
        assert listener.until_state("disconnected").signal_count == 1


def test_a_config_that_was_lost_is_asked_for():
    with Peer(FORM) as peer, listening(peer.addr, silence_s=600) as listener:
        listener.until_state("connected")
        peer.form = Format(signal("w", "i2"))
        peer.send(updates([0], peer.form))
        listener.until(lambda report: report.counters["config_changes"])
        peer.send(updates(range(1, 5), peer.form))
        assert listener.until_values(4, "w") == [1, 2, 3, 4]


def test_foreign_senders_and_garbage_are_counted_and_disturb_nothing():
    rng = np.random.default_rng(0)
    with Peer(FORM) as peer, listening(peer.addr) as listener, socket.socket(type=socket.SOCK_DGRAM) as other:
        listener.until_state("connected")
        for k, size_bytes in enumerate([0, 1, 16, 17, 1400, 65507]):
            for datagram in (*updates([k], first_value=-99), *Format().announcement()):
                other.sendto(datagram, peer.client)
            peer.send([rng.bytes(size_bytes), *updates([k])])
        assert listener.until_values(6) == list(range(6))
        counters = listener.receiver.report(0).counters
    assert {name: n for name, n in counters.items() if n} == {"foreign_sender": 12, "not_udps": 6}


def test_the_largest_datagram_and_the_statistics():
    form, values = Format(signal("v", "u1", 100_000)), np.arange(100_000).astype(np.uint8)
    with Peer(form) as peer, listening(peer.addr) as listener:
        listener.until_state("connected")
        for k in range(3):
            peer.send(form.update(k, k * 100 * MS, values, datagram_bytes=65507))
            listener.receiver.run_round()
        assert listener.until_values(300_000) == 3 * values.tolist()
        cycle = listener.receiver.report(0).cycle
    assert (cycle.fragments_per_cycle, cycle.bytes_per_cycle, sum(cycle.histogram)) == (2, 100_008, 2)
    assert 0 < cycle.min_ms <= cycle.average_ms <= cycle.max_ms


def test_arrival_is_the_kernels_time_and_not_that_of_reading():
    with Peer(FORM) as peer, listening(peer.addr) as listener:
        listener.until_state("connected")
        before_ns = time.time_ns()
        peer.send(updates([0]))
        after_ns = time.time_ns()
        time.sleep(0.2)
        listener.until_values(1)
        assert before_ns - 20 * MS < listener.read().time_ns[0] < after_ns + 20 * MS


def _faults_of(*addresses):
    faults = []
    for addr in addresses:
        with listening(addr) as listener:
            faults += listener.until_state("disconnected").notes
    return faults


def test_an_unknown_host_and_an_unreachable_one_are_named():
    unknown, unreachable = run_in_namespace(_faults_of, "no-such-host.invalid:44500", "192.0.2.1:44500")
    assert "the host 'no-such-host.invalid' is unknown" in unknown
    assert "cannot reach 192.0.2.1:44500" in unreachable
