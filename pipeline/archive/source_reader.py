"""All that an archive holds of one source. The recorder may be writing and evicting meanwhile."""

from __future__ import annotations

import itertools
import math
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from pipeline.archive.description import STRIP_FILE, StripInfo, load
from pipeline.archive.listed_strip import LazyStripView, ListedStrip, StripSignals, drop_idle_strips
from pipeline.archive.names import SAMPLES, strip_directories
from pipeline.archive.strip import SETTLED_NS, Strip
from pipeline.errors import PipelineError
from pipeline.store.catalog import TrackPlan
from pipeline.store.spans import Span, copies_together, outside, split_runs
from pipeline.store.view import GoneError

FRESH_S, ROUGH_S = 0.25, 2.0
"""How old a listing may be. What each live frame asks for needs only a rough one."""
LISTING_SHARE = 0.1
"""Of a thread's time, so that reading many signals in turn is not spent on listing a wide source again."""
INDEX_S = 30.0
"""A process that follows the history for months would otherwise remember where every batch in it is."""
MAX_ATTEMPTS = 5
REPORT_RETRY_S = 10.0
FIRST_FOREIGN_ORIGIN, STORE_GENERATIONS = -(2**52), 2**32
LOADED_STRIPS = 16
"""A source's newest, which most queries are about, are never unloaded."""

_Key = tuple[StripSignals, ...]


@dataclass(frozen=True)
class _Listing:
    strips: tuple[ListedStrip, ...] = ()
    signal_sets: tuple[StripSignals, ...] = ()
    element_counts: dict[str, int] = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    damaged: frozenset[Path] = frozenset()
    """The files in which damage has been met."""
    spans: dict[_Key, list[Span]] = field(default_factory=dict)
    """Of the signals that have been asked for."""
    runs: dict[_Key, list[list[Span]]] = field(default_factory=dict)

    def key_of(self, name: str, element: int | None) -> _Key:
        """Signals that are in the same strips share their spans, so a wide source is laid out once."""
        return tuple(
            each for each in self.signal_sets if name in each.columns and (element or 0) < each.elements
        )

    def spans_of(self, key: _Key) -> list[Span]:
        if key not in self.spans:
            sets = set(key)
            self.spans[key] = _laid_out(
                [span for each in self.strips if each.signals in sets for span in each.spans]
            )
        return self.spans[key]


