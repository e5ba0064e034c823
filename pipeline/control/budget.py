"""The hub's one memory budget: how large it can be, and how it is divided among the sources.

It is what the settings ask for, unless free shared memory or a control group's limit (systemd's MemoryMax,
Docker's --memory) allows less. Only `read_memory_limit` looks at the machine; the rest is arithmetic.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import PipelineError
from pipeline.protocol.settings import MIB, HubSettings, capture_reserve_bytes
from pipeline.text import Advice, mebibytes

FLOOR_BYTES = 4 * MIB
"""The least that a source's rings can work in."""
UNKNOWN_WANT_BYTES = 64 * MIB
"""Stands in for a source whose rate has not been measured yet."""
USABLE_PERCENT = 80
"""Of the free memory. Other programs use it too, and a ring that shrinks takes a second to give it back."""
NOTICEABLE_CHANGE = 0.02
"""Measured rates wobble, and each new allowance wakes every process."""
HUB_PROCESSES_BYTES = 208 * MIB
"""What a start adds to the command that makes it. Measured with no source: 145 MiB, or 190 with a history."""
INGEST_BYTES = 24 * MIB
"""What each source adds to the processes. Measured: 17 MiB."""
WORKING_BYTES = 128 * MIB
"""For captures and replies on their way to clients, and for the code, which Linux would keep rereading."""
SOCKETS_BYTES = 64 * MIB
"""What a fast source's sockets can hold while its ingest is stalled, unless SocketBufferKB is raised."""
_RAISE_LIMIT = "raise the limit (MemoryMax in a unit, --memory in Docker)"

_NO_LIMIT_BYTES = 2**60
"""cgroup v1 has no word for it, and gives about 2**63."""


class MemoryLimit(NamedTuple):
    """A control group's limit, and what its processes have left of it. The page cache counts as free."""

    limit_bytes: int
    free_bytes: int


# The size of the budget


