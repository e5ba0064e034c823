"""Write an update's samples into a signal group, keeping its times, gaps and summaries."""

from __future__ import annotations

import numpy as np

from pipeline.native.jit import inlined, inner, kernel
from pipeline.native.memory import address_of, array_at, as_bytes, copy_bytes, items, prefetch, record_at
from pipeline.native.records import Bytes, Int64s, Record, Span
from pipeline.store.kernels.cells import merge, summarise, summarise_bucket
from pipeline.store.kernels.gaps import Packing, append_gap
from pipeline.store.kernels.rings import append_row, append_rows, near_chunk, reserve
from pipeline.store.kernels.signal_group import (
    BLOCKS,
    BUCKET_BYTES,
    BUCKET_SAMPLES,
    CELL_BYTES,
    EVENLY_SPACED,
    FAN_OUT,
    FIRST_BANK,
    FIRST_LEVEL,
    LEVEL_COUNT,
    LONG_GAP_SHARE,
    NO_GAP,
    RESTART,
    STAMPS,
    Bucket,
    Column,
    GapRow,
    SignalGroup,
    TimeBlock,
    cells_after,
    sample_count,
    time_in_block,
    time_of,
)

PREFETCHED_ROWS = 4
MAX_PREFETCHED_BYTES = 2048
"""A ring is far larger than the caches, so each write would otherwise wait for memory."""
_MIN_ROW_BYTES = BUCKET_BYTES + CELL_BYTES
EVEN_STREAK_SAMPLES = 16
"""So many equal steps are worth a block of their own: it costs five stamps, and so does leaving it."""
SHORT_RUN_BURSTS = 4
"""Where gaps come this often, a stamp for each burst is smaller than a block for each run."""
MAX_STREAMED_GAP_NS = 10**9


class Copy(Record):
    """Bytes of each cycle that go to one place in a bank: a signal, or adjacent scalars."""

    ring: int
    cycle_offset_bytes: int
    offset_bytes: int
    stride_bytes: int
    width_bytes: int


class GroupWriter(Record):
    """All that the writer remembers of one signal group between two updates."""

    group: SignalGroup
    copies: Span[Copy]
    step_samples: int
    """The most that are written between two looks at the summaries.

    It is a power of two that divides every bank's chunk, and fits well within a chunk of stamps.
    """
    open_buckets: Span[np.uint8]
    """The unfinished summary row of each level."""
    folded_rows: Span[np.int64]
    """How many finer rows each of those stands for."""
    summarised: int
    """The index of the first sample that is in no summary yet."""
    block: TimeBlock
    """A copy of the newest one."""
    last_ns: int
    last_step_ns: int
    streak: int
    """How many stamps in a row have been `last_step_ns` apart."""
    gap_cause: int
    """Of the gap before the next sample, if there is one."""
    gap_lost_updates: int
    gap_opens_epoch: int
    """Wall time may then leap there, however short the gap is in stream time."""
    idle_ns: int
    """The time before the first sample, and in long gaps: `last_ns` less this has been streamed."""
    gap: GapRow
    """The newest one, or the start."""
    run_samples: int
    """Between that gap and the one before."""
    pace_ns: float
    """The time for each sample, with the gaps that are usual. It rises slowly, and falls at once."""
    packing: Packing


class Samples(Record):
    """A run of an update's samples, for `append` to write."""

    data_address: int
    data_bytes: int
    cycles: int
    """In the data, each signal has this many cycles' values before the next begins."""
    first: int
    count: int
    first_ns: int
    step_ns: float
    tolerance_ns: int
    """An even run that starts this near to where the last would go on is its continuation."""
    stamps_address: int
    """Of a time for each sample of the update, or 0 for an even run."""
    cycles_address: int
    """Of an address for each cycle, if their data lie apart, each as an update of one cycle. Or else 0."""
    cycle_samples: int


@inner
def _open_bucket_address(writer: GroupWriter, level: int) -> int:
    row_bytes = items(writer.group.rings)[FIRST_LEVEL].row_bytes
    return int(address_of(items(writer.open_buckets)) + level * row_bytes)


