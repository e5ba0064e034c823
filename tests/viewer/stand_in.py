"""A Hub over arrays, for tests that count its queries, break them, or need only something to point at."""

from dataclasses import dataclass

import numpy as np

from pipeline.client.hub import DEFAULT_ENVELOPE_POINTS, EARLIEST_NS, LATEST_NS, SignalInfo, SourceInfo
from pipeline.errors import UnknownSignalError
from pipeline.store.envelope import column_width_ns, extreme_places
from pipeline.store.results import Trace

T0_NS = 1_700_000_000 * 10**9


def trace_of(values, step_ns, dtype=None, **fields) -> Trace:
    values = np.asarray(values, dtype)
    return Trace(T0_NS + step_ns * np.arange(len(values)), values, **fields)


@dataclass
class StandInHub:
    """Has only the methods of Hub that the viewer may call."""

    traces: dict[str, Trace]
    """By `source:signal`."""
    unit: str = "V"
    envelopes: int = 0
    kept_s: float = 0.0

    def sources(self):
        ids = dict.fromkeys(key.partition(":")[0] for key in list(self.traces))
        return [SourceInfo(id, id, "127.0.0.1:1", "connected", 0, 0, {}) for id in ids]

    def signals(self):
        parts = [(*key.split(":", 1), trace.values.dtype) for key, trace in list(self.traces.items())]
        return [
            SignalInfo(id, id, name, self.unit, dtype, (), 0, name == "Time") for id, name, dtype in parts
        ]

    def keep(self, seconds):
        self.kept_s = seconds

    def extent(self, key):
        times_ns = self.read(key).time_ns
        return (int(times_ns[0]), int(times_ns[-1])) if len(times_ns) else None

    def read(self, key, start_ns=EARLIEST_NS, stop_ns=LATEST_NS):
        if (trace := self.traces.get(key)) is None:
            raise UnknownSignalError(f"there is no signal {key!r}")
        part = slice(*np.searchsorted(trace.time_ns, (start_ns, stop_ns + 1)))
        gaps = tuple(gap for gap in trace.gaps if gap.start_ns <= stop_ns and gap.stop_ns >= start_ns)
        return Trace(trace.time_ns[part], trace.values[part], gaps)

    def envelope(self, key, start_ns=EARLIEST_NS, stop_ns=LATEST_NS, points=DEFAULT_ENVELOPE_POINTS):
        self.envelopes += 1
        raw = self.read(key, start_ns, stop_ns)
        if len(raw) <= points:
            return raw
        width_ns = column_width_ns(int(raw.time_ns[-1] - raw.time_ns[0]), points // 2)
        places = extreme_places(raw.time_ns, raw.values, width_ns)
        invalid_ns = raw.time_ns[~np.isfinite(raw.values)]
        return Trace(
            raw.time_ns[places], raw.values[places], raw.gaps, width_ns, np.c_[invalid_ns, invalid_ns]
        )
