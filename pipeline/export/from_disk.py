"""Lanes of an archive. A batch is read once for all of its signals, and past the cache that queries fill."""

from __future__ import annotations

import os
import resource
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.archive import rows as r
from pipeline.archive.batches import BatchReader
from pipeline.archive.blocks import Samples
from pipeline.archive.disk_view import DiskView
from pipeline.archive.segment import Batch, Level
from pipeline.client.archived import ArchiveHub
from pipeline.client.keys import SignalKey
from pipeline.client.missing_samples import signal_groups, summed_coverage
from pipeline.errors import UnknownSignalError
from pipeline.export.job import ExportBlock, ExportedSignal, SignalGroup
from pipeline.native.records import Int64s, zeros
from pipeline.protocol.results import Coverage, Gap
from pipeline.store.kernels.signal_group import GapRow
from pipeline.store.query.coverage import CoverageQuery
from pipeline.store.query.spans import Span, gaps_in, run_of, split_runs
from pipeline.store.query.view import GoneError, HoleError, gaps_of_rows

GENERATION_CYCLES = 2**44
"""Each of a source's tracks has every cycle of a generation, so a sample's index numbers its cycle."""
MAX_ATTEMPTS = 20
SPARE_DESCRIPTORS = 64


class _Part(NamedTuple):
    """The raw samples that one span has of the range."""

    view: DiskView
    files: Level
    """Those that are held open. The view may let go of them, and load others for the same paths."""
    raw: range
    run: int
    gap: Gap | None
    """Since the part before, unless the samples' own rows tell of that."""


@dataclass(eq=False)
class _DiskGroup(SignalGroup):
    """Its files are held open, so it gives every sample that it listed, whatever is deleted meanwhile."""

    parts: list[_Part] = field(default_factory=list)
    element: int | None = None
    coverage: Coverage = field(default_factory=lambda: Coverage((), (), ()))
    names: dict[ExportedSignal, str] = field(default_factory=dict)
    turns: dict[int, int] = field(default_factory=dict)
    """For each origin, its place among those of all the export's groups."""

    def add(self, series: ExportedSignal, name: str) -> None:
        self.series.append(series)
        self.names[series] = name
        dtypes = (part.view.plan.signals[part.view.column_of(name)].dtype for part in self.parts)
        series.dtypes = list(dict.fromkeys(dtypes))
        series.samples = sum(len(self._picked(part, part.raw)) for part in self.parts)
        series.take_coverage(self.coverage)

    def slices(self, series: Sequence[ExportedSignal], max_samples: int) -> Iterator[ExportBlock]:
        gaps = list[Gap]()
        for part in self.parts:
            columns = [part.view.column_of(self.names[each]) for each in series]
            for first in part.raw[::max_samples]:
                indices = range(first, min(first + max_samples, part.raw.stop))
                samples, is_first = _read(part.files, columns, indices), first == part.raw.start
                gaps += [part.gap] if is_first and part.gap else []
                skips_first_row = is_first and (part.gap is not None or part is self.parts[0])
                gaps += _gaps_of(samples.rows[:, int(skips_first_row) :])
                if self._picked(part, indices):
                    count = sum(gap.cause != "expired" for gap in gaps)
                    for each in series:
                        each.gaps += count
                    yield self._slice(part, indices, columns, samples, gaps)
                    gaps = []

    def _picked(self, part: _Part, indices: range) -> range:
        step = part.view.plan.elements
        return indices if self.element is None else indices[(self.element - indices.start) % step :: step]

    def _slice(
        self, part: _Part, indices: range, columns: list[int], read: Samples, gaps: list[Gap]
    ) -> ExportBlock:
        picked, plan = self._picked(part, indices), part.view.plan
        own = slice(picked.start - indices.start, None, picked.step)
        elements = plan.elements // picked.step
        starts = range(-picked.start % elements, len(picked), elements)
        cycle = (picked.start + starts.start) // plan.elements
        return ExportBlock(
            r.wall_times(read.rows, read.stamps_ns)[own],
            r.producer_times(read.rows, read.stamps_ns)[own],
            [plan.signals[c].physical(each[own]) for c, each in zip(columns, read.values, strict=True)],
            gaps,
            starts,
            self.turns[part.view.origin] * GENERATION_CYCLES + cycle,
            part.run,
        )


def disk_groups(
    hub: ArchiveHub, series: Sequence[ExportedSignal], range_ns: tuple[int, int], files: ExitStack
) -> list[SignalGroup]:
    """They end at the samples that are newest now. Their files stay open as long as `files` does."""
    keys = {}
    for each in series:
        try:
            keys[each] = hub.resolve(each.column.key)
        except UnknownSignalError:
            each.is_missing = True
    first_names = {
        (source_id, name): names[0]
        for source_id in {key.source_id for key in keys.values()}
        for names in signal_groups(
            [each.name for each in plan.signals] for plan in hub.reader(source_id).plans()
        )
        for name in names
    }
    groups: dict[SignalKey, _DiskGroup] = {}
    for each, key in keys.items():
        shared = key._replace(name=first_names.get(key[:2], key.name))
        if shared not in groups:
            groups[shared] = _held_group(hub, key, range_ns, files)
        groups[shared].add(each, key.name)
    origins = sorted({origin for group in groups.values() for origin in group.generations})
    turns = {origin: turn for turn, origin in enumerate(origins)}
    for group in groups.values():
        group.turns = turns
    if hub.manifest.kind != "history" and hub.is_gone:
        raise GoneError
    return [group for group in groups.values() if group.series[0].samples]


