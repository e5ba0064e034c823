"""The writer's supply of chunks. A thread gets their memory from the system, and gives it back."""

from __future__ import annotations

import ctypes
import math
import mmap
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from pipeline.native.records import Int64s, new, point
from pipeline.store.kernels.rings import CHUNK_BYTES, Pool
from pipeline.store.segment import FIRST_DATA_CHUNK, Segment

GRACE_S = 1.0
"""A reader that touched a freed chunk would have the system back it again, uncounted."""
FULL_GRACE_S = 30.0
"""While shared memory is full, that touch would be a bus error."""
ORDER_CHUNKS = 64
"""Small orders, so that the first chunks of a large need arrive soon."""
STEP_BYTES = 8 * CHUNK_BYTES
"""Between two looks at the writer. On a busy machine, a whole order can take as long as its sockets last."""
GIVING_WAY_S = 0.02
"""Each look takes the GIL, and some of the CPU that the writer is short of."""
_PUNCH_HOLE_AND_KEEP_SIZE = 0x03
_POPULATE_FOR_WRITING = 23

_madvise = ctypes.CDLL(None).madvise  # mmap's own would keep the GIL from the receive thread.
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_fallocate = ctypes.CDLL(None).fallocate64
_fallocate.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64)


def _runs(chunks: Int64s) -> Iterator[tuple[int, int]]:
    """The offset and size in bytes of each run of adjacent chunks."""
    ordered = np.sort(chunks)
    for run in np.split(ordered, np.flatnonzero(np.diff(ordered) != 1) + 1):
        if len(run):
            yield int(run[0]) * CHUNK_BYTES, len(run) * CHUNK_BYTES


