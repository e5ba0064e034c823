"""Add up summaries and raw samples into one Measurement."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.store.catalog import StoredSignal
from pipeline.store.clock_map import ClockMap
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.results import Measurement
from pipeline.store.view import Columns, Place


@dataclass
class Tally:
    count: int = 0
    finite: int = 0
    total: float = 0.0
    total_of_squares: float = 0.0
    extremes: list[float] = field(default_factory=list)
    """Python numbers, so that a u64 stays exact."""
    resolution_ns: int = 0

    def add_values(self, values: NDArray[Any]) -> None:
        finite = values[np.isfinite(values)]
        self.count += len(values)
        if len(finite):
            wide = finite.astype(np.float64)
            self.finite += len(finite)
            self.extremes += [finite.min().item(), finite.max().item()]
            with np.errstate(all="ignore"):
                self.total += float(wide.sum())
                self.total_of_squares += float(wide @ wide)

    def add_columns(self, columns: Columns, signal: StoredSignal, place: Place, clock: ClockMap) -> None:
        """The columns may be of more than `place`, where a bucket had to stand in for raw samples."""
        heads = columns.heads
        self.count += int(heads["count"].sum())
        if len(heads):
            errors_ns = int(heads["first_ns"][0]) - place.first_ns, int(heads["last_ns"][-1]) - place.last_ns
        else:
            errors_ns = 0, place.last_ns - place.first_ns + 1
        self.resolution_ns = max(self.resolution_ns, *(clock.longest_wall_ns(abs(ns)) for ns in errors_ns))
        gain, offset = 1.0, 0.0
        if signal.quantised:
            lowest, steps, minimum, maximum = signal.quantised
            gain = (maximum - minimum) / steps
            offset = minimum - lowest * gain
        for finite, low_key, high_key, _, _, total, squares in columns.cells[:, 0].tolist():
            if finite:
                stored = values_of_keys(np.array([low_key, high_key]), np.dtype(signal.stored_type))
                self.extremes += signal.physical(stored).tolist()
                self.finite += finite
                self.total += gain * total + offset * finite
                self.total_of_squares += gain * gain * squares
                self.total_of_squares += offset * (2 * gain * total + offset * finite) if offset else 0

    def result(self) -> Measurement:
        invalid = self.count - self.finite
        if not self.finite:
            return Measurement(
                self.count, invalid, math.nan, math.nan, math.nan, math.nan, self.resolution_ns
            )
        mean, rms = self.total / self.finite, math.sqrt(max(self.total_of_squares, 0) / self.finite)
        return Measurement(
            self.count, invalid, min(self.extremes), max(self.extremes), mean, rms, self.resolution_ns
        )
