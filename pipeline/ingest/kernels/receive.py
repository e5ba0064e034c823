"""Take a batch of datagrams from a source's many sockets, in the order in which Linux stamped them.

A message is one datagram, or several that Linux has coalesced. Each socket has a queue of those that were
read from it and wait their turn. The earliest of all may go only when no socket can hide an earlier one:
every socket that had anything at the last poll has a queue, and the message had come before that poll.
"""

from __future__ import annotations

import select
import socket
import time

import numpy as np

from pipeline.ingest.kernels.constants import (
    MAX_SOCKETS,
    MESSAGE_CHARGE_BYTES,
    NEVER_NS,
    SO_RXQ_OVFL,
    SO_TIMESTAMPNS,
    STALL_NS,
    UDP_GRO,
)
from pipeline.ingest.kernels.keepalive import KeepAlive, keepalive_due_ns, send_keepalive
from pipeline.native.jit import inlined, inner
from pipeline.native.libc import (
    EPOLL_EVENT_BYTES,
    EPOLL_FD_AT,
    NS_PER_S,
    ControlHeader,
    IoVector,
    MessageHeader,
    Timespec,
    epoll_wait,
    getsockopt,
    read_clock_ns,
    recvmmsg,
    sleep_ns,
)
from pipeline.native.memory import address_of, array_at, items, record_at
from pipeline.native.records import Record, Span

# Merging the sockets

MESSAGE_COUNT = 2048
"""Only a deep backlog uses more than a few dozen."""
READ_MESSAGES, READ_BYTES = 32, 2**17
"""Enough to make a call's own cost small, and little enough to be still in the cache when it is decoded."""
FIRST_READ_MESSAGES = 2
"""From a socket whose turn may be far off. Getting only one shows that it has no more."""
CONTROL_BYTES = 128
"""For a stamp, a count of drops and a segment size, or for an error."""
DELIVERY_NS = 250_000
"""Linux has put a message in its socket at most this long after stamping it."""
NONE = -1

_DONT_WAIT, _ERROR_QUEUE = int(socket.MSG_DONTWAIT), int(socket.MSG_DONTWAIT | socket.MSG_ERRQUEUE)
_SOL_SOCKET, _SO_ERROR = int(socket.SOL_SOCKET), int(socket.SO_ERROR)
_READABLE, _FAILED = int(select.EPOLLIN), int(select.EPOLLERR)
_CONTROL_HEADER_BYTES = ControlHeader.dtype.itemsize


class Message(Record):
    """What one receive gave, in a buffer of its own."""

    address: int
    size_bytes: int
    segment_bytes: int
    """The size of each of its datagrams but the last."""
    stamp_ns: int
    """On CLOCK_REALTIME."""
    drops: int
    """Of its socket, before it."""
    fd: int
    polls: int
    """How many there had been when it was read."""
    later: int
    """The next in its socket's queue, or NONE."""


class Queue(Record):
    """One socket's messages that wait their turn."""

    length: int
    first: int
    first_ns: int
    has_more: int
    """Whether the socket may hold others."""
    is_multicast: int


class Merge(Record):
    """The state of reading the sockets of one epoll instance in order."""

    epoll_fd: int
    events: Span[np.uint8]
    queues: Span[Queue]
    """By descriptor."""
    waiting_fds: Span[np.int64]
    waiting_count: int
    """Those whose queue is not empty."""
    current_fd: int
    """The one whose turn it was last, or NONE."""
    next_other_ns: int
    """The earliest stamp in the other queues."""
    messages: Span[Message]
    free: Span[np.int32]
    free_count: int
    """A stack, so that the same few buffers are used over and over."""
    last_size_bytes: int
    headers: Span[MessageHeader]
    vectors: Span[IoVector]
    polls: int
    polled_ns: int
    """On CLOCK_REALTIME, just before the last poll."""
    has_error: int
    """Whether the network has answered with an error since this was cleared."""
    error_words: Span[np.int32]


