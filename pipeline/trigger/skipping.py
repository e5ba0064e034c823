"""Which of a track's samples a detector must see. Summaries vouch for the rest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pipeline.analysis.detector import Detector
from pipeline.native.records import Int64s
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.track_view import RingView

MIN_SKIPPED_SAMPLES = 8192
"""Fewer are fed faster than their summaries are looked at."""
COLUMNS = 64
NARROWING = 4
"""A busy range is looked at more closely only if it is this much shorter than the whole."""


def busy_ranges(
    view: RingView, column: int, detector: Detector, first: int, end: int, gap_indices: Int64s
) -> Iterator[tuple[int, int]]:
    """In order, and always with the first and the last sample."""
    if end - first < MIN_SKIPPED_SAMPLES:
        yield first, end
        return
    ends_ns = [view.samples([column], index, index + 1)[1] for index in (first, end - 1)]
    if not len(ends_ns[0]) or not len(ends_ns[1]):  # The writer has got there first.
        yield first, end
        return
    width_ns = int(ends_ns[1][0] - ends_ns[0][0]) // COLUMNS + 1
    heads, cells, coarse_ns = view.reduce([column], first, end, width_ns, COLUMNS + 2)
    if coarse_ns or heads["count"].sum() != end - first:
        yield first, end
        return
    signal, starts = view.plan.signals[column], heads["first_index"]
    lowest, highest = (
        signal.physical(values_of_keys(cells[key][:, 0], np.dtype(signal.stored_type)))
        for key in ("low_key", "high_key")
    )
    zones = np.where(cells["finite"][:, 0] == heads["count"], detector.zones(lowest, highest), -1)
    zones[
        np.searchsorted(starts, gap_indices[(gap_indices >= first) & (gap_indices < end)], "right") - 1
    ] = -1
    ranges, edges = [[first, first + 1]], [*starts.tolist(), end]
    for number in np.flatnonzero((zones < 0) | (np.diff(zones, prepend=zones[0]) != 0)).tolist():
        _extend(ranges, edges[number] - 1, min(edges[number + int(zones[number] < 0)] + 1, end))
    _extend(ranges, end - 1, end)
    for low, high in ranges:
        if (high - low) * NARROWING <= end - first:
            yield from busy_ranges(view, column, detector, low, high, gap_indices)
        else:
            yield low, high


def _extend(ranges: list[list[int]], low: int, high: int) -> None:
    if low <= ranges[-1][1]:
        ranges[-1][1] = max(ranges[-1][1], high)
    else:
        ranges.append([low, high])