def affordable_bytes(asked_bytes: int, free_bytes: int) -> int:
    return min(asked_bytes, free_bytes * USABLE_PERCENT // 100)


def free_for_rings_bytes(spare_bytes: int, headroom_bytes: int) -> int:
    """Of what the processes leave. `headroom_bytes` is the most that they may need now and then.

    That is given at most half: many sources under a tight limit cannot all be fast ones.
    """
    return max(spare_bytes - headroom_bytes, spare_bytes // 2, 0)


def limited_bytes(settings: HubSettings, limit: MemoryLimit | None, sources: int) -> int:
    """The budget that a limit allows a hub with this many sources."""
    if limit is None:
        return settings.memory_bytes
    spare_bytes = limit.free_bytes - _processes_bytes(sources)
    free_bytes = free_for_rings_bytes(spare_bytes, _headroom_bytes(settings, sources))
    return affordable_bytes(settings.memory_bytes, free_bytes)


def hub_bytes(settings: HubSettings, free_bytes: int, limit: MemoryLimit | None, sources: int) -> int:
    """The budget that both the limit and `free_bytes` of shared memory allow."""
    return affordable_bytes(limited_bytes(settings, limit, sources), free_bytes)


def check_limit(settings: HubSettings, limit: MemoryLimit | None, sources: int) -> None:
    """Raise PipelineError if the limit has no room for the processes and the smallest rings."""
    fault = limit_fault(settings, limit, sources)
    if fault:
        raise PipelineError(str(fault))


def limit_fault(settings: HubSettings, limit: MemoryLimit | None, sources: int) -> Advice | None:
    sources = max(sources, 1)
    budget_bytes = limited_bytes(settings, limit, sources)
    if not limit or budget_bytes >= settings.memory_bytes or source_capacity(budget_bytes) >= sources:
        return None
    min_budget_bytes = math.ceil(sources * FLOOR_BYTES * MIB / ring_bytes(MIB))
    floor_bytes = _limit_for_bytes(settings, limit, sources, min_budget_bytes)
    return Advice(
        f"a memory limit of {mebibytes(limit.limit_bytes)} is too little for a hub with {sources}"
        f" source{'s' * (sources > 1)}",
        f"{_RAISE_LIMIT} to at least {mebibytes(floor_bytes)}",
    )


def shortage_warning(
    settings: HubSettings, free_bytes: int, limit: MemoryLimit | None, sources: int
) -> str | None:
    """It names whichever of shared memory and the limit allows less."""
    asked_bytes, budget_bytes = settings.memory_bytes, affordable_bytes(settings.memory_bytes, free_bytes)
    if limited_bytes(settings, limit, sources) < budget_bytes:
        return str(limit_warning(settings, limit, sources))
    if budget_bytes == asked_bytes:
        return None
    return (
        f"shared memory has {mebibytes(free_bytes)} free, {_lowered(budget_bytes, asked_bytes)};"
        " enlarge /dev/shm (in Docker, --shm-size) or lower MemoryMB (--memory)"
    )


def limit_warning(settings: HubSettings, limit: MemoryLimit | None, sources: int) -> Advice | None:
    asked_bytes, budget_bytes = settings.memory_bytes, limited_bytes(settings, limit, sources)
    if limit is None or budget_bytes == asked_bytes:
        return None
    enough_bytes = _limit_for_bytes(settings, limit, sources, asked_bytes)
    return Advice(
        f"a memory limit of {mebibytes(limit.limit_bytes)} must hold the processes too,"
        f" {_lowered(budget_bytes, asked_bytes)}",
        f"{_RAISE_LIMIT} to {mebibytes(enough_bytes)}, or lower MemoryMB",
    )


def _lowered(budget_bytes: int, asked_bytes: int) -> str:
    return (
        f"so the memory budget is {mebibytes(budget_bytes)} instead of {mebibytes(asked_bytes)}"
        " and rings may be shorter"
    )


def _processes_bytes(sources: int) -> int:
    return HUB_PROCESSES_BYTES + sources * INGEST_BYTES


def _headroom_bytes(settings: HubSettings, sources: int) -> int:
    # Linux doubles what a socket asks for.
    return WORKING_BYTES + sources * max(SOCKETS_BYTES, 2 * settings.socket_buffer_bytes)


def _limit_for_bytes(settings: HubSettings, limit: MemoryLimit, sources: int, budget_bytes: int) -> int:
    """The limit that would allow this budget, with a few MiB over, since what is in use varies."""
    free_bytes = math.ceil(budget_bytes * 100 / USABLE_PERCENT)
    spare_bytes = free_bytes + min(_headroom_bytes(settings, sources), free_bytes)
    needed_bytes = limit.limit_bytes - limit.free_bytes + _processes_bytes(sources) + spare_bytes
    return (needed_bytes // MIB + 8) * MIB


# Its division among the sources


def ring_bytes(budget_bytes: int) -> int:
    return budget_bytes - capture_reserve_bytes(budget_bytes)


def source_capacity(budget_bytes: int) -> int:
    """How many sources can each have their floor."""
    return ring_bytes(budget_bytes) // FLOOR_BYTES


def share(budget_bytes: int, wanted_bytes: Mapping[int, int], armed_share: float = 0.0) -> dict[int, int]:
    """Each source's allowance, by number, for at most `source_capacity` sources.

    `armed_share` of each want is for an armed trigger, and is met first. In each round, modest wants are
    met in full and the greedy split the rest evenly. Whatever nobody wants is then handed out too, so
    that a ring can usually grow without asking.
    """
    granted = dict.fromkeys(wanted_bytes, 0)
    left_bytes = ring_bytes(budget_bytes)
    for part in (armed_share, 1.0):
        lacking = {
            number: max(FLOOR_BYTES, round(part * (want or UNKNOWN_WANT_BYTES))) - granted[number]
            for number, want in wanted_bytes.items()
        }
        for done, number in enumerate(sorted(lacking, key=lacking.__getitem__)):
            more_bytes = min(lacking[number], left_bytes // (len(lacking) - done))
            granted[number] += more_bytes
            left_bytes -= more_bytes
    return {number: size_bytes + left_bytes // len(granted) for number, size_bytes in granted.items()}


def settle(current: Mapping[int, int], proposed: Mapping[int, int]) -> Mapping[int, int]:
    """Keep the current allowances unless one would move noticeably. All or none, so the sum still fits."""
    if current.keys() == proposed.keys() and all(
        abs(proposed[number] - allowance) <= NOTICEABLE_CHANGE * allowance
        for number, allowance in current.items()
    ):
        return current
    return proposed


# The limit of this process's control group


def read_memory_limit(root: Path = Path("/"), *, reserved_bytes: int = 0) -> MemoryLimit | None:
    """The limit that leaves this process least, of its own group's and those above; None if there is none.

    `reserved_bytes` is for programs that are yet to start, and is taken off what is free.
    """
    limits = []
    for group in _control_groups(root):
        counters = dict(line.split() for line in _read_text(group / "memory.stat").splitlines())
        # Past memory.high Linux kills nothing, but stalls whoever asks for memory, and so loses samples.
        texts = [_read_text(group / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes")]
        # In v1 this shows even the limits above a container's own group.
        texts.append(counters.get("hierarchical_memory_limit", ""))
        limit_bytes = min((int(text) for text in texts if text.isdecimal()), default=_NO_LIMIT_BYTES)
        if limit_bytes < _NO_LIMIT_BYTES:
            kinds = ("total_rss", "total_shmem") if "total_rss" in counters else ("anon", "shmem", "sock")
            used_bytes = sum(int(counters.get(kind, 0)) for kind in kinds)
            limits.append(MemoryLimit(limit_bytes, limit_bytes - used_bytes - reserved_bytes))
    return min(limits, key=lambda limit: limit.free_bytes, default=None)


def _control_groups(root: Path) -> Iterator[Path]:
    """The directories of this process's group and of those above it, in cgroup v2 and v1."""
    for line in _read_text(root / "proc/self/cgroup").splitlines():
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


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
