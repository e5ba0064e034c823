"""Times and ranges of time. A time is in nanoseconds since 1970, and a range includes both its ends."""

from __future__ import annotations

from collections.abc import Iterable

from pipeline.errors import PipelineError

EARLIEST_NS = -(2**62)
LATEST_NS = 2**62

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
    start_ns, stop_ns = (max(min(each, LATEST_NS), EARLIEST_NS) for each in (start_ns, stop_ns))
    return int(start_ns), int(stop_ns)


def seconds(time_ns: int) -> float:
    """`unix_seconds`, for one time."""
    whole_s, rest_ns = divmod(time_ns, 10**9)
    return whole_s + rest_ns / 1e9
