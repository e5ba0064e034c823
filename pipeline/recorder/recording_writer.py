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

from pipeline.archive.copier import Copier
from pipeline.archive.description import Lane, save_manifest
from pipeline.bus.messages import Source
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.recorder import disk
from pipeline.recorder.context import Context
from pipeline.recorder.copies import Copies, mended_strips, name_of
from pipeline.recorder.marks import reach_of, wanted, wanted_of_earlier_run
from pipeline.recorder.recordings import SPARE_FILE, Recordings
from pipeline.recorder.saved import Plan
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.spans import Span
from pipeline.store.view import Place

log = logging.getLogger(__name__)

ARRIVING_NS = 100_000_000
"""What was sent just before a stop may still be on its way through an ingest."""
SHOWING_NS = 500_000_000
"""Readers see an epoch's first samples by then."""
MEASURING_S = 1.0


def mend_recording(path: Path) -> None:
    try:
        (path / SPARE_FILE).unlink(missing_ok=True)
        mended_strips(path)
    except (OSError, PipelineError) as error:  # It can be read as it is.
        log.warning("cannot mend %s (%s)", path, disk.reason(error))


class RecordingWriter:
    def __init__(self, context: Context, recordings: Recordings, syncing: Executor) -> None:
        self._context, self._recordings, self._syncing = context, recordings, syncing
        self._hub, self._path = context.hub(), Path(self._plan.status.path)
        self._copies = Copies(self._hub, self._begin)
        self._manifest = recordings.manifest(self._plan).model_copy(update={"created_ns": 0})
        self._earlier: tuple[int, int] | None = None
        """The samples that predecessors wrote and missed."""
        self._measured_s, self._complete_ns, self._free_bytes = 0.0, 0, 0
        self._ending: Future[None] | None = None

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
            self._copies.abandon()
            self._ending = self._syncing.submit(self._end, disk.reason(error))
            return False

    def close(self) -> None:
        """The process is ending. A successor in this run of the hub goes on with the recording."""
        with suppress(OSError, PipelineError):
            if self._ending is None:
                self._copies.close()
                (self._path / SPARE_FILE).unlink(missing_ok=True)
                save_manifest(self._path, self._recordings.manifest(self._plan))
                disk.sync_folder(self._path)

    @property
    def _plan(self) -> Plan:
        assert self._recordings.plan
        return self._recordings.plan

    def _advance(self) -> bool:
        if self._earlier is None:
            strips = [strip for strip in mended_strips(self._path) if strip.spans]
            written = sum((s.spans[-1].end - s.info.first_index) * len(s.info.signals) for s in strips)
            self._earlier = written, self._plan.status.missed_samples
        if self.is_stopping and self._plan.stops is None and not self._mark_stops():
            return False
        if not self._has_room():
            self._copies.close()
            self._ending = self._syncing.submit(self._end, os.strerror(errno.ENOSPC))
            return False
        is_complete = self._plan.stops is not None and self._context.now_ns() >= self._complete_ns
        is_behind = self._copies.advance()
        self._report()
        if is_complete and not is_behind:
            self._copies.close()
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

        start = plan.starts.get(source.number)

        def locate(lane: Lane, span: Span, later: Iterator[Span]) -> Place | None:
            if lane.store != store_id:
                return wanted_of_earlier_run(span, later, start, plan.created_ns)
            return wanted(lane, span, later, start, (self._plan.stops or {}).get(source.number))

        start_ns = start.time_ns if start and start.time_ns < ENDLESS_NS else -ENDLESS_NS
        names = None if plan.names is None else plan.names[source.id]
        store, past = self._hub.store(source.id), self._hub.disk(source.id)
        return Copier(
            self._path,
            name_of(source),
            store,
            store_id,
            names=names,
            start_ns=start_ns,
            past=past,
            locate=locate,
        )

    def _mark_stops(self) -> bool:
        status, stops = self._plan.status, {}
        assert status.stop_ns is not None
        if self._context.now_ns() < status.stop_ns + ARRIVING_NS:
            return False
        for source in self._hub.state.sources:
            with suppress(UnknownSignalError):
                reach, now_ns = reach_of(self._hub.store(source.id)), self._context.now_ns()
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
        if not context.settings.history_bytes or self._path.stat().st_dev != context.data_dir.stat().st_dev:
            return True
        free_bytes, margin_bytes = disk.margins(self._path)
        # The next turn may take as much as the last, but another program's large file is no guide to that.
        turn_bytes = min(max(self._free_bytes - free_bytes, 0), 4 * margin_bytes)
        self._free_bytes = free_bytes
        return free_bytes >= 2 * margin_bytes + turn_bytes

    def _report(self) -> None:
        assert self._earlier
        counts, status = self._copies.counts, self._plan.status
        missed, notes, size_bytes = self._earlier[1] + counts.missed, status.notes, status.size_bytes
        if missed != status.missed_samples:
            lack = " samples left the rings before they could be written; raise --memory, or record less"
            notes = (*(note for note in notes if not note.endswith(lack)), f"{missed:,}{lack}")
        if (began_s := time.monotonic()) >= self._measured_s:
            size_bytes = disk.used_bytes(self._path)
            self._measured_s = began_s + max(MEASURING_S, 100 * (time.monotonic() - began_s))
        samples = self._earlier[0] + counts.written
        self._recordings.report(samples=samples, missed_samples=missed, notes=notes, size_bytes=size_bytes)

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
        self._context.has_work.set()

    def _settle(self, fault: str) -> None:
        if fault:
            self._note_fault(fault)
        (self._path / SPARE_FILE).unlink(missing_ok=True)
        save_manifest(self._path, self._recordings.manifest(self._plan))
        disk.sync_folder(self._path)

    def _note_fault(self, fault: str) -> None:
        note = f"the recording stopped early, since {self._path} could not be written ({fault})"
        self._recordings.report(notes=(*self._plan.status.notes, note))
