"""One run's folder, as a reader knows it: which segments are there now, and what they hold.

A DiskRun takes 25 kB and more, and a history may have a hundred thousand runs, most of them seldom read. So a
ListedRun of one that is finished and intact keeps only a LazyDiskView, which loads it again when a query
needs its files.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import TTLCache

from pipeline.archive import batches
from pipeline.archive.disk_view import DiskView
from pipeline.archive.layout import (
    END_FILE,
    LEVELS,
    RUN_FILE,
    SAMPLES,
    GroupKey,
    RunEnd,
    RunInfo,
    SegmentName,
    SignalRecord,
    SourceName,
    load,
    segment_names,
)
from pipeline.archive.segment import Level, Part, Segment
from pipeline.errors import PipelineError
from pipeline.store.catalog import GroupPlan
from pipeline.store.clock_map import ENDLESS_NS, WallClock
from pipeline.store.query.spans import Span
from pipeline.store.query.view import GoneError, HoleError

SETTLED_NS = 2 * 10**9
"""A folder's time is coarse, so a change just after it was listed might not show."""
LOADED_BYTES, LOADED_S = 32 * 2**20, 60.0
"""The limits on the runs that queries have loaded again, in a whole process."""
_RUN_BYTES, _SIGNAL_BYTES, _SEGMENT_BYTES = 25_000, 1200, 1000
"""About what a loaded run takes in memory, and each of its signals and segments."""
_WALL_CLOCK = WallClock()


class DiskRun:
    """A run's segments, laid out as spans that queries can read. `refresh` follows the folder's changes.

    `origin` is the `View.origin` of its spans.
    """

    def __init__(self, directory: Path, info: RunInfo, origin: int) -> None:
        self.directory, self.info, self._origin = directory, info, origin
        self.spans: list[Span] = []
        """One, unless something in the middle is damaged or missing."""
        self.end: RunEnd | None = None
        self._schemas = {level: batches.schema_of(info, level) for level in (SAMPLES, 0)}
        self._segments: dict[SegmentName, Segment] = {}
        self._listed_ns: int | None = None
        self._faults = 0
        """Of its segments, when it was laid out."""

    def refresh(self) -> None:
        """Take in new, grown, evicted and damaged files. Raises GoneError if one is evicted meanwhile."""
        try:
            changed_ns = self.directory.stat().st_mtime_ns
        except FileNotFoundError:
            raise GoneError from None
        if changed_ns == self._listed_ns and self.end and self._faults == self._count_faults():
            return
        known = self._segments
        if changed_ns != self._listed_ns:
            self.end = self._load_end()
            self._segments = {
                name: known.get(name)
                or Segment(self.directory, name, self._schemas[min(name.level, 0)], self.info.version)
                for name in segment_names(self.directory)
            }
        # Only the newest of each level can have grown.
        for name in {name.level: name for name in known}.values():
            if name in self._segments:
                known[name].look_again()
        while True:  # Laying it out may itself come upon damage, but upon each fault only once.
            with suppress(HoleError):
                self._faults = self._count_faults()
                self.spans = self._lay_out()
                break
        self._listed_ns = changed_ns if time.time_ns() - changed_ns > SETTLED_NS else None

    def segments(self, level: int) -> list[Segment]:
        return [segment for name, segment in self._segments.items() if name.level == level]

    def segments_in(self, start_ns: int, stop_ns: int) -> Iterator[Segment]:
        """The segments that have raw samples of a range of time."""
        for span in self.spans:
            assert isinstance(span.view, DiskView)
            own = span.view.raw.segments if start_ns <= span.stop_ns else []
            for segment, later in zip_longest(own, own[1:]):
                if segment.name.first_ns <= stop_ns and (later is None or later.name.first_ns >= start_ns):
                    yield segment

    def damage(self) -> Iterator[str]:
        """A line for each file in which damage has been found so far."""
        for segment in self._segments.values():
            if segment.faults:
                count = sum(map(len, self._damaged_indices(segment)))
                what = "samples" if segment.name.level == SAMPLES else "samples' summaries"
                lost = f"{count:,} {what}" if count else f"its last {what}"
                yield f"{self.directory.name}/{segment.name} is damaged, and {lost} cannot be read"

    def damaged_files(self) -> Iterator[Path]:
        return (segment.path for segment in self._segments.values() if segment.faults)

    def drop_unused_indexes(self) -> None:
        for segment in self._segments.values():
            segment.drop_unused_index()

    def _load_end(self) -> RunEnd | None:
        try:
            return load(self.directory / END_FILE, RunEnd)
        except PipelineError:  # The segments tell the same, more slowly.
            return None

    def _count_faults(self) -> int:
        return sum(segment.faults for segment in self._segments.values())

    def _damaged_indices(self, segment: Segment) -> list[range]:
        """Where a file's last label is lost, its samples go up to the next file's, or to the run's end."""
        later = (each.name for each in self.segments(segment.name.level) if each.name > segment.name)
        end = next((name.first_index for name in later), self.end.end_index if self.end else 0)
        found = segment.damaged_indices()
        return [range(each.start, end) if each.stop == ENDLESS_NS else each for each in found]

    def _lay_out(self) -> list[Span]:
        """A span for each stretch of raw samples without a hole, with the summaries around it."""
        parts = {level: [part for each in self.segments(level) for part in each.parts()] for level in LEVELS}
        levels, stretches = [Level(parts[level]) for level in LEVELS[1:]], _unbroken(parts[SAMPLES])
        damaged = {
            level: [each for own in self.segments(level) if own.faults for each in self._damaged_indices(own)]
            for level in LEVELS
        }
        if (
            not stretches
            or (damaged[SAMPLES] and damaged[SAMPLES][-1].start >= stretches[-1][-1].batches()[-1].end_index)
            # A history keeps the files that are held, and evicts those after them.
            or (self.end and self.segments(SAMPLES)[-1].name.serial + 1 < self.end.sample_segments)
        ):
            stretches.append([])
        spans, start_ns = list[Span](), -ENDLESS_NS
        for raw in map(Level, stretches):
            found = self._end_of(raw, levels)
            if found is None:
                continue
            view = DiskView(self.info, self._origin, raw, levels, *found)
            holes = _holes_in_summaries(view, [damaged[level] for level in LEVELS[1:]])
            view.damaged = [*damaged[SAMPLES], *(indices for indices, _, _ in holes)]
            # Summaries stand in for missing samples, so that a glitch among them still shows.
            for _, stop_ns, resume_ns in (*holes, (None, ENDLESS_NS, 0)):
                is_whole = start_ns == -ENDLESS_NS and not holes
                place = view.whole() if is_whole else view.locate(start_ns, stop_ns, view.end)
                if place and start_ns <= stop_ns:
                    epoch, indices = (self.info.epoch_ns, self.info.line_ns), range(place.first, place.end)
                    ends_ns = place.first_ns, place.last_ns
                    span = Span(view, _WALL_CLOCK, range(1), view.end, *epoch, indices, *ends_ns, place)
                    spans.append(span)
                    start_ns = place.last_ns + 1
                if stop_ns < ENDLESS_NS:
                    start_ns = max(start_ns, resume_ns)
        return spans

    def _end_of(self, raw: Level, levels: list[Level]) -> tuple[int, int] | None:
        """The index after a stretch's last sample and that sample's time, or None if it has none."""
        newest = raw.segments[-1] if raw.segments else None
        is_last = self.end and newest and newest.name.serial + 1 == self.end.sample_segments
        if self.end and is_last and newest and newest.is_sealed() and not newest.faults:
            return self.end.end_index, self.end.last_ns
        lasts = [raw.last()] if newest else [level.last() for level in levels]
        return max(((last.end_index, last.last_ns) for last in lasts if last), default=None)


