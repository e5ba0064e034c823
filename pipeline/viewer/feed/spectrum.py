"""The amplitude spectrum of a range's raw samples, by Welch's method."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.welch import UNEVEN_SHARE, PowerMean, time_precision_ns
from pipeline.client.calibrate import calibrated
from pipeline.client.hub import Hub
from pipeline.client.paging import Pager
from pipeline.client.samples import finite_runs, newest_samples, unbroken
from pipeline.protocol.results import Trace, joined_values
from pipeline.protocol.settings import Calibration
from pipeline.viewer.model.panes import MAX_AVERAGES, SpectrumSettings, WindowFunction
from pipeline.viewer.model.ticks import duration_text

MAX_LIVE_SAMPLES = 2**20
LONGEST_SEGMENT = 2**16
SHORTEST_SEGMENT = 16
SHORTEST_AVERAGED_SEGMENT = 64
"""Fewer averages are made rather than shorter segments than this."""
STEP_SAMPLES, STEP_READS = 2**20, 64
"""How much of a whole range is read before what there is so far is shown, and the view may move on."""
NEARLY_ALL_SHARE = 0.9
BURST_RATIO = 2.5
"""A run ends in a burst if a step there is this many times the largest further in. Noise stays below it."""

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
_NARROW_WINDOWS = "blackman-harris", "flat-top"
"""They are near 0 a quarter of the way in, so segments that overlap by only half miss a burst there."""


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
    """Such as `newest 164 ms` or `reading, 5 %`; empty if it is of nearly all the range's samples."""
    is_uneven: bool = False
    """Whether the samples were unevenly spaced, which raises the floor."""
    share_done: float = 1.0
    """Below 1 while more of the range is still to be read."""


def spectrum(
    hub: Hub,
    key: str,
    start_ns: int,
    stop_ns: int,
    calibration: Calibration | None,
    settings: SpectrumSettings,
) -> Spectrum:
    """For a view that moves: of more samples than the segments cover, it takes the newest."""
    averages = _averages(settings)
    # Twice what the segments cover, so that a gap need not shorten them.
    max_samples = min(LONGEST_SEGMENT * (averages + 1), MAX_LIVE_SAMPLES)
    trace, measured, has_expired = newest_samples(hub, key, start_ns, stop_ns, max_samples)
    time_ns, values, run = unbroken(replace(trace, values=calibrated(trace.values, calibration)))
    length, starts = _segments(run, averages)
    starts, mean = starts[-averages:], PowerMean(_COSINE_TERMS[settings.window])
    if len(starts):
        # The rate may have changed within the range, and it is the newest that a live view is about.
        spans_ns = time_ns[starts + length - 1] - time_ns[starts]
        slack_ns = UNEVEN_SHARE * spans_ns[-1] + 2 * time_precision_ns(time_ns)
        starts = starts[np.abs(spans_ns - spans_ns[-1]) <= slack_ns]
        mean.add(time_ns, values, starts, length)
    if not mean.segments:
        return _nothing(measured.count, has_expired=has_expired, has_segments=len(starts) > 0)

    used = length + int(np.minimum(np.diff(starts), length).sum())
    nearly_all, is_broken, extent = NEARLY_ALL_SHARE * measured.count, run[0] != run[-1], ""
    if is_broken:
        extent = f"From {used:,} of {measured.count:,} samples, between gaps or invalid samples."
    elif used < nearly_all:
        extent = f"From the newest {used:,} of {measured.count:,} samples."
    # Times say how far back the segments reach only if they are all of one run.
    newest_ns, first_ns = trace.time_ns[trace.seams[-1].samples if trace.seams else 0 :], time_ns[starts[0]]
    is_newest = not trace.seams or len(time_ns) - starts[0] <= len(newest_ns)
    coverage = _share_text(used, measured.count)
    if is_newest and len(newest_ns) - newest_ns.searchsorted(first_ns) < nearly_all:
        step_ns = 1e9 / (mean.resolution_hz * length)
        coverage = f"newest {duration_text(round(int(newest_ns[-1] - first_ns) + step_ns))}"
    return _result(mean, extent, coverage, has_expired=has_expired)


