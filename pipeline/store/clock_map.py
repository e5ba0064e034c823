"""A reader's copy of one clock's map between its line and wall time."""

from __future__ import annotations

import math
from bisect import bisect_right
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.store.kernels.knots import OVERLAPPING_EPOCH, PROVISIONAL, move_to_wall, wall_after

ENDLESS_NS = 2**62


class ClockMap:
    def __init__(self, knots: NDArray[Any], *, is_live: bool) -> None:
        self.stop_ns = ENDLESS_NS
        """Samples later than this on the line have no place in wall time yet."""
        if len(knots) and is_live and knots[-1].kind == PROVISIONAL:
            self.stop_ns = int(knots[-1].line_ns) - 1
        lines = knots["line_ns"]
        self.knots = knots[(np.diff(lines, append=ENDLESS_NS) > 0) & (lines <= self.stop_ns)]
        self._lines: list[int] = self.knots["line_ns"].tolist()
        self._walls: list[int] = self.knots["wall_ns"].tolist()
        self._slopes: list[float] = self.knots["slope"].tolist()
        self._steepest = max([0.0, *self._slopes])
        # What a slope has added by the next knot is no leap.
        steps_ns = np.diff(self.knots["line_ns"])
        with np.errstate(all="ignore"):  # A reader that has been lapped finds that out only afterwards.
            sloped_ns = steps_ns + np.floor(steps_ns * self.knots["slope"][:-1]).astype(np.int64)
        leaps_ns = np.maximum(np.diff(self.knots["wall_ns"]) - sloped_ns, 0)
        self._leapt_ns = np.concatenate(([0], np.cumsum(leaps_ns)))
        """By knot, how far wall time has leapt ahead since the first."""
        # A provisional knot that is left is a killed writer's last, and may overlap too.
        starts = np.flatnonzero(self.knots["kind"][1:] >= OVERLAPPING_EPOCH) + 1
        edges = [0, *starts.tolist(), len(self.knots)] if len(self.knots) else []
        self.pieces = [range(first, end) for first, end in pairwise(edges)]
        """Runs of knots over which wall time only rises."""

    def line_range(self, piece: range) -> tuple[int, int]:
        stop_ns = self._lines[piece.stop] - 1 if piece.stop < len(self._lines) else self.stop_ns
        return self._lines[piece.start], stop_ns

    def wall(self, line_ns: int) -> int:
        return self._wall_by(max(bisect_right(self._lines, line_ns) - 1, 0), line_ns)

    def move_to_wall(self, times_ns: Int64s) -> Int64s:
        """In place."""
        move_to_wall(self.knots, times_ns.reshape(-1))
        return times_ns

    def last_line(self, piece: range, wall_ns: int) -> int:
        """The latest place on a piece of the line that is no later than a wall time."""
        knot = max(bisect_right(self._walls, wall_ns, piece.start, piece.stop) - 1, piece.start)
        line_ns = self._lines[knot]
        for _ in range(2):  # The second round takes out what the first one's division rounded.
            line_ns += round((wall_ns - self._wall_by(knot, line_ns)) / (1 + self._slopes[knot]))
        while self._wall_by(knot, line_ns) <= wall_ns:
            line_ns += 1
        while self._wall_by(knot, line_ns) > wall_ns:
            line_ns -= 1
        return min(line_ns, self._lines[knot + 1] - 1) if knot + 1 < len(self._lines) else line_ns

    def longest_wall_ns(self, length_ns: int) -> int:
        """The most wall time that this much of the line can take, between two leaps."""
        return length_ns + math.ceil(length_ns * self._steepest)

    def leaps(self, start_ns: int, stop_ns: int, size_ns: int) -> list[int]:
        """The places in a range of the line at which wall time has leapt ahead by another `size_ns`."""
        first, end = max(bisect_right(self._lines, start_ns) - 1, 0), bisect_right(self._lines, stop_ns)
        if end - first < 2 or self._leapt_ns[end - 1] - self._leapt_ns[first] < size_ns:
            return []
        sizes = (self._leapt_ns[first:end] - self._leapt_ns[first]) // size_ns
        return list(self.knots["line_ns"][first + 1 : end][np.diff(sizes) > 0].tolist())

    def _wall_by(self, knot: int, line_ns: int) -> int:
        return wall_after(self._lines[knot], self._walls[knot], self._slopes[knot], line_ns)


class WallClock(ClockMap):
    """For a line that is wall time already."""

    def __init__(self) -> None:
        self.pieces = [range(1)]

    def line_range(self, piece: range) -> tuple[int, int]:
        return -ENDLESS_NS, ENDLESS_NS

    def wall(self, line_ns: int) -> int:
        return line_ns

    def move_to_wall(self, times_ns: Int64s) -> Int64s:
        return times_ns

    def last_line(self, piece: range, wall_ns: int) -> int:
        return wall_ns

    def longest_wall_ns(self, length_ns: int) -> int:
        return length_ns

    def leaps(self, start_ns: int, stop_ns: int, size_ns: int) -> list[int]:
        return []
