"""Parquet: a flat column for each signal, and for each run a row for each time at which any has a sample."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.client.export.job import Job, slice_samples, unique
from pipeline.client.export.lanes import Lane
from pipeline.client.export.merging import Columns, side_by_side, turns_of, united

MOST_GROUP_ROWS = 2**18
MOST_GROUP_BYTES = 32 * 2**20
"""The writer keeps about a kilobyte for each column of each row group until the end, so they must be few."""


class _Column(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    description: dict[str, Any]
    lane: int | None = None
    """None for the rows' own times. A signal with no samples has the number after the last lane's."""
    place: int = 0
    """Among the arrays that its lane gives."""


class _RowGroup:
    """Filled, written and used again."""

    def __init__(self, columns: list[_Column], lanes: int, origin_ns: int) -> None:
        self._columns, self._origin_ns, self.rows = columns, origin_ns, 0
        row_bytes = sum(column.dtype.itemsize for column in columns)
        self.capacity = max(min(MOST_GROUP_BYTES // row_bytes, MOST_GROUP_ROWS), 1)
        self._arrays = [np.zeros(self.capacity, column.dtype) for column in columns]
        self._is_valid = np.zeros((lanes + 1, self.capacity), bool)

    def add(self, time_ns: NDArray[np.int64], own: slice, places: list[Any], lanes: list[Columns]) -> None:
        """Take these of the rows at `time_ns`, among which each lane's samples have their `places`."""
        rows = slice(self.rows, self.rows + own.stop - own.start)
        self._arrays[0][rows], self._arrays[1][rows] = (time_ns[own] - self._origin_ns) / 1e9, time_ns[own]
        moves: dict[int | None, tuple[Any, slice]] = {}
        for lane, each in enumerate(places):
            first, end = each.searchsorted([own.start, own.stop])
            if first < end:
                is_full = end - first == own.stop - own.start
                moves[lane] = (
                    rows if is_full else each[first:end] + (rows.start - own.start),
                    slice(first, end),
                )
                self._is_valid[lane, moves[lane][0]] = True
        for column, array in zip(self._columns, self._arrays, strict=True):
            if column.lane is not None and (move := moves.get(column.lane)):
                array[move[0]] = lanes[column.lane][column.place][move[1]]
        self.rows = rows.stop

    def write(self, writer: pq.ParquetWriter) -> None:
        # By buffers, since pyarrow's own conversion imports pandas.
        bits = np.packbits(self._is_valid, axis=1, bitorder="little")
        masks: dict[int | None, pa.Buffer] = dict(enumerate(map(pa.py_buffer, bits)))
        arrays = [
            pa.Array.from_buffers(kind, self.rows, [masks.get(column.lane), pa.py_buffer(array)])
            for kind, column, array in zip(writer.schema.types, self._columns, self._arrays, strict=True)
        ]
        writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=writer.schema))
        self.rows, self._is_valid[:] = 0, False


def write(path: Path, job: Job) -> None:
    columns = _columns(job)
    group, samples = (
        _RowGroup(columns, len(job.lanes), job.origin_ns),
        slice_samples(len(columns) + len(job.lanes)),
    )
    options = {
        "compression": "snappy",
        "use_dictionary": False,
        "write_statistics": [c.name for c in columns[:2]],
    }
    with (
        pa.OSFile(bytes(path), "wb") as file,
        pq.ParquetWriter(file, _schema(job, columns), **options) as writer,
    ):
        lane_turns = zip(job.lanes, turns_of(job.lanes), strict=True)
        for _, lanes in side_by_side([_arrays(job, lane, turns, samples) for lane, turns in lane_turns]):
            time_ns, places = united([lane[0] if lane else np.empty(0, np.int64) for lane in lanes])
            done = 0
            while count := min(len(time_ns) - done, group.capacity - group.rows):
                group.add(time_ns, slice(done, done + count), places, lanes)
                done += count
                if group.rows == group.capacity:
                    group.write(writer)
                    job.report_again()
        if group.rows:
            group.write(writer)
        writer.add_key_value_metadata({"streamhub.notes": json.dumps(job.notes())})


def _arrays(job: Job, lane: Lane, turns: list[int], samples: int) -> Iterator[tuple[int, Columns]]:
    for each in job.typed_slices(lane, samples):
        producer_ns = [] if each.producer_ns is None else [each.producer_ns]
        yield turns[each.run], [each.time_ns, *each.values, *producer_ns]


def _columns(job: Job) -> list[_Column]:
    """Where a signal has the name of one of ours, it is ours that gives way."""
    timed = {number: lane for number, lane in enumerate(job.lanes) if lane.has_producer_times}
    clocks = [f"{lane.series[0].name}." * (len(timed) > 1) + "producer_ns" for lane in timed.values()]
    names = unique([*(each.name for each in job.series), "time_s", "wallclock_ns", *clocks])
    seconds, wall, *clocks = names[len(job.series) :]
    clock_of = dict(zip(timed, clocks, strict=True))
    places = {
        each: (number, place)
        for number, lane in enumerate(job.lanes)
        for place, each in enumerate(lane.series, 1)
    }
    columns = [_Column(seconds, np.dtype("f8"), {"unit": "s"}), _Column(wall, np.dtype("i8"), {"unit": "ns"})]
    for name, each in zip(names, job.series, strict=False):
        lane, place = places.get(each, (len(job.lanes), 0))
        clock = {"producer_time": clock_of[lane]} if lane in clock_of else {}
        columns.append(_Column(name, job.dtype(each), job.description_of(each) | clock, lane, place))
    for lane, name in clock_of.items():
        columns.append(_Column(name, np.dtype("i8"), {"unit": "ns"}, lane, len(timed[lane].series) + 1))
    return columns


def _schema(job: Job, columns: list[_Column]) -> pa.Schema:
    def as_text(description: dict[str, Any]) -> dict[str, str]:
        return {name: str(value) for name, value in description.items()}

    fields = [
        pa.field(c.name, pa.from_numpy_dtype(c.dtype), metadata=as_text(c.description)) for c in columns
    ]
    # pandas reads integers among nulls as float64, which would round them, unless it is told otherwise.
    nullable = [c for c in columns[2:] if c.dtype.kind != "f" and (len(job.lanes) > 1 or c.lane)]
    for_pandas = [
        {
            "name": column.name,
            "field_name": column.name,
            "pandas_type": column.dtype.name,
            "numpy_type": f"{'UInt' if column.dtype.kind == 'u' else 'Int'}{8 * column.dtype.itemsize}",
            "metadata": None,
        }
        for column in nullable
    ]
    metadata = {
        "streamhub": job.description(),
        "pandas": {"index_columns": [], "column_indexes": [], "columns": for_pandas},
    }
    return pa.schema(fields, {name: json.dumps(value) for name, value in metadata.items()})
