"""Read a hub's raw samples for measurements, spectra and cursors. The arithmetic is in `analysis`.

A view that moves calls `statistics` or `spectrum`, which read only the newest samples of its range. A view
that has stopped uses `WholeStatistics` or `WholeSpectrum`, which read them all, a step at a time and in
bounded memory, so that the caller can show progress and give up between steps.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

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
from pipeline.client.reading import RangeReader, nearest_sample, newest_samples
from pipeline.protocol.settings import Calibration

BLOCK_SAMPLES = 1_000_000
"""How many raw samples are measured at once."""
STEP_SAMPLES, STEP_READS = 2**20, 64
"""A step ends after so many samples or queries."""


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
        self._reader = RangeReader(hub, key, *range_ns, runs)
        self._whole = StatisticsAccumulator(measured, calibration, block_samples)

    @property
    def is_done(self) -> bool:
        return self._reader.is_done

    def advance(self) -> Statistics:
        """Read on. Until `is_done`, the figures that need raw samples are those of the newest."""
        if self.is_done:
            return self._figures
        for _ in range(STEP_READS):
            trace, _, ends_run = self._reader.read()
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
        self._reader = RangeReader(hub, key, *range_ns)
        self._whole = SpectrumAccumulator(hub.measure(key, *range_ns).count, calibration, settings)

    def advance(self) -> Spectrum:
        """Read on, and give the spectrum of all that has been read."""
        samples = 0
        for _ in range(STEP_READS):
            if self._reader.is_done or samples >= STEP_SAMPLES:
                break
            trace, _, ends_run = self._reader.read()
            self._whole.add(trace, ends_run=ends_run)
            samples += len(trace)
        if self._reader.is_done:
            return self._whole.result(has_expired=self._reader.has_expired)
        return self._whole.so_far(self._reader.share_done)


def value_at(hub: Hub, key: str, time_ns: int, calibration: Calibration | None) -> float | int:
    """The nearest raw sample, of the newest run that has one.

    NaN in a gap, outside the data, and where raw samples have expired.
    """
    sample = nearest_sample(hub, key, int(time_ns))
    if sample is None:
        return math.nan
    value: float | int = calibrated(sample, calibration).item()
    if isinstance(value, np.longdouble):
        return int(value) if value.is_integer() else float(value)
    return value
