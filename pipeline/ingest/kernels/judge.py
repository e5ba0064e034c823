"""Decide what a clock's reading means: more of the same timeline, a new one, or nothing at all.

One odd reading cannot tell a wild stamp from a restart. The next one can, so the update waits for it.
"""

from __future__ import annotations

from pipeline.ingest.kernels.clock import Clock, Timeline, first_reading_ns, step_between
from pipeline.ingest.kernels.update import Update
from pipeline.native.jit import inlined, inner

FOLLOWS, WILD, BY_ARRIVAL, UNSURE, NEW_EPOCH, AFTER_STALL = range(6)
"""The last two open an epoch."""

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
"""A clock that was passed by more than this while it stood still cannot rejoin its old line."""
LONGEST_LEAP_NS = 3600 * 10**9
LAST_LINE_NS = 2**62 - 2**58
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
    run_ns = timeline.reading_line_ns - timeline.run_line_ns
    may_be_restart = lag_ns >= run_ns - JITTER_NS and run_ns + elapsed_ns >= SETTLING_NS
    return is_sudden and may_be_restart and (update.lost > 0 or lag_ns > UNBROKEN_NS)


@inner
def _judge_by_next(clock: Clock, update: Update, following: Update, step_ns: int, elapsed_ns: int) -> int:
    timeline = clock.timeline
    is_small_leap = 0 < step_ns <= elapsed_ns + REANCHOR_NS
    if not following.is_present or following.restarted:
        if is_small_leap:
            return FOLLOWS
        onward_ns = step_between(clock, timeline.seen_ns, clock.reading_ns)
        agrees = _is_ordinary(timeline, onward_ns, update.arrival_ns - timeline.arrival_ns, 1 + update.lost)
        return NEW_EPOCH if timeline.disbelieved and agrees else BY_ARRIVAL
    next_ns, waited_ns = first_reading_ns(clock, following), following.arrival_ns - update.arrival_ns
    onward_ns = step_between(clock, clock.reading_ns, next_ns)
    past_ns = step_between(clock, timeline.reading_ns, next_ns)
    updates = timeline.disbelieved + 2 + update.lost + following.lost
    if onward_ns <= 0 < past_ns and is_small_leap and past_ns < step_ns:
        return WILD
    # After a short shot, the next one's second stamp may fit the old line. Its arrival does not.
    is_next_shot = step_ns <= 0 and elapsed_ns > max(4 * waited_ns, past_ns + MIN_LAG_NS)
    fits_old_line = _is_ordinary(timeline, past_ns, elapsed_ns + waited_ns, updates)
    if (step_ns <= 0 or onward_ns <= 0) and fits_old_line and not is_next_shot:
        return WILD
    is_new_pace = 0 < step_ns <= LONGEST_LEAP_NS and step_ns // 2 < onward_ns < 2 * step_ns
    if is_small_leap or is_new_pace:
        return FOLLOWS
    return NEW_EPOCH if _is_ordinary(timeline, onward_ns, waited_ns, 1 + following.lost) else BY_ARRIVAL


@inlined
def judge(clock: Clock, update: Update, following: Update, has_waited: bool) -> int:
    """UNSURE only if the update has not yet waited. `following` counts only if it has."""
    timeline = clock.timeline
    clock.reading_ns = first_reading_ns(clock, update)
    if not timeline.started:
        return UNSURE if clock.needs_cycle and not has_waited else NEW_EPOCH
    if timeline.end_ns > LAST_LINE_NS:
        return BY_ARRIVAL
    step_ns = step_between(clock, timeline.reading_ns, clock.reading_ns)
    elapsed_ns = update.arrival_ns - timeline.reading_arrival_ns
    if update.restarted:
        return FOLLOWS if step_ns > 0 and abs(step_ns - elapsed_ns) < UNBROKEN_NS else NEW_EPOCH
    if _is_ordinary(timeline, step_ns, elapsed_ns, timeline.disbelieved + 1 + update.lost):
        if timeline.reading_line_ns + step_ns < timeline.line_ns - SQUEEZE_NS:
            return NEW_EPOCH
        is_late = elapsed_ns - step_ns > MIN_LAG_NS
        return AFTER_STALL if is_late and _has_stalled(timeline, update, step_ns, elapsed_ns) else FOLLOWS
    if timeline.disbelieved and clock.reading_ns == timeline.seen_ns:
        return BY_ARRIVAL
    return _judge_by_next(clock, update, following, step_ns, elapsed_ns) if has_waited else UNSURE
