"""Writing files to replay, and reading them whole."""

import struct
from pathlib import Path

import numpy as np
import pytest

from pipeline.producer.replay.files import read_file
from pipeline.producer.replay.streams import ReadOptions

SHARED = Path(__file__).parents[4] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real files in ../shared/data")


def write_filewriter(path, **columns):
    dtype = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in columns.items()])
    records = np.empty(len(next(iter(columns.values()))), dtype)
    header = struct.pack("<I", len(columns))
    for name, values in columns.items():
        records[name] = values
        code = values.itemsize * 512 + "iuf".index(values.dtype.kind) * 4
        header += struct.pack("<H32sI", code, name.encode(), values[0].size)
    path.write_bytes(header + records.tobytes())
    return path


def whole(stream):
    """Its times from the first, and each signal's values."""
    blocks = list(stream.blocks())
    time_ns = np.concatenate([block.time_ns for block in blocks])
    values = {
        s.name: np.concatenate([c.values[s.name] for c in blocks]).astype(s.dtype) for s in stream.signals
    }
    return (time_ns - time_ns[0]).tolist(), values


def read(path, **options):
    contents = read_file(path, ReadOptions(**options))
    (stream,) = contents.streams
    return (*whole(stream), list(contents.notes))


def assert_same_bits(got, expected):
    assert got.dtype == expected.dtype
    assert got.tobytes() == expected.tobytes()
