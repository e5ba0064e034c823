"""Holds, which keep a range after the rings have rolled: a capture, or a paused view.

A hold is a frozen generation that lists some of its parent's chunks, so it costs no copy. But the signals of
a group share their chunks, so a hold of one signal would cost as much as a hold of all. Such a hold is
therefore compacted afterwards.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.protocol.results import StreamPosition, StreamRange
from pipeline.store.catalog import Catalog
from pipeline.store.chunks import ORDER_CHUNKS, ChunkSupply
from pipeline.store.generation import Generation, Layout
from pipeline.store.generation_table import GenerationTable, NoRoomError, Rings
from pipeline.store.kernels.rings import CHUNK_BYTES
from pipeline.store.kernels.search import find_row_above
from pipeline.store.kernels.signal_group import (
    BLOCKS,
    BUCKET_BYTES,
    BUCKET_SAMPLES,
    CELL_BYTES,
    FAN_OUT,
    FIRST_BANK,
    FIRST_INDEX_OFFSET,
    FIRST_LEVEL,
    GAPS,
    STAMPS,
)
from pipeline.store.query.spans import Span, picked, spans_of
from pipeline.store.query.view import Place
from pipeline.store.reader import RingView

MAX_RUNS = 8
"""Of a generation's runs in a range, the newest so many are held. Each takes a place in the table."""
_HEAD_WORDS, _CELL_WORDS = BUCKET_BYTES // 8, CELL_BYTES // 8


class _Found(NamedTuple):
    """What one run of one group has of a range."""

    view: RingView
    span: Span
    place: Place


