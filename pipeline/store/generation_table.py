"""The writer's side of a segment's generations: the table that lists them, and the rings of each."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.native.memory import fence_from_python
from pipeline.native.records import Int64s, address, new, point, zeros
from pipeline.store.catalog import Catalog, GroupPlan
from pipeline.store.chunks import ChunkSupply
from pipeline.store.generation import Generation, Layout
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
from pipeline.store.segment import FIRST_DATA_CHUNK, Segment

NO_TIME_LIMIT = 2**62
MAX_DROPPED_SIGNALS = 256
_TIMES = slice(BLOCKS, STAMPS + 1)


class NoRoomError(PipelineError):
    """Shared memory cannot take another generation now."""


def metadata_chunks(catalog: Catalog, layout: Layout) -> int:
    return -(-(layout.catalog_offset + len(catalog.encoded)) // CHUNK_BYTES)


class GenerationTable:
    """Generations are listed, and removed, only here.

    A reader never finds one half made, and the memory of one that is removed is freed only after a delay.
    """

    def __init__(self, segment: Segment, supply: ChunkSupply) -> None:
        """Takes over whatever a predecessor had listed."""
        self._segment, self._supply = segment, supply
        found = (
            Generation.listed_at(segment, int(slot)) for slot in segment.directory["serial"].nonzero()[0]
        )
        self.rings = [Rings(generation, supply) for generation in found if generation]
        """Oldest first."""
        self.rings.sort(key=lambda rings: rings.generation.serial)
        for rings in self.rings:
            supply.users[rings.chunks()] += 1
        supply.adopt_used()
        supply.free(np.flatnonzero(self._vacant_chunks()))
        self._removed_s = np.full(FIRST_DATA_CHUNK, np.inf)
        """For each chunk of metadata that is vacant and not yet freed, since when."""
        self.has_unfreed = False
        """Whether there is any such chunk."""
        self._was_ring = np.zeros(FIRST_DATA_CHUNK, bool)
        self.announce(live_serial=0)

    def prepare(self, catalog: Catalog, layout: Layout) -> Generation:
        """An empty generation that no reader knows of until it is added."""
        segment, encoded, count = self._segment, catalog.encoded, metadata_chunks(catalog, layout)
        slots = np.flatnonzero(segment.directory["serial"] == 0)
        places = np.flatnonzero(np.convolve(self._vacant_chunks(), np.ones(count, int), "valid") == count)
        if not len(slots) or not len(places) or count >= FIRST_DATA_CHUNK:
            raise NoRoomError("the source has too many CONFIGs and captures in memory")
        slot, first_chunk = int(slots[0]), int(places[0])
        try:
            self._supply.back(np.arange(first_chunk, first_chunk + count))
        except OSError as error:
            raise NoRoomError(f"shared memory is full ({error.strerror}); enlarge /dev/shm") from None
        metadata = slice(first_chunk, first_chunk + count)
        self._removed_s[metadata], self._was_ring[metadata] = np.inf, False
        segment.header.last_serial += 1
        generation = Generation(segment, slot, int(segment.header.last_serial), first_chunk, catalog, layout)
        offset = layout.catalog_offset
        generation.metadata[:offset] = 0
        generation.metadata[offset : offset + len(encoded)] = np.frombuffer(encoded, np.uint8)
        segment.directory[slot] = (0, first_chunk, count, offset, len(encoded))
        return generation

    def add(self, generation: Generation) -> Rings:
        rings = Rings(generation, self._supply)
        self._supply.users[rings.chunks()] += 1
        self.rings.append(rings)
        if not generation.catalog.hold:
            self._segment.header.live_serial = generation.serial
        fence_from_python()
        self._segment.directory["serial"][generation.slot] = generation.serial
        self.announce()
        return rings

    def remove(self, rings: Rings) -> None:
        chunks, entry = rings.chunks(), self._segment.directory[rings.generation.slot]
        entry.serial = 0
        self.announce()
        self.rings.remove(rings)
        self._supply.drop(chunks)
        metadata = slice(entry.first_chunk, entry.first_chunk + entry.chunk_count)
        self._removed_s[metadata], self.has_unfreed = time.monotonic(), True
        self._was_ring[metadata] = not rings.generation.catalog.hold

    @property
    def resting_chunks(self) -> int:
        """The metadata of removed rings that is not yet freed. That of holds is the reserve's."""
        return int(np.count_nonzero(self._was_ring))

    def free_rested(self) -> None:
        """Metadata is freed late, since a reader may be in the middle of a generation that is removed."""
        for since_s in np.unique(self._removed_s[self._removed_s < np.inf]).tolist():
            if self._supply.has_rested(since_s):
                rested = np.flatnonzero(self._removed_s == since_s)
                self._supply.free(rested)
                self._removed_s[rested], self._was_ring[rested] = np.inf, False
        self.has_unfreed = bool((self._removed_s < np.inf).any())

    def announce(self, live_serial: int | None = None) -> None:
        if live_serial is not None:
            self._segment.header.live_serial = live_serial
        fence_from_python()
        self._segment.header.revision += 1
        fence_from_python()

    def _vacant_chunks(self) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        vacant = np.ones(FIRST_DATA_CHUNK, bool)
        vacant[0] = False
        entries = self._segment.directory[[rings.generation.slot for rings in self.rings]]
        for first_chunk, count in entries[["first_chunk", "chunk_count"]].tolist():
            vacant[first_chunk : first_chunk + count] = False
        return vacant


