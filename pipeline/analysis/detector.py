"""Find a trigger's events in samples: edges, pulse widths, runts, slopes, dropouts, windows and masks.

`Detector` is the interface, and the numba kernel below it meets every sample. Each kind of event is written
once, for a signal that rises; a falling signal is mirrored first.

A level that was crossed during a gap was still crossed, so only a restart makes the detector forget where the
signal was. But a gap may hide anything, so no duration is measured across one.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import FieldError
from pipeline.native.jit import inner, kernel
from pipeline.native.memory import items
from pipeline.native.records import Int64s, Record, Span, new, point, zeros
from pipeline.protocol.triggers import TriggerSettings

EDGE, DROPOUT, WIDTH, RUNT, SLOPE, ENTER, LEAVE = range(7)
"""The first two look only at edges, and the last two at a window."""
NEVER, NO_LIMIT = -(2**63), 2**62
JOINED, AFTER_GAP, AFTER_RESTART = range(3)
"""How a sample follows the last."""
_KINDS = {
    "edge": EDGE,
    "mask": EDGE,
    "width": WIDTH,
    "runt": RUNT,
    "slope": SLOPE,
    "dropout": DROPOUT,
    "enter": ENTER,
    "leave": LEAVE,
}
_SIGNS = {"rising": (1.0,), "falling": (-1.0,), "both": (1.0, -1.0)}


def check_type(settings: TriggerSettings, dtype: np.dtype[Any]) -> None:
    """Refuse settings that a signal of this type cannot meet."""
    if settings.kind == "mask" and dtype.kind == "f":
        raise FieldError("signal", f"a mask needs an integer signal, and {settings.signal!r} is {dtype.name}")
    if settings.kind == "mask" and settings.mask >> 8 * dtype.itemsize:
        raise FieldError(
            "mask", f"the mask {settings.mask:#x} is wider than {settings.signal!r}, a {dtype.name}"
        )


class Events(NamedTuple):
    """What some samples have shown."""

    hits_ns: Int64s
    gap_hits_ns: Int64s
    """Those of the hits that happened during a gap, and are put at the first sample after it."""
    unknown_durations: int
    """How many pulses, slopes or waits could not be judged, for a gap in them."""


class DetectorState(NamedTuple):
    """All that a detector remembers of the samples so far, by the names of its kernel's fields."""

    detection: dict[str, int | float]
    polarities: list[dict[str, int | float]]
    next_join: int


