"""A stock UDPSender's datagrams, which are bare values. Each gets a counter and an hrt, and goes on as DATA.

In RealTimeThread mode each GAM that writes to the sender sends a datagram, and only a cycle's last
is whole. So the newest is held back until one of another cycle comes, or none does.
"""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.clock import Clock, stamp_ns, step_between
from pipeline.ingest.kernels.order import offer
from pipeline.ingest.kernels.sequence import Sequence, counters_of
from pipeline.ingest.kernels.slots import SLOT_COUNT
from pipeline.ingest.kernels.update import HRT_BYTES
from pipeline.native.jit import inner
from pipeline.native.memory import address_of, array_at, copy_bytes, items
from pipeline.native.records import Bytes, Record, Span

HOLD_NS = 50_000_000
"""How long the rest of a cycle is waited for."""
STEADY_STEPS = 3
"""So many equal steps of the time in a row give the cycle, where no counter does."""


class Bare(Record):
    size_bytes: int
    """Of each datagram, or 0 for a UDPS source."""
    has_time: int
    time: Clock
    counter_offset_bytes: int
    counter_bytes: int
    """How many of the counter's low bytes are read: 0 without one, and at most 4."""
    writers: int
    """How many GAMs each send a datagram; 0 if a cycle is always sent whole."""
    misfit_bytes: int
    """The length of the last datagram that had a wrong one."""
    rooms: Span[np.uint8]
    """Two payloads, since the one released last is still to be written when the next is kept."""
    room_bytes: int
    room: int
    # The newest cycle
    started: int
    is_held: int
    arrival_ns: int
    time_ns: int
    counter: int
    """Unwrapped."""
    repeats: int
    """How many datagrams in a row have had the time of the one before."""
    # The pace, where there is no counter
    step_ns: int
    equal_steps: int
    cycle_ns: int


@inner
def release_held(bare: Bare, sequence: Sequence) -> None:
    """Call only when `advance` has nothing to give."""
    bare.is_held = False
    payload = items(bare.rooms)[bare.room * bare.room_bytes :][: HRT_BYTES + bare.size_bytes]
    offer(sequence, bare.counter & 0xFFFFFFFF, 0, 1, payload, bare.arrival_ns)


@inner
def _read_counter(bare: Bare, data: Bytes, step_ns: int) -> int:
    """Unwrapped the short way round."""
    reading, turn = 0, 1
    for k in range(bare.counter_bytes):
        reading += turn * int(data[bare.counter_offset_bytes + k])
        turn *= 256
    leap = ((reading - bare.counter + turn // 2) & (turn - 1)) - turn // 2
    # A narrow counter that begins again may seem to leap ahead, but its time then goes back.
    return reading if leap > 1 and step_ns < 0 else bare.counter + leap


@inner
def _cycles_since(bare: Bare, step_ns: int) -> int:
    """A timer's steps are all alike, so one that is a whole multiple of them has skipped cycles."""
    bare.equal_steps = bare.equal_steps + 1 if step_ns == bare.step_ns else 1
    bare.step_ns = step_ns
    if bare.equal_steps >= STEADY_STEPS and step_ns > 0:
        bare.cycle_ns = step_ns
    if not bare.cycle_ns or step_ns <= 0:
        return 1
    if step_ns % bare.cycle_ns:
        bare.cycle_ns = 0
        return 1
    return step_ns // bare.cycle_ns if step_ns // bare.cycle_ns < SLOT_COUNT else 1


@inner
def _is_same_cycle(bare: Bare, time_ns: int, counter: int) -> bool:
    is_repeat = time_ns == bare.time_ns if bare.has_time else counter == bare.counter
    bare.repeats = bare.repeats + 1 if is_repeat and bare.is_held else 0
    if not bare.is_held or not is_repeat:
        return False
    # More repeats than a cycle has datagrams come from a time that stands still, and are cycles of their own.
    is_within_cycle = bare.repeats < max(bare.writers, 2)
    if bare.has_time and bare.counter_bytes:
        # Another GAM than the time's may write the counter.
        return counter == bare.counter or (is_within_cycle and bare.writers > 1)
    return is_within_cycle


@inner
def take_bare(bare: Bare, sequence: Sequence, data: Bytes, arrival_ns: int) -> None:
    """Call only when `advance` has nothing to give."""
    counters = counters_of(sequence)
    if len(data) != bare.size_bytes:
        counters.wrong_length += 1
        bare.misfit_bytes = len(data)
        return
    time_ns = stamp_ns(bare.time, data, bare.time.cycle_offset_bytes) if bare.has_time else arrival_ns
    step_ns = step_between(bare.time, bare.time_ns, time_ns)
    counter = _read_counter(bare, data, step_ns) if bare.counter_bytes else bare.counter + 1
    if _is_same_cycle(bare, time_ns, counter):
        counters.partial_cycles += 1
        if bare.counter_bytes:
            bare.counter = counter
    else:
        if bare.is_held:
            release_held(bare, sequence)
        if bare.has_time and not bare.counter_bytes and bare.started:
            counter = bare.counter + _cycles_since(bare, step_ns)
        bare.room, bare.counter, bare.arrival_ns = 1 - bare.room, counter, arrival_ns
    bare.started, bare.is_held, bare.time_ns = True, True, time_ns
    room = items(bare.rooms)[bare.room * bare.room_bytes :]
    array_at(address_of(room), 1, np.int64)[0] = time_ns
    copy_bytes(room, HRT_BYTES, data, 0, len(data))
    if not bare.writers:
        release_held(bare, sequence)
