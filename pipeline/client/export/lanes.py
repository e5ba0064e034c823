"""What every format is written from: lanes of signals that share their times, read a slice at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.bus.settings import Calibration
from pipeline.client.hub import SignalInfo
from pipeline.store.results import Gap, Run
from pipeline.text import printable

MOST_NOTES_OF_A_KIND = 3


@dataclass(frozen=True)
class Exported:
    name: str
    """What the file calls it."""
    key: str
    calibration: Calibration | None


@dataclass(eq=False)
class Series:
    """One signal of an export, and what has been found out about it."""

    column: Exported
    info: SignalInfo | None = None
    is_element: bool = False
    dtypes: list[np.dtype[Any]] = field(default_factory=list)
    """More than one if a CONFIG changed its type."""
    samples: int = 0
    gaps: int = 0
    has_expired: bool = False
    is_missing: bool = False

    @property
    def name(self) -> str:
        return printable(self.column.name)

    def lacks(self) -> Iterator[str]:
        """Each is to follow its name."""
        if self.is_missing:
            yield " went missing during the export" if self.samples else " is missing"
        elif self.has_expired:
            yield f": {'some' if self.samples else 'all'} of its raw samples have expired"
        elif not self.samples:
            yield " has no samples in this range"
        if self.gaps and self.samples:
            yield f" has {self.gaps:,} gap{'s' * (self.gaps > 1)}"


class Slice(NamedTuple):
    """One sample or more, each signal's in one type. Only its first may follow a seam."""

    time_ns: NDArray[np.int64]
    producer_ns: NDArray[np.int64] | None
    values: list[NDArray[Any]]
    gaps: list[Gap]
    """Those that end in it."""
    cycle_starts: NDArray[np.int64] | range
    """The places of the samples that open a cycle, where the format needs them."""
    first_cycle: int = 0
    """Numbers the first of those, as the other lanes of its `source_id` do."""
    run: int = 0
    """Its place among its lane's `runs`."""


@dataclass(eq=False)
class Lane(ABC):
    series: list[Series]
    elements: set[int]
    """In a cycle. More than one number if a CONFIG changed it."""
    has_producer_times: bool = False
    source_id: str | None = None
    """If its cycles are numbered."""
    generations: frozenset[int] = frozenset()
    runs: list[Run] = field(default_factory=list)
    """Those that reach into the range, oldest first."""

    @abstractmethod
    def slices(self, series: Sequence[Series], most_samples: int) -> Iterator[Slice]:
        """Run after run and each in time order, of some of its signals."""


def notes_on(series: Sequence[Series]) -> Iterator[str]:
    """A thousand signals with the same gap make one line."""
    names: dict[str, list[str]] = {}
    for each in series:
        for lack in each.lacks():
            names.setdefault(lack, []).append(each.name)
    for lack, own in names.items():
        if len(own) > MOST_NOTES_OF_A_KIND:
            yield f"{own[0]}{lack}; the same goes for {len(own) - 1:,} other signals"
        else:
            yield from (name + lack for name in own)
