"""The one interface that rings, holds and the disk offer to queries.

Samples are named by index here, and times are on the view's own line.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.protocol.results import GapCause
from pipeline.store.catalog import GroupPlan


class GoneError(Exception):
    """The generation or the file was removed while it was being read."""


class HoleError(GoneError):
    """Damage has been found on disk since the spans were laid out. The next layout has a gap there."""


class Place(NamedTuple):
    """Where a range of time lies in a group."""

    first: int
    end: int
    first_ns: int
    last_ns: int
    raw_first: int
    """The oldest sample of the whole group that is still held raw, or `end` if only a summary reaches it."""


class Columns(NamedTuple):
    heads: NDArray[Any]
    cells: NDArray[Any]
    """By column, then by signal."""
    coarse_ns: int


class View(ABC):
    plan: GroupPlan
    origin: int
    """Views of one origin and group number their samples alike. A later generation has a higher one."""
    number: int
    """Of the group, in its generation."""
    cause: GapCause
    """Of the gap since the generation before."""
    is_held = False
    is_on_disk = False
    overrun_index = -1
    """The sample before which the recorder missed some."""
    damaged: Sequence[range] = ()
    """The indices of the group's raw samples that are damaged on disk."""

    def is_damaged(self, first: int, end: int) -> bool:
        return any(max(first, each.start) < min(end, each.stop) for each in self.damaged)

    @property
    @abstractmethod
    def has_gaps(self) -> bool:
        """False only if it is certain that there are none."""

    @abstractmethod
    def column_of(self, name: str) -> int: ...

    def samples_before(self, name: str) -> int:
        """How many a signal is known to have had in earlier generations."""
        return 0

    def samples_between(self, earlier: View, earlier_end: int, name: str) -> int:
        """How many a signal had from an index of an earlier generation up to this one's first."""
        return self.samples_before(name) - earlier.samples_before(name) - earlier_end

    @abstractmethod
    def locate(self, start_ns: int, stop_ns: int, end: int) -> Place | None:
        """Among the samples before index `end`."""

    @abstractmethod
    def time_of(self, index: int) -> int:
        """Of a raw sample or, if it has expired, of the oldest one left; ENDLESS_NS if there is none."""

    @abstractmethod
    def gaps(self, start_ns: int, stop_ns: int, within_ns: int = 0) -> NDArray[Any]:
        """The GapRows that reach into a range, or up to its ends from within.

        Some that are nearer each other than `within_ns` may be joined, which makes a wide view cheap.
        """

    @abstractmethod
    def samples(self, columns: Sequence[int], first: int, end: int) -> tuple[int, Int64s, NDArray[Any]]:
        """The first index still held, the times, and a row of values for each column, all of one type."""

    @abstractmethod
    def reduce(self, columns: Sequence[int], first: int, end: int, width_ns: int, limit: int) -> Columns:
        """Into at most `limit` columns."""
