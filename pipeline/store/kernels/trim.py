"""Give back the chunks that hold nothing still wanted."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from pipeline.native.jit import inner, kernel
from pipeline.native.memory import items
from pipeline.native.records import Int64s
from pipeline.store.kernels.rings import Ring, drop_oldest_chunk, word
from pipeline.store.kernels.search import index_after, raw_start
from pipeline.store.kernels.signal_group import (
    BLOCKS,
    BUCKET_LAST_TIME_OFFSET,
    FIRST_BANK,
    FIRST_INDEX_OFFSET,
    FIRST_LEVEL,
    GAPS,
    LEVEL_COUNT,
    STAMPS,
    SignalGroup,
    sample_count,
    time_of,
)


@inner
def _holds_more_than(ring: Ring, chunks: int) -> bool:
    return ring.end_row - ring.first_row > chunks * ring.chunk_rows


@inner
def _can_spare_oldest(ring: Ring, field_offset: int, key: int) -> bool:
    """Whether even the second chunk starts by `key`."""
    if not _holds_more_than(ring, ring.floor_chunks):
        return False
    return word(ring, ring.first_row + ring.chunk_rows, field_offset) <= key


@inner
def _trim_raw(group: SignalGroup, keep_samples: int, keep_from_ns: int) -> int:
    rings, first = items(group.rings), raw_start(group)
    if first < sample_count(group) and time_of(group, first) < keep_from_ns:
        wanted = min(index_after(group, keep_from_ns), sample_count(group) - max(keep_samples, 1))
        first = max(first, wanted)
    if first < sample_count(group):
        first_ns = time_of(group, first)
        while _can_spare_oldest(rings[STAMPS], 0, first_ns):
            drop_oldest_chunk(rings[STAMPS])
    while _can_spare_oldest(rings[BLOCKS], FIRST_INDEX_OFFSET, first):
        drop_oldest_chunk(rings[BLOCKS])
    for bank in rings[FIRST_BANK:]:
        while _holds_more_than(bank, bank.floor_chunks) and bank.first_row + bank.chunk_rows <= first:
            drop_oldest_chunk(bank)
    return first


@kernel
def trim_group(group: SignalGroup, keep_samples: Int64s, keep_from_ns: int) -> None:
    """Keep all from `keep_from_ns` on, and `keep_samples` too: raw, then for each level of summary."""
    rings = items(group.rings)
    raw_first = oldest = _trim_raw(group, keep_samples[0], keep_from_ns)
    for level in range(LEVEL_COUNT):
        buckets = rings[FIRST_LEVEL + level]
        first = min(sample_count(group) - keep_samples[1 + level], raw_first)
        while _can_spare_oldest(buckets, FIRST_INDEX_OFFSET, first) and _can_spare_oldest(
            buckets, BUCKET_LAST_TIME_OFFSET, keep_from_ns
        ):
            drop_oldest_chunk(buckets)
        if buckets.first_row < buckets.end_row:
            oldest = min(oldest, word(buckets, buckets.first_row, FIRST_INDEX_OFFSET))
    while _can_spare_oldest(rings[GAPS], FIRST_INDEX_OFFSET, oldest):
        drop_oldest_chunk(rings[GAPS])


@kernel
def trim_to_allowance(every: NDArray[Any]) -> None:
    """Cut each of an array of Ring down to its allowed chunks, whatever they hold."""
    for ring in every:
        while ring.first_row < ring.end_row and _holds_more_than(ring, ring.allowed_chunks):
            drop_oldest_chunk(ring)
