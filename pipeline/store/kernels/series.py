"""A series: an endless run of equal rows, of which a ring of chunks holds the newest.

Values, times, gaps, summaries and clock knots are all series. Row numbers never wrap, so a cursor
stays valid however the ring grows or shrinks.

The writer moves a series' tail *before* it reuses a chunk, and publishes all heads together *after*
it has written. A reader takes the heads, reads, and then checks that no tail has passed a chunk it used.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.jit import inlined, inner, inner_view, kernel
from pipeline.native.memory import array_at, copy_bytes, fence, items, record_at
from pipeline.native.records import Bytes, Record, Span

CHUNK_BYTES = 64 * 1024
"""Small, since each series needs two; large enough that changing chunk costs nothing measurable."""
COMMIT_COPIES = 4
"""Commit records are used in turn, so a reader may be this many less two commits late and still be right."""
NOTHING_READ = 2**62


class Pool(Record):
    """The writer's chunks that are backed by memory and belong to no series."""

    stack: Span[np.int32]
    count: int
    promised: int
    """How many of them are owed to series that could not go on without."""
    users: Span[np.uint8]
    """For each chunk, how many rings and holds list it."""


class Series(Record):
    """One process's view of a series. Only `table` points into shared memory."""

    number: int
    row_bytes: int
    chunk_rows: int
    table: Span[np.uint32]
    """Chunk ids, by chunk number modulo its length, which is a power of two."""
    memory_address: int
    memory_chunks: int
    first_row: int
    end_row: int
    near_row: int
    """The first row of the chunk used last, and its address: most accesses need no division."""
    near_address: int
    # For readers
    lowest_read_row: int
    margin_rows: int
    """How many of the oldest rows to leave alone, because the writer is about to take them."""
    # For the writer
    tail_address: int
    pool_address: int
    allowed_chunks: int
    least_chunks: int
    owed_chunks: int


class Commits(Record):
    sequence: Span[np.int64]
    """One word: how many commits there have been."""
    tails: Span[np.int64]
    heads: Span[np.int64]
    """COMMIT_COPIES records, each with every series' end row."""


@inner
def _move_near(series: Series, row: int) -> None:
    table = items(series.table)
    number = row // series.chunk_rows
    # A lapped reader may see any id; it must still stay inside the mapping.
    chunk = min(int(np.int64(table[number & (len(table) - 1)])), series.memory_chunks - 1)
    series.near_row = number * series.chunk_rows
    series.near_address = series.memory_address + chunk * CHUNK_BYTES
    series.lowest_read_row = min(series.lowest_read_row, series.near_row)


@inlined
def place_in_chunk(series: Series, row: int) -> int:
    """Bring the chunk that holds `row` near, and return the row's place in it."""
    if not series.near_row <= row < series.near_row + series.chunk_rows:
        _move_near(series, row)
    return row - series.near_row


@inner_view
def near_chunk(series: Series) -> Bytes:
    return array_at(series.near_address, CHUNK_BYTES, np.uint8)


@inlined
def row_address(series: Series, row: int) -> int:
    place = place_in_chunk(series, row)
    return series.near_address + place * series.row_bytes


@inner
def word(series: Series, row: int, field_offset: int) -> int:
    return int(array_at(row_address(series, row) + field_offset, 1, np.int64)[0])


@inner
def first_row_above(series: Series, field_offset: int, key: int) -> int:
    """The first row whose rising int64 field exceeds `key`, or the end row.

    It gallops back from the newest row, where the writer and live readers always look.
    """
    high, stride = series.end_row, 1
    while high - stride >= series.first_row and word(series, high - stride, field_offset) > key:
        high -= stride
        stride *= 2
    low = max(high - stride + 1, series.first_row)
    while low < high:
        middle = (low + high) // 2
        if word(series, middle, field_offset) > key:
            high = middle
        else:
            low = middle + 1
    return high


