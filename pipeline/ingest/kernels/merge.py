"""Read a source's many sockets as one, in the order in which Linux stamped their messages.

A message is one datagram, or several that Linux has coalesced. Each socket has a queue of those that were
read from it and wait their turn. The earliest of all may go only when no socket can hide an earlier one:
every socket that had anything at the last poll has a queue, and the message had come before that poll.
"""

from __future__ import annotations

import select
import socket

import numpy as np

from pipeline.ingest.kernels.constants import MAX_SOCKETS, SO_RXQ_OVFL, SO_TIMESTAMPNS, UDP_GRO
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
    recvmmsg,
)
from pipeline.native.memory import address_of, array_at, items, record_at
from pipeline.native.records import Record, Span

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
NEVER_NS = 2**62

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
    rival_ns: int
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
def poll(merge: Merge, real_ns: int, wait_ms: int) -> None:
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
def read_on(merge: Merge, is_due: bool) -> None:
    """Fill the queue that ran out last, if its socket has more or if more `is_due` there."""
    if merge.current_fd != NONE:
        queue = items(merge.queues)[merge.current_fd]
        if not queue.length and (queue.has_more or is_due):
            _read(merge, merge.current_fd, _full_read_messages(merge))


@inner
def earliest(merge: Merge) -> int:
    """The number of the earliest message, or NONE. Its socket becomes the current one, and wins a tie."""
    best_fd, best_ns, rival_ns = NONE, NEVER_NS, NEVER_NS
    for fd in items(merge.waiting_fds)[: merge.waiting_count]:
        first_ns = items(merge.queues)[fd].first_ns
        if first_ns < best_ns or (first_ns == best_ns and fd == merge.current_fd):
            best_fd, best_ns, rival_ns = fd, first_ns, best_ns
        else:
            rival_ns = min(rival_ns, first_ns)
    if best_fd == NONE:
        return NONE
    merge.current_fd, merge.rival_ns = best_fd, rival_ns
    return int(items(merge.queues)[best_fd].first)


@inlined
def may_go(merge: Merge, message: Message) -> bool:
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
def pop(merge: Merge) -> int:
    """Take the earliest message off its queue. Returns the next, or NONE if that takes `read_on` to know."""
    queue = items(merge.queues)[merge.current_fd]
    queue.length -= 1
    if not queue.length:
        _stop_waiting(merge, merge.current_fd)
        return NONE if queue.has_more else earliest(merge)
    queue.first = items(merge.messages)[queue.first].later
    queue.first_ns = items(merge.messages)[queue.first].stamp_ns
    return int(queue.first) if queue.first_ns <= merge.rival_ns else earliest(merge)


@inlined
def release(merge: Merge, number: int) -> None:
    items(merge.free)[merge.free_count] = number
    merge.free_count += 1
