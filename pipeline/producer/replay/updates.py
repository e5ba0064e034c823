"""Cuts a track into updates, on a clock that only rises. It has no socket and reads no clock."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.timing import LONGEST_NS
from pipeline.producer.replay.track import Chunk, PartCycle, Track
from pipeline.producer.signals import lengths_of
from pipeline.producer.simulator import MAX_BURST_BYTES

SPAN_NS = 10_000_000
"""Of an update at ordinary speeds. It is also the hub's slack for an update's last stamp."""
LONGEST_SPAN_NS = 250_000_000
BRISK_UPDATE_NS = 500_000
"""Rather than come more often than this, updates grow."""
HOLE_STEPS = 2.5
"""A step of 2 may be no more than a rounded time."""
PAUSE_STEPS = 6
MIN_PAUSE_NS = 100_000_000
"""A hub marks a step as a pause if it is four times the usual one, and 50 ms longer."""


@dataclass(frozen=True)
class Update:
    first_ns: int
    last_ns: int
    rows: int
    values: list[NDArray[Any]]
    """In CONFIG order."""
    skips_a_number: bool
    """UDPS has no other way to say that a gap comes before it."""
    part_cycle: PartCycle | None = None


class Cutter:
    def __init__(self, track: Track, speed: float, max_gap_ns: int | None) -> None:
        self._track = track
        self._max_gap_ns = max_gap_ns
        self._ended_long = False
        self._last_span_ns = 0
        self._span_ns = int(min(max(SPAN_NS * min(speed, 1), BRISK_UPDATE_NS * speed, 1), LONGEST_SPAN_NS))
        row_bytes = 8 + sum(
            np.dtype(s.dtype).itemsize * int(np.prod(lengths_of(s))) for s in (*track.signals, *track.clocks)
        )
        self.most_rows = max(MAX_BURST_BYTES // row_bytes, 1)
        pause_ns = max(PAUSE_STEPS * max(self._span_ns, track.period_ns), MIN_PAUSE_NS)
        self.pause_ns = int(min(pause_ns, LONGEST_NS))
        """What parts two runs of a file. A true restart would lay the second over the first, if sped up."""

    def updates(self, shift_ns: int, *, is_repeat: bool = False) -> Iterator[Update]:
        """One pass, with each time this much later than the track has it."""
        last_in_file_ns: int | None = None
        last_ns = last_stamp_ns = 0
        repeated = self._track.repeated_chunks if is_repeat else None
        for chunk in (repeated or self._track.chunks)():
            if last_in_file_ns is None:
                last_in_file_ns = int(chunk.time_ns[0])
                last_ns = last_in_file_ns + shift_ns
            steps_ns = np.diff(chunk.time_ns, prepend=last_in_file_ns)
            if self._max_gap_ns is not None:
                steps_ns = np.minimum(steps_ns, max(self._max_gap_ns, self.pause_ns))
            steps_ns[steps_ns < 0] = self.pause_ns
            if last_ns + steps_ns.sum(dtype=np.float64) > LONGEST_NS:
                raise PipelineError(
                    "its times run beyond the year 2116; check --time-unit, or give --max-gap"
                )
            time_ns = last_ns + np.cumsum(steps_ns)
            # Rows of one time go a nanosecond apart, since a hub keeps no two samples at one instant.
            order = np.arange(len(time_ns))
            stamps_ns = np.maximum.accumulate(np.maximum(time_ns - order, last_stamp_ns + 1)) + order
            last_in_file_ns, last_ns, last_stamp_ns = (
                int(a[-1]) for a in (chunk.time_ns, time_ns, stamps_ns)
            )
            yield from self._cut(chunk, stamps_ns, steps_ns)

    def _cut(self, chunk: Chunk, time_ns: NDArray[np.int64], steps_ns: NDArray[np.int64]) -> Iterator[Update]:
        columns = [np.ascontiguousarray(chunk.values[s.name], s.dtype) for s in self._track.signals]
        columns += [offsets_ns + time_ns[:, np.newaxis] for offsets_ns in chunk.offsets_ns]
        columns += [] if chunk.part_cycle else [time_ns]
        gaps = self._holes(steps_ns) | dict(chunk.gaps)
        # The row before a pause goes alone, so that a hub has a usual step to set the pause against.
        ends = np.r_[np.flatnonzero(steps_ns[1:] >= self.pause_ns), len(time_ns) - 1].tolist()
        for first, stop in pairwise(sorted({0, *gaps, *ends, len(time_ns)})):
            skips = first in gaps and (gaps[first] or bool(steps_ns[first] < self.pause_ns))
            while first < stop:
                end = first + self._rows_that_fit(time_ns[first : min(stop, first + self.most_rows)])
                values = [column[first:end] for column in columns]
                yield Update(
                    int(time_ns[first]), int(time_ns[end - 1]), end - first, values, skips, chunk.part_cycle
                )
                first, skips = end, False

    def _holes(self, steps_ns: NDArray[np.int64]) -> dict[int, bool]:
        """A long step after another is a new pace."""
        is_long = (steps_ns > HOLE_STEPS * self._track.period_ns) & self._track.is_steady
        rows = np.flatnonzero(is_long & ~np.r_[self._ended_long, is_long[:-1]])
        self._ended_long = bool(is_long[-1])
        return dict.fromkeys(rows.tolist(), False)

    def _rows_that_fit(self, time_ns: NDArray[np.int64]) -> int:
        # Updates grow by degrees, since a hub takes one that is far longer than the last for a pause.
        span_ns = min(self._span_ns, 2 * self._last_span_ns + 3 * SPAN_NS)
        rows = int(time_ns.searchsorted(time_ns[0] + span_ns))
        # A hub takes a last stamp that is far beyond the rest for a wild one.
        while rows > 2 and time_ns[rows - 1] - time_ns[rows - 2] > time_ns[rows - 2] - time_ns[0] + SPAN_NS:
            rows -= 1
        self._last_span_ns = int(time_ns[rows - 1] - time_ns[0])
        return rows
