"""Read a source's rings from any process. Nothing here writes, locks the writer out or waits for it.

`StoreReader` lists a segment's generations, and a `RingView` reads one signal group of one of them.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.native.memory import fence_from_python
from pipeline.native.records import Int64s, new, point, zeros
from pipeline.store.catalog import StoredSignal
from pipeline.store.clock_map import ENDLESS_NS, ClockMap
from pipeline.store.generation import Generation
from pipeline.store.kernels import search
from pipeline.store.kernels.breakpoints import ClockBreakpoint
from pipeline.store.kernels.gaps import GapQuery, read_gaps
from pipeline.store.kernels.reduce import Reduction, reduce_to_columns
from pipeline.store.kernels.rings import read_rows, take_snapshot, was_lapped
from pipeline.store.kernels.signal_group import (
    BLOCKS,
    BUCKET_BYTES,
    BUCKET_SAMPLES,
    CELL_BYTES,
    EVENLY_SPACED,
    FIRST_BANK,
    FIRST_INDEX_OFFSET,
    FIRST_LEVEL,
    GAPS,
    LEVEL_COUNT,
    STAMPS,
    Bucket,
    Cell,
    GapRow,
    SignalGroup,
    TimeBlock,
)
from pipeline.store.query.view import COPY_SAMPLES, NO_GAP_ROWS, Columns, GoneError, Place, View
from pipeline.store.segment import Location, Segment, open_for_reading
from pipeline.wire.udps import Config, decode_config

Result = TypeVar("Result")

MAX_ATTEMPTS = 200
USUAL_GAPS = 64
"""More than these take a second pass."""

_clock_maps: weakref.WeakKeyDictionary[Generation, dict[int, tuple[object, ClockMap]]]
_clock_maps = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class _Listing:
    """The generations as last read. It is replaced whole, so threads need no lock to use it."""

    revision: int = -1
    generations: tuple[Generation, ...] = ()
    element_counts: dict[str, int] = field(default_factory=dict)


class StoreReader:
    """A source's segment. It reads as empty until the writer has made it. Threads may share it."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._segment: Segment | None = None
        self._lock = threading.Lock()
        self._listing = _Listing()
        self._config: tuple[bytes, Config | None] = b"", None

    def generations(self) -> tuple[Generation, ...]:
        """Oldest first, holds included."""
        return self._list().generations

    def newest(self) -> Generation | None:
        return next((each for each in reversed(self.generations()) if not each.catalog.hold), None)

    def element_counts(self) -> dict[str, int]:
        """For each signal that has samples here, those of earlier CONFIGs too."""
        return self._list().element_counts

    def signals(self) -> list[StoredSignal]:
        """Those of the newest CONFIG, in its order."""
        newest = self.newest()
        signals = [signal for group in (newest.catalog.groups if newest else ()) for signal in group.signals]
        return sorted(signals, key=lambda signal: signal.cycle_offset_bytes)

    def config(self) -> Config | None:
        newest = self.newest()
        with self._lock:
            if newest and newest.catalog.config_payload != self._config[0]:
                self._config = newest.catalog.config_payload, decode_config(newest.catalog.config_payload)
            return self._config[1]

    def _list(self) -> _Listing:
        with self._lock:
            segment = self._segment = self._segment or open_for_reading(self._location)
            if segment is None:
                return self._listing
            revision = segment.revision[0]
            if revision == self._listing.revision:
                return self._listing
            fence_from_python()
            known = {each.slot: each for each in self._listing.generations if each.is_listed}
            # A copy, since numpy counts before it lists, and the writer may act in between.
            slots = segment.directory["serial"].copy().nonzero()[0].tolist()
            found = (known.get(slot) or Generation.listed_at(segment, slot) for slot in slots)
            generations = tuple(sorted(filter(None, found), key=lambda each: each.serial))
            element_counts = {
                signal.name: group.elements
                for each in sorted(generations, key=lambda each: each.origin)
                for group in each.catalog.groups
                for signal in group.signals
            }
            self._listing = _Listing(revision, generations, element_counts)
            return self._listing


class RingView(View):
    """One signal group's rings, live or held. It belongs to one thread at a time.

    Each method copies what it wants and then checks that the writer has not reused that memory meanwhile. If
    it has, the method reads again, so it never returns torn data.
    """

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
        def fill(rows: NDArray[Any]) -> int:
            # Half, since this goes by the producer's time, which may run slower than wall time.
            query = new(
                GapQuery, start_ns=start_ns, stop_ns=stop_ns, within_ns=within_ns // 2, out=point(rows)
            )
            return read_gaps(self.group, query)

        def read() -> NDArray[Any]:
            if not self.has_gaps:
                return NO_GAP_ROWS
            rows = zeros(GapRow, USUAL_GAPS)
            count = fill(rows)
            if count > len(rows):
                rows = zeros(GapRow, count)
                count = fill(rows)
            return rows[:count]

        return self.consistently(read)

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


