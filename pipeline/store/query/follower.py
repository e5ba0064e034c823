"""Follow a source's new samples by index, so that each is met once whatever its time.

`Follower` goes from one generation to the next, and a `GroupCursor` keeps the place within one. On those
stand `SignalFollower` (the trigger), `BlockReader` (scripts and remote clients) and the live push (`feed`).
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar
from weakref import WeakMethod

import numpy as np

from pipeline.protocol.results import Block, Gap, GapCause
from pipeline.store.clock_map import ClockMap
from pipeline.store.generation import Generation
from pipeline.store.query.view import GoneError, Place, each_gap, element_indices
from pipeline.store.reader import RingView, StoreReader

Found = TypeVar("Found")

Position = tuple[int, int]
"""A generation's serial, and the index there of the next sample."""
FROM_NOW = -1
"""In place of an index: after the newest sample."""
MAX_BLOCK_SAMPLES = 2**20


class NewSamples(NamedTuple):
    """Where the samples lie that a cursor has not passed yet."""

    clock: ClockMap
    place: Place
    """Its `first` is the cursor's, even if that sample has been overwritten."""


class GroupCursor:
    """A place in one signal group of one generation. It stays valid however the rings are resized."""

    def __init__(self, generation: Generation, group: int) -> None:
        self.view = RingView(generation, group)
        self.index = 0
        """Of the next sample. The caller moves it."""

    def skip(self) -> None:
        """Pass over all that has arrived."""
        self.view.clock_map()
        self.index = self.view.sample_count

    def fresh(self) -> NewSamples | None:
        """The samples from the cursor on that have a wall time."""
        clock = self.view.clock_map()
        end = self.view.sample_count
        if end <= self.index or not clock.runs:
            return None
        place = self.view.locate(clock.stream_ends_ns(clock.runs[0])[0], clock.stop_ns, end)
        if place is None or place.end <= self.index:
            return None
        return NewSamples(clock, place._replace(first=self.index))


class Follower:
    """Takes a reader through a source's generations, and leaves one only when the reader has had all of it.

    `enter` is the reader's method that makes its cursors in a generation. It is held weakly, since a cycle
    would keep a removed source's memory mapped until the garbage collector ran. With `skips_to_newest`,
    generations that came and went between two polls are passed over.
    """

    def __init__(
        self, store: StoreReader, enter: Callable[[Generation], None], *, skips_to_newest: bool = False
    ) -> None:
        self._store, self._enter, self._next = store, WeakMethod(enter), -1 if skips_to_newest else 0
        self.serial = 0
        """Of the generation that it is in."""
        self.is_gone = False
        """Whether that was removed while it was being read."""

    def move_to(self, generation: Generation) -> None:
        enter = self._enter()
        assert enter is not None
        enter(generation)
        self.serial, self.is_gone = generation.serial, False

    def poll(self, look: Callable[[], Found | None]) -> Found | None:
        """What `look` finds in this generation or, failing that, in a later one. None if there is nothing."""
        while True:
            # Listed before the last look at this one, which is therefore complete if it has a successor.
            later = [g for g in self._store.generations() if g.serial > self.serial and not g.catalog.hold]
            try:
                found = None if self.is_gone else look()
            except GoneError:
                found, self.is_gone = None, True
            if found is not None or not later:
                return found
            self.move_to(later[self._next])


