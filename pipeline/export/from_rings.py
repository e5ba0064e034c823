"""Lanes of a live hub.

A file is far slower to write than the rings are to read. So all samples first go to a binary spool, the
oldest of every signal first, and the rings are free to roll while the file is written.
"""

from __future__ import annotations

import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.client.missing_samples import by_cause
from pipeline.client.paging import Pager, Queries
from pipeline.errors import UnknownSignalError
from pipeline.export.job import ExportBlock, ExportedSignal, SignalGroup
from pipeline.protocol.results import CountedGap, Coverage, Gap, Measurement, Run, Trace
from pipeline.store.query.totals import RunningTotals

if TYPE_CHECKING:
    from pipeline.client.local import LocalHub
    from pipeline.store.query.signal_reader import SignalReader
    from pipeline.store.query.span_finder import SharedSpans

ROUND_S = 0.05
"""A layout of the rings serves this long, which is far less than the shortest ring lasts."""
FETCHED_SIGNALS = 256
Envelopes = Callable[[Sequence[str], int, int], dict[str, Trace]]
_WITHIN_AN_EPOCH = ("loss", "pause")
"""Any other gap is a seam, at which a type may change or a cycle be cut short."""


class SharedQueries:
    """A local hub's, with each track laid out once for many signals. That is most of a small query's cost."""

    def __init__(self, hub: LocalHub) -> None:
        self._hub, self._due_s = hub, 0.0
        self._shared: SharedSpans = {}

    def runs(self, key: str) -> list[Run]:
        return self._history(key).runs()

    def read(self, key: str, start_ns: int, stop_ns: int) -> Trace:
        return self._history(key).read(start_ns, stop_ns)

    def measure(self, key: str, start_ns: int, stop_ns: int) -> Measurement:
        return self._history(key).measure(start_ns, stop_ns)

    def coverage(self, key: str, start_ns: int, stop_ns: int, max_gaps: int) -> Coverage:
        return self._history(key).coverage(start_ns, stop_ns, max_gaps)

    def _history(self, key: str) -> SignalReader:
        if time.monotonic() >= self._due_s:
            self._shared, self._due_s = {}, time.monotonic() + ROUND_S
        return self._hub.signal_reader_of(self._hub.resolve(key), self._shared)


class ShortSignals:
    """Reads signals that have few samples in a range many at a time, and then answers for each from that.

    Signals with the same times also share their other answers.
    """

    def __init__(self, hub: Queries, envelopes: Envelopes | None) -> None:
        self._hub, self._envelopes = hub, envelopes
        self._traces: dict[str, Trace] = {}
        self._shared: dict[object, tuple[Coverage, list[Run]]] = {}

    def fetch(self, keys: Sequence[str], range_ns: tuple[int, int]) -> None:
        """It forgets those before. An element is left out, since its envelope would read all its samples."""
        whole = [key for key in keys if not key.endswith("]")]
        found = self._envelopes(whole, *range_ns) if self._envelopes and len(whole) > 1 else {}
        self._traces = {
            key: trace
            for key, trace in found.items()
            if len(trace) and not (trace.resolution_ns or trace.seams)
        }
        self._shared = {}

    def answers_for(self, key: str, range_ns: tuple[int, int]) -> _OneTrace | None:
        """None unless it has been fetched, and the hub still has just those samples."""
        if (trace := self._traces.get(key)) is None:
            return None
        times = key.partition(":")[0], trace.time_ns.tobytes(), trace.gaps
        if times not in self._shared:
            self._shared[times] = self._hub.coverage(key, *range_ns, max_gaps=1), self._hub.runs(key)
        coverage, runs = self._shared[times]
        runs = [run for run in runs if run.meets(*range_ns)]
        return (
            _OneTrace(trace, coverage, runs)
            if len(runs) == 1 and coverage.raw_samples == len(trace)
            else None
        )


@dataclass(frozen=True)
class _OneTrace:
    """The queries of a signal's export, where one trace has all its samples."""

    trace: Trace
    covered: Coverage
    own_runs: list[Run]

    def runs(self, key: str) -> list[Run]:
        return self.own_runs

    def read(self, key: str, start_ns: int, stop_ns: int) -> Trace:
        return self.trace

    def measure(self, key: str, start_ns: int, stop_ns: int) -> Measurement:
        tally = RunningTotals()
        tally.add_values(self.trace.values)
        return tally.result()

    def coverage(self, key: str, start_ns: int, stop_ns: int, max_gaps: int) -> Coverage:
        return self.covered


