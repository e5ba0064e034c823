"""Write one recording, from its plan to its last fsync."""

from __future__ import annotations

import errno
import logging
import os
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.archive.copier import Copier
from pipeline.archive.layout import GroupKey, load_manifest, save_manifest
from pipeline.archive.writer import mend_archive
from pipeline.client.missing_samples import names_text
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.protocol.messages import Source
from pipeline.recorder import disk
from pipeline.recorder.context import Context
from pipeline.recorder.copiers import Copiers, name_of
from pipeline.recorder.notes import PRE_ROLL_MARK, SourceSignals, pre_roll_notes, recording_notes
from pipeline.recorder.recording_plan import progress_of, wanted, wanted_of_earlier_run
from pipeline.recorder.recordings import CUT, SPARE_FILE, Recordings
from pipeline.recorder.state import RecordingPlan
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.spans import Span
from pipeline.store.query.view import Place
from pipeline.text import printable

log = logging.getLogger(__name__)

ARRIVING_NS = 100_000_000
"""What was sent just before a stop may still be on its way through an ingest."""
SHOWING_NS = 500_000_000
"""Readers see an epoch's first samples by then."""
MEASURING_S = 1.0
MISSED = " samples left the rings before they could be written; raise --memory, or record less"
DISCONNECTED = ": it was disconnected, and its samples broke off at "
REFUSED = ": the hub could not keep what it sent at "


def mend_recording(path: Path) -> dict[str, Any]:
    """One that the hub's last run left open. Returns the fields of its status that its files tell."""
    found: dict[str, Any] = {}
    try:
        (path / SPARE_FILE).unlink(missing_ok=True)
        manifest = load_manifest(path)
        found["notes"] = tuple(dict.fromkeys((*manifest.notes, CUT)))
        if manifest.created_ns:  # A damaged one is left for its user to mend.
            save_manifest(path, manifest.model_copy(update=found))
        found["samples"], found["stop_ns"] = mend_archive(path)
        found["size_bytes"] = disk.used_bytes(path)
    except (OSError, PipelineError) as error:  # It can be read as it is.
        log.warning("cannot mend %s (%s)", path, disk.reason(error))
    return found


