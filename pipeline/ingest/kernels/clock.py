"""A producer's clock, which is its hrt or a time signal, and how to read it in nanoseconds."""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.sequence import Update
from pipeline.native.jit import inlined, inner
from pipeline.native.libc import NS_PER_S
from pipeline.native.memory import array_at, items, load
from pipeline.native.records import Bytes, Int64s, Record, Span
from pipeline.store.kernels.cells import F32, I8, I16, I32, I64, U8, U16, U32, U64

HRT = -1
"""In place of a time signal's type."""
NS_PER_US = 1000
EARLIEST_READING_NS, LATEST_READING_NS = -(2**61), 2**62
"""Readings are clamped, so that the difference of any two fits an int64."""

NO_EPOCH, RESTARTED, STALLED, INTERRUPTED = range(4)
"""Why an epoch was opened. After a stall the tracker finds out whether the clock stood still, and an
interruption is at the tracker's own request. In both, stream time goes on as it was."""

KEPT_ARRIVALS = 32
SHORTEST_PERIOD_NS, LONGEST_PERIOD_NS = 4_000_000, 2_000_000_000
PERIODS_IN_AGE = 8
"""Periods grow with the epoch's age, so the same few arrivals show its rate at 0.1 s and after a day."""


class Arrival(Record):
    """Of an update's newest sample."""

    stream_ns: int
    arrival_ns: int


class Timeline(Record):
    """All that is known of a clock's past. It is carried over a change of CONFIG."""

    started: int
    # The last reading that was accepted
    reading_ns: int
    reading_stream_ns: int
    reading_arrival_ns: int
    rejected_updates: int
    """Updates since then."""
    # The last update
    seen_ns: int
    stream_ns: int
    arrival_ns: int
    elapsed_ns: int
    """From the arrival before."""
    cycles: int
    last_stamp_ns: int
    end_ns: int
    """The newest sample of any signal group."""
    paused: int
    # The pace
    cycle_ns: float
    """0 until known."""
    last_cycle_ns: float
    """As the last step alone gave it."""
    usual_step_ns: int
    """The longest recent step from one update to the next, pauses apart."""
    # The newest epoch
    new_epoch: int
    """Why it was opened, until the tracker has taken note."""
    epoch_stream_ns: int
    epoch_shift_ns: int
    epoch_arrival_ns: int
    epoch_lost: int
    """The updates that are missing just before it."""
    ended_stream_ns: int
    ended_arrival_ns: int
    """`end_ns` and `arrival_ns` as the epoch before left them."""
    run_stream_ns: int
    """Where the clock last began again."""
    # The least-delayed arrival of each period
    least: Arrival
    """Of the newest period, so far."""
    arrivals: Span[Arrival]
    """Of those before it: a ring of KEPT_ARRIVALS, which the tracker owns."""
    arrival_count: int
    """With the newest."""
    period_end_ns: int
    # Set by the tracker
    wall_per_stream: float
    """How long a nanosecond of stream time takes."""
    interrupt_ns: int
    """The first update that arrives from then on opens an epoch."""
    # The hrt's scale
    ticks_per_s: int
    """While this is 0, arrival stands in for the hrt."""
    base_ticks: int
    base_ns: int
    last_ticks: int


class Clock(Record):
    """Where a clock lies in an update, which signal groups it times, and its past."""

    type_index: int
    cycle_offset_bytes: int
    elements: int
    stamp_bytes: int
    unit_ns: int
    latest_units: int
    """LATEST_READING_NS in the time signal's unit."""
    wrap_ns: int
    """0 for a type that is too wide to wrap."""
    resolution_ns: int
    declared_cycle_ns: float
    needs_cycle: int
    """Whether some samples cannot be spaced until the cycle time is known."""
    first_group: int
    end_group: int
    reading_ns: int
    reading_kind: int
    """These two are of the update in hand."""
    timeline: Timeline


@inner
def _clamped(ns: int) -> int:
    return min(max(ns, EARLIEST_READING_NS), LATEST_READING_NS)


@inner
def _float_ns(ns: float) -> int:
    return int(np.floor(ns + 0.5)) if EARLIEST_READING_NS < ns < LATEST_READING_NS else EARLIEST_READING_NS


