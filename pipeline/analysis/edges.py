"""A waveform's two levels, base and top, and its edges between them.

Most functions take `shares`: the values scaled so that the base is 0 and the top is 1. A *state* is the time
that the waveform spends at one level.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.samples import Floats

Indices = NDArray[np.intp]

HYSTERESIS = 0.3, 0.7
"""As shares of the way from base to top. A state lasts until the signal reaches the other's threshold."""
FLAT_SHARE = 0.1
"""Half of a level's samples lie within this much of the whole range. For a sine it would be 0.13."""
GLITCH_SHARE = 0.1
"""A state that is shorter than this much of the usual one is a glitch."""
HALF_PERIOD_SAMPLES = 2.9, 100
"""With fewer, a sine cannot be told from a square wave. With more, some sample is on its peak."""
PEAK_PROBES = 256
SMOOTH_RATIO = 1.3
"""Of the fourth differences to the second. A corner gives at least 1.41, and a sine of 6 samples gives 1."""


class Edges(NamedTuple):
    """In time order, by sample index. Within a run, rises and falls take turns."""

    is_rising: NDArray[np.bool_]
    run: NDArray[np.int32]
    before: Indices
    """The first sample of the state that it ends."""
    start: Indices
    stop: Indices
    after: Indices
    """The last sample of the state that it begins."""


class Peaks(NamedTuple):
    """As shares of the way between the levels that the samples alone gave."""

    base: float
    top: float
    is_sine: bool


def base_and_top(ordered: Floats) -> tuple[float, float]:
    """From sorted values: the levels where they dwell, which overshoot does not move, or else the peaks."""
    span = float(ordered[-1] - ordered[0])
    low_end, high_start = np.searchsorted(ordered, ordered[0] + span * np.array([0.45, 0.55]))
    outwards = -ordered[: max(low_end, 1)][::-1], ordered[min(high_start, len(ordered) - 1) :]
    low, high = (_level(half, span) for half in outwards)
    if low + high < span / 4:  # It dwells in the middle, as a damped ring does.
        low, high = map(_peak, outwards)
    return -low, high


def find_edges(shares: Floats, run: NDArray[np.int32]) -> Edges:
    """The changes of state within each run, without those of glitches."""
    side = (shares >= HYSTERESIS[1]).view(np.int8) - (shares <= HYSTERESIS[0]).view(np.int8)
    first, last = _stretches(side, run)
    first, last = _merged(first[side[first] != 0], last[side[first] != 0], side, run)
    lengths, is_kept = last - first + 1, np.ones(len(first), np.bool_)
    for is_side in (side[first] < 0, side[first] > 0):
        if is_side.any():
            usual = np.median(lengths[is_side])
            is_kept[is_side] = lengths[is_side] >= max(usual * GLITCH_SHARE, 2 * (usual >= 4))
    # A state that a run's end cut short may have been as long as any.
    first_of_run, last_of_run = _stretches(run[first], run[first])
    is_kept[first_of_run] = is_kept[last_of_run] = True
    first, last = _merged(first[is_kept], last[is_kept], side, run)
    old = np.flatnonzero(run[first[1:]] == run[first[:-1]])
    start, stop = last[old], first[old + 1]
    return Edges(side[stop] > 0, run[stop], first[old], start, stop, last[old + 1])


def peaks_between_samples(shares: Floats, edges: Edges) -> Peaks | None:
    """The true base and top of a sine or a triangle. None for any other shape.

    With few samples in a period, they miss the peaks, and crowd near them as they would on a flat level.
    """
    whole = np.flatnonzero(edges.run[1:] == edges.run[:-1])[-PEAK_PROBES:]
    if len(whole) < 2 or np.median(edges.stop[whole + 1] - edges.stop[whole]) > HALF_PERIOD_SAMPLES[1]:
        return None
    widths = np.diff(middle_times(np.arange(len(shares), dtype=np.float64), shares, edges))
    apexes = []
    for sign, states in ((-1, whole[~edges.is_rising[whole]]), (1, whole[edges.is_rising[whole]])):
        if not len(states) or np.median(widths[states]) < HALF_PERIOD_SAMPLES[0]:
            return None
        parts = [(edges.stop[state], edges.start[state + 1] + 1) for state in states]
        at = np.array([first + np.argmax(sign * shares[first:end]) for first, end in parts])
        apexes.append(_apex(sign * (shares[at + np.array([[-1], [0], [1]])] - 0.5), widths[states]))
    low, high = apexes
    if low is None or high is None or low[1] != high[1]:
        return None
    return Peaks(0.5 - low[0], 0.5 + high[0], is_sine=low[1])


def _apex(heights: Floats, widths: Floats) -> tuple[float, bool] | None:
    """Its height and whether it is round, if each half period's three highest samples fit its width."""
    before, highest, after = heights
    width, lean = float(np.median(widths)), np.abs(after - before) / 2
    slope = float(np.median(highest - np.minimum(before, after)))
    corner = float(np.median(highest + lean))
    if abs(slope * width / 2 - corner) < 0.08 * corner:
        return corner, False
    step_rad = math.acos(np.clip(np.median((before + after) / (2 * highest)), -1, 1))
    if abs(step_rad * width / math.pi - 1) < 0.25:
        return float(np.median(np.hypot(highest, lean / math.sin(math.pi / width)))), True
    return None


