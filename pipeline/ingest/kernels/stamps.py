"""From a clock's reading to the stream time of each sample. Stream time only ever rises.

First the reading is classified: it follows the last, is wild, or begins a new epoch. One odd reading cannot
tell a wild stamp from a restart. The next one can, so such an update waits for it. Then the update is placed
in stream time, and each of its cycles is timed.
"""

from __future__ import annotations

from pipeline.ingest.kernels.clock import (
    HRT,
    INTERRUPTED,
    RESTARTED,
    STALLED,
    Clock,
    Timeline,
    first_reading_ns,
    goes_by_arrival,
    read_rising_ns,
    read_stamps,
    step_between,
)
from pipeline.ingest.kernels.constants import NEVER_NS
from pipeline.ingest.kernels.sequence import Update
from pipeline.native.jit import inlined, inner
from pipeline.native.records import Int64s

# Classifying a reading

FOLLOWS, WILD, BY_ARRIVAL, UNSURE, NEW_EPOCH, AFTER_STALL = range(6)
"""The kinds of reading. The last two open an epoch."""

JITTER_NS = 2_000_000
REANCHOR_NS = 2_000_000_000
"""A clock that gains or loses this much on arrival in one step has been set, as the reference holds."""
MIN_LAG_NS = 40_000_000
"""An update that is less late than this may only have been overtaken."""
SETTLING_NS = 100_000_000
"""For so long an epoch's least-delayed arrival is sought."""
UNBROKEN_NS = 250_000_000
"""A clock that stays this close to arrival across a restart of the counter has kept running."""
SQUEEZE_NS = 50_000_000
"""A clock that was passed by more than this while it stood still cannot rejoin its old stream time."""
LONGEST_LEAP_NS = 3600 * 10**9
LAST_STREAM_NS = 2**62 - 2**58
"""Only a clock that races for centuries gets here. Beyond it, times would overflow."""


@inner
def _is_ordinary(timeline: Timeline, step_ns: int, elapsed_ns: int, updates: int) -> bool:
    usual_ns = min(2.0 * timeline.usual_step_ns * updates, elapsed_ns + LONGEST_LEAP_NS)
    return step_ns > 0 and (step_ns <= elapsed_ns + JITTER_NS or step_ns <= usual_ns)


@inner
def _has_stalled(timeline: Timeline, update: Update, step_ns: int, elapsed_ns: int) -> bool:
    """Whether it is so late that its clock may have stood still, or begun again out of sight."""
    lag_ns, is_sudden = elapsed_ns - step_ns, elapsed_ns > 4 * timeline.elapsed_ns
    if lag_ns > REANCHOR_NS:
        was_as_late = timeline.elapsed_ns - timeline.usual_step_ns > REANCHOR_NS
        return is_sudden or (was_as_late and timeline.arrival_ns == timeline.epoch_arrival_ns)
    # A run that began after this one ended, and is further on, is late by at least this one's length.
    run_ns = timeline.reading_stream_ns - timeline.run_stream_ns
    may_be_restart = lag_ns >= run_ns - JITTER_NS and run_ns + elapsed_ns >= SETTLING_NS
    return is_sudden and may_be_restart and (update.lost > 0 or lag_ns > UNBROKEN_NS)


@inner
def _classify_by_next(clock: Clock, update: Update, following: Update, step_ns: int, elapsed_ns: int) -> int:
    timeline = clock.timeline
    is_small_leap = 0 < step_ns <= elapsed_ns + REANCHOR_NS
    if not following.is_present or following.restarted:
        if is_small_leap:
            return FOLLOWS
        onward_ns = step_between(clock, timeline.seen_ns, clock.reading_ns)
        agrees = _is_ordinary(timeline, onward_ns, update.arrival_ns - timeline.arrival_ns, 1 + update.lost)
        return NEW_EPOCH if timeline.rejected_updates and agrees else BY_ARRIVAL
    next_ns, waited_ns = first_reading_ns(clock, following), following.arrival_ns - update.arrival_ns
    onward_ns = step_between(clock, clock.reading_ns, next_ns)
    past_ns = step_between(clock, timeline.reading_ns, next_ns)
    updates = timeline.rejected_updates + 2 + update.lost + following.lost
    if onward_ns <= 0 < past_ns and is_small_leap and past_ns < step_ns:
        return WILD
    # After a short shot, the next one's second stamp may fit the old one's clock. Its arrival does not.
    is_next_shot = step_ns <= 0 and elapsed_ns > max(4 * waited_ns, past_ns + MIN_LAG_NS)
    fits_old_clock = _is_ordinary(timeline, past_ns, elapsed_ns + waited_ns, updates)
    if (step_ns <= 0 or onward_ns <= 0) and fits_old_clock and not is_next_shot:
        return WILD
    is_new_pace = 0 < step_ns <= LONGEST_LEAP_NS and step_ns // 2 < onward_ns < 2 * step_ns
    if is_small_leap or is_new_pace:
        return FOLLOWS
    return NEW_EPOCH if _is_ordinary(timeline, onward_ns, waited_ns, 1 + following.lost) else BY_ARRIVAL


