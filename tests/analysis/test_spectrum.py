"""Spectra of known signals, in real rings."""

from contextlib import closing
from typing import get_args

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import pipeline
from pipeline.analysis.spectrum import SpectrumSettings, WindowFunction
from pipeline.client.measuring import spectrum
from pipeline.protocol.settings import Calibration
from pipeline.viewer.feed.questions import Answers
from pipeline.viewer.model.readings import Question
from pipeline.viewer.panes.spectrum import answer_spectrum
from tests.client.remote.plain_hub import FakeStreamHub
from tests.client.ring_hub import RingHub
from tests.store.rig import EVERYTHING, MIB


@pytest.fixture
def rings():
    with closing(RingHub()) as hub:
        yield hub


def sine(count, hertz=50_000):
    return 2 * np.sin(np.arange(count) * 2 * np.pi * hertz / 1e6 + 0.3)


def whole(hub, key="v", calibration=None, is_held=False, **settings):
    return steps(hub, key, calibration, is_held, **settings)[-1]


def steps(hub, key="v", calibration=None, is_held=True, **settings):
    """What the pane shows in turn."""
    answers, shown = Answers(answer_spectrum, pytest.fail), []
    asked = {(1, key): Question(key, *EVERYTHING, calibration, 0, SpectrumSettings(**settings), is_held)}
    while answers.are_stale(asked):
        shown += answers.find(hub, asked, lambda _: None).values()
    return shown


def peak(found):
    at = found.amplitudes[1:].argmax() + 1
    return found.frequencies_hz[at], found.amplitudes[at]


@pytest.mark.parametrize("window", get_args(WindowFunction))
def test_a_sine_reads_its_peak_and_dc_its_level(rings, window):
    rings.add("v", 5 + sine(10_000) + 0.25 * (-1) ** np.arange(10_000))
    found = whole(rings, window=window)
    assert (found.resolution_hz, found.averages, found.note) == (250, 4, "")
    assert (len(found.frequencies_hz), found.frequencies_hz[-1]) == (2001, 500_000)
    assert peak(found) == approx((50_000, 2))
    assert found.amplitudes[[0, 1, 1000, -1]] == approx([5, 0, 0, 0.25], abs=1e-9)


@pytest.mark.parametrize(
    ("window", "loss_db"),
    [("rectangular", 3.92), ("hann", 1.42), ("hamming", 1.75), ("blackman-harris", 0.83), ("flat-top", 0.01)],
)
def test_each_window_has_its_known_loss_between_two_bins(rings, window, loss_db):
    rings.add("v", sine(4000, 250_125))
    assert 20 * np.log10(2 / peak(whole(rings, window=window, averages=1))[1]) == approx(loss_db, abs=0.01)


def test_calibration(rings):
    rings.add("v", np.round(1000 * sine(10_000)).astype("i2"))
    found = whole(rings, calibration=Calibration(source="rig", signal="v", scale=-2e-3, offset=1))
    assert (found.amplitudes[0], peak(found)[1]) == approx((1, 4), rel=1e-3)


def test_power_is_averaged(rings):
    rings.add("v", np.random.default_rng(0).normal(size=65 * 500))
    found = whole(rings, averages=64)
    # Hann's noise bandwidth is 1.5 bins, and a peak's square is twice the power.
    assert np.mean(found.amplitudes[1:-1] ** 2) == approx(2 * 1.5 / 500, rel=0.03)
    assert (found.averages, found.resolution_hz) == (64, 1000)
    assert found.amplitudes[1:-1].std() < 0.08 * found.amplitudes.mean()


def test_the_newest_samples_are_used_within_the_limits(rings):
    rings.add("v", np.concatenate([sine(500_000), sine(1_100_000, 125_000)]).astype("f4"))
    for averages, bins in [(1, 32_769), (31, 32_769), (1024, 1001)]:
        found = whole(rings, averages=averages)
        assert (found.averages, len(found.amplitudes)) == (averages, bins)
        assert peak(found) == approx((125_000, 2))
        assert found.note.startswith("From the newest")
    assert rings.largest_read < 1_400_000


