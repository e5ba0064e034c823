"""The newest part of one clock's map to wall time, and the changes that can be made to it."""

from __future__ import annotations

from typing import Protocol

from pipeline.ingest.leader import Bend, bend_at
from pipeline.store.kernels.breakpoints import BEND, EPOCH

MAX_SLOPE = 500e-6
"""From the base rate."""
MIN_SLOPE_CHANGE = 0.02e-6
QUICK_CORRECTION_NS, MAX_QUICK_SLOPE = 150_000_000, 0.1
"""For the error that has built up by the time that a new rate is known."""
LARGEST_QUICK_ERROR_NS = 5_000_000_000
KEPT_BENDS = 3


class Output(Protocol):
    """Where a tracker's decisions go. Nothing is committed there."""

    def add_breakpoint(self, line_ns: int, wall_ns: int, slope: float, kind: int, shift_ns: int) -> None: ...

    def amend_gap(self, line_ns: int, cause: int, lost: int) -> None:
        """Of the epoch that begins at this place, while readers cannot see it."""

    def count_restart(self, arrival_ns: int, more_lost: int) -> None: ...


class WallMap:
    """It writes each of its bends to the output as a knot."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self.bends: list[Bend] = []
        """The newest of the last epoch that has settled. At most one lies beyond the next sample."""
        self.shift_ns = 0

    def move_to(self, output: Output) -> None:
        self.output = output
        for number, bend in enumerate(self.bends):
            output.add_breakpoint(*bend, BEND if number else EPOCH, self.shift_ns)

    def begin(self, first: Bend, kind: int, shift_ns: int) -> None:
        self.bends, self.shift_ns = [first], shift_ns
        self.output.add_breakpoint(*first, kind, shift_ns)

    def wall(self, line_ns: int) -> int:
        return bend_at(self.bends, line_ns).wall(line_ns)

    def bend(self, line_ns: int, slope: float, least_change: float = MIN_SLOPE_CHANGE) -> None:
        last = self.bends[-1]
        if line_ns < last.line_ns or abs(slope - last.slope) > least_change:
            bend = Bend(line_ns, self.wall(line_ns), slope)
            self.bends = [*(each for each in self.bends if each.line_ns < line_ns), bend][-KEPT_BENDS:]
            self.output.add_breakpoint(*bend, BEND, self.shift_ns)

    def converge(self, line_ns: int, target: Bend, change: float) -> None:
        """Join a line, with a slope in proportion to the change of rate that has parted the map from it."""
        error_ns = limited(target.wall(line_ns) - self.wall(line_ns), LARGEST_QUICK_ERROR_NS)
        steepest = min(max(4 * change, abs(target.slope), MAX_SLOPE), MAX_QUICK_SLOPE)
        length_ns = max(QUICK_CORRECTION_NS, round(abs(error_ns) / steepest))
        self.bend(line_ns, target.slope + error_ns / length_ns, least_change=0.0)
        self.bend(line_ns + length_ns, target.slope, least_change=0.0)


def limited(value: float, limit: float = MAX_SLOPE) -> float:
    return min(max(value, -limit), limit)
