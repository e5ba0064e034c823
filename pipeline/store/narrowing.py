"""Cut a hold down to some of its signals.

The signals of a group share their chunks, so a hold of one would otherwise cost as much as a hold of all.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.store.catalog import Catalog
from pipeline.store.chunks import ORDER_CHUNKS, ChunkSupply
from pipeline.store.generation import Generation
from pipeline.store.kernels.rings import CHUNK_BYTES, commit
from pipeline.store.kernels.signal_group import BUCKET_BYTES, CELL_BYTES, FIRST_BANK, FIRST_LEVEL
from pipeline.store.layout import Layout
from pipeline.store.rings import Rings
from pipeline.store.shelf import GenerationTable, NoRoomError

_HEAD_WORDS, _CELL_WORDS = BUCKET_BYTES // 8, CELL_BYTES // 8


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
    so that the writer can go on receiving. Readers have the wide generation until the narrow one is whole.
    """

    def __init__(self, wide: Rings, table: GenerationTable, supply: ChunkSupply, ring_chunks: int) -> None:
        """It leaves `ring_chunks` in the pool."""
        self.wide, self._table, self._supply, self._ring_chunks = wide, table, supply, ring_chunks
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
        self._tables[number] = wide.table(source)[wide.table_places(source, *rows)].tolist()

    def _copy_summaries(self, number: int, source: int, columns: list[int]) -> Iterator[bool]:
        cells = _HEAD_WORDS + _CELL_WORDS * np.array(columns)[:, None] + np.arange(_CELL_WORDS)
        words = np.concatenate((np.arange(_HEAD_WORDS), cells.ravel()))
        ring = self.wide.records[source]
        self._rows[number] = ring.first_row, ring.end_row
        for first, end in self._pieces(ring.first_row, ring.end_row, number):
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
        for first, end in self._pieces(first_row, end_row, number):
            yield from self._add_chunk(number)
            for column, source in zip(columns, sources, strict=True):
                values = _values_in(self._chunk(self._tables[number][-1]), column, chunk_rows)
                bank = group.start + int(source["ring"])
                bank_rows = int(self.wide.records["chunk_rows"][bank])
                for low, high in _split(first, end, bank_rows):
                    theirs = _values_in(self._wide_chunk(bank, low), source, bank_rows)
                    values[low % chunk_rows :][: high - low] = theirs[low % bank_rows :][: high - low]

    def _pieces(self, first_row: int, end_row: int, number: int) -> Iterator[tuple[int, int]]:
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
            len(own) > most
            for own, most in zip(self._tables, self._layout.shapes["table_chunks"], strict=True)
        ):
            raise NoRoomError("the range is too long for one hold")
        hold: Generation = self._table.prepare(self._catalog, self._layout)
        for number, (first_row, end_row) in enumerate(self._rows.tolist()):
            hold.table(number)[hold.table_places(number, first_row, end_row)] = self._tables[number]
        rings = hold.blank_rings.copy()
        hold.tails[:], rings["end_row"] = self._rows.T
        commit(hold.commits, rings)
        self._table.add(hold)
        self._table.remove(self.wide)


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
