"""The data directory's `shots` folder, and what each shot's manifest says of it.

A shot is written under a hidden name and gets its own only when it is whole, and it is hidden again before it
is deleted. So a folder with a shot's name is always a whole shot.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from pipeline.archive.deletion import KeptShot, beyond_budget, delete_archive
from pipeline.archive.layout import (
    MANIFEST_FILE,
    RUN_FILE,
    Manifest,
    load_manifest,
    save,
    save_manifest,
    source_directories,
)
from pipeline.errors import PipelineError
from pipeline.protocol.recorder import ShotInfo
from pipeline.protocol.triggers import CaptureInfo, Missing, Qualifier, TriggerSettings
from pipeline.recorder import disk
from pipeline.recorder.context import Context
from pipeline.runtime.files import sync
from pipeline.text import mebibytes

log = logging.getLogger(__name__)
DRAFT_PREFIX, DELETING_PREFIX = ".writing-", ".deleting-"
UNFINISHED = "this shot has not been written to its end"
"""A draft's manifest has this note, for whoever opens it. It is stored, so it must never change."""


class _Tolerant(BaseModel):
    """The base of the stored models, in which a field may be added but never changed.

    They require little, and pass on fields that they do not know, so that any release can list and label any
    shot.
    """

    model_config = ConfigDict(frozen=True, extra="allow")


class StoredMissing(_Tolerant):
    """What a capture lacked, as a shot's manifest has it."""

    source_id: str
    start_ns: int
    stop_ns: int
    cause: str = ""
    signals: tuple[str, ...] = ()
    samples: int = 0
    lacking_ns: int = 0


class StoredCapture(_Tolerant):
    """The capture that a shot was made of, as its manifest has it."""

    number: int = 0
    trigger: str = ""
    cause: str = "signal"
    time_ns: int
    pre_ns: int
    post_ns: int
    source_ids: tuple[str, ...] = ()
    summaries_only: tuple[str, ...] = ()
    missing: tuple[StoredMissing, ...] = ()
    positions: tuple[tuple[str, int, int], ...] = ()
    """How far each source had got. They mean something only in the start of the hub that took it."""


class ShotRecord(_Tolerant):
    """The `shot` field of a shot's manifest."""

    name: str
    number: int
    label: str = ""
    pinned: bool = False
    capture: StoredCapture
    settings: dict[str, Any] = {}
    """The fields that docs/reference/trigger.md lists."""
    run_id: str = ""
    """The start of the hub in which the capture has its number."""
    size_bytes: int = 0

    def info(self, path: Path, state: Literal["writing", "kept"], notes: tuple[str, ...]) -> ShotInfo:
        """What clients are told of the shot."""
        capture = _known(self.capture.model_dump(), CaptureInfo)
        capture["missing"] = [_known(span, Missing) for span in capture["missing"]]
        capture["cause"] = self.capture.cause if self.capture.cause in ("forced", "auto") else "signal"
        fields = _known(self.settings, TriggerSettings)
        if isinstance(fields.get("qualifier"), dict):
            fields["qualifier"] = _known(fields["qualifier"], Qualifier)
        try:
            settings = TriggerSettings.model_validate(fields)
        except ValidationError:
            settings, notes = TriggerSettings(), (*notes, "this release cannot show its trigger's settings")
        return ShotInfo(
            name=path.name,
            number=self.number,
            state=state,
            label=self.label,
            pinned=self.pinned,
            capture=CaptureInfo.model_validate(capture),
            settings=settings,
            path=str(path),
            size_bytes=self.size_bytes,
            notes=notes,
        )


def _known(fields: dict[str, Any], kind: type[BaseModel]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in kind.model_fields}