@inner
def stamp_ns(clock: Clock, data: Bytes, at: int) -> int:
    kind, unit_ns = clock.type_index, clock.unit_ns
    if kind == U64 or kind == I64:  # noqa: SIM109 (a kernel cannot build a collection)
        units = int(load(data, at, np.int64))
        return min(max(units, -(clock.latest_units // 2)), clock.latest_units) * unit_ns
    if kind == U32:
        return int(load(data, at, np.uint32)) * unit_ns
    if kind == I32:
        return int(load(data, at, np.int32)) * unit_ns
    if kind == U16 or kind == I16:  # noqa: SIM109
        return int(load(data, at, np.uint16)) * unit_ns
    if kind == U8 or kind == I8:  # noqa: SIM109
        return int(data[at]) * unit_ns
    if kind == F32:
        return _float_ns(np.float64(load(data, at, np.float32)) * unit_ns)
    return _float_ns(load(data, at, np.float64) * unit_ns)


@inner
def _hrt_ns(timeline: Timeline, update: Update) -> int:
    if timeline.ticks_per_s == 0:
        return update.arrival_ns
    seconds, ticks = divmod(_clamped(update.hrt) - timeline.base_ticks, timeline.ticks_per_s)
    seconds = min(max(seconds, EARLIEST_READING_NS // NS_PER_S), LATEST_READING_NS // NS_PER_S)
    fraction_ns = int(ticks * (NS_PER_S / timeline.ticks_per_s) + 0.5)
    return _clamped(timeline.base_ns + seconds * NS_PER_S + fraction_ns)


@inner
def goes_by_arrival(clock: Clock) -> bool:
    """Whether the update in hand has the network's jitter in its time."""
    return clock.timeline.rejected_updates > 0 or (
        clock.type_index == HRT and clock.timeline.ticks_per_s == 0
    )


@inner
def first_reading_ns(clock: Clock, update: Update) -> int:
    if clock.type_index == HRT:
        return _hrt_ns(clock.timeline, update)
    data = array_at(update.address, update.size_bytes, np.uint8)
    return stamp_ns(clock, data, update.cycles * clock.cycle_offset_bytes)


@inner
def step_between(clock: Clock, earlier_ns: int, later_ns: int) -> int:
    """The short way round, if the clock wraps."""
    step_ns, half_ns = later_ns - earlier_ns, clock.wrap_ns // 2
    return step_ns + (clock.wrap_ns if step_ns < -half_ns else -clock.wrap_ns if step_ns > half_ns else 0)


@inner
def _begin_period(timeline: Timeline, arrival_ns: int) -> None:
    period_ns = (arrival_ns - timeline.epoch_arrival_ns) // PERIODS_IN_AGE
    timeline.period_end_ns = arrival_ns + min(max(period_ns, SHORTEST_PERIOD_NS), LONGEST_PERIOD_NS)
    ended = items(timeline.arrivals)[(timeline.arrival_count - 1) & (KEPT_ARRIVALS - 1)]
    ended.stream_ns, ended.arrival_ns = timeline.least.stream_ns, timeline.least.arrival_ns
    timeline.least.stream_ns, timeline.least.arrival_ns = timeline.end_ns, arrival_ns
    timeline.arrival_count += 1


@inlined
def note_arrival(timeline: Timeline, arrival_ns: int) -> None:
    """Of the update that has just been written."""
    least = timeline.least
    if arrival_ns >= timeline.period_end_ns:
        _begin_period(timeline, arrival_ns)
    elif arrival_ns - least.arrival_ns < (timeline.end_ns - least.stream_ns) * timeline.wall_per_stream:
        least.stream_ns, least.arrival_ns = timeline.end_ns, arrival_ns


@inner
def read_rising_ns(clock: Clock, update: Update, stream_ns: int, out: Int64s) -> bool:
    """Put the stamps in stream time in one pass. False unless they are rising nanoseconds in the clamp."""
    if clock.type_index != U64 or clock.unit_ns != 1:
        return False
    data, at = array_at(update.address, update.size_bytes, np.uint8), update.cycles * clock.cycle_offset_bytes
    first_ns, last_ns = load(data, at, np.int64), load(data, at + 8 * (len(out) - 1), np.int64)
    out[0], shift_ns, falls = stream_ns, stream_ns - first_ns, False
    for k in range(len(out) - 1):
        next_ns = load(data, at + 8 * k + 8, np.int64)
        falls |= bool(next_ns <= load(data, at + 8 * k, np.int64))
        out[k + 1] = next_ns + shift_ns
    return bool(not falls and first_ns == clock.reading_ns and last_ns <= LATEST_READING_NS)


@inner
def read_stamps(clock: Clock, update: Update, out: Int64s) -> None:
    """Each of a time signal's stamps, less its first."""
    data, kind = array_at(update.address, update.size_bytes, np.uint8), clock.type_index
    at, first_ns = update.cycles * clock.cycle_offset_bytes, clock.reading_ns
    if kind == U64 and clock.unit_ns == 1:  # The two usual types get loops that vectorise.
        for k in range(len(out)):
            out[k] = _clamped(int(load(data, at + 8 * k, np.int64))) - first_ns
    elif kind == U32 and clock.unit_ns == NS_PER_US:
        first_us = first_ns // NS_PER_US
        for k in range(len(out)):
            out[k] = int(np.int32(int(load(data, at + 4 * k, np.uint32)) - first_us)) * NS_PER_US
    else:
        for k in range(len(out)):
            out[k] = step_between(clock, first_ns, stamp_ns(clock, data, at + k * clock.stamp_bytes))
