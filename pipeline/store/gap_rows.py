"""Read a group's gaps out of the rings as GapRows. Call this within `RingView.consistently`."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from pipeline.native.records import new, point, zeros
from pipeline.store.kernels.gaps import GapQuery, read_gaps
from pipeline.store.kernels.signal_group import GAPS, GapRow, SignalGroup

USUAL_GAPS = 64
"""More than these take a second pass."""


def gaps_between(
    group: SignalGroup, rings: Any, start_ns: int, stop_ns: int, within_ns: int = 0
) -> NDArray[Any]:
    """As `View.gaps`. `rings` are the group's own."""
    if not rings[GAPS].end_row:
        return zeros(GapRow, 0)

    def read(rows: NDArray[Any]) -> int:
        # Half, since this goes by the producer's time, which may run slower than wall time.
        query = new(GapQuery, start_ns=start_ns, stop_ns=stop_ns, within_ns=within_ns // 2, out=point(rows))
        return read_gaps(group, query)

    rows = zeros(GapRow, USUAL_GAPS)
    count = read(rows)
    if count > len(rows):
        rows = zeros(GapRow, count)
        count = read(rows)
    return rows[:count]
