"""Which of a signal's samples come from the rings, and which from the disk.

The rings answer wherever they have raw samples, and the disk wherever else it has anything.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, Protocol

import numpy as np

from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.generation import Generation
from pipeline.store.reader import StoreReader
from pipeline.store.spans import Span, outside, spans_of
from pipeline.store.track_view import TrackView

OLDEST_PARTS = 8
"""The disk also answers for the oldest such part of a ring, which may be overwritten during a query."""

SharedSpans = dict[tuple[tuple[Generation, int], ...], list[Span]]


class Disk(Protocol):
    def spans(self, name: str, element: int | None, *, is_rough: bool = False) -> list[Span]:
        """In time order, without overlap. A rough answer may be a few seconds old."""

    def forget(self) -> None:
        """Look at the files afresh next time."""


class Layers:
    def __init__(
        self,
        store: StoreReader | None,
        disk: Disk | None,
        name: str,
        element: int | None,
        shared: SharedSpans | None,
    ) -> None:
        self._store, self._disk, self._name, self._element, self._shared = store, disk, name, element, shared

    def spans(self, start_ns: int) -> list[Span]:
        """In time order, without overlap. Those before `start_ns` may be left out."""
        rings = self._rings()
        if not self._disk or (rings and not rings[-1].is_held and start_ns > _safe_start_ns(rings[-1])):
            return rings
        return _joined(rings, self._disk.spans(self._name, self._element))

    def extent(self) -> tuple[int, int] | None:
        rings = self._rings()
        on_disk = self._disk.spans(self._name, self._element, is_rough=bool(rings)) if self._disk else []
        if not (shown := rings or on_disk):
            return None
        return min(spans[0].extent()[0] for spans in (rings, on_disk) if spans), shown[-1].extent()[1]

    def dtype(self) -> np.dtype[Any]:
        for generation in reversed(self._generations()):
            if place := generation.catalog.places.get(self._name):
                return generation.catalog.tracks[place[0]].signals[place[1]].dtype
        for span in self._disk.spans(self._name, None)[-1:] if self._disk else ():
            return span.view.plan.signals[span.view.column_of(self._name)].dtype
        return np.dtype(np.float64)

    def forget(self) -> None:
        if self._shared:
            self._shared.clear()
        if self._disk:
            self._disk.forget()

    def _generations(self) -> tuple[Generation, ...]:
        return self._store.generations() if self._store else ()

    def _rings(self) -> list[Span]:
        known = {} if self._shared is None else self._shared
        tracks = tuple(
            (generation, place[0])
            for generation in self._generations()
            if (place := generation.catalog.places.get(self._name))
            and generation.is_listed
            and (self._element or 0) < generation.catalog.tracks[place[0]].elements
        )
        if tracks not in known:
            known[tracks] = spans_of([TrackView(*track) for track in tracks])
        return known[tracks]


def _safe_start_ns(span: Span) -> int:
    raw_ns = span.raw_start_ns(span.start_ns)
    return raw_ns + max(span.stop_ns - raw_ns, 0) // OLDEST_PARTS


def _joined(rings: list[Span], on_disk: list[Span]) -> list[Span]:
    if not (rings and on_disk):
        return rings or on_disk
    # The rings may have an epoch that the disk has not heard of yet, and it hides all that lies beyond.
    on_disk, _ = outside(on_disk, rings[-1].stop_ns + 1, ENDLESS_NS)
    near = [span for span in on_disk if span.stop_ns >= rings[0].start_ns]
    older = on_disk[: len(on_disk) - len(near)]
    for start_ns, stop_ns in list(_kept_by_rings(rings, near)):
        before, after = outside(near, start_ns, stop_ns)
        near = before + after
    for span in near:
        before, after = outside(rings, span.start_ns, span.stop_ns)
        rings = before + after
    return older + _without_slivers(sorted(rings + near, key=lambda span: span.start_ns))


def _without_slivers(spans: list[Span]) -> list[Span]:
    """A stretch that lies between two samples would hide the seam between its neighbours, or make one up.

    If it has only summaries, it cannot tell by itself that it has no sample.
    """
    found = [(span, place) for span in spans if (place := span.locate())]
    kept = found[:1]
    for (span, place), later in zip_longest(found[1:], found[2:]):
        earlier, before = kept[-1]
        is_between = later and before.end >= later[1].first and earlier.shares_epoch_with(later[0])
        if not (is_between and place.raw_first > place.first):
            kept.append((span, place))
    return [span for span, _ in kept]


def _kept_by_rings(rings: list[Span], on_disk: list[Span]) -> Iterator[tuple[int, int]]:
    for span in rings:
        start_ns = span.raw_start_ns(span.start_ns)
        if start_ns > span.stop_ns:
            continue
        for stored in () if span.is_held else on_disk:
            is_there = stored.start_ns <= start_ns <= stored.stop_ns and stored.shares_epoch_with(span)
            if is_there and stored.raw_start_ns(start_ns) == start_ns:
                start_ns = min(_safe_start_ns(span), stored.stop_ns + 1)
                break
        yield start_ns, span.stop_ns
