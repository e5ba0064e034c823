"""Write one run: append blocks to its segments, keep its summaries, and finish it after a crash.

Files are only ever appended to, so a reader may follow them, and a killed writer leaves at worst a torn last
batch.
"""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.archive import batches, checksums, summaries
from pipeline.archive import rows as r
from pipeline.archive.blocks import MAX_BATCH_GAPS, DiskBlock
from pipeline.archive.checksums import Contents
from pipeline.archive.disk_run import DiskRun
from pipeline.archive.disk_view import DiskView
from pipeline.archive.layout import (
    END_FILE,
    LEVELS,
    SAMPLES,
    RunEnd,
    RunInfo,
    SegmentName,
    save,
    segment_names,
    source_directories,
)
from pipeline.archive.segment import END_OF_STREAM, DamageError
from pipeline.archive.source_reader import SourceReader
from pipeline.archive.summaries import Summaries
from pipeline.native.records import Int64s
from pipeline.store.kernels.signal_group import BUCKET_SAMPLES, FAN_OUT, LEVEL_COUNT
from pipeline.store.query.view import GoneError

log = logging.getLogger(__name__)

SEGMENT_BYTES = 64 * 2**20
MAX_SEGMENT_BATCHES = 512
"""A stream has no index, so a reader goes through a segment once before it can seek in it."""
BUFFER_BYTES = 2**16
"""Smaller buffers are copied, and written together."""
MAX_WRITE_PIECES = os.sysconf("SC_IOV_MAX")
SUMMARY_WAITS_S = (8.0, 32.0, 64.0, 64.0)
"""How long each level's rows wait, so that a night is few batches. Finer levels serve meanwhile."""
MAX_WAITING_ROWS, MAX_WAITING_BYTES = 4096, 2**20


