"""The samples just out of view. Without them, a slow signal would vanish from a short view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pipeline.protocol.results import Run, Trace, join_runs, joined_values

if TYPE_CHECKING:
    from pipeline.client.hub import Hub

NEIGHBOUR_POINTS = 64
NEIGHBOUR_QUERIES = 12
"""Enough to widen the search from the shortest view to the longest, and narrow it again."""
MAX_RUNS = 8
"""Each run in view costs queries of its own. Where more overlap, lines end at the last samples in view."""


class Span(Protocol):
    @property
    def start_ns(self) -> int: ...

    @property
    def stop_ns(self) -> int: ...


def with_neighbours(
    hub: Hub, key: str, trace: Trace, interval: Span, runs: Sequence[Run], pixel_ns: int
) -> Trace:
    """`trace` has every sample in view, and `runs` are all those of the signal."""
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


def last_before(hub: Hub, key: str, start_ns: int, stop_ns: int) -> Trace | None:
    """The value that a slow signal has throughout a range in which it has no sample."""
    extent = hub.extent(key)
    if extent is None or extent[0] >= start_ns:
        return None
    from_ns = min(start_ns - 1, extent[1])
    return _nearest(hub, key, from_ns, -1, stop_ns - start_ns + 1, from_ns - extent[0])


def _extended(hub: Hub, key: str, trace: Trace, interval: Span, extent: Span, pixel_ns: int) -> Trace:
    times_ns, values = trace.time_ns, trace.values
    reach_ns = 2 * (interval.stop_ns - interval.start_ns) // max(len(trace) - 1, 1) + 1
    for side, edge_ns, limit_ns in (
        (-1, interval.start_ns, extent.start_ns),
        (1, interval.stop_ns, extent.stop_ns),
    ):
        is_covered = len(trace) and abs(int(trace.time_ns[0 if side < 0 else -1]) - edge_ns) <= pixel_ns
        is_in_gap = any(gap.start_ns <= edge_ns <= gap.stop_ns for gap in trace.gaps)
        if is_covered or is_in_gap or (limit_ns - edge_ns) * side <= 0:
            continue
        if found := _nearest(hub, key, edge_ns + side, side, reach_ns, abs(limit_ns - edge_ns)):
            times_ns = np.concatenate((times_ns, found.time_ns)[::side])
            values = joined_values((values, found.values)[::side])
    return replace(trace, time_ns=times_ns, values=values)


def _nearest(hub: Hub, key: str, from_ns: int, side: int, reach_ns: int, most_ns: int) -> Trace | None:
    """The first raw sample from `from_ns` on, towards the past (side -1) or the future (1)."""
    nearest = slice(-1, None) if side < 0 else slice(1)
    for _ in range(NEIGHBOUR_QUERIES):
        start_ns, stop_ns = sorted((from_ns, from_ns + side * reach_ns))
        found = hub.envelope(key, start_ns, stop_ns, NEIGHBOUR_POINTS)
        if not found.resolution_ns and len(found):
            return Trace(found.time_ns[nearest], found.values[nearest])
        if len(found) and (closer_ns := abs(int(found.time_ns[nearest][0]) - from_ns)) < reach_ns:
            reach_ns = closer_ns
        elif found.resolution_ns or reach_ns >= most_ns:
            return None
        else:
            reach_ns *= NEIGHBOUR_POINTS // 2
    return None
