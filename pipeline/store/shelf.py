"""The writer's side of a segment's directory: generations are listed, and removed, only here."""

from __future__ import annotations

import time

import numpy as np

from pipeline.errors import PipelineError
from pipeline.native.memory import fence_from_python
from pipeline.store.catalog import Catalog
from pipeline.store.chunks import ChunkSupply
from pipeline.store.generation import Generation
from pipeline.store.kernels.rings import CHUNK_BYTES
from pipeline.store.layout import Layout
from pipeline.store.rings import Rings
from pipeline.store.segment import FIRST_DATA_CHUNK, Segment


class NoRoomError(PipelineError):
    """Shared memory cannot take another generation now."""


def metadata_chunks(catalog: Catalog, layout: Layout) -> int:
    return -(-(layout.catalog_offset + len(catalog.encoded)) // CHUNK_BYTES)


class GenerationTable:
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
        supply.take_stock()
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