def _unbroken(parts: list[Part]) -> list[list[Part]]:
    """Split parts wherever samples are missing between two."""
    starts = [number for number, pair in enumerate(pairwise(parts), 1) if not _leads_to(*pair)]
    return [parts[first:end] for first, end in pairwise([0, *starts, len(parts)]) if first < end]


def _leads_to(earlier: Part, later: Part) -> bool:
    if earlier.segment.is_sealed() and not (earlier.known_faults or later.known_faults):
        return later.segment.name.serial == earlier.segment.name.serial + 1
    return earlier.batches()[-1].end_index == later.first_index


def _holes_in_summaries(view: DiskView, damaged: list[list[range]]) -> list[tuple[range, int, int]]:
    """Where damaged summaries were the finest thing left: the samples, and the times on either side."""
    holes = []
    for number, level in enumerate(view.levels):
        for indices in damaged[number]:
            own = range(indices.start, min(indices.stop, view.raw_first))
            finer = zip(view.levels[:number], damaged, strict=False)
            if not own or any(_has_all(*each, own) for each in finer):
                continue
            # Without an earlier batch, the level only starts later, and a coarser one serves as usual.
            before = next(level.batches(own.start - 1, own.start), None)
            if before:
                after = (
                    next(level.batches(own.stop, own.stop + 1), None) if own.stop < view.raw_first else None
                )
                holes.append((own, before.last_ns, after.first_ns if after else view.raw.first_ns))
    return sorted(holes, key=lambda hole: hole[1])


def _has_all(level: Level, damaged: list[range], indices: range) -> bool:
    is_hit = any(each.start < indices.stop and indices.start < each.stop for each in damaged)
    return level.first_index <= indices.start and not is_hit


