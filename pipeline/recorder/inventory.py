"""The history's files, and the disk that they take. Only open strips are looked at more than once."""

from __future__ import annotations

import logging
import math
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.archive.deletion import delete_strip, is_users_copy
from pipeline.archive.description import END_FILE, STRIP_FILE
from pipeline.archive.losses import utc_text
from pipeline.archive.names import SAMPLES, segment_names, source_directories, strip_directories
from pipeline.recorder.disk import BLOCK_BYTES
from pipeline.recorder.eviction import Piece, StripFiles
from pipeline.text import mebibytes, printable

log = logging.getLogger(__name__)

LOG_PERIOD_S = 60.0
"""A full history deletes several files a second, and a line for each would push all else out of the log."""


@dataclass
class _Deleted:
    """Of one source."""

    oldest_ns: int
    newest_ns: int
    """When the oldest and the newest file began."""
    sample_files: int = 0
    summary_files: int = 0
    size_bytes: int = 0


class DeletionLog:
    """Accounts for every file that the history deletes: the first at once, and then in a line a minute."""

    def __init__(self) -> None:
        self.reason = ""
        """The limits that are in force."""
        self.total_bytes = 0
        self._waiting: dict[Path, _Deleted] = {}
        self._due_s = -math.inf

    def add(self, strip: Path, piece: Piece) -> None:
        deleted = self._waiting.setdefault(strip.parent, _Deleted(piece.first_ns, piece.first_ns))
        deleted.oldest_ns = min(deleted.oldest_ns, piece.first_ns)
        deleted.newest_ns = max(deleted.newest_ns, piece.first_ns)
        if piece.name.startswith("samples"):
            deleted.sample_files += 1
        else:
            deleted.summary_files += 1
        deleted.size_bytes += piece.size_bytes
        self.total_bytes += piece.size_bytes

    def write_if_due(self, now_s: float) -> None:
        if self._waiting and now_s >= self._due_s:
            self._due_s = now_s + LOG_PERIOD_S
            self.write()

    def write(self) -> None:
        for source, deleted in self._waiting.items():
            log.info(
                "deleted %d files of samples and %d of summaries (%s) from %s, begun from %s to %s,"
                " to keep within %s",
                deleted.sample_files,
                deleted.summary_files,
                mebibytes(deleted.size_bytes),
                printable(str(source)),
                utc_text(deleted.oldest_ns),
                utc_text(deleted.newest_ns),
                self.reason,
            )
        self._waiting = {}


class Inventory:
    """Lists the history's files for an eviction, and deletes those that it dooms."""

    def __init__(self, archive: Path, deletions: DeletionLog) -> None:
        self._archive, self._deletions = archive, deletions
        self._strips: dict[Path, StripFiles] = {}
        self._own_sources: set[Path] = set()

    def survey(self, open_strips: Collection[Path], sealed: Collection[Path] = ()) -> list[StripFiles]:
        """Those in `sealed` have no open segment just now."""
        known, self._strips = self._strips, {}
        for source in source_directories(self._archive):
            if source not in self._own_sources and is_users_copy(source):
                continue
            self._own_sources.add(source)
            for directory in strip_directories(source):
                strip = known.get(directory) or StripFiles(directory, is_open=True)
                if strip.is_open:
                    strip.is_open = directory in open_strips
                    _look(strip, is_sealed=not strip.is_open or directory in sealed)
                self._strips[directory] = strip
        return list(self._strips.values())

    def delete(self, segments: Iterable[tuple[Path, Piece]]) -> None:
        """And the folders that this leaves empty."""
        for directory, piece in segments:
            (directory / piece.name).unlink(missing_ok=True)
            self._deletions.add(directory, piece)
        for strip in [each for each in self._strips.values() if each.is_spent]:
            delete_strip(strip.directory)
            del self._strips[strip.directory]
            with suppress(OSError):  # It has other strips.
                strip.directory.parent.rmdir()


def _look(strip: StripFiles, *, is_sealed: bool) -> None:
    known = {piece.name: piece for kind in strip.kinds for piece in kind if piece.is_sealed}
    for kind in strip.kinds:
        kind.clear()
    for name in segment_names(strip.directory):
        if (piece := known.get(str(name))) is None:
            try:
                status = (strip.directory / str(name)).stat()
            except FileNotFoundError:
                continue
            size_bytes = status.st_blocks * BLOCK_BYTES
            piece = Piece(str(name), name.first_index, name.first_ns, size_bytes, status.st_mtime, is_sealed)
        if own := strip.kinds[name.level - SAMPLES]:
            own[-1].is_sealed = True
        own.append(piece)
    strip.other_bytes = 0
    for path in (strip.directory, strip.directory / STRIP_FILE, strip.directory / END_FILE):
        with suppress(FileNotFoundError):
            strip.other_bytes += path.stat().st_blocks * BLOCK_BYTES
