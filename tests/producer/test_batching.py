"""Several datagrams to a system call. On loopback, a receiver with UDP_GRO sees what each call sent."""

import errno
import socket
import subprocess
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import Signal, Streamer
from pipeline.producer.replay.player import Player, PlayOptions
from pipeline.producer.replay.streams import ReadOptions
from pipeline.producer.replay.tables import Table, stream_of
from pipeline.producer.server import Route, batches
from pipeline.producer.simulator import FaultyStreamer, SimulationSettings, simulate
from tests.producer.listener import HEADER, Listener
from tests.support.netns import run_in_namespace

UDP_GRO = 104
SCALAR, BLOCK = Signal("a", "int32"), Signal("b", "int16", 50_000)
GROUP = "239.1.2.3"


def coalescing(listener):
    listener.socket.setsockopt(socket.SOL_UDP, UDP_GRO, 1)
    return listener


def calls(listener):
    """The datagrams of each message that has arrived."""
    found = []
    while not listener.is_silent():
        data, ancillary, _, _ = listener.socket.recvmsg(65536, socket.CMSG_SPACE(4))
        size_bytes = int.from_bytes(ancillary[0][2], "little") if ancillary else len(data)
        found.append([data[at : at + size_bytes] for at in range(0, len(data), size_bytes)])
    return found


def lengths(groups):
    return list(map(len, groups))


def joined(groups):
    return [datagram for group in groups for datagram in group]


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.sampled_from([18, 19, 1023, 1400, 32753, 32754, 65507]), st.integers(1, 70))))
def test_batches_keep_the_order_and_linuxs_rules(runs):
    datagrams = joined([bytes(size_bytes)] * count for size_bytes, count in runs)
    found = list(batches(datagrams))
    assert lengths(joined(found)) == lengths(datagrams)
    for batch in found:
        *sizes, last = lengths(batch)
        assert len(set(sizes)) <= 1
        assert last <= len(batch[0])
        assert len(batch) <= 64
        assert sum(sizes) + last <= 65507


@pytest.mark.parametrize(("datagram_bytes", "expected"), [(1400, [46, 27]), (800, [64, 64]), (65507, [1, 1])])
def test_fragments_leave_together_and_arrive_apart(stream, stack, datagram_bytes, expected):
    streamer, plain = stream(BLOCK, datagram_bytes=datagram_bytes)
    watcher = coalescing(stack.enter_context(Listener()).connect(streamer.port))
    values = np.arange(50_000).astype("int16")
    streamer.send({"b": values}, time_ns=7)
    sent, arrived = calls(watcher), calls(plain)
    assert (lengths(sent), set(lengths(arrived))) == (expected, {1})
    assert joined(sent) == joined(arrived)
    assert b"".join(each[HEADER.size :] for each in joined(arrived))[8:] == values.tobytes()


def test_updates_wait_only_for_one_that_is_promised(stream):
    streamer, listener = stream(SCALAR, mode="decimate", cycles=2)
    coalescing(listener)

    def send(count, *, more):
        for _ in range(2 * count):
            streamer.send({"a": 1}, more=more)

    send(2, more=False)
    assert lengths(calls(listener)) == [1, 1]
    send(70, more=True)
    assert lengths(calls(listener)) == [64]
    send(1, more=False)
    assert lengths(calls(listener)) == [7]
    streamer.send({"a": 1}, more=True)
    streamer.send({"a": 1})  # This one is left out, and still ends the wait.
    assert lengths(calls(listener)) == [1]
    for ending in (streamer.flush, lambda: streamer.reconfigure([SCALAR]), streamer.close):
        send(3, more=True)
        ending()
        assert lengths(calls(listener))[0] == 3


def test_a_fragmented_update_waits_for_nothing(stream):
    streamer, listener = stream(Signal("b", "int16", 1000))
    streamer.send({"b": range(1000)}, more=True)
    assert listener.read_update().counter == 0


