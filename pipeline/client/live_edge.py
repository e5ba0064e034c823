"""Where a view that follows the samples ends."""

from __future__ import annotations

from collections.abc import Sequence

SECOND_NS = 10**9
ON_TIME_NS = 2 * SECOND_NS
"""A signal whose newest sample is this near the present is running in real time."""
DELIVERY_LAG_NS = 50_000_000
"""Sources deliver in bursts, so their newest samples differ by about this much."""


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
