"""A signal's measurements over a range, and its value at a cursor. All come from raw samples."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.bus.settings import Calibration
from pipeline.client.analysis.samples import Newest, newest_samples, unbroken
from pipeline.client.analysis.timing import timing
from pipeline.client.calibrate import calibrated
from pipeline.client.hub import Hub
from pipeline.store.results import Measurement

LEAST_VARIANCE_SHARE = 1e-9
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
    most_samples: int = 1_000_000,
) -> Statistics:
    """What needs raw samples is taken from the newest `most_samples` of them."""
    newest = newest_samples(hub, key, start_ns, stop_ns, most_samples)
    trace, measured = newest.trace, newest.measured
    if measured.count == measured.invalid:
        return Statistics(measured.count, measured.invalid, note=_note(newest, has_deviation=False))
    scale, offset = (calibration.scale, calibration.offset) if calibration else (1.0, 0.0)
    runs = unbroken(trace)
    centred, reach = _centred(runs.values)

    is_whole = len(trace) >= measured.count
    deviation = math.nan if is_whole else _deviation_from_sums(measured)
    is_sampled = math.isnan(deviation)
    if is_sampled and len(centred):
        deviation = float(centred.std()) * reach
    deviation *= abs(scale)

    low, high, mean, rms = measured.minimum, measured.maximum, measured.mean, measured.rms
    peak_to_peak = high - low
    if (scale, offset) != (1, 0):
        low, high = sorted((low * scale + offset, high * scale + offset))
        peak_to_peak, mean, rms = peak_to_peak * abs(scale), mean * scale + offset, rms * abs(scale)
    if offset or not math.isfinite(rms):
        rms = abs(mean) if peak_to_peak < 1e-4 * abs(mean) else math.hypot(mean, deviation)
    frequency_hz, rise_s, duty = timing(runs.time_ns, centred if scale > 0 else -centred, runs.run)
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
        note=_note(newest, has_deviation=is_sampled),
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


def _centred(values: NDArray[Any]) -> tuple[NDArray[np.float64], float]:
    """The values less one of them, in a unit that brings them to about 1; and that unit.

    So a small ripple keeps its digits on any offset, and no square overflows.
    """
    if not len(values):
        return np.empty(0), 0.0
    middle = np.sort(values[[0, len(values) // 2, -1]])[1]  # One of three may be a glitch.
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
    return math.sqrt(variance_share) * measured.rms if variance_share > LEAST_VARIANCE_SHARE else math.nan


def _note(newest: Newest, *, has_deviation: bool) -> str:
    """`has_deviation` is whether the deviation is among the figures that needed raw samples."""
    held, count = len(newest.trace), newest.measured.count
    figures = f"{'deviation, ' * has_deviation}frequency, rise time and duty"
    if newest.has_expired and not held:
        return f"Raw samples have expired: no {figures.replace(' and ', ' or ')}."
    if newest.has_expired:
        return f"Raw samples have expired in part: {figures} are from the {held:,} left."
    if held < count:
        return f"{figures.capitalize()} are from the newest {held:,} samples."
    return "" if count else "No samples in this range."
