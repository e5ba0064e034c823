"""A signal's measurements over a range, and its value at a cursor. All come from raw samples."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.long_timing import LongTiming
from pipeline.analysis.timing import Timing, timing
from pipeline.client.calibrate import calibrated
from pipeline.client.hub import Hub
from pipeline.client.paging import Pager
from pipeline.client.samples import Newest, finite_runs, newest_samples, unbroken
from pipeline.protocol.results import Measurement, Trace, joined_values
from pipeline.protocol.settings import Calibration

BLOCK_SAMPLES = 1_000_000
STEP_READS = 64
"""After so many queries the progress is shown, and the view may move on."""
MIN_VARIANCE_SHARE = 1e-9
"""Of the mean square. A smaller variance is lost in the rounding of the hub's sums."""
CURSOR_POINTS = 4096
CURSOR_REACHES_NS = tuple(1000 * 256**step for step in range(6))
"""Each holds a few hundred samples at most, if the one before held none."""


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


def statistics(
    hub: Hub,
    key: str,
    start_ns: int,
    stop_ns: int,
    calibration: Calibration | None,
    most_samples: int = BLOCK_SAMPLES,
) -> Statistics:
    """What needs raw samples is taken from the newest `most_samples` of them."""
    return _of_newest(newest_samples(hub, key, start_ns, stop_ns, most_samples), calibration)