@inlined
def _fold(writer: GroupWriter, level: int, finer_address: int) -> None:
    address = _open_bucket_address(writer, level)
    bucket, finer = record_at(address, Bucket), record_at(finer_address, Bucket)
    cells, finer_cells = cells_after(address, writer.group), cells_after(finer_address, writer.group)
    if bucket.count == 0:
        bucket.first_index, bucket.first_ns = finer.first_index, finer.first_ns
        for cell in cells:
            cell.finite = 0
    bucket.count += finer.count
    items(writer.folded_rows)[level] += 1
    bucket.last_ns = finer.last_ns
    for column in range(len(cells)):
        merge(cells[column], finer_cells[column])


@inlined
def _prefetch_bucket(group: SignalGroup, column: Column, index: int) -> None:
    ring = items(group.rings)[column.ring]
    address = ring.near_address + column.offset_bytes + (index - ring.near_row) * column.stride_bytes
    prefetch(address, BUCKET_SAMPLES * column.item_bytes)


@inlined
def _close_finest(writer: GroupWriter, count: int, step_samples: int) -> None:
    """After a long step, this fetches memory for the next: a bucket at a time, while there is work to do."""
    group, first, columns = writer.group, writer.summarised, items(writer.group.columns)
    address = append_row(items(group.rings)[FIRST_LEVEL])
    prefetch(address + PREFETCHED_ROWS * _MIN_ROW_BYTES, _MIN_ROW_BYTES)
    bucket, cells = record_at(address, Bucket), cells_after(address, group)
    bucket.first_index, bucket.count = first, count
    bucket.first_ns, bucket.last_ns = _time_of(writer, first), _time_of(writer, first + count - 1)
    for number in range(len(columns)):
        cell = cells[number]
        if count == BUCKET_SAMPLES:
            summarise_bucket(group, columns[number], first, cell)
        else:
            summarise(group, columns[number], first, count, cell)
        if step_samples >= BUCKET_SAMPLES:
            _prefetch_bucket(group, columns[number], first + count + step_samples)
        if cell.finite:
            cell.low_ns = _time_of(writer, first + cell.low_ns)
            cell.high_ns = _time_of(writer, first + cell.high_ns)
    writer.summarised = first + count
    _fold(writer, 1, address)


@inner
def _close_buckets(writer: GroupWriter, end: int, cut_levels: int, step_samples: int) -> None:
    """Close each bucket that ends by `end`, as do those of the finest `cut_levels`."""
    if not cut_levels:
        end -= end % BUCKET_SAMPLES
    while writer.summarised < end:
        count = min(BUCKET_SAMPLES - writer.summarised % BUCKET_SAMPLES, end - writer.summarised)
        _close_finest(writer, count, step_samples)
        if writer.summarised % (BUCKET_SAMPLES * FAN_OUT) == 0 or items(writer.folded_rows)[1] == FAN_OUT:
            _close_coarser(writer, 0)
    if cut_levels:
        _close_coarser(writer, cut_levels)


@inner
def _close_coarser(writer: GroupWriter, cut_levels: int) -> None:
    """Each level that has an edge here, or is cut, or spans as many finer rows as their ring must keep."""
    group, end, folded_rows = writer.group, writer.summarised, items(writer.folded_rows)
    edge_samples = BUCKET_SAMPLES
    for level in range(1, LEVEL_COUNT):
        edge_samples *= FAN_OUT
        if end & (edge_samples - 1) and level >= cut_levels and folded_rows[level] < FAN_OUT:
            break
        address = _open_bucket_address(writer, level)
        if record_at(address, Bucket).count:
            ring = items(group.rings)[FIRST_LEVEL + level]
            append_rows(ring, array_at(address, ring.row_bytes, np.uint8))
            if level + 1 < LEVEL_COUNT:
                _fold(writer, level + 1, address)
            record_at(address, Bucket).count = folded_rows[level] = 0


@inlined
def _time_of(writer: GroupWriter, index: int) -> int:
    if index >= writer.block.first_index:
        return time_in_block(writer.group, writer.block, index)
    return time_of(writer.group, index)


