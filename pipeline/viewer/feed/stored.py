"""Keeps fresh what the window knows of the disk: the recorder, its shots, the overview and the overlays."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import partial

from PyQt6.QtCore import QObject, pyqtSignal

from pipeline.client.hub import Hub
from pipeline.protocol.messages import Unsaved
from pipeline.protocol.recorder import RecorderState, RecordingInfo, ShotInfo
from pipeline.viewer.feed.overlays import Found, Requests, ShotReader, overlay_requests
from pipeline.viewer.feed.overview import read_overview
from pipeline.viewer.feed.worker import Worker
from pipeline.viewer.model import shot_edits
from pipeline.viewer.model.history import Overview
from pipeline.viewer.model.overlays import Overlay
from pipeline.viewer.model.readings import PaneRequest
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import SECOND_NS

RECORDER_PERIOD_S = 0.5
OVERVIEW_PERIODS_S = 1.0, 15.0
OVERVIEW_STEPS = 300
"""Within those periods, it is read again when it has grown by about one such part."""
RETRY_S = 2.0
RELIST_PERIOD_S = 5.0
"""Recordings are folders that a user may move, so the hub cannot tell when their list changes."""


class StoredFeed(QObject):
    reported = pyqtSignal(arguments=())
    """The recorder has answered, or has failed to."""
    shots_changed = pyqtSignal(arguments=())
    recordings_changed = pyqtSignal(arguments=())
    unsaved_changed = pyqtSignal(arguments=())
    overviewed = pyqtSignal(arguments=())
    overlaid = pyqtSignal(arguments=())

    def __init__(self, state: ViewState) -> None:
        super().__init__()
        self._state, self.shot_reader = state, ShotReader()
        self._revision: int | None = None
        self.wants_recordings = False
        """Whether their list is on screen."""
        self._outlined_key = ""
        self._asked: Requests = {}
        self._retry_s: float | None = None
        self.workers = {
            "recorder": Worker("recorder", RECORDER_PERIOD_S, duty=0.1),
            "recordings": Worker("recordings", RELIST_PERIOD_S, duty=0.05),
            "unsaved": Worker("unsaved", RECORDER_PERIOD_S, duty=0.05),
            "overview": Worker("overview", OVERVIEW_PERIODS_S[0], duty=0.05),
            "overlays": Worker("overlays"),
            "recording": Worker("recording"),
            "shots": Worker("shots"),
            "opening": Worker("opening"),
        }

    def poll(self, hub: Hub, requests: Sequence[PaneRequest]) -> None:
        state, workers = self._state, self.workers
        if not (state.opened or state.is_private) and workers["recorder"].is_due:
            workers["recorder"].submit(partial(_report, hub, self._revision), self._adopt_report, self._lose)
        if self.wants_recordings and workers["recordings"].is_due:
            workers["recordings"].submit(hub.recorder().list, self._adopt_recordings, lambda _: None)
        if not (state.opened or state.is_private) and workers["unsaved"].is_due:
            workers["unsaved"].submit(hub.unsaved, self._adopt_unsaved, lambda _: None)
        if state.has_history and workers["overview"].is_due:
            self._ask_overview(hub, requests)
        if (state.overlays or self._asked) and workers["overlays"].is_due:
            self._ask_overlays(hub, requests)

    def follow_selection(self) -> None:
        """The overview outlines the selected pane's signal."""
        if self._state.has_history and self._key_to_outline() != self._outlined_key:
            self.workers["overview"].period_s = 0

    def _adopt_report(self, report: tuple[RecorderState, Sequence[ShotInfo] | None]) -> None:
        state, (status, shots) = self._state, report
        state.recorder, state.recorder_fault, self._revision = status, "", status.shots_revision
        if shots is not None:
            state.shots = tuple(shots)
            state.overlays.follow(state.shots)
            shot_edits.restore_overlays(state)
            shot_edits.settle(state)
            self.shots_changed.emit()
        self.reported.emit()

    def _adopt_recordings(self, recordings: Sequence[RecordingInfo]) -> None:
        if tuple(recordings) != self._state.recordings:
            self._state.recordings = tuple(recordings)
            self.recordings_changed.emit()

    def _adopt_unsaved(self, unsaved: Unsaved) -> None:
        if unsaved != self._state.unsaved:
            self._state.unsaved = unsaved
            self.unsaved_changed.emit()

    def _lose(self, reason: str) -> None:
        """What it said last stands, since it may only be restarting."""
        self._state.recorder_fault = reason
        self.reported.emit()

    def _key_to_outline(self) -> str:
        """An element has no summaries, and so no outline."""
        state = self._state
        plots = (
            plot for pane in (state.selected, *state.panes) if pane.kind == "time" for plot in pane.plots
        )
        entries = (state.catalogue.find(plot.key) for plot in plots)
        return next((entry.hub_key for entry in entries if entry and not entry.index), "")

    def _ask_overview(self, hub: Hub, requests: Sequence[PaneRequest]) -> None:
        state, worker = self._state, self.workers["overview"]
        key = self._outlined_key = self._key_to_outline()
        one_of_each = {signal.source_id: signal.key for signal in state.catalogue.signals}
        keys = {*one_of_each.values(), *(each.key for request in requests for each in request.wanted)}
        worker.period_s = OVERVIEW_PERIODS_S[0]
        worker.submit(partial(read_overview, hub, sorted(keys), key), self._adopt_overview, lambda _: None)

    def _adopt_overview(self, overview: Overview | None) -> None:
        self._state.overview, (least_s, most_s) = overview, OVERVIEW_PERIODS_S
        if overview:
            step_s = most_s if self._state.opened else overview.extent.span_ns / SECOND_NS / OVERVIEW_STEPS
            self.workers["overview"].period_s = min(max(step_s, least_s), most_s)
        self.follow_selection()
        self.overviewed.emit()

    def _ask_overlays(self, hub: Hub, requests: Sequence[PaneRequest]) -> None:
        asked = overlay_requests(self._state, requests)
        if asked != self._asked or (self._retry_s is not None and time.monotonic() > self._retry_s):
            self._asked, self._retry_s = asked, None

            def fail(reason: str) -> None:
                self._adopt_overlays({each: Found(each.catalogue, each.frame, reason) for each in asked})

            job = partial(self.shot_reader.read, hub, asked)
            self.workers["overlays"].submit(job, self._adopt_overlays, fail)

    def _adopt_overlays(self, found: Mapping[Overlay, Found]) -> None:
        for overlay, each in found.items():
            overlay.catalogue, overlay.frame, overlay.fault = each
            if each.fault or any(reading.error for reading in each.frame.readings.values()):
                self._retry_s = time.monotonic() + RETRY_S
        self.overlaid.emit()


def _report(hub: Hub, revision: int | None) -> tuple[RecorderState, Sequence[ShotInfo] | None]:
    status = hub.recorder().status()
    return status, None if status.shots_revision == revision else hub.shots().list()
