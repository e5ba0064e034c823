"""The time of day, on an axis and as it is typed."""

import time
from datetime import datetime
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import PipelineError
from pipeline.viewer.model.timeline import (
    DAY_NS,
    HOUR_NS,
    MAX_SPAN_NS,
    MIN_SPAN_NS,
    MINUTE_NS,
    Interval,
    Timeline,
    clock_ticks,
    elapsed_text,
    parse_moment_ns,
    shows_clock,
)
from tests.viewer.stand_in import T0_NS


@pytest.fixture(scope="module", autouse=True)
def _central_european_time():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def at(text):
    return round(datetime.fromisoformat(text).timestamp() * 1e3) * 10**6


def labels(start, stop, characters):
    return [tick.label for tick in clock_ticks(Interval(at(start), at(stop)), characters)]


def test_marks_are_round_local_times_and_midnight_has_its_date():
    assert labels("2025-01-09 17:20", "2025-01-10 07:00", 50) == [
        "18:00",
        "21:00",
        "10 Jan",
        "03:00",
        "06:00",
    ]
    assert labels("2025-01-09 17:20:01", "2025-01-09 17:20:40", 40) == ["17:20:15", "17:20:30"]
    assert labels("2025-01-09 17:20:01.01", "2025-01-09 17:20:01.11", 40) == ["17:20:01.05", "17:20:01.10"]


def test_days_stay_at_midnight_when_the_clocks_change():
    assert labels("2025-03-28 12:00", "2025-04-01 12:00", 50) == ["29 Mar", "30 Mar", "31 Mar", "1 Apr"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 400 * DAY_NS), st.floats(0, 1), st.integers(0, 500))
def test_marks_are_in_view_in_order_and_few(since_ns, share, characters):
    span_ns = round(MIN_SPAN_NS * (MAX_SPAN_NS / MIN_SPAN_NS) ** share)
    interval = Interval(T0_NS + since_ns, T0_NS + since_ns + span_ns)
    ticks = clock_ticks(interval, characters)
    assert all(interval.start_ns <= tick.time_ns <= interval.stop_ns for tick in ticks)
    assert all(earlier.time_ns < later.time_ns for earlier, later in pairwise(ticks))
    assert sum(len(tick.label) + 2 for tick in ticks[3:]) <= characters
    assert len(ticks) >= 2 or characters < 150


def test_only_a_long_or_distant_view_has_the_time_of_day():
    live = Timeline(10 * MINUTE_NS).following(T0_NS, 1000)
    assert not shows_clock(live)
    assert shows_clock(live.zoomed(2, 1))
    assert shows_clock(live.zoomed(0.001, 1).panned(-2000))
    assert not shows_clock(live.on_capture(T0_NS, HOUR_NS, HOUR_NS))


def test_a_time_of_day_is_the_last_such():
    now_ns = at("2025-01-10 09:00")
    assert parse_moment_ns("8:30", now_ns) == at("2025-01-10 08:30")
    assert parse_moment_ns("23:15:02,5", now_ns) == at("2025-01-09 23:15:02.5")
    assert parse_moment_ns("2024-12-31T10:00", now_ns) == at("2024-12-31 10:00")
    assert parse_moment_ns("2024-12-31", now_ns) == at("2024-12-31 00:00")
    assert parse_moment_ns("90", now_ns) is None
    for text in ("25:00", "2025-02-30 10:00", "0000-01-01"):
        with pytest.raises(PipelineError, match="no such time"):
            parse_moment_ns(text, now_ns)


def test_elapsed_time_reads_as_a_stopwatch():
    assert [elapsed_text(each * 10**9) for each in (-1, 65, 90061)] == ["0:00", "1:05", "25:01:01"]
