"""Spectra of known signals, in real rings."""

from contextlib import closing
from typing import get_args

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import pipeline
from pipeline.bus.settings import Calibration
from pipeline.viewer.feed.spectrum import spectrum
from pipeline.viewer.model.panes import SpectrumSettings, WindowFunction
from tests.client.base_hub import BaseHub
from tests.client.ring_hub import RingHub
from tests.store.rig import EVERYTHING, MIB


@pytest.fixture
def rings():
    with closing(RingHub()) as hub:
        yield hub


def sine(count, hertz=50_000):
    return 2 * np.sin(np.arange(count) * 2 * np.pi * hertz / 1e6 + 0.3)


def whole(hub, key="v", calibration=None, is_spread=False, **settings):
    return spectrum(hub, key, *EVERYTHING, calibration, SpectrumSettings(**settings), is_spread=is_spread)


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


def test_a_stopped_view_is_sampled_all_over_and_a_live_one_at_its_end(rings):
    tones_hz = [62_500, 125_000, 187_500, 250_000]
    rings.add("v", np.concatenate([sine(500_000, hertz) for hertz in tones_hz]).astype("f4"))
    live, spread = whole(rings), whole(rings, is_spread=True)
    assert (live.coverage, spread.coverage) == ("newest 164 ms", "52 % of the view")
    assert (live.resolution_hz, live.averages, spread.averages) == (spread.resolution_hz, 4, 16)
    bins = np.rint(np.array(tones_hz) / live.resolution_hz).astype(int)
    assert live.amplitudes[bins] == approx([0, 0, 0, 2], abs=1e-3)
    assert spread.amplitudes[bins] == approx([1, 1, 1, 1], abs=1e-3)


@pytest.mark.parametrize("count", [1_000_000, 2_400_000])
def test_a_stopped_view_shows_a_burst_that_four_segments_would_miss(rings, count):
    rings.add(
        "v", np.r_[np.zeros(count * 9 // 20), sine(count // 10), np.zeros(count * 9 // 20)].astype("f4")
    )
    hertz, amplitude = peak(whole(rings, is_spread=True, window="flat-top"))
    assert (hertz, amplitude) == (approx(50_000, rel=1e-3), approx(2 * np.sqrt(0.1), rel=0.15))


def test_spreading_reads_no_more_than_the_limit(rings):
    rings.add("v", np.r_[sine(1_250_000), np.zeros(1_250_000)].astype("f4"))
    read, lengths = rings.read, []
    rings.read = lambda *range_ns: lengths.append(len(trace := read(*range_ns))) or trace
    for averages in (2, 16, 33, 100, 1024):
        lengths.clear()
        found = whole(rings, is_spread=True, averages=averages, window="flat-top")
        assert (found.averages, peak(found)[1]) == approx((max(averages, 16), np.sqrt(2)), rel=0.04)
        assert len(lengths) <= 32
        assert sum(lengths) < 1.1 * 2**20


@pytest.mark.parametrize(("count", "averages"), [(10_000, 4), (170_000, 4), (320_000, 8)])
def test_a_stopped_view_of_under_a_million_samples_is_covered_whole(rings, count, averages):
    rings.add("v", sine(count))
    found = whole(rings, is_spread=True)
    assert (found.coverage, found.averages) == ("", averages)


def test_spreading_finds_bursts_and_what_has_not_expired(rings):
    rings.add("v", sine(200_000))
    rings.rigs["v"].skip(20 * 10**9)
    rings.add("v", sine(200_000))
    rings.add("old", sine(3_000_000), allowance_bytes=8 * MIB, window_s=0.1)
    for key in ("v", "old"):
        found = whole(rings, key, is_spread=True, window="flat-top")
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


def test_uneven_samples_get_a_note(rings):
    rings.add("v", sine(1))
    offsets_ns = 1000 * np.arange(999) + np.random.default_rng(0).integers(0, 300, 999)
    rings.rigs["v"].write(sine(999), offsets_ns=offsets_ns)
    assert whole(rings).is_uneven
    assert "unevenly" in whole(rings).note


def test_a_hub_with_only_the_base_protocol():
    with BaseHub(refuses_unknown=False) as base, pipeline.connect(base.url) as client:
        found = whole(client, "Ramp", window="rectangular", averages=1)
    assert (found.amplitudes[0], found.resolution_hz, found.note) == (approx(499.5), approx(1.024), "")
