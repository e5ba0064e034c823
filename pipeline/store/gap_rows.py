"""Read a track's gaps out of the rings as GapRows. Call these within `TrackView.consistently`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import zeros
from pipeline.store.kernels.search import find_row_above
from pipeline.store.kernels.series import read_rows
from pipeline.store.kernels.track import GAP_AFTER_OFFSET, GAP_BEFORE_OFFSET, GAPS, NO_GAP, GapRow, Track


def gaps_between(track: Track, series: Any, start_ns: int, stop_ns: int, within_ns: int = 0) -> NDArray[Any]:
    """As `View.gaps`. `series` are the track's own."""
    first_row = find_row_above(track, GAPS, GAP_AFTER_OFFSET, start_ns - 1)
    rows = zeros(GapRow, max(find_row_above(track, GAPS, GAP_BEFORE_OFFSET, stop_ns) - first_row, 0))
    if len(rows):
        read_rows(series[GAPS], first_row, rows.view(np.uint8))
    return rows if rows["cause"].all() else rows[rows["cause"] != NO_GAP]  # Those have been withdrawn.
