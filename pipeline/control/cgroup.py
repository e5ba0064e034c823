"""The memory limit that a container or a systemd unit sets. Shared memory counts against it too."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_NO_LIMIT_BYTES = 2**60
"""cgroup v1 has no word for it, and gives about 2**63."""


class MemoryLimit(NamedTuple):
    """A control group's limit, and what its processes have left of it. The page cache counts as free."""

    limit_bytes: int
    free_bytes: int


def read_memory_limit(root: Path = Path("/"), *, reserved_bytes: int = 0) -> MemoryLimit | None:
    """The limit that leaves this process least, of its own group's and those above; None if there is none.

    `reserved_bytes` is for programs that are yet to start, and is taken off what is free.
    """
    limits = []
    for group in _groups(root):
        counters = dict(line.split() for line in _read(group / "memory.stat").splitlines())
        # Past memory.high Linux kills nothing, but stalls whoever asks for memory, and so loses samples.
        texts = [_read(group / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes")]
        # In v1 this shows even the limits above a container's own group.
        texts.append(counters.get("hierarchical_memory_limit", ""))
        limit_bytes = min((int(text) for text in texts if text.isdecimal()), default=_NO_LIMIT_BYTES)
        if limit_bytes < _NO_LIMIT_BYTES:
            kinds = ("total_rss", "total_shmem") if "total_rss" in counters else ("anon", "shmem", "sock")
            used_bytes = sum(int(counters.get(kind, 0)) for kind in kinds)
            limits.append(MemoryLimit(limit_bytes, limit_bytes - used_bytes - reserved_bytes))
    return min(limits, key=lambda limit: limit.free_bytes, default=None)


def _groups(root: Path) -> Iterator[Path]:
    """The directories of this process's group and of those above it, in cgroup v2 and v1."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            top = root / "sys/fs/cgroup"
        elif "memory" in controllers.split(","):
            top = root / "sys/fs/cgroup/memory"
        else:
            continue
        # A container may be told the host's path, and yet have only its own part of the tree mounted.
        names = [name for name in path.split("/") if name]
        while names and (names[0] == ".." or not os.path.isdir(top / names[0])):  # noqa: PTH112 (never raises)
            del names[0]
        yield from (top.joinpath(*names[:depth]) for depth in range(len(names) + 1))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
