"""An oscilloscope's measurements of one signal over a range.

The extremes, the mean and the RMS come from the hub's summaries (a `Measurement`), so they always cover the
whole range. Frequency, rise time and duty need raw samples, as the deviation of a small ripple does. A note
says so when those were fewer than the range has.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.samples import Floats, finite_samples
from pipeline.analysis.timing import LongTiming, Timing, timing
from pipeline.protocol.results import Measurement, Trace, joined_values
from pipeline.protocol.settings import Calibration

MIN_VARIANCE_SHARE = 1e-9
"""Of the mean square. A smaller variance is lost in the rounding of the hub's sums."""


@dataclass(frozen=True)
class Statistics:
    """Of calibrated values. A figure that does not exist is NaN."""

    count: int = 0
    """All samples, the invalid ones included."""
    invalid: int = 0
    minimum: float | int = math.nan
    maximum: float | int = math.nan
    peak_to_peak: float | int = math.nan
    mean: float = math.nan
    rms: float = math.nan
    deviation: float = math.nan
    frequency_hz: float = math.nan
    rise_s: float = math.nan
    duty: float = math.nan
    """From 0 to 1."""
    note: str = ""
    is_refused: bool = False
    """Whether the hub would not measure so much. The note has its reason."""


def statistics_of(
    trace: Trace, measured: Measurement, calibration: Calibration | None = None, *, has_expired: bool = False
) -> Statistics:
    """`measured` is of a whole range, and `trace` has the newest raw samples of that range.

    `has_expired` says that the trace would have been longer, had raw samples not expired.
    """
    if measured.count == measured.invalid:
        note = _note(len(trace), measured.count, has_expired=has_expired, has_deviation=False)
        return Statistics(measured.count, measured.invalid, note=note)
    finite = finite_samples(trace)
    centred, reach = _centred(finite.values)

    is_whole = len(trace) >= measured.count
    deviation = math.nan if is_whole else _deviation_from_sums(measured)
    is_sampled = math.isnan(deviation)
    if is_sampled and len(centred):
        deviation = float(centred.std()) * reach
    found = timing(finite.time_ns, -centred if calibration and calibration.scale < 0 else centred, finite.run)
    note = _note(len(trace), measured.count, has_expired=has_expired, has_deviation=is_sampled)
    return _calibrated(measured, deviation, found, calibration, note)


