"""Copy a run of a track out of the rings as it is stored there, for the recorder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.store.clock_map import ENDLESS_NS, ClockMap
from pipeline.store.kernels import search
from pipeline.store.kernels.track import (
    BLOCKS,
    BUCKET_BYTES,
    CELL_BYTES,
    EVENLY_SPACED,
    FIRST_INDEX_OFFSET,
    FIRST_LEVEL,
    GAPS,
    STAMPS,
    GapRow,
    TimeBlock,
)
from pipeline.store.track_view import TrackView


class Excerpt(NamedTuple):
    blocks: NDArray[Any]
    """The first may start before the run."""
    stamps_ns: Int64s
    """Of those samples in the run that have one."""
    bends: Int64s
    """The first sample under each knot that starts within the run."""
    gaps: NDArray[Any]
    buckets: Int64s
    """The finest summaries that start in the run, as rows of words."""
    values: list[NDArray[Any]]


def excerpt(view: TrackView, clock: ClockMap, columns: Sequence[int], first: int, end: int) -> Excerpt | None:
    """None if the first sample is no longer held raw."""
    track, signals = view.track, view.plan.signals
    bucket = np.dtype((np.int64, (BUCKET_BYTES + CELL_BYTES * len(signals)) // 8))

    def rows(series: int, kind: np.dtype[Any], *, with_earlier: bool = False) -> NDArray[Any]:
        key = first if with_earlier else first - 1
        first_row = search.find_row_above(track, series, FIRST_INDEX_OFFSET, key) - with_earlier
        end_row = search.find_row_above(track, series, FIRST_INDEX_OFFSET, end - 1)
        # No more than one for each sample, whatever a lapped reader sees.
        return view.rows(1 + series, kind, first_row, min(max(end_row, first_row), first_row + end - first))

    def stamps_of(blocks: NDArray[Any]) -> Int64s:
        if not len(stamped := np.flatnonzero(blocks["first_stamp"] != EVENLY_SPACED)):
            return np.empty(0, np.int64)
        edges = np.append(blocks["first_index"].clip(first, end), end)
        first_row = int(
            blocks["first_stamp"][stamped[0]] + (edges - np.append(blocks["first_index"], 0))[stamped[0]]
        )
        count = int(np.diff(edges)[stamped].sum().clip(0, end - first))
        return view.rows(1 + STAMPS, np.dtype(np.int64), first_row, first_row + count)

    def read() -> Excerpt | None:
        if search.oldest_raw(track) > first:
            return None
        # The values first: they are what the writer overwrites soonest.
        values = [np.empty(end - first, signals[column].stored_type) for column in columns]
        for column, out in zip(columns, values, strict=True):
            search.read_values(track, np.array([column], np.int64), first, end - first, 0, out.view(np.uint8))
        ends_ns = np.empty(2, np.int64)
        search.read_times(track, first, ends_ns[:1])
        search.read_times(track, end - 1, ends_ns[1:])
        lines_ns = clock.knots["line_ns"]
        passed_ns = lines_ns[slice(*lines_ns.searchsorted(ends_ns, "right"))].tolist()
        bends = np.array([search.locate(track, line_ns, ENDLESS_NS)[0] for line_ns in passed_ns], np.int64)
        blocks = rows(BLOCKS, TimeBlock.dtype, with_earlier=True)
        gaps, buckets = rows(GAPS, GapRow.dtype), rows(FIRST_LEVEL, bucket)
        return Excerpt(blocks, stamps_of(blocks), bends, gaps, buckets, values)

    return view.consistently(read)
