"""A trace as columns of pixels.

OpenGL drops the last pixel of a line, and lines shorter than a pixel, which is how a glitch gets lost.
Here each column covers all of its samples, and the line that passes through it, by construction.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.protocol.results import Gap, Trace
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.render.drawing import Floats

Int64s = NDArray[np.int64]
Heights = Callable[[NDArray[Any]], Floats]
"""From finite values to shares of a band."""

SPECK_SHARE = 0.05
"""A sample that no line reaches gets a dot, unless its column covers more of the band than this."""
_WIDER = np.array([-1, 1])


class Outline(NamedTuple):
    """What a trace covers in each column of pixels, and its dots. Heights are shares of the scale."""

    lows: Floats
    """For each column; NaN where it is empty."""
    highs: Floats
    dot_x_px: Floats
    dot_heights: Floats


class Points(NamedTuple):
    """In rising order across the pane. Those just out of view count too, for the line that they end."""

    x_px: Floats
    heights: Floats
    is_joined: NDArray[np.bool_]
    """For each step from one to the next."""
    is_whole: bool = True
    """False if they are only the extremes of many more."""


def trace_points(trace: Trace, interval: Interval, width_px: int, to_heights: Heights) -> Points:
    """Of one run."""
    points = array_points(interval.to_px(trace.time_ns, width_px), trace.values, to_heights)
    is_joined = points.is_joined
    if trace.gaps or len(trace.invalid_ns):
        times_ns = trace.time_ns[np.isfinite(trace.values)]
        # A gap's ends are good samples, whereas an invalid span includes its own.
        breaks_ns = np.concatenate((gap_spans_ns(trace.gaps), trace.invalid_ns + _WIDER))
        is_joined &= ~_crosses(times_ns, breaks_ns)
    return points._replace(is_whole=not trace.resolution_ns)


def array_points(x_px: Floats, values: NDArray[Any], to_heights: Heights) -> Points:
    is_finite = np.isfinite(values)
    if is_finite.all():
        return Points(x_px, to_heights(values), is_finite[1:])
    places = np.flatnonzero(is_finite)
    return Points(x_px[places], to_heights(values[places]), np.diff(places) == 1)


def outline(points: Points, width_px: int, dot_spacing_px: float, *, is_stepped: bool = False) -> Outline:
    """Every sample gets a dot once they are all there, and `dot_spacing_px` apart."""
    x_px, heights, is_joined, is_whole = points
    is_unbroken = bool(is_joined.all())
    # Of each column, and of the end. A sample on the right edge belongs to the last column.
    edges_px = np.arange(width_px + 1.0)
    firsts = x_px.searchsorted(edges_px)
    at_edges = _heights_at_edges(points, edges_px, firsts, is_unbroken=is_unbroken, is_stepped=is_stepped)
    lows, highs = np.fmin(at_edges[:-1], at_edges[1:]), np.fmax(at_edges[:-1], at_edges[1:])
    firsts[-1] = x_px.searchsorted(width_px, "right")
    seen: slice | Int64s = slice(firsts[0], firsts[-1])
    filled = np.flatnonzero(firsts[1:] > firsts[:-1])
    if not len(filled):
        return Outline(lows, highs, x_px[seen], heights[seen])
    starts, until_end = firsts[filled], heights[: firsts[-1]]
    lows[filled] = np.fmin(lows[filled], np.minimum.reduceat(until_end, starts))
    highs[filled] = np.fmax(highs[filled], np.maximum.reduceat(until_end, starts))

    count = firsts[-1] - firsts[0]
    is_crowded = not is_whole or count * dot_spacing_px > 2 * width_px + dot_spacing_px
    if is_crowded or (count > 1 and np.median(np.diff(x_px[seen])) < dot_spacing_px):
        if is_unbroken and len(x_px) > 1:
            return Outline(lows, highs, x_px[:0], heights[:0])
        is_alone = ~(np.append(is_joined, False) | np.append(False, is_joined))
        seen = starts[is_alone[starts] & (highs[filled] - lows[filled] < SPECK_SHARE)]
    return Outline(lows, highs, x_px[seen], heights[seen])


def gap_spans_ns(gaps: Sequence[Gap]) -> Int64s:
    """Rows of start and stop. A restart that steps back takes no time, and lies where the new run starts."""
    return np.array([(min(gap.start_ns, gap.stop_ns), gap.stop_ns) for gap in gaps], np.int64).reshape(-1, 2)


def are_harmless(gaps: Sequence[Gap]) -> NDArray[np.bool_]:
    """For each gap, whether there were no samples in it to miss."""
    return np.array([gap.cause in ("pause", "restart", "config") for gap in gaps], bool)


def invalid_spans_ns(trace: Trace) -> Int64s:
    """Rows of start and stop, whether the trace is an envelope or holds the invalid samples themselves."""
    is_finite = np.isfinite(trace.values)
    if is_finite.all():
        return trace.invalid_ns
    if trace.seams:
        return np.concatenate([invalid_spans_ns(each) for each in trace.by_run()])
    changes = np.flatnonzero(np.diff(~is_finite, prepend=False, append=False))
    runs_ns = np.stack((trace.time_ns[changes[0::2]], trace.time_ns[changes[1::2] - 1]), axis=1)
    return np.concatenate((trace.invalid_ns, runs_ns))


def bands_px(spans_ns: Int64s, interval: Interval, width_px: int, min_px: int) -> tuple[Int64s, Int64s]:
    """The left and right edges of the spans in view: at least `min_px` wide, and joined where they meet."""
    spans_ns = spans_ns[(spans_ns[:, 1] >= interval.start_ns) & (spans_ns[:, 0] <= interval.stop_ns)]
    edges_px = np.clip(np.rint(interval.to_px(spans_ns, width_px)), 0, width_px).astype(np.int64)
    shortfall_px = np.maximum(min_px - (edges_px[:, 1] - edges_px[:, 0]), 0)
    lefts_px = np.maximum(np.minimum(edges_px[:, 0] - shortfall_px // 2, width_px - min_px), 0)
    rights_px = np.minimum(np.maximum(edges_px[:, 1], lefts_px + min_px), width_px)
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


def _heights_at_edges(
    points: Points, edges_px: Floats, firsts: Int64s, *, is_unbroken: bool, is_stepped: bool
) -> Floats:
    """Where the line crosses each boundary between columns; NaN where it is broken."""
    x_px, heights, is_joined, _ = points
    if len(x_px) < 2:
        return np.full(len(edges_px), np.nan)
    at_edges = heights[firsts - 1] if is_stepped else np.interp(edges_px, x_px, heights)
    at_edges[: firsts.searchsorted(1)] = at_edges[firsts.searchsorted(len(x_px)) :] = np.nan
    if not is_unbroken:
        at_edges[~np.concatenate(([False], is_joined, [False]))[firsts]] = np.nan
    return at_edges
