"""A CONFIG that gives no hrt frequency."""

import numpy as np
import pytest

from pipeline.wire.udps import PublishMode
from tests.ingest.packets import MS, US, Format, S, scalar, signal
from tests.ingest.rig import START_NS


@pytest.mark.parametrize("hrt_hz", [10**6, 2_893_000_000])
@pytest.mark.parametrize(("period_ns", "burst"), [(MS, 1), (10 * MS, 8), (200 * MS, 1)])
def test_the_fit_frees_the_spacing_from_arrival(make_rig, hrt_hz, period_ns, burst):
    rig, count = make_rig(form := scalar(hrt_hz=0), batch_ns=50 * MS), 40 * S // period_ns
    rig.wait()
    assert "arrival stands in" in rig.stream.notes[0]
    jitters_ns = np.random.default_rng(0).integers(300 * US, size=count).tolist()
    for k in range(count):
        arrival_ns = S + (k // burst * burst + burst - 1) * period_ns + jitters_ns[k]
        rig.send(form.update(k, 10**15 + k * period_ns * hrt_hz // S, k), arrival_ns)
    rig.wait()
    trace = rig.read()
    assert (trace.values.tolist(), trace.gaps, rig.troubles) == (list(range(count)), (), {})
    assert np.abs(np.diff(trace.time_ns[count // 2 :]) / period_ns - 1).max() < 2e-3
    assert abs(trace.time_ns[-1] - START_NS - S - (count - 1) * period_ns) < 2 * MS + (burst - 1) * period_ns
    assert rig.stream.notes == [f"the CONFIG gives no hrt frequency; it measures {hrt_hz:.3g} Hz"]


@pytest.mark.parametrize("mode", [PublishMode.STRICT, PublishMode.ACCUMULATE])
def test_arrival_jitter_makes_no_gaps_before_the_fit(make_rig, mode):
    rig = make_rig(form := Format(signal("v", "i8", 10, rate_hz=10e3), mode=mode, hrt_hz=0))
    rig.play(((k // 5 + 1) * 5 * MS, form.update(k, k * 1000, k)) for k in range(1000))
    rig.wait()
    trace = rig.read()
    assert (len(trace), trace.gaps) == (10_000, ())


def test_the_frequency_is_kept_through_restarts(make_rig):
    rig = make_rig(form := scalar(hrt_hz=0))
    jitters_ns = np.random.default_rng(0).integers(300 * US, size=5000).tolist()
    for k in range(5000):
        rig.send(form.update(k % 500, k % 500 * 3000, k), k * MS + k // 500 * S + jitters_ns[k])
    rig.wait()
    trace = rig.read()
    assert trace.values.tolist() == list(range(5000))
    assert rig.causes() == ["restart"] * 9
    assert np.abs(np.diff(trace.time_ns[-500:]) - MS).max() < US
