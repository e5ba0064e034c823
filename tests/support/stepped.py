"""A source whose time stands still between steps, so that nothing rolls while a test works a slow screen."""

import time

import numpy as np

from pipeline import Signal
from pipeline.store.query.signal_reader import SignalReader
from tests.client.producer import Producer
from tests.support.waiting import wait_until

SECOND_NS, UPDATE_NS, UPDATE_SAMPLES = 10**9, 10**7, 1000
STEP_UPDATES = 25
PROBES = [f"p{number}" for number in range(8)]
"""Ramps, of 3.2 MB a second together. `slow`, and each element of `shape`, is the update's number."""


class SteppedSource(Producer):
    def __init__(self):
        timing = {"time_mode": "first", "rate_hz": 1e5, "time_signal": "Time"}
        signals = [Signal(name, "int32", UPDATE_SAMPLES, **timing) for name in PROBES]
        signals += [Signal("Time", "uint64", unit="ns"), Signal("slow", "int32"), Signal("shape", "int32", 8)]
        super().__init__(signals, start_ns=time.time_ns() - 3600 * SECOND_NS, datagram_bytes=60_000)

    def join(self, client, label="rig"):
        super().join(client, label, clock="utc")
        self._client = client

    def advance(self, seconds):
        """As fast as the hub's history takes it."""
        for _ in range(round(seconds * SECOND_NS / UPDATE_NS / STEP_UPDATES)):
            for _ in range(STEP_UPDATES):
                first_ns = self.start_ns + self.updates * UPDATE_NS
                probes = dict.fromkeys(PROBES, self.updates * UPDATE_SAMPLES + np.arange(UPDATE_SAMPLES))
                values = {"Time": first_ns, "slow": self.updates, "shape": np.full(8, self.updates)}
                self.send(probes | values, time_ns=first_ns + UPDATE_NS)
                self.updates += 1
            wait_until(lambda: self.updates - 1 in self._client.latest("slow", 0.001).values, poll_s=0.005)
            wait_until(
                lambda: self._written_ns() > self.start_ns + self.updates * UPDATE_NS - 2 * SECOND_NS, 60
            )

    def in_memory(self, name, range_ns):
        """How many samples the rings and their holds have."""
        return SignalReader(self._client.store(self.source_id), name).count(*range_ns)

    def _written_ns(self):
        (disk := self._client.disk(self.source_id)).forget()
        return (SignalReader(None, "p0", disk=disk).extent() or (0, self.start_ns))[1]
