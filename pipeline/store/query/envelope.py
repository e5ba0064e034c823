"""Turn columns, or plain arrays, into envelopes: the extremes as real samples, in time order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.protocol.results import Gap, GapCause
from pipeline.store.kernels.reduce import list_extremes
from pipeline.store.kernels.signal_group import LOSS, PAUSE, RESTART

WIDTH_STEPS_PER_OCTAVE = 16
CAUSES: dict[int, GapCause] = {PAUSE: "pause", LOSS: "loss", RESTART: "restart"}


def column_width_ns(span_ns: int, columns: int) -> int:
    """A width at which any such span fits the columns.

    Widths come in steps, so that a scrolling view keeps its columns, and does not shimmer.
    """
    least_ns = -(-(span_ns + 1) // max(columns - 1, 1))
    step_ns = 1 << max(least_ns.bit_length() - 1 - int(math.log2(WIDTH_STEPS_PER_OCTAVE)), 0)
    return -(-least_ns // step_ns) * step_ns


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


def join_near(spans_ns: Int64s, within_ns: int) -> tuple[Int64s, Int64s]:
    """Join rising [start, stop] rows that are near each other. Also returns the first row of each group."""
    if not len(spans_ns):
        return spans_ns, np.empty(0, np.int64)
    starts = np.flatnonzero(np.concatenate(([True], spans_ns[1:, 0] - spans_ns[:-1, 1] >= within_ns)))
    return np.stack((spans_ns[starts, 0], np.maximum.reduceat(spans_ns[:, 1], starts)), axis=1), starts


def gaps_of_rows(rows: NDArray[Any], spans_ns: Int64s, within_ns: int = 0) -> list[Gap]:
    """From GapRows and their wall times. A joined gap has the gravest of its causes."""
    if not len(rows):
        return []
    joined, starts = join_near(spans_ns, within_ns)
    causes = np.maximum.reduceat(rows["cause"], starts).tolist()
    lost = np.add.reduceat(rows["lost_updates"], starts).tolist()
    return [
        Gap(start_ns, stop_ns, CAUSES[cause], count)
        for (start_ns, stop_ns), cause, count in zip(joined.tolist(), causes, lost, strict=True)
    ]
