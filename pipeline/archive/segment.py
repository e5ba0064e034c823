"""Read segments: Arrow streams that may still be growing, may have been cut short, or may be damaged.

A Segment finds the Batches in one file. Its undamaged stretches are Parts, and a Level searches the parts of
one level of a run by index or by time.

A file is open only while a batch is copied from it. So a reader needs few descriptors, however many signal
groups it follows, and a file that is evicted frees its space at once.
"""

from __future__ import annotations

import logging
import os
import resource
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from cachetools import TTLCache, cached
from numpy.typing import NDArray

from pipeline.archive import batches, summaries
from pipeline.archive import rows as r
from pipeline.archive.batches import BatchReader
from pipeline.archive.checksums import MAX_LABEL_BYTES, ChecksumError, Contents, Label, find_label
from pipeline.archive.layout import SAMPLES, SegmentName
from pipeline.archive.summaries import Summaries
from pipeline.errors import PipelineError, reason_of
from pipeline.native.records import Int64s
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.view import GoneError, HoleError
from pipeline.text import printable

log = logging.getLogger(__name__)

Result = TypeVar("Result")

END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
CACHE_BYTES = 64 * 2**20
"""What queries have read is cached, since a view that is being dragged reads small batches again and again.
"""
CACHE_S = 60.0
"""Or a process that only follows the history would fill the cache with what it never reads again."""
ENTRY_BYTES = 400
MAX_CACHED_SAMPLES = 8192
SMALL_BATCH_BYTES, SMALL_BATCHES, SMALL_BATCH_S = 2**18, 32, 2.0
"""Small batches are kept parsed for a moment, or reading each of their signals would take quadratic time."""
SCAN_BYTES = 4 * 2**20
"""Pages count as the process's memory until they are unmapped, so a scan maps its file anew this often."""
LABEL_SEARCH_BYTES = 4096

SPARE_DESCRIPTORS = 64
UNKNOWN_GAP_COUNT = -1
"""The gap count of a batch of version 1, which has no label."""

_cache = cached(
    TTLCache(CACHE_BYTES, CACHE_S, getsizeof=lambda array: array.nbytes + ENTRY_BYTES),
    lambda *key: key,
    threading.Lock(),
)
_FIRST_INDEX, _END_INDEX = attrgetter("first_index"), attrgetter("end_index")


class DamageError(PipelineError):
    """A segment is damaged in a way that cannot be shown as a gap. Reading it again would not help."""


class Batch(NamedTuple):
    """Where one batch lies in its segment, and what it holds. Reading a damaged one raises HoleError."""

    segment: Segment
    offset_bytes: int
    size_bytes: int
    first_index: int
    end_index: int
    first_ns: int
    last_ns: int
    gap_count: int

    @property
    def contents(self) -> Contents:
        return Contents(self.first_index, self.end_index, self.first_ns, self.last_ns, self.gap_count)

    def read(self, take: Callable[[BatchReader], Result]) -> Result:
        """Call `take` on the batch's reader, bypassing the cache that queries fill."""
        try:
            is_small = self.size_bytes <= SMALL_BATCH_BYTES
            return take(_small_reader(self) if is_small else self.segment.reader(self))
        except ChecksumError:
            self.segment.check(self)
            raise HoleError from None

    # What these return is cached, and must not be changed.

    def rows(self) -> Int64s:
        return _copied(self, BatchReader.rows)

    def gaps(self) -> Int64s:
        return _copied(self, BatchReader.gaps) if self.gap_count else r.no_gaps()

    def stamps_ns(self) -> Int64s:
        return _copied(self, BatchReader.stamps_ns)

    def cells(self, columns: Sequence[int]) -> Int64s:
        return _copied(self, BatchReader.cells, tuple(columns))

    def values(self, columns: Sequence[int], first: int, end: int) -> list[NDArray[Any]]:
        own = slice(first - self.first_index, end - self.first_index)
        if len(columns) == 1 and self.end_index - self.first_index <= MAX_CACHED_SAMPLES:
            return [_copied(self, _one_signal, *columns)[own]]
        return self.read(lambda reader: reader.values(columns, own))


def _one_signal(reader: BatchReader, column: int) -> NDArray[Any]:
    return reader.values([column], slice(None))[0]


@_cache
def _copied(batch: Batch, take: Callable[..., NDArray[Any]], *arguments: object) -> NDArray[Any]:
    return batch.read(lambda reader: take(reader, *arguments))


@cached(TTLCache(SMALL_BATCHES, SMALL_BATCH_S), lambda batch: batch, threading.Lock())
def _small_reader(batch: Batch) -> BatchReader:
    reader = batch.segment.reader(batch, copies=True)
    reader.check_all()
    return reader


