"""The checks of a caller's arguments, which every kind of hub shares, so that all refuse alike."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.client.keys import MAX_SUFFIXED_CHARACTERS
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.protocol.ranges import LATEST_NS, Range, checked_range_ns
from pipeline.protocol.settings import MAX_WINDOW_S
from pipeline.protocol.triggers import MAX_HELD_RANGES

KEYS_PER_QUERY = 64
"""A gateway takes a query of more for a large one."""

_SURROGATE = re.compile("[\ud800-\udfff]")


class HeldRange(NamedTuple):
    """A range of time to keep."""

    start_ns: int
    stop_ns: int
    keys: tuple[str, ...] = ()
    """Its signals, if they are not those of the whole request."""
    is_spare: bool = False
    """Whether it is kept only in case the user returns. It then gives way to others, and has no notes."""

    @property
    def range_ns(self) -> Range:
        return self.start_ns, self.stop_ns


def checked_hold(ranges: Sequence[Range | HeldRange], keys: Sequence[str]) -> tuple[HeldRange, ...]:
    """Each once, and with its keys."""
    given = (HeldRange(*each) for each in ranges)
    held = dict.fromkeys(
        HeldRange(*checked_range_ns(*each.range_ns), tuple(each.keys or keys), each.is_spare)
        for each in given
    )
    if len(held) > MAX_HELD_RANGES:
        raise PipelineError(f"a connection can hold {MAX_HELD_RANGES} ranges, not {len(held)}")
    if any(each.start_ns > each.stop_ns for each in held):
        raise PipelineError("a range to hold cannot end before it starts")
    return tuple(held)


def checked_window_s(seconds: float) -> float:
    if not 0 <= seconds <= MAX_WINDOW_S:
        raise PipelineError(f"a window of {seconds} s is outside 0 to {MAX_WINDOW_S:g} s")
    return float(seconds)


def checked_points(points: float) -> int:
    if not points >= 2:
        raise PipelineError(f"an envelope needs at least 2 points, not {points}")
    return int(min(points, LATEST_NS))


def checked_count(count: int) -> int:
    if not count >= 1:
        raise PipelineError(f"a count of samples is 1 or more, not {count}")
    return int(min(count, LATEST_NS))


def sendable_keys(keys: Sequence[str]) -> list[str]:
    """Each key once, without those that a command could not carry. Those name no signal."""
    return [key for key in dict.fromkeys(keys) if _is_sendable(key)]


def _is_sendable(key: str) -> bool:
    return len(key) <= MAX_SUFFIXED_CHARACTERS and not _SURROGATE.search(key)


def checked_key(key: str) -> str:
    if not _is_sendable(key):
        raise UnknownSignalError(f"there is no signal {key[:80]!r}...")
    return key


def batches(keys: list[str], max_keys: int = KEYS_PER_QUERY) -> list[list[str]]:
    return [keys[at : at + max_keys] for at in range(0, len(keys), max_keys)]
