"""Read a track's gaps out of the rings as GapRows. Call this within `TrackView.consistently`."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from pipeline.native.records import new, point, zeros
from pipeline.store.kernels.gaps import GapQuery, read_gaps
from pipeline.store.kernels.track import GAPS, GapRow, Track

USUAL_GAPS = 64
"""More than these take a second pass."""


def gaps_between(track: Track, series: Any, start_ns: int, stop_ns: int, within_ns: int = 0) -> NDArray[Any]:
    """As `View.gaps`. `series` are the track's own."""
    if not series[GAPS].end_row:
        return zeros(GapRow, 0)

    def read(rows: NDArray[Any]) -> int:
        # Half, since this goes by the producer's time, which may run slower than wall time.
        query = new(GapQuery, start_ns=start_ns, stop_ns=stop_ns, within_ns=within_ns // 2, out=point(rows))
        return read_gaps(track, query)

    rows = zeros(GapRow, USUAL_GAPS)
    count = read(rows)
    if count > len(rows):
        rows = zeros(GapRow, count)
        count = read(rows)
    return rows[:count]
