"""Parquet: a column for each signal, and for each run a row for each time at which any signal has a sample.

pyarrow writes a row group in one call, and remembers each to the end. So that a long export takes no more
memory than a short one, its row groups are large, and wait in a spool file instead of in memory.
"""

from __future__ import annotations

import io
import json
import math
import mmap
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.export.job import Job, SignalGroup, block_samples, unique
from pipeline.export.merging import Columns, run_ranks, side_by_side, united

MAX_BUFFER_ROWS = 2**18
MAX_BUFFER_BYTES = 32 * 2**20
MAX_COLUMN_CHUNKS = 2**14
"""The writer keeps about a kilobyte for each column of each row group until the end, so they must be few."""
MAX_ROW_GROUP_ROWS = 2**22
"""The writer has one column of a row group in memory at a time."""
TARGET_BUFFER_BYTES = 2**18


def write(path: Path, job: Job) -> None:
    columns = _columns(job)
    buffered = _RowBuffer(columns, len(job.groups), job.origin_ns)
    row_group_buffers = _buffers_per_row_group(job, len(columns), buffered.capacity)
    options = {
        "compression": "snappy",
        "use_dictionary": False,
        "write_statistics": [c.name for c in columns[:2]],
    }
    with ExitStack() as stack:
        spool = _Spool(stack.enter_context(tempfile.TemporaryFile(dir=path.parent)), row_group_buffers)
        file = stack.enter_context(io.BufferedWriter(_Target(path, spool), TARGET_BUFFER_BYTES))
        writer = stack.enter_context(pq.ParquetWriter(file, _schema(job, columns), **options))
        rows = 0
        for _ in _fill(buffered, job, block_samples(len(columns) + len(job.groups))):
            rows += buffered.rows
            if row_group_buffers > 1:
                spool.add(buffered.take())
            if row_group_buffers == 1 or spool.is_full:
                _write_row_group(writer, columns, rows, spool.take() if spool.buffers else buffered.take())
                rows = 0
            job.report_again()
        if rows:
            _write_row_group(writer, columns, rows, spool.take())
        writer.add_key_value_metadata({"streamhub.notes": json.dumps(job.notes())})


class _Column(NamedTuple):
    """One column of the file."""

    name: str
    dtype: np.dtype[Any]
    description: dict[str, Any]
    group: int | None = None
    """Its signal group's number, or None for the rows' times. With no samples, it is one past the last."""
    place: int = 0
    """Its place among the arrays that its signal group gives."""


def _columns(job: Job) -> list[_Column]:
    """The file's columns. Where a signal has the name of a column of times, the times are renamed."""
    timed = {number: group for number, group in enumerate(job.groups) if group.has_producer_times}
    clocks = [f"{group.signals[0].name}." * (len(timed) > 1) + "producer_ns" for group in timed.values()]
    names = unique([*(each.name for each in job.signals), "time_s", "wallclock_ns", *clocks])
    seconds, wall, *clocks = names[len(job.signals) :]
    clock_of = dict(zip(timed, clocks, strict=True))
    places = {
        each: (number, place)
        for number, group in enumerate(job.groups)
        for place, each in enumerate(group.signals, 1)
    }
    columns = [_Column(seconds, np.dtype("f8"), {"unit": "s"}), _Column(wall, np.dtype("i8"), {"unit": "ns"})]
    for name, each in zip(names, job.signals, strict=False):
        group, place = places.get(each, (len(job.groups), 0))
        clock = {"producer_time": clock_of[group]} if group in clock_of else {}
        columns.append(_Column(name, job.dtype(each), job.description_of(each) | clock, group, place))
    for group, name in clock_of.items():
        columns.append(_Column(name, np.dtype("i8"), {"unit": "ns"}, group, len(timed[group].signals) + 1))
    return columns


def _schema(job: Job, columns: list[_Column]) -> pa.Schema:
    def as_text(description: dict[str, Any]) -> dict[str, str]:
        return {name: str(value) for name, value in description.items()}

    fields = [
        pa.field(c.name, pa.from_numpy_dtype(c.dtype), metadata=as_text(c.description)) for c in columns
    ]
    # pandas reads integers among nulls as float64, which would round them, unless it is told otherwise.
    nullable = [c for c in columns[2:] if c.dtype.kind != "f" and (len(job.groups) > 1 or c.group)]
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


