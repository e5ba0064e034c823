"""Write the shots that wait, oldest first."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future

from pipeline.archive.copier import Copier
from pipeline.archive.deletion import delete_archive
from pipeline.archive.layout import MANIFEST_FILE
from pipeline.archive.writer import mend_archive
from pipeline.client.trigger import stream_of
from pipeline.errors import PipelineError, reason_of
from pipeline.protocol.messages import Source
from pipeline.protocol.results import StreamRange
from pipeline.recorder import disk
from pipeline.recorder.context import Context
from pipeline.recorder.copiers import Copiers, name_of
from pipeline.recorder.notes import SourceSignals, last_values_ns, shot_notes
from pipeline.recorder.shot_folder import Shot, ShotFolder

RETRY_S = 2.0
TURN_S = 0.05
"""How long it writes before the history and the recording have their turns."""


class ShotWriter:
    """Copies each waiting shot's samples into its draft folder, and then has the ShotFolder publish it.

    A shot that cannot be written is never given up: it is tried again, with a warning. `give_way` has the
    history free some of the disk if that is nearly full, and says whether it did.
    """

    def __init__(
        self, context: Context, shot_folder: ShotFolder, syncing: Executor, give_way: Callable[[], bool]
    ) -> None:
        self._give_way = give_way
        self._context, self._folder, self._syncing, self._hub = context, shot_folder, syncing, context.hub()
        self._open: tuple[Shot, Copiers] | None = None
        self._finishing: dict[int, tuple[Shot, Future[None]]] = {}
        self._retry_s = 0.0

    def advance(self) -> bool:
        """Write for one turn. Returns whether there is more to write at once."""
        for created_ns in [each for each, (_, future) in self._finishing.items() if future.done()]:
            finished, future = self._finishing.pop(created_ns)
            try:
                future.result()
            except (OSError, PipelineError) as error:
                self._fail(finished, error)
        began_s = time.monotonic()
        while began_s >= self._retry_s and (shot := self._next()):
            try:
                self._write(shot)
            except (OSError, PipelineError) as error:
                self.close()
                self._fail(shot, error)
            if time.monotonic() - began_s > TURN_S:
                return True
        if not self._folder.unwritten():
            self._context.warn("shot", "")
        return False

    def close(self) -> None:
        if self._open:
            self._open[1].abandon()
            self._open = None

    def _next(self) -> Shot | None:
        if self._open and not self._folder.current(self._open[0]):
            deleted = self._open[0]
            self.close()
            delete_archive(deleted.draft)
        if self._open:
            return self._open[0]
        waiting = (shot for shot in self._folder.unwritten() if shot.created_ns not in self._finishing)
        return next(waiting, None)

    def _write(self, shot: Shot) -> None:
        self._give_way()
        if self._open is None:
            if not (shot.draft / MANIFEST_FILE).exists():
                self._folder.save_draft(shot)
            mend_archive(shot.draft)
            self._open = shot, Copiers(self._hub, lambda source: self._begin(shot, source))
        if not self._open[1].advance():
            self._open[1].close()
            self._open = None
            future = self._syncing.submit(self._finish, shot)
            future.add_done_callback(lambda _: self._context.has_work.set())
            self._finishing[shot.created_ns] = shot, future

    def _begin(self, shot: Shot, source: Source) -> Copier | None:
        capture, hub = shot.info.capture, self._hub
        if source.id not in capture.source_ids:
            return None
        is_of_this_hub = shot.record.run_id == self._context.run_id
        stream = stream_of(capture, source.id) if is_of_this_hub else StreamRange()
        return Copier(
            shot.draft,
            name_of(source),
            hub.store(source.id),
            hub.state.store_id(source),
            start_ns=capture.start_ns,
            stop_ns=capture.stop_ns,
            history=hub.disk(source.id),
            until=stream.last,
            earlier_starts_ns=last_values_ns(SourceSignals.of_hub(hub, source.id), capture, stream),
            keeps_summaries=True,
        )

    def _finish(self, shot: Shot) -> None:
        """Publish a shot. This runs on `syncing`, since it waits for the disk."""
        notes, coarse_ids = self._notes(shot)
        disk.sync_folder(shot.draft)
        capture = shot.record.capture.model_copy(update={"summaries_only": tuple(coarse_ids)})
        self._folder.finish(shot, notes, capture=capture, size_bytes=disk.used_bytes(shot.draft))

    def _notes(self, shot: Shot) -> tuple[list[str], list[str]]:
        """What its files lack, and the ids of the sources that are not all raw in them."""
        notes, coarse_ids, capture = list[str](), list[str](), shot.info.capture
        is_of_this_hub = shot.record.run_id == self._context.run_id
        if not is_of_this_hub:
            notes.append("the hub stopped before this shot was written, so it may lack samples")
        for source_id in dict.fromkeys((*capture.source_ids, *(each.source_id for each in capture.missing))):
            live = SourceSignals.of_hub(self._hub, source_id)
            written = SourceSignals.of_archive(shot.draft, source_id, live.label)
            own, is_coarse = shot_notes(written, live if is_of_this_hub else written, capture, source_id)
            notes += own
            coarse_ids += [source_id] * is_coarse
        return notes, coarse_ids

    def _fail(self, shot: Shot, error: Exception) -> None:
        if self._folder.current(shot) is None:
            delete_archive(shot.draft)
            return
        if disk.is_full(error) and self._give_way():
            self._context.has_work.set()
            return
        fault = f"cannot write shot {shot.path.name} in {shot.path.parent} ({reason_of(error)}); trying again"
        self._context.warn("shot", fault)
        for each in self._folder.unwritten():
            self._folder.set_fault(each, fault)
        self._retry_s = time.monotonic() + RETRY_S
