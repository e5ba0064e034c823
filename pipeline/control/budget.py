"""How large the one memory budget can be, and how it is divided among sources. Pure arithmetic."""

from __future__ import annotations

import math
from collections.abc import Mapping

from pipeline.control.cgroup import MemoryLimit
from pipeline.errors import PipelineError
from pipeline.protocol.settings import MIB, HubSettings, capture_reserve_bytes
from pipeline.text import mebibytes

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
RAISE_LIMIT = "raise the limit (MemoryMax in a unit, --memory in Docker)"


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
    sources = max(sources, 1)
    budget_bytes = limited_bytes(settings, limit, sources)
    if limit and budget_bytes < settings.memory_bytes and source_capacity(budget_bytes) < sources:
        least_budget_bytes = math.ceil(sources * FLOOR_BYTES * MIB / ring_bytes(MIB))
        least_bytes = _limit_for_bytes(settings, limit, sources, least_budget_bytes)
        raise PipelineError(
            f"a memory limit of {mebibytes(limit.limit_bytes)} is too little for a hub with {sources}"
            f" source{'s' * (sources > 1)}; {RAISE_LIMIT} to at least {mebibytes(least_bytes)}"
        )


def shortage_warning(
    settings: HubSettings, free_bytes: int, limit: MemoryLimit | None, sources: int
) -> str | None:
    """It names whichever of shared memory and the limit allows less."""
    asked_bytes, budget_bytes = settings.memory_bytes, affordable_bytes(settings.memory_bytes, free_bytes)
    if limited_bytes(settings, limit, sources) < budget_bytes:
        return limit_warning(settings, limit, sources)
    if budget_bytes == asked_bytes:
        return None
    return (
        f"shared memory has {mebibytes(free_bytes)} free, {_lowered(budget_bytes, asked_bytes)};"
        " enlarge /dev/shm (in Docker, --shm-size) or lower MemoryMB (--memory)"
    )


def limit_warning(settings: HubSettings, limit: MemoryLimit | None, sources: int) -> str | None:
    asked_bytes, budget_bytes = settings.memory_bytes, limited_bytes(settings, limit, sources)
    if limit is None or budget_bytes == asked_bytes:
        return None
    enough_bytes = _limit_for_bytes(settings, limit, sources, asked_bytes)
    return (
        f"a memory limit of {mebibytes(limit.limit_bytes)} must hold the processes too,"
        f" {_lowered(budget_bytes, asked_bytes)}; {RAISE_LIMIT} to {mebibytes(enough_bytes)},"
        " or lower MemoryMB"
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
