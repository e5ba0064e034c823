"""Telling a producer's restart from a repeat, a pause and a wild stamp."""

import numpy as np
import pytest

from pipeline.wire.udps import PublishMode, TimeMode
from tests.ingest.packets import MS, US, Format, S, bursts, scalar, signal


def shot(form, count, start_ns, *, period_ns=MS, first_counter=0, first_value=0, first_ns=0):
    """For `bursts` of 10 samples, which count up."""
    for k in range(count):
        stamp_ns = first_ns + k * period_ns
        stamp = stamp_ns if form.dtypes[0] == np.uint64 else stamp_ns // US
        values = first_value + 10 * k + np.arange(10)
        yield start_ns + (k + 1) * period_ns, form.update(first_counter + k, stamp_ns, stamp, values)


@pytest.mark.parametrize(
    ("period_ns", "silence_ns", "time_type"),
    [(MS, 300 * MS, "u4"), (5 * MS, 30 * MS, "u8"), (10 * MS, 60 * S, "u8"), (100 * MS, S, "u4")],
)
def test_forty_shots_are_forty_epochs(make_rig, period_ns, silence_ns, time_type):
    rig = make_rig(form := bursts(10, 10 * S / period_ns, time_type), batch_ns=20 * MS)
    count, starts_ns = 500 * MS // period_ns, np.arange(40) * (500 * MS + silence_ns)
    for number, start_ns in enumerate(starts_ns.tolist()):
        rig.play(shot(form, count, start_ns, period_ns=period_ns, first_value=number * count * 10))
    rig.wait(S)
    trace = rig.read()
    assert np.array_equal(trace.values, np.arange(40 * count * 10))
    assert rig.causes() == ["restart"] * 39
    assert rig.troubles == {"restarts": 39}
    assert np.abs(trace.time_ns[:: count * 10] - trace.time_ns[0] - starts_ns).max() < MS


@pytest.mark.parametrize("counts", [(300, 20, 300), (20, 300, 20), (5, 5, 5), (6000, 100, 100), (3, 100, 3)])
@pytest.mark.parametrize("silence_ns", [0, 30 * MS, 2 * S])
def test_shots_of_any_length_lose_nothing(make_rig, counts, silence_ns):
    rig, start_ns, sent = make_rig(form := bursts()), 0, 0
    for number, count in enumerate(counts):
        # With no silence, only the times can tell a short shot from a repeat.
        first_ns = 0 if silence_ns else 7 * US * number
        rig.play(shot(form, count, start_ns, first_value=sent, first_ns=first_ns))
        start_ns, sent = start_ns + count * MS + silence_ns, sent + 10 * count
    rig.wait(S)
    assert np.array_equal(rig.read().values, np.arange(sent))
    assert rig.causes() == ["restart"] * 2
    assert rig.troubles == {"restarts": 2}


@pytest.mark.parametrize(
    ("period_ns", "count", "silence_ns"), [(S, 5, 10 * S), (S, 5, 0), (300 * MS, 3, 2 * S)]
)
def test_short_shots_of_a_slow_producer_are_not_repeats(make_rig, period_ns, count, silence_ns):
    rig = make_rig(form := bursts(10, 10 * S / period_ns), batch_ns=40 * MS)
    for number in range(5):
        start_ns = number * (count * period_ns + silence_ns)
        rig.play(shot(form, count, start_ns, period_ns=period_ns, first_value=number * count * 10))
    rig.wait(5 * S)
    assert np.array_equal(rig.read().values, np.arange(50 * count))
    assert rig.troubles == {"restarts": 4}


@pytest.mark.parametrize("datagram_bytes", [50, 1400])
def test_shots_survive_a_network_that_shuffles_and_repeats(make_rig, datagram_bytes):
    rig, rng, arrivals = make_rig(form := bursts()), np.random.default_rng(0), []
    for number, k in np.ndindex(10, 200):
        values = 2000 * number + 10 * k + np.arange(10)
        for datagram in form.update(k, k * MS, k * MS, values, datagram_bytes=datagram_bytes):
            at_ns = (500 * number + k) * MS + int(rng.integers(5 * MS))
            echoes = [at_ns + int(rng.integers(30 * MS))] * (rng.random() < 0.1)
            arrivals += [(each_ns, [datagram]) for each_ns in (at_ns, *echoes)]
    rig.play(arrivals)
    rig.wait(S)
    assert np.array_equal(rig.read().values, np.arange(20_000))
    assert (rig.causes(), rig.counters.lost_updates) == (["restart"] * 9, 0)


