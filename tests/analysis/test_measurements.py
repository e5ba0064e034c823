"""Measurements and cursor values of known signals, in real rings."""

import math
from contextlib import closing

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import pipeline
from pipeline.analysis.spectrum import SpectrumSettings
from pipeline.client.measuring import WholeStatistics, statistics, value_at
from pipeline.protocol.settings import Calibration
from pipeline.viewer.feed.questions import Answers, answer_statistics
from pipeline.viewer.model.readings import Question
from tests.client.producer import Producer, burst, held
from tests.client.remote.plain_hub import FakeStreamHub
from tests.client.ring_hub import RingHub
from tests.store.rig import EVERYTHING, MIB

TURNED = Calibration(source="rig", signal="v", scale=-2, offset=1)
SMALL_RING = {"allowance_bytes": 8 * MIB, "window_s": 0.1}


@pytest.fixture
def rings():
    with closing(RingHub()) as hub:
        yield hub


def measured(rings, values, calibration=None, **options):
    key = f"v{len(rings.rigs)}"
    rings.add(key, values)
    return statistics(rings, key, *EVERYTHING, calibration, **options)


def pulses(count=20_000, period=1000):
    """Up from 0 to 1 in 50 samples and down in 100, and above half way for 300."""
    return np.interp(np.arange(count) % period, [100, 150, 375, 475], [0, 1, 1, 0])


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def timing_of(found):
    return found.frequency_hz, found.rise_s, found.duty


def test_measurements_and_cursors_through_a_real_hub(hub):
    with (
        pipeline.connect(str(hub.run_dir)) as local,
        pipeline.connect(hub.url) as remote,
        Producer(burst("int32")) as producer,
    ):
        producer.join(local, "rig")
        producer.play_ramp(70)
        times_ns = held(local, "v", 70_000).time_ns
        for client in (local, remote):
            for first, last in [(1020, 1030), (250, 260), (4090, 4100), (255, 65_540)]:
                raw = np.arange(first, last + 1)
                plain = statistics(client, "v", times_ns[first], times_ns[last], None)
                assert (plain.count, plain.mean, plain.note) == (len(raw), raw.mean(), "")
                assert repr((plain.minimum, plain.maximum, plain.peak_to_peak)) == repr(
                    (first, last, last - first)
                )
                turned, values = (
                    statistics(client, "v", times_ns[first], times_ns[last], TURNED),
                    1 - 2.0 * raw,
                )
                assert (turned.minimum, turned.maximum) == (1 - 2 * last, 1 - 2 * first)
                assert (turned.peak_to_peak, turned.mean, turned.rms, turned.deviation) == approx(
                    (np.ptp(values), values.mean(), math.sqrt(np.mean(values**2)), values.std())
                )
            assert value_at(client, "v", times_ns[1025] + 499, TURNED) == -2049


def test_a_hub_with_only_the_base_protocol():
    with FakeStreamHub(refuses_unknown=False) as base, pipeline.connect(base.url) as client:
        found = statistics(client, "Ramp", *EVERYTHING, None, max_samples=100)
        assert (found.count, found.minimum, found.maximum, found.mean) == (1000, 0, 999, 499.5)
        assert found.deviation == approx(np.arange(1000).std())
        assert value_at(client, "Ramp", client.read("Ramp").time_ns[77] - 400_000, None) == 77


def test_invalid_samples_are_counted_and_left_out(rings):
    found = measured(rings, np.array([1, 2, np.nan, np.inf, 3], "f4"))
    assert (found.count, found.invalid, found.minimum, found.maximum, found.mean) == (5, 2, 1, 3, 2)
    assert found.deviation == approx(math.sqrt(2 / 3))
    nothing = measured(rings, np.full(3, np.nan))
    assert (nothing.count, nothing.invalid) == (3, 3)
    assert np.isnan([nothing.minimum, nothing.peak_to_peak, nothing.rms, nothing.deviation]).all()
    empty = statistics(rings, "v0", 0, 10, None)
    assert (empty.count, empty.note) == (0, "No samples in this range.")


def test_large_integers_stay_exact(rings):
    times_ns = rings.add("v", np.array([2**53 + 1, 2**53 + 3], "u8"))
    found = statistics(rings, "v", *EVERYTHING, None)
    assert (found.minimum, found.maximum, found.peak_to_peak) == (2**53 + 1, 2**53 + 3, 2)
    assert found.deviation == 1
    assert value_at(rings, "v", times_ns[0], None) == 9007199254740993


