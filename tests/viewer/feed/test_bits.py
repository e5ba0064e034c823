"""Bit lanes lose no change of any bit."""

import numpy as np
import pytest

from pipeline.protocol.results import Gap, Trace
from pipeline.viewer.feed.bits import bit_envelope
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.render.outline import outline, trace_points
from tests.viewer.stand_in import T0_NS, StandInHub

VIEW, WIDTH_PX = Interval(T0_NS, T0_NS + 10_000), 20
DTYPES = ["u1", "i1", "i2", "u4", "i8", "u8"]


def words(dtype, has_gaps):
    """A bit flips now and then, mostly for a few samples."""
    random, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    times_ns = T0_NS + np.sort(random.choice(10_000, 2000, replace=False))
    values = np.zeros(2000, f"u{size}")
    for at in random.integers(0, 2000, 40):
        values[at : at + random.choice([1, 3, 700])] ^= 1 << int(random.integers(8 * size))
    gaps = [Gap(*map(int, times_ns[at : at + 2]), "loss") for at in range(5, 1999, 49) if has_gaps]
    return Trace(times_ns, values.view(dtype), tuple(gaps))


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_each_lane_looks_as_if_every_sample_were_drawn(dtype, has_gaps):
    raw = words(dtype, has_gaps)
    reduced = bit_envelope(raw, VIEW, WIDTH_PX)
    assert len(reduced) <= 4 * (WIDTH_PX + len(raw.gaps))
    for bit in range(8 * raw.values.itemsize):
        drawn, expected = (
            outline(trace_points(each, VIEW, WIDTH_PX, lambda v, bit=bit: (v >> bit & 1) * 1.0), WIDTH_PX, 7)
            for each in (reduced, raw)
        )
        np.testing.assert_array_equal(drawn[:2], expected[:2])


@pytest.mark.parametrize("dtype", DTYPES)
def test_from_an_envelope_no_bit_that_changed_is_shown_as_steady(dtype):
    raw = words(dtype, has_gaps=False)
    columns, extremes = (raw.time_ns - T0_NS) // 500, []
    for column in range(WIDTH_PX):
        places = np.flatnonzero(columns == column)
        extremes += sorted(places[[raw.values[places].argmin(), raw.values[places].argmax()]])
    rough = bit_envelope(Trace(raw.time_ns[extremes], raw.values[extremes], (), 500), VIEW, WIDTH_PX)
    for column, (_, always, ever, _) in enumerate(rough.values.reshape(-1, 4)):
        seen = raw.values[columns == column].view(rough.values.dtype)
        assert ((seen & always == always) & (seen | ever == ever)).all()


def test_a_few_samples_stay_as_they_are():
    hub = StandInHub({"x": Trace(T0_NS + np.arange(2), np.array([-1, 2], "i1"))})
    assert bit_envelope(hub.read("x"), VIEW, WIDTH_PX).values.tolist() == [255, 2]
    assert not len(bit_envelope(hub.read("x", 0, 1), VIEW, WIDTH_PX))
