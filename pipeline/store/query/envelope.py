"""Envelopes: each column of time's minimum and maximum, as real samples in time order.

They come from the summaries, so one costs in proportion to its columns and not to its samples.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.protocol.results import Trace
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.kernels.reduce import list_extremes
from pipeline.store.query.coverage import expired_gaps, stretches_in, with_expired, without_overlap
from pipeline.store.query.signal_range import Part, RunParts, SignalRange, check_size, joined_times
from pipeline.store.query.spans import gaps_in
from pipeline.store.query.view import join_near

WIDTH_STEPS_PER_OCTAVE = 16


def envelope_of(asked: SignalRange, points: int) -> Trace:
    """At most `points` samples: all of them if they fit, otherwise each column's extremes."""
    is_element = asked.finder.element is not None
    if is_element:  # With no start, it still says what a scalar's envelope would have had.
        asked = replace(asked, start_ns=max(asked.start_ns, -ENDLESS_NS + 1))
    runs = asked.by_run()
    parts = [part for run in runs for part in run.parts]
    is_raw = is_element or all(part.place.is_raw for part in parts)
    if is_raw and sum(len(asked.raw_indices(part)) for part in parts) <= points:
        return asked.read_runs(runs, [])
    if is_element:
        check_size(parts)
    if len(runs) == 1:
        return _of_run(asked, runs[0], points)
    # The runs share the points by their lengths, so that their columns are about as wide.
    ends_ns = [_ends_ns(run.parts) if run.parts else None for run in runs]
    lengths_ns = [max(each[1] - each[0], 0) + 1 if each else 0 for each in ends_ns]
    spare, total_ns = max(points - 2 * sum(bool(run.parts) for run in runs), 0), sum(lengths_ns)
    traces = [
        _of_run(asked, run, 2 + spare * length_ns // total_ns)
        for run, length_ns in zip(runs, lengths_ns, strict=True)
    ]
    trace = asked.joined_runs(runs, traces)
    return _thinned(trace, points) if len(trace) > points else trace


def column_width_ns(span_ns: int, columns: int) -> int:
    """A width at which any such span fits the columns.

    Widths come in steps, so that a scrolling view keeps its columns, and does not shimmer.
    """
    min_ns = -(-(span_ns + 1) // max(columns - 1, 1))
    step_ns = 1 << max(min_ns.bit_length() - 1 - int(math.log2(WIDTH_STEPS_PER_OCTAVE)), 0)
    return -(-min_ns // step_ns) * step_ns


def extremes_in_order(cells: NDArray[Any], first_ns: int, last_ns: int) -> tuple[Int64s, Int64s, Int64s]:
    """For Cells by column and signal: the times and keys within a range, and where each signal's end."""
    found, ends = np.empty((2, 2 * cells.size), np.int64), np.empty(cells.shape[1], np.int64)
    list_extremes(cells, first_ns, last_ns, found, ends)
    return found[0, : ends[-1]], found[1, : ends[-1]], ends


def extreme_places(times_ns: Int64s, values: NDArray[Any], width_ns: int, origin_ns: int = 0) -> Int64s:
    """The indices of each column's first minimum and last maximum, among the finite values."""
    finite = np.flatnonzero(np.isfinite(values))
    if not len(finite):
        return finite
    kept, column = values[finite], (times_ns[finite] - origin_ns) // width_ns
    starts = np.flatnonzero(np.diff(column, prepend=column[0] - 1))
    lengths = np.diff(starts, append=len(kept))
    is_low = kept == np.repeat(np.minimum.reduceat(kept, starts), lengths)
    is_high = kept == np.repeat(np.maximum.reduceat(kept, starts), lengths)
    lows = np.minimum.reduceat(np.where(is_low, finite, len(values)), starts)
    highs = np.maximum.reduceat(np.where(is_high, finite, -1), starts)
    return np.union1d(lows, highs)


def _of_run(asked: SignalRange, run: RunParts, points: int) -> Trace:
    if not run.parts:
        return asked.read_run(run, [])
    element, columns = asked.finder.element, points // 2
    first_ns, last_ns = (None if element is None else asked.raw_extent(run.parts)) or _ends_ns(run.parts)
    span_ns = max(last_ns - first_ns, 0)
    parts = [cut for part in run.parts for cut in _cut_at_leaps(part, column_width_ns(span_ns, columns))]
    # Columns are of stream time, which is the longer of the two where a producer's clock is fast.
    if element is None:
        span_ns = max(span_ns, sum(part.place.last_ns - part.place.first_ns for part in parts))
    # Each seam splits a column in two.
    width_ns = column_width_ns(span_ns, max(columns - len(parts) + 1, points // 4))
    traces = [
        _from_summaries(part, width_ns, columns) if element is None else _from_raw(asked, part, width_ns)
        for part in parts
    ]
    times_ns = joined_times([trace.time_ns for trace in traces])
    values = asked.joined_values([trace.values for trace in traces])
    if len(times_ns) > points:  # More epochs than columns.
        first_ns, last_ns = int(times_ns[0]), int(times_ns[-1])
        width_ns = max(width_ns, -(-(last_ns - first_ns + 1) // columns))
        places = extreme_places(times_ns, values, width_ns, first_ns)
        times_ns, values = times_ns[places], values[places]
    invalid_ns, _ = join_near(np.concatenate([trace.invalid_ns for trace in traces]), width_ns)
    resolution_ns = max(width_ns, *(trace.resolution_ns for trace in traces))
    gaps = gaps_in(run.spans, run.start_ns, run.stop_ns, width_ns)
    if element is not None:
        held = [stretch for span, place, _ in run.parts for stretch in stretches_in(span, place)]
        gaps = with_expired(gaps, expired_gaps(without_overlap(held), element))
    return Trace(times_ns, values, tuple(gaps), resolution_ns, invalid_ns)


def _ends_ns(parts: list[Part]) -> tuple[int, int]:
    first, last = parts[0], parts[-1]
    return first.span.clock.wall(first.place.first_ns), last.span.clock.wall(last.place.last_ns)


def _cut_at_leaps(part: Part, leap_ns: int) -> list[Part]:
    """Two epochs that are far apart in wall time may be neighbours in stream time, and share a column."""
    span, place, _ = part
    leaps_ns = span.clock.leaps(place.first_ns, place.last_ns, leap_ns)
    if not leaps_ns:
        return [part]
    edges_ns = pairwise([place.first_ns, *leaps_ns, place.last_ns + 1])
    places = (span.view.locate(start_ns, end_ns - 1, span.end) for start_ns, end_ns in edges_ns)
    return [part._replace(place=each) for each in places if each] or [part]


def _from_summaries(part: Part, width_ns: int, limit: int) -> Trace:
    span, place, signal = part.span, part.place, part.signal
    limit = min(limit, (place.last_ns - place.first_ns) // width_ns + 2, place.end - place.first)
    heads, cells, coarse_ns = span.view.reduce([part.column], place.first, place.end, width_ns, limit)
    # A bucket that stands in for expired samples may reach beyond the range.
    stream_ns, keys, _ = extremes_in_order(cells, place.first_ns, place.last_ns)
    values = signal.physical(values_of_keys(keys, np.dtype(signal.stored_type)))
    invalid_ns = np.empty((0, 2), np.int64)
    invalid = (cells["finite"][:, 0] < heads["count"]).nonzero()[0]
    if len(invalid):
        ends_ns = heads["first_ns"][invalid], heads["last_ns"][invalid]
        invalid_ns = span.clock.move_to_wall(np.stack(ends_ns, axis=1))
    resolution_ns = span.clock.longest_wall_ns(max(width_ns, coarse_ns))
    return Trace(span.clock.move_to_wall(stream_ns), values, (), resolution_ns, invalid_ns)


def _from_raw(asked: SignalRange, part: Part, width_ns: int) -> Trace:
    """An element has no summaries of its own."""
    times_ns, values, _ = asked.samples(part)
    places, invalid_ns = extreme_places(times_ns, values, width_ns), times_ns[~np.isfinite(values)]
    return Trace(times_ns[places], values[places], invalid_ns=np.stack((invalid_ns, invalid_ns), axis=1))


def _thinned(trace: Trace, points: int) -> Trace:
    """For more runs than columns: the extremes of each column, whichever run they are of."""
    order = np.argsort(trace.time_ns, kind="stable")
    times_ns = trace.time_ns[order]
    first_ns, last_ns = int(times_ns[0]), int(times_ns[-1])
    width_ns = max(trace.resolution_ns, -(-(last_ns - first_ns + 1) // (points // 2)))
    kept = np.sort(order[extreme_places(times_ns, trace.values[order], width_ns, first_ns)])
    seams = tuple(seam._replace(samples=int(kept.searchsorted(seam.samples))) for seam in trace.seams)
    return Trace(trace.time_ns[kept], trace.values[kept], trace.gaps, width_ns, trace.invalid_ns, seams)
