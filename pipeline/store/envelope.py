"""Turn columns, or plain arrays, into envelopes: the extremes as real samples, in time order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.store.kernels.track import LOSS, PAUSE, RESTART
from pipeline.store.results import Gap, GapCause

WIDTH_STEPS_PER_OCTAVE = 16
_CAUSES: dict[int, GapCause] = {PAUSE: "pause", LOSS: "loss", RESTART: "restart"}


def column_width_ns(span_ns: int, columns: int) -> int:
    """A width at which any such span fits the columns.

    Widths come in steps, so that a scrolling view keeps its columns, and does not shimmer.
    """
    least_ns = -(-(span_ns + 1) // max(columns - 1, 1))
    step_ns = 1 << max(least_ns.bit_length() - 1 - int(math.log2(WIDTH_STEPS_PER_OCTAVE)), 0)
    return -(-least_ns // step_ns) * step_ns


def extremes_in_order(cells: NDArray[Any]) -> tuple[Int64s, Int64s, NDArray[np.bool_]]:
    """For Cells by column and signal: each signal's times, its keys, and which of them count."""
    by_signal = cells.T
    low_ns, high_ns, has_finite = by_signal["low_ns"], by_signal["high_ns"], by_signal["finite"] > 0
    low_is_first = low_ns <= high_ns
    times_ns, keys = np.empty((2, by_signal.shape[0], 2 * by_signal.shape[1]), np.int64)
    counts = np.empty(times_ns.shape, bool)
    times_ns[:, 0::2], times_ns[:, 1::2] = np.minimum(low_ns, high_ns), np.maximum(low_ns, high_ns)
    keys[:, 0::2] = np.where(low_is_first, by_signal["low_key"], by_signal["high_key"])
    keys[:, 1::2] = np.where(low_is_first, by_signal["high_key"], by_signal["low_key"])
    counts[:, 0::2], counts[:, 1::2] = has_finite, has_finite & (low_ns != high_ns)
    return times_ns, keys, counts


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
        Gap(start_ns, stop_ns, _CAUSES[cause], count)
        for (start_ns, stop_ns), cause, count in zip(joined.tolist(), causes, lost, strict=True)
    ]
