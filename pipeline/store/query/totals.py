"""Add up raw samples and summaries into one Measurement. It needs no kernel, so remote clients use it too."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.protocol.results import Gap, Measurement


class Sums(NamedTuple):
    """Of some finite samples, each divided by 2^`exponent` so that no square overflows or vanishes."""

    exponent: int
    total: float
    total_of_squares: float


@dataclass
class RunningTotals:
    """The figures so far. They neither overflow nor lose small values, whatever the type."""

    count: int = 0
    finite: int = 0
    sums: list[Sums] = field(default_factory=list)
    extremes: list[float] = field(default_factory=list)
    """Python numbers, so that a u64 stays exact."""
    resolution_ns: int = 0

    def add_values(self, values: NDArray[Any]) -> None:
        finite = values[np.isfinite(values)]
        self.count += len(values)
        if len(finite):
            self.finite += len(finite)
            self.extremes += [finite.min().item(), finite.max().item()]
            peak = float(max(map(abs, self.extremes[-2:])))
            if peak:
                exponent = math.frexp(peak)[1]
                scaled = np.ldexp(finite.astype(np.float64), -exponent)
                self.sums.append(Sums(exponent, float(scaled.sum()), float(np.square(scaled).sum())))

    def result(self, gaps: tuple[Gap, ...] = ()) -> Measurement:
        counts = self.count, self.count - self.finite
        if not self.finite:
            return Measurement(*counts, math.nan, math.nan, math.nan, math.nan, self.resolution_ns, gaps)
        exponent = max((each.exponent for each in self.sums), default=0)
        total = sum(math.ldexp(each.total, each.exponent - exponent) for each in self.sums)
        squares = sum(math.ldexp(each.total_of_squares, 2 * (each.exponent - exponent)) for each in self.sums)
        scaled = [total / self.finite, math.sqrt(max(squares, 0) / self.finite)]
        with np.errstate(over="ignore"):  # Rounding may take the very largest float64 one step further.
            mean, rms = np.ldexp(scaled, exponent).tolist()
        return Measurement(
            *counts, min(self.extremes), max(self.extremes), mean, rms, self.resolution_ns, gaps
        )
