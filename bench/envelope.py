"""An envelope from the summaries, against a scan of the samples by tsdownsample."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from tsdownsample import MinMaxDownsampler

from bench.race import race
from bench.result import Result
from bench.rings import FIRST_NS, NAME, STEP_NS, filled_rings
from pipeline.store.query.signal_reader import SignalReader

SAMPLES = 60_000_000
POINTS = 2400


def run() -> Iterator[Result]:
    values = np.random.default_rng(1).standard_normal(SAMPLES, np.float32)
    with filled_rings(values) as store:
        history, range_ns = SignalReader(store, NAME), (FIRST_NS, FIRST_NS + SAMPLES * STEP_NS)
        trace = history.envelope(*range_ns, POINTS)
        assert history.count(*range_ns) == SAMPLES
        assert 0.9 * POINTS < len(trace) <= POINTS
        assert np.array_equal(trace.values, values[(trace.time_ns - FIRST_NS) // STEP_NS])
        assert (trace.values.min(), trace.values.max()) == (values.min(), values.max())
        times = race(
            lambda: history.envelope(*range_ns, POINTS),
            lambda: MinMaxDownsampler().downsample(values, n_out=POINTS),
        )
    title = "Speed of an envelope of 60 M float32 / tsdownsample's MinMax"
    yield Result.of_rounds(title, times.speed_ratios, times.detail, at_least=10)
