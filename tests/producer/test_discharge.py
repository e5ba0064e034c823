import numpy as np
import pytest

from pipeline.producer.discharge import GLITCH_COUNTS, PERIOD_NS, Diagnostics, Probes, Status

TODAY_NS = 350_000_000 * PERIOD_NS
BLOCK_SAMPLES = 5000


def probe_shot(seed):
    probes = Probes(2, 1e6, BLOCK_SAMPLES, seed)
    return np.hstack([probes.block(TODAY_NS + at) for at in range(0, PERIOD_NS, BLOCK_SAMPLES * 1000)])


@pytest.fixture(scope="module")
def shot():
    return probe_shot(seed=3)


def test_the_current_ramps_holds_and_repeats():
    diagnostics = Diagnostics(1000, seed=0)
    before, up, flat, down, after, again = (
        diagnostics.at(TODAY_NS + ms * 10**6) for ms in (100, 800, 1700, 3600, 4800, 6700)
    )
    currents = [moment["Ip"] for moment in (before, up, flat, down, after, again)]
    assert currents == pytest.approx([0, 225, 450, 225, 0, 450], abs=6)
    assert up["Vloop"] > flat["Vloop"] > 0 > down["Vloop"]
    assert before["Status"] == Status.READY
    assert flat["Status"] == Status.GAS | Status.PLASMA | Status.FLAT_TOP | Status.HEATING
    assert again["Shot"] == flat["Shot"] + 1
    assert flat["TeProfile"][[0, -1]] == pytest.approx([flat["Te0"], 0], abs=0.1)


@pytest.mark.parametrize(("time_s", "expected_hz"), [(2.2, 13_500), (2.7, 6000)])
def test_the_mode_chirps_down(shot, time_s, expected_hz):
    middle = round(time_s * 1e6)
    spectrum = np.abs(np.fft.rfft(shot[1, middle - 5000 : middle + 5000]))
    assert spectrum.argmax() * 100 == pytest.approx(expected_hz, abs=100)


def test_the_mode_has_no_step_between_blocks(shot):
    steps = np.abs(np.diff(shot[1, 2_500_000:2_800_000].astype(float)))
    assert steps[BLOCK_SAMPLES - 1 :: BLOCK_SAMPLES].mean() < 1.5 * steps.mean()


def test_one_sample_of_a_shot_is_a_glitch(shot):
    assert shot[np.abs(shot) > 24_000].tolist() == [GLITCH_COUNTS]
    assert shot[0].max() == GLITCH_COUNTS


def test_the_seed_decides_the_samples(shot):
    assert np.array_equal(shot, probe_shot(seed=3))
    assert shot[0].argmax() != probe_shot(seed=4)[0].argmax()