class StatisticsAccumulator:
    """The statistics of a range with any number of raw samples. It keeps about `block_samples` at a time.

    `measured` is of the same range, and its minimum and maximum must differ.
    """

    def __init__(self, measured: Measurement, calibration: Calibration | None, block_samples: int) -> None:
        self._measured, self._calibration, self._block_samples = measured, calibration, block_samples
        self._timing = LongTiming(measured.count // block_samples + 1)
        self._waiting: list[Trace] = []
        """What is not in a block yet, after a copy of the last sample of the block before."""
        self._repeated = self._run = self._count = 0
        self._origin: tuple[int, np.longdouble] | None = None
        self._unit = np.longdouble(measured.maximum) - np.longdouble(measured.minimum)
        self._moments: list[tuple[int, float, float]] = []
        """Each block's count, mean and variance."""

    def add(self, trace: Trace, *, ends_run: bool) -> bool:
        """Take the next samples. Returns whether they completed a block, which is when the work is done."""
        self._waiting.append(trace)
        if not ends_run and sum(map(len, self._waiting)) < self._block_samples:
            return False
        block = Trace(
            np.concatenate([each.time_ns for each in self._waiting]),
            joined_values([each.values for each in self._waiting]),
            tuple(gap for each in self._waiting for gap in each.gaps),
        )
        self._measure(block)
        self._count += len(block) - self._repeated
        # The last sample shows whether a gap or an invalid sample parts this block from the next.
        self._waiting = [] if ends_run else [Trace(block.time_ns[-1:].copy(), block.values[-1:].copy())]
        self._repeated = len(self._waiting)
        self._run += ends_run
        return True

    def _measure(self, block: Trace) -> None:
        time_ns, values, run = finite_samples(block)
        if not len(values):
            return
        # From one of the values, so that a small ripple keeps its digits on any offset.
        self._origin = self._origin or (int(time_ns[0]), np.longdouble(_middle(values)))
        shares = ((values.astype(np.longdouble) - self._origin[1]) / self._unit).astype(np.float64)
        self._moments.append((len(shares), float(shares.mean()), float(shares.var())))
        sign = -1 if self._calibration and self._calibration.scale < 0 else 1
        self._timing.add((time_ns - self._origin[0]) / 1e9, sign * shares, run + self._run)
        self._run += int(run[-1])

    def result(self) -> Statistics | None:
        """None if it was given no valid sample."""
        if not self._moments:
            return None
        deviation = _deviation_from_sums(self._measured)
        is_sampled = math.isnan(deviation)
        if is_sampled:
            counts, means, variances = np.array(self._moments).T
            spreads = variances + (means - np.average(means, weights=counts)) ** 2
            deviation = float(math.sqrt(np.average(spreads, weights=counts)) * self._unit)
        count = self._measured.count
        note = _note(self._count, count, has_expired=self._count < count, has_deviation=is_sampled)
        return _calibrated(self._measured, deviation, self._timing.result(), self._calibration, note)


def _calibrated(
    measured: Measurement, deviation: float, found: Timing, calibration: Calibration | None, note: str
) -> Statistics:
    scale, offset = (calibration.scale, calibration.offset) if calibration else (1.0, 0.0)
    deviation *= abs(scale)
    low, high, mean, rms = measured.minimum, measured.maximum, measured.mean, measured.rms
    peak_to_peak = high - low
    if (scale, offset) != (1, 0):
        low, high = sorted((low * scale + offset, high * scale + offset))
        peak_to_peak, mean, rms = peak_to_peak * abs(scale), mean * scale + offset, rms * abs(scale)
    if offset or not math.isfinite(rms):
        rms = abs(mean) if peak_to_peak < 1e-4 * abs(mean) else math.hypot(mean, deviation)
    return Statistics(
        count=measured.count,
        invalid=measured.invalid,
        minimum=low,
        maximum=high,
        peak_to_peak=peak_to_peak,
        mean=mean,
        rms=rms,
        deviation=deviation,
        frequency_hz=found.frequency_hz,
        rise_s=found.rise_s,
        duty=found.duty,
        note=note,
    )


def _middle(values: NDArray[Any]) -> Any:
    """Of three values, since one may be a glitch."""
    return np.sort(values[[0, len(values) // 2, -1]])[1]


def _centred(values: NDArray[Any]) -> tuple[Floats, float]:
    """The values less one of them, in a unit that brings them to about 1; and that unit.

    So a small ripple keeps its digits on any offset, and no square overflows.
    """
    if not len(values):
        return np.empty(0), 0.0
    middle = _middle(values)
    if values.dtype == np.longdouble:  # A range across a change of type, which has 64-bit integers in it.
        halves = ((values - middle) / 2).astype(np.float64)
    elif values.dtype.kind == "f":
        halves = np.multiply(values, 0.5, dtype=np.float64) - float(middle) / 2
    elif values.dtype.itemsize == 8 and int(values.max()) - int(values.min()) < 2**63:
        halves = (values - middle).view(np.int64) * 0.5
    else:
        halves = np.subtract(values, middle, dtype=np.float64) * 0.5
    reach = max(float(halves.max()), -float(halves.min()))
    if reach:
        halves /= reach
        halves *= 2
    return halves, reach


def _deviation_from_sums(measured: Measurement) -> float:
    if measured.minimum == measured.maximum:
        return 0.0
    if not 0 < measured.rms < math.inf:
        return math.nan
    # As shares of the RMS, whose square may be too large or too small for a float.
    mean_share = measured.mean / measured.rms
    variance_share = (1 - mean_share) * (1 + mean_share)
    return math.sqrt(variance_share) * measured.rms if variance_share > MIN_VARIANCE_SHARE else math.nan


def _note(held: int, count: int, *, has_expired: bool, has_deviation: bool) -> str:
    """`has_deviation` is whether the deviation is among the figures that needed raw samples."""
    figures = f"{'deviation, ' * has_deviation}frequency, rise time and duty"
    if has_expired and not held:
        return f"Raw samples have expired: no {figures.replace(' and ', ' or ')}."
    if has_expired:
        return f"Raw samples have expired in part: {figures} are from the {held:,} left."
    if held < count:
        return f"{figures.capitalize()} are from the newest {held:,} samples."
    return "" if count else "No samples in this range."
