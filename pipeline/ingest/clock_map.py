"""The newest part of a clock's map from stream time to wall time: writing our own, and reading another's.

A source that shares a timing card with another, its *clock source*, copies that source's breakpoints.
"""

from __future__ import annotations

from bisect import bisect_right
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pipeline.ingest.plan import HRT_CLOCK, ClockPlan, wrap_ns_of
from pipeline.store.generation_table import Rings
from pipeline.store.kernels.breakpoints import BEND, EPOCH, PROVISIONAL, wall_after
from pipeline.store.query.view import GoneError
from pipeline.store.reader import RingView, StoreReader

MAX_SLOPE = 500e-6
"""From the base rate."""
MIN_SLOPE_CHANGE = 0.02e-6
QUICK_CORRECTION_NS, MAX_QUICK_SLOPE = 150_000_000, 0.1
"""For the error that has built up by the time that a new rate is known."""
LARGEST_QUICK_ERROR_NS = 5_000_000_000
KEPT_BREAKPOINTS = 3

RECENT_BREAKPOINTS = 32


class Breakpoint(NamedTuple):
    """Where a straight part of the map begins. `slope` is what wall time gains on stream time from there."""

    stream_ns: int
    wall_ns: int
    slope: float

    def wall(self, stream_ns: int) -> int:
        return wall_after(self.stream_ns, self.wall_ns, self.slope, stream_ns)


def breakpoint_at(breakpoints: list[Breakpoint], stream_ns: int) -> Breakpoint:
    return breakpoints[max(bisect_right(breakpoints, stream_ns, key=lambda point: point.stream_ns) - 1, 0)]


class ClockMapWriter:
    """Keeps one clock's newest breakpoints, and writes each to the rings without committing it.

    Within an epoch the map has no step.
    """

    def __init__(self, rings: Rings, clock: int) -> None:
        self._rings, self._clock = rings, clock
        self.breakpoints: list[Breakpoint] = []
        """The newest of the last epoch that has settled. At most one lies beyond the next sample."""
        self.shift_ns = 0

    def move_to(self, rings: Rings, clock: int) -> None:
        """Go on in another generation, which gets the breakpoints that are kept."""
        self._rings, self._clock = rings, clock
        for number, point in enumerate(self.breakpoints):
            rings.add_breakpoint(clock, *point, BEND if number else EPOCH, self.shift_ns)

    def begin_provisionally(self, stream_ns: int, wall_ns: int, shift_ns: int) -> None:
        """Readers see nothing of this epoch until `begin` has placed it."""
        self._rings.add_breakpoint(self._clock, stream_ns, wall_ns, 0.0, PROVISIONAL, shift_ns)

    def amend_gap(self, stream_ns: int, cause: int, lost: int) -> None:
        """Of the epoch that begins at this stream time, while readers cannot see it."""
        self._rings.amend_gap(self._clock, stream_ns, cause, lost)

    def begin(self, first: Breakpoint, kind: int, shift_ns: int) -> None:
        self.breakpoints, self.shift_ns = [first], shift_ns
        self._rings.add_breakpoint(self._clock, *first, kind, shift_ns)

    def wall(self, stream_ns: int) -> int:
        return breakpoint_at(self.breakpoints, stream_ns).wall(stream_ns)

    def change_slope(self, stream_ns: int, slope: float, min_change: float = MIN_SLOPE_CHANGE) -> None:
        last = self.breakpoints[-1]
        if stream_ns < last.stream_ns or abs(slope - last.slope) > min_change:
            point = Breakpoint(stream_ns, self.wall(stream_ns), slope)
            earlier = [each for each in self.breakpoints if each.stream_ns < stream_ns]
            self.breakpoints = [*earlier, point][-KEPT_BREAKPOINTS:]
            self._rings.add_breakpoint(self._clock, *point, BEND, self.shift_ns)

    def converge(self, stream_ns: int, target: Breakpoint, change: float) -> None:
        """Slew to meet a target, as steeply as the change of rate that has parted the map from it allows."""
        error_ns = limited(target.wall(stream_ns) - self.wall(stream_ns), LARGEST_QUICK_ERROR_NS)
        steepest = min(max(4 * change, abs(target.slope), MAX_SLOPE), MAX_QUICK_SLOPE)
        length_ns = max(QUICK_CORRECTION_NS, round(abs(error_ns) / steepest))
        self.change_slope(stream_ns, target.slope + error_ns / length_ns, min_change=0.0)
        self.change_slope(stream_ns + length_ns, target.slope, min_change=0.0)


def limited(value: float, limit: float = MAX_SLOPE) -> float:
    return min(max(value, -limit), limit)


def shared_breakpoints(
    clock_source: StoreReader, clock: ClockPlan, shift_ns: int, stream_ns: int, wall_ns: int, furthest_ns: int
) -> list[Breakpoint]:
    """The clock source's breakpoints, moved into our stream time; none if no clock of that source agrees.

    Of its clocks and recent epochs, the one is taken that puts `stream_ns` nearest to `wall_ns`.
    """
    generation = clock_source.newest()
    if generation is None:
        return []
    candidates: list[tuple[bool, int, list[Breakpoint]]] = []
    groups = generation.catalog.groups
    time_types = {plan.clock: s.stored_type for plan in groups for s in plan.signals if s.is_time}
    for number, group in {plan.clock: at for at, plan in enumerate(groups)}.items():
        # If either clock wraps, the two agree only to a whole number of its turns.
        turns_ns = clock.wrap_ns, wrap_ns_of(np.dtype(time_types.get(number, "u8")))
        wrap_ns = min(filter(None, turns_ns), default=0)
        with suppress(GoneError):
            stored = RingView(generation, group).clock_map().breakpoints[-RECENT_BREAKPOINTS:].tolist()
            for epoch_shift_ns, epoch in groupby(stored, key=lambda row: row[-1]):
                breakpoints = [
                    Breakpoint(at_ns - epoch_shift_ns + shift_ns, *rest) for at_ns, *rest, _, _ in epoch
                ]
                if wrap_ns:
                    wraps = round((breakpoints[-1].wall(stream_ns) - wall_ns) / wrap_ns)
                    breakpoints = [
                        point._replace(stream_ns=point.stream_ns + wraps * wrap_ns) for point in breakpoints
                    ]
                error_ns = abs(breakpoint_at(breakpoints, stream_ns).wall(stream_ns) - wall_ns)
                if error_ns <= furthest_ns:
                    is_other_kind = (number == HRT_CLOCK) != (clock.number == HRT_CLOCK)
                    candidates.append((is_other_kind, error_ns, breakpoints))
    return min(candidates)[-1] if candidates else []
