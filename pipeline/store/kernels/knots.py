"""The map from a clock's line to wall time is a series of knots. Each holds until the next."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import NDArray

from pipeline.native.jit import kernel
from pipeline.native.records import Int64s, Record

BEND, EPOCH, OVERLAPPING_EPOCH, PROVISIONAL = range(4)
"""A bend changes only the slope. An overlapping epoch starts, in wall time, before the last one ended.
A provisional knot opens an epoch until a better one for the same place follows."""


class Knot(Record):
    line_ns: int
    wall_ns: int
    slope: float
    """Wall nanoseconds for each one on the line, less one."""
    kind: int
    shift_ns: int
    """The line less the producer's time, in this epoch."""


def wall_after(knot_line_ns: int, knot_wall_ns: int, slope: float, line_ns: int) -> int:
    """As `move_to_wall`, for one time."""
    return knot_wall_ns + line_ns - knot_line_ns + math.floor((line_ns - knot_line_ns) * slope)


@kernel
def move_to_wall(knots: NDArray[Any], times: Int64s) -> None:
    """Turn times on the line, in any order, into wall times. Quickest when they rise."""
    done = 0
    while done < len(times):
        low, high = 0, len(knots)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if knots[middle].line_ns <= times[done] else (low, middle)
        line_ns, wall_ns, slope = knots[low].line_ns, knots[low].wall_ns, knots[low].slope
        from_ns = line_ns if low else -(2**63)
        to_ns = knots[high].line_ns - 1 if high < len(knots) else 2**63 - 1
        while done < len(times) and from_ns <= times[done] <= to_ns:
            times[done] = wall_ns + times[done] - line_ns + math.floor((times[done] - line_ns) * slope)
            done += 1