@dataclass(eq=False)
class RunSignals:
    """The part of a run's description that most runs of a signal group share, so that it is kept once."""

    source: SourceName
    elements: int
    records: tuple[SignalRecord, ...]
    """Their `samples_before` are those of some one run."""
    columns: dict[str, int]
    plan: GroupPlan | None = None
    """None until one of the runs has had samples."""

    @classmethod
    def of(cls, info: RunInfo) -> RunSignals:
        return cls(info.source, info.elements, info.signals, {s.name: n for n, s in enumerate(info.signals)})

    @staticmethod
    def key_of(info: RunInfo) -> object:
        records = (tuple(value for name, value in each if name != "samples_before") for each in info.signals)
        return info.source, info.elements, *records


class ListedRun(NamedTuple):
    """One run, as a listing of its source found it."""

    group: GroupKey
    first_index: int
    signals: RunSignals
    spans: list[Span]
    changed_ns: int
    """Its folder's time of change, taken before the folder was read."""
    content: DiskRun | LazyDiskView

    @property
    def is_intact(self) -> bool:
        """Whether it is finished, and lacks nothing but what an eviction may have taken from its start."""
        return isinstance(self.content, LazyDiskView)

    def load(self) -> DiskRun:
        """The run itself. Raises GoneError if it has changed since it was listed."""
        return self.content if isinstance(self.content, DiskRun) else self.content.loaded(keeps=False)

    def unloaded(self, source: Path) -> ListedRun:
        """The same listing in little memory if the run is intact, and else unchanged."""
        run = self.content
        if not isinstance(run, DiskRun) or not _is_intact(run):
            return self
        (span,) = self.spans
        assert isinstance(span.view, DiskView)
        view = LazyDiskView(span.view, self.signals, source, run.directory.name)
        return self._replace(spans=[replace(span, view=view)], content=view)


def _is_intact(run: DiskRun) -> bool:
    if not run.end or run.end.is_mended or len(run.spans) != 1 or any(run.damage()):
        return False
    lasts = (segment for level in LEVELS for segment in run.segments(level)[-1:])
    return run.spans[0].end == run.end.end_index and all(segment.is_sealed() for segment in lasts)


class LazyDiskView(DiskView):
    """Stands in for the view of an intact run. It has the few numbers that place the run among others.

    Any other attribute loads the run, which then stays in a cache of bounded size for a while.
    """

    def __init__(self, view: DiskView, signals: RunSignals, source: Path, name: str) -> None:
        self.origin, self.number, self.cause = view.origin, view.number, view.cause
        self.end, self.last_ns, self.raw_first = view.end, view.last_ns, view.raw_first
        self.overrun_index = view.overrun_index
        self.plan, self.columns = signals.plan or view.plan, signals.columns
        self._source, self._name, self._whole = source, name, view.whole()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.loaded().spans[0].view, name)

    def held(self, indices: range, files: ExitStack) -> DiskView:
        """The loaded view itself, since this one may let go of that, and load another for the same paths."""
        view = self.loaded().spans[0].view
        assert isinstance(view, DiskView)
        return view.held(indices, files)

    def loaded(self, *, keeps: bool = True) -> DiskRun:
        """The run, cached only if it `keeps`. Raises GoneError if it is no longer as it was listed."""
        run = self._cached()
        if run and self._is_as_listed(run):
            return run
        directory = self._source / self._name
        info = load(directory / RUN_FILE, RunInfo)
        if info is None:
            raise GoneError
        run = DiskRun(directory, info, self.origin)
        run.refresh()
        if keeps or any(run.damage()):
            with _loaded_lock:
                run = _loaded.setdefault(self, run)
        if not self._is_as_listed(run):
            raise GoneError
        return run

    def unload(self) -> None:
        with _loaded_lock:
            _loaded.pop(self, None)

    def changed_run(self) -> DiskRun | None:
        """The loaded run, if a query has found it damaged or otherwise not as it was listed."""
        run = self._cached()
        return run if run and (any(run.damage()) or not self._is_as_listed(run)) else None

    def _cached(self) -> DiskRun | None:
        with _loaded_lock:
            return _loaded.get(self)

    def _is_as_listed(self, run: DiskRun) -> bool:
        return [span.whole for span in run.spans] == [self._whole]


def _size_bytes(run: DiskRun) -> int:
    segments = sum(len(run.segments(level)) for level in LEVELS)
    size_bytes = _RUN_BYTES + _SIGNAL_BYTES * len(run.info.signals) + _SEGMENT_BYTES * segments
    return min(size_bytes, LOADED_BYTES // 4)


_loaded: TTLCache[LazyDiskView, DiskRun] = TTLCache(LOADED_BYTES, LOADED_S, getsizeof=_size_bytes)
_loaded_lock = threading.Lock()


def drop_idle_runs() -> None:
    with _loaded_lock:
        _loaded.expire()
