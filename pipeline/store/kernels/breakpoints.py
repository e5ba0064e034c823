"""The clock map: from stream time to wall time, piecewise linear. Each breakpoint holds until the next."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import NDArray

from pipeline.native.jit import kernel
from pipeline.native.records import Int64s, Record

BEND, EPOCH, OVERLAPPING_EPOCH, PROVISIONAL = range(4)
"""A bend changes only the slope. An overlapping epoch starts, in wall time, before the last one ended.
A provisional breakpoint opens an epoch until a better one for the same place follows."""


class ClockBreakpoint(Record):
    """A stream time, its wall time, and how fast wall time runs from there on."""

    stream_ns: int
    wall_ns: int
    slope: float
    """Wall nanoseconds for each one of stream time, less one."""
    kind: int
    shift_ns: int
    """Stream time less the producer's time, in this epoch."""


def wall_after(from_stream_ns: int, from_wall_ns: int, slope: float, stream_ns: int) -> int:
    """As `move_to_wall`, for one time."""
    return from_wall_ns + stream_ns - from_stream_ns + math.floor((stream_ns - from_stream_ns) * slope)


@kernel
def move_to_wall(breakpoints: NDArray[Any], times: Int64s) -> None:
    """Turn stream times, in any order, into wall times. Quickest when they rise."""
    done = 0
    while done < len(times):
        low, high = 0, len(breakpoints)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if breakpoints[middle].stream_ns <= times[done] else (low, middle)
        point = breakpoints[low]
        stream_ns, wall_ns, slope = point.stream_ns, point.wall_ns, point.slope
        from_ns = stream_ns if low else -(2**63)
        to_ns = breakpoints[high].stream_ns - 1 if high < len(breakpoints) else 2**63 - 1
        while done < len(times) and from_ns <= times[done] <= to_ns:
            times[done] = wall_ns + times[done] - stream_ns + math.floor((times[done] - stream_ns) * slope)
            done += 1
