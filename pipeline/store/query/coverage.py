"""What is held of one signal over a range: which samples are raw, which only summarised, and which lack.

A source's signals reach back different lengths, so this is never asked of a source or of the hub.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np

from pipeline.native.records import Int64s
from pipeline.protocol.results import CountedGap, Coverage, Gap, GapCause, SampleSpan
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.spans import Span, gaps_by_span, split_runs
from pipeline.store.query.view import CAUSES, Place, element_indices

SPACING_SAMPLES = 256
"""A signal's period is measured over this many samples, since a declared rate may be absent or wrong."""
MAX_UNKNOWN_PERIOD_NS = 60 * 10**9
"""A signal that has had only one sample is taken for slow, and not for stalled, for this long."""
SLACK = 1 / 16
"""Of a period: how far from its time a sample may lie without a neighbour being taken for missing."""
CLOCK_ROUNDING_NS = 2
"""A time that is taken to stream time and back may move this far."""
_CAUSES: tuple[GapCause, ...] = get_args(GapCause)
# Gaps are counted as rows of a table, since an overrunning loop makes thousands a second.
_START, _STOP, _CAUSE, _LOST, _SAMPLES, _LACKING = range(6)
_FIELDS = 6
_LOSS = _CAUSES.index("loss")


class Stretch(NamedTuple):
    """Consecutive samples of one span, all raw or all only summarised. Times are wall times."""

    span: Span
    first: int
    end: int
    start_ns: int
    stop_ns: int
    is_raw: bool

    def indices(self, element: int | None) -> range:
        return element_indices(range(self.first, self.end), element, self.span.view.plan.elements)

    def is_numbered_as(self, other: Stretch) -> bool:
        return self.span.view.origin == other.span.view.origin


class Spacing(NamedTuple):
    """Of a signal's samples where there is no gap."""

    period_ns: float
    """0 if it is unknown."""
    longest_ns: float
    """A stretch without a sample that is longer than this lacks one."""


def stretches_in(span: Span, place: Place, first_raw: tuple[int, int] | None = None) -> list[Stretch]:
    """A reader that the writer has overtaken gives `first_raw`: the index and time of what it did get."""
    start_ns, stop_ns = span.clock.wall(place.first_ns), span.clock.wall(place.last_ns)
    raw_first = first_raw[0] if first_raw else place.raw_first
    if raw_first <= place.first:
        return [Stretch(span, place.first, place.end, start_ns, stop_ns, is_raw=True)]
    raw_ns = ENDLESS_NS if raw_first >= place.end else first_raw[1] if first_raw else span.time_of(raw_first)
    if raw_ns > stop_ns:
        return [Stretch(span, place.first, place.end, start_ns, stop_ns, is_raw=False)]
    return [
        Stretch(span, place.first, raw_first, start_ns, raw_ns - 1, is_raw=False),
        Stretch(span, raw_first, place.end, raw_ns, stop_ns, is_raw=True),
    ]


def without_overlap(stretches: Sequence[Stretch]) -> list[Stretch]:
    """A bucket at the edge of a hold or of a file also counts samples that its neighbour has."""
    kept: list[Stretch] = []
    for stretch in stretches:
        while kept and stretch.is_raw and not kept[-1].is_raw and _overlap(kept[-1], stretch):
            earlier = kept.pop()
            if earlier.first < stretch.first:
                kept.append(earlier._replace(end=stretch.first))
        first = kept[-1].end if kept and not stretch.is_raw and _overlap(kept[-1], stretch) else stretch.first
        if first < stretch.end:
            kept.append(stretch._replace(first=first))
        elif not kept[-1].is_raw:
            kept[-1] = kept[-1]._replace(stop_ns=stretch.stop_ns)
    return kept


def expired_gaps(stretches: Sequence[Stretch], element: int | None) -> list[CountedGap]:
    """One for each part of a run that is not raw, from the raw sample before it to the one after."""
    gaps = []
    raw_numbers = [number for number, stretch in enumerate(stretches) if stretch.is_raw]
    for before, after in pairwise([-1, *raw_numbers, len(stretches)]):
        summarised = stretches[before + 1 : after]
        if not summarised:
            continue
        around = stretches[max(before, 0) : after + 1]
        unlisted = [
            earlier._replace(first=earlier.end, end=later.first)
            for earlier, later in pairwise(around)
            if earlier.is_numbered_as(later)
        ]
        lacking = [*summarised, *unlisted]
        samples = sum(len(stretch.indices(element)) for stretch in lacking)
        if samples:
            start_ns = stretches[before].stop_ns if before >= 0 else summarised[0].start_ns - 1
            stop_ns = stretches[after].start_ns if after < len(stretches) else summarised[-1].stop_ns + 1
            is_damaged = any(stretch.span.view.is_damaged(stretch.first, stretch.end) for stretch in lacking)
            gaps.append(
                CountedGap(start_ns, stop_ns, "damaged" if is_damaged else "expired", samples=samples)
            )
    return gaps


