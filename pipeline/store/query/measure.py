"""Measure a range from its summaries, or from its raw samples where their sums cannot serve."""

from __future__ import annotations

import math

import numpy as np

from pipeline.protocol.results import Measurement
from pipeline.store.catalog import StoredSignal
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.query.coverage import with_expired
from pipeline.store.query.signal_range import Part, SignalRange, check_size
from pipeline.store.query.spans import Span, holes_in
from pipeline.store.query.totals import RunningTotals, Sums
from pipeline.store.query.view import COPY_SAMPLES, GoneError, Place

MIN_SQUARED = 1e-140
"""A summary's sum of squares has lost its precision if no value was as large as this."""


def measurement_of(asked: SignalRange) -> Measurement:
    totals, parts, expired = RunningTotals(), list(asked.parts(asked.spans)), asked.expired_before_oldest()
    if asked.finder.element is None:
        for part in _each_sample_once(parts):
            _add_part(totals, *part)
    else:  # An element has no summaries of its own.
        check_size(parts)
        for run in asked.by_run():
            got = asked.samples_of(run.parts)
            for each in got:
                totals.add_values(each.values)
            expired += asked.expired_in(run, got)
    return totals.result(tuple(with_expired(holes_in(asked.spans, asked.start_ns, asked.stop_ns), expired)))


def _can_start_at(part: Part, index: int) -> bool:
    """Where the rings lapped the recorder, a file's buckets do not start where the rings' do."""
    if part.place.raw_first <= index:
        return True
    heads = part.span.view.reduce([part.column], index, index + 1, ENDLESS_NS, 1).heads
    return bool(len(heads) and heads["first_index"][0] == index)


def _takes_in(later: Part, earlier: Part) -> bool:
    """Whether a part's first bucket reaches back over all of a short hold."""
    own, other = later.place, earlier.place
    is_around = own.first <= other.first and other.end <= min(own.end, own.raw_first)
    return is_around and other.is_raw and earlier.span.shares_samples_with(later.span)


def _each_sample_once(parts: list[Part]) -> list[Part]:
    """A bucket at the edge of a hold has samples on both sides, so the part that is raw there gives way."""
    kept = parts[:1]
    for given in parts[1:]:
        part = given
        while kept and _takes_in(part, kept[-1]):
            part = part._replace(place=part.place._replace(first_ns=kept.pop().place.first_ns))
        earlier, later = kept[-1].place if kept else part.place, part.place
        if not kept or later.first >= earlier.end or not kept[-1].span.shares_samples_with(part.span):
            kept.append(part)
        elif later.raw_first > earlier.end and max(earlier.raw_first, earlier.first + 1) <= later.first:
            kept[-1:] = kept[-1]._replace(place=earlier._replace(end=later.first)), part
        elif earlier.end < later.end and not _can_start_at(part, earlier.end):
            # Counting a few twice, which the resolution then states, is better than missing a peak.
            kept.append(part._replace(place=later._replace(first_ns=earlier.last_ns)))
        elif earlier.end < later.end:
            kept.append(part._replace(place=later._replace(first=earlier.end)))
        else:
            kept[-1] = kept[-1]._replace(place=earlier._replace(last_ns=later.last_ns))
    return kept


def _add_part(totals: RunningTotals, span: Span, place: Place, column: int) -> None:
    """It takes in more than `place`, where a bucket has to stand in for raw samples."""
    view, signal = span.view, span.view.plan.signals[column]
    heads, cells, _ = view.reduce([column], place.first, place.end, ENDLESS_NS, 1)
    count = int(heads["count"].sum())
    if place.is_raw and count < place.end - place.first:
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
            if place.is_raw:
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
