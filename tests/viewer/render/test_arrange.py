"""The scene, and what the status bar says of it."""

from dataclasses import replace
from math import nan

import numpy as np
import pytest

from pipeline.analysis.spectrum import Spectrum
from pipeline.protocol.queries import SourceInfo
from pipeline.viewer.model.layout import Pane, Plot, grid
from pipeline.viewer.model.readings import Reading
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.render.arrange import Arranger
from pipeline.viewer.render.compose import compose
from pipeline.viewer.render.scene import Gesture, Target
from pipeline.viewer.render.theme import DARK
from pipeline.viewer.widgets import status_bar
from tests.viewer.stand_in import T0_NS, signal, state_of, trace_of


def showing(reading, kind="time"):
    state = state_of(signal("x"), tree=Pane([Plot("x")], kind))
    state.frame = replace(state.frame, readings={(state.selected.id, "s1:x"): reading})
    shared = state.navigation.shared
    shared.move(shared.timeline.fitted(Interval(T0_NS, T0_NS + 2000)))
    return state


def text_in_the_middle(state):
    scene = Arranger().arrange(state, (1280, 700), 1, DARK)
    plot = scene.panes[0].plot
    pointer_px = plot.middle_px[0] + 2, plot.middle_px[1]
    return status_bar.pointer_text(state, scene, Target("plot", plot, scene.panes[0]), pointer_px).split(
        "     "
    )


@pytest.mark.parametrize(
    ("values", "dtype", "step_ns", "texts"),
    [
        pytest.param([0, 2**53 + 1, 0], "u8", 1000, ["x = 9007199254740993 V"], id="a 64-bit integer"),
        ([0, 0.1, 0], "f4", 1000, ["x = 0.1 V"]),
        ([0, nan, 0], "f4", 1000, ["x = nan V"]),
        ([0] * 999 + [-2, nan, 7] + [0] * 999, "f4", 1, ["x = -2.0 to 7.0 V"]),
        ([1, 2], "i2", 2000, []),
    ],
)
def test_the_pointer_reads_the_samples_under_it(values, dtype, step_ns, texts):
    clock, *rest = text_in_the_middle(showing(Reading(trace=trace_of(values, step_ns, dtype))))
    assert (clock[-10:-1], rest) == (".00000100", texts)


def test_the_pointer_reads_an_element_or_the_peak_within_reach():
    state = showing(Reading(vector=np.array([0, 2**53 + 1, 0], "u8")), "vector")
    assert text_in_the_middle(state) == ["x[1] = 9007199254740993 V"]
    state, amplitudes = showing(Reading(), "spectrum"), np.where(np.arange(1001) == 500, 10, 0.1)
    state.analyses["spectrum"] = {(state.selected.id, "s1:x"): Spectrum(np.arange(1001) * 10.0, amplitudes)}
    assert text_in_the_middle(state) == ["x = 20 dB V at 5 kHz"]


@pytest.mark.parametrize(("is_uneven", "warning"), [(False, ""), (True, "uneven samples · ")])
def test_the_line_above_a_spectrum_says_what_it_is_made_of(is_uneven, warning):
    state = showing(Reading(), "spectrum")
    found = Spectrum(
        np.arange(9) * 10.0, np.ones(9), 10.0, 4, "From 40 of 800.", "5 % of the view", is_uneven
    )
    state.analyses["spectrum"] = {(state.selected.id, "s1:x"): found}
    scene = Arranger().arrange(state, (1280, 700), 1, DARK)
    labels = compose(state, scene, Gesture(), DARK, lambda text, _: 7 * len(text)).labels
    (caption,) = (label for label in labels if "bins" in label.text)
    assert caption.text == f"{warning}5 % of the view · Hann, 10 Hz bins, 4 averaged"
    assert scene.panes[0].plot.top_px < caption.y_px < scene.panes[0].bands[0].box.top_px
    place_px = caption.x_px - 20, caption.y_px
    assert status_bar.pointer_text(state, scene, scene.target_at(*place_px), place_px) == "x: From 40 of 800."
    narrow = Arranger().arrange(state, (230 + 7 * len(warning), 700), 1, DARK)
    labels = compose(state, narrow, Gesture(), DARK, lambda text, _: 7 * len(text)).labels
    assert f"{warning}5 % of the view" in [label.text for label in labels]


