"""MARTe2's FileWriter formats, as its FileReader takes them: a record for each cycle."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.client import csv_rows
from pipeline.errors import PipelineError
from pipeline.export.cycles import elements_of, shared_cycles
from pipeline.export.job import Job, unique
from pipeline.export.lanes import Series
from pipeline.wire import filewriter
from pipeline.wire.filewriter import Column

BATCH_CELLS = 2**17
PARSER_ERROR_STEPS = 16
"""FileReader rounds at each digit, so a float this near the largest of its type can overflow."""
_UNFIT_FOR_BINARY = re.compile(r"\.")
"""FileReader takes a name with a dot for a path, and then misreads that signal and all after it."""
_UNFIT_FOR_CSV = re.compile(r'[.\s,;|()"]|^[-=+@]')
"""There it also ends a name at a space or a separator, and a spreadsheet would run a formula."""


def write_binary(path: Path, job: Job) -> None:
    series, columns = _layout(job, is_csv=False)
    with path.open("wb") as file:
        file.write(filewriter.encode_binary_header(columns))
        dtype = filewriter.record_dtype(columns)
        for fields in _fields(job, series):
            records = np.empty(len(fields[0]), dtype)
            for column, values in zip(columns, fields, strict=True):
                records[column.name] = values if column.elements > 1 else values[:, 0]
            file.write(records.view("u1").data)


def write_csv(path: Path, job: Job) -> None:
    series, columns = _layout(job, is_csv=True)
    rows = BATCH_CELLS // sum(column.elements for column in columns) + 1
    with path.open("wb") as file:
        file.write(filewriter.encode_csv_header(columns).encode() + b"\n")
        for fields in _fields(job, series):
            _check_parsable(series, fields)
            for at in range(0, len(fields[0]), rows):
                file.write(_lines([values[at : at + rows] for values in fields]))
                job.report_again()


def _check_parsable(series: list[Series], fields: list[NDArray[Any]]) -> None:
    for each, values in zip(series, fields, strict=False):
        if values.dtype.kind != "f":
            continue
        largest, limits = np.abs(values).max(initial=0), np.finfo(values.dtype)
        if not largest <= limits.max * (1 - PARSER_ERROR_STEPS * limits.eps):
            found = (
                f"a value at the limit of {values.dtype}" if np.isfinite(largest) else "a NaN or an infinity"
            )
            raise PipelineError(
                f"{each.name} has {found}, at which FileReader stops reading a CSV;"
                " use the binary format (.bin), or leave that signal out"
            )


def _layout(job: Job, *, is_csv: bool) -> tuple[list[Series], list[Column]]:
    """The signals that have samples, and their columns followed by ours."""
    elements = {each: elements_of(lane) for lane in job.lanes for each in lane.series}
    series = [each for each in job.series if each in elements]
    columns = [Column(each.name, job.dtype(each), elements[each]) for each in series]
    times = ["time_ns", "wallclock_ns"] + ["producer_ns"] * job.lanes[0].has_producer_times
    columns += [Column(name, np.dtype("i8")) for name in times]
    columns += [Column("calibrated", np.dtype("u1"))] * any(map(job.applied, series))
    unfit = _UNFIT_FOR_CSV if is_csv else _UNFIT_FOR_BINARY
    wanted = (unfit.sub("_", each.name) or "unnamed" for each in columns)
    named = list(zip(columns, unique(wanted, filewriter.MAX_NAME_BYTES), strict=True))
    job.remarks += [f"{each.name} is named {name} in the file" for each, name in named if name != each.name]
    return series, [Column(name, each.dtype, each.elements) for each, name in named]


def _fields(job: Job, series: list[Series]) -> Iterator[list[NDArray[Any]]]:
    """For each column, a row for each of some cycles."""
    is_calibrated = any(map(job.applied, series))
    for time_ns, producer_ns, values in shared_cycles(job):
        ours = [time_ns - job.origin_ns, time_ns, *([] if producer_ns is None else [producer_ns])]
        ours += [np.ones_like(time_ns)] * is_calibrated
        yield [*(values[each] for each in series), *(each[:, None] for each in ours)]


def _lines(fields: list[NDArray[Any]]) -> bytes:
    """The cells are laid side by side, each behind a comma, and then lose the NULs that pad them."""
    rows, parts = len(fields[0]), list[NDArray[np.uint8]]()
    opening, closing, end = (np.tile(np.frombuffer(text, "u1"), (rows, 1)) for text in (b",{", b"}", b"\n"))
    for values in fields:
        cells = csv_rows.numbers(values.ravel()).view("u1").reshape(rows, -1)
        parts += [opening, cells[:, 1:], closing] if values.shape[1] > 1 else [cells]
    return np.hstack([*parts, end])[:, 1:].tobytes().translate(None, b"\0")
