"""How long a source goes unheard when its ingest is killed."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator

import pipeline
from bench.hub import running_hub, wait_for
from bench.result import Result
from pipeline.control.status import read_status

KILLS = 3


def run() -> Iterator[Result]:
    with (
        running_hub(window_s=60) as hub,
        pipeline.Streamer([pipeline.Signal("v", "int16")], port=0) as streamer,
    ):

        def outages() -> list[pipeline.Gap]:
            return [gap for gap in hub.read("v").gaps if gap.cause == "outage"]

        hub.add_source(f"127.0.0.1:{streamer.port}")
        wait_for(lambda: streamer.send({"v": 0}) or (hub.signals() and hub.extent("v")))
        for before in range(KILLS):
            (pid,) = (each.pid for each in read_status(hub.instance).processes if each.role == "ingest")
            os.kill(pid, signal.SIGKILL)
            gaps = wait_for(lambda before=before: streamer.send({"v": 0}) or outages()[before:])
            assert len(gaps) == 1
        rounds_s = [(gap.stop_ns - gap.start_ns) / 1e9 for gap in outages()]
    title = "Seconds without samples after `kill -9` of an ingest"
    yield Result.of_rounds(title, rounds_s, f"{len(rounds_s)} kills", at_most=5)
