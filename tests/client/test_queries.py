"""latest, read, envelope and measure, from a Streamer through a real hub."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from pipeline import Gap, PipelineError, Signal
from tests.client.producer import burst, held
from tests.support.waiting import wait_until

ISTTOK = Path(__file__).parents[3] / "shared" / "data" / "isttok"
TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"]


def test_a_range_selects_exactly_its_samples(client, produce):
    before_ns = time.time_ns()
    produce(burst("int32")).play_ramp(100)
    whole = held(client, "v", 100_000)
    times_ns = whole.time_ns
    assert np.array_equal(whole.values, np.arange(100_000))
    assert set(np.diff(times_ns)) == {1000}
    assert before_ns - 10**9 < times_ns[0] < time.time_ns() + 10**9
    assert whole.time_s[0] == pytest.approx(times_ns[0] / 1e9, rel=0, abs=1e-6)
    assert (whole.gaps, whole.resolution_ns) == ((), 0)
    assert client.extent("v") == (times_ns[0], times_ns[-1])

    assert client.read("v", times_ns[5], times_ns[7]).values.tolist() == [5, 6, 7]
    assert client.read("v", times_ns[5] + 1, times_ns[7] - 1).values.tolist() == [6]
    assert client.read("v", times_ns[5] - 0.5e3, times_ns[7] + 0.5e3).values.tolist() == [5, 6, 7]
    assert len(client.read("v", times_ns[7] + 1, times_ns[7])) == 0
    for query in (client.read, client.envelope, client.measure, client.coverage):
        with pytest.raises(PipelineError, match="ends before it starts"):
            query("v", times_ns[7], times_ns[5])
        for in_seconds in ((time.time() - 5, time.time()), (time.time() - 5,), (0, 10)):
            with pytest.raises(PipelineError, match="not a time in nanoseconds"):
                query("v", *in_seconds)
    assert len(client.read("v", 0)) == len(client.read("v", 0, times_ns[-1])) == 100_000
    assert client.coverage("v").raw == ((times_ns[0], times_ns[-1], 100_000),)
    assert np.array_equal(client.latest("v", 0.01).values, np.arange(90_000, 100_000))
    assert (len(client.latest("v", 0)), len(client.latest("v", math.inf))) == (0, 100_000)
    assert np.array_equal(client.read("v[7]").values, np.arange(7, 100_000, 1000))
    assert client.latest("v[7]", 0.002).values.tolist() == [98_007, 99_007]

    whole.values[:] = -1  # The arrays are the caller's own.
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: int(client.read("v").values.sum()), range(20))) == {4_999_950_000}


def test_measurements_are_exact_across_summary_boundaries(client, produce):
    produce(burst("int32")).play_ramp(140)
    times_ns = held(client, "v", 140_000).time_ns
    for first, last in [(1020, 1030), (250, 260), (4090, 4100), (65_530, 65_540), (255, 131_072)]:
        measured = client.measure("v", times_ns[first], times_ns[last])
        assert (measured.count, measured.minimum, measured.maximum) == (last - first + 1, first, last)
        assert (measured.mean, measured.resolution_ns) == ((first + last) / 2, 0)
        assert measured.rms == pytest.approx(math.sqrt(np.mean(np.arange(first, last + 1.0) ** 2)))


def test_an_envelope_shows_a_glitch_at_every_zoom(client, produce):
    values = np.zeros(200_000, "int16")
    values[123_456] = 30_000
    produce(burst("int16")).play({"v": update} for update in values.reshape(-1, 1000))
    glitch_ns = held(client, "v", 200_000).time_ns[123_456]
    for reach_ns in (10**10, 10**7, 10**6, 10**4):
        trace = client.envelope("v", glitch_ns - reach_ns, glitch_ns + reach_ns, 100)
        assert len(trace) <= 100
        assert trace.time_ns[trace.values == 30_000].tolist() == [glitch_ns]
        assert (trace.resolution_ns == 0) == (reach_ns == 10**4)


def test_invalid_samples_are_kept_counted_and_left_out_of_figures(client, produce):
    sent = [1, 2, np.nan, np.inf, 3]
    produce([Signal("v", "float32")]).play({"v": value} for value in sent)
    assert np.array_equal(held(client, "v", 5).values, sent, equal_nan=True)
    measured = client.measure("v")
    assert (measured.minimum, measured.maximum, measured.mean, measured.invalid) == (1, 3, 2, 2)
    trace = client.envelope("v", points=2)
    assert (trace.values.tolist(), len(trace.invalid_ns)) == ([1, 3], 1)


def test_lost_updates_are_a_gap_at_each_zoom(client, produce):
    produce(burst("float32"), lost=range(100, 110)).play([{"v": np.full(1000, 5.0)}] * 200)
    times_ns = held(client, "v", 190_000).time_ns
    start_ns = int(times_ns[0])
    assert times_ns[-1] == start_ns + 199_999_000
    for view_ns in (10**10, 10**8, 2 * 10**7):
        middle_ns = start_ns + 105_000_000
        trace = client.envelope("v", middle_ns - view_ns // 2, middle_ns + view_ns // 2)
        assert trace.gaps == (Gap(start_ns + 99_999_000, start_ns + 110_000_000, "loss", 10),)
        assert set(trace.values) == {5}
    wait_until(lambda: client.sources()[0].total_lost == 10)


def test_the_extremes_of_every_type_come_back_exactly(client, produce):
    limits = {name: np.finfo(name) if "float" in name else np.iinfo(name) for name in TYPES}
    sent = {name: np.array([limit.max, 0, limit.min], name) for name, limit in limits.items()}
    sent["f6"] = np.array([2**53, 9007199254740993, 2**53], "uint64")
    producer = produce([Signal(name, values.dtype) for name, values in sent.items()])
    producer.play({name: values[cycle] for name, values in sent.items()} for cycle in range(3))
    for name, values in sent.items():
        trace, measured = held(client, name, 3), client.measure(name)
        assert (trace.values.dtype, trace.values.tolist()) == (values.dtype, values.tolist())
        assert (measured.minimum, measured.maximum) == (values.min().item(), values.max().item())
    assert client.envelope("f6", points=2).values.tolist() == [2**53, 9007199254740993]


def test_a_quantised_signal_reads_in_physical_units(client, produce):
    sent = np.linspace(-10, 10, 1000)
    produce(burst("float32", range=(-10, 10), quantise="int16")).play([{"v": sent}] * 3)
    trace = held(client, "v", 3000)
    assert trace.values.dtype == np.float64
    assert np.abs(trace.values - np.tile(sent, 3)).max() <= 10.1 / 65534
    assert client.measure("v").rms == pytest.approx(math.sqrt(np.mean(trace.values**2)))


def test_a_new_config_keeps_history_by_name(client, produce):
    producer = produce([Signal("v", "int16"), Signal("goes", "uint8")])
    producer.play({"v": k, "goes": 7} for k in range(5))
    producer.reconfigure([Signal("comes", "uint8"), Signal("v", "int16")])
    producer.play({"v": k, "comes": 9} for k in range(5, 10))
    trace = held(client, "v", 10)
    assert trace.values.tolist() == list(range(10))
    assert trace.gaps == (Gap(trace.time_ns[4], trace.time_ns[5], "config"),)
    assert client.read("goes").values.tolist() == [7] * 5
    assert [signal.name for signal in client.signals()] == ["comes", "v"]


def test_a_signal_with_no_samples_yet_is_empty_and_bad_arguments_are_refused(client, produce):
    produce(burst("int16"))
    assert client.extent("v") is None
    for trace in (client.read("v"), client.latest("v", 1), client.envelope("v")):
        assert (len(trace), trace.values.dtype) == (0, np.int16)
    assert client.measure("v").count == 0
    assert math.isnan(client.measure("v").mean)
    with pytest.raises(PipelineError, match="at least 2 points"):
        client.envelope("v", points=1)
    for seconds in (-1, math.nan):
        with pytest.raises(PipelineError, match="window"):
            client.latest("v", seconds)


@pytest.mark.skipif(not ISTTOK.is_dir(), reason="needs the ISTTOK shot")
@pytest.mark.parametrize("options", [{}, {"mode": "accumulate", "cycles": 50}], ids=["strict", "accumulate"])
def test_a_real_shot_comes_back_bit_for_bit(client, produce, options):
    shot = np.load(ISTTOK / "isttok_47238_signals_data.npy")
    shot_ns = np.rint(np.load(ISTTOK / "isttok_47238_signals_time.npy")[0].astype("f8") * 1e9).astype("i8")
    names = [f"Detector{row}" for row in range(len(shot))]
    detectors = [Signal(name, "float32", time_mode="full", time_signal="Time") for name in names]
    producer = produce([Signal("Time", "uint64"), *detectors], **options)
    producer.play(
        {"Time": time_ns - shot_ns[0], **dict(zip(names, values, strict=True))}
        for time_ns, values in zip(shot_ns, shot.T, strict=True)
    )
    producer.flush()
    for name, values in zip(names, shot, strict=True):
        trace = held(client, name, 733)
        assert (trace.values.tobytes(), trace.gaps) == (values.tobytes(), ())
        assert np.array_equal(trace.time_ns - trace.time_ns[0], shot_ns - shot_ns[0])
