"""The mean power spectrum of any number of windowed segments, in bounded memory."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.edges import Floats
from pipeline.wire.frames import unix_nanoseconds

UNEVEN_SHARE = 0.05
"""Of the step between samples."""
DRIFT_SHARE = 1e-3
"""Of a segment's span. A clock that is being slewed differs from itself by less."""
ALIKE_RATIO = 1.25
"""Segments whose mean steps are within this factor share their bins."""
FLOAT_SECONDS_STEP_NS = 239
SERIES_TERMS = 9
"""Of the series that moves a sample off the even grid. The next would add under 0.02 %."""
BATCH_SAMPLES = 2**19


@dataclass
class _Mean:
    """Of the segments that have one length, and about one rate."""

    length: int
    step_ns: float
    amplitudes: Floats
    segments: int = 0

    @property
    def frequencies_hz(self) -> Floats:
        return np.arange(len(self.amplitudes), dtype=np.float64) * (1e9 / (self.step_ns * self.length))

    def add(self, amplitudes: Floats, segments: int) -> None:
        self.segments += segments
        share = segments / self.segments
        self.amplitudes = np.hypot(self.amplitudes * math.sqrt(1 - share), amplitudes * math.sqrt(share))


class PowerMean:
    """Takes segments of any lengths and rates, and weighs each by the time that it spans."""

    def __init__(self, window: tuple[float, ...]) -> None:
        """`window` has the terms of a sum of cosines."""
        self._window = window
        self._means: list[_Mean] = []
        self.is_uneven = False

    @property
    def segments(self) -> int:
        return sum(mean.segments for mean in self._means)

    @property
    def resolution_hz(self) -> float:
        """That of the segments which weigh most."""
        return float(max(self._means, key=_span_ns).frequencies_hz[1])

    def add(
        self, time_ns: NDArray[np.int64], values: NDArray[Any], starts: NDArray[np.intp], length: int
    ) -> None:
        """Segments whose samples all have one time are passed over."""
        steps_ns = (time_ns[starts + length - 1] - time_ns[starts]) / (length - 1)
        starts, steps_ns = starts[steps_ns > 0], steps_ns[steps_ns > 0]
        while len(starts):
            mean = self._mean_for(length, steps_ns)
            is_alike = _are_alike(steps_ns, mean.step_ns)
            own = starts[is_alike]
            for batch in np.array_split(own, min(len(own) * length // BATCH_SAMPLES + 1, len(own))):
                places = batch[:, None] + np.arange(length)
                mean.add(self._amplitudes(time_ns[places], values[places], mean.step_ns), len(batch))
            starts, steps_ns = starts[~is_alike], steps_ns[~is_alike]

    def result(self) -> tuple[Floats, Floats]:
        """Frequencies and peak amplitudes, in the finest bins that there are for each frequency."""
        first, *others = sorted(self._means, key=lambda mean: mean.frequencies_hz[1])
        frequencies_hz = first.frequencies_hz
        for mean in others:
            own_hz = mean.frequencies_hz
            frequencies_hz = np.r_[frequencies_hz, own_hz[own_hz > frequencies_hz[-1] + own_hz[1] / 2]]
        amplitudes, total_ns = np.zeros(len(frequencies_hz)), sum(map(_span_ns, self._means))
        for mean in self._means:
            # The DC level is no part of the next bin, so it must not be interpolated towards it.
            own = np.interp(frequencies_hz, mean.frequencies_hz[1:], mean.amplitudes[1:], right=0)
            own[0] = mean.amplitudes[0]
            amplitudes = np.hypot(amplitudes, own * math.sqrt(_span_ns(mean) / total_ns))
        return frequencies_hz, amplitudes

    def _mean_for(self, length: int, steps_ns: Floats) -> _Mean:
        """One that suits the first of these steps."""
        for mean in self._means:
            if mean.length == length and _are_alike(steps_ns[:1], mean.step_ns)[0]:
                return mean
        step_ns = float(steps_ns[np.abs(steps_ns / steps_ns[0] - 1) <= DRIFT_SHARE].mean())
        self._means.append(_Mean(length, step_ns, np.zeros(length // 2 + 1)))
        return self._means[-1]

    def _amplitudes(self, time_ns: NDArray[np.int64], values: NDArray[Any], step_ns: float) -> Floats:
        """From a row for each segment."""
        length, places = values.shape[1], (time_ns - time_ns[:, :1]) / step_ns
        slack, steps = UNEVEN_SHARE + time_precision_ns(time_ns[-1]) / step_ns, np.diff(places)
        is_uneven = bool(np.any(np.abs(steps - places[:, -1:] / (length - 1)) > slack))
        is_on_grid = (
            not is_uneven and np.abs(places - np.arange(length)).max() <= slack + DRIFT_SHARE * length
        )
        self.is_uneven |= is_uneven
        weights = _even_weights(self._window, length) if is_on_grid else _weights(self._window, places)
        segments, origin, unit = _scaled(values)
        # The level is taken out and put back in the first bin, or the window would smear it over others.
        levels = np.einsum("ij,ij->i", segments, np.broadcast_to(weights, segments.shape))
        segments -= levels[:, None]
        segments *= weights
        bins = np.fft.rfft(segments) if is_on_grid else _transform_at(places, segments)
        amplitudes: Floats = np.sqrt(np.mean(bins.real**2 + bins.imag**2, axis=0))
        amplitudes[1:-1] *= 2
        with np.errstate(over="ignore"):
            amplitudes *= unit
            amplitudes[0] = np.hypot.reduce(np.abs(levels * unit + origin) / math.sqrt(len(levels)))
        return amplitudes


def time_precision_ns(time_ns: NDArray[np.int64]) -> int:
    """StreamHub's own protocol has float64 seconds, whose rounding is no fault of the samples."""
    seconds, rest_ns = np.divmod(time_ns[-64:], 10**9)
    is_rounded = np.array_equal(unix_nanoseconds(seconds + rest_ns / 1e9), time_ns[-64:])
    return FLOAT_SECONDS_STEP_NS if is_rounded else 1


def _span_ns(mean: _Mean) -> float:
    return mean.segments * mean.length * mean.step_ns


def _are_alike(steps_ns: Floats, step_ns: float) -> NDArray[np.bool_]:
    return (steps_ns < step_ns * ALIKE_RATIO) & (steps_ns > step_ns / ALIKE_RATIO)


def _scaled(values: NDArray[Any]) -> tuple[Floats, float, float]:
    """The values less an origin, in a unit; and those two. No power then overflows, and no u64 is rounded."""
    origin = 0.0
    if values.dtype.itemsize >= 8 and values.dtype != np.float64:
        lowest = values.min()
        origin, values = float(lowest), values - lowest
        values = values.view(np.uint64) if values.dtype == np.int64 else values
    segments = values.astype(np.float64)
    unit = max(float(segments.max()), -float(segments.min())) or 1.0
    segments /= unit
    return segments, origin, unit


def _window_at(window: tuple[float, ...], shares: Floats) -> Floats:
    return np.asarray(sum(term * np.cos(2 * np.pi * k * shares) for k, term in enumerate(window)))


@lru_cache(maxsize=16)
def _even_weights(window: tuple[float, ...], length: int) -> Floats:
    weights = _window_at(window, np.arange(length) / length)
    return np.asarray(weights / weights.sum())


def _weights(window: tuple[float, ...], places: Floats) -> Floats:
    """Each sample stands for the time half way to its neighbours."""
    length = places.shape[1]
    weights = _window_at(window, places / places[:, -1:] * ((length - 1) / length))
    weights *= np.gradient(places, axis=1)
    return np.asarray(
        weights / np.maximum(weights.sum(axis=1, keepdims=True), window[0] * places[:, -1:] / 2)
    )


def _transform_at(places: Floats, segments: Floats) -> NDArray[np.complex128]:
    """The Fourier transform of samples that lie between the points of the even grid.

    Each is put on the nearest point, and the phase of the rest of the way is expanded as a power series.
    """
    rows, length = segments.shape
    nearest = np.rint(places)
    cells = (nearest.astype(np.intp) % length + length * np.arange(rows)[:, None]).ravel()
    rests, terms = (places - nearest).ravel(), segments.ravel().copy()
    shares = np.arange(length // 2 + 1) / length
    bins, factors = np.zeros((rows, len(shares)), np.complex128), np.ones(len(shares), np.complex128)
    for power in range(1, SERIES_TERMS + 1):
        bins += factors * np.fft.rfft(np.bincount(cells, terms, rows * length).reshape(rows, length))
        factors *= -2j * np.pi * shares / power
        terms *= rests
    # Above half of a slower segment's own rate there are only images.
    bins[shares * places[:, -1:] / (length - 1) > 0.5 * (1 + UNEVEN_SHARE)] = 0
    return bins
