"""A source's one shared-memory segment: a header, then room for metadata, then chunks.

The segment is sparse. It is made once, as large as the rings may ever be, so nobody has to map it again;
only the chunks that are in use take memory.
"""

from __future__ import annotations

import fcntl
import mmap
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker, shared_memory
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.native.records import Bytes, Int64s, Record
from pipeline.store.kernels.rings import CHUNK_BYTES

DIRECTORY = "/dev/shm"
FORMAT = int.from_bytes(b"SHRING03", "little")
"""Readers and the writer must be of one release, since segments last only as long as their hub."""
MAX_GENERATIONS = 255
"""All may list one chunk, whose users are counted in a byte."""
COUNTER_COUNT = 64
FIRST_DATA_CHUNK = 4096
"""The 256 MiB before it are for generations' metadata."""
LOCK_WAIT_S = 3.0
"""For a predecessor that is still going down."""

Location = str | Callable[[], int]
"""A segment's name, or a function that gives a new O_PATH descriptor of it or raises FileNotFoundError."""


class Header(Record):
    """The first words of a segment."""

    format: int
    revision: int
    """Grows with each change of the directory."""
    last_serial: int
    live_serial: int
    """Of the generation being written, or 0."""


class Entry(Record):
    """One generation in the directory. Its serial is written last and cleared first."""

    serial: int
    first_chunk: int
    chunk_count: int
    catalog_offset: int
    catalog_bytes: int


class Segment:
    """One process's mapping of a segment, with arrays over its header and its directory of generations."""

    def __init__(self, buffer: Any) -> None:
        self.memory: Bytes = np.frombuffer(buffer, np.uint8)
        self.address: int = self.memory.ctypes.data
        self.chunk_count = len(self.memory) // CHUNK_BYTES
        counters_at = Header.dtype.itemsize
        directory_at = counters_at + 8 * COUNTER_COUNT
        self.header: Header = self.memory[:counters_at].view(Header.dtype)[0]
        self.revision, self.live_serial = (
            self.memory[:counters_at].view(Header.dtype)[name].data for name in ("revision", "live_serial")
        )
        """One word each. Every query reads these two, and a record's attribute is slow to get."""
        self.counters: Int64s = self.memory[counters_at:directory_at].view(np.int64)
        """The writer's own, kept here so that they outlive it."""
        directory_end = directory_at + MAX_GENERATIONS * Entry.dtype.itemsize
        self.directory: NDArray[Any] = self.memory[directory_at:directory_end].view(Entry.dtype)


@contextmanager
def _path_of(location: Location) -> Iterator[Path]:
    if isinstance(location, str):
        yield Path(DIRECTORY, location)
        return
    fd = location()
    try:
        yield Path(f"/proc/self/fd/{fd}")
    finally:
        os.close(fd)


def open_for_reading(location: Location) -> Segment | None:
    """None until the writer has made it.

    SharedMemory cannot open read-only, and would unlink the segment when this process exits.
    """
    try:
        with _path_of(location) as path, path.open("rb") as file:
            found = int.from_bytes(file.read(8), "little")
            if found not in (0, FORMAT):
                raise PipelineError("the hub's rings are of another release; use the hub's own installation")
            return Segment(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)) if found else None
    except FileNotFoundError:
        return None
    except PermissionError:
        raise PipelineError("the hub's rings belong to another user; give the hub a Group of yours") from None


class _LastingSharedMemory(shared_memory.SharedMemory):
    """Outlives its process, even one that failed to attach. The mapping goes with its last array."""

    def __init__(self, name: str) -> None:
        with mock.patch.object(resource_tracker, "register"):  # Python 3.13 has `group=False` for this.
            super().__init__(name)
        os.close(self._fd)  # type: ignore[attr-defined]

    def unlink(self) -> None:
        pass

    def __del__(self) -> None:
        pass


def open_for_writing(location: Location, data_chunks: int, group: int | None = None) -> tuple[Segment, int]:
    """Make the segment, or take over a predecessor's. The descriptor holds the writer's lock."""
    with _path_of(location) as path:
        making = os.O_CREAT | os.O_NOFOLLOW if isinstance(location, str) else 0
        fd = os.open(path, os.O_RDWR | making, 0o600)
    name = Path(f"/proc/self/fd/{fd}").readlink().name
    try:
        _lock(fd, name)
        if os.fstat(fd).st_uid != os.geteuid():
            raise PipelineError(f"the segment {name} belongs to another user; remove it")
        if group is not None:
            os.fchown(fd, -1, group)
            os.fchmod(fd, 0o640)
        if os.fstat(fd).st_size == 0:
            os.ftruncate(fd, (FIRST_DATA_CHUNK + data_chunks) * CHUNK_BYTES)
        try:
            os.posix_fallocate(fd, 0, CHUNK_BYTES)
        except OSError as error:
            raise PipelineError(f"shared memory is full ({error.strerror}); enlarge {DIRECTORY}") from None
        segment = Segment(_map(fd, name))
    except BaseException:
        os.close(fd)
        raise
    segment.header.format = FORMAT
    return segment, fd


def _map(fd: int, name: str) -> Any:
    if os.fstat(fd).st_nlink:
        with suppress(FileNotFoundError):
            return _LastingSharedMemory(name).buf
    # Opened again, because a mapping of `fd` itself would hold the lock after the writer had closed.
    with Path(f"/proc/self/fd/{fd}").open("r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def _lock(fd: int, name: str) -> None:
    deadline_s = time.monotonic() + LOCK_WAIT_S
    while True:
        try:
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline_s:
                raise PipelineError(f"another process is writing {name}; stop it first") from None
            time.sleep(0.02)
