"""Tells what kind of file it is by what is in it, and hands it to that reader."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.producer.replay import filewriter_files, text
from pipeline.producer.replay.csv_long import read_long
from pipeline.producer.replay.csv_wide import read_wide
from pipeline.producer.replay.npy import read_npy
from pipeline.producer.replay.sheet import open_sheet
from pipeline.producer.replay.track import Contents, Reading
from pipeline.wire import filewriter

_OTHER_KINDS = {
    b"PK\x03\x04": "a zip archive, such as .xlsx or .npz; save it as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x1f\x8b\x08": "compressed; unpack it first",
    b"PAR1": "Parquet; replay the recording, or a CSV of it",
    b"\x89HDF": "HDF5; replay the recording, or a CSV of it",
}


def read_file(path: Path, reading: Reading) -> Contents:
    if path.is_dir():
        from pipeline.producer.replay.recording import read_recording  # It alone needs numba.

        return read_recording(path, reading)
    if reading.source is not None:
        raise PipelineError("only a recording has sources; choose with --signal")
    if path.exists() and not path.is_file():
        raise PipelineError("it is not a plain file; save it as one")
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise PipelineError("it is empty")
    for magic, kind in _OTHER_KINDS.items():
        if start.startswith(magic):
            raise PipelineError(f"it is {kind}")
    if start.startswith(b"\x93NUMPY"):
        return read_npy(path, reading)
    if filewriter.is_binary_header(start):
        return filewriter_files.read_binary(path, reading)
    if text.encoding_of(path) is None:
        raise PipelineError("it is not a FileWriter file, a CSV, an .npy or a recording")
    if filewriter_files.has_csv_header(path):
        return filewriter_files.read_csv(path, reading)
    sheet = open_sheet(path, reading)
    return read_long(sheet, reading) if sheet.is_long else read_wide(sheet, reading)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The readers say `it`. This says which file that is."""
    try:
        yield
    except (PipelineError, OSError) as error:
        raise PipelineError(f"cannot replay {path}: {getattr(error, 'strerror', None) or error}") from None
