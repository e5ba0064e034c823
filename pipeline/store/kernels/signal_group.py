"""A signal group: signals of one clock and shape, which share their times, gaps and summary buckets.

Times here are *stream times*: the producer's nanoseconds plus one shift for each epoch, so that they rise
for ever. `store.clock_map` turns them into wall time.
"""

from __future__ import annotations

import numpy as np

from pipeline.native.jit import inlined, inner, inner_view
from pipeline.native.memory import array_at, as_bytes, items, record_at
from pipeline.native.records import Int64s, Record, Span
from pipeline.store.kernels.rings import Ring, copy_rows, first_row_above, row_address, word

BUCKET_SAMPLES = 256
"""The finest summary. Its 88 bytes then cost an int16 signal a third of a byte for each sample."""
FAN_OUT = 16
LEVEL_COUNT = 4
"""The coarsest bucket has 2^20 samples: ten minutes at 50 MS/s are 30,000 of them."""
LONG_GAP_SHARE = 1 / 4
"""A gap closes a bucket early if it is longer than this much of the time that such a bucket usually takes."""

# The order of a group's rings. The banks, which hold the values, come last.
BLOCKS, STAMPS, GAPS, FIRST_LEVEL = range(4)
FIRST_BANK = FIRST_LEVEL + LEVEL_COUNT

EVENLY_SPACED = -1

NO_GAP, PAUSE, LOSS, RESTART = range(4)
"""In rising gravity."""


class TimeBlock(Record):
    """The times of the samples from `first_index` up to the next block."""

    first_index: int
    first_ns: int
    step_ns: float
    first_stamp: int
    """The row in STAMPS of the first sample's time, or EVENLY_SPACED."""
    burst_samples: int
    """How many samples each stamp is for, `step_ns` apart; 0 if there are no stamps."""


class GapRow(Record):
    """A gap, between the stream times of the samples on its two sides."""

    index: int
    """Of the first sample after the gap."""
    before_ns: int
    after_ns: int
    cause: int
    lost_updates: int


class Bucket(Record):
    """The head of a summary row. A Cell for each of the group's signals follows it.

    Its samples may have short gaps among them, but never a restart or a long silence.
    """

    first_index: int
    count: int
    first_ns: int
    last_ns: int


class Cell(Record):
    """One signal's finite samples in a bucket. Extremes are keys, as in `store.kernels.cells`."""

    finite: int
    low_key: int
    high_key: int
    low_ns: int
    high_ns: int
    total: float
    total_of_squares: float


BUCKET_BYTES = Bucket.dtype.itemsize
CELL_BYTES = Cell.dtype.itemsize
FIRST_INDEX_OFFSET = 0
"""Of TimeBlock.first_index, GapRow.index and Bucket.first_index."""
BLOCK_TIME_OFFSET = 8
GAP_BEFORE_OFFSET, GAP_AFTER_OFFSET = 8, 16
BUCKET_FIRST_TIME_OFFSET, BUCKET_LAST_TIME_OFFSET = 16, 24


class Column(Record):
    """Where one signal's values are within each chunk of its bank."""

    ring: int
    type_index: int
    item_bytes: int
    offset_bytes: int
    stride_bytes: int


class SignalGroup(Record):
    """One process's view of a group: its rings, and where in them each signal's values are."""

    rings: Span[Ring]
    columns: Span[Column]
    scratch: Span[np.int64]
    """Room for one bucket of one signal's values."""


@inner
def sample_count(group: SignalGroup) -> int:
    return int(items(group.rings)[FIRST_BANK].end_row)


@inner
def block_at(group: SignalGroup, row: int) -> TimeBlock:
    return record_at(row_address(items(group.rings)[BLOCKS], row), TimeBlock)


@inner_view
def cells_after(bucket_address: int, group: SignalGroup) -> Int64s:
    return array_at(bucket_address + BUCKET_BYTES, len(items(group.columns)), Cell)


@inner
def _time_in_burst(group: SignalGroup, block: TimeBlock, index: int) -> int:
    stamps = items(group.rings)[STAMPS]
    burst, place = divmod(index - block.first_index, max(block.burst_samples, 1))
    if block.first_stamp + burst < stamps.first_row:  # A search may ask for one that has expired.
        return block.first_ns
    return word(stamps, block.first_stamp + burst, 0) + int(place * block.step_ns + 0.5)


@inlined
def time_in_block(group: SignalGroup, block: TimeBlock, index: int) -> int:
    if block.first_stamp == EVENLY_SPACED:
        return block.first_ns + int((index - block.first_index) * block.step_ns + 0.5)
    if block.burst_samples != 1:
        return _time_in_burst(group, block, index)
    return word(items(group.rings)[STAMPS], block.first_stamp + index - block.first_index, 0)


@inner
def block_row_of(group: SignalGroup, index: int) -> int:
    return first_row_above(items(group.rings)[BLOCKS], FIRST_INDEX_OFFSET, index) - 1


@inner
def time_of(group: SignalGroup, index: int) -> int:
    return time_in_block(group, block_at(group, block_row_of(group, index)), index)


@inner
def block_end(group: SignalGroup, row: int) -> int:
    if row + 1 < items(group.rings)[BLOCKS].end_row:
        return block_at(group, row + 1).first_index
    return sample_count(group)


@inner
def fill_times(group: SignalGroup, first_index: int, out: Int64s) -> None:
    row, done = block_row_of(group, first_index), 0
    while done < len(out):
        # At least one, so that a lapped reader, who may see anything, still comes to an end.
        part = out[done : done + max(block_end(group, row) - first_index - done, 1)]
        block = block_at(group, row)
        skipped = first_index + done - block.first_index
        if block.first_stamp == EVENLY_SPACED:
            first_ns, step_ns = block.first_ns, block.step_ns
            for k in range(len(part)):
                part[k] = first_ns + int((skipped + k) * step_ns + 0.5)
        elif block.burst_samples != 1:
            for k in range(len(part)):
                part[k] = _time_in_burst(group, block, first_index + done + k)
        else:
            copy_rows(items(group.rings)[STAMPS], block.first_stamp + skipped, as_bytes(part))
        done += len(part)
        row += 1