class RunWriter:
    """Appends blocks to one run. Samples are written at once, and summaries wait to make larger batches.

    Whatever a sealed segment held is in the next coarser level by then, so that the segment may be evicted.
    After an OSError, such as a full disk, the writer can only be abandoned.
    """

    def __init__(self, directory: Path, info: RunInfo, segment_bytes: int = SEGMENT_BYTES) -> None:
        self.directory, self.info, self.segment_bytes = directory, info, segment_bytes
        self.end_index, self.last_ns = info.first_index, 0
        serials = {name.level: name.serial + 1 for name in segment_names(directory)}
        self._levels = {
            level: _LevelWriter(directory, level, batches.schema_of(info, level), serials.get(level, 0))
            for level in LEVELS
        }
        self._waiting: list[list[Summaries]] = [[] for _ in range(LEVEL_COUNT)]
        self._waiting_gaps: list[list[Int64s]] = [[] for _ in range(LEVEL_COUNT)]
        self._due_s: list[float | None] = [None] * LEVEL_COUNT

    def append(self, block: DiskBlock) -> None:
        heads, gaps = block.finest.heads, block.gaps
        if gaps.size:
            gaps = gaps[:, gaps[r.GAP_CAUSE] != 0]
        if block.samples:
            batch = batches.batch_of_samples(block.samples, self._levels[SAMPLES].schema)
            self._write(SAMPLES, batch, heads, gaps)
        self.end_index, self.last_ns = int(r.ends(heads[:, -1])), int(heads[r.LAST_NS, -1])
        self.summarise(0, block.finest, gaps)
        # A sealed segment may be evicted at once, so the summaries must have all that it had.
        if block.samples and self._levels[SAMPLES].is_sealed:
            self._write_waiting(0)

    def summarise(self, level: int, finer: Summaries, gaps: Int64s) -> None:
        """Add a block's finest rows, or a batch of the level below, to the rows that wait for a level.

        The finest level has every gap. A coarser one has about as many as there are finer rows, with the
        nearest joined, as an envelope at its resolution would join them.
        """
        waiting, waiting_gaps = self._waiting[level], self._waiting_gaps[level]
        if gaps.shape[1]:
            waiting_gaps.append(r.thinned_gaps(gaps, max(finer.row_count, FAN_OUT)) if level else gaps)
        waiting.append(_at_level(finer, level) if level else finer)
        if (
            sum(each.row_count for each in waiting) >= MAX_WAITING_ROWS
            or sum(each.cells.nbytes for each in waiting) >= MAX_WAITING_BYTES
            or sum(each.shape[1] for each in waiting_gaps) >= MAX_BATCH_GAPS
        ):
            self._write_waiting(level)

    def tick(self, now_s: float) -> None:
        """Write the summaries that have waited long enough."""
        for level, wait_s in enumerate(SUMMARY_WAITS_S):
            if not self._waiting[level]:
                continue
            due_s = self._due_s[level]
            if due_s is None:
                self._due_s[level] = now_s + wait_s
            elif now_s >= due_s:
                self._write_waiting(level)

    def seal(self) -> None:
        """Write all that waits and finish each open segment, so that any of them may be evicted."""
        for level in range(LEVEL_COUNT):
            self._write_waiting(level)
        for writer in self._levels.values():
            writer.seal()

    def close(self, *, is_mended: bool = False) -> None:
        """Finish the run, which can then take no more."""
        self.seal()
        segments = self._levels[SAMPLES].serial
        end = RunEnd(
            end_index=self.end_index, last_ns=self.last_ns, sample_segments=segments, is_mended=is_mended
        )
        save(self.directory / END_FILE, end)

    def abandon(self) -> None:
        """Leave the run as a crash would."""
        for writer in self._levels.values():
            writer.abandon()

    def _write_waiting(self, level: int) -> None:
        if not self._waiting[level]:
            return
        rows = _at_level(summaries.joined(self._waiting[level]), level)
        gaps = r.concatenate_gaps(self._waiting_gaps[level])
        self._waiting[level], self._waiting_gaps[level], self._due_s[level] = [], [], None
        batch = batches.batch_of_summaries(rows, gaps, self._levels[level].schema)
        self._write(level, batch, rows.heads, gaps)
        if level + 1 < LEVEL_COUNT:
            self.summarise(level + 1, rows, gaps)
            # A sealed segment may be evicted at once, so the next level must have all that it had.
            if self._levels[level].is_sealed:
                self._write_waiting(level + 1)

    def _write(self, level: int, batch: pa.RecordBatch, heads: Int64s, gaps: Int64s) -> None:
        (first_index, _, first_ns, *_), (last_index, count, _, last_ns, *_) = heads[:, [0, -1]].T.tolist()
        contents = Contents(first_index, last_index + count, first_ns, last_ns, gaps.shape[1])
        self._levels[level].write(batch, contents, self.segment_bytes)


def _at_level(rows: Summaries, level: int) -> Summaries:
    """Merge finer rows into the buckets of a level."""
    bucket_samples = BUCKET_SAMPLES * FAN_OUT**level
    buckets = rows.heads[r.FIRST_INDEX] // bucket_samples
    is_cut = summaries.follows_long_gap(rows.heads, bucket_samples)
    is_cut[1:] |= rows.heads[r.FIRST_INDEX, 1:] != r.ends(rows.heads)[:-1]  # Mending passes over damage.
    return summaries.merged(rows, summaries.group_starts(buckets, is_cut))


