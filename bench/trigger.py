"""The search for an edge against numpy, and the time that a capture takes to reach a client."""

from __future__ import annotations

import struct
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from websockets.sync.client import connect

from bench.hub import running_hub, wait_for
from bench.race import race
from bench.result import Result
from bench.rings import FIRST_NS, NAME, STEP_NS, filled_rings
from bench.sender import compile_c, sending
from pipeline.protocol.triggers import TriggerSettings
from pipeline.trigger.scanner import BEGINNING, Scanner

SEARCHED_SAMPLES = 50_000_000
"""A second at the ingest benchmark's rate."""
LEVEL = 1000
DELAY_RATE_HZ = 1e6
CAPTURES = 30
CAPTURE_FRAME = 2


def run() -> Iterator[Result]:
    yield _search(SEARCHED_SAMPLES, at_least=5)
    yield _search(SEARCHED_SAMPLES // 100)
    yield _delay()


def _search(count: int, **target: float) -> Result:
    values = np.random.default_rng(1).integers(-50, 50, count, np.int16)
    edge = count * 9 // 10
    values[edge] = LEVEL
    settings = TriggerSettings(threshold=LEVEL)

    def by_numpy() -> list[int]:
        is_high = values >= LEVEL
        return list(np.flatnonzero(is_high[1:] > is_high[:-1]) + 1)

    with filled_rings(values) as store:

        def by_summaries() -> list[int]:
            scanner, found = Scanner(store, NAME, None, settings, BEGINNING), []
            while findings := scanner.scan(0):
                found += ((findings.hits_ns - FIRST_NS) // STEP_NS).tolist()
            return found

        assert by_summaries() == by_numpy() == [edge]
        times = race(by_summaries, by_numpy)
    title = f"Speed of finding an edge in {count / 1e6:g} M quiet int16 / numpy's"
    return Result.of_rounds(title, times.speed_ratios, times.detail, **target)


def _delay() -> Result:
    delays_ms: list[float] = []
    with (
        tempfile.TemporaryDirectory() as directory,
        running_hub() as hub,
        sending(compile_c("sender", Path(directory)), 60, 61, DELAY_RATE_HZ) as (port, _),
        connect(f"ws://127.0.0.1:{hub.state.settings.port}", max_size=None, proxy=None) as client,
    ):
        hub.add_source(f"127.0.0.1:{port}")
        wait_for(hub.signals)
        hub.trigger().set("Probe", window_s=0.1, holdoff_s=0.1037).arm()
        while len(delays_ms) < CAPTURES:
            frame, now_s = client.recv(10), time.time()
            if frame[0] == CAPTURE_FRAME and isinstance(frame, bytes):
                time_s, _, post_s = struct.unpack_from("<3d", frame, 1)
                delays_ms.append((now_s - time_s - post_s) * 1e3)
    title = "Milliseconds from a capture's end to its frame at a client"
    return Result.of_rounds(title, delays_ms, f"{CAPTURES} captures")
