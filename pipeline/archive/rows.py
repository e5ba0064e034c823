"""The rows and the gaps of a segment in memory, and the sample times that follow from them.

A row stands for consecutive samples. Rows are held by field in one int64 array, so that `rows[FIRST_NS]` is
the first time of every row and `rows[:, n]` is row n. Every row has the HEAD_FIELDS. A row of samples has no
gap among them, and adds the TIMING_FIELDS: its samples are evenly spaced, or have a stamp each. A row of
summaries adds the CELL_FIELDS for each signal. docs/reference/archive-format.md says what each field means.

Gaps are held in the same way, by the GAP_ fields, in wall time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s

HEAD_FIELDS = ("first_index", "count", "first_ns", "last_ns", "gap", "gap_from_ns", "lost_updates")
TIMING_FIELDS = ("origin_ns", "skipped", "step_ns", "anchor_producer_ns", "anchor_wall_ns", "slope")
CELL_FIELDS = ("finite", "low_key", "high_key", "low_ns", "high_ns", "total", "total_of_squares")
FLOAT_FIELDS = ("step_ns", "slope", "total", "total_of_squares")
"""These hold the bits of float64s. Use `floats` on them."""

FIRST_INDEX, COUNT, FIRST_NS, LAST_NS, GAP, GAP_FROM_NS, LOST_UPDATES = range(len(HEAD_FIELDS))
ORIGIN_NS, SKIPPED, STEP_NS, ANCHOR_PRODUCER_NS, ANCHOR_WALL_NS, SLOPE = range(
    len(HEAD_FIELDS), len(HEAD_FIELDS) + len(TIMING_FIELDS)
)
FINITE, LOW_KEY, HIGH_KEY, LOW_NS, HIGH_NS, TOTAL, TOTAL_OF_SQUARES = range(len(CELL_FIELDS))

STAMPED = -1
"""The `skipped` of a row that has a time for each sample."""
GAP_FIELD_COUNT = 6
GAP_INDEX, GAP_BEFORE_NS, GAP_AFTER_NS, GAP_CAUSE, GAP_LOST_UPDATES, GAP_JOINED_NS = range(GAP_FIELD_COUNT)
"""The first five are the fields of the store's GapRow. GAP_JOINED_NS is 0 for a single gap.

For several gaps that were joined, it is longer than the time between any two of them.
"""


def floats(field: Int64s) -> NDArray[np.float64]:
    """A float field's values, as a view that can be written to."""
    return field.view(np.float64)


def ends(rows: Int64s) -> Int64s:
    """The index after each row's last sample."""
    return np.asarray(rows[FIRST_INDEX] + rows[COUNT])


def stamp_edges(rows: Int64s) -> Int64s:
    """Where each row's stamps start among those of all the rows, and where the last one's end."""
    return np.concatenate(([0], np.cumsum(np.where(rows[SKIPPED] == STAMPED, rows[COUNT], 0))))


def cut(rows: Int64s, stamps_ns: Int64s, first: int, end: int) -> tuple[Int64s, Int64s]:
    """The rows and stamps of the samples from `first` up to `end`, of which there must be one."""
    low, high = rows[FIRST_INDEX].searchsorted([first, end - 1], "right") - [1, 0]
    kept = rows[:, low:high].copy()
    head, tail = max(first - int(kept[FIRST_INDEX, 0]), 0), max(int(ends(kept)[-1]) - end, 0)
    is_stamped = kept[SKIPPED] == STAMPED
    if len(stamps_ns):
        edges = stamp_edges(rows)
        stamps_ns = stamps_ns[edges[low] + head * is_stamped[0] : edges[high] - tail * is_stamped[-1]]
    if head:
        kept[FIRST_INDEX, 0] += head
        kept[COUNT, 0] -= head
        kept[SKIPPED, 0] += head * ~is_stamped[0]
        kept[GAP : LOST_UPDATES + 1, 0] = 0
        kept[FIRST_NS, 0] = time_in_row(kept[:, 0], stamps_ns, 0)
    if tail:
        kept[COUNT, -1] -= tail
        last = int(kept[COUNT, -1]) - 1
        kept[LAST_NS, -1] = time_in_row(kept[:, -1], stamps_ns[max(len(stamps_ns) - last - 1, 0) :], last)
    return kept, stamps_ns


def time_in_row(row: Int64s, own_stamps_ns: Int64s, place: int) -> int:
    """The wall time of one sample, just as `wall_times` gives it."""
    *_, origin_ns, skipped, _, anchor_producer_ns, anchor_wall_ns, _ = row.tolist()
    step_ns, slope = floats(row[[STEP_NS, SLOPE]]).tolist()
    is_stamped = skipped == STAMPED
    producer_ns = (
        int(own_stamps_ns[place]) if is_stamped else origin_ns + int((skipped + place) * step_ns + 0.5)
    )
    since_ns = (producer_ns - anchor_producer_ns + 2**63) % 2**64 - 2**63
    return int(anchor_wall_ns + since_ns + math.floor(since_ns * slope))


