"""Lay a signal's generations, epochs and holds out along wall time, without overlap.

Where epochs overlap the newest wins. A hold answers for its range, unless something else has it raw
and the hold does not.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.store import envelope
from pipeline.store.clock_map import ENDLESS_NS, ClockMap
from pipeline.store.results import Gap, GapCause
from pipeline.store.track_view import TrackView
from pipeline.store.view import Place, View


@dataclass(frozen=True)
class Span:
    """A stretch of wall time that one track answers for."""

    view: View
    clock: ClockMap
    piece: range
    end: int
    """The samples that `clock` is known to be right for."""
    epoch_ns: int
    """Where on the rings' line the piece was placed over an older one, or -ENDLESS_NS."""
    last_line_ns: int
    """On the rings' line, one of the piece's samples; in the rings, its newest."""
    start_ns: int
    stop_ns: int
    whole: Place | None = None
    """Where all of it was when it was found, unless it has been cut since. It saves a search."""

    def cut(self, start_ns: int, stop_ns: int) -> Span:
        if (start_ns, stop_ns) == (self.start_ns, self.stop_ns):
            return self
        return replace(self, start_ns=start_ns, stop_ns=stop_ns, whole=None)

    def line_range(self, start_ns: int, stop_ns: int) -> tuple[int, int]:
        first_ns, last_ns = self.clock.line_range(self.piece)
        return (
            max(self.clock.last_line(self.piece, max(start_ns, self.start_ns) - 1) + 1, first_ns),
            min(self.clock.last_line(self.piece, min(stop_ns, self.stop_ns)), last_ns),
        )

    def locate(self, start_ns: int = -ENDLESS_NS, stop_ns: int = ENDLESS_NS) -> Place | None:
        if max(start_ns, self.start_ns) > min(stop_ns, self.stop_ns):
            return None
        if self.whole and start_ns <= self.start_ns and stop_ns >= self.stop_ns:
            return self.whole
        return self.view.locate(*self.line_range(start_ns, stop_ns), self.end)

    def extent(self) -> tuple[int, int]:
        """The times of its first and last sample. A hold's range, or a cut, may lie between two."""
        if not self.whole and (place := self.locate()):
            return self.clock.wall(place.first_ns), self.clock.wall(place.last_ns)
        return self.start_ns, self.stop_ns

    def time_of(self, index: int) -> int:
        """In wall time. A sample that has just expired gives that of the oldest still held."""
        return self.clock.wall(self.view.time_of(index))

    @property
    def is_held(self) -> bool:
        return self.view.is_held

    def follows(self, other: Span) -> bool:
        """Whether it is of a later generation, or of an epoch that was placed over the other's."""
        origin, other_origin = self.view.origin, other.view.origin
        if origin != other_origin:
            return origin > other_origin
        return self.epoch_ns > other.last_line_ns

    def raw_start_ns(self, from_ns: int) -> int:
        """From when on it has every sample raw, if not from `from_ns`."""
        place = self.locate(from_ns)
        if place is None or place.raw_first >= place.end:
            return ENDLESS_NS
        return self.time_of(place.raw_first) if place.raw_first > place.first else max(from_ns, self.start_ns)

    def shares_epoch_with(self, other: Span) -> bool:
        return not self.follows(other) and not other.follows(self)


def spans_of(views: Sequence[TrackView]) -> list[Span]:
    """In time order. The views are of one signal's tracks, in the order of their generations."""
    layers = [span for view in views for span in pieces_of(view)]
    rings = newest_on_top([span for span in layers if not span.is_held])
    spans, holds = rings, [span for span in layers if span.is_held]
    for held in holds:
        spans = _paint(spans, held, [span for span in rings if not held.follows(span)])
    # Raw samples go over the summaries of other holds, and over their lender's, which may expire mid-query.
    for held in holds:
        raw = held.cut(held.raw_start_ns(held.start_ns), held.stop_ns)
        spans = _paint(spans, raw, [span for span in rings if span.follows(held)])
    # A stretch that lies between two samples would hide the seam between its neighbours.
    return [span for span in spans if span.locate()] if holds else spans


