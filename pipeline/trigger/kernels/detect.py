"""Find a trigger's events in samples. All that it remembers is in the Detection, so cuts change nothing.

Each kind is written once, for a signal that rises. A lane with a sign of -1 shows it the mirror image.

A level that was crossed during a gap was still crossed, so only a restart makes it forget where the
signal was. But a gap may hide anything, so no duration is measured across one.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.native.jit import inner, kernel
from pipeline.native.memory import items
from pipeline.native.records import Int64s, Record, Span

EDGE, DROPOUT, WIDTH, RUNT, SLOPE, ENTER, LEAVE = range(7)
"""The first two look only at edges, and the last two at a window."""
NEVER, NO_LIMIT = -(2**63), 2**62
JOINED, AFTER_GAP, AFTER_RESTART = range(3)
"""How a sample follows the last."""


class Lane(Record):
    sign: float
    low: float
    high: float
    """The levels, mirrored like the values."""
    is_primed: int
    """Whether the signal has been far enough from the level for a crossing to count."""
    start_ns: int
    """Of the pulse in progress, or of its part since a gap; or NEVER."""
    longest_part_ns: int
    """Of the pulse's parts that a gap has ended; NEVER while it has had no gap."""
    has_reached_high: int


class Detection(Record):
    kind: int
    lanes: Span[Lane]
    hysteresis: float
    least_ns: int
    most_ns: int
    alternates: int
    last_sign: float
    last_edge_ns: int
    """Or the end of a later gap, from which a dropout is waited for again."""
    hidden_due_ns: int
    """When a dropout would be due, if the gaps since the last edge hid no other; or NEVER."""
    unknown_durations: int
    # The step in hand. `before_ns` is NEVER if nothing joins it to the past.
    before_ns: int
    before: float
    now_ns: int
    now: float
    is_after_gap: int


@inner
def _forget(detection: Detection) -> None:
    detection.before_ns = detection.last_edge_ns = detection.hidden_due_ns = NEVER
    detection.last_sign = 0.0
    for lane in items(detection.lanes):
        lane.is_primed, lane.start_ns = False, NEVER


@inner
def _pass_gap(detection: Detection) -> None:
    """Whatever is being timed starts again at the sample in hand."""
    for lane in items(detection.lanes):
        if lane.start_ns != NEVER:
            lane.longest_part_ns = max(lane.longest_part_ns, detection.before_ns - lane.start_ns)
            lane.start_ns = detection.now_ns
    if detection.last_edge_ns != NEVER:
        if detection.hidden_due_ns == NEVER:
            detection.hidden_due_ns = detection.last_edge_ns + detection.least_ns
        detection.last_edge_ns = detection.now_ns


@inner
def _crossing_ns(detection: Detection, lane: Lane, level: float) -> int:
    if detection.is_after_gap:
        return detection.now_ns
    # Halved, so that the difference of two huge values is finite.
    before, now = lane.sign * detection.before / 2, lane.sign * detection.now / 2
    share = min(max((level / 2 - before) / (now - before), 0.0), 1.0) if now != before else 1.0
    return detection.before_ns + int(share * (detection.now_ns - detection.before_ns) + 0.5)


@inner
def _if_it_lasted(detection: Detection, lane: Lane, end_ns: int) -> int:
    if lane.longest_part_ns == NEVER:
        return end_ns if detection.least_ns <= end_ns - lane.start_ns <= detection.most_ns else NEVER
    longest_ns = max(lane.longest_part_ns, end_ns - lane.start_ns)
    if detection.kind == WIDTH and detection.most_ns == NO_LIMIT and longest_ns >= detection.least_ns:
        return end_ns
    detection.unknown_durations += longest_ns <= detection.most_ns
    return NEVER