def end_times(rows: Int64s, stamps_ns: Int64s) -> Int64s:
    """The wall times of the first and the last sample of each row, just as `wall_times` gives them."""
    places = np.stack((rows[SKIPPED], rows[SKIPPED] + rows[COUNT] - 1))
    times_ns = rows[ORIGIN_NS] + (places * floats(rows[STEP_NS]) + 0.5).astype(np.int64)
    if len(stamps_ns):
        edges, is_stamped = stamp_edges(rows), rows[SKIPPED] == STAMPED
        times_ns[:, is_stamped] = stamps_ns[np.stack((edges[:-1], edges[1:] - 1))[:, is_stamped]]
    since_ns = times_ns - rows[ANCHOR_PRODUCER_NS]
    return np.asarray(
        rows[ANCHOR_WALL_NS] + since_ns + np.floor(since_ns * floats(rows[SLOPE])).astype(np.int64)
    )


def without_even_stamps(rows: Int64s, stamps_ns: Int64s) -> tuple[Int64s, Int64s]:
    """The same times, without the stamps of rows whose stamps are evenly spaced, as any two are."""
    if not len(stamps_ns):
        return rows, stamps_ns
    stamped = np.flatnonzero(rows[SKIPPED] == STAMPED)
    starts, counts = stamp_edges(rows)[stamped], rows[COUNT, stamped]
    origins_ns = stamps_ns[starts]
    steps_ns = stamps_ns[starts + (counts > 1)] - origins_ns
    places = np.arange(len(stamps_ns)) - np.repeat(starts, counts)
    with np.errstate(invalid="ignore"):
        even_ns = (places * np.repeat(steps_ns.astype(np.float64), counts) + 0.5).astype(np.int64)
    is_even = np.logical_and.reduceat(even_ns + np.repeat(origins_ns, counts) == stamps_ns, starts)
    rows, even = rows.copy(), stamped[is_even]
    rows[ORIGIN_NS, even], rows[SKIPPED, even] = origins_ns[is_even], 0
    floats(rows[STEP_NS])[even] = steps_ns[is_even]
    return rows, stamps_ns[np.repeat(~is_even, counts)]


def producer_times(rows: Int64s, stamps_ns: Int64s) -> Int64s:
    """The producer's own time of each sample."""
    if len(stamps_ns) == rows[COUNT].sum():
        return stamps_ns.copy()
    places = np.arange(rows[FIRST_INDEX, 0], ends(rows)[-1], dtype=np.float64)
    places += _each(rows, rows[SKIPPED] - rows[FIRST_INDEX])
    places *= _each(rows, floats(rows[STEP_NS]))
    places += 0.5
    times_ns = places.astype(np.int64)
    times_ns += _each(rows, rows[ORIGIN_NS])
    if len(stamps_ns):
        times_ns[np.repeat(rows[SKIPPED] == STAMPED, rows[COUNT])] = stamps_ns
    return times_ns


def wall_times(rows: Int64s, stamps_ns: Int64s) -> Int64s:
    """The wall time of each sample. The arithmetic is the rings' own, so the times are exactly theirs."""
    times_ns = producer_times(rows, stamps_ns)
    times_ns -= _each(rows, rows[ANCHOR_PRODUCER_NS])
    if rows[SLOPE].any():
        times_ns += np.floor(times_ns * _each(rows, floats(rows[SLOPE]))).astype(np.int64)
    times_ns += _each(rows, rows[ANCHOR_WALL_NS])
    return times_ns


def _each(rows: Int64s, field: NDArray[Any]) -> NDArray[Any]:
    """A row's field for each of its samples, or once if all agree."""
    return field[:1] if (field == field[0]).all() else np.repeat(field, rows[COUNT])


def no_gaps(count: int = 0) -> Int64s:
    """A table of gaps that is empty, or has `count` of them to be filled in."""
    return np.zeros((GAP_FIELD_COUNT, count), np.int64)


def concatenate_gaps(pieces: Sequence[Int64s]) -> Int64s:
    return np.concatenate([no_gaps(), *pieces], axis=1)


def gaps_before_rows(rows: Int64s) -> Int64s:
    """The gaps that rows of samples or of summaries are marked with."""
    marked = np.flatnonzero(rows[GAP])
    gaps = no_gaps(len(marked))
    if len(marked):
        gaps[:GAP_JOINED_NS] = rows[[FIRST_INDEX, GAP_FROM_NS, FIRST_NS, GAP, LOST_UPDATES]][:, marked]
    return gaps


def gaps_among(gaps: Int64s, first: int, end: int) -> Int64s:
    """The gaps that end at one of the samples from `first` up to `end`."""
    return gaps[:, slice(*gaps[GAP_INDEX].searchsorted([first, end]))]


def thinned_gaps(gaps: Int64s, max_count: int) -> Int64s:
    """Join the nearest gaps until few enough are left. A joined gap has the gravest of its causes."""
    if gaps.shape[1] <= max_count:
        return gaps
    apart_ns = gaps[GAP_BEFORE_NS, 1:] - gaps[GAP_AFTER_NS, :-1]
    is_start = np.append(True, apart_ns > np.partition(apart_ns, -max_count)[-max_count])
    starts = np.flatnonzero(is_start)
    lasts = np.append(starts[1:], gaps.shape[1]) - 1
    joined = gaps[:, lasts]
    joined[GAP_BEFORE_NS] = gaps[GAP_BEFORE_NS, starts]
    joined[GAP_CAUSE] = np.maximum.reduceat(gaps[GAP_CAUSE], starts)
    joined[GAP_LOST_UPDATES] = np.add.reduceat(gaps[GAP_LOST_UPDATES], starts)
    inner_ns = np.where(is_start, 0, np.append(0, apart_ns) + 1)
    joined[GAP_JOINED_NS] = np.maximum.reduceat(np.maximum(gaps[GAP_JOINED_NS], inner_ns), starts)
    return joined
