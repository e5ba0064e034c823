"""Clock maps as steep as a producer whose period is cut to whole microseconds needs."""

import numpy as np
import pytest

from pipeline.store import clock_map
from pipeline.store.clock_map import ClockMap
from pipeline.store.kernels.breakpoints import BEND, EPOCH, ClockBreakpoint, wall_after
from tests.store.rig import EVERYTHING, START_NS, group_plan
from tests.store.truth import Truth

SLOPES = (-0.053, -0.004, 0.0, 500e-6, 0.053)
SECOND_NS = 10**9
YEAR_NS = 365 * 86_400 * SECOND_NS


def bent_each_second(slope, seconds, leaps_ns=None):
    """`leaps_ns` is by the second at which wall time leaps."""
    breakpoints, wall_ns = np.zeros(seconds, ClockBreakpoint.dtype), START_NS
    for second in range(seconds):
        leap_ns = (leaps_ns or {}).get(second, 0)
        wall_ns += leap_ns
        breakpoints[second] = second * SECOND_NS, wall_ns, slope, EPOCH if leap_ns else BEND, 0
        wall_ns = wall_after(0, wall_ns, slope, SECOND_NS)
    return ClockMap(breakpoints, is_live=False)


@pytest.mark.parametrize("slope", SLOPES)
def test_the_last_place_by_a_wall_time_is_exact_and_takes_a_few_steps(slope, monkeypatch):
    clock, rng, steps = bent_each_second(slope, 3), np.random.default_rng(1), []
    monkeypatch.setattr(clock_map, "wall_after", lambda *given: steps.append(1) or wall_after(*given))
    for since_ns in (YEAR_NS ** rng.random(500)).astype(np.int64).tolist():
        steps.clear()
        stream_ns = clock.last_stream_ns_by(clock.runs[0], START_NS + since_ns)
        assert len(steps) <= 10
        assert clock.wall(stream_ns) <= START_NS + since_ns < clock.wall(stream_ns + 1)


@pytest.mark.parametrize("slope", SLOPES)
def test_a_slope_neither_makes_a_leap_nor_hides_one(slope):
    assert bent_each_second(slope, 600).leaps(0, 600 * SECOND_NS, SECOND_NS // 10) == []
    clock = bent_each_second(slope, 600, {500: 2 * SECOND_NS})
    assert clock.leaps(0, 600 * SECOND_NS, SECOND_NS) == [500 * SECOND_NS]


@pytest.mark.parametrize("slope", [-0.053, 0.053])
def test_columns_are_as_wide_as_an_envelope_says_right_to_its_end(open_rig, slope):
    rig, truth, rng = open_rig().configure(group_plan({"v": "f4"})), Truth("f4"), np.random.default_rng(2)
    for _ in range(40):
        rig.bend(slope)
        values = rng.normal(size=5000).astype("f4")
        truth.add(rig.write(values), values)
    for points in (1000, 2400, 4000):
        trace = rig.signal_reader().envelope(*EVERYTHING, points)
        assert 0.85 * points <= len(trace) <= points
        assert np.diff(trace.time_ns).max() <= 2 * trace.resolution_ns
        truth.check_all(rig.signal_reader(), *EVERYTHING, points)
    for _ in range(20):
        truth.check_all(rig.signal_reader(), *truth.random_range(rng), 500)


def test_a_measurement_says_how_far_it_overreaches_in_wall_time(open_rig):
    rig = open_rig().configure(group_plan({"v": "i4"}))
    rig.bend(0.053)
    times_ns = np.concatenate([rig.write(np.arange(at, at + 50_000)) for at in range(0, 500_000, 50_000)])
    rig.rings.shed_raw(1.0)
    measured = rig.signal_reader().measure(times_ns[1000], times_ns[5000])
    overreach_ns = times_ns[1000] - times_ns[measured.minimum], times_ns[measured.maximum] - times_ns[5000]
    assert 0 < max(overreach_ns) <= measured.resolution_ns
