"""A stream spread over many sockets of Linux's default size. A Listener that is not waited on is frozen."""

import socket
import struct
import threading

import numpy as np
import pytest

from pipeline.control.budget import SOCKETS_BYTES
from pipeline.ingest.socket_groups import FIRST_STREAM_SOCKETS, MAX_STREAM_SOCKETS, small_group_sockets
from pipeline.protocol.settings import HubSettings
from tests.ingest.packets import US, Format, signal
from tests.ingest.peer import Peer, listening, send_at_once
from tests.support.hub import silent_address
from tests.support.netns import run_in_namespace

SMALL_BUFFERS = HubSettings(socket_buffer_bytes=208 * 1024)
STALL_BYTES = 15_000_000
"""150 ms at 50 MS/s of int16."""


def troubles(listener):
    return {name: count for name, count in listener.receiver.report(0).counters.items() if count}


def numbered(elements):
    """Each update's `v` is its number."""
    return Format(signal("v", "i8"), signal("rest", "u1", elements))


def address_of(text):
    return "127.0.0.1", int(text.rpartition(":")[2])


@pytest.mark.parametrize(
    ("elements", "datagram_bytes", "first"),
    [(1360, 1400, 0), (1360, 1400, 2**32 - 5000), (40_000, 1400, 7), (40_000, 8972, 0), (200_000, 65507, 0)],
    ids=["whole", "wrapping", "fragmented", "jumbo", "largest"],
)
def test_a_stall_loses_nothing(elements, datagram_bytes, first):
    form, count = numbered(elements), STALL_BYTES // elements
    with Peer(form) as peer, listening(peer.addr, SMALL_BUFFERS) as listener:
        listener.until_state("connected")
        for k in range(count):
            peer.send(form.update((first + k) % 2**32, k * 100 * US, k, 0, datagram_bytes=datagram_bytes))
        assert listener.until_values(count) == list(range(count))
        assert (troubles(listener), listener.receiver.report(0).notes) == ({}, ())


def test_a_fast_stream_gets_more_sockets_and_then_outlasts_a_longer_stall():
    form, count = numbered(1360), STALL_BYTES // 1360
    with Peer(form) as peer, listening(peer.addr, SMALL_BUFFERS) as listener:
        listener.until_state("connected")
        sockets = listener.receiver.connection.sockets
        assert len(sockets.readable) == FIRST_STREAM_SOCKETS
        for first, end in ((0, count), (count, 6 * count)):
            peer.send([each for k in range(first, end) for each in form.update(k, k * 10 * US, k, 0)])
            listener.until(lambda report, end=end: report.total_received == end)
            # Samples that have been received cannot be read until their wall times are settled.
            listener.until(lambda _, end=end: end - 1 in listener.read().values[-1:])
            assert listener.read().values[-5000:].tolist() == list(range(end - 5000, end))
            assert len(sockets.readable) == MAX_STREAM_SOCKETS


@pytest.mark.parametrize("limits", [SMALL_BUFFERS, HubSettings()], ids=["small", "default"])
def test_a_hub_that_is_short_of_memory_has_no_more_sockets_than_its_budget_leaves_room_for(limits):
    form, count = numbered(1360), STALL_BYTES // 1360
    with Peer(form) as peer, listening(peer.addr, limits) as listener:
        listener.receiver.connection.max_sockets = small_group_sockets(limits.socket_buffer_bytes)
        listener.until_state("connected")
        peer.send([each for k in range(count) for each in form.update(k, k * 10 * US, k, 0)])
        listener.until(lambda report: report.total_received == count)
        assert 2 * STALL_BYTES < listener.receiver.connection.sockets.unicast.capacity_bytes <= SOCKETS_BYTES


def test_coalesced_datagrams_are_taken_apart():
    form, count = numbered(3000), 5000
    datagrams = [form.update(k, k * 100 * US, k, 0) for k in range(count)]
    with Peer(form) as peer, listening(peer.addr, SMALL_BUFFERS) as listener:
        listener.until_state("connected")
        for fragments in datagrams:
            send_at_once(peer.socket, fragments, peer.client)
        assert listener.until_values(count) == list(range(count))
        assert troubles(listener) == {}
        assert listener.receiver.stream.memory.inbox.traffic.messages < 1.01 * count


def test_a_config_keeps_its_place_in_a_backlog():
    wide, narrow = Format(signal("v", "i8")), Format(signal("v", "i2"))
    with Peer(wide) as peer, listening(peer.addr, SMALL_BUFFERS, silence_s=600) as listener:
        listener.until_state("connected")
        for first, form in zip(range(0, 4000, 1000), (narrow, wide, narrow, wide), strict=True):
            peer.send(form.announcement())
            peer.send(each for k in range(first, first + 1000) for each in form.update(k, k * 100 * US, k))
        assert listener.until_values(4000) == list(range(4000))
        assert troubles(listener) == {"config_changes": 4}


