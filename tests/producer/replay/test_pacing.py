"""Awkward times at every speed, into an ingest that runs in simulated time."""

import numpy as np
import pytest

from pipeline.producer.replay.streams import ReadOptions
from pipeline.producer.replay.tables import Table, stream_of
from pipeline.producer.signals import Signal
from tests.producer.replay.simulated import ingested

MS, S = 10**6, 10**9


def replayed(time_ns, speed, max_gap_ns=None):
    """What the hub then has, and how long it took."""
    pieces = np.array_split(np.arange(len(time_ns)), min(3, len(time_ns)))
    table = Table(
        [Signal("v", "int64")], lambda: ((time_ns[rows], {"v": rows}) for rows in pieces), may_wrap=False
    )
    traces, took_s = ingested(stream_of(table, ReadOptions()), speed, max_gap_ns)
    return traces["v"], took_s


def awkward(seed):
    dice = np.random.default_rng(seed)
    period_ns, rows = int(10 ** dice.uniform(2, 9.7)), int(dice.integers(2, 120))
    steps_ns = [
        np.full(rows, period_ns),
        period_ns * dice.integers(1, 3, rows),
        1 + dice.exponential(period_ns, rows).astype(int),
    ][seed % 3]
    steps_ns[dice.integers(rows, size=seed % 4)] += int(10 ** dice.uniform(6, 10.3))
    speed = [0.01 if steps_ns.sum() < S else 0.7, 1, 20, 1000, np.inf][seed % 5]
    return np.cumsum(steps_ns) - steps_ns[0], speed


@pytest.mark.parametrize("seed", range(20))
def test_times_arrive_exactly(seed):
    time_ns, speed = awkward(seed)
    trace, _ = replayed(time_ns, speed)
    assert trace.values.tolist() == list(range(len(time_ns)))
    assert np.array_equal(trace.time_ns - trace.time_ns[0], time_ns)
    assert "restart" not in [gap.cause for gap in trace.gaps]


@pytest.mark.parametrize("speed", [0.5, 1, 100])
def test_the_pace_is_kept_and_holes_are_marked(speed):
    time_ns = np.r_[0:1000, 1005:2000, 2500:3000] * MS
    trace, took_s = replayed(time_ns, speed)
    assert took_s == pytest.approx(2.999 / speed, abs=0.001)
    assert [gap.stop_ns - trace.time_ns[0] for gap in trace.gaps] == [1005 * MS, 2500 * MS]


def test_max_gap_shortens_only_what_is_longer():
    trace, took_s = replayed(np.r_[0:50, 550:600, 10**7 : 10**7 + 50] * MS, 1, max_gap_ns=S)
    assert [gap.stop_ns - gap.start_ns for gap in trace.gaps] == [501 * MS, S]
    assert took_s < 2


def test_a_slow_log_plays_quickly():
    trace, took_s = replayed(np.arange(15) * 600 * S, 10_000)
    assert set(np.diff(trace.time_ns)) == {600 * S}
    assert took_s == pytest.approx(0.84, abs=0.01)
