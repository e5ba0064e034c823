"""The list of a hub's recordings: those that it has made anywhere, and any in its `recordings` folder."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache

from pipeline.archive.description import MANIFEST_FILE, Manifest, load_manifest
from pipeline.errors import PipelineError
from pipeline.protocol.recorder import RecordingInfo, RecordingStatus
from pipeline.recorder import disk
from pipeline.recorder.context import Context
from pipeline.recorder.saved import MadeRecording, MadeRecordings, Saved
from pipeline.text import printable

MAX_RECORDINGS = 1000
MAX_SAVED_NOTES = 3
"""The manifest has them all, unless the disk failed. The first then says so."""


class RecordingList:
    """Each has a name that no other has, since that is all that a remote client knows it by.

    It only reads the folders: one that a user has deleted or replaced is left out.
    """

    def __init__(self, context: Context, saved: Saved) -> None:
        self._folder, self._saved, self._lock = context.recordings_dir, saved, threading.Lock()
        self._made = (saved.load("recordings", MadeRecordings) or MadeRecordings()).recordings
        self._read = LRUCache[tuple[Path, int, int], tuple[Manifest, int]](2 * MAX_RECORDINGS)

    def add(self, status: RecordingStatus, created_ns: int) -> None:
        with self._lock:
            others = [each for each in self._made if each.info.path != status.path]
            wanted = Path(status.path).name
            others = [each for each in others if each.info.name != wanted or os.path.lexists(each.info.path)]
            taken = {each.info.name for each in others}
            taken |= {path.name for path in self._own_folders() if str(path) != status.path}
            made = MadeRecording(created_ns=created_ns, info=_info(_free_name(wanted, taken), status))
            self._made = (*others, made)[-MAX_RECORDINGS:]
        self.save()

    def update(self, status: RecordingStatus) -> None:
        """It has ended, or has been moved."""
        with self._lock:
            self._made = tuple(
                each.model_copy(update={"info": _info(each.info.name, status)})
                if _is_same(each.info, status)
                else each
                for each in self._made
            )
        self.save()

    def save(self) -> None:
        with self._lock:
            if self._made:
                self._saved.keep("recordings", MadeRecordings(recordings=self._made))

    def list(self, newest: RecordingStatus | None) -> tuple[RecordingInfo, ...]:
        """Oldest first. It waits for the disk, and belongs to one thread."""
        found: dict[str, RecordingInfo] = {}
        made_ns: dict[str, int] = {}
        for made in self._made:
            info = made.info
            manifest, size_bytes = self._look_at(Path(info.path))
            if manifest is None or manifest.created_ns != made.created_ns:
                continue
            if newest and _is_same(info, newest):
                info = _info(info.name, newest)
            elif info.state in ("recording", "finishing"):  # A crash came before its end was saved.
                info = info.model_copy(update={"state": "failed", "stop_ns": None, "size_bytes": size_bytes})
            notes = tuple(dict.fromkeys((*info.notes, *manifest.notes)))
            found[info.name] = info.model_copy(update={"notes": notes})
            made_ns[info.name] = made.created_ns  # A pre-roll puts its start before that.
        known_paths = {each.path for each in found.values()}
        for path in self._own_folders():
            manifest, size_bytes = (None, 0) if str(path) in known_paths else self._look_at(path)
            if manifest:
                name = _free_name(path.name, found)
                found[name] = RecordingInfo(
                    name=name,
                    path=str(path),
                    start_ns=manifest.created_ns,
                    size_bytes=size_bytes,
                    notes=manifest.notes,
                )
        return tuple(
            sorted(found.values(), key=lambda each: made_ns.get(each.name, each.start_ns))[-MAX_RECORDINGS:]
        )

    def _own_folders(self) -> Iterator[Path]:
        """A name that is not text cannot be sent."""
        with suppress(OSError):
            yield from sorted(path for path in self._folder.iterdir() if printable(path.name) == path.name)

    def _look_at(self, path: Path) -> tuple[Manifest | None, int]:
        """A recording's manifest and size. They are read again only when the manifest has changed."""
        try:
            status = (path / MANIFEST_FILE).stat()
            key = path, status.st_ino, status.st_mtime_ns
            if key not in self._read:
                manifest = load_manifest(path).model_copy(update={"calibration": (), "layouts": ()})
                if manifest.kind != "recording":
                    return None, 0
                self._read[key] = manifest, disk.used_bytes(path)
        except (OSError, PipelineError):
            return None, 0
        return self._read[key]


def _info(name: str, status: RecordingStatus) -> RecordingInfo:
    fields = status.model_dump(include=set(RecordingInfo.model_fields) - {"notes"})
    return RecordingInfo(name=name, notes=status.notes[:MAX_SAVED_NOTES], **fields)


def _is_same(info: RecordingInfo, status: RecordingStatus) -> bool:
    return (info.request_id, info.start_ns) == (status.request_id, status.start_ns)


def _free_name(name: str, taken: Collection[str]) -> str:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in taken)
