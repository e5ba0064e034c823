"""A generation: the rings of one CONFIG, under one writer.

A new CONFIG or a new writer starts another, and the old ones are only ever trimmed. So a successor needs
nothing from a killed writer but its last commit.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.memory import fence_from_python
from pipeline.native.records import new, point, zeros
from pipeline.store.catalog import Catalog
from pipeline.store.kernels.rings import CHUNK_BYTES, NOTHING_READ, Commits, Ring
from pipeline.store.layout import Layout
from pipeline.store.segment import Segment


class Generation:
    """One process's way into a generation's metadata."""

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
        for field in ("row_bytes", "chunk_rows", "least_chunks"):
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

    def table(self, number: int) -> NDArray[Any]:
        size_bytes = 4 * self.layout.shapes["table_chunks"][number]
        return self.metadata[self.layout.table_offsets[number] :][:size_bytes].view(np.uint32)

    def table_places(self, number: int, first_row: int, end_row: int) -> NDArray[np.int64]:
        """Where a ring's table lists the chunks of some rows."""
        _, chunk_rows, table_chunks, *_ = self.layout.shapes[number].item()
        end = -(-end_row // chunk_rows) if first_row < end_row else 0
        return np.asarray(np.arange(first_row // chunk_rows, end) % table_chunks, np.int64)
