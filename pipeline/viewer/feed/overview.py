"""The queries behind the history bar."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.client.hub import Hub
from pipeline.viewer.model.history import Overview
from pipeline.viewer.model.timeline import Interval

OVERVIEW_POINTS = 2400


def whole_extent(hub: Hub, keys: Sequence[str]) -> Interval | None:
    found = [extent for extent in hub.extents(keys).values() if extent] if keys else []
    return Interval(min(each[0] for each in found), max(each[1] for each in found)) if found else None


def read_overview(hub: Hub, keys: Sequence[str], key: str) -> Overview | None:
    """The extent is that of `keys`, and the outline that of `key`."""
    if (extent := whole_extent(hub, keys)) is None:
        return None
    extent = Interval(extent.start_ns, max(extent.stop_ns, extent.start_ns + 1))
    traces = hub.envelopes([key], extent.start_ns, extent.stop_ns, OVERVIEW_POINTS) if key else {}
    spans = hub.coverage(key, max_gaps=0).summarised if key in traces else ()
    return Overview(
        extent, tuple(Interval(span.start_ns, span.stop_ns) for span in spans), key, traces.get(key)
    )