def find_damage(hub: ArchiveHub, groups: Sequence[SignalGroup], report: Callable[[], None]) -> None:
    """Check every batch of the groups, so that however many are damaged, an export starts again only once."""
    for group in groups:
        assert isinstance(group, _DiskGroup)
        for part in group.parts:
            for segment in part.files.segments:
                report()
                segment.check()
            if damaged := next((each for each in part.files.segments if each.faults), None):
                hub.reader(group.source_id or "").check(damaged.path.parent)


def _held_group(hub: ArchiveHub, key: SignalKey, range_ns: tuple[int, int], files: ExitStack) -> _DiskGroup:
    """A history may roll between the listing of its files and their opening."""
    attempts = 0
    while True:
        try:
            with ExitStack() as own:
                group = _group(hub, key, range_ns, own)
                files.push(own.pop_all())
                return group
        except GoneError as error:
            attempts += not isinstance(error, HoleError)
            if attempts == MAX_ATTEMPTS:
                raise
            hub.reader(key.source_id).forget()


def _group(hub: ArchiveHub, key: SignalKey, range_ns: tuple[int, int], files: ExitStack) -> _DiskGroup:
    spans, parts = hub.spans(key), list[_Part]()
    runs = [run for run in split_runs(spans) if run_of(run).meets(*range_ns)]
    earlier: Span | None = None
    last_ns, has_expired = 0, False
    for number, span in ((number, span) for number, run in enumerate(runs) for span in run):
        if (place := span.locate(*range_ns)) is None:
            continue
        has_expired |= place.raw_first > place.first
        if not (raw := range(max(place.first, place.raw_first), place.end)):
            continue
        assert isinstance(span.view, DiskView)
        _hold(level := span.view.raw, raw, files)
        gap, first_ns = None, span.time_of(raw.start)
        if earlier and (number != parts[-1].run or has_expired):
            gap = Gap(last_ns, first_ns, "restart" if number != parts[-1].run else "expired")
        elif earlier:
            near = gaps_in([earlier, span], first_ns, first_ns, 0)
            gap = next((each for each in near if each.stop_ns == first_ns), None)
        parts.append(_Part(span.view, level, raw, number, gap))
        earlier, last_ns, has_expired = span, place.last_ns, False

    def ask(start_ns: int, stop_ns: int, max_gaps: int) -> Coverage:
        """Of these very spans, where a fresh query might find that the history had rolled."""
        return CoverageQuery(spans, key.name, key.element, start_ns, stop_ns, had_earlier=False).coverage(
            max_gaps
        )

    elements = {part.view.plan.elements if key.element is None else 1 for part in parts}
    generations, coverage = frozenset(part.view.origin for part in parts), summed_coverage(ask, *range_ns)
    return _DiskGroup(
        [], elements, True, key.source_id, generations, list(map(run_of, runs)), parts, key.element, coverage
    )


def _hold(level: Level, raw: range, files: ExitStack) -> None:
    """Files beyond what the process may open are read by name, and the export fails if one has gone."""
    segments = list(dict.fromkeys(level.segments))
    ends = [*(each.name.first_index for each in segments[1:]), raw.stop]
    for segment, end in zip(segments, ends, strict=True):
        if segment.name.first_index < raw.stop and end > raw.start and _can_open_another():
            files.enter_context(segment.held())


def _can_open_another() -> bool:
    """It raises the process's limit on open files if it has to, and leaves some for the export itself."""
    os.close(lowest_free := os.open("/", os.O_PATH))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if lowest_free + SPARE_DESCRIPTORS >= soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft := min(2 * soft, hard), hard))
    return lowest_free + SPARE_DESCRIPTORS < soft


def _read(files: Level, columns: Sequence[int], indices: range) -> Samples:
    def take(batch: Batch, reader: BatchReader) -> tuple[NDArray[Any], ...]:
        first, end = max(indices.start, batch.first_index), min(indices.stop, batch.end_index)
        values = reader.values(columns, slice(first - batch.first_index, end - batch.first_index))
        return *r.cut(reader.rows(), reader.stamps_ns(), first, end), *values

    pieces = [batch.read(partial(take, batch)) for batch in files.batches(indices.start, indices.stop)]
    if pieces:
        rows, stamps_ns, *values = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
        counts = {int(rows[r.COUNT].sum()), *map(len, values)}
        if counts == {len(indices)} and len(stamps_ns) == r.stamp_edges(rows)[-1]:
            return Samples(rows, stamps_ns, values)
    raise files.segments[0].damage(
        f"it or a later segment lacks some of samples {indices[0]} to {indices[-1]}"
    )


def _gaps_of(rows: Int64s) -> list[Gap]:
    """Those before the rows that are marked. One by one, or two that touch would be joined."""
    marked = rows[:, rows[r.GAP] != 0]
    gaps, spans_ns = zeros(GapRow, marked.shape[1]), marked[[r.GAP_FROM_NS, r.FIRST_NS]].T
    gaps["cause"], gaps["lost_updates"] = marked[r.GAP], marked[r.LOST_UPDATES]
    return [gap for at in range(len(gaps)) for gap in gaps_of_rows(gaps[at : at + 1], spans_ns[at : at + 1])]