class RecordingWriter:
    def __init__(self, context: Context, recordings: Recordings, syncing: Executor) -> None:
        self._context, self._recordings, self._syncing = context, recordings, syncing
        self._hub, self._path = context.hub(), Path(self._plan.status.path)
        self._copiers, self._folder = Copiers(self._hub, self._begin), disk.OpenFolder(self._path)
        self._manifest = recordings.manifest(self._plan).model_copy(update={"created_ns": 0})
        self._earlier: tuple[int, int] | None = None
        """The samples that predecessors wrote and missed."""
        self._measured_s, self._complete_ns, self._free_bytes = 0.0, 0, 0
        self._ending: Future[None] | None = None
        self._missed_notes: tuple[str, ...] = ()
        """Those that count for `_copiers`. Any others are a predecessor's, and stay."""
        self._sources: dict[str, Source] = {}
        """Those that it has been recording, by id."""
        self._connected: set[str] = set()
        """The ids of those that have been connected meanwhile."""

    @property
    def is_over(self) -> bool:
        return bool(self._ending and self._ending.done() and self._ending.result() is None)

    @property
    def is_stopping(self) -> bool:
        now_ns = self._context.now_ns()
        self._recordings.follow_step()
        stop_ns = self._plan.status.stop_ns
        return self._ending is not None or (stop_ns is not None and now_ns >= stop_ns)

    def advance(self) -> bool:
        """Returns whether there is more to write at once."""
        try:
            return self._ending is None and self._advance()
        except (OSError, PipelineError) as error:
            self._copiers.abandon()
            if self._follow_folder():
                return True
            self._ending = self._syncing.submit(self._end, disk.reason(error))
            return False

    def close(self) -> None:
        """The process is ending. A successor in this run of the hub goes on, and takes the note out again."""
        with suppress(OSError, PipelineError):
            if self._ending is None:
                self._follow_folder()
                self._copiers.close()
                (self._path / SPARE_FILE).unlink(missing_ok=True)
                manifest = self._recordings.manifest(self._plan)
                manifest = manifest.model_copy(update={"notes": (*manifest.notes, CUT)})
                self._syncing.submit(save_manifest, self._path, manifest).result()
                disk.sync_folder(self._path)

    @property
    def _plan(self) -> RecordingPlan:
        assert self._recordings.plan
        return self._recordings.plan

    def _follow_folder(self) -> bool:
        """Returns whether it, or a folder above it, has been renamed. The writing then goes on there."""
        path = self._folder.new_path() if self._folder.is_replaced else None
        if path is None or printable(str(path)) != str(path):
            return False
        log.info("%s has been moved, and the recording goes on in %s", self._path, path)
        self._copiers.abandon()
        self._path, self._copiers, self._earlier = path, Copiers(self._hub, self._begin), None
        self._missed_notes = ()
        self._folder.reopen(path)
        self._recordings.report(path=str(path))
        self._recordings.save_open()
        return True

    def _advance(self) -> bool:
        if self._folder.is_replaced and not self._follow_folder():
            raise PipelineError("it has been deleted")
        if self._earlier is None:
            self._earlier = mend_archive(self._path)[0], self._plan.status.missed_samples
        if self.is_stopping and self._plan.stops is None and not self._mark_stops():
            return False
        if not self._has_room():
            self._copiers.close()
            self._ending = self._syncing.submit(self._end, os.strerror(errno.ENOSPC))
            return False
        is_complete = self._plan.stops is not None and self._context.now_ns() >= self._complete_ns
        is_behind = self._copiers.advance()
        self._report()
        if is_complete and not is_behind:
            self._copiers.close()
            self._ending = self._syncing.submit(self._end, "")
        elif (manifest := self._recordings.manifest(self._plan)) != self._manifest:
            self._manifest = manifest
            self._syncing.submit(save_manifest, self._path, manifest)
        return is_behind

    def _begin(self, source: Source) -> Copier | None:
        plan, store_id = self._plan, self._hub.state.store_id(source)
        if plan.names is not None and source.id not in plan.names:
            return None
        if plan.stops is not None and source.number not in plan.stops:
            return None

        self._sources[source.id] = source
        start = plan.starts.get(source.number)

        def locate(group: GroupKey, span: Span, later: Iterator[Span]) -> Place | None:
            if group.store != store_id:
                return wanted_of_earlier_run(span, later, start, plan.created_ns)
            return wanted(group, span, later, start, (self._plan.stops or {}).get(source.number))

        start_ns = start.time_ns if start and start.time_ns < ENDLESS_NS else -ENDLESS_NS
        names = None if plan.names is None else plan.names[source.id]
        store, history = self._hub.store(source.id), self._hub.disk(source.id)
        return Copier(
            self._path,
            name_of(source),
            store,
            store_id,
            names=names,
            start_ns=start_ns,
            history=history,
            locate=locate,
        )

    def _mark_stops(self) -> bool:
        status, stops = self._plan.status, {}
        assert status.stop_ns is not None
        if self._context.now_ns() < status.stop_ns + ARRIVING_NS:
            return False
        for source in self._hub.state.sources:
            with suppress(UnknownSignalError):
                reach, now_ns = progress_of(self._hub.store(source.id)), self._context.now_ns()
                # A duration is exact for a source that keeps time. One that runs ahead gives all that came.
                is_exact = status.state == "recording" and reach.newest_ns < now_ns + ARRIVING_NS
                stops[source.number] = reach.mark(status.stop_ns if is_exact else ENDLESS_NS)
                if not reach.is_shown:
                    self._complete_ns = now_ns + SHOWING_NS
        self._recordings.report(stops, state="finishing")
        return True

    def _has_room(self) -> bool:
        """It stops before the history would have to give way to it."""
        context = self._context
        if not context.settings.history_bytes:
            return True
        try:
            if self._path.stat().st_dev != context.data_dir.stat().st_dev:
                return True
        except FileNotFoundError:  # The data directory has been renamed, and is soon made again.
            return True
        free_bytes, margin_bytes = disk.margins(self._path)
        # The next turn may take as much as the last, but another program's large file is no guide to that.
        turn_bytes = min(max(self._free_bytes - free_bytes, 0), 4 * margin_bytes)
        self._free_bytes = free_bytes
        return free_bytes >= 2 * margin_bytes + turn_bytes

    def _report(self) -> None:
        assert self._earlier
        counts, status = self._copiers.counts, self._plan.status
        missed, notes, size_bytes = self._earlier[1] + counts.missed, status.notes, status.size_bytes
        if missed != status.missed_samples:
            lines = tuple(
                printable(f"{self._sources[source_id].settings.label}:{names_text(names)}: {count:,}{MISSED}")
                for (source_id, names), count in self._copiers.missed.items()
            )
            notes = (*(note for note in notes if note not in self._missed_notes), *lines)
            self._missed_notes = lines
        notes = self._with_disconnections(self._with_refusals(notes))
        if (began_s := time.monotonic()) >= self._measured_s:
            size_bytes = disk.used_bytes(self._path)
            self._measured_s = began_s + max(MEASURING_S, 100 * (time.monotonic() - began_s))
        samples = self._earlier[0] + counts.written
        self._recordings.report(samples=samples, missed_samples=missed, notes=notes, size_bytes=size_bytes)

    def _with_refusals(self, notes: tuple[str, ...]) -> tuple[str, ...]:
        """A source that is refused memory, or whose CONFIG is, sends samples that no gap accounts for."""
        since_ns = self._context.now_ns() - self._plan.status.start_ns
        for source in self._hub.state.sources:
            report = self._hub.reports.sources.get(source.id)
            if source.id not in self._sources or not report or not report.counters.get("before_config"):
                continue
            start = printable(source.settings.label) + REFUSED
            if report.notes and not any(note.startswith(start) for note in notes):
                with suppress(UnknownSignalError):
                    if not ((newest := self._hub.store(source.id).newest()) and newest.is_live):
                        notes = (
                            *notes,
                            f"{start}{since_ns / 1e9:.1f} s: {printable('; '.join(report.notes))}",
                        )
        return notes

    def _with_disconnections(self, notes: tuple[str, ...]) -> tuple[str, ...]:
        """A producer that has died leaves no gap in the files, since nothing follows. Each has one note."""
        start_ns, now_ns = self._plan.status.start_ns, self._context.now_ns()
        for source in self._hub.state.sources if self._plan.stops is None else ():
            report = self._hub.reports.sources.get(source.id)
            if source.id not in self._sources or not report:
                continue
            opening = printable(source.settings.label) + DISCONNECTED
            if report.state == "connected":
                self._connected.add(source.id)
            if report.state != "disconnected" or any(note.startswith(opening) for note in notes):
                continue
            with suppress(UnknownSignalError):
                newest_ns = progress_of(self._hub.store(source.id)).newest_ns
                # Its times tell a successor too, unless the producer's clock is off.
                if source.id in self._connected or self._plan.created_ns < newest_ns <= now_ns:
                    at_s = (min(max(newest_ns, start_ns), now_ns) - start_ns) / 1e9
                    notes = (*notes, f"{opening}{at_s:.1f} s")
        return notes

    def _note_lacks(self) -> None:
        """From its files: the rings may have rolled since the start, and a predecessor may have begun it."""
        plan, found = self._plan, list[str]()
        pre_roll_ns = plan.pre_roll_ns
        for source in list(self._sources.values()):
            label, start = source.settings.label, plan.starts.get(source.number)
            written = SourceSignals.of_archive(self._path, source.id, label)
            if not written.groups():
                found.append(printable(f"{label}: it has no samples"))
            elif start and pre_roll_ns:
                lapped = {
                    name for own_id, names in self._copiers.missed if own_id == source.id for name in names
                }
                found += pre_roll_notes(written, None, start.time_ns, pre_roll_ns, lapped)
            found += recording_notes(written, plan.status.start_ns)
        others = (note for note in plan.status.notes if PRE_ROLL_MARK not in note)
        # A screen shows only the first few, and a dead producer matters more than a short pre-roll.
        notes = sorted(dict.fromkeys((*found, *others)), key=lambda note: DISCONNECTED not in note)
        self._recordings.report(notes=tuple(notes))

    def _end(self, fault: str) -> None:
        """On a thread of its own, since it waits for the disk."""
        try:
            self._settle(fault)
        except (OSError, PipelineError) as error:
            if not fault:
                self._note_fault(fault := disk.reason(error))
        log.info("%s %s", self._path, f"failed: {fault}" if fault else "is finished")
        state = "failed" if fault else "finished"
        stop_ns = min(self._plan.status.stop_ns or ENDLESS_NS, self._context.now_ns())
        self._recordings.report(state=state, stop_ns=stop_ns, size_bytes=disk.used_bytes(self._path))
        self._folder.close()
        self._context.has_work.set()

    def _settle(self, fault: str) -> None:
        with suppress(PipelineError):  # Files that cannot be read have notes of their own.
            self._note_lacks()
        if fault:
            self._note_fault(fault)
        (self._path / SPARE_FILE).unlink(missing_ok=True)
        save_manifest(self._path, self._recordings.manifest(self._plan))
        disk.sync_folder(self._path)

    def _note_fault(self, fault: str) -> None:
        note = f"the recording stopped early, since {self._path} could not be written ({fault})"
        self._recordings.report(notes=(note, *self._plan.status.notes))
