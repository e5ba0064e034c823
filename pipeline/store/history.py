"""Queries on one signal, by wall time, across all that a source's segment holds of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.native.records import Int64s
from pipeline.store import envelope
from pipeline.store.catalog import StoredSignal
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.measure import Tally
from pipeline.store.reader import StoreReader
from pipeline.store.results import Gap, Measurement, Trace
from pipeline.store.spans import Span, gap_between, spans_of
from pipeline.store.track_view import SLICE_SAMPLES, GoneError, Place, TrackView

Result = TypeVar("Result")


class _Part(NamedTuple):
    """What one span has of the range asked for."""

    span: Span
    place: Place
    column: int

    @property
    def signal(self) -> StoredSignal:
        return self.span.view.plan.signals[self.column]


class SignalHistory:
    """`element` picks one of each cycle's values. Those have no summaries, so only raw samples serve."""

    def __init__(self, store: StoreReader, name: str, element: int | None = None) -> None:
        self._store, self._name, self._element = store, name, element

    def extent(self) -> tuple[int, int] | None:
        return self._query(lambda spans: (spans[0].start_ns, spans[-1].stop_ns) if spans else None)

    def count(self, start_ns: int, stop_ns: int) -> int:
        """How many samples `read` would give."""
        return self._query(lambda spans: sum(map(self._raw_count, self._parts(spans, start_ns, stop_ns))))

    def read(self, start_ns: int, stop_ns: int) -> Trace:
        return self._query(
            lambda spans: self._read(spans, self._parts(spans, start_ns, stop_ns), start_ns, stop_ns)
        )

    def envelope(self, start_ns: int, stop_ns: int, points: int) -> Trace:
        if points < 2:
            raise PipelineError(f"an envelope needs at least 2 points, not {points}")
        return self._query(lambda spans: self._envelope(spans, start_ns, stop_ns, points))

    def measure(self, start_ns: int, stop_ns: int) -> Measurement:
        def measure(spans: list[Span]) -> Measurement:
            tally = Tally()
            for part in self._parts(spans, start_ns, stop_ns):
                if self._element is None:
                    view, place = part.span.view, part.place
                    tally.add_columns(
                        view.reduce([part.column], place.first, place.end, ENDLESS_NS, 1), part.signal
                    )
                else:
                    tally.add_values(self._samples(part)[1])
            return tally.result()

        return self._query(measure)

    def _query(self, query: Callable[[list[Span]], Result]) -> Result:
        while True:
            views = [
                TrackView(generation, generation.catalog.places[self._name][0])
                for generation in self._store.generations()
                if self._name in generation.catalog.places and generation.is_listed
            ]
            try:
                return query(spans_of([view for view in views if (self._element or 0) < view.plan.elements]))
            except GoneError:
                continue

    def _parts(self, spans: list[Span], start_ns: int, stop_ns: int) -> list[_Part]:
        return [
            _Part(span, place, span.view.generation.catalog.places[self._name][1])
            for span in spans
            if (place := span.locate(start_ns, stop_ns))
        ]

    def _raw_count(self, part: _Part) -> int:
        return len(self._indices(part))

    def _indices(self, part: _Part) -> range:
        first = max(part.place.first, part.place.raw_first)
        if self._element is None:
            return range(first, part.place.end)
        elements = part.span.view.plan.elements
        return range(first + (self._element - first) % elements, part.place.end, elements)

    def _samples(self, part: _Part) -> tuple[Int64s, NDArray[Any]]:
        indices, times, values = self._indices(part), list[Int64s](), list[NDArray[Any]]()
        # An element is read in slices, so that the whole array is never copied at once.
        stride = max(len(indices), 1) if indices.step == 1 else math.ceil(SLICE_SAMPLES / indices.step)
        for at in range(0, len(indices), stride):
            wanted = indices[at : at + stride]
            first, line_ns, stored = part.span.view.samples([part.column], wanted[0], wanted[-1] + 1)
            if first > wanted[0]:  # The writer got there first, and what is returned must have no hole.
                times, values = [], []
            picked = slice((wanted[0] - first) % indices.step, None, indices.step)
            times.append(part.span.clock.move_to_wall(np.ascontiguousarray(line_ns[picked])))
            values.append(part.signal.physical(np.ascontiguousarray(stored[0, picked])))
        return _joined(times, np.dtype(np.int64)), _joined(values, part.signal.dtype)

    def _read(self, spans: list[Span], parts: list[_Part], start_ns: int, stop_ns: int) -> Trace:
        pieces = [self._samples(part) for part in parts]
        times_ns = _joined([times for times, _ in pieces], np.dtype(np.int64))
        gaps = _gaps(spans, start_ns, stop_ns, 0)
        # Raw samples of a hold and of the rings may have only summaries between them.
        held = [number for number, (times, _) in enumerate(pieces) if len(times)]
        for earlier, later in pairwise(held):
            if later > earlier + 1 or parts[later].place.raw_first > parts[later].place.first:
                hole = Gap(int(pieces[earlier][0][-1]), int(pieces[later][0][0]), "expired")
                gaps = [gap for gap in gaps if gap.stop_ns <= hole.start_ns or gap.start_ns >= hole.stop_ns]
                gaps = sorted([*gaps, hole], key=lambda gap: gap.start_ns)
        return Trace(times_ns, _joined([values for _, values in pieces], self._dtype()), tuple(gaps))

    def _envelope(self, spans: list[Span], start_ns: int, stop_ns: int, points: int) -> Trace:
        parts = self._parts(spans, start_ns, stop_ns)
        all_raw = self._element is not None or all(part.place.raw_first <= part.place.first for part in parts)
        if all_raw and sum(map(self._raw_count, parts)) <= points:
            return self._read(spans, parts, start_ns, stop_ns)
        first_ns = parts[0].span.clock.wall(parts[0].place.first_ns)
        last_ns = parts[-1].span.clock.wall(parts[-1].place.last_ns)
        width_ns = envelope.column_width_ns(last_ns - first_ns, points // 2 - len(parts) + 1)
        pieces = [self._reduce(part, width_ns, points // 2) for part in parts]
        times_ns = _joined([piece.time_ns for piece in pieces], np.dtype(np.int64))
        values = _joined([piece.values for piece in pieces], self._dtype())
        if len(times_ns) > points:  # More epochs than columns.
            width_ns = -(-(last_ns - first_ns + 1) // (points // 2))
            places = envelope.extreme_places(times_ns, values, width_ns, first_ns)
            times_ns, values = times_ns[places], values[places]
        invalid_ns, _ = envelope.join_near(np.concatenate([piece.invalid_ns for piece in pieces]), width_ns)
        resolution_ns = max(width_ns, *(piece.resolution_ns for piece in pieces))
        return Trace(
            times_ns, values, tuple(_gaps(spans, start_ns, stop_ns, width_ns)), resolution_ns, invalid_ns
        )

    def _reduce(self, part: _Part, width_ns: int, limit: int) -> Trace:
        span, place, signal = part.span, part.place, part.signal
        if self._element is not None:
            times_ns, values = self._samples(part)
            places, invalid_ns = (
                envelope.extreme_places(times_ns, values, width_ns),
                times_ns[~np.isfinite(values)],
            )
            return Trace(
                times_ns[places], values[places], invalid_ns=np.stack((invalid_ns, invalid_ns), axis=1)
            )
        limit = min(limit, (place.last_ns - place.first_ns) // width_ns + 2, place.end - place.first)
        heads, cells, coarse_ns = span.view.reduce([part.column], place.first, place.end, width_ns, limit)
        line_ns, keys, counts = envelope.extremes_in_order(cells)
        if coarse_ns or place.raw_first > place.first:  # A bucket may reach beyond the range.
            counts &= (line_ns >= place.first_ns) & (line_ns <= place.last_ns)
        values = signal.physical(values_of_keys(keys[counts], np.dtype(signal.stored_type)))
        spoilt = heads[cells["finite"][:, 0] < heads["count"]]
        invalid_ns = span.clock.move_to_wall(np.stack((spoilt["first_ns"], spoilt["last_ns"]), axis=1))
        return Trace(span.clock.move_to_wall(line_ns[counts]), values, (), coarse_ns, invalid_ns)

    def _dtype(self) -> np.dtype[Any]:
        for generation in reversed(self._store.generations()):
            if place := generation.catalog.places.get(self._name):
                return generation.catalog.tracks[place[0]].signals[place[1]].dtype
        return np.dtype(np.float64)


def _joined(arrays: list[NDArray[Any]], dtype_if_none: np.dtype[Any]) -> NDArray[Any]:
    filled = [array for array in arrays if len(array)] or [np.empty(0, dtype_if_none)]
    return filled[0] if len(filled) == 1 else np.concatenate(filled)


def _gaps(spans: list[Span], start_ns: int, stop_ns: int, within_ns: int) -> list[Gap]:
    gaps: list[Gap] = []
    for number, span in enumerate(spans):
        earlier = spans[number - 1] if number else None
        # A span's ends may be cut between samples, so the seam is looked at a little beyond them.
        if earlier and earlier.start_ns <= stop_ns and span.stop_ns >= start_ns:
            seam = gap_between(earlier, span)
            gaps += [seam] if seam and seam.start_ns <= stop_ns and seam.stop_ns >= start_ns else []
        if max(start_ns, span.start_ns) <= min(stop_ns, span.stop_ns):
            rows = span.view.gaps(*span.line_range(start_ns, stop_ns))
            if len(rows):
                piece_start_ns, own_stop_ns = (
                    span.clock.line_range(span.piece)[0],
                    span.line_range(0, ENDLESS_NS)[1],
                )
                rows = rows[(rows["before_ns"] >= piece_start_ns) & (rows["after_ns"] <= own_stop_ns)]
                spans_ns = span.clock.move_to_wall(np.stack((rows["before_ns"], rows["after_ns"]), axis=1))
                gaps += envelope.gaps_of_rows(rows, spans_ns, within_ns)
    return gaps
