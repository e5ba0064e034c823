"""Find samples by time, and copy them out."""

from __future__ import annotations

from pipeline.native.jit import inner, kernel
from pipeline.native.memory import items, record_at
from pipeline.native.records import Bytes, Int64s
from pipeline.store.kernels.cells import gather
from pipeline.store.kernels.rings import first_row_above, row_address, word
from pipeline.store.kernels.signal_group import (
    BLOCK_TIME_OFFSET,
    BLOCKS,
    BUCKET_FIRST_TIME_OFFSET,
    BUCKET_LAST_TIME_OFFSET,
    EVENLY_SPACED,
    FIRST_BANK,
    FIRST_LEVEL,
    STAMPS,
    Bucket,
    SignalGroup,
    block_at,
    block_end,
    fill_times,
    sample_count,
    time_in_block,
    time_of,
)


@inner
def index_after(group: SignalGroup, time_ns: int) -> int:
    """The first sample later than `time_ns`, which must be no earlier than the oldest time held."""
    blocks, stamps = items(group.rings)[BLOCKS], items(group.rings)[STAMPS]
    row = max(first_row_above(blocks, BLOCK_TIME_OFFSET, time_ns) - 1, blocks.first_row)
    high = block_end(group, row)
    block = block_at(group, row)
    low = block.first_index
    if block.first_stamp != EVENLY_SPACED:
        low += max(stamps.first_row - block.first_stamp, 0)
    while 0 <= low < high:
        middle = low + (high - low) // 2
        if time_in_block(group, block, middle) > time_ns:
            high = middle
        else:
            low = middle + 1
    return min(high, sample_count(group))


@inner
def raw_start(group: SignalGroup) -> int:
    """The oldest sample whose time and values are all still held."""
    rings, end = items(group.rings), sample_count(group)
    blocks, stamps = rings[BLOCKS], rings[STAMPS]
    if blocks.first_row == blocks.end_row:
        return end
    start = block_at(group, blocks.first_row).first_index
    for bank in range(FIRST_BANK, len(rings)):
        start = max(start, rings[bank].first_row)
    if stamps.first_row == stamps.end_row > 0:
        newest = block_at(group, blocks.end_row - 1)
        start = max(start, newest.first_index if newest.first_stamp == EVENLY_SPACED else end)
    elif stamps.first_row > 0:
        oldest_stamp_ns = word(stamps, stamps.first_row, 0)
        if oldest_stamp_ns >= block_at(group, blocks.first_row).first_ns:
            start = max(start, index_after(group, oldest_stamp_ns - 1))
    return min(start, end)


@inner
def _start_of(group: SignalGroup, raw_first: int, time_ns: int) -> tuple[int, int]:
    """The first sample, or else the first bucket, that reaches `time_ns`: its index and time."""
    index, first_ns = sample_count(group), time_ns
    if raw_first < index:
        index, first_ns = raw_first, time_of(group, raw_first)
        if first_ns < time_ns:
            index = max(index_after(group, time_ns - 1), raw_first)
            return index, time_of(group, index) if index < sample_count(group) else time_ns
        if first_ns == time_ns:
            return index, first_ns
    for level in range(FIRST_LEVEL, FIRST_BANK):
        ring = items(group.rings)[level]
        row = first_row_above(ring, BUCKET_LAST_TIME_OFFSET, time_ns - 1)
        if row < ring.end_row:
            bucket = record_at(row_address(ring, row), Bucket)
            if bucket.first_index < index:
                index, first_ns = bucket.first_index, bucket.first_ns
            if row > ring.first_row or bucket.first_ns <= time_ns:
                break
    return index, max(first_ns, time_ns)


@inner
def _end_of(group: SignalGroup, raw_first: int, time_ns: int) -> tuple[int, int]:
    """The index after, and the time of, the last sample or else bucket that begins by `time_ns`."""
    if raw_first < sample_count(group) and time_of(group, raw_first) <= time_ns:
        end = max(index_after(group, time_ns), raw_first + 1)
        return end, time_of(group, end - 1)
    for level in range(FIRST_LEVEL, FIRST_BANK):
        ring = items(group.rings)[level]
        row = first_row_above(ring, BUCKET_FIRST_TIME_OFFSET, time_ns) - 1
        if row >= ring.first_row:
            bucket = record_at(row_address(ring, row), Bucket)
            return min(bucket.first_index + bucket.count, sample_count(group)), min(bucket.last_ns, time_ns)
    return 0, time_ns


@kernel
def locate(group: SignalGroup, start_ns: int, stop_ns: int) -> tuple[int, int, int, int, int]:
    """The first and end index in a range, the first and last time there, and where raw samples start."""
    raw_first = raw_start(group)
    first, first_ns = _start_of(group, raw_first, start_ns)
    end, last_ns = _end_of(group, raw_first, stop_ns)
    if raw_first < end and time_of(group, raw_first) > stop_ns:
        raw_first = end
    return max(first, 0), end, first_ns, last_ns, raw_first


@kernel
def find_row_above(group: SignalGroup, ring: int, field_offset: int, key: int) -> int:
    return first_row_above(items(group.rings)[ring], field_offset, key)


@kernel
def read_times(group: SignalGroup, first_index: int, out: Int64s) -> None:
    fill_times(group, first_index, out)


@kernel
def read_values(
    group: SignalGroup, columns: Int64s, first_index: int, count: int, pitch_bytes: int, out: Bytes
) -> None:
    """Put the values of each of `columns` into `out`, `pitch_bytes` apart."""
    for k in range(len(columns)):
        column = items(group.columns)[columns[k]]
        gather(group, column, first_index, out[k * pitch_bytes :][: count * column.item_bytes])


@kernel
def oldest_raw(group: SignalGroup) -> int:
    return raw_start(group)
