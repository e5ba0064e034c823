"""The map to wall time: where it starts, how it follows drift, and the `fixed` and `utc` settings."""

import numpy as np
import pytest

from pipeline.wire.udps import PublishMode, TimeMode
from tests.ingest.packets import MS, US, Format, S, bursts, scalar, signal
from tests.ingest.rig import START_NS


def drifting(rig, form, ppm, seconds, *, period_ns=100 * MS, delay_ns=lambda k: 0, seed=0, origin_ns=7 * S):
    """Update k is taken k periods of wall time after the start."""
    count = seconds * S // period_ns
    for k, jitter_ns in enumerate(np.random.default_rng(seed).integers(200 * US, size=count).tolist()):
        hrt = origin_ns + round(k * period_ns * (1 + ppm * 1e-6))
        rig.send(form.update(k, hrt, k), k * period_ns + jitter_ns + delay_ns(k))
    rig.wait()


def errors_ns(rig, period_ns=100 * MS):
    trace = rig.read()
    return trace.time_ns - START_NS - trace.values * period_ns


def test_two_drifting_sources_stay_aligned_for_an_hour(make_rig):
    errors = []
    for seed, ppm in enumerate((50, -50)):
        rig = make_rig(form := scalar(), batch_ns=S)
        drifting(rig, form, ppm, 3600, period_ns=250 * MS, seed=seed)
        errors.append(errors_ns(rig, 250 * MS))
        assert np.abs(np.diff(errors[-1])).max() <= 250 * MS * 550e-6
        assert rig.stream.timebase.skew_ppm == pytest.approx(ppm, abs=10)
        assert (rig.causes(), rig.troubles, rig.stream.notes) == ([], {}, [])
    assert len(errors[0]) == 14_400
    assert np.abs(errors[0] - errors[1]).max() < MS