@inlined
def _read_controls(header: MessageHeader, message: Message) -> None:
    at, end = header.control_address, header.control_address + header.control_bytes
    while at < end:
        control, data_address = record_at(at, ControlHeader), at + _CONTROL_HEADER_BYTES
        if control.kind == SO_TIMESTAMPNS:
            stamp = record_at(data_address, Timespec)
            message.stamp_ns = stamp.seconds * NS_PER_S + stamp.nanoseconds
        elif control.kind == UDP_GRO:
            message.segment_bytes = array_at(data_address, 1, np.int32)[0]
        elif control.kind == SO_RXQ_OVFL:
            message.drops = array_at(data_address, 1, np.uint32)[0]
        at += (control.size_bytes + 7) & -8
    header.control_bytes = CONTROL_BYTES


@inner
def _read(merge: Merge, fd: int, wanted: int) -> None:
    """Fill an empty queue. A message is always left free for each socket that has none."""
    queue, messages, headers = items(merge.queues)[fd], items(merge.messages), items(merge.headers)
    free, top = items(merge.free), merge.free_count - 1
    wanted = max(min(wanted, (merge.free_count - MAX_SOCKETS) // 16), 1)
    for k in range(wanted):
        items(merge.vectors)[k].address = messages[free[top - k]].address
    count = recvmmsg(np.int32(fd), address_of(headers), np.uint32(wanted), np.int32(_DONT_WAIT), 0)
    queue.has_more = count == wanted
    if count <= 0:
        return
    for k in range(count):
        message = messages[free[top - k]]
        message.size_bytes = message.segment_bytes = headers[k].received_bytes
        message.fd, message.polls, message.drops = fd, merge.polls, 0
        message.later = free[top - k - 1] if k + 1 < count else NONE
        _read_controls(headers[k], message)
    merge.last_size_bytes = headers[0].received_bytes
    merge.free_count -= count
    queue.length, queue.first, queue.first_ns = count, free[top], messages[free[top]].stamp_ns
    items(merge.waiting_fds)[merge.waiting_count] = fd
    merge.waiting_count += 1


@inner
def _full_read_messages(merge: Merge) -> int:
    return min(READ_MESSAGES, READ_BYTES // max(merge.last_size_bytes, 1))


@inner
def _clear_errors(merge: Merge, fd: int) -> None:
    merge.has_error = True
    headers, words = items(merge.headers), items(merge.error_words)
    items(merge.vectors)[0].address = items(merge.messages)[items(merge.free)[merge.free_count - 1]].address
    recvmmsg(np.int32(fd), address_of(headers), np.uint32(1), np.int32(_ERROR_QUEUE), 0)
    headers[0].control_bytes = CONTROL_BYTES
    # A full socket has the error's code, but had no room for its message.
    words[1] = 4
    getsockopt(
        np.int32(fd), np.int32(_SOL_SOCKET), np.int32(_SO_ERROR), address_of(words), address_of(words[1:])
    )


@inner
def _poll_sockets(merge: Merge, real_ns: int, wait_ms: int) -> None:
    """Give a queue to each socket that has anything. `real_ns` is the time now."""
    events = items(merge.events)
    count = epoll_wait(np.int32(merge.epoll_fd), address_of(events), np.int32(MAX_SOCKETS), np.int32(wait_ms))
    if count < 0:  # A signal came. It shows nothing about the sockets.
        return
    merge.polls, merge.polled_ns = merge.polls + 1, real_ns
    for k in range(count):
        address = address_of(events) + k * EPOLL_EVENT_BYTES
        kinds, fd = array_at(address, 1, np.uint32)[0], int(array_at(address + EPOLL_FD_AT, 1, np.int32)[0])
        if kinds & _FAILED:
            _clear_errors(merge, fd)
        if kinds & _READABLE:
            queue = items(merge.queues)[fd]
            queue.has_more = True
            is_alone = count == 1 and not merge.waiting_count
            if not queue.length:
                _read(merge, fd, _full_read_messages(merge) if is_alone else FIRST_READ_MESSAGES)


@inner
def _read_on(merge: Merge, is_due: bool) -> None:
    """Fill the queue that ran out last, if its socket has more or if more `is_due` there."""
    if merge.current_fd != NONE:
        queue = items(merge.queues)[merge.current_fd]
        if not queue.length and (queue.has_more or is_due):
            _read(merge, merge.current_fd, _full_read_messages(merge))


@inner
def _earliest(merge: Merge) -> int:
    """The number of the earliest message, or NONE. Its socket becomes the current one, and wins a tie."""
    best_fd, best_ns, next_other_ns = NONE, NEVER_NS, NEVER_NS
    for fd in items(merge.waiting_fds)[: merge.waiting_count]:
        first_ns = items(merge.queues)[fd].first_ns
        if first_ns < best_ns or (first_ns == best_ns and fd == merge.current_fd):
            best_fd, best_ns, next_other_ns = fd, first_ns, best_ns
        else:
            next_other_ns = min(next_other_ns, first_ns)
    if best_fd == NONE:
        return NONE
    merge.current_fd, merge.next_other_ns = best_fd, next_other_ns
    return int(items(merge.queues)[best_fd].first)


@inlined
def _may_go(merge: Merge, message: Message) -> bool:
    """Whether the earliest message had come before the last poll."""
    return message.polls < merge.polls or message.stamp_ns < merge.polled_ns - DELIVERY_NS


@inner
def _stop_waiting(merge: Merge, fd: int) -> None:
    fds = items(merge.waiting_fds)
    merge.waiting_count -= 1
    for k in range(merge.waiting_count):
        if fds[k] == fd:
            fds[k] = fds[merge.waiting_count]


@inlined
def _pop(merge: Merge) -> int:
    """Take the earliest message off its queue. Returns the next, or NONE if that takes `_read_on` to know."""
    queue = items(merge.queues)[merge.current_fd]
    queue.length -= 1
    if not queue.length:
        _stop_waiting(merge, merge.current_fd)
        return NONE if queue.has_more else _earliest(merge)
    queue.first = items(merge.messages)[queue.first].later
    queue.first_ns = items(merge.messages)[queue.first].stamp_ns
    return int(queue.first) if queue.first_ns <= merge.next_other_ns else _earliest(merge)


@inlined
def _release(merge: Merge, number: int) -> None:
    items(merge.free)[merge.free_count] = number
    merge.free_count += 1


# Making a batch

BATCH_DATAGRAMS = 64
"""A batch ends with the message that brings it to so many."""
MAX_SEGMENTS = 2**16
"""Linux coalesces 128 datagrams at most today. A message cannot have more than it has bytes."""
CLOCK_PAIR_NS = 50_000
"""Two clocks read further apart than this were interrupted, and do not give their offset."""
MIN_NAP_NS = 50_000
"""Linux adds as much to every sleep."""

_BOOTTIME, _REALTIME = time.CLOCK_BOOTTIME, time.CLOCK_REALTIME


class Datagram(Record):
    address: int
    size_bytes: int
    arrival_ns: int
    """On the hub's wall clock, and later than the one before."""


class Traffic(Record):
    """What has come, which says how many sockets a multicast stream needs, and how many it can afford."""

    messages: int
    charged_bytes: int
    peak_bytes: int
    """The most that has come in any STALL_NS, which is what the sockets must be able to hold."""
    busy_periods: int
    """Of STALL_NS, in which something came."""
    period_start_ns: int
    period_start_bytes: int


class MulticastDrops(Record):
    """Linux counts what a socket's filter refuses as dropped too, so its own counts say nothing.

    But each socket is offered every message. What one was offered, less what all have given, found no room.
    """

    counting_fd: int
    counting_messages: int
    messages: int
    count: int


class Inbox(Record):
    """The batch of datagrams in hand, and all that it takes to get the next."""

    datagrams: Span[Datagram]
    count: int
    taken: int
    drained_ns: int
    """All that arrived before this time has been received."""
    lag_ns: int
    """How long ago that was, at the last batch."""
    last_arrival_ns: int
    merge: Merge
    polled_ns: int
    in_use: Span[np.int32]
    in_use_count: int
    """The messages that the batch lies in, after the last of the batch before."""
    keepalive: KeepAlive
    wall_offset_ns: int
    """The hub's wall time less CLOCK_BOOTTIME."""
    stamp_offset_ns: int
    """The hub's wall time less CLOCK_REALTIME, which may be stepped."""
    scratch: Timespec
    # Naps, since waking for each datagram would cost more than decoding it
    woke_ns: int
    waited_arrival_ns: int
    """`last_arrival_ns` as it was at the last wait."""
    nap_ns: int
    longest_nap_ns: int
    nap_bytes: int
    """How much of the sockets' buffers a nap may fill."""
    paced_ns: int
    paced_bytes: int
    """When the nap was last fitted to the stream, and what had come by then."""
    traffic: Traffic
    multicast_drops: MulticastDrops


@inner
def _wall_ns(inbox: Inbox) -> int:
    return read_clock_ns(_BOOTTIME, inbox.scratch) + inbox.wall_offset_ns


@inner
def _poll(inbox: Inbox, wait_ms: int) -> None:
    before_ns = _wall_ns(inbox)
    real_ns = read_clock_ns(_REALTIME, inbox.scratch)
    if _wall_ns(inbox) - before_ns < CLOCK_PAIR_NS:
        inbox.stamp_offset_ns = before_ns - real_ns
    polls = inbox.merge.polls
    _poll_sockets(inbox.merge, real_ns, wait_ms)
    if inbox.merge.polls != polls:
        inbox.polled_ns = before_ns
    if inbox.merge.has_error:
        inbox.merge.has_error, inbox.keepalive.refused_ns = False, _wall_ns(inbox)


@inner
def _fit_nap(inbox: Inbox) -> None:
    elapsed_ns, charged_bytes = (
        inbox.drained_ns - inbox.paced_ns,
        inbox.traffic.charged_bytes - inbox.paced_bytes,
    )
    if elapsed_ns >= inbox.longest_nap_ns or charged_bytes >= inbox.nap_bytes:
        filling_ns = elapsed_ns / max(charged_bytes, 1) * inbox.nap_bytes
        inbox.nap_ns = int(min(filling_ns, inbox.longest_nap_ns))
        inbox.paced_ns, inbox.paced_bytes = inbox.drained_ns, inbox.traffic.charged_bytes


@inner
def _note_peak(traffic: Traffic, now_ns: int) -> None:
    size_bytes = traffic.charged_bytes - traffic.period_start_bytes
    traffic.peak_bytes = max(traffic.peak_bytes, size_bytes)
    if now_ns - traffic.period_start_ns >= STALL_NS:
        traffic.busy_periods += size_bytes > 0
        traffic.period_start_ns, traffic.period_start_bytes = now_ns, traffic.charged_bytes


@inner
def _wait(inbox: Inbox, longest_ns: int, period_ns: int) -> None:
    _fit_nap(inbox)
    has_queues = inbox.merge.waiting_count > 0
    is_streaming = inbox.last_arrival_ns > inbox.waited_arrival_ns and inbox.nap_ns >= MIN_NAP_NS
    inbox.waited_arrival_ns = inbox.last_arrival_ns
    if is_streaming or has_queues:
        # The buffers have been filling since they were drained, through Python's turn too.
        left_ns = min(inbox.drained_ns + inbox.nap_ns - _wall_ns(inbox), inbox.nap_ns)
        if left_ns >= MIN_NAP_NS:
            sleep_ns(left_ns, inbox.scratch)
        inbox.woke_ns = _wall_ns(inbox)
        _read_on(inbox.merge, True)
        return
    keepalive, now_ns = inbox.keepalive, _wall_ns(inbox)
    if keepalive_due_ns(keepalive, inbox.last_arrival_ns, period_ns) <= inbox.drained_ns:
        send_keepalive(keepalive, inbox.last_arrival_ns, period_ns, now_ns)
    left_ns = min(longest_ns, max(keepalive_due_ns(keepalive, inbox.last_arrival_ns, period_ns) - now_ns, 0))
    _poll(inbox, -(-left_ns // 1_000_000))
    inbox.woke_ns = _wall_ns(inbox)


@inner
def _has_same_bytes(message: Message, other: Message) -> bool:
    data, others = (
        array_at(message.address, message.size_bytes, np.uint8),
        array_at(other.address, other.size_bytes, np.uint8),
    )
    difference = len(data) ^ len(others)
    for at in range(min(len(data), len(others))):
        difference |= data[at] ^ others[at]
    return difference == 0


@inlined
def _is_copy(inbox: Inbox, message: Message) -> bool:
    """Several sockets get a broadcast, and a multicast while their shares are being changed."""
    if not inbox.in_use_count:
        return False
    last = items(inbox.merge.messages)[items(inbox.in_use)[inbox.in_use_count - 1]]
    return bool(
        last.stamp_ns == message.stamp_ns and last.fd != message.fd and _has_same_bytes(message, last)
    )


@inlined
def _add_datagrams(inbox: Inbox, message: Message, now_ns: int) -> None:
    arrival_ns, at = min(message.stamp_ns + inbox.stamp_offset_ns, now_ns), 0
    while True:
        datagram = items(inbox.datagrams)[inbox.count]
        datagram.address = message.address + at
        datagram.size_bytes = min(message.segment_bytes, message.size_bytes - at)
        inbox.last_arrival_ns = datagram.arrival_ns = max(arrival_ns, inbox.last_arrival_ns + 1)
        inbox.count += 1
        at += message.segment_bytes
        if at >= message.size_bytes:
            break
    inbox.traffic.messages += 1
    inbox.traffic.charged_bytes += message.size_bytes + MESSAGE_CHARGE_BYTES


@inner
def _count_drops(drops: MulticastDrops, message: Message, is_copy: bool) -> None:
    drops.messages += not is_copy
    if message.fd == drops.counting_fd:
        drops.counting_messages += 1
        drops.count = message.drops + drops.counting_messages - drops.messages


@inner
def _release_batch(inbox: Inbox) -> None:
    """All but its last message, by which a copy is known."""
    in_use, last = items(inbox.in_use), inbox.in_use_count - 1
    if last > 0:
        for k in range(last - 1, -1, -1):
            _release(inbox.merge, in_use[k])
        in_use[0], inbox.in_use_count = in_use[last], 1
    inbox.count = inbox.taken = 0


@inner
def _gather(inbox: Inbox) -> None:
    merge, messages = inbox.merge, items(inbox.merge.messages)
    _read_on(merge, False)
    number = _earliest(merge)
    if number == NONE or not _may_go(merge, messages[number]):
        _poll(inbox, 0)
        number = _earliest(merge)
    now_ns = _wall_ns(inbox)
    while number != NONE and _may_go(merge, messages[number]) and inbox.count < BATCH_DATAGRAMS:
        message = messages[number]
        is_copy = _is_copy(inbox, message)
        if items(merge.queues)[message.fd].is_multicast:
            _count_drops(inbox.multicast_drops, message, is_copy)
        if is_copy:
            _release(merge, number)
        else:
            _add_datagrams(inbox, message, now_ns)
            items(inbox.in_use)[inbox.in_use_count] = number
            inbox.in_use_count += 1
        number = _pop(merge)
    if number != NONE:
        drained_ns = min(inbox.polled_ns, messages[number].stamp_ns + inbox.stamp_offset_ns)
    elif merge.current_fd != NONE and items(merge.queues)[merge.current_fd].has_more:
        drained_ns = inbox.last_arrival_ns
    else:
        drained_ns = inbox.polled_ns
    inbox.drained_ns = max(inbox.drained_ns, drained_ns)
    inbox.lag_ns = now_ns - inbox.drained_ns
    _note_peak(inbox.traffic, inbox.drained_ns)


@inner
def receive(inbox: Inbox, longest_wait_ns: int, period_ns: int) -> None:
    """Replace the batch. It may come back empty. `period_ns` is the usual time between two updates."""
    _release_batch(inbox)
    if inbox.drained_ns >= inbox.woke_ns and longest_wait_ns:
        _wait(inbox, longest_wait_ns, period_ns)
    _gather(inbox)
