"""What a benchmark's `run()` yields: figures with their targets, and curves to plot."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Result:
    measure: str
    value: float
    detail: str
    at_least: float = -math.inf
    at_most: float = math.inf
    spread: tuple[float, float] | None = None
    """The lowest and the highest round. A count, or a figure taken once, has none."""

    @classmethod
    def of_rounds(cls, measure: str, rounds: Iterable[float], detail: str, **target: float) -> Result:
        """The median of the rounds, with their spread."""
        values = list(rounds)
        return cls(measure, median(values), detail, spread=(min(values), max(values)), **target)

    @property
    def holds(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    @property
    def target(self) -> str:
        """Empty if the figure is only reported."""
        bounds = ("≥", self.at_least), ("≤", self.at_most)
        return ", ".join(f"{sign} {figure(bound)}" for sign, bound in bounds if math.isfinite(bound))

    @property
    def verdict(self) -> str:
        if not self.holds:
            return "MISSED"
        return "met" if self.target else ""

    @property
    def range(self) -> str:
        return " to ".join(map(figure, self.spread or ()))


@dataclass(frozen=True)
class Curves:
    """One plot. Keep it to some tens of points, since they are saved with the figures."""

    title: str
    x_label: str
    y_label: str
    lines: dict[str, list[tuple[float, float]]]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