def rows_to_hold(
    parents: list[Rings], start_ns: int, stop_ns: int, max_bytes: int, position: tuple[int, int] | None
) -> list[tuple[Rings, Int64s]]:
    """For each run of each generation that has some of the range, the first and end row of each ring.

    With a `position`, they are those of a capture that was taken there. The finest detail is left out until
    the rest fits in `max_bytes`.
    """
    stream = StreamRange(last=StreamPosition(*position)) if position else None
    shared = [
        (parent, _rows_of(parent, places))
        for parent in parents
        for places in _places_by_run(parent.generation, start_ns, stop_ns, stream)
    ]
    shared = [
        (parent, rows) for parent, rows in shared if rows[parent.generation.catalog.clock_count :].any()
    ]
    for finest in range(FIRST_LEVEL, FIRST_BANK):
        chunks = sum(
            int((-(-np.diff(rows)[:, 0] // parent.records["chunk_rows"])).sum()) for parent, rows in shared
        )
        if chunks * CHUNK_BYTES <= max_bytes:
            break
        for parent, rows in shared:
            for layout in parent.generation.layout.groups:
                _leave_out_below(finest, rows[layout.rings], parent.records["chunk_rows"][layout.rings])
    return shared


def _leave_out_below(finest: int, rows: Int64s, chunk_rows: Int64s) -> None:
    """Each finer ring keeps its newest rows, since the coarser bucket for them may be unfinished."""
    for kind in (BLOCKS, STAMPS, *range(FIRST_LEVEL, finest), *range(FIRST_BANK, len(rows))):
        first_row = rows[kind, 1] - (FAN_OUT if FIRST_LEVEL <= kind < FIRST_BANK else BUCKET_SAMPLES)
        rows[kind, 0] = max(rows[kind, 0], first_row - first_row % chunk_rows[kind])


def _places_by_run(
    generation: Generation, start_ns: int, stop_ns: int, stream: StreamRange | None
) -> list[tuple[_Found | None, ...]]:
    """By run, then by group. The rows between two runs' parts of a range may be most of a ring."""
    by_group = []
    for number in range(len(generation.catalog.groups)):
        view = RingView(generation, number)
        spans = picked(spans_of([view]), stream) if stream else spans_of([view])
        found = [_Found(view, span, place) for span in spans if (place := span.locate(start_ns, stop_ns))]
        by_group.append(found[-MAX_RUNS:])
    return list(zip_longest(*by_group))


def _rows_of(parent: Rings, by_group: tuple[_Found | None, ...]) -> Int64s:
    generation, rings = parent.generation, parent.records
    rows = np.zeros((len(rings), 2), np.int64)
    clocks = slice(generation.catalog.clock_count)
    rows[clocks, 0], rows[clocks, 1] = rings["first_row"][clocks], rings["end_row"][clocks]
    for layout, found in zip(generation.layout.groups, by_group, strict=True):
        if found is None:
            continue
        (view, span, place), own = found, rows[layout.rings]
        # One sample more at each end shows that the hold has all of its range, right up to the edges.
        first_index, end_index = place.first - 1, min(place.end + 1, (span.locate() or place).end)
        for kind in (BLOCKS, GAPS, *range(FIRST_LEVEL, FIRST_BANK)):
            own[kind] = [_row_above(view, kind, index) for index in (first_index, end_index - 1)]
            own[kind, 0] -= 1
        own[STAMPS] = (
            _row_above(view, STAMPS, place.first_ns - 1) - 1,
            _row_above(view, STAMPS, place.last_ns) + 1,
        )
        own[FIRST_BANK:] = first_index, end_index
        own[:, 1] = np.minimum(own[:, 1], rings["end_row"][layout.rings])
        tails = rings["first_row"][layout.rings]
        own[:, 0] -= own[:, 0] % rings["chunk_rows"][layout.rings]
        own[:, 0] = np.minimum(np.maximum(own[:, 0], tails), own[:, 1])
    return rows


def _row_above(view: RingView, kind: int, key: int) -> int:
    """Of the last snapshot, which is safe because the caller is the writer."""
    return find_row_above(view.group, kind, FIRST_INDEX_OFFSET, key)


def with_only_signals(catalog: Catalog, names: Collection[str]) -> Catalog:
    """With only these signals, and only the groups that have any."""
    groups = (
        replace(plan, signals=tuple(signal for signal in plan.signals if signal.name in names))
        for plan in catalog.groups
    )
    return replace(catalog, groups=tuple(plan for plan in groups if plan.signals))


class HoldCompaction:
    """Replaces one generation of a hold by another that has only its `held_signals`.

    Times, gaps and the groups that are wanted whole stay shared. The rest is copied, a chunk at each step,
    so that the writer can go on receiving. Readers have the wide generation until the compact one is whole.
    """

    def __init__(
        self, wide: Rings, generations: GenerationTable, supply: ChunkSupply, ring_chunks: int
    ) -> None:
        """It leaves `ring_chunks` in the pool."""
        self.wide, self._generations, self._supply, self._ring_chunks = wide, generations, supply, ring_chunks
        self._catalog = with_only_signals(wide.generation.catalog, wide.generation.catalog.held_signals)
        self._layout = Layout(self._catalog)
        self._rows = np.zeros((len(self._layout.shapes), 2), np.int64)
        self._tables: list[list[int]] = [[] for _ in self._rows]
        self._taken: list[int] = []
        """From the supply, to which they go back unless the new generation lists them."""
        self._unused: list[int] = []
        self.steps = self._work()
        """Each yields whether the next can follow at once. It raises NoRoomError if memory runs out."""

    def close(self) -> None:
        """Whether or not it has finished."""
        self._supply.drop(np.array(self._taken, np.int64))

    def _work(self) -> Iterator[bool]:
        wide = self.wide.generation
        for clock in range(self._catalog.clock_count):
            self._share(clock, clock)
        for plan, layout in zip(self._catalog.groups, self._layout.groups, strict=True):
            group = wide.catalog.places[plan.signals[0].name][0]
            columns = [wide.catalog.places[signal.name][1] for signal in plan.signals]
            own, their = layout.rings, wide.layout.groups[group].rings
            is_whole = plan == wide.catalog.groups[group]
            for kind in range(own.stop - own.start):
                if is_whole or kind < FIRST_LEVEL:
                    self._share(own.start + kind, their.start + kind)
                elif kind < FIRST_BANK:
                    yield from self._copy_summaries(own.start + kind, their.start + kind, columns)
                else:
                    members = np.flatnonzero(layout.columns["ring"] == kind)
                    sources = wide.layout.groups[group].columns[np.array(columns)[members]]
                    yield from self._copy_values(own.start + kind, layout.columns[members], their, sources)
        self._publish()

    def _share(self, number: int, source: int) -> None:
        wide, ring = self.wide.generation, self.wide.records[source]
        self._rows[number] = rows = ring.first_row, ring.end_row
        self._tables[number] = wide.chunks_of(source, *rows).tolist()

    def _copy_summaries(self, number: int, source: int, columns: list[int]) -> Iterator[bool]:
        cells = _HEAD_WORDS + _CELL_WORDS * np.array(columns)[:, None] + np.arange(_CELL_WORDS)
        words = np.concatenate((np.arange(_HEAD_WORDS), cells.ravel()))
        ring = self.wide.records[source]
        self._rows[number] = ring.first_row, ring.end_row
        for first, end in self._chunk_ranges(ring.first_row, ring.end_row, number):
            yield from self._add_chunk(number)
            rows = _rows_in(self._chunk(self._tables[number][-1]), 8 * len(words))
            for low, high in _split(first, end, ring.chunk_rows):
                theirs = _rows_in(self._wide_chunk(source, low), ring.row_bytes)
                rows[low % len(rows) :][: high - low] = theirs[low % len(theirs) :][: high - low, words]

    def _copy_values(
        self, number: int, columns: NDArray[Any], group: slice, sources: NDArray[Any]
    ) -> Iterator[bool]:
        banks = self.wide.records[group][FIRST_BANK:]
        end_row, chunk_rows = int(banks["end_row"].min()), self._chunk_rows(number)
        first_row = min(int(banks["first_row"].max()), end_row)
        self._rows[number] = first_row, end_row
        for first, end in self._chunk_ranges(first_row, end_row, number):
            yield from self._add_chunk(number)
            for column, source in zip(columns, sources, strict=True):
                values = _values_in(self._chunk(self._tables[number][-1]), column, chunk_rows)
                bank = group.start + int(source["ring"])
                bank_rows = int(self.wide.records["chunk_rows"][bank])
                for low, high in _split(first, end, bank_rows):
                    theirs = _values_in(self._wide_chunk(bank, low), source, bank_rows)
                    values[low % chunk_rows :][: high - low] = theirs[low % bank_rows :][: high - low]

    def _chunk_ranges(self, first_row: int, end_row: int, number: int) -> Iterator[tuple[int, int]]:
        return _split(int(first_row), int(end_row), self._chunk_rows(number))

    def _chunk_rows(self, number: int) -> int:
        return int(self._layout.shapes["chunk_rows"][number])

    def _add_chunk(self, number: int) -> Iterator[bool]:
        supply, wanted_chunks = self._supply, self._ring_chunks + ORDER_CHUNKS
        ran_out_s = supply.ran_out_s
        while not self._unused and supply.ready_chunks < wanted_chunks:
            supply.order(wanted_chunks - supply.spare_chunks)
            if supply.ran_out_s != ran_out_s or supply.spare_chunks < wanted_chunks:
                raise NoRoomError("shared memory is full; enlarge /dev/shm")
            yield False
        if not self._unused:
            self._unused = supply.take(ORDER_CHUNKS)
            self._taken += self._unused
        self._tables[number].append(self._unused.pop())
        yield True

    def _chunk(self, chunk: int) -> NDArray[np.uint8]:
        return self.wide.generation.segment.memory[chunk * CHUNK_BYTES :][:CHUNK_BYTES]

    def _wide_chunk(self, number: int, row: int) -> NDArray[np.uint8]:
        table = self.wide.generation.table(number)
        return self._chunk(int(table[row // self.wide.records["chunk_rows"][number] % len(table)]))

    def _publish(self) -> None:
        if any(
            len(own) > room
            for own, room in zip(self._tables, self._layout.shapes["table_chunks"], strict=True)
        ):
            raise NoRoomError("the range is too long for one hold")
        hold = self._generations.prepare(self._catalog, self._layout)
        hold.fill(self._rows, self._tables)
        self._generations.add(hold)
        self._generations.remove(self.wide)


def _split(first_row: int, end_row: int, chunk_rows: int) -> Iterator[tuple[int, int]]:
    """Where a chunk ends."""
    while first_row < end_row:
        next_row = min((first_row // chunk_rows + 1) * chunk_rows, end_row)
        yield first_row, next_row
        first_row = next_row


def _rows_in(chunk: NDArray[np.uint8], row_bytes: int) -> NDArray[np.int64]:
    return chunk[: CHUNK_BYTES - CHUNK_BYTES % row_bytes].view(np.int64).reshape(-1, row_bytes // 8)


def _values_in(chunk: NDArray[np.uint8], column: Any, chunk_rows: int) -> NDArray[Any]:
    item_bytes, offset_bytes = int(column["item_bytes"]), int(column["offset_bytes"])
    return np.ndarray(chunk_rows, f"u{item_bytes}", chunk, offset_bytes, (int(column["stride_bytes"]),))