@pytest.mark.parametrize("dtype", ["u1", "i1", "i4", "u8", "i8", "f4", "f8"])
def test_a_types_whole_range(rings, dtype):
    limits = (np.finfo if dtype[0] == "f" else np.iinfo)(dtype)
    found = measured(rings, np.array([limits.min, limits.max], dtype).repeat(10)[np.arange(200) % 20])
    assert (found.deviation, found.frequency_hz) == approx((limits.max / 2 - limits.min / 2, 50_000))


@pytest.mark.parametrize("max_samples", [10**6, 5000])
def test_a_small_ripple_on_a_large_offset(rings, max_samples):
    values = 1e9 + 1e-3 * np.sin(np.arange(20_000) * 2 * np.pi / 100)
    removed = Calibration(source="rig", signal="v", offset=-1e9)
    found = measured(rings, values, removed, max_samples=max_samples)
    assert (found.deviation, found.rms, found.frequency_hz) == approx((7.071e-4, 7.071e-4, 1e4), rel=1e-3)
    assert found.note.startswith("Deviation, frequency") == (max_samples == 5000)


def test_a_negative_scale_makes_falls_rises(rings):
    assert timing_of(measured(rings, pulses())) == approx((1000, 40e-6, 0.3))
    assert timing_of(measured(rings, pulses(), TURNED)) == approx((1000, 80e-6, 0.7))


@pytest.mark.parametrize("period", [2.5, 7.3, 100.7, 12_000])
def test_sines(rings, period):
    found = measured(rings, np.sin(np.arange(30_000) * 2 * np.pi / period).astype("f4"))
    assert (found.frequency_hz, found.duty) == (approx(1e6 / period, rel=1e-4), approx(0.5, abs=0.05))
    if period > 100:
        assert found.rise_s == approx(math.asin(0.8) / math.pi * period * 1e-6, rel=0.005)


@pytest.mark.parametrize("period", [8, 10, 12, 13.7, 20, 20.3, 32, 50])
@pytest.mark.parametrize("phase", [0, 0.3, 0.5])
def test_peaks_that_fall_between_samples_do_not_shorten_an_edge(rings, period, phase):
    turns = (np.arange(4000) + phase) / period
    sine, triangle = np.sin(2 * np.pi * turns), np.abs(turns % 1 - 0.5)
    for calibration in (None, TURNED):
        rise_s = measured(rings, sine, calibration).rise_s
        assert rise_s == approx(math.asin(0.8) / math.pi * period * 1e-6, rel=0.015 if period < 12 else 0.004)
    if period >= 20:
        assert measured(rings, triangle).rise_s == approx(0.4 * period * 1e-6, rel=0.004)


@pytest.mark.parametrize("phase", [0, 0.5])
def test_a_noisy_sine_of_few_samples(rings, phase):
    found = measured(rings, np.sin(2 * np.pi * (np.arange(4000) + phase) / 20) + 0.01 * noise(4000))
    assert found.rise_s == approx(math.asin(0.8) / math.pi * 20e-6, rel=0.015)


def test_a_smooth_edge_of_few_samples(rings):
    values = np.vectorize(math.erf)((np.abs(np.arange(20_000) % 200.37 - 100) - 50) / (1.5 * math.sqrt(2)))
    assert measured(rings, values).rise_s == approx(2.5631 * 1.5e-6, rel=0.01)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_deviation_whose_square_no_float_holds_is_of_the_whole_range(rings, size):
    found = measured(rings, size * np.r_[np.tile([3, -3], 500), np.zeros(8000)], max_samples=100)
    assert (found.deviation / size, found.rms / size) == approx((1, 1))


def test_a_few_cycles_of_few_samples(rings):
    found = measured(rings, 1.0 * (np.arange(38) / 10.3 % 1 < 0.25))
    assert found.frequency_hz == approx(1e6 / 10.3, rel=0.03)


def test_a_long_record_that_ends_in_noise(rings):
    values = np.concatenate([pulses(70_000), np.zeros(70_000)]) + 0.02 * noise(140_000)
    assert measured(rings, values).frequency_hz == approx(1000, rel=1e-3)


