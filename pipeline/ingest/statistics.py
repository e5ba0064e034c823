"""The reference's statistics of how updates arrive."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.ingest.kernels.sequence import RELEASED, Sequence
from pipeline.ingest.kernels.spacing import Spacing, measure_spacing
from pipeline.native.records import address, new, point
from pipeline.protocol.messages import CycleStatistics

MEASURED_UPDATES = 1024
HISTOGRAM_BINS = len(CycleStatistics().histogram)


def recent_updates(past: NDArray[Any], expected: int, first_counter: int) -> NDArray[Any]:
    """The Past of the updates released since the last restart, oldest first, as far as it is remembered."""
    counters = np.arange(max(expected - len(past), first_counter), expected)
    # As plain words: numpy copies records field by field.
    rows = past.view(np.int64).reshape(len(past), -1)
    places = counters % len(past)
    places = places[(past["fate"][places] == RELEASED) & (past["counter"][places] == counters)]
    return np.asarray(rows[places].view(past.dtype).reshape(-1))


class CycleMeter:
    """Gives the statistics of a sequence's newest updates, less `added_bytes` that were never sent."""

    def __init__(self, sequence: Sequence, added_bytes: int) -> None:
        self._sequence_address, self._added_bytes = address(sequence), added_bytes
        self._arrivals_ns, self._histogram = (
            np.zeros(MEASURED_UPDATES, np.int64),
            np.zeros(HISTOGRAM_BINS, np.int64),
        )
        self._spacing = new(Spacing, arrivals_ns=point(self._arrivals_ns), histogram=point(self._histogram))
        self._spacing_address = address(self._spacing)

    def measure(self) -> CycleStatistics:
        measure_spacing(self._sequence_address, self._spacing_address)
        spacing = self._spacing
        if (updates := int(spacing.updates)) < 2:
            return CycleStatistics()
        average_ms, std_ms = max(float(spacing.mean_ns) / 1e6, 1e-6), float(spacing.deviation_ns) / 1e6
        return CycleStatistics(
            rate_hz=1e3 / average_ms,
            rate_std_hz=1e3 * std_ms / average_ms**2,
            fragments_per_cycle=int(spacing.fragments) / updates,
            bytes_per_cycle=int(spacing.size_bytes) / updates - self._added_bytes,
            average_ms=average_ms,
            std_ms=std_ms,
            min_ms=int(spacing.shortest_ns) / 1e6,
            max_ms=int(spacing.longest_ns) / 1e6,
            histogram=tuple(self._histogram.tolist()),
        )