def with_expired(gaps: Sequence[Gap], expired: Sequence[Gap]) -> list[Gap]:
    """In time order. An expired gap takes the place of those within it, and of one that it goes on from."""
    if not expired:
        return list(gaps)
    joined = list[Gap]()
    for each in expired:
        if joined and each.start_ns < joined[-1].stop_ns:
            joined[-1] = replace(joined[-1], stop_ns=max(each.stop_ns, joined[-1].stop_ns))
        else:
            joined.append(Gap(each.start_ns, each.stop_ns, each.cause))
    starts_ns = [each.start_ns for each in joined]

    def is_within(gap: Gap) -> bool:
        number = bisect_right(starts_ns, gap.start_ns) - 1
        return number >= 0 and gap.stop_ns <= joined[number].stop_ns

    return sorted([*joined, *(gap for gap in gaps if not is_within(gap))], key=lambda gap: gap.start_ns)


def spacing_of(span: Span, name: str, near: int) -> Spacing:
    """From the raw samples nearest to an index, or else from a summary."""
    view, column = span.view, span.view.column_of(name)
    whole = view.locate(-ENDLESS_NS, ENDLESS_NS, span.end)
    declared_hz = view.plan.signals[column].rate_hz
    period_ns = 1e9 / declared_hz if 1e-9 < declared_hz < math.inf else 0.0
    if whole is None:
        return Spacing(period_ns, period_ns or MAX_UNKNOWN_PERIOD_NS)
    # Over whole cycles, since an array's elements may be nearer each other than its cycles are.
    count = SPACING_SAMPLES + min(view.plan.elements, 64 * SPACING_SAMPLES)
    first = max(min(near, whole.end) - count, whole.raw_first, whole.first)
    end = min(first + count, whole.end)
    stream_ns = view.samples([column], first, end)[1] if first < end else np.empty(0, np.int64)
    if len(stream_ns) < 2:
        heads = view.reduce([column], whole.first, whole.first + 1, 1, 1).heads
        if len(heads) and heads["count"][0] > 1:
            period_ns = int(heads["last_ns"][0] - heads["first_ns"][0]) / int(heads["count"][0] - 1)
        return Spacing(period_ns, 1.5 * period_ns or MAX_UNKNOWN_PERIOD_NS)
    rows = view.gaps(int(stream_ns[0]) + 1, int(stream_ns[-1]) - 1) if view.has_gaps else None
    is_even = np.ones(len(stream_ns) - 1, bool) if rows is None else ~np.isin(stream_ns[1:], rows["after_ns"])
    steps_ns = np.diff(span.clock.move_to_wall(stream_ns))[is_even]
    steps_ns = steps_ns[steps_ns >= 0]
    if len(steps_ns):
        period_ns = float(steps_ns.mean())
        return Spacing(period_ns, 2 * float(steps_ns.max()) - period_ns * (1 - SLACK) + 1)
    if rows is not None and len(rows) and not period_ns:  # No two samples are neighbours.
        lengths_ns = rows["after_ns"] - rows["before_ns"]
        period_ns = float(np.median(lengths_ns / (1 + np.maximum(rows["lost_updates"], 1))))
    return Spacing(period_ns, 1.5 * period_ns or MAX_UNKNOWN_PERIOD_NS)


