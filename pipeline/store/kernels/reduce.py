"""Reduce a range of a signal group to columns of time, from the coarsest summaries that fit each one.

A bucket goes whole into the column where it starts, if it ends there too or is no longer than half a
column. Only the range's two ends, and columns shorter than two buckets, need raw samples.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.jit import inlined, inner, kernel
from pipeline.native.memory import CACHE_LINE_BYTES, items, prefetch, record_at
from pipeline.native.records import Int64s, Record, Span
from pipeline.store.kernels.cells import merge, summarise
from pipeline.store.kernels.rings import first_row_above, row_address
from pipeline.store.kernels.search import raw_start
from pipeline.store.kernels.signal_group import (
    BUCKET_SAMPLES,
    FAN_OUT,
    FIRST_INDEX_OFFSET,
    FIRST_LEVEL,
    LEVEL_COUNT,
    Bucket,
    Cell,
    SignalGroup,
    cells_after,
    fill_times,
)

NO_BUCKET = 0
PREFETCHED_ROWS = 48
"""Summaries are seldom in the cache, and the processor itself looks no further than a page."""


class Reduction(Record):
    """One call of `reduce_to_columns`."""

    # The question
    signals: Span[np.int64]
    index: int
    """The next sample to reduce."""
    end_index: int
    width_ns: int
    """Columns start at multiples of this, so they do not shimmer as a view scrolls."""
    # The answer
    heads: Span[Bucket]
    cells: Span[Cell]
    """For each column in turn, one for each signal."""
    count: int
    coarse_ns: int
    """The longest bucket that had to be used although it did not fit."""
    # Work space
    raw_first: int
    column_end_ns: int
    level_rows: Span[np.int64]
    times: Span[np.int64]
    cell: Cell


@inlined
def _enter_column(job: Reduction, first_ns: int, last_ns: int, count: int) -> int:
    """Count samples into the column where they start, and return the place of its first cell."""
    heads = items(job.heads)
    if job.count == 0 or (first_ns >= job.column_end_ns and job.count < len(heads)):
        job.column_end_ns = (first_ns // job.width_ns + 1) * job.width_ns
        heads[job.count].first_index, heads[job.count].first_ns = job.index, first_ns
        job.count += 1
    heads[job.count - 1].last_ns = last_ns
    heads[job.count - 1].count += count
    job.index += max(count, 1)
    return (job.count - 1) * len(items(job.signals))


@inner
def _next_bucket(group: SignalGroup, job: Reduction, level: int) -> int:
    """The address of this level's first bucket that starts at or after the next sample."""
    ring, rows = items(group.rings)[FIRST_LEVEL + level], items(job.level_rows)
    for _ in range(2):
        if not ring.first_row <= rows[level] < ring.end_row:
            break
        address = row_address(ring, rows[level])
        if record_at(address, Bucket).first_index >= job.index:
            return address
        rows[level] += 1
    if rows[level] < ring.end_row:
        rows[level] = first_row_above(ring, FIRST_INDEX_OFFSET, job.index - 1)
    return row_address(ring, rows[level]) if rows[level] < ring.end_row else NO_BUCKET


@inlined
def _fits(job: Reduction, bucket: Bucket) -> bool:
    if bucket.first_index != job.index or bucket.first_index + bucket.count > job.end_index:
        return False
    span_ns = bucket.last_ns - bucket.first_ns
    return span_ns <= job.width_ns // 2 or (
        span_ns < job.width_ns and bucket.first_ns // job.width_ns == bucket.last_ns // job.width_ns
    )


@inlined
def _take_bucket(group: SignalGroup, job: Reduction, address: int) -> None:
    bucket, signals = record_at(address, Bucket), items(job.signals)
    at = _enter_column(job, bucket.first_ns, bucket.last_ns, bucket.count)
    for k in range(len(signals)):
        merge(items(job.cells)[at + k], cells_after(address, group)[signals[k]])


