"""Read one segment: an Arrow stream that may still be growing, or may have been cut short.

A file is mapped only while a batch is copied from it, so that one that is evicted frees its space at once.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from cachetools import TTLCache, cached
from numpy.typing import NDArray

from pipeline.archive import batches
from pipeline.archive import rows as r
from pipeline.archive.names import SAMPLES, SegmentName
from pipeline.errors import PipelineError
from pipeline.native.records import Int64s
from pipeline.store.view import GoneError
from pipeline.text import printable

END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
CACHE_BYTES = 64 * 2**20
"""A slow signal has many small batches, and a view that is being dragged reads them again and again."""
CACHE_S = 60.0
"""Or a process that only follows the history would fill the cache with what it never reads again."""
ENTRY_BYTES = 400
MOST_CACHED_SAMPLES = 8192
SCAN_BYTES = 4 * 2**20
"""Pages count as the process's memory until they are unmapped, so a scan maps its file anew this often."""

_cache = cached(
    TTLCache(CACHE_BYTES, CACHE_S, getsizeof=lambda array: array.nbytes + ENTRY_BYTES),
    lambda *key: key,
    threading.Lock(),
)


class DamageError(PipelineError):
    """Reading it again would not help."""


class Batch(NamedTuple):
    segment: Segment
    offset_bytes: int
    first_index: int
    end_index: int
    first_ns: int
    last_ns: int

    # What these return is shared, and must not be changed.

    def rows(self) -> Int64s:
        return _copied(self, "rows")

    def stamps_ns(self) -> Int64s:
        return _copied(self, "stamps")

    def cells(self, columns: Sequence[int]) -> Int64s:
        return _copied(self, "cells", *columns)

    def values(self, columns: Sequence[int], first: int, end: int) -> list[NDArray[Any]]:
        own = slice(first - self.first_index, end - self.first_index)
        if len(columns) == 1 and self.end_index - self.first_index <= MOST_CACHED_SAMPLES:
            return [_copied(self, "values", *columns)[own]]
        return batches.values_of(self.segment.read(self.offset_bytes), columns, own)


@_cache
def _copied(batch: Batch, part: str, *columns: int) -> NDArray[Any]:
    found = batch.segment.read(batch.offset_bytes)
    if part == "rows":
        return batches.rows_of(found, batch.segment.name.level)
    if part == "stamps":
        return batches.stamps_of(found)
    if part == "cells":
        return batches.cells_of(found, columns)
    return batches.values_of(found, columns, slice(None))[0]


class Segment:
    """May be shared between threads."""

    def __init__(self, directory: Path, name: SegmentName, schema: pa.Schema) -> None:
        self.name, self.path, self._schema = name, directory / str(name), schema
        self._lock = threading.Lock()
        self._batches: list[Batch] = []
        self._whole_bytes = self._seen_bytes = 0
        self._is_scanned = self._is_sealed = self._is_in_use = False
        self.has_hole = False
        """Whether it has samples that stop short of its seal, as a power cut can leave them."""

    def is_sealed(self) -> bool:
        """Whether it ends as a finished stream does. It reads only the last bytes, so a hole shows later."""
        if not self._is_sealed:
            with self._open() as file:
                at = file.size() - len(END_OF_STREAM)
                self._is_sealed = at > 0 and file.read_at(len(END_OF_STREAM), at) == END_OF_STREAM
        return self._is_sealed and not self.has_hole

    def look_again(self) -> None:
        """It may have grown."""
        with self._lock:
            self._is_scanned = False

    def drop_unused_index(self) -> None:
        """If nobody has asked for its batches since the last call. They can be found again."""
        with self._lock:
            if self._is_sealed and not (self._is_in_use or self.has_hole):
                self._batches, self._whole_bytes, self._is_scanned = [], 0, False
            self._is_in_use = False

    def batches(self) -> list[Batch]:
        """Those that are whole. The list only ever grows. Raises GoneError once, on finding a hole."""
        with self._lock:
            self._is_in_use = True
            if not self._is_scanned:
                self._scan()
                self._is_scanned, had_hole = True, self.has_hole
                is_short = self._whole_bytes + len(END_OF_STREAM) < self._seen_bytes
                self.has_hole = self.name.level == SAMPLES and self._is_sealed and is_short
                if self.has_hole and not had_hole:  # So that its strip is laid out anew, with a gap.
                    raise GoneError
            return self._batches

    def torn_bytes(self) -> int:
        """After the last whole batch."""
        self.batches()
        return 0 if self.is_sealed() else self._seen_bytes - self._whole_bytes

    def read(self, offset_bytes: int) -> pa.RecordBatch:
        with self._open() as file:
            try:
                file.seek(offset_bytes)
                return pa.ipc.read_record_batch(pa.ipc.read_message(file), self._schema)
            except (OSError, EOFError, pa.ArrowException):
                raise self.damage("it has changed since it was opened") from None

    def damage(self, reason: str) -> DamageError:
        return DamageError(printable(f"{self.path} is damaged: {reason}"))

    def _open(self) -> pa.MemoryMappedFile:
        try:
            return pa.memory_map(bytes(self.path))
        except FileNotFoundError:
            raise GoneError from None
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise PipelineError(printable(f"cannot read {self.path} ({reason})")) from None

    def _scan(self) -> None:
        while self._scan_some():
            pass

    def _scan_some(self) -> bool:
        """Returns whether there may be more."""
        with self._open() as file, suppress(OSError, EOFError, pa.ArrowException):
            self._seen_bytes = file.size()
            if not self._whole_bytes:
                if not pa.ipc.read_schema(pa.ipc.read_message(file)).equals(self._schema):
                    raise self.damage("its columns are not those that its strip lists")
                self._whole_bytes = file.tell()
            until_bytes = file.seek(self._whole_bytes) + SCAN_BYTES
            while self._add(pa.ipc.read_record_batch(pa.ipc.read_message(file), self._schema)):
                self._whole_bytes = file.tell()
                if self._whole_bytes >= until_bytes:
                    return True
        return False

    def _add(self, batch: pa.RecordBatch) -> bool:
        """After a power cut a file may have its full length, but zeros in place of its newest bytes."""
        batch.validate()
        rows = batches.rows_of(batch, self.name.level, r.LAST_NS + 1)
        if not len(batch) or rows[r.COUNT].min() < 1:
            return False
        first_index, end_index = int(rows[r.FIRST_INDEX, 0]), int(r.ends(rows)[-1])
        expected = self._batches[-1].end_index if self._batches else self.name.first_index
        if self.name.level == SAMPLES and (first_index, end_index) != (
            expected,
            expected + rows[r.COUNT].sum(),
        ):
            return False
        times_ns = int(rows[r.FIRST_NS, 0]), int(rows[r.LAST_NS, -1])
        self._batches.append(Batch(self, self._whole_bytes, first_index, end_index, *times_ns))
        return True