class _Piece(NamedTuple):
    """In the spool: its times, its values, and if they are wanted the places at which cycles start."""

    offset_bytes: int
    samples: int
    dtype: np.dtype[Any]
    cycles: int | None
    gaps: tuple[Gap, ...]
    run: int


@dataclass(eq=False, kw_only=True)
class _SpooledGroup(SignalGroup):
    spool: IO[bytes]
    pagers: list[Pager]
    """One for each of its `runs`."""
    turn: int = 0
    """The number of the run that is being read."""
    with_cycles: bool
    pieces: list[_Piece] = field(default_factory=list)
    last_ns: int | None = None
    expected_samples: int
    """As many as were raw when the export began."""

    @property
    def is_done(self) -> bool:
        return self.series[0].is_missing or self.turn == len(self.pagers)

    @property
    def share_done(self) -> float:
        if self.is_done:
            return 1.0
        return (self.turn + self.pagers[self.turn].share_done) / len(self.pagers)

    @property
    def age(self) -> tuple[int, int]:
        """Least for the group whose next samples came first."""
        return self.turn - len(self.pagers), self.pagers[self.turn].next_ns

    def fill(self, hub: Queries) -> None:
        """Spool the next samples."""
        (series,), pager = self.series, self.pagers[self.turn]
        gaps_before, trace = pager.gaps, pager.read()
        series.gaps += pager.gaps - gaps_before
        if len(trace):
            self._spool(hub, trace)
        if pager.is_done:
            self.turn += 1

    def count_overtaken(self) -> None:
        """Once it is done: those that the rings dropped before they were read have expired too."""
        (series,) = self.series
        if series.extent_ns is None or (samples := self.expected_samples - series.samples) <= 0:
            return
        first_ns, last_ns = series.extent_ns
        holes = [gap for pager in self.pagers for gap in pager.expired] or [
            Gap(first_ns - 1, last_ns + 1, "expired")
        ]
        start_ns, stop_ns = min(gap.start_ns for gap in holes), max(gap.stop_ns for gap in holes)
        lacking_ns = (last_ns - first_ns) * samples // max(self.expected_samples - 1, 1)
        overtaken = CountedGap(start_ns, stop_ns, "expired", samples=samples, lacking_ns=lacking_ns)
        series.lacking = by_cause((*series.lacking, overtaken))

    def _spool(self, hub: Queries, trace: Trace) -> None:
        (series,), from_ns, gaps = self.series, int(trace.time_ns[0]), list[Gap]()
        if self.last_ns is not None and self.pieces[-1].run == self.turn:
            from_ns = self.last_ns
        elif self.last_ns is not None:
            gaps.append(Gap(self.last_ns, from_ns, "restart"))
            series.gaps += 1
        gaps += [gap for gap in trace.gaps if from_ns <= gap.start_ns < gap.stop_ns <= trace.time_ns[-1]]
        key = series.column.key + self.runs[self.turn].suffix
        seams = [int(trace.time_ns.searchsorted(g.stop_ns)) for g in gaps if g.cause not in _WITHIN_AN_EPOCH]
        for first, end in pairwise(sorted({0, *seams, len(trace)})):
            time_ns, values = trace.time_ns[first:end], trace.values[first:end]
            ends_ns = int(time_ns[0]), int(time_ns[-1])
            # A read across a seam gives one type for both sides, which may round one of them.
            if seams and len(alone := hub.read(key, *ends_ns)) == len(values):
                values = alone.values
            own = [gap for gap in gaps if ends_ns[0] <= gap.stop_ns <= ends_ns[1]]
            self._put(hub, Trace(time_ns, values, tuple(own)))
        self.last_ns = int(trace.time_ns[-1])

    def _put(self, hub: Queries, trace: Trace) -> None:
        (series,), time_ns, dtype = self.series, trace.time_ns, trace.values.dtype
        arrays, cycles = [time_ns, trace.values], None
        if self.with_cycles and series.info:
            key = f"{series.info.key}[0]{self.runs[self.turn].suffix}"
            firsts = hub.read(key, int(time_ns[0]), int(time_ns[-1]))
            arrays, cycles = [*arrays, time_ns.searchsorted(firsts.time_ns)], len(firsts)
        self.pieces.append(_Piece(self.spool.tell(), len(trace), dtype, cycles, trace.gaps, self.turn))
        for array in arrays:
            self.spool.write(np.ascontiguousarray(array).data)
        series.samples += len(trace)
        series.dtypes += [dtype] * (dtype not in series.dtypes)

    def slices(self, series: Sequence[ExportedSignal], max_samples: int) -> Iterator[ExportBlock]:
        for offset_bytes, samples, dtype, cycles, gaps, run in self.pieces:
            values_bytes = offset_bytes + 8 * samples
            starts = self._get(values_bytes + dtype.itemsize * samples, np.dtype("i8"), range(cycles or 0))
            for first in range(0, samples, max_samples):
                own = range(first, min(first + max_samples, samples))
                time_ns = self._get(offset_bytes, np.dtype("i8"), own)
                yield ExportBlock(
                    time_ns,
                    None,
                    [self._get(values_bytes, dtype, own)],
                    [gap for gap in gaps if time_ns[0] <= gap.stop_ns <= time_ns[-1]],
                    range(len(own))
                    if cycles is None
                    else starts[(starts >= first) & (starts < own.stop)] - first,
                    run=run,
                )

    def _get(self, offset_bytes: int, dtype: np.dtype[Any], places: range) -> NDArray[Any]:
        self.spool.seek(offset_bytes + dtype.itemsize * places.start)
        return np.frombuffer(self.spool.read(dtype.itemsize * len(places)), dtype)


