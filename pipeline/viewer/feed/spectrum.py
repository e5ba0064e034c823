"""The amplitude spectrum of a range's raw samples, by Welch's method."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from pipeline.bus.settings import Calibration
from pipeline.client.analysis.samples import Newest, joined_runs, newest_samples, spread_samples, unbroken
from pipeline.client.calibrate import calibrated
from pipeline.client.hub import Hub
from pipeline.store.results import Trace
from pipeline.viewer.model.panes import MAX_AVERAGES, SpectrumSettings, WindowFunction
from pipeline.viewer.model.ticks import duration_text
from pipeline.wire.frames import unix_nanoseconds

MOST_SAMPLES = 2**20
LONGEST_SEGMENT = 2**16
SHORTEST_SEGMENT = 16
SHORTEST_AVERAGED_SEGMENT = 64
"""Fewer averages are made rather than shorter segments than this."""
LEAST_PARTS = MOST_SAMPLES // LONGEST_SEGMENT
"""Of a long range that has stopped. With only as many as the averages, its main event is easily missed."""
MOST_PARTS = 32
"""Of a range that segments are spread over. Each costs a few queries."""
NEARLY_ALL_SHARE = 0.9
UNEVEN_SHARE = 0.05
"""Of the step between samples."""
FLOAT_SECONDS_STEP_NS = 239

_LENGTHS: list[int] = sorted(
    length
    for length in (2**a * 3**b * 5**c for a in range(1, 17) for b in range(10) for c in range(7))
    if SHORTEST_SEGMENT <= length <= LONGEST_SEGMENT
)
"""Even, and quick to transform."""
_COSINE_TERMS: dict[WindowFunction, tuple[float, ...]] = {
    "rectangular": (1.0,),
    "hann": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman-harris": (0.35875, -0.48829, 0.14128, -0.01168),
    "flat-top": (0.21557895, -0.41663158, 0.277263158, -0.083578947, 0.006947368),
}


@dataclass(frozen=True, eq=False)
class Spectrum:
    frequencies_hz: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    amplitudes: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    """Peak, in the calibrated unit. The first is the size of the DC level."""
    resolution_hz: float = 0.0
    """From one bin to the next."""
    averages: int = 0
    note: str = ""
    coverage: str = ""
    """Such as `newest 164 ms` or `5 % of the view`; empty if it is of nearly all the range's samples."""
    is_uneven: bool = False
    """Whether the samples were too unevenly spaced for the frequencies to be trusted."""


