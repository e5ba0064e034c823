"""All that an archive holds of one source, while the recorder may be writing and evicting."""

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

from pipeline.archive.disk_run import SETTLED_NS, DiskRun, LazyDiskView, ListedRun, RunSignals, drop_idle_runs
from pipeline.archive.layout import RUN_FILE, SAMPLES, RunInfo, load, run_directories
from pipeline.errors import PipelineError
from pipeline.store.catalog import GroupPlan
from pipeline.store.query.spans import Span, copies_together, outside, split_runs
from pipeline.store.query.view import GoneError

FRESH_S, ROUGH_S = 0.25, 2.0
"""How old a listing may be. What each live frame asks for needs only a rough one."""
LISTING_SHARE = 0.1
"""The most of a thread's time that listing takes, or reading a wide source would be spent on that."""
INDEX_S = 30.0
"""How often unused indexes are dropped, or a reader would come to remember every batch of a history."""
MAX_ATTEMPTS = 5
REPORT_RETRY_S = 10.0
FIRST_FOREIGN_ORIGIN, STORE_GENERATIONS = -(2**52), 2**32
"""Runs of other stores than the live one get origins below all of its generations."""
LOADED_RUNS = 16
"""So many of a source's newest runs, which most queries are about, are never unloaded."""

_Key = tuple[RunSignals, ...]


@dataclass(frozen=True)
class _Listing:
    """A source's runs at one moment. A new listing replaces it."""

    runs: tuple[ListedRun, ...] = ()
    signal_sets: tuple[RunSignals, ...] = ()
    element_counts: dict[str, int] = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    damaged: frozenset[Path] = frozenset()
    """The files in which damage has been met."""
    spans: dict[_Key, list[Span]] = field(default_factory=dict)
    """The spans of the signals that have been asked for, by the runs that they are in."""
    spans_by_run: dict[_Key, list[list[Span]]] = field(default_factory=dict)

    def key_of(self, name: str, element: int | None) -> _Key:
        """Signals that are in the same runs share their spans, so a wide source is laid out once."""
        return tuple(
            each for each in self.signal_sets if name in each.columns and (element or 0) < each.elements
        )

    def spans_of(self, key: _Key) -> list[Span]:
        if key not in self.spans:
            sets = set(key)
            self.spans[key] = _laid_out(
                [span for each in self.runs if each.signals in sets for span in each.spans]
            )
        return self.spans[key]