@inlined
def classify_reading(clock: Clock, update: Update, following: Update, has_waited: bool) -> int:
    """UNSURE only if the update has not yet waited. `following` counts only if it has."""
    timeline = clock.timeline
    clock.reading_ns = first_reading_ns(clock, update)
    if not timeline.started:
        return UNSURE if clock.needs_cycle and not has_waited else NEW_EPOCH
    if timeline.end_ns > LAST_STREAM_NS:
        return BY_ARRIVAL
    step_ns = step_between(clock, timeline.reading_ns, clock.reading_ns)
    elapsed_ns = update.arrival_ns - timeline.reading_arrival_ns
    if update.restarted:
        return FOLLOWS if step_ns > 0 and abs(step_ns - elapsed_ns) < UNBROKEN_NS else NEW_EPOCH
    if _is_ordinary(timeline, step_ns, elapsed_ns, timeline.rejected_updates + 1 + update.lost):
        if timeline.reading_stream_ns + step_ns < timeline.stream_ns - SQUEEZE_NS:
            return NEW_EPOCH
        is_late = elapsed_ns - step_ns > MIN_LAG_NS
        return AFTER_STALL if is_late and _has_stalled(timeline, update, step_ns, elapsed_ns) else FOLLOWS
    if timeline.rejected_updates and clock.reading_ns == timeline.seen_ns:
        return BY_ARRIVAL
    return _classify_by_next(clock, update, following, step_ns, elapsed_ns) if has_waited else UNSURE


# Placing an update

GUESSED_CYCLE_NS = 1e6
"""The reference's guess, for a first update that nothing follows."""
MIN_PAUSE_NS = 50_000_000
PAUSE_STEPS = 4
"""A step is a pause if it is this many times the usual one, and longer than it by MIN_PAUSE_NS."""
MIN_ARRIVAL_PAUSE_NS = 250_000_000
"""Where arrival stands in for the clock, a shorter silence may be the network's."""
OUTLIER_CYCLES = 1.5
"""A cycle this much longer than the last is accepted only if the next is as long."""
LAST_STAMP_SLACK_NS = 10_000_000


@inner
def cycle_ns_of(clock: Clock) -> float:
    return clock.declared_cycle_ns or clock.timeline.cycle_ns or GUESSED_CYCLE_NS


@inner
def learn_first_cycle(clock: Clock, update: Update, following: Update) -> None:
    if following.is_present and not following.restarted:
        step_ns = step_between(clock, clock.reading_ns, first_reading_ns(clock, following))
        if not 0 < step_ns <= LONGEST_LEAP_NS:
            step_ns = following.arrival_ns - update.arrival_ns
        clock.timeline.cycle_ns = step_ns / (update.cycles * (1.0 + following.lost))


