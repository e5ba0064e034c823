"""Queries on one signal, by wall time, across all that the rings and the disk hold of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.native.records import Int64s
from pipeline.protocol.results import (
    Coverage,
    Gap,
    Measurement,
    Run,
    StreamRange,
    Trace,
    extent_of_runs,
    join_runs,
    joined_values,
)
from pipeline.store.catalog import StoredSignal
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.query import envelope
from pipeline.store.query.coverage import (
    CoverageQuery,
    Stretch,
    expired_gaps,
    stretches_in,
    with_expired,
    without_overlap,
)
from pipeline.store.query.measure import add_place
from pipeline.store.query.span_finder import Disk, SharedSpans, SpanFinder
from pipeline.store.query.spans import Span, gaps_in, holes_in, run_of, split_runs
from pipeline.store.query.view import GoneError, HoleError, Place
from pipeline.store.reader import StoreReader
from pipeline.store.tally import RunningTotals
from pipeline.store.track_view import COPY_SAMPLES

Result = TypeVar("Result")

MAX_ATTEMPTS = 20
"""Another is needed only if the writer removes a generation in the course of this one."""
MAX_OVERTAKEN_ATTEMPTS = 3
"""After so many, a read that the writer keeps overtaking gives what it got, and a gap."""
MAX_HOLES = 10_000
"""Each damaged file that a query finds costs it one more attempt."""
MAX_DISK_SAMPLES = 2**28
"""That one query may take raw from the disk, which can hold far more than fits in memory."""


class _Part(NamedTuple):
    """What one span has of the range asked for."""

    span: Span
    place: Place
    column: int

    @property
    def signal(self) -> StoredSignal:
        return self.span.view.plan.signals[self.column]

    def cut(self, leap_ns: int) -> list[_Part]:
        """Where wall time leaps. Columns lie along the line, where two epochs may be much nearer."""
        span, place = self.span, self.place
        leaps_ns = span.clock.leaps(place.first_ns, place.last_ns, leap_ns)
        if not leaps_ns:
            return [self]
        edges_ns = pairwise([place.first_ns, *leaps_ns, place.last_ns + 1])
        places = (span.view.locate(start_ns, end_ns - 1, span.end) for start_ns, end_ns in edges_ns)
        return [self._replace(place=each) for each in places if each] or [self]


class _RunParts(NamedTuple):
    """One run, and what it has of the range asked for."""

    spans: list[Span]
    parts: list[_Part]

    @property
    def ends_ns(self) -> tuple[int, int]:
        first, last = self.parts[0], self.parts[-1]
        return first.span.clock.wall(first.place.first_ns), last.span.clock.wall(last.place.last_ns)


class _Samples(NamedTuple):
    times_ns: Int64s
    values: NDArray[Any]
    is_whole: bool
    """Whether none of the part's had expired."""


