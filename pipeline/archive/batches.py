"""Turn rows into Arrow record batches, and back.

A loop that overruns makes thousands of gaps a second, and an Arrow row for each would be larger than the
samples. Such a batch is *packed*: it has one Arrow row, and its true rows are a zstd frame in the last
column.

Arrays are made and read by their buffers throughout, since pyarrow's own conversions import pandas, which
takes half a second.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.archive import rows as r
from pipeline.archive.blocks import Samples
from pipeline.archive.checksums import Checker, Contents
from pipeline.archive.layout import SAMPLES, VERSION, RunInfo
from pipeline.archive.summaries import Summaries
from pipeline.native.records import Int64s

MIN_PACKED_GAPS = 4
PACKED_SHARE = 1 / 8
"""Rows are packed only where those that gaps start would add this much to the size of the values."""

_SAMPLE_FIELDS = (*r.HEAD_FIELDS, *r.TIMING_FIELDS)
_PACKED_FIELDS = [r.COUNT, r.GAP, r.LOST_UPDATES, *range(r.ORIGIN_NS, r.SLOPE + 1)]
"""What is stored of a packed row. The other fields follow from these."""
_OFFSET_BYTES = 4
_INTEGER, _FLOAT = pa.int64(), pa.float64()
_DTYPES = {pa.from_numpy_dtype(np.dtype(code)): np.dtype(code) for code in "BbHhIiLlfd"}
_TYPES = {dtype: kind for kind, dtype in _DTYPES.items()}


def schema_of(info: RunInfo, level: int) -> pa.Schema:
    """The columns of a run's segments at one level."""
    fields = [(name, _type_of(name)) for name in (_SAMPLE_FIELDS if level == SAMPLES else r.HEAD_FIELDS)]
    if level == SAMPLES:
        signals = [
            pa.field(
                each.name, pa.list_(pa.from_numpy_dtype(np.dtype(each.type))), metadata={"unit": each.unit}
            )
            for each in info.signals
        ]
        fields += [("stamps_ns", pa.list_(pa.int64())), ("values", pa.struct(signals))]
    else:
        fields += [(name, pa.list_(_type_of(name), len(info.signals))) for name in r.CELL_FIELDS]
    fields.append(("packed_rows" if level == SAMPLES else "packed_gaps", pa.binary()))
    return pa.schema(fields, metadata={"streamhub-archive": str(VERSION)})


def version_1_of(schema: pa.Schema) -> pa.Schema:
    """The same schema in version 1 of the format, which had no packed column."""
    return schema.remove(len(schema) - 1)


