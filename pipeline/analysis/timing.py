"""Frequency, rise time and duty, where a waveform has them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.edges import (
    Edges,
    Floats,
    base_and_top,
    find_edges,
    is_smooth,
    middle_times,
    peaks_between_samples,
    rise_times,
)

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


class Timing(NamedTuple):
    frequency_hz: float = math.nan
    rise_s: float = math.nan
    duty: float = math.nan


class _Waveform(NamedTuple):
    times_s: Floats
    values: Floats
    run: NDArray[np.int32]


class Crossings(NamedTuple):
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


class Reading(NamedTuple):
    """A waveform's timing, with what it was found from."""

    timing: Timing
    periods: int
    """The regular ones, from rise to rise and from fall to fall."""
    swing: float
    rises: int
    crossings: Crossings


def timing(time_ns: NDArray[np.int64], values: Floats, run: NDArray[np.int32]) -> Timing:
    """Of finite values between -1 and 1 or so. Nothing is measured from one `run` into the next."""
    reading = read_waveform((time_ns - time_ns[:1]) / 1e9, values, run)
    return reading.timing if reading else Timing()


def read_waveform(times_s: Floats, values: Floats, run: NDArray[np.int32]) -> Reading | None:
    """As `timing`. None if it has no edges."""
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


def _read(waveform: _Waveform) -> Reading | None:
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


def _read_between(waveform: _Waveform, base: float, top: float) -> Reading | None:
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
    crossings = Crossings(middle_times(waveform.times_s, shares, edges), edges.is_rising, edges.run)
    opening, periods_s, highs_s = crossings.periods()
    is_regular = are_regular(periods_s, float(np.median(periods_s)) if len(periods_s) else 0.0)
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
    return Reading(found, regular if is_periodic else 0, top - base, len(rises_s), crossings)


def are_regular(periods_s: Floats, usual_s: float) -> NDArray[np.bool_]:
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