class ChunkSupply:
    """Keeps a pool of chunks that are backed by memory, so that a write never faults or waits for the system.

    Each data chunk is in use, in the pool, on its way to or from the system, or unbacked. One that is given
    back first rests for a while, since a reader may still be copying from it.
    """

    def __init__(self, segment: Segment, fd: int) -> None:
        self._segment, self._fd = segment, fd
        self.users = np.zeros(segment.chunk_count, np.uint8)
        self._stack = np.zeros(segment.chunk_count, np.int32)
        self.pool = new(Pool, stack=point(self._stack), users=point(self.users))
        self._taken = np.zeros(segment.chunk_count, bool)
        self._taken[:FIRST_DATA_CHUNK] = True
        self._thread = ThreadPoolExecutor(1, "chunks")
        self._coming: deque[tuple[Int64s, Future[None]]] = deque()
        self._resting: deque[tuple[Int64s, float]] = deque()
        self.backed_chunks = 0
        """Those on order included."""
        self.ran_out_s: float | None = None
        """When the system last had no memory to give."""
        self.is_writer_behind: Callable[[], bool] = lambda: False
        """Orders wait while it is. Rings then grow more slowly, which is better than losing new samples."""
        self._is_awaited = False

    @property
    def ready_chunks(self) -> int:
        """In the pool, and not promised."""
        return int(self.pool.count - self.pool.promised)

    @property
    def spare_chunks(self) -> int:
        """Ready, or on order."""
        return self.ready_chunks + sum(len(chunks) for chunks, _ in self._coming)

    def adopt_used(self) -> None:
        """Once `users` shows what a predecessor's rings hold, free whatever else it had."""
        self._taken |= self.users > 0
        self.backed_chunks = int(np.count_nonzero(self.users))
        self.free(np.flatnonzero(~self._taken))

    def order(self, count: int) -> None:
        """Add to the pool, at a later `collect`."""
        while count > 0 and self._resting:
            resting, since_s = self._resting.pop()
            chunks, rest = resting[:count], resting[count:]
            if len(rest):
                self._resting.append((rest, since_s))
            self._push(chunks)
            self.backed_chunks += len(chunks)
            count -= len(chunks)
        unbacked = np.flatnonzero(~self._taken)[:count] if count > 0 else np.empty(0, np.int64)
        self._taken[unbacked] = True
        self.backed_chunks += len(unbacked)
        for at in range(0, len(unbacked), ORDER_CHUNKS):
            chunks = unbacked[at : at + ORDER_CHUNKS]
            self._coming.append((chunks, self._thread.submit(self._back_in_spare_time, chunks)))

    def collect(self, *, wait: bool = False, max_awaited: float = math.inf) -> None:
        """Put the orders that are done in the pool. With `wait`, wait for the others, or for so many."""
        awaited = max_awaited if wait else 0
        while self._coming and (awaited > 0 or self._coming[0][1].done()):
            self._is_awaited, awaited = awaited > 0, awaited - 1
            chunks, backing = self._coming.popleft()
            try:
                backing.result()
                self._push(chunks)
            except OSError:
                self.ran_out_s = time.monotonic()
                self.backed_chunks -= len(chunks)
                self._release(chunks)
        self._is_awaited = False
        while self._resting and self.has_rested(self._resting[0][1]):
            self._release(self._resting.popleft()[0])

    def has_rested(self, since_s: float) -> bool:
        """Whether readers have had time to finish with a chunk that went out of use then."""
        rested_s = time.monotonic() - since_s
        if rested_s <= GRACE_S:
            return False
        system = os.fstatvfs(self._fd)
        return rested_s > FULL_GRACE_S or system.f_bavail * system.f_frsize >= CHUNK_BYTES

    def give_back(self, count: int) -> None:
        count = min(count, self.ready_chunks)
        if count > 0:
            self.pool.count -= count
            self.backed_chunks -= int(count)
            self._resting.append((self._stack[self.pool.count :][:count].astype(np.int64), time.monotonic()))

    def take(self, count: int) -> list[int]:
        """Of those that are ready, for the caller to use and then `drop`."""
        self.pool.count -= count
        chunks = self._stack[self.pool.count :][:count]
        self.users[chunks] = 1
        return list(map(int, chunks))

    def drop(self, chunks: Int64s) -> None:
        """One user of each of these is done with it."""
        self.users[chunks] -= 1
        self._push(chunks[self.users[chunks] == 0])

    def back(self, chunks: Int64s) -> None:
        """Raises OSError now, where a first write to a full /dev/shm would be a bus error."""
        for offset, size_bytes in _runs(chunks):
            self._back_bytes(offset, size_bytes)

    def free(self, chunks: Int64s) -> None:
        for offset, size_bytes in _runs(chunks):
            _fallocate(self._fd, _PUNCH_HOLE_AND_KEEP_SIZE, offset, size_bytes)

    def close(self) -> None:
        self._is_awaited = True
        self._thread.shutdown(cancel_futures=True)

    def _back_in_spare_time(self, chunks: Int64s) -> None:
        for start, size_bytes in _runs(chunks):
            for offset in range(start, start + size_bytes, STEP_BYTES):
                # A low priority would do the same, but the thread could then be kept waiting with the GIL.
                while not self._is_awaited and self.is_writer_behind():
                    time.sleep(GIVING_WAY_S)
                self._back_bytes(offset, min(STEP_BYTES, start + size_bytes - offset))

    def _back_bytes(self, offset: int, size_bytes: int) -> None:
        # A third cheaper, from Linux 5.14. If it fails, the other way works or names the cause.
        if _madvise(self._segment.address + offset, size_bytes, _POPULATE_FOR_WRITING):
            os.posix_fallocate(self._fd, offset, size_bytes)
            self._segment.memory[offset : offset + size_bytes : mmap.PAGESIZE] = 0

    def _push(self, chunks: Int64s) -> None:
        self._stack[self.pool.count :][: len(chunks)] = chunks
        self.pool.count += len(chunks)

    def _release(self, chunks: Int64s) -> None:
        # The thread works in order, so these are freed before any new order backs them.
        self._thread.submit(self.free, chunks)
        self._taken[chunks] = False
