"""Copy a run of a group out of the rings as it is stored there, for the recorder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.store.clock_map import ENDLESS_NS, ClockMap
from pipeline.store.kernels import search
from pipeline.store.kernels.signal_group import (
    BLOCKS,
    BUCKET_BYTES,
    CELL_BYTES,
    EVENLY_SPACED,
    FIRST_INDEX_OFFSET,
    FIRST_LEVEL,
    STAMPS,
    GapRow,
    TimeBlock,
)
from pipeline.store.track_view import RingView

_NO_GAPS = np.empty(0, GapRow.dtype)


class StoredBlock(NamedTuple):
    blocks: NDArray[Any]
    """The first may start before the run. Each is evenly spaced, or has a stamp for each sample."""
    stamps_ns: Int64s
    """Of those samples in the run that have one."""
    bends: Int64s
    """The first sample under each breakpoint that starts within the run."""
    gaps: NDArray[Any]
    buckets: Int64s
    """The finest summaries that start in the run, as rows of words."""
    values: list[NDArray[Any]]


def copy_stored_block(
    view: RingView, clock: ClockMap, columns: Sequence[int], first: int, end: int
) -> StoredBlock | None:
    """None if the first sample is no longer held raw."""
    group, signals = view.group, view.plan.signals
    bucket = np.dtype((np.int64, (BUCKET_BYTES + CELL_BYTES * len(signals)) // 8))

    def rows(ring: int, kind: np.dtype[Any], *, with_earlier: bool = False) -> NDArray[Any]:
        key = first if with_earlier else first - 1
        first_row = search.find_row_above(group, ring, FIRST_INDEX_OFFSET, key) - with_earlier
        end_row = search.find_row_above(group, ring, FIRST_INDEX_OFFSET, end - 1)
        # No more than one for each sample, whatever a lapped reader sees.
        return view.rows(1 + ring, kind, first_row, min(max(end_row, first_row), first_row + end - first))

    def stamps_of(blocks: NDArray[Any]) -> Int64s:
        if not len(stamped := np.flatnonzero(blocks["first_stamp"] != EVENLY_SPACED)):
            return np.empty(0, np.int64)
        skipped, counts = _stamps_in_run(blocks, first, end)
        first_row = int((blocks["first_stamp"] + skipped)[stamped[0]])
        count = int(counts.sum().clip(0, end - first))
        return view.rows(1 + STAMPS, np.dtype(np.int64), first_row, first_row + count)

    def read() -> tuple[Int64s, NDArray[Any], Int64s, Int64s, Int64s, list[NDArray[Any]]] | None:
        if search.oldest_raw(group) > first:
            return None
        # The values first: they are what the writer overwrites soonest.
        values = [np.empty(end - first, signals[column].stored_type) for column in columns]
        for column, out in zip(columns, values, strict=True):
            search.read_values(group, np.array([column], np.int64), first, end - first, 0, out.view(np.uint8))
        ends_ns = np.empty(2, np.int64)
        search.read_times(group, first, ends_ns[:1])
        search.read_times(group, end - 1, ends_ns[1:])
        stream_times_ns = clock.breakpoints["stream_ns"]
        passed_ns = stream_times_ns[slice(*stream_times_ns.searchsorted(ends_ns, "right"))].tolist()
        bends = np.array(
            [search.locate(group, stream_ns, ENDLESS_NS)[0] for stream_ns in passed_ns], np.int64
        )
        blocks = rows(BLOCKS, TimeBlock.dtype, with_earlier=True)
        return ends_ns, blocks, stamps_of(blocks), bends, rows(FIRST_LEVEL, bucket), values

    if (result := view.consistently(read)) is None:
        return None
    ends_ns, blocks, stamps_ns, bends, buckets, values = result
    blocks, stamps_ns = _without_bursts(blocks, stamps_ns, first, end)
    gaps = view.gaps(*ends_ns.tolist()) if view.has_gaps else _NO_GAPS
    return StoredBlock(blocks, stamps_ns, bends, gaps[gaps["index"] < end], buckets, values)


def _stamps_in_run(blocks: NDArray[Any], first: int, end: int) -> tuple[Int64s, Int64s]:
    """For each block, how many of its stamps lie before a run of samples, and how many are the run's."""
    starts, each = blocks["first_index"], np.maximum(blocks["burst_samples"], 1)
    edges = np.append(starts.clip(first, end), end)
    skipped = (edges[:-1] - starts) // each
    return skipped, (-((starts - edges[1:]) // each) - skipped) * (blocks["first_stamp"] != EVENLY_SPACED)


def _without_bursts(
    blocks: NDArray[Any], stamps_ns: Int64s, first: int, end: int
) -> tuple[NDArray[Any], Int64s]:
    """A block that has a stamp for each burst becomes an evenly spaced block for each."""
    if not (has_bursts := blocks["burst_samples"] > 1).any():
        return blocks, stamps_ns
    skipped, counts = _stamps_in_run(blocks, first, end)
    copies, is_anchor = np.where(has_bursts, counts, 1), np.repeat(has_bursts, counts)
    blocks, is_burst = np.repeat(blocks, copies), np.repeat(has_bursts, copies)
    numbers = np.arange(len(blocks)) + np.repeat(skipped - (np.cumsum(copies) - copies), copies)
    blocks["first_index"][is_burst] += (numbers * blocks["burst_samples"])[is_burst]
    blocks["first_ns"][is_burst], blocks["first_stamp"][is_burst] = stamps_ns[is_anchor], EVENLY_SPACED
    return blocks, stamps_ns[~is_anchor]