class Detector:
    """Takes one signal's samples in order, and gives the instants of the events that the settings describe.

    The events do not depend on how the samples are cut into calls. It serves every kind of trigger but
    `start`, which needs no values.
    """

    def __init__(self, settings: TriggerSettings) -> None:
        self._settings, kind = settings, settings.kind
        low, margin = settings.threshold, settings.hysteresis
        high = settings.upper_level if kind in ("window", "runt", "slope") else low
        signs = _SIGNS["rising" if kind == "window" else settings.edge]
        if kind == "mask":
            # A match is 1 and the rest 0. The level is met only at a sample, so nothing is interpolated.
            polarities, margin = [(1.0, 1.0, 1.0) if sign > 0 else (-1.0, 0.0, 0.0) for sign in signs], 0.0
        else:
            polarities = [(1.0, low, high) if sign > 0 else (-1.0, -high, -low) for sign in signs]
        self._polarities = zeros(_Polarity, len(polarities))
        self._polarities["sign"], self._polarities["low"], self._polarities["high"] = zip(
            *polarities, strict=True
        )
        self._detection = new(
            _Detection,
            kind=_KINDS[settings.crossing if kind == "window" else kind],
            polarities=point(self._polarities),
            hysteresis=margin,
            min_ns=round((settings.longer_s or 0) * 1e9),
            max_ns=round(settings.shorter_s * 1e9) if settings.shorter_s else NO_LIMIT,
            alternates=margin > 0 and len(polarities) > 1,
        )
        self._levels = np.unique([level + offset for level in (low, high) for offset in (-margin, 0, margin)])
        self._next_join = AFTER_RESTART

    def state(self) -> DetectorState:
        polarities = [_numbers(polarity) for polarity in self._polarities]
        return DetectorState(_numbers(self._detection), polarities, self._next_join)

    def restore(self, state: DetectorState) -> None:
        """Go on from where a detector with the same settings was."""
        records: list[Any] = [self._detection, *self._polarities]
        for record, numbers in zip(records, (state.detection, *state.polarities), strict=True):
            for name, number in numbers.items():
                record[name] = number
        self._next_join = state.next_join

    def note_gap(self) -> None:
        """There is a gap before the next sample."""
        self._next_join = max(self._next_join, AFTER_GAP)

    def feed(
        self, times_ns: Int64s, values: NDArray[Any], after_gaps: Int64s, after_restarts: Int64s
    ) -> Events:
        """Take the next samples.

        `after_gaps` and `after_restarts` have the indices of the samples that follow a gap or a restart. An
        index just past the end stands for the first sample of the next call.
        """
        joins = np.zeros(len(values) + 1, np.uint8)
        joins[after_gaps], joins[after_restarts] = AFTER_GAP, AFTER_RESTART
        joins[0] = max(joins[0], self._next_join)
        self._next_join, self._detection.unknown_durations = int(joins[-1]), 0
        hits_ns = np.empty(len(self._polarities) * len(values), np.int64)
        in_gap = np.zeros(len(hits_ns), bool)
        levels = self._matches(values) if self._settings.kind == "mask" else values
        count = _detect(self._detection, times_ns, np.array(levels, np.float64), joins, hits_ns, in_gap)
        hits_ns = hits_ns[:count]
        return Events(np.sort(hits_ns), hits_ns[in_gap[:count]], int(self._detection.unknown_durations))

    def zones(self, lowest: NDArray[Any], highest: NDArray[Any]) -> Int64s:
        """A number for each range of values, or -1 if the detector could tell values in it apart.

        Of a run of samples in one zone, only the first and the last need to be fed.
        """
        if self._settings.kind == "mask":
            return np.where(lowest == highest, self._matches(lowest), -1).astype(np.int64)
        ends = np.array([lowest, highest], np.float64)
        zones = np.searchsorted(self._levels, ends, "left") + np.searchsorted(self._levels, ends, "right")
        return np.where(zones[0] == zones[1], zones[0], -1)

    def _matches(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        mask, pattern = self._settings.mask, self._settings.pattern
        return np.asarray(values.view(f"u{values.itemsize}") & mask == (mask if pattern is None else pattern))


def _numbers(record: Any) -> dict[str, int | float]:
    """Its fields, but for the pointers, which mean nothing to another process."""
    fields = zip(record.dtype.names, record.item(), strict=True)
    return {name: value for name, value in fields if not isinstance(value, tuple)}


class _Polarity(Record):
    """The state of the search for rises, or for falls. A trigger on both edges has two."""

    sign: float
    """1 for rises. With -1 the values are mirrored, so that falls look like rises."""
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


class _Detection(Record):
    """The kernel's settings, and all that it remembers between samples."""

    kind: int
    polarities: Span[_Polarity]
    hysteresis: float
    min_ns: int
    max_ns: int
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
def _forget(detection: _Detection) -> None:
    detection.before_ns = detection.last_edge_ns = detection.hidden_due_ns = NEVER
    detection.last_sign = 0.0
    for polarity in items(detection.polarities):
        polarity.is_primed, polarity.start_ns = False, NEVER


@inner
def _pass_gap(detection: _Detection) -> None:
    """Whatever is being timed starts again at the sample in hand."""
    for polarity in items(detection.polarities):
        if polarity.start_ns != NEVER:
            polarity.longest_part_ns = max(polarity.longest_part_ns, detection.before_ns - polarity.start_ns)
            polarity.start_ns = detection.now_ns
    if detection.last_edge_ns != NEVER:
        if detection.hidden_due_ns == NEVER:
            detection.hidden_due_ns = detection.last_edge_ns + detection.min_ns
        detection.last_edge_ns = detection.now_ns


@inner
def _crossing_ns(detection: _Detection, polarity: _Polarity, level: float) -> int:
    if detection.is_after_gap:
        return detection.now_ns
    # Halved, so that the difference of two huge values is finite.
    before, now = polarity.sign * detection.before / 2, polarity.sign * detection.now / 2
    share = min(max((level / 2 - before) / (now - before), 0.0), 1.0) if now != before else 1.0
    return detection.before_ns + int(share * (detection.now_ns - detection.before_ns) + 0.5)


@inner
def _if_it_lasted(detection: _Detection, polarity: _Polarity, end_ns: int) -> int:
    if polarity.longest_part_ns == NEVER:
        return end_ns if detection.min_ns <= end_ns - polarity.start_ns <= detection.max_ns else NEVER
    longest_ns = max(polarity.longest_part_ns, end_ns - polarity.start_ns)
    if detection.kind == WIDTH and detection.max_ns == NO_LIMIT and longest_ns >= detection.min_ns:
        return end_ns
    detection.unknown_durations += longest_ns <= detection.max_ns
    return NEVER


@inner
def _step_pulse(detection: _Detection, polarity: _Polarity) -> int:
    value, kind, hit_ns = polarity.sign * detection.now, detection.kind, NEVER
    if polarity.is_primed and value >= polarity.low:
        polarity.is_primed, polarity.has_reached_high = False, False
        polarity.start_ns = _crossing_ns(detection, polarity, polarity.low)
        polarity.longest_part_ns = 0 if detection.is_after_gap else NEVER
        if kind <= DROPOUT and not (detection.alternates and detection.last_sign == polarity.sign):
            detection.last_sign, hit_ns = polarity.sign, polarity.start_ns
    if polarity.start_ns != NEVER and not polarity.has_reached_high and value >= polarity.high:
        polarity.has_reached_high = True
        if kind == SLOPE:
            hit_ns = _if_it_lasted(detection, polarity, _crossing_ns(detection, polarity, polarity.high))
    if value < polarity.low - detection.hysteresis:
        if polarity.start_ns != NEVER and (kind == WIDTH or (kind == RUNT and not polarity.has_reached_high)):
            hit_ns = _if_it_lasted(
                detection, polarity, _crossing_ns(detection, polarity, polarity.low - detection.hysteresis)
            )
        polarity.is_primed, polarity.start_ns = True, NEVER
    return hit_ns


@inner
def _step_window(detection: _Detection, polarity: _Polarity) -> int:
    value, margin, hit_ns = detection.now, detection.hysteresis, NEVER
    enters = detection.kind == ENTER
    if polarity.is_primed and (polarity.low <= value <= polarity.high) == enters:
        outside = detection.before if enters else value
        polarity.is_primed, hit_ns = (
            False,
            _crossing_ns(detection, polarity, polarity.low if outside < polarity.low else polarity.high),
        )
    if enters:
        polarity.is_primed |= not polarity.low - margin <= value <= polarity.high + margin
    else:
        polarity.is_primed |= polarity.low + margin <= value <= polarity.high - margin
    return hit_ns


@inner
def _step_dropout(detection: _Detection) -> int:
    edge_ns = NEVER
    for polarity in items(detection.polarities):
        edge_ns = max(edge_ns, _step_pulse(detection, polarity))
    hit_ns, due_ns = NEVER, detection.last_edge_ns + detection.min_ns
    quiet_until_ns = detection.now_ns if edge_ns == NEVER else edge_ns
    if NEVER < detection.hidden_due_ns < quiet_until_ns:
        detection.unknown_durations += 1
        detection.hidden_due_ns = NO_LIMIT  # Once for each wait.
    if detection.last_edge_ns != NEVER and due_ns < quiet_until_ns:
        hit_ns, detection.last_edge_ns = due_ns, NEVER
    if edge_ns != NEVER:
        detection.last_edge_ns, detection.hidden_due_ns = edge_ns, NEVER
        if edge_ns + detection.min_ns < detection.now_ns and hit_ns == NEVER:
            hit_ns, detection.last_edge_ns = edge_ns + detection.min_ns, NEVER
    return hit_ns


@kernel
def _detect(
    detection: _Detection,
    times_ns: Int64s,
    values: NDArray[np.float64],
    joins: NDArray[np.uint8],
    hits: Int64s,
    in_gap: NDArray[np.bool_],
) -> int:
    """Returns the count of hits. `hits` and `in_gap` have room for one per polarity and sample."""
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
            for polarity in items(detection.polarities):
                hits[count] = (
                    _step_window(detection, polarity)
                    if detection.kind >= ENTER
                    else _step_pulse(detection, polarity)
                )
                in_gap[count] = detection.is_after_gap
                count += hits[count] != NEVER
        detection.before_ns, detection.before = detection.now_ns, detection.now
        detection.is_after_gap = False
    return count
