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

BATCH_DATAGRAMS = 64
"""Enough to make a call's own cost small, and few enough to be still in the cache when they are decoded."""
CLOCK_PAIR_NS = 50_000
"""Two clocks read further apart than this were interrupted, and do not give their offset."""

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
    burst_bytes: int
    """Received since the last nap."""
    nap_ns: int
    """Waking for each datagram would cost more than decoding it."""
    napless_bytes: int
    """After a burst of this size, the socket's buffer might not cover another nap."""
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
        inbox.burst_bytes += datagram.size_bytes
        header.control_bytes = _STAMP_BYTES


@inner
def receive(inbox: Inbox, longest_wait_ns: int) -> None:
    """Replace the batch. It may come back empty."""
    sockets = items(inbox.sockets)
    if inbox.count == 0 and inbox.burst_bytes == 0:
        poll(address_of(sockets), np.uint64(len(sockets)), np.int32(-(-longest_wait_ns // 1_000_000)))
    elif inbox.count < BATCH_DATAGRAMS:
        if inbox.burst_bytes < inbox.napless_bytes:
            sleep_ns(inbox.nap_ns, inbox.scratch)
        inbox.burst_bytes = 0
    inbox.count = inbox.taken = 0
    before_ns = _wall_ns(inbox)
    real_ns = read_clock_ns(_REALTIME, inbox.scratch)
    if _wall_ns(inbox) - before_ns < CLOCK_PAIR_NS:
        inbox.stamp_offset_ns = before_ns - real_ns
    for number in range(len(sockets)):
        if inbox.count < BATCH_DATAGRAMS:
            _take_from(inbox, number)
    is_drained = inbox.count < BATCH_DATAGRAMS
    inbox.drained_ns = max(inbox.drained_ns, before_ns if is_drained else inbox.last_arrival_ns)