@inner
def _open_block(writer: GroupWriter, first_ns: int, step_ns: float, burst_samples: int) -> None:
    first_stamp = items(writer.group.rings)[STAMPS].end_row if burst_samples else EVENLY_SPACED
    stored = record_at(append_row(items(writer.group.rings)[BLOCKS]), TimeBlock)
    stored.first_index = writer.block.first_index = sample_count(writer.group)
    stored.first_ns = writer.block.first_ns = first_ns
    stored.step_ns = writer.block.step_ns = step_ns
    stored.first_stamp = writer.block.first_stamp = first_stamp
    stored.burst_samples = writer.block.burst_samples = burst_samples


@inner
def continues_block(writer: GroupWriter, first_ns: int, step_ns: float, tolerance_ns: int) -> bool:
    block = writer.block
    if block.first_stamp != EVENLY_SPACED or block.step_ns != step_ns:
        return False
    return abs(time_in_block(writer.group, block, sample_count(writer.group)) - first_ns) <= tolerance_ns


@inlined
def _append_stamps(writer: GroupWriter, stamps: Int64s) -> None:
    count = len(stamps)
    step_ns = stamps[-1] - (stamps[-2] if count > 1 else writer.last_ns)
    unevenness = stamps[1] - stamps[0] - step_ns if count > 1 else 0
    if not unevenness:  # Jitter nearly always shows in the first step.
        for k in range(count - 1):
            unevenness |= stamps[k + 1] - stamps[k] - step_ns
    goes_on = stamps[0] - writer.last_ns == step_ns == writer.last_step_ns
    writer.streak = 0 if unevenness else count + (writer.streak if goes_on else 0)
    writer.last_step_ns = step_ns
    if unevenness == 0 and continues_block(writer, stamps[0], float(step_ns), 0):
        return
    if writer.streak >= EVEN_STREAK_SAMPLES:
        _open_block(writer, stamps[0], float(step_ns), 0)
        return
    ring = items(writer.group.rings)[STAMPS]
    if writer.block.burst_samples != 1:
        _open_block(writer, stamps[0], 0.0, 1)
    append_rows(ring, as_bytes(stamps))
    next_address = ring.near_address + (ring.end_row - ring.near_row) * ring.row_bytes
    prefetch(next_address, min(count * ring.row_bytes, MAX_PREFETCHED_BYTES))


@inlined
def _copy_cycles(chunk: Bytes, at: int, copy: Copy, samples: Samples, first: int, count: int) -> None:
    cycle_samples, width_bytes, stride_bytes = samples.cycle_samples, copy.width_bytes, copy.stride_bytes
    addresses, offset_bytes = (
        array_at(samples.cycles_address, samples.cycles, np.int64),
        copy.cycle_offset_bytes,
    )
    cycle, skipped = divmod(first, cycle_samples)
    while count:
        data, taken = (
            array_at(addresses[cycle], samples.data_bytes, np.uint8),
            min(count, cycle_samples - skipped),
        )
        if taken * width_bytes == 8:  # As a time signal is. A constant size compiles to a move.
            copy_bytes(chunk, at, data, offset_bytes + skipped * width_bytes, 8)
        else:
            copy_bytes(chunk, at, data, offset_bytes + skipped * width_bytes, taken * width_bytes)
        at, count, cycle, skipped = at + taken * stride_bytes, count - taken, cycle + 1, 0


@inlined
def _append_values(writer: GroupWriter, samples: Samples, first: int, count: int) -> None:
    rings, data = items(writer.group.rings), array_at(samples.data_address, samples.data_bytes, np.uint8)
    bank, place = -1, 0
    for copy in items(writer.copies):
        if copy.ring != bank:
            bank = copy.ring
            place = reserve(rings[bank])
            rings[bank].end_row += count
        at, size_bytes = copy.offset_bytes + place * copy.stride_bytes, count * copy.width_bytes
        if samples.cycles_address:
            _copy_cycles(near_chunk(rings[bank]), at, copy, samples, first, count)
        else:
            from_at = samples.cycles * copy.cycle_offset_bytes + first * copy.width_bytes
            copy_bytes(near_chunk(rings[bank]), at, data, from_at, size_bytes)
        if count < BUCKET_SAMPLES:  # Or else `_close_finest` does it.
            next_address = rings[bank].near_address + at + count * copy.stride_bytes
            prefetch(next_address, min(size_bytes, MAX_PREFETCHED_BYTES))


