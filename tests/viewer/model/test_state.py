"""The window's state, and what its buttons and keys do to it."""

from dataclasses import replace

import pytest

from pipeline.errors import PipelineError
from pipeline.protocol.results import Run
from pipeline.protocol.triggers import CaptureInfo, TriggerStatus
from pipeline.viewer.feed.questions import analysis_questions
from pipeline.viewer.model import edits
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.layout import MAX_PANES, Pane, Plot
from pipeline.viewer.model.timeline import SECOND_NS, Interval
from tests.viewer.stand_in import T0_NS, signal, state_of

SIGNALS = signal("a"), signal("b"), signal("p", shape=(8,), layout="vector")


def shown(state):
    return [(pane.kind, *(plot.key for plot in pane.plots)) for pane in state.panes]


def test_signals_lay_themselves_out_only_until_the_user_has_chosen():
    state = state_of()
    assert state.saved_tree() is None
    state.adopt_catalogue(Catalogue(SIGNALS[:2]))
    edits.close_pane(state, state.panes[0])
    state.adopt_catalogue(Catalogue(SIGNALS))
    assert shown(state) == [("time", "rig:b")]


def test_news_of_the_signals_keeps_a_pause_while_the_layout_stays_and_leaves_none_behind():
    state = state_of(*SIGNALS)
    edits.select_next(state)
    state.navigation.toggle_pane_pause(state.selected.id)
    state.adopt_catalogue(Catalogue((signal("Time"), *SIGNALS)))
    assert state.selected is state.panes[1]
    assert state.navigation.is_frozen(state.selected.id)
    state.adopt_catalogue(Catalogue(SIGNALS[:1]))
    assert state.navigation.ranges_to_hold() == []


def test_a_signal_goes_to_a_pane_of_its_kind_in_a_colour_of_its_own():
    state = state_of(*SIGNALS, tree=Pane())
    for entry in state.catalogue.entries:
        edits.show_signal(state, entry)
    assert shown(state) == [("time", "rig:a", "rig:b"), ("vector", "rig:p")]
    assert len({plot.colour for pane in state.panes for plot in pane.plots}) == 3


def test_a_trace_that_is_refused_stays_where_it_was():
    state = state_of(*SIGNALS)
    a, b, p = state.panes
    state.add(b, Plot("a"), is_vector=False)
    before = shown(state)
    for pane, complaint in ((b, "already"), (p, "not both")):
        with pytest.raises(PipelineError, match=complaint):
            edits.move_trace(state, a, a.plots[0], pane)
    assert shown(state) == before


def test_a_scale_in_time_is_not_carried_into_a_spectrum():
    state = state_of(*SIGNALS[:2])
    a, b = state.panes
    state.change(a, "rig:a", scaling="manual")
    state.change(b, "rig:b", scaling="manual", colour=a.plots[0].colour)
    edits.show_beneath(state, a, a.plots, "spectrum")
    edits.move_trace(state, b, b.plots[0], state.selected)
    assert shown(state) == [("time", "rig:a"), ("spectrum", "rig:a", "rig:b"), ("time",)]
    first, second = state.selected.plots
    assert (first.scaling, second.scaling, a.plots[0].scaling) == ("auto", "auto", "manual")
    assert first.colour != second.colour
    with pytest.raises(PipelineError, match="select a pane"):
        edits.show_beneath(state, b, b.plots, "spectrum")


def test_a_zoom_ends_with_the_kind_of_pane_that_it_was_for():
    state = state_of(tree=Pane(kind="spectrum"))
    state.zooms[state.selected.id] = 0.1, 0.2
    state.add(state.selected, Plot("p"), is_vector=True)
    assert state.zooms == {}


def test_there_is_a_limit_to_panes():
    state = state_of()
    edits.set_grid(state, 8, 8)
    with pytest.raises(PipelineError, match=f"at most {MAX_PANES} panes"):
        state.split(state.selected, "left")


def test_keys_move_the_selected_pane_alone_if_it_is_paused():
    state = state_of(*SIGNALS)
    state.frame = replace(state.frame, extent=Interval(T0_NS - 60 * SECOND_NS, T0_NS))
    state.navigation.toggle_pane_pause(state.selected.id)
    edits.fit(state)
    edits.pan(state, -1)
    edits.zoom(state, -1)
    assert edits.selected_axis(state).timeline.interval == Interval(
        T0_NS - 78 * SECOND_NS, T0_NS + 6 * SECOND_NS
    )
    assert state.navigation.shared.timeline.is_live


def test_cursors_come_back_where_they_were_if_that_is_in_view():
    state = state_of(*SIGNALS)
    for before_s, after_s in [((0, 0), (-7, -3)), ((-1, -2), (-1, -2)), ((-11, -2), (-7, -3))]:
        state.session.has_cursors = False
        state.session.cursors_ns = tuple(each * SECOND_NS for each in before_s)
        edits.toggle_cursors(state)
        assert state.session.cursors_ns == tuple(each * SECOND_NS for each in after_s)


def test_measurements_toggle_for_all_panes_in_time():
    state = state_of(*SIGNALS)
    for expected in ([True, True, False], [False] * 3):
        edits.toggle_measurements(state)
        assert [pane.is_measured for pane in state.panes] == expected


def test_a_spectrum_is_of_the_whole_view_once_its_view_has_stopped():
    state = state_of(signal("a"), tree=Pane([Plot("a")], "spectrum"))
    state.frame, navigation = replace(state.frame, runs={"s1:a": [Run(0, T0_NS)]}), state.navigation

    def is_settled():
        (question,) = analysis_questions(state, "spectrum").values()
        return question.is_settled

    assert not is_settled()
    navigation.toggle_pause()
    assert is_settled()
    navigation.show_captures()
    navigation.follow_trigger(TriggerStatus(name="t", state="collecting", latched=(T0_NS, 0, SECOND_NS)))
    assert not is_settled()
    capture = CaptureInfo(number=1, trigger="t", cause="signal", time_ns=T0_NS, pre_ns=0, post_ns=SECOND_NS)
    navigation.follow_trigger(TriggerStatus(name="t", state="triggered", last_capture=capture))
    assert is_settled()
