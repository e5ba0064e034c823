"""A stock UDPSender's datagrams, which are bare values. Each gets a counter and an hrt, and goes on as DATA.

In RealTimeThread mode each GAM that writes to the sender sends a datagram, and only a cycle's last
is whole. So the newest is held back until one of another cycle comes, or none does.

Cycles are told apart by a key: the time, or else the counter. If GAMs run before the one that writes the key,
their datagrams still have the last cycle's. So of the datagrams with one key, the first has those early
GAMs' values for that cycle, and the last has all the others.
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
    max_writers: int
    """As `writers`, in the application's state that has most."""
    key_writer: int
    """The place of the key's GAM among them, from 1; 0 if their order is unknown."""
    is_early: Span[np.uint8]
    """For each byte, whether a GAM before that one writes it."""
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
    # The newest cycle, where the order of the GAMs is known
    datagrams: int
    is_released: int
    key_stands_still: int
    before_first_key: int
    """How many datagrams in a row an application has sent before it first wrote the key."""
    # The pace, where there is no counter
    step_ns: int
    equal_steps: int
    cycle_ns: int


@inner
def release_held(bare: Bare, sequence: Sequence) -> None:
    """Call only when `advance` has nothing to give."""
    bare.is_held = False
    # The application is held up within a cycle, whose other GAMs may yet send.
    if bare.key_writer and bare.datagrams < min(bare.writers, bare.max_writers + 1 - bare.key_writer):
        return
    bare.is_released = True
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
def _begin_cycle(bare: Bare, counter: int, step_ns: int, arrival_ns: int) -> None:
    if bare.has_time and not bare.counter_bytes and bare.started:
        counter = bare.counter + _cycles_since(bare, step_ns)
    bare.room, bare.counter, bare.arrival_ns = 1 - bare.room, counter, arrival_ns


@inner
def _hold(bare: Bare, data: Bytes, time_ns: int) -> None:
    bare.started, bare.is_held, bare.time_ns = True, True, time_ns
    room = items(bare.rooms)[bare.room * bare.room_bytes :]
    array_at(address_of(room), 1, np.int64)[0] = time_ns
    copy_bytes(room, HRT_BYTES, data, 0, len(data))


@inner
def _add_to_cycle(bare: Bare, data: Bytes, counter: int, arrival_ns: int) -> None:
    bare.datagrams += 1
    if bare.is_released:
        return
    values, is_early = items(bare.rooms)[bare.room * bare.room_bytes + HRT_BYTES :], items(bare.is_early)
    for k in range(len(data)):
        values[k] = values[k] if is_early[k] else data[k]
    if bare.counter_bytes and not is_early[bare.counter_offset_bytes]:
        bare.counter = counter
    if not bare.is_held:
        bare.is_held, bare.arrival_ns = True, arrival_ns


@inner
def _take_in_order(
    bare: Bare, sequence: Sequence, data: Bytes, time_ns: int, counter: int, arrival_ns: int
) -> None:
    """Where the cfg says in what order the GAMs run."""
    counters, step_ns = counters_of(sequence), step_between(bare.time, bare.time_ns, time_ns)
    key = time_ns if bare.has_time else counter
    last_key = bare.time_ns if bare.has_time else bare.counter
    if key == 0 and (last_key != 0 or not bare.started) and bare.before_first_key < bare.key_writer - 1:
        is_wrap = bare.has_time and bare.started and step_ns > 0
        if not is_wrap:
            bare.before_first_key += 1
            counters.partial_cycles += 1
            return
    bare.before_first_key = 0
    # A key that stands still leaves only the count to go by. Otherwise a few more are duplicates.
    max_datagrams = bare.max_writers if bare.key_stands_still else 2 * bare.max_writers
    if bare.started and key == last_key and bare.datagrams < max_datagrams:
        counters.partial_cycles += 1
        _add_to_cycle(bare, data, counter, arrival_ns)
        return
    # A cycle that lacks a datagram may have values of another, so it is left as a gap.
    if bare.datagrams >= bare.writers and not bare.is_released:
        release_held(bare, sequence)
    _begin_cycle(bare, counter, step_ns, arrival_ns)
    bare.datagrams, bare.is_released, bare.key_stands_still = 1, False, key == last_key
    _hold(bare, data, time_ns)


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
    if bare.key_writer:
        _take_in_order(bare, sequence, data, time_ns, counter, arrival_ns)
        return
    if _is_same_cycle(bare, time_ns, counter):
        counters.partial_cycles += 1
        if bare.counter_bytes:
            bare.counter = counter
    else:
        if bare.is_held:
            release_held(bare, sequence)
        _begin_cycle(bare, counter, step_ns, arrival_ns)
    _hold(bare, data, time_ns)
    if not bare.writers:
        release_held(bare, sequence)
