"""Signals, states and a hub over arrays, for the tests that need no window."""

from dataclasses import dataclass

import numpy as np
from hypothesis import settings

from pipeline.client.remote.plain import search_by_time
from pipeline.errors import UnknownSignalError
from pipeline.protocol.queries import DEFAULT_ENVELOPE_POINTS, SignalInfo
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS
from pipeline.protocol.recorder import ShotInfo
from pipeline.protocol.results import Measurement, Run, Trace
from pipeline.protocol.triggers import CaptureInfo, TriggerSettings
from pipeline.store.query.envelope import column_width_ns, extreme_places
from pipeline.viewer.model.catalogue import Catalogue
from pipeline.viewer.model.readings import Frame
from pipeline.viewer.model.state import Session, ViewState
from pipeline.viewer.panes.table import KINDS

T0_NS = 1_700_000_000 * 10**9
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def signal(name, unit="V", dtype="f4", source="s1", label="rig", shape=(), **fields):
    return SignalInfo(source, label, name, unit, np.dtype(dtype), shape, 0, name == "Time", **fields)


def shot(number):
    """From 100 ms before its instant to 400 ms after, a little over a minute after the one before."""
    window = {"time_ns": T0_NS + (number - 99) * 61_000_000_007, "pre_ns": 10**8, "post_ns": 4 * 10**8}
    capture = CaptureInfo(number=number, trigger="default", cause="signal", **window)
    return ShotInfo(name=str(number), number=number, capture=capture, settings=TriggerSettings(), path="")


def state_of(*signals, tree=None, calibrations=()):
    """Live, with its newest sample at T0_NS."""
    state = ViewState(Session(tree), KINDS)
    state.adopt_catalogue(Catalogue(signals, calibrations))
    state.adopt_frame(Frame(edge_ns=T0_NS, width_px=1000))
    return state


def trace_of(values, step_ns, dtype=None, **fields) -> Trace:
    values = np.asarray(values, dtype)
    return Trace(T0_NS + step_ns * np.arange(len(values)), values, **fields)


@dataclass
class StandInHub:
    """Has only the methods of Hub that a frame calls."""

    traces: dict[str, Trace]
    """By `source:signal`."""
    queries: int = 0

    def runs_of(self, keys):
        return {key: self.runs(key) for key in keys if key in self.traces}

    def runs(self, key):
        extent = self.extent(key)
        return [Run(*extent)] if extent else []

    def envelopes(self, keys, start_ns, stop_ns, points):
        return {key: self.envelope(key, start_ns, stop_ns, points) for key in keys if key in self.traces}

    def measure(self, key, start_ns, stop_ns):
        return Measurement(len(self.read(key, start_ns, stop_ns)), 0, *[np.nan] * 4)

    def extent(self, key):
        times_ns = self.read(key).time_ns
        return (int(times_ns[0]), int(times_ns[-1])) if len(times_ns) else None

    def read(self, key, start_ns=EARLIEST_NS, stop_ns=LATEST_NS):
        if (trace := self.traces.get(key)) is None:
            raise UnknownSignalError(f"there is no signal {key!r}")
        part = slice(*np.searchsorted(trace.time_ns, (start_ns, stop_ns + 1)))
        gaps = tuple(gap for gap in trace.gaps if gap.start_ns <= stop_ns and gap.stop_ns >= start_ns)
        return Trace(trace.time_ns[part], trace.values[part], gaps)

    def read_first(self, key, start_ns, stop_ns, count):
        return search_by_time(self, key, start_ns, stop_ns, count, from_end=False)

    def read_last(self, key, start_ns, stop_ns, count):
        return search_by_time(self, key, start_ns, stop_ns, count, from_end=True)

    def envelope(self, key, start_ns=EARLIEST_NS, stop_ns=LATEST_NS, points=DEFAULT_ENVELOPE_POINTS):
        self.queries += 1
        raw = self.read(key, start_ns, stop_ns)
        if len(raw) <= points:
            return raw
        width_ns = column_width_ns(int(raw.time_ns[-1] - raw.time_ns[0]), points // 2)
        places = extreme_places(raw.time_ns, raw.values, width_ns)
        invalid_ns = raw.time_ns[~np.isfinite(raw.values)]
        return Trace(
            raw.time_ns[places], raw.values[places], raw.gaps, width_ns, np.c_[invalid_ns, invalid_ns]
        )
