"""Place a judged update on its clock's line, which only ever rises, and time each of its cycles."""

from __future__ import annotations

from pipeline.ingest.kernels.clock import (
    HRT,
    INTERRUPTED,
    NEVER_NS,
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
from pipeline.ingest.kernels.judge import AFTER_STALL, BY_ARRIVAL, FOLLOWS, LONGEST_LEAP_NS, NEW_EPOCH, WILD
from pipeline.ingest.kernels.update import Update
from pipeline.native.jit import inlined, inner
from pipeline.native.records import Int64s

GUESSED_CYCLE_NS = 1e6
"""The reference's guess, for a first update that nothing follows."""
MIN_PAUSE_NS = 50_000_000
PAUSE_STEPS = 4
"""A step is a pause if it is this many times the usual one, and longer than it by MIN_PAUSE_NS."""
MIN_ARRIVAL_PAUSE_NS = 250_000_000
"""Where arrival stands in for the clock, a shorter silence may be the network's."""
HICCUP_CYCLES = 1.5
"""A cycle this much longer than the last is believed only if the next is as long."""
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
    # After one hiccup, a longer cycle would stretch this update over the next few.
    last_ns = timeline.last_cycle_ns
    timeline.cycle_ns = last_ns if 0 < HICCUP_CYCLES * last_ns < cycle_ns else cycle_ns
    timeline.last_cycle_ns = cycle_ns


@inlined
def _learn_pace(clock: Clock, update: Update, step_ns: int) -> None:
    timeline, least_ns = clock.timeline, MIN_ARRIVAL_PAUSE_NS if goes_by_arrival(clock) else MIN_PAUSE_NS
    step_ns = max(step_ns // (1 + update.lost), 1) if update.lost else max(step_ns, 1)
    usual_ns = timeline.usual_step_ns or int(timeline.cycle_ns * timeline.cycles) or step_ns
    # Two pauses in a row are a new pace.
    timeline.paused = not timeline.paused and step_ns > max(PAUSE_STEPS * usual_ns, usual_ns + least_ns)
    if not timeline.paused:
        timeline.usual_step_ns = usual_after(usual_ns, step_ns)
        if not update.lost or not timeline.cycle_ns:
            # A stamp opens its update's cycles, and an arrival closes them.
            cycles = update.cycles if goes_by_arrival(clock) and clock.verdict != WILD else timeline.cycles
            learn_cycle(timeline, step_ns / cycles)


@inner
def _open_epoch(timeline: Timeline, update: Update, line_ns: int, reason: int) -> None:
    timeline.ended_line_ns, timeline.ended_arrival_ns = timeline.end_ns, timeline.arrival_ns
    timeline.epoch_line_ns, timeline.epoch_arrival_ns = line_ns, update.arrival_ns
    timeline.started, timeline.new_epoch, timeline.epoch_lost = True, reason, update.lost
    timeline.period_end_ns, timeline.interrupt_ns = 0, NEVER_NS


@inner
def _restart_line(clock: Clock, update: Update, reach_ns: int) -> int:
    timeline = clock.timeline
    _open_epoch(timeline, update, timeline.end_ns + update.arrival_ns - timeline.arrival_ns, RESTARTED)
    timeline.run_line_ns = timeline.epoch_line_ns + reach_ns
    timeline.epoch_shift_ns = timeline.run_line_ns - clock.reading_ns
    return timeline.run_line_ns


@inner
def _break_line(clock: Clock, update: Update, line_ns: int, reach_ns: int) -> int:
    """Open an epoch where the line goes on. It is moved only if a sample would lie in the epoch before."""
    timeline = clock.timeline
    move_ns = max(timeline.end_ns + 1 + reach_ns - line_ns, 0)
    reason = STALLED if clock.verdict == AFTER_STALL else INTERRUPTED
    _open_epoch(timeline, update, line_ns + move_ns - reach_ns, reason)
    timeline.epoch_shift_ns += move_ns
    timeline.reading_line_ns += move_ns
    timeline.line_ns += move_ns
    return line_ns + move_ns


@inner
def _wild_step_ns(clock: Clock, update: Update, following: Update) -> int:
    """As the pace suggests, but leaving room before the next update."""
    timeline = clock.timeline
    past_ns = step_between(clock, timeline.reading_ns, first_reading_ns(clock, following))
    room_ns = (timeline.reading_line_ns + past_ns - timeline.line_ns) * (1 - 1 / (2.0 + update.lost))
    paced_ns = timeline.cycle_ns * timeline.cycles * (1 + update.lost)
    return max(int(min(paced_ns or room_ns, room_ns) + 0.5), 1)


@inlined
def place(clock: Clock, update: Update, following: Update, reach_ns: int, opens_epoch: bool) -> None:
    """Set the timeline's `line_ns`. The update's samples reach `reach_ns` before its first stamp."""
    timeline, verdict = clock.timeline, clock.verdict
    if verdict == FOLLOWS or verdict == AFTER_STALL:  # noqa: SIM109 (a kernel cannot build a collection)
        line_ns = timeline.reading_line_ns + step_between(clock, timeline.reading_ns, clock.reading_ns)
    elif verdict == NEW_EPOCH:
        line_ns = _restart_line(clock, update, reach_ns)
    elif verdict == WILD:
        line_ns = timeline.line_ns + _wild_step_ns(clock, update, following)
    else:
        line_ns = timeline.line_ns + update.arrival_ns - timeline.arrival_ns
    if opens_epoch and verdict != NEW_EPOCH:
        line_ns = _break_line(clock, update, line_ns, reach_ns)
    if verdict == WILD or verdict == BY_ARRIVAL:  # noqa: SIM109
        timeline.disbelieved += 1 + update.lost
    else:
        timeline.reading_ns, timeline.reading_line_ns = clock.reading_ns, line_ns
        timeline.reading_arrival_ns, timeline.disbelieved = update.arrival_ns, 0
    if verdict == NEW_EPOCH or update.restarted:
        timeline.paused = False
    else:
        _learn_pace(clock, update, line_ns - timeline.line_ns)
    timeline.elapsed_ns = update.arrival_ns - timeline.arrival_ns if verdict != NEW_EPOCH else 0
    timeline.seen_ns, timeline.line_ns, timeline.arrival_ns = clock.reading_ns, line_ns, update.arrival_ns
    timeline.cycles, timeline.last_ticks = update.cycles, update.hrt


@inner
def _mend(offsets: Int64s, usual_step_ns: int, elapsed_ns: int) -> int:
    """Replace each stamp that breaks the rise by one that keeps the pace. Returns how many were."""
    mended, last, step_ns = 0, len(offsets) - 1, usual_step_ns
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
            mended += 1
        else:
            step_ns = offsets[k] - before_ns
    return mended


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
def read_sound_stamps(clock: Clock, update: Update, line_ns: int, stamps: Int64s) -> bool:
    """Put a time signal's stamps on the line, from `line_ns`. False if they need mending."""
    if read_rising_ns(clock, update, line_ns, stamps):
        return _ends_soundly(stamps)
    read_stamps(clock, update, stamps)
    for k in range(len(stamps)):
        stamps[k] += line_ns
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
    line_ns, earliest_ns = timeline.line_ns, timeline.last_stamp_ns + 1
    step_ns = min(cycle_ns_of(clock) / clock.elements, LONGEST_LEAP_NS / len(stamps))
    if clock.type_index == HRT or timeline.disbelieved:
        _space_evenly(stamps, step_ns, timeline.last_stamp_ns - line_ns)
    elif line_ns >= earliest_ns and read_sound_stamps(clock, update, line_ns, stamps):
        return 0
    else:
        read_stamps(clock, update, stamps)
        if not _looks_sound(stamps):
            wild = _mend(stamps, int(step_ns), timeline.elapsed_ns)
    for k in range(len(stamps)):
        stamps[k] = max(line_ns + stamps[k], earliest_ns + k)
    return wild


@inlined
def fill_stamps(clock: Clock, update: Update, stamps: Int64s) -> int:
    """The line at each of the clock's elements in each cycle. Returns how many stamps were wild."""
    timeline, wild = clock.timeline, 0
    if len(stamps) == 1:
        stamps[0] = max(timeline.line_ns, timeline.last_stamp_ns + 1)
    else:
        wild = _fill_several(clock, update, stamps)
    timeline.last_stamp_ns = stamps[-1]
    return wild
