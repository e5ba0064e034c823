"""Exports read back as their users would read them, with none of our own readers."""

import csv
import re
import struct
from decimal import Decimal
from urllib.parse import unquote

import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from pipeline.export.formats import FORMATS

EVERY_FORMAT = list(FORMATS)
OURS = ("time_s", "time_ns", "wallclock_ns", "calibrated")


def numbers(texts, dtype):
    return np.array([float(text) if np.dtype(dtype).kind == "f" else int(text) for text in texts], dtype)


def filewriter_columns(path, kind):
    """A row for each record."""
    if kind == "filewriter":
        data = path.read_bytes()
        end = 4 + 38 * struct.unpack_from("<I", data)[0]
        fields = [
            (name.rstrip(b"\0").decode(), f"<{'iuf'[code >> 2 & 15]}{code >> 9}", (elements,))
            for code, name, elements in struct.iter_unpack("<H32sI", data[4:end])
        ]
        records = np.frombuffer(data[end:], fields)
        return {name: records[name] for name, *_ in fields}
    header, *lines = path.read_text().splitlines()
    fields = [re.fullmatch(r"(\S+) \((\w+)\)\[(\d+)\]", cell).groups() for cell in header[1:].split(",")]
    cells = zip(*(re.findall(r"\{[^} ]+\}|[^,]+", line) for line in lines), strict=True)
    return {
        name: numbers(",".join(own).replace("{", "").replace("}", "").split(","), dtype).reshape(
            -1, int(count)
        )
        for (name, dtype, count), own in zip(fields, cells, strict=True)
    }


def read_back(path, kind, dtypes):
    """Each signal's wall times and values. The long CSV needs `dtypes`; FileWriter times only cycles."""
    if kind == "csv":
        with path.open(newline="") as file:
            rows = list(csv.DictReader(file))
        names = dict.fromkeys(row["signal"] for row in rows)
        return {
            name: (
                np.array([int(Decimal(row["wallclock_s"]).scaleb(9)) for row in own]),
                numbers([row["value"] for row in own], dtypes[name]),
            )
            for name in names
            for own in [[row for row in rows if row["signal"] == name]]
        }
    if kind == "hdf5":
        with h5py.File(path) as file:
            return {
                unquote(name): (each["wallclock_ns"][:], each["values"][:]) for name, each in file.items()
            }
    if kind == "parquet":
        table, frame = pq.read_table(path), pd.read_parquet(path)
        return {
            name: (frame["wallclock_ns"].to_numpy()[valid], frame[name][valid].to_numpy())
            for name in frame
            if name not in OURS and not name.endswith("producer_ns")
            for valid in [table[name].is_valid().to_numpy()]
        }
    columns = filewriter_columns(path, kind)
    return {
        name: (columns["wallclock_ns"][:, 0], values.ravel())
        for name, values in columns.items()
        if name not in (*OURS, "producer_ns")
    }


def assert_same(got, expected, kind):
    """Bit for bit, but text has only one NaN."""
    if "csv" in kind and expected.dtype.kind == "f":
        got, expected = (np.where(np.isnan(each), np.nan, each) for each in (got, expected))
    assert (got.dtype, got.tobytes()) == (expected.dtype, expected.tobytes())
