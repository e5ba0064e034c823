"""The shared memory that a running hub takes for each int16 sample that it holds raw."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.hub import running_hub
from bench.result import Result
from bench.sender import compile_c, sending
from pipeline.client.hub import EARLIEST_NS, LATEST_NS

STREAMED_S = 16.0
"""Long enough for rings of the default window to fill and roll."""


def run() -> Iterator[Result]:
    with (
        tempfile.TemporaryDirectory() as directory,
        running_hub() as hub,
        sending(compile_c("sender", Path(directory)), STREAMED_S, STREAMED_S + 1) as (port, counts),
    ):
        hub.add_source(f"127.0.0.1:{port}")
        next(counts)
        samples = hub.history("Probe").count(EARLIEST_NS, LATEST_NS)
        used_bytes = sum(segment.stat().st_blocks * 512 for segment in hub.instance.segments())
    detail = f"{used_bytes / 1e6:.0f} MB hold {samples / 1e6:.0f} M samples; StreamHub takes 16 bytes"
    yield Result("Ring bytes for an int16 sample", used_bytes / samples, detail, at_most=2.5)
