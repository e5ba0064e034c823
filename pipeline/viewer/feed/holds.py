"""What the window asks the hub to keep: each stopped view's range, with just the signals shown over it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from pipeline.client.hub import HeldRange
from pipeline.protocol.triggers import MAX_HELD_RANGES
from pipeline.viewer.model.navigation import Navigation
from pipeline.viewer.model.readings import PaneRequest
from pipeline.viewer.model.timeline import Interval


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