def test_shots_of_one_update_that_all_have_one_stamp_are_not_joined(make_rig):
    rig = make_rig(form := bursts())
    rig.play((k * S, form.update(k, k * S, 0, k)) for k in range(1, 7))
    rig.wait(3 * S)
    assert np.diff(rig.read().time_ns[::10]).tolist() == [S] * 5
    assert rig.causes() == ["pause"] * 5


@pytest.mark.parametrize(
    ("first_counter", "first_ns"),
    [(200, 0), (0, 1200 * MS), (200, 3600 * S), (10**9, 0), (0, 3600 * S)],
    ids=["time", "counter", "time-ahead", "counter-ahead", "counter-and-time-ahead"],
)
def test_time_or_counter_alone_may_restart(make_rig, first_counter, first_ns):
    rig = make_rig(form := bursts())
    rig.play(shot(form, 200, 0))
    rig.play(shot(form, 200, 1200 * MS, first_counter=first_counter, first_value=2000, first_ns=first_ns))
    rig.wait()
    trace = rig.read()
    assert np.array_equal(trace.values, np.arange(4000))
    assert abs(trace.time_ns[2000] - trace.time_ns[0] - 1200 * MS) < MS
    assert (rig.causes(), rig.troubles) == (["restart"], {"restarts": 1})


def test_a_restart_that_is_reordered_and_lossy_is_still_one(make_rig):
    rig = make_rig(form := bursts())
    rig.play(shot(form, 200, 0))
    times_ns, updates = zip(*shot(form, 200, S, first_value=2000), strict=True)
    rig.play(zip(times_ns, [updates[k] for k in (2, 0, 1, 5, 4, *range(6, 200))], strict=False))
    rig.wait()
    assert np.array_equal(rig.read().values, np.r_[:2030, 2040:4000])
    assert rig.causes() == ["restart", "loss"]
    assert rig.counters.lost_updates == 1


def test_a_straggler_from_the_last_shot_is_only_late(make_rig):
    rig = make_rig(form := bursts())
    *earlier, (_, straggler) = shot(form, 500, 0)
    rig.play([*earlier, (700 * MS, straggler), *shot(form, 500, 600 * MS, first_value=5000)])
    rig.wait()
    assert np.array_equal(rig.read().values, np.r_[:4990, 5000:10_000])
    assert (rig.counters.restarts, rig.counters.late_updates, rig.counters.lost_updates) == (1, 1, 0)


def test_a_shot_whose_start_is_lost_is_still_kept(make_rig):
    rig = make_rig(form := bursts())
    rig.play(shot(form, 200, 0))
    rig.play(list(shot(form, 200, S, first_value=2000))[20:])
    rig.wait()
    assert np.array_equal(rig.read().values, np.r_[:2000, 2200:4000])
    assert rig.causes() == ["restart"]


def test_a_silence_that_the_clock_runs_through_is_a_pause(make_rig):
    rig = make_rig(form := bursts(), clock="fixed")
    rig.play([*shot(form, 200, 0), *shot(form, 200, 9 * S, first_counter=200, first_ns=9 * S)])
    rig.wait()
    times_ns = rig.read().time_ns
    assert times_ns[2000] - times_ns[0] == 9 * S
    assert (rig.causes(), rig.causes("t"), rig.troubles) == (["pause"], ["pause"], {})


def test_a_silence_that_the_clock_stands_through_opens_an_epoch(make_rig):
    rig = make_rig(form := bursts())
    rig.play([*shot(form, 200, 0), *shot(form, 200, 9 * S, first_counter=200, first_ns=200 * MS)])
    rig.wait()
    times_ns = rig.read().time_ns
    assert abs(times_ns[2000] - times_ns[0] - 9 * S) < MS
    assert rig.causes() == ["restart"]