@inlined
def usual_after(usual_ns: int, step_ns: int) -> int:
    return max(step_ns, usual_ns - usual_ns // 8)


@inlined
def learn_cycle(timeline: Timeline, cycle_ns: float) -> None:
    # After one outlier, a longer cycle would stretch this update over the next few.
    last_ns = timeline.last_cycle_ns
    timeline.cycle_ns = last_ns if 0 < OUTLIER_CYCLES * last_ns < cycle_ns else cycle_ns
    timeline.last_cycle_ns = cycle_ns


@inlined
def _learn_pace(clock: Clock, update: Update, step_ns: int) -> None:
    timeline, min_ns = clock.timeline, MIN_ARRIVAL_PAUSE_NS if goes_by_arrival(clock) else MIN_PAUSE_NS
    step_ns = max(step_ns // (1 + update.lost), 1) if update.lost else max(step_ns, 1)
    usual_ns = timeline.usual_step_ns or int(timeline.cycle_ns * timeline.cycles) or step_ns
    # Two pauses in a row are a new pace.
    timeline.paused = not timeline.paused and step_ns > max(PAUSE_STEPS * usual_ns, usual_ns + min_ns)
    if not timeline.paused:
        timeline.usual_step_ns = usual_after(usual_ns, step_ns)
        if not update.lost or not timeline.cycle_ns:
            # A stamp opens its update's cycles, and an arrival closes them.
            cycles = (
                update.cycles if goes_by_arrival(clock) and clock.reading_kind != WILD else timeline.cycles
            )
            learn_cycle(timeline, step_ns / cycles)


@inner
def _open_epoch(timeline: Timeline, update: Update, stream_ns: int, reason: int) -> None:
    timeline.ended_stream_ns, timeline.ended_arrival_ns = timeline.end_ns, timeline.arrival_ns
    timeline.epoch_stream_ns, timeline.epoch_arrival_ns = stream_ns, update.arrival_ns
    timeline.started, timeline.new_epoch, timeline.epoch_lost = True, reason, update.lost
    timeline.period_end_ns, timeline.interrupt_ns = 0, NEVER_NS


@inner
def _restart_stream_time(clock: Clock, update: Update, reach_ns: int) -> int:
    timeline = clock.timeline
    _open_epoch(timeline, update, timeline.end_ns + update.arrival_ns - timeline.arrival_ns, RESTARTED)
    timeline.run_stream_ns = timeline.epoch_stream_ns + reach_ns
    timeline.epoch_shift_ns = timeline.run_stream_ns - clock.reading_ns
    return timeline.run_stream_ns


@inner
def _break_stream_time(clock: Clock, update: Update, stream_ns: int, reach_ns: int) -> int:
    """Open an epoch where stream time goes on. It is moved only if a sample would lie in the last epoch."""
    timeline = clock.timeline
    move_ns = max(timeline.end_ns + 1 + reach_ns - stream_ns, 0)
    reason = STALLED if clock.reading_kind == AFTER_STALL else INTERRUPTED
    _open_epoch(timeline, update, stream_ns + move_ns - reach_ns, reason)
    timeline.epoch_shift_ns += move_ns
    timeline.reading_stream_ns += move_ns
    timeline.stream_ns += move_ns
    return stream_ns + move_ns


@inner
def _wild_step_ns(clock: Clock, update: Update, following: Update) -> int:
    """As the pace suggests, but leaving room before the next update."""
    timeline = clock.timeline
    past_ns = step_between(clock, timeline.reading_ns, first_reading_ns(clock, following))
    room_ns = (timeline.reading_stream_ns + past_ns - timeline.stream_ns) * (1 - 1 / (2.0 + update.lost))
    paced_ns = timeline.cycle_ns * timeline.cycles * (1 + update.lost)
    return max(int(min(paced_ns or room_ns, room_ns) + 0.5), 1)


@inlined
def place(clock: Clock, update: Update, following: Update, reach_ns: int, opens_epoch: bool) -> None:
    """Set the timeline's `stream_ns`. The update's samples reach `reach_ns` before its first stamp."""
    timeline, reading_kind = clock.timeline, clock.reading_kind
    if reading_kind == FOLLOWS or reading_kind == AFTER_STALL:  # noqa: SIM109 (a kernel cannot build a collection)
        stream_ns = timeline.reading_stream_ns + step_between(clock, timeline.reading_ns, clock.reading_ns)
    elif reading_kind == NEW_EPOCH:
        stream_ns = _restart_stream_time(clock, update, reach_ns)
    elif reading_kind == WILD:
        stream_ns = timeline.stream_ns + _wild_step_ns(clock, update, following)
    else:
        stream_ns = timeline.stream_ns + update.arrival_ns - timeline.arrival_ns
    if opens_epoch and reading_kind != NEW_EPOCH:
        stream_ns = _break_stream_time(clock, update, stream_ns, reach_ns)
    if reading_kind == WILD or reading_kind == BY_ARRIVAL:  # noqa: SIM109
        timeline.rejected_updates += 1 + update.lost
    else:
        timeline.reading_ns, timeline.reading_stream_ns = clock.reading_ns, stream_ns
        timeline.reading_arrival_ns, timeline.rejected_updates = update.arrival_ns, 0
    if reading_kind == NEW_EPOCH or update.restarted:
        timeline.paused = False
    else:
        _learn_pace(clock, update, stream_ns - timeline.stream_ns)
    timeline.elapsed_ns = update.arrival_ns - timeline.arrival_ns if reading_kind != NEW_EPOCH else 0
    timeline.seen_ns, timeline.stream_ns, timeline.arrival_ns = clock.reading_ns, stream_ns, update.arrival_ns
    timeline.cycles, timeline.last_ticks = update.cycles, update.hrt


@inner
def _repair(offsets: Int64s, usual_step_ns: int, elapsed_ns: int) -> int:
    """Replace each stamp that breaks the rise by one that keeps the pace. Returns how many were."""
    repaired, last, step_ns = 0, len(offsets) - 1, usual_step_ns
    for k in range(1, len(offsets)):
        before_ns = offsets[k - 1]
        after_ns = offsets[k + 1] if k < last else before_ns
        leaps = offsets[k] > LONGEST_LEAP_NS + elapsed_ns or before_ns < after_ns < offsets[k]
        if k == last and k > 2:  # Nothing follows to contradict it, so it must be plausible by itself.
            leaps |= offsets[k] - before_ns > 4 * before_ns + elapsed_ns + LAST_STAMP_SLACK_NS
        if offsets[k] == before_ns or before_ns - k < offsets[k] < before_ns:
            offsets[k] = before_ns + 1  # Only a clock that is coarser than the samples.
        elif offsets[k] < before_ns or leaps:
            room_ns = (after_ns - before_ns) // 2 if after_ns > before_ns else step_ns
            offsets[k] = (
                before_ns + max(min(step_ns, room_ns), 1) if before_ns < LONGEST_LEAP_NS else before_ns + 1
            )
            repaired += 1
        else:
            step_ns = offsets[k] - before_ns
    return repaired


@inner
def _ends_soundly(stamps: Int64s) -> bool:
    longest_ns = min(2 * (stamps[-2] - stamps[0]) + LAST_STAMP_SLACK_NS, LONGEST_LEAP_NS)
    return bool(stamps[-1] - stamps[0] <= longest_ns)


@inner
def _looks_sound(offsets: Int64s) -> bool:
    falls = False
    for k in range(len(offsets) - 1):
        falls |= offsets[k + 1] <= offsets[k]
    return not falls and _ends_soundly(offsets)


@inner
def read_sound_stamps(clock: Clock, update: Update, stream_ns: int, stamps: Int64s) -> bool:
    """Put a time signal's stamps in stream time, from `stream_ns`. False if they need repair."""
    if read_rising_ns(clock, update, stream_ns, stamps):
        return _ends_soundly(stamps)
    read_stamps(clock, update, stamps)
    for k in range(len(stamps)):
        stamps[k] += stream_ns
    return _looks_sound(stamps)


@inner
def _space_evenly(offsets: Int64s, step_ns: float, overlap_ns: int) -> None:
    """If they overlap the update before, their end stays where it is, and the rest close up."""
    first_ns = 0.0
    if overlap_ns >= 0:
        step_ns = ((len(offsets) - 1) * step_ns - overlap_ns) / len(offsets)
        first_ns = overlap_ns + max(step_ns, 1.0)
    for k in range(len(offsets)):
        offsets[k] = int(first_ns + k * max(step_ns, 1.0) + 0.5)


@inner
def _fill_several(clock: Clock, update: Update, stamps: Int64s) -> int:
    timeline, wild = clock.timeline, 0
    stream_ns, earliest_ns = timeline.stream_ns, timeline.last_stamp_ns + 1
    step_ns = min(cycle_ns_of(clock) / clock.elements, LONGEST_LEAP_NS / len(stamps))
    if clock.type_index == HRT or timeline.rejected_updates:
        _space_evenly(stamps, step_ns, timeline.last_stamp_ns - stream_ns)
    elif stream_ns >= earliest_ns and read_sound_stamps(clock, update, stream_ns, stamps):
        return 0
    else:
        read_stamps(clock, update, stamps)
        if not _looks_sound(stamps):
            wild = _repair(stamps, int(step_ns), timeline.elapsed_ns)
    for k in range(len(stamps)):
        stamps[k] = max(stream_ns + stamps[k], earliest_ns + k)
    return wild


@inlined
def fill_stamps(clock: Clock, update: Update, stamps: Int64s) -> int:
    """The stream time of each of the clock's elements in each cycle. Returns how many were wild."""
    timeline, wild = clock.timeline, 0
    if len(stamps) == 1:
        stamps[0] = max(timeline.stream_ns, timeline.last_stamp_ns + 1)
    else:
        wild = _fill_several(clock, update, stamps)
    timeline.last_stamp_ns = stamps[-1]
    return wild
