"""How one memory budget is divided among sources. Pure arithmetic."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.bus.settings import MIB, capture_reserve_bytes
from pipeline.text import mebibytes

FLOOR_BYTES = 4 * MIB
"""The least that a source's rings can work in."""
UNKNOWN_WANT_BYTES = 64 * MIB
"""Stands in for a source whose rate has not been measured yet."""
USABLE_PERCENT = 80
"""Of the free shared memory. Other programs use it too."""
NOTICEABLE_CHANGE = 0.02
"""Measured rates wobble, and each new allowance wakes every process."""


def affordable_bytes(asked_bytes: int, free_bytes: int) -> int:
    return min(asked_bytes, free_bytes * USABLE_PERCENT // 100)


def shortage_warning(asked_bytes: int, free_bytes: int) -> str | None:
    budget_bytes = affordable_bytes(asked_bytes, free_bytes)
    if budget_bytes == asked_bytes:
        return None
    return (
        f"shared memory has {mebibytes(free_bytes)} free, so the memory budget is {mebibytes(budget_bytes)}"
        f" instead of {mebibytes(asked_bytes)} and rings may be shorter;"
        " enlarge /dev/shm (in Docker, --shm-size) or lower MemoryMB (--memory)"
    )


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
