"""Cut a stream into updates, and say when each is due. There is no socket or clock here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.streams import PartCycle, RowBlock, Stream
from pipeline.producer.replay.tables import MAX_TIME_NS
from pipeline.producer.signals import elements_of
from pipeline.producer.simulator import MAX_BURST_BYTES

SPAN_NS = 10_000_000
"""Of an update at ordinary speeds. It is also the hub's slack for an update's last stamp."""
MAX_SPAN_NS = 250_000_000
BRISK_UPDATE_NS = 500_000
"""Rather than come more often than this, updates grow."""
HOLE_STEPS = 2.5
"""A step of 2 may be no more than a rounded time."""
PAUSE_STEPS = 6
MIN_PAUSE_NS = 100_000_000
"""A hub marks a step as a pause if it is four times the usual one, and 50 ms longer."""

SLACK_S = 1.5
"""Within the hub's 2 s."""
MAX_STEP_S = 3600
"""The most that a hub lets a clock gain in one step, even at a steady pace."""
MAX_LAG_S = 1.0
"""A longer delay is not made up for."""
MAX_BYTES_PER_S = 100e6
MAX_UPDATES_PER_S = 5000
CATCH_UP_S = 0.002
"""What may go at once within those limits, since a shorter sleep overshoots."""


@dataclass(frozen=True)
class Update:
    """Consecutive rows that leave as one UDPS update."""

    first_ns: int
    last_ns: int
    rows: int
    values: list[NDArray[Any]]
    """In CONFIG order."""
    skips_a_number: bool
    """UDPS has no other way to say that a gap comes before it."""
    part_cycle: PartCycle | None = None


