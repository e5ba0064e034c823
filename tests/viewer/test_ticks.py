import time
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.quantities import duration_text
from pipeline.viewer.model.timeline import MAX_SPAN_NS, MIN_SPAN_NS, Interval, clock_text, time_ticks
from tests.viewer.stand_in import T0_NS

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
def test_durations(duration_ns, text):
    assert duration_text(duration_ns) == text


def test_the_time_of_day_has_the_decimals_of_the_view():
    whole = time.strftime("%H:%M:%S", time.localtime(T0_NS // 10**9))
    assert clock_text(T0_NS + 12_345_678, 1e7) == f"{whole}.012"
    assert clock_text(T0_NS + 12_345_678, 0.1) == f"{whole}.012345678"
