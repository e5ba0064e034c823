"""The start of a shot: very short shots, and those whose first updates never arrive."""

from itertools import chain, permutations

import numpy as np
import pytest

from tests.ingest.packets import MS, US, Format, S, bursts, signal
from tests.ingest.streams import (
    SCALAR,
    errors_ns,
    jitter_ns,
    raw_format,
    raw_update,
    run,
    totals,
    udps_update,
)

SENDERS = {
    "udps": None,
    "raw": {},
    "raw-held": {"writers": 1},
    "raw-time": {"counter_signal": ""},
    "raw-counter": {"time_signal": ""},
}


@pytest.fixture
def sender(make_rig):
    """Gives a rig, and the options of `run` for its kind of producer. MARTe2 counts from 1."""

    def make(kind):
        if SENDERS[kind] is None:
            return make_rig(SCALAR, batch_ns=10 * MS), {"encode": udps_update}
        rig = make_rig(raw=raw_format(**SENDERS[kind]), batch_ns=10 * MS)
        return rig, {"encode": raw_update, "first_counter": 1, "first_ns": MS}

    return make


def settled(rig, arrivals):
    rig.play(arrivals)
    rig.wait(2 * S)
    return rig.read()


@pytest.mark.parametrize("kind", SENDERS)
@pytest.mark.parametrize("every_ns", [100 * MS, 300 * MS, 5 * S])
@pytest.mark.parametrize("counts", [(1, 1, 1, 1), (2, 2, 2, 2), (1, 2, 1, 50, 1, 2, 50)])
def test_shots_of_one_or_two_updates_are_kept(sender, kind, every_ns, counts):
    rig, options = sender(kind)
    shots = [run(number * every_ns, range(count), **options) for number, count in enumerate(counts)]
    trace = settled(rig, chain(*shots))
    assert trace.values.tolist() == [at_ns for shot in shots for at_ns, _ in shot]
    assert np.abs(errors_ns(trace)).max() < US
    assert not rig.troubles.keys() & {"repeated_updates", "late_updates", "lost_updates", "partial_cycles"}
    if kind in ("udps", "raw", "raw-held"):
        assert totals(trace) == [("restart", 0)] * (len(counts) - 1)


@pytest.mark.parametrize("kind", ["udps", "raw"])
@pytest.mark.parametrize("every_ns", [100 * MS, 220 * MS, 5 * S])
@pytest.mark.parametrize("counts", [(1, 1, 1), (1, 2, 1, 2, 5), (2, 1, 2, 50)])
def test_short_shots_are_kept_by_a_hub_that_has_seen_no_run_begin(sender, kind, every_ns, counts):
    rig, options = sender(kind)
    shots = [run(0, range(5000, 5100), **options)]
    shots += [run(5100 * MS + (1 + k) * every_ns, range(count), **options) for k, count in enumerate(counts)]
    trace = settled(rig, chain(*shots))
    assert trace.values.tolist() == [at_ns for shot in shots for at_ns, _ in shot]
    assert np.abs(errors_ns(trace)).max() < US
    assert totals(trace) == [("restart", 0)] * len(counts)


@pytest.mark.parametrize("seed", range(12))
def test_short_shots_are_stored_once_from_a_network_that_repeats(make_rig, seed):
    rng, rig, start_ns, sent = np.random.default_rng(seed), make_rig(SCALAR, batch_ns=10 * MS), 0, []
    for count in rng.choice([1, 1, 2, 2, 100], 12):
        sent += run(start_ns, range(count))
        start_ns += int(count) * MS + int(rng.choice([150, 400, 3000])) * MS
    repeats = [
        (at_ns + int(rng.integers(1, 60 * MS)), update) for at_ns, update in sent if rng.random() < 0.4
    ]
    trace = settled(rig, sent + repeats)
    assert trace.values.tolist() == [at_ns for at_ns, _ in sent]
    assert np.abs(errors_ns(trace)).max() < US
    assert rig.troubles == {"restarts": 11, "repeated_updates": len(repeats)}


def test_each_shot_of_one_cycle_keeps_only_its_whole_datagram(make_rig):
    rig = make_rig(raw=raw_format(writers=3, counter_signal=""))
    shots = [(k * S, raw_update(1, MS, -1) * 2 + raw_update(1, MS, k * S)) for k in range(4)]
    assert settled(rig, shots).values.tolist() == [0, S, 2 * S, 3 * S]
    assert rig.counters.partial_cycles == 8


@pytest.mark.parametrize("kind", ["udps", "raw"])
@pytest.mark.parametrize("start_ns", [130 * MS, S, 1900 * MS, 60 * S])
@pytest.mark.parametrize(
    ("first", "end"), [(1, 400), (40, 400), (90, 400), (99, 400), (101, 400), (150, 400), (150, 151)]
)
def test_a_restart_whose_first_updates_are_lost_is_placed_by_arrival_and_counted(
    sender, kind, start_ns, first, end
):
    rig, options = sender(kind)
    trace = settled(rig, run(0, range(100), **options) + run(start_ns, range(first, end), **options))
    assert len(trace) == 100 + end - first
    assert np.abs(errors_ns(trace)).max() < US
    assert totals(trace) == [("restart", first)]
    assert rig.troubles == {"restarts": 1, "lost_updates": first}


