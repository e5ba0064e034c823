"""Find a signal's spans, and choose which of its samples come from the rings and which from the disk.

The rings answer wherever they have raw samples, and the disk wherever else it has anything.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Protocol

import numpy as np

from pipeline.protocol.results import Run, StreamRange
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.generation import Generation
from pipeline.store.query.spans import (
    Span,
    copies_together,
    flattened,
    outside,
    picked,
    run_of,
    spans_of,
    split_runs,
)
from pipeline.store.reader import RingView, StoreReader

OLDEST_PARTS = 8
"""The disk also answers for the oldest such part of a ring, which may be overwritten during a query."""

SharedSpans = dict[tuple[tuple[Generation, int], ...], list[Span]]
"""The spans in the rings, by the groups that a signal is in. Signals of the same groups have the same."""


class Disk(Protocol):
    """What queries need of a source's files. `archive` has it, and is above this package."""

    def spans(self, name: str, element: int | None) -> list[Span]:
        """Oldest first, with each sample once."""

    def runs(self, name: str, element: int | None, *, is_rough: bool) -> list[list[Span]]:
        """The same, cut where time steps back. A rough answer may be a few seconds old."""

    def forget(self) -> None:
        """Look at the files afresh next time."""


@dataclass
class SpanFinder:
    """Finds the spans of one signal, or of the runs of it that `stream` picks."""

    store: StoreReader | None
    disk: Disk | None
    name: str
    element: int | None = None
    shared: SharedSpans | None = None
    stream: StreamRange | None = None
    is_flat: bool = False
    """Whether to have only the newest of the runs that reach over a time."""

    def spans(self, start_ns: int) -> list[Span]:
        """Oldest first, with each sample once. Those before `start_ns` may be left out."""
        spans = self._rings()
        if self.disk and not self._rings_suffice(spans, self.disk, start_ns):
            rings, spans = spans, _joined(spans, self.disk.spans(self.name, self.element))
            if _has_hole_after_disk(spans):  # The listing may be older than a short ring is long.
                self.disk.forget()
                spans = _joined(rings, self.disk.spans(self.name, self.element))
        return self._chosen(spans)

    def spans_in_memory(self) -> list[Span]:
        """As `spans`, of the rings and their holds alone."""
        return self._chosen(self._rings())

    def runs(self) -> list[Run]:
        """Oldest first. A live view asks in each frame, so the rings and the disk are not joined for it."""
        spans = self._rings()
        if self.disk:
            spans = _ends_of_runs(spans, self.disk.runs(self.name, self.element, is_rough=bool(spans)))
        return [run_of(run) for run in split_runs(picked(spans, self.stream) if self.stream else spans)]

    def has_lost_earlier(self, oldest: Span) -> bool:
        """Whether any samples that came before a span have expired. A file never had them."""
        if self.store is None or not (self.stream or self.is_flat):
            return self.store is not None
        every = replace(self, stream=None, is_flat=False).spans(-ENDLESS_NS)
        return not (every and oldest.follows(every[0]))

    def dtype(self) -> np.dtype[Any]:
        for generation in reversed(self._generations()):
            place = generation.catalog.places.get(self.name)
            if place:
                return generation.catalog.groups[place[0]].signals[place[1]].dtype
        for span in self.disk.spans(self.name, None)[-1:] if self.disk else ():
            return span.view.plan.signals[span.view.column_of(self.name)].dtype
        return np.dtype(np.float64)

    def forget(self) -> None:
        if self.shared:
            self.shared.clear()
        if self.disk:
            self.disk.forget()

    def _chosen(self, spans: list[Span]) -> list[Span]:
        if self.stream:
            return picked(spans, self.stream)
        return flattened(spans) if self.is_flat else spans

    def _rings_suffice(self, rings: list[Span], disk: Disk, start_ns: int) -> bool:
        """Whether all that lies from a time on is of their newest run, and is safely raw there."""
        if not rings or rings[-1].is_held or not _is_safely_raw(rings, start_ns):
            return False
        newest = rings[-1]
        if self.stream:
            return newest.stream.first <= self.stream.last
        on_disk = (run[-1] for run in disk.runs(self.name, self.element, is_rough=True))
        return not any(span.stop_ns >= start_ns and newest.follows(span) for span in (*rings, *on_disk))

    def _generations(self) -> tuple[Generation, ...]:
        return self.store.generations() if self.store else ()

    def _rings(self) -> list[Span]:
        known = {} if self.shared is None else self.shared
        groups = tuple(
            (generation, place[0])
            for generation in self._generations()
            if (place := generation.catalog.places.get(self.name))
            and generation.is_listed
            and (self.element or 0) < generation.catalog.groups[place[0]].elements
        )
        if groups not in known:
            known[groups] = spans_of([RingView(*group) for group in groups])
        return known[groups]