def test_a_stopped_view_is_covered_whole_in_steps_and_a_live_one_at_its_end(rings):
    tones_hz = [62_500, 125_000, 187_500, 250_000]
    rings.add("v", np.concatenate([sine(750_000, hertz) for hertz in tones_hz]).astype("f4"))
    *early, held = steps(rings)
    assert rings.largest_read < 140_000
    shares = [each.share_done for each in early]
    assert shares == approx([2**20 / 3e6, 2**21 / 3e6], abs=1e-4)
    assert early[0].coverage == f"reading, {int(100 * shares[0])} %"
    live = whole(rings)
    assert (live.coverage, held.coverage, held.note) == ("newest 164 ms", "", "")
    assert (live.resolution_hz, live.averages, held.averages) == (held.resolution_hz, 4, 91)
    bins = np.rint(np.array(tones_hz) / live.resolution_hz).astype(int)
    assert live.amplitudes[bins] == approx([0, 0, 0, 2], abs=1e-3)
    assert held.amplitudes[bins] == approx([1, 1, 1, 1], abs=0.02)


def test_a_millisecond_in_ten_seconds_shows(rings):
    values = 0.01 * np.random.default_rng(0).standard_normal(10**7, "f4")
    values[3_210_000:][:1000] += sine(1000)
    rings.add("v", values, allowance_bytes=128 * MIB, window_s=20)
    found = whole(rings, is_held=True)
    assert (peak(found)[0], found.note) == (approx(50_000, abs=100), "")
    assert peak(found)[1] > 20 * np.median(found.amplitudes)


@pytest.mark.parametrize("window", get_args(WindowFunction))
def test_a_burst_shows_wherever_it_falls_among_the_segments(rings, window):
    heights = []
    for at in range(4000, 6000, 125):
        rings.add(f"v{at}", np.r_[np.zeros(at), sine(40), np.zeros(9960 - at)])
        heights.append(peak(whole(rings, f"v{at}", is_held=True, window=window))[1])
    assert min(heights) > 0.55 * max(heights)


