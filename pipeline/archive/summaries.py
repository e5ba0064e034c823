"""Rows of summaries in memory: make them from samples, and merge them into coarser ones.

They are the disk's counterpart of the rings' summary pyramid, and follow the same rules. Their times are wall
times.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.archive import rows as r
from pipeline.native.records import Int64s
from pipeline.store.kernels.cells import SIGN_BIT
from pipeline.store.kernels.signal_group import BUCKET_SAMPLES, LONG_GAP_SHARE

HIGHEST_KEY, LOWEST_KEY = 2**63 - 1, -(2**63)
"""The low and high key of a cell with no finite sample, so that any other wins over it."""
MIN_PACED_ROWS = 8
"""Fewer say too little of what is usual, and cost little if each gap among them starts a row."""


class Summaries(NamedTuple):
    """Some rows of summaries, in the fields that `rows` defines."""

    heads: Int64s
    """What the signals share, by field and then by row."""
    cells: Int64s
    """Each signal's extremes and sums, by field, then by signal, then by row."""

    @property
    def row_count(self) -> int:
        return int(self.heads.shape[1])

    def take(self, rows: Any) -> Summaries:
        return Summaries(self.heads[:, rows], self.cells[:, :, rows])


def no_summaries(signal_count: int) -> Summaries:
    cells = np.empty((len(r.CELL_FIELDS), signal_count, 0), np.int64)
    return Summaries(np.empty((len(r.HEAD_FIELDS), 0), np.int64), cells)


def joined(pieces: Sequence[Summaries]) -> Summaries:
    """The rows of one or more pieces, end to end."""
    if len(pieces) == 1:
        return pieces[0]
    heads, cells = zip(*pieces, strict=True)
    return Summaries(np.concatenate(heads, axis=1), np.concatenate(cells, axis=2))


def group_starts(keys: Int64s, is_first: NDArray[Any] | None = None) -> Int64s:
    """The places at which the key changes, the first among them, and those where `is_first` is set."""
    starts = np.concatenate(([True], keys[1:] != keys[:-1]))[: len(keys)]
    return np.flatnonzero(starts if is_first is None else starts | (is_first != 0))


def follows_long_gap(rows: Int64s, bucket_samples: int) -> NDArray[np.bool_]:
    """For each row of either kind, whether its gap closes a bucket of this size, as in the rings."""
    is_long = rows[r.GAP] != 0
    if rows.shape[1] >= MIN_PACED_ROWS and is_long.any():
        pace_ns = np.median(np.diff(rows[r.FIRST_NS]) / rows[r.COUNT, :-1])
        is_long &= rows[r.FIRST_NS] - rows[r.GAP_FROM_NS] >= pace_ns * bucket_samples * LONG_GAP_SHARE
    return np.asarray(is_long)


def merged(rows: Summaries, starts: Int64s) -> Summaries:
    """Merge the rows from each of `starts` up to the next into one."""
    if len(starts) == rows.row_count:
        return rows
    heads = rows.heads[:, starts]
    heads[r.COUNT] = np.add.reduceat(rows.heads[r.COUNT], starts)
    heads[r.LAST_NS] = rows.heads[r.LAST_NS, np.append(starts[1:], rows.row_count) - 1]
    signal_count = rows.cells.shape[1]
    # The signals lie end to end, so that one pass serves them all.
    finite, lows, highs, low_ns, high_ns, totals, squares = (field.reshape(-1) for field in rows.cells)
    starts = (starts + rows.row_count * np.arange(signal_count)[:, None]).reshape(-1)
    cells = _cells(starts, finite, lows, highs, low_ns, high_ns, r.floats(totals), r.floats(squares))
    return Summaries(heads, cells.reshape(len(r.CELL_FIELDS), signal_count, heads.shape[1]))


