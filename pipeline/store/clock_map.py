"""A reader's copy of one clock's map between stream time and wall time."""

from __future__ import annotations

import math
from bisect import bisect_right
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.store.kernels.breakpoints import OVERLAPPING_EPOCH, PROVISIONAL, move_to_wall, wall_after

ENDLESS_NS = 2**62


class ClockMap:
    """Piecewise linear. A time that it has given never changes, since breakpoints are only ever added.

    Wall time can step back where a producer restarts, so going from wall time to stream time needs a run.
    """

    def __init__(self, breakpoints: NDArray[Any], *, is_live: bool) -> None:
        self.stop_ns = ENDLESS_NS
        """Samples of a later stream time have no place in wall time yet."""
        if len(breakpoints) and is_live and breakpoints[-1].kind == PROVISIONAL:
            self.stop_ns = int(breakpoints[-1].stream_ns) - 1
        starts_ns = breakpoints["stream_ns"]
        self.breakpoints = breakpoints[
            (np.diff(starts_ns, append=ENDLESS_NS) > 0) & (starts_ns <= self.stop_ns)
        ]
        self._starts: list[int] = self.breakpoints["stream_ns"].tolist()
        self._walls: list[int] = self.breakpoints["wall_ns"].tolist()
        self._slopes: list[float] = self.breakpoints["slope"].tolist()
        self._steepest = max([0.0, *self._slopes])
        # What a slope has added by the next breakpoint is no leap.
        steps_ns = np.diff(self.breakpoints["stream_ns"])
        with np.errstate(all="ignore"):  # A reader that has been lapped finds that out only afterwards.
            sloped_ns = steps_ns + np.floor(steps_ns * self.breakpoints["slope"][:-1]).astype(np.int64)
        leaps_ns = np.maximum(np.diff(self.breakpoints["wall_ns"]) - sloped_ns, 0)
        self._leapt_ns = np.concatenate(([0], np.cumsum(leaps_ns)))
        """By breakpoint, how far wall time has leapt ahead since the first."""
        # A provisional breakpoint that is left is a killed writer's last, and may overlap too.
        starts = np.flatnonzero(self.breakpoints["kind"][1:] >= OVERLAPPING_EPOCH) + 1
        edges = [0, *starts.tolist(), len(self.breakpoints)] if len(self.breakpoints) else []
        self.runs = [range(first, end) for first, end in pairwise(edges)]
        """Runs of breakpoints over which wall time only rises."""

    def stream_ends_ns(self, run: range) -> tuple[int, int]:
        stop_ns = self._starts[run.stop] - 1 if run.stop < len(self._starts) else self.stop_ns
        return self._starts[run.start], stop_ns

    def wall(self, stream_ns: int) -> int:
        return self._wall_by(max(bisect_right(self._starts, stream_ns) - 1, 0), stream_ns)

    def move_to_wall(self, times_ns: Int64s) -> Int64s:
        """In place."""
        move_to_wall(self.breakpoints, times_ns.reshape(-1))
        return times_ns

    def last_stream_ns_by(self, run: range, wall_ns: int) -> int:
        """The latest stream time of a run that is no later than a wall time."""
        point = max(bisect_right(self._walls, wall_ns, run.start, run.stop) - 1, run.start)
        stream_ns = self._starts[point]
        for _ in range(2):  # The second round takes out what the first one's division rounded.
            stream_ns += round((wall_ns - self._wall_by(point, stream_ns)) / (1 + self._slopes[point]))
        while self._wall_by(point, stream_ns) <= wall_ns:
            stream_ns += 1
        while self._wall_by(point, stream_ns) > wall_ns:
            stream_ns -= 1
        return min(stream_ns, self._starts[point + 1] - 1) if point + 1 < len(self._starts) else stream_ns

    def longest_wall_ns(self, length_ns: int) -> int:
        """The most wall time that this much stream time can take, between two leaps."""
        return length_ns + math.ceil(length_ns * self._steepest)

    def leaps(self, start_ns: int, stop_ns: int, size_ns: int) -> list[int]:
        """The stream times in a range at which wall time has leapt ahead by another `size_ns`."""
        first, end = max(bisect_right(self._starts, start_ns) - 1, 0), bisect_right(self._starts, stop_ns)
        if end - first < 2 or self._leapt_ns[end - 1] - self._leapt_ns[first] < size_ns:
            return []
        sizes = (self._leapt_ns[first:end] - self._leapt_ns[first]) // size_ns
        return list(self.breakpoints["stream_ns"][first + 1 : end][np.diff(sizes) > 0].tolist())

    def _wall_by(self, point: int, stream_ns: int) -> int:
        return wall_after(self._starts[point], self._walls[point], self._slopes[point], stream_ns)


class WallClock(ClockMap):
    """For the disk, whose stream time is wall time already."""

    def __init__(self) -> None:
        self.runs = [range(1)]

    def stream_ends_ns(self, run: range) -> tuple[int, int]:
        return -ENDLESS_NS, ENDLESS_NS

    def wall(self, stream_ns: int) -> int:
        return stream_ns

    def move_to_wall(self, times_ns: Int64s) -> Int64s:
        return times_ns

    def last_stream_ns_by(self, run: range, wall_ns: int) -> int:
        return wall_ns

    def longest_wall_ns(self, length_ns: int) -> int:
        return length_ns

    def leaps(self, start_ns: int, stop_ns: int, size_ns: int) -> list[int]:
        return []