@pytest.mark.parametrize("kind", ["udps", "raw"])
def test_equal_short_shots_whose_starts_are_lost_are_all_kept(sender, kind):
    rig, options = sender(kind)
    ranges = [range(5), range(8, 12), range(8, 12), range(8, 12), range(12)]
    arrivals = [each for k, numbers in enumerate(ranges) for each in run(k * 300 * MS, numbers, **options)]
    trace = settled(rig, arrivals)
    assert trace.values.tolist() == [at_ns for at_ns, _ in arrivals]
    assert rig.troubles == {"restarts": 4, "lost_updates": 24}


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_the_run_after_a_short_shot_may_begin_in_any_order(make_rig, count, order):
    earlier, last = run(0, range(100)) + run(S, range(count)), run(1200 * MS, range(100))
    muddled = [(last[3][0] + k, last[number][1]) for k, number in enumerate(order)]
    trace = settled(make_rig(SCALAR), earlier + muddled + last[4:])
    assert trace.values.tolist() == [at_ns for at_ns, _ in earlier + last]
    assert (np.abs(errors_ns(trace)).max() < 10 * US, totals(trace)) == (True, [("restart", 0)] * 2)


def test_a_short_shot_that_lacks_a_fragment_is_no_repeat(make_rig):
    rig = make_rig(form := Format(signal("v", "i2", 2000, rate_hz=1e6)))
    fragments = form.update(0, 0, 7)
    settled(rig, [(0, fragments), (S, fragments[:-1])])
    assert rig.troubles == {"incomplete_updates": 1}


def test_a_restart_that_takes_up_the_very_next_counter_is_placed_by_arrival(make_rig):
    trace = settled(make_rig(SCALAR), run(0, range(100)) + run(S, range(100, 400)))
    assert (np.abs(errors_ns(trace)).max() < US, totals(trace)) == (True, [("restart", 0)])


@pytest.mark.parametrize("seed", range(12))
def test_shots_with_any_start_missing_are_all_in_place(sender, seed):
    rng, (rig, options) = np.random.default_rng(seed), sender(["udps", "raw"][seed % 2])
    arrivals, firsts, start_ns, end = run(0, range(80), **options), [], 0, 80
    for _ in range(6):
        start_ns += (end + int(rng.integers(120, 1700))) * MS
        # A counter that goes on from the last shot's shows no loss.
        firsts.append(int(rng.choice([each for each in range(250) if each != end])))
        end = firsts[-1] + int(rng.integers(20, 200))
        delays_ns = jitter_ns(seed, end - firsts[-1])
        arrivals += run(start_ns, range(firsts[-1], end), delays_ns=delays_ns, **options)
    trace = settled(rig, arrivals)
    assert (len(trace), totals(trace)) == (len(arrivals), [("restart", first) for first in firsts])
    assert np.abs(errors_ns(trace)).max() < MS
    assert rig.troubles == {"restarts": 6, "lost_updates": sum(firsts)}


def test_a_restart_that_two_clocks_show_is_counted_once(make_rig):
    form = Format(*bursts(1).config.signals, signal("by_hrt"))
    rig, options = make_rig(form), {"encode": lambda k, stamp_ns, v: form.update(k, stamp_ns, stamp_ns, v, 0)}
    trace = settled(rig, run(0, range(100), **options) + run(S, range(150, 400), **options))
    assert totals(trace) == totals(rig.read("by_hrt")) == [("restart", 150)]
    assert rig.troubles == {"restarts": 1, "lost_updates": 150}


@pytest.mark.parametrize("runs_on", [False, True], ids=["hrt-restarts", "hrt-runs-on"])
@pytest.mark.parametrize("away_ns", [300 * MS, 60 * S])
@pytest.mark.parametrize("unheard", [0, 1, 37])
def test_what_a_relaunched_producer_sent_before_the_connect_is_counted(make_rig, runs_on, away_ns, unheard):
    """The hub joins the first run late, so it has never seen where this producer counts from."""
    rig, start_ns = make_rig(SCALAR), 200 * MS + away_ns
    first_run = run(-50_000 * MS, range(50_000, 50_200))
    second_run = run(start_ns, range(unheard, 200), first_ns=runs_on * (50 * S + start_ns))
    trace = settled(rig, [*first_run, (second_run[0][0], SCALAR.announcement()), *second_run])
    assert (totals(trace), rig.counters.lost_updates) == ([("restart", unheard)], unheard)
    assert np.abs(errors_ns(trace)).max() < US


@pytest.mark.parametrize("runs_on", [False, True], ids=["hrt-restarts", "hrt-runs-on"])
@pytest.mark.parametrize("first_counters", [(1, 1, 1), (50_000, 1, 1), (77, 77, 77), (0, 10**9, 10**6)])
def test_a_counter_that_does_not_begin_at_0_shows_no_loss(make_rig, runs_on, first_counters):
    rig = make_rig(SCALAR)
    shots = [
        run(k * S, range(200), first_counter=counter, first_ns=runs_on * k * S)
        for k, counter in enumerate(first_counters)
    ]
    assert totals(settled(rig, chain(*shots))) == [("restart", 0)] * 2
    assert rig.troubles == {"restarts": 2}


def test_a_counter_that_runs_on_through_a_restart_of_the_clock_shows_no_loss(make_rig):
    rig, second_run = make_rig(SCALAR), run(60 * S, range(200), first_counter=200)
    trace = settled(rig, [*run(0, range(200)), (60 * S, SCALAR.announcement()), *second_run])
    assert (totals(trace), rig.troubles) == ([("restart", 0)], {"restarts": 1})


def test_a_narrow_counter_shows_only_what_it_reads(make_rig):
    rig = make_rig(raw=raw_format(marte_signals="Counter:uint8,Time:uint32,v:int64"))
    options = {"encode": lambda *fields: [(d := raw_update(*fields)[0])[:1] + d[4:]], "first_ns": MS}
    shots = run(0, range(1, 600), **options) + run(60 * S, range(6, 200), **options)
    assert totals(settled(rig, shots)) == [("restart", 5)]
