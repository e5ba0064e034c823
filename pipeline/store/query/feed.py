"""What is new in every signal of a source, reduced to a few points each: the live push."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.query import envelope
from pipeline.store.query.follower import GroupCursor, NewSamples
from pipeline.store.query.view import GoneError
from pipeline.store.reader import StoreReader
from pipeline.store.track_view import RingView
from pipeline.store.vectors import fit_vectors

Points = tuple[str, Int64s, NDArray[Any]]
"""A signal's name, wall times and values."""
MAX_VECTOR_SAMPLES = 2**19
"""Elements have no summaries, so each push reads a vector's raw samples: at most so many of the newest."""


class Feed:
    """Belongs to one thread at a time."""

    def __init__(self, store: StoreReader) -> None:
        self._store, self._serial = store, 0
        self._cursors: list[GroupCursor] = []
        self._fitted: tuple[tuple[int, tuple[str, ...]], Mapping[str, int]] = (0, ()), {}
        self.skip()

    def skip(self) -> None:
        """Pass over all that has arrived."""
        self._move_to_newest()
        with suppress(GoneError):
            for cursor in self._cursors:
                cursor.skip()

    def advance(self, max_points: int, vector_names: tuple[str, ...] = ()) -> list[Points]:
        """Each element of a vector is a signal. Signals that share their times may share the very array."""
        vectors = self._vectors(vector_names)
        newest, points = self._store.newest(), list[Points]()
        with suppress(GoneError):
            for cursor in self._cursors:
                if fresh := cursor.fresh():
                    cursor.index = fresh.place.end
                    points += _points(cursor.view, fresh, max_points, vectors)
        # The next generation waits for the next call, so that no signal comes twice in one.
        if newest and newest.serial != self._serial:
            self._move_to_newest()
            return points or self.advance(max_points, vector_names)
        return points

    def _vectors(self, names: tuple[str, ...]) -> Mapping[str, int]:
        if self._fitted[0] != (asked := (self._serial, names)):
            config = self._store.config() if names else None
            self._fitted = asked, fit_vectors(config, names).element_counts if config else {}
        return self._fitted[1]

    def _move_to_newest(self) -> None:
        newest = self._store.newest()
        if newest and newest.serial != self._serial:
            self._serial = newest.serial
            self._cursors = [GroupCursor(newest, group) for group in range(len(newest.catalog.groups))]


def _points(
    view: RingView, fresh: NewSamples, max_points: int, vectors: Mapping[str, int]
) -> Iterator[Points]:
    place, signals = fresh.place, view.plan.signals
    by_type = defaultdict(list)
    for column, signal in enumerate(signals):
        # The counts are those of the newest CONFIG, which the cursors may not have reached.
        if vectors.get(signal.name) == view.plan.elements:
            yield from _element_points(view, fresh, column, max_points)
        else:
            by_type[signal.stored_type].append(column)
    if place.end - place.first <= max_points:
        for columns in by_type.values():
            _, stream_ns, stored = view.samples(columns, place.first, place.end)
            times_ns = fresh.clock.move_to_wall(stream_ns)
            for column, values in zip(columns, stored if len(times_ns) else (), strict=False):
                yield signals[column].name, times_ns, signals[column].physical(values)
        return
    _, first_ns, _ = view.samples([0], place.first, place.first + 1)
    span_ns = place.last_ns - (int(first_ns[0]) if len(first_ns) else place.first_ns)
    width_ns = envelope.column_width_ns(max(span_ns, 0), max_points // 2)
    for stored_type, columns in by_type.items():
        cells = view.reduce(columns, place.first, place.end, width_ns, max_points // 2).cells
        stream_ns, keys, ends = envelope.extremes_in_order(cells, -ENDLESS_NS, place.last_ns)
        times_ns, values = fresh.clock.move_to_wall(stream_ns), values_of_keys(keys, np.dtype(stored_type))
        for column, (first, end) in zip(columns, pairwise([0, *ends.tolist()]), strict=True):
            if first < end:
                yield signals[column].name, times_ns[first:end], signals[column].physical(values[first:end])


def _element_points(view: RingView, fresh: NewSamples, column: int, max_points: int) -> Iterator[Points]:
    signal, count = view.plan.signals[column], view.plan.elements
    end = fresh.place.end // count
    first = max(fresh.place.first // count, end - max(MAX_VECTOR_SAMPLES // count, 1))
    start, stream_ns, (stored,) = view.samples([column], first * count, end * count)
    stream_ns, stored = stream_ns[-start % count :], stored[-start % count :]
    if not len(stored):
        return
    cycles, is_kept = _extreme_cycles(stored.reshape(-1, count), max_points)
    places = (cycles * count + np.arange(count)[:, None])[is_kept]
    times_ns, values = fresh.clock.move_to_wall(stream_ns)[places], signal.physical(stored[places])
    for element, (low, high) in enumerate(pairwise([0, *is_kept.sum(axis=1).cumsum().tolist()])):
        if low < high:
            yield f"{signal.name}[{element}]", times_ns[low:high], values[low:high]


def _extreme_cycles(values: NDArray[Any], max_points: int) -> tuple[Int64s, NDArray[np.bool_]]:
    """A row for each element: the rising cycles of its minima and maxima, and which of those to keep."""
    total, count = values.shape
    if total <= max_points:
        return np.tile(np.arange(total), (count, 1)), np.ones((count, total), bool)
    width = -(-total // (max_points // 2))
    groups = np.pad(values, ((0, -total % width), (0, 0)), mode="edge").T.reshape(count, -1, width)
    lows = highs = groups
    if not (is_finite := np.isfinite(groups)).all():
        lows, highs = np.where(is_finite, groups, np.inf), np.where(is_finite, groups, -np.inf)
    # The last maximum, so that a flat element reaches the newest cycle.
    ends = lows.argmin(axis=2), width - 1 - highs[:, :, ::-1].argmax(axis=2)
    within = np.stack((np.minimum(*ends), np.maximum(*ends)), axis=2)
    cycles = np.minimum(within + np.arange(0, total, width)[:, None], total - 1).reshape(count, -1)
    is_new = np.diff(cycles, prepend=-1) > 0
    return cycles, is_new & np.isfinite(np.take_along_axis(values.T, cycles, axis=1))