@pytest.mark.parametrize("window", ["hann", "flat-top"])
@pytest.mark.parametrize("count", [10_000, 300_000])
def test_a_burst_shows_at_a_stopped_views_ends_and_beside_a_gap(rings, window, count):
    heights = []
    for at in (count // 2, 0, count - 40):
        rings.add(f"v{at}", np.r_[np.zeros(at), sine(40), np.zeros(count - 40 - at)])
        heights.append(peak(whole(rings, f"v{at}", is_held=True, window=window, averages=16)))
    for values in (np.zeros(count // 2), np.r_[sine(40), np.zeros(count // 2 - 40)]):
        rings.add("v", values)
        rings.rigs["v"].skip(10**6)
    heights.append(peak(whole(rings, is_held=True, window=window, averages=16)))
    hertz, volts = np.array(heights).T
    assert hertz == approx([50_000] * 4, rel=0.1)
    assert volts.min() > 0.55 * volts.max()  # As much as it varies among the segments within a view.


def test_a_stopped_view_covers_short_runs_and_other_rates_too(rings):
    rings.add("v", sine(100_000))
    rings.rigs["v"].skip(10**6)
    rings.add("v", np.where(np.arange(100_000) % 1000, sine(100_000, 200_000), np.nan))
    rings.rigs["v"].restart(10**6)
    rings.add("v", sine(100_000, 400_000), step_ns=500)
    found = whole(rings, is_held=True, window="flat-top")
    heights = np.interp([50e3, 200e3, 800e3], found.frequencies_hz, found.amplitudes)
    assert (np.sum(heights**2), found.coverage) == (approx(4, rel=0.01), "")
    assert heights == approx(2 * np.sqrt([0.4, 0.4, 0.2]), rel=0.2)


@pytest.mark.parametrize("is_held", [False, True])
def test_a_ripple_on_a_large_integer(rings, is_held):
    rings.add("v", 2**62 + np.rint(100 * sine(10_000)).astype("i8"))
    found = whole(rings, is_held=is_held)
    assert (found.amplitudes[0], *peak(found)) == approx((2**62, 50_000, 200), rel=0.005)


def test_a_stopped_view_finds_bursts_and_what_has_not_expired(rings):
    rings.add("v", sine(200_000))
    rings.rigs["v"].skip(20 * 10**9)
    rings.add("v", sine(200_000))
    rings.add("old", sine(3_000_000), allowance_bytes=8 * MIB, window_s=0.1)
    for key in ("v", "old"):
        found = whole(rings, key, is_held=True, window="flat-top")
        assert found.averages >= 4
        assert peak(found) == approx((50_000, 2), rel=2e-3)
    assert "expired in part" in found.note


def test_no_segment_spans_a_gap_or_an_invalid_sample(rings):
    rings.add("v", sine(3007))
    rings.rigs["v"].skip(12_345)
    rings.add("v", np.concatenate([-sine(3000), [np.nan], sine(3000), [np.inf], sine(50)]))
    found = whole(rings, window="rectangular", averages=6)
    assert (found.averages, found.resolution_hz, *peak(found)) == approx((6, 500, 50_000, 2))
    assert np.sort(found.amplitudes)[-2] < 1e-9
    assert found.note == "From 9,000 of 9,059 samples, between gaps or invalid samples."


def test_an_older_rate_is_left_out(rings):
    rings.add("v", sine(4000), step_ns=3000)
    rings.rigs["v"].restart(10**6)
    rings.add("v", sine(4000))
    found = whole(rings, averages=2)
    assert (found.averages, *peak(found)) == approx((1, 50_000, 2))


def test_few_samples_give_fewer_averages_or_a_reason(rings):
    times_ns = rings.add("v", sine(128))
    assert whole(rings, averages=100).averages == 3
    for stop_ns, note in [(times_ns[14], "needs 16 valid samples"), (times_ns[0] - 1, "No samples")]:
        found = spectrum(rings, "v", 0, stop_ns, None, SpectrumSettings())
        assert (len(found.frequencies_hz), len(found.amplitudes), found.averages) == (0, 0, 0)
        assert note in found.note
    times_ns = rings.add("old", sine(3_000_000), allowance_bytes=8 * MIB, window_s=0.1)
    assert "expired" in spectrum(rings, "old", 0, times_ns[100_000], None, SpectrumSettings()).note


@pytest.mark.parametrize("level", [0.0, 1e300])
def test_extreme_constants(rings, level):
    rings.add("v", np.full(100, level))
    assert whole(rings).amplitudes[0] == approx(level)


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("hertz", [10_000, 300_000])
@pytest.mark.parametrize("kind", ["jitter", "wander"])
def test_uneven_samples_are_taken_at_their_own_times(rings, is_held, hertz, kind):
    numbers = np.arange(20_000)
    jitter_ns, wander_ns = np.random.default_rng(0).integers(0, 900, 20_000), 2e5 * np.sin(numbers / 700)
    offsets_ns = 1000 * numbers + (jitter_ns if kind == "jitter" else wander_ns.astype(int))
    rings.add("v", np.full(1, np.nan))
    rings.rigs["v"].write(2 * np.sin(2 * np.pi * hertz * offsets_ns / 1e9), offsets_ns=offsets_ns)
    found = whole(rings, is_held=is_held, window="flat-top")
    assert peak(found) == (approx(hertz, abs=found.resolution_hz), approx(2, rel=0.03))
    assert (found.is_uneven, "unevenly" in found.note) == (True, True)


def test_a_hub_with_only_the_base_protocol():
    with FakeStreamHub(refuses_unknown=False) as base, pipeline.connect(base.url) as client:
        found = whole(client, "Ramp", window="rectangular", averages=1)
    assert (found.amplitudes[0], found.resolution_hz, found.note) == (approx(499.5), approx(1.024), "")
