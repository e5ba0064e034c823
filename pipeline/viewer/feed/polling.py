"""Keeps the window's state fresh. Each kind of query has its own thread, so none waits for another."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from PyQt6.QtCore import QObject, pyqtSignal

from pipeline.analysis.measurements import Statistics
from pipeline.client.arguments import HeldRange
from pipeline.client.hub import Hub
from pipeline.protocol.messages import Unsaved
from pipeline.protocol.queries import SourceInfo
from pipeline.protocol.recorder import RecorderState, RecordingInfo, ShotInfo
from pipeline.protocol.triggers import TriggerStatus
from pipeline.text import printable
from pipeline.viewer.feed import questions
from pipeline.viewer.feed.archives import (
    OverlayReading,
    Requests,
    ShotReader,
    overlay_requests,
    read_overview,
)
from pipeline.viewer.feed.frames import Fetcher, latest_values, wanted_holds
from pipeline.viewer.feed.questions import Answers
from pipeline.viewer.feed.worker import Connection, Worker
from pipeline.viewer.model import edits
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.readings import Frame, Overview, PaneRequest, Place, Question
from pipeline.viewer.model.shots import Overlay
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import SECOND_NS

Result = TypeVar("Result")

MAX_RAW_S = 60.0
"""Time enough to zoom in on something. Longer views are drawn from summaries, which cost far less memory."""
ARMED_PERIOD_S, IDLE_PERIOD_S = 0.03, 0.3
HOLD_NOTES_PERIOD_S, MOVING_HOLD_PERIOD_S = 1.0, 0.3
CLOSING_S = 2.0
STILL_PERIOD_S = 0.5
SETTLED_NS = 2 * SECOND_NS
"""Once samples have come from this long after a view, no more are expected in it."""
FILE_LISTING_PERIOD_S = 10.0
OUTDATED_S = 1.0
"""How long a stopped view may show the figures of another. Without it, they would flicker at each move."""
LIVE_ANALYSIS_DUTY = 0.2
"""The share of its thread's time. On a stopped view the user waits for an analysis, so it gets it all."""
RECORDER_PERIOD_S = 0.5
OVERVIEW_PERIODS_S = 1.0, 15.0
OVERVIEW_STEPS = 300
"""Within those periods, it is read again when it has grown by about one such part."""
RETRY_S = 2.0
RELIST_PERIOD_S = 5.0
"""Recordings are folders that a user may move, so the hub cannot tell when their list changes."""


@dataclass
class _Computed:
    """One thing that is computed for each trace: its figures, its values at the cursors, or an analysis."""

    ask: Callable[[ViewState], Mapping[Place, Question]]
    answers: Answers[Any]
    adopt: Callable[[Mapping[Place, Any]], None]
    answered: Mapping[Place, Question] = field(default_factory=dict)
    """What the answers on show are of."""
    outdated_since_s: float | None = None


