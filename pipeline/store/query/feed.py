"""The live push: what is new in every signal of a source, reduced to a few points each.

An array that is laid out as a vector is stored as any other, but pushed as a signal for each element.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.generation import Generation
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.query.envelope import column_width_ns, extremes_in_order
from pipeline.store.query.follower import Follower, GroupCursor, NewSamples
from pipeline.store.query.view import GoneError
from pipeline.store.reader import RingView, StoreReader
from pipeline.wire.udps import Config

Points = tuple[str, Int64s, NDArray[Any]]
"""A signal's name, wall times and values."""
MAX_VECTOR_SAMPLES = 2**19
"""Elements have no summaries, so each push reads a vector's raw samples: at most so many of the newest."""
MAX_VECTOR_ELEMENTS = 1024
"""In all of a source's vectors. Each costs every gateway some Python in every push."""


class Vectors(NamedTuple):
    """Which of a source's arrays are pushed as vectors, by name."""

    element_counts: dict[str, int]
    misfits: dict[str, str]
    """Why each of the other arrays is pushed as a burst."""


def fit_vectors(config: Config, names: Iterable[str]) -> Vectors:
    """Scalars and unknown names are passed over."""
    counts = {signal.name: signal.elements for signal in config.signals}
    vectors, room = Vectors({}, {}), MAX_VECTOR_ELEMENTS
    for name in sorted(name for name in names if counts.get(name, 1) > 1):
        if counts[name] > room:
            vectors.misfits[name] = f"a source's vectors may have {MAX_VECTOR_ELEMENTS:,} elements in all"
        elif any(f"{name}[{k}]" in counts for k in range(counts[name])):
            vectors.misfits[name] = "another signal has the name of one of its elements"
        else:
            vectors.element_counts[name] = counts[name]
            room -= counts[name]
    return vectors


class Feed:
    """Follows all of a source's signals from now on. It belongs to one thread at a time."""

    def __init__(self, store: StoreReader) -> None:
        self._store = store
        self._follower = Follower(store, self._enter, skips_to_newest=True)
        self._cursors: list[GroupCursor] = []
        self._fitted: tuple[tuple[int, tuple[str, ...]], Mapping[str, int]] = (0, ()), {}
        self.skip()

    def skip(self) -> None:
        """Pass over all that has arrived."""
        newest = self._store.newest()
        if newest and newest.serial != self._follower.serial:
            self._follower.move_to(newest)
        with suppress(GoneError):
            for cursor in self._cursors:
                cursor.skip()

    def advance(self, max_points: int, vector_names: tuple[str, ...] = ()) -> list[Points]:
        """What has arrived since the last call. It is all of one generation, so no signal comes twice.

        Signals that share their times may share the very array.
        """

        def look() -> list[Points] | None:
            vectors, points = self._vectors(vector_names), list[Points]()
            with suppress(GoneError):  # What was read before is still good.
                for cursor in self._cursors:
                    fresh = cursor.fresh()
                    if fresh:
                        cursor.index = fresh.place.end
                        points += _points(cursor.view, fresh, max_points, vectors)
            return points or None

        return self._follower.poll(look) or []

    def _enter(self, generation: Generation) -> None:
        self._cursors = [GroupCursor(generation, group) for group in range(len(generation.catalog.groups))]

    def _vectors(self, names: tuple[str, ...]) -> Mapping[str, int]:
        asked = self._follower.serial, names
        if self._fitted[0] != asked:
            config = self._store.config() if names else None
            self._fitted = asked, fit_vectors(config, names).element_counts if config else {}
        return self._fitted[1]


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
    width_ns = column_width_ns(max(span_ns, 0), max_points // 2)
    for stored_type, columns in by_type.items():
        cells = view.reduce(columns, place.first, place.end, width_ns, max_points // 2).cells
        stream_ns, keys, ends = extremes_in_order(cells, -ENDLESS_NS, place.last_ns)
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
    columns = np.pad(values, ((0, -total % width), (0, 0)), mode="edge").T.reshape(count, -1, width)
    lows = highs = columns
    is_finite = np.isfinite(columns)
    if not is_finite.all():
        lows, highs = np.where(is_finite, columns, np.inf), np.where(is_finite, columns, -np.inf)
    # The last maximum, so that a flat element reaches the newest cycle.
    ends = lows.argmin(axis=2), width - 1 - highs[:, :, ::-1].argmax(axis=2)
    within = np.stack((np.minimum(*ends), np.maximum(*ends)), axis=2)
    cycles = np.minimum(within + np.arange(0, total, width)[:, None], total - 1).reshape(count, -1)
    is_new = np.diff(cycles, prepend=-1) > 0
    return cycles, is_new & np.isfinite(np.take_along_axis(values.T, cycles, axis=1))
