"""A nameless temporary file for what a CSV holds, so that its text is parsed once, in bounded memory."""

from __future__ import annotations

import os
import tempfile
import weakref
from typing import Any, NamedTuple

import pyarrow as pa


class Piece(NamedTuple):
    offset_bytes: int
    size_bytes: int


class Spool:
    """Any thread may read it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the spool)
        weakref.finalize(self, self._file.close)

    def put(self, columns: list[Any]) -> Piece:
        batch = pa.record_batch(columns, names=[str(number) for number in range(len(columns))])
        start_bytes = self._file.tell()
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._file.flush()
        return Piece(start_bytes, self._file.tell() - start_bytes)

    def get(self, piece: Piece) -> list[Any]:
        data = os.pread(self._file.fileno(), piece.size_bytes, piece.offset_bytes)
        return list(pa.ipc.open_stream(data).read_next_batch().columns)
