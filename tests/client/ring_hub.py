"""A hub's queries on real rings, which a test fills from arrays on a simulated clock."""

import uuid
from pathlib import Path

import numpy as np

from pipeline.errors import UnknownSignalError
from pipeline.protocol.results import StreamRange
from pipeline.store import segment
from pipeline.store.query.signal_reader import SignalReader
from tests.store.rig import EVERYTHING, Rig, group_plan

UPDATE_SAMPLES = 50_000


class RingHub:
    """Each signal has a source of its own. `queries` counts the calls, and `largest_read` their samples."""

    short_samples = 0

    def __init__(self):
        self.rigs, self.queries, self.largest_read = {}, 0, 0

    def add(self, key, values, step_ns=1000, **options):
        """Append to a signal, and return the new samples' times. `options` are those of a new Rig."""
        values = np.asarray(values)
        if key not in self.rigs:
            self.rigs[key] = Rig(f"streamhub-test-{uuid.uuid4().hex}", **options)
            self.rigs[key].configure(group_plan({"v": values.dtype.str[1:]}))
        updates = (values[at : at + UPDATE_SAMPLES] for at in range(0, len(values), UPDATE_SAMPLES))
        return np.concatenate([self.rigs[key].write(update.copy(), step_ns) for update in updates])

    def extent(self, key):
        return self._reader(key).extent()

    def runs(self, key):
        return self._reader(key).runs()

    def read(self, key, start_ns=EVERYTHING[0], stop_ns=EVERYTHING[1]):
        return self._noted(self._reader(key).read(start_ns, stop_ns))

    def read_first(self, key, start_ns, stop_ns, count):
        return self._noted(self._reader(key).first(start_ns, stop_ns, count))

    def read_last(self, key, start_ns, stop_ns, count):
        return self._noted(self._reader(key).last(start_ns, stop_ns, count))

    def envelope(self, key, start_ns, stop_ns, points):
        return self._reader(key).envelope(start_ns, stop_ns, points)

    def measure(self, key, start_ns, stop_ns):
        return self._reader(key).measure(start_ns, stop_ns)

    def coverage(self, key, start_ns, stop_ns, max_gaps):
        return self._reader(key).coverage(start_ns, stop_ns, max_gaps)

    def remove(self, key):
        rig = self.rigs.pop(key)
        rig.close()
        Path(segment.DIRECTORY, rig.name).unlink(missing_ok=True)

    def close(self):
        for key in list(self.rigs):
            self.remove(key)

    def _noted(self, trace):
        self.largest_read = max(self.largest_read, len(trace))
        return trace

    def _reader(self, key):
        self.queries += 1
        key, stream = StreamRange.split_from(key)
        if key not in self.rigs:
            raise UnknownSignalError(f"there is no signal {key!r}")
        return SignalReader(self.rigs[key].reader, "v", stream=stream)