class Poller(QObject):
    """Asks the hub whatever is due, puts the answers in the state, and signals what has changed.

    Each kind of query has one job under way at most, so a slow hub builds no queue.
    """

    changed = pyqtSignal(arguments=())
    """The picture may have changed."""
    listed = pyqtSignal(arguments=())
    """The sources have been listed, or the hub has been lost."""
    catalogue_changed = pyqtSignal(arguments=())
    triggered = pyqtSignal(arguments=())
    """The triggers' states have been read."""
    measured = pyqtSignal(arguments=())
    latest_values_read = pyqtSignal(dict, arguments=("latest",))

    def __init__(self, connect: Callable[[], Hub], state: ViewState) -> None:
        super().__init__()
        self.connection, self._state, self._fetcher = Connection(connect), state, Fetcher()
        self.statistics: Mapping[Place, Statistics] = {}
        self.cursor_values: Mapping[Place, tuple[float, float]] = {}
        self.faults: dict[str, str] = {}
        """By kind of query: why the last one failed, or what it warned of."""
        self._held: list[HeldRange] = []
        self._framed: Sequence[PaneRequest] = ()
        self.recorder = RecorderPoller(state)
        self.recorder.overlaid.connect(self.changed)
        self.recorder.shots_changed.connect(self.changed)
        self.workers = {
            "frames": Worker("frames"),
            "listing": Worker("listing", FILE_LISTING_PERIOD_S if state.opened else 0.5, duty=0.05),
            "values": Worker("values", 1.0 if state.opened else 0.3, duty=0.05),
            "triggers": Worker("triggers", IDLE_PERIOD_S, duty=0.2),
            "retention": Worker("retention", 1.0),
            "holding": Worker("holding", HOLD_NOTES_PERIOD_S),
            "statistics": Worker("statistics", 0.4, duty=0.2),
            "cursors": Worker("cursors", 0.1, duty=0.2),
            "commands": Worker("commands"),
            "export": Worker("export"),
            **self.recorder.workers,
        }
        self._computed: dict[str, _Computed] = {}
        for name, kind in state.kinds.items():
            if kind.analysis:
                self.workers[name] = Worker(name, 0.1, duty=LIVE_ANALYSIS_DUTY)
                self._computed[name] = _Computed(
                    partial(questions.analysis_questions, kind=name),
                    Answers(kind.analysis.answer, kind.analysis.refusal),
                    partial(self._adopt_analysis, name),
                )
        self._computed["statistics"] = _Computed(
            questions.statistics_questions,
            Answers(questions.answer_statistics, lambda reason: Statistics(note=reason, is_refused=True)),
            self._adopt_statistics,
        )
        self._computed["cursors"] = _Computed(
            questions.cursor_questions,
            Answers(questions.answer_cursors, lambda _: (math.nan, math.nan)),
            self._adopt_cursor_values,
        )

    def poll(self, requests: Sequence[PaneRequest], listed_keys: Callable[[], Sequence[str]]) -> None:
        """Begin each query that is due. `listed_keys` gives the signals whose latest values are on show."""
        state, workers = self._state, self.workers
        if workers["listing"].is_due:
            workers["listing"].submit(self.connection.list_all, self._adopt_listing, self._adopt_failure)
        hub = self.connection.hub
        if not hub or state.fault:
            return
        workers["frames"].period_s = STILL_PERIOD_S if self._is_still(requests) else 0.0
        if workers["frames"].is_due:
            self._framed = requests
            self._ask("frames", partial(self._fetcher.fetch, hub, requests), self._adopt_frame)
        if workers["values"].is_due:
            self._ask("values", partial(latest_values, hub, listed_keys()), self.latest_values_read.emit)
        if not state.opened:
            workers["triggers"].period_s = IDLE_PERIOD_S if state.trigger.state == "idle" else ARMED_PERIOD_S
            self._ask("triggers", hub.triggers, self.adopt_triggers)
            span_s = state.navigation.shared.timeline.live_span_ns / SECOND_NS
            self._ask("retention", partial(hub.keep, min(span_s, MAX_RAW_S)), lambda _: None)
            self._hold(hub, requests)
        self.recorder.poll(hub, requests)
        for name in self._computed:
            self._compute(hub, name)
        self._withdraw_outdated("statistics", self.statistics)
        self._withdraw_outdated("cursors", self.cursor_values)

    def adopt_triggers(self, triggers: Sequence[TriggerStatus]) -> None:
        state, before = self._state, self._state.triggers
        state.triggers = tuple(triggers)
        shown = state.navigation.shared.timeline, state.navigation.capture
        state.navigation.follow_trigger(state.trigger)
        self.triggered.emit()
        if state.triggers != before or shown != (state.navigation.shared.timeline, state.navigation.capture):
            self.changed.emit()

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()
        deadline_s = time.monotonic() + CLOSING_S
        closer = threading.Thread(target=self._close_hubs, name="viewer-closing", daemon=True)
        closer.start()
        closer.join(CLOSING_S)
        for worker in self.workers.values():
            worker.join(deadline_s - time.monotonic())

    def _close_hubs(self) -> None:
        self.recorder.shot_reader.keep_only({})
        self.connection.close()

    def _is_still(self, requests: Sequence[PaneRequest]) -> bool:
        """Whether the last frame was of this very view, and the view is of the past."""
        frame, is_file = self._state.frame, self._state.opened is not None
        for request in requests:
            if request.timeline.is_live or not frame.extent:
                return False
            if not is_file and frame.newest_ns < request.timeline.stop_ns + SETTLED_NS:
                return False
        return requests == self._framed

    def _ask(self, kind: str, job: Callable[[], Result], adopt: Callable[[Result], object]) -> None:
        def done(result: Result) -> None:
            self.faults.pop(kind, None)
            adopt(result)

        if self.workers[kind].is_due:
            self.workers[kind].submit(job, done, partial(self.faults.__setitem__, kind))

    def _hold(self, hub: Hub, requests: Sequence[PaneRequest]) -> None:
        ranges, worker = wanted_holds(self._state.navigation, requests), self.workers["holding"]
        # The oldest samples on screen may be about to expire, so a view that has just stopped does not wait.
        if sum(not each.is_spare for each in ranges) > sum(not each.is_spare for each in self._held):
            worker.hurry()
        worker.period_s = HOLD_NOTES_PERIOD_S if ranges == self._held else MOVING_HOLD_PERIOD_S
        if (ranges or self._held or "holding" in self.faults) and worker.is_due:
            self._held = ranges
            self._ask("holding", partial(hub.hold, ranges), self._adopt_shortfalls)

    def _adopt_shortfalls(self, notes: Sequence[str]) -> None:
        if notes:
            self.faults["holding"] = printable("; ".join(notes))

    def _compute(self, hub: Hub, name: str) -> None:
        if not self.workers[name].is_due:
            return
        computed = self._computed[name]
        asked = computed.ask(self._state)

        def done(answers: Mapping[Place, Any]) -> None:
            computed.answered = asked
            if all(each.is_settled for each in asked.values()):
                computed.outdated_since_s = None
            computed.adopt(answers)

        if computed.answers.are_stale(asked):
            self._ask(
                name, partial(computed.answers.find, hub, asked, self.recorder.shot_reader.hub_of), done
            )

    def _withdraw_outdated(self, name: str, shown: Mapping[Place, Any]) -> None:
        """Figures can take seconds. Those of the last view must not pass for a stopped view's meanwhile."""
        computed, now_s = self._computed[name], time.monotonic()
        asked = computed.ask(self._state) if shown else {}
        stopped = (place for place, question in asked.items() if question.is_settled and place in shown)
        outdated = {place for place in stopped if computed.answered[place].subject != asked[place].subject}
        if not outdated:
            computed.outdated_since_s = None
        elif computed.outdated_since_s is None:
            computed.outdated_since_s = now_s
        elif now_s - computed.outdated_since_s >= OUTDATED_S:
            if not all(computed.answered[place].is_settled for place in outdated):
                self.workers[name].forget_slowness()
            computed.answers.forget_asked()
            computed.adopt({place: answer for place, answer in shown.items() if place not in outdated})

    def _adopt_listing(self, listing: tuple[tuple[SourceInfo, ...], Catalogue]) -> None:
        state, (sources, catalogue) = self._state, listing
        before = state.fault, [(source.id, source.state) for source in state.sources]
        state.sources, state.fault, state.is_connecting = sources, "", False
        is_new = catalogue != state.catalogue
        if is_new:
            state.adopt_catalogue(catalogue)
            self.catalogue_changed.emit()
        self.listed.emit()
        if is_new or before != ("", [(source.id, source.state) for source in sources]):
            self.changed.emit()

    def _adopt_failure(self, reason: str) -> None:
        self._state.fault, self._state.is_connecting = reason, False
        self.faults.clear()
        self.listed.emit()
        self.changed.emit()

    def _adopt_frame(self, frame: Frame) -> None:
        before = self._state.frame.readings, self._state.navigation.shared.timeline
        self._state.adopt_frame(frame)
        if before != (frame.readings, self._state.navigation.shared.timeline):
            self.changed.emit()

    def _adopt_analysis(self, kind: str, answers: Mapping[Place, Any]) -> None:
        self._state.analyses[kind] = answers
        is_unfinished = self._computed[kind].answers.are_unfinished
        self.workers[kind].duty = 1.0 if is_unfinished else LIVE_ANALYSIS_DUTY
        self.changed.emit()

    def _adopt_statistics(self, figures: Mapping[Place, Statistics]) -> None:
        unmeasured = {place: found.note for place, found in figures.items() if found.is_refused}
        if unmeasured != self._state.unmeasured:
            self._state.unmeasured = unmeasured
            self.changed.emit()
        self.statistics = figures
        self.measured.emit()

    def _adopt_cursor_values(self, values: Mapping[Place, tuple[float, float]]) -> None:
        self.cursor_values = values
        self.measured.emit()