class WholeSpectrum:
    """For a view that has stopped: that of every sample in it, read a step at a time in bounded memory."""

    def __init__(
        self,
        hub: Hub,
        key: str,
        start_ns: int,
        stop_ns: int,
        calibration: Calibration | None,
        settings: SpectrumSettings,
    ) -> None:
        range_ns = int(start_ns), int(stop_ns)
        self._pagers = deque(Pager(hub, key, run, *range_ns) for run in hub.runs(key) if run.meets(*range_ns))
        self._runs, self._count = len(self._pagers), hub.measure(key, *range_ns).count
        self._calibration, self._mean = calibration, PowerMean(_COSINE_TERMS[settings.window])
        self._length = _segment_length(np.array([self._count]), _averages(settings))
        self._overlaps = 4 if settings.window in _NARROW_WINDOWS else 2
        self._unfinished: Trace | None = None
        """The last samples read, from the start of a segment that more may follow."""
        self._is_mid_run = False
        """Whether segments of their run came before those samples."""
        self._is_tapered = settings.window != "rectangular"
        self._used, self._has_expired = 0, False

    def advance(self) -> Spectrum:
        """Read on, and give the spectrum of all that has been read. Call it until `share_done` is 1."""
        samples = 0
        for _ in range(STEP_READS):
            if not self._pagers or samples >= STEP_SAMPLES:
                break
            pager = self._pagers[0]
            if not pager.is_done:
                trace = pager.read()
                samples += len(trace)
                self._take(trace, is_last=pager.is_done)
            self._has_expired |= pager.has_expired
            if pager.is_done:
                self._pagers.popleft()
        if self._pagers:
            share = (self._runs - len(self._pagers) + self._pagers[0].share_done) / self._runs
            progress = f"reading, {int(100 * share)} %"
            found = _result(self._mean, "", progress) if self._mean.segments else Spectrum(note=progress)
            return replace(found, share_done=min(share, 0.999))
        if not self._mean.segments:
            return _nothing(self._count, has_expired=self._has_expired, has_segments=self._used > 0)
        extent = f"From {self._used:,} of {self._count:,} samples." * (self._used < self._count)
        return _result(
            self._mean, extent, _share_text(self._used, self._count), has_expired=self._has_expired
        )

    def _take(self, trace: Trace, *, is_last: bool) -> None:
        time_ns, values = trace.time_ns, calibrated(trace.values, self._calibration)
        if earlier := self._unfinished:
            time_ns, values = (
                np.concatenate([earlier.time_ns, time_ns]),
                joined_values([earlier.values, values]),
            )
        may_go_on = not is_last and len(values) > 0 and bool(np.isfinite(values[-1]))
        time_ns, values, run = finite_runs(time_ns, values, trace.gaps)
        ends, sizes = _ends_and_sizes(run)
        firsts, self._unfinished = ends - sizes, None
        begun, self._is_mid_run = int(self._is_mid_run), False
        heads = firsts[begun:][sizes[begun:] >= self._length]
        if may_go_on:
            # The last run's segments wait, but for those after which a whole one is already there.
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
        firsts, sizes = firsts[sizes >= SHORTEST_SEGMENT], sizes[sizes >= SHORTEST_SEGMENT]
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
        if not self._is_tapered or length < SHORTEST_AVERAGED_SEGMENT:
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


def _result(mean: PowerMean, extent: str, coverage: str, *, has_expired: bool = False) -> Spectrum:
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
    return Spectrum(note=f"A spectrum needs {SHORTEST_SEGMENT} valid samples in a row.")


def _share_text(used: int, count: int) -> str:
    return (
        f"{round(100 * used / count) or 'under 1'} % of the view" if used < NEARLY_ALL_SHARE * count else ""
    )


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
    """The greatest of which runs of these sizes hold that many."""

    def longest(count: int) -> int:
        fitting = bisect_left(
            _LENGTHS, True, key=lambda each: bool(_half_overlapping(sizes, each).sum() < count)
        )
        return _LENGTHS[max(fitting - 1, 0)]

    return max(longest(averages), min(longest(1), SHORTEST_AVERAGED_SEGMENT))


def _segments(run: NDArray[np.int32], averages: int) -> tuple[int, NDArray[np.intp]]:
    """Their length, and where all such start, in order. Each run's last ends with it."""
    ends, sizes = _ends_and_sizes(run)
    ends, sizes = ends[sizes >= SHORTEST_SEGMENT], sizes[sizes >= SHORTEST_SEGMENT]
    length = _segment_length(sizes, averages)
    held = _half_overlapping(sizes, length)
    later_in_run = np.repeat(np.cumsum(held), held) - np.arange(held.sum()) - 1
    return length, np.repeat(ends, held) - length - later_in_run * (length // 2)
