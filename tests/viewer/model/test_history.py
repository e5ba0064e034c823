"""Moving across a history or a file, and what that asks of the hub."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.errors import PipelineError
from pipeline.protocol.recorder import RecorderState, RecordingStatus
from pipeline.protocol.triggers import TriggerStatus
from pipeline.viewer.feed.frames import Fetcher
from pipeline.viewer.feed.questions import Answers
from pipeline.viewer.model import edits
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.readings import PaneRequest, Question, SignalRequest
from pipeline.viewer.model.shots import OpenedArchive
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import DAY_NS, HOUR_NS, MINUTE_NS, SECOND_NS, Interval, Timeline
from pipeline.viewer.panes.table import KINDS
from pipeline.viewer.widgets.recordings import indicator_text
from tests.viewer.producers import stacked
from tests.viewer.stand_in import T0_NS, StandInHub, shot, signal, state_of, trace_of

WHOLE = Interval(T0_NS - DAY_NS, T0_NS)


def test_jumps_add_up_stop_at_the_oldest_and_can_be_undone():
    navigation = state_of().navigation
    assert edits.go_back(navigation, WHOLE, HOUR_NS) == edits.go_to(navigation, WHOLE, "30 min") == ""
    assert navigation.shared.timeline.stop_ns == T0_NS - 90 * MINUTE_NS
    assert "Nothing is held" in edits.go_to(navigation, WHOLE, "1e300 d")
    assert navigation.shared.timeline.interval == Interval(WHOLE.start_ns, WHOLE.start_ns + 10 * SECOND_NS)
    with pytest.raises(PipelineError, match="is not held"):
        edits.go_to(navigation, WHOLE, "2001-01-01 10:00")
    edits.show_all(navigation, WHOLE)
    assert navigation.shared.timeline.interval == WHOLE
    for _ in range(4):
        navigation.back()
    assert navigation.shared.timeline.is_live


def test_no_capture_takes_the_view_out_of_the_history():
    navigation, status = state_of().navigation, TriggerStatus(name="default", last_capture=shot(1).capture)
    navigation.show_captures()
    navigation.follow_trigger(status)
    edits.centre_on(navigation, WHOLE, T0_NS - HOUR_NS)
    navigation.follow_trigger(status)
    assert navigation.shared.timeline.interval.time_at(0.5) == T0_NS - HOUR_NS
    assert (navigation.capture, navigation.shared.timeline.capture) == (None, None)


def test_a_wide_view_asks_the_hub_to_hold_all_of_it():
    navigation = state_of().navigation
    navigation.shared.set_span(HOUR_NS)
    edits.go_back(navigation, WHOLE, 5 * HOUR_NS)
    assert [each.span_ns for each in navigation.ranges_to_hold()] == [HOUR_NS, HOUR_NS]


def test_a_wide_view_is_not_read_for_each_new_sample():
    hub, fetcher = StandInHub({}), Fetcher()
    wide = Timeline(DAY_NS, T0_NS + HOUR_NS, T0_NS, is_live=False)
    for timeline, queries in ((wide, 1), (replace(wide, span_ns=SECOND_NS, stop_ns=T0_NS + SECOND_NS), 5)):
        hub.queries = 0
        for count in range(5):
            hub.traces["a"] = trace_of(np.arange(9000.0 + count), 1000)
            fetcher.fetch(hub, [PaneRequest(1, (SignalRequest("a"),), timeline, 1000)])
        assert hub.queries == queries


class Refusing(StandInHub):
    def envelope(self, key, *arguments):
        if key == "a[0]":
            raise PipelineError("too many")
        return super().envelope(key, *arguments)


def test_a_refusal_is_of_one_trace_alone():
    hub = Refusing(dict.fromkeys(("a", "a[0]"), trace_of([1.0, 2.0], 1000)))
    request = PaneRequest(1, (SignalRequest("a[0]"), SignalRequest("a")), Timeline(), 1000)
    readings = Fetcher().fetch(hub, [request]).readings
    assert (readings[1, "a[0]"].error, readings[1, "a"].trace.values.tolist()) == ("too many", [1, 2])
    answers = Answers(lambda hub, asked: len(hub.envelope(asked.key)), str.upper)
    asked = {(1, key): Question(key, 0, 0, None, 0) for key in hub.traces}
    assert answers.find(hub, asked, lambda _: None) == {(1, "a"): 2, (1, "a[0]"): "TOO MANY"}


@pytest.mark.parametrize(
    ("panes", "plotted"),
    [
        ((["rig:a", "rig:gone"], ["rig:gone"]), [["rig:a"]]),
        ((["rig:gone"], ["other:a"]), [["rig:a"], ["rig:b"]]),
    ],
)
def test_a_file_takes_what_it_can_of_the_live_layout(panes, plotted):
    session = stacked(*panes)
    state = ViewState(session, KINDS, opened=OpenedArchive("recording", "", WHOLE))
    state.adopt_catalogue(Catalogue((signal("a"), signal("b"))))
    assert [[plot.key for plot in pane.plots] for pane in state.panes] == plotted
    assert session == stacked(*panes)


def test_a_file_has_no_present_to_go_to():
    navigation = ViewState(stacked([]), KINDS, opened=OpenedArchive.of_shot(shot(7))).navigation
    whole = navigation.shared.timeline
    assert (whole.origin_ns, whole.interval) == (shot(7).capture.time_ns, whole.capture)
    edits.centre_on(navigation, whole.capture, whole.origin_ns)
    navigation.shared.zoom(3, 0.2)
    assert navigation.shared.timeline.capture == whole.capture
    navigation.go_live()
    assert navigation.shared.timeline == whole


@pytest.mark.parametrize(
    ("fields", "fault", "expected"),
    [
        ({}, "", ("● REC 1:05 · 3.0 MiB", "on")),
        (
            {"stop_ns": T0_NS + HOUR_NS, "missed_samples": 2000},
            "",
            ("● REC 1:05 of 1:00:00 · 3.0 MiB · 2,000 missed", "on"),
        ),
        ({}, "gone", ("REC: the recorder is not answering", "fault")),
        ({"state": "failed"}, "", ("⚠ Failed: a", "fault")),
        ({"state": "finished"}, "", ("Recorded a", "off")),
        ({"state": "finished", "notes": ("lacks",)}, "", ("⚠ Incomplete: a", "fault")),
    ],
)
def test_the_recording_indicator(fields, fault, expected):
    state, usual = state_of(), {"request_id": "", "path": "/a", "state": "recording", "start_ns": T0_NS}
    state.recorder = RecorderState(recording=RecordingStatus(**usual | fields, size_bytes=3 * 2**20))
    state.fault, state.recorder_fault = "", fault
    assert indicator_text(state, T0_NS + 65 * SECOND_NS) == expected