class UpdateCutter:
    """Cuts rows into updates whose stamps only rise, so that a hub sees the file's gaps and no others."""

    def __init__(self, stream: Stream, speed: float, max_gap_ns: int | None) -> None:
        self._stream = stream
        self._max_gap_ns = max_gap_ns
        self._ended_long = False
        self._last_span_ns = 0
        self._span_ns = int(min(max(SPAN_NS * min(speed, 1), BRISK_UPDATE_NS * speed, 1), MAX_SPAN_NS))
        signals = *stream.signals, *stream.clocks
        row_bytes = 8 + sum(np.dtype(signal.dtype).itemsize * elements_of(signal) for signal in signals)
        self.max_rows = max(MAX_BURST_BYTES // row_bytes, 1)
        pause_ns = max(PAUSE_STEPS * max(self._span_ns, stream.period_ns), MIN_PAUSE_NS)
        self.pause_ns = int(min(pause_ns, MAX_TIME_NS))
        """What parts two runs of a file. A true restart would lay the second over the first, if sped up."""

    def updates(self, shift_ns: int, *, is_repeat: bool = False) -> Iterator[Update]:
        """One pass, with each time this much later than the stream has it."""
        last_in_file_ns: int | None = None
        last_ns = last_stamp_ns = 0
        repeated = self._stream.repeated_blocks if is_repeat else None
        for block in (repeated or self._stream.blocks)():
            if last_in_file_ns is None:
                last_in_file_ns = int(block.time_ns[0])
                last_ns = last_in_file_ns + shift_ns
            steps_ns = np.diff(block.time_ns, prepend=last_in_file_ns)
            if self._max_gap_ns is not None:
                steps_ns = np.minimum(steps_ns, max(self._max_gap_ns, self.pause_ns))
            steps_ns[steps_ns < 0] = self.pause_ns
            if last_ns + steps_ns.sum(dtype=np.float64) > MAX_TIME_NS:
                raise PipelineError(
                    "its times run beyond the year 2116; check --time-unit, or give --max-gap"
                )
            time_ns = last_ns + np.cumsum(steps_ns)
            # Rows of one time go a nanosecond apart, since a hub keeps no two samples at one instant.
            order = np.arange(len(time_ns))
            stamps_ns = np.maximum.accumulate(np.maximum(time_ns - order, last_stamp_ns + 1)) + order
            last_in_file_ns = int(block.time_ns[-1])
            last_ns, last_stamp_ns = int(time_ns[-1]), int(stamps_ns[-1])
            yield from self._cut(block, stamps_ns, steps_ns)

    def _cut(
        self, block: RowBlock, time_ns: NDArray[np.int64], steps_ns: NDArray[np.int64]
    ) -> Iterator[Update]:
        columns = [np.ascontiguousarray(block.values[s.name], s.dtype) for s in self._stream.signals]
        columns += [offsets_ns + time_ns[:, np.newaxis] for offsets_ns in block.offsets_ns]
        columns += [] if block.part_cycle else [time_ns]
        gaps = self._holes(steps_ns) | dict(block.gaps)
        # The row before a pause goes alone, so that a hub has a usual step to set the pause against.
        ends = np.r_[np.flatnonzero(steps_ns[1:] >= self.pause_ns), len(time_ns) - 1].tolist()
        for first, stop in pairwise(sorted({0, *gaps, *ends, len(time_ns)})):
            skips = first in gaps and (gaps[first] or bool(steps_ns[first] < self.pause_ns))
            while first < stop:
                end = first + self._rows_that_fit(time_ns[first : min(stop, first + self.max_rows)])
                values = [column[first:end] for column in columns]
                yield Update(
                    int(time_ns[first]), int(time_ns[end - 1]), end - first, values, skips, block.part_cycle
                )
                first, skips = end, False

    def _holes(self, steps_ns: NDArray[np.int64]) -> dict[int, bool]:
        """The rows after a step so long that rows are missing. A second such step is only a new pace."""
        is_long = (steps_ns > HOLE_STEPS * self._stream.period_ns) & self._stream.is_steady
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


class Pacer:
    """Says when each update leaves.

    A hub checks a producer's clock against arrival, and takes a sudden difference of 2 s for a restart. A
    replay at another speed must therefore bend its pace around a long gap, or the gap would lose its length.
    Such a gap is called a leap here.
    """

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._origin_s = 0.0
        self._origin_ns = 0
        self._free_s = 0.0
        self._last: tuple[int, float] | None = None
        """The last update's first stamp, and when it left."""
        self._steps_s = (0.0, 0.0)
        self._wait_s = 0.0
        self.is_next_due = False
        """Whether the update after the one just given was due by then too."""

    def start(self, time_ns: int, now_s: float) -> None:
        self._origin_ns, self._origin_s = time_ns, now_s

    def paced(
        self, updates: Iterable[Update], wait_until: Callable[[float], float | None]
    ) -> Iterator[Update]:
        """Each as it is due. `wait_until` returns the time at which it woke, or None to stop."""
        held = []
        for update, following in pairwise(chain(updates, [None])):
            assert update is not None
            is_held = self._goes_with_next(update, following)
            now_s = wait_until(self._due_s(update, is_vouched_for=is_held))
            if now_s is None:
                return
            self._record(update, now_s)
            held.append(update)
            if not is_held:
                self.is_next_due = True
                yield from held[:-1]
                self.is_next_due = following is not None and self._is_due(following, now_s)
                yield update
                held = []

    def _goes_with_next(self, update: Update, following: Update | None) -> bool:
        """A hub believes a leap at once if the next update comes with it, and leaps as far."""
        if following is None or not self._is_leap(update):
            return False
        step_s, next_s = self._step_s(update), (following.first_ns - update.first_ns) / 1e9
        return step_s <= MAX_STEP_S and 0.6 * step_s < next_s < 1.9 * step_s

    def _is_due(self, update: Update, now_s: float) -> bool:
        """A leap may have to wait for longer than its schedule says."""
        return max(self._scheduled_s(update), self._free_s) <= now_s and not self._is_leap(update)

    def _due_s(self, update: Update, *, is_vouched_for: bool) -> float:
        due_s = self._scheduled_s(update)
        if self._last:
            step_s, left_s = self._step_s(update), self._last[1]
            bent_s = min(due_s, left_s + max(step_s + SLACK_S, 3 * self._wait_s))
            if self._is_leap(update) and not is_vouched_for:
                bent_s = max(bent_s, left_s + step_s - SLACK_S)
            self._origin_s += bent_s - due_s
            due_s = bent_s
        return max(due_s, self._free_s)

    def _record(self, update: Update, now_s: float) -> None:
        if self._last:
            self._steps_s, self._wait_s = (self._steps_s[1], self._step_s(update)), now_s - self._last[1]
        self._last = update.first_ns, now_s
        self._origin_s += max(now_s - self._scheduled_s(update) - MAX_LAG_S, 0)
        cost_s = max(sum(part.nbytes for part in update.values) / MAX_BYTES_PER_S, 1 / MAX_UPDATES_PER_S)
        self._free_s = max(self._free_s, now_s - CATCH_UP_S) + cost_s

    def _scheduled_s(self, update: Update) -> float:
        return self._origin_s + (update.last_ns - self._origin_ns) / 1e9 / self._speed

    def _step_s(self, update: Update) -> float:
        return (update.first_ns - self._last[0]) / 1e9 if self._last else 0.0

    def _is_leap(self, update: Update) -> bool:
        step_s = self._step_s(update)
        is_usual = step_s <= min(2 * min(self._steps_s), MAX_STEP_S)
        return not is_usual and step_s - step_s / self._speed > SLACK_S
