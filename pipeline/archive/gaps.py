"""Gaps in memory: an int64 array with a line for each field, in wall time. The first five are a GapRow's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pipeline.archive import rows as r
from pipeline.native.records import Int64s

INDEX, BEFORE_NS, AFTER_NS, CAUSE, LOST_UPDATES, JOINED_NS = range(FIELD_COUNT := 6)
"""JOINED_NS is 0 for one gap. For several that were joined, it is more than the time between any two."""


def no_gaps(count: int = 0) -> Int64s:
    return np.zeros((FIELD_COUNT, count), np.int64)


def together(pieces: Sequence[Int64s]) -> Int64s:
    return np.concatenate([no_gaps(), *pieces], axis=1)


def before_rows(rows: Int64s) -> Int64s:
    """Those that rows of samples or of summaries are marked with."""
    marked = np.flatnonzero(rows[r.GAP])
    gaps = no_gaps(len(marked))
    if len(marked):
        gaps[:JOINED_NS] = rows[[r.FIRST_INDEX, r.GAP_FROM_NS, r.FIRST_NS, r.GAP, r.LOST_UPDATES]][:, marked]
    return gaps


def among(gaps: Int64s, first: int, end: int) -> Int64s:
    """Those that end at one of these samples."""
    return gaps[:, slice(*gaps[INDEX].searchsorted([first, end]))]


def thinned(gaps: Int64s, max_count: int) -> Int64s:
    """Joins the nearest, until few enough are left. A joined gap has the gravest of its causes."""
    if gaps.shape[1] <= max_count:
        return gaps
    apart_ns = gaps[BEFORE_NS, 1:] - gaps[AFTER_NS, :-1]
    is_start = np.append(True, apart_ns > np.partition(apart_ns, -max_count)[-max_count])
    starts = np.flatnonzero(is_start)
    lasts = np.append(starts[1:], gaps.shape[1]) - 1
    joined = gaps[:, lasts]
    joined[BEFORE_NS] = gaps[BEFORE_NS, starts]
    joined[CAUSE] = np.maximum.reduceat(gaps[CAUSE], starts)
    joined[LOST_UPDATES] = np.add.reduceat(gaps[LOST_UPDATES], starts)
    inner_ns = np.where(is_start, 0, np.append(0, apart_ns) + 1)
    joined[JOINED_NS] = np.maximum.reduceat(np.maximum(gaps[JOINED_NS], inner_ns), starts)
    return joined
