"""A generation as its writer sees it: the rows that it holds, and the records that append to them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s, address, new, point, zeros
from pipeline.store.catalog import GroupPlan
from pipeline.store.chunks import ChunkSupply
from pipeline.store.generation import Generation
from pipeline.store.kernels.append import GroupWriter
from pipeline.store.kernels.breakpoints import ClockBreakpoint
from pipeline.store.kernels.gaps import PAGE_BYTES
from pipeline.store.kernels.rings import CHUNK_BYTES, commit, take_snapshot, write_rows
from pipeline.store.kernels.signal_group import (
    BLOCKS,
    BUCKET_SAMPLES,
    EVENLY_SPACED,
    FAN_OUT,
    FIRST_BANK,
    FIRST_LEVEL,
    GAPS,
    LEVEL_COUNT,
    RESTART,
    STAMPS,
    GapRow,
)
from pipeline.store.kernels.trim import trim_group, trim_to_allowance
from pipeline.store.retention import Floats, RateMeter, Retention, samples_to_keep, vector_keep_s

NO_TIME_LIMIT = 2**62
MAX_DROPPED_SIGNALS = 256
_TIMES = slice(BLOCKS, STAMPS + 1)


def _may_be_vector(plan: GroupPlan) -> bool:
    """Whether its arrays have neither a rate nor stamps, which would make them samples in time."""
    return plan.elements > 1 and not any(signal.rate_hz or signal.is_time for signal in plan.signals)


class Rings:
    def __init__(self, generation: Generation, supply: ChunkSupply) -> None:
        self.generation, self._supply = generation, supply
        self.records = generation.blank_rings.copy()
        self.records["pool_address"] = address(supply.pool)
        take_snapshot(generation.commits, self.records)
        self.writers = zeros(GroupWriter, len(generation.layout.groups))
        self._buffers: list[NDArray[Any]] = [np.zeros(BUCKET_SAMPLES, np.int64)]
        for number, layout in enumerate(generation.layout.groups):
            rings, writer = self.records[layout.rings], self.writers[number : number + 1]
            self._buffers.append(np.zeros(LEVEL_COUNT * rings[FIRST_LEVEL].row_bytes, np.uint8))
            writer["group"] = (point(rings), point(layout.columns), point(self._buffers[0]))
            writer["copies"], writer["step_samples"] = point(layout.copies), layout.step_samples
            writer["open_buckets"] = point(self._buffers[-1])
            self._buffers.append(np.zeros(LEVEL_COUNT, np.int64))
            writer["folded_rows"] = point(self._buffers[-1])
        self.writers["block"] = (0, 0, -1.0, EVENLY_SPACED, 0)  # No run continues this.
        self.writers["gap_cause"] = RESTART
        self._most_chunks = self.records["table"]["length"].copy()
        """The writer keeps to these by itself, so a cap on a signal holds between two trimmings too."""
        self._meter = RateMeter(len(self.records))
        self._kept: list[tuple[Int64s, int | None]] = []
        """For each group, as last wished: the samples to keep at each level, and the time if it counts."""
        self._wanted_bytes = 0.0
        self.frozen_at_s = 0.0
        """The writer's count of seconds streamed, when this stopped being live."""
        self.unread_until_s = -math.inf
        """On the monotonic clock: until when readers may still lack its last samples."""

    @property
    def streamed_s(self) -> Floats:
        """For each group."""
        return np.asarray((self.writers["last_ns"] - self.writers["idle_ns"]) / 1e9, np.float64)

    @property
    def held_chunks(self) -> Int64s:
        """For each ring."""
        rows = np.maximum(self.records["end_row"] - self.records["first_row"], 0)
        return np.asarray(-(-rows // self.records["chunk_rows"]), np.int64)

    def chunks(self) -> Int64s:
        generation = self.generation
        listed = [
            generation.table(number)[generation.table_places(number, first_row, end_row)]
            for number, first_row, end_row in self.records[["number", "first_row", "end_row"]].tolist()
        ]
        return np.concatenate([np.empty(0, np.int64), *listed])

    def sample_totals(self) -> tuple[tuple[str, int], ...]:
        """Of each signal, in this generation and all before it. Those last seen longest ago are forgotten."""
        catalog = self.generation.catalog
        totals = dict(catalog.samples_before)
        for plan, layout in zip(catalog.groups, self.generation.layout.groups, strict=True):
            count = int(self.records["end_row"][layout.rings][FIRST_BANK])
            for signal in plan.signals:
                totals[signal.name] = totals.pop(signal.name, 0) + count
        return tuple(totals.items())[-len(catalog.places) - MAX_DROPPED_SIGNALS :]

    def owe(self, chunks: Int64s | int) -> None:
        """Promise each ring so many chunks from the pool."""
        before = int(self.records["owed_chunks"].sum())
        self.records["owed_chunks"] = chunks
        self._supply.pool.promised += int(self.records["owed_chunks"].sum()) - before

    def add_breakpoint(self, clock: int, *fields: float) -> None:
        """Takes the fields of a ClockBreakpoint. Readers see it at the next commit."""
        point = new(ClockBreakpoint, **dict(zip(ClockBreakpoint.dtype.names or (), fields, strict=True)))
        write_rows(self.records[clock], np.frombuffer(bytearray(point.tobytes()), np.uint8))  # type: ignore[attr-defined]

    def amend_gap(self, clock: int, stream_ns: int, cause: int, lost_updates: int) -> None:
        """In each group of a clock, the gap before a provisional epoch. NO_GAP withdraws it."""
        for plan, layout in zip(self.generation.catalog.groups, self.generation.layout.groups, strict=True):
            for rows in self._gap_chunks(layout.rings.start + GAPS) if plan.clock == clock else ():
                is_before_epoch = (rows["before_ns"] < stream_ns) & (rows["after_ns"] >= stream_ns)
                rows["cause"][is_before_epoch], rows["lost_updates"][is_before_epoch] = cause, lost_updates
                if rows["before_ns"][0] < stream_ns:
                    break

    def _gap_chunks(self, number: int) -> Iterator[NDArray[Any]]:
        """The first gap of each page where it lies, a chunk at a time, the newest first."""
        ring, table = self.records[number], self.generation.table(number)
        for first_row in reversed(range(ring.first_row, ring.end_row, ring.chunk_rows)):
            chunk = int(table[first_row // ring.chunk_rows % len(table)])
            size_bytes = min(ring.end_row - first_row, ring.chunk_rows) * ring.row_bytes
            pages = self.generation.segment.memory[chunk * CHUNK_BYTES :][:size_bytes].reshape(-1, PAGE_BYTES)
            yield pages[:, : GapRow.dtype.itemsize].view(GapRow.dtype)[:, 0]

    def commit(self) -> None:
        commit(self.generation.commits, self.records)

    def apply_retention(self, retention: Retention) -> Floats:
        """Drop what is no longer wanted, and return the chunks that each ring needs."""
        streamed_s, groups = np.zeros(len(self.records)), self.generation.layout.groups
        for layout, seconds in zip(groups, self.streamed_s, strict=True):
            streamed_s[layout.rings] = seconds
        rates_hz = self._meter.measure(self.records["end_row"], streamed_s)
        vector_s = self._vector_keep_s(retention, rates_hz)
        wanted_rows, self._kept = np.zeros(len(self.records)), []
        for number, (layout, plan) in enumerate(zip(groups, self.generation.catalog.groups, strict=True)):
            rate_hz = rates_hz[layout.rings][FIRST_BANK]
            least = retention.scalar_samples if plan.elements == 1 else retention.array_samples
            most = retention.signal_bytes // int(layout.columns["item_bytes"].max()) or math.inf
            banks = slice(layout.rings.start + FIRST_BANK, layout.rings.stop)
            capped = np.ceil(most / self.records["chunk_rows"][banks]) + self.records["least_chunks"][banks]
            self._most_chunks[banks] = np.minimum(capped, self.records["table"]["length"][banks])
            keep = samples_to_keep(rate_hz, retention.keep_s, least, most)
            kept = keep.copy()
            kept[0] = max(keep[0], min(rate_hz * vector_s, most) if _may_be_vector(plan) else 0)
            self._kept.append((kept, None if kept[0] >= most else int(retention.keep_s * 1e9)))
            self._trim_group(number)
            samples = np.full(layout.rings.stop - layout.rings.start, keep[0])
            samples[GAPS], samples[FIRST_LEVEL:FIRST_BANK] = keep[-1], keep[1:]
            rows = samples * rates_hz[layout.rings] / (rate_hz or 1)
            # A level that closes less than once in a measurement would seem to need nothing.
            edges = BUCKET_SAMPLES * FAN_OUT ** np.arange(LEVEL_COUNT)
            rows[FIRST_LEVEL:FIRST_BANK] = np.maximum(rows[FIRST_LEVEL:FIRST_BANK], keep[1:] / edges)
            # Times may have taken more rows in what is still held than they take now.
            own = self.records[layout.rings]
            held_rows = own["end_row"] - own["first_row"]
            spare_rows = (held_rows - own["least_chunks"] * own["chunk_rows"])[_TIMES]
            rows[_TIMES] = np.maximum(rows[_TIMES], spare_rows / max(held_rows[FIRST_BANK], 1) * keep[0])
            wanted_rows[layout.rings] = rows
        wanted = wanted_rows / self.records["chunk_rows"] + self.records["least_chunks"]
        # Breakpoints, gaps and the buckets that gaps close come in bursts, so their rate says too little.
        bursty = ~self.generation.layout.shapes["raw"]
        wanted[bursty] = np.maximum(wanted[bursty], self.held_chunks[bursty] + 1)
        wanted = np.asarray(np.minimum(wanted, self.records["table"]["length"]), np.float64)
        self._wanted_bytes = float(wanted.sum()) * CHUNK_BYTES
        return wanted

    def _vector_keep_s(self, retention: Retention, rates_hz: Floats) -> float:
        groups = zip(self.generation.layout.groups, self.generation.catalog.groups, strict=True)
        vectors = [layout.rings for layout, plan in groups if _may_be_vector(plan)]
        bytes_per_s = sum(float(rates_hz[own] @ self.records["row_bytes"][own]) for own in vectors)
        return vector_keep_s(bytes_per_s, retention.allowance_bytes - self._wanted_bytes)

    def trim(self) -> None:
        """Drop what is no longer wanted, by the last retention and rates."""
        for number in range(len(self._kept)):
            self._trim_group(number)

    def _trim_group(self, number: int) -> None:
        writer, (samples, keep_ns) = self.writers[number], self._kept[number]
        trim_group(writer.group, samples, NO_TIME_LIMIT if keep_ns is None else writer.last_ns - keep_ns)

    def limit(self, chunks: Int64s | None, *, times_too: bool = True) -> None:
        """Cap each ring, or lift the caps. Times that are not capped are trimmed to match the values."""
        tables = self._most_chunks
        allowed = np.minimum(tables if chunks is None else chunks, tables)
        for layout in () if times_too else self.generation.layout.groups:
            allowed[layout.rings][_TIMES] = tables[layout.rings][_TIMES]
        self.records["allowed_chunks"] = allowed
        trim_to_allowance(self.records)

    def shed_raw(self, fraction: float) -> None:
        """Drop the oldest part of the raw samples, and keep the summaries."""
        held, least = self.held_chunks, self.records["least_chunks"]
        kept = np.where(self.generation.layout.shapes["raw"], (held * (1 - fraction)).astype(np.int64), held)
        self.limit(np.maximum(kept, least))

    @property
    def sheddable_chunks(self) -> int:
        spare = np.maximum(self.held_chunks - self.records["least_chunks"], 0)
        return int(spare[self.generation.layout.shapes["raw"]].sum())

    @property
    def metadata_chunks(self) -> int:
        return int(self.generation.segment.directory["chunk_count"][self.generation.slot])

    @property
    def written_bytes(self) -> int:
        return int(self.records["end_row"] @ self.records["row_bytes"])

    @property
    def size_bytes(self) -> int:
        return (int(self.held_chunks.sum()) + self.metadata_chunks) * CHUNK_BYTES