@inner
def _take_fitting_buckets(group: SignalGroup, job: Reduction) -> bool:
    """Take buckets of the coarsest level that fits, up to where a coarser one may start."""
    start, coarser_samples = job.index, BUCKET_SAMPLES * FAN_OUT**LEVEL_COUNT
    for level in range(LEVEL_COUNT - 1, -1, -1):
        ring, rows = items(group.rings)[FIRST_LEVEL + level], items(job.level_rows)
        address = _next_bucket(group, job, level)
        while address != NO_BUCKET and _fits(job, record_at(address, Bucket)):
            prefetch(address + PREFETCHED_ROWS * ring.row_bytes, 2 * CACHE_LINE_BYTES)
            _take_bucket(group, job, address)
            rows[level] += 1
            if rows[level] == ring.end_row or job.index & (coarser_samples - 1) == 0:
                break
            address = row_address(ring, rows[level])
        if job.index > start:
            return True
        coarser_samples //= FAN_OUT
    return False


@inner
def _take_raw(group: SignalGroup, job: Reduction) -> None:
    """Take the samples up to the next bucket edge."""
    end = min((job.index | (BUCKET_SAMPLES - 1)) + 1, job.end_index)
    times, signals, cell = items(job.times)[: end - job.index], items(job.signals), job.cell
    fill_times(group, job.index, times)
    while len(times):
        count, index = len(times), job.index
        column_end_ns = (times[0] // job.width_ns + 1) * job.width_ns
        if times[-1] >= column_end_ns:
            count = 1
            while count < len(times) and times[count] < column_end_ns:
                count += 1
        at = _enter_column(job, times[0], times[count - 1], count)
        for k in range(len(signals)):
            summarise(group, items(group.columns)[signals[k]], index, count, cell)
            cell.low_ns, cell.high_ns = (
                times[min(cell.low_ns, count - 1)],
                times[min(cell.high_ns, count - 1)],
            )
            merge(items(job.cells)[at + k], cell)
        times = times[count:]


@inner
def _take_best_left(group: SignalGroup, job: Reduction) -> None:
    """Where raw samples have expired, take the finest bucket there is, or move on to the next data."""
    resume = job.raw_first
    for level in range(LEVEL_COUNT):
        address = _next_bucket(group, job, level)
        if address != NO_BUCKET:
            bucket = record_at(address, Bucket)
            if bucket.first_index == job.index:
                job.coarse_ns = max(job.coarse_ns, bucket.last_ns - bucket.first_ns)
                _take_bucket(group, job, address)
                return
            resume = min(resume, bucket.first_index)
    job.index = max(resume, job.index + 1)


@kernel
def reduce_to_columns(group: SignalGroup, job: Reduction) -> tuple[int, int]:
    """Returns the job's `count` and `coarse_ns`. Its heads and cells must start as zeros."""
    job.raw_first = raw_start(group)
    items(job.level_rows)[:] = -1
    while 0 <= job.index < job.end_index:
        if _take_fitting_buckets(group, job):
            continue
        if job.index >= job.raw_first:
            _take_raw(group, job)
        else:
            _take_best_left(group, job)
    return job.count, job.coarse_ns


@kernel
def list_extremes(cells: NDArray[Any], first_ns: int, last_ns: int, found: Int64s, ends: Int64s) -> None:
    """From Cells by column and signal, put the times and keys within a range into the two rows of `found`.

    Each signal's are in time order, and end where `ends` says.
    """
    count = 0
    for signal in range(len(ends)):
        for column in range(len(cells)):
            cell = cells[column, signal]
            is_low_first = cell.low_ns <= cell.high_ns
            for turn in range(0 if cell.finite == 0 else 1 if cell.low_ns == cell.high_ns else 2):
                is_low = is_low_first == (turn == 0)
                found[0, count] = cell.low_ns if is_low else cell.high_ns
                found[1, count] = cell.low_key if is_low else cell.high_key
                count += first_ns <= found[0, count] <= last_ns
        ends[signal] = count
