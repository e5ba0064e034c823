"""The search for an edge against numpy, and the time that a capture takes to reach a client."""

from __future__ import annotations

import struct
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from websockets.sync.client import connect

from bench.hub import running_hub, wait_for
from bench.result import Result
from bench.rings import FIRST_NS, NAME, STEP_NS, filled_rings, race
from bench.sender import compile_c, sending
from pipeline.bus.triggers import TriggerSettings
from pipeline.trigger.scanner import BEGINNING, Scanner

SEARCHED_SAMPLES = 50_000_000
"""A second at the ingest benchmark's rate."""
LEVEL = 1000
DELAY_RATE_HZ = 1e6
CAPTURES = 60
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
        ours_s, theirs_s = race(by_summaries, by_numpy)
    detail = f"{ours_s * 1e3:.2f} against {theirs_s * 1e3:.2f} ms"
    return Result(f"An edge in {count / 1e6:g} M quiet int16 / numpy", theirs_s / ours_s, detail, **target)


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
    detail = f"median of {CAPTURES}; {min(delays_ms):.1f} to {max(delays_ms):.1f}"
    return Result("Milliseconds from a window's end to its frame at a client", median(delays_ms), detail)
