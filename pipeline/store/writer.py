"""The one writer of a source's segment: it opens generations, and keeps them within their allowance."""

from __future__ import annotations

import logging
import math
import os
import time
from collections import deque
from collections.abc import Collection
from dataclasses import replace
from typing import Literal

import numpy as np

from pipeline.native.records import Int64s
from pipeline.store.catalog import Catalog, GroupPlan
from pipeline.store.chunks import ChunkSupply
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.generation import Layout
from pipeline.store.generation_table import GenerationTable, NoRoomError, Rings, metadata_chunks
from pipeline.store.holds import HoldCompaction, rows_to_hold
from pipeline.store.kernels.rings import CHUNK_BYTES
from pipeline.store.retention import MEASURING_S, OVERVIEW_S, Retention, share_out
from pipeline.store.segment import MAX_GENERATIONS, Location, open_for_writing
from pipeline.text import mebibytes

log = logging.getLogger(__name__)

COMPACTION_S = 0.002
"""Of copying for holds, between two batches. The smallest sockets last longer."""
TIDY_PERIOD_S = 0.25
SIZING_PERIOD_S = 2.0
STEADY_CHANGE = 0.2
"""While the rate changes by less than this, tidying is only trimming, and the rings are sized less often."""
POOL_S = 0.3
"""The pool covers this long at the peak rate, which is time enough to trim or to get more."""
FIRST_POOL_CHUNKS = 256
"""Until the rate is known: a sixth of a second at 50 MS/s of int16."""
MIN_POOL_CHUNKS = 32
MAX_FROZEN = 32
FROZEN_SHARE = 1 / 8
"""Of the allowance, for earlier generations once the live one needs the rest."""
MAX_HELD = MAX_GENERATIONS - 2 * MAX_FROZEN
"""Generations in holds. The rest of the directory is kept for new CONFIGs."""
RETRY_FULL_S = 5.0
READING_S = 2.0
"""For the recorder and the trigger to take a generation's last samples, before a full system gets them."""
HEADER_BYTES = CHUNK_BYTES
"""The segment's first chunk, which the allowance pays for too."""


