"""The shared memory that a running hub takes for each int16 sample that it holds raw."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.hub import running_hub
from bench.result import Result
from bench.sender import compile_c, sending
from pipeline.client.local import LocalHub
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS

STREAMED_S = 16.0
"""Long enough for rings of the default window to fill and roll."""
READINGS, READING_PERIOD_S = 5, 0.3


def run() -> Iterator[Result]:
    with (
        tempfile.TemporaryDirectory() as directory,
        running_hub() as hub,
        sending(compile_c("sender", Path(directory)), STREAMED_S, STREAMED_S + 10) as (port, counts),
    ):
        hub.add_source(f"127.0.0.1:{port}")
        next(counts)
        readings = [_reading(hub) for _ in range(READINGS)]
    used_bytes, samples = readings[-1]
    detail = f"{used_bytes / 1e6:.0f} MB hold {samples / 1e6:.0f} M samples; StreamHub takes 16 bytes"
    rounds = (used_bytes / samples for used_bytes, samples in readings)
    yield Result.of_rounds("Ring bytes for an int16 sample, summaries included", rounds, detail, at_most=2.5)


def _reading(hub: LocalHub) -> tuple[int, int]:
    time.sleep(READING_PERIOD_S)
    samples = hub.signal_reader("Probe").count(EARLIEST_NS, LATEST_NS)
    return sum(segment.stat().st_blocks * 512 for segment in hub.instance.segments()), samples
