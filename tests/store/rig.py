"""Writes a segment as an ingest does, but from arrays and on a simulated clock."""

import numpy as np

from pipeline.native.records import new
from pipeline.store.catalog import GroupPlan, StoredSignal
from pipeline.store.kernels.append import Samples, write_samples
from pipeline.store.kernels.breakpoints import BEND, EPOCH, OVERLAPPING_EPOCH
from pipeline.store.kernels.signal_group import LOSS, PAUSE, RESTART
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.reader import StoreReader
from pipeline.store.retention import Retention
from pipeline.store.writer import StoreWriter

MIB = 2**20
BUDGET_BYTES = 256 * MIB
START_NS = 1_800_000_000_000_000_001
"""A Unix time that float64 cannot hold."""
EVERYTHING = (-(2**62), 2**62)
STEP_NS = 1000
CAUSES = {"pause": PAUSE, "loss": LOSS, "restart": RESTART}


def group_plan(types, *, elements=1, by_rows=False, quantised=None):
    """`types` is by signal name."""
    signals, offset_bytes = [], 0
    for name, stored_type in types.items():
        signals.append(StoredSignal(name, stored_type, offset_bytes, quantised=quantised))
        offset_bytes += elements * np.dtype(stored_type).itemsize
    return GroupPlan(0, elements, by_rows, tuple(signals))


class Rig:
    """One signal group at a time. `next_ns` is the stream time of the next sample."""

    def __init__(self, name, allowance_bytes=64 * MIB, window_s=600.0, *, start_ns=START_NS, **retention):
        self.name = name
        self.writer = StoreWriter(name, BUDGET_BYTES, Retention(allowance_bytes, window_s, **retention))
        self.reader = StoreReader(name)
        self.next_ns = 10**9
        self._breakpoint = self.next_ns, start_ns, 0.0
        self._samples = new(Samples)
        self._is_open = True

    def signal_reader(self, name="v", element=None):
        return SignalReader(self.reader, name, element)

    def wall(self, stream_ns):
        from_stream_ns, from_wall_ns, slope = self._breakpoint
        since_ns = stream_ns - from_stream_ns
        return from_wall_ns + since_ns + np.floor(since_ns * slope).astype(np.int64)

    def configure(self, plan):
        self.plan = plan
        self.rings = self.writer.open_generation((plan,), b"")
        self.add_breakpoint(EPOCH, slope=self._breakpoint[2])
        return self

    def add_breakpoint(self, kind, jump_ns=0, slope=0.0):
        self._breakpoint = self.next_ns, int(self.wall(self.next_ns)) + jump_ns, slope
        self.rings.add_breakpoint(0, *self._breakpoint, kind, 0)

    def bend(self, slope):
        self.add_breakpoint(BEND, slope=slope)

    def restart(self, jump_ns):
        """Open an epoch that starts this much later in wall time than the last would have gone on."""
        self.add_breakpoint(OVERLAPPING_EPOCH if jump_ns < 0 else EPOCH, jump_ns)
        self.skip(0, "restart")

    def skip(self, duration_ns, cause="loss", lost_updates=0):
        self.next_ns += duration_ns
        self.rings.writers["gap_cause"] = CAUSES[cause]
        self.rings.writers["gap_lost_updates"] = lost_updates

    def append(self, values, step_ns=STEP_NS, offsets_ns=None):
        """Write whole cycles, without committing them, and return their wall times.

        `values` is by name, or one array for all. With `offsets_ns` from `next_ns`, each has a stamp.
        """
        columns = [
            np.asarray(values[signal.name] if isinstance(values, dict) else values, signal.stored_type)
            for signal in self.plan.signals
        ]
        count, samples = len(columns[0]), self._samples
        is_even = offsets_ns is None
        stream_ns = self.next_ns + np.asarray(
            np.arange(count) * step_ns + 0.5 if is_even else offsets_ns, "i8"
        )
        data = np.rec.fromarrays(columns) if self.plan.by_rows else np.hstack([c.view("u1") for c in columns])
        updates = count if self.plan.by_rows else 1
        samples.count, samples.step_ns, samples.data_bytes = count // updates, step_ns, data.nbytes // updates
        samples.cycles = samples.count // self.plan.elements
        writer, data_address, stamps_address = self.rings.writers[0], data.ctypes.data, stream_ns.ctypes.data
        for update in range(updates):
            samples.data_address = data_address + update * data.itemsize
            samples.first_ns = stream_ns[update]
            samples.stamps_address = 0 if is_even else stamps_address + 8 * update
            write_samples(writer, samples)
        self.next_ns = int(stream_ns[-1]) + round(step_ns)
        return self.wall(stream_ns)

    def write(self, values, step_ns=STEP_NS, offsets_ns=None):
        times_ns = self.append(values, step_ns, offsets_ns)
        self.rings.commit()
        self.maintain()
        return times_ns

    def maintain(self, idle_s=0.0):
        """Waits for the chunks ordered, so that no test depends on when a thread runs."""
        self.next_ns += round(idle_s * 1e9)
        self.writer.maintain(self.next_ns / 1e9)
        self.writer.supply.collect(wait=True)

    @property
    def used_bytes(self):
        """Once the supply's thread has done all that it was asked to."""
        self.writer.supply.collect(wait=True)
        self.writer.supply._thread.submit(int).result()
        return self.writer.used_bytes

    def close(self):
        if self._is_open:
            self._is_open = False
            self.writer.close()


class Ramp(Rig):
    """Signal `v` counts up at 1 MS/s, so a sample's value gives its time."""

    def __init__(self, name, *arguments, first=0, **options):
        super().__init__(name, *arguments, start_ns=time_of(first), **options)
        self.count = first
        self.configure(group_plan({"v": "i4"}))

    def run(self, samples, update_samples=50_000):
        for left in range(samples, 0, -update_samples):
            size = min(left, update_samples)
            self.write(np.arange(self.count, self.count + size, dtype="i4"))
            self.count += size
        return self

    def lose(self, samples):
        self.skip(samples * STEP_NS, "loss", 1)
        self.count += samples


def time_of(index):
    """Of a Ramp's sample."""
    return START_NS + index * STEP_NS


def assert_ramp(trace, first, end):
    """Every sample of a Ramp from `first` up to `end`, and no other."""
    assert (len(trace), trace.resolution_ns) == (end - first, 0)
    assert np.array_equal(trace.values, np.arange(first, end))
    assert np.array_equal(trace.time_ns, time_of(np.arange(first, end)))
