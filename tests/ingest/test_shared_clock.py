"""A source whose Clock setting names another: both take their stamps from one timing card."""

import numpy as np
import pytest

from tests.ingest.packets import MS, US, S, bursts
from tests.ingest.rig import START_NS

PERIOD_NS = 50 * MS
DRIFT = 80e-6


def play_both(
    make_rig, shots, *, types=("u8", "u8"), delays_ns=(MS, 7 * MS), joins_at=(0, 0), leader_stops_at=None
):
    """A shot is its start in wall time, its first stamp, and its number of updates."""
    forms = [bursts(10, 10 * S / PERIOD_NS, time_type) for time_type in types]
    clock_source = make_rig(forms[0], batch_ns=20 * MS)
    rigs, rng, sent = (
        (clock_source, make_rig(forms[1], clock=clock_source, batch_ns=20 * MS)),
        np.random.default_rng(0),
        0,
    )
    for start_ns, first_ns, count in shots:
        for k in range(count):
            wall_ns = start_ns + round((k + 1) * PERIOD_NS * (1 - DRIFT))
            for rig in rigs:
                rig.run_until(wall_ns)
            for rig, form, delay_ns, first in zip(rigs, forms, delays_ns, joins_at, strict=True):
                stamp_ns = first_ns + k * PERIOD_NS
                stamp = stamp_ns if form.dtypes[0] == np.uint64 else stamp_ns // US % 2**32
                if sent >= first and (rig is not clock_source or sent < (leader_stops_at or np.inf)):
                    update = form.update(k, stamp_ns, stamp, 10 * sent + np.arange(10))
                    rig.send(update, wall_ns + delay_ns + int(rng.integers(200 * US)))
            sent += 1
    for rig in rigs:
        rig.wait()
    return rigs


def misalignment_ns(clock_source, sharer):
    led, following = clock_source.read(), sharer.read()
    _, in_leader, in_follower = np.intersect1d(led.values, following.values, return_indices=True)
    assert len(in_leader) == min(len(led), len(following)) > 0
    return np.abs(led.time_ns[in_leader] - following.time_ns[in_follower])


@pytest.mark.parametrize("delays_ns", [(MS, 7 * MS), (30 * MS, MS)])
@pytest.mark.parametrize("joins_at", [(0, 0), (0, 300)])
def test_a_shared_clock_is_aligned_to_the_sample(make_rig, delays_ns, joins_at):
    clock_source, sharer = play_both(make_rig, [(0, 5 * S, 1000)], delays_ns=delays_ns, joins_at=joins_at)
    assert misalignment_ns(clock_source, sharer).max() <= 10
    assert len(sharer.read()) == 10 * (1000 - joins_at[1])
    assert sharer.stream.notes == []


@pytest.mark.parametrize(("count", "every_ns"), [(10, S), (10, 700 * MS), (160, 20 * S)])
def test_a_shared_clock_stays_aligned_across_restarts(make_rig, count, every_ns):
    clock_source, sharer = play_both(make_rig, [(number * every_ns, 0, count) for number in range(6)])
    assert sharer.causes() == ["restart"] * 5
    assert misalignment_ns(clock_source, sharer).max() <= 10


@pytest.mark.parametrize("types", [("u4", "u4"), ("u8", "u4"), ("u4", "u8")])
@pytest.mark.parametrize("joins_at", [(0, 0), (0, 300)])
def test_a_shared_clock_stays_aligned_across_a_wrap(make_rig, types, joins_at):
    clock_source, sharer = play_both(
        make_rig, [(0, 2**33 * US - 10 * S, 600)], types=types, joins_at=joins_at
    )
    assert misalignment_ns(clock_source, sharer).max() <= 10
    assert (sharer.causes(), sharer.stream.notes) == ([], [])


def test_a_shared_clock_that_starts_first_is_slewed_into_step(make_rig):
    clock_source, sharer = play_both(make_rig, [(0, 5 * S, 1600)], joins_at=(100, 0))
    assert misalignment_ns(clock_source, sharer)[-1] < US
    assert np.abs(np.diff(sharer.read().time_ns) - PERIOD_NS // 10).max() <= PERIOD_NS // 10 * 500e-6 + 1


def test_a_shot_that_the_clock_source_misses_is_not_laid_over_the_one_before(make_rig):
    _, sharer = play_both(make_rig, [(number * S, 0, 10) for number in range(5)], leader_stops_at=20)
    trace = sharer.read()
    assert np.array_equal(trace.values, np.arange(500))
    assert np.abs(np.diff(trace.time_ns[::100]) - S).max() < 10 * MS


def test_a_shared_clock_without_its_clock_source_goes_by_arrival_and_says_so(make_rig):
    _, sharer = play_both(make_rig, [(0, 5 * S, 40)], joins_at=(40, 0))
    assert abs(sharer.read().time_ns[0] - START_NS - 12 * MS) < MS
    assert "no clock agrees with the leader's" in sharer.stream.notes[0]