def test_a_counter_that_stands_still_is_spread_too():
    form = numbered(1360)
    with Peer(form) as peer, listening(peer.addr, SMALL_BUFFERS) as listener:
        listener.until_state("connected")
        for first, end in ((0, 1), (1, 100), (100, 200), (200, 8000)):
            peer.send(each for k in range(first, end) for each in form.update(5, k * 100 * US, k, 0))
            assert listener.until_values(end) == list(range(end))


@pytest.mark.parametrize(
    "layout", ["Counter:uint32,v:uint32", "Counter:uint16,Spare:uint16,v:uint32", "Other:uint32,v:uint32"]
)
def test_a_raw_udp_sources_stall_loses_nothing(layout):
    addr, count = silent_address(), STALL_BYTES // 1360
    with (
        listening(addr, SMALL_BUFFERS, marte_signals=f"{layout},rest:uint8[1360]") as listener,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        listener.until_note("nothing has arrived")
        for k in range(count):
            sender.sendto(struct.pack("<II1360x", k, k), address_of(addr))
        assert listener.until_values(count) == list(range(count))
        assert troubles(listener) == {}


@pytest.mark.parametrize("seed", range(3))
def test_datagrams_keep_their_order_however_they_are_steered(seed):
    """Nothing but their stamps can order these, and they come while the sockets are being read."""
    addr, count, dice = silent_address(), 20_000, np.random.default_rng(seed)
    keys = np.repeat(dice.integers(0, 2**32, count), dice.geometric(0.5**seed / 1.01, count))[:count]
    with (
        listening(addr, SMALL_BUFFERS, marte_signals="Counter:uint32,v:uint32") as listener,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        listener.until_note("nothing has arrived")
        listener.receiver.stream.memory.pump.raw.counter_bytes = 0  # It still steers.

        def send():
            for k, key in enumerate(keys.tolist()):
                sender.sendto(struct.pack("<II", key, k), address_of(addr))

        thread = threading.Thread(target=send)
        thread.start()
        try:
            assert listener.until_values(count) == list(range(count))
        finally:
            thread.join()


def test_drops_are_counted_apart_and_cost_no_other_update():
    form, count = numbered(1360), 3000
    with Peer(form) as peer, listening(peer.addr, HubSettings(socket_buffer_bytes=16384)) as listener:
        listener.until_state("connected")
        peer.send(each for k in range(count) for each in form.update(k, k * 100 * US, k, 0))
        listener.until(lambda report: report.total_received + report.counters["kernel_drops"] == count)
        peer.send(form.update(count + 1, (count + 1) * 100 * US, 0, 0))
        report = listener.until(lambda report: report.total_received + report.total_lost == count + 2)
        assert listener.receiver.stream.memory.sequence.overflow_end_ns > 0
    assert report.total_lost - 1 == report.counters["kernel_drops"] > 0


def test_a_flood_from_another_sender_takes_no_room_from_the_stream():
    form = numbered(1360)
    with (
        Peer(form) as peer,
        listening(peer.addr, SMALL_BUFFERS) as listener,
        socket.socket(type=socket.SOCK_DGRAM) as stranger,
    ):
        listener.until_state("connected")
        for _ in range(400):
            stranger.sendto(form.update(0, 0, -1, 0)[0], peer.client)
        peer.send(each for k in range(50) for each in form.update(k, k * 100 * US, k, 0))
        assert listener.until_values(50) == list(range(50))
        assert troubles(listener) == {"foreign_sender": 400}


def test_a_second_hub_of_the_same_user_cannot_join_the_group():
    addr = silent_address()
    with listening(addr, SMALL_BUFFERS, marte_signals="v:uint8") as first:
        first.until_note("nothing has arrived")
        assert len(first.receiver.connection.sockets.readable) == FIRST_STREAM_SOCKETS
        with listening(addr, SMALL_BUFFERS, marte_signals="v:uint8") as second:
            second.until_note("the port is in use")


def a_broadcast_is_stored_once(destination):
    with (
        listening(
            "0.0.0.0:5000", SMALL_BUFFERS, marte_signals="v:uint8", destination=destination
        ) as listener,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        listener.until(lambda _: listener.receiver.connection.sockets)
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        for value in (1, 1, 2, 3):
            sender.sendto(bytes([value]), ("127.255.255.255", 5000))
        listener.until_values(4)
        assert listener.until_values(4) == [1, 1, 2, 3]
        return len(listener.receiver.connection.sockets.readable)


@pytest.mark.parametrize(("destination", "sockets"), [("255.255.255.255", 1), ("", FIRST_STREAM_SOCKETS)])
def test_a_broadcast(destination, sockets):
    assert run_in_namespace(a_broadcast_is_stored_once, destination) == sockets