def newest_on_top(oldest_first: Sequence[Span]) -> list[Span]:
    """Each span hides all older ones from its start on."""
    shown, newer_start_ns = [], ENDLESS_NS
    for span in reversed(oldest_first):
        if span.start_ns < newer_start_ns:
            shown.append(span.cut(span.start_ns, min(span.stop_ns, newer_start_ns - 1)))
            newer_start_ns = span.start_ns
    return shown[::-1]


def outside(spans: Sequence[Span], start_ns: int, stop_ns: int) -> tuple[list[Span], list[Span]]:
    """What lies before a range, and what lies after it."""
    return (
        [s.cut(s.start_ns, min(s.stop_ns, start_ns - 1)) for s in spans if s.start_ns < start_ns],
        [s.cut(max(s.start_ns, stop_ns + 1), s.stop_ns) for s in spans if s.stop_ns > stop_ns],
    )


def gaps_in(spans: list[Span], start_ns: int, stop_ns: int, within_ns: int) -> list[Gap]:
    """Those that touch a range. Within a span, those nearer each other than `within_ns` are joined."""
    gaps: list[Gap] = []
    for earlier, span in zip([None, *spans], spans, strict=False):
        # A span answers for the gaps that end in it, and they may start well before it.
        if start_ns > min(stop_ns, span.stop_ns) or (earlier or span).start_ns > stop_ns:
            continue
        seam = _gap_between(earlier, span) if earlier else None
        if seam and seam.start_ns <= stop_ns and seam.stop_ns >= start_ns:
            gaps.append(seam)
        if span.view.has_gaps and len(rows := span.view.gaps(*span.line_range(start_ns, stop_ns))):
            own_start_ns, own_stop_ns = span.line_range(-ENDLESS_NS, ENDLESS_NS)
            from_ns = own_start_ns if seam else span.clock.line_range(span.piece)[0]
            rows = rows[(rows["before_ns"] >= from_ns) & (rows["after_ns"] <= own_stop_ns)]
            spans_ns = span.clock.move_to_wall(np.stack((rows["before_ns"], rows["after_ns"]), axis=1))
            gaps += envelope.gaps_of_rows(rows, spans_ns, within_ns)
    return gaps


def _gap_between(earlier: Span, later: Span) -> Gap | None:
    before, after = earlier.locate(), later.locate()
    if before is None or after is None:
        return None
    cause: GapCause
    if earlier.view.origin != later.view.origin and later.epoch_ns == -ENDLESS_NS:
        cause = later.view.cause
    elif not earlier.shares_epoch_with(later):
        cause = "restart"
    elif before.end < after.first:
        cause = "expired"
    else:
        return None
    if after.first == later.view.overrun_index:
        cause = "overrun"
    return Gap(earlier.clock.wall(before.last_ns), later.clock.wall(after.first_ns), cause)


def pieces_of(view: TrackView) -> Iterator[Span]:
    """Each run of epochs over which wall time rises, whole, though a later one may overlap it."""
    clock = view.clock_map()
    end, catalog = view.sample_count, view.generation.catalog
    for piece in clock.pieces:
        if place := view.locate(*clock.line_range(piece), end):
            start_ns, stop_ns = clock.wall(place.first_ns), clock.wall(place.last_ns)
            if catalog.hold:
                start_ns, stop_ns = max(start_ns, catalog.held_ns[0]), min(stop_ns, catalog.held_ns[1])
            # A first piece may have lost its oldest knots, so where it starts says nothing.
            epoch_ns = clock.line_range(piece)[0] if piece.start else -ENDLESS_NS
            if start_ns <= stop_ns:
                whole = None if catalog.hold else place
                yield Span(view, clock, piece, end, epoch_ns, place.last_ns, start_ns, stop_ns, whole)


def _paint(spans: list[Span], held: Span, rivals: list[Span]) -> list[Span]:
    """Lay `held` over the spans, up to where a rival has raw samples."""
    stop_ns = held.stop_ns
    for rival in rivals:
        if rival.start_ns <= stop_ns:
            stop_ns = min(stop_ns, rival.raw_start_ns(held.start_ns) - 1)
    if stop_ns < held.start_ns:
        return spans
    before, after = outside(spans, held.start_ns, stop_ns)
    if before and before[-1].view is held.view and before[-1].piece == held.piece:
        held = held.cut(before.pop().start_ns, held.stop_ns)
    return [*before, held.cut(held.start_ns, stop_ns), *after]