def test_a_triangle_rises_between_its_peaks(rings):
    values = np.abs(np.arange(20_000) % 1000 - 500)
    assert timing_of(measured(rings, values)) == approx((1000, 400e-6, 0.5), rel=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_noise_does_not_fool_the_timing(rings, seed):
    found = measured(rings, pulses(50_000) + 0.05 * noise(50_000, seed))
    assert timing_of(found) == (approx(1000, rel=1e-3), approx(40e-6, rel=0.05), approx(0.3, rel=0.01))
    found = measured(rings, np.sin(np.arange(50_000) * 2 * np.pi / 2500) + 0.3 * noise(50_000, seed))
    assert timing_of(found) == (approx(400, rel=2e-3), approx(738e-6, rel=0.08), approx(0.5, abs=0.02))


def test_overshoot_does_not_move_the_top(rings):
    since = np.arange(20_000) % 1000 - 150
    ringing = 0.6 * np.sin(since / 3) * np.exp(-np.abs(since) / 10) * (since > 0)
    assert timing_of(measured(rings, pulses() + ringing)) == approx((1000, 40e-6, 0.3), rel=1e-3)


@pytest.mark.parametrize("height", [-1000, -1, 0.3, 1, 1.6, 1e30])
@pytest.mark.parametrize("width", [1, 8])
def test_a_lone_glitch_changes_nothing(rings, height, width):
    for clean in (pulses(5000), np.sin(np.arange(5000) * 2 * np.pi / 1000)):
        expected = timing_of(measured(rings, clean))
        for at in (2250, 2750):
            values = clean.copy()
            values[at : at + width] += height
            assert timing_of(measured(rings, values)) == approx(expected, rel=0.01)


def test_pulses_of_one_sample_are_no_glitch(rings):
    found = measured(rings, 10 * (np.arange(30_000) % 10_000 == 5000))
    assert (found.frequency_hz, found.duty) == approx((100, 1e-4))


def test_a_step_has_only_a_rise_time(rings):
    found = measured(rings, 1 - np.exp(-np.maximum(np.arange(3000) - 1000, 0) / 100))
    assert timing_of(found) == approx((math.nan, 100e-6 * math.log(9), math.nan), rel=0.005, nan_ok=True)


@pytest.mark.parametrize("count", [1, 30, 1000, 140_000])
def test_noise_and_constants_have_no_timing(rings, count):
    generator = np.random.default_rng(count)
    lone = np.zeros(count)
    lone[count // 2] = 1
    signals = [np.full(count, 5.0), lone, np.arange(count), generator.integers(0, 2, count)]
    signals += [generator.uniform(size=count), *(noise(count, seed) for seed in range(4))]
    if count >= 1000:
        signals.append(np.convolve(noise(count), np.hanning(30), "valid"))
    for values in signals:
        assert np.isnan(timing_of(measured(rings, values))).all()


def test_nothing_is_timed_across_a_gap_or_an_invalid_sample(rings):
    for _ in range(6):
        rings.add("gapped", pulses(2000))
        rings.rigs["gapped"].skip(250_000)
    assert timing_of(statistics(rings, "gapped", *EVERYTHING, None)) == approx((1000, 40e-6, 0.3))
    values = pulses()
    values[125::1000] = np.nan
    assert np.isnan(timing_of(measured(rings, values))).all()


def test_any_samples_give_sound_figures(rings):
    generator = np.random.default_rng(0)
    oddities = [np.nan, np.inf, 1e308, -1e308, 5e-324, 0]
    for _ in range(300):
        count = int(2 ** generator.uniform(0, 11))
        values = pulses(count, generator.integers(130, 900)) + generator.choice([0, 0.3]) * noise(count)
        values[generator.integers(0, count, generator.integers(0, 9))] = generator.choice(oddities)
        times_ns = rings.add("v", values, step_ns=int(generator.choice([0, 1, 1000])))
        rings.rigs["v"].skip(1000)
        range_ns = times_ns[0] - generator.choice([0, 10**6]), times_ns[-1]
        found = statistics(rings, "v", *range_ns, generator.choice([None, TURNED]))
        assert not any((found.duty < 0, found.duty > 1, found.rise_s < 0, found.frequency_hz <= 0))
        assert not any((found.deviation < 0, found.deviation > found.peak_to_peak))


def test_the_work_is_bounded(rings):
    rings.add("v", 3 * pulses(100_000, 2000))
    rings.rigs["v"].skip(100 * 10**9, "pause")
    rings.add("v", pulses(30_000))
    found = statistics(rings, "v", *EVERYTHING, None, max_samples=10_000)
    assert (found.count, found.maximum, found.frequency_hz) == (130_000, 3, approx(1000))
    assert found.deviation == approx(np.concatenate([3 * pulses(100_000, 2000), pulses(30_000)]).std())
    assert found.note == "Frequency, rise time and duty are from the newest 10,000 samples."
    assert rings.largest_read < 13_000


def in_blocks(rings, calibration=None):
    whole = WholeStatistics(rings, "v", *EVERYTHING, calibration, block_samples=20_000)
    found = whole.advance()
    while not whole.is_done:
        found = whole.advance()
    return found


LONG = np.arange(600_000)
LONG_WAVEFORMS = {
    "quick pulses": lambda: pulses(600_000),
    "a slow sine": lambda: np.sin(LONG * 2 * np.pi / 140_000),
    "a slow, noisy square wave": lambda: (LONG % 170_000 > 100_000) + 0.01 * noise(600_000),
    "rare, narrow pulses": lambda: np.interp(LONG % 130_000, [500, 504, 512, 516], [0, 1, 1, 0]),
    "early pulses, and then hum": lambda: np.r_[pulses(100_000), np.zeros(500_000)] + 1e-3 * np.sin(LONG / 9),
    "a sweep": lambda: np.sin(LONG * (1 + LONG / 4e6) / 10),
    "one early step": lambda: np.interp(LONG, [7000, 7050], [0, 1]),
    "invalid samples": lambda: np.where(LONG % 7001, pulses(600_000), np.nan),
    "a ripple on a large integer": lambda: 2**62 + np.rint(1000 * pulses(600_000)).astype("i8"),
    "noise": lambda: noise(600_000),
    "a constant": lambda: np.ones(600_000),
}


@pytest.mark.parametrize("name", LONG_WAVEFORMS)
def test_a_stopped_view_in_blocks_measures_as_it_would_at_once(rings, name):
    rings.add("v", LONG_WAVEFORMS[name]())
    found = in_blocks(rings, TURNED)
    assert rings.largest_read < 150_000
    expected = statistics(rings, "v", *EVERYTHING, TURNED)
    assert timing_of(found) == approx(timing_of(expected), rel=0.01, nan_ok=True)
    assert (found.deviation, found.note) == (approx(expected.deviation, rel=1e-4), "")


def test_no_period_of_a_stopped_view_spans_a_gap(rings):
    for _ in range(3):
        rings.add("v", np.interp(np.arange(150_000), [500, 510, 600, 610], [0, 1, 1, 0]))
        rings.rigs["v"].skip(10**6)
    assert timing_of(in_blocks(rings)) == approx((math.nan, 8e-6, math.nan), nan_ok=True)


def test_a_stopped_view_finds_a_period_of_over_a_million_samples(rings):
    rings.add("v", (np.arange(3_000_000) % 1_250_000 > 1_000_000).astype("i1"))
    answers, shown = Answers(answer_statistics, pytest.fail), []
    asked = {(1, "v"): Question("v", *EVERYTHING, None, 0, SpectrumSettings(), is_settled=True)}
    while answers.are_stale(asked):
        shown += answers.find(rings, asked, lambda _: None).values()
    assert "Reading the rest" in shown[0].note
    assert (shown[-1].frequency_hz, shown[-1].duty) == approx((0.8, 0.2), rel=1e-4)
    assert shown[-1].note == ""


def test_expired_samples_are_noted(rings):
    times_ns = rings.add("v", pulses(3_000_000), **SMALL_RING)
    found = statistics(rings, "v", *EVERYTHING, None, max_samples=2_000_000)
    assert (found.count, found.mean, found.frequency_hz) == approx((3_000_000, 0.3, 1000))
    assert "expired in part" in found.note
    found = statistics(rings, "v", times_ns[0], times_ns[200_000], None)
    assert (found.maximum, found.deviation) == approx((1, pulses().std()), rel=0.01)
    assert found.note == "Raw samples have expired: no frequency, rise time or duty."
    assert math.isnan(value_at(rings, "v", times_ns[1000], None))


@pytest.mark.parametrize(("step_ns", "count"), [(20, 100_000), (10**9, 550)])
def test_a_cursor_finds_the_nearest_sample(rings, step_ns, count):
    before_ns = rings.add("v", np.arange(count), step_ns)
    rings.rigs["v"].skip(10 * step_ns)
    after_ns = rings.add("v", np.arange(-5, 0), step_ns)
    expected = {
        before_ns[0]: 0,
        before_ns[500] + step_ns * 4 // 10: 500,
        before_ns[500] + step_ns * 6 // 10: 501,
        before_ns[-1]: count - 1,
        after_ns[0]: -5,
        after_ns[-1]: -1,
    } | dict.fromkeys((before_ns[0] - 1, before_ns[-1] + 1, after_ns[0] - 1, after_ns[-1] + 1), math.nan)
    for time_ns, value in expected.items():
        rings.queries = 0
        assert repr(value_at(rings, "v", time_ns, None)) == repr(value)
        assert rings.queries <= 5