def batch_of_samples(samples: Samples, schema: pa.Schema) -> pa.RecordBatch:
    rows, stamps_ns, values = samples
    if _is_worth_packing(samples):
        rows, stamps_ns = r.without_even_stamps(rows, stamps_ns)
        packed = _pack(np.diff(rows[_PACKED_FIELDS], prepend=0))
        whole = rows[: len(r.HEAD_FIELDS), :1].copy()
        whole[r.COUNT], whole[r.LAST_NS] = len(values[0]), rows[r.LAST_NS, -1]
        # Nulls, so that a reader that knows nothing of packing fails, and does not make up times.
        heads = [*_arrays(r.HEAD_FIELDS, whole), *(pa.nulls(1, _type_of(name)) for name in r.TIMING_FIELDS)]
        edges, stamp_edges = _edges([0, len(values[0])]), _edges([0, len(stamps_ns)])
    else:
        heads, packed = _arrays(_SAMPLE_FIELDS, rows), b""
        edges, stamp_edges = _edges(np.append(0, np.cumsum(rows[r.COUNT]))), _edges(r.stamp_edges(rows))
    lists = [pa.ListArray.from_arrays(edges, _array(each)) for each in values]
    columns = [
        *heads,
        pa.ListArray.from_arrays(stamp_edges, _array(stamps_ns)),
        pa.StructArray.from_arrays(lists, fields=list(schema.field("values").type)),
        _in_first_row(packed, len(edges) - 1),
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def batch_of_summaries(rows: Summaries, gaps: Int64s, schema: pa.Schema) -> pa.RecordBatch:
    by_field = _arrays(r.CELL_FIELDS, rows.cells.transpose(0, 2, 1).reshape(len(r.CELL_FIELDS), -1))
    cells = [pa.FixedSizeListArray.from_arrays(field, rows.cells.shape[1]) for field in by_field]
    packed = b""
    if gaps.shape[1]:
        steps = gaps.copy()
        steps[r.GAP_INDEX, 1:] -= gaps[r.GAP_INDEX, :-1]
        steps[r.GAP_BEFORE_NS, 1:] -= gaps[r.GAP_AFTER_NS, :-1]
        steps[r.GAP_AFTER_NS] -= gaps[r.GAP_BEFORE_NS]
        packed = _pack(steps)
    columns = [*_arrays(r.HEAD_FIELDS, rows.heads), *cells, _in_first_row(packed, rows.row_count)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


class BatchReader:
    """Reads one batch from its bytes. Nothing that it returns points into them.

    Each method checks the bytes that it uses, and raises ChecksumError. `contents` is what the batch's label
    must say, or None in version 1, which has no labels.
    """

    def __init__(self, data: pa.Buffer, schema: pa.Schema, contents: Contents | None) -> None:
        self._data, self._has_label = data, contents is not None
        self._checker = Checker(memoryview(data).cast("B"), contents) if contents else None
        source = pa.BufferReader(data)
        message = pa.ipc.read_message(source)
        if message.type == "schema":
            message = pa.ipc.read_message(source)
        self._batch = pa.ipc.read_record_batch(message, schema)
        self._has_samples = schema.get_field_index("values") >= 0

    def check_all(self) -> None:
        """Check every byte now. After this the reader may be shared between threads."""
        if self._checker:
            self._checker.check(0, self._data.size)
            self._checker = None

    def rows(self) -> Int64s:
        if not self._has_samples:
            return self._fields(r.HEAD_FIELDS)
        steps = self._unpacked(len(_PACKED_FIELDS))
        if steps is None:
            return self._fields(_SAMPLE_FIELDS)
        whole = self._fields(r.HEAD_FIELDS)[:, 0]
        rows = np.zeros((len(_SAMPLE_FIELDS), len(steps[0])), np.int64)
        rows[_PACKED_FIELDS] = steps.cumsum(axis=1)
        rows[r.FIRST_INDEX] = whole[r.FIRST_INDEX] + rows[r.COUNT].cumsum() - rows[r.COUNT]
        rows[r.FIRST_NS], rows[r.LAST_NS] = r.end_times(rows, self.stamps_ns())
        rows[r.GAP_FROM_NS] = np.append(whole[r.GAP_FROM_NS], rows[r.LAST_NS, :-1]) * (rows[r.GAP] != 0)
        return rows

    def gaps(self) -> Int64s:
        if self._has_samples or not self._has_label:  # Each gap starts a row.
            return r.gaps_before_rows(self.rows())
        steps = self._unpacked(r.GAP_FIELD_COUNT)
        if steps is None:
            return r.no_gaps()
        gaps = steps.copy()
        gaps[r.GAP_INDEX] = steps[r.GAP_INDEX].cumsum()
        gaps[r.GAP_AFTER_NS] = (steps[r.GAP_BEFORE_NS] + steps[r.GAP_AFTER_NS]).cumsum()
        gaps[r.GAP_BEFORE_NS] = gaps[r.GAP_AFTER_NS] - steps[r.GAP_AFTER_NS]
        return gaps

    def stamps_ns(self) -> Int64s:
        return self._numbers(self._batch.column("stamps_ns").values, np.int64).copy()

    def values(self, columns: Sequence[int], own: slice) -> list[NDArray[Any]]:
        lists = self._batch.column("values")
        found = (lists.field(column).values for column in columns)
        return [self._numbers(values, _DTYPES[values.type], own).copy() for values in found]

    def cells(self, columns: Sequence[int]) -> Int64s:
        by_field = (self._numbers(self._batch.column(name).values, np.int64) for name in r.CELL_FIELDS)
        return np.array([field.reshape(len(self._batch), -1).T[list(columns)] for field in by_field])

    def _fields(self, fields: Sequence[str]) -> Int64s:
        return np.array([self._numbers(self._batch.column(name), np.int64) for name in fields])

    def _unpacked(self, field_count: int) -> Int64s | None:
        if not self._has_label:
            return None
        _, offsets, data = self._batch.column(self._batch.num_columns - 1).buffers()
        size_bytes = int(self._checked(offsets, np.int32, 2)[1])
        if not size_bytes:
            return None
        packed = pa.py_buffer(self._checked(data, np.uint8, size_bytes))
        with pa.input_stream(packed, compression="zstd") as stream:
            return np.frombuffer(stream.read(), np.int64).reshape(-1, field_count).T

    def _numbers(self, array: pa.Array, dtype: Any, own: slice = slice(None)) -> NDArray[Any]:
        return self._checked(array.buffers()[1], dtype, len(array), own)

    def _checked(
        self, buffer: pa.Buffer | None, dtype: Any, count: int, own: slice = slice(None)
    ) -> NDArray[Any]:
        numbers: NDArray[Any] = np.frombuffer(buffer or b"", dtype, count)[own]
        if self._checker and len(numbers):
            at = numbers.ctypes.data - self._data.address
            if 0 <= at < self._data.size:
                self._checker.check(at, at + numbers.nbytes)
            else:  # Arrow has copied it.
                self.check_all()
        return numbers


def _is_worth_packing(samples: Samples) -> bool:
    gap_count = np.count_nonzero(samples.rows[r.GAP])
    if gap_count < MIN_PACKED_GAPS:
        return False
    row_bytes = samples.rows[:, 0].nbytes + _OFFSET_BYTES * len(samples.values)
    return bool(gap_count * row_bytes > PACKED_SHARE * sum(each.nbytes for each in samples.values))


def _pack(by_field: Int64s) -> bytes:
    """Compress row after row, not field after field, since an overrunning loop repeats a few whole rows."""
    return bytes(pa.compress(np.ascontiguousarray(by_field.T).data, "zstd", asbytes=True))


def _in_first_row(data: bytes, row_count: int) -> pa.Array:
    offsets = np.full(row_count + 1, len(data), np.int32)
    offsets[0] = 0
    return pa.Array.from_buffers(pa.binary(), row_count, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def _type_of(field: str) -> pa.DataType:
    return _FLOAT if field in r.FLOAT_FIELDS else _INTEGER


def _edges(edges: Any) -> pa.Array:
    return _array(np.asarray(edges, np.int32))


def _arrays(fields: Sequence[str], by_field: Int64s) -> list[pa.Array]:
    """An array for each field. They share one buffer, since a buffer costs more to make than an array."""
    buffers, count = [None, pa.py_buffer(np.ascontiguousarray(by_field))], by_field.shape[1]
    return [
        pa.Array.from_buffers(_type_of(name), count, buffers, 0, number * count)
        for number, name in enumerate(fields)
    ]


def _array(numbers: NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(_TYPES[numbers.dtype], len(numbers), [None, buffer])
