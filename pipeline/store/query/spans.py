"""Put a signal's generations, epochs and holds in the order that their samples came, each sample once.

The result is a list of spans, on which every query works. Wall time rises from one span to the next, except
where a run starts before the last one has ended. A hold answers for its range, unless the rings have it raw.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.protocol.results import Gap, GapCause, Run, StreamPosition, StreamRange
from pipeline.store.clock_map import ENDLESS_NS, ClockMap
from pipeline.store.query.view import NO_GAP_ROWS, Place, View, gap_ends_ns, gaps_of_rows
from pipeline.store.reader import RingView

_NO_SPANS_NS = np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class Span:
    """A range of wall time for which one view answers. Wall time only rises within it."""

    view: View
    clock: ClockMap
    run: range
    """The breakpoints of `clock` that it lies under."""
    end: int
    """The samples that `clock` is known to be right for."""
    epoch_ns: int
    """The stream time at which wall time stepped back to begin this run; -ENDLESS_NS if it did not."""
    last_stream_ns: int
    """The rings' stream time of one of the run's samples; in the rings, its newest."""
    indices: range
    """Of all the samples that the view has of the run, however the span is cut."""
    start_ns: int
    stop_ns: int
    whole: Place | None = None
    """Where all of it was when it was found, unless it has been cut since. It saves a search."""

    def cut(self, start_ns: int, stop_ns: int) -> Span:
        if (start_ns, stop_ns) == (self.start_ns, self.stop_ns):
            return self
        return replace(self, start_ns=start_ns, stop_ns=stop_ns, whole=None)

    def stream_ends_ns(self, start_ns: int, stop_ns: int) -> tuple[int, int]:
        first_ns, last_ns = self.clock.stream_ends_ns(self.run)
        return (
            max(self.clock.last_stream_ns_by(self.run, max(start_ns, self.start_ns) - 1) + 1, first_ns),
            min(self.clock.last_stream_ns_by(self.run, min(stop_ns, self.stop_ns)), last_ns),
        )

    def locate(self, start_ns: int = -ENDLESS_NS, stop_ns: int = ENDLESS_NS) -> Place | None:
        if max(start_ns, self.start_ns) > min(stop_ns, self.stop_ns):
            return None
        if self.whole and start_ns <= self.start_ns and stop_ns >= self.stop_ns:
            return self.whole
        return self.view.locate(*self.stream_ends_ns(start_ns, stop_ns), self.end)

    def extent(self) -> tuple[int, int]:
        """The times of its first and last sample. A hold's range, or a cut, may lie between two."""
        place = None if self.whole else self.locate()
        if place:
            return self.clock.wall(place.first_ns), self.clock.wall(place.last_ns)
        return self.start_ns, self.stop_ns

    def time_of(self, index: int) -> int:
        """In wall time. A sample that has just expired gives that of the oldest still held."""
        return self.clock.wall(self.view.time_of(index))

    @property
    def is_held(self) -> bool:
        return self.view.is_held

    @property
    def stream(self) -> StreamRange:
        """Every group of a generation has each of its cycles, so these compare between signals."""
        origin, elements = self.view.origin, self.view.plan.elements
        return StreamRange(
            StreamPosition(origin, self.indices.start // elements),
            StreamPosition(origin, (self.indices.stop - 1) // elements),
        )

    def follows(self, other: Span) -> bool:
        """Whether all its samples came after all the other's."""
        return (self.view.origin, self.indices.start) >= (other.view.origin, other.indices.stop)

    def shares_samples_with(self, other: Span) -> bool:
        """Whether the two are parts or copies of one run."""
        return not self.follows(other) and not other.follows(self)

    def raw_start_ns(self, from_ns: int) -> int:
        """From when on it has every sample raw, if not from `from_ns`."""
        place = self.locate(from_ns)
        if place is None or place.raw_first >= place.end:
            return ENDLESS_NS
        return self.time_of(place.raw_first) if place.raw_first > place.first else max(from_ns, self.start_ns)

    def shares_epoch_with(self, other: Span) -> bool:
        is_apart = self.epoch_ns > other.last_stream_ns or other.epoch_ns > self.last_stream_ns
        return self.view.origin == other.view.origin and not is_apart


def spans_of(views: Sequence[RingView]) -> list[Span]:
    """Oldest first. The views are of one signal's groups, in the order of their generations."""
    spans = [span for view in views for span in whole_spans(view)]
    if not any(view.is_held for view in views):
        return spans
    return [span for copies in copies_together(spans) for span in _with_holds(copies)]


def copies_together(spans: Sequence[Span]) -> list[list[Span]]:
    """Group those that have samples in common, oldest group first. Each keeps the order given.

    It goes by index, since samples of different runs may have the same times.
    """
    groups: list[list[int]] = []
    furthest: Span | None = None
    for number in sorted(range(len(spans)), key=lambda n: (spans[n].view.origin, spans[n].indices.start)):
        span = spans[number]
        if furthest is None or span.follows(furthest):
            groups.append([])
            furthest = span
        elif span.indices.stop > furthest.indices.stop:
            furthest = span
        groups[-1].append(number)
    return [[spans[number] for number in sorted(group)] for group in groups]


def split_runs(spans: list[Span]) -> list[list[Span]]:
    """Cut wherever wall time steps back."""
    if len(spans) == 1:
        return [spans]
    starts = [number for number, pair in enumerate(pairwise(spans), 1) if steps_back(*pair)]
    return [spans[first:end] for first, end in pairwise([0, *starts, len(spans)]) if first < end]


def steps_back(earlier: Span, later: Span) -> bool:
    if later.start_ns > earlier.stop_ns or later.shares_samples_with(earlier):
        return False
    last_ns, first_ns = earlier.extent()[1], later.extent()[0]
    return first_ns < last_ns or (first_ns == last_ns and not later.shares_epoch_with(earlier))


def run_of(spans: Sequence[Span]) -> Run:
    first, last = spans[0], spans[-1]
    return Run(first.extent()[0], last.extent()[1], StreamRange(first.stream.first, last.stream.last))


def picked(spans: list[Span], stream: StreamRange) -> list[Span]:
    """In time order: the runs that have any of some positions, each up to where a later one starts."""
    shown: list[Span] = []
    for run in split_runs(spans):
        if run[0].stream.first > stream.last:
            break
        own = [span for span in run if span.stream.last >= stream.first]
        if own:
            shown = _with_samples(outside(shown, own[0].start_ns, ENDLESS_NS)[0]) + own
    return shown


def flattened(spans: list[Span]) -> list[Span]:
    """In time order: of the runs that reach over a time, the newest."""
    shown: list[Span] = []
    for run in split_runs(spans):
        before, after = outside(shown, run[0].start_ns, run[-1].stop_ns)
        shown = _with_samples(before) + run + _with_samples(after)
    return shown


def outside(spans: Sequence[Span], start_ns: int, stop_ns: int) -> tuple[list[Span], list[Span]]:
    """What lies before a range, and what lies after it."""
    return (
        [s.cut(s.start_ns, min(s.stop_ns, start_ns - 1)) for s in spans if s.start_ns < start_ns],
        [s.cut(max(s.start_ns, stop_ns + 1), s.stop_ns) for s in spans if s.stop_ns > stop_ns],
    )


def gaps_in(spans: list[Span], start_ns: int, stop_ns: int, within_ns: int) -> list[Gap]:
    """A run's gaps that touch a range. In a span, those nearer each other than `within_ns` are joined."""
    gaps: list[Gap] = []
    for _, seam, rows, spans_ns in gaps_by_span(spans, start_ns, stop_ns, within_ns):
        gaps += [seam] if seam else []
        gaps += gaps_of_rows(rows, spans_ns, within_ns)
    return gaps


def gaps_by_span(
    spans: list[Span], start_ns: int, stop_ns: int, within_ns: int = 0
) -> Iterator[tuple[Span, Gap | None, NDArray[Any], Int64s]]:
    """Of each span of a run: the gap since the one before, its own GapRows, and their wall times."""
    for earlier, span in zip([None, *spans], spans, strict=False):
        # A span answers for the gaps that end in it, and they may start well before it.
        if start_ns > min(stop_ns, span.stop_ns) or (earlier or span).start_ns > stop_ns:
            continue
        seam = _gap_between(earlier, span) if earlier else None
        rows, spans_ns = NO_GAP_ROWS, _NO_SPANS_NS
        if span.view.has_gaps:
            rows = span.view.gaps(*span.stream_ends_ns(start_ns, stop_ns), within_ns)
        if len(rows):
            own_start_ns, own_stop_ns = span.stream_ends_ns(-ENDLESS_NS, ENDLESS_NS)
            from_ns = own_start_ns if seam else span.clock.stream_ends_ns(span.run)[0]
            rows = rows[(rows["before_ns"] >= from_ns) & (rows["after_ns"] <= own_stop_ns)]
            spans_ns = gap_ends_ns(rows, span.clock)
        is_touching = seam and seam.start_ns <= stop_ns and seam.stop_ns >= start_ns
        yield span, seam if is_touching else None, rows, spans_ns


def holes_in(spans: list[Span], start_ns: int, stop_ns: int) -> list[Gap]:
    """The gaps between spans, reaching into a range, in which the hub once had samples."""
    seams = (
        _gap_between(earlier, later)
        for earlier, later in pairwise(spans)
        if earlier.start_ns < stop_ns
        and later.stop_ns > start_ns
        and earlier.view.origin == later.view.origin
    )
    holes = (gap for gap in seams if gap and gap.cause in ("expired", "overrun", "damaged"))
    return [gap for gap in holes if gap.start_ns < stop_ns and gap.stop_ns > start_ns]


def _gap_between(earlier: Span, later: Span) -> Gap | None:
    before, after = earlier.locate(), later.locate()
    if before is None or after is None:
        return None
    cause: GapCause
    if earlier.view.origin != later.view.origin and later.epoch_ns == -ENDLESS_NS:
        cause = later.view.cause
    elif not later.shares_epoch_with(earlier):
        cause = "restart"
    elif before.end < after.first:
        is_damaged = any(span.view.is_damaged(before.end, after.first) for span in (earlier, later))
        cause = "damaged" if is_damaged else "expired"
    else:
        return None
    if after.first == later.view.overrun_index:
        cause = "overrun"
    return Gap(earlier.clock.wall(before.last_ns), later.clock.wall(after.first_ns), cause)


def whole_spans(view: RingView) -> Iterator[Span]:
    """A span for each run of a view, whole, though a later one may overlap it."""
    clock = view.clock_map()
    end, catalog = view.sample_count, view.generation.catalog
    for run in clock.runs:
        place = view.locate(*clock.stream_ends_ns(run), end)
        if place:
            start_ns, stop_ns = clock.wall(place.first_ns), clock.wall(place.last_ns)
            if catalog.hold:
                start_ns, stop_ns = max(start_ns, catalog.held_ns[0]), min(stop_ns, catalog.held_ns[1])
            # A first run may have lost its oldest breakpoints, so where it starts says nothing.
            epoch_ns = clock.stream_ends_ns(run)[0] if run.start else -ENDLESS_NS
            if start_ns <= stop_ns:
                whole = None if catalog.hold else place
                indices = range(place.first, place.end)
                yield Span(view, clock, run, end, epoch_ns, place.last_ns, indices, start_ns, stop_ns, whole)


def _with_holds(copies: list[Span]) -> list[Span]:
    """In time order, from one run as the rings and their holds have it."""
    rings = [span for span in copies if not span.is_held]
    spans, holds = rings, [span for span in copies if span.is_held]
    for held in holds:
        spans = _overlay(spans, held, rings)
    # Raw samples go over the summaries of other holds, and over their parent's, which may expire mid-query.
    for held in holds:
        spans = _overlay(spans, held.cut(held.raw_start_ns(held.start_ns), held.stop_ns), [])
    return _with_samples(spans)


def _with_samples(spans: list[Span]) -> list[Span]:
    """A stretch that lies between two samples would hide the seam between its neighbours."""
    return [span for span in spans if span.locate()]


def _overlay(spans: list[Span], held: Span, rivals: list[Span]) -> list[Span]:
    """Lay `held` over the spans, up to where a rival has raw samples."""
    stop_ns = held.stop_ns
    for rival in rivals:
        if rival.start_ns <= stop_ns:
            stop_ns = min(stop_ns, rival.raw_start_ns(held.start_ns) - 1)
    if stop_ns < held.start_ns:
        return spans
    before, after = outside(spans, held.start_ns, stop_ns)
    if before and before[-1].view is held.view and before[-1].run == held.run:
        held = held.cut(before.pop().start_ns, held.stop_ns)
    return [*before, held.cut(held.start_ns, stop_ns), *after]
