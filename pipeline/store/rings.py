"""A generation as its writer sees it: the rows that it holds, and the records that append to them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s, address, new, point, zeros
from pipeline.store import retention
from pipeline.store.catalog import TrackPlan
from pipeline.store.chunks import ChunkSupply
from pipeline.store.generation import Generation
from pipeline.store.kernels.append import TrackWriter
from pipeline.store.kernels.gaps import PAGE_BYTES
from pipeline.store.kernels.knots import Knot
from pipeline.store.kernels.series import CHUNK_BYTES, commit, take_snapshot, write_rows
from pipeline.store.kernels.track import (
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
from pipeline.store.kernels.trim import trim_to_allowance, trim_track
from pipeline.store.retention import Floats, Wishes

NO_TIME_LIMIT = 2**62
MAX_DROPPED_SIGNALS = 256
_TIMES = slice(BLOCKS, STAMPS + 1)


def _may_be_vector(plan: TrackPlan) -> bool:
    """Whether its arrays have neither a rate nor stamps, which would make them samples in time."""
    return plan.elements > 1 and not any(signal.rate_hz or signal.is_time for signal in plan.signals)


class Rings:
    def __init__(self, generation: Generation, supply: ChunkSupply) -> None:
        self.generation, self._supply = generation, supply
        self.series = generation.blank_series.copy()
        self.series["pool_address"] = address(supply.pool)
        take_snapshot(generation.commits, self.series)
        self.writers = zeros(TrackWriter, len(generation.layout.tracks))
        self._buffers: list[NDArray[Any]] = [np.zeros(BUCKET_SAMPLES, np.int64)]
        for number, layout in enumerate(generation.layout.tracks):
            series, writer = self.series[layout.series], self.writers[number : number + 1]
            self._buffers.append(np.zeros(LEVEL_COUNT * series[FIRST_LEVEL].row_bytes, np.uint8))
            writer["track"] = (point(series), point(layout.columns), point(self._buffers[0]))
            writer["copies"], writer["piece_samples"] = point(layout.copies), layout.piece_samples
            writer["open_buckets"] = point(self._buffers[-1])
            self._buffers.append(np.zeros(LEVEL_COUNT, np.int64))
            writer["folded_rows"] = point(self._buffers[-1])
        self.writers["block"] = (0, 0, -1.0, EVENLY_SPACED, 0)  # No run continues this.
        self.writers["gap_cause"] = RESTART
        self._most_chunks = self.series["table"]["length"].copy()
        """The writer keeps to these by itself, so a cap on a signal holds between two trimmings too."""
        self._meter = retention.RateMeter(len(self.series))
        self._kept: list[tuple[Int64s, int | None]] = []
        """For each track, as last wished: the samples to keep at each level, and the time if it counts."""
        self._wanted_bytes = 0.0
        self.frozen_at_s = 0.0
        """The writer's count of seconds streamed, when this stopped being live."""
        self.unread_until_s = -math.inf
        """On the monotonic clock: until when readers may still lack its last samples."""

    @property
    def streamed_s(self) -> Floats:
        """For each track."""
        return np.asarray((self.writers["last_ns"] - self.writers["idle_ns"]) / 1e9, np.float64)

    @property
    def held_chunks(self) -> Int64s:
        """For each series."""
        rows = np.maximum(self.series["end_row"] - self.series["first_row"], 0)
        return np.asarray(-(-rows // self.series["chunk_rows"]), np.int64)

    def chunks(self) -> Int64s:
        generation = self.generation
        listed = [
            generation.table(number)[generation.table_places(number, first_row, end_row)]
            for number, first_row, end_row in self.series[["number", "first_row", "end_row"]].tolist()
        ]
        return np.concatenate([np.empty(0, np.int64), *listed])

    def sample_totals(self) -> tuple[tuple[str, int], ...]:
        """Of each signal, in this generation and all before it. Those last seen longest ago are forgotten."""
        catalog = self.generation.catalog
        totals = dict(catalog.samples_before)
        for plan, layout in zip(catalog.tracks, self.generation.layout.tracks, strict=True):
            count = int(self.series["end_row"][layout.series][FIRST_BANK])
            for signal in plan.signals:
                totals[signal.name] = totals.pop(signal.name, 0) + count
        return tuple(totals.items())[-len(catalog.places) - MAX_DROPPED_SIGNALS :]

    def owe(self, chunks: Int64s | int) -> None:
        """Promise each series so many chunks from the pool."""
        before = int(self.series["owed_chunks"].sum())
        self.series["owed_chunks"] = chunks
        self._supply.pool.promised += int(self.series["owed_chunks"].sum()) - before

    def add_knot(self, clock: int, *fields: float) -> None:
        """Takes the fields of a Knot. Readers see it at the next commit."""
        knot = new(Knot, **dict(zip(Knot.dtype.names or (), fields, strict=True)))
        write_rows(self.series[clock], np.frombuffer(bytearray(knot.tobytes()), np.uint8))  # type: ignore[attr-defined]

    def amend_gap(self, clock: int, line_ns: int, cause: int, lost_updates: int) -> None:
        """In each track of a clock, the gap before a provisional epoch. NO_GAP withdraws it."""
        for plan, layout in zip(self.generation.catalog.tracks, self.generation.layout.tracks, strict=True):
            for rows in self._gap_chunks(layout.series.start + GAPS) if plan.clock == clock else ():
                is_before_epoch = (rows["before_ns"] < line_ns) & (rows["after_ns"] >= line_ns)
                rows["cause"][is_before_epoch], rows["lost_updates"][is_before_epoch] = cause, lost_updates
                if rows["before_ns"][0] < line_ns:
                    break

    def _gap_chunks(self, number: int) -> Iterator[NDArray[Any]]:
        """The first gap of each page where it lies, a chunk at a time, the newest first."""
        series, table = self.series[number], self.generation.table(number)
        for first_row in reversed(range(series.first_row, series.end_row, series.chunk_rows)):
            chunk = int(table[first_row // series.chunk_rows % len(table)])
            size_bytes = min(series.end_row - first_row, series.chunk_rows) * series.row_bytes
            pages = self.generation.segment.memory[chunk * CHUNK_BYTES :][:size_bytes].reshape(-1, PAGE_BYTES)
            yield pages[:, : GapRow.dtype.itemsize].view(GapRow.dtype)[:, 0]

    def commit(self) -> None:
        commit(self.generation.commits, self.series)

    def follow_wishes(self, wishes: Wishes) -> Floats:
        """Drop what is no longer wanted, and return the chunks that each series needs."""
        streamed_s, tracks = np.zeros(len(self.series)), self.generation.layout.tracks
        for layout, seconds in zip(tracks, self.streamed_s, strict=True):
            streamed_s[layout.series] = seconds
        rates_hz = self._meter.measure(self.series["end_row"], streamed_s)
        vector_s = self._vector_keep_s(wishes, rates_hz)
        wanted_rows, self._kept = np.zeros(len(self.series)), []
        for number, (layout, plan) in enumerate(zip(tracks, self.generation.catalog.tracks, strict=True)):
            rate_hz = rates_hz[layout.series][FIRST_BANK]
            least = wishes.scalar_samples if plan.elements == 1 else wishes.array_samples
            most = wishes.signal_bytes // int(layout.columns["item_bytes"].max()) or math.inf
            banks = slice(layout.series.start + FIRST_BANK, layout.series.stop)
            capped = np.ceil(most / self.series["chunk_rows"][banks]) + self.series["least_chunks"][banks]
            self._most_chunks[banks] = np.minimum(capped, self.series["table"]["length"][banks])
            keep = retention.samples_to_keep(rate_hz, wishes.keep_s, least, most)
            kept = keep.copy()
            kept[0] = max(keep[0], min(rate_hz * vector_s, most) if _may_be_vector(plan) else 0)
            self._kept.append((kept, None if kept[0] >= most else int(wishes.keep_s * 1e9)))
            self._trim_track(number)
            samples = np.full(layout.series.stop - layout.series.start, keep[0])
            samples[GAPS], samples[FIRST_LEVEL:FIRST_BANK] = keep[-1], keep[1:]
            rows = samples * rates_hz[layout.series] / (rate_hz or 1)
            # A level that closes less than once in a measurement would seem to need nothing.
            edges = BUCKET_SAMPLES * FAN_OUT ** np.arange(LEVEL_COUNT)
            rows[FIRST_LEVEL:FIRST_BANK] = np.maximum(rows[FIRST_LEVEL:FIRST_BANK], keep[1:] / edges)
            # Times may have taken more rows in what is still held than they take now.
            own = self.series[layout.series]
            held_rows = own["end_row"] - own["first_row"]
            spare_rows = (held_rows - own["least_chunks"] * own["chunk_rows"])[_TIMES]
            rows[_TIMES] = np.maximum(rows[_TIMES], spare_rows / max(held_rows[FIRST_BANK], 1) * keep[0])
            wanted_rows[layout.series] = rows
        wanted = wanted_rows / self.series["chunk_rows"] + self.series["least_chunks"]
        # Knots, gaps and the buckets that gaps close come in bursts, so their rate says too little.
        bursty = ~self.generation.layout.shapes["raw"]
        wanted[bursty] = np.maximum(wanted[bursty], self.held_chunks[bursty] + 1)
        wanted = np.asarray(np.minimum(wanted, self.series["table"]["length"]), np.float64)
        self._wanted_bytes = float(wanted.sum()) * CHUNK_BYTES
        return wanted

    def _vector_keep_s(self, wishes: Wishes, rates_hz: Floats) -> float:
        tracks = zip(self.generation.layout.tracks, self.generation.catalog.tracks, strict=True)
        vectors = [layout.series for layout, plan in tracks if _may_be_vector(plan)]
        bytes_per_s = sum(float(rates_hz[own] @ self.series["row_bytes"][own]) for own in vectors)
        return retention.vector_keep_s(bytes_per_s, wishes.allowance_bytes - self._wanted_bytes)

    def trim(self) -> None:
        """Drop what is no longer wanted, by the last wishes and rates."""
        for number in range(len(self._kept)):
            self._trim_track(number)

    def _trim_track(self, number: int) -> None:
        writer, (samples, keep_ns) = self.writers[number], self._kept[number]
        trim_track(writer.track, samples, NO_TIME_LIMIT if keep_ns is None else writer.last_ns - keep_ns)

    def limit(self, chunks: Int64s | None, *, times_too: bool = True) -> None:
        """Cap each series, or lift the caps. Times that are not capped are trimmed to match the values."""
        tables = self._most_chunks
        allowed = np.minimum(tables if chunks is None else chunks, tables)
        for layout in () if times_too else self.generation.layout.tracks:
            allowed[layout.series][_TIMES] = tables[layout.series][_TIMES]
        self.series["allowed_chunks"] = allowed
        trim_to_allowance(self.series)

    def shed_raw(self, fraction: float) -> None:
        """Drop the oldest part of the raw samples, and keep the summaries."""
        held, least = self.held_chunks, self.series["least_chunks"]
        kept = np.where(self.generation.layout.shapes["raw"], (held * (1 - fraction)).astype(np.int64), held)
        self.limit(np.maximum(kept, least))

    @property
    def sheddable_chunks(self) -> int:
        spare = np.maximum(self.held_chunks - self.series["least_chunks"], 0)
        return int(spare[self.generation.layout.shapes["raw"]].sum())

    @property
    def metadata_chunks(self) -> int:
        return int(self.generation.segment.directory["chunk_count"][self.generation.slot])

    @property
    def written_bytes(self) -> int:
        return int(self.series["end_row"] @ self.series["row_bytes"])

    @property
    def size_bytes(self) -> int:
        return (int(self.held_chunks.sum()) + self.metadata_chunks) * CHUNK_BYTES
