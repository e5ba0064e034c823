"""How long a source goes unheard when its ingest is killed."""

from __future__ import annotations

import os
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.hub import running_hub, wait_for
from bench.result import Result
from bench.sender import compile_c, sending
from pipeline.control.status import read_status

RATE_HZ = 1e6


def run() -> Iterator[Result]:
    with (
        tempfile.TemporaryDirectory() as directory,
        running_hub() as hub,
        sending(compile_c("sender", Path(directory)), 60, 61, RATE_HZ) as (port, _),
    ):
        hub.add_source(f"127.0.0.1:{port}")
        wait_for(lambda: hub.signals() and hub.extent("Probe"))
        (pid,) = (each.pid for each in read_status(hub.instance).processes if each.role == "ingest")
        os.kill(pid, signal.SIGKILL)
        (gap,) = wait_for(lambda: [each for each in hub.envelope("Probe").gaps if each.cause == "outage"])
    seconds = (gap.stop_ns - gap.start_ns) / 1e9
    yield Result("Seconds without samples after kill -9 of an ingest", seconds, "one kill", at_most=5)
