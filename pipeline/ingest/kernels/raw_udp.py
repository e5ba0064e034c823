"""Raw UDP datagrams, which have values and no header. Each gets a counter and an hrt, and goes on as DATA.

In RealTimeThread mode each GAM that writes to a UDPSender sends a datagram, and only a cycle's last
is whole. So the newest is held back until one of another cycle comes, or none does.

Cycles are told apart by a key: the time, or else the counter. If GAMs run before the one that writes the key,
their datagrams still have the last cycle's. So of the datagrams with one key, the first has those early
GAMs' values for that cycle, and the last has all the others.
"""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.clock import Clock, stamp_ns, step_between
from pipeline.ingest.kernels.order import offer
from pipeline.ingest.kernels.sequence import HRT_BYTES, SLOT_COUNT, Sequence, counters_of
from pipeline.native.jit import inner
from pipeline.native.memory import address_of, array_at, copy_bytes, items
from pipeline.native.records import Bytes, Record, Span

HOLD_NS = 50_000_000
"""How long the rest of a cycle is waited for."""
STEADY_STEPS = 3
"""So many equal steps of the time in a row give the cycle, where no counter does."""


class RawUdpState(Record):
    """The layout of a raw UDP source's datagrams, and the cycle that is being held back."""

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
    wrong_length_bytes: int
    """The length of the last datagram that had a wrong one."""
    buffers: Span[np.uint8]
    """Two payloads, since the one released last is still to be written when the next is kept."""
    buffer_bytes: int
    buffer: int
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
def release_held(raw: RawUdpState, sequence: Sequence) -> None:
    """Call only when `advance` has nothing to give."""
    raw.is_held = False
    # The application is held up within a cycle, whose other GAMs may yet send.
    if raw.key_writer and raw.datagrams < min(raw.writers, raw.max_writers + 1 - raw.key_writer):
        return
    raw.is_released = True
    payload = items(raw.buffers)[raw.buffer * raw.buffer_bytes :][: HRT_BYTES + raw.size_bytes]
    offer(sequence, raw.counter & 0xFFFFFFFF, 0, 1, payload, raw.arrival_ns)


