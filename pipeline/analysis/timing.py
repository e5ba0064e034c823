"""Frequency, rise time and duty, where a waveform has them. Noise has none, and gives NaN.

`timing` takes samples that fit in memory, and `LongTiming` any number of them, a block at a time.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.edges import (
    Edges,
    base_and_top,
    find_edges,
    is_smooth,
    middle_times,
    peaks_between_samples,
    rise_times,
)
from pipeline.analysis.samples import Floats

REGULAR_PERIODS = 0.6, 1.6
"""As shares of the median. A missed or an extra edge falls outside."""
REGULAR_SHARE = 0.8
"""Of the periods, for a waveform to have a frequency."""
CONVINCING_PERIODS = 40
"""Noise is never regular for this long."""
SETTLED_SAMPLES = 4
"""Noise of one bit has two levels too, but does not stay on them."""
TOLERABLE_NOISE = 0.03
"""A standard deviation, as a share of the swing, that stays well within the hysteresis."""
NOISE_PROBES = 4096
PREVIEW_SAMPLES = 2**16
"""Noise has the most edges, so is the dearest to read. If the newest this many are noise, that will do."""
MAX_KEPT_CROSSINGS = 64
"""A block that has more loses little by the periods that reach into the next, and keeps only its means."""
SWING_SHARE = 0.5
"""Of the largest swing. A block that has less has only ripple, or part of a slow edge."""
SLOW_EDGE_MEANS = 24
"""An edge that lasts for so many means is not lengthened by them."""


class Timing(NamedTuple):
    frequency_hz: float = math.nan
    rise_s: float = math.nan
    duty: float = math.nan


class _Waveform(NamedTuple):
    times_s: Floats
    values: Floats
    run: NDArray[np.int32]


class _Crossings(NamedTuple):
    """Where a waveform's edges are half way, in time order."""

    times_s: Floats
    is_rising: NDArray[np.bool_]
    run: NDArray[np.int32]

    def periods(self) -> tuple[NDArray[np.intp], Floats, Floats]:
        """For each whole period: the crossing that opens it, its length, and its time above half way."""
        takes_turns = self.is_rising[1:] != self.is_rising[:-1]
        is_whole = (self.run[2:] == self.run[:-2]) & takes_turns[1:] & takes_turns[:-1]
        opening = np.flatnonzero(is_whole & (self.times_s[2:] > self.times_s[:-2]))
        highs_s = np.diff(self.times_s)[opening + ~self.is_rising[opening]]
        return opening, self.times_s[opening + 2] - self.times_s[opening], highs_s


class _Reading(NamedTuple):
    """A waveform's timing, with what it was found from."""

    timing: Timing
    periods: int
    """The regular ones, from rise to rise and from fall to fall."""
    swing: float
    rises: int
    crossings: _Crossings


def timing(time_ns: NDArray[np.int64], values: Floats, run: NDArray[np.int32]) -> Timing:
    """Of finite values between -1 and 1 or so. Nothing is measured from one `run` into the next."""
    reading = _read_waveform((time_ns - time_ns[:1]) / 1e9, values, run)
    return reading.timing if reading else Timing()


