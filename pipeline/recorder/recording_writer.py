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
from pipeline.errors import PipelineError, UnknownSignalError, reason_of
from pipeline.protocol.messages import Source, SourceReport
from pipeline.recorder import disk
from pipeline.recorder.context import Context
from pipeline.recorder.copiers import Copiers, name_of
from pipeline.recorder.notes import SourceSignals, pre_roll_notes, recording_notes
from pipeline.recorder.recording_plan import progress_of, samples_of_earlier_hub, samples_to_record
from pipeline.recorder.recordings import CUT, SPARE_FILE, Recordings
from pipeline.recorder.state import Note, RecordingPlan
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.spans import Span
from pipeline.store.query.view import Place
from pipeline.text import printable

log = logging.getLogger(__name__)

ARRIVING_NS = 100_000_000
"""How long after a stop a sample that was sent before it may still be on its way through an ingest."""
SHOWING_NS = 500_000_000
"""How long an epoch's first samples may wait for their times, before readers see them."""
MEASURING_S = 1.0


class RecordingWriter:
    """Writes the open recording, or goes on with it where a killed predecessor stopped.

    It follows the folder if a user moves it. A fault of the disk ends the recording as failed, with a note
    and with all that was written still readable. It belongs to the writing thread, and waits for the disk
    only on `syncing`.
    """

    def __init__(self, context: Context, recordings: Recordings, syncing: Executor) -> None:
        self._context, self._recordings, self._syncing = context, recordings, syncing
        self._hub, self._path = context.hub(), Path(self._plan.status.path)
        self._copiers, self._folder = Copiers(self._hub, self._begin), disk.OpenFolder(self._path)
        self._manifest = recordings.manifest(self._plan).model_copy(update={"created_ns": 0})
        self._earlier: tuple[int, int] | None = None
        """The samples that predecessors wrote and missed."""
        self._measured_s, self._complete_ns, self._free_bytes = 0.0, 0, 0
        self._ending: Future[None] | None = None
        self._missed_notes: tuple[Note, ...] = ()
        """The notes on what `_copiers` has missed. Any others of that kind are a predecessor's, and stay."""
        self._sources: dict[str, Source] = {}
        """The sources that it has been recording, by id."""
        self._connected: set[str] = set()
        """The ids of those that have been connected meanwhile."""

    @property
    def is_over(self) -> bool:
        return bool(self._ending and self._ending.done() and self._ending.result() is None)

    @property
    def is_stopping(self) -> bool:
        now_ns = self._context.now_ns()
        self._recordings.follow_clock_step()
        stop_ns = self._plan.status.stop_ns
        return self._ending is not None or (stop_ns is not None and now_ns >= stop_ns)

    def advance(self) -> bool:
        """Write the next blocks. Returns whether there is more to write at once."""
        try:
            return self._ending is None and self._advance()
        except (OSError, PipelineError) as error:
            self._copiers.abandon()
            if self._follow_folder():
                return True
            self._ending = self._syncing.submit(self._end, reason_of(error))
            return False

    def close(self) -> None:
        """Leave it noted as cut short, since the process is ending. A successor takes the note out again."""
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
        """If its folder or one above has been renamed, go on there and return True."""
        path = self._folder.new_path() if self._folder.is_replaced else None
        if path is None or printable(str(path)) != str(path):
            return False
        log.info("%s has been moved, and the recording goes on in %s", self._path, path)
        self._copiers.abandon()
        self._path, self._copiers, self._earlier = path, Copiers(self._hub, self._begin), None
        self._missed_notes = ()
        self._folder.reopen(path)
        self._recordings.update(path=str(path))
        self._recordings.save_open()
        return True

    def _advance(self) -> bool:
        if self._folder.is_replaced and not self._follow_folder():
            raise PipelineError("it has been deleted")
        if self._earlier is None:
            self._earlier = mend_archive(self._path)[0], self._plan.status.missed_samples
        if self.is_stopping and self._plan.stops is None and not self._find_stops():
            return False
        if not self._has_room():
            self._copiers.close()
            self._ending = self._syncing.submit(self._end, os.strerror(errno.ENOSPC))
            return False
        is_complete = self._plan.stops is not None and self._context.now_ns() >= self._complete_ns
        is_behind = self._copiers.advance()
        self._report_progress()
        if is_complete and not is_behind:
            self._copiers.close()
            self._ending = self._syncing.submit(self._end, "")
            return False
        manifest = self._recordings.manifest(self._plan)
        if manifest != self._manifest:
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
                return samples_of_earlier_hub(span, later, start, plan.created_ns)
            return samples_to_record(group, span, later, start, (self._plan.stops or {}).get(source.number))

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

    def _find_stops(self) -> bool:
        """Fix where each source stops, once the last samples have arrived. Returns whether it has."""
        status, stops = self._plan.status, {}
        assert status.stop_ns is not None
        if self._context.now_ns() < status.stop_ns + ARRIVING_NS:
            return False
        for source in self._hub.state.sources:
            with suppress(UnknownSignalError):
                progress, now_ns = progress_of(self._hub.store(source.id)), self._context.now_ns()
                # A duration is exact for a source that keeps time. One that runs ahead gives all that came.
                is_exact = status.state == "recording" and progress.newest_ns < now_ns + ARRIVING_NS
                stops[source.number] = progress.position(status.stop_ns if is_exact else ENDLESS_NS)
                if not progress.is_shown:
                    self._complete_ns = now_ns + SHOWING_NS
        self._recordings.update(stops=stops, state="finishing")
        return True

    def _has_room(self) -> bool:
        """Whether to go on. A recording stops before the history would have to give way to it."""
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

    def _report_progress(self) -> None:
        assert self._earlier
        samples = self._earlier[0] + self._copiers.written_samples
        missed, status = self._earlier[1] + self._copiers.missed_samples, self._plan.status
        notes, size_bytes = self._plan.notes, status.size_bytes
        if missed != status.missed_samples:
            notes = tuple(note for note in notes if note not in self._missed_notes)
            self._missed_notes = tuple(self._notes_on_missed())
            notes += self._missed_notes
        notes += (*self._new_refusals(), *self._new_disconnections())
        began_s = time.monotonic()
        if began_s >= self._measured_s:
            size_bytes = disk.used_bytes(self._path)
            self._measured_s = began_s + max(MEASURING_S, 100 * (time.monotonic() - began_s))
        self._recordings.update(samples=samples, missed_samples=missed, size_bytes=size_bytes, notes=notes)

    def _notes_on_missed(self) -> Iterator[Note]:
        advice = "left the rings before they could be written; raise --memory, or record less"
        for source in self._sources.values():
            for names, count in self._copiers.missed_signals(source.id).items():
                text = f"{source.settings.label}:{names_text(names)}: {count:,} samples {advice}"
                yield Note(kind="missed", text=printable(text))

    def _reports_without(self, kind: str) -> Iterator[tuple[Source, SourceReport]]:
        """The recorded sources that have no note of a kind yet, each with its ingest's report."""
        noted = {note.source_id for note in self._plan.notes if note.kind == kind}
        for source in self._hub.state.sources:
            report = self._hub.reports.sources.get(source.id)
            if report and source.id in self._sources and source.id not in noted:
                yield source, report

    def _new_refusals(self) -> Iterator[Note]:
        """A source that is refused memory, or whose CONFIG is, sends samples that no gap accounts for."""
        since_s = (self._context.now_ns() - self._plan.status.start_ns) / 1e9
        for source, report in self._reports_without("refused"):
            if not (report.notes and report.counters.get("before_config")):
                continue
            with suppress(UnknownSignalError):
                newest = self._hub.store(source.id).newest()
                if not (newest and newest.is_live):
                    label, why = source.settings.label, "; ".join(report.notes)
                    text = f"{label}: the hub could not keep what it sent at {since_s:.1f} s: {why}"
                    yield Note(kind="refused", text=printable(text), source_id=source.id)

    def _new_disconnections(self) -> Iterator[Note]:
        """A producer that has died leaves no gap in the files, since nothing follows."""
        if self._plan.stops is not None:
            return
        start_ns, now_ns = self._plan.status.start_ns, self._context.now_ns()
        for source, report in self._reports_without("disconnected"):
            if report.state == "connected":
                self._connected.add(source.id)
            if report.state != "disconnected":
                continue
            with suppress(UnknownSignalError):
                newest_ns = progress_of(self._hub.store(source.id)).newest_ns
                # Its times tell a successor too that it was connected, unless the producer's clock is off.
                if source.id in self._connected or self._plan.created_ns < newest_ns <= now_ns:
                    label, at_ns = source.settings.label, min(max(newest_ns, start_ns), now_ns) - start_ns
                    text = f"{label}: it was disconnected, and its samples broke off at {at_ns / 1e9:.1f} s"
                    yield Note(kind="disconnected", text=printable(text), source_id=source.id)

    def _note_missing(self) -> None:
        """Note what the files lack. The rings may have rolled, or a predecessor have begun it."""
        plan, found = self._plan, list[Note]()
        for source in list(self._sources.values()):
            label, start = source.settings.label, plan.starts.get(source.number)
            written = SourceSignals.of_archive(self._path, source.id, label)
            if not written.groups():
                found.append(Note(kind="lost", text=printable(f"{label}: it has no samples")))
            elif start and plan.pre_roll_ns:
                lapped = {name for names in self._copiers.missed_signals(source.id) for name in names}
                found += pre_roll_notes(written, None, start.time_ns, plan.pre_roll_ns, lapped)
            found += recording_notes(written, plan.status.start_ns)
        others = (note for note in plan.notes if note.kind != "pre-roll")
        # A screen shows only the first few, and a dead producer matters more than a short pre-roll.
        notes = sorted(dict.fromkeys((*found, *others)), key=lambda note: note.kind != "disconnected")
        self._recordings.update(notes=tuple(notes))

    def _end(self, fault: str) -> None:
        """Finish the recording, or fail it. This runs on `syncing`, since it waits for the disk."""
        try:
            self._finish_files(fault)
        except (OSError, PipelineError) as error:
            if not fault:
                fault = reason_of(error)
                self._note_fault(fault)
        log.info("%s %s", self._path, f"failed: {fault}" if fault else "is finished")
        state = "failed" if fault else "finished"
        stop_ns = min(self._plan.status.stop_ns or ENDLESS_NS, self._context.now_ns())
        self._recordings.update(state=state, stop_ns=stop_ns, size_bytes=disk.used_bytes(self._path))
        self._folder.close()
        self._context.has_work.set()

    def _finish_files(self, fault: str) -> None:
        with suppress(PipelineError):  # Files that cannot be read have notes of their own.
            self._note_missing()
        if fault:
            self._note_fault(fault)
        (self._path / SPARE_FILE).unlink(missing_ok=True)
        save_manifest(self._path, self._recordings.manifest(self._plan))
        disk.sync_folder(self._path)

    def _note_fault(self, fault: str) -> None:
        note = f"the recording stopped early, since {self._path} could not be written ({fault})"
        self._recordings.update(notes=(Note(kind="fault", text=note), *self._plan.notes))


def mend_recording(path: Path) -> dict[str, Any]:
    """Mend a recording that the hub's last stop left open. Returns what its files tell of its status."""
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
        log.warning("cannot mend %s (%s)", path, reason_of(error))
    return found
