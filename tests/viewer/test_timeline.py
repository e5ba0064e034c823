import numpy as np
import pytest

from pipeline.client.live_edge import live_edge_ns
from pipeline.viewer.model.timeline import (
    MAX_SPAN_NS,
    MIN_SPAN_NS,
    SECOND_NS,
    Interval,
    Timeline,
)
from tests.viewer.stand_in import T0_NS

MS_NS = 10**6
LIVE = Timeline().following(T0_NS, 1000)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_zooming_a_held_view_keeps_the_time_under_the_pointer(share):
    timeline = LIVE.held()
    pointed_ns = timeline.interval.time_at(share)
    for _ in range(200):
        timeline = timeline.zoomed(0.7, share)
        assert timeline.interval.time_at(share) == pointed_ns
    assert timeline.span_ns == MIN_SPAN_NS


def test_zooming_out_ends_at_the_longest_history():
    assert LIVE.zoomed(1e30, 0.5).span_ns == MAX_SPAN_NS


def test_a_live_view_shows_the_newest_sample_and_scrolls_by_whole_pixels():
    for late_ns in range(1, 100 * MS_NS, 3_333_333):
        interval = LIVE.following(T0_NS + late_ns, 1000).interval
        assert 0 <= interval.stop_ns - (T0_NS + late_ns) < 10 * MS_NS
        assert (interval.stop_ns - LIVE.stop_ns) % (10 * MS_NS) == 0


def test_a_held_view_ignores_new_samples_and_keeps_its_zero():
    timeline = LIVE.panned(-0.25).following(T0_NS + SECOND_NS, 1000)
    assert (timeline.stop_ns, timeline.origin_ns) == (T0_NS - 2500 * MS_NS, T0_NS)


def test_reset_returns_to_the_last_live_span():
    held = LIVE.zoomed(0.5, 0).held().zoomed(0.001, 0)
    assert (held.reset().is_live, held.reset().span_ns) == (True, 5 * SECOND_NS)


def test_a_capture_has_its_trigger_at_zero_until_reset():
    shot = LIVE.on_capture(T0_NS - 500, 200, 800)
    assert shot.interval == shot.capture == Interval(T0_NS - 700, T0_NS + 300)
    assert (shot.origin_ns, shot.is_live, shot.reset().capture) == (T0_NS - 500, False, None)


def test_fitting_a_single_sample_gives_a_view():
    assert LIVE.fitted(Interval(T0_NS, T0_NS)).interval == Interval(T0_NS - MIN_SPAN_NS, T0_NS)


def test_f8_samples_100_ns_apart_at_unix_time_are_evenly_spaced():
    x_px = Interval(T0_NS, T0_NS + 2000).to_px(T0_NS + 100 * np.arange(20), 1000)
    assert x_px.tolist() == list(range(0, 1000, 50))


@pytest.mark.parametrize(
    ("newest_ms", "span_ms", "edge_ms"),
    [
        pytest.param([-20, -5], 10_000, -5, id="the newest"),
        pytest.param([-20, -5, -900], 1, -20, id="a short view waits for bursts but not for slow signals"),
        pytest.param([-5, 60_000], 10_000, -5, id="a fast replay does not lead"),
        pytest.param([-90_000, -60_000], 10_000, -60_000, id="all have stopped"),
    ],
)
def test_the_live_edge(newest_ms, span_ms, edge_ms):
    newest_ns = [T0_NS + each * MS_NS for each in newest_ms]
    assert live_edge_ns(newest_ns, span_ms * MS_NS, T0_NS) == T0_NS + edge_ms * MS_NS