@dataclass(frozen=True)
class Shot:
    """One shot, kept or waiting to be written."""

    path: Path
    created_ns: int
    """No two shots have the same, so it tells a shot from a later one of the same name."""
    record: ShotRecord
    notes: tuple[str, ...] = ()
    is_kept: bool = False
    fault: str = ""
    """Why it cannot be written for now."""

    @property
    def draft(self) -> Path:
        """The hidden folder in which it is written."""
        return self.path.with_name(f"{DRAFT_PREFIX}{self.created_ns}")

    @cached_property
    def info(self) -> ShotInfo:
        if self.is_kept:
            return self.record.info(self.path, "kept", self.notes)
        return self.record.info(self.path, "writing", (self.fault,) if self.fault else ())

    def manifest(self) -> Manifest:
        notes = self.notes if self.is_kept else (*self.notes, UNFINISHED)
        shot = self.record.model_dump(mode="json")
        return Manifest(kind="shot", created_ns=self.created_ns, notes=notes, shot=shot)


class ShotFolder:
    """The list of shots, kept in step with their folders and within their budget.

    It may be shared between threads, and reading it never waits for a change.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._directory, self._lock = context, context.shots_dir, threading.RLock()
        self.shots: dict[str, Shot] = {}
        """Oldest first. Replaced, never changed."""
        self.revision = time.time_ns() // 1000
        self.relist()

    def relist(self) -> None:
        """Take the shots that the folder has now. Those that wait stay, and are written there."""
        with self._lock:
            found = [*filter(None, map(self._load, self._directory.glob("*"))), *self.unwritten()]
            self.shots = {shot.path.name: shot for shot in sorted(found, key=lambda shot: shot.created_ns)}
            self.revision += 1

    def find(self, name: str) -> Shot:
        shot = self.shots.get(name)
        if shot:
            return shot
        raise PipelineError(f"there is no shot {name!r}; `streamhub shots list` shows those that are kept")

    def current(self, shot: Shot) -> Shot | None:
        """The shot as it is now, or None if it has been deleted."""
        found = self.shots.get(shot.path.name)
        return found if found and found.created_ns == shot.created_ns else None

    def unwritten(self) -> list[Shot]:
        return [shot for shot in self.shots.values() if not shot.is_kept]

    def add(self, record: ShotRecord, notes: tuple[str, ...]) -> Shot:
        """List a new shot, and give it a name. Until `save_draft`, only this process knows of it."""
        with self._lock:
            name = free_name(record.number, self.shots, lambda name: os.path.lexists(self._directory / name))
            newest = next(reversed(self.shots.values()), None)
            created_ns = max(self._context.now_ns(), newest.created_ns + 1 if newest else 0)
            record = record.model_copy(update={"name": name})
            return self._put(Shot(self._directory / name, created_ns, record, notes))

    def save_draft(self, shot: Shot) -> None:
        """Write the manifest of a shot that waits, so that a successor would finish it."""
        with self._lock:
            current = self.current(shot)
            if current and not current.is_kept:
                disk.make_folder(self._directory, self._context.settings.group)
                shot.draft.mkdir(exist_ok=True)
                save(shot.draft / MANIFEST_FILE, current.manifest())

    def set_fault(self, shot: Shot, fault: str) -> None:
        with self._lock:
            current = self.current(shot)
            if current and current.fault != fault:
                self._put(replace(current, fault=fault))

    def finish(self, shot: Shot, notes: list[str], **changes: Any) -> None:
        """Publish a shot whose samples are on disk. `changes` go in its record."""
        with self._lock:
            current = self.current(shot)
            if current is None:
                delete_archive(shot.draft)
                return
            record, every_note = current.record.model_copy(update=changes), (*current.notes, *notes)
            kept = Shot(shot.path, shot.created_ns, record, tuple(dict.fromkeys(every_note)), is_kept=True)
            save_manifest(shot.draft, kept.manifest().model_copy(update=self._context.manifest_tables()))
            shot.draft.rename(shot.path)
            self._put(kept)
            self.evict()
        sync(self._directory)

    def change(self, name: str, **changes: Any) -> Shot:
        with self._lock:
            shot = self.find(name)
            shot = replace(shot, record=shot.record.model_copy(update=changes))
            if shot.is_kept:
                fields = {"shot": shot.manifest().shot}
                save_manifest(shot.path, load_manifest(shot.path).model_copy(update=fields))
            self._put(shot)
            with suppress(OSError):  # It is saved again when it is finished.
                self.save_draft(shot)
            return shot

    def delete(self, name: str, why: str) -> None:
        with self._lock:
            shot = self.find(name)
            if shot.record.pinned:
                raise PipelineError(f"shot {name} is pinned; unpin it first")
            hidden = shot.path.with_name(f"{DELETING_PREFIX}{name}")
            with suppress(FileNotFoundError):
                (shot.path if shot.is_kept else shot.draft).rename(hidden)
            self.shots = {each: kept for each, kept in self.shots.items() if each != name}
            self.revision += 1
        log.info("deleted shot %s, %s", name, why)
        _delete_hidden(hidden)

    def evict(self) -> None:
        """Delete the oldest shots beyond the budget, if there is one."""
        budget_bytes = self._context.settings.shots_bytes
        if not budget_bytes:
            return
        with self._lock:
            kept = [
                KeptShot(shot.path, shot.record.name, shot.record.size_bytes, shot.record.pinned)
                for shot in self.shots.values()
                if shot.is_kept
            ]
            to_delete, size_bytes = beyond_budget(kept, budget_bytes)
            for shot in to_delete:
                with suppress(OSError):
                    self.delete(shot.path.name, f"the oldest beyond the budget of {mebibytes(budget_bytes)}")
            warning = (
                f"the pinned shots and the newest take {mebibytes(size_bytes)}, and the budget is"
                f" {mebibytes(budget_bytes)}; unpin some, or raise --shots-budget"
            )
            self._context.warn("budget", warning * (size_bytes > budget_bytes))

    def _put(self, shot: Shot) -> Shot:
        self.shots = self.shots | {shot.path.name: shot}
        self.revision += 1
        return shot

    def _load(self, folder: Path) -> Shot | None:
        """The shot in a folder, if it is one. It also clears up after a predecessor that was killed."""
        is_draft = folder.name.startswith(DRAFT_PREFIX)
        try:
            if folder.name.startswith(DELETING_PREFIX):
                _delete_hidden(folder)
                return None
            has_manifest = (folder / MANIFEST_FILE).exists()
            if is_draft and not has_manifest:
                delete_archive(folder)
            if not has_manifest and not _has_runs(folder):
                return None  # It has only a user's own files, or has just gone.
            manifest = load_manifest(folder)
            record = ShotRecord.model_validate(manifest.shot)
            path = folder.with_name(record.name) if is_draft else folder
            path.name.encode()
        except (PipelineError, ValidationError, ValueError, OSError):
            if folder.is_dir():
                self._context.warn("shot folder", f"{folder} is not a shot that this release can list")
            return None
        notes = tuple(note for note in manifest.notes if note != UNFINISHED)
        return Shot(path, manifest.created_ns, record, notes, is_kept=not is_draft)


def free_name(number: int, names: Iterable[str], is_taken: Callable[[str], bool]) -> str:
    """A shot's name. Later shots of a number have higher suffixes, even if an earlier one has gone."""
    parts = (name.partition("-") for name in names)
    suffixes = (suffix or "1" for first, _, suffix in parts if first == str(number))
    highest = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)
    candidates = (f"{number}-{each}" if each > 1 else str(number) for each in count(highest + 1))
    return next(name for name in candidates if not is_taken(name))


def _has_runs(folder: Path) -> bool:
    return any(any(source.glob(f"*/{RUN_FILE}")) for source in source_directories(folder))


def _delete_hidden(hidden: Path) -> None:
    """Delete a hidden shot. Any files of a user's own go back to where they were."""
    delete_archive(hidden)
    with suppress(OSError):  # Usually there are none.
        hidden.rename(hidden.with_name(hidden.name.removeprefix(DELETING_PREFIX)))
