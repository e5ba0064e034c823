"""The host's clock is stepped. This machine's own clock is never touched."""

import time

import numpy as np
import pytest

import pipeline
from bench.stress import HostClock
from pipeline.errors import UnknownSignalError
from pipeline.protocol.wall_time import NO_CORRECTION, NOTICE_NS, SLEW
from tests.ingest.packets import MS, US, S
from tests.ingest.rig import START_NS
from tests.ingest.streams import SCALAR, Follower, errors_ns, jitter_ns, run, totals, updates
from tests.support.counter import CountingProducer
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until

HOUR_NS = 3600 * S


def play_with_step(streams, step_ns, at_ns):
    """`streams` has each rig's arrivals. Returns what each stored, and the correction."""
    correction = NO_CORRECTION.following(step_ns, START_NS + at_ns)
    for rig in streams:
        rig.run_until(0)
    followers = [Follower(rig) for rig in streams]
    arrivals = [(when_ns, rig, update) for rig, own in streams.items() for when_ns, update in own]
    # Each ingest hears of it at a time of its own.
    arrivals += [(at_ns + 100 * MS * number, rig, None) for number, rig in enumerate(streams)]
    for when_ns, rig, update in sorted(arrivals, key=lambda arrival: arrival[0]):
        if update:
            rig.send(update, when_ns)
        else:
            rig.run_until(when_ns)
            rig.stream.timebase.set_correction(correction)
    for rig in streams:
        rig.wait()
    return [follower.read() for follower in followers], correction


def wall_errors_ns(seen, correction):
    return seen.time_ns - [correction.wall_ns(START_NS + taken_ns) for taken_ns in seen.values.tolist()]


def skewed(skew, numbers, period_ns, seed=0):
    stamps_ns = (numbers * period_ns * (1 + skew)).astype(int)
    return updates(
        numbers * period_ns, np.arange(len(numbers)), stamps_ns, jitter_ns(seed, len(numbers)) // 10
    )


@pytest.mark.parametrize("step_ns", [HOUR_NS, 1500 * MS, -1500 * MS, -HOUR_NS])
def test_a_large_step_is_a_marked_gap_at_one_instant_in_every_source(make_rig, step_ns):
    numbers, clock_source = np.arange(500), make_rig(SCALAR)
    streams = {
        clock_source: skewed(0, numbers, 20 * MS),
        make_rig(SCALAR, clock=clock_source): skewed(0, numbers, 20 * MS, seed=1),
        make_rig(SCALAR, clock="fixed"): skewed(0, numbers, 20 * MS),
        make_rig(SCALAR): skewed(-0.004, numbers, 20 * MS),
        make_rig(SCALAR): skewed(-1, numbers, 20 * MS),
    }
    stored, correction = play_with_step(streams, step_ns, 5010 * MS)
    for rig, seen in zip(streams, stored, strict=True):
        assert (len(seen.values), totals(seen), rig.counters.restarts) == (500, [("pause", 0)], 0)
        assert np.abs(wall_errors_ns(seen, correction)[50:]).max() < 2 * MS
        assert seen.gaps[0].stop_ns - seen.gaps[0].start_ns == pytest.approx(step_ns + 20 * MS, abs=2 * MS)
    assert np.abs(stored[0].time_ns - stored[1].time_ns).max() < 10 * US


@pytest.mark.parametrize("step_ns", [HOUR_NS, -HOUR_NS])
@pytest.mark.parametrize("start_ns", [1400 * MS, 1490 * MS, 3 * S], ids=["settled", "settling", "later"])
def test_a_shot_near_a_step_has_the_corrected_time(make_rig, step_ns, start_ns):
    shots = run(0, range(100)) + run(start_ns, range(300)) + run(9 * S, range(2))
    (seen,), correction = play_with_step({make_rig(SCALAR): shots}, step_ns, S)
    assert len(seen.values) == 402
    assert np.abs(wall_errors_ns(seen, correction)).max() < US