@inner
def _time_even_run(writer: GroupWriter, samples: Samples) -> None:
    """One that does not go on with the newest block."""
    block, count, index = writer.block, samples.count, sample_count(writer.group)
    short_samples = SHORT_RUN_BURSTS * count
    are_runs_short = 0 < writer.run_samples <= short_samples and index - writer.gap.index < 2 * short_samples
    if not are_runs_short or count >= BUCKET_SAMPLES or block.step_ns != samples.step_ns:
        _open_block(writer, samples.first_ns, samples.step_ns, 0)
        return
    if block.burst_samples != count:
        _open_block(writer, samples.first_ns, samples.step_ns, count)
    array_at(append_row(items(writer.group.rings)[STAMPS]), 1, np.int64)[0] = samples.first_ns


@inner
def _levels_cut_by(writer: GroupWriter, gap_ns: int) -> int:
    """A row of each level for each gap would take far more room than an overrunning loop's samples do."""
    levels, long_ns = 0, writer.pace_ns * BUCKET_SAMPLES * LONG_GAP_SHARE
    while levels < LEVEL_COUNT and gap_ns >= long_ns:
        levels, long_ns = levels + 1, long_ns * FAN_OUT
    return levels


@inner
def _record_gap(writer: GroupWriter, after_ns: int) -> None:
    gap, index, gap_ns = writer.gap, sample_count(writer.group), after_ns - writer.last_ns
    opens_epoch = writer.gap_cause == RESTART or writer.gap_opens_epoch != 0
    writer.run_samples = index - gap.index
    if writer.run_samples:
        writer.pace_ns = min((after_ns - gap.after_ns) / writer.run_samples, 2 * writer.pace_ns + 1)
    cut_levels = LEVEL_COUNT if opens_epoch else _levels_cut_by(writer, gap_ns)
    _close_buckets(writer, index, cut_levels, 0)
    if cut_levels or gap_ns > MAX_STREAMED_GAP_NS:
        writer.idle_ns += gap_ns
    gap.index, gap.before_ns, gap.after_ns = index, writer.last_ns, after_ns
    gap.cause, gap.lost_updates = writer.gap_cause, writer.gap_lost_updates
    if index > 0:
        append_gap(writer.group, writer.packing, gap, opens_epoch)  # The ingest may amend an epoch's gap.
    writer.gap_cause, writer.gap_lost_updates, writer.gap_opens_epoch = NO_GAP, 0, 0


@inlined
def append(writer: GroupWriter, samples: Samples) -> None:
    """The samples' times must rise, from after `writer.last_ns`. Readers see them at the next commit."""
    first, end = samples.first, samples.first + samples.count
    stamps = array_at(samples.stamps_address, end, np.int64)
    index = items(writer.group.rings)[FIRST_BANK].end_row
    if writer.gap_cause != NO_GAP:
        _record_gap(writer, stamps[first] if samples.stamps_address else samples.first_ns)
    if not samples.stamps_address and not continues_block(
        writer, samples.first_ns, samples.step_ns, samples.tolerance_ns
    ):
        _time_even_run(writer, samples)
    # Step by step, so that even an update larger than the ring is summarised before it is overwritten.
    while first < end:
        count = min(end - first, writer.step_samples - (index & (writer.step_samples - 1)))
        if samples.stamps_address:
            _append_stamps(writer, stamps[first : first + count])
        _append_values(writer, samples, first, count)
        first += count
        index += count
        writer.last_ns = time_in_block(writer.group, writer.block, index - 1)
        if (writer.summarised | (BUCKET_SAMPLES - 1)) < index:
            _close_buckets(writer, index, 0, count)


@kernel
def write_samples(writer: GroupWriter, samples: Samples) -> None:
    append(writer, samples)