def _read_waveform(times_s: Floats, values: Floats, run: NDArray[np.int32]) -> _Reading | None:
    """None if it has no edges. A noisy waveform is smoothed first."""
    if len(values) < 3:
        return None
    waveform = _Waveform(times_s, values, run)
    noise = _noise(values)
    reading, blur_samples = _read(waveform), 1
    if reading is None and noise:
        swing = 2 * float(np.std(values[:: len(values) // NOISE_PROBES + 1])) or noise
        blur_samples = min(round((noise / (TOLERABLE_NOISE * swing)) ** 2), len(values) // 200)
        reading = _read(_smoothed(waveform, blur_samples)) if blur_samples >= 3 else None
    if reading is None:
        return None
    # Noise shortens a slow edge, since it reaches 90 % early. A filter this short leaves the edge's shape.
    step_s = float(np.median(np.diff(waveform.times_s[-NOISE_PROBES:])))
    rise_samples = reading.timing.rise_s / step_s if step_s else 0
    if noise > 0.001 * reading.swing and rise_samples >= 24:
        finer = _read(_smoothed(waveform, int(rise_samples / 8)))
        if finer and finer.periods >= reading.periods // 2:
            return finer
    if blur_samples > 1 and rise_samples < 2 * blur_samples:  # That would be the filter's rise time.
        return reading._replace(timing=reading.timing._replace(rise_s=math.nan), rises=0)
    return reading


def _read(waveform: _Waveform) -> _Reading | None:
    """A glitch can hide the levels, so fewer and fewer of the outermost values are believed."""
    ordered, best, tried_span = np.sort(waveform.values), None, math.inf
    for outliers in sorted({0, 3, len(ordered) // 100 + 1}):
        believed = ordered[outliers : len(ordered) - outliers]
        if len(believed) < 3 or not 0 < believed[-1] - believed[0] < 0.8 * tried_span:
            continue
        tried_span = believed[-1] - believed[0]
        base, top = base_and_top(believed)
        if not top > base or _is_noise(waveform, base, top):
            continue
        reading = _read_between(waveform, base, top)
        if reading and (best is None or reading.periods > best.periods):
            best = reading
        if best and best.periods >= 6:
            break
    return best


def _is_noise(waveform: _Waveform, base: float, top: float) -> bool:
    if len(waveform.values) < 2 * PREVIEW_SAMPLES:
        return False
    part = slice(-PREVIEW_SAMPLES, None)
    newest = _Waveform(waveform.times_s[part], waveform.values[part], waveform.run[part])
    edges = find_edges(_shares(newest.values, base, top), newest.run)
    return len(edges.run) > 2 * CONVINCING_PERIODS and _read_between(newest, base, top) is None


def _shares(values: Floats, base: float, top: float) -> Floats:
    """Clipped, so that no glitch outweighs the rest."""
    shares = np.clip(values, 2 * base - top, 2 * top - base)
    shares -= base
    shares /= top - base
    return shares


def _read_between(waveform: _Waveform, base: float, top: float) -> _Reading | None:
    shares = _shares(waveform.values, base, top)
    edges = find_edges(shares, waveform.run)
    if not len(edges.run):
        return None
    peaks = peaks_between_samples(shares, edges)
    if peaks:
        low, high, _ = peaks
        base, top = base + low * (top - base), base + high * (top - base)
        shares = _shares(waveform.values, base, top)
        edges = find_edges(shares, waveform.run)
    crossings = _Crossings(middle_times(waveform.times_s, shares, edges), edges.is_rising, edges.run)
    opening, periods_s, highs_s = crossings.periods()
    is_regular = _are_regular(periods_s, float(np.median(periods_s)) if len(periods_s) else 0.0)
    regular = int(is_regular.sum())
    is_periodic = regular > 0 and regular >= REGULAR_SHARE * len(periods_s)
    if not _has_two_levels(shares, edges):
        is_convincing = regular >= max(CONVINCING_PERIODS, 0.9 * len(periods_s))
        lags = edges.stop[opening + 2] - edges.stop[opening]
        if not is_periodic or not (
            is_convincing or _repeats(shares, waveform.run, float(lags[is_regular].mean()))
        ):
            return None
    if is_periodic:
        periods_s, highs_s = periods_s[is_regular], highs_s[is_regular]
    rises_s = rise_times(
        waveform.times_s, shares, edges, is_curved=peaks.is_sine if peaks else is_smooth(shares, edges)
    )
    found = Timing(
        1 / float(periods_s.mean()) if is_periodic else math.nan,
        float(rises_s.mean()) if len(rises_s) else math.nan,
        float(highs_s.sum() / periods_s.sum()) if len(periods_s) else math.nan,
    )
    return _Reading(found, regular if is_periodic else 0, top - base, len(rises_s), crossings)


def _are_regular(periods_s: Floats, usual_s: float) -> NDArray[np.bool_]:
    return (periods_s > REGULAR_PERIODS[0] * usual_s) & (periods_s < REGULAR_PERIODS[1] * usual_s)


def _has_two_levels(shares: Floats, edges: Edges) -> bool:
    """As a step, a pulse or a stream of bits has, none of which need repeat."""
    shorter_states = np.minimum(edges.start - edges.before, edges.after - edges.stop) + 1
    if np.median(shorter_states) < SETTLED_SAMPLES:
        return False
    settled = sum(np.count_nonzero((shares > level - 0.1) & (shares < level + 0.1)) for level in (0, 1))
    return bool(settled >= len(shares) / 2)


def _repeats(shares: Floats, run: NDArray[np.int32], lag_samples: float) -> bool:
    """Whether it resembles itself a period later, and the more closely the less there is to compare."""
    short, long = math.floor(lag_samples), math.ceil(lag_samples)
    # A period is seldom whole, so the value may lie anywhere between those of two samples.
    now, one, other = shares[:-long], shares[short : len(shares) - long + short], shares[long:]
    changes = (now - np.clip(now, np.minimum(one, other), np.maximum(one, other)))[run[long:] == run[:-long]]
    return len(changes) >= 4 and bool(np.mean(changes**2) < min(0.3, len(changes) / 200) * np.var(shares))


def _noise(values: Floats) -> float:
    """The standard deviation of what changes from one sample to the next. Edges are too few to count."""
    at = np.linspace(1, len(values) - 2, min(len(values) - 2, NOISE_PROBES)).astype(np.intp)
    bends = values[at - 1] - 2 * values[at] + values[at + 1]
    return float(np.median(np.abs(bends))) / (0.6745 * math.sqrt(6))


def _smoothed(waveform: _Waveform, width_samples: int) -> _Waveform:
    """A centred moving mean, less the samples for which it would reach out of their run."""
    times_s, values, run = waveform
    reach = max(width_samples // 2, 1)
    sums = np.concatenate(([0], np.cumsum(values)))
    means = (sums[2 * reach + 1 :] - sums[: -2 * reach - 1]) / (2 * reach + 1)
    is_within = run[2 * reach :] == run[: -2 * reach]
    return _Waveform(times_s[reach:-reach][is_within], means[is_within], run[reach:-reach][is_within])


class _Periods(NamedTuple):
    """So many periods, by their mean length and their mean time above half way."""

    number: int
    length_s: float
    high_s: float
    may_be_regular: bool = True


class _Block(NamedTuple):
    """What LongTiming keeps of one block."""

    swing: float
    rises: int
    rise_s: float
    edges: _Crossings | _Periods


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
        reading = _read_waveform(times_s, values, run)
        if reading is None:
            return
        edges: _Crossings | _Periods = reading.crossings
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
        slow = _read_waveform(times_s, values, run)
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
    found, kept = list[_Periods](), list[_Crossings]()
    for block in blocks:
        if isinstance(block.edges, _Periods):
            found += [*_joined_periods(kept), block.edges]
            kept = []
        else:
            kept.append(block.edges)
    return [periods for periods in found + _joined_periods(kept) if periods.number]


def _joined_periods(parts: list[_Crossings]) -> list[_Periods]:
    if not parts:
        return []
    _, periods_s, highs_s = _Crossings(*(np.concatenate(each) for each in zip(*parts, strict=True))).periods()
    return [_Periods(1, *each) for each in zip(periods_s.tolist(), highs_s.tolist(), strict=True)]


def _frequency_and_duty(periods: list[_Periods]) -> tuple[float, float]:
    if not periods:
        return math.nan, math.nan
    numbers, lengths_s, highs_s, may_be_regular = np.array(sorted(periods, key=lambda each: each.length_s)).T
    median_s = lengths_s[np.cumsum(numbers).searchsorted(numbers.sum() / 2)]
    regular = numbers * may_be_regular * _are_regular(lengths_s, median_s)
    if regular.sum() < REGULAR_SHARE * numbers.sum():
        return math.nan, float(numbers @ highs_s / (numbers @ lengths_s))
    return float(regular.sum() / (regular @ lengths_s)), float(regular @ highs_s / (regular @ lengths_s))