def _safe_start_ns(span: Span) -> int:
    raw_ns = span.raw_start_ns(span.start_ns)
    return raw_ns + max(span.stop_ns - raw_ns, 0) // OLDEST_PARTS


def _is_safely_raw(rings: list[Span], start_ns: int) -> bool:
    """From a time on. A capture's hold cuts the live run in three, of which the last starts after it."""
    newest = rings[-1]
    if start_ns > _safe_start_ns(newest):
        return True
    if len(rings) < 2 or not rings[-2].is_held or not rings[-2].shares_samples_with(newest):
        return False
    held = rings[-2]
    if not held.start_ns <= start_ns <= held.stop_ns or held.raw_start_ns(start_ns) > start_ns:
        return False
    last, rest = held.locate(), newest.locate()
    if last is None or rest is None or last.end < rest.first:
        return False
    return rest.first - rest.raw_first >= (rest.end - rest.raw_first) // OLDEST_PARTS or not rest.raw_first


def _has_hole_after_disk(spans: list[Span]) -> bool:
    """Whether the live rings have lost samples that came after the last that the disk is known to have."""
    if len(spans) < 2 or spans[-1].view.is_on_disk or not spans[-2].view.is_on_disk:
        return False
    place = spans[-1].locate()
    return place is not None and not place.is_raw and spans[-1].shares_samples_with(spans[-2])


def _count_before(on_disk: list[Span], rings: list[Span]) -> int:
    """How many of the spans came before all that the rings have. There may be thousands."""
    oldest = min(rings, key=lambda span: (span.view.origin, span.indices.start))
    return bisect_left(on_disk, True, key=lambda span: not oldest.follows(span))


def _ends_of_runs(rings: list[Span], disk_runs: list[list[Span]]) -> list[Span]:
    """Oldest first: enough spans to show where each run starts and stops."""
    older, near = list[Span](), list[Span]()
    for run in disk_runs:
        count = _count_before(run, rings) if rings else len(run)
        older += [run[0], run[count - 1]] if count > 1 else run[:count]
        near += run[count:]
    for copies in copies_together(rings + near):
        first = min(copies, key=lambda span: span.start_ns)
        last = max(copies, key=lambda span: span.stop_ns)
        older += [first] if first is last else [first, last]
    return older


def _joined(rings: list[Span], on_disk: list[Span]) -> list[Span]:
    if not (rings and on_disk):
        return rings or on_disk
    count = _count_before(on_disk, rings)
    near = (span for copies in copies_together(rings + on_disk[count:]) for span in _one_run(copies))
    return [*on_disk[:count], *near]


def _one_run(copies: list[Span]) -> list[Span]:
    """In time order, from one run as the rings and the disk have it."""
    rings = [span for span in copies if not span.view.is_on_disk]
    on_disk = [span for span in copies if span.view.is_on_disk]
    if not (rings and on_disk):
        return copies
    for start_ns, stop_ns in list(_kept_by_rings(rings, on_disk)):
        before, after = outside(on_disk, start_ns, stop_ns)
        on_disk = before + after
    for span in on_disk:
        before, after = outside(rings, span.start_ns, span.stop_ns)
        rings = before + after
    return _without_empty(sorted(rings + on_disk, key=lambda span: span.start_ns))


def _without_empty(spans: list[Span]) -> list[Span]:
    """A stretch that lies between two samples would hide the seam between its neighbours, or make one up.

    If it has only summaries, it cannot tell by itself that it has no sample.
    """
    found = [(span, place) for span in spans if (place := span.locate())]
    kept = found[:1]
    for (span, place), later in zip_longest(found[1:], found[2:]):
        is_between = later and kept[-1][1].end >= later[1].first
        if not (is_between and not place.is_raw):
            kept.append((span, place))
    return [span for span, _ in kept]


def _kept_by_rings(rings: list[Span], on_disk: list[Span]) -> Iterator[tuple[int, int]]:
    """The ranges of time for which the rings answer, although the disk may have them too."""
    for span in rings:
        start_ns = span.raw_start_ns(span.start_ns)
        if start_ns > span.stop_ns:
            continue
        for stored in () if span.is_held else on_disk:
            if stored.start_ns <= start_ns <= stored.stop_ns and stored.raw_start_ns(start_ns) == start_ns:
                start_ns = min(_safe_start_ns(span), stored.stop_ns + 1)
                break
        yield start_ns, span.stop_ns