class WholeStatistics:
    """For a view that has stopped: of every raw sample in it, read a block at a time in bounded memory."""

    def __init__(
        self,
        hub: Hub,
        key: str,
        start_ns: int,
        stop_ns: int,
        calibration: Calibration | None,
        block_samples: int = BLOCK_SAMPLES,
    ) -> None:
        range_ns = int(start_ns), int(stop_ns)
        newest = newest_samples(hub, key, *range_ns, block_samples)
        self._first, self._measured = _of_newest(newest, calibration), newest.measured
        self._calibration, self._block_samples = calibration, block_samples
        has_more = len(newest.trace) < newest.measured.count and not newest.has_expired
        runs = hub.runs(key) if has_more and self._first.peak_to_peak > 0 else []
        self._pagers = deque(Pager(hub, key, run, *range_ns) for run in runs if run.meets(*range_ns))
        self._runs, self._timing = len(self._pagers), LongTiming(self._measured.count // block_samples + 1)
        if has_more and not runs:  # A constant has nothing more to show.
            self._first = replace(self._first, note="")
        self._unread = Trace(newest.trace.time_ns[:0].copy(), newest.trace.values[:0].copy())
        """What is not in a block yet, after the last sample of the block before."""
        self._repeated = self._run = self._count = 0
        self._origin: tuple[int, np.longdouble] | None = None
        self._unit = np.longdouble(self._measured.maximum) - np.longdouble(self._measured.minimum)
        self._moments: list[tuple[int, float, float]] = []
        """Each block's count, mean and variance."""

    @property
    def is_done(self) -> bool:
        return not self._pagers

    def advance(self) -> Statistics:
        """Read on. Until `is_done`, the figures that need raw samples are those of the newest."""
        if not self._runs:
            return self._first
        pager, pieces, samples = self._pagers[0], [self._unread], len(self._unread)
        while not pager.is_done and samples < self._block_samples and len(pieces) <= STEP_READS:
            pieces.append(pager.read())
            samples += len(pieces[-1])
        self._unread = Trace(
            np.concatenate([piece.time_ns for piece in pieces]),
            joined_values([piece.values for piece in pieces]),
            tuple(gap for piece in pieces for gap in piece.gaps),
        )
        if pager.is_done or samples >= self._block_samples:
            self._take_block(is_last=pager.is_done)
        if pager.is_done:
            self._pagers.popleft()
        if self.is_done:
            return self._result()
        share = (self._runs - len(self._pagers) + self._pagers[0].share_done) / self._runs
        return replace(self._first, note=f"{self._first.note} Reading the rest, {int(100 * share)} %.")

    def _take_block(self, *, is_last: bool) -> None:
        block = self._unread
        time_ns, values, run = finite_runs(block.time_ns, block.values, block.gaps)
        if len(values):
            # From one of the values, so that a small ripple keeps its digits on any offset.
            self._origin = self._origin or (int(time_ns[0]), np.longdouble(_middle(values)))
            shares = ((values.astype(np.longdouble) - self._origin[1]) / self._unit).astype(np.float64)
            self._moments.append((len(shares), float(shares.mean()), float(shares.var())))
            sign = -1 if self._calibration and self._calibration.scale < 0 else 1
            self._timing.add((time_ns - self._origin[0]) / 1e9, sign * shares, run + self._run)
            self._run += int(run[-1])
        self._count += len(block) - self._repeated
        # The last sample shows whether a gap or an invalid sample parts this block from the next.
        kept = slice(len(block) - (not is_last), None)
        self._unread = Trace(block.time_ns[kept].copy(), block.values[kept].copy())
        self._repeated, self._run = len(self._unread), self._run + is_last

    def _result(self) -> Statistics:
        if not self._moments:  # They have all expired since the first figures.
            return self._first
        deviation = _deviation_from_sums(self._measured)
        is_sampled = math.isnan(deviation)
        if is_sampled:
            counts, means, variances = np.array(self._moments).T
            spreads = variances + (means - np.average(means, weights=counts)) ** 2
            deviation = float(math.sqrt(np.average(spreads, weights=counts)) * self._unit)
        count = self._measured.count
        note = _note(self._count, count, has_expired=self._count < count, has_deviation=is_sampled)
        return _calibrated(self._measured, deviation, self._timing.result(), self._calibration, note)


def _of_newest(newest: Newest, calibration: Calibration | None) -> Statistics:
    trace, measured, has_expired = newest
    if measured.count == measured.invalid:
        note = _note(len(trace), measured.count, has_expired=has_expired, has_deviation=False)
        return Statistics(measured.count, measured.invalid, note=note)
    runs = unbroken(trace)
    centred, reach = _centred(runs.values)

    is_whole = len(trace) >= measured.count
    deviation = math.nan if is_whole else _deviation_from_sums(measured)
    is_sampled = math.isnan(deviation)
    if is_sampled and len(centred):
        deviation = float(centred.std()) * reach
    found = timing(runs.time_ns, -centred if calibration and calibration.scale < 0 else centred, runs.run)
    note = _note(len(trace), measured.count, has_expired=has_expired, has_deviation=is_sampled)
    return _calibrated(measured, deviation, found, calibration, note)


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
    frequency_hz, rise_s, duty = found
    return Statistics(
        count=measured.count,
        invalid=measured.invalid,
        minimum=low,
        maximum=high,
        peak_to_peak=peak_to_peak,
        mean=mean,
        rms=rms,
        deviation=deviation,
        frequency_hz=frequency_hz,
        rise_s=rise_s,
        duty=duty,
        note=note,
    )


def value_at(hub: Hub, key: str, time_ns: int, calibration: Calibration | None) -> float | int:
    """The nearest raw sample, of the newest run that has one.

    NaN in a gap, outside the data, and where raw samples have expired.
    """
    time_ns = int(time_ns)
    for run in reversed(hub.runs(key)):
        sample = _sample_at(hub, key + run.suffix, time_ns) if run.meets(time_ns, time_ns) else None
        if sample is not None:
            value: float | int = calibrated(sample, calibration).item()
            if isinstance(value, np.longdouble):
                return int(value) if value.is_integer() else float(value)
            return value
    return math.nan


def _sample_at(hub: Hub, key: str, time_ns: int) -> NDArray[Any] | None:
    for reach_ns in CURSOR_REACHES_NS:
        range_ns = time_ns - reach_ns, time_ns + reach_ns
        # An envelope is the raw samples if they fit, and small if they do not.
        trace = hub.envelope(key, *range_ns, CURSOR_POINTS)
        if trace.resolution_ns:
            if hub.measure(key, *range_ns).count > CURSOR_POINTS:
                break
            trace = hub.read(key, *range_ns)
        if any(gap.start_ns < time_ns < gap.stop_ns for gap in trace.gaps):
            break
        if len(trace) and trace.time_ns[0] <= time_ns <= trace.time_ns[-1]:
            nearest = int(np.argmin(np.abs(trace.time_ns - time_ns)))
            return trace.values[nearest : nearest + 1]
    return None


def _middle(values: NDArray[Any]) -> Any:
    """Of three values, since one may be a glitch."""
    return np.sort(values[[0, len(values) // 2, -1]])[1]


def _centred(values: NDArray[Any]) -> tuple[NDArray[np.float64], float]:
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
