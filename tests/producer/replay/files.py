"""Writing files to replay, and reading them whole."""

import struct
from pathlib import Path

import numpy as np
import pytest

from pipeline.producer.replay.files import read_file
from pipeline.producer.replay.track import Reading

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


def whole(track):
    """Its times from the first, and each signal's values."""
    chunks = list(track.chunks())
    time_ns = np.concatenate([chunk.time_ns for chunk in chunks])
    values = {
        s.name: np.concatenate([c.values[s.name] for c in chunks]).astype(s.dtype) for s in track.signals
    }
    return (time_ns - time_ns[0]).tolist(), values


def read(path, **reading):
    contents = read_file(path, Reading(**reading))
    (track,) = contents.tracks
    return (*whole(track), list(contents.notes))


def assert_same_bits(got, expected):
    assert got.dtype == expected.dtype
    assert got.tobytes() == expected.tobytes()
