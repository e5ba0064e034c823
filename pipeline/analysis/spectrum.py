"""The amplitude spectrum of raw samples, by Welch's method.

The samples are cut into overlapping segments, none of which spans a gap or an invalid sample. Each segment is
windowed and transformed, and their powers are averaged. `spectrum_of` takes a few segments from the newest
samples, and `SpectrumAccumulator` covers any number of samples.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.samples import Floats, calibrated, finite_samples
from pipeline.protocol.results import Trace, joined_values
from pipeline.protocol.settings import Calibration
from pipeline.quantities import duration_text
from pipeline.wire.frames import unix_nanoseconds

WindowFunction = Literal["hann", "hamming", "blackman-harris", "flat-top", "rectangular"]

MAX_AVERAGES = 1024
MAX_LIVE_SAMPLES = 2**20
MAX_SEGMENT_SAMPLES = 2**16
MIN_SEGMENT_SAMPLES = 16
MIN_AVERAGED_SEGMENT_SAMPLES = 64
"""Fewer averages are made rather than shorter segments than this."""
NEARLY_ALL_SHARE = 0.9
BURST_RATIO = 2.5
"""A run ends in a burst if a step there is this many times the largest further in. Noise stays below it."""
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

_LENGTHS: list[int] = sorted(
    length
    for length in (2**a * 3**b * 5**c for a in range(1, 17) for b in range(10) for c in range(7))
    if MIN_SEGMENT_SAMPLES <= length <= MAX_SEGMENT_SAMPLES
)
"""Even, and quick to transform."""
_COSINE_TERMS: dict[WindowFunction, tuple[float, ...]] = {
    "rectangular": (1.0,),
    "hann": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman-harris": (0.35875, -0.48829, 0.14128, -0.01168),
    "flat-top": (0.21557895, -0.41663158, 0.277263158, -0.083578947, 0.006947368),
}
_NARROW_WINDOWS = "blackman-harris", "flat-top"
"""They are near 0 a quarter of the way in, so segments that overlap by only half miss a burst there."""


@dataclass(frozen=True)
class SpectrumSettings:
    """What the user chooses."""

    window: WindowFunction = "hann"
    averages: int = 4


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Where the samples give none, the arrays are empty and the note says why."""

    frequencies_hz: Floats = field(default_factory=lambda: np.empty(0))
    amplitudes: Floats = field(default_factory=lambda: np.empty(0))
    """Peak, in the calibrated unit. The first is the size of the DC level."""
    resolution_hz: float = 0.0
    """From one bin to the next."""
    averages: int = 0
    note: str = ""
    coverage: str = ""
    """Such as `newest 164 ms` or `reading, 5 %`; empty if it is of nearly all the range's samples."""
    is_uneven: bool = False
    """Whether the samples were unevenly spaced, which raises the floor."""
    share_done: float = 1.0
    """Below 1 while more of the range is still to be read."""


def newest_samples_needed(settings: SpectrumSettings) -> int:
    """For `spectrum_of`. It is twice what the segments cover, so that a gap need not shorten them."""
    return min(MAX_SEGMENT_SAMPLES * (_averages(settings) + 1), MAX_LIVE_SAMPLES)


def spectrum_of(
    trace: Trace,
    count: int,
    calibration: Calibration | None,
    settings: SpectrumSettings,
    *,
    has_expired: bool = False,
) -> Spectrum:
    """From the newest segments of `trace`, which has the newest raw samples of a range of `count`.

    `has_expired` says that the trace would have been longer, had raw samples not expired.
    """
    averages = _averages(settings)
    time_ns, values, run = finite_samples(replace(trace, values=calibrated(trace.values, calibration)))
    length, starts = _segments(run, averages)
    starts, mean = starts[-averages:], _PowerMean(_COSINE_TERMS[settings.window])
    if len(starts):
        # The rate may have changed within the range, and it is the newest that a live view is about.
        spans_ns = time_ns[starts + length - 1] - time_ns[starts]
        slack_ns = UNEVEN_SHARE * spans_ns[-1] + 2 * _time_precision_ns(time_ns)
        starts = starts[np.abs(spans_ns - spans_ns[-1]) <= slack_ns]
        mean.add(time_ns, values, starts, length)
    if not mean.segments:
        return _nothing(count, has_expired=has_expired, has_segments=len(starts) > 0)

    used = length + int(np.minimum(np.diff(starts), length).sum())
    nearly_all, is_broken, extent = NEARLY_ALL_SHARE * count, run[0] != run[-1], ""
    if is_broken:
        extent = f"From {used:,} of {count:,} samples, between gaps or invalid samples."
    elif used < nearly_all:
        extent = f"From the newest {used:,} of {count:,} samples."
    # Times say how far back the segments reach only if they are all of one run.
    newest_ns, first_ns = trace.time_ns[trace.seams[-1].samples if trace.seams else 0 :], time_ns[starts[0]]
    is_newest = not trace.seams or len(time_ns) - starts[0] <= len(newest_ns)
    coverage = _share_text(used, count)
    if is_newest and len(newest_ns) - newest_ns.searchsorted(first_ns) < nearly_all:
        step_ns = 1e9 / (mean.resolution_hz * length)
        coverage = f"newest {duration_text(round(int(newest_ns[-1] - first_ns) + step_ns))}"
    return _result(mean, extent, coverage, has_expired=has_expired)


