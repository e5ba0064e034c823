"""A ring: an endless sequence of equal rows, of which a table of chunks holds the newest.

Values, times, gaps, summaries and clock breakpoints each have a ring. Row numbers never wrap, so a
cursor stays valid however the ring grows or shrinks.

The writer moves a ring's tail *before* it reuses a chunk, and publishes all heads together *after*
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
"""Small, since each ring needs two; large enough that changing chunk costs nothing measurable."""
COMMIT_COPIES = 4
"""Commit records are used in turn, so a reader may be this many less two commits late and still be right."""
NOTHING_READ = 2**62


class Pool(Record):
    """The writer's chunks that are backed by memory and belong to no ring."""

    stack: Span[np.int32]
    count: int
    promised: int
    """How many of them are owed to rings that could not go on without."""
    users: Span[np.uint8]
    """For each chunk, how many rings and holds list it."""


class Ring(Record):
    """One process's view of a ring. Only `table` points into shared memory."""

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
    floor_chunks: int
    owed_chunks: int


class Commits(Record):
    """Where in shared memory a generation's writer says which rows each ring has."""

    sequence: Span[np.int64]
    """One word: how many commits there have been."""
    tails: Span[np.int64]
    heads: Span[np.int64]
    """COMMIT_COPIES records, each with every ring's end row."""


@inner
def _move_near(ring: Ring, row: int) -> None:
    table = items(ring.table)
    number = row // ring.chunk_rows
    # A lapped reader may see any id; it must still stay inside the mapping.
    chunk = min(int(np.int64(table[number & (len(table) - 1)])), ring.memory_chunks - 1)
    ring.near_row = number * ring.chunk_rows
    ring.near_address = ring.memory_address + chunk * CHUNK_BYTES
    ring.lowest_read_row = min(ring.lowest_read_row, ring.near_row)


@inlined
def place_in_chunk(ring: Ring, row: int) -> int:
    """Bring the chunk that holds `row` near, and return the row's place in it."""
    if not ring.near_row <= row < ring.near_row + ring.chunk_rows:
        _move_near(ring, row)
    return row - ring.near_row


@inner_view
def near_chunk(ring: Ring) -> Bytes:
    return array_at(ring.near_address, CHUNK_BYTES, np.uint8)


@inlined
def row_address(ring: Ring, row: int) -> int:
    place = place_in_chunk(ring, row)
    return ring.near_address + place * ring.row_bytes


@inner
def word(ring: Ring, row: int, field_offset: int) -> int:
    return int(array_at(row_address(ring, row) + field_offset, 1, np.int64)[0])


@inner
def first_row_above(ring: Ring, field_offset: int, key: int) -> int:
    """The first row whose rising int64 field exceeds `key`, or the end row.

    It gallops back from the newest row, where the writer and live readers always look.
    """
    high, stride = ring.end_row, 1
    while high - stride >= ring.first_row and word(ring, high - stride, field_offset) > key:
        high -= stride
        stride *= 2
    low = max(high - stride + 1, ring.first_row)
    while low < high:
        middle = (low + high) // 2
        if word(ring, middle, field_offset) > key:
            high = middle
        else:
            low = middle + 1
    return high


@inner
def drop_oldest_chunk(ring: Ring) -> None:
    pool = record_at(ring.pool_address, Pool)
    table = items(ring.table)
    chunk = table[ring.first_row // ring.chunk_rows & (len(table) - 1)]
    ring.first_row += ring.chunk_rows
    array_at(ring.tail_address, 1, np.int64)[0] = ring.first_row
    fence()
    items(pool.users)[chunk] -= 1
    if items(pool.users)[chunk] == 0:
        items(pool.stack)[pool.count] = chunk
        pool.count += 1


@inner
def _add_chunk(ring: Ring) -> None:
    pool = record_at(ring.pool_address, Pool)
    table = items(ring.table)
    if ring.owed_chunks > 0:
        ring.owed_chunks -= 1
        pool.promised -= 1
    if ring.end_row - ring.first_row >= ring.allowed_chunks * ring.chunk_rows:
        drop_oldest_chunk(ring)
    # Dropping a held chunk frees nothing, but a ring always has, or is owed, two of its own.
    while pool.count <= pool.promised:
        drop_oldest_chunk(ring)
    pool.count -= 1
    chunk = items(pool.stack)[pool.count]
    items(pool.users)[chunk] = 1
    table[ring.end_row // ring.chunk_rows & (len(table) - 1)] = chunk
    _move_near(ring, ring.end_row)


@inlined
def reserve(ring: Ring) -> int:
    """Make room for the end row, bring its chunk near, and return its place there."""
    if ring.near_row < ring.end_row < ring.near_row + ring.chunk_rows:
        return ring.end_row - ring.near_row
    if ring.end_row % ring.chunk_rows == 0:
        _add_chunk(ring)
    return place_in_chunk(ring, ring.end_row)


@inlined
def append_row(ring: Ring) -> int:
    """Add a row, and return its address for the caller to fill in."""
    place = reserve(ring)
    ring.end_row += 1
    return ring.near_address + place * ring.row_bytes


@inner
def append_rows(ring: Ring, rows: Bytes) -> None:
    at = 0
    while at < len(rows):
        place = reserve(ring)
        size_bytes = min(len(rows) - at, (ring.chunk_rows - place) * ring.row_bytes)
        copy_bytes(near_chunk(ring), place * ring.row_bytes, rows, at, size_bytes)
        ring.end_row += size_bytes // ring.row_bytes
        at += size_bytes


@inner
def copy_rows(ring: Ring, row: int, out: Bytes) -> None:
    at = 0
    while at < len(out):
        place = place_in_chunk(ring, row)
        size_bytes = min(len(out) - at, (ring.chunk_rows - place) * ring.row_bytes)
        copy_bytes(out, at, near_chunk(ring), place * ring.row_bytes, size_bytes)
        row += size_bytes // ring.row_bytes
        at += size_bytes


@inner
def publish(commits: Commits, every: NDArray[Any]) -> None:
    """Make all that was written to an array of Ring visible at once."""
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
def write_rows(ring: Ring, rows: Bytes) -> None:
    append_rows(ring, rows)


@kernel
def read_rows(ring: Ring, first_row: int, out: Bytes) -> None:
    copy_rows(ring, first_row, out)


@kernel
def take_snapshot(commits: Commits, every: NDArray[Any]) -> None:
    """Set the rows of an array of Ring from the newest commit."""
    sequence, tails = items(commits.sequence), items(commits.tails)
    while True:
        seen = sequence[0]
        fence()
        for ring in every:
            ring.end_row = items(commits.heads)[seen % COMMIT_COPIES * len(tails) + ring.number]
        fence()
        if 0 <= sequence[0] - seen < COMMIT_COPIES - 1:
            break
    for ring in every:
        tail = min(tails[ring.number], ring.end_row)
        ring.first_row = tail + min(ring.margin_rows, (ring.end_row - tail) * 3 // 4)
        ring.lowest_read_row = NOTHING_READ
        ring.near_row = NOTHING_READ


@kernel
def was_lapped(commits: Commits, every: NDArray[Any]) -> bool:
    """Whether a chunk read since the snapshot has been reused.

    Once is chance. Each further time widens the ring's margin.
    """
    fence()
    lapped = False
    for ring in every:
        overtaken_rows = items(commits.tails)[ring.number] - ring.lowest_read_row
        if overtaken_rows > 0:
            widened_rows = min(2 * ring.margin_rows + overtaken_rows, NOTHING_READ // 4)
            ring.margin_rows = widened_rows if ring.margin_rows else 1
            lapped = True
    return lapped