class SignalFollower:
    """Follows one signal by name through every CONFIG and restart, and counts the samples that it missed.

    It starts at a `position`, or else after the newest sample. `on_enter` is a method that hears of each
    later generation. It is held weakly, as a Follower's `enter` is.
    """

    def __init__(
        self,
        store: StoreReader,
        name: str,
        element: int | None = None,
        position: Position | None = None,
        on_enter: Callable[[], None] | None = None,
    ) -> None:
        self._name, self._element = name, element
        self._follower = Follower(store, self._enter)
        self._cursor: GroupCursor | None = None
        """None in a generation that lacks the signal."""
        self._left_off: tuple[int, GroupCursor] | None = None
        """In the last generation that had the signal: how many samples came before it, and the cursor."""
        self.column = 0
        """The signal's, in the group that is being read."""
        self.unseen_samples = 0
        """Those, of every element, that went with their generations unread. The caller resets it."""
        self.seam: GapCause | None = None
        """The cause of the gap between generations that it has crossed. The caller resets it."""
        self._on_enter: WeakMethod[Callable[[], None]] | None = None
        if position is None:
            newest = store.newest()
            position = (newest.serial if newest else 0), FROM_NOW
        self._start_at(store, *position)
        self.seam, self._on_enter = None, WeakMethod(on_enter) if on_enter else None

    @property
    def position(self) -> Position:
        return self._follower.serial, self._cursor.index if self._cursor and not self._follower.is_gone else 0

    def poll(self, take: Callable[[GroupCursor, NewSamples], Found | None]) -> Found | None:
        """The first result of `take` on new samples. It must move the cursor past those that it takes."""

        def look() -> Found | None:
            while self._cursor and (fresh := self._cursor.fresh()):
                found = take(self._cursor, fresh)
                if found is not None:
                    return found
            return None

        return self._follower.poll(look)

    def _start_at(self, store: StoreReader, serial: int, index: int) -> None:
        self._follower.serial = serial
        for generation in store.generations():
            if generation.serial == serial:
                self._follower.move_to(generation)
        if self._cursor and index == FROM_NOW:
            with suppress(GoneError):
                self._cursor.skip()
        elif self._cursor:
            self._cursor.index = index

    def _enter(self, generation: Generation) -> None:
        catalog, self._cursor = generation.catalog, None
        self.seam = "expired" if self._follower.is_gone else self.seam or catalog.cause
        if self._name in catalog.places:
            group, self.column = catalog.places[self._name]
            if (self._element or 0) < catalog.groups[group].elements:
                self._cursor = GroupCursor(generation, group)
            before = dict(catalog.samples_before).get(self._name, 0)
            unseen = before - self._left_off[0] - self._left_off[1].index if self._left_off else 0
            if unseen > 0 and self._cursor:
                self.unseen_samples, self.seam = self.unseen_samples + unseen, "expired"
            self._left_off = (before, self._cursor) if self._cursor else None
        on_enter = self._on_enter() if self._on_enter else None
        if on_enter:
            on_enter()


class BlockReader:
    """Gives each sample of one signal that arrives from now on, once, with the gaps among them."""

    def __init__(self, store: StoreReader, name: str, element: int | None = None) -> None:
        self._follower, self._element = SignalFollower(store, name, element), element
        self._last_ns: int | None = None
        self._gaps: list[Gap] = []
        self._overrun_samples = 0

    def next_block(self, max_samples: int = MAX_BLOCK_SAMPLES) -> Block | None:
        """None if there is nothing new yet."""
        return self._follower.poll(lambda cursor, fresh: self._take(cursor, fresh, max_samples))

    def _take(self, cursor: GroupCursor, fresh: NewSamples, max_samples: int) -> Block | None:
        view, follower, elements = cursor.view, self._follower, cursor.view.plan.elements
        wanted = min(fresh.place.raw.start, fresh.place.end)
        end = min(fresh.place.end, wanted + max_samples)
        first, stream_ns, _, (stored,), rows = view.raw_block([follower.column], wanted, end)
        own = element_indices(range(first, end), self._element, elements)
        self._overrun_samples += len(element_indices(range(cursor.index, first), self._element, elements))
        self._gaps += each_gap(rows, fresh.clock)
        cursor.index = end
        if not own:
            return None
        picked = slice(own.start - first, None, own.step)
        times_ns = fresh.clock.move_to_wall(np.ascontiguousarray(stream_ns[picked]))
        if follower.seam and self._last_ns is not None:
            self._gaps.insert(0, Gap(self._last_ns, int(times_ns[0]), follower.seam))
        values = view.plan.signals[follower.column].physical(np.ascontiguousarray(stored[picked]))
        overrun_samples = self._overrun_samples + follower.unseen_samples // own.step
        block = Block(times_ns, values, tuple(self._gaps), overrun_samples=overrun_samples)
        self._gaps, self._last_ns, self._overrun_samples = [], int(times_ns[-1]), 0
        follower.seam, follower.unseen_samples = None, 0
        return block