class SpectrumAccumulator:
    """The spectrum of all the `count` samples of a range, which it takes in order and does not keep."""

    def __init__(self, count: int, calibration: Calibration | None, settings: SpectrumSettings) -> None:
        self._count = count
        self._calibration, self._mean = calibration, _PowerMean(_COSINE_TERMS[settings.window])
        self._length = _segment_length(np.array([self._count]), _averages(settings))
        self._overlaps = 4 if settings.window in _NARROW_WINDOWS else 2
        self._unfinished: Trace | None = None
        """The last samples read, from the start of a segment that more may follow."""
        self._is_mid_run = False
        """Whether segments of their run came before those samples."""
        self._is_tapered = settings.window != "rectangular"
        self._used = 0

    def so_far(self, share_done: float) -> Spectrum:
        """While more samples are to come."""
        progress = f"reading, {int(100 * share_done)} %"
        found = _result(self._mean, "", progress) if self._mean.segments else Spectrum(note=progress)
        return replace(found, share_done=min(share_done, 0.999))

    def result(self, *, has_expired: bool = False) -> Spectrum:
        if not self._mean.segments:
            return _nothing(self._count, has_expired=has_expired, has_segments=self._used > 0)
        extent = f"From {self._used:,} of {self._count:,} samples." if self._used < self._count else ""
        return _result(self._mean, extent, _share_text(self._used, self._count), has_expired=has_expired)

    def add(self, trace: Trace, *, ends_run: bool) -> None:
        """Take the next samples. Unless `ends_run`, a segment may go on into those that follow."""
        time_ns, values = trace.time_ns, calibrated(trace.values, self._calibration)
        if self._unfinished:
            time_ns = np.concatenate([self._unfinished.time_ns, time_ns])
            values = joined_values([self._unfinished.values, values])
        may_go_on = not ends_run and len(values) > 0 and bool(np.isfinite(values[-1]))
        time_ns, values, run = finite_samples(Trace(time_ns, values, trace.gaps))
        ends, sizes = _ends_and_sizes(run)
        firsts, self._unfinished = ends - sizes, None
        begun, self._is_mid_run = int(self._is_mid_run), False
        # The starts of runs, where a burst may lie. That of a run which had begun before is not here.
        heads = firsts[begun:][sizes[begun:] >= self._length]
        if may_go_on:
            # The last run may go on. A segment of it is taken only once a whole one lies beyond it.
            hop = self._length // self._overlaps
            ready = max(int(sizes[-1]) - self._length, 0) // hop
            kept = slice(firsts[-1] + ready * hop, None)
            self._mean.add(time_ns, values, firsts[-1] + hop * np.arange(ready), self._length)
            self._used += ready * hop
            self._is_mid_run = ready > 0 or begun == len(firsts)
            heads = heads if ready else heads[heads < firsts[-1]]
            self._unfinished, firsts, sizes = Trace(time_ns[kept], values[kept]), firsts[:-1], sizes[:-1]
        self._add_bursts(time_ns, values, heads, inwards=1)
        self._add_bursts(time_ns, values, (firsts + sizes - 1)[sizes >= self._length], inwards=-1)
        self._add_runs(time_ns, values, firsts, sizes)

    def _add_runs(
        self,
        time_ns: NDArray[np.int64],
        values: NDArray[Any],
        firsts: NDArray[np.intp],
        sizes: NDArray[np.intp],
    ) -> None:
        """Add segments that cover runs which have ended, from their first sample to their last."""
        firsts, sizes = firsts[sizes >= MIN_SEGMENT_SAMPLES], sizes[sizes >= MIN_SEGMENT_SAMPLES]
        self._used += int(sizes.sum())
        # A run that is too short for the usual segments has shorter ones of its own.
        lengths = np.where(sizes >= self._length, self._length, 2 ** np.log2(sizes).astype(np.intp))
        for length in np.unique(lengths).tolist():
            starts = _covering(firsts[lengths == length], sizes[lengths == length], length, self._overlaps)
            self._mean.add(time_ns, values, starts, length)

    def _add_bursts(
        self, time_ns: NDArray[np.int64], values: NDArray[Any], ends: NDArray[np.intp], inwards: int
    ) -> None:
        """Add segments that reach past those `ends` of runs where the window would fade a burst.

        The signal is taken to rest beyond the end. That cut leaks, so a steady signal gets no such segments.
        """
        length, hop = self._length, self._length // self._overlaps
        if not self._is_tapered or length < MIN_AVERAGED_SEGMENT_SAMPLES:
            return
        places = ends[:, None] + inwards * np.arange(length)
        steps = np.abs(np.diff(np.multiply(values[places], 0.5, dtype=np.float64)))
        has_burst = steps[:, : length // 3].max(axis=1) / BURST_RATIO > steps[:, length // 3 :].max(axis=1)
        for own in places[has_burst]:
            step_ns = (time_ns[own[-1]] - time_ns[own[0]]) / (length - 1)
            beyond_ns = time_ns[own[0]] + np.rint(np.arange(hop - length, 0) * step_ns).astype(np.int64)
            rest = np.full(length - hop, np.sort(values[own])[length // 2])
            padded_ns, padded = np.r_[beyond_ns, time_ns[own[:-hop]]], np.r_[rest, values[own[:-hop]]]
            starts = hop * np.arange(self._overlaps - 1)
            self._mean.add(padded_ns[::inwards], padded[::inwards], starts, length)


def _averages(settings: SpectrumSettings) -> int:
    return min(max(settings.averages, 1), MAX_AVERAGES)


def _result(mean: _PowerMean, extent: str, coverage: str, *, has_expired: bool = False) -> Spectrum:
    notes = (
        "Raw samples have expired in part." * has_expired,
        "The samples are unevenly spaced, and each is taken at its own time." * mean.is_uneven,
        extent,
    )
    note = " ".join(filter(None, notes))
    return Spectrum(*mean.result(), mean.resolution_hz, mean.segments, note, coverage, mean.is_uneven)


def _nothing(count: int, *, has_expired: bool, has_segments: bool) -> Spectrum:
    if has_segments:
        return Spectrum(note="The samples all have the same time.")
    if has_expired:
        return Spectrum(note="Raw samples have expired.")
    if not count:
        return Spectrum(note="No samples in this range.")
    return Spectrum(note=f"A spectrum needs {MIN_SEGMENT_SAMPLES} valid samples in a row.")


def _share_text(used: int, count: int) -> str:
    if used >= NEARLY_ALL_SHARE * count:
        return ""
    return f"{round(100 * used / count) or 'under 1'} % of the view"


def _ends_and_sizes(run: NDArray[np.int32]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    ends = np.append(np.flatnonzero(np.diff(run)) + 1, len(run))
    return ends, np.diff(ends, prepend=0)


def _covering(
    firsts: NDArray[np.intp], sizes: NDArray[np.intp], length: int, overlaps: int
) -> NDArray[np.intp]:
    """Where segments start that reach from each run's first sample to its last, at even distances."""
    hops = -((length - sizes) // (length // overlaps))
    numbers = np.arange((hops + 1).sum()) - np.repeat(np.cumsum(hops + 1) - hops - 1, hops + 1)
    offsets = numbers * np.repeat(sizes - length, hops + 1) // np.repeat(np.maximum(hops, 1), hops + 1)
    return np.asarray(np.repeat(firsts, hops + 1) + offsets)


def _half_overlapping(sizes: NDArray[np.intp], length: int) -> NDArray[np.intp]:
    """How many segments each run holds."""
    return np.asarray(np.maximum(sizes // (length // 2) - 1, 0), np.intp)


def _segment_length(sizes: NDArray[np.intp], averages: int) -> int:
    """The greatest length of which runs of these sizes hold `averages` segments."""

    def longest(count: int) -> int:
        fitting = bisect_left(
            _LENGTHS, True, key=lambda each: bool(_half_overlapping(sizes, each).sum() < count)
        )
        return _LENGTHS[max(fitting - 1, 0)]

    return max(longest(averages), min(longest(1), MIN_AVERAGED_SEGMENT_SAMPLES))


def _segments(run: NDArray[np.int32], averages: int) -> tuple[int, NDArray[np.intp]]:
    """The segments' length, and where each starts, in order. A run's last segment ends where the run does."""
    ends, sizes = _ends_and_sizes(run)
    ends, sizes = ends[sizes >= MIN_SEGMENT_SAMPLES], sizes[sizes >= MIN_SEGMENT_SAMPLES]
    length = _segment_length(sizes, averages)
    held = _half_overlapping(sizes, length)
    later_in_run = np.repeat(np.cumsum(held), held) - np.arange(held.sum()) - 1
    return length, np.repeat(ends, held) - length - later_in_run * (length // 2)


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


class _PowerMean:
    """The mean power of segments of any lengths and rates. Each weighs as much as the time that it spans."""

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
        slack, steps = UNEVEN_SHARE + _time_precision_ns(time_ns[-1]) / step_ns, np.diff(places)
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


def _time_precision_ns(time_ns: NDArray[np.int64]) -> int:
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
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), window[0] * places[:, -1:] / 2)
    return weights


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
