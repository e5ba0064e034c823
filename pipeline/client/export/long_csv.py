"""UDPScope's long format: one signal after another."""

from __future__ import annotations

from pathlib import Path

from pipeline.bus.settings import Calibration
from pipeline.client import csv_rows
from pipeline.client.export.job import MOST_SLICE_SAMPLES, Job

BATCH_ROWS = 4096
"""No one call holds the GIL for more than a millisecond or so."""


def write(path: Path, job: Job) -> None:
    lanes = {series: lane for lane in job.lanes for series in lane.series}
    is_calibrated = any(map(job.applied, job.series))
    with path.open("wb") as file:
        file.write(csv_rows.CALIBRATED_HEADER if is_calibrated else csv_rows.HEADER)
        for series in filter(lanes.__contains__, job.series):
            name = csv_rows.name_cell(series.column.name)
            tail = _calibration_cell(job.applied(series)) if is_calibrated else b""
            for each in job.slices(lanes[series], [series], MOST_SLICE_SAMPLES):
                for at in range(0, len(each.time_ns), BATCH_ROWS):
                    own = slice(at, at + BATCH_ROWS)
                    file.write(
                        csv_rows.rows(name, each.time_ns[own], each.values[0][own], job.origin_ns, tail)
                    )


def _calibration_cell(applied: Calibration | None) -> bytes:
    return f",raw*{applied.scale}{applied.offset:+}".encode() if applied else b",raw"
