"""Times and ranges of time. A time is in nanoseconds since 1970, and a range includes both its ends."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from pipeline.errors import PipelineError

EARLIEST_NS = -(2**62)
LATEST_NS = 2**62
"""The ends of an open range."""
_ROUNDING_NS = 4096
"""More than float64 seconds can be out by, anywhere from EARLIEST_NS to LATEST_NS."""

Range = tuple[int, int]


def overlap(one: Range, other: Range) -> Range | None:
    start_ns, stop_ns = max(one[0], other[0]), min(one[1], other[1])
    return (start_ns, stop_ns) if start_ns <= stop_ns else None


def uncovered(whole: Range, covers: Iterable[Range]) -> list[Range]:
    """The parts of `whole` that lie in none of `covers`, in order."""
    (from_ns, stop_ns), parts = whole, []
    for first_ns, last_ns in sorted(covers):
        parts.append((from_ns, min(first_ns - 1, stop_ns)))
        from_ns = max(from_ns, last_ns + 1)
    return [part for part in (*parts, (from_ns, stop_ns)) if part[0] <= part[1]]


def checked_range_ns(start_ns: float, stop_ns: float) -> tuple[int, int]:
    if start_ns != start_ns or stop_ns != stop_ns:
        raise PipelineError(f"a range is two times in nanoseconds, not {start_ns} to {stop_ns}")
    return _clamp(start_ns), _clamp(stop_ns)


def seconds(time_ns: int) -> float:
    """A time as clients are given it: float64 Unix seconds, as `unix_seconds` makes them of an array."""
    whole_s, rest_ns = divmod(time_ns, 10**9)
    return whole_s + rest_ns / 1e9


def range_of_seconds(start_s: float, stop_s: float) -> tuple[int, int]:
    """The nanoseconds whose times, as clients are given them, lie from `start_s` to `stop_s`.

    Some 238 of them round to each float64, so multiplying by 1e9 would often miss the end samples.
    """
    starts, stops = _around(start_s), _around(stop_s)
    start_ns = starts.start + bisect_left(starts, start_s, key=seconds)
    stop_ns = stops.start + bisect_right(stops, stop_s, key=seconds) - 1
    return _clamp(start_ns), _clamp(stop_ns)


def _around(time_s: float) -> range:
    near_ns = _clamp(time_s * 1e9)
    return range(near_ns - _ROUNDING_NS, near_ns + _ROUNDING_NS)


def _clamp(time_ns: float) -> int:
    return int(min(max(time_ns, EARLIEST_NS), LATEST_NS))
