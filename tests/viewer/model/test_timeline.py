"""What a time axis shows, and its ticks."""

import time
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.client.live_view import live_edge_ns
from pipeline.quantities import duration_text
from pipeline.viewer.model.timeline import (
    MAX_SPAN_NS,
    MIN_SPAN_NS,
    SECOND_NS,
    Interval,
    Timeline,
    clock_text,
    time_ticks,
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


def test_a_single_sample_is_fitted_in_the_middle_of_the_shortest_view():
    half_ns = MIN_SPAN_NS // 2
    assert LIVE.fitted(Interval(T0_NS, T0_NS)).interval == Interval(T0_NS - half_ns, T0_NS + half_ns)


def test_samples_100_ns_apart_at_unix_time_are_evenly_spaced():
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


UNIT_NS = {"s": 10**9, "ms": 10**6, "µs": 10**3, "ns": 1}


def labels(first_ns, last_ns, characters):
    return [tick.label for tick in time_ticks(Interval(T0_NS + first_ns, T0_NS + last_ns), T0_NS, characters)]


def test_a_live_axis_counts_up_to_zero():
    assert labels(-(10**10), 0, 60) == ["-10 s", "-8 s", "-6 s", "-4 s", "-2 s", "0 s"]
    assert labels(-1_200_000, 0, 40) == ["-1.0 ms", "-0.5 ms", "0.0 ms"]


def test_a_narrow_pane_has_two_labels():
    assert labels(-(10**10), 0, 9) == ["-10 s", "0 s"]


def test_a_deep_zoom_far_from_zero_has_all_its_digits():
    assert labels(-3_000_000_110, -3_000_000_010, 40) == ["-3.00000010 s", "-3.00000005 s"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(-(10**14), 10**14), st.integers(MIN_SPAN_NS, MAX_SPAN_NS), st.integers(0, 500))
def test_ticks_are_in_view_few_and_exactly_what_they_say(first_ns, span_ns, characters):
    interval = Interval(T0_NS + first_ns, T0_NS + first_ns + span_ns)
    ticks = time_ticks(interval, T0_NS, characters)
    assert sum(len(tick.label) + 2 for tick in ticks[1:]) <= characters
    assert len(ticks) >= 2 or characters < 130
    for tick in ticks:
        number, unit = tick.label.split()
        assert Decimal(number) * UNIT_NS[unit] == tick.time_ns - T0_NS
        assert interval.start_ns <= tick.time_ns <= interval.stop_ns


@pytest.mark.parametrize(
    ("duration_ns", "text"),
    [
        (0, "0 ns"),
        (100, "100 ns"),
        (-1234, "-1.23 µs"),
        (1234, "1.23 µs"),
        (999_999_999, "1 s"),
        (90 * 10**9, "90 s"),
        (150 * 10**9, "2.5 min"),
        (7200 * 10**9, "2 h"),
        (-7 * 86400 * 10**9, "-7 d"),
    ],
)
def test_a_duration_has_three_digits(duration_ns, text):
    assert duration_text(duration_ns) == text


def test_the_time_of_day_has_the_decimals_of_the_view():
    whole = time.strftime("%H:%M:%S", time.localtime(T0_NS // 10**9))
    assert clock_text(T0_NS + 12_345_678, 1e7) == f"{whole}.012"
    assert clock_text(T0_NS + 12_345_678, 0.1) == f"{whole}.012345678"
