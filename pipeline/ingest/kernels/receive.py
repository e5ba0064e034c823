"""Take a batch of datagrams from the sockets, in order, each with the time at which Linux got it."""

from __future__ import annotations

import time

import numpy as np

from pipeline.ingest.kernels.constants import MESSAGE_CHARGE_BYTES, STALL_NS
from pipeline.ingest.kernels.merge import (
    NONE,
    Merge,
    Message,
    earliest,
    may_go,
    poll,
    pop,
    read_on,
    release,
)
from pipeline.ingest.kernels.probe import Probe, probe_due_ns, send_probe
from pipeline.native.jit import inlined, inner
from pipeline.native.libc import Timespec, read_clock_ns, sleep_ns
from pipeline.native.memory import array_at, items
from pipeline.native.records import Record, Span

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

    witness_fd: int
    witness_messages: int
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
    lent: Span[np.int32]
    lent_count: int
    """The messages that the batch lies in, after the last of the batch before."""
    probe: Probe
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
    poll(inbox.merge, real_ns, wait_ms)
    if inbox.merge.polls != polls:
        inbox.polled_ns = before_ns
    if inbox.merge.has_error:
        inbox.merge.has_error, inbox.probe.refused_ns = False, _wall_ns(inbox)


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
        read_on(inbox.merge, True)
        return
    probe, now_ns = inbox.probe, _wall_ns(inbox)
    if probe_due_ns(probe, inbox.last_arrival_ns, period_ns) <= inbox.drained_ns:
        send_probe(probe, inbox.last_arrival_ns, period_ns, now_ns)
    left_ns = min(longest_ns, max(probe_due_ns(probe, inbox.last_arrival_ns, period_ns) - now_ns, 0))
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
    if not inbox.lent_count:
        return False
    last = items(inbox.merge.messages)[items(inbox.lent)[inbox.lent_count - 1]]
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
    if message.fd == drops.witness_fd:
        drops.witness_messages += 1
        drops.count = message.drops + drops.witness_messages - drops.messages


@inner
def _release_batch(inbox: Inbox) -> None:
    """All but its last message, by which a copy is known."""
    lent, last = items(inbox.lent), inbox.lent_count - 1
    if last > 0:
        for k in range(last - 1, -1, -1):
            release(inbox.merge, lent[k])
        lent[0], inbox.lent_count = lent[last], 1
    inbox.count = inbox.taken = 0


@inner
def _gather(inbox: Inbox) -> None:
    merge, messages = inbox.merge, items(inbox.merge.messages)
    read_on(merge, False)
    number = earliest(merge)
    if number == NONE or not may_go(merge, messages[number]):
        _poll(inbox, 0)
        number = earliest(merge)
    now_ns = _wall_ns(inbox)
    while number != NONE and may_go(merge, messages[number]) and inbox.count < BATCH_DATAGRAMS:
        message = messages[number]
        is_copy = _is_copy(inbox, message)
        if items(merge.queues)[message.fd].is_multicast:
            _count_drops(inbox.multicast_drops, message, is_copy)
        if is_copy:
            release(merge, number)
        else:
            _add_datagrams(inbox, message, now_ns)
            items(inbox.lent)[inbox.lent_count] = number
            inbox.lent_count += 1
        number = pop(merge)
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