def is_smooth(shares: Floats, edges: Edges) -> bool:
    """Whether it has neither corners nor noise around its edges, so that a curve fits better than a line."""
    at = np.r_[edges.start[-PEAK_PROBES:], edges.stop[-PEAK_PROBES:]]
    around = shares[np.clip(at[:, None] + np.arange(-5, 6), 0, len(shares) - 1)]
    return bool(np.sum(np.diff(around, 4) ** 2) < SMOOTH_RATIO**2 * np.sum(np.diff(around, 2)[:, 1:-1] ** 2))


def middle_times(times: Floats, shares: Floats, edges: Edges) -> Floats:
    """When each edge is half way. If noise has it cross several times, between the first and the last."""
    crossings = _crossings(shares, 0.5)
    first = crossings[np.searchsorted(crossings, edges.start)]
    last = crossings[np.searchsorted(crossings, edges.stop) - 1]
    return (_interpolated(times, shares, first, 0.5) + _interpolated(times, shares, last, 0.5)) / 2


def rise_times(times: Floats, shares: Floats, edges: Edges, *, is_curved: bool) -> Floats:
    """From 10 % to 90 %, for each rising edge that reaches both."""
    before, start, stop, after = (indices[edges.is_rising] for indices in edges[2:])
    lows = np.concatenate(([-1], _crossings(shares, 0.1)))
    highs = np.concatenate((_crossings(shares, 0.9), [len(shares)]))
    low, high = lows[np.searchsorted(lows, start, "right") - 1], highs[np.searchsorted(highs, stop - 1)]
    is_whole = (low >= before) & (high < after)
    low, high = low[is_whole], high[is_whole]
    is_whole = (shares[low] < 0.1) & (shares[high] < 0.9)
    crossing = _on_curve if is_curved else _interpolated
    return crossing(times, shares, high[is_whole], 0.9) - crossing(times, shares, low[is_whole], 0.1)


def _level(half: Floats, span: float) -> float:
    dense = _densest_half(half)
    if dense[-1] - dense[0] > FLAT_SHARE * span:
        return _peak(half)
    dense = _densest_half(_densest_half(dense))
    return float(dense[len(dense) // 2])


def _densest_half(ordered: Floats) -> Floats:
    count = len(ordered) // 2 + 1
    start = int(np.argmin(ordered[count - 1 :] - ordered[: len(ordered) - count + 1]))
    return ordered[start : start + count]


def _peak(half: Floats) -> float:
    """Extrapolated from just below the extreme, which a glitch would set."""
    step = len(half) // 100 + (len(half) >= 20)
    return float(min(2 * half[-1 - step] - half[-1 - 2 * step], half[-1]))


def _stretches(side: NDArray[np.int8 | np.int32], run: NDArray[np.int32]) -> tuple[Indices, Indices]:
    """The first and last index of each stretch in which neither changes."""
    if not len(side):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    ends = np.flatnonzero((side[1:] != side[:-1]) | (run[1:] != run[:-1]))
    return np.concatenate(([0], ends + 1)), np.concatenate((ends, [len(side) - 1]))


def _merged(
    first: Indices, last: Indices, side: NDArray[np.int8], run: NDArray[np.int32]
) -> tuple[Indices, Indices]:
    opening, closing = _stretches(side[first], run[first])
    return first[opening], last[closing]


def _crossings(shares: Floats, level: float) -> Indices:
    """The samples after which it is on the other side of the level."""
    is_below = shares < level
    return np.flatnonzero(is_below[1:] != is_below[:-1])


def _interpolated(times: Floats, shares: Floats, at: Indices, level: float) -> Floats:
    return times[at] + (times[at + 1] - times[at]) * (level - shares[at]) / (shares[at + 1] - shares[at])


def _on_curve(times: Floats, shares: Floats, at: Indices, level: float) -> Floats:
    """On the cubic through four samples, where those are evenly spaced; otherwise on the line through two."""
    around = np.clip(at + np.array([[-1], [0], [1], [2]]), 0, len(shares) - 1)
    (a, b, c, d), steps = shares[around] - level, np.diff(times[around], axis=0)
    low, high = np.zeros(len(at)), np.ones(len(at))
    for _ in range(16):
        x = (low + high) / 2
        curve = b + x * (c - b) + x * (x - 1) * ((2 - x) * (a - 2 * b + c) + (1 + x) * (b - 2 * c + d)) / 6
        low, high = np.where(curve < 0, x, low), np.where(curve < 0, high, x)
    is_even = np.ptp(steps, axis=0) <= 0.05 * steps[1]
    return np.where(is_even, times[at] + steps[1] * (low + high) / 2, _interpolated(times, shares, at, level))
