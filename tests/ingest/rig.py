"""An ingest's Stream on a private segment, with no socket and a simulated clock."""

import uuid
from dataclasses import replace

from pipeline.ingest.kernels.counters import TOTALS, Counters
from pipeline.ingest.kernels.receive import BATCH_DATAGRAMS
from pipeline.ingest.stream import Stream
from pipeline.ingest.tracker import ClockPolicy
from pipeline.protocol.settings import HubSettings
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.reader import StoreReader
from pipeline.store.retention import Retention
from pipeline.store.writer import StoreWriter
from tests.ingest.packets import MS, S

START_NS = 1_800_000_000 * S
BUDGET_BYTES = 256 * 2**20
ALL_TIME = -(2**62), 2**62


class Rig:
    """Its times count from START_NS, but those of traces are the hub's own.

    `batch_ns` is how long datagrams may gather before the pump takes them.
    """

    def __init__(self, form=None, *, clock="track", batch_ns=4 * MS, full_first=False, raw=None, **limits):
        self.segment_name = f"streamhub-test-{uuid.uuid4().hex}"
        self.writer = StoreWriter(
            self.segment_name, BUDGET_BYTES, Retention(BUDGET_BYTES, 600.0, 10**7, 10**7)
        )
        self.store = StoreReader(self.segment_name)
        self.stream = Stream(self.writer, HubSettings(**limits), 0, full_first=full_first, raw=raw)
        self.stream.timebase.set_policy(
            ClockPolicy(clock_source=clock.store) if isinstance(clock, Rig) else ClockPolicy(clock)
        )
        self.counters = self.stream.counters
        self.batch_ns, self.now_ns = batch_ns, 0
        self._pending, self._last_arrival_ns = 0, 0
        self._run()
        self.stream.take_raw_config()
        if form:
            self.send(form.announcement())

    def close(self):
        self.writer.close()
        (SHARED_MEMORY_DIR / self.segment_name).unlink()

    def allow(self, size_bytes):
        self.writer.retention = replace(self.writer.retention, allowance_bytes=size_bytes)

    def send(self, datagrams, at_ns=0):
        """They arrive at that time, or now if it has passed."""
        self._pass_batches(at_ns)
        owner = self.stream.memory.reader
        for datagram in datagrams:
            self._last_arrival_ns = max(START_NS + self.now_ns, self._last_arrival_ns + 1)
            buffer = owner.buffers[self._pending]
            buffer.data[: len(datagram)] = datagram
            owner.datagrams[self._pending] = buffer.ctypes.data, len(datagram), self._last_arrival_ns
            self._pending += 1
            if self._pending == BATCH_DATAGRAMS:
                self._run()

    def play(self, arrivals):
        """Takes (time, datagrams) pairs in any order."""
        for at_ns, datagrams in sorted(arrivals, key=lambda arrival: arrival[0]):
            self.send(datagrams, at_ns)

    def run_until(self, until_ns):
        self._pass_batches(until_ns)
        self._run()

    def wait(self, duration_ns=400 * MS):
        """By default, for long enough that all which was sent can be read."""
        self.run_until(self.now_ns + duration_ns)

    def signal_reader(self, name="v"):
        return SignalReader(self.store, name)

    def read(self, name="v"):
        return self.signal_reader(name).read(*ALL_TIME)

    def causes(self, name="v"):
        return [gap.cause for gap in self.read(name).gaps]

    @property
    def troubles(self):
        """Each counter that is not zero, the plain totals apart."""
        names = [name for name in Counters.dtype.names if name not in TOTALS or name == "lost_updates"]
        return {name: int(self.counters[name]) for name in names if self.counters[name]}

    def _pass_batches(self, until_ns):
        while True:
            # As the real pump does, it sleeps through a silence unless something is being held back.
            memory = self.stream.memory
            slots = memory.sequence.slots
            is_busy = self._pending or slots.first < slots.end or memory.pump.waiting.is_present
            is_busy = is_busy or memory.pump.raw.is_held
            due_ns = self._ran_ns + self.batch_ns
            if not is_busy:
                due_ns = max(due_ns, self.stream.timebase.due_ns - START_NS)
            if due_ns > until_ns:
                break
            self.now_ns = max(self.now_ns, due_ns)
            self._run()
        self.now_ns = max(self.now_ns, until_ns)

    def _run(self):
        inbox = self.stream.memory.inbox
        inbox.count, inbox.taken = self._pending, 0
        inbox.drained_ns = max(START_NS + self.now_ns, self._last_arrival_ns)
        self.stream.run(0)
        # Simulated time outruns the thread that brings the rings their memory.
        self.writer.supply.collect(wait=True)
        self._pending, self._ran_ns = 0, self.now_ns
