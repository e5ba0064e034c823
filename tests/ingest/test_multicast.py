"""Multicast. Each scenario runs in a private network namespace, so its ports are free."""

import select
import socket

import pytest

from pipeline.wire.udps import HEADER, HEADER_BYTES, PacketType, fragment
from tests.ingest.packets import MS, Format, signal
from tests.ingest.peer import Peer, listening
from tests.support.netns import run_in_namespace

FORM = Format(signal("v", "f8"))
GROUP, OTHER_GROUP = "239.1.2.3", "239.1.2.4"


def updates(value, numbers=range(20), form=FORM):
    return [datagram for k in numbers for datagram in form.update(k, k * MS, value)]


def f17_two_groups_on_one_port_stay_apart():
    with (
        Peer(FORM) as first,
        Peer(FORM) as second,
        listening(first.addr, multicast_group=GROUP, data_port=5000, silence_s=0.3) as one,
        listening(second.addr, multicast_group=OTHER_GROUP, data_port=5000, interface="127.0.0.1") as two,
    ):
        one.until_state("connected")
        two.until_state("connected")
        first.send(updates(1.0), (GROUP, 5000))
        second.send(updates(2.0), (OTHER_GROUP, 5000))
        second.send(updates(3.0), ("127.0.0.1", 5000))
        assert (one.until_values(20), two.until_values(20)) == ([1.0] * 20, [2.0] * 20)
        assert f"{GROUP}:5000 at interface lo" in one.until_note("no DATA")
        assert not any(one.receiver.report(0).counters.values())


def a_config_on_the_group_is_enough():
    with Peer(None, 5000) as peer, listening(peer.addr, multicast_group=GROUP) as listener:
        listener.until(lambda _: peer.heard)
        narrow = Format(signal("v", "i2"))
        peer.send([*FORM.announcement(), *updates(1.5)], (GROUP, 5001))
        peer.send([*narrow.announcement(1), *updates(7, range(20, 40), narrow)], (GROUP, 5001))
        assert listener.until_values(40) == [1.5] * 20 + [7] * 20


def control_falls_back_to_tcp():
    with Peer(None, 5000) as peer, socket.create_server(("127.0.0.1", 5000)) as server:
        with listening(peer.addr, multicast_group=GROUP, silence_s=0.3) as listener:
            for life in range(2):
                listener.until(lambda _: select.select([server], [], [], 0)[0])
                control, _ = server.accept()
                listener.until(lambda _, control=control: select.select([control], [], [], 0)[0])
                assert HEADER.unpack(control.recv(HEADER_BYTES))[1] == PacketType.CONNECT
                frames = b"".join(fragment(PacketType.CONFIG, 0, FORM.payload, 100))
                control.sendall(frames[:110])
                listener.receiver.run_round()
                control.sendall(frames[110:])
                listener.until_state("connected")
                peer.send(updates(life, range(20 * life, 20 * life + 20)), (GROUP, 5001))
                assert listener.until_values(20 * life + 20)[-20:] == [life] * 20
                if life == 0:
                    control.sendall(b"This is no UDPS frame.")
                    control.close()
        with control, control.makefile("rb") as rest:
            assert HEADER.unpack(rest.read()[-HEADER_BYTES:])[1] == PacketType.DISCONNECT


def faults_are_named_and_a_port_is_taken_once_it_is_free():
    with Peer(FORM) as peer:
        with listening(peer.addr, multicast_group=GROUP, interface="eth9") as listener:
            assert "this machine has lo" in listener.until_note("there is no interface 'eth9'")
        with listening("127.0.0.1:65535", multicast_group=GROUP) as listener:
            assert "check DataPort" in listener.until_note("cannot join")
        with listening(peer.addr, multicast_group=GROUP, data_port=5000) as listener:
            with socket.socket(type=socket.SOCK_DGRAM) as holder:
                holder.bind(("0.0.0.0", 5000))
                assert f"{GROUP}:5000" in listener.until_note("the port is in use")
            listener.until_state("connected")
            peer.send(updates(1.0), (GROUP, 5000))
            assert listener.until_values(20) == [1.0] * 20


@pytest.mark.parametrize(
    "scenario",
    [
        f17_two_groups_on_one_port_stay_apart,
        a_config_on_the_group_is_enough,
        control_falls_back_to_tcp,
        faults_are_named_and_a_port_is_taken_once_it_is_free,
    ],
)
def test_in_a_namespace(scenario):
    run_in_namespace(scenario)
