"""A producer whose samples count up from 0, so that a missing one shows."""

import threading
import time
from typing import Self

import numpy as np

from pipeline import Signal, Streamer

SAMPLES_PER_UPDATE = 1000


class CountingProducer:
    """Streams `Count`, a uint32, in real time from its first client's arrival."""

    def __init__(self, rate_hz: float = 100e3) -> None:
        count = Signal(
            "Count", "uint32", SAMPLES_PER_UPDATE, time_mode="first", rate_hz=rate_hz, time_signal="Time"
        )
        self._streamer = Streamer([Signal("Time", "uint64"), count], port=0)
        self._period_ns = round(SAMPLES_PER_UPDATE * 1e9 / rate_hz)
        self._stopping = threading.Event()
        self._sender = threading.Thread(target=self._send)
        self.addr = f"127.0.0.1:{self._streamer.port}"
        self.sent_samples = 0

    def __enter__(self) -> Self:
        self._sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._sender.join()
        self._streamer.close()

    def _send(self) -> None:
        while not self._streamer.clients:
            if self._stopping.wait(0.01):
                return
        first_ns = time.monotonic_ns()
        while not self._stopping.wait((first_ns + self._period_ns - time.monotonic_ns()) / 1e9):
            values = {"Time": first_ns, "Count": self.sent_samples + np.arange(SAMPLES_PER_UPDATE)}
            first_ns += self._period_ns
            self._streamer.send(values, time_ns=first_ns)
            self.sent_samples += SAMPLES_PER_UPDATE