def of_samples(rows: Int64s, times_ns: Int64s, values: Sequence[NDArray[Any]], keys: Int64s) -> Summaries:
    """Summarise consecutive samples with the same key in one row, but not across a long gap.

    `rows` are the samples' own rows, and `times_ns` their wall times.
    """
    after_gaps = rows[:, follows_long_gap(rows, BUCKET_SAMPLES)]
    gap_places = after_gaps[r.FIRST_INDEX] - rows[r.FIRST_INDEX, 0]
    starts = np.union1d(group_starts(keys), gap_places)
    heads = np.zeros((len(r.HEAD_FIELDS), len(starts)), np.int64)
    heads[r.FIRST_INDEX], heads[r.COUNT] = starts + rows[r.FIRST_INDEX, 0], np.diff(starts, append=len(keys))
    heads[r.FIRST_NS], heads[r.LAST_NS] = times_ns[starts], times_ns[starts + heads[r.COUNT] - 1]
    if rows[r.GAP].any():
        own = rows[r.FIRST_INDEX].searchsorted(heads[r.FIRST_INDEX], "right") - 1
        heads[r.GAP :] = rows[r.GAP : len(r.HEAD_FIELDS), own] * (
            rows[r.FIRST_INDEX, own] == heads[r.FIRST_INDEX]
        )
    cells = np.empty((len(r.CELL_FIELDS), len(values), len(starts)), np.int64)
    for signal, own in enumerate(values):
        is_finite, low_keys = np.isfinite(own), keys_of_values(own)
        high_keys = low_keys
        if not is_finite.all():
            low_keys, high_keys = (np.where(is_finite, low_keys, key) for key in (HIGHEST_KEY, LOWEST_KEY))
            own = np.where(is_finite, own, 0)
        wide = own.astype(np.float64)
        with np.errstate(over="ignore"):
            squares = wide * wide
        cells[:, signal] = _cells(starts, is_finite, low_keys, high_keys, times_ns, times_ns, wide, squares)
    return Summaries(heads, cells)


def keys_of_values(values: NDArray[Any]) -> Int64s:
    """The inverse of the store's `values_of_keys`."""
    if values.dtype.kind == "f":
        bits, width = values.view(f"i{values.itemsize}"), 8 * values.itemsize
        return np.asarray(bits ^ (bits >> width - 1 & 2 ** (width - 1) - 1), np.int64)
    return values.view(np.int64) ^ SIGN_BIT if values.dtype == np.uint64 else values.astype(np.int64)


def _cells(
    starts: Int64s,
    finite: NDArray[Any],
    low_keys: Int64s,
    high_keys: Int64s,
    low_ns: Int64s,
    high_ns: Int64s,
    totals: NDArray[np.float64],
    squares: NDArray[np.float64],
) -> Int64s:
    """Reduce from each of `starts` to the next, with the first minimum and last maximum, as the rings do."""
    cells = np.empty((len(r.CELL_FIELDS), len(starts)), np.int64)
    lengths = np.diff(starts, append=len(finite))
    cells[r.FINITE] = np.add.reduceat(finite, starts, dtype=np.int64)
    cells[r.LOW_KEY] = np.minimum.reduceat(low_keys, starts)
    cells[r.HIGH_KEY] = np.maximum.reduceat(high_keys, starts)
    is_low = low_keys == np.repeat(cells[r.LOW_KEY], lengths)
    is_high = high_keys == np.repeat(cells[r.HIGH_KEY], lengths)
    lows, highs = np.flatnonzero(is_low), np.flatnonzero(is_high)
    cells[r.LOW_NS] = low_ns[lows[lows.searchsorted(starts)]]
    cells[r.HIGH_NS] = high_ns[highs[highs.searchsorted(starts + lengths) - 1]]
    with np.errstate(all="ignore"):
        r.floats(cells[r.TOTAL])[:] = np.add.reduceat(totals, starts)
        r.floats(cells[r.TOTAL_OF_SQUARES])[:] = np.add.reduceat(squares, starts)
    return cells
