"""The reference's statistics of how updates arrive."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.bus.messages import CycleStatistics
from pipeline.ingest.kernels.sequence import RELEASED

HISTOGRAM_BINS = len(CycleStatistics().histogram)


def recent_updates(past: NDArray[Any], expected: int, first_counter: int) -> NDArray[Any]:
    """The Past of the updates released since the last restart, oldest first, as far as it is remembered."""
    counters = np.arange(max(expected - len(past), first_counter), expected)
    # As plain words: numpy copies records field by field.
    rows = past.view(np.int64).reshape(len(past), -1)
    places = counters % len(past)
    places = places[(past["fate"][places] == RELEASED) & (past["counter"][places] == counters)]
    return np.asarray(rows[places].view(past.dtype).reshape(-1))


def cycle_statistics(recent: NDArray[Any]) -> CycleStatistics:
    if len(recent) < 2:
        return CycleStatistics()
    cycles_ms = np.diff(np.sort(recent["arrival_ns"])) / 1e6
    average_ms, std_ms = max(cycles_ms.mean(), 1e-6), cycles_ms.std()
    min_ms, max_ms = cycles_ms.min(), cycles_ms.max()
    bins = (cycles_ms - min_ms) * (HISTOGRAM_BINS / max(max_ms - min_ms, 1e-9))
    return CycleStatistics(
        rate_hz=1e3 / average_ms,
        rate_std_hz=1e3 * std_ms / average_ms**2,
        fragments_per_cycle=recent["fragments"].mean(),
        bytes_per_cycle=recent["size_bytes"].mean(),
        average_ms=average_ms,
        std_ms=std_ms,
        min_ms=min_ms,
        max_ms=max_ms,
        histogram=np.bincount(
            np.minimum(bins.astype(int), HISTOGRAM_BINS - 1), minlength=HISTOGRAM_BINS
        ).tolist(),
    )
