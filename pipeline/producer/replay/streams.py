"""What every reader takes (`ReadOptions`) and gives (`Contents`), and how it chooses and names signals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.signals import MAX_NAME_BYTES, MAX_UNIT_BYTES, Signal
from pipeline.wire.filewriter import distinct_names

CLOCK = "ReplayTime"
"""The signal that times the others. A file's own time signal keeps its values, so it cannot."""
BLOCK_BYTES = 2**20
"""About how much of a file is in memory at once."""

MAX_SIGNALS = 4096
"""Of a CSV or an array. It is what a hub takes from one source, by default."""


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file."""

    time: str | None = None
    time_unit: str | None = None
    rate_hz: float | None = None
    decimal: Literal["point", "comma"] | None = None
    channels: Literal["rows", "columns"] | None = None
    source: str | None = None
    signals: tuple[str, ...] = ()
    """All of them, if none is named."""
    split: bool = False
    """Rather give a recording's source several ports than change its CONFIG for a part cycle."""
    date_order: Literal["dmy", "mdy"] | None = None


@dataclass(frozen=True)
class PartCycle:
    """The CONFIG of a row with other numbers of samples than its stream's usual rows.

    A recording is cut by time, so it may begin and end within a cycle.
    """

    signals: Sequence[Signal]
    clocks: Sequence[Signal]
    """The stream's, and then CLOCK."""


@dataclass(frozen=True)
class RowBlock:
    """One row or more. Each has a time, and a value or an array for every signal."""

    time_ns: NDArray[np.int64]
    """From any origin that the file's streams share. A time that falls is a restart."""
    values: Mapping[str, NDArray[Any]]
    gaps: Mapping[int, bool] = field(default_factory=dict)
    """The rows that the file says come after a gap, and whether data was lost in it."""
    offsets_ns: Sequence[NDArray[np.int64]] = ()
    """For each of the stream's `clocks`, its stamps less their row's time."""
    part_cycle: PartCycle | None = None
    """It then has one row, and offsets for each of these clocks."""


@dataclass(frozen=True)
class Stream:
    """Signals that have their rows in common, and so fit one UDPS source. A row is sent as one cycle."""

    signals: Sequence[Signal]
    blocks: Callable[[], Iterator[RowBlock]]
    """Reads from the start."""
    period_ns: float
    """The usual step between rows, or 0 if there is only one."""
    is_steady: bool = False
    """Whether its rows keep so well to that step that a much longer one is a gap."""
    label: str = "replay"
    clocks: Sequence[Signal] = ()
    """Further time signals, for signals whose samples are not at their rows' times."""
    duration_ns: int = 0
    """From its first row to its last, less any pauses between runs."""
    repeated_blocks: Callable[[], Iterator[RowBlock]] | None = None
    """For a loop's later passes: with no part cycles, since a hub keeps only 32 changes of CONFIG."""


@dataclass(frozen=True)
class Contents:
    """A file that has been read and checked."""

    streams: Sequence[Stream]
    notes: Sequence[str] = ()
    """A line for each thing that is left out, or in doubt."""


def chosen(names: Sequence[str], options: ReadOptions) -> set[str]:
    """The names to play. One that the user asked for and the file lacks is an error."""
    for name in options.signals:
        if name not in names:
            raise PipelineError(f"it has no signal {name!r}; give --signal one of {listed(names)}")
    return set(options.signals or names)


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
    if len(data) <= MAX_NAME_BYTES:
        return name
    return (data[:half] + b"~" + data[-half:]).decode(errors="ignore")


def in_step(columns: Sequence[Iterator[NDArray[Any]]]) -> Iterator[list[NDArray[Any]]]:
    """Cut columns of one length at the same rows, though each comes in blocks of any size."""
    rests: list[NDArray[Any]] = [np.empty(0)] * len(columns)
    while True:
        rests = [
            rest if len(rest) else next(column, rest) for rest, column in zip(rests, columns, strict=True)
        ]
        rows = min(map(len, rests))
        if not rows:
            return
        yield [rest[:rows] for rest in rests]
        rests = [rest[rows:] for rest in rests]
