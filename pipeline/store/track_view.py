"""One reader's view of one group. All that it returns was read without being lapped."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.native.records import Int64s, new, point, zeros
from pipeline.store.clock_map import ENDLESS_NS, ClockMap
from pipeline.store.gap_rows import gaps_between
from pipeline.store.generation import Generation
from pipeline.store.kernels import search
from pipeline.store.kernels.breakpoints import ClockBreakpoint
from pipeline.store.kernels.reduce import Reduction, reduce_to_columns
from pipeline.store.kernels.rings import read_rows, take_snapshot, was_lapped
from pipeline.store.kernels.signal_group import (
    BUCKET_SAMPLES,
    FIRST_BANK,
    GAPS,
    LEVEL_COUNT,
    Bucket,
    Cell,
    GapRow,
    SignalGroup,
)
from pipeline.store.query.view import Columns, GoneError, Place, View

Result = TypeVar("Result")

MAX_ATTEMPTS = 200
COPY_SAMPLES = 2**18
"""Raw samples are copied and checked in slices, so that a long read can stay ahead of the writer."""

_clock_maps: weakref.WeakKeyDictionary[Generation, dict[int, tuple[object, ClockMap]]]
_clock_maps = weakref.WeakKeyDictionary()


class RingView(View):
    """Belongs to one thread at a time."""

    def __init__(self, generation: Generation, number: int) -> None:
        self.generation, self.plan = generation, generation.catalog.groups[number]
        self.number, self.origin, self.cause = number, generation.origin, generation.catalog.cause
        self.is_held = bool(generation.catalog.hold)
        layout = generation.layout.groups[number]
        self._rings = np.frombuffer(bytearray(generation.blank_groups[number]), generation.blank_rings.dtype)
        self._first_rows, self._end_rows = self._rings["first_row"], self._rings["end_row"]
        self._margin_rows = self._rings["margin_rows"]
        self._work = np.empty(2 * BUCKET_SAMPLES + LEVEL_COUNT, np.int64)
        self.group = new(
            SignalGroup,
            rings=point(self._rings[1:]),
            columns=point(layout.columns),
            scratch=point(self._work[:BUCKET_SAMPLES]),
        )

    @property
    def sample_count(self) -> int:
        """As of the last query."""
        return int(self._end_rows[1 + FIRST_BANK])

    @property
    def has_gaps(self) -> bool:
        """As of the last query."""
        return bool(self._end_rows[1 + GAPS])

    def column_of(self, name: str) -> int:
        return self.generation.catalog.places[name][1]

    def samples_before(self, name: str) -> int:
        return next((count for own, count in self.generation.catalog.samples_before if own == name), 0)

    def clock_map(self) -> ClockMap:
        """It is right for the samples counted with it: later ones may lie beyond a newer breakpoint."""
        cache = _clock_maps.setdefault(self.generation, {})

        def read() -> tuple[object, ClockMap]:
            first_row, end_row = int(self._first_rows[0]), int(self._end_rows[0])
            version = first_row, end_row, is_live
            cached = cache.get(self.plan.clock)
            if cached and cached[0] == version:
                return cached
            return version, ClockMap(self.rows(0, ClockBreakpoint.dtype, first_row, end_row), is_live=is_live)

        is_live = self.generation.is_live
        cache[self.plan.clock] = found = self.consistently(read)
        return found[1]

    def locate(self, start_ns: int, stop_ns: int, end: int) -> Place | None:
        def read() -> Place:
            self._end_rows[1 + FIRST_BANK] = min(end, self.sample_count)
            from_ns = start_ns
            if 0 < self._first_rows[1 + GAPS] < self._end_rows[1 + GAPS]:
                # What is older than the oldest gap held could have gaps that nobody would see.
                oldest = int(self._first_rows[1 + GAPS])
                from_ns = max(
                    start_ns, int(self.rows(1 + GAPS, GapRow.dtype, oldest, oldest + 1)["after_ns"][0])
                )
            return Place(*search.locate(self.group, from_ns, stop_ns))

        place = self.consistently(read)
        return place if place.first < place.end else None

    def time_of(self, index: int) -> int:
        time_ns = np.empty(1, np.int64)

        def read() -> int:
            held = max(index, search.oldest_raw(self.group))
            if held >= self.sample_count:
                return ENDLESS_NS
            search.read_times(self.group, held, time_ns)
            return int(time_ns[0])

        return self.consistently(read)

    def gaps(self, start_ns: int, stop_ns: int, within_ns: int = 0) -> NDArray[Any]:
        asked = start_ns, stop_ns, within_ns
        return self.consistently(lambda: gaps_between(self.group, self._rings[1:], *asked))

    def samples(self, columns: Sequence[int], first: int, end: int) -> tuple[int, Int64s, NDArray[Any]]:
        dtype = np.dtype(self.plan.signals[columns[0]].stored_type)
        times, values = np.empty(end - first, np.int64), np.empty((len(columns), end - first), dtype)
        numbers, start, at = np.array(columns, np.int64), first, first

        def read() -> tuple[int, int]:
            low = min(max(at, search.oldest_raw(self.group)), end)
            high = min(low + COPY_SAMPLES, end)
            if low < high:
                search.read_times(self.group, low, times[low - first : high - first])
                out = values.reshape(-1).view(np.uint8)[(low - first) * dtype.itemsize :]
                search.read_values(self.group, numbers, low, high - low, values.strides[0], out)
            return low, high

        while at < end:
            low, high = self.consistently(read)
            start, at = start if low == at else low, high
        return start, times[start - first :], values[:, start - first :]

    def reduce(self, columns: Sequence[int], first: int, end: int, width_ns: int, limit: int) -> Columns:
        numbers, limit = np.array(columns, np.int64), max(limit, 1)

        def read() -> Columns:
            heads, cells = zeros(Bucket, limit), zeros(Cell, limit * len(columns))
            job = new(
                Reduction,
                signals=point(numbers),
                index=first,
                end_index=end,
                width_ns=width_ns,
                heads=point(heads),
                cells=point(cells),
                level_rows=point(self._work[-LEVEL_COUNT:]),
                times=point(self._work[BUCKET_SAMPLES:-LEVEL_COUNT]),
            )
            count, coarse_ns = reduce_to_columns(self.group, job)
            return Columns(heads[:count], cells.reshape(limit, len(columns))[:count], coarse_ns)

        return self.consistently(read)

    def rows(self, ring: int, kind: np.dtype[Any], first_row: int, end_row: int) -> NDArray[Any]:
        """For use within `consistently`. Ring 0 is the clock's, and the group's own follow it."""
        rows = np.zeros(end_row - first_row, kind)
        if len(rows):
            read_rows(self._rings[ring], first_row, rows.reshape(-1).view(np.uint8))
        return rows

    def consistently(self, read: Callable[[], Result]) -> Result:
        """Repeat `read` until it has seen one commit, and no chunk that the writer has taken back."""
        generation = self.generation
        if not generation.is_listed:  # Even reading its freed memory would have the system back it again.
            raise GoneError
        self._margin_rows[:] = 0
        for _ in range(MAX_ATTEMPTS):
            take_snapshot(generation.commits, self._rings)
            if not generation.is_listed:
                raise GoneError
            result = read()
            # A hold is never trimmed, though its oldest row may lie within a chunk.
            lapped = not self.is_held and was_lapped(generation.commits, self._rings)
            if not generation.is_listed:
                raise GoneError
            if not lapped:
                return result
        raise PipelineError("the ring turns over faster than it can be read; raise --memory")
