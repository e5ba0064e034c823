"""From `streamhub up` to the first sample that a script can read, with and without compiled kernels."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator
from unittest import mock

import pipeline
from bench.hub import running_hub, wait_for
from bench.result import Result

ROUNDS = 5


def run() -> Iterator[Result]:
    _start_s()  # This process loads its own kernels, and the hub's are compiled if need be.
    rounds_s = [_start_s() for _ in range(ROUNDS)]
    yield Result.of_rounds("Seconds from a warm start to the first sample", rounds_s, f"{ROUNDS} starts")
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, XDG_CACHE_HOME=empty):
        cold_s = _start_s()
    yield Result("Seconds from a cold start to the first sample", cold_s, "it compiles the kernels, once")


def _start_s() -> float:
    with pipeline.Streamer([pipeline.Signal("v", "int16")], port=0) as streamer:
        started_s = time.monotonic()
        with running_hub(sources=[{"label": "bench", "addr": f"127.0.0.1:{streamer.port}"}]) as hub:
            wait_for(lambda: streamer.send({"v": 0}) or (hub.signals() and hub.extent("v")))
            return time.monotonic() - started_s
