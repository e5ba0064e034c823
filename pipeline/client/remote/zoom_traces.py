"""Makes traces of StreamHub's `zoom` replies, which say nothing of gaps or of having been cut. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.client.remote.link import Event
from pipeline.protocol.results import Gap, Trace
from pipeline.wire.frames import unix_nanoseconds

GAP_STEPS = 5
GAP_COLUMNS = 3
"""The points of two neighbouring columns can be two columns apart."""


def parse_trace(found: Event, dtype: np.dtype[Any]) -> Trace:
    """One entry of `signals`, with our additions if it has them."""
    gaps = tuple(map(_gap, found.get("gaps") or ()))
    resolution_ns = round(found.get("resolution", 0) * 1e9)
    invalid_ns = _times_ns(found.get("invalid")).reshape(-1, 2)
    return Trace(
        _times_ns(found.get("t")), typed(found.get("v") or [], dtype), gaps, resolution_ns, invalid_ns
    )


def _gap(fields: Event) -> Gap:
    start_ns, stop_ns = _times_ns([fields["t0"], fields["t1"]]).tolist()
    return Gap(start_ns, stop_ns, fields["cause"], fields["lost"])


def _times_ns(times_s: list[Any] | None) -> NDArray[np.int64]:
    return unix_nanoseconds(np.array(times_s or [], np.float64))


def typed(numbers: list[Any] | NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    wide = np.array(numbers, np.float64)  # A null becomes NaN.
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return wide.astype(dtype)
    if not np.isfinite(wide).all():
        return wide
    # Nine digits can round the largest integers up, past their type.
    lowest, highest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if dtype.itemsize < 8:
        return np.asarray(np.rint(wide).clip(lowest, highest), dtype)
    return np.array([min(max(round(number), lowest), highest) for number in numbers], dtype)


def looks_cut(trace: Trace, points: int, rate_hz: float) -> bool:
    """LTTB gives all the points asked for. Minima and maxima give at least half, and unevenly."""
    if len(trace) >= points or len(trace) < max(points // 2, 2):
        return len(trace) >= points
    short_ns, long_ns = np.percentile(np.diff(trace.time_ns), [25, 75])
    return bool(long_ns * rate_hz > 1.5e9 if rate_hz else long_ns > 1.5 * short_ns)


def column_ns(trace: Trace, points: int) -> int:
    return int(trace.time_ns[-1] - trace.time_ns[0]) // (points // 2) + 1


def as_cut(trace: Trace, points: int) -> Trace:
    """An envelope has its invalid samples as spans, and not among its points."""
    is_valid, width_ns = np.isfinite(trace.values), max(trace.resolution_ns, column_ns(trace, points))
    invalid_ns = np.concatenate([trace.invalid_ns, np.repeat(trace.time_ns[~is_valid, None], 2, axis=1)])
    return Trace(
        trace.time_ns[is_valid],
        trace.values[is_valid],
        trace.gaps,
        width_ns,
        _joined(invalid_ns, 2 * width_ns),
    )


def _joined(spans_ns: NDArray[np.int64], within_ns: int) -> NDArray[np.int64]:
    if len(spans_ns) < 2:
        return spans_ns
    starts_ns, stops_ns = np.sort(spans_ns, axis=0).T
    apart = starts_ns[1:] - stops_ns[:-1] > within_ns
    return np.stack((starts_ns[np.r_[True, apart]], stops_ns[np.r_[apart, True]]), axis=1)


def cut_to(trace: Trace, points: int) -> Trace:
    """The least and the greatest finite sample of each column, if there are more than `points`."""
    if len(trace) <= points:
        return as_cut(trace, points) if trace.resolution_ns and len(trace) else trace
    valid = trace if np.isfinite(trace.values).all() else as_cut(trace, points)
    width_ns, values = column_ns(trace, points), valid.values
    edges = np.searchsorted(valid.time_ns, trace.time_ns[0] + width_ns * np.arange(points // 2 + 1)).tolist()
    places = {
        first + int(place)
        for first, end in pairwise(edges)
        if first < end
        for place in (values[first:end].argmin(), values[first:end].argmax())
    }
    kept, resolution_ns = np.array(sorted(places), np.intp), max(width_ns, trace.resolution_ns)
    return Trace(valid.time_ns[kept], values[kept], trace.gaps, resolution_ns, valid.invalid_ns)


def with_outages(trace: Trace, width_ns: int) -> Trace:
    """Add a gap at each step that is far beyond both the usual one and a column of this width."""
    steps_ns = np.diff(trace.time_ns)
    if not len(rising_ns := steps_ns[steps_ns > 0]):
        return trace
    middle = (len(rising_ns) - 1) // 2
    longest_ns = max(GAP_STEPS * int(np.partition(rising_ns, middle)[middle]), GAP_COLUMNS * width_ns)
    places = np.flatnonzero(steps_ns > longest_ns)
    starts_ns, stops_ns = trace.time_ns[places], trace.time_ns[places + 1]
    # A step is explained already if more known spans start before its end than end by its start.
    known_ns = np.array([(gap.start_ns, gap.stop_ns) for gap in trace.gaps], np.int64).reshape(-1, 2)
    firsts_ns, lasts_ns = np.sort(np.concatenate([known_ns, trace.invalid_ns]), axis=0).T
    is_new = np.searchsorted(firsts_ns, stops_ns) <= np.searchsorted(lasts_ns, starts_ns, "right")
    ends_ns = zip(starts_ns[is_new].tolist(), stops_ns[is_new].tolist(), strict=True)
    found = [Gap(start_ns, stop_ns, "outage") for start_ns, stop_ns in ends_ns]
    return replace(trace, gaps=tuple(sorted([*trace.gaps, *found], key=lambda gap: gap.start_ns)))


def clipped(trace: Trace, start_ns: int, stop_ns: int) -> Trace:
    """Its arrays are views."""
    part = slice(np.searchsorted(trace.time_ns, start_ns), np.searchsorted(trace.time_ns, stop_ns, "right"))
    gaps = tuple(gap for gap in trace.gaps if gap.start_ns <= stop_ns and gap.stop_ns >= start_ns)
    invalid_ns = trace.invalid_ns[(trace.invalid_ns[:, 0] <= stop_ns) & (trace.invalid_ns[:, 1] >= start_ns)]
    return Trace(trace.time_ns[part], trace.values[part], gaps, trace.resolution_ns, invalid_ns)


def joined(traces: Sequence[Trace]) -> Trace:
    """They do not overlap. The arrays are copies."""
    filled = sorted(filter(len, traces), key=lambda trace: trace.time_ns[0]) or [traces[0]]
    return Trace(
        np.concatenate([trace.time_ns for trace in filled]),
        np.concatenate([trace.values for trace in filled]),
        tuple(sorted({gap for trace in traces for gap in trace.gaps}, key=lambda gap: gap.start_ns)),
        max(trace.resolution_ns for trace in filled),
        np.concatenate([trace.invalid_ns for trace in traces]),
    )
