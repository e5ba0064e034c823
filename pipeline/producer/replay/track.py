"""What every reader makes of its file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pipeline.producer.signals import Signal

CLOCK = "ReplayTime"
"""The signal that times the others. A file's own time signal keeps its values, so it cannot."""
CHUNK_BYTES = 2**20
"""About how much of a file is in memory at once."""


@dataclass(frozen=True)
class Reading:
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
    """The CONFIG of a row that has other numbers of samples than its track's rows have."""

    signals: Sequence[Signal]
    clocks: Sequence[Signal]
    """The track's, and then CLOCK."""


@dataclass(frozen=True)
class Chunk:
    """One row or more. Each has a time, and a value or an array for every signal."""

    time_ns: NDArray[np.int64]
    """From any origin that the file's tracks share. A time that falls is a restart."""
    values: Mapping[str, NDArray[Any]]
    gaps: Mapping[int, bool] = field(default_factory=dict)
    """The rows that the file says come after a gap, and whether data was lost in it."""
    offsets_ns: Sequence[NDArray[np.int64]] = ()
    """For each of the track's `clocks`, its stamps less their row's time."""
    part_cycle: PartCycle | None = None
    """It then has one row, and offsets for each of these clocks."""


@dataclass(frozen=True)
class Track:
    """Signals that have their rows in common, and so fit one UDPS stream."""

    signals: Sequence[Signal]
    chunks: Callable[[], Iterator[Chunk]]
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
    repeated_chunks: Callable[[], Iterator[Chunk]] | None = None
    """For a loop's later passes: with no part cycles, since a hub keeps only 32 changes of CONFIG."""


@dataclass(frozen=True)
class Contents:
    tracks: Sequence[Track]
    notes: Sequence[str] = ()
    """A line for each thing that is left out, or in doubt."""
