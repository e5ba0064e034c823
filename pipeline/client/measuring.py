"""Read a hub's raw samples for measurements, spectra and cursors. The arithmetic is in `analysis`.

A view that moves calls `statistics` or `spectrum`, which read only the newest samples of its range. A view
that has stopped uses `WholeStatistics` or `WholeSpectrum`, which read them all, a step at a time and in
bounded memory, so that the caller can show progress and give up between steps.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.measurements import Statistics, StatisticsAccumulator, statistics_of
from pipeline.analysis.samples import calibrated
from pipeline.analysis.spectrum import (
    Spectrum,
    SpectrumAccumulator,
    SpectrumSettings,
    newest_samples_needed,
    spectrum_of,
)
from pipeline.client.hub import Hub
from pipeline.client.paging import Pager
from pipeline.client.samples import newest_samples
from pipeline.protocol.results import Run, Trace
from pipeline.protocol.settings import Calibration

BLOCK_SAMPLES = 1_000_000
"""How many raw samples are measured at once."""
STEP_SAMPLES, STEP_READS = 2**20, 64
"""A step ends after so many samples or queries."""
CURSOR_POINTS = 4096
CURSOR_REACHES_NS = tuple(1000 * 256**step for step in range(6))
"""Each holds a few hundred samples at most, if the one before held none."""


def statistics(
    hub: Hub,
    key: str,
    start_ns: int,
    stop_ns: int,
    calibration: Calibration | None,
    max_samples: int = BLOCK_SAMPLES,
) -> Statistics:
    """The figures that need raw samples are taken from the newest `max_samples` of them."""
    trace, measured, has_expired = newest_samples(hub, key, start_ns, stop_ns, max_samples)
    return statistics_of(trace, measured, calibration, has_expired=has_expired)


def spectrum(
    hub: Hub,
    key: str,
    start_ns: int,
    stop_ns: int,
    calibration: Calibration | None,
    settings: SpectrumSettings,
) -> Spectrum:
    """If the range has more samples than the segments cover, this takes the newest."""
    trace, measured, has_expired = newest_samples(
        hub, key, start_ns, stop_ns, newest_samples_needed(settings)
    )
    return spectrum_of(trace, measured.count, calibration, settings, has_expired=has_expired)


class WholeStatistics:
    """The statistics of every raw sample in a range. Call `advance` until `is_done`."""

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
        trace, measured, has_expired = newest_samples(hub, key, *range_ns, block_samples)
        self._figures = statistics_of(trace, measured, calibration, has_expired=has_expired)
        has_more = len(trace) < measured.count and not has_expired
        runs = hub.runs(key) if has_more and self._figures.peak_to_peak > 0 else []
        if has_more and not runs:  # A constant has nothing more to show.
            self._figures = replace(self._figures, note="")
        self._reader = _RangeReader(hub, key, runs, *range_ns)
        self._whole = StatisticsAccumulator(measured, calibration, block_samples)

    @property
    def is_done(self) -> bool:
        return self._reader.is_done

    def advance(self) -> Statistics:
        """Read on. Until `is_done`, the figures that need raw samples are those of the newest."""
        if self.is_done:
            return self._figures
        for _ in range(STEP_READS):
            trace, ends_run = self._reader.read()
            if self._whole.add(trace, ends_run=ends_run):
                break
        if not self._reader.is_done:
            progress = f"Reading the rest, {int(100 * self._reader.share_done)} %."
            return replace(self._figures, note=f"{self._figures.note} {progress}")
        # There is no result if the samples have all expired since the first figures.
        self._figures = self._whole.result() or self._figures
        return self._figures


class WholeSpectrum:
    """The spectrum of every raw sample in a range. Call `advance` until the result's `share_done` is 1."""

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
        self._reader = _RangeReader(hub, key, hub.runs(key), *range_ns)
        self._whole = SpectrumAccumulator(hub.measure(key, *range_ns).count, calibration, settings)

    def advance(self) -> Spectrum:
        """Read on, and give the spectrum of all that has been read."""
        samples = 0
        for _ in range(STEP_READS):
            if self._reader.is_done or samples >= STEP_SAMPLES:
                break
            trace, ends_run = self._reader.read()
            self._whole.add(trace, ends_run=ends_run)
            samples += len(trace)
        if self._reader.is_done:
            return self._whole.result(has_expired=self._reader.has_expired)
        return self._whole.so_far(self._reader.share_done)


class _RangeReader:
    """Reads what some runs have of a range, one run after another, in blocks of bounded size."""

    def __init__(self, hub: Hub, key: str, runs: list[Run], start_ns: int, stop_ns: int) -> None:
        self._pagers = deque(
            Pager(hub, key, run, start_ns, stop_ns) for run in runs if run.meets(start_ns, stop_ns)
        )
        self._runs = len(self._pagers)
        self.has_expired = False

    @property
    def is_done(self) -> bool:
        return not self._pagers

    @property
    def share_done(self) -> float:
        return (self._runs - len(self._pagers) + self._pagers[0].share_done) / self._runs

    def read(self) -> tuple[Trace, bool]:
        """The next samples, and whether they are the last of their run."""
        pager = self._pagers[0]
        trace = pager.read()
        self.has_expired |= pager.has_expired
        if pager.is_done:
            self._pagers.popleft()
        return trace, pager.is_done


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
