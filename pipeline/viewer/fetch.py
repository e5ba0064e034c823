"""The queries behind one frame. They may block, so the window runs them on another thread."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.client.hub import Hub, SourceInfo
from pipeline.errors import PipelineError
from pipeline.store.results import Trace
from pipeline.text import printable
from pipeline.viewer.lanes import Lane, lanes_of
from pipeline.viewer.scale import Scale, auto_scale
from pipeline.viewer.timeline import Interval, Timeline, live_edge_ns

logger = logging.getLogger(__name__)

POINTS_PER_PIXEL = 4.3
"""Over 4, so that each pixel holds a whole column of the envelope. With fewer, noise looks combed."""
LISTING_PERIOD_S = 0.5
LISTING_DUTY = 0.05
"""Listing very many signals takes no more than this share of the time."""
NEIGHBOUR_POINTS = 64
NEIGHBOUR_QUERIES = 12
"""Enough to widen the search from the shortest view to the longest, and narrow it again."""


@dataclass(frozen=True)
class Request:
    keys: tuple[str, ...]
    timeline: Timeline
    width_px: int


@dataclass(frozen=True)
class Reading:
    """One signal over one interval. Raw samples come with the one before and the one after."""

    trace: Trace | None = None
    scale: Scale | None = None
    interval: Interval | None = None
    width_px: int = 0
    extent: Interval | None = None
    error: str = ""


@dataclass(frozen=True)
class Snapshot:
    sources: tuple[SourceInfo, ...] = ()
    lanes: tuple[Lane, ...] = ()
    """The same object until the signals change."""
    readings: Mapping[str, Reading] = field(default_factory=dict)
    edge_ns: int | None = None
    """Where a live view ends."""
    extent: Interval | None = None
    """Of all the signals asked for."""


class Fetcher:
    """Belongs to one thread at a time."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._last = Snapshot()
        self._listing_due_s = self._listing_took_s = 0.0
        self._logged: set[type[Exception]] = set()

    def fetch(self, request: Request) -> Snapshot:
        sources, lanes = self._listing()
        extents: dict[str, Interval] = {}
        readings: dict[str, Reading] = {}
        for key in request.keys:
            try:
                if extent := self._hub.extent(key):
                    extents[key] = Interval(*extent)
                else:
                    readings[key] = Reading()
            except Exception as error:
                readings[key] = self._failure(error)
        edge_ns = whole = None
        if extents:
            newest_ns = [extent.stop_ns for extent in extents.values()]
            edge_ns = live_edge_ns(newest_ns, request.timeline.span_ns, time.time_ns())
            whole = Interval(min(extent.start_ns for extent in extents.values()), max(newest_ns))
            interval = request.timeline.following(edge_ns, request.width_px).interval
            for key, held in extents.items():
                try:
                    readings[key] = self._read(key, held, interval, request.width_px)
                except Exception as error:
                    readings[key] = self._failure(error)
        self._last = Snapshot(sources, lanes, readings, edge_ns, whole)
        return self._last

    def _listing(self) -> tuple[tuple[SourceInfo, ...], tuple[Lane, ...]]:
        started_s = time.monotonic()
        if started_s < self._listing_due_s:
            return self._last.sources, self._last.lanes
        try:
            sources, lanes = tuple(self._hub.sources()), lanes_of(self._hub.signals())
        except Exception as error:
            self._failure(error)
            sources, lanes = self._last.sources, self._last.lanes
        took_s = time.monotonic() - started_s
        # One slow listing is a busy moment, such as the window's first frame, and not a large hub.
        cost_s, self._listing_took_s = min(took_s, self._listing_took_s), took_s
        self._listing_due_s = started_s + max(LISTING_PERIOD_S, cost_s / LISTING_DUTY)
        return sources, self._last.lanes if lanes == self._last.lanes else lanes

    def _read(self, key: str, extent: Interval, interval: Interval, width_px: int) -> Reading:
        last = self._last.readings.get(key, Reading())
        # Not asking again saves the work, and keeps a held picture after the rings have moved on.
        is_same_view = (last.interval, last.width_px) == (interval, width_px)
        if is_same_view and last.extent and (last.extent.stop_ns > interval.stop_ns or last.extent == extent):
            return last
        points = math.ceil(POINTS_PER_PIXEL * width_px)
        trace = self._hub.envelope(key, interval.start_ns, interval.stop_ns, points)
        if not trace.resolution_ns:
            trace = _with_neighbours(self._hub, key, trace, interval, extent, interval.span_ns // width_px)
        return Reading(trace, auto_scale(trace.values, last.scale), interval, width_px, extent)

    def _failure(self, error: Exception) -> Reading:
        """One signal that cannot be read must not take the others off the screen."""
        if not isinstance(error, PipelineError) and type(error) not in self._logged:
            self._logged.add(type(error))
            logger.error("a query failed", exc_info=error)
        return Reading(error=printable(str(error) or type(error).__name__))


def _with_neighbours(
    hub: Hub, key: str, trace: Trace, interval: Interval, extent: Interval, pixel_ns: int
) -> Trace:
    """Without the samples just out of view, a slow signal would vanish from a short view."""
    if extent.stop_ns < interval.start_ns or extent.start_ns > interval.stop_ns:
        return trace
    times_ns, values = trace.time_ns, trace.values
    reach_ns = 2 * interval.span_ns // max(len(trace) - 1, 1) + 1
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
            with np.errstate(invalid="ignore"):  # A signalling NaN, from before a change of type.
                values = np.concatenate((values, found.values)[::side])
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
