"""Append slabs to one strip, and keep its coarser summaries."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.archive import batches, summaries
from pipeline.archive import rows as r
from pipeline.archive.description import END_FILE, StripEnd, StripInfo, save
from pipeline.archive.names import LEVELS, SAMPLES, SegmentName, segment_names
from pipeline.archive.slab import Slab
from pipeline.archive.summaries import Summaries
from pipeline.native.records import Int64s
from pipeline.store.kernels.track import BUCKET_SAMPLES, FAN_OUT, LEVEL_COUNT

SEGMENT_BYTES = 64 * 2**20
MOST_SEGMENT_BATCHES = 512
"""A stream has no index, so a reader goes through a segment once before it can seek in it."""
BUFFER_BYTES = 2**16
SUMMARY_WAITS_S = (8.0, 32.0, 64.0, 64.0)
"""A night is then few batches. Finer levels serve meanwhile, and `mending` makes up for a crash."""
MOST_WAITING_ROWS, MOST_WAITING_BYTES = 4096, 2**20


class _LevelWriter:
    def __init__(self, directory: Path, level: int, schema: pa.Schema, serial: int) -> None:
        self.schema, self.serial, self._directory, self._level = schema, serial, directory, level
        self._raw: Any = None
        self._file: Any = None
        self._stream: Any = None
        self._batches = 0

    @property
    def is_sealed(self) -> bool:
        return self._stream is None

    def write(self, batch: pa.RecordBatch, first_index: int, first_ns: int, segment_bytes: int) -> None:
        if self._stream is None:
            path = self._directory / str(SegmentName(self._level, self.serial, first_index, first_ns))
            self._raw = pa.OSFile(bytes(path), "wb")
            self._file = pa.BufferedOutputStream(self._raw, BUFFER_BYTES)
            self._stream, self._batches = pa.ipc.new_stream(self._file, self.schema), 0
            self.serial += 1
        try:
            self._stream.write_batch(batch)
            self._file.flush()
        except OSError:
            self.abandon()  # At once, since even dropping the file would flush it.
            raise
        self._batches += 1
        if self._file.tell() >= segment_bytes or self._batches == MOST_SEGMENT_BATCHES:
            self.seal()

    def seal(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._close_file()

    def abandon(self) -> None:
        """Arrow would flush its whole buffer again, and after a short write those bytes pass for samples."""
        if self._file is not None:
            with suppress(OSError):
                self._raw.close()
        with suppress(OSError, pa.ArrowInvalid):
            self._close_file()

    def _close_file(self) -> None:
        file, self._file, self._stream = self._file, None, None
        if file is not None:
            file.close()


class StripWriter:
    """After an OSError, such as a full disk, it can only be abandoned."""

    def __init__(self, directory: Path, info: StripInfo, segment_bytes: int = SEGMENT_BYTES) -> None:
        self.directory, self.info, self.segment_bytes = directory, info, segment_bytes
        self.end_index, self.last_ns = info.first_index, 0
        serials = {name.level: name.serial + 1 for name in segment_names(directory)}
        self._levels = {
            level: _LevelWriter(directory, level, batches.schema_of(info, level), serials.get(level, 0))
            for level in LEVELS
        }
        self._waiting: list[list[Summaries]] = [[] for _ in range(LEVEL_COUNT)]
        self._due_s: list[float | None] = [None] * LEVEL_COUNT

    def append(self, slab: Slab) -> None:
        heads = slab.finest.heads
        if slab.samples:
            self._write(SAMPLES, batches.batch_of_samples(slab.samples, self._levels[SAMPLES].schema), heads)
        self.end_index, self.last_ns = int(r.ends(heads)[-1]), int(heads[r.LAST_NS, -1])
        self.summarise(0, slab.finest)

    def summarise(self, level: int, finer: Summaries) -> None:
        """Add rows of this level, or of a finer one, to those that wait for it."""
        waiting = self._waiting[level]
        waiting.append(_at_level(finer, level))
        if (
            sum(each.row_count for each in waiting) >= MOST_WAITING_ROWS
            or sum(each.cells.nbytes for each in waiting) >= MOST_WAITING_BYTES
        ):
            self._write_waiting(level)

    def tick(self, now_s: float) -> None:
        """Write the summaries that have waited long enough."""
        for level, wait_s in enumerate(SUMMARY_WAITS_S):
            if not self._waiting[level]:
                continue
            if (due_s := self._due_s[level]) is None:
                self._due_s[level] = now_s + wait_s
            elif now_s >= due_s:
                self._write_waiting(level)

    def seal(self) -> None:
        """Write all that waits and finish each open segment, so that any of them may be evicted."""
        for level in range(LEVEL_COUNT):
            if self._waiting[level]:
                self._write_waiting(level)
        for writer in self._levels.values():
            writer.seal()

    def close(self, *, is_mended: bool = False) -> None:
        self.seal()
        segments = self._levels[SAMPLES].serial
        end = StripEnd(
            end_index=self.end_index, last_ns=self.last_ns, sample_segments=segments, is_mended=is_mended
        )
        save(self.directory / END_FILE, end)

    def abandon(self) -> None:
        for writer in self._levels.values():
            writer.abandon()

    def _write_waiting(self, level: int) -> None:
        rows = _at_level(summaries.joined(self._waiting[level]), level)
        self._waiting[level], self._due_s[level] = [], None
        self._write(level, batches.batch_of_summaries(rows, self._levels[level].schema), rows.heads)
        if level + 1 < LEVEL_COUNT:
            self.summarise(level + 1, rows)
            # A sealed segment may be evicted at once, so the next level must have all that it had.
            if self._levels[level].is_sealed and self._waiting[level + 1]:
                self._write_waiting(level + 1)

    def _write(self, level: int, batch: pa.RecordBatch, heads: Int64s) -> None:
        first_index, first_ns = int(heads[r.FIRST_INDEX, 0]), int(heads[r.FIRST_NS, 0])
        self._levels[level].write(batch, first_index, first_ns, self.segment_bytes)


def _at_level(rows: Summaries, level: int) -> Summaries:
    buckets = rows.heads[r.FIRST_INDEX] // (BUCKET_SAMPLES * FAN_OUT**level)
    return summaries.merged(rows, summaries.group_starts(buckets, rows.heads[r.GAP]))
