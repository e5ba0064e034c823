"""Rows to Arrow record batches, and back. Nothing that is returned points into a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.archive import rows as r
from pipeline.archive.description import VERSION, StripInfo
from pipeline.archive.names import SAMPLES
from pipeline.archive.slab import Samples
from pipeline.archive.summaries import Summaries
from pipeline.native.records import Int64s

_SAMPLE_FIELDS = (*r.HEAD_FIELDS, *r.TIMING_FIELDS)


def schema_of(info: StripInfo, level: int) -> pa.Schema:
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
    return pa.schema(fields, metadata={"streamhub-archive": str(VERSION)})


def batch_of_samples(samples: Samples, schema: pa.Schema) -> pa.RecordBatch:
    rows = samples.rows
    edges = _array(np.concatenate(([0], np.cumsum(rows[r.COUNT])), dtype=np.int32))
    lists = [pa.ListArray.from_arrays(edges, _array(values)) for values in samples.values]
    stamps = pa.ListArray.from_arrays(_array(r.stamp_edges(rows).astype(np.int32)), _array(samples.stamps_ns))
    values = pa.StructArray.from_arrays(lists, fields=list(schema.field("values").type))
    return pa.RecordBatch.from_arrays([*_arrays(_SAMPLE_FIELDS, rows), stamps, values], schema=schema)


def batch_of_summaries(rows: Summaries, schema: pa.Schema) -> pa.RecordBatch:
    lines = _arrays(r.CELL_FIELDS, [line.T.reshape(-1) for line in rows.cells])
    cells = [pa.FixedSizeListArray.from_arrays(line, rows.cells.shape[1]) for line in lines]
    return pa.RecordBatch.from_arrays([*_arrays(r.HEAD_FIELDS, rows.heads), *cells], schema=schema)


def rows_of(batch: pa.RecordBatch, level: int, field_count: int | None = None) -> Int64s:
    fields = (_SAMPLE_FIELDS if level == SAMPLES else r.HEAD_FIELDS)[:field_count]
    return np.array([_numbers(batch.column(name), np.int64) for name in fields])


def stamps_of(batch: pa.RecordBatch) -> Int64s:
    return _numbers(batch.column("stamps_ns").values, np.int64).copy()


def values_of(batch: pa.RecordBatch, columns: Sequence[int], own: slice) -> list[NDArray[Any]]:
    lists = batch.column("values")
    found = (lists.field(column).values for column in columns)
    return [_numbers(values, _DTYPES[values.type])[own].copy() for values in found]


def cells_of(batch: pa.RecordBatch, columns: Sequence[int]) -> Int64s:
    lines = (_numbers(batch.column(name).values, np.int64).reshape(len(batch), -1) for name in r.CELL_FIELDS)
    return np.array([line.T[list(columns)] for line in lines])


_DTYPES = {pa.from_numpy_dtype(np.dtype(code)): np.dtype(code) for code in "BbHhIiLlfd"}
_TYPES = {dtype: kind for kind, dtype in _DTYPES.items()}


def _type_of(field: str) -> pa.DataType:
    return pa.float64() if field in r.FLOAT_FIELDS else pa.int64()


def _arrays(fields: Sequence[str], lines: Any) -> list[pa.Array]:
    return [
        _array(r.floats(line) if name in r.FLOAT_FIELDS else line)
        for name, line in zip(fields, lines, strict=True)
    ]


# These two go by buffers, since pyarrow's own conversions import pandas, which takes half a second.


def _array(numbers: NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(_TYPES[numbers.dtype], len(numbers), [None, buffer])


def _numbers(array: pa.Array, dtype: Any) -> NDArray[Any]:
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array))
