"""Shots on the axis of a capture, from the queries to the drawing."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.protocol.results import Gap, Trace
from pipeline.protocol.settings import Calibration
from pipeline.protocol.triggers import TriggerStatus
from pipeline.viewer.feed.archives import overlay_requests
from pipeline.viewer.feed.frames import Fetcher
from pipeline.viewer.feed.questions import statistics_questions
from pipeline.viewer.model import edits
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.layout import Pane, Plot
from pipeline.viewer.model.shots import MAX_OVERLAYS
from pipeline.viewer.render.arrange import Arranger
from pipeline.viewer.render.compose import compose
from pipeline.viewer.render.scene import Gesture
from pipeline.viewer.render.theme import DARK, LIGHT, shot_colour
from tests.viewer.stand_in import StandInHub, shot, signal, state_of

MS_NS = 10**6
OFFSETS_NS = np.arange(-100, 401) * MS_NS


def step(number, gap_ms=None):
    """From 0 to 10 at the trigger instant."""
    zero_ns, offsets_ns, gaps = shot(number).capture.time_ns, OFFSETS_NS, ()
    if gap_ms:
        start_ns, stop_ns = (each * MS_NS for each in gap_ms)
        offsets_ns = offsets_ns[(offsets_ns <= start_ns) | (offsets_ns >= stop_ns)]
        gaps = (Gap(zero_ns + start_ns, zero_ns + stop_ns, "loss"),)
    return Trace(zero_ns + offsets_ns, 10.0 * (offsets_ns >= 0), gaps)


def scene_of(state):
    return Arranger().arrange(state, (1000, 500), 1.0, DARK)


def overlaid(scaling="auto", **second):
    """Shot 2 has a gap, twice the scale, and the id that the other's source has now."""
    state = state_of(
        signal("a", range=(0, 10)), tree=Pane([Plot("rig:a", scaling=scaling)], is_measured=True)
    )
    doubled = Calibration(source="rig", signal="a", scale=2, **second)
    stored = {
        "1": (Catalogue((signal("a", range=(0, 10)),)), StandInHub({"s1:a": step(1)})),
        "2": (
            Catalogue((signal("a", label="other"), signal("a", source="s2", range=(0, 10))), (doubled,)),
            StandInHub({"s2:a": step(2, (200, 300))}),
        ),
    }
    for name, (catalogue, _) in stored.items():
        edits.toggle_overlay(state, shot(int(name)))
        state.overlays[name].catalogue = catalogue
    for overlay, requests in overlay_requests(state, [scene_of(state).panes[0].request]).items():
        overlay.frame = Fetcher().fetch(stored[overlay.shot.name][1], requests)
    return state


@pytest.mark.parametrize("scaling", ["auto", "range"])
def test_shots_meet_at_their_instants_on_one_scale_each_with_its_own_calibration_and_gaps(scaling):
    state = overlaid(scaling)
    scene = scene_of(state)
    first, second = scene.panes[0].traces
    assert (first.values.max(), second.values.max()) == (10, 20)
    assert first.scale == second.scale
    drawing, width_px = (
        compose(state, scene, Gesture(), DARK, lambda text, _: 7 * len(text)),
        scene.panes[0].plot.width_px,
    )
    assert [curve.colour for curve in drawing.curves] == [shot_colour(0, DARK), shot_colour(1, DARK)]
    for curve in drawing.curves:
        assert np.nanargmax(curve.bottoms_px - curve.tops_px) == pytest.approx(0.2 * width_px, abs=2)
    whole, broken = (np.flatnonzero(np.isnan(curve.tops_px)) for curve in drawing.curves)
    assert not len(whole)
    assert broken[[0, -1]] / width_px == pytest.approx([0.6, 0.8], abs=0.003)
    assert "2 loss: 100 ms" in [label.text for label in drawing.labels]


def test_a_shot_in_another_unit_has_an_axis_of_its_own():
    (band,) = scene_of(overlaid(unit="A")).panes[0].bands
    assert [(each.unit, each.scale.high) for each in band.axes] == [("V", 10), ("A", 20)]


def test_each_shot_is_measured_in_its_own_time():
    asked = statistics_questions(overlaid()).values()
    assert [(each.shot, each.key, each.start_ns, bool(each.calibration)) for each in asked] == [
        ("1", "s1:a", shot(1).capture.start_ns, False),
        ("2", "s2:a", shot(2).capture.start_ns, True),
    ]


def test_the_shots_follow_each_new_capture_without_being_read_again():
    state = overlaid()
    before = overlay_requests(state, [scene_of(state).panes[0].request])
    state.triggers = (TriggerStatus(name="default", last_capture=shot(9).capture),)
    edits.toggle_current_capture(state)
    (placed,) = scene_of(state).panes
    assert [each.title for each in placed.traces] == ["a", "a · 1", "a · 2"]
    assert placed.traces[1].trace.time_ns[0] == shot(9).capture.start_ns
    assert overlay_requests(state, [placed.request]) == before
    state.navigation.go_live()
    assert [each.title for each in scene_of(state).panes[0].traces] == ["a"]


def test_a_deleted_shot_goes_and_the_last_takes_its_axis_with_it():
    state = overlaid()
    state.overlays.follow(
        (shot(2).model_copy(update={"label": "good"}), shot(3).model_copy(update={"name": "1"}))
    )
    assert [(each.shot.label, each.colour_number) for each in state.overlays.values()] == [("good", 1)]
    assert not state.navigation.ranges_to_hold()
    edits.toggle_overlay(state, shot(2))
    assert state.navigation.shared.timeline.is_live


def test_a_shot_without_the_signal_says_so():
    state = overlaid()
    state.overlays["1"] = replace(state.overlays["1"], catalogue=Catalogue((signal("b"),)))
    drawing = compose(state, scene_of(state), Gesture(), DARK, lambda text, _: 7 * len(text))
    assert "a · 1: not in this shot" in [label.text for label in drawing.labels]


@pytest.mark.parametrize("theme", [DARK, LIGHT])
def test_no_two_shots_have_one_colour(theme):
    assert len({shot_colour(number, theme) for number in range(MAX_OVERLAYS)}) == MAX_OVERLAYS