@dataclass(frozen=True)
class CoverageQuery:
    """Works out the Coverage of one range from a signal's spans. It reads next to no samples."""

    spans: list[Span]
    name: str
    element: int | None
    start_ns: int
    stop_ns: int
    had_earlier: bool
    """Whether samples that came before the oldest span count as expired. A recording never had them."""

    def coverage(self, max_gaps: int | None) -> Coverage:
        raw, summarised, tables = list[SampleSpan](), list[SampleSpan](), [_table([])]
        for run in split_runs(self.spans):
            if run[0].start_ns > self.stop_ns or run[-1].stop_ns < self.start_ns:
                continue
            places = ((span, span.locate(self.start_ns, self.stop_ns)) for span in run)
            found = [stretch for span, place in places if place for stretch in stretches_in(span, place)]
            stretches = without_overlap(list(map(self._clipped, found)))
            raw += self._sample_spans(stretches, is_raw=True)
            summarised += self._sample_spans(stretches, is_raw=False)
            if max_gaps != 0:
                tables.append(self._gaps_of_run(run, stretches))
        if max_gaps == 0:
            return Coverage(tuple(raw), tuple(summarised), ())
        inner = np.concatenate(tables)
        table = np.concatenate((self._before_oldest(inner), inner, self._after_newest()))
        rows = _joined(table, max_gaps).tolist()
        gaps = (CountedGap(start, stop, _CAUSES[cause], *counts) for start, stop, cause, *counts in rows)
        return Coverage(tuple(raw), tuple(summarised), tuple(gaps))

    def expired_before_oldest(self) -> list[Gap]:
        """The part of the range of which not even a summary is left."""
        if not (self.had_earlier and self.spans and -ENDLESS_NS < self.start_ns <= self.stop_ns):
            return []
        oldest = self.spans[0]
        place = oldest.locate() if self.start_ns < oldest.start_ns else None
        if place is None:
            return []
        from_ns, first_ns = self.start_ns, oldest.clock.wall(place.first_ns)
        if not oldest.view.samples_before(self.name):
            if not place.first:
                return []
            if not oldest.view.is_on_disk:  # The clock map outlives the samples, and shows when they began.
                from_ns = max(from_ns, int(oldest.clock.breakpoints["wall_ns"][0]))
        if first_ns - from_ns < spacing_of(oldest, self.name, place.first).period_ns * (1 - SLACK):
            return []
        return (
            [Gap(from_ns - 1, min(first_ns, self.stop_ns + 1), "expired")] if from_ns <= self.stop_ns else []
        )

    def _clipped(self, stretch: Stretch) -> Stretch:
        """Without the samples that a summary at either end has beyond the range."""
        if stretch.is_raw:
            return stretch
        first, end = stretch.first, stretch.end
        if stretch.start_ns - self.start_ns <= CLOCK_ROUNDING_NS:
            first = min(max(self._index_at(stretch.span, stretch.start_ns, math.ceil) or 0, first), end - 1)
        if self.stop_ns - stretch.stop_ns <= CLOCK_ROUNDING_NS:
            last = self._index_at(stretch.span, stretch.stop_ns, math.floor)
            end = end if last is None else min(max(last, first) + 1, end)
        return stretch._replace(first=first, end=end)

    def _index_at(self, span: Span, time_ns: int, rounded: Callable[[float], int]) -> int | None:
        """A summary has no long gap, so its samples are taken to be evenly spaced."""
        stream_ns = span.clock.last_stream_ns_by(span.run, time_ns)
        place = span.view.locate(stream_ns, stream_ns, span.end)
        if place is None or place.raw_first <= place.first:
            return None
        heads = span.view.reduce([span.view.column_of(self.name)], place.first, place.first + 1, 1, 1).heads
        if not len(heads):
            return None
        first, count, first_ns, last_ns = heads[0].item()
        return int(first + rounded((stream_ns - first_ns) * (count - 1) / max(last_ns - first_ns, 1)))

    def _sample_spans(self, stretches: list[Stretch], *, is_raw: bool) -> list[SampleSpan]:
        found: list[SampleSpan] = []
        goes_on = False
        for earlier, stretch in zip([None, *stretches], stretches, strict=False):
            is_unbroken = earlier and (not earlier.is_numbered_as(stretch) or earlier.end >= stretch.first)
            goes_on = goes_on and stretch.is_raw == is_raw and bool(is_unbroken)
            indices = stretch.indices(self.element)
            if stretch.is_raw != is_raw or not indices:
                continue
            start_ns, stop_ns = stretch.start_ns, stretch.stop_ns
            if is_raw and self.element is not None:
                start_ns, stop_ns = stretch.span.time_of(indices[0]), stretch.span.time_of(indices[-1])
            if goes_on:
                found[-1] = SampleSpan(found[-1].start_ns, stop_ns, found[-1].samples + len(indices))
            else:
                found.append(SampleSpan(start_ns, stop_ns, len(indices)))
            goes_on = True
        return found

    def _gaps_of_run(self, run: list[Span], stretches: list[Stretch]) -> Int64s:
        table = np.concatenate([_table([]), *self._stored_gaps(run)])
        for gap in expired_gaps(stretches, self.element):
            is_within = (table[:, _START] >= gap.start_ns) & (table[:, _STOP] <= gap.stop_ns)
            row = _table([gap])
            # What was never received lacks too, beside what has expired.
            row[:, _LOST] = table[is_within, _LOST].sum()
            row[:, _SAMPLES] = gap.samples + table[is_within & (table[:, _CAUSE] == _LOSS), _SAMPLES].sum()
            row[:, _LACKING] = min(gap.stop_ns - 1, self.stop_ns) - max(gap.start_ns, self.start_ns - 1)
            table = np.concatenate((table[~is_within], row))
        return table[np.argsort(table[:, _START], kind="stable")]

    def _stored_gaps(self, run: list[Span]) -> Iterator[Int64s]:
        earlier_spans = {id(later): earlier for earlier, later in pairwise(run)}
        for span, seam, rows, spans_ns in gaps_by_span(run, self.start_ns, self.stop_ns):
            if not (seam or len(rows)):
                continue
            own = np.zeros((len(rows), _FIELDS), np.int64)
            own[:, [_START, _STOP]], own[:, _LOST] = spans_ns, rows["lost_updates"]
            for code, cause in CAUSES.items():
                own[rows["cause"] == code, _CAUSE] = _CAUSES.index(cause)
            near = int(rows["index"][-1]) if len(rows) else span.indices.start
            table = np.concatenate((_table([seam] if seam else []), own))
            period_ns = spacing_of(span, self.name, near).period_ns
            table = self._counted(table, span, period_ns)
            if seam and len(table) and table[0, _START] == seam.start_ns:
                self._count_by_index(table[0], earlier_spans[id(span)], span, period_ns)
            yield table

    def _count_by_index(self, row: Int64s, earlier: Span, later: Span, period_ns: float) -> None:
        """The hub numbered the samples that it has lost, so a silence among them does not count."""
        before, after = earlier.locate(), later.locate()
        if before is None or after is None:
            return
        first = before.end
        if earlier.view.origin != later.view.origin:
            if _CAUSES[row[_CAUSE]] != "overrun":
                return
            first = -later.view.samples_between(earlier.view, before.end, self.name)
        if first >= after.first:
            return
        samples = len(Stretch(later, first, after.first, 0, 0, is_raw=False).indices(self.element))
        is_inside = self.start_ns <= row[_START] and row[_STOP] <= self.stop_ns
        row[_SAMPLES] = samples if is_inside else min(samples, row[_SAMPLES])
        if period_ns:
            row[_LACKING] = min(row[_LACKING], round((after.first - first) * period_ns))

    def _counted(self, table: Int64s, span: Span, period_ns: float) -> Int64s:
        """With what each gap lacks of the range, and without those at its ends that lack none of it."""
        lengths_ns = np.maximum(table[:, _STOP] - table[:, _START], 1).astype(float)
        steps = np.maximum(np.rint(lengths_ns / max(period_ns, 1)), 1) if period_ns else np.ones(len(table))
        step_ns = lengths_ns / steps
        low_ns = np.maximum(self.start_ns, table[:, _START]) - table[:, _START]
        high_ns = np.minimum(self.stop_ns, table[:, _STOP]) - table[:, _START]
        due = (
            np.minimum(np.floor(high_ns / step_ns), steps - 1) - np.maximum(np.ceil(low_ns / step_ns), 1) + 1
        )
        table[:, _SAMPLES] = np.rint(np.maximum(due, 0) / self._stride(span))
        # Each sample stands for half a period on either side of it.
        margin_ns = step_ns / 2 if period_ns else 0
        lacking_ns = np.minimum(high_ns, lengths_ns - margin_ns) - np.maximum(low_ns, margin_ns)
        table[:, _LACKING] = np.rint(np.maximum(lacking_ns, 0))
        is_inside = (table[:, _START] >= self.start_ns) & (table[:, _STOP] <= self.stop_ns)
        return table.compress(is_inside | ((due if period_ns else table[:, _LACKING]) > 0), axis=0)

    def _before_oldest(self, inner: Int64s) -> Int64s:
        if not -ENDLESS_NS < self.start_ns <= self.stop_ns:
            return _table([])
        if not self.spans:
            gaps = [Gap(self.start_ns - 1, self.stop_ns + 1, "not held")] * (self.stop_ns < ENDLESS_NS)
            return _table(gaps, lacking_ns=self.stop_ns - self.start_ns)
        oldest = min(self.spans, key=lambda span: span.start_ns)
        first_ns = oldest.extent()[0]
        # A file may begin with the gap that came before its first sample.
        if len(inner) and inner[:, _START].min() < first_ns:
            first_ns = int(inner[:, _START].min()) + 1
        if first_ns <= self.start_ns:
            return _table([])
        spacing, rows = spacing_of(oldest, self.name, oldest.indices.start), []
        for gap in self.expired_before_oldest() if oldest is self.spans[0] else ():
            rows.append(
                self._edge(replace(gap, stop_ns=min(gap.stop_ns, first_ns)), oldest, spacing, first_ns)
            )
            first_ns = gap.start_ns + 1
        if first_ns - self.start_ns > spacing.longest_ns or (
            not spacing.period_ns and first_ns > self.stop_ns
        ):
            gap = Gap(self.start_ns - 1, min(first_ns, self.stop_ns + 1), "not held")
            rows.insert(0, self._edge(gap, oldest, spacing, first_ns))
        return np.concatenate([_table([]), *rows])

    def _after_newest(self) -> Int64s:
        if not (self.spans and self.start_ns <= self.stop_ns < ENDLESS_NS):
            return _table([])
        newest = max(self.spans, key=lambda span: span.stop_ns)
        last_ns = newest.extent()[1]
        if last_ns >= self.stop_ns:
            return _table([])
        spacing = spacing_of(newest, self.name, newest.indices.stop)
        if self.stop_ns - last_ns <= spacing.longest_ns:
            return _table([])
        gap = Gap(last_ns, self.stop_ns + 1, "stalled" if last_ns >= self.start_ns else "silent")
        return self._edge(gap, newest, spacing, last_ns)

    def _edge(self, gap: Gap, span: Span, spacing: Spacing, sample_ns: int) -> Int64s:
        """A gap that has a sample on one side only, at `sample_ns`."""
        ends_ns = max(gap.start_ns + 1, self.start_ns), min(gap.stop_ns - 1, self.stop_ns)
        near_ns, far_ns = sorted(abs(each - sample_ns) for each in ends_ns)
        period_ns = spacing.period_ns
        due = math.floor(far_ns / period_ns) - math.ceil(near_ns / period_ns) + 1 if period_ns else 0
        lacking_ns = max(far_ns - max(near_ns, round(period_ns / 2)), 0)
        return _table([gap], min(round(max(due, 0) / self._stride(span)), ENDLESS_NS), lacking_ns)

    def _stride(self, span: Span) -> int:
        return 1 if self.element is None else span.view.plan.elements