def spooled_groups(
    hub: Queries,
    series: Sequence[ExportedSignal],
    range_ns: tuple[int, int],
    spool: IO[bytes],
    report: Callable[[float], None],
    *,
    with_cycles: bool,
    envelopes: Envelopes | None,
) -> list[SignalGroup]:
    """One for each signal that has samples. `envelopes` is the hub's, if they are exact where they fit."""
    groups, short = list[_SpooledGroup](), ShortSignals(hub, envelopes)
    for number, each in enumerate(series):
        report(0.0)
        if number % FETCHED_SIGNALS == 0:
            short.fetch([own.column.key for own in series[number : number + FETCHED_SIGNALS]], range_ns)
        try:
            fetched = short.answers_for(each.column.key, range_ns)
            groups.append(group := _group(fetched or hub, each, range_ns, spool, with_cycles=with_cycles))
            if fetched:
                group.fill(hub)
                group.pagers, group.turn = [], 0  # They would keep the trace in memory.
        except UnknownSignalError:
            each.is_missing = True
    waiting = [(group.age, number) for number, group in enumerate(groups) if not group.is_done]
    heapq.heapify(waiting)
    done = float(len(series) - len(waiting))
    while waiting:
        report(min(done / len(series), 1.0))
        group = groups[number := heapq.heappop(waiting)[1]]
        share_before = group.share_done
        try:
            group.fill(hub)
        except UnknownSignalError:
            group.series[0].is_missing = True
        done += group.share_done - share_before
        if group.is_done:
            group.count_overtaken()
        else:
            heapq.heappush(waiting, (group.age, number))
    return [group for group in groups if group.pieces]


def _group(
    hub: Queries, series: ExportedSignal, range_ns: tuple[int, int], spool: IO[bytes], *, with_cycles: bool
) -> _SpooledGroup:
    key, info = series.column.key, None if series.is_element or not with_cycles else series.info
    series.take_coverage(coverage := hub.coverage(key, *range_ns, max_gaps=1))
    raw_ns = series.extent_ns
    runs = [run for run in hub.runs(key) if run.meets(*raw_ns)] if raw_ns else []
    pagers = [Pager(hub, key, run, *raw_ns, coverage.raw_samples) for run in runs] if raw_ns else []
    group = _SpooledGroup(
        [series],
        {info.elements if info else 1},
        runs=runs,
        spool=spool,
        pagers=pagers,
        with_cycles=bool(info),
        expected_samples=coverage.raw_samples,
    )
    if group.is_done:
        group.count_overtaken()
    return group
