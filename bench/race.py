"""Two things timed in turns, so that noise falls on both, and neither keeps the caches."""

from __future__ import annotations

from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import NamedTuple

from bench.result import figure


class Race(NamedTuple):
    """The seconds that each took in each round."""

    ours_s: list[float]
    theirs_s: list[float]

    @property
    def time_ratios(self) -> list[float]:
        return [our_s / their_s for our_s, their_s in zip(*self, strict=True)]

    @property
    def speed_ratios(self) -> list[float]:
        return [1 / ratio for ratio in self.time_ratios]

    @property
    def detail(self) -> str:
        return f"{figure(median(self.ours_s) * 1e3)} against {figure(median(self.theirs_s) * 1e3)} ms"


def race(ours: Callable[[], object], theirs: Callable[[], object], rounds: int = 21) -> Race:
    times = Race([], [])
    for _ in range(rounds):
        for call, taken_s in zip((ours, theirs), times, strict=True):
            start_s = perf_counter()
            call()
            taken_s.append(perf_counter() - start_s)
    return times
