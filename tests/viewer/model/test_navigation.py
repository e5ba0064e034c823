"""Pauses, Back and captures, and the ranges that the hub must hold for them."""

import pytest

from pipeline.client.arguments import HeldRange
from pipeline.protocol.triggers import MAX_HELD_RANGES, CaptureInfo, TriggerStatus
from pipeline.viewer.feed.frames import wanted_holds
from pipeline.viewer.model.navigation import Navigation
from pipeline.viewer.model.readings import PaneRequest, SignalRequest
from pipeline.viewer.model.timeline import SECOND_NS, Interval
from tests.viewer.stand_in import T0_NS

SCREEN = Interval(T0_NS - 10 * SECOND_NS, T0_NS)


@pytest.fixture
def navigation():
    navigation = Navigation(10 * SECOND_NS)
    navigation.follow_samples(T0_NS, 1000)
    return navigation


def shot(number, post_ns=SECOND_NS):
    time_ns = T0_NS + 5 * number * SECOND_NS
    return CaptureInfo(
        number=number, trigger="t", cause="signal", time_ns=time_ns, pre_ns=1000, post_ns=post_ns
    )


def window(capture):
    return Interval(capture.start_ns, capture.stop_ns)


def status(state, last=None, coming=None):
    latched = coming and (coming.time_ns, coming.pre_ns, coming.post_ns)
    return TriggerStatus(name="t", state=state, last_capture=last, latched=latched)


@pytest.mark.parametrize(
    ("notches", "share", "is_live"), [(1, 0.5, False), (1, 0.99, True), (-1, 0.5, True), (1, None, True)]
)
def test_only_zooming_in_on_the_past_holds_the_view(navigation, notches, share, is_live):
    navigation.shared.zoom(notches, share)
    assert navigation.shared.timeline.is_live == is_live
    assert (navigation.shared.timeline.span_ns < 10**10) == (notches > 0)


def test_a_view_cannot_be_held_before_its_first_sample():
    navigation = Navigation(SECOND_NS)
    navigation.shared.move(navigation.shared.timeline.panned(0.5))
    navigation.toggle_pause()
    navigation.toggle_pane_pause(1)
    navigation.follow_samples(T0_NS, 1000)
    assert (navigation.of(1).timeline.is_live, navigation.of(1).timeline.stop_ns) == (True, T0_NS)


def test_back_retraces_each_gesture_and_live_is_one_of_them(navigation):
    shared, views = navigation.shared, []
    for gesture in (lambda: shared.zoom(2, 0.3), lambda: shared.set_span(1000), navigation.go_live):
        views.append(shared.timeline)
        shared.remember()
        gesture()
    for view in reversed(views):
        assert shared.can_go_back
        navigation.back()
        assert shared.timeline == view
    assert not shared.can_go_back


def test_a_click_on_a_scrolling_view_is_no_step_to_go_back(navigation):
    navigation.shared.remember()
    navigation.follow_samples(T0_NS + SECOND_NS, 1000)
    assert not navigation.shared.can_go_back
    navigation.shared.zoom(1)
    for seconds in (2, 3):
        navigation.shared.remember()
        navigation.follow_samples(T0_NS + seconds * SECOND_NS, 1000)
    navigation.back()
    assert navigation.shared.timeline.span_ns == 10 * SECOND_NS


def test_a_pause_holds_what_was_on_screen_however_far_one_zooms_in(navigation):
    assert navigation.ranges_to_hold() == []
    navigation.toggle_pause()
    navigation.follow_samples(T0_NS + SECOND_NS, 1000)
    navigation.shared.zoom(20, 0.5)
    assert (navigation.is_frozen(1), navigation.ranges_to_hold()) == (True, [SCREEN])
    navigation.toggle_pause()
    assert (navigation.shared.timeline.span_ns, navigation.ranges_to_hold()) == (10 * SECOND_NS, [])


def test_a_moved_view_is_held_and_its_context_and_earlier_views_are_spare(navigation):
    navigation.shared.set_span(1000)
    navigation.toggle_pause()
    for _ in range(2):
        navigation.shared.remember()
        navigation.shared.move(navigation.shared.timeline.panned(5))
    navigation.exports.append((Interval(1, 2), ["saved"]))
    pane = PaneRequest(1, (SignalRequest("shown"),), navigation.shared.timeline, 100)
    assert wanted_holds(navigation, [pane]) == [
        HeldRange(1, 2, ("saved",)),
        HeldRange(T0_NS - 1000, T0_NS, ("shown",)),
        HeldRange(T0_NS + 9000, T0_NS + 10_000, ("shown",)),
        HeldRange(T0_NS - SECOND_NS, T0_NS, ("shown",), is_spare=True),
        HeldRange(T0_NS + 4000, T0_NS + 5000, ("shown",), is_spare=True),
    ]


def test_more_views_than_the_hub_takes_ranges_are_all_held(navigation):
    panes = [PaneRequest(n, (SignalRequest(f"k{n}"),), navigation.shared.timeline, 100) for n in range(1, 21)]
    for pane in panes:
        navigation.toggle_pane_pause(pane.pane_id)
        navigation.of(pane.pane_id).move(pane.timeline.panned(-2 * pane.pane_id))
    held = wanted_holds(navigation, panes)
    assert len(held) == MAX_HELD_RANGES
    for pane in panes:
        view = navigation.of(pane.pane_id).timeline.interval
        assert any(Interval(*each.range_ns).covers(view) and pane.wanted[0].key in each.keys for each in held)


