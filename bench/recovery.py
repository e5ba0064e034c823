"""How long a source goes unheard when its ingest is killed."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator

import pipeline
from bench.hub import running_hub, wait_for
from bench.result import Result
from pipeline.control.status import read_status


def run() -> Iterator[Result]:
    with running_hub() as hub, pipeline.Streamer([pipeline.Signal("v", "int16")], port=0) as streamer:

        def outages() -> list[pipeline.Gap]:
            return [gap for gap in hub.read("v").gaps if gap.cause == "outage"]

        hub.add_source(f"127.0.0.1:{streamer.port}")
        wait_for(lambda: streamer.send({"v": 0}) or (hub.signals() and hub.extent("v")))
        (pid,) = (each.pid for each in read_status(hub.instance).processes if each.role == "ingest")
        os.kill(pid, signal.SIGKILL)
        (gap,) = wait_for(lambda: streamer.send({"v": 0}) or outages())
    seconds = (gap.stop_ns - gap.start_ns) / 1e9
    yield Result("Seconds without samples after kill -9 of an ingest", seconds, "one kill", at_most=5)