@pytest.mark.parametrize("elements", [1, 2000])
def test_a_bad_network_does_the_same_to_batches(stream, elements):
    def arrivals(*, more):
        signal = Signal("b", "int16", elements)
        streamer, listener = stream(signal, kind=FaultyStreamer, loss=0.3, reorder=0.3, seed=1)
        for cycle in range(30):
            streamer.send({"b": np.full(elements, cycle)}, time_ns=cycle, more=more)
        streamer.close()
        return joined(calls(listener))

    singly = arrivals(more=False)
    assert len(singly) > 10
    assert arrivals(more=True) == singly


def test_the_simulator_joins_the_updates_that_are_overdue(stack):
    def connect(port):
        coalescing(listener.connect(port))

    class Stalling(threading.Event):
        """Oversleeps its first wait."""

        stall_s = 0.1

        def wait(self, timeout):
            stall_s, self.stall_s = self.stall_s, 0
            time.sleep(timeout + stall_s)
            return False

    listener = stack.enter_context(Listener())
    simulate(SimulationSettings(port=0, stream="magnetics", rate_hz=1e3, duration_s=0.3), Stalling(), connect)
    sent = calls(listener)
    assert [HEADER.unpack_from(each)[2] for each in joined(sent)] == list(range(30))
    assert len(sent[0]) >= 10
    assert 1 in lengths(sent)


def test_replay_joins_the_updates_that_are_due_together(stack):
    rows = np.arange(10_000)
    table = Table([Signal("v", "int8")], lambda: iter([(rows * 10**7, {"v": rows % 100})]), may_wrap=False)
    player = stack.enter_context(
        Player([stream_of(table, ReadOptions())], PlayOptions(np.inf), threading.Event(), port=0)
    )
    listener = coalescing(stack.enter_context(Listener()).connect(player.ports[0]))
    player.wait_for_clients()
    sent = []
    playing = threading.Thread(target=player.play)
    playing.start()
    while playing.is_alive():
        sent += calls(listener)
    sent += calls(listener)
    assert [HEADER.unpack_from(each)[2] for each in joined(sent)] == list(range(len(joined(sent))))
    assert sum(int.from_bytes(each[HEADER.size + 8 :][:4], "little") for each in joined(sent)) == 10_000
    assert max(lengths(sent)) > 1


def batches_under_a_small_mtu():
    subprocess.run(["ip", "link", "set", "lo", "mtu", "1000"], check=True)
    with Streamer([SCALAR], multicast_group=GROUP) as streamer, Listener() as plain, Listener() as watcher:
        for member in (plain, coalescing(watcher)):
            member.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            member.join(GROUP, 44501)
        for elements in (2000, 2000, 100):
            streamer.reconfigure([Signal("b", "int16", elements)])
            for cycle in range(2):
                streamer.send({"b": range(elements)}, more=cycle == 0)
        sent = calls(watcher)
        assert joined(sent) == joined(calls(plain))
        return lengths(sent)


def test_datagrams_over_the_mtu_go_singly_and_smaller_ones_still_together_to_a_group():
    assert run_in_namespace(batches_under_a_small_mtu) == [1] * 15 + [2]


@pytest.mark.parametrize("lacks_the_option", [False, True])
def test_a_device_or_a_kernel_that_cannot_segment_is_not_asked_twice(stack, lacks_the_option):
    class Unable(socket.socket):
        refusals = 0

        def getsockopt(self, *arguments):
            if lacks_the_option:
                raise OSError(errno.ENOPROTOOPT, "Protocol not available")
            return super().getsockopt(*arguments)

        def sendmsg(self, buffers, ancillary, *arguments):
            if ancillary:
                self.refusals += 1
                raise OSError(errno.EIO, "Input/output error")
            return super().sendmsg(buffers, ancillary, *arguments)

    udp, listener = stack.enter_context(Unable(type=socket.SOCK_DGRAM)), stack.enter_context(Listener())
    listener.socket.bind(("127.0.0.1", 0))
    route = Route(udp, listener.socket.getsockname(), [])
    route.send([b"one", b"two"])
    route.send([b"3", b"4"])
    assert (joined(calls(listener)), udp.refusals) == (
        [b"one", b"two", b"3", b"4"],
        0 if lacks_the_option else 1,
    )
