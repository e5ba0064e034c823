"""The recording that is under way, as commands see it. `recording_writer` does the writing."""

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
from pipeline.errors import FieldError, PipelineError
from pipeline.protocol.recorder import RecordingInfo, RecordingStatus, StartRecording
from pipeline.recorder import disk
from pipeline.recorder.access import make_folder
from pipeline.recorder.context import Context
from pipeline.recorder.disk import reason
from pipeline.recorder.state import (
    MadeRecording,
    MadeRecordings,
    OpenRecording,
    RecordingPlan,
    Saved,
    SourcePosition,
)
from pipeline.text import printable

log = logging.getLogger(__name__)


SPARE_FILE, SPARE_BYTES = ".spare", 2**18
"""Given up when the disk is full, so that the manifest can say so."""
REMEMBERED_RECORDINGS = 16
CUT = "the hub stopped while this was being recorded, so it lacks all that came after that"


class Recordings:
    def __init__(self, context: Context, saved: Saved) -> None:
        self._context, self._saved, self._lock = context, saved, threading.Lock()
        self.plan, self.listing = saved.run.plan, RecordingList(context, saved)
        left = saved.load("recording", OpenRecording)
        self.interrupted = Path(left.path) if left and not self.plan else None
        """What an earlier run of the hub was recording, until it has been mended."""
        self._cut: RecordingStatus | None = None
        if self.interrupted and left and left.status:
            self._cut = left.status.model_copy(update={"state": "failed", "stop_ns": None, "notes": (CUT,)})

    @property
    def status(self) -> RecordingStatus | None:
        """Until this run of the hub has a recording, that which the last run's end cut short."""
        return plan.status if (plan := self.plan) else self._cut

    def status_of(self, request_id: str | None) -> RecordingStatus | None:
        """The newest, unless that one is remembered."""
        newest = self.status
        return next((each for each in self._saved.run.ended if each.request_id == request_id), newest)

    @property
    def open_plan(self) -> RecordingPlan | None:
        return plan if (plan := self.plan) and plan.status.state in ("recording", "finishing") else None

    def start(self, command: StartRecording, asked_ns: int) -> None:
        if command.request_id and self.plan and self.plan.status.request_id == command.request_id:
            return
        if plan := self.open_plan:
            raise PipelineError(f"{plan.status.path} is being recorded; stop that first")
        path = self._place(command.path)
        from pipeline.recorder.recording_plan import plan_recording

        plan = plan_recording(self._context, command, str(path), asked_ns)
        self._make(path, plan)
        self.listing.add(plan.status, plan.created_ns)
        with self._lock:
            ended = [*self._saved.run.ended, *filter(None, [self.status])][-REMEMBERED_RECORDINGS:]
            self._saved.change_run(plan=plan, ended=tuple(ended))
            self.plan = plan
        self.save_open()
        log.info("recording to %s", path)
        self._context.has_work.set()

    def save_open(self) -> None:
        """Leave word of the open recording for the hub's next run."""
        if plan := self.open_plan:
            self._saved.keep("recording", OpenRecording(path=plan.status.path, status=plan.status))

    def follow_step(self) -> None:
        """Move the stop with a step of the host's clock, so that a duration stays what was asked for."""
        stepped_ns = self._context.stepped_ns()
        with self._lock:
            if (plan := self.open_plan) and plan.stepped_ns != stepped_ns:
                stop_ns = plan.status.stop_ns and plan.status.stop_ns + stepped_ns - plan.stepped_ns
                status = plan.status.model_copy(update={"stop_ns": stop_ns})
                self.plan = plan.model_copy(update={"status": status, "stepped_ns": stepped_ns})
                self._saved.change_run(plan=self.plan)

    def stop(self, asked_ns: int) -> None:
        self.follow_step()
        with self._lock:
            if (status := self.status) is None:
                raise PipelineError("nothing is being recorded")
            if status.state == "recording":
                self._change(None, state="finishing", stop_ns=min(asked_ns, status.stop_ns or asked_ns))
        self._context.has_work.set()

    def report(self, stops: dict[int, SourcePosition] | None = None, **status: Any) -> None:
        if status.get("state") in ("finished", "failed"):
            self._saved.keep("recording", None)
        if self.plan and ("path" in status or status.get("state") in ("finished", "failed")):
            self.listing.update(self.plan.status.model_copy(update=status))
        with self._lock:
            self._change(stops, **status)

    def forget_interrupted(self, **found: Any) -> None:
        """`found` are the fields of its status that its files have told."""
        self._cut = self._cut and self._cut.model_copy(update=found)
        if self._cut:
            self.listing.update(self._cut)
        self.interrupted = None
        if not self.plan:
            self._saved.keep("recording", None)

    def manifest(self, plan: RecordingPlan) -> Manifest:
        state = self._context.hub().state
        return Manifest(
            kind="recording",
            created_ns=plan.created_ns,
            calibration=state.calibration,
            layouts=state.layouts,
            notes=plan.status.notes,
        )

    def _change(self, stops: dict[int, SourcePosition] | None, **changes: Any) -> None:
        before = self.plan
        assert before
        status = before.status.model_copy(update=changes)
        self.plan = before.model_copy(update={"status": status} | ({} if stops is None else {"stops": stops}))
        # A successor counts the samples and bytes for itself.
        saved_fields = attrgetter("state", "notes", "path")
        if stops is not None or saved_fields(status) != saved_fields(before.status):
            self._saved.change_run(plan=self.plan)

    def _place(self, given: str) -> Path:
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

    def _make(self, path: Path, plan: RecordingPlan) -> None:
        try:
            if path.parent == self._context.recordings_dir:
                make_folder(self._context, path.parent)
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
    return FieldError(
        "path",
        f"cannot record to {path} ({reason(error)}); its directory must exist, be writable and have room",
    )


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
