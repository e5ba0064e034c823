"""Recordings as commands see them: the one that is under way, and the list of all."""

from __future__ import annotations

import itertools
import logging
import os
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from pipeline.archive.layout import MANIFEST_FILE, Manifest, load_manifest, save_manifest
from pipeline.errors import FieldError, PipelineError, reason_of
from pipeline.protocol.recorder import RecordingInfo, RecordingStatus, StartRecording
from pipeline.recorder import disk
from pipeline.recorder.context import Context
from pipeline.recorder.state import (
    MadeRecording,
    MadeRecordings,
    Note,
    OpenRecording,
    RecordingPlan,
    SavedFile,
    SourcePosition,
)
from pipeline.text import printable

log = logging.getLogger(__name__)
SPARE_FILE, SPARE_BYTES = ".spare", 2**18
"""A recording gives up this file when the disk is full, so that its manifest can say so."""
REMEMBERED_RECORDINGS = 16

_OPEN_STATES = ("recording", "finishing")
CUT = "the hub stopped while this was being recorded, so it lacks all that came after that"
MAX_RECORDINGS = 1000
MAX_SAVED_NOTES = 3
"""The manifest has all the notes, unless the disk failed. The first then says so."""


class Recordings:
    """The hub's one recording at a time: it starts and stops it, and knows how the last few ended.

    The command thread and the writing thread share it. `plan` is replaced and never changed, so it can be
    read without a lock, and it is saved whenever a successor would need to know.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._lock = context, threading.Lock()
        self._open_file = SavedFile(context.data_dir, "recording", OpenRecording, context.warn)
        self.plan, self.listing = context.saved.state.plan, RecordingList(context)
        left = self._open_file.load()
        self.interrupted = Path(left.path) if left and not self.plan else None
        """What an earlier start of the hub was recording, until it has been mended."""
        self._cut: RecordingStatus | None = None
        if self.interrupted and left and left.status:
            self._cut = left.status.model_copy(update={"state": "failed", "stop_ns": None, "notes": (CUT,)})

    @property
    def status(self) -> RecordingStatus | None:
        """The newest recording. Before the first, it is any that the hub's last stop cut short."""
        plan = self.plan
        return plan.status if plan else self._cut

    def status_of(self, request_id: str | None) -> RecordingStatus | None:
        """The recording that a request started if it is remembered, and else the newest."""
        newest, ended = self.status, self._context.saved.state.ended
        return next((each for each in ended if each.request_id == request_id), newest)

    @property
    def open_plan(self) -> RecordingPlan | None:
        """The plan of the recording that is under way, if one is."""
        plan = self.plan
        return plan if plan and plan.status.state in _OPEN_STATES else None

    def start(self, command: StartRecording, asked_ns: int) -> None:
        """Plan a recording and make its folder. It takes every sample that arrives after `asked_ns`."""
        if command.request_id and self.plan and self.plan.status.request_id == command.request_id:
            return
        plan = self.open_plan
        if plan:
            raise PipelineError(f"{plan.status.path} is being recorded; stop that first")
        path = self._checked_path(command.path)
        from pipeline.recorder.recording_plan import plan_recording

        plan = plan_recording(self._context, command, str(path), asked_ns)
        self._make_folder(path, plan)
        self.listing.add(plan.status, plan.created_ns)
        with self._lock:
            ended = [*self._context.saved.state.ended, *filter(None, [self.status])][-REMEMBERED_RECORDINGS:]
            self._context.saved.change(plan=plan, ended=tuple(ended))
            self.plan = plan
        self.save_open()
        log.info("recording to %s", path)
        self._context.has_work.set()

    def save_open(self) -> None:
        """Save which recording is open, so that the hub's next start can mend it."""
        plan = self.open_plan
        if plan:
            self._open_file.save(OpenRecording(path=plan.status.path, status=plan.status))

    def follow_clock_step(self) -> None:
        """Move the stop with a step of the host's clock, so that a duration stays what was asked for."""
        stepped_ns = self._context.stepped_ns()
        with self._lock:
            plan = self.open_plan
            if plan and plan.stepped_ns != stepped_ns:
                stop_ns = plan.status.stop_ns and plan.status.stop_ns + stepped_ns - plan.stepped_ns
                status = plan.status.model_copy(update={"stop_ns": stop_ns})
                self.plan = plan.model_copy(update={"status": status, "stepped_ns": stepped_ns})
                self._context.saved.change(plan=self.plan)

    def stop(self, asked_ns: int) -> None:
        self.follow_clock_step()
        with self._lock:
            status = self.status
            if status is None:
                raise PipelineError("nothing is being recorded")
            if status.state == "recording":
                self._change({"state": "finishing", "stop_ns": min(asked_ns, status.stop_ns or asked_ns)})
        self._context.has_work.set()

    def update(
        self,
        *,
        stops: dict[int, SourcePosition] | None = None,
        notes: tuple[Note, ...] | None = None,
        **status: Any,
    ) -> None:
        """Take the writer's news: where each source stops, all the notes, or other fields of the status."""
        has_ended = status.get("state") in ("finished", "failed")
        if has_ended:
            self._open_file.save(None)
        if self.plan and (has_ended or "path" in status):
            self.listing.update(self.plan.status.model_copy(update=status))
        changes: dict[str, Any] = {} if stops is None else {"stops": stops}
        if notes is not None:
            changes["notes"], status["notes"] = notes, tuple(note.text for note in notes)
        with self._lock:
            self._change(status, **changes)

    def forget_interrupted(self, **found: Any) -> None:
        """The interrupted recording is mended. `found` is what its files tell of its status."""
        self._cut = self._cut and self._cut.model_copy(update=found)
        if self._cut:
            self.listing.update(self._cut)
        self.interrupted = None
        if not self.plan:
            self._open_file.save(None)

    def manifest(self, plan: RecordingPlan) -> Manifest:
        tables = self._context.manifest_tables()
        return Manifest(kind="recording", created_ns=plan.created_ns, notes=plan.status.notes, **tables)

    def _change(self, status_changes: dict[str, Any], **plan_changes: Any) -> None:
        before = self.plan
        assert before
        status = before.status.model_copy(update=status_changes)
        self.plan = before.model_copy(update={"status": status, **plan_changes})
        # A successor counts the samples and bytes for itself, so those need no saving.
        saved_fields = attrgetter("stops", "notes", "status.state", "status.path")
        if saved_fields(self.plan) != saved_fields(before):
            self._context.saved.change(plan=self.plan)

    def _checked_path(self, given: str) -> Path:
        context, path = self._context, Path(given)
        if not path.is_absolute():
            if "/" in given or given.startswith("."):
                raise FieldError("path", f"{given[:80]!r} is neither an absolute path nor a plain name")
            path = context.recordings_dir / given
        if os.path.lexists(path):
            raise _exists(path)
        for folder in (context.history_dir, context.shots_dir):
            if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
                raise FieldError("path", f"the hub deletes what is old in {folder}; record somewhere else")
        return path

    def _make_folder(self, path: Path, plan: RecordingPlan) -> None:
        try:
            if path.parent == self._context.recordings_dir:
                disk.make_folder(path.parent, self._context.settings.group)
            path.mkdir()
        except FileExistsError:
            raise _exists(path) from None
        except OSError as error:
            raise _unwritable(path, error) from None
        try:
            save_manifest(path, self.manifest(plan))
            (path / SPARE_FILE).write_bytes(bytes(SPARE_BYTES))
        except (OSError, PipelineError) as error:
            shutil.rmtree(path, ignore_errors=True)
            raise _unwritable(path, error) from None


