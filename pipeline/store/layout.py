"""Where each ring of a generation lies. Writer and readers both derive this from the catalog."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import zeros
from pipeline.store.catalog import Catalog, GroupPlan
from pipeline.store.kernels.append import Copy
from pipeline.store.kernels.breakpoints import ClockBreakpoint
from pipeline.store.kernels.cells import TYPES
from pipeline.store.kernels.gaps import PAGE_BYTES
from pipeline.store.kernels.rings import CHUNK_BYTES, COMMIT_COPIES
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
    [(name, np.int64) for name in ("row_bytes", "chunk_rows", "table_chunks", "least_chunks")]
    + [("raw", bool)]
)


@dataclass(frozen=True)
class GroupLayout:
    rings: slice
    columns: NDArray[Any]
    copies: NDArray[Any]
    step_samples: int


class Layout:
    """The ring are each clock's breakpoints, then each group's own.

    The generation's metadata is its commit sequence, tails, commit records, chunk tables and catalog.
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

    def _add_ring(self, row_bytes: int, chunks: float, *, raw: bool, least_rows: int = 1) -> None:
        chunk_rows = CHUNK_BYTES // row_bytes
        table_chunks = 1 << (max(int(min(chunks, self._max_chunks)), MIN_TABLE_CHUNKS) - 1).bit_length()
        least_chunks = max(MIN_CHUNKS, -(-least_rows // chunk_rows) + 1)
        self._shapes.append((row_bytes, chunk_rows, table_chunks, least_chunks, raw))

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
            self._add_ring(row_bytes, summary_chunks, raw=level == 0, least_rows=FAN_OUT)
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