class StoredBlock(NamedTuple):
    """Consecutive samples in the form that the rings store them in, so that the recorder expands nothing."""

    blocks: NDArray[Any]
    """TimeBlocks, each evenly spaced or with a stamp for each sample. The first may start earlier."""
    stamps_ns: Int64s
    """Of those samples that have one."""
    bends: Int64s
    """The first sample under each breakpoint that starts among them."""
    gaps: NDArray[Any]
    buckets: Int64s
    """The finest summaries that start among them, as rows of words."""
    values: list[NDArray[Any]]


def copy_stored_block(
    view: RingView, clock: ClockMap, columns: Sequence[int], first: int, end: int
) -> StoredBlock | None:
    """None if the first sample is no longer held raw."""
    group, signals = view.group, view.plan.signals
    bucket = np.dtype((np.int64, (BUCKET_BYTES + CELL_BYTES * len(signals)) // 8))

    def rows(ring: int, kind: np.dtype[Any], *, with_earlier: bool = False) -> NDArray[Any]:
        key = first if with_earlier else first - 1
        first_row = search.find_row_above(group, ring, FIRST_INDEX_OFFSET, key) - with_earlier
        end_row = search.find_row_above(group, ring, FIRST_INDEX_OFFSET, end - 1)
        # No more than one for each sample, whatever a lapped reader sees.
        return view.rows(1 + ring, kind, first_row, min(max(end_row, first_row), first_row + end - first))

    def stamps_of(blocks: NDArray[Any]) -> Int64s:
        stamped = np.flatnonzero(blocks["first_stamp"] != EVENLY_SPACED)
        if not len(stamped):
            return np.empty(0, np.int64)
        skipped, counts = _stamps_in_range(blocks, first, end)
        first_row = int((blocks["first_stamp"] + skipped)[stamped[0]])
        count = int(counts.sum().clip(0, end - first))
        return view.rows(1 + STAMPS, np.dtype(np.int64), first_row, first_row + count)

    def read() -> tuple[Int64s, NDArray[Any], Int64s, Int64s, Int64s, list[NDArray[Any]]] | None:
        if search.oldest_raw(group) > first:
            return None
        # The values first: they are what the writer overwrites soonest.
        values = [np.empty(end - first, signals[column].stored_type) for column in columns]
        for column, out in zip(columns, values, strict=True):
            search.read_values(group, np.array([column], np.int64), first, end - first, 0, out.view(np.uint8))
        ends_ns = np.empty(2, np.int64)
        search.read_times(group, first, ends_ns[:1])
        search.read_times(group, end - 1, ends_ns[1:])
        starts_ns = clock.breakpoints["stream_ns"]
        passed_ns = starts_ns[slice(*starts_ns.searchsorted(ends_ns, "right"))].tolist()
        bends = np.array([search.locate(group, each, ENDLESS_NS)[0] for each in passed_ns], np.int64)
        blocks = rows(BLOCKS, TimeBlock.dtype, with_earlier=True)
        return ends_ns, blocks, stamps_of(blocks), bends, rows(FIRST_LEVEL, bucket), values

    result = view.consistently(read)
    if result is None:
        return None
    ends_ns, blocks, stamps_ns, bends, buckets, values = result
    blocks, stamps_ns = _without_bursts(blocks, stamps_ns, first, end)
    gaps = view.gaps(*ends_ns.tolist()) if view.has_gaps else NO_GAP_ROWS
    return StoredBlock(blocks, stamps_ns, bends, gaps[gaps["index"] < end], buckets, values)


def _stamps_in_range(blocks: NDArray[Any], first: int, end: int) -> tuple[Int64s, Int64s]:
    """For each block, how many of its stamps lie before a range of samples, and how many within it."""
    starts, each = blocks["first_index"], np.maximum(blocks["burst_samples"], 1)
    edges = np.append(starts.clip(first, end), end)
    skipped = (edges[:-1] - starts) // each
    return skipped, (-((starts - edges[1:]) // each) - skipped) * (blocks["first_stamp"] != EVENLY_SPACED)


def _without_bursts(
    blocks: NDArray[Any], stamps_ns: Int64s, first: int, end: int
) -> tuple[NDArray[Any], Int64s]:
    """A block that has a stamp for each burst becomes an evenly spaced block for each."""
    has_bursts = blocks["burst_samples"] > 1
    if not has_bursts.any():
        return blocks, stamps_ns
    skipped, counts = _stamps_in_range(blocks, first, end)
    copies, is_anchor = np.where(has_bursts, counts, 1), np.repeat(has_bursts, counts)
    blocks, is_burst = np.repeat(blocks, copies), np.repeat(has_bursts, copies)
    numbers = np.arange(len(blocks)) + np.repeat(skipped - (np.cumsum(copies) - copies), copies)
    blocks["first_index"][is_burst] += (numbers * blocks["burst_samples"])[is_burst]
    blocks["first_ns"][is_burst], blocks["first_stamp"][is_burst] = stamps_ns[is_anchor], EVENLY_SPACED
    return blocks, stamps_ns[~is_anchor]
