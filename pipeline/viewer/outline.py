"""A trace as columns of pixels.

OpenGL drops the last pixel of a line, and lines shorter than a pixel, which is how a glitch gets lost.
Here each column covers all of its samples, and the line that passes through it, by construction.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.store.results import Trace
from pipeline.viewer.drawing import Floats
from pipeline.viewer.scale import Scale
from pipeline.viewer.timeline import Interval

Int64s = NDArray[np.int64]

SPECK_SHARE = 0.05
"""A sample that no line reaches gets a dot, unless its column covers more of the lane than this."""


class Outline(NamedTuple):
    """Heights are shares of the scale."""

    lows: Floats
    """For each column; NaN where it is empty."""
    highs: Floats
    dot_x_px: Floats
    dot_heights: Floats


def outline(trace: Trace, interval: Interval, scale: Scale, width_px: int, dot_spacing_px: int) -> Outline:
    """Every sample gets a dot once they are all there, and `dot_spacing_px` apart."""
    places = np.flatnonzero(np.isfinite(trace.values))
    times_ns, heights = trace.time_ns[places], scale.shares(trace.values[places])
    x_px = interval.to_px(times_ns, width_px)
    is_joined = (np.diff(places) == 1) & ~_crosses(times_ns, gap_spans_ns(trace))
    # A gap's ends are good samples, whereas an invalid span includes its own.
    is_joined &= ~_crosses(times_ns, trace.invalid_ns + np.array([-1, 1]))

    at_edges = _heights_at_edges(x_px, heights, is_joined, width_px)
    lows, highs = np.fmin(at_edges[:-1], at_edges[1:]), np.fmax(at_edges[:-1], at_edges[1:])
    seen = np.flatnonzero((times_ns >= interval.start_ns) & (times_ns <= interval.stop_ns))
    if not len(seen):
        return Outline(lows, highs, x_px[seen], heights[seen])
    columns = np.minimum(x_px[seen].astype(np.int64), width_px - 1)
    starts = np.flatnonzero(np.diff(columns, prepend=-1))
    filled = columns[starts]
    lows[filled] = np.fmin(lows[filled], np.minimum.reduceat(heights[seen], starts))
    highs[filled] = np.fmax(highs[filled], np.maximum.reduceat(heights[seen], starts))

    if trace.resolution_ns or (len(seen) > 1 and np.median(np.diff(x_px[seen])) < dot_spacing_px):
        is_alone = ~(np.append(is_joined, False) | np.append(False, is_joined))
        firsts = seen[starts]
        seen = firsts[is_alone[firsts] & (highs[filled] - lows[filled] < SPECK_SHARE)]
    return Outline(lows, highs, x_px[seen], heights[seen])


def gap_spans_ns(trace: Trace) -> Int64s:
    return np.array([(gap.start_ns, gap.stop_ns) for gap in trace.gaps], np.int64).reshape(-1, 2)


def invalid_spans_ns(trace: Trace) -> Int64s:
    """Rows of start and stop, whether the trace is an envelope or holds the invalid samples themselves."""
    changes = np.flatnonzero(np.diff(~np.isfinite(trace.values), prepend=False, append=False))
    runs_ns = np.stack((trace.time_ns[changes[0::2]], trace.time_ns[changes[1::2] - 1]), axis=1)
    return np.concatenate((trace.invalid_ns, runs_ns))


def bands_px(spans_ns: Int64s, interval: Interval, width_px: int, least_px: int) -> tuple[Int64s, Int64s]:
    """The left and right edges of the spans in view: at least `least_px` wide, and joined where they meet."""
    spans_ns = spans_ns[(spans_ns[:, 1] >= interval.start_ns) & (spans_ns[:, 0] <= interval.stop_ns)]
    edges_px = np.clip(np.rint(interval.to_px(spans_ns, width_px)), 0, width_px).astype(np.int64)
    shortfall_px = np.maximum(least_px - (edges_px[:, 1] - edges_px[:, 0]), 0)
    lefts_px = np.maximum(np.minimum(edges_px[:, 0] - shortfall_px // 2, width_px - least_px), 0)
    rights_px = np.minimum(np.maximum(edges_px[:, 1], lefts_px + least_px), width_px)
    opened, closed = (np.bincount(edges, minlength=width_px + 1) for edges in (lefts_px, rights_px))
    changes = np.flatnonzero(np.diff(np.cumsum(opened - closed) > 0, prepend=False))
    return changes[0::2], changes[1::2]


def _crosses(times_ns: Int64s, spans_ns: Int64s) -> NDArray[np.bool_]:
    """For each step from one sample to the next, whether it meets a span anywhere but at the span's ends."""
    if not len(spans_ns):
        return np.zeros(max(len(times_ns) - 1, 0), bool)
    begun = np.searchsorted(np.sort(spans_ns[:, 0]), times_ns[1:], "left")
    ended = np.searchsorted(np.sort(spans_ns[:, 1]), times_ns[:-1], "right")
    return begun > ended


def _heights_at_edges(x_px: Floats, heights: Floats, is_joined: NDArray[np.bool_], width_px: int) -> Floats:
    """Where the line crosses each boundary between columns; NaN where it is broken."""
    edges_px = np.arange(width_px + 1.0)
    if len(x_px) < 2:
        return np.full(len(edges_px), np.nan)
    is_on_line = np.concatenate(([False], is_joined, [False]))[np.searchsorted(x_px, edges_px)]
    return np.where(is_on_line, np.interp(edges_px, x_px, heights), np.nan)
