"""Reduce an integer signal so that no change of any bit is lost, as an envelope would lose it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.protocol.results import Trace
from pipeline.viewer.model.timeline import Interval


def bit_envelope(trace: Trace, interval: Interval, width_px: int) -> Trace:
    """Four values a column: its first, the bits that are always set, those that ever are, and its last.

    Given an envelope rather than raw samples, each bit that could have changed is taken to have.
    """
    values = trace.values.view(f"u{trace.values.itemsize}")
    if not len(values) or (len(values) <= 4 * width_px and not trace.resolution_ns):
        return replace(trace, values=values)
    columns = np.floor(interval.to_px(trace.time_ns, width_px))
    # Across a gap no line is drawn, so the samples on its two sides must stay apart.
    after_gaps = np.searchsorted(trace.time_ns, [gap.stop_ns for gap in trace.gaps])
    starts = np.union1d(
        np.flatnonzero(np.diff(columns, prepend=-np.inf)), after_gaps[after_gaps < len(values)]
    )
    starts = starts.astype(np.int64)
    lasts = np.append(starts[1:], len(values)) - 1
    always, ever = np.bitwise_and.reduceat(values, starts), np.bitwise_or.reduceat(values, starts)
    if trace.resolution_ns:
        unknown = _smeared_down(always ^ ever)
        always, ever = always & ~unknown, ever | unknown
    # The first has its time to itself: on the edge of a column, it is where the line of the one before ends.
    first_ns, last_ns = trace.time_ns[starts], trace.time_ns[lasts]
    return replace(
        trace,
        time_ns=np.stack((first_ns, last_ns, last_ns, last_ns), axis=1).reshape(-1),
        values=np.stack((values[starts], always, ever, values[lasts]), axis=1).reshape(-1),
        resolution_ns=max(trace.resolution_ns, interval.span_ns // width_px, 1),
    )


def _smeared_down(masks: NDArray[Any]) -> NDArray[Any]:
    """With every bit set that is below the highest."""
    shift = 1
    while shift < 8 * masks.itemsize:
        masks, shift = masks | masks >> shift, 2 * shift
    return masks
