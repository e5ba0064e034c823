"""Tell what kind of file it is by what is in it, and hand it to the reader of that kind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.producer.replay.csv_files import read_csv
from pipeline.producer.replay.csv_table import TextFile
from pipeline.producer.replay.record_files import read_filewriter_binary, read_filewriter_csv, read_npy
from pipeline.producer.replay.streams import Contents, ReadOptions
from pipeline.wire import filewriter

_OTHER_KINDS = {
    b"PK\x03\x04": "a zip archive, such as .xlsx or .npz; save it as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x1f\x8b\x08": "compressed; unpack it first",
    b"PAR1": "Parquet; replay the recording, or a CSV of it",
    b"\x89HDF": "HDF5; replay the recording, or a CSV of it",
}


def read_file(path: Path, options: ReadOptions) -> Contents:
    if path.is_dir():
        from pipeline.producer.replay.recording import read_recording  # It alone needs numba.

        return read_recording(path, options)
    if options.source is not None:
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
        return read_npy(path, options)
    if filewriter.is_binary_header(start):
        return read_filewriter_binary(path, options)
    text = TextFile(path)
    return read_filewriter_csv(text, options) or read_csv(text, options)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The readers say `it`. This says which file that is."""
    try:
        yield
    except (PipelineError, OSError) as error:
        raise PipelineError(f"cannot replay {path}: {getattr(error, 'strerror', None) or error}") from None