class RecorderPoller(QObject):
    """The polling of what is on the hub's disk: the recorder's state, shots, the history and overlays."""

    reported = pyqtSignal(arguments=())
    """The recorder has answered, or has failed to."""
    shots_changed = pyqtSignal(arguments=())
    recordings_changed = pyqtSignal(arguments=())
    unsaved_changed = pyqtSignal(arguments=())
    overview_read = pyqtSignal(arguments=())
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
            workers["recorder"].submit(
                partial(_report, hub, self._revision), self._adopt_report, self._adopt_failure
            )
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
            edits.restore_overlays(state)
            edits.leave_shots_if_none(state)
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

    def _adopt_failure(self, reason: str) -> None:
        """What it said last stands, since it may only be restarting."""
        self._state.recorder_fault = reason
        self.reported.emit()

    def _key_to_outline(self) -> str:
        """An element has no summaries, and so no outline."""
        state = self._state
        panes = sorted(state.waveform_panes, key=lambda pane: pane is not state.selected)
        return next((entry.hub_key for entry in state.entries_in(panes) if not entry.index), "")

    def _ask_overview(self, hub: Hub, requests: Sequence[PaneRequest]) -> None:
        state, worker = self._state, self.workers["overview"]
        key = self._outlined_key = self._key_to_outline()
        one_of_each = {signal.source_id: signal.key for signal in state.catalogue.signals}
        keys = {*one_of_each.values(), *(each.key for request in requests for each in request.wanted)}
        worker.period_s = OVERVIEW_PERIODS_S[0]
        worker.submit(partial(read_overview, hub, sorted(keys), key), self._adopt_overview, lambda _: None)

    def _adopt_overview(self, overview: Overview | None) -> None:
        self._state.overview, (min_s, max_s) = overview, OVERVIEW_PERIODS_S
        if overview:
            step_s = max_s if self._state.opened else overview.extent.span_ns / SECOND_NS / OVERVIEW_STEPS
            self.workers["overview"].period_s = min(max(step_s, min_s), max_s)
        self.follow_selection()
        self.overview_read.emit()

    def _ask_overlays(self, hub: Hub, requests: Sequence[PaneRequest]) -> None:
        asked = overlay_requests(self._state, requests)
        if asked != self._asked or (self._retry_s is not None and time.monotonic() > self._retry_s):
            self._asked, self._retry_s = asked, None

            def fail(reason: str) -> None:
                self._adopt_overlays(
                    {each: OverlayReading(each.catalogue, each.frame, reason) for each in asked}
                )

            job = partial(self.shot_reader.read, hub, asked)
            self.workers["overlays"].submit(job, self._adopt_overlays, fail)

    def _adopt_overlays(self, found: Mapping[Overlay, OverlayReading]) -> None:
        for overlay, each in found.items():
            overlay.catalogue, overlay.frame, overlay.fault = each
            if each.fault or any(reading.error for reading in each.frame.readings.values()):
                self._retry_s = time.monotonic() + RETRY_S
        self.overlaid.emit()


def _report(hub: Hub, revision: int | None) -> tuple[RecorderState, Sequence[ShotInfo] | None]:
    status = hub.recorder().status()
    return status, None if status.shots_revision == revision else hub.shots().list()
