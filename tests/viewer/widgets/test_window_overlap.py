"""Runs that overlap in wall time: what is measured of them, and what is on screen."""

import numpy as np
import pytest

from pipeline.client.measuring import statistics, value_at
from tests.analysis.test_spectrum import whole
from tests.client.producer import Repeater
from tests.client.ring_hub import RingHub
from tests.store.rig import EVERYTHING, START_NS
from tests.viewer.producers import MS_NS, stacked


@pytest.fixture
def rings(stack):
    """A sine of 1 kHz for 0.7 s, and over its first 0.5 s a later one of 5 kHz and twice the size."""
    hub = RingHub()
    stack.callback(hub.close)
    hub.add("v", np.sin(2 * np.pi * np.arange(700_000) / 1000))
    hub.rigs["v"].restart(-700 * MS_NS)
    hub.add("v", 2 * np.sin(2 * np.pi * np.arange(500_000) / 200))
    return hub


def test_timing_comes_from_the_newest_run_and_no_edge_lies_across_a_seam(rings):
    found = statistics(rings, "v", *EVERYTHING, None, max_samples=400_000)
    assert (found.count, found.frequency_hz) == (1_200_000, pytest.approx(5000))
    rings.add("step", np.zeros(1000))
    rings.rigs["step"].restart(-500_000)
    rings.add("step", np.ones(1000))
    assert np.isnan(statistics(rings, "step", *EVERYTHING, None).rise_s)


def test_a_cursor_reads_the_newest_run_that_is_there(rings):
    assert value_at(rings, "v", START_NS + 250_000, None) == pytest.approx(2)
    assert value_at(rings, "v", START_NS + 600_250_000, None) == pytest.approx(1)


@pytest.mark.parametrize(("is_held", "peaks_hz"), [(False, [5000]), (True, [1000, 5000])])
def test_a_live_spectrum_is_the_newest_runs_and_a_held_one_is_of_all(rings, is_held, peaks_hz):
    found = whole(rings, is_held=is_held, averages=4)
    strong_hz = found.frequencies_hz[found.amplitudes > 0.3]
    assert (np.unique(strong_hz.round(-2)).tolist(), found.is_uneven) == (peaks_hz, False)


def test_each_run_is_drawn_apart_and_a_capture_shows_only_its_own(hub, client, stack, open_screen):
    producer = stack.enter_context(Repeater())
    producer.join(client, "rig")
    earlier, later = np.zeros(10_000), np.full(5000, 10)
    earlier[2000], later[2500:] = -5, 20
    producer.run(earlier)
    trigger = client.trigger().set("v", threshold=15, window_s=0.02, mode="single").arm()
    producer.run(later)
    trigger.wait(20)

    screen = open_screen(hub.url, stacked(["rig:v"]))
    screen.wait(lambda: screen.window.state.frame.edge_ns == producer.start_ns + 49_990_000)
    screen.look_at(producer.start_ns - 10 * MS_NS, producer.start_ns + 110 * MS_NS)
    screen.move_away()
    curves = screen.window.drawing().curves
    ends = [np.flatnonzero(np.isfinite(curve.tops_px))[[0, -1]] for curve in curves]
    columns = [screen.column_of(producer.start_ns + at_ms * MS_NS) for at_ms in (0, 100, 0, 50)]
    assert np.ravel(ends) == pytest.approx(columns, abs=1.5)
    rows = [[np.nanmax(curve.bottoms_px), np.nanmin(curve.tops_px)] for curve in curves]
    top_px = screen.pane().plot.top_px
    assert np.ravel(rows) - top_px == pytest.approx([screen.row_of(v) for v in (-5, 0, 10, 20)], abs=1.5)

    screen.navigation.show_captures()
    screen.wait(lambda: screen.timeline.capture)
    screen.settle()
    assert set(screen.pane().shown[0].trace.values) == {10, 20}