class StoreWriter:
    """Owns a source's segment, under a lock. It takes over whatever a killed predecessor had committed.

    The ingest's kernel appends to `live`, and calls `maintain` between batches. That keeps the pool of chunks
    filled and the rings within the allowance, a little at a time, so that the sockets never wait long.
    """

    def __init__(
        self, name: Location, budget_bytes: int, retention: Retention, *, group: int | None = None
    ) -> None:
        self.retention = retention
        self._max_chunks = budget_bytes // CHUNK_BYTES
        # Twice the budget, since chunks on their way back to the system keep their place for a while.
        self.segment, self._fd = open_for_writing(name, 2 * self._max_chunks, group)
        self.supply = ChunkSupply(self.segment, self._fd)
        self._table = GenerationTable(self.segment, self.supply)
        self.live: Rings | None = None
        self.wanted_bytes = 0
        """For the window that is wanted; 0 until that is known."""
        self.low_water_chunks = -1
        """Call `maintain` as soon as the pool has fewer to spare."""
        self._shortage = ""
        self._is_pool_prepared = False
        self._pool_chunks = FIRST_POOL_CHUNKS
        self._peak_bytes_per_s = 0.0
        self._tidied_s, self._tidied_bytes = 0.0, 0
        self._sized_s, self._sized_bytes_per_s = -math.inf, 0.0
        self._sized_for: tuple[Retention, int] | None = None
        """The retention and the directory's revision, at the last sizing."""
        self._earlier_streamed_s = 0.0
        self._sample_totals = self._frozen[-1].sample_totals() if self._frozen else ()
        self._compactions = deque[HoldCompaction]()
        self._begin_compaction(self._table.rings)

    @property
    def used_bytes(self) -> int:
        return os.fstat(self._fd).st_blocks * 512

    @property
    def notes(self) -> list[str]:
        full = f"shared memory is full, so the rings have {mebibytes(self.used_bytes)} of the"
        full += f" {mebibytes(self.retention.allowance_bytes)} allowed; enlarge /dev/shm"
        return [note for note in (self._shortage, full if self._ran_out else "") if note]

    @property
    def awaits_memory(self) -> bool:
        """Whether the pool has run out with more on order. Then `maintain` is due by the clock."""
        return self.low_water_chunks == 0

    @property
    def holds(self) -> set[str]:
        return {rings.generation.catalog.hold for rings in self._table.rings} - {""}

    def prepare_pool(self) -> None:
        """Get the first pool before any data comes: fresh memory can take longer than a socket holds."""
        self._is_pool_prepared = True
        self.supply.order(min(self._pool_chunks, self._room_chunks) - self.supply.spare_chunks)
        self.supply.collect(wait=True)

    def floor_bytes(self, groups: tuple[GroupPlan, ...], config_payload: bytes) -> int:
        """The smallest allowance with which such a generation can be opened."""
        catalog = Catalog(groups, config_payload, self._max_chunks)
        return _min_chunks(catalog, Layout(catalog)) * CHUNK_BYTES + HEADER_BYTES

    def open_generation(self, groups: tuple[GroupPlan, ...], config_payload: bytes) -> Rings:
        """Freeze the live generation and start another. Raises NoRoomError, having set `wanted_bytes`."""
        cause: Literal["config", "outage"] = "config" if self.live else "outage"
        self.freeze()
        catalog = Catalog(groups, config_payload, self._max_chunks, cause, samples_before=self._sample_totals)
        self._is_pool_prepared = False
        layout = Layout(catalog)
        shapes = layout.shapes
        min_chunks = _min_chunks(catalog, layout)
        min_bytes = min_chunks * CHUNK_BYTES + HEADER_BYTES
        if min_bytes > self.retention.allowance_bytes:
            self.wanted_bytes = 2 * min_bytes
            raise NoRoomError(
                f"these signals need at least {mebibytes(min_bytes)} of rings, and"
                f" the source is allowed {mebibytes(self.retention.allowance_bytes)}; raise --memory"
            )
        self._age_frozen()
        self._make_room(min_chunks)
        self._fill_pool(int(shapes["floor_chunks"].sum()))
        self.live = self._table.add(self._table.prepare(catalog, layout))
        self.live.owe(shapes["floor_chunks"])
        # A whole update is written before the pool can be refilled, and its summaries take room too.
        cycle_bytes = sum(t.elements * np.dtype(s.stored_type).itemsize for t in groups for s in t.signals)
        self._pool_chunks = max(self._pool_chunks, FIRST_POOL_CHUNKS, 2 * cycle_bytes // CHUNK_BYTES)
        self._tidied_bytes = 0
        self._make_room(self._pool_reserve_chunks)
        self.supply.give_back(self.supply.spare_chunks - max(self._room_chunks, 0))
        self._top_up_pool()
        self.supply.collect(wait=True)
        return self.live

    def freeze(self) -> None:
        if self.live:
            self.live.commit()
            self.live.owe(0)
            self._sample_totals = self.live.sample_totals()
            self.live.frozen_at_s = self._earlier_streamed_s = self._streamed_s
            self.live.unread_until_s = time.monotonic() + READING_S if self.live.written_bytes else -math.inf
            self.live, self.low_water_chunks = None, -1
            self._table.announce(live_serial=0)

    def maintain(self, now_s: float) -> None:
        """Cheap enough to call after each batch."""
        self.supply.collect()
        if now_s - self._tidied_s >= TIDY_PERIOD_S:
            self._tidy(now_s)
        if self._compactions and not self.supply.is_writer_behind():
            self._compact()
        self._top_up_pool()

    def add_hold(
        self,
        hold: str,
        start_ns: int,
        stop_ns: int,
        max_bytes: int,
        position: tuple[int, int] | None = None,
        signals: tuple[str, ...] = (),
    ) -> None:
        """Keep what has been committed of a range of wall time until it is released, by sharing its chunks.

        If its raw samples come to more than `max_bytes`, all but the very newest are kept only as summaries.
        With `signals`, those are kept raw whatever their size, and `maintain` soon lets go of the others.
        Raises NoRoomError, having held nothing.
        """
        start_ns, stop_ns = (int(max(min(each, ENDLESS_NS), -ENDLESS_NS)) for each in (start_ns, stop_ns))
        parents = [rings for rings in self._table.rings if not rings.generation.catalog.hold]
        held = len(self._table.rings) - len(parents)
        if signals:
            parents = [rings for rings in parents if rings.generation.catalog.places.keys() & set(signals)]
            max_bytes = self.segment.chunk_count * CHUNK_BYTES
        shared, listed = rows_to_hold(parents, start_ns, stop_ns, max_bytes, position), len(self._table.rings)
        if held + len(shared) > MAX_HELD:
            raise NoRoomError(f"a source can have {MAX_HELD} captures in memory; release some")
        try:
            for parent, rows in shared:
                generation = parent.generation
                catalog = replace(
                    generation.catalog,
                    parent_serial=generation.serial,
                    hold=hold,
                    held_ns=(start_ns, stop_ns),
                    held_signals=signals,
                )
                self._share_chunks(catalog, parent, rows)
        except NoRoomError:
            for rings in self._table.rings[listed:]:
                self._table.remove(rings)
            raise
        self._begin_compaction(self._table.rings[listed:])

    def release(self, hold: str) -> None:
        for compaction in [each for each in self._compactions if each.wide.generation.catalog.hold == hold]:
            self._compactions.remove(compaction)
            compaction.close()
        for rings in [rings for rings in self._table.rings if rings.generation.catalog.hold == hold]:
            self._table.remove(rings)

    def close(self) -> None:
        """The segment stays, for readers and for a successor."""
        self.freeze()
        self.supply.close()
        os.close(self._fd)

    @property
    def _ran_out(self) -> bool:
        return (
            self.supply.ran_out_s is not None and time.monotonic() - self.supply.ran_out_s < 2 * RETRY_FULL_S
        )

    @property
    def _streamed_s(self) -> float:
        return self._earlier_streamed_s + (float(self.live.streamed_s.max(initial=0)) if self.live else 0)

    @property
    def _frozen(self) -> list[Rings]:
        return [r for r in self._table.rings if r is not self.live and not r.generation.catalog.hold]

    @property
    def _room_chunks(self) -> int:
        """What the allowance leaves for the pool. Holds are paid for by the reserve for captures."""
        rings = [*self._frozen, *filter(None, [self.live])]
        used_bytes = HEADER_BYTES + sum(each.size_bytes for each in rings)
        owed_chunks = int(self.supply.pool.promised) + self._table.resting_chunks
        return (self.retention.allowance_bytes - used_bytes) // CHUNK_BYTES - owed_chunks

    @property
    def _is_tight(self) -> bool:
        """Whether the live generation may soon need room that earlier ones have."""
        return bool(self._frozen) and self._room_chunks < 2 * self._pool_chunks

    @property
    def _pool_reserve_chunks(self) -> int:
        """What is kept clear of even full rings, for a ring whose needs change between two tidyings."""
        return min(self._pool_chunks, self.retention.allowance_bytes // CHUNK_BYTES // 8)

    def _share_chunks(self, catalog: Catalog, parent: Rings, rows: Int64s) -> None:
        if parent is self.live:
            # A ring cannot make room by dropping a held chunk, so it needs enough of its own again.
            self._fill_pool(int((parent.records["floor_chunks"] - parent.records["owed_chunks"]).sum()))
            parent.owe(parent.records["floor_chunks"])
        generation = self._table.prepare(catalog, parent.generation.layout)
        generation.fill(rows, [parent.generation.chunks_of(n, *own) for n, own in enumerate(rows.tolist())])
        self._table.add(generation)

    def _begin_compaction(self, candidates: Collection[Rings]) -> None:
        wide = (rings for rings in candidates if rings.generation.catalog.needs_compaction)
        self._compactions.extend(
            HoldCompaction(rings, self._table, self.supply, self._pool_chunks // 2) for rings in wide
        )

    def _compact(self) -> None:
        compaction, until_s = self._compactions[0], time.monotonic() + COMPACTION_S
        try:
            for may_go_on in compaction.steps:
                if not may_go_on or time.monotonic() >= until_s:
                    return
        except NoRoomError as error:
            log.warning("a stopped view lasts only as long as the rings: %s", error)
            self.release(compaction.wide.generation.catalog.hold)
        else:
            self._compactions.popleft().close()

    def _fill_pool(self, chunks: int) -> None:
        self.supply.order(chunks - self.supply.spare_chunks)
        self.supply.collect(wait=True)
        if self.supply.spare_chunks < chunks:
            raise NoRoomError(
                f"shared memory lacks {mebibytes(chunks * CHUNK_BYTES)} for rings; enlarge /dev/shm"
            )

    def _top_up_pool(self) -> None:
        if self.live is None:
            return
        supply, quarter = self.supply, self._pool_chunks // 4
        may_order = supply.ran_out_s is None or time.monotonic() - supply.ran_out_s > RETRY_FULL_S
        if may_order and supply.spare_chunks < 3 * quarter:
            supply.order(min(self._pool_chunks, self._room_chunks) - supply.spare_chunks)
        # A ring that finds the pool empty overwrites its oldest samples. While the sockets have room to
        # spare, it is better that new samples wait there.
        if supply.ready_chunks < quarter and not supply.is_writer_behind():
            supply.collect(wait=True, max_awaited=1)
        if supply.spare_chunks == supply.ready_chunks < 3 * quarter:
            self.low_water_chunks = -1  # No more can be had, so being called sooner would not help.
        else:
            # For an empty pool this is 0. A call after each batch would more than double the cost of
            # receiving, just when the writer is behind.
            self.low_water_chunks = max(supply.ready_chunks - quarter, supply.ready_chunks // 2)

    def _tidy(self, now_s: float) -> None:
        written_bytes = self.live.written_bytes if self.live else self._tidied_bytes
        bytes_per_s = (written_bytes - self._tidied_bytes) / max(now_s - self._tidied_s, TIDY_PERIOD_S)
        self._tidied_s, self._tidied_bytes = now_s, written_bytes
        if not self._is_steady(now_s, bytes_per_s):
            self._resize(bytes_per_s)
            self._sized_s, self._sized_bytes_per_s = now_s, bytes_per_s
            self._sized_for = self.retention, self.segment.revision[0]
        elif self.live and bytes_per_s:
            self.live.trim()

    def _is_steady(self, now_s: float, bytes_per_s: float) -> bool:
        """Whether the last sizing still holds."""
        return (
            now_s - self._sized_s < SIZING_PERIOD_S
            and abs(bytes_per_s - self._sized_bytes_per_s) <= STEADY_CHANGE * self._sized_bytes_per_s
            and self._sized_for == (self.retention, self.segment.revision[0])
            and not (self._ran_out or self._table.has_unfreed)
            and not (bytes_per_s and (self._is_tight or self._streamed_s < 2 * MEASURING_S))
        )

    def _resize(self, bytes_per_s: float) -> None:
        live, retention = self.live, self.retention
        self._age_frozen()
        self._table.free_rested()
        if live and self._tidied_bytes:
            self._peak_bytes_per_s = max(self._peak_bytes_per_s, bytes_per_s)
            measured = self._streamed_s >= MEASURING_S
            min_chunks = max(MIN_POOL_CHUNKS if measured else FIRST_POOL_CHUNKS, len(live.records))
            self._pool_chunks = max(min_chunks, int(self._peak_bytes_per_s * POOL_S / CHUNK_BYTES))
            self._size_live(live, retention)
        self._make_room(self._pool_reserve_chunks if live else 0)
        # What is given back to a full system may never be had again.
        wanted_chunks = self.supply.spare_chunks if self._ran_out else 2 * self._pool_chunks
        is_needed = live or self._is_pool_prepared or self._ran_out
        keep_chunks = min(wanted_chunks, self._room_chunks) if is_needed else 0
        if not self._compactions:  # They have chunks on order.
            self.supply.give_back(self.supply.spare_chunks - max(keep_chunks, 0))

    def _size_live(self, live: Rings, retention: Retention) -> None:
        wanted = live.apply_retention(retention)
        wanted_chunks = math.ceil(wanted.sum()) + live.metadata_chunks + HEADER_BYTES // CHUNK_BYTES
        self.wanted_bytes = (wanted_chunks + self._pool_chunks) * CHUNK_BYTES
        allowance_bytes = (
            min(retention.allowance_bytes, self.used_bytes) if self._ran_out else retention.allowance_bytes
        )
        frozen_bytes = min(sum(rings.size_bytes for rings in self._frozen), allowance_bytes * FROZEN_SHARE)
        available = int(allowance_bytes - frozen_bytes - HEADER_BYTES) // CHUNK_BYTES - live.metadata_chunks
        available -= self._pool_reserve_chunks
        self._shortage = ""
        if wanted.sum() <= available:
            live.limit(None)
            return
        is_raw = live.generation.layout.shapes["raw"]
        allowed = share_out(wanted, live.records["floor_chunks"], is_raw, available)
        live.limit(allowed, times_too=False)
        if np.any(live.held_chunks[is_raw] >= np.where(allowed < wanted - 1, allowed, np.inf)[is_raw]):
            self._shortage = (
                f"the rings want {mebibytes(self.wanted_bytes)} for a window of {retention.window_s:g} s and"
                f" have {mebibytes(allowance_bytes)}, so older samples are kept as summaries only;"
                " raise --memory"
            )

    def _age_frozen(self) -> None:
        """Earlier generations age by what has been streamed since, so silence costs them nothing."""
        frozen = self._frozen
        for number, rings in enumerate(frozen):
            age_s = self._streamed_s - rings.frozen_at_s
            is_empty = self.live is not None and not rings.written_bytes
            if (
                is_empty
                or age_s > max(OVERVIEW_S, self.retention.keep_s)
                or len(frozen) - number > MAX_FROZEN
            ):
                self._table.remove(rings)
            elif age_s > self.retention.keep_s and rings.sheddable_chunks:
                rings.shed_raw(1.0)

    def _make_room(self, chunks: int) -> None:
        """Take from earlier generations, the oldest first: its raw samples, and then the rest of it.

        Their summaries stay while they are within FROZEN_SHARE, unless a new generation could not start.
        """

        def lacking_chunks() -> int:
            room_chunks = self._room_chunks + self._table.resting_chunks
            # When the system has no more to give, only what is in the pool counts, whatever is allowed.
            return chunks - min(room_chunks, self.supply.spare_chunks if self._ran_out else chunks)

        def remove_if_lacking(rings: Rings) -> None:
            is_allowed = self._room_chunks + self._table.resting_chunks >= chunks
            is_spared = is_allowed and time.monotonic() < rings.unread_until_s
            if lacking_chunks() > 0 and not is_spared:
                self._table.remove(rings)

        for rings in self._frozen:
            lacking = lacking_chunks()
            if lacking <= 0:
                return
            sheddable = rings.sheddable_chunks
            if sheddable:
                rings.shed_raw(min(lacking / sheddable, 1.0))
            summary_bytes = sum(
                each.size_bytes - each.sheddable_chunks * CHUNK_BYTES for each in self._frozen
            )
            if lacking >= sheddable and summary_bytes > self.retention.allowance_bytes * FROZEN_SHARE:
                remove_if_lacking(rings)
        for rings in () if self.live else self._frozen:
            remove_if_lacking(rings)


def _min_chunks(catalog: Catalog, layout: Layout) -> int:
    return int(layout.shapes["floor_chunks"].sum()) + metadata_chunks(catalog, layout)
