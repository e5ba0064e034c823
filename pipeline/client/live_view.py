"""What a view of signals needs beside their envelopes: where it ends, and a few samples by count."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from pipeline.client.hub import Hub
from pipeline.protocol.results import Run, Trace, has_expired_within, join_runs, joined_values

SECOND_NS = 10**9
ON_TIME_NS = 2 * SECOND_NS
"""A signal whose newest sample is this near the present is running in real time."""
DELIVERY_LAG_NS = 50_000_000
"""Sources deliver in bursts, so their newest samples differ by about this much."""
MAX_RUNS = 8
"""Each run in view costs queries of its own. Where more overlap, lines end at the last samples in view."""


def live_edge_ns(newest_ns: Sequence[int], span_ns: int, now_ns: int) -> int:
    """Where a live view ends, given each signal's newest sample.

    It follows the samples rather than the clock, so a shot stays on screen after its producer stops.
    """
    # A replay that runs ahead of the clock must not push the real-time sources out of view.
    leaders_ns = [time_ns for time_ns in newest_ns if abs(time_ns - now_ns) <= ON_TIME_NS] or newest_ns
    edge_ns = max(leaders_ns)
    if span_ns > SECOND_NS:
        return edge_ns
    # A short view would otherwise hold only the source that delivered last.
    return min(time_ns for time_ns in leaders_ns if edge_ns - time_ns <= DELIVERY_LAG_NS)


class Span(Protocol):
    """Any range of time."""

    @property
    def start_ns(self) -> int: ...

    @property
    def stop_ns(self) -> int: ...


def with_neighbours(
    hub: Hub, key: str, trace: Trace, interval: Span, runs: Sequence[Run], pixel_ns: int
) -> Trace:
    """Adds the sample on either side of a view. Without those, a slow signal would vanish from a short one.

    `trace` has every sample in view, and `runs` are all those of the signal.
    """
    in_view = [run for run in runs if run.meets(interval.start_ns, interval.stop_ns)]
    if not 0 < len(in_view) <= MAX_RUNS:
        return trace
    found = []
    for run in in_view:
        own_key = key + run.suffix
        is_alone = len(in_view) == 1 and not trace.seams
        own = trace if is_alone else hub.read(own_key, interval.start_ns, interval.stop_ns)
        found.append((run, _extended(hub, own_key, own, interval, run, pixel_ns)))
    return join_runs(found)


def _extended(hub: Hub, key: str, trace: Trace, interval: Span, extent: Span, pixel_ns: int) -> Trace:
    times_ns, values = trace.time_ns, trace.values
    for side, edge_ns, limit_ns in (
        (-1, interval.start_ns, extent.start_ns),
        (1, interval.stop_ns, extent.stop_ns),
    ):
        is_covered = len(trace) and abs(int(trace.time_ns[0 if side < 0 else -1]) - edge_ns) <= pixel_ns
        is_in_gap = any(gap.start_ns <= edge_ns <= gap.stop_ns for gap in trace.gaps)
        if is_covered or is_in_gap or (limit_ns - edge_ns) * side <= 0:
            continue
        found = _nearest(hub, key, edge_ns + side, limit_ns, from_end=side < 0)
        if found:
            times_ns = np.concatenate((times_ns, found.time_ns)[::side])
            values = joined_values((values, found.values)[::side])
    return replace(trace, time_ns=times_ns, values=values)


def _nearest(hub: Hub, key: str, from_ns: int, limit_ns: int, *, from_end: bool) -> Trace | None:
    """The first sample on the way from one time to another, unless it is no longer raw."""
    found = (
        hub.read_last(key, limit_ns, from_ns, 1) if from_end else hub.read_first(key, from_ns, limit_ns, 1)
    )
    if not found or has_expired_within(found, *sorted((from_ns, int(found.time_ns[0])))):
        return None
    return Trace(found.time_ns, found.values)


def last_samples(hub: Hub, key: str, run: Run, stop_ns: int, count: int) -> Trace | None:
    """The last `count` samples of a run up to a time. None if there are fewer, or any of them has expired."""
    trace = hub.read_last(key + run.suffix, run.start_ns, stop_ns, count)
    if len(trace) < count or has_expired_within(trace, int(trace.time_ns[0]), stop_ns + 1):
        return None
    return trace


def run_at(runs: Sequence[Run], time_ns: int) -> Run | None:
    """The newest run that reaches over a time or, if none does, the newest that has begun by then."""
    begun = [run for run in runs if run.start_ns <= time_ns]
    return next((run for run in reversed(begun) if run.stop_ns >= time_ns), begun[-1] if begun else None)