@pytest.mark.parametrize("wild_ns", [0, 5 * S, 10 * S + 150 * MS, 11 * S, 3600 * S, 2**63 - 1, 2**64 - 1])
@pytest.mark.parametrize("by_hrt", [False, True])
def test_a_single_wild_stamp_is_mended(make_rig, wild_ns, by_hrt):
    rig = make_rig(form := scalar() if by_hrt else bursts(), clock="fixed")
    for k in range(300):
        stamp_ns = wild_ns if k == 100 else 10 * S + k * MS
        rig.send(form.update(k, stamp_ns, k) if by_hrt else form.update(k, k * MS, stamp_ns, k), k * MS)
    rig.wait()
    trace = rig.read()
    assert np.unique(trace.values).tolist() == list(range(300))
    assert set(np.diff(trace.time_ns)) == {MS if by_hrt else MS // 10}
    assert (trace.gaps, rig.troubles) == ((), {"wild_stamps": 1})


@pytest.mark.parametrize("wild_ns", [0, 11 * S, 2**64 - 1])
@pytest.mark.parametrize("place", [0, 1, 5, 8, 9])
def test_a_wild_stamp_within_an_array_is_mended(make_rig, wild_ns, place):
    form = Format(signal("t", "u8", 10), signal("v", "i8", 10, TimeMode.FULL_ARRAY))
    rig, stamps_ns = make_rig(form, clock="fixed"), 10 * S + np.arange(2000, dtype=np.uint64) * 100 * US
    stamps_ns[1000 + place] = wild_ns
    rig.play((k * MS, form.update(k, k * MS, stamps_ns[10 * k :][:10], k)) for k in range(200))
    rig.wait()
    assert np.diff(rig.read().time_ns).tolist() == [100 * US] * 1999
    assert rig.troubles == {"wild_stamps": 1}


@pytest.mark.parametrize("wild_ns", [0, 3600 * S])
@pytest.mark.parametrize("place", [0, 1, 199])
def test_a_wild_stamp_at_either_end_of_a_stream_costs_no_sample(make_rig, wild_ns, place):
    rig = make_rig(form := scalar())
    rig.play((k * MS, form.update(k, wild_ns if k == place else 10 * S + k * MS, k)) for k in range(200))
    rig.wait()
    trace = rig.read()
    assert trace.values.tolist() == list(range(200))
    assert abs(trace.time_ns[-1] - trace.time_ns[0] - 199 * MS) < 2 * MS


@pytest.mark.parametrize("mode", [PublishMode.STRICT, PublishMode.ACCUMULATE])
@pytest.mark.parametrize("hrt_hz", [0, S])
@pytest.mark.parametrize("hrt_of", [lambda k: 0, lambda k: hash((k, 1)) % 2**64], ids=["stuck", "noise"])
def test_arrival_stands_in_for_a_useless_hrt(make_rig, mode, hrt_hz, hrt_of):
    rig = make_rig(form := scalar(mode=mode, hrt_hz=hrt_hz), clock="fixed")
    rig.play((k * 10 * MS, form.update(k, hrt_of(k), k)) for k in range(1, 200))
    rig.wait()
    trace = rig.read()
    assert trace.values.tolist() == list(range(1, 200))
    assert set(np.diff(trace.time_ns)) == {10 * MS}
    assert trace.gaps == ()


def test_a_clock_coarser_than_the_updates_keeps_every_sample_in_place(make_rig):
    rig = make_rig(form := scalar(hrt_hz=100), clock="fixed")
    rig.play((k * MS, form.update(k, k // 10, k)) for k in range(1000))
    rig.wait()
    trace = rig.read()
    assert trace.values.tolist() == list(range(1000))
    assert np.abs(trace.time_ns - trace.time_ns[0] - np.arange(1000) * MS).max() <= 10 * MS
    assert trace.gaps == ()


def test_a_run_hides_nothing_of_one_that_ran_ahead(make_rig):
    rig = make_rig(form := bursts(10, 1e3))
    # Its first two seconds are sent in 200 ms, and reach into the future.
    rig.play((at_ns // 10, update) for at_ns, update in shot(form, 200, 0, period_ns=10 * MS))
    rig.play(shot(form, 100, 500 * MS, period_ns=10 * MS, first_value=10_000))
    rig.wait()
    trace = rig.read()
    assert trace.values.tolist() == [*range(2000), *range(10_000, 11_000)]
    assert rig.causes() == ["restart"]
