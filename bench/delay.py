"""From a datagram's sending to its sample's arrival, at a local reader and at a WebSocket client."""

from __future__ import annotations

import itertools
import multiprocessing
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

import numpy as np
from numpy.typing import NDArray
from websockets.sync.client import connect

import pipeline
from bench.hub import running_hub, wait_for
from bench.result import Result
from pipeline.client.local import LocalHub
from pipeline.wire.frames import decode_push

RATE_HZ = 1000
"""A push then carries every sample, and so the one that has waited longest."""
ROUNDS, ROUND_SAMPLES = 5, 3 * RATE_HZ
ALLOWED_MS = 10
"""Beyond one push period."""

Stamps = NDArray[np.float64]


def run() -> Iterator[Result]:
    with running_hub(window_s=1) as hub, _stamping() as port:
        hub.add_source(f"127.0.0.1:{port}")
        wait_for(lambda: hub.signals() and hub.extent("Sent"))
        local_ms = _delays_ms(block.values for block in hub.blocks("Sent", timeout_s=10))
        remote_ms = _delays_ms(_pushed(hub))
        period_ms = 1e3 / hub.state.settings.push_rate_hz
    yield _percentile("a local reader", local_ms, 50)
    yield _percentile("a local reader", local_ms, 99)
    yield _percentile("a WebSocket client", remote_ms, 50)
    yield _percentile("a WebSocket client", remote_ms, 99, at_most=period_ms + ALLOWED_MS)


def _percentile(reader: str, rounds_ms: Stamps, percent: int, **target: float) -> Result:
    each_ms = np.percentile(rounds_ms, percent, axis=1)
    return Result(
        f"Milliseconds from a datagram to {reader}, p{percent}",
        float(np.percentile(rounds_ms, percent)),
        f"{rounds_ms.size:,} datagrams",
        spread=(float(each_ms.min()), float(each_ms.max())),
        **target,
    )


def _delays_ms(arrivals: Iterable[Stamps]) -> Stamps:
    """A row for each round. The first second is left out, since the reader is starting."""
    delays_s: list[float] = []
    for sent_s in arrivals:
        delays_s += (time.monotonic() - sent_s).tolist()
        if len(delays_s) >= (end := RATE_HZ + ROUNDS * ROUND_SAMPLES):
            return 1e3 * np.reshape(delays_s[RATE_HZ:end], (ROUNDS, ROUND_SAMPLES))
    raise SystemExit("the samples stopped coming")


def _pushed(hub: LocalHub) -> Iterator[Stamps]:
    with connect(f"ws://127.0.0.1:{hub.state.settings.port}", proxy=None) as client:
        while True:
            if isinstance(frame := client.recv(10), bytes):
                yield decode_push(frame).signals["Sent"][1]


@contextmanager
def _stamping() -> Iterator[int]:
    """The port of a producer. It is a process of its own, so that it never holds a reader's GIL."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    producer = context.Process(target=_send_stamps, args=(theirs,), daemon=True)
    producer.start()
    try:
        yield ours.recv()
    finally:
        producer.kill()
        producer.join()


def _send_stamps(parent: Connection) -> None:
    with pipeline.Streamer([pipeline.Signal("Sent", "float64")], port=0) as streamer:
        parent.send(streamer.port)
        start_s = time.monotonic()
        for number in itertools.count():
            time.sleep(max(0, start_s + number / RATE_HZ - time.monotonic()))
            streamer.send({"Sent": time.monotonic()})
