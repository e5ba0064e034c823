"""Streams for the gateway's tests."""

import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from pipeline import Signal, Streamer
from tests.support.waiting import wait_until
from tests.support.websocket import Event, WebSocketClient


class LossyStreamer(Streamer):
    """Loses the updates that have these numbers."""

    def __init__(self, signals: Iterable[Signal], lost: Container[int] = (), **options: Any) -> None:
        super().__init__(signals, port=0, **options)
        self._lost, self._number = lost, 0

    def _publish(self, datagrams: list[bytes]) -> None:
        if self._number not in self._lost:
            super()._publish(datagrams)
        self._number += 1


@contextmanager
def stream(
    client: WebSocketClient, signals: Iterable[Signal], lost: Container[int] = (), **fields: Any
) -> Iterator[tuple[str, Streamer]]:
    """A source's id and its producer. Its clock is fixed, so that steps of time come back exactly."""
    with LossyStreamer(signals, lost) as streamer:
        yield client.add_source(f"127.0.0.1:{streamer.port}", clock="fixed", **fields), streamer


def play(
    streamer: Streamer, updates: range, period_ns: int, values: Callable[[int], Mapping[str, Any]]
) -> None:
    """In real time. Update k is stamped with the end of period k."""
    start_ns = time.monotonic_ns() - updates.start * period_ns
    for number in updates:
        end_ns = (number + 1) * period_ns
        time.sleep(max(start_ns + end_ns - time.monotonic_ns(), 0) / 1e9)
        streamer.send(values(number), time_ns=end_ns)


def waves(names: Iterable[str], dtype: str, samples: int, rate_hz: float) -> list[Signal]:
    timing = {"time_mode": "first", "rate_hz": rate_hz, "time_signal": "Time"}
    return [Signal("Time", "uint64"), *(Signal(name, dtype, samples, unit="V", **timing) for name in names)]


RAMP = waves(["Ramp"], "int32", 1000, 1e5)


def play_ramp(streamer: Streamer, updates: range) -> None:
    """Each value of RAMP is its own index."""
    play(streamer, updates, 10**7, lambda k: {"Time": k * 10**7, "Ramp": 1000 * k + np.arange(1000)})


def whole_trace(client: WebSocketClient, key: str, count: int) -> Event:
    """Every sample of a signal, once there are this many."""
    trace = wait_until(lambda: len((found := client.trace(key))["v"]) >= count and found)
    assert len(trace["t"]) == len(trace["v"]) == count
    return trace
