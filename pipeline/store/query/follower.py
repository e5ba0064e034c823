"""Follow a group by sample index, so that each sample is met once whatever its time."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pipeline.protocol.results import Block, Gap, GapCause
from pipeline.store.clock_map import ClockMap
from pipeline.store.generation import Generation
from pipeline.store.query import envelope
from pipeline.store.query.view import GoneError, Place
from pipeline.store.reader import StoreReader
from pipeline.store.track_view import RingView

MAX_BLOCK_SAMPLES = 2**20


class NewSamples(NamedTuple):
    clock: ClockMap
    place: Place
    """Its `first` is the cursor's, even if that sample has been overwritten."""


class GroupCursor:
    def __init__(self, generation: Generation, group: int) -> None:
        self.view, self.index = RingView(generation, group), 0

    def skip(self) -> None:
        self.view.clock_map()
        self.index = self.view.sample_count

    def fresh(self) -> NewSamples | None:
        """The samples from the cursor on that have a wall time. The caller moves `index`."""
        clock = self.view.clock_map()
        end = self.view.sample_count
        if end <= self.index or not clock.runs:
            return None
        place = self.view.locate(clock.stream_ends_ns(clock.runs[0])[0], clock.stop_ns, end)
        return (
            NewSamples(clock, place._replace(first=self.index)) if place and place.end > self.index else None
        )


class Trail:
    """Counts a signal's samples that went, with their generations, before a reader had got to them."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._left_off: tuple[int, GroupCursor] | None = None
        """The samples in earlier generations, and the reader's cursor, whose rings may have gone."""

    def enter(self, generation: Generation, cursor: GroupCursor | None) -> int:
        """Returns how many lie between the last cursor and this generation."""
        if self._name not in generation.catalog.places:
            return 0
        before = dict(generation.catalog.samples_before).get(self._name, 0)
        left_off, self._left_off = self._left_off, (before, cursor) if cursor else None
        return max(before - left_off[0] - left_off[1].index, 0) if left_off else 0


class BlockReader:
    """The samples of one signal that arrive from now on."""

    def __init__(self, store: StoreReader, name: str, element: int | None = None) -> None:
        self._store, self._name, self._element = store, name, element
        self._cursor: GroupCursor | None = None
        self._serial = 0
        self._last_ns: int | None = None
        self._seam: GapCause | None = None
        self._gaps: list[Gap] = []
        self._overrun_samples, self._trail = 0, Trail(name)
        if newest := store.newest():
            self._move_to(newest)
            if self._cursor:
                with suppress(GoneError):
                    self._cursor.skip()

    def next_block(self, max_samples: int = MAX_BLOCK_SAMPLES) -> Block | None:
        """None if there is nothing new yet."""
        while True:
            # Listed before the last look at this one, which is therefore complete if it has a successor.
            later = [g for g in self._store.generations() if g.serial > self._serial and not g.catalog.hold]
            try:
                while self._cursor and (fresh := self._cursor.fresh()):
                    if block := self._take(self._cursor, fresh, max_samples):
                        return block
            except GoneError:
                self._cursor, self._seam = None, "expired"
            if not later:
                return None
            self._move_to(later[0])
            self._seam = self._seam or later[0].catalog.cause

    def _move_to(self, generation: Generation) -> None:
        self._serial, self._cursor, catalog = generation.serial, None, generation.catalog
        place = catalog.places.get(self._name)
        if place and (self._element or 0) < catalog.groups[place[0]].elements:
            self._cursor = GroupCursor(generation, place[0])
        if (unseen := self._trail.enter(generation, self._cursor)) and self._cursor:
            self._overrun_samples += unseen // (
                1 if self._element is None else self._cursor.view.plan.elements
            )
            self._seam = "expired"

    def _take(self, cursor: GroupCursor, fresh: NewSamples, max_samples: int) -> Block | None:
        view, clock = cursor.view, fresh.clock
        column = view.generation.catalog.places[self._name][1]
        wanted = max(cursor.index, min(fresh.place.raw_first, fresh.place.end))
        end = min(fresh.place.end, wanted + max_samples)
        first, stream_ns, stored = view.samples([column], wanted, end)
        step, element = (1, 0) if self._element is None else (view.plan.elements, self._element)
        self._overrun_samples += len(range(cursor.index + (element - cursor.index) % step, first, step))
        cursor.index = end
        if not len(stream_ns):
            return None
        rows = view.gaps(int(stream_ns[0]), int(stream_ns[-1]))
        rows = rows[rows["index"] < end]
        self._gaps += envelope.gaps_of_rows(
            rows, clock.move_to_wall(np.stack((rows["before_ns"], rows["after_ns"]), axis=1)), -(2**62)
        )
        picked = slice((element - first) % step, None, step)
        if not len(times_ns := clock.move_to_wall(np.ascontiguousarray(stream_ns[picked]))):
            return None
        if self._seam and self._last_ns is not None:
            self._gaps.insert(0, Gap(self._last_ns, int(times_ns[0]), self._seam))
        values = view.plan.signals[column].physical(np.ascontiguousarray(stored[0, picked]))
        block = Block(times_ns, values, tuple(self._gaps), overrun_samples=self._overrun_samples)
        self._seam, self._gaps, self._last_ns, self._overrun_samples = None, [], int(times_ns[-1]), 0
        return block