def _table(gaps: Sequence[Gap], samples: int = 0, lacking_ns: int = 0) -> Int64s:
    rows = [
        (g.start_ns, g.stop_ns, _CAUSES.index(g.cause), g.lost_updates, samples, lacking_ns) for g in gaps
    ]
    return np.array(rows, np.int64).reshape(-1, _FIELDS)


def _joined(table: Int64s, max_gaps: int | None) -> Int64s:
    """Joins the nearest gaps that have one cause, until few enough are left or each cause has only one."""
    if max_gaps is None or len(table) <= max_gaps:
        return table
    table = table[np.lexsort((table[:, _START], table[:, _CAUSE]))]
    apart_ns = table[1:, _START] - table[:-1, _STOP]
    is_cut = np.diff(table[:, _CAUSE]) != 0
    apart_ns[is_cut] = ENDLESS_NS
    is_cut[np.argsort(-apart_ns, kind="stable")[: max_gaps - 1]] = True
    starts = np.flatnonzero(np.append(True, is_cut))
    joined = table[starts]
    joined[:, _STOP] = np.maximum.reduceat(table[:, _STOP], starts)
    joined[:, _LOST:] = np.add.reduceat(table[:, _LOST:], starts)
    return joined[np.argsort(joined[:, _START], kind="stable")]


def _overlap(earlier: Stretch, later: Stretch) -> bool:
    return earlier.is_numbered_as(later) and later.first < earlier.end
