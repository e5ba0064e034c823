"""Multicast. Each scenario runs in a private network namespace, so its ports are free."""

import select
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from pipeline.ingest.socket_groups import MEASURED_PERIODS
from pipeline.protocol.settings import HubSettings
from pipeline.wire.udps import HEADER, HEADER_BYTES, PacketType, fragment
from tests.ingest.packets import MS, Format, signal
from tests.ingest.peer import Peer, listening
from tests.support.netns import run_in_namespace

FORM = Format(signal("v", "f8"))
GROUP, OTHER_GROUP = "239.1.2.3", "239.1.2.4"
SMALL_BUFFERS = HubSettings(socket_buffer_bytes=208 * 1024)
WIDE = Format(signal("v", "i8"), signal("rest", "u1", 1360))


def updates(value, numbers=range(20), form=FORM):
    return [datagram for k in numbers for datagram in form.update(k, k * MS, value)]


def two_groups_on_one_port_stay_apart():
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


def wide_updates(numbers):
    return (datagram for k in numbers for datagram in WIDE.update(k, k * MS, k, 0))


def a_stall_loses_nothing_until_the_sockets_are_full_and_then_counts_what_it_loses():
    with (
        Peer(WIDE) as peer,
        listening(peer.addr, SMALL_BUFFERS, multicast_group=GROUP, data_port=5000) as listener,
    ):
        listener.until_state("connected")
        peer.send(wide_updates(range(4400)), (GROUP, 5000))
        assert listener.until_values(4400) == list(range(4400))
        assert not any(listener.receiver.report(0).counters.values())
        peer.send(wide_updates(range(4400, 20_000)), (GROUP, 5000))
        # A drop shows once the first socket's turn has come again.
        for end in range(20_500, 25_000, 500):
            listener.receiver.run_round()
            peer.send(wide_updates(range(end - 500, end)), (GROUP, 5000))
        report = listener.until(lambda report: report.total_received + report.total_lost == end)
        assert report.total_lost == report.counters["kernel_drops"] > 0, report


def sockets_are_shared_out_anew_in_mid_stream_with_no_loss_and_no_repeat():
    with (
        Peer(FORM) as peer,
        listening(peer.addr, SMALL_BUFFERS, multicast_group=GROUP, data_port=5000) as listener,
    ):
        listener.until_state("connected")
        group, sent, stopping = listener.receiver.connection.sockets.multicast, [], threading.Event()

        def stream():
            while not stopping.wait(0.0002):
                sent.append(len(sent))
                peer.send(FORM.update(sent[-1], sent[-1] * MS, sent[-1]), (GROUP, 5000))

        thread, first_bytes = threading.Thread(target=stream), group.capacity_bytes
        thread.start()
        try:
            listener.until(lambda _: group.capacity_bytes < first_bytes / 4)
            traffic = listener.receiver.stream.memory.inbox.traffic
            assert traffic.busy_periods >= MEASURED_PERIODS
            traffic.peak_bytes = first_bytes
            listener.until(lambda _: group.capacity_bytes > first_bytes)
        finally:
            stopping.set()
            thread.join()
        assert listener.until_values(len(sent)) == sent
        report = listener.receiver.report(0)
        assert (any(report.counters.values()), report.notes) == (False, ())


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def add_interface(index=""):
    ip(f"link add name net0 {index} up type veth peer name net1")
    ip("link set net1 up")
    ip("address add 10.9.0.1/24 dev net0")
    ip("route replace 224.0.0.0/4 dev net0")


def send_by_the_route(datagrams):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for datagram in datagrams:
            sender.sendto(datagram, (GROUP, 5000))


def a_local_producer_is_heard_on_the_default_route():
    add_interface()
    with (
        Peer(FORM) as peer,
        listening(peer.addr, multicast_group=GROUP, data_port=5000) as listener,
        listening("127.0.0.1:5000", marte_signals="v:uint8", multicast_group=GROUP) as raw,
    ):
        listener.until_state("connected")
        raw.until_note("nothing has arrived")
        send_by_the_route([*updates(1.0), b"\7"])
        assert (listener.until_values(20), raw.until_values(1)) == ([1.0] * 20, [7])
        # Another host on that network is not heard.
        assert "0x0a090001" in Path("/proc/net/mcfilter").read_text()


def an_interface_that_is_made_again_is_joined_again():
    add_interface("index 50")
    with (
        Peer(FORM) as peer,
        listening(peer.addr, multicast_group=GROUP, data_port=5000, interface="net0") as listener,
    ):
        for life, index in enumerate(("index 60", "index 60", "")):
            listener.until(lambda _: socket.inet_aton(GROUP)[::-1].hex().upper() in memberships())
            listener.until(lambda report: report.signal_count)
            send_by_the_route(updates(life, range(20 * life, 20 * life + 20)))
            assert listener.until_values(20 * life + 20)[-20:] == [life] * 20
            ip("link delete net0")
            add_interface(index)


def memberships():
    return Path("/proc/net/igmp").read_text()


@pytest.mark.parametrize(
    "scenario",
    [
        two_groups_on_one_port_stay_apart,
        a_config_on_the_group_is_enough,
        control_falls_back_to_tcp,
        faults_are_named_and_a_port_is_taken_once_it_is_free,
        a_stall_loses_nothing_until_the_sockets_are_full_and_then_counts_what_it_loses,
        sockets_are_shared_out_anew_in_mid_stream_with_no_loss_and_no_repeat,
        a_local_producer_is_heard_on_the_default_route,
        an_interface_that_is_made_again_is_joined_again,
    ],
)
def test_in_a_namespace(scenario):
    run_in_namespace(scenario)