def _exists(path: Path) -> PipelineError:
    return FieldError("path", f"{path} exists, and is never overwritten; choose another name")


def _unwritable(path: Path, error: Exception) -> PipelineError:
    remedy = "its directory must exist, be writable and have room"
    return FieldError("path", f"cannot record to {path} ({reason_of(error)}); {remedy}")


class RecordingList:
    """The recordings that the hub has made anywhere, and any others in its `recordings` folder.

    Each has a name that no other has, since that is all that a remote client knows it by. The list only reads
    the folders, and leaves out one that a user has deleted or replaced.
    """

    def __init__(self, context: Context) -> None:
        self._folder, self._lock = context.recordings_dir, threading.Lock()
        self._file = SavedFile(context.data_dir, "recordings", MadeRecordings, context.warn)
        self._made = (self._file.load() or MadeRecordings()).recordings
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
        """Note that a recording has ended, or has been moved."""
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
                self._file.save(MadeRecordings(recordings=self._made))

    def list(self, newest: RecordingStatus | None) -> tuple[RecordingInfo, ...]:
        """The recordings, oldest first. It waits for the disk, and belongs to one thread."""
        found: dict[str, RecordingInfo] = {}
        made_ns: dict[str, int] = {}
        for made in self._made:
            info = made.info
            manifest, size_bytes = self._look_at(Path(info.path))
            if manifest is None or manifest.created_ns != made.created_ns:
                continue
            if newest and _is_same(info, newest):
                info = _info(info.name, newest)
            elif info.state in _OPEN_STATES:  # A crash came before its end was saved.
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
        oldest_first = sorted(found.values(), key=lambda each: made_ns.get(each.name, each.start_ns))
        return tuple(oldest_first[-MAX_RECORDINGS:])

    def _own_folders(self) -> Iterator[Path]:
        """Those in the hub's own folder, but for any whose name is not text and so cannot be sent."""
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