@inner
def drop_oldest_chunk(series: Series) -> None:
    pool = record_at(series.pool_address, Pool)
    table = items(series.table)
    chunk = table[series.first_row // series.chunk_rows & (len(table) - 1)]
    series.first_row += series.chunk_rows
    array_at(series.tail_address, 1, np.int64)[0] = series.first_row
    fence()
    items(pool.users)[chunk] -= 1
    if items(pool.users)[chunk] == 0:
        items(pool.stack)[pool.count] = chunk
        pool.count += 1


@inner
def _add_chunk(series: Series) -> None:
    pool = record_at(series.pool_address, Pool)
    table = items(series.table)
    if series.owed_chunks > 0:
        series.owed_chunks -= 1
        pool.promised -= 1
    if series.end_row - series.first_row >= series.allowed_chunks * series.chunk_rows:
        drop_oldest_chunk(series)
    # Dropping a lent chunk frees nothing, but a series always has, or is owed, two of its own.
    while pool.count <= pool.promised:
        drop_oldest_chunk(series)
    pool.count -= 1
    chunk = items(pool.stack)[pool.count]
    items(pool.users)[chunk] = 1
    table[series.end_row // series.chunk_rows & (len(table) - 1)] = chunk
    _move_near(series, series.end_row)


@inlined
def reserve(series: Series) -> int:
    """Make room for the end row, bring its chunk near, and return its place there."""
    if series.near_row < series.end_row < series.near_row + series.chunk_rows:
        return series.end_row - series.near_row
    if series.end_row % series.chunk_rows == 0:
        _add_chunk(series)
    return place_in_chunk(series, series.end_row)


@inlined
def append_row(series: Series) -> int:
    """Add a row, and return its address for the caller to fill in."""
    place = reserve(series)
    series.end_row += 1
    return series.near_address + place * series.row_bytes


@inner
def append_rows(series: Series, rows: Bytes) -> None:
    at = 0
    while at < len(rows):
        place = reserve(series)
        size_bytes = min(len(rows) - at, (series.chunk_rows - place) * series.row_bytes)
        copy_bytes(near_chunk(series), place * series.row_bytes, rows, at, size_bytes)
        series.end_row += size_bytes // series.row_bytes
        at += size_bytes


@inner
def copy_rows(series: Series, row: int, out: Bytes) -> None:
    at = 0
    while at < len(out):
        place = place_in_chunk(series, row)
        size_bytes = min(len(out) - at, (series.chunk_rows - place) * series.row_bytes)
        copy_bytes(out, at, near_chunk(series), place * series.row_bytes, size_bytes)
        row += size_bytes // series.row_bytes
        at += size_bytes


@inner
def publish(commits: Commits, every: NDArray[Any]) -> None:
    """Make all that was written to an array of Series visible at once."""
    sequence = items(commits.sequence)
    at = (sequence[0] + 1) % COMMIT_COPIES * len(every)
    for number in range(len(every)):
        items(commits.heads)[at + number] = every[number].end_row
    fence()
    sequence[0] += 1
    fence()


@kernel
def commit(commits: Commits, every: NDArray[Any]) -> None:
    publish(commits, every)


@kernel
def write_rows(series: Series, rows: Bytes) -> None:
    append_rows(series, rows)


@kernel
def read_rows(series: Series, first_row: int, out: Bytes) -> None:
    copy_rows(series, first_row, out)


@kernel
def take_snapshot(commits: Commits, every: NDArray[Any]) -> None:
    """Set the rows of an array of Series from the newest commit."""
    sequence, tails = items(commits.sequence), items(commits.tails)
    while True:
        seen = sequence[0]
        fence()
        for series in every:
            series.end_row = items(commits.heads)[seen % COMMIT_COPIES * len(tails) + series.number]
        fence()
        if 0 <= sequence[0] - seen < COMMIT_COPIES - 1:
            break
    for series in every:
        tail = min(tails[series.number], series.end_row)
        series.first_row = tail + min(series.margin_rows, (series.end_row - tail) * 3 // 4)
        series.lowest_read_row = NOTHING_READ
        series.near_row = NOTHING_READ


@kernel
def was_lapped(commits: Commits, every: NDArray[Any]) -> bool:
    """Whether a chunk read since the snapshot has been reused.

    Once is chance. Each further time widens the series' margin.
    """
    fence()
    lapped = False
    for series in every:
        overtaken_rows = items(commits.tails)[series.number] - series.lowest_read_row
        if overtaken_rows > 0:
            widened_rows = min(2 * series.margin_rows + overtaken_rows, NOTHING_READ // 4)
            series.margin_rows = widened_rows if series.margin_rows else 1
            lapped = True
    return lapped