class SourceReader:
    """May be shared between threads. `live_store` names the rings that go on where it ends, if any do.

    `report_damage` is given the files in which damage has been met, once each if it returns True.
    """

    def __init__(
        self, directory: Path, live_store: str = "", report_damage: Callable[[list[Path]], bool] | None = None
    ) -> None:
        self.directory, self._live_store = directory, live_store
        self._report_damage, self._report_due_s = report_damage, 0.0
        self._reported: set[Path] = set()
        self._lock = threading.Lock()
        self._strips: dict[str, ListedStrip] = {}
        self._signals = WeakValueDictionary[object, StripSignals]()
        self._store_turns: dict[str, int] = {}
        self._turns = itertools.count()
        self._listing = _Listing()
        self._listed_s: float | None = None
        self._listing_cost_s = 0.0
        self._swept_s = time.monotonic()

    def listed(self) -> tuple[ListedStrip, ...]:
        """Oldest first."""
        return self._list().strips

    def strips(self) -> Iterator[Strip]:
        """The same, each loaded in its turn."""
        return (strip.load() for strip in self.listed())

    def signal_sets(self, *, is_rough: bool = False) -> tuple[StripSignals, ...]:
        """Those of its strips, each once. The newest strip's is last."""
        return self._list(ROUGH_S if is_rough else FRESH_S).signal_sets

    def plans(self) -> list[TrackPlan]:
        """Of the tracks that have had samples or summaries."""
        return [signals.plan for signals in self.signal_sets() if signals.plan]

    def faults(self) -> tuple[str, ...]:
        """A line for each strip that is left out because it cannot be read."""
        return self._list().faults

    def element_counts(self) -> dict[str, int]:
        return self._list(ROUGH_S).element_counts

    def spans(self, name: str, element: int | None) -> list[Span]:
        listing = self._list()
        return listing.spans_of(listing.key_of(name, element))

    def runs(self, name: str, element: int | None, *, is_rough: bool) -> list[list[Span]]:
        listing = self._list(ROUGH_S if is_rough else FRESH_S)
        if (key := listing.key_of(name, element)) not in listing.runs:
            listing.runs[key] = split_runs(listing.spans_of(key))
        return listing.runs[key]

    def check(self, directory: Path) -> None:
        """Read all of a strip's samples, so that what is damaged is a gap from now on."""
        with self._lock, suppress(GoneError):
            if listed := self._strips.get(directory.name):
                strip = listed.load()
                self._strips[directory.name], self._listed_s = listed._replace(content=strip), None
                for segment in strip.segments(SAMPLES):
                    segment.check()

    def forget(self) -> None:
        self._listed_s = None

    def _list(self, most_age_s: float = FRESH_S) -> _Listing:
        with self._lock:
            age_s = math.inf if (listed_s := self._listed_s) is None else time.monotonic() - listed_s
            if age_s > max(most_age_s, min(self._listing_cost_s / LISTING_SHARE, ROUGH_S)):
                began_s = time.thread_time()
                self._listing = self._read()
                self._listing_cost_s = time.thread_time() - began_s
                self._listed_s = now_s = time.monotonic()
                if now_s - self._swept_s >= INDEX_S:
                    self._swept_s = now_s
                    drop_idle_strips()
                    for strip in self._strips.values():
                        if isinstance(strip.content, Strip):
                            strip.content.drop_unused_indexes()
            listing = self._listing
        if listing.damaged != self._reported:
            self._report(listing.damaged)
        return listing

    def _report(self, damaged: frozenset[Path]) -> None:
        """Outside the lock, since it may wait for another process."""
        if (fresh := sorted(damaged - self._reported)) and self._report_damage:
            if time.monotonic() < self._report_due_s:
                return
            self._report_due_s = time.monotonic() + REPORT_RETRY_S
            if not self._report_damage(fresh):
                return
            self._report_due_s = 0.0
        self._reported = set(damaged)

    def _read(self) -> _Listing:
        known, self._strips, faults, damaged = self._strips, {}, list[str](), set[Path]()
        directories = self._directories(faults)
        for age, directory in zip(reversed(range(len(directories))), directories, strict=True):
            try:
                if strip := self._look(directory, known.get(directory.name), is_old=age >= LOADED_STRIPS):
                    self._strips[directory.name] = strip
                    known.pop(directory.name, None)
                    if isinstance(strip.content, Strip):
                        damaged.update(strip.content.damaged_files())
            except PipelineError as error:
                faults.append(str(error))
                damaged.add(directory / STRIP_FILE)
        strips = tuple(self._strips.values())
        if known:
            self._drop_evicted(known.values())
        # Each set once, in the order in which they last came.
        sets = tuple(reversed(dict.fromkeys(strip.signals for strip in reversed(strips))))
        if sets == self._listing.signal_sets:
            counts = self._listing.element_counts
        else:
            counts = {name: signals.elements for signals in sets for name in signals.columns}
        return _Listing(strips, sets, counts, tuple(faults), frozenset(damaged))

    def _drop_evicted(self, evicted: Iterable[ListedStrip]) -> None:
        for strip in evicted:
            if isinstance(strip.content, LazyStripView):
                strip.content.unload()
        stores = {strip.lane.store for strip in self._strips.values()}
        self._store_turns = {store: turn for store, turn in self._store_turns.items() if store in stores}

    def _look(self, directory: Path, known: ListedStrip | None, *, is_old: bool) -> ListedStrip | None:
        """None if it is being made or removed."""
        try:
            changed_ns = directory.stat().st_mtime_ns
        except FileNotFoundError:
            return None
        content = known.content if known else None
        strip = content.changed_strip() if isinstance(content, LazyStripView) else content
        if known and strip is None and changed_ns == known.changed_ns:
            return known
        if strip is None and (info := load(directory / STRIP_FILE, StripInfo)):
            strip = Strip(directory, info, self._origin_of(info))
        if strip is None or not _refreshed(strip):
            return None
        info = strip.info
        signals = (
            known.signals
            if known
            else self._signals.setdefault(StripSignals.key_of(info), StripSignals.of(info))
        )
        signals.plan = signals.plan or next((span.view.plan for span in strip.spans), None)
        lane = info.lane._replace(store=sys.intern(info.store))
        listed = ListedStrip(lane, info.first_index, signals, strip.spans, changed_ns, strip)
        is_settled = time.time_ns() - changed_ns > SETTLED_NS
        return listed.unloaded(self.directory) if is_old and is_settled else listed

    def _origin_of(self, info: StripInfo) -> int:
        """Origins rise as the samples came: by store, and within one by generation."""
        if info.store == self._live_store:
            return info.generation
        if info.store not in self._store_turns:
            self._store_turns[info.store] = next(self._turns)
        return FIRST_FOREIGN_ORIGIN + self._store_turns[info.store] * STORE_GENERATIONS + info.generation

    def _directories(self, faults: list[str]) -> list[Path]:
        try:
            return strip_directories(self.directory)
        except OSError as error:
            faults.append(f"cannot read {self.directory} ({error.strerror})")
            return []


def _refreshed(strip: Strip) -> bool:
    for _ in range(MAX_ATTEMPTS):
        with suppress(GoneError):
            strip.refresh()
            return True
    return False


def _laid_out(spans: list[Span]) -> list[Span]:
    """Oldest first. Of samples that were written twice, it takes the later copy."""
    shown: list[Span] = []
    for copies in copies_together(spans):
        own: list[Span] = []
        for span in copies:
            before, after = outside(own, span.start_ns, span.stop_ns)
            own = [*before, span, *after]
        shown += own
    return shown
