"""The one thread that writes samples. Waiting for the disk is left to others."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.recorder.context import Context
from pipeline.recorder.history import HistoryWriter
from pipeline.recorder.recording_writer import ARRIVING_NS, RecordingWriter, mend_recording
from pipeline.recorder.recordings import Recordings
from pipeline.recorder.shot_folder import ShotFolder
from pipeline.recorder.shot_writer import ShotWriter
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.view import GoneError
from pipeline.store.reader import RingView
from pipeline.store.warmup import load_kernels

DRAINING_S = 3.0
"""How long to go on writing what has arrived, once the process is told to end. supervisord waits 8 s."""
MAX_REST_S, MIN_REST_S = 0.5, 0.02
LOOKS_PER_RING = 5


class WritingLoop:
    """Gives the recording, the history and the shots their turns, and rests when all have caught up."""

    def __init__(self, context: Context, recordings: Recordings, shot_folder: ShotFolder) -> None:
        load_kernels()
        self._context, self._recordings = context, recordings
        # A long recording's fsync must not hold up shots.
        self._syncing, self._syncing_shots = ThreadPoolExecutor(1, "sync"), ThreadPoolExecutor(1, "shots")
        self._history = HistoryWriter(context, self._syncing) if context.settings.history_bytes else None
        give_way = self._history.give_way if self._history else lambda: False
        self._shots = ShotWriter(context, shot_folder, self._syncing_shots, give_way)
        self._recording: RecordingWriter | None = None
        self._pace = _Pace(context.hub())
        self._due_s = 0.0

    def run(self, ending: threading.Event) -> None:
        with self._syncing, self._syncing_shots:
            path = self._recordings.interrupted
            if path:
                self._recordings.forget_interrupted(**mend_recording(path))
            while not ending.is_set():
                self._context.has_work.clear()
                if not self._turn():
                    self._context.has_work.wait(self._rest_s())
            time.sleep(ARRIVING_NS / 1e9)
            until_s, self._due_s = time.monotonic() + DRAINING_S, 0.0
            while self._turn() and time.monotonic() < until_s:
                pass
            for each in (self._history, self._shots, self._recording):
                if each:
                    each.close()

    def _turn(self) -> bool:
        """Let each writer advance that is due. Returns whether there is more to write at once."""
        if self._recording and self._recording.is_over:
            self._recording = None
        if self._recording is None and self._recordings.open_plan:
            self._recording = RecordingWriter(self._context, self._recordings, self._syncing)
            self._due_s = 0.0
        is_due, is_behind, began_s = time.monotonic() >= self._due_s, False, time.monotonic()
        if self._recording and (is_due or self._recording.is_stopping):
            is_behind |= self._recording.advance()
        if self._history and is_due:
            is_behind |= self._history.advance()
        if is_behind:
            self._due_s = 0.0
        elif is_due:
            rest_s = self._pace.rest_s() if self._history or self._recording else MAX_REST_S
            self._due_s = began_s + rest_s
        return self._shots.advance() or is_behind

    def _rest_s(self) -> float:
        rest_s = self._due_s - time.monotonic()
        status = self._recordings.status
        if self._recording and status and status.stop_ns is not None:
            rest_s = min(rest_s, max((status.stop_ns - self._context.now_ns()) / 1e9, MIN_REST_S))
        return max(rest_s, 0)


class _Pace:
    """How long the writers may rest. Long rests make large batches, but a short ring must not lap them."""

    def __init__(self, hub: LocalHub) -> None:
        self._hub, self._looked_s = hub, time.monotonic()
        self._groups: dict[tuple[int, int, int], tuple[int, float]] = {}
        """For each signal group, its count of samples, and how long its ring lasts once it has wrapped."""

    def rest_s(self) -> float:
        known, self._groups, shortest_s = self._groups, {}, MAX_REST_S * LOOKS_PER_RING
        elapsed_s, self._looked_s = time.monotonic() - self._looked_s, time.monotonic()
        for source in self._hub.state.sources:
            with suppress(UnknownSignalError, GoneError):
                generation = self._hub.store(source.id).newest()
                if generation is None:
                    continue
                for number in range(len(generation.catalog.groups)):
                    place = RingView(generation, number).locate(-ENDLESS_NS, ENDLESS_NS, ENDLESS_NS)
                    if place:
                        key = source.number, generation.serial, number
                        end, lasts_s = known.get(key, (0, float("inf")))
                        if place.end > end:
                            # A ring that has not wrapped lasts at least as long as it has been filling.
                            lasts_s = elapsed_s * (place.end - place.raw_first) / (place.end - end)
                        shortest_s = min(shortest_s, lasts_s)
                        self._groups[key] = place.end, lasts_s if place.raw_first else float("inf")
        return max(shortest_s / LOOKS_PER_RING, MIN_REST_S)