def spectrum(
    hub: Hub,
    key: str,
    start_ns: int,
    stop_ns: int,
    calibration: Calibration | None,
    settings: SpectrumSettings,
    *,
    is_spread: bool = False,
) -> Spectrum:
    """Of more samples than the segments cover, it takes the newest, or some from all over the range."""
    averages = min(max(settings.averages, 1), MAX_AVERAGES)
    found = _read(hub, key, start_ns, stop_ns, averages, is_spread=is_spread)
    measured, has_expired = found[0].measured, any(each.has_expired for each in found)
    pieces = [unbroken(replace(each, values=calibrated(each.values, calibration))) for each, _, _ in found]
    time_ns, values, run = joined_runs(pieces)
    length, starts = _segments(run, averages)
    if is_spread and length == LONGEST_SEGMENT:  # More averages then cost no resolution.
        averages = max(averages, LEAST_PARTS if len(found) > 1 else len(starts))
    if is_spread and len(starts) > averages:
        starts = starts[(2 * np.arange(averages) + 1) * len(starts) // (2 * averages)]
    starts = starts[-averages:]
    if not len(starts):
        if has_expired:
            return Spectrum(note="Raw samples have expired.")
        if not measured.count:
            return Spectrum(note="No samples in this range.")
        return Spectrum(note=f"A spectrum needs {SHORTEST_SEGMENT} valid samples in a row.")
    spans_ns = time_ns[starts + length - 1] - time_ns[starts]
    if spans_ns[-1] <= 0:
        return Spectrum(note="The samples all have the same time.")

    # The rate may have changed within the range, and then the bins of older segments are other frequencies.
    slack_ns = _time_precision_ns(time_ns)
    is_alike = np.abs(spans_ns - spans_ns[-1]) <= UNEVEN_SHARE * spans_ns[-1] + 2 * slack_ns
    starts, step_ns = starts[is_alike], float(spans_ns[is_alike].mean()) / (length - 1)
    places = starts[:, None] + np.arange(length)
    steps_ns = np.diff(time_ns[places])
    notes = ["Raw samples have expired in part."] * has_expired
    stray_ns = float(max(steps_ns.max() - step_ns, step_ns - steps_ns.min()))
    if is_uneven := stray_ns > UNEVEN_SHARE * step_ns + slack_ns:
        notes.append("The samples are unevenly spaced, and were taken as even.")
    used = length + int(np.minimum(np.diff(starts), length).sum())
    nearly_all, coverage = NEARLY_ALL_SHARE * measured.count, ""
    is_broken = any(len(piece.run) and piece.run[0] != piece.run[-1] for piece in pieces)
    if used < nearly_all or is_broken:
        which = "" if is_broken or is_spread else "the newest "
        breaks = ", between gaps or invalid samples" * is_broken
        notes.append(f"From {which}{used:,} of {measured.count:,} samples{breaks}.")
    newest_ns, first_ns = found[-1].trace.time_ns, time_ns[starts[0]]
    # Times say how far back the segments reach only if they are all of one run.
    seams = found[-1].trace.seams
    newest_ns = newest_ns[seams[-1].samples :] if seams else newest_ns
    is_newest = not is_spread and (not seams or len(time_ns) - starts[0] <= len(newest_ns))
    if is_newest and len(newest_ns) - newest_ns.searchsorted(first_ns) < nearly_all:
        coverage = f"newest {duration_text(round(int(newest_ns[-1] - first_ns) + step_ns))}"
    elif used < nearly_all:
        coverage = f"{round(100 * used / measured.count) or 'under 1'} % of the view"
    resolution_hz = 1e9 / (step_ns * length)
    amplitudes = _amplitudes(values[places].astype(np.float64, copy=False), settings.window)
    frequencies_hz = np.arange(len(amplitudes), dtype=np.float64) * resolution_hz
    return Spectrum(
        frequencies_hz, amplitudes, resolution_hz, len(starts), " ".join(notes), coverage, is_uneven
    )


def _read(hub: Hub, key: str, start_ns: int, stop_ns: int, averages: int, *, is_spread: bool) -> list[Newest]:
    if not is_spread:
        # Twice what the segments cover, so that a gap need not shorten them.
        most_samples = min(LONGEST_SEGMENT * (averages + 1), MOST_SAMPLES)
        return [newest_samples(hub, key, start_ns, stop_ns, most_samples)]
    part_segments = math.ceil(averages / MOST_PARTS)
    parts = max(math.ceil(averages / part_segments), LEAST_PARTS)
    part_samples = min(LONGEST_SEGMENT // 2 * (part_segments + 1), MOST_SAMPLES // parts)
    return spread_samples(hub, key, start_ns, stop_ns, MOST_SAMPLES, parts, part_samples)


def _segments(run: NDArray[np.int32], averages: int) -> tuple[int, NDArray[np.intp]]:
    """The greatest length of which the runs hold that many, and where all such start, in order."""
    ends = np.append(np.flatnonzero(np.diff(run)) + 1, len(run))
    sizes = np.diff(ends, prepend=0)
    ends, sizes = ends[sizes >= SHORTEST_SEGMENT], sizes[sizes >= SHORTEST_SEGMENT]

    def counts(length: int) -> NDArray[np.intp]:
        return np.asarray(np.maximum(sizes // (length // 2) - 1, 0), np.intp)

    def longest(count: int) -> int:
        fitting = bisect_left(_LENGTHS, True, key=lambda length: bool(counts(length).sum() < count))
        return _LENGTHS[max(fitting - 1, 0)]

    length = max(longest(averages), min(longest(1), SHORTEST_AVERAGED_SEGMENT))
    held = counts(length)
    later_in_run = np.repeat(np.cumsum(held), held) - np.arange(held.sum()) - 1
    return length, np.repeat(ends, held) - length - later_in_run * (length // 2)


def _time_precision_ns(time_ns: NDArray[np.int64]) -> int:
    """StreamHub's own protocol has float64 seconds, whose rounding is no fault of the samples."""
    newest = Trace(time_ns[-SHORTEST_AVERAGED_SEGMENT:], np.empty(0))
    return FLOAT_SECONDS_STEP_NS if np.array_equal(unix_nanoseconds(newest.time_s), newest.time_ns) else 1


def _amplitudes(segments: NDArray[np.float64], window: WindowFunction) -> NDArray[np.float64]:
    """From a row for each segment, which it overwrites."""
    length = segments.shape[1]
    angles = np.arange(length) * (2 * np.pi / length)
    weights = np.sum([term * np.cos(k * angles) for k, term in enumerate(_COSINE_TERMS[window])], axis=0)
    weights /= weights.sum()
    largest = max(float(segments.max()), -float(segments.min())) or 1.0
    segments /= largest  # So that no power overflows.
    # The level is taken out and put back in the first bin, or the window would smear it over the next few.
    levels = np.einsum("ij,j->i", segments, weights)
    segments -= levels[:, None]
    segments *= weights
    bins = np.fft.rfft(segments)
    bins[:, 0] = levels
    amplitudes: NDArray[np.float64] = np.sqrt(np.mean(bins.real**2 + bins.imag**2, axis=0))
    amplitudes[1:-1] *= 2
    with np.errstate(over="ignore"):
        return amplitudes * largest