class SignalReader:
    """`element` picks one of each cycle's values. Those have no summaries, so only raw samples serve.

    Where runs overlap in wall time, a query takes in them all, unless `stream` picks some.

    Histories that are given one `shared` dict lay each group out once between them, and so see the rings as
    they were at the first query. They belong to one thread, for one round of queries.
    """

    def __init__(
        self,
        store: StoreReader | None,
        name: str,
        element: int | None = None,
        shared: SharedSpans | None = None,
        disk: Disk | None = None,
        stream: StreamRange | None = None,
    ) -> None:
        self._finder = SpanFinder(store, disk, name, element, shared, stream)
        self._name, self._element = name, element
        self._attempts = 0
        """That the query under way has made in vain."""

    @property
    def element(self) -> int | None:
        return self._element

    def of_run(self, run: Run) -> SignalReader:
        return self._with(replace(self._finder, stream=run.stream))

    def flattened(self) -> SignalReader:
        """For a client that needs rising times: of the runs that reach over a time, it has the newest."""
        return self._with(replace(self._finder, is_flat=True))

    def runs(self) -> list[Run]:
        """Oldest first."""
        if self._element is None:
            return self._retrying(self._finder.runs)
        everything = -ENDLESS_NS, ENDLESS_NS
        return self._query(everything, lambda spans: list(filter(None, map(self._run_of, split_runs(spans)))))

    def extent(self) -> tuple[int, int] | None:
        return extent_of_runs(self.runs())

    def coverage(self, start_ns: int, stop_ns: int, max_gaps: int | None = None) -> Coverage:
        """Beyond `max_gaps`, the nearest gaps of a cause are joined. With 0, none is looked for."""
        asked = _range_ns(start_ns, stop_ns)
        return self._query(asked, lambda spans: self._survey(spans, *asked).coverage(max_gaps))

    def count(self, start_ns: int, stop_ns: int) -> int:
        """How many samples `read` would give."""
        asked = _range_ns(start_ns, stop_ns)
        return self._query(asked, lambda spans: sum(map(self._raw_count, self._parts(spans, *asked))))

    def read(self, start_ns: int, stop_ns: int) -> Trace:
        def read(spans: list[Span]) -> Trace:
            unheld = self._survey(spans, *asked).expired_before_oldest()
            return self._read_runs(self._runs_in(spans, *asked), *asked, unheld)

        asked = _range_ns(start_ns, stop_ns)
        return self._query(asked, read)

    def envelope(self, start_ns: int, stop_ns: int, points: int) -> Trace:
        if not points >= 2:
            raise PipelineError(f"an envelope needs at least 2 points, not {points}")
        asked = _range_ns(start_ns, stop_ns)
        return self._query(asked, lambda spans: self._envelope(spans, *asked, int(min(points, ENDLESS_NS))))

    def measure(self, start_ns: int, stop_ns: int) -> Measurement:
        def measure(spans: list[Span]) -> Measurement:
            totals, parts = RunningTotals(), self._parts(spans, *asked)
            expired = self._survey(spans, *asked).expired_before_oldest()
            if self._element is None:
                for part in _each_sample_once(parts):
                    add_place(totals, part.span, part.column, part.place)
            else:
                _check_size(parts)
                for run in self._runs_in(spans, *asked):
                    got = self._samples_of(run.parts)
                    for each in got:
                        totals.add_values(each.values)
                    expired += self._expired(run, got, asked[0])
            return totals.result(tuple(with_expired(holes_in(spans, *asked), expired)))

        asked = _range_ns(start_ns, stop_ns)
        return self._query(asked, measure)

    def raw_places(self, start_ns: int, stop_ns: int) -> list[tuple[Span, Place]]:
        """Where the samples are that `read` would give, in its order."""
        asked = _range_ns(start_ns, stop_ns)
        _check_size(parts := self._query(asked, lambda spans: self._parts(spans, *asked)))
        return [(span, place) for span, place, _ in parts if place.raw_first < place.end]

    def disk_places(self, start_ns: int, stop_ns: int) -> list[tuple[Span, Place]]:
        """What the disk would answer for, raw or summarised."""
        asked = _range_ns(start_ns, stop_ns)
        parts = self._query(asked, lambda spans: self._parts([s for s in spans if s.view.is_on_disk], *asked))
        return [(span, place) for span, place, _ in parts]

    def _survey(self, spans: list[Span], start_ns: int, stop_ns: int) -> CoverageQuery:
        had_earlier = bool(spans) and start_ns < spans[0].start_ns and self._finder.has_lost_earlier(spans[0])
        return CoverageQuery(spans, self._name, self._element, start_ns, stop_ns, had_earlier)

    def _with(self, finder: SpanFinder) -> SignalReader:
        other = copy(self)
        other._finder = finder
        return other

    def _query(self, range_ns: tuple[int, int], query: Callable[[list[Span]], Result]) -> Result:
        return self._retrying(lambda: query(self._finder.spans(range_ns[0])))

    def _retrying(self, query: Callable[[], Result]) -> Result:
        self._attempts = holes = 0
        while self._attempts < MAX_ATTEMPTS and holes < MAX_HOLES:
            try:
                return query()
            except HoleError:
                holes += 1
            except GoneError:
                self._attempts += 1
            self._finder.forget()
        raise PipelineError("the samples are replaced faster than they can be read; try a shorter range")

    def _parts(self, spans: list[Span], start_ns: int, stop_ns: int) -> list[_Part]:
        return [
            _Part(span, place, span.view.column_of(self._name))
            for span in spans
            if (place := span.locate(start_ns, stop_ns))
        ]

    def _element_extent(self, parts: list[_Part]) -> tuple[int, int] | None:
        held = [(part.span, indices) for part in parts if (indices := self._indices(part))]
        if not held:
            return None
        (oldest, first_indices), (newest, last_indices) = held[0], held[-1]
        return oldest.time_of(first_indices[0]), newest.time_of(last_indices[-1])

    def _raw_count(self, part: _Part) -> int:
        return len(self._indices(part))

    def _indices(self, part: _Part) -> range:
        first = max(part.place.first, part.place.raw_first)
        if self._element is None:
            return range(first, part.place.end)
        elements = part.span.view.plan.elements
        return range(first + (self._element - first) % elements, part.place.end, elements)

    def _samples_of(self, parts: list[_Part]) -> list[_Samples]:
        """The rings are read first, since they roll while the disk is being read."""
        in_memory = {n: self._samples(part) for n, part in enumerate(parts) if not part.span.view.is_on_disk}
        is_overtaken = any(len(got.times_ns) < self._raw_count(parts[n]) for n, got in in_memory.items())
        if is_overtaken and self._finder.disk and self._attempts < MAX_OVERTAKEN_ATTEMPTS:
            raise GoneError  # The history may have what the rings have just dropped.
        return [in_memory.get(number) or self._samples(part) for number, part in enumerate(parts)]

    def _samples(self, part: _Part) -> _Samples:
        indices, times, values = self._indices(part), list[Int64s](), list[NDArray[Any]]()
        is_whole = part.place.raw_first <= part.place.first
        # An element is read in slices, so that the whole array is never copied at once.
        stride = max(len(indices), 1) if indices.step == 1 else math.ceil(COPY_SAMPLES / indices.step)
        for at in range(0, len(indices), stride):
            wanted = indices[at : at + stride]
            first, stream_ns, stored = part.span.view.samples([part.column], wanted[0], wanted[-1] + 1)
            if first > wanted[0]:  # The writer got there first, and what is returned must have no hole.
                times, values, is_whole = [], [], False
            picked = slice((wanted[0] - first) % indices.step, None, indices.step)
            times.append(part.span.clock.move_to_wall(np.ascontiguousarray(stream_ns[picked])))
            values.append(part.signal.physical(np.ascontiguousarray(stored[0, picked])))
        return _Samples(_joined(times, np.dtype(np.int64)), _joined(values, part.signal.dtype), is_whole)

    def _run_of(self, spans: list[Span]) -> Run | None:
        run = run_of(spans)
        if self._element is None:
            return run
        extent = self._element_extent(self._parts(spans, -ENDLESS_NS, ENDLESS_NS))
        return Run(*extent, run.stream) if extent else None

    def _runs_in(self, spans: list[Span], start_ns: int, stop_ns: int) -> list[_RunParts]:
        """Those that reach into the range, or else one with nothing."""
        runs = [
            run for run in split_runs(spans) if run[0].start_ns <= stop_ns and run[-1].stop_ns >= start_ns
        ]
        return [_RunParts(run, self._parts(run, start_ns, stop_ns)) for run in runs or [[]]]

    def _join(self, runs: list[_RunParts], traces: list[Trace]) -> Trace:
        if len(traces) == 1:
            return traces[0]
        found = ((self._run_of(run.spans), trace) for run, trace in zip(runs, traces, strict=True))
        kept = [(run, trace) for run, trace in found if run]
        return join_runs(kept) if kept else traces[-1]

    def _read_runs(self, runs: list[_RunParts], start_ns: int, stop_ns: int, unheld: list[Gap]) -> Trace:
        """`unheld` is what has expired before the oldest run's summaries."""
        _check_size([part for run in runs for part in run.parts])
        traces = [self._read(run, start_ns, stop_ns, unheld if run is runs[0] else []) for run in runs]
        return self._join(runs, traces)

    def _read(self, run: _RunParts, start_ns: int, stop_ns: int, unheld: list[Gap]) -> Trace:
        got = self._samples_of(run.parts)
        times_ns = _joined([each.times_ns for each in got], np.dtype(np.int64))
        expired = unheld + self._expired(run, got, start_ns)
        gaps = with_expired(gaps_in(run.spans, start_ns, stop_ns, 0), expired)
        return Trace(times_ns, self._values([each.values for each in got]), tuple(gaps))

    def _expired(self, run: _RunParts, got: list[_Samples], start_ns: int) -> list[Gap]:
        if all(each.is_whole for each in got):
            return []
        pieces = [piece for pair in zip(run.parts, got, strict=True) for piece in self._pieces(*pair)]
        gaps = list[Gap](expired_gaps(without_overlap(pieces), self._element))
        first_ns = next((each.times_ns[0] for each in got if len(each.times_ns)), None)
        if start_ns <= -ENDLESS_NS and first_ns is not None:  # With no start, it begins where the samples do.
            return [gap for gap in gaps if gap.start_ns >= first_ns]
        return gaps

    def _pieces(self, part: _Part, got: _Samples) -> list[Stretch]:
        """By what was read, which is less than was found if the writer has overtaken the reader."""
        span, place, _ = part
        if not len(got.times_ns):
            return [] if got.is_whole else stretches_in(span, place, (place.end, 0))
        first = place.first if got.is_whole else self._indices(part)[-len(got.times_ns)]
        start_ns, stop_ns = int(got.times_ns[0]), int(got.times_ns[-1])
        *earlier, raw = stretches_in(span, place, (first, start_ns))
        return [*earlier, raw._replace(start_ns=start_ns, stop_ns=stop_ns)]

    def _envelope(self, spans: list[Span], start_ns: int, stop_ns: int, points: int) -> Trace:
        if self._element is not None:  # With no start, it still says what a scalar's envelope would have had.
            start_ns = max(start_ns, -ENDLESS_NS + 1)
        runs = self._runs_in(spans, start_ns, stop_ns)
        parts = [part for run in runs for part in run.parts]
        all_raw = self._element is not None or all(part.place.raw_first <= part.place.first for part in parts)
        if all_raw and sum(map(self._raw_count, parts)) <= points:
            return self._read_runs(runs, start_ns, stop_ns, [])
        if self._element is not None:
            _check_size(parts)
        if len(runs) == 1:
            return self._reduce_run(runs[0], start_ns, stop_ns, points)
        # The runs share the points by their lengths, so that their columns are about as wide.
        lengths_ns = [max(run.ends_ns[1] - run.ends_ns[0], 0) + 1 if run.parts else 0 for run in runs]
        spare, total_ns = max(points - 2 * sum(bool(run.parts) for run in runs), 0), sum(lengths_ns)
        traces = [
            self._reduce_run(run, start_ns, stop_ns, 2 + spare * length_ns // total_ns)
            for run, length_ns in zip(runs, lengths_ns, strict=True)
        ]
        trace = self._join(runs, traces)
        return _thinned(trace, points) if len(trace) > points else trace

    def _reduce_run(self, run: _RunParts, start_ns: int, stop_ns: int, points: int) -> Trace:
        spans, parts = run
        if not parts:
            return self._read(run, start_ns, stop_ns, [])
        first_ns, last_ns = run.ends_ns
        if self._element is not None:
            first_ns, last_ns = self._element_extent(parts) or (first_ns, last_ns)
        span_ns = max(last_ns - first_ns, 0)
        parts = [cut for part in parts for cut in part.cut(envelope.column_width_ns(span_ns, points // 2))]
        # Columns lie along the line, which is the longer of the two where a producer's clock is fast.
        if self._element is None:
            span_ns = max(span_ns, sum(part.place.last_ns - part.place.first_ns for part in parts))
        # Each seam splits a column in two.
        width_ns = envelope.column_width_ns(span_ns, max(points // 2 - len(parts) + 1, points // 4))
        pieces = [self._reduce(part, width_ns, points // 2) for part in parts]
        times_ns = _joined([piece.time_ns for piece in pieces], np.dtype(np.int64))
        values = self._values([piece.values for piece in pieces])
        if len(times_ns) > points:  # More epochs than columns.
            first_ns, last_ns = int(times_ns[0]), int(times_ns[-1])
            width_ns = max(width_ns, -(-(last_ns - first_ns + 1) // (points // 2)))
            places = envelope.extreme_places(times_ns, values, width_ns, first_ns)
            times_ns, values = times_ns[places], values[places]
        invalid_ns, _ = envelope.join_near(np.concatenate([piece.invalid_ns for piece in pieces]), width_ns)
        resolution_ns = max(width_ns, *(piece.resolution_ns for piece in pieces))
        gaps = gaps_in(spans, start_ns, stop_ns, width_ns)
        if self._element is not None:
            held = [piece for span, place, _ in run.parts for piece in stretches_in(span, place)]
            gaps = with_expired(gaps, expired_gaps(without_overlap(held), self._element))
        return Trace(times_ns, values, tuple(gaps), resolution_ns, invalid_ns)

    def _reduce(self, part: _Part, width_ns: int, limit: int) -> Trace:
        span, place, signal = part.span, part.place, part.signal
        if self._element is not None:
            times_ns, values, _ = self._samples(part)
            places, invalid_ns = (
                envelope.extreme_places(times_ns, values, width_ns),
                times_ns[~np.isfinite(values)],
            )
            return Trace(
                times_ns[places], values[places], invalid_ns=np.stack((invalid_ns, invalid_ns), axis=1)
            )
        limit = min(limit, (place.last_ns - place.first_ns) // width_ns + 2, place.end - place.first)
        heads, cells, coarse_ns = span.view.reduce([part.column], place.first, place.end, width_ns, limit)
        # A bucket that stands in for expired samples may reach beyond the range.
        stream_ns, keys, _ = envelope.extremes_in_order(cells, place.first_ns, place.last_ns)
        values = signal.physical(values_of_keys(keys, np.dtype(signal.stored_type)))
        invalid_ns = np.empty((0, 2), np.int64)
        if len(spoilt := (cells["finite"][:, 0] < heads["count"]).nonzero()[0]):
            ends_ns = heads["first_ns"][spoilt], heads["last_ns"][spoilt]
            invalid_ns = span.clock.move_to_wall(np.stack(ends_ns, axis=1))
        resolution_ns = span.clock.longest_wall_ns(max(width_ns, coarse_ns))
        return Trace(span.clock.move_to_wall(stream_ns), values, (), resolution_ns, invalid_ns)

    def _values(self, pieces: list[NDArray[Any]]) -> NDArray[Any]:
        return pieces[0] if len(pieces) == 1 and len(pieces[0]) else _joined(pieces, self._finder.dtype())


def _thinned(trace: Trace, points: int) -> Trace:
    """For more runs than columns: the extremes of each column, whichever run they are of."""
    order = np.argsort(trace.time_ns, kind="stable")
    times_ns = trace.time_ns[order]
    first_ns, last_ns = int(times_ns[0]), int(times_ns[-1])
    width_ns = max(trace.resolution_ns, -(-(last_ns - first_ns + 1) // (points // 2)))
    kept = np.sort(order[envelope.extreme_places(times_ns, trace.values[order], width_ns, first_ns)])
    seams = tuple(seam._replace(samples=int(kept.searchsorted(seam.samples))) for seam in trace.seams)
    return Trace(trace.time_ns[kept], trace.values[kept], trace.gaps, width_ns, trace.invalid_ns, seams)


def _check_size(parts: list[_Part]) -> None:
    places = (part.place for part in parts if part.span.view.is_on_disk)
    if (
        count := sum(max(place.end - max(place.first, place.raw_first), 0) for place in places)
    ) > MAX_DISK_SAMPLES:
        raise PipelineError(
            f"the range has {count:,} raw samples on disk, and one query takes at most {MAX_DISK_SAMPLES:,};"
            " choose a shorter range"
        )


def _joined(arrays: list[NDArray[Any]], dtype_if_none: np.dtype[Any]) -> NDArray[Any]:
    return joined_values([*arrays, np.empty(0, dtype_if_none)])


def _range_ns(start_ns: float, stop_ns: float) -> tuple[int, int]:
    """As Python ints: numpy's would overflow, and a float of this size cannot step by one."""
    if start_ns != start_ns or stop_ns != stop_ns:
        raise PipelineError(f"a range is two times in nanoseconds, not {start_ns} to {stop_ns}")
    start_ns, stop_ns = (max(min(each, ENDLESS_NS), -ENDLESS_NS) for each in (start_ns, stop_ns))
    return int(start_ns), int(stop_ns)


def _can_start_at(part: _Part, index: int) -> bool:
    """Where the rings lapped the recorder, a file's buckets do not start where the rings' do."""
    if part.place.raw_first <= index:
        return True
    heads = part.span.view.reduce([part.column], index, index + 1, ENDLESS_NS, 1).heads
    return bool(len(heads) and heads["first_index"][0] == index)


def _takes_in(later: _Part, earlier: _Part) -> bool:
    """Whether a part's first bucket reaches back over all of a short hold."""
    own, other = later.place, earlier.place
    is_around = own.first <= other.first and other.end <= min(own.end, own.raw_first)
    return is_around and other.raw_first <= other.first and earlier.span.shares_samples_with(later.span)


def _each_sample_once(parts: list[_Part]) -> list[_Part]:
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
