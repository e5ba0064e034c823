"""The bytes that the browser page is sent, when its source is ten times as fast."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import numpy as np

from bench.browser import Page
from bench.hub import running_hub, wait_for
from bench.result import Result
from pipeline import Signal, Streamer
from pipeline.client.local import LocalHub

RATES_HZ = 10e6, 1e6
PERIOD_NS = 2_000_000
SPAN_NS = 10**10
"""Of a first visit's view."""
ROUNDS, MEASURED_S = 3, 3.0


def run() -> Iterator[Result]:
    with running_hub() as hub:
        fast, slow = (_bytes_per_s(hub, rate_hz) for rate_hz in RATES_HZ)
    detail = f"{median(fast) / 1e3:.0f} against {median(slow) / 1e3:.0f} kB/s"
    ratios = (one / other for one, other in zip(fast, slow, strict=True))
    title = "Bytes a second to a page, with a source at 10 MS/s / at 1 MS/s"
    yield Result.of_rounds(title, ratios, detail, at_least=1 / 1.2, at_most=1.2)


def _bytes_per_s(hub: LocalHub, rate_hz: float) -> list[float]:
    with _noise(hub, rate_hz), Page(hub.state.settings.port) as page:
        first_ns = wait_for(page.drawn_until_ns)
        time.sleep(SPAN_NS / 1e9)
        wait_for(lambda: page.drawn_until_ns() - first_ns > SPAN_NS)
        readings = []
        for _ in range(ROUNDS + 1):
            readings.append(page.read("[receivedBytes, performance.now() / 1000]"))
            time.sleep(MEASURED_S)
        if errors := page.take_errors():
            raise SystemExit(errors[0])
    return [size_bytes / length_s for size_bytes, length_s in np.diff(readings, axis=0).tolist()]


@contextmanager
def _noise(hub: LocalHub, rate_hz: float) -> Iterator[None]:
    samples = round(rate_hz * PERIOD_NS / 1e9)
    probe = Signal("Probe", "int16", samples, time_mode="first", rate_hz=rate_hz, time_signal="Time")
    rows = np.random.default_rng(0).integers(-9999, 9999, (99, samples), "i2")
    stopping = threading.Event()

    def stream() -> None:
        start_ns = time.monotonic_ns()
        for first_ns, row in zip(itertools.count(0, PERIOD_NS), itertools.cycle(rows)):
            if stopping.wait(max(start_ns + first_ns - time.monotonic_ns(), 0) / 1e9):
                return
            streamer.send({"Time": first_ns, "Probe": row}, time_ns=first_ns + PERIOD_NS)

    with Streamer([Signal("Time", "uint64", unit="ns"), probe], port=0) as streamer:
        source = hub.add_source(f"127.0.0.1:{streamer.port}")
        thread = threading.Thread(target=stream)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            hub.remove_source(source)
