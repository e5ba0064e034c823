"""A Streamer that a test steps through its updates."""

import time

import numpy as np

from pipeline import Signal, Streamer
from tests.support.waiting import wait_until

PERIOD_NS = 1_000_000


def burst(dtype, samples=1000, rate_hz=1e6, **options):
    """Signal `v`, with its time signal."""
    timing = {"time_mode": "first", "rate_hz": rate_hz, "time_signal": "Time"}
    return [Signal("Time", "uint64", unit="ns"), Signal("v", dtype, samples, **timing, **options)]


def held(client, key, count):
    """Every sample of a signal, once there are this many."""
    wait_until(lambda: client.measure(key).count >= count)
    trace = client.read(key)
    assert len(trace) == count
    return trace


class Producer(Streamer):
    def __init__(self, signals, *, lost=(), period_ns=PERIOD_NS, start_ns=0, **options):
        """The updates whose numbers are in `lost` never leave."""
        super().__init__(signals, port=0, **options)
        self._names, self._lost, self._period_ns = {signal.name for signal in signals}, lost, period_ns
        self.updates, self.start_ns = 0, start_ns

    def join(self, client, label, clock="fixed"):
        # A fixed clock, so that steps of time come back exactly.
        self.source_id = client.add_source(f"127.0.0.1:{self.port}", label, clock=clock)
        self.wait_for_client(30)  # The history may list its signals before the hub has connected.
        wait_until(lambda: self._names == {s.name for s in client.signals() if s.source_id == self.source_id})

    def play(self, cycles):
        """One update for each dict of values, no faster than real time. `Time` is filled in."""
        start_ns = time.monotonic_ns()
        for number, values in enumerate(cycles):
            time.sleep(max(start_ns + number * self._period_ns - time.monotonic_ns(), 0) / 1e9)
            first_ns = self.start_ns + self.updates * self._period_ns
            timing = {"Time": first_ns} if "Time" in self._names else {}
            self.send(timing | values, time_ns=first_ns + self._period_ns)
            self.updates += 1

    def play_ramp(self, updates, samples=1000):
        """Each value of `v` is its own index."""
        self.play({"v": self.updates * samples + np.arange(samples)} for _ in range(updates))

    def _publish(self, datagrams):
        if self.updates not in self._lost:
            super()._publish(datagrams)


class Repeater(Producer):
    """Its runs all have the same Unix times, from `start_ns` on. An update is 100 samples, or 1 ms."""

    def __init__(self):
        start_ns = (time.time_ns() // 10**9 - 3600) * 10**9
        super().__init__(burst("int32", samples=100, rate_hz=1e5), start_ns=start_ns)

    def join(self, client, label):
        super().join(client, label, clock="utc")
        self._client, self.key = client, f"{self.source_id}:v"

    def run(self, values, first_ms=0):
        """Returns once the hub has them."""
        count = self._client.measure(self.key).count + len(values)
        for number, update in enumerate(np.reshape(values, (-1, 100)), first_ms):
            first_ns = self.start_ns + number * PERIOD_NS
            self.send({"Time": first_ns, "v": update}, time_ns=first_ns + PERIOD_NS)
            time.sleep(PERIOD_NS / 1e9)
        wait_until(lambda: self._client.measure(self.key).count == count)
