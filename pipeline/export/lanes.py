"""What every format is written from: lanes of signals that share their times, read a slice at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.client.hub import EARLIEST_NS, LATEST_NS, SignalInfo
from pipeline.client.lacks import amount_text, by_cause, lack_text, seconds_text, span_text
from pipeline.protocol.settings import Calibration
from pipeline.store.results import CountedGap, Coverage, Gap, Run
from pipeline.text import printable

MAX_NOTES_OF_A_KIND = 3
MIN_EDGE_NS = 10**9
"""Sources never start and stop at one instant, so a signal must fall this far short to be noted."""
_UNCOUNTED_CAUSES = ("restart", "config", "expired", "not held", "stalled", "silent")
"""No sample was due in the first two, and the rest have notes of their own."""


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
    lacking: tuple[CountedGap, ...] = ()
    """What the range lacks of it, with one gap for each cause."""
    extent_ns: tuple[int, int] | None = None
    """Of its raw samples in the range."""
    is_missing: bool = False

    @property
    def name(self) -> str:
        return printable(self.column.name)

    def take_coverage(self, coverage: Coverage) -> None:
        self.lacking = by_cause(coverage.gaps)
        if raw := coverage.raw:
            self.extent_ns = min(each.start_ns for each in raw), max(each.stop_ns for each in raw)

    @property
    def expired(self) -> CountedGap | None:
        """All of its samples in the range that are no longer raw."""
        return next((gap for gap in self.lacking if gap.cause == "expired"), None)

    def lacks(self, origin_ns: int, range_ns: tuple[int, int]) -> Iterator[str]:
        """Each is to follow its name. `range_ns` is as far as any of the export's signals reaches."""
        everything = EARLIEST_NS, LATEST_NS
        if self.is_missing:
            yield " went missing during the export" if self.samples else " is missing"
        elif expired := self.expired:
            amount = f"{amount_text(expired)} {span_text(expired, origin_ns, everything)}"
            yield f": {'some' if self.samples else 'all'} of its raw samples have expired, {amount}"
        elif not self.samples:
            yield " has no samples in this range"
        if not self.samples:
            return
        inner = [gap for gap in self.lacking if gap.cause not in _UNCOUNTED_CAUSES and gap.samples]
        count = f" has {self.gaps:,} gap{'s' * (self.gaps > 1)}" * bool(self.gaps)
        lack = f" lacks {lack_text(inner, origin_ns, everything)}" * bool(inner)
        if count or lack:
            yield ", and".join(filter(None, (count, lack)))
        for gap in self.lacking:
            is_long = min(gap.stop_ns, range_ns[1]) - max(gap.start_ns, range_ns[0]) > MIN_EDGE_NS
            if gap.cause == "not held" and is_long:
                yield f" has no samples before {seconds_text(gap.stop_ns - origin_ns)} s"
            elif gap.cause == "stalled" and is_long:
                yield f" has no samples after {seconds_text(gap.start_ns - origin_ns)} s"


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


def notes_on(series: Sequence[Series], origin_ns: int, window_start_ns: int = EARLIEST_NS) -> Iterator[str]:
    """A thousand signals with the same gap make one line.

    A shot has a slow signal's last value from before its window, which makes no other signal late.
    """
    names: dict[str, list[str]] = {}
    ends_ns = [end_ns for each in series for end_ns in each.extent_ns or ()] or [0]
    range_ns = max(min(ends_ns), window_start_ns), max(ends_ns)
    for each in series:
        for lack in each.lacks(origin_ns, range_ns):
            names.setdefault(lack, []).append(each.name)
    for lack, own in names.items():
        if len(own) > MAX_NOTES_OF_A_KIND:
            yield f"{own[0]}{lack}; the same goes for {len(own) - 1:,} other signals"
        else:
            yield from (name + lack for name in own)
