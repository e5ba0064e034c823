"""UDPScope's long format: one signal after another."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.export import csv_rows
from pipeline.export.job import MAX_SLICE_SAMPLES, ExportedSignal, Job, SignalGroup, slice_samples
from pipeline.protocol.settings import Calibration

BATCH_ROWS = 4096
"""No one call holds the GIL for more than a millisecond or so."""
MAX_REREAD_SIGNALS = 8
"""A group of more is spooled. To read one of its signals costs much the same as to read them all."""
SPOOLING_WORK = 0.1
"""Of a sample's share of the progress shown."""


class _SpooledSlice(NamedTuple):
    """In the spool: its times, and then each signal's values."""

    offset_bytes: int
    samples: int
    dtypes: tuple[tuple[np.dtype[Any], int], ...]
    """For each signal, its type and the bytes that one sample of the times and the earlier signals takes."""


class _Transposed:
    """Reads a group once, and then gives each of its signals whole, from a temporary file."""

    def __init__(self, job: Job, group: SignalGroup, spool: IO[bytes]) -> None:
        self._job, self._spool, self._slices = job, spool, list[_SpooledSlice]()
        self._places = {series: place for place, series in enumerate(group.series)}
        spool.seek(0, 2)
        for each in job.slices(group, group.series, slice_samples(len(group.series)), SPOOLING_WORK):
            before_bytes = np.cumsum([8, *(values.itemsize for values in each.values)]).tolist()
            dtypes = tuple(zip((values.dtype for values in each.values), before_bytes, strict=False))
            if self._slices and dtypes == self._slices[-1].dtypes:
                dtypes = self._slices[-1].dtypes  # Shared, since there may be thousands of each.
            self._slices.append(_SpooledSlice(spool.tell(), len(each.time_ns), dtypes))
            spool.writelines(np.ascontiguousarray(array).data for array in (each.time_ns, *each.values))

    def samples_of(self, series: ExportedSignal) -> Iterator[tuple[NDArray[np.int64], NDArray[Any]]]:
        for offset_bytes, samples, dtypes in self._slices:
            dtype, before_bytes = dtypes[self._places[series]]
            self._job.count_done(samples * (1 - SPOOLING_WORK))
            time_ns = self._read(offset_bytes, np.dtype(np.int64), samples)
            yield time_ns, self._read(offset_bytes + before_bytes * samples, dtype, samples)

    def _read(self, offset_bytes: int, dtype: np.dtype[Any], samples: int) -> NDArray[Any]:
        self._spool.seek(offset_bytes)
        return np.frombuffer(self._spool.read(dtype.itemsize * samples), dtype)


def write(path: Path, job: Job) -> None:
    groups = {series: group for group in job.groups for series in group.series}
    is_calibrated = any(map(job.applied, job.series))
    with path.open("wb") as file, tempfile.TemporaryFile(dir=path.parent) as spool:
        wide = {
            group: _Transposed(job, group, spool)
            for group in job.groups
            if len(group.series) > MAX_REREAD_SIGNALS
        }
        file.write(csv_rows.CALIBRATED_HEADER if is_calibrated else csv_rows.HEADER)
        for series in filter(groups.__contains__, job.series):
            name, group = csv_rows.name_cell(series.column.name), groups[series]
            tail = _calibration_cell(job.applied(series)) if is_calibrated else b""
            for time_ns, values in (
                wide[group].samples_of(series) if group in wide else _read(job, group, series)
            ):
                for at in range(0, len(time_ns), BATCH_ROWS):
                    own = slice(at, at + BATCH_ROWS)
                    file.write(csv_rows.rows(name, time_ns[own], values[own], job.origin_ns, tail))


def _read(
    job: Job, group: SignalGroup, series: ExportedSignal
) -> Iterator[tuple[NDArray[np.int64], NDArray[Any]]]:
    return ((each.time_ns, each.values[0]) for each in job.slices(group, [series], MAX_SLICE_SAMPLES))


def _calibration_cell(applied: Calibration | None) -> bytes:
    return f",raw*{applied.scale}{applied.offset:+}".encode() if applied else b",raw"