class SourceReader:
    """Lists a source's runs, and gives each signal's spans to the store's queries.

    A listing is at most FRESH_S old, unless a rough one is asked for or listing is slow; `forget` forces a
    new one. A run that cannot be read is left out, and is among the `faults`. It may be shared between
    threads.

    `live_store` names the rings that go on where the disk ends, if any do. `report_damage` is given the files
    in which damage has been met, once each if it returns True.
    """

    def __init__(
        self, directory: Path, live_store: str = "", report_damage: Callable[[list[Path]], bool] | None = None
    ) -> None:
        self.directory, self._live_store = directory, live_store
        self._report_damage, self._report_due_s = report_damage, 0.0
        self._reported: set[Path] = set()
        self._lock = threading.Lock()
        self._runs: dict[str, ListedRun] = {}
        self._signals = WeakValueDictionary[object, RunSignals]()
        self._store_numbers: dict[str, int] = {}
        self._numbers = itertools.count()
        self._listing = _Listing()
        self._listed_s: float | None = None
        self._listing_cost_s = 0.0
        self._swept_s = time.monotonic()

    def listed(self) -> tuple[ListedRun, ...]:
        """Its runs, oldest first."""
        return self._list().runs

    def loaded(self) -> Iterator[DiskRun]:
        """Its runs, oldest first, each loaded only when it is reached."""
        return (run.load() for run in self.listed())

    def signal_sets(self, *, is_rough: bool = False) -> tuple[RunSignals, ...]:
        """The sets of signals that its runs have, each once. The newest run's is last."""
        return self._list(ROUGH_S if is_rough else FRESH_S).signal_sets

    def plans(self) -> list[GroupPlan]:
        """The plans of the signal groups that have had samples or summaries."""
        return [signals.plan for signals in self.signal_sets() if signals.plan]

    def faults(self) -> tuple[str, ...]:
        """A line for each run that is left out because it cannot be read."""
        return self._list().faults

    def element_counts(self) -> dict[str, int]:
        return self._list(ROUGH_S).element_counts

    def spans(self, name: str, element: int | None) -> list[Span]:
        listing = self._list()
        return listing.spans_of(listing.key_of(name, element))

    def runs(self, name: str, element: int | None, *, is_rough: bool) -> list[list[Span]]:
        """A signal's spans, cut wherever wall time steps back. One such run may take in many on disk."""
        listing = self._list(ROUGH_S if is_rough else FRESH_S)
        key = listing.key_of(name, element)
        if key not in listing.spans_by_run:
            listing.spans_by_run[key] = split_runs(listing.spans_of(key))
        return listing.spans_by_run[key]

    def check(self, directory: Path) -> None:
        """Read all of a run's samples, so that what is damaged is a gap from now on."""
        with self._lock, suppress(GoneError):
            listed = self._runs.get(directory.name)
            if listed:
                run = listed.load()
                self._runs[directory.name], self._listed_s = listed._replace(content=run), None
                for segment in run.segments(SAMPLES):
                    segment.check()

    def forget(self) -> None:
        """Look at the files afresh next time."""
        self._listed_s = None

    def _list(self, max_age_s: float = FRESH_S) -> _Listing:
        with self._lock:
            listed_s = self._listed_s  # `forget` takes no lock.
            age_s = math.inf if listed_s is None else time.monotonic() - listed_s
            if age_s > max(max_age_s, min(self._listing_cost_s / LISTING_SHARE, ROUGH_S)):
                began_s = time.thread_time()
                self._listing = self._read()
                self._listing_cost_s = time.thread_time() - began_s
                self._listed_s = now_s = time.monotonic()
                if now_s - self._swept_s >= INDEX_S:
                    self._swept_s = now_s
                    drop_idle_runs()
                    for run in self._runs.values():
                        if isinstance(run.content, DiskRun):
                            run.content.drop_unused_indexes()
            listing = self._listing
        if listing.damaged != self._reported:
            self._report(listing.damaged)
        return listing

    def _report(self, damaged: frozenset[Path]) -> None:
        """Call this outside the lock, since it may wait for another process."""
        fresh = sorted(damaged - self._reported)
        if fresh and self._report_damage:
            if time.monotonic() < self._report_due_s:
                return
            self._report_due_s = time.monotonic() + REPORT_RETRY_S
            if not self._report_damage(fresh):
                return
            self._report_due_s = 0.0
        self._reported = set(damaged)

    def _read(self) -> _Listing:
        known, self._runs, faults, damaged = self._runs, {}, list[str](), set[Path]()
        try:
            directories = run_directories(self.directory)
        except OSError as error:
            faults.append(f"cannot read {self.directory} ({error.strerror})")
            directories = []
        for age, directory in zip(reversed(range(len(directories))), directories, strict=True):
            try:
                run = self._look(directory, known.get(directory.name), is_old=age >= LOADED_RUNS)
                if run:
                    self._runs[directory.name] = run
                    known.pop(directory.name, None)
                    if isinstance(run.content, DiskRun):
                        damaged.update(run.content.damaged_files())
            except PipelineError as error:
                faults.append(str(error))
                damaged.add(directory / RUN_FILE)
        runs = tuple(self._runs.values())
        if known:
            self._drop_evicted(known.values())
        # Each set once, in the order in which they last came.
        sets = tuple(reversed(dict.fromkeys(run.signals for run in reversed(runs))))
        if sets == self._listing.signal_sets:
            counts = self._listing.element_counts
        else:
            counts = {name: signals.elements for signals in sets for name in signals.columns}
        return _Listing(runs, sets, counts, tuple(faults), frozenset(damaged))

    def _drop_evicted(self, evicted: Iterable[ListedRun]) -> None:
        for run in evicted:
            if isinstance(run.content, LazyDiskView):
                run.content.unload()
        stores = {run.group.store for run in self._runs.values()}
        self._store_numbers = {
            store: number for store, number in self._store_numbers.items() if store in stores
        }

    def _look(self, directory: Path, known: ListedRun | None, *, is_old: bool) -> ListedRun | None:
        """List one run, or return None if it is being made or removed."""
        try:
            changed_ns = directory.stat().st_mtime_ns
        except FileNotFoundError:
            return None
        content = known.content if known else None
        run = content.changed_run() if isinstance(content, LazyDiskView) else content
        if known and run is None and changed_ns == known.changed_ns:
            return known
        if run is None:
            info = load(directory / RUN_FILE, RunInfo)
            run = DiskRun(directory, info, self._origin_of(info)) if info else None
        if run is None or not _refreshed(run):
            return None
        info = run.info
        signals = (
            known.signals if known else self._signals.setdefault(RunSignals.key_of(info), RunSignals.of(info))
        )
        signals.plan = signals.plan or next((span.view.plan for span in run.spans), None)
        group = info.group._replace(store=sys.intern(info.store))
        listed = ListedRun(group, info.first_index, signals, run.spans, changed_ns, run)
        is_settled = time.time_ns() - changed_ns > SETTLED_NS
        return listed.unloaded(self.directory) if is_old and is_settled else listed

    def _origin_of(self, info: RunInfo) -> int:
        """Origins rise as the samples came: by store, and within one by generation."""
        if info.store == self._live_store:
            return info.generation
        if info.store not in self._store_numbers:
            self._store_numbers[info.store] = next(self._numbers)
        return FIRST_FOREIGN_ORIGIN + self._store_numbers[info.store] * STORE_GENERATIONS + info.generation


def _refreshed(run: DiskRun) -> bool:
    for _ in range(MAX_ATTEMPTS):
        with suppress(GoneError):
            run.refresh()
            return True
    return False


def _laid_out(spans: list[Span]) -> list[Span]:
    """Put spans in order, oldest first. Of samples that were written twice, the later copy counts."""
    shown: list[Span] = []
    for copies in copies_together(spans):
        own: list[Span] = []
        for span in copies:
            before, after = outside(own, span.start_ns, span.stop_ns)
            own = [*before, span, *after]
        shown += own
    return shown