@pytest.mark.parametrize("step_ns", [60 * MS, -60 * MS])
def test_a_small_step_is_slewed_out_of_all_sources_together(make_rig, step_ns):
    numbers, period_ns = np.arange(1600), 100 * MS
    streams = [skewed(skew, numbers, period_ns, seed) for seed, skew in enumerate((50e-6, -50e-6, -0.004))]
    streams += [skewed(0, numbers[600:], period_ns), skewed(0, np.r_[:300, 900:1600], period_ns)]
    stored, correction = play_with_step({make_rig(SCALAR, batch_ns=S): s for s in streams}, step_ns, 10 * S)
    assert [totals(seen) for seen in stored] == [[], [], [], [], [("pause", 0)]]
    table_ns = np.full((len(stored), len(numbers)), np.nan)
    for row_ns, seen in zip(table_ns, stored, strict=True):
        row_ns[seen.values // period_ns] = wall_errors_ns(seen, correction)
    assert np.nanmax(np.abs(table_ns[:, 10:])) < MS
    assert (np.nanmax(table_ns, axis=0) - np.nanmin(table_ns, axis=0))[10:].max() < MS
    assert [errors_ns(seen)[-1] for seen in stored] == pytest.approx([step_ns] * 5, abs=250 * US)
    assert np.abs(np.diff(errors_ns(stored[0]))).max() < period_ns * SLEW * 1.2


@pytest.mark.parametrize(("ahead_ns", "causes"), [(0, []), (37 * S, ["pause"])])
def test_absolute_stamps_move_only_if_the_wrong_clock_hid_their_scale(make_rig, ahead_ns, causes):
    rig, stream = (
        make_rig(SCALAR, clock="utc"),
        run(0, range(300), 10 * MS, first_ns=START_NS + HOUR_NS + ahead_ns),
    )
    (seen,), _ = play_with_step({rig: stream}, HOUR_NS, S)
    is_after = seen.values >= S + NOTICE_NS
    assert (set(errors_ns(seen)[is_after]), [gap.cause for gap in seen.gaps]) == ({HOUR_NS}, causes)


@pytest.mark.timeout(180)
def test_in_a_hub_samples_shots_and_recordings_follow_and_successors_agree(tmp_path):
    clock = HostClock(tmp_path / "site")
    hub = RunningHub(tmp_path / "run", env=clock.environment)
    try:
        with pipeline.connect(hub.run_dir) as client, CountingProducer(10e3) as producer:
            key = f"{hub.add_source(producer.addr)}:Count"

            def trace_that(has):
                try:
                    return trace if len(trace := client.read(key)) and has(trace) else None
                except UnknownSignalError:
                    return None

            def is_corrected(time_ns):
                return abs(time_ns - time.time_ns() - HOUR_NS) < 60 * S

            before = wait_until(lambda: trace_that(len), 60)
            client.recorder().start(tmp_path / "across", duration_s=600)
            clock.step(HOUR_NS)
            after = wait_until(lambda: trace_that(lambda trace: is_corrected(trace.time_ns[-1])), 30)
            assert np.array_equal(after.values, np.arange(len(after)))
            assert np.array_equal(after.time_ns[: len(before)], before.time_ns)
            (gap,) = after.gaps
            assert gap.stop_ns - gap.start_ns == pytest.approx(HOUR_NS, abs=MS)

            assert client.recorder().status().recording.state == "recording"
            assert is_corrected(client.recorder().stop().stop_ns)
            with pipeline.open(tmp_path / "across") as recording:
                assert recording.read(key).gaps == (gap,)

            for role in ("control", "ingest", "trigger", "recorder"):
                hub.kill(role)
            resumed = wait_until(lambda: trace_that(lambda trace: len(trace.gaps) == 2), 60)
            offsets_ns = resumed.time_ns - resumed.values.astype(int) * 100 * US
            assert offsets_ns[-1] - offsets_ns[0] == pytest.approx(HOUR_NS, abs=S)
            assert is_corrected(client.recorder().start(tmp_path / "later").start_ns)
            assert is_corrected(client.trigger().set(key, window_s=0.01).force().wait(30).time_ns)
            assert is_corrected(client.shots().keep().capture.time_ns)
    finally:
        hub.stop()
