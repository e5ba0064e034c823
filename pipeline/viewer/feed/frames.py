"""The queries behind one frame, and the ranges that the hub must hold for the views that have stopped."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

from pipeline.client.arguments import HeldRange
from pipeline.client.hub import Hub
from pipeline.client.live_view import MAX_RUNS, last_samples, live_edge_ns, run_at, with_neighbours
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.results import Run, Trace
from pipeline.protocol.triggers import MAX_HELD_RANGES
from pipeline.text import printable
from pipeline.viewer.feed.bits import bit_envelope
from pipeline.viewer.model.navigation import Navigation
from pipeline.viewer.model.readings import Frame, PaneRequest, Place, Reading, SignalRequest
from pipeline.viewer.model.timeline import Interval

POINTS_PER_PIXEL = 4.3
"""Over 4, so that each pixel holds a whole column of the envelope. With fewer, noise looks combed."""
MAX_BIT_SAMPLES = 500_000
"""Bit lanes are made from raw samples, and this many can be read for each frame."""
WIDE_NS = 60 * 10**9
"""A wider view is read again only when there can be a new column of pixels, or after `WIDE_PERIOD_S`."""
WIDE_PERIOD_S = 1.0
WIDE_DUTY = 0.2
NOTHING = Reading()

Runs = Mapping[str, Sequence[Run]]
"""By key, of those that have samples."""
LATEST_REACH_NS = 1000
"""A base-protocol hub's times are rounded by up to a quarter of this."""
LATEST_POINTS = 256


