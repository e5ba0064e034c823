"""A source like a real one, and an oracle that knows every sample that it has sent.

Each value is its own index in the signal, and the stamps are Unix times, so any sample can be checked.
"""

import threading
import time
from typing import NamedTuple

import numpy as np

from pipeline import Signal, Streamer

CYCLE_NS = 10_000_000
ELEMENTS = {"Mirnov": 1000, "Te": 200, "Ip": 1, "Coil": 1}
"""A fast array, a vector and slow scalars, which therefore reach back very different lengths."""
KEYS = (*ELEMENTS, "Te[3]", "Te[199]")
EVENTS, CHANCES = ("none", "lost", "missed", "restart"), (0.95, 0.035, 0.01, 0.005)


class Sent(NamedTuple):
    time_ns: np.ndarray
    values: np.ndarray


def _signals():
    def signal(name, count):
        rate = {"rate_hz": count * 1e9 / CYCLE_NS} if count > 1 else {}
        return Signal(name, "int64", count, time_mode="first", time_signal="Time", **rate)

    return [Signal("Time", "uint64", unit="ns"), *(signal(*each) for each in ELEMENTS.items())]


class Plant(Streamer):
    """It plays in real time, on a thread. Its updates are lost, its cycles missed, and it restarts."""

    def __init__(self, seed):
        super().__init__(_signals(), port=0, datagram_bytes=60_000)
        self._rng, self._is_losing = np.random.default_rng(seed), False
        self._stopping, self._thread = threading.Event(), threading.Thread(target=self._play, args=(0,))
        self.cycles = []
        """The numbers of those that have left."""

    def start(self):
        self.start_ns = time.time_ns() // CYCLE_NS * CYCLE_NS
        self._thread.start()

    def stop(self):
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def resume(self):
        """After `stop`. The cycles since then are missed."""
        cycle = (time.time_ns() - self.start_ns) // CYCLE_NS + 10
        self._stopping.clear()
        self._thread = threading.Thread(target=self._play, args=(cycle,))
        self._thread.start()

    def sent(self, key, start_ns, stop_ns):
        name, _, element = key.removesuffix("]").partition("[")
        count, cycles = ELEMENTS[name], np.array(self.cycles)
        first, last = ((each - self.start_ns) // CYCLE_NS for each in (start_ns, stop_ns))
        cycles = cycles[(cycles >= first) & (cycles <= last)]
        values = (cycles[:, None] * count + ([int(element)] if element else np.arange(count))).ravel()
        time_ns = self.start_ns + values * (CYCLE_NS // count)
        is_within = (time_ns >= start_ns) & (time_ns <= stop_ns)
        return Sent(time_ns[is_within], values[is_within])

    def _play(self, cycle):
        clean_until = cycle + 100  # A hub learns a source's period from its first cycles.
        while not self._stopping.wait(max(self.start_ns + (cycle + 1) * CYCLE_NS - time.time_ns(), 0) / 1e9):
            event = self._rng.choice(EVENTS, p=CHANCES) if cycle > clean_until else "none"
            if event == "missed":
                cycle += int(self._rng.integers(1, 6))
            elif event == "restart":
                cycle, self._update_count = cycle + int(self._rng.integers(20, 40)), 0
                clean_until = cycle + 8  # A restart is known by several updates that agree.
            else:
                self._send(cycle, is_lost=event == "lost")
                cycle += 1

    def _send(self, cycle, *, is_lost=False):
        time_ns, self._is_losing = self.start_ns + cycle * CYCLE_NS, is_lost
        values = {name: (cycle * count + np.arange(count)).squeeze() for name, count in ELEMENTS.items()}
        self.send({"Time": time_ns, **values}, time_ns=time_ns)
        if not is_lost:
            self.cycles.append(cycle)

    def _publish(self, datagrams):
        if not self._is_losing:
            super()._publish(datagrams)
