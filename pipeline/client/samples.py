"""Fetch a bounded number of raw samples."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from pipeline.client.hub import Hub
from pipeline.protocol.results import Measurement, Run, Trace, extent_of_runs, join_runs

MAX_SEARCH_STEPS = 48
"""An even signal needs one. This many find a pulse of a millisecond in an hour's silence."""


class Newest(NamedTuple):
    trace: Trace
    measured: Measurement
    """Of the whole range."""
    has_expired: bool
    """Whether the trace would have been longer, had raw samples not expired."""


def newest_samples(hub: Hub, key: str, start_ns: int, stop_ns: int, most_samples: int) -> Newest:
    """Those that came last: of the newest run in the range, and if it has too few, of those before it."""
    runs, (start_ns, stop_ns) = _pinned(hub, key, start_ns, stop_ns)
    whole = hub.measure(key, start_ns, stop_ns)
    if len(runs) < 2 or whole.count <= most_samples:
        return _newest(hub, key, start_ns, stop_ns, whole, most_samples)
    found, has_expired = list[tuple[Run, Trace]](), False
    for run in reversed(runs):
        asked = key + run.suffix, start_ns, min(stop_ns, run.stop_ns)
        newest = _newest(hub, *asked, hub.measure(*asked), most_samples)
        found.insert(0, (run, newest.trace))
        has_expired |= newest.has_expired
        most_samples -= len(newest.trace)
        if not most_samples:
            break
    return Newest(join_runs(found), whole, has_expired)


def _pinned(hub: Hub, key: str, start_ns: int, stop_ns: int) -> tuple[list[Run], tuple[int, int]]:
    """The runs in a range, and as much of it as they reach: each query is then about the same samples."""
    runs = hub.runs(key)
    oldest_ns, newest_ns = extent_of_runs(runs) or (start_ns, stop_ns)
    range_ns = max(int(start_ns), oldest_ns), min(int(stop_ns), newest_ns)
    range_ns = range_ns[0], max(range_ns[1], range_ns[0] - 1)  # Empty, where it would be reversed.
    return [run for run in runs if run.meets(*range_ns)], range_ns


def _newest(
    hub: Hub, key: str, start_ns: int, stop_ns: int, measured: Measurement, most_samples: int
) -> Newest:
    trace = hub.read(key, _start_of_newest(hub, key, start_ns, stop_ns, measured, most_samples), stop_ns)
    spare = max(len(trace) - most_samples, 0)
    seams = tuple(seam._replace(samples=max(seam.samples - spare, 0)) for seam in trace.seams)
    trace = replace(trace, time_ns=trace.time_ns[spare:], values=trace.values[spare:], seams=seams)
    has_expired = len(trace) < min(measured.count, most_samples) or bool(measured.resolution_ns and not trace)
    return Newest(trace, measured, has_expired)


def _start_of_newest(hub: Hub, key: str, start_ns: int, stop_ns: int, whole: Measurement, wanted: int) -> int:
    """A time from which the range holds the samples wanted, and not many more."""
    early_ns, early_count, late_ns, late_count = start_ns, whole.count, stop_ns + 1, 0
    for step in range(MAX_SEARCH_STEPS):
        if early_count <= 1.25 * wanted + 2 or late_ns - early_ns < 2:
            break
        # Interpolation suits an even signal, and halving a pulsed one.
        share = 0.5 if step % 2 else (1.02 * wanted + 1 - late_count) / (early_count - late_count)
        tried_ns = late_ns - max(int((late_ns - early_ns) * share), 1)
        if (count := hub.measure(key, tried_ns, stop_ns).count) >= wanted:
            early_ns, early_count = tried_ns, count
        else:
            late_ns, late_count = tried_ns, count
    return early_ns