class _LevelWriter:
    """Writes the segments of one level, starting a new file whenever one is full.

    It opens its file for each batch, since a hub may have thousands of these and only 1,024 descriptors.
    """

    def __init__(self, directory: Path, level: int, schema: pa.Schema, serial: int) -> None:
        self.schema, self.serial, self._directory, self._level = schema, serial, directory, level
        self._sink, self._path = _Sink(), directory
        self._stream: Any = None
        self._batches = self._size_bytes = 0

    @property
    def is_sealed(self) -> bool:
        return self._stream is None

    def write(self, batch: pa.RecordBatch, contents: Contents, segment_bytes: int) -> None:
        if self._stream is None:
            name = SegmentName(self._level, self.serial, contents.first_index, contents.first_ns)
            self._path, self._batches, self._size_bytes = self._directory / str(name), 0, 0
            self._stream = pa.ipc.new_stream(pa.PythonFile(self._sink, "w"), self.schema)
            self.serial += 1
        blank = checksums.blank_label(batch.get_total_buffer_size())
        self._stream.write_batch(batch, custom_metadata={checksums.KEY: blank})
        (start, *rest), self._sink.pieces = self._sink.pieces, [bytearray()]
        views = [memoryview(each).cast("B") for each in rest if len(each)]
        checksums.fill_label(start, views, blank, self._size_bytes, contents)
        self._append(memoryview(start), *views)
        self._batches += 1
        if self._size_bytes >= segment_bytes or self._batches == MAX_SEGMENT_BATCHES:
            self.seal()

    def seal(self) -> None:
        if self._stream is not None:
            self._append(memoryview(END_OF_STREAM))
        self.abandon()

    def abandon(self) -> None:
        self._stream, self._sink = None, _Sink()

    def _append(self, *pieces: memoryview) -> None:
        making = 0 if self._size_bytes else os.O_CREAT | os.O_TRUNC
        try:
            fd = os.open(self._path, os.O_WRONLY | os.O_APPEND | making, 0o666)
            try:
                _write_all(fd, list(pieces))
            finally:
                os.close(fd)
        except OSError:
            self.abandon()  # Nothing may follow a torn batch, not even a seal.
            raise
        self._size_bytes += sum(map(len, pieces))


class _Sink:
    """Takes what Arrow writes of a batch, so that it can be labelled. Large buffers are not copied."""

    closed = False

    def __init__(self) -> None:
        self.pieces: list[bytearray | pa.Buffer] = [bytearray()]

    def write(self, data: bytes | pa.Buffer) -> None:
        if len(data) >= BUFFER_BYTES and isinstance(data, pa.Buffer):
            self.pieces += [data, bytearray()]
        else:
            self.pieces[-1] += data


def _write_all(fd: int, pieces: list[memoryview]) -> None:
    while pieces:
        written_bytes = os.writev(fd, pieces[:MAX_WRITE_PIECES])
        while pieces and written_bytes >= len(pieces[0]):
            written_bytes -= len(pieces.pop(0))
        if written_bytes:
            pieces[0] = pieces[0][written_bytes:]


def mend_archive(archive: Path) -> tuple[int, int | None]:
    """Mend every run of an archive that nothing is writing. Returns its samples' count and newest time."""
    samples, last_ns = 0, None
    for source in source_directories(archive):
        for run in SourceReader(source).listed():
            if not run.is_intact:
                mend(run.load())
            for span in run.spans[-1:]:
                samples += (span.end - run.first_index) * len(run.signals.records)
                last_ns = max(last_ns or span.stop_ns, span.stop_ns)
    return samples, last_ns


def mend(run: DiskRun) -> None:
    """Finish a run that a killed recorder left open, so that its summaries can outlive its samples.

    It only adds files. A torn segment stays as it is, and readers pass over its tail.
    """
    if run.end or not run.spans:
        return
    view = run.spans[-1].view
    assert isinstance(view, DiskView)
    writer, columns = RunWriter(run.directory, run.info), range(len(run.info.signals))
    try:
        lasts = [level.last() for level in view.levels]
        ends = [last.end_index if last else 0 for last in lasts]
        # The coarsest first, since each level hands its new rows on to the next.
        for level in reversed(range(1, len(ends))):
            for batch in view.levels[level - 1].batches(ends[level], ends[level - 1]):
                first = max(batch.first_index, ends[level])
                rows = view.levels[level - 1].summaries(columns, first, batch.end_index)
                if rows.row_count:
                    writer.summarise(level, rows, r.gaps_among(batch.gaps(), first, batch.end_index))
        first = max(*ends, view.raw_first)
        for batch in view.raw.batches(first, view.end):
            low = max(first, batch.first_index)
            if low < batch.end_index:
                block = view.block(columns, low, batch.end_index)
                writer.summarise(0, block.finest, block.gaps)
        writer.end_index, writer.last_ns = view.end, view.last_ns
        writer.close(is_mended=True)
    except (DamageError, GoneError) as error:  # It can be read as it is, and must not stop the writing.
        log.warning("cannot mend %s (%s)", run.directory, str(error) or "it lacks some samples")
    finally:
        writer.abandon()