class Rings:
    """A generation as its writer sees it: the rows that each ring has, and the records that append to them.

    `records` has a Ring for each ring, and `writers` a GroupWriter for each signal group. The ingest's kernel
    changes both in place.
    """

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
        self._max_chunks = self.records["table"]["length"].copy()
        """The writer keeps to these by itself, so a cap on a signal holds between two trimmings too."""
        self._meter = RateMeter(len(self.records))
        self._kept: list[tuple[Int64s, int | None]] = []
        """For each group, as last sized: the samples to keep at each level, and the time if it counts."""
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
        rows = self.records[["number", "first_row", "end_row"]].tolist()
        listed = [self.generation.chunks_of(*each) for each in rows]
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
            min_samples = retention.scalar_samples if plan.elements == 1 else retention.array_samples
            max_samples = retention.signal_bytes // int(layout.columns["item_bytes"].max()) or math.inf
            banks = slice(layout.rings.start + FIRST_BANK, layout.rings.stop)
            capped = (
                np.ceil(max_samples / self.records["chunk_rows"][banks]) + self.records["floor_chunks"][banks]
            )
            self._max_chunks[banks] = np.minimum(capped, self.records["table"]["length"][banks])
            keep = samples_to_keep(rate_hz, retention.keep_s, min_samples, max_samples)
            kept = keep.copy()
            kept[0] = max(keep[0], min(rate_hz * vector_s, max_samples) if _may_be_vector(plan) else 0)
            self._kept.append((kept, None if kept[0] >= max_samples else int(retention.keep_s * 1e9)))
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
            spare_rows = (held_rows - own["floor_chunks"] * own["chunk_rows"])[_TIMES]
            rows[_TIMES] = np.maximum(rows[_TIMES], spare_rows / max(held_rows[FIRST_BANK], 1) * keep[0])
            wanted_rows[layout.rings] = rows
        wanted = wanted_rows / self.records["chunk_rows"] + self.records["floor_chunks"]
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
        tables = self._max_chunks
        allowed = np.minimum(tables if chunks is None else chunks, tables)
        for layout in () if times_too else self.generation.layout.groups:
            allowed[layout.rings][_TIMES] = tables[layout.rings][_TIMES]
        self.records["allowed_chunks"] = allowed
        trim_to_allowance(self.records)

    def shed_raw(self, fraction: float) -> None:
        """Drop the oldest part of the raw samples, and keep the summaries."""
        held, min_chunks = self.held_chunks, self.records["floor_chunks"]
        kept = np.where(self.generation.layout.shapes["raw"], (held * (1 - fraction)).astype(np.int64), held)
        self.limit(np.maximum(kept, min_chunks))

    @property
    def sheddable_chunks(self) -> int:
        spare = np.maximum(self.held_chunks - self.records["floor_chunks"], 0)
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


def _may_be_vector(plan: GroupPlan) -> bool:
    """Whether its arrays have neither a rate nor stamps, which would make them samples in time."""
    return plan.elements > 1 and not any(signal.rate_hz or signal.is_time for signal in plan.signals)