def test_back_restores_the_pauses_that_live_ended(navigation):
    navigation.toggle_pane_pause(1)
    navigation.follow_samples(T0_NS + 20 * SECOND_NS, 1000)
    navigation.toggle_pause()
    views = [navigation.of(pane).timeline for pane in (1, 2)]
    navigation.go_live()
    navigation.follow_samples(T0_NS + 60 * SECOND_NS, 1000)
    assert (navigation.spare_ranges(1)[0], navigation.spare_ranges(2)) == (SCREEN, [views[1].interval])
    navigation.back(2)
    assert ([navigation.of(pane).timeline for pane in (1, 2)], navigation.is_paused) == (views, True)
    assert navigation.ranges_to_hold(2) == [views[1].interval]


def test_back_does_not_restore_a_pause_from_before_a_later_view(navigation):
    navigation.toggle_pane_pause(1)
    navigation.go_live()
    navigation.shared.move(navigation.shared.timeline.panned(-1))
    navigation.go_live()
    navigation.back(1)
    assert (navigation.paused, navigation.shared.timeline.stop_ns) == ({}, SCREEN.start_ns)


def test_one_pane_pauses_and_zooms_while_the_others_run(navigation):
    navigation.toggle_pane_pause(1)
    navigation.follow_samples(T0_NS + SECOND_NS, 1000)
    navigation.of(1).remember()
    navigation.of(1).zoom(3, 0.5)
    navigation.back(1)
    assert [navigation.of(1).timeline.interval] == navigation.ranges_to_hold(1) == [SCREEN]
    assert (navigation.of(2).timeline.stop_ns, navigation.is_frozen(2)) == (T0_NS + SECOND_NS, False)
    navigation.toggle_pane_pause(1)
    assert navigation.of(1) is navigation.shared


def test_arming_shows_each_new_capture_whole_and_keeps_a_zoom_until_then(navigation):
    navigation.follow_trigger(status("triggered", shot(1)))
    navigation.show_captures(after=shot(1))
    navigation.follow_trigger(status("armed", shot(1)))
    assert navigation.shared.timeline.is_live
    for capture in (shot(2), shot(3)):
        navigation.follow_trigger(status("triggered", capture))
        assert (navigation.capture, navigation.shared.timeline.interval) == (capture, window(capture))
        navigation.shared.set_span(1000)
        navigation.follow_trigger(status("armed", capture))
        assert (navigation.shared.timeline.span_ns, navigation.ranges_to_hold()) == (1000, [])
    navigation.go_live()
    navigation.follow_trigger(status("triggered", shot(4)))
    assert (navigation.shared.timeline.is_live, navigation.capture) == (True, None)


def test_only_a_long_capture_sweeps_in(navigation):
    navigation.show_captures()
    navigation.follow_trigger(status("collecting", shot(1), coming=shot(2, post_ns=10**6)))
    assert (navigation.is_sweeping, navigation.capture) == (False, shot(1))
    navigation.follow_trigger(status("collecting", shot(1), coming=shot(3)))
    assert (navigation.is_sweeping, navigation.shared.timeline.interval) == (True, window(shot(3)))
    navigation.follow_trigger(status("triggered", shot(3)))
    assert (navigation.is_sweeping, navigation.capture) == (False, shot(3))


def test_a_sweep_that_is_stopped_becomes_a_held_view(navigation):
    navigation.show_captures()
    navigation.follow_trigger(status("collecting", coming=shot(1)))
    navigation.follow_trigger(status("idle"))
    assert (navigation.is_sweeping, navigation.ranges_to_hold()) == (False, [window(shot(1))])
    assert navigation.shared.timeline.interval == window(shot(1))


def test_back_restores_a_paused_capture_that_live_ended(navigation):
    navigation.show_captures()
    navigation.follow_trigger(status("triggered", shot(1)))
    navigation.toggle_pause()
    navigation.go_live()
    assert (navigation.capture, navigation.spare_ranges()) == (None, [window(shot(1))])
    navigation.back()
    navigation.follow_trigger(status("triggered", shot(2)))
    assert (navigation.capture, navigation.ranges_to_hold()) == (shot(1), [window(shot(1))])
    assert (navigation.is_paused, navigation.shows_captures) == (True, True)


@pytest.mark.parametrize("goes_live", [False, True])
def test_a_pause_keeps_its_samples_while_shots_are_open_and_back_restores_it(navigation, goes_live):
    navigation.toggle_pause()
    navigation.show_only_shots(shot(1))
    navigation.show_only_shots(shot(2))
    if goes_live:
        navigation.go_live()
    assert navigation.spare_ranges() == [SCREEN]
    navigation.back()
    assert (navigation.is_paused, navigation.capture, navigation.ranges_to_hold()) == (True, None, [SCREEN])


def test_a_paused_capture_is_held_while_others_come(navigation):
    navigation.show_captures()
    navigation.follow_trigger(status("triggered", shot(1)))
    navigation.toggle_pause()
    navigation.follow_trigger(status("triggered", shot(2)))
    assert (navigation.capture, navigation.ranges_to_hold()) == (shot(1), [window(shot(1))])
    navigation.toggle_pause()
    navigation.follow_trigger(status("armed", shot(2)))
    assert navigation.capture == shot(2)
