"""Clocks that run a few per cent from real time, as a LinuxTimer's does at most frequencies."""

import struct

import numpy as np
import pytest

from tests.ingest.packets import MS, US, S
from tests.ingest.streams import (
    SCALAR,
    errors_ns,
    jitter_ns,
    play_and_follow,
    raw_format,
    raw_update,
    run,
    updates,
)

HALF_MS = 500 * US
"""Two sources that are each this close to the truth are within 1 ms of each other."""


def timer_cycles(frequency_hz, seconds, *, first=1, start_ns=0):
    """About 200 a second of them, as if the machine skipped the others."""
    cycles = first + np.flatnonzero(
        np.random.default_rng(0).random(seconds * frequency_hz) < 200 / frequency_hz
    )
    return cycles, start_ns + (cycles - first) * S // frequency_hz


def skewed(skew, seconds, period_ns, seed, start_ns=0):
    numbers = np.arange(seconds * S // period_ns)
    stamps_ns = (numbers * period_ns * (1 + skew)).astype(int)
    return updates(start_ns + numbers * period_ns, numbers, stamps_ns, jitter_ns(seed, len(numbers)))


@pytest.mark.parametrize("frequency_hz", [1000, 3000, 6000, 150_000])
@pytest.mark.parametrize("first", [1, 2**32 // 333 - 5000], ids=["from-the-start", "over-a-wrap"])
def test_the_cfgs_frequency_gives_the_rate_from_the_first_sample(make_rig, frequency_hz, first):
    rig = make_rig(raw=raw_format(timer_hz=frequency_hz), batch_ns=20 * MS)
    cycles, taken_ns = timer_cycles(frequency_hz, 8, first=first)
    stamps_ns = cycles * (10**6 // frequency_hz) * US
    rig.play(updates(taken_ns, cycles, stamps_ns, jitter_ns(0, len(cycles)), raw_update))
    rig.wait()
    assert len(trace := rig.read()) == len(cycles)
    assert np.abs(errors_ns(trace)).max() < 50 * US
    assert np.ptp(errors_ns(trace)[trace.values < 4 * S]) <= 2
    assert rig.stream.notes == []


def test_absolute_time_has_no_such_error(make_rig):
    layout = "Counter:uint32,AbsoluteTime:uint64,v:int64"
    rig = make_rig(raw=raw_format(marte_signals=layout, time_signal="AbsoluteTime", timer_hz=6000))
    cycles, taken_ns = timer_cycles(6000, 3)

    def encode(counter, stamp_ns, value):
        return [struct.pack("<IQq", counter, stamp_ns // US, value)]

    rig.play(updates(taken_ns, cycles, 86_400 * S + taken_ns, jitter_ns(0, len(cycles)), encode))
    rig.wait()
    assert np.ptp(errors_ns(rig.read())) <= US


@pytest.mark.parametrize("timer_hz", [0, 7000], ids=["not-saved", "of-another-cfg"])
def test_a_timer_is_measured_where_the_settings_do_not_give_it(make_rig, timer_hz):
    rig, (cycles, taken_ns) = make_rig(raw=raw_format(timer_hz=timer_hz)), timer_cycles(6000, 5)
    rig.play(updates(taken_ns, cycles, cycles * 166 * US, jitter_ns(0, len(cycles)), raw_update))
    rig.wait()
    trace = rig.read()
    assert np.abs(errors_ns(trace)[trace.values >= S]).max() < HALF_MS


@pytest.mark.parametrize("seed", range(24))
def test_any_steady_rate_within_5_per_cent_is_followed_from_the_first_second(make_rig, seed):
    rng = np.random.default_rng([5, seed])
    skew = rng.choice([-1, 1]) * (0.05 if seed < 4 else 10 ** rng.uniform(-4.5, -1.3))
    rig = make_rig(SCALAR, batch_ns=20 * MS)
    seen = play_and_follow(rig, skewed(skew, 8, int(rng.choice([5, 10, 40])) * MS, seed), every=50)
    assert np.abs(errors_ns(seen)[seen.values >= S]).max() < HALF_MS
    assert np.array_equal(rig.read().time_ns, seen.time_ns)
    assert (seen.gaps, rig.troubles, rig.stream.notes) == ((), {}, [])
    assert rig.stream.timebase.skew_ppm == pytest.approx(skew * 1e6, abs=50)


@pytest.mark.parametrize("skew", [-0.004, 0.05])
def test_a_measured_rate_holds_for_as_long_as_it_runs_and_through_a_restart(make_rig, skew):
    rig = make_rig(SCALAR, batch_ns=S)
    rig.play(skewed(skew, 1200, 100 * MS, 0) + skewed(skew, 2, 100 * MS, 1, start_ns=1210 * S))
    rig.wait()
    trace = rig.read()
    assert np.abs(errors_ns(trace)[trace.values >= S]).max() < HALF_MS


def test_a_restart_at_another_rate_is_measured_anew(make_rig):
    rig = make_rig(SCALAR)
    rig.play(skewed(0.03, 2, 5 * MS, 0) + skewed(0, 3, 5 * MS, 1, start_ns=10 * S))
    rig.wait()
    trace = rig.read()
    assert np.abs(errors_ns(trace)[trace.values >= 11 * S]).max() < HALF_MS
    assert set(np.diff(trace.time_ns[trace.values >= 11 * S])) == {5 * MS}


@pytest.mark.parametrize("seed", range(12))
def test_jitter_does_not_tilt_the_map_of_a_good_clock(make_rig, seed):
    rig, numbers = make_rig(SCALAR, batch_ns=20 * MS), np.arange(350)
    uniform_ns = np.random.default_rng(seed).integers([MS, 5 * MS][seed % 2], size=350)
    rig.play(updates(numbers * 10 * MS, numbers, numbers * 10 * MS, jitter_ns(seed, 350) + uniform_ns))
    rig.wait()
    assert set(np.diff(rig.read().time_ns)) == {10 * MS}


@pytest.mark.parametrize(
    ("gain_ns", "earlier"), [(-700 * US, 0), (900 * US, 0), (300 * US, 500), (-400 * US, 500)]
)
def test_a_few_delays_on_a_line_do_not_tilt_the_map_of_a_good_clock(make_rig, gain_ns, earlier):
    """A busy sender's period beats against its scheduler's, perhaps after an earlier run."""
    rig, numbers = make_rig(SCALAR, batch_ns=20 * MS), np.arange(150)
    rig.play(run(0, range(earlier), 20 * MS) if earlier else [])
    rig.play(run(12 * S, numbers, 20 * MS, delays_ns=numbers * gain_ns % (4 * MS)))
    rig.wait()
    assert np.abs(np.diff(rig.read().time_ns[-150:]) / (20 * MS) - 1).max() <= 501e-6


def test_fixed_keeps_a_timers_own_spacing(make_rig):
    rig, cycles = make_rig(raw=raw_format(timer_hz=3000), clock="fixed"), np.arange(1, 3000)
    rig.play(updates(cycles * S // 3000, cycles, cycles * 333 * US, encode=raw_update))
    rig.wait()
    assert set(np.diff(rig.read().time_ns)) == {333 * US}


@pytest.mark.parametrize("skew", [-0.05, -0.004, 0.02])
@pytest.mark.parametrize("period_ns", [5 * MS, 50 * MS])
def test_a_shared_clock_takes_up_its_clock_sources_rate(make_rig, skew, period_ns):
    clock_source = make_rig(SCALAR, batch_ns=20 * MS)
    follower = make_rig(SCALAR, clock=clock_source, batch_ns=20 * MS)
    for at_ns, update in skewed(skew, 6, period_ns, 0):
        clock_source.send(update, at_ns)
        follower.send(update, at_ns + 3 * MS)
    clock_source.wait()
    follower.wait()
    led = clock_source.read()
    apart_ns = np.abs(follower.read().time_ns - led.time_ns)
    assert apart_ns[led.values >= 1500 * MS].max() < 200 * US
    assert apart_ns[led.values >= 5 * S].max() < US
    assert follower.stream.notes == []
