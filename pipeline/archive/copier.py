"""Copy one source's samples into an archive. The history, recordings and shots are all written by this.

It goes by sample index and not by time, so each sample is written once, whatever the producer's clock does.
At each step it finds the *available ranges*: what the rings, their holds and the history have that the copy
still lacks. It then writes a block of the oldest.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.archive import rows as r
from pipeline.archive.blocks import DiskBlock, block_of_rings, coarse_block
from pipeline.archive.disk_view import DiskView
from pipeline.archive.layout import (
    RUN_FILE,
    GroupKey,
    RunInfo,
    SignalRecord,
    SourceName,
    run_directories,
    save,
    source_directory,
)
from pipeline.archive.segment import DamageError
from pipeline.archive.source_reader import SourceReader
from pipeline.archive.writer import SEGMENT_BYTES, RunWriter, mend
from pipeline.protocol.results import STREAM_END, StreamPosition
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.kernels.signal_group import BUCKET_SAMPLES
from pipeline.store.query.spans import Span, whole_spans
from pipeline.store.query.view import GoneError, Place
from pipeline.store.reader import RingView, StoreReader
from pipeline.wire.udps import decode_config

BLOCK_BYTES = 8 * 2**20
"""Large enough that Python's share is small; small enough to stay in the processor's cache."""
Locate = Callable[[GroupKey, Span, Iterator[Span]], Place | None]
"""Says which of a span's samples are wanted. It is also given the later spans of the same signals."""


@dataclass
class Counts:
    """How many samples a copy has dealt with, summed over its signals."""

    written: int = 0
    summarised: int = 0
    """Those that were written only as summaries."""
    missed_by_signals: Counter[tuple[str, ...]] = field(default_factory=Counter)
    """By the names of a signal group, how many samples of each had left the rings before their turn."""

    @property
    def missed(self) -> int:
        return sum(len(names) * samples for names, samples in self.missed_by_signals.items())


@dataclass
class _Cursor:
    """How far the copy of one signal group has got."""

    end: int
    """The index after the last sample that has been written or given up."""
    stream_ns: int
    """The stream time of one of its samples, which tells its epoch."""
    written_end: int = -1
    is_after_overrun: bool = False


class _Available(NamedTuple):
    """Samples from `first` up to `end` that one span has and the copy still wants."""

    span: Span
    columns: list[int]
    first: int
    raw_first: int
    """The first of them that is raw, or `end`. The span has only summaries of those before."""
    end: int

    def signals(self) -> tuple[SignalRecord, ...]:
        view = self.span.view
        records = view.info.signals if isinstance(view, DiskView) else _records(view)
        return tuple(records[column] for column in self.columns)


