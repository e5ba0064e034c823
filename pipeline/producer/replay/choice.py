"""Which of a file's signals to play, and under what names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pipeline.errors import PipelineError
from pipeline.producer.replay.track import Reading
from pipeline.producer.signals import MAX_NAME_BYTES, MAX_UNIT_BYTES
from pipeline.wire.filewriter import distinct_names

MAX_SIGNALS = 4096
"""Of a CSV. It is what a hub takes from one source, by default."""


def chosen(names: Sequence[str], reading: Reading) -> set[str]:
    for name in reading.signals:
        if name not in names:
            raise PipelineError(f"it has no signal {name!r}; give --signal one of {listed(names)}")
    return set(reading.signals or names)


def listed(names: Iterable[str], shown: int = 8) -> str:
    every = [f"{name!r:.60}" for name in names]
    return ", ".join(every[:shown]) + (f" and {len(every) - shown} more" if len(every) > shown else "")


def sendable_names(names: Sequence[str], notes: list[str]) -> list[str]:
    """Distinct, and short enough for UDPS. Those that are so already stay as they are."""
    order = sorted(range(len(names)), key=lambda n: len(names[n].encode()) > MAX_NAME_BYTES)
    made = distinct_names([_shortened(names[n]) for n in order], MAX_NAME_BYTES)
    sendable = [name for _, name in sorted(zip(order, made, strict=True))]
    notes += [f"{old!r} is played as {new!r}" for old, new in zip(names, sendable, strict=True) if old != new]
    return sendable


def sendable_unit(unit: str) -> str:
    return unit.encode()[:MAX_UNIT_BYTES].decode(errors="ignore")


def _shortened(name: str) -> str:
    """Both ends are kept, since long names of one family differ at either."""
    data, half = name.encode(), MAX_NAME_BYTES // 2
    return (
        name if len(data) <= MAX_NAME_BYTES else (data[:half] + b"~" + data[-half:]).decode(errors="ignore")
    )
