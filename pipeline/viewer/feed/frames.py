"""The queries behind one frame. They may block, so the window runs them on another thread."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from pipeline.client.live_edge import live_edge_ns
from pipeline.client.neighbours import with_neighbours
from pipeline.client.viewing import ViewingHub
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.store.results import Trace
from pipeline.text import printable
from pipeline.viewer.feed.bits import bit_envelope
from pipeline.viewer.model.readings import Frame, PaneRequest, Place, Reading, Wanted
from pipeline.viewer.model.timeline import Interval

POINTS_PER_PIXEL = 4.3
"""Over 4, so that each pixel holds a whole column of the envelope. With fewer, noise looks combed."""
MOST_BIT_SAMPLES = 500_000
"""Bit lanes are made from raw samples, and this many can be read for each frame."""
FIRST_VECTOR_REACH_NS = 100_000
VECTOR_QUERIES = 24
WIDE_NS = 60 * 10**9
"""A wider view is read again only when there can be a new column of pixels, or after `WIDE_PERIOD_S`."""
WIDE_PERIOD_S = 1.0
WIDE_DUTY = 0.2
NOTHING = Reading()


class Fetcher:
    """Belongs to one thread at a time."""

    def __init__(self) -> None:
        self._last = Frame()
        self._vector_reach_ns: dict[str, int] = {}
        self._rest_until_s: dict[int, float] = {}
        """By pane."""

    def fetch(self, hub: ViewingHub, requests: Sequence[PaneRequest]) -> Frame:
        keys = list(dict.fromkeys(wanted.key for request in requests for wanted in request.wanted))
        extents = {key: Interval(*found) for key, found in hub.extents(keys).items() if found} if keys else {}
        frame = _placed_in_time(requests, extents)
        readings: dict[Place, Reading] = {}
        for request in (each for each in requests if each.is_drawn):
            if frame.edge_ns is not None:
                request = replace(request, timeline=request.timeline.following(frame.edge_ns, frame.width_px))
            for key, reading in self._read_pane(hub, request, extents).items():
                readings[request.pane_id, key] = reading
        self._last = replace(frame, readings=readings, extents=extents)
        return self._last

    def _read_pane(
        self, hub: ViewingHub, request: PaneRequest, extents: Mapping[str, Interval]
    ) -> dict[str, Reading]:
        readings, stale, began_s = {}, [], time.monotonic()
        is_resting = began_s < self._rest_until_s.get(request.pane_id, 0)
        for wanted in request.wanted:
            last, extent = self._last.readings.get((request.pane_id, wanted.key)), extents.get(wanted.key)
            if last and _still_holds(last, wanted, request, extent, is_resting=is_resting):
                readings[wanted.key] = last
            elif extent:
                stale.append(wanted)
            else:
                readings[wanted.key] = NOTHING
        readings |= self._read_together(hub, request, stale, extents)
        if stale and (span_ns := request.timeline.span_ns) > WIDE_NS:
            rest_s = min(span_ns / request.width_px / 1e9, WIDE_PERIOD_S)
            took_s = time.monotonic() - began_s
            self._rest_until_s[request.pane_id] = began_s + max(rest_s, took_s / WIDE_DUTY)
        elif stale:
            self._rest_until_s.pop(request.pane_id, None)
        return readings

    def _read_together(
        self, hub: ViewingHub, request: PaneRequest, stale: Sequence[Wanted], extents: Mapping[str, Interval]
    ) -> dict[str, Reading]:
        interval, points = request.timeline.interval, math.ceil(POINTS_PER_PIXEL * request.width_px)
        traces: dict[str, Trace] = {}
        try:
            if keys := [wanted.key for wanted in stale if not wanted.elements]:
                traces = hub.envelopes(keys, interval.start_ns, interval.stop_ns, points)
            return {each.key: self._read(hub, each, request, extents[each.key], traces) for each in stale}
        except HubUnavailableError:
            raise
        except PipelineError as error:
            if len(stale) == 1:
                return {stale[0].key: Reading(error=printable(str(error)))}
        # One signal that cannot be read must not take the others off the screen.
        return {each.key: self._read_together(hub, request, [each], extents)[each.key] for each in stale}

    def _read(
        self,
        hub: ViewingHub,
        wanted: Wanted,
        request: PaneRequest,
        extent: Interval,
        traces: dict[str, Trace],
    ) -> Reading:
        if wanted.elements:
            return Reading(extent, vector=self._newest_vector(hub, wanted, extent))
        if (trace := traces.get(wanted.key)) is None:
            return NOTHING
        interval, width_px = request.timeline.interval, request.width_px
        if not trace.resolution_ns:
            trace = with_neighbours(hub, wanted.key, trace, interval, extent, interval.span_ns // width_px)
        reading = Reading(extent, trace, interval, width_px)
        if not wanted.is_bits or trace.values.dtype.kind == "f":
            return reading
        if trace.resolution_ns and len(trace) and trace.values.min() < trace.values.max():
            range_ns = interval.start_ns, interval.stop_ns
            count = hub.measure(wanted.key, *range_ns).count
            # Fewer come back if some have expired, and the envelope then shows more.
            if count <= MOST_BIT_SAMPLES and len(raw := hub.read(wanted.key, *range_ns)) >= 0.98 * count:
                trace = raw
        is_exact = not (trace.resolution_ns and len(trace)) or trace.values.min() == trace.values.max()
        return replace(reading, bits=bit_envelope(trace, interval, width_px), are_bits_exact=bool(is_exact))

    def _newest_vector(self, hub: ViewingHub, wanted: Wanted, extent: Interval) -> NDArray[Any] | None:
        """Updates are stored whole, so it is the last of the samples, however far back they reach."""
        reach_ns = self._vector_reach_ns.get(wanted.key, FIRST_VECTOR_REACH_NS)
        for _ in range(VECTOR_QUERIES):
            values = hub.read(wanted.key, extent.stop_ns - reach_ns, extent.stop_ns).values
            if len(values) >= wanted.elements:
                self._vector_reach_ns[wanted.key] = reach_ns // (
                    2 if len(values) > 8 * wanted.elements else 1
                )
                return values[-wanted.elements :]
            if reach_ns >= extent.span_ns:
                break
            reach_ns = 4 * reach_ns + 1
        return None


def _placed_in_time(requests: Sequence[PaneRequest], extents: Mapping[str, Interval]) -> Frame:
    """A live view follows the signals that are drawn against time, if there are any."""
    if not extents:
        return Frame()
    following = [request for request in requests if request.timeline.is_live] or requests
    newest_ns = [extent.stop_ns for extent in _in_time(following, extents)]
    in_time = _in_time(requests, extents)
    return Frame(
        edge_ns=live_edge_ns(newest_ns, following[0].timeline.span_ns, time.time_ns()),
        width_px=max(request.width_px for request in following),
        extent=Interval(
            min(extent.start_ns for extent in in_time), max(extent.stop_ns for extent in in_time)
        ),
    )


def _in_time(requests: Sequence[PaneRequest], extents: Mapping[str, Interval]) -> list[Interval]:
    wanted = [each for request in requests for each in request.wanted if each.key in extents]
    return [extents[each.key] for each in wanted if not each.elements] or list(extents.values())


def _still_holds(
    last: Reading, wanted: Wanted, request: PaneRequest, extent: Interval | None, *, is_resting: bool
) -> bool:
    """Not asking again saves the work, and keeps a stopped picture after the rings have moved on."""
    if last.extent is None:
        return False
    if wanted.elements:
        return last.vector is not None and (request.is_frozen or last.extent == extent)
    interval = request.timeline.interval
    if last.trace is None or (last.interval, last.width_px) != (interval, request.width_px):
        return False
    if wanted.is_bits and last.bits is None and last.trace.values.dtype.kind != "f":
        return False
    if extent is None:
        return not request.timeline.is_live
    return is_resting or last.extent.stop_ns > interval.stop_ns or last.extent == extent