def _buffers_per_row_group(job: Job, columns: int, buffer_rows: int) -> int:
    """So many that the file has no more column chunks than the writer should keep track of."""
    # Groups of one source that have as many samples probably share their rows.
    firsts = (group.signals[0] for group in job.groups)
    rows = sum(
        samples for _, samples in {(each.info and each.info.source_id, each.samples) for each in firsts}
    )
    group_rows = min(rows / max(MAX_COLUMN_CHUNKS // columns, 1), MAX_ROW_GROUP_ROWS)
    return max(math.ceil(group_rows / buffer_rows), 1)


def _fill(buffered: _RowBuffer, job: Job, samples: int) -> Iterator[None]:
    """Fill the buffer with rows, and yield when it is to be emptied: when it is full, and at the end."""
    group_ranks = zip(job.groups, run_ranks(job.groups), strict=True)
    for _, groups in side_by_side([_arrays(job, group, ranks, samples) for group, ranks in group_ranks]):
        time_ns, places = united([group[0] if group else np.empty(0, np.int64) for group in groups])
        done = 0
        while count := min(len(time_ns) - done, buffered.capacity - buffered.rows):
            buffered.add(time_ns, slice(done, done + count), places, groups)
            done += count
            if buffered.rows == buffered.capacity:
                yield
    if buffered.rows:
        yield


def _arrays(job: Job, group: SignalGroup, ranks: list[int], samples: int) -> Iterator[tuple[int, Columns]]:
    for each in job.typed_blocks(group, samples):
        producer_ns = [] if each.producer_ns is None else [each.producer_ns]
        yield ranks[each.run], [each.time_ns, *each.values, *producer_ns]


def _write_row_group(
    writer: pq.ParquetWriter, columns: list[_Column], rows: int, buffers: Sequence[Any]
) -> None:
    # By buffers, since pyarrow's own conversion imports pandas.
    masks: dict[int | None, pa.Buffer] = dict(enumerate(map(pa.py_buffer, buffers[len(columns) :])))
    arrays = [
        pa.Array.from_buffers(kind, rows, [masks.get(column.group), pa.py_buffer(buffer)])
        for kind, column, buffer in zip(writer.schema.types, columns, buffers, strict=False)
    ]
    writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=writer.schema), row_group_size=rows)


class _RowBuffer:
    """Some rows of every column, in memory. It is filled, emptied and used again."""

    def __init__(self, columns: list[_Column], groups: int, origin_ns: int) -> None:
        self._columns, self._origin_ns, self.rows = columns, origin_ns, 0
        row_bytes = sum(column.dtype.itemsize for column in columns)
        # Whole bytes of validity bits, so that buffers can be laid end to end.
        self.capacity = max(min(MAX_BUFFER_BYTES // (row_bytes + groups), MAX_BUFFER_ROWS) // 8, 1) * 8
        self._arrays = [np.zeros(self.capacity, column.dtype) for column in columns]
        self._is_valid = np.zeros((groups + 1, self.capacity), bool)

    def add(self, time_ns: NDArray[np.int64], own: slice, places: list[Any], groups: list[Columns]) -> None:
        """Take these of the rows at `time_ns`, among which each group's samples have their `places`."""
        rows = slice(self.rows, self.rows + own.stop - own.start)
        self._arrays[0][rows], self._arrays[1][rows] = (time_ns[own] - self._origin_ns) / 1e9, time_ns[own]
        moves: dict[int | None, tuple[Any, slice]] = {}
        for group, each in enumerate(places):
            first, end = each.searchsorted([own.start, own.stop])
            if first < end:
                is_full = end - first == own.stop - own.start
                moves[group] = (
                    rows if is_full else each[first:end] + (rows.start - own.start),
                    slice(first, end),
                )
                self._is_valid[group, moves[group][0]] = True
        for column, array in zip(self._columns, self._arrays, strict=True):
            move = moves.get(column.group)
            if move and column.group is not None:
                array[move[0]] = groups[column.group][column.place][move[1]]
        self.rows = rows.stop

    def take(self) -> list[NDArray[Any]]:
        """Each column's values, then each group's validity bits, at full length. They last until `add`."""
        bits = np.packbits(self._is_valid, axis=1, bitorder="little")
        self.rows, self._is_valid[:] = 0, False
        return [*self._arrays, *bits]


class _Spool:
    """A row group of several buffers, which waits in a temporary file with each column in one stretch."""

    def __init__(self, file: IO[bytes], max_buffers: int) -> None:
        self._fd, self._max_buffers = file.fileno(), max_buffers
        self._offsets_bytes: list[int] = []
        self._mapping: mmap.mmap | None = None
        self.buffers = 0

    @property
    def is_full(self) -> bool:
        return self.buffers == self._max_buffers

    def add(self, arrays: Sequence[NDArray[Any]]) -> None:
        if not self._offsets_bytes:
            pages = (-(-array.nbytes * self._max_buffers // mmap.PAGESIZE) for array in arrays)
            self._offsets_bytes = [mmap.PAGESIZE * each for each in accumulate(pages, initial=0)]
            os.ftruncate(self._fd, self._offsets_bytes[-1])
        for array, offset_bytes in zip(arrays, self._offsets_bytes, strict=False):
            rest, at = array.view(np.uint8).data, offset_bytes + self.buffers * array.nbytes
            while rest:
                written = os.pwrite(self._fd, rest, at)
                rest, at = rest[written:], at + written
        self.buffers += 1

    def take(self) -> list[memoryview]:
        """The same arrays as `_RowBuffer.take` gives."""
        self._mapping = self._mapping or mmap.mmap(self._fd, 0, access=mmap.ACCESS_READ)
        self.buffers = 0
        return [memoryview(self._mapping)[offset_bytes:] for offset_bytes in self._offsets_bytes[:-1]]

    def release_pages(self) -> None:
        """Pages that have been read count as the process's memory until this is called."""
        if self._mapping:
            self._mapping.madvise(mmap.MADV_DONTNEED)


class _Target(io.FileIO):
    """The Parquet file. pyarrow writes a row group in one call, so its output frees the spool's pages."""

    def __init__(self, path: Path, spool: _Spool) -> None:
        super().__init__(path, "wb")
        self._spool = spool

    def write(self, data: Any) -> int:
        self._spool.release_pages()
        return super().write(data)
