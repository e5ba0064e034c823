"""An envelope of a long recording, against that of one a tenth as long."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pipeline
from bench.archives import record
from bench.race import race
from bench.result import Result
from bench.rings import NAME

LONG, SHORT = 1_000_000_000, 100_000_000
POINTS = 2400


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory:
        paths = [record(Path(directory, str(samples)), samples) for samples in (LONG, SHORT)]
        hubs = [pipeline.open(path) for path in paths]
        for hub, samples in zip(hubs, (LONG, SHORT), strict=True):
            trace, whole = hub.envelope(NAME, points=POINTS), hub.measure(NAME)
            assert 0.9 * POINTS < len(trace) <= POINTS
            assert (whole.count, whole.minimum, whole.maximum) == (
                samples,
                trace.values.min(),
                trace.values.max(),
            )
        for title, times in (
            ("an envelope", race(*(partial(hub.envelope, NAME, points=POINTS) for hub in hubs))),
            ("opening and an envelope", race(*(partial(_open_and_reduce, path) for path in paths))),
        ):
            measure = f"Time for {title} of 1 G samples on disk / of 100 M"
            yield Result.of_rounds(measure, times.time_ratios, times.detail, at_most=2)


def _open_and_reduce(path: Path) -> None:
    with pipeline.open(path) as hub:
        hub.envelope(NAME, points=POINTS)
