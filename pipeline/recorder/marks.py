"""Where in a source's stream a recording starts and stops."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from pipeline.archive.description import Lane
from pipeline.recorder.saved import Mark
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.reader import StoreReader
from pipeline.store.spans import Span, pieces_of
from pipeline.store.track_view import TrackView
from pipeline.store.view import GoneError, Place

NEVER = 2**62
"""An index that no sample has."""


class Reach(NamedTuple):
    generation: int = -1
    counts: tuple[int, ...] = ()
    newest_ns: int = -ENDLESS_NS
    is_shown: bool = True
    """Whether readers see all that is counted. An epoch's first samples wait for their times."""

    def mark(self, time_ns: int) -> Mark:
        return Mark(generation=self.generation, counts=self.counts, time_ns=time_ns)


def reach_of(store: StoreReader) -> Reach:
    while generation := store.newest():
        with suppress(GoneError):
            counts, newest_ns, is_shown = [], -ENDLESS_NS, True
            for number in range(len(generation.catalog.tracks)):
                view = TrackView(generation, number)
                spans = list(pieces_of(view))
                counts.append(spans[-1].end if spans else view.sample_count)
                newest_ns = max(newest_ns, spans[-1].stop_ns) if spans else newest_ns
                is_shown &= counts[-1] == (spans[-1].whole.end if spans and spans[-1].whole else 0)
            return Reach(generation.serial, tuple(counts), newest_ns, is_shown)
    return Reach()


def wanted_of_earlier_run(
    span: Span, later: Iterable[Span], start: Mark | None, asked_ns: int
) -> Place | None:
    """Only a pre-roll reaches that history, though its times may have run ahead into the recording's."""
    place = span.locate(start.time_ns, asked_ns - 1) if start else None
    if start and place and place.raw_first < place.end and not _has_begun(later, start.time_ns):
        return place._replace(first=max(place.first, place.raw_first))
    return None


def wanted(
    lane: Lane, span: Span, later: Iterable[Span], start: Mark | None, stop: Mark | None
) -> Place | None:
    """The samples of a span that a recording takes. `later` are those that came after it.

    The times of a run that a later one overlaps do not say when it came, so there the marks' counts decide.
    """
    start_ns = start.time_ns if start else ENDLESS_NS
    stop_ns = stop.time_ns if stop else ENDLESS_NS
    others = list(later) if span.stop_ns >= min(start_ns, stop_ns) else []
    is_overlaid = _has_begun(others, span.stop_ns)
    if (place := span.locate(-ENDLESS_NS, ENDLESS_NS if is_overlaid else stop_ns)) is None:
        return None
    first = _index(start, lane) if start else 0
    end = min(place.end, _index(stop, lane)) if stop else place.end
    if not _has_begun(others, start_ns) and (earlier := span.locate(start_ns)):
        first = min(first, max(earlier.first, earlier.raw_first))
    first = max(first, place.first)
    return place._replace(first=first, end=end) if first < end else None


def _has_begun(spans: Iterable[Span], time_ns: int) -> bool:
    return any(span.start_ns <= time_ns for span in spans)


def _index(mark: Mark, lane: Lane) -> int:
    """Of the first sample that came after the mark."""
    if lane.generation == mark.generation:
        return mark.counts[lane.track]
    return 0 if lane.generation > mark.generation else NEVER
