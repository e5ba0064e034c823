"""Frequency, rise time and duty of more samples than fit in memory."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.edges import Floats
from pipeline.analysis.timing import REGULAR_SHARE, Crossings, Timing, are_regular, read_waveform

MAX_KEPT_CROSSINGS = 64
"""A block that has more loses little by the periods that reach into the next, and keeps only its means."""
SWING_SHARE = 0.5
"""Of the largest swing. A block that has less has only ripple, or part of a slow edge."""
SLOW_EDGE_MEANS = 24
"""An edge that lasts for so many means is not lengthened by them."""


class _Periods(NamedTuple):
    """So many periods, by their mean length and their mean time above half way."""

    number: int
    length_s: float
    high_s: float
    may_be_regular: bool = True


class _Block(NamedTuple):
    swing: float
    rises: int
    rise_s: float
    edges: Crossings | _Periods


class LongTiming:
    """Takes a waveform a block at a time.

    Quick edges are found within each block. Edges that may outlast a block are found in a copy of the whole
    waveform that has the mean of every `mean_samples`.
    """

    def __init__(self, mean_samples: int) -> None:
        self._mean_samples = mean_samples
        self._blocks: list[_Block] = []
        self._means: list[tuple[Floats, Floats, NDArray[np.int32]]] = []

    def add(self, times_s: Floats, values: Floats, run: NDArray[np.int32]) -> None:
        """All blocks share their origins and units, and a `run` may go on from one into the next."""
        width = self._mean_samples
        rows = [each[: len(each) // width * width].reshape(-1, width) for each in (times_s, values, run)]
        is_whole = rows[2][:, 0] == rows[2][:, -1]
        self._means.append((rows[0].mean(1)[is_whole], rows[1].mean(1)[is_whole], rows[2][is_whole, 0]))
        reading = read_waveform(times_s, values, run)
        if reading is None:
            return
        edges: Crossings | _Periods = reading.crossings
        if len(reading.crossings.run) > MAX_KEPT_CROSSINGS:
            _, periods_s, _ = reading.crossings.periods()
            length_s = float(periods_s.mean()) if len(periods_s) else 0.0
            length_s = 1 / reading.timing.frequency_hz if reading.periods else length_s
            number = reading.periods or len(periods_s)
            edges = _Periods(number, length_s, length_s * reading.timing.duty, reading.periods > 0)
        self._blocks.append(_Block(reading.swing, reading.rises, reading.timing.rise_s, edges))

    def result(self) -> Timing:
        if not self._means:
            return Timing()
        times_s, values, run = (np.concatenate(each) for each in zip(*self._means, strict=True))
        slow = read_waveform(times_s, values, run)
        swing = max([block.swing for block in self._blocks] + [slow.swing if slow else 0])
        blocks = [block for block in self._blocks if block.swing >= SWING_SHARE * swing]
        if slow and slow.swing >= SWING_SHARE * swing:
            is_slow = slow.timing.rise_s >= SLOW_EDGE_MEANS * np.median(np.diff(times_s))
            if is_slow or not blocks:
                return slow.timing if is_slow else slow.timing._replace(rise_s=math.nan)
        rises = sum(block.rises for block in blocks)
        rising_s = sum(block.rises * block.rise_s for block in blocks if block.rises)
        frequency_hz, duty = _frequency_and_duty(_periods_of(blocks))
        return Timing(frequency_hz, rising_s / rises if rises else math.nan, duty)


def _periods_of(blocks: list[_Block]) -> list[_Periods]:
    found, kept = list[_Periods](), list[Crossings]()
    for block in blocks:
        if isinstance(block.edges, _Periods):
            found += [*_joined_periods(kept), block.edges]
            kept = []
        else:
            kept.append(block.edges)
    return [periods for periods in found + _joined_periods(kept) if periods.number]


def _joined_periods(parts: list[Crossings]) -> list[_Periods]:
    if not parts:
        return []
    _, periods_s, highs_s = Crossings(*(np.concatenate(each) for each in zip(*parts, strict=True))).periods()
    return [_Periods(1, *each) for each in zip(periods_s.tolist(), highs_s.tolist(), strict=True)]


def _frequency_and_duty(periods: list[_Periods]) -> tuple[float, float]:
    if not periods:
        return math.nan, math.nan
    numbers, lengths_s, highs_s, may_be_regular = np.array(sorted(periods, key=lambda each: each.length_s)).T
    median_s = lengths_s[np.cumsum(numbers).searchsorted(numbers.sum() / 2)]
    regular = numbers * may_be_regular * are_regular(lengths_s, median_s)
    if regular.sum() < REGULAR_SHARE * numbers.sum():
        return math.nan, float(numbers @ highs_s / (numbers @ lengths_s))
    return float(regular.sum() / (regular @ lengths_s)), float(regular @ highs_s / (regular @ lengths_s))
