"""A run on disk, behind the same View interface as the rings, so that every query works on both.

Its stream time is wall time itself. Where raw samples have been evicted, the summaries answer.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.archive import rows as r
from pipeline.archive import summaries
from pipeline.archive.batches import BatchReader
from pipeline.archive.blocks import DiskBlock, Samples
from pipeline.archive.layout import RunInfo
from pipeline.archive.segment import Batch, Level
from pipeline.archive.summaries import Summaries
from pipeline.native.records import Int64s, zeros
from pipeline.store.catalog import GroupPlan, StoredSignal
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.kernels.signal_group import Bucket, Cell, GapRow
from pipeline.store.query.view import COPY_SAMPLES, Columns, Place, RawBlock, View


class DiskView(View):
    """Answers for a run's samples before `end`, among whose raw ones there is no hole.

    It may be shared between threads. Reading raises GoneError if a file has been evicted, and HoleError if it
    finds damage.
    """

    is_on_disk = True
    has_gaps = True

    def __init__(
        self, info: RunInfo, origin: int, raw: Level, levels: Sequence[Level], end: int, last_ns: int
    ) -> None:
        self.info, self.origin, self.number, self.cause = info, origin, info.track, info.cause
        self.raw, self.levels, self.end, self.last_ns = raw, levels, end, last_ns
        self.raw_first = min(raw.first_index, end)
        self.overrun_index = info.first_index if info.is_after_overrun else -1
        signals = (
            StoredSignal(
                s.name, s.type, s.position, s.unit, s.shape, s.rate_hz, s.is_time, s.quantised, s.matrix
            )
            for s in info.signals
        )
        self.plan = GroupPlan(0, info.elements, False, tuple(signals))
        self.columns = {signal.name: column for column, signal in enumerate(info.signals)}

    def column_of(self, name: str) -> int:
        return self.columns[name]

    def samples_between(self, earlier: View, earlier_end: int, name: str) -> int:
        own = self.info.signals[self.column_of(name)].samples_before
        if not isinstance(earlier, DiskView):
            return own - earlier.samples_before(name) - earlier_end
        if earlier.info.store != self.info.store:  # Each start of the hub counts from 0.
            return own
        return own - earlier.info.signals[earlier.column_of(name)].samples_before - earlier_end

    def locate(self, start_ns: int, stop_ns: int, end: int) -> Place | None:
        (first, first_ns), (found_end, last_ns) = self._start_of(start_ns), self._end_of(stop_ns)
        end = min(found_end, end, self.end)
        raw_first = max(self.raw_first, end) if self.raw.first_ns > stop_ns else self.raw_first
        return Place(first, end, first_ns, last_ns, raw_first) if first < end else None

    def whole(self) -> Place:
        """What `locate` would give for all time, but from the names of the segments alone."""
        first, first_ns = min((level.first_index, level.first_ns) for level in (self.raw, *self.levels))
        return Place(first, self.end, first_ns, self.last_ns, self.raw_first)

    def time_of(self, index: int) -> int:
        index = max(index, self.raw_first)
        if index >= self.end:
            return ENDLESS_NS
        return self.raw.first_ns if index == self.raw_first else int(self.samples((), index, index + 1)[1][0])

    def gaps(self, start_ns: int, stop_ns: int, within_ns: int = 0) -> NDArray[Any]:
        first = self._start_of(start_ns)[0]
        end = min(max(self._end_of(stop_ns)[0], first) + 1, self.end)
        found: list[Int64s] = []

        def take(level: Level, low: int, high: int, *, is_last_resort: bool) -> Iterator[tuple[int, int]]:
            """Yields the ranges that are left."""
            for batch in level.batches(low, high):
                gaps = batch.gaps()
                joined_ns = gaps[r.GAP_JOINED_NS].max(initial=0)
                is_inside = low <= batch.first_index and batch.end_index <= high
                if joined_ns and not is_last_resort:
                    is_inside &= start_ns <= gaps[r.GAP_BEFORE_NS, 0] and gaps[r.GAP_AFTER_NS, -1] <= stop_ns
                    if not is_inside or joined_ns > within_ns:
                        continue
                if batch.gap_count:  # A joined gap may begin in the range and end after it.
                    found.append(r.gaps_among(gaps, low, high if high < end else self.end))
                yield low, batch.first_index
                low = batch.end_index
            yield low, high

        # The coarsest level has the fewest batches, and serves unless it has joined too many gaps.
        left, turns = [(first, end)], [*self.levels[::-1], self.raw, *self.levels]
        for turn, level in enumerate(turns):
            is_last_resort = turn > len(self.levels)
            ranges = [(low, high) for low, high in left if low < high]
            left = [rest for each in ranges for rest in take(level, *each, is_last_resort=is_last_resort)]
        in_order = sorted((each for each in found if each.size), key=lambda each: each[r.GAP_INDEX, 0])
        table = r.concatenate_gaps(in_order)
        table = table[:, (table[r.GAP_AFTER_NS] >= start_ns) & (table[r.GAP_BEFORE_NS] <= stop_ns)]
        return _gap_rows(table)

    def samples(self, columns: Sequence[int], first: int, end: int) -> tuple[int, Int64s, NDArray[Any]]:
        first = min(max(first, self.raw_first), end)
        dtype = self.plan.signals[columns[0]].stored_type if columns else "u1"
        times_ns, values = np.empty(end - first, np.int64), np.empty((len(columns), end - first), dtype)
        for low, piece in self._in_steps(columns, first, end):
            found_ns = r.wall_times(piece.rows, piece.stamps_ns)
            own = slice(low - first, low - first + len(found_ns))
            times_ns[own] = found_ns
            for out, each in zip(values, piece.values, strict=True):
                out[own] = each
        return first, times_ns, values

    def raw_block(self, columns: Sequence[int], first: int, end: int) -> RawBlock:
        """Each batch is read once for all the columns, and nothing is left in the cache that queries fill."""

        def take(batch: Batch, reader: BatchReader) -> tuple[NDArray[Any], ...]:
            low, high = max(first, batch.first_index), min(end, batch.end_index)
            values = reader.values(columns, slice(low - batch.first_index, high - batch.first_index))
            return *r.cut(reader.rows(), reader.stamps_ns(), low, high), *values

        taken, found = [batch.read(partial(take, batch)) for batch in self.raw.batches(first, end)], None
        if taken:
            rows, stamps_ns, *values = (np.concatenate(each, axis=-1) for each in zip(*taken, strict=True))
            found = Samples(rows, stamps_ns, values)
        rows, stamps_ns, values = self._complete(found, first, end)
        gaps = _gap_rows(r.gaps_before_rows(rows))
        return RawBlock(first, r.wall_times(rows, stamps_ns), r.producer_times(rows, stamps_ns), values, gaps)

    def held(self, indices: range, files: ExitStack) -> DiskView:
        """A view that can read some raw samples while `files` is open, even if they are deleted meanwhile."""
        self.raw.hold(indices, files)
        return self

    def producer_times(self, first: int, end: int) -> Int64s:
        """The producer's own times of some raw samples."""
        blocks = (block for _, block in self._in_steps((), first, end))
        times_ns = [r.producer_times(block.rows, block.stamps_ns) for block in blocks]
        return np.concatenate(times_ns or [np.empty(0, np.int64)])

    def reduce(self, columns: Sequence[int], first: int, end: int, width_ns: int, limit: int) -> Columns:
        def from_samples(first: int, end: int) -> Iterator[Summaries]:
            for _, (rows, stamps_ns, values) in self._in_steps(columns, first, end):
                times_ns = r.wall_times(rows, stamps_ns)
                yield summaries.of_samples(rows, times_ns, values, times_ns // width_ns)

        choice = _RowChoice(self.levels, columns, width_ns, from_samples)
        rows = _coarsest_rows(choice, self.raw_first, first, end)
        starts = summaries.group_starts(rows.heads[r.FIRST_NS] // width_ns)[: max(limit, 1)]
        found = summaries.merged(rows, starts)
        heads, cells = zeros(Bucket, len(starts)), zeros(Cell, len(starts) * len(columns))
        _words(heads)[:] = found.heads[: r.LAST_NS + 1].T
        _words(cells)[:] = found.cells.transpose().reshape(-1, len(r.CELL_FIELDS))
        return Columns(heads, cells.reshape(len(starts), len(columns)), choice.coarse_ns)

    def block(self, columns: Sequence[int], first: int, end: int) -> DiskBlock:
        """Some raw samples with their finest summaries, to be written to another archive."""
        samples = self._read(columns, first, end)

        def from_samples(first: int, end: int) -> Iterator[Summaries]:
            yield samples.cut(first, end).finest()

        choice = _RowChoice(self.levels[:1], columns, ENDLESS_NS, from_samples)
        finest = _coarsest_rows(choice, self.raw_first, first, end)
        # The caller may change the heads, and these may be the cache's.
        return DiskBlock.of(samples, finest._replace(heads=finest.heads.copy()))

    def _in_steps(self, columns: Sequence[int], first: int, end: int) -> Iterator[tuple[int, Samples]]:
        """The samples in blocks that fit in the processor's cache, each with its first index."""
        for low in range(first, end, COPY_SAMPLES):
            yield low, self._read(columns, low, min(low + COPY_SAMPLES, end))

    def _read(self, columns: Sequence[int], first: int, end: int) -> Samples:
        rows, stamps_ns, values = [], [np.empty(0, np.int64)], []
        for batch in self.raw.batches(first, end):
            own = batch.rows()
            rows.append(own)
            stamps_ns += [batch.stamps_ns()] if own[r.SKIPPED].min() == r.STAMPED else []
            if columns:
                values.append(batch.values(columns, max(first, batch.first_index), min(end, batch.end_index)))
        found = None
        if rows:
            found = Samples(
                *r.cut(np.concatenate(rows, axis=1), np.concatenate(stamps_ns), first, end),
                [np.concatenate(each) if len(each) > 1 else each[0] for each in zip(*values, strict=True)],
            )
        return self._complete(found, first, end)

    def _complete(self, found: Samples | None, first: int, end: int) -> Samples:
        """What was found, if that is every sample. Else it raises DamageError."""
        if found:
            counts = {int(found.rows[r.COUNT].sum()), *map(len, found.values)}
            if counts == {end - first} and len(found.stamps_ns) == r.stamp_edges(found.rows)[-1]:
                return found
        raise self.raw.segments[0].damage(f"it or a later segment lacks some of samples {first} to {end - 1}")

    def _start_of(self, time_ns: int) -> tuple[int, int]:
        """The first sample, or else the first row of summaries, that reaches a time: its index and time."""
        index, first_ns = self.raw_first, self.raw.first_ns
        if first_ns == time_ns:
            return index, first_ns
        if first_ns < time_ns:
            found = self.raw.row_reaching(time_ns) if time_ns <= self.last_ns else None
            if not found:
                return self.end, time_ns
            first, count, time_at = _timing(*found)
            place = bisect_left(range(count - 1), time_ns, key=time_at)
            return first + place, time_at(place)
        for level in self.levels:
            found = level.row_reaching(time_ns) if level.first_index < index else None
            if found:
                row = found[0].rows()[:, found[1]].tolist()
                if row[r.FIRST_INDEX] < index:
                    index, first_ns = row[r.FIRST_INDEX], row[r.FIRST_NS]
                if level.first_ns <= time_ns:
                    break
        return index, max(first_ns, time_ns)

    def _end_of(self, time_ns: int) -> tuple[int, int]:
        """The index after, and the time of, the last sample or else row that begins by a time."""
        if time_ns >= self.last_ns:
            return self.end, self.last_ns
        found = self.raw.row_begun(time_ns)
        if found:
            first, count, time_at = _timing(*found)
            count = bisect_right(range(count), time_ns, 1, key=time_at)
            return first + count, time_at(count - 1)
        for level in self.levels:
            found = level.row_begun(time_ns)
            if found:
                row = found[0].rows()[:, found[1]].tolist()
                return row[r.FIRST_INDEX] + row[r.COUNT], min(row[r.LAST_NS], time_ns)
        return 0, time_ns


@dataclass
class _RowChoice:
    """How to choose the rows of summaries that stand for a range of samples."""

    levels: Sequence[Level]
    """The finest first."""
    columns: Sequence[int]
    width_ns: int
    from_samples: Callable[[int, int], Iterator[Summaries]]
    """Summarises the raw samples that no stored row can stand for."""
    coarse_ns: int = 0
    """Set by the search: the longest row that had to be used although it was wider than `width_ns`."""


def _coarsest_rows(choice: _RowChoice, raw_first: int, first: int, end: int) -> Summaries:
    """The coarsest rows that fit the width and together stand for the samples, in order.

    Where raw samples have expired, the last row may reach beyond `end`.
    """
    pieces, open_ranges = list[Summaries](), [(first, end)] * (first < end)
    for number in reversed(range(len(choice.levels))):
        finer_first = min([raw_first, *(level.first_index for level in choice.levels[:number])])
        left: list[tuple[int, int]] = []
        for low, high in open_ranges:
            taken = _taken(choice, choice.levels[number], finer_first, low, high)
            lows = np.append(low, r.ends(taken.heads))
            highs = np.append(taken.heads[r.FIRST_INDEX], high)
            holes = np.flatnonzero(lows < highs)
            left += zip(lows[holes].tolist(), highs[holes].tolist(), strict=True)
            edges = pairwise([0, *holes.tolist(), taken.row_count])
            pieces += [taken.take(slice(*each)) for each in edges]
        open_ranges = left
    for low, high in open_ranges:
        if max(low, raw_first) < high:
            pieces += choice.from_samples(max(low, raw_first), high)
    pieces = sorted(
        (each for each in pieces if each.row_count), key=lambda each: each.heads[r.FIRST_INDEX, 0]
    )
    return summaries.joined(pieces or [summaries.no_summaries(len(choice.columns))])


def _taken(choice: _RowChoice, level: Level, finer_first: int, first: int, end: int) -> Summaries:
    """The rows of a level that fit, and those for which nothing finer is left."""
    rows = level.summaries(choice.columns, first, end)
    heads = rows.heads
    spans_ns = heads[r.LAST_NS] - heads[r.FIRST_NS]
    fits = (spans_ns <= choice.width_ns // 2) & (r.ends(heads) <= end)
    is_all_there_is = heads[r.FIRST_INDEX] < finer_first
    choice.coarse_ns = max(choice.coarse_ns, int(spans_ns[is_all_there_is & ~fits].max(initial=0)))
    is_taken = is_all_there_is | (fits & ~_is_between(~fits))
    return rows if is_taken.all() else rows.take(is_taken)


def _is_between(is_misfit: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which rows lie among rows that do not fit. They go to the finer level too, as one range."""
    padded = np.concatenate(([False, False], is_misfit, [False, False]))
    return np.asarray((padded[:-4] | padded[1:-3]) & (padded[3:-1] | padded[4:]))


def _timing(batch: Batch, at: int) -> tuple[int, int, Callable[[int], int]]:
    """A row's first index, its count, and the time of each place in it."""
    rows = batch.rows()
    row, is_stamped = rows[:, at], rows[r.SKIPPED, at] == r.STAMPED
    stamps_ns = batch.stamps_ns()[r.stamp_edges(rows)[at] :] if is_stamped else row[:0]
    return int(row[r.FIRST_INDEX]), int(row[r.COUNT]), partial(r.time_in_row, row, stamps_ns)


def _words(records: NDArray[Any]) -> Int64s:
    return records.view(np.int64).reshape(len(records), records.itemsize // 8)


def _gap_rows(gaps: Int64s) -> NDArray[Any]:
    """A table of gaps as the store's GapRows."""
    rows = zeros(GapRow, gaps.shape[1])
    _words(rows)[:] = gaps[: r.GAP_JOINED_NS].T
    return rows
