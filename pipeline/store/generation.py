"""A generation: the rings of one CONFIG under one writer, and where in the segment each of them lies.

A new CONFIG or a new writer starts another, and the old ones are only ever trimmed. So a successor needs
nothing from a killed writer but its last commit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.memory import fence_from_python
from pipeline.native.records import Int64s, new, point, zeros
from pipeline.store.catalog import Catalog, GroupPlan
from pipeline.store.kernels.append import Copy
from pipeline.store.kernels.breakpoints import ClockBreakpoint
from pipeline.store.kernels.cells import TYPES
from pipeline.store.kernels.gaps import PAGE_BYTES
from pipeline.store.kernels.rings import CHUNK_BYTES, COMMIT_COPIES, NOTHING_READ, Commits, Ring, commit
from pipeline.store.kernels.signal_group import (
    BUCKET_BYTES,
    BUCKET_SAMPLES,
    CELL_BYTES,
    FAN_OUT,
    FIRST_BANK,
    LEVEL_COUNT,
    Column,
    TimeBlock,
)
from pipeline.store.segment import Segment

MAX_GROUP_SIGNALS = 256
"""A summary row then still fits a chunk four times."""
MAX_BANK_ROW_BYTES = CHUNK_BYTES // BUCKET_SAMPLES
"""So that no bucket spans two chunks."""
MAX_STEP_SAMPLES = 4096
BREAKPOINT_CHUNKS = 16
"""Over twelve hours of breakpoints at their most frequent."""
MIN_CHUNKS = 2
MIN_TABLE_CHUNKS = 16

_SHAPE = np.dtype(
    [(name, np.int64) for name in ("row_bytes", "chunk_rows", "table_chunks", "floor_chunks")]
    + [("raw", bool)]
)


class Generation:
    """One process's view of a generation's metadata. It may be used only while `is_listed`."""

    def __init__(
        self, segment: Segment, slot: int, serial: int, first_chunk: int, catalog: Catalog, layout: Layout
    ) -> None:
        self.segment, self.slot, self.serial, self.catalog = segment, slot, serial, catalog
        self.origin = catalog.parent_serial or serial
        self.layout = layout
        self._serials = segment.directory["serial"]
        self.metadata = segment.memory[first_chunk * CHUNK_BYTES :]
        count = len(layout.shapes)
        words = self.metadata[: 8 * layout.word_count].view(np.int64)
        self.sequence, self.tails, heads = words[:1], words[1 : 1 + count], words[1 + count :]
        self.commits = new(
            Commits, sequence=point(self.sequence), tails=point(self.tails), heads=point(heads)
        )
        self.blank_rings = rings = zeros(Ring, count)
        """To be copied, and given its rows by a snapshot."""
        rings["number"] = np.arange(count)
        for field in ("row_bytes", "chunk_rows", "floor_chunks"):
            rings[field] = layout.shapes[field]
        rings["table"]["uint32_address"] = self.metadata.ctypes.data + layout.table_offsets
        rings["table"]["length"] = rings["allowed_chunks"] = layout.shapes["table_chunks"]
        rings["memory_address"], rings["memory_chunks"] = segment.address, segment.chunk_count
        rings["tail_address"] = self.tails.ctypes.data + 8 * rings["number"]
        # A lapped reader may ask for any row, this one too, so it must still be inside the mapping.
        rings["near_row"], rings["near_address"] = NOTHING_READ, segment.address
        self.blank_groups = [
            rings[plan.clock : plan.clock + 1].tobytes() + rings[group.rings].tobytes()
            for plan, group in zip(catalog.groups, layout.groups, strict=True)
        ]
        """Each group's clock and own rings, as bytes: numpy copies nested records field by field."""

    @classmethod
    def listed_at(cls, segment: Segment, slot: int) -> Generation | None:
        serial = int(segment.directory[slot].serial)
        fence_from_python()
        _, first_chunk, _, catalog_offset, catalog_bytes = segment.directory[slot].item()
        encoded = segment.memory[first_chunk * CHUNK_BYTES + catalog_offset :][:catalog_bytes].tobytes()
        fence_from_python()
        if not serial or segment.directory[slot].serial != serial:
            return None
        catalog = Catalog.decode(encoded)
        return cls(segment, slot, serial, first_chunk, catalog, Layout(catalog))

    @property
    def is_listed(self) -> bool:
        """Once it is not, its memory may hold anything."""
        return bool(self._serials[self.slot] == self.serial)

    @property
    def is_live(self) -> bool:
        return bool(self.segment.live_serial[0] == self.serial)

    def fill(self, rows: Int64s, tables: Sequence[Sequence[int] | NDArray[Any]]) -> None:
        """Give each ring of a new hold its first and end row, and the chunks that have those."""
        for number, (first_row, end_row) in enumerate(rows.tolist()):
            self.table(number)[self.table_places(number, first_row, end_row)] = tables[number]
        rings = self.blank_rings.copy()
        self.tails[:], rings["end_row"] = rows.T
        commit(self.commits, rings)

    def chunks_of(self, number: int, first_row: int, end_row: int) -> NDArray[Any]:
        """Those that have some rows of a ring."""
        return self.table(number)[self.table_places(number, first_row, end_row)]

    def table(self, number: int) -> NDArray[Any]:
        size_bytes = 4 * self.layout.shapes["table_chunks"][number]
        return self.metadata[self.layout.table_offsets[number] :][:size_bytes].view(np.uint32)

    def table_places(self, number: int, first_row: int, end_row: int) -> NDArray[np.int64]:
        """Where a ring's table lists the chunks of some rows."""
        _, chunk_rows, table_chunks, *_ = self.layout.shapes[number].item()
        end = -(-end_row // chunk_rows) if first_row < end_row else 0
        return np.asarray(np.arange(first_row // chunk_rows, end) % table_chunks, np.int64)


@dataclass(frozen=True)
class GroupLayout:
    """Which of a generation's rings are one signal group's, and where in those its values go."""

    rings: slice
    columns: NDArray[Any]
    copies: NDArray[Any]
    step_samples: int


class Layout:
    """The shape of each ring. The writer and the readers derive the same one from the catalog.

    The rings are each clock's breakpoints, then each group's own. The generation's metadata is its commit
    sequence, tails, commit records, chunk tables and catalog.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._max_chunks = catalog.max_chunks
        self._cycle_bytes = sum(map(_cycle_bytes, catalog.groups))
        self._shapes: list[tuple[int, int, int, int, bool]] = []
        for _ in range(catalog.clock_count):
            self._add_ring(ClockBreakpoint.dtype.itemsize, BREAKPOINT_CHUNKS, raw=False)
        self.groups = [self._add_group(plan) for plan in catalog.groups]
        self.shapes = np.array(self._shapes, _SHAPE)
        self.word_count = 1 + (1 + COMMIT_COPIES) * len(self.shapes)
        table_ends = 8 * self.word_count + 4 * np.cumsum(self.shapes["table_chunks"])
        self.table_offsets = table_ends - 4 * self.shapes["table_chunks"]
        self.catalog_offset = 8 * self.word_count + 4 * int(self.shapes["table_chunks"].sum())

    def _add_ring(self, row_bytes: int, chunks: float, *, raw: bool, min_rows: int = 1) -> None:
        chunk_rows = CHUNK_BYTES // row_bytes
        table_chunks = 1 << (max(int(min(chunks, self._max_chunks)), MIN_TABLE_CHUNKS) - 1).bit_length()
        floor_chunks = max(MIN_CHUNKS, -(-min_rows // chunk_rows) + 1)
        self._shapes.append((row_bytes, chunk_rows, table_chunks, floor_chunks, raw))

    def _add_group(self, plan: GroupPlan) -> GroupLayout:
        first = len(self._shapes)
        # A ring can fill no more of the rings than its share of each cycle's bytes.
        chunks_per_byte = self._max_chunks / self._cycle_bytes
        summary_chunks = chunks_per_byte * _cycle_bytes(plan) / 4
        self._add_ring(TimeBlock.dtype.itemsize, chunks_per_byte * TimeBlock.dtype.itemsize, raw=True)
        self._add_ring(8, chunks_per_byte * plan.elements * 8, raw=True)
        self._add_ring(PAGE_BYTES, summary_chunks, raw=False)
        for level in range(LEVEL_COUNT):
            # A level must reach back to where the next one's unfinished bucket starts.
            row_bytes = BUCKET_BYTES + CELL_BYTES * len(plan.signals)
            self._add_ring(row_bytes, summary_chunks, raw=level == 0, min_rows=FAN_OUT)
        columns, copies, step_samples = zeros(Column, len(plan.signals)), [], MAX_STEP_SAMPLES
        for bank, members in enumerate(_banks(plan), FIRST_BANK):
            stored_type = plan.signals[members[0]].stored_type
            item_bytes = np.dtype(stored_type).itemsize
            row_bytes = item_bytes * len(members)
            self._add_ring(row_bytes, chunks_per_byte * plan.elements * row_bytes, raw=True)
            step_samples = min(step_samples, CHUNK_BYTES // row_bytes)
            stride_bytes = row_bytes if plan.by_rows else item_bytes
            for place, column in enumerate(members):
                offset_bytes = place * (item_bytes if plan.by_rows else CHUNK_BYTES // len(members))
                columns[column] = (bank, TYPES.index(stored_type), item_bytes, offset_bytes, stride_bytes)
                copy = [bank, plan.signals[column].cycle_offset_bytes, offset_bytes, stride_bytes, item_bytes]
                copies.append(copy)
        merged = _merge_adjacent(copies) if plan.by_rows else copies
        return GroupLayout(
            slice(first, len(self._shapes)),
            columns,
            np.array([*map(tuple, merged)], Copy.dtype),
            step_samples,
        )


def _cycle_bytes(plan: GroupPlan) -> int:
    return plan.elements * sum(np.dtype(signal.stored_type).itemsize for signal in plan.signals)


def _banks(plan: GroupPlan) -> Iterator[list[int]]:
    """The columns of each bank: of one type, and a power of two in number, so that chunks fill exactly."""

    def type_of(column: int) -> str:
        return plan.signals[column].stored_type

    for stored_type, group in groupby(sorted(range(len(plan.signals)), key=type_of), type_of):
        left = list(group)
        while left:
            count = min(1 << len(left).bit_length() - 1, MAX_BANK_ROW_BYTES // np.dtype(stored_type).itemsize)
            yield left[:count]
            left = left[count:]


def _merge_adjacent(copies: list[list[int]]) -> list[list[int]]:
    merged = copies[:1]
    for copy in copies[1:]:
        bank, cycle_offset_bytes, *_, width_bytes = merged[-1]
        if copy[:2] == [bank, cycle_offset_bytes + width_bytes]:
            merged[-1][-1] += copy[-1]
        else:
            merged.append(copy)
    return merged
