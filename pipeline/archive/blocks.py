"""A block is what is written at once: consecutive samples of one run, with their finest summaries and gaps.

This module makes blocks from the rings, in the disk's own rows and in wall time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.archive import rows as r
from pipeline.archive import summaries
from pipeline.archive.summaries import HIGHEST_KEY, LOWEST_KEY, Summaries
from pipeline.native.records import Int64s
from pipeline.store.clock_map import ENDLESS_NS, ClockMap
from pipeline.store.kernels.signal_group import BUCKET_SAMPLES, EVENLY_SPACED, Bucket
from pipeline.store.query.spans import Span
from pipeline.store.query.view import Columns
from pipeline.store.reader import RingView, StoredBlock, copy_stored_block

_BUCKET_WORDS = len(Bucket.dtype.names or ())
MAX_COARSE_ROWS = 16384
"""The rows kept of samples that have only summaries left: several for each column of any screen."""
MAX_COARSE_CELLS = 2**19
MAX_BATCH_GAPS = 16384
"""A reader unpacks all the gaps of a batch, at a hundred bytes each."""


class Samples(NamedTuple):
    """Consecutive raw samples: the rows and stamps that time them, and their values as stored."""

    rows: Int64s
    stamps_ns: Int64s
    values: list[NDArray[Any]]
    """An array for each signal."""

    def cut(self, first: int, end: int) -> Samples:
        own = slice(first - int(self.rows[r.FIRST_INDEX, 0]), end - int(self.rows[r.FIRST_INDEX, 0]))
        return Samples(*r.cut(self.rows, self.stamps_ns, first, end), [each[own] for each in self.values])

    def finest(self) -> Summaries:
        """Summarise them at level 0."""
        buckets = np.arange(self.rows[r.FIRST_INDEX, 0], r.ends(self.rows)[-1]) // BUCKET_SAMPLES
        return summaries.of_samples(self.rows, r.wall_times(self.rows, self.stamps_ns), self.values, buckets)


class DiskBlock(NamedTuple):
    """What a RunWriter appends in one step."""

    samples: Samples | None
    """None where only summaries were left."""
    finest: Summaries
    gaps: Int64s
    """The gaps before and among its samples. Any whose cause is 0 has been dropped."""

    @classmethod
    def of(cls, samples: Samples, finest: Summaries) -> DiskBlock:
        return cls(samples, finest, r.gaps_before_rows(samples.rows))

    def drop_first_gap(self) -> None:
        """Forget the gap before its first sample."""
        for rows in (self.finest.heads, *([self.samples.rows] if self.samples else [])):
            rows[r.GAP : r.LOST_UPDATES + 1, 0] = 0
        self.gaps[r.GAP_CAUSE, self.gaps[r.GAP_INDEX] == self.finest.heads[r.FIRST_INDEX, 0]] = 0


def block_of_rings(
    view: RingView, clock: ClockMap, columns: Sequence[int], first: int, end: int
) -> DiskBlock | None:
    """Copy raw samples out of the rings, or return None if the first has been overwritten.

    The block stops short of `end` if there are many gaps.
    """
    found = copy_stored_block(view, clock, columns, first, end)
    if found is None:
        return None
    if len(found.gaps) > MAX_BATCH_GAPS:
        return block_of_rings(view, clock, columns, first, int(found.gaps["index"][MAX_BATCH_GAPS]))
    samples = Samples(*_timed_rows(found, clock, first, end), found.values)
    buckets = found.buckets[: (found.buckets[:, 0] + found.buckets[:, 1]).searchsorted(end, "right")]
    if not len(buckets):
        return DiskBlock.of(samples, samples.finest())
    heads = [buckets[:, :_BUCKET_WORDS].T]
    words = buckets[:, _BUCKET_WORDS:].reshape(len(buckets), -1, len(r.CELL_FIELDS)).transpose()
    cells = [words.take(columns, axis=1)]
    # The rings have no summary of the part of a bucket at either end.
    for place, low, high in ((0, first, int(buckets[0, 0])), (2, int(buckets[-1, :2].sum()), end)):
        if low < high:
            part = view.reduce(columns, low, high, ENDLESS_NS, 1)
            if part.coarse_ns or part.heads[["first_index", "count"]].tolist() != [(low, high - low)]:
                return DiskBlock.of(samples, samples.finest())  # The writer has overwritten it since.
            for pieces, own in zip((heads, cells), _by_field(part), strict=True):
                pieces.insert(place, own)
    all_heads, all_cells = (
        np.concatenate(own, axis=-1) if len(own) > 1 else own[0] for own in (heads, cells)
    )
    return DiskBlock.of(samples, _in_wall_time(all_heads, all_cells, found.gaps, clock))


def coarse_block(span: Span, columns: Sequence[int], first: int, end: int) -> DiskBlock | None:
    """A block of summaries alone, for samples that have expired. Its last row may reach beyond them."""
    view, whole = span.view, span.view.reduce(columns[:1], first, end, ENDLESS_NS, 1).heads
    if not len(whole):
        return None
    first_ns, last_ns = int(whole["first_ns"][0]), int(whole["last_ns"][0])
    gaps, max_rows = view.gaps(first_ns, last_ns), min(MAX_COARSE_ROWS, MAX_COARSE_CELLS // len(columns))
    width_ns = (last_ns - first_ns) // max_rows + 1
    reduced = view.reduce(columns, first, end, width_ns, min(end - first, max_rows + 2))
    if not len(reduced.heads):
        return None
    found = _in_wall_time(*_by_field(reduced), gaps, span.clock)
    table = r.no_gaps(len(gaps))
    table[: r.GAP_JOINED_NS] = gaps.view(np.int64).reshape(-1, r.GAP_JOINED_NS).T
    span.clock.move_to_wall(table[r.GAP_BEFORE_NS : r.GAP_AFTER_NS + 1])
    return DiskBlock(None, found, r.gaps_among(table, found.heads[r.FIRST_INDEX, 0], r.ends(found.heads)[-1]))


def _timed_rows(found: StoredBlock, clock: ClockMap, first: int, end: int) -> tuple[Int64s, Int64s]:
    """The rows and stamps. A row ends where the spacing or the clock map changes, and at each gap."""
    edges = np.concatenate(([first], found.blocks["first_index"][1:], found.bends, found.gaps["index"]))
    starts = np.unique(edges)
    blocks = found.blocks[found.blocks["first_index"].searchsorted(starts, "right") - 1]
    is_stamped = blocks["first_stamp"] != EVENLY_SPACED
    rows = np.zeros((r.SLOPE + 1, len(starts)), np.int64)
    rows[r.FIRST_INDEX], rows[r.COUNT] = starts, np.diff(starts, append=end)
    rows[r.SKIPPED] = np.where(is_stamped, r.STAMPED, starts - blocks["first_index"])
    r.floats(rows[r.STEP_NS])[:] = blocks["step_ns"]
    stamp_edges = r.stamp_edges(rows)
    for field, places, stamps in (
        (r.FIRST_NS, rows[r.SKIPPED], stamp_edges[:-1]),
        (r.LAST_NS, rows[r.SKIPPED] + rows[r.COUNT] - 1, stamp_edges[1:] - 1),
    ):
        rows[field] = blocks["first_ns"] + (places * blocks["step_ns"] + 0.5).astype(np.int64)
        rows[field, is_stamped] = found.stamps_ns[stamps[is_stamped]]
    breakpoints = clock.breakpoints[
        clock.breakpoints["stream_ns"].searchsorted(rows[r.FIRST_NS], "right") - 1
    ]
    rows[r.ORIGIN_NS] = np.where(is_stamped, 0, blocks["first_ns"] - breakpoints["shift_ns"])
    rows[r.ANCHOR_PRODUCER_NS] = breakpoints["stream_ns"] - breakpoints["shift_ns"]
    rows[r.ANCHOR_WALL_NS] = breakpoints["wall_ns"]
    r.floats(rows[r.SLOPE])[:] = breakpoints["slope"]
    clock.move_to_wall(rows[r.FIRST_NS : r.LAST_NS + 1])
    _mark_gaps(rows, found.gaps, clock)
    return rows, found.stamps_ns - np.repeat(breakpoints["shift_ns"], np.diff(stamp_edges))


def _by_field(columns: Columns) -> tuple[Int64s, Int64s]:
    heads, cells, _ = columns
    words = cells.view(np.int64).reshape(*cells.shape, len(r.CELL_FIELDS))
    return heads.view(np.int64).reshape(-1, _BUCKET_WORDS).T, words.transpose().copy()


def _in_wall_time(buckets: Int64s, cells: Int64s, gaps: NDArray[Any], clock: ClockMap) -> Summaries:
    """Make summaries of the rings' Buckets and Cells, given by field. It changes `cells` in place."""
    heads = np.zeros((len(r.HEAD_FIELDS), buckets.shape[1]), np.int64)
    heads[:_BUCKET_WORDS] = buckets
    is_empty = cells[r.FINITE] == 0
    if is_empty.any():
        cells[:, is_empty] = 0
        cells[r.LOW_KEY, is_empty], cells[r.HIGH_KEY, is_empty] = HIGHEST_KEY, LOWEST_KEY
        cells[r.LOW_NS : r.HIGH_NS + 1] += is_empty * heads[r.FIRST_NS]
    clock.move_to_wall(heads[r.FIRST_NS : r.LAST_NS + 1])
    clock.move_to_wall(cells[r.LOW_NS : r.HIGH_NS + 1])
    _mark_gaps(heads, gaps, clock)
    return Summaries(heads, cells)


def _mark_gaps(rows: Int64s, gaps: NDArray[Any], clock: ClockMap) -> None:
    if len(gaps):
        _, marked, own = np.intersect1d(rows[r.FIRST_INDEX], gaps["index"], return_indices=True)
        rows[r.GAP, marked], rows[r.LOST_UPDATES, marked] = gaps["cause"][own], gaps["lost_updates"][own]
        rows[r.GAP_FROM_NS, marked] = clock.move_to_wall(gaps["before_ns"][own])
