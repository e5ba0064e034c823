"""What the rings, their holds and the history have that a copy still lacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from pipeline.archive.description import Lane, SignalRecord, SourceName, StripInfo
from pipeline.archive.source_reader import SourceReader
from pipeline.archive.strip_view import StripView
from pipeline.store.reader import StoreReader
from pipeline.store.results import StreamPosition
from pipeline.store.spans import Span, pieces_of
from pipeline.store.track_view import TrackView
from pipeline.store.view import Place
from pipeline.wire.udps import decode_config

Locate = Callable[[Lane, Span, Iterator[Span]], Place | None]
"""Says which of a span's samples are wanted. It is also given the later spans of the same signals."""


class Offer(NamedTuple):
    span: Span
    columns: list[int]
    first: int
    raw_first: int
    """From `first` to `end`."""
    end: int

    def signals(self) -> tuple[SignalRecord, ...]:
        view = self.span.view
        records = view.info.signals if isinstance(view, StripView) else _records(view)
        return tuple(records[column] for column in self.columns)


class Offers:
    def __init__(
        self,
        source: SourceName,
        store: StoreReader,
        store_id: str,
        names: Collection[str] | None,
        past: SourceReader | None,
        until: StreamPosition,
    ) -> None:
        self._source, self._store, self._store_id, self._names, self.past = (
            source,
            store,
            store_id,
            names,
            past,
        )
        self._until = until
        self._finished: set[int] = set()
        self.looks_back = True
        """Whether holds and the history are asked too."""
        self._from_generation: int | None = None

    def look_back_again(self, begun: Collection[Lane]) -> None:
        """No further than the newest generation that has been begun, since strips must stay in order."""
        self.looks_back = True
        self._from_generation = max(
            (lane.generation for lane in begun if lane.store == self._store_id), default=0
        )

    def in_rings(self) -> set[tuple[str, int]]:
        """The store and generation of each lane that the rings or their holds have."""
        return {(self._store_id, each.origin) for each in self._store.generations()}

    def generations(
        self, locate: Locate, range_ns: tuple[int, int], done: Mapping[Lane, int]
    ) -> list[dict[Lane, list[Offer]]]:
        """Of each generation that has more that is wanted than is `done`, oldest first."""
        # Found before the last look at the others, which are therefore complete.
        newest, found = self._store.newest(), defaultdict[int, dict[Lane, list[Offer]]](dict)
        older = {each.origin for each in self._store.generations() if newest and each.origin < newest.serial}
        pieces = [
            (lane, span)
            for lane, span in self._pieces()
            if not self._is_too_old(lane) and span.stream.first <= self._until
        ]
        places = [
            (lane, span, place)
            for lane, span in pieces
            if span.end > done.get(lane, 0) and (place := locate(lane, span, _later_than(span, pieces)))
        ]
        for lane, span, place in _within_raw_edges(places, range_ns):
            signals, first = span.view.plan.signals, done.get(lane, 0)
            if place.end > first:
                first = max(first, place.first)
                columns = [
                    column
                    for column, signal in enumerate(signals)
                    if self._names is None or signal.name in self._names or signal.matrix in self._names
                ]
                if columns:
                    offer = Offer(
                        span, columns, first, min(max(first, place.raw_first), place.end), place.end
                    )
                    found[span.view.origin].setdefault(lane, []).append(offer)
        self._finished = older - found.keys()
        return [found[origin] for origin in sorted(found)]

    def describe(self, lane: Lane, offer: Offer, first_index: int, *, is_after_overrun: bool) -> StripInfo:
        view = offer.span.view
        return StripInfo(
            source=self._source,
            signals=offer.signals(),
            elements=view.plan.elements,
            first_index=first_index,
            store=lane.store,
            generation=lane.generation,
            track=lane.track,
            cause="config" if view.cause == "config" else "outage",
            is_after_overrun=is_after_overrun or first_index == view.overrun_index,
            epoch_ns=offer.span.epoch_ns,
            line_ns=offer.span.last_line_ns,
        )

    def _is_too_old(self, lane: Lane) -> bool:
        if self._from_generation is None:
            return False
        return lane.store != self._store_id or lane.generation < self._from_generation

    def _pieces(self) -> Iterator[tuple[Lane, Span]]:
        for generation in self._store.generations():
            if generation.catalog.held_signals:  # A strip needs every signal of its track.
                continue
            if generation.origin not in self._finished and (self.looks_back or not generation.catalog.hold):
                for track in range(len(generation.catalog.tracks)):
                    lane = Lane(self._store_id, generation.origin, track)
                    yield from ((lane, span) for span in pieces_of(TrackView(generation, track)))
        if self.past and self.looks_back:
            self.past.forget()
            for strip in self.past.listed():
                yield from ((strip.lane, span) for span in strip.spans)


def _later_than(span: Span, pieces: list[tuple[Lane, Span]]) -> Iterator[Span]:
    """Found only as far as they are asked for, since a history may have thousands of strips."""
    names = {signal.name for signal in span.view.plan.signals}
    for _, each in pieces:
        if each.follows(span) and names <= {signal.name for signal in each.view.plan.signals}:
            yield each


def _within_raw_edges(
    places: list[tuple[Lane, Span, Place]], range_ns: tuple[int, int]
) -> Iterator[tuple[Lane, Span, Place]]:
    """A summary overreaches a range's end. Whatever has the samples there raw knows where it really is.

    No raw sample is cut off: another place may start later only because it has less.
    """
    firsts, ends = defaultdict[Lane, set[int]](set), defaultdict[Lane, set[int]](set)
    for lane, span, place in places:
        if place.raw_first <= place.first and span.start_ns <= range_ns[0]:
            firsts[lane].add(place.first)
        if place.raw_first < place.end and span.stop_ns >= range_ns[1]:
            ends[lane].add(place.end)
    for lane, span, place in places:
        first, end = place.first, place.end
        first = max(
            (each for each in firsts[lane] if first < each < end and each <= place.raw_first), default=first
        )
        if place.raw_first >= end:
            end = min((each for each in ends[lane] if first < each < end), default=end)
        yield lane, span, place._replace(first=first, end=end)


def _records(view: object) -> tuple[SignalRecord, ...]:
    assert isinstance(view, TrackView)
    payload, before = view.generation.catalog.config_payload, dict(view.generation.catalog.samples_before)
    sent = decode_config(payload).signals if payload else ()
    ranges = {each.name: (each.range_min, each.range_max) for each in sent}
    return tuple(
        SignalRecord.model_validate(
            {
                "name": signal.name,
                "type": signal.stored_type,
                "position": signal.cycle_offset_bytes,
                "unit": signal.unit,
                "shape": signal.shape,
                "rate_hz": signal.rate_hz,
                "is_time": signal.is_time,
                "quantised": signal.quantised,
                "range": ranges.get(signal.matrix or signal.name, (0, 0)),
                "matrix": signal.matrix,
                "samples_before": before.get(signal.name, 0),
            }
        )
        for signal in view.plan.signals
    )
