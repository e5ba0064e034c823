"""Lay a signal's generations, epochs and holds out along wall time, without overlap.

Where epochs overlap the newest wins. A hold fills in what its lender no longer has raw.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pipeline.store.clock_map import ENDLESS_NS, ClockMap
from pipeline.store.results import Gap, GapCause
from pipeline.store.track_view import Place, TrackView


@dataclass(frozen=True)
class Span:
    """A stretch of wall time that one track answers for."""

    view: TrackView
    clock: ClockMap
    piece: range
    end: int
    """The samples that `clock` is known to be right for."""
    start_ns: int
    stop_ns: int

    def line_range(self, start_ns: int, stop_ns: int) -> tuple[int, int]:
        first_ns, last_ns = self.clock.line_range(self.piece)
        return (
            max(self.clock.last_line(self.piece, max(start_ns, self.start_ns) - 1) + 1, first_ns),
            min(self.clock.last_line(self.piece, min(stop_ns, self.stop_ns)), last_ns),
        )

    def locate(self, start_ns: int = -ENDLESS_NS, stop_ns: int = ENDLESS_NS) -> Place | None:
        if max(start_ns, self.start_ns) > min(stop_ns, self.stop_ns):
            return None
        return self.view.locate(*self.line_range(start_ns, stop_ns), self.end)


def spans_of(views: Sequence[TrackView]) -> list[Span]:
    """In time order. The views are of one signal's tracks, in the order of their generations."""
    layers = [span for view in views for span in _pieces(view)]
    spans: list[Span] = []
    newer_start_ns = ENDLESS_NS
    for span in reversed([span for span in layers if not span.view.generation.catalog.hold]):
        if span.start_ns < newer_start_ns:
            spans.insert(0, replace(span, stop_ns=min(span.stop_ns, newer_start_ns - 1)))
            newer_start_ns = span.start_ns
    for held in layers:
        if held.view.generation.catalog.hold:
            spans = _paint(spans, held)
    return spans


def gap_between(earlier: Span, later: Span) -> Gap | None:
    before, after = earlier.locate(), later.locate()
    if before is None or after is None:
        return None
    cause: GapCause
    if earlier.view.generation.origin != later.view.generation.origin:
        cause = later.view.generation.catalog.cause
    elif later.clock.line_range(later.piece)[0] > before.last_ns and later.piece.start > 0:
        cause = "restart"
    elif before.end < after.first:
        cause = "expired"
    else:
        return None
    return Gap(earlier.clock.wall(before.last_ns), later.clock.wall(after.first_ns), cause)


def _pieces(view: TrackView) -> Iterator[Span]:
    clock = view.clock_map()
    end, catalog = view.sample_count, view.generation.catalog
    for piece in clock.pieces:
        if place := view.locate(*clock.line_range(piece), end):
            start_ns, stop_ns = clock.wall(place.first_ns), clock.wall(place.last_ns)
            if catalog.hold:
                start_ns, stop_ns = max(start_ns, catalog.held_ns[0]), min(stop_ns, catalog.held_ns[1])
            if start_ns <= stop_ns:
                yield Span(view, clock, piece, end, start_ns, stop_ns)


def _paint(spans: list[Span], held: Span) -> list[Span]:
    stop_ns = held.stop_ns
    for span in spans:
        generation = span.view.generation
        if generation.origin >= held.view.generation.origin and not generation.catalog.hold:
            stop_ns = min(stop_ns, _raw_start_ns(span, held.start_ns) - 1)
    if stop_ns < held.start_ns:
        return spans
    before = [
        replace(s, stop_ns=min(s.stop_ns, held.start_ns - 1)) for s in spans if s.start_ns < held.start_ns
    ]
    after = [replace(s, start_ns=max(s.start_ns, stop_ns + 1)) for s in spans if s.stop_ns > stop_ns]
    return [*before, replace(held, stop_ns=stop_ns), *after]


def _raw_start_ns(span: Span, from_ns: int) -> int:
    """The time of the span's first raw sample from `from_ns` on."""
    place = span.locate(from_ns)
    if place is None or place.raw_first >= place.end:
        return ENDLESS_NS
    first = max(place.first, place.raw_first)
    _, times_ns, _ = span.view.samples([0], first, first + 1)
    return span.clock.wall(int(times_ns[0])) if len(times_ns) else ENDLESS_NS
