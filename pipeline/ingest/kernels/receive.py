"""Take a batch of datagrams from the sockets, each with the time at which the kernel got it."""

from __future__ import annotations

import socket
import time

import numpy as np

from pipeline.native.jit import inner
from pipeline.native.libc import (
    NS_PER_S,
    MessageHeader,
    PollFd,
    Timespec,
    TimestampMessage,
    poll,
    read_clock_ns,
    recvmmsg,
    sleep_ns,
)
from pipeline.native.memory import address_of, items
from pipeline.native.records import Record, Span

BATCH_DATAGRAMS = 32
"""Enough to make a call's own cost small, and few enough to be still in the cache when they are decoded."""
CLOCK_PAIR_NS = 50_000
"""Two clocks read further apart than this were interrupted, and do not give their offset."""
LEAST_NAP_NS = 50_000
"""Linux adds as much to every sleep."""
DATAGRAM_CHARGE_BYTES = 900
"""About what Linux counts against a socket's buffer for each datagram, besides its size."""

_DONT_WAIT = int(socket.MSG_DONTWAIT)
_BOOTTIME, _REALTIME = time.CLOCK_BOOTTIME, time.CLOCK_REALTIME
_STAMP_BYTES = TimestampMessage.dtype.itemsize


class Datagram(Record):
    address: int
    size_bytes: int
    arrival_ns: int
    """On the hub's wall clock, and later than the one before."""


class Inbox(Record):
    datagrams: Span[Datagram]
    count: int
    taken: int
    drained_ns: int
    """All that arrived before this time has been received."""
    sockets: Span[PollFd]
    headers: Span[MessageHeader]
    stamps: Span[TimestampMessage]
    wall_offset_ns: int
    """The hub's wall time less CLOCK_BOOTTIME."""
    stamp_offset_ns: int
    """The hub's wall time less CLOCK_REALTIME, which may be stepped."""
    last_arrival_ns: int
    waited_arrival_ns: int
    """`last_arrival_ns` as it was at the last wait."""
    nap_ns: int
    """Waking for each datagram would cost more than decoding it."""
    longest_nap_ns: int
    nap_bytes: int
    """How much of the socket's buffer a nap may fill."""
    paced_ns: int
    charged_bytes: int
    """When the nap was last fitted to the stream, and what has come since."""
    scratch: Timespec


@inner
def _wall_ns(inbox: Inbox) -> int:
    return read_clock_ns(_BOOTTIME, inbox.scratch) + inbox.wall_offset_ns


@inner
def _take_from(inbox: Inbox, socket_number: int) -> None:
    headers, first = items(inbox.headers), inbox.count
    fd, room = items(inbox.sockets)[socket_number].fd, np.uint32(len(headers) - first)
    inbox.count += max(recvmmsg(fd, address_of(headers[first:]), room, np.int32(_DONT_WAIT), 0), 0)
    now_ns = _wall_ns(inbox)
    for number in range(first, inbox.count):
        header, datagram = headers[number], items(inbox.datagrams)[number]
        arrival_ns = now_ns
        if header.control_bytes == _STAMP_BYTES:
            stamp = items(inbox.stamps)[number].time
            arrival_ns = min(stamp.seconds * NS_PER_S + stamp.nanoseconds + inbox.stamp_offset_ns, now_ns)
        inbox.last_arrival_ns = datagram.arrival_ns = max(arrival_ns, inbox.last_arrival_ns + 1)
        datagram.size_bytes = header.received_bytes
        inbox.charged_bytes += datagram.size_bytes + DATAGRAM_CHARGE_BYTES
        header.control_bytes = _STAMP_BYTES


@inner
def _fit_nap(inbox: Inbox) -> None:
    elapsed_ns = inbox.drained_ns - inbox.paced_ns
    if elapsed_ns >= inbox.longest_nap_ns or inbox.charged_bytes >= inbox.nap_bytes:
        filling_ns = elapsed_ns / max(inbox.charged_bytes, 1) * inbox.nap_bytes
        inbox.nap_ns = int(min(filling_ns, inbox.longest_nap_ns))
        inbox.paced_ns, inbox.charged_bytes = inbox.drained_ns, 0


@inner
def _wait(inbox: Inbox, longest_ns: int) -> None:
    _fit_nap(inbox)
    if inbox.last_arrival_ns > inbox.waited_arrival_ns and inbox.nap_ns >= LEAST_NAP_NS:
        # The buffer has been filling since it was drained, through Python's turn too.
        left_ns = min(inbox.drained_ns + inbox.nap_ns - _wall_ns(inbox), inbox.nap_ns)
        if left_ns > 0:
            sleep_ns(left_ns, inbox.scratch)
    else:
        sockets = items(inbox.sockets)
        poll(address_of(sockets), np.uint64(len(sockets)), np.int32(-(-longest_ns // 1_000_000)))
    inbox.waited_arrival_ns = inbox.last_arrival_ns


@inner
def receive(inbox: Inbox, longest_wait_ns: int) -> None:
    """Replace the batch. It may come back empty."""
    if inbox.count < BATCH_DATAGRAMS:
        _wait(inbox, longest_wait_ns)
    inbox.count = inbox.taken = 0
    before_ns = _wall_ns(inbox)
    real_ns = read_clock_ns(_REALTIME, inbox.scratch)
    if _wall_ns(inbox) - before_ns < CLOCK_PAIR_NS:
        inbox.stamp_offset_ns = before_ns - real_ns
    for number in range(len(items(inbox.sockets))):
        if inbox.count < BATCH_DATAGRAMS:
            _take_from(inbox, number)
    is_drained = inbox.count < BATCH_DATAGRAMS
    inbox.drained_ns = max(inbox.drained_ns, before_ns if is_drained else inbox.last_arrival_ns)
