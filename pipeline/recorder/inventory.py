"""The history's files, and the disk that they take. Only open strips are looked at more than once."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.archive.deletion import delete_strip, is_users_copy
from pipeline.archive.description import END_FILE, STRIP_FILE
from pipeline.archive.names import SAMPLES, segment_names, source_directories, strip_directories
from pipeline.recorder.disk import BLOCK_BYTES
from pipeline.recorder.eviction import Piece, StripFiles


class Inventory:
    def __init__(self, archive: Path) -> None:
        self._archive = archive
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

    def delete(self, segments: Iterable[Path]) -> None:
        """And the folders that this leaves empty."""
        for path in segments:
            path.unlink(missing_ok=True)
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