def test_a_stopped_profile_says_which_time_it_is_of():
    state = showing(Reading(vector=np.array([0.0, 1.0])), "vector")
    for is_live in (True, False):
        scene = Arranger().arrange(state, (1280, 700), 1, DARK)
        scene.panes[0].timeline = replace(scene.panes[0].timeline, is_live=is_live)
        labels = compose(state, scene, Gesture(), DARK, lambda text, _: 7 * len(text)).labels
        assert ("at the end of the view" in [label.text for label in labels]) != is_live


@pytest.mark.parametrize("size_px", [(0, 0), (560, 210), (3840, 2160)])
@pytest.mark.parametrize("pixel_ratio", [1, 1.5, 2])
def test_bands_fill_each_plot_but_for_the_line_above_a_spectrum(size_px, pixel_ratio):
    plots = [Plot("x"), Plot("y", style="bits"), Plot("gone", style="digital")]
    tree = grid([Pane(plots, kind) for kind in ("time", "vector", "spectrum")], 1, 3)
    state = state_of(signal("x"), signal("y", dtype="u1"), tree=tree)
    for placed in Arranger().arrange(state, size_px, pixel_ratio, DARK).panes:
        plot, boxes = placed.plot, [band.box for band in placed.bands]
        free_px = 16 * pixel_ratio if placed.pane.kind == "spectrum" and size_px[1] else 0
        assert min(plot.width_px, plot.height_px) > 0
        assert len(boxes) == (6 if placed.pane.kind == "time" else 1)
        edges_px = [plot.top_px + free_px, *(box.bottom_px for box in boxes)]
        assert edges_px == [*(box.top_px for box in boxes), plot.bottom_px]


def test_traces_share_a_scale_by_unit():
    state = state_of(signal("x"), signal("y"), signal("z", "A"), tree=Pane(list(map(Plot, "xyz"))))
    tops = {"s1:x": 1.0, "s1:y": 5.0, "s1:z": 200.0}
    readings = {(state.selected.id, key): Reading(trace=trace_of([0, top], 1)) for key, top in tops.items()}
    state.frame = replace(state.frame, readings=readings)
    (band,) = Arranger().arrange(state, (800, 600), 1, DARK).panes[0].bands
    assert [each.scale.high for each in band.shown] == [5, 5, 200]
    assert [each.title for each in band.axes] == ["x", "z"]


@pytest.mark.parametrize("size_px", [(40, 30), (200, 120), (500, 300), (1280, 700)])
def test_every_trace_has_an_axis_and_is_named_or_counted(size_px):
    names = [f"ALongNameOfASignal{number}" for number in range(12)]
    signals = [signal(name, f"unit{number % 5}") for number, name in enumerate(names)]
    state = state_of(*signals, tree=Pane(list(map(Plot, names))))
    readings = {(state.selected.id, f"s1:{name}"): Reading(trace=trace_of([0, 1], 1)) for name in names}
    state.frame = replace(state.frame, readings=readings)
    (placed,) = Arranger().arrange(state, size_px, 1, DARK).panes
    assert [len(band.axes) for band in placed.bands] == [2, 2, 1]
    assert all(each.axis in [one.axis for one in placed.band_of(each).axes] for each in placed.shown)
    entries, more = placed.legend
    assert (len(entries) == len(names)) == (more is None) == (size_px[0] >= 500)
    assert all(entry.box.bottom_px <= placed.plot.top_px for entry in entries)


def test_the_status_bar_counts_sources_and_only_harmful_discards():
    up = SourceInfo("s1", "", "", "connected", 1, 0, {"reconnects": 1, "repeated_updates": 9})
    down = SourceInfo(
        "s2", "", "", "connecting", 1999, 3, {"not_udps": 2, "incomplete_updates": 3}, samples_per_s=2e6
    )
    assert status_bar.health_summary([up]) == ("1 source · 1 update · 1 reconnect", True)
    assert status_bar.health_summary([up, down]) == (
        "1 of 2 sources · 2 MS/s · 2,000 updates · 1 reconnect",
        False,
    )
    assert (status_bar.loss_summary([up]), status_bar.loss_summary([up, down])) == (
        ("0 updates lost", False),
        ("3 updates lost, 2 datagrams discarded", True),
    )
