"""A shot's number, and the name that it gets from that."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import count
from typing import TYPE_CHECKING

from pipeline.errors import PipelineError
from pipeline.protocol.settings import LARGEST
from pipeline.protocol.triggers import CaptureInfo

if TYPE_CHECKING:
    from pipeline.client.hub import Hub

REACHES_NS = [10**power for power in range(5, 14)]
"""A fast signal is not read further than it needs to be, and a slow one is still found."""


def free_name(number: int, names: Iterable[str], is_taken: Callable[[str], bool]) -> str:
    """Later shots of a number have higher suffixes, even if an earlier one has gone."""
    parts = (name.partition("-") for name in names)
    suffixes = (suffix or "1" for first, _, suffix in parts if first == str(number))
    highest = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)
    candidates = (f"{number}-{each}" if each > 1 else str(number) for each in count(highest + 1))
    return next(name for name in candidates if not is_taken(name))


def number_at(hub: Hub, key: str, capture: CaptureInfo, suffix: str = "") -> int:
    """The value that a signal has at the trigger instant. In a gap, that is its nearer side's.

    `suffix` picks the capture's run.
    """
    time_ns, own_key = capture.time_ns, key + suffix
    befores = (hub.read(own_key, time_ns - reach_ns, time_ns) for reach_ns in REACHES_NS)
    afters = (hub.read(own_key, time_ns + 1, min(time_ns + each, capture.stop_ns)) for each in REACHES_NS)
    before = next(((int(t.time_ns[-1]), t.values[-1]) for t in befores if len(t)), None)
    after = next(((int(t.time_ns[0]), t.values[0]) for t in afters if len(t)), None)
    if before and after and after[0] - time_ns < time_ns - before[0]:
        gaps = hub.read(own_key, before[0], after[0]).gaps
        before = None if any(gap.start_ns <= time_ns < gap.stop_ns for gap in gaps) else before
    if (found := before or after) is None:
        raise PipelineError(f"{key} had no value")
    value = found[1].item()
    if not 0 <= value <= LARGEST or value != int(value):
        raise PipelineError(f"{key} was {value}, which is no shot number")
    return int(value)