def test_a_time_that_has_been_read_never_changes(make_rig):
    rig, seen_ns = make_rig(form := scalar()), np.empty(0, np.int64)
    for k in range(600):
        rig.send(form.update(k % 200, round(k % 200 * 100.03 * MS), k), k * 100 * MS + k // 200 * 8 * S)
        times_ns = rig.read().time_ns if k % 3 == 0 else seen_ns
        assert np.array_equal(times_ns[: len(seen_ns)], seen_ns)
        seen_ns = times_ns
    assert len(seen_ns) > 590


def test_the_map_starts_from_the_least_delayed_arrival_at_the_newest_sample(make_rig):
    rig = make_rig(form := bursts(10, 1e3))
    delays_ms = [9, 8, 6, 1, 5, 7, 8, 9, 9, 9, 9, 9, 9, 9, 0]
    rig.play(
        ((10 * k + 9 + delay_ms) * MS, form.update(k, k * 10 * MS, k * 10 * MS, k))
        for k, delay_ms in enumerate(delays_ms)
    )
    rig.wait()
    assert rig.read().time_ns[0] == START_NS + MS


def test_a_lasting_change_of_delay_is_slewed_at_500_ppm_or_less(make_rig):
    rig = make_rig(form := scalar(), batch_ns=400 * MS)
    drifting(rig, form, 0, 300, delay_ns=lambda k: 30 * MS * (k >= 300))
    errors = errors_ns(rig)
    assert np.abs(np.diff(errors)).max() <= 100 * MS * 500e-6 + 1
    assert abs(errors[-1] - 30 * MS) < MS
    assert rig.causes() == []


@pytest.mark.parametrize("stall_s", [1, 5])
def test_a_stall_of_the_network_moves_nothing(make_rig, stall_s):
    rig = make_rig(form := scalar())
    drifting(rig, form, 0, 60, delay_ns=lambda k: max(200 + 10 * stall_s - k, 0) * 100 * MS * (k >= 200))
    errors = errors_ns(rig)
    assert len(errors) == 600
    assert np.abs(errors).max() < MS


def test_a_slow_source_is_tracked_too(make_rig):
    rig = make_rig(form := scalar(), batch_ns=2 * S)
    drifting(rig, form, 100, 1200, period_ns=10 * S)
    rig.wait(5 * S)
    errors = errors_ns(rig, 10 * S)
    assert len(errors) == 120
    assert np.abs(errors[60:]).max() < MS
    assert (rig.causes(), rig.troubles) == ([], {})


def test_fixed_keeps_one_offset_and_reports_the_skew(make_rig):
    rig = make_rig(form := scalar(), clock="fixed", batch_ns=400 * MS)
    drifting(rig, form, 200, 60)
    assert set(np.diff(rig.read().time_ns)) == {100_020_000}
    assert rig.stream.timebase.skew_ppm == pytest.approx(200, abs=10)


@pytest.mark.parametrize("speed", [0.1, 0.9, 1.1, 10, 1000])
def test_a_producer_out_of_real_time_keeps_its_own_spacing(make_rig, speed):
    rig = make_rig(form := scalar(), batch_ns=100 * MS)
    drifting(rig, form, (speed - 1) * 1e6, 20, period_ns=20 * MS)
    assert np.diff(rig.read().time_ns).tolist() == [round(20 * MS * speed)] * 999
    assert rig.stream.timebase.skew_ppm == pytest.approx((speed - 1) * 1e6, rel=0.01)
    assert (rig.causes(), rig.troubles) == ([], {})
    assert "does not run in real time" in rig.stream.notes[0]


@pytest.mark.parametrize(("time_type", "unit_ns"), [("u8", 1), ("i8", US)])
def test_utc_takes_the_stamps_as_they_are(make_rig, time_type, unit_ns):
    rig = make_rig(form := bursts(1, time_type=time_type), clock="utc", batch_ns=100 * MS)
    stamps_ns = START_NS - 37 * S + np.arange(300) * 100_010 * US
    rig.play((k * 100 * MS, form.update(k % 200, k, stamps_ns[k] // unit_ns, k)) for k in range(300))
    rig.wait()
    assert np.array_equal(rig.read().time_ns, stamps_ns)
    assert rig.stream.notes == []


@pytest.mark.parametrize(
    ("ahead_s", "words"), [(37, "count TAI"), (18, "count GPS time,"), (18 - 315_964_800, "since 1980")]
)
@pytest.mark.parametrize("host_error_ns", [0, -2 * S, 2 * S])
def test_utc_tells_tai_and_gps_time_by_their_arrival(make_rig, ahead_s, words, host_error_ns):
    rig = make_rig(form := bursts(1), clock="utc", batch_ns=100 * MS)
    times_ns = START_NS + host_error_ns + np.arange(100) * 100 * MS
    delays_ns = [max(70 - k, 0) * 100 * MS * (k >= 20) for k in range(100)]  # A stall hides no scale.
    rig.play(
        (k * 100 * MS + delays_ns[k], form.update(k, k, times_ns[k] + ahead_s * S, k)) for k in range(100)
    )
    rig.wait()
    assert (rig.read().time_ns.tolist(), rig.causes()) == (times_ns.tolist(), [])
    assert [words in note for note in rig.stream.notes] == [True]


def test_utc_falls_back_to_tracking_and_says_so(make_rig):
    rig = make_rig(form := scalar(), clock="utc")
    drifting(rig, form, 0, 2)
    assert np.abs(errors_ns(rig)).max() < MS
    assert "not Unix time" in rig.stream.notes[0]


@pytest.mark.parametrize(
    ("form", "cycles", "step_ns"),
    [
        (scalar(), 1, 10 * MS),
        (scalar(mode=PublishMode.ACCUMULATE), 10, MS),
        (Format(signal("v", "i8", 100)), 1, 100 * US),
        (Format(signal("v", "i8", 100, rate_hz=10e3)), 1, 100 * US),
    ],
)
def test_burst_delivery_leaves_the_spacing_even(make_rig, form, cycles, step_ns):
    rig = make_rig(form, clock="fixed")
    rig.play(((k // 8 + 1) * 80 * MS, form.update(k, k * 10 * MS, k, cycles=cycles)) for k in range(160))
    rig.wait()
    trace = rig.read()
    assert np.diff(trace.time_ns).tolist() == [step_ns] * (1600 * MS // step_ns - 1)
    assert (trace.gaps, rig.troubles) == ((), {})


@pytest.mark.parametrize(
    ("form", "cycles"), [(scalar(mode=PublishMode.ACCUMULATE), 10), (Format(signal("v", "i8", 10)), 1)]
)
def test_one_long_cycle_of_the_producer_stretches_no_update(make_rig, form, cycles):
    rig, stamps_ns = make_rig(form, clock="fixed"), [(10 * k + 40 * (k >= 50)) * MS for k in range(100)]
    rig.play((at_ns, form.update(k, at_ns, k, cycles=cycles)) for k, at_ns in enumerate(stamps_ns))
    rig.wait()
    assert np.diff(rig.read().time_ns).tolist() == [MS] * 499 + [41 * MS] + [MS] * 499


def test_accumulated_cycles_that_overlap_close_up_evenly(make_rig):
    rig = make_rig(form := Format(signal("v", "i8", rate_hz=1e3), mode=PublishMode.ACCUMULATE), clock="fixed")
    stamps_ns = np.arange(300) * 10 * MS + np.random.default_rng(0).integers(3 * MS, size=300)
    rig.play((k * 10 * MS, form.update(k, stamps_ns[k], k, cycles=10)) for k in range(300))
    rig.wait()
    times_ns = rig.read().time_ns
    assert np.diff(times_ns.reshape(-1, 10)).min() >= 700 * US
    assert np.ptp(times_ns[9::10] - stamps_ns) == 0


@pytest.mark.parametrize("mode", [TimeMode.FIRST_SAMPLE, TimeMode.LAST_SAMPLE])
@pytest.mark.parametrize("rate_hz", [10e3, 0.0])
def test_set_monotonic_smooths_the_anchors_jitter(make_rig, mode, rate_hz):
    anchors_ns = S + np.arange(2000) * 10_001_000 + np.random.default_rng(0).integers(400 * US, size=2000)
    worst_ns = {}
    for snaps in (False, True):
        rig = make_rig(form := bursts(100, rate_hz, mode=mode), clock="fixed", batch_ns=100 * MS)
        rig.stream.memory.decoder.snaps_anchors = snaps
        rig.play((k * 10 * MS, form.update(k, k, anchors_ns[k], k)) for k in range(2000))
        rig.wait()
        trace = rig.read()
        assert np.all(np.diff(trace.time_ns) > 0)
        assert (len(trace), trace.gaps) == (200_000, ())
        assert np.ptp(trace.time_ns[::100] - anchors_ns) < 5 * MS
        worst_ns[snaps] = np.abs(np.diff(trace.time_ns[50_000:]) - 100 * US).max()
    assert worst_ns[True] < min(10 * US, worst_ns[False])