class Copier:
    """Copies one source into one archive, a block at a time, as `advance` is called.

    It goes on from what the archive already has, so a successor repeats nothing. A sample that it cannot get
    is counted as missed, and leaves a marked gap. After an OSError, call `abandon`.

    - `store_id` tells these rings from those of any other source, or of another start of the hub.
    - `names`, `start_ns` and `stop_ns` choose what is copied. `locate` takes the place of the two times.
    - `earlier_starts_ns` gives some signals a start of their own.
    - `history` serves what the rings have lost. It must have been written with the same `store_id`.
    - No run that starts after the stream position `until` is copied.
    - With `keeps_summaries`, summaries stand in for samples that are no longer raw anywhere.
    """

    def __init__(
        self,
        archive: Path,
        source: SourceName,
        store: StoreReader,
        store_id: str,
        *,
        names: Collection[str] | None = None,
        start_ns: int = -ENDLESS_NS,
        stop_ns: int = ENDLESS_NS,
        earlier_starts_ns: Mapping[str, int] | None = None,
        locate: Locate | None = None,
        history: SourceReader | None = None,
        until: StreamPosition = STREAM_END,
        keeps_summaries: bool = False,
        segment_bytes: int = SEGMENT_BYTES,
    ) -> None:
        self.start_ns, self.stop_ns = start_ns, stop_ns
        self.segment_bytes, self.counts = segment_bytes, Counts()
        self._directory, self._keeps_summaries = source_directory(archive, source.id), keeps_summaries
        self._source, self._finder = source, _Finder(store, store_id, names, history, until)
        self._earlier_starts_ns = earlier_starts_ns or {}
        self._locate = locate or self._in_range
        self._writers: dict[GroupKey, RunWriter] = {}
        self._cursors: dict[GroupKey, _Cursor] = {}
        self._departed: set[tuple[str, int]] = set()
        self._newest: dict[tuple[str, str], tuple[int, _Cursor]] = {}
        """By store and signal: its samples in earlier generations, and its newest cursor."""
        for run in SourceReader(self._directory).loaded():
            mend(run)
            for span in run.spans:
                cursor = _Cursor(span.end, run.info.line_ns, written_end=span.end)
                self._set_cursor(run.info.group, run.info.signals, cursor)
        self._last_number = max((int(path.name) for path in run_directories(self._directory)), default=0)

    @property
    def writers(self) -> list[RunWriter]:
        """The writers of the runs that are open."""
        return list(self._writers.values())

    def advance(self, now_s: float) -> bool:
        """Write a block of each signal group that has more. Returns whether yet more is waiting."""
        try:
            is_behind = self._advance()
        except GoneError:
            return True
        except DamageError:  # The rings and holds still serve, and the rest is counted as missed.
            self._finder.history = None
            return True
        for writer in self._writers.values():
            writer.segment_bytes = self.segment_bytes
            writer.tick(now_s)
        return is_behind

    def close(self) -> None:
        for group in list(self._writers):
            self._close(group)

    def abandon(self) -> None:
        """Leave the open runs as a crash would."""
        while self._writers:
            self._writers.popitem()[1].abandon()

    def _in_range(self, _: GroupKey, span: Span, later: Iterator[Span]) -> Place | None:
        """The default `locate`. As in a capture, a run ends where a later one in the range starts."""
        start_ns = self._earlier_starts_ns.get(span.view.plan.signals[0].name, self.start_ns)
        stop_ns = self.stop_ns
        if stop_ns < ENDLESS_NS and span.stop_ns >= start_ns and span.start_ns <= stop_ns:
            others = list(later)
            if any(each.stop_ns >= start_ns for each in others):
                stop_ns = min(stop_ns, *(each.start_ns - 1 for each in others))
        return span.locate(start_ns, stop_ns)

    def _forget_departed(self) -> None:
        """Drop the cursors of generations that have left the rings, since a copier may live for months.

        A generation must be missing twice, since one look may race with a new hold.
        """
        begun = [group[:2] for group in self._cursors]
        # A look back at the history starts from the newest that was begun, so that one is never forgotten.
        departed = set(begun) - self._finder.in_rings() - set(begun[-1:])
        gone = departed & self._departed
        self._cursors = {group: cursor for group, cursor in self._cursors.items() if group[:2] not in gone}
        self._departed = departed

    def _advance(self) -> bool:
        if not (self._finder.history and self._finder.asks_history):
            self._forget_departed()
        done = {group: cursor.end for group, cursor in self._cursors.items()}
        generations = self._finder.generations(self._locate, (self.start_ns, self.stop_ns), done)
        is_behind = len(generations) > 1
        for group, ranges in generations[0].items() if generations else ():
            for older in [each for each in self._writers if each[:2] != group[:2]]:
                self._close(older)
            self._copy(group, ranges)
            is_behind |= self._cursors[group].end < max(available.end for available in ranges)
        self._finder.asks_history &= is_behind
        return is_behind

    def _copy(self, group: GroupKey, ranges: list[_Available]) -> None:
        """Write one block of a signal group, or else skip what has expired before its oldest raw sample."""
        oldest = min(ranges, key=lambda available: available.first)
        cursor = self._cursors.get(group)
        if cursor is None or oldest.span.epoch_ns > cursor.stream_ns:
            unseen = self._unseen(group, oldest)
            if unseen:
                self._retry_with_history()
            # Wall time only rises within a run, so an epoch that overlaps the last starts another.
            self._close(group)
            cursor = _Cursor(oldest.first, oldest.span.last_stream_ns)
            self._set_cursor(group, oldest.signals(), cursor)
            if unseen and self.stop_ns == ENDLESS_NS:  # A range leaves samples out by design.
                for samples, names in unseen.items():
                    self.counts.missed_by_signals[tuple(names)] += samples
                cursor.is_after_overrun = True
        own = [available for available in ranges if available.span.epoch_ns <= cursor.stream_ns]
        own.sort(key=lambda available: (available.raw_first, -available.end))
        for available in own:
            block = _raw_block(available) if available.raw_first <= cursor.end else None
            if block:
                self._write(group, cursor, available, block)
                self.counts.written += (self._writers[group].end_index - cursor.end) * len(available.columns)
                cursor.end = self._writers[group].end_index
                return
        self._retry_with_history()
        available = own[0]
        if available.raw_first > cursor.end:
            self._skip_expired(group, cursor, oldest, available.raw_first)
        else:  # The oldest samples would go again before they could be copied, but for those of a hold.
            end = available.raw_first + 1 + (available.end - available.raw_first) // 8
            lasting = (each for each in own if each.span.is_held or each.span.view.is_on_disk)
            firsts = (each.raw_first for each in lasting if cursor.end < each.raw_first < each.end)
            self._skip_expired(group, cursor, oldest, min([end, *firsts]))

    def _retry_with_history(self) -> None:
        """Start the step again before any sample is given up, if only the rings have been asked."""
        if self._finder.history and not self._finder.asks_history:
            self._finder.ask_history_again(self._cursors)
            raise GoneError

    def _unseen(self, group: GroupKey, available: _Available) -> dict[int, list[str]]:
        """The signals that had samples between their cursors and an available range, by how many."""
        names: dict[int, list[str]] = {}
        for signal in available.signals():
            found = self._newest.get((group.store, signal.name))
            samples = signal.samples_before + available.first - found[0] - found[1].end if found else 0
            if samples > 0:
                names.setdefault(samples, []).append(signal.name)
        return names

    def _set_cursor(self, group: GroupKey, signals: tuple[SignalRecord, ...], cursor: _Cursor) -> None:
        self._cursors[group] = cursor
        self._newest |= {(group.store, signal.name): (signal.samples_before, cursor) for signal in signals}

    def _skip_expired(self, group: GroupKey, cursor: _Cursor, available: _Available, end: int) -> None:
        """Move a cursor over samples that nothing has raw any more."""
        self._close(group)
        block = None
        if self._keeps_summaries:
            end = min(end, available.end)
            block = coarse_block(available.span, available.columns, available.first, end)
        if block:
            self._write(group, cursor, available, block)
            self._close(group)
            self.counts.summarised += (end - cursor.end) * len(available.columns)
        else:
            names = tuple(signal.name for signal in available.signals())
            self.counts.missed_by_signals[names] += end - cursor.end
            cursor.is_after_overrun = True
        cursor.end = end

    def _write(self, group: GroupKey, cursor: _Cursor, available: _Available, block: DiskBlock) -> None:
        if group not in self._writers:
            first = int(block.finest.heads[r.FIRST_INDEX, 0])
            if first != cursor.written_end:  # The sample before the gap is not in the archive.
                block.drop_first_gap()
            info = self._describe(group, cursor, available, first)
            # Never a number that an evicted run had, which a reader may still remember.
            self._last_number = max(self._last_number + 1, time.time_ns() // 1000)
            directory = self._directory / str(self._last_number)
            self._directory.mkdir(exist_ok=True)
            directory.mkdir()
            save(directory / RUN_FILE, info)
            self._writers[group] = RunWriter(directory, info, self.segment_bytes)
        self._writers[group].append(block)
        cursor.written_end, cursor.is_after_overrun = self._writers[group].end_index, False

    def _describe(self, group: GroupKey, cursor: _Cursor, available: _Available, first_index: int) -> RunInfo:
        view = available.span.view
        return RunInfo(
            source=self._source,
            signals=available.signals(),
            elements=view.plan.elements,
            first_index=first_index,
            store=group.store,
            generation=group.generation,
            track=group.number,
            cause="config" if view.cause == "config" else "outage",
            is_after_overrun=cursor.is_after_overrun or first_index == view.overrun_index,
            epoch_ns=available.span.epoch_ns,
            line_ns=available.span.last_stream_ns,
        )

    def _close(self, group: GroupKey) -> None:
        writer = self._writers.get(group)
        if writer:
            writer.close()
            del self._writers[group]


def _raw_block(available: _Available) -> DiskBlock | None:
    """The next block of an available range, or None if its start has just been overwritten."""
    view, first = available.span.view, available.raw_first
    signals = (view.plan.signals[column] for column in available.columns)
    sample_bytes = sum(np.dtype(signal.stored_type).itemsize for signal in signals)
    # Ending at a bucket's edge saves summarising a part of one, twice.
    end = min(available.end, (first + BLOCK_BYTES // sample_bytes) // BUCKET_SAMPLES * BUCKET_SAMPLES)
    if isinstance(view, DiskView):
        return view.block(available.columns, first, end)
    assert isinstance(view, RingView)
    return block_of_rings(view, available.span.clock, available.columns, first, end)


@dataclass
class _Finder:
    """Finds a source's available ranges. Once a copy has caught up, it looks only at the live rings."""

    store: StoreReader
    store_id: str
    names: Collection[str] | None
    history: SourceReader | None
    until: StreamPosition
    asks_history: bool = True
    """Whether holds and the history are asked too."""
    _finished: set[int] = field(default_factory=set)
    _from_generation: int | None = None

    def ask_history_again(self, begun: Collection[GroupKey]) -> None:
        """Look back no further than the newest generation begun, since runs must stay in order."""
        self.asks_history = True
        own = (group.generation for group in begun if group.store == self.store_id)
        self._from_generation = max(own, default=0)

    def in_rings(self) -> set[tuple[str, int]]:
        """The store and number of each generation that the rings or their holds have."""
        return {(self.store_id, each.origin) for each in self.store.generations()}

    def generations(
        self, locate: Locate, range_ns: tuple[int, int], done: Mapping[GroupKey, int]
    ) -> list[dict[GroupKey, list[_Available]]]:
        """The available ranges beyond `done`, by signal group, in each generation. Oldest first."""
        # Found before the last look at the others, which are therefore complete.
        newest, found = self.store.newest(), defaultdict[int, dict[GroupKey, list[_Available]]](dict)
        older = {each.origin for each in self.store.generations() if newest and each.origin < newest.serial}
        spans = [
            (group, span)
            for group, span in self._spans()
            if not self._is_too_old(group) and span.stream.first <= self.until
        ]
        places = []
        for group, span in spans:
            place = locate(group, span, _later_than(span, spans)) if span.end > done.get(group, 0) else None
            if place:
                places.append((group, span, place))
        for group, span, place in _within_raw_edges(places, range_ns):
            columns = self._wanted_columns(span) if place.end > done.get(group, 0) else []
            if columns:
                first = max(done.get(group, 0), place.first)
                raw_first = min(max(first, place.raw_first), place.end)
                available = _Available(span, columns, first, raw_first, place.end)
                found[span.view.origin].setdefault(group, []).append(available)
        self._finished = older - found.keys()
        return [found[origin] for origin in sorted(found)]

    def _wanted_columns(self, span: Span) -> list[int]:
        return [
            column
            for column, signal in enumerate(span.view.plan.signals)
            if self.names is None or signal.name in self.names or signal.matrix in self.names
        ]

    def _is_too_old(self, group: GroupKey) -> bool:
        if self._from_generation is None:
            return False
        return group.store != self.store_id or group.generation < self._from_generation

    def _spans(self) -> Iterator[tuple[GroupKey, Span]]:
        for generation in self.store.generations():
            if generation.catalog.held_signals:  # A run needs every signal of its group.
                continue
            if generation.origin not in self._finished and (self.asks_history or not generation.catalog.hold):
                for number in range(len(generation.catalog.groups)):
                    group = GroupKey(self.store_id, generation.origin, number)
                    yield from ((group, span) for span in whole_spans(RingView(generation, number)))
        if self.history and self.asks_history:
            self.history.forget()
            for run in self.history.listed():
                yield from ((run.group, span) for span in run.spans)


def _later_than(span: Span, spans: list[tuple[GroupKey, Span]]) -> Iterator[Span]:
    """The later spans of the same signals, found lazily, since a history may have thousands of runs."""
    names = {signal.name for signal in span.view.plan.signals}
    for _, each in spans:
        if each.follows(span) and names <= {signal.name for signal in each.view.plan.signals}:
            yield each


def _within_raw_edges(
    places: list[tuple[GroupKey, Span, Place]], range_ns: tuple[int, int]
) -> Iterator[tuple[GroupKey, Span, Place]]:
    """Trim places that a summary has made too wide, by any other place that has those samples raw.

    No raw sample is cut off: another place may start later only because it has less.
    """
    firsts, ends = defaultdict[GroupKey, set[int]](set), defaultdict[GroupKey, set[int]](set)
    for group, span, place in places:
        if place.raw_first <= place.first and span.start_ns <= range_ns[0]:
            firsts[group].add(place.first)
        if place.raw_first < place.end and span.stop_ns >= range_ns[1]:
            ends[group].add(place.end)
    for group, span, place in places:
        first, end = place.first, place.end
        first = max(
            (each for each in firsts[group] if first < each < end and each <= place.raw_first), default=first
        )
        if place.raw_first >= end:
            end = min((each for each in ends[group] if first < each < end), default=end)
        yield group, span, place._replace(first=first, end=end)


def _records(view: object) -> tuple[SignalRecord, ...]:
    """Describe a signal group of the rings for `strip.json`."""
    assert isinstance(view, RingView)
    payload, before = view.generation.catalog.config_payload, dict(view.generation.catalog.samples_before)
    sent = decode_config(payload).signals if payload else ()
    ranges = {each.name: (each.range_min, each.range_max) for each in sent}
    return tuple(
        SignalRecord.model_validate(
            {
                "name": signal.name,
                "type": signal.stored_type,
                "position": signal.cycle_offset_bytes,
                "unit": signal.unit,
                "shape": signal.shape,
                "rate_hz": signal.rate_hz,
                "is_time": signal.is_time,
                "quantised": signal.quantised,
                "range": ranges.get(signal.matrix or signal.name, (0, 0)),
                "matrix": signal.matrix,
                "samples_before": before.get(signal.name, 0),
            }
        )
        for signal in view.plan.signals
    )
