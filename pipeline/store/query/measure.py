"""Measure a part of a group from its summaries, or from its raw samples where their sums cannot serve."""

from __future__ import annotations

import math

import numpy as np

from pipeline.store.catalog import StoredSignal
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.query.spans import Span
from pipeline.store.query.view import GoneError, Place
from pipeline.store.tally import RunningTotals, Sums
from pipeline.store.track_view import COPY_SAMPLES

MIN_SQUARED = 1e-140
"""A summary's sum of squares has lost its precision if no value was as large as this."""


def add_place(totals: RunningTotals, span: Span, column: int, place: Place) -> None:
    """It takes in more than `place`, where a bucket has to stand in for raw samples."""
    view, signal = span.view, span.view.plan.signals[column]
    heads, cells, _ = view.reduce([column], place.first, place.end, ENDLESS_NS, 1)
    count = int(heads["count"].sum())
    if place.raw_first <= place.first and count < place.end - place.first:
        raise GoneError  # The ring has rolled since, and no summary starts where its raw samples did.
    if len(heads):
        errors_ns = int(heads["first_ns"][0]) - place.first_ns, int(heads["last_ns"][-1]) - place.last_ns
    else:
        errors_ns = 0, place.last_ns - place.first_ns + 1
    totals.resolution_ns = max(
        totals.resolution_ns, *(span.clock.longest_wall_ns(abs(ns)) for ns in errors_ns)
    )
    for finite, low_key, high_key, _, _, total, squares in cells[:, 0].tolist():
        if not finite:
            continue
        stored = values_of_keys(np.array([low_key, high_key]), np.dtype(signal.stored_type))
        peak = max(map(abs, stored.tolist()))
        if not math.isfinite(squares) or 0 < peak < MIN_SQUARED:
            if place.raw_first <= place.first:
                _add_raw(totals, span, column, place)
                return
            total, squares = total if math.isfinite(total) else math.nan, math.nan
        totals.extremes += signal.physical(stored).tolist()
        totals.finite += finite
        if peak or signal.quantised:
            totals.sums.append(_physical_sums(signal, finite, total, squares))
    totals.count += count


def _physical_sums(signal: StoredSignal, finite: int, total: float, squares: float) -> Sums:
    if signal.quantised is None:
        # Scaled, since the sums of several places may overflow where none does alone.
        exponent = math.frexp(squares)[1] // 2
        return Sums(exponent, math.ldexp(total, -exponent), math.ldexp(squares, -2 * exponent))
    lowest, steps, *ends = signal.quantised
    exponent = max(math.frexp(end)[1] for end in ends if end or not any(ends))
    minimum, maximum = (math.ldexp(end, -exponent) for end in ends)
    gain = (maximum - minimum) / steps
    offset = minimum - lowest * gain
    squares = gain * gain * squares + offset * (2 * gain * total + offset * finite)
    return Sums(exponent, gain * total + offset * finite, squares)


def _add_raw(totals: RunningTotals, span: Span, column: int, place: Place) -> None:
    for first in range(place.first, place.end, COPY_SAMPLES):
        held, _, (values,) = span.view.samples([column], first, min(first + COPY_SAMPLES, place.end))
        if held > first:
            raise GoneError
        totals.add_values(values)