@inner
def _step_pulse(detection: Detection, lane: Lane) -> int:
    value, kind, hit_ns = lane.sign * detection.now, detection.kind, NEVER
    if lane.is_primed and value >= lane.low:
        lane.is_primed, lane.has_reached_high = False, False
        lane.start_ns = _crossing_ns(detection, lane, lane.low)
        lane.longest_part_ns = 0 if detection.is_after_gap else NEVER
        if kind <= DROPOUT and not (detection.alternates and detection.last_sign == lane.sign):
            detection.last_sign, hit_ns = lane.sign, lane.start_ns
    if lane.start_ns != NEVER and not lane.has_reached_high and value >= lane.high:
        lane.has_reached_high = True
        if kind == SLOPE:
            hit_ns = _if_it_lasted(detection, lane, _crossing_ns(detection, lane, lane.high))
    if value < lane.low - detection.hysteresis:
        if lane.start_ns != NEVER and (kind == WIDTH or (kind == RUNT and not lane.has_reached_high)):
            hit_ns = _if_it_lasted(
                detection, lane, _crossing_ns(detection, lane, lane.low - detection.hysteresis)
            )
        lane.is_primed, lane.start_ns = True, NEVER
    return hit_ns


@inner
def _step_window(detection: Detection, lane: Lane) -> int:
    value, margin, hit_ns = detection.now, detection.hysteresis, NEVER
    enters = detection.kind == ENTER
    if lane.is_primed and (lane.low <= value <= lane.high) == enters:
        outside = detection.before if enters else value
        lane.is_primed, hit_ns = (
            False,
            _crossing_ns(detection, lane, lane.low if outside < lane.low else lane.high),
        )
    if enters:
        lane.is_primed |= not lane.low - margin <= value <= lane.high + margin
    else:
        lane.is_primed |= lane.low + margin <= value <= lane.high - margin
    return hit_ns


@inner
def _step_dropout(detection: Detection) -> int:
    edge_ns = NEVER
    for lane in items(detection.lanes):
        edge_ns = max(edge_ns, _step_pulse(detection, lane))
    hit_ns, due_ns = NEVER, detection.last_edge_ns + detection.least_ns
    quiet_until_ns = detection.now_ns if edge_ns == NEVER else edge_ns
    if NEVER < detection.hidden_due_ns < quiet_until_ns:
        detection.unknown_durations += 1
        detection.hidden_due_ns = NO_LIMIT  # Once for each wait.
    if detection.last_edge_ns != NEVER and due_ns < quiet_until_ns:
        hit_ns, detection.last_edge_ns = due_ns, NEVER
    if edge_ns != NEVER:
        detection.last_edge_ns, detection.hidden_due_ns = edge_ns, NEVER
        if edge_ns + detection.least_ns < detection.now_ns and hit_ns == NEVER:
            hit_ns, detection.last_edge_ns = edge_ns + detection.least_ns, NEVER
    return hit_ns


@kernel
def detect(
    detection: Detection,
    times_ns: Int64s,
    values: NDArray[np.float64],
    joins: NDArray[np.uint8],
    hits: Int64s,
    in_gap: NDArray[np.bool_],
) -> int:
    """Returns how many hits there are. `hits` and `in_gap` have room for one in each lane for each sample."""
    count = 0
    for at in range(len(values)):
        if joins[at] == AFTER_RESTART:
            _forget(detection)
        is_valid = math.isfinite(values[at])
        detection.is_after_gap |= joins[at] != JOINED or not is_valid
        if not is_valid:
            continue
        detection.now_ns, detection.now = times_ns[at], values[at]
        if detection.is_after_gap:
            _pass_gap(detection)
        if detection.kind == DROPOUT:
            hits[count] = _step_dropout(detection)
            count += hits[count] != NEVER
        else:
            for lane in items(detection.lanes):
                hits[count] = (
                    _step_window(detection, lane) if detection.kind >= ENTER else _step_pulse(detection, lane)
                )
                in_gap[count] = detection.is_after_gap
                count += hits[count] != NEVER
        detection.before_ns, detection.before = detection.now_ns, detection.now
        detection.is_after_gap = False
    return count
