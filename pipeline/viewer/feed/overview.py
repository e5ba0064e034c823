"""The queries behind the history bar."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from pipeline.bus.recorder import HistoryStatus
from pipeline.client.viewing import ViewingHub
from pipeline.viewer.model.history import Overview
from pipeline.viewer.model.timeline import Interval

OVERVIEW_POINTS = 2400
RAW_SEARCH_STEPS = 4096
"""The end of a file's raw samples is found to one such part of it, which is under a pixel."""


def whole_extent(hub: ViewingHub, keys: Sequence[str]) -> Interval | None:
    found = [extent for extent in hub.extents(keys).values() if extent] if keys else []
    return Interval(min(each[0] for each in found), max(each[1] for each in found)) if found else None


def read_overview(
    hub: ViewingHub, keys: Sequence[str], key: str, history: HistoryStatus | None, *, is_history_file: bool
) -> Overview | None:
    """The extent is that of `keys`, and the outline that of `key`."""
    if (extent := whole_extent(hub, keys)) is None:
        return None
    extent = Interval(extent.start_ns, max(extent.stop_ns, extent.start_ns + 1))
    raw_start_ns = extent.start_ns
    if history and history.oldest_ns is not None and history.oldest_raw_ns != history.oldest_ns:
        raw_start_ns = history.oldest_raw_ns or extent.stop_ns
    elif is_history_file and key:
        raw_start_ns = _raw_start_ns(hub, key, extent)
    traces = hub.envelopes([key], extent.start_ns, extent.stop_ns, OVERVIEW_POINTS) if key else {}
    return Overview(extent, raw_start_ns, key, traces.get(key))


def _raw_start_ns(hub: ViewingHub, key: str, extent: Interval) -> int:
    from pipeline.client.archived import ArchiveHub

    assert isinstance(hub, ArchiveHub)
    history = hub.history(key)

    def has_raw_by(step: int) -> bool:
        return history.count(extent.start_ns, extent.time_at((step + 1) / RAW_SEARCH_STEPS)) > 0

    found_ns = extent.time_at(bisect_left(range(RAW_SEARCH_STEPS), True, key=has_raw_by) / RAW_SEARCH_STEPS)
    # A signal that merely began late has lost nothing.
    return found_ns if found_ns > (history.extent() or (found_ns,))[0] else extent.start_ns
