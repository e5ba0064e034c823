"""Epochs whose place the first update cannot tell: after a stall, and after a run that was ahead."""

from itertools import chain

import numpy as np
import pytest

from pipeline.archive.copier import Copier
from pipeline.archive.layout import SourceName, source_directory
from pipeline.archive.source_reader import SourceReader
from pipeline.store.query.signal_reader import SignalReader
from pipeline.wire.udps import TimeMode
from tests.ingest.packets import MS, US, Format, S, signal
from tests.ingest.rig import ALL_TIME, START_NS
from tests.ingest.streams import (
    SCALAR,
    errors_ns,
    jitter_ns,
    play_and_follow,
    raw_format,
    raw_update,
    run,
    totals,
    updates,
)

STALL_AT_NS = 5 * S


def backlog_delays_ns(taken_ns, stall_ns, sending_ns):
    """The backlog is gone `sending_ns` after the stall has ended."""
    late_ns = stall_ns - (taken_ns - STALL_AT_NS) * (stall_ns / (stall_ns + sending_ns))
    return np.where(taken_ns < STALL_AT_NS, 0, late_ns.clip(0)).astype(int)


@pytest.mark.parametrize("period_ns", [10 * MS, 500 * MS])
@pytest.mark.parametrize(
    ("stall_ns", "sending_ns"), [(3 * S, 0), (3 * S, S), (3 * S, 10 * S), (3 * S, 80 * S), (S, 50 * S)]
)
def test_a_backlog_is_placed_where_its_own_clock_says(make_rig, period_ns, stall_ns, sending_ns):
    rig, count = make_rig(SCALAR, batch_ns=40 * MS), (15 * S + sending_ns) // period_ns
    delays_ns = backlog_delays_ns(np.arange(count) * period_ns, stall_ns, sending_ns)
    delays_ns += np.random.default_rng(0).integers(200 * US, size=count)
    seen = play_and_follow(
        rig, run(0, range(count), period_ns, delays_ns=delays_ns), every=max(count // 150, 1)
    )
    assert (len(seen.values), seen.gaps, rig.troubles, rig.stream.notes) == (count, (), {}, [])
    assert np.abs(errors_ns(seen)).max() < MS
    assert np.array_equal((trace := rig.read()).time_ns, seen.time_ns)
    assert trace.gaps == rig.signal_reader().envelope(*ALL_TIME, 20).gaps == ()


@pytest.mark.parametrize("skew", [0, -0.05, 0.05])
def test_an_archive_has_the_same_times_and_no_gap_for_a_backlog(make_rig, tmp_path, skew):
    rig, numbers = make_rig(SCALAR, batch_ns=40 * MS), np.arange(1200)
    copier, taken_ns = (
        Copier(tmp_path, SourceName(id="a", label="a", addr=""), rig.store, "rings"),
        numbers * 10 * MS,
    )
    stamps_ns = (taken_ns * (1 + skew)).astype(int)
    for number, (at_ns, update) in enumerate(
        updates(taken_ns, numbers, stamps_ns, backlog_delays_ns(taken_ns, 3 * S, S))
    ):
        rig.send(update, at_ns)
        if number % 70 == 0:
            copier.advance(0)
    rig.wait()
    while copier.advance(0):
        pass
    copier.close()
    archive = SignalReader(None, "v", disk=SourceReader(source_directory(tmp_path, "a")))
    assert np.array_equal(archive.read(*ALL_TIME).time_ns, rig.read().time_ns)
    assert archive.read(*ALL_TIME).gaps == archive.envelope(*ALL_TIME, 4).gaps == ()
    assert np.abs(errors_ns(rig.read())).max() < MS


def test_a_backlog_may_come_in_bursts_and_with_loss(make_rig):
    rig = make_rig(raw=raw_format(), batch_ns=20 * MS)
    numbers = np.r_[:500, 507:560, 561:1200]
    delays_ns = backlog_delays_ns(numbers * 10 * MS, 3 * S, 2 * S)
    delays_ns += (delays_ns > 0) * (-(numbers * 10 * MS + delays_ns) % (500 * MS))
    seen = play_and_follow(rig, run(0, numbers, 10 * MS, delays_ns=delays_ns, encode=raw_update))
    assert np.abs(errors_ns(seen)).max() < US
    assert (totals(seen), rig.troubles) == ([("loss", 7), ("loss", 1)], {"lost_updates": 8})


def interrupted_backlog(make_rig, sent, again_ns):
    """After a stall of 3 s it sends so many updates, stalls again, and then sends the rest."""
    rig, taken_ns = make_rig(SCALAR, batch_ns=40 * MS), np.arange(2500) * 10 * MS
    ready_ns = STALL_AT_NS + 3 * S + again_ns * (taken_ns >= STALL_AT_NS + sent * 10 * MS)
    delays_ns = np.where(taken_ns < STALL_AT_NS, 0, (ready_ns - taken_ns).clip(0))
    rig.play(run(0, range(2500), 10 * MS, delays_ns=delays_ns))
    rig.wait()
    return rig.read()


@pytest.mark.parametrize("again_ns", [400 * MS, 1200 * MS, 2500 * MS])
@pytest.mark.parametrize("sent", [30, 50, 200])
def test_a_backlog_that_stalls_again_is_placed_where_its_own_clock_says(make_rig, sent, again_ns):
    trace = interrupted_backlog(make_rig, sent, again_ns)
    assert (len(trace), trace.gaps) == (2500, ())
    assert np.abs(errors_ns(trace)).max() < MS


@pytest.mark.parametrize("again_ns", [1200 * MS, 2500 * MS])
@pytest.mark.parametrize("sent", [1, 10])
def test_a_backlog_that_passed_for_a_restart_is_put_right(make_rig, sent, again_ns):
    trace = interrupted_backlog(make_rig, sent, again_ns)
    assert len(trace) == 2500
    assert np.abs(errors_ns(trace)[-500:]).max() < MS


def test_a_backlog_early_in_a_run_is_not_taken_for_a_restart(make_rig):
    rig, numbers = make_rig(SCALAR), np.r_[:100, 150:1500]
    delays_ns = np.where(numbers < 150, 0, (1150 - numbers).clip(0) * MS)
    seen = play_and_follow(rig, run(0, numbers, delays_ns=delays_ns))
    assert (np.abs(errors_ns(seen)).max() < US, totals(seen)) == (True, [("loss", 50)])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("burst", [1, 8])
def test_a_clock_that_stood_still_is_placed_by_arrival(make_rig, seed, burst):
    period_ns = [2 * MS, 10 * MS, 100 * MS, 500 * MS][seed % 4] // burst
    rig, numbers = make_rig(SCALAR, batch_ns=20 * MS), np.arange(400)
    taken_ns = numbers * period_ns + (numbers >= 200) * 3 * S
    delays_ns = (burst - 1 - numbers % burst) * period_ns + jitter_ns(seed, 400) // 10
    seen = play_and_follow(rig, updates(taken_ns, numbers, numbers * period_ns, delays_ns))
    assert (len(seen.values), totals(seen), rig.troubles) == (400, [("restart", 0)], {"restarts": 1})
    assert np.abs(errors_ns(seen)).max() < MS
    assert np.array_equal(rig.read().time_ns, seen.time_ns)


@pytest.mark.parametrize("stands_still", [False, True])
def test_bursts_on_either_side_of_their_stamp_stay_on_their_side_of_a_stall(make_rig, stands_still):
    modes = {"v": TimeMode.LAST_SAMPLE, "w": TimeMode.FIRST_SAMPLE}
    form = Format(signal("t", "u8"), *(signal(name, "i8", 10, mode, 1e3) for name, mode in modes.items()))
    rig, numbers = make_rig(form), np.arange(1000)
    taken_ns = numbers * 10 * MS + stands_still * (numbers >= 500) * 3 * S
    delays_ns = 9 * MS + (not stands_still) * backlog_delays_ns(taken_ns, 3 * S, S)

    def encode(counter, stamp_ns, value):
        return form.update(counter, 0, stamp_ns, value + np.arange(-9, 1) * MS, value + np.arange(10) * MS)

    rig.play(updates(taken_ns, numbers, numbers * 10 * MS, delays_ns, encode))
    rig.wait()
    for name in modes:
        trace = rig.read(name)
        assert len(trace) == 10_000
        assert np.abs(errors_ns(trace)).max() <= (US if stands_still else 10 * MS)
        assert np.searchsorted(trace.time_ns, [gap.stop_ns for gap in trace.gaps]).tolist() == [5000]


def test_a_backlog_that_never_ends_gives_way_to_a_marked_epoch(make_rig):
    rig, numbers = make_rig(SCALAR, batch_ns=40 * MS), np.arange(2000)
    late_ns = np.maximum(backlog_delays_ns(numbers * 10 * MS, 3 * S, 3 * S), (numbers >= 500) * 2 * S)
    seen = play_and_follow(rig, run(0, numbers, 10 * MS, delays_ns=late_ns))
    assert totals(seen) == [("pause", 0)]
    assert np.abs(errors_ns(seen)[-500:] - 2 * S).max() < MS


def fast_run(start_ns, count, speed, period_ns=10 * MS):
    numbers = np.arange(count)
    return updates(start_ns + numbers * period_ns // speed, numbers, numbers * period_ns)


@pytest.mark.parametrize("speed", [4, 20])
@pytest.mark.parametrize("count", [2, 300])
def test_fast_runs_are_placed_one_after_another(make_rig, speed, count):
    rig, every_ns = make_rig(SCALAR), 600 * 10 * MS // speed + 100 * MS
    runs = [fast_run(k * every_ns, each, speed) for k, each in enumerate((600, count, 300, count))]
    rig.play(sent := [*chain(*runs)])
    rig.wait(S)
    trace = rig.read()
    assert trace.values.tolist() == [at_ns for at_ns, _ in sent]
    assert [(gap.cause, gap.stop_ns - gap.start_ns < US) for gap in trace.gaps] == [("restart", True)] * 3
    assert np.sum(np.diff(trace.time_ns) == 10 * MS) == len(trace) - 4


@pytest.mark.parametrize("period_ns", [MS, 500 * MS])
def test_a_run_in_real_time_takes_its_true_time_under_one_that_ran_ahead(make_rig, period_ns):
    rig = make_rig(SCALAR)
    seen = play_and_follow(rig, fast_run(0, 600, 1000, period_ns=S) + run(S, range(200), period_ns))
    assert (len(seen.values), totals(seen)) == (800, [("restart", 0)])
    assert np.abs(errors_ns(seen)[600:]).max() < US
    assert seen.time_ns[599] > START_NS + 60 * S


def test_a_shared_clock_of_fast_runs_is_moved_on_with_its_clock_source(make_rig):
    clock_source = make_rig(SCALAR)
    follower = make_rig(SCALAR, clock=clock_source)
    for at_ns, update in chain(*(fast_run(k * S, 600, 10) for k in range(3))):
        clock_source.run_until(at_ns)
        clock_source.send(update, at_ns)
        follower.send(update, at_ns + 100 * US)
    clock_source.wait(4 * S)
    follower.wait(4 * S)
    assert len(follower.read()) == 1800
    assert np.abs(follower.read().time_ns - clock_source.read().time_ns).max() <= 10