class Fetcher:
    """Reads frames, and reuses each reading that is still valid.

    It may block, and serves one thread at a time.
    """

    def __init__(self) -> None:
        self._last = Frame()
        self._throttled_until_s: dict[int, float] = {}
        """By pane."""

    def fetch(self, hub: Hub, requests: Sequence[PaneRequest]) -> Frame:
        keys = list(dict.fromkeys(wanted.key for request in requests for wanted in request.wanted))
        runs = _runs_of(hub, keys)
        frame = _placed_in_time(requests, runs)
        requests = [_without_needless_suffixes(request, runs) for request in requests]
        picked = [wanted.run_key for request in requests for wanted in request.wanted if wanted.suffix]
        asked_runs = runs | _runs_of(hub, picked)
        readings: dict[Place, Reading] = {}
        for request in (each for each in requests if each.is_drawn):
            if frame.edge_ns is not None:
                request = replace(request, timeline=request.timeline.following(frame.edge_ns, frame.width_px))
            for key, reading in self._read_pane(hub, request, asked_runs).items():
                readings[request.pane_id, key] = reading
        self._last = replace(frame, readings=readings, runs=runs)
        return self._last

    def _read_pane(self, hub: Hub, request: PaneRequest, runs: Runs) -> dict[str, Reading]:
        readings, stale, began_s = {}, [], time.monotonic()
        is_throttled = began_s < self._throttled_until_s.get(request.pane_id, 0)
        for wanted in request.wanted:
            last, own = self._last.readings.get((request.pane_id, wanted.key)), runs.get(wanted.run_key, ())
            if last and _is_still_valid(last, wanted, request, own, is_throttled=is_throttled):
                readings[wanted.key] = last
            elif own:
                stale.append(wanted)
            else:
                readings[wanted.key] = NOTHING
        readings |= self._read_together(hub, request, stale, runs)
        span_ns = request.timeline.span_ns
        if stale and span_ns > WIDE_NS:
            rest_s = min(span_ns / request.width_px / 1e9, WIDE_PERIOD_S)
            took_s = time.monotonic() - began_s
            self._throttled_until_s[request.pane_id] = began_s + max(rest_s, took_s / WIDE_DUTY)
        elif stale:
            self._throttled_until_s.pop(request.pane_id, None)
        return readings

    def _read_together(
        self, hub: Hub, request: PaneRequest, stale: Sequence[SignalRequest], runs: Runs
    ) -> dict[str, Reading]:
        interval, points = request.timeline.interval, math.ceil(POINTS_PER_PIXEL * request.width_px)
        range_ns, traces = (interval.start_ns, interval.stop_ns), dict[str, Trace]()
        try:
            keys = [wanted.run_key for wanted in stale if not wanted.elements]
            if keys:
                # Runs that overlap share an envelope's points.
                max_runs = max(sum(run.meets(*range_ns) for run in runs[key]) for key in keys)
                traces = hub.envelopes(keys, *range_ns, points * min(max(max_runs, 1), MAX_RUNS))
            return {each.key: self._read(hub, each, request, runs[each.run_key], traces) for each in stale}
        except HubUnavailableError:
            raise
        except PipelineError as error:
            if len(stale) == 1:
                return {stale[0].key: Reading(error=printable(str(error)))}
        # One signal that cannot be read must not take the others off the screen.
        return {each.key: self._read_together(hub, request, [each], runs)[each.key] for each in stale}

    def _read(
        self,
        hub: Hub,
        wanted: SignalRequest,
        request: PaneRequest,
        runs: Sequence[Run],
        traces: dict[str, Trace],
    ) -> Reading:
        key, extent = wanted.run_key, _extent(runs)
        if wanted.elements:
            at_ns = _profile_time_ns(request)
            vector = _vector_at(hub, wanted, runs, at_ns)
            return Reading(extent, vector=vector, newest=runs[-1], suffix=wanted.suffix, vector_ns=at_ns)
        trace = traces.get(key)
        if trace is None:
            return NOTHING
        interval, width_px = request.timeline.interval, request.width_px
        if not trace.resolution_ns:
            trace = with_neighbours(hub, key, trace, interval, runs, interval.span_ns // width_px)
        reading = Reading(extent, trace, interval, width_px, newest=runs[-1], suffix=wanted.suffix)
        if not wanted.is_bits or trace.values.dtype.kind == "f":
            return reading
        if trace.resolution_ns and len(trace) and trace.values.min() < trace.values.max():
            range_ns = interval.start_ns, interval.stop_ns
            count = hub.measure(key, *range_ns).count
            # Fewer come back if some have expired, and the envelope then shows more.
            if count <= MAX_BIT_SAMPLES and len(raw := hub.read(key, *range_ns)) >= 0.98 * count:
                trace = raw
        is_exact = not (trace.resolution_ns and len(trace)) or trace.values.min() == trace.values.max()
        bits = trace.with_runs([bit_envelope(each, interval, width_px) for each in trace.by_run()])
        return replace(reading, bits=bits, are_bits_exact=bool(is_exact))


def _vector_at(
    hub: Hub, wanted: SignalRequest, runs: Sequence[Run], at_ns: int | None
) -> NDArray[Any] | None:
    """The last whole update by a time, or the newest. Updates are stored whole."""
    run = runs[-1] if at_ns is None else run_at(runs, at_ns)
    if run is None:
        return None
    stop_ns = run.stop_ns if at_ns is None else min(run.stop_ns, at_ns)
    if stop_ns < run.stop_ns:
        end = last_samples(hub, f"{wanted.key}[{wanted.elements - 1}]", run, stop_ns, 1)
        if end is None:
            return None
        stop_ns = int(end.time_ns[0])
    trace = last_samples(hub, wanted.key, run, stop_ns, wanted.elements)
    return None if trace is None else trace.values


def _profile_time_ns(request: PaneRequest) -> int | None:
    return None if request.timeline.is_live else request.timeline.stop_ns


def _runs_of(hub: Hub, keys: Sequence[str]) -> dict[str, list[Run]]:
    return {key: found for key, found in hub.runs_of(keys).items() if found} if keys else {}


def _extent(runs: Sequence[Run]) -> Interval:
    return Interval(min(run.start_ns for run in runs), max(run.stop_ns for run in runs))


def _without_needless_suffixes(request: PaneRequest, runs: Runs) -> PaneRequest:
    """Picking a run costs a query, and a hub with only StreamHub's protocol cannot do it."""
    wanted = (
        each if len(runs.get(each.key, ())) > 1 else each._replace(suffix="") for each in request.wanted
    )
    return replace(request, wanted=tuple(wanted))


def _placed_in_time(requests: Sequence[PaneRequest], runs: Runs) -> Frame:
    """A live view follows the newest runs of the signals that are drawn against time, if there are any."""
    if not runs:
        return Frame()
    following = [request for request in requests if request.timeline.is_live] or requests
    newest_ns = [own[-1].stop_ns for own in _in_time(following, runs)]
    in_time = _in_time(requests, runs)
    return Frame(
        edge_ns=live_edge_ns(newest_ns, following[0].timeline.span_ns, time.time_ns()),
        width_px=max(request.width_px for request in following),
        extent=_extent([run for own in in_time for run in own]),
        newest_ns=max(own[-1].stop_ns for own in in_time),
    )


def _in_time(requests: Sequence[PaneRequest], runs: Runs) -> list[Sequence[Run]]:
    wanted = [each for request in requests for each in request.wanted if each.key in runs]
    return [runs[each.key] for each in wanted if not each.elements] or list(runs.values())


def _is_still_valid(
    last: Reading, wanted: SignalRequest, request: PaneRequest, runs: Sequence[Run], *, is_throttled: bool
) -> bool:
    """Not asking again saves the work, and keeps a stopped picture after the rings have moved on."""
    if last.newest is None or last.suffix != wanted.suffix:
        return False
    is_unchanged = bool(runs) and (last.extent, last.newest) == (_extent(runs), runs[-1])
    if wanted.elements:
        at_ns = _profile_time_ns(request)
        is_past = at_ns is not None and last.newest.stop_ns >= at_ns
        return last.vector is not None and last.vector_ns == at_ns and (is_past or is_unchanged)
    interval = request.timeline.interval
    if last.trace is None or (last.interval, last.width_px) != (interval, request.width_px):
        return False
    if wanted.is_bits and last.bits is None and last.trace.values.dtype.kind != "f":
        return False
    if not runs:
        return not request.timeline.is_live
    return is_throttled or last.newest.stop_ns > interval.stop_ns or is_unchanged


def latest_values(hub: Hub, keys: Sequence[str]) -> dict[str, Any]:
    """Each as an array of one raw value. The signals of one update are read together."""
    by_time = defaultdict[int, dict[str, str]](dict)
    for key, runs in hub.runs_of(keys).items():
        if runs:
            by_time[runs[-1].stop_ns][key + runs[-1].suffix] = key
    return {
        alike[run_key]: trace.values[-1:]
        for newest_ns, alike in by_time.items()
        for run_key, trace in hub.envelopes(
            list(alike), newest_ns - LATEST_REACH_NS, newest_ns + LATEST_REACH_NS, LATEST_POINTS
        ).items()
        if len(trace)
    }


def wanted_holds(navigation: Navigation, requests: Sequence[PaneRequest]) -> list[HeldRange]:
    shown, spare = dict[Interval, set[str]](), dict[Interval, set[str]]()
    for interval, keys in navigation.exports:
        shown.setdefault(interval, set()).update(keys)
    for request in requests:
        own = {wanted.key for wanted in request.wanted}
        for interval in navigation.ranges_to_hold(request.pane_id) if own else ():
            shown.setdefault(interval, set()).update(own)
        for interval in navigation.spare_ranges(request.pane_id) if own else ():
            spare.setdefault(interval, set()).update(own)
    while len(shown) > MAX_HELD_RANGES:
        _join_nearest(shown)
    ranges = [
        HeldRange(interval.start_ns, interval.stop_ns, tuple(sorted(keys)), is_spare=kind is spare)
        for kind in (shown, spare)
        for interval, keys in kind.items()
    ]
    return ranges[:MAX_HELD_RANGES]


def _join_nearest(ranges: dict[Interval, set[str]]) -> None:
    pairs = pairwise(sorted(ranges, key=lambda each: each.start_ns))
    earlier, later = min(pairs, key=lambda pair: pair[1].start_ns - pair[0].stop_ns)
    keys = ranges.pop(earlier) | ranges.pop(later)
    ranges.setdefault(Interval(earlier.start_ns, max(earlier.stop_ns, later.stop_ns)), set()).update(keys)