@inner
def _read_counter(raw: RawUdpState, data: Bytes, step_ns: int) -> int:
    """Unwrapped the short way round."""
    reading, turn = 0, 1
    for k in range(raw.counter_bytes):
        reading += turn * int(data[raw.counter_offset_bytes + k])
        turn *= 256
    leap = ((reading - raw.counter + turn // 2) & (turn - 1)) - turn // 2
    # A narrow counter that begins again may seem to leap ahead, but its time then goes back.
    return reading if leap > 1 and step_ns < 0 else raw.counter + leap


@inner
def _cycles_since(raw: RawUdpState, step_ns: int) -> int:
    """A timer's steps are all alike, so one that is a whole multiple of them has skipped cycles."""
    raw.equal_steps = raw.equal_steps + 1 if step_ns == raw.step_ns else 1
    raw.step_ns = step_ns
    if raw.equal_steps >= STEADY_STEPS and step_ns > 0:
        raw.cycle_ns = step_ns
    if not raw.cycle_ns or step_ns <= 0:
        return 1
    if step_ns % raw.cycle_ns:
        raw.cycle_ns = 0
        return 1
    return step_ns // raw.cycle_ns if step_ns // raw.cycle_ns < SLOT_COUNT else 1


@inner
def _is_same_cycle(raw: RawUdpState, time_ns: int, counter: int) -> bool:
    is_repeat = time_ns == raw.time_ns if raw.has_time else counter == raw.counter
    raw.repeats = raw.repeats + 1 if is_repeat and raw.is_held else 0
    if not raw.is_held or not is_repeat:
        return False
    # More repeats than a cycle has datagrams come from a time that stands still, and are cycles of their own.
    is_within_cycle = raw.repeats < max(raw.writers, 2)
    if raw.has_time and raw.counter_bytes:
        # Another GAM than the time's may write the counter.
        return counter == raw.counter or (is_within_cycle and raw.writers > 1)
    return is_within_cycle


@inner
def _begin_cycle(raw: RawUdpState, counter: int, step_ns: int, arrival_ns: int) -> None:
    if raw.has_time and not raw.counter_bytes and raw.started:
        counter = raw.counter + _cycles_since(raw, step_ns)
    raw.buffer, raw.counter, raw.arrival_ns = 1 - raw.buffer, counter, arrival_ns


@inner
def _hold(raw: RawUdpState, data: Bytes, time_ns: int) -> None:
    raw.started, raw.is_held, raw.time_ns = True, True, time_ns
    buffer = items(raw.buffers)[raw.buffer * raw.buffer_bytes :]
    array_at(address_of(buffer), 1, np.int64)[0] = time_ns
    copy_bytes(buffer, HRT_BYTES, data, 0, len(data))


@inner
def _add_to_cycle(raw: RawUdpState, data: Bytes, counter: int, arrival_ns: int) -> None:
    raw.datagrams += 1
    if raw.is_released:
        return
    values, is_early = items(raw.buffers)[raw.buffer * raw.buffer_bytes + HRT_BYTES :], items(raw.is_early)
    for k in range(len(data)):
        values[k] = values[k] if is_early[k] else data[k]
    if raw.counter_bytes and not is_early[raw.counter_offset_bytes]:
        raw.counter = counter
    if not raw.is_held:
        raw.is_held, raw.arrival_ns = True, arrival_ns


@inner
def _take_in_order(
    raw: RawUdpState, sequence: Sequence, data: Bytes, time_ns: int, counter: int, arrival_ns: int
) -> None:
    """Where the cfg says in what order the GAMs run."""
    counters, step_ns = counters_of(sequence), step_between(raw.time, raw.time_ns, time_ns)
    key = time_ns if raw.has_time else counter
    last_key = raw.time_ns if raw.has_time else raw.counter
    if key == 0 and (last_key != 0 or not raw.started) and raw.before_first_key < raw.key_writer - 1:
        is_wrap = raw.has_time and raw.started and step_ns > 0
        if not is_wrap:
            raw.before_first_key += 1
            counters.partial_cycles += 1
            return
    raw.before_first_key = 0
    # A key that stands still leaves only the count to go by. Otherwise a few more are duplicates.
    max_datagrams = raw.max_writers if raw.key_stands_still else 2 * raw.max_writers
    if raw.started and key == last_key and raw.datagrams < max_datagrams:
        counters.partial_cycles += 1
        _add_to_cycle(raw, data, counter, arrival_ns)
        return
    # A cycle that lacks a datagram may have values of another, so it is left as a gap.
    if raw.datagrams >= raw.writers and not raw.is_released:
        release_held(raw, sequence)
    _begin_cycle(raw, counter, step_ns, arrival_ns)
    raw.datagrams, raw.is_released, raw.key_stands_still = 1, False, key == last_key
    _hold(raw, data, time_ns)


@inner
def take_raw(raw: RawUdpState, sequence: Sequence, data: Bytes, arrival_ns: int) -> None:
    """Call only when `advance` has nothing to give."""
    counters = counters_of(sequence)
    if len(data) != raw.size_bytes:
        counters.wrong_length += 1
        raw.wrong_length_bytes = len(data)
        return
    time_ns = stamp_ns(raw.time, data, raw.time.cycle_offset_bytes) if raw.has_time else arrival_ns
    step_ns = step_between(raw.time, raw.time_ns, time_ns)
    counter = _read_counter(raw, data, step_ns) if raw.counter_bytes else raw.counter + 1
    if raw.key_writer:
        _take_in_order(raw, sequence, data, time_ns, counter, arrival_ns)
        return
    if _is_same_cycle(raw, time_ns, counter):
        counters.partial_cycles += 1
        if raw.counter_bytes:
            raw.counter = counter
    else:
        if raw.is_held:
            release_held(raw, sequence)
        _begin_cycle(raw, counter, step_ns, arrival_ns)
    _hold(raw, data, time_ns)
    if not raw.writers:
        release_held(raw, sequence)
