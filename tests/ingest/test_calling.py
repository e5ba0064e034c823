"""Finding a producer that has been started again, and keeping off its port."""

import ctypes
import socket
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest

from pipeline.ingest.kernels.keepalive import KeepAlive, _is_gone, _note_keepalive, keepalive_due_ns
from pipeline.ingest.pump_memory import REMOTE_REFUSAL_NS
from pipeline.ingest.sources.udps_multicast import TcpControl
from pipeline.native.records import new
from pipeline.runtime.sockets import OWN_PORTS, bind_own_port
from pipeline.wire.udps import PacketType
from tests.ingest.packets import MS, S, scalar
from tests.ingest.peer import Peer, listening
from tests.support.netns import run_in_namespace

FORM = scalar()
CLONE_NEWNS = 0x20000


def updates(numbers):
    return [datagram for k in numbers for datagram in FORM.update(k, k * MS, k)]


def probes(closed_ns, opened_ns, until_ns, *, refusal_period_ns=0):
    """When the ACKs and the CONNECTs go to a producer that was last heard at 1 s, and never answers."""
    keepalive = new(
        KeepAlive, may_connect=1, may_ack=1, refusal_lasts_ns=REMOTE_REFUSAL_NS * (refusal_period_ns > 0)
    )
    acks, connects = [], []
    while (now_ns := int(keepalive_due_ns(keepalive, S, MS))) < until_ns:
        (connects if _note_keepalive(keepalive, S, MS, now_ns) else acks).append(now_ns)
        if closed_ns <= now_ns < opened_ns and now_ns - keepalive.refused_ns >= refusal_period_ns:
            keepalive.refused_ns = now_ns + 1000
    return acks, connects


@pytest.mark.parametrize("refusal_period_ns", [0, S], ids=["local", "remote"])
@pytest.mark.parametrize("seed", range(10))
def test_connect_comes_within_50_ms_of_the_ports_opening(seed, refusal_period_ns):
    dice = np.random.default_rng(seed)
    closed_ns = S + int(dice.choice([0, 1]) * dice.integers(100 * S))
    opened_ns = closed_ns + int(dice.choice([101 * MS, 300 * MS, 60 * S])) + int(dice.integers(50 * MS))
    _, connects = probes(closed_ns, opened_ns, opened_ns + 10 * S, refusal_period_ns=refusal_period_ns)
    arrived = [at_ns - opened_ns for at_ns in connects if at_ns >= opened_ns]
    assert arrived[0] <= 50 * MS
    assert arrived[-1] <= (3 * S if refusal_period_ns else 50 * MS)


def test_a_silent_producer_gets_few_acks_and_no_connect():
    acks, connects = probes(0, 0, 61 * S)
    assert not connects
    assert 600 <= len(acks) <= 610


@pytest.mark.parametrize("was_streaming", [True, False])
def test_a_relaunched_producer_is_called_without_waiting_for_the_silence(was_streaming):
    with Peer(FORM) as first, listening(first.addr, silence_s=600) as listener:
        listener.until_state("connected")
        first.send(updates(range(50 * was_streaming)))
        listener.until(lambda _: first.heard.count(PacketType.ACK) >= 12)
        assert first.heard.count(PacketType.CONNECT) == 1 + was_streaming
        first.__exit__()
        listener.until_state("disconnected")
        with Peer(FORM, first.port) as second:
            # The pump alone, since Python's turn may be a quarter of a second away.
            listener.pump_until(lambda: second.client)
            assert listener.until_state("connected").counters["reconnects"] == 1


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_producer_that_falls_silent_is_called_though_nothing_is_refused(is_remote):
    keepalive = new(
        KeepAlive, may_connect=1, may_ack=1, answered_ns=1, refusal_lasts_ns=REMOTE_REFUSAL_NS * is_remote
    )
    calls_ns = []
    while (now_ns := int(keepalive_due_ns(keepalive, S, MS))) < 2 * S:
        calls_ns += [now_ns - S] * int(_note_keepalive(keepalive, S, MS, now_ns))
    assert calls_ns == (list(range(30 * MS, S, 25 * MS)) if is_remote else [30 * MS])
    keepalive.answered_ns = 2 * S
    assert not _is_gone(keepalive, 2 * S)


def test_a_restart_that_never_closes_the_port_is_called_at_once():
    with Peer(FORM) as peer, listening(peer.addr, silence_s=600) as listener:
        listener.until_state("connected")
        peer.send(updates(range(50)))
        listener.until(lambda _: peer.heard.count(PacketType.CONNECT) == 2)


def test_a_producer_that_starts_after_the_hub_is_called_by_the_pump():
    with Peer(None) as absent:
        pass
    with listening(absent.addr) as listener:
        listener.until_note("does not answer")
        with Peer(FORM, absent.port) as peer:
            listener.pump_until(lambda: peer.client)


def test_no_socket_of_a_source_has_an_ephemeral_port_or_keeps_a_producers():
    def own_ports():
        return {each.laddr.port for each in psutil.Process().net_connections("udp4")} - others

    with Peer(FORM) as peer:
        others = {each.laddr.port for each in psutil.Process().net_connections("udp4")}
        with listening(peer.addr) as listener:
            listener.until_state("connected")
            taken, client = own_ports(), peer.client
            assert client[1] in taken
            assert taken <= set(OWN_PORTS)
            listener.receiver.connection.avoid_ports(taken)
            listener.until(lambda _: peer.client != client)
            assert own_ports().isdisjoint(taken)
            peer.send(updates(range(5)))
            assert listener.until_values(5) == list(range(5))


def test_an_own_port_is_none_of_those_avoided():
    with socket.socket(type=socket.SOCK_DGRAM) as first, socket.socket(type=socket.SOCK_DGRAM) as second:
        bind_own_port(first, "127.0.0.1", ())
        avoided = set(OWN_PORTS) - {first.getsockname()[1]}
        with pytest.raises(OSError, match="are in use"):
            bind_own_port(second, "127.0.0.1", avoided)


def tcp_control_never_connects_to_itself():
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("44500 44501")
    for port in (44500, 44501):
        control = TcpControl(("127.0.0.1", port), {port})
        control.send(PacketType.DISCONNECT)
        assert (control.exchange(), control.is_open) == ([], False)


def a_name_is_followed_to_its_new_address():
    with tempfile.NamedTemporaryFile("w") as hosts:
        Path(hosts.name).write_text("127.0.0.2 producer.test\n")
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-private", "--bind", hosts.name, "/etc/hosts"], check=True)
        with listening("producer.test:5000") as listener:
            for life, host in enumerate(("127.0.0.2", "127.0.0.3")):
                Path(hosts.name).write_text(f"{host} producer.test\n")
                with Peer(FORM, 5000, host) as peer:
                    listener.until(lambda _, peer=peer: peer.client)
                    peer.send(updates(range(10 * life, 10 * life + 10)))
                    assert listener.until_values(10 * life + 10) == list(range(10 * life + 10))


@pytest.mark.parametrize(
    "scenario", [tcp_control_never_connects_to_itself, a_name_is_followed_to_its_new_address]
)
def test_in_a_namespace(scenario):
    run_in_namespace(scenario)
