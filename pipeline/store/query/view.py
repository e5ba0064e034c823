"""The one interface that rings, holds and the disk offer to queries.

A view is of one signal group. Samples are named by index, and times are the view's own stream times, which a
`ClockMap` turns into wall time. On disk the two are the same.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.protocol.results import Gap, GapCause
from pipeline.store.catalog import GroupPlan
from pipeline.store.clock_map import ENDLESS_NS, ClockMap
from pipeline.store.kernels.signal_group import LOSS, PAUSE, RESTART, GapRow

COPY_SAMPLES = 2**18
"""Raw samples are copied and checked so many at a time, so that a long read can stay ahead of the writer."""
CAUSES: dict[int, GapCause] = {PAUSE: "pause", LOSS: "loss", RESTART: "restart"}
NO_GAP_ROWS = np.empty(0, GapRow.dtype)


class GoneError(Exception):
    """The generation or the file was removed while it was being read."""


class HoleError(GoneError):
    """Damage has been found on disk since the spans were laid out. The next layout has a gap there."""


class Place(NamedTuple):
    """Where a range of time lies in a signal group: its first and end index, and its first and last time."""

    first: int
    end: int
    first_ns: int
    last_ns: int
    raw_first: int
    """The oldest sample of the whole group that is still held raw, or `end` if only a summary reaches it."""

    @property
    def is_raw(self) -> bool:
        """Whether all its samples are."""
        return self.raw_first <= self.first

    @property
    def raw(self) -> range:
        """The indices of those that are."""
        return range(max(self.first, self.raw_first), self.end)


class Columns(NamedTuple):
    """A range reduced to columns of time."""

    heads: NDArray[Any]
    """A Bucket for each column."""
    cells: NDArray[Any]
    """By column, then by signal."""
    coarse_ns: int
    """The longest summary that had to be used although it did not fit its column."""


class RawBlock(NamedTuple):
    """Consecutive samples of some of a group's signals, as they are stored."""

    first: int
    """The index of the first. It is above the one asked for if the writer got there first."""
    stream_ns: Int64s
    producer_ns: Int64s | None
    """Only the disk gives these."""
    values: Sequence[NDArray[Any]]
    """For each column asked for."""
    gaps: NDArray[Any]
    """The GapRows that end at one of the samples."""


class View(ABC):
    """One signal group's samples, summaries and gaps. No method returns torn data.

    Any of them raises GoneError if what it stands for has been removed.
    """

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

    def mixed_samples(
        self, columns: Sequence[int], first: int, end: int
    ) -> tuple[int, Int64s, list[NDArray[Any]]]:
        """As `samples`, for columns of any types."""
        by_type = defaultdict[str, list[int]](list)
        for column in dict.fromkeys(columns):
            by_type[self.plan.signals[column].stored_type].append(column)
        rows = dict[int, NDArray[Any]]()
        for own in by_type.values():
            first, stream_ns, stored = self.samples(own, first, end)
            rows.update(zip(own, stored, strict=True))
        # The writer may have taken more of the oldest between two types.
        return first, stream_ns, [rows[column][len(rows[column]) - len(stream_ns) :] for column in columns]

    def raw_block(self, columns: Sequence[int], first: int, end: int) -> RawBlock:
        """For a reader that goes through each sample once, and so has no use for a cache."""
        first, stream_ns, values = self.mixed_samples(columns, first, end)
        gaps = NO_GAP_ROWS
        if len(stream_ns) and self.has_gaps:
            gaps = self.gaps(int(stream_ns[0]), int(stream_ns[-1]))
        return RawBlock(first, stream_ns, None, values, gaps[gaps["index"] < end])


def element_indices(indices: range, element: int | None, elements: int) -> range:
    """Those of one element of an array, or all of them if `element` is None."""
    return indices if element is None else indices[(element - indices.start) % elements :: elements]


def gap_ends_ns(rows: NDArray[Any], clock: ClockMap) -> Int64s:
    """The [start, stop] of each GapRow, in wall time."""
    return clock.move_to_wall(np.stack((rows["before_ns"], rows["after_ns"]), axis=1))


def each_gap(rows: NDArray[Any], clock: ClockMap) -> list[Gap]:
    """A Gap for each GapRow, even where two touch."""
    return gaps_of_rows(rows, gap_ends_ns(rows, clock), -ENDLESS_NS) if len(rows) else []


def join_near(spans_ns: Int64s, within_ns: int) -> tuple[Int64s, Int64s]:
    """Join rising [start, stop] rows that are near each other. Also returns the first row of each group."""
    if not len(spans_ns):
        return spans_ns, np.empty(0, np.int64)
    starts = np.flatnonzero(np.concatenate(([True], spans_ns[1:, 0] - spans_ns[:-1, 1] >= within_ns)))
    return np.stack((spans_ns[starts, 0], np.maximum.reduceat(spans_ns[:, 1], starts)), axis=1), starts


def gaps_of_rows(rows: NDArray[Any], spans_ns: Int64s, within_ns: int = 0) -> list[Gap]:
    """From GapRows and their wall times. A joined gap has the gravest of its causes."""
    if not len(rows):
        return []
    joined, starts = join_near(spans_ns, within_ns)
    causes = np.maximum.reduceat(rows["cause"], starts).tolist()
    lost = np.add.reduceat(rows["lost_updates"], starts).tolist()
    return [
        Gap(start_ns, stop_ns, CAUSES[cause], count)
        for (start_ns, stop_ns), cause, count in zip(joined.tolist(), causes, lost, strict=True)
    ]