class Part(NamedTuple):
    """Consecutive batches of a segment with no damage among them, as far as was known when it was made."""

    segment: Segment
    first_index: int
    first_ns: int
    own: list[Batch] | None
    """None for the whole of a segment, which then need not have been read yet."""
    known_faults: int

    def batches(self) -> list[Batch]:
        """Raises HoleError if more damage has been found since."""
        found = self.segment.batches()
        if self.segment.faults != self.known_faults:
            raise HoleError
        return self.own or found


class Segment:
    """One segment file: an index of its batches, built when first needed, and the damage found so far.

    It may be shared between threads. Only a run of version 1 may have segments of that version.
    """

    def __init__(self, directory: Path, name: SegmentName, schema: pa.Schema, run_version: int) -> None:
        self.name, self.path, self._schema = name, directory / str(name), schema
        self._lock = threading.RLock()
        self._batches: list[Batch] = []
        self._whole_bytes = self._seen_bytes = 0
        self._is_scanned = self._is_sealed = self._is_in_use = self._has_damaged_tail = False
        self._damaged: set[Batch] = set()
        self._held_fds: list[int] = []
        self.has_checksums: bool | None = True if run_version > 1 else None
        """None until its schema has been read."""
        self.faults = 0
        """It rises each time that damage is found."""

    def is_sealed(self) -> bool:
        """Whether it ends as a finished stream does. It reads only the last bytes, so damage shows later."""
        if not self._is_sealed:
            with self._open() as file:
                self._is_sealed = _ends_with_seal(file)
        return self._is_sealed

    def look_again(self) -> None:
        """Scan for new batches next time, since the file may have grown."""
        with self._lock:
            self._is_scanned = False

    def drop_unused_index(self) -> None:
        """Free the index if nobody has asked for it since the last call. It can be built again."""
        with self._lock:
            if self._is_sealed and not (self._is_in_use or self.faults):
                self._batches, self._whole_bytes, self._is_scanned = [], 0, False
            self._is_in_use = False

    def batches(self) -> list[Batch]:
        """The batches that are completely written, the damaged among them. The list only ever grows."""
        with self._lock:
            self._is_in_use = True
            if not self._is_scanned:
                while self._scan_some():
                    pass
                self._is_scanned = True
            return self._batches

    def parts(self) -> list[Part]:
        """Its stretches without known damage. A sealed file with none is not even scanned."""
        with self._lock:
            is_filled = (self.is_sealed() and not self.faults) or self.batches()
            if not self.faults:
                return [Part(self, self.name.first_index, self.name.first_ns, None, 0)] if is_filled else []
            groups: list[list[Batch]] = []
            end_bytes = -1
            for batch in (each for each in self._batches if each not in self._damaged):
                if batch.offset_bytes != end_bytes:
                    groups.append([])
                groups[-1].append(batch)
                end_bytes = batch.offset_bytes + batch.size_bytes
            return [Part(self, own[0].first_index, own[0].first_ns, own, self.faults) for own in groups]

    def damaged_indices(self) -> list[range]:
        """The samples known to be damaged. The last range is endless if the damage reaches the file's end."""
        with self._lock:
            if not self.faults:
                return []
            found, first = list[range](), self.name.first_index
            for part in self.parts():
                found.append(range(first, part.first_index))
                first = part.batches()[-1].end_index
            last = self._batches[-1] if self._batches else None
            if self._has_damaged_tail or last in self._damaged:
                end = last.end_index if last and not self._has_damaged_tail else ENDLESS_NS
                found.append(range(first, end))
            return [each for each in found if each]

    def torn_bytes(self) -> int:
        """How much follows the last complete batch of a file that is not sealed."""
        self.batches()
        return 0 if self.is_sealed() else self._seen_bytes - self._whole_bytes

    def check(self, failed: Batch | None = None) -> None:
        """Check every batch, since one fault is seldom alone and each find makes a query start again."""
        with self._lock:
            if failed in self._damaged:
                return
            found = {failed} if failed else set()
            for batch in self.batches():
                try:
                    self.reader(batch).check_all()
                except ChecksumError:
                    found.add(batch)
            if found - self._damaged:
                self._damaged |= found
                self._note_fault()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the file readable, even if it is deleted or renamed. Raises GoneError if it has gone."""
        with self._lock:
            try:
                fd = os.dup(self._held_fds[0]) if self._held_fds else os.open(self.path, os.O_RDONLY)
            except FileNotFoundError:
                raise GoneError from None
            self._held_fds.append(fd)
        try:
            yield
        finally:
            with self._lock:
                self._held_fds.remove(fd)
                os.close(fd)

    def reader(self, batch: Batch, *, copies: bool = False) -> BatchReader:
        """Unless it `copies`, the file stays mapped for as long as the reader is kept."""
        with self._open() as file:
            try:
                file.seek(batch.offset_bytes)
                size_bytes = batch.size_bytes
                data = pa.py_buffer(file.read(size_bytes)) if copies else file.read_buffer(size_bytes)
                if self.has_checksums:
                    return BatchReader(data, self._schema, batch.contents)
                return BatchReader(data, batches.version_1_of(self._schema), None)
            except (OSError, EOFError, pa.ArrowException):
                raise self.damage("it has changed since it was opened") from None

    def damage(self, reason: str) -> DamageError:
        return DamageError(printable(f"{self.path} is damaged: {reason}"))

    def _note_fault(self) -> None:
        if not self.faults:
            log.warning("%s; what it lacks is a gap", self.damage("a batch is not as it was written"))
        self.faults += 1

    def _open(self) -> pa.MemoryMappedFile:
        try:
            with self._lock:
                held = f"/proc/self/fd/{self._held_fds[0]}" if self._held_fds else None
                return pa.memory_map(held or bytes(self.path))
        except FileNotFoundError:
            raise GoneError from None
        except OSError as error:
            raise PipelineError(printable(f"cannot read {self.path} ({reason_of(error)})")) from None

    def _scan_some(self) -> bool:
        """Index the next batches, and return whether there may be more."""
        with self._open() as file:
            self._seen_bytes = file.size()
            if self.has_checksums is None and not self._read_version(file):
                return False
            until_bytes = self._whole_bytes + SCAN_BYTES
            while self._add_labelled(file) if self.has_checksums else self._add_version_1(file):
                if self._whole_bytes >= until_bytes:
                    return True
            self._judge_tail(file)
        return False

    def _read_version(self, file: pa.MemoryMappedFile) -> bool:
        """Returns whether the schema told the version. Mending adds new files to old runs."""
        try:
            found = pa.ipc.read_schema(pa.ipc.read_message(file))
        except (OSError, EOFError, pa.ArrowException):
            self._judge_tail(file)
            return False
        if not (found.equals(self._schema) or found.equals(batches.version_1_of(self._schema))):
            raise self.damage("its columns are not those that its strip.json lists")
        self.has_checksums = found.equals(self._schema)
        return True

    def _next_label(self, file: pa.MemoryMappedFile) -> Label | None:
        """The label after the last indexed batch. It is within the next few bytes, unless it is damaged."""
        for at in range(self._whole_bytes, self._seen_bytes, LABEL_SEARCH_BYTES):
            data = file.read_at(min(LABEL_SEARCH_BYTES + MAX_LABEL_BYTES, file.size() - at), at)
            from_bytes = 0
            while label := find_label(data, from_bytes):
                label_at = at + label.place.start
                # A signal's values may happen to be the text of a label.
                if self._whole_bytes <= label.offset_bytes < label_at < label.offset_bytes + label.head_bytes:
                    return label
                from_bytes = label.place.stop
        return None

    def _add_labelled(self, file: pa.MemoryMappedFile) -> bool:
        label = self._next_label(file)
        if label is None or label.offset_bytes + label.size_bytes > self._seen_bytes:
            return False
        if label.offset_bytes > self._whole_bytes:
            self._note_fault()
        self._batches.append(Batch(self, label.offset_bytes, label.size_bytes, *label.contents))
        self._whole_bytes, self._has_damaged_tail = label.offset_bytes + label.size_bytes, False
        return True

    def _add_version_1(self, file: pa.MemoryMappedFile) -> bool:
        """After a power cut a file may have its full length, but zeros in place of its newest bytes."""
        try:
            _pass_message(file, self._whole_bytes)
            size_bytes = file.tell() - self._whole_bytes
            file.seek(self._whole_bytes)
            rows = BatchReader(file.read_buffer(size_bytes), batches.version_1_of(self._schema), None).rows()
        except (OSError, EOFError, ValueError, pa.ArrowException):
            return False
        if not rows.shape[1] or rows[r.COUNT].min() < 1:
            return False
        indices = int(rows[r.FIRST_INDEX, 0]), int(r.ends(rows)[-1])
        expected = self._batches[-1].end_index if self._batches else self.name.first_index
        if self.name.level == SAMPLES and indices != (expected, expected + rows[r.COUNT].sum()):
            return False
        times_ns = int(rows[r.FIRST_NS, 0]), int(rows[r.LAST_NS, -1])
        self._batches.append(
            Batch(self, self._whole_bytes, size_bytes, *indices, *times_ns, UNKNOWN_GAP_COUNT)
        )
        self._whole_bytes += size_bytes
        return True

    def _judge_tail(self, file: pa.MemoryMappedFile) -> None:
        """A crash or a write in progress leaves the start of a batch. Anything more than that is damage."""
        if self._has_damaged_tail or self._seen_bytes - self._whole_bytes <= len(END_OF_STREAM):
            return
        label = self._next_label(file) if self.has_checksums else None
        if label and label.offset_bytes == self._whole_bytes:
            self._is_sealed = False  # Whatever its last values look like.
            return
        self._has_damaged_tail = _ends_with_seal(file)
        if self.has_checksums:
            with suppress(OSError, EOFError, pa.ArrowException):
                _pass_message(file, self._whole_bytes)
                self._has_damaged_tail = True
        if self._has_damaged_tail:
            self._note_fault()


class Level:
    """One level of a run, samples or summaries: finds its batches and rows by index or by time."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts, self.segments = parts, [part.segment for part in parts]
        self._first_indices = [part.first_index for part in parts]
        self._first_times_ns = [part.first_ns for part in parts]
        self.first_index = self._first_indices[0] if parts else ENDLESS_NS
        self.first_ns = self._first_times_ns[0] if parts else ENDLESS_NS

    def batches(self, first: int, end: int) -> Iterator[Batch]:
        """The batches that have any of the samples from `first` up to `end`."""
        low = max(bisect_right(self._first_indices, first) - 1, 0)
        for part in self.parts[low : bisect_left(self._first_indices, end)]:
            own = part.batches()
            yield from own[bisect_right(own, first, key=_END_INDEX) : bisect_left(own, end, key=_FIRST_INDEX)]

    def last(self) -> Batch | None:
        newest_first = (part.batches() for part in reversed(self.parts))
        return next((own[-1] for own in newest_first if own), None)

    def hold(self, indices: range, files: ExitStack) -> None:
        """Keep the segments of some samples readable for as long as `files` is open.

        Those beyond what the process may open are still read by name, and so are lost if they are deleted.
        """
        segments = list(dict.fromkeys(self.segments))
        ends = [*(each.name.first_index for each in segments[1:]), indices.stop]
        for segment, end in zip(segments, ends, strict=True):
            if segment.name.first_index < indices.stop and end > indices.start and _can_open_another():
                files.enter_context(segment.held())

    def row_reaching(self, time_ns: int) -> tuple[Batch, int] | None:
        """The first row that ends at or after a time: its batch, and its place in that."""
        for part in self.parts[max(bisect_left(self._first_times_ns, time_ns) - 1, 0) :]:
            own = part.batches()
            at = bisect_left(own, time_ns, key=attrgetter("last_ns"))
            if at < len(own):
                return own[at], int(own[at].rows()[r.LAST_NS].searchsorted(time_ns))
        return None

    def row_begun(self, time_ns: int) -> tuple[Batch, int] | None:
        """The last row that starts at or before a time: its batch, and its place in that."""
        for part in reversed(self.parts[: bisect_right(self._first_times_ns, time_ns)]):
            own = part.batches()
            at = bisect_right(own, time_ns, key=attrgetter("first_ns"))
            if at:
                return own[at - 1], int(own[at - 1].rows()[r.FIRST_NS].searchsorted(time_ns, "right")) - 1
        return None

    def summaries(self, columns: Sequence[int], first: int, end: int) -> Summaries:
        """The rows that start among these samples."""
        pieces = []
        for batch in self.batches(first, end):
            heads = batch.rows()[: len(r.HEAD_FIELDS)]
            no_cells = (len(r.CELL_FIELDS), 0, heads.shape[1])
            piece = Summaries(heads, batch.cells(columns) if columns else np.empty(no_cells, np.int64))
            if batch.first_index < first or batch.end_index > end:
                piece = piece.take(slice(*heads[r.FIRST_INDEX].searchsorted([first, end])))
            pieces.append(piece)
        return summaries.joined(pieces or [summaries.no_summaries(len(columns))])


def _ends_with_seal(file: pa.MemoryMappedFile) -> bool:
    at = file.size() - len(END_OF_STREAM)
    return bool(at > 0 and file.read_at(len(END_OF_STREAM), at) == END_OF_STREAM)


def _pass_message(file: pa.MemoryMappedFile, offset_bytes: int) -> None:
    """Seek past the batch that starts at an offset. The first batch takes in the schema."""
    file.seek(offset_bytes)
    for _ in range(1 if offset_bytes else 2):
        pa.ipc.read_message(file)


def _can_open_another() -> bool:
    """It raises the process's limit on open files if it has to, and leaves some for other uses."""
    lowest_free = os.open("/", os.O_PATH)
    os.close(lowest_free)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if lowest_free + SPARE_DESCRIPTORS >= soft:
        soft = min(2 * soft, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return lowest_free + SPARE_DESCRIPTORS < soft
