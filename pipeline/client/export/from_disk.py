"""Lanes of an archive. A batch is read once for all of its signals, and past the cache that queries fill."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.archive import rows as r
from pipeline.archive.batches import BatchReader
from pipeline.archive.segment import Batch
from pipeline.archive.slab import Samples
from pipeline.archive.source_reader import FIRST_FOREIGN_ORIGIN
from pipeline.archive.strip_view import StripView
from pipeline.client.archived import ArchiveHub
from pipeline.client.export.lanes import Lane, Series, Slice
from pipeline.errors import UnknownSignalError
from pipeline.native.records import Int64s, zeros
from pipeline.store.envelope import gaps_of_rows
from pipeline.store.kernels.track import GapRow
from pipeline.store.results import Gap
from pipeline.store.spans import Span, gaps_in, run_of, split_runs
from pipeline.store.view import GoneError

GENERATION_CYCLES = 2**44
"""Each of a source's tracks has every cycle of a generation, so a sample's index numbers its cycle."""


class _Part(NamedTuple):
    """What one span has of the range."""

    span: Span
    view: StripView
    raw: range
    has_expired: bool
    """Whether there are only summaries before `raw`."""
    run: int


@dataclass(eq=False)
class _DiskLane(Lane):
    parts: list[_Part] = field(default_factory=list)
    element: int | None = None
    names: dict[Series, str] = field(default_factory=dict)

    def add(self, series: Series, name: str) -> None:
        self.series.append(series)
        self.names[series] = name
        filled = [part for part in self.parts if part.raw]
        dtypes = (part.view.plan.signals[part.view.column_of(name)].dtype for part in filled)
        series.dtypes = list(dict.fromkeys(dtypes))
        series.samples = sum(len(self._picked(part, part.raw)) for part in filled)
        series.has_expired = any(part.has_expired for part in self.parts)

    def slices(self, series: Sequence[Series], most_samples: int) -> Iterator[Slice]:
        earlier: Span | None = None
        last_ns, last_run, has_hole, gaps = 0, 0, False, list[Gap]()
        for part in self.parts:
            columns, has_hole = (
                [part.view.column_of(self.names[s]) for s in series],
                has_hole or part.has_expired,
            )
            for first in part.raw[::most_samples]:
                indices = range(first, min(first + most_samples, part.raw.stop))
                try:
                    samples = _read(part.view, columns, indices)
                except GoneError:  # A history is being evicted.
                    has_hole = True
                    for each in series:
                        each.samples, each.has_expired = each.samples - len(self._picked(part, indices)), True
                    continue
                first_ns, is_joined = int(samples.rows[r.FIRST_NS, 0]), earlier is part.span and not has_hole
                if earlier and part.run != last_run:
                    gaps.append(Gap(last_ns, first_ns, "restart"))
                elif earlier and has_hole:
                    gaps.append(Gap(last_ns, first_ns, "expired"))
                elif earlier and not is_joined:
                    near = gaps_in([earlier, part.span], first_ns, first_ns, 0)
                    gaps += [gap for gap in near if gap.stop_ns == first_ns][:1]
                    gaps = gaps or _gaps_of(samples.rows[:, :1])
                gaps += _gaps_of(samples.rows[:, 0 if is_joined else 1 :])
                earlier, last_ns, has_hole = part.span, int(samples.rows[r.LAST_NS, -1]), False
                last_run = part.run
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
    ) -> Slice:
        picked, plan = self._picked(part, indices), part.view.plan
        own = slice(picked.start - indices.start, None, picked.step)
        elements = plan.elements // picked.step
        starts = range(-picked.start % elements, len(picked), elements)
        cycle = (picked.start + starts.start) // plan.elements
        return Slice(
            r.wall_times(read.rows, read.stamps_ns)[own],
            r.producer_times(read.rows, read.stamps_ns)[own],
            [plan.signals[c].physical(each[own]) for c, each in zip(columns, read.values, strict=True)],
            gaps,
            starts,
            (part.view.origin - FIRST_FOREIGN_ORIGIN) * GENERATION_CYCLES + cycle,
            part.run,
        )


def disk_lanes(hub: ArchiveHub, series: Sequence[Series], start_ns: int, stop_ns: int) -> list[Lane]:
    """They end at the samples that are newest now."""
    lanes: dict[object, _DiskLane] = {}
    for each in series:
        try:
            key = hub.resolve(each.column.key)
        except UnknownSignalError:
            each.is_missing = True
            continue
        spans = hub.spans(key)
        # A strip's description stays the one object while its views come and go.
        strips = (
            key.source_id,
            key.element,
            key.stream,
            *((id(_view(span).info), span.start_ns) for span in spans),
        )
        if strips not in lanes:
            runs = [run for run in split_runs(spans) if run_of(run).meets(start_ns, stop_ns)]
            parts = [part for n, run in enumerate(runs) for part in _parts(run, n, start_ns, stop_ns)]
            views = [part.view for part in parts if part.raw]
            elements = {view.plan.elements if key.element is None else 1 for view in views}
            generations = frozenset(view.origin for view in views)
            lanes[strips] = _DiskLane(
                [], elements, True, key.source_id, generations, list(map(run_of, runs)), parts, key.element
            )
        lanes[strips].add(each, key.name)
    return [lane for lane in lanes.values() if lane.series[0].samples]


def _view(span: Span) -> StripView:
    assert isinstance(span.view, StripView)
    return span.view


def _parts(spans: list[Span], run: int, start_ns: int, stop_ns: int) -> Iterator[_Part]:
    for span in spans:
        try:
            place = span.locate(start_ns, stop_ns)
        except GoneError:
            yield _Part(span, _view(span), range(0), has_expired=True, run=run)
            continue
        if place:
            raw = range(max(place.first, place.raw_first), place.end)
            yield _Part(span, _view(span), raw, has_expired=place.raw_first > place.first, run=run)


def _read(view: StripView, columns: Sequence[int], indices: range) -> Samples:
    def take(batch: Batch, reader: BatchReader) -> tuple[NDArray[Any], ...]:
        first, end = max(indices.start, batch.first_index), min(indices.stop, batch.end_index)
        values = reader.values(columns, slice(first - batch.first_index, end - batch.first_index))
        return *r.cut(reader.rows(), reader.stamps_ns(), first, end), *values

    pieces = [batch.read(partial(take, batch)) for batch in view.raw.batches(indices.start, indices.stop)]
    if pieces:
        rows, stamps_ns, *values = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
        counts = {int(rows[r.COUNT].sum()), *map(len, values)}
        if counts == {len(indices)} and len(stamps_ns) == r.stamp_edges(rows)[-1]:
            return Samples(rows, stamps_ns, values)
    raise view.raw.segments[0].damage(
        f"it or a later segment lacks some of samples {indices[0]} to {indices[-1]}"
    )


def _gaps_of(rows: Int64s) -> list[Gap]:
    """Those before the rows that are marked. One by one, or two that touch would be joined."""
    marked = rows[:, rows[r.GAP] != 0]
    gaps, spans_ns = zeros(GapRow, marked.shape[1]), marked[[r.GAP_FROM_NS, r.FIRST_NS]].T
    gaps["cause"], gaps["lost_updates"] = marked[r.GAP], marked[r.LOST_UPDATES]
    return [gap for at in range(len(gaps)) for gap in gaps_of_rows(gaps[at : at + 1], spans_ns[at : at + 1])]
