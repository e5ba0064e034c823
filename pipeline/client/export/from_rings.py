"""Lanes of a live hub.

A file is far slower to write than the rings are to read. So all samples first go to a binary spool, the
oldest of every signal first, and the rings are free to roll while the file is written.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.client.export.lanes import Lane, Series, Slice
from pipeline.client.hub import Hub
from pipeline.client.paging import Pager
from pipeline.errors import UnknownSignalError
from pipeline.store.results import Gap, Trace

_WITHIN_AN_EPOCH = ("loss", "pause")
"""Any other gap is a seam, at which a type may change or a cycle be cut short."""


class _Piece(NamedTuple):
    """In the spool: its times, its values, and if they are wanted the places at which cycles start."""

    offset_bytes: int
    samples: int
    dtype: np.dtype[Any]
    cycles: int | None
    gaps: tuple[Gap, ...]


@dataclass(eq=False, kw_only=True)
class _SpooledLane(Lane):
    spool: IO[bytes]
    pager: Pager
    with_cycles: bool
    pieces: list[_Piece] = field(default_factory=list)
    last_ns: int | None = None

    def fill(self, hub: Hub) -> None:
        """Spool the next samples."""
        (series,), trace = self.series, self.pager.read()
        series.has_expired, series.gaps = self.pager.has_expired, self.pager.gaps
        if not len(trace):
            return
        from_ns = trace.time_ns[0] if self.last_ns is None else self.last_ns
        gaps = [gap for gap in trace.gaps if from_ns <= gap.start_ns < gap.stop_ns <= trace.time_ns[-1]]
        seams = [int(trace.time_ns.searchsorted(g.stop_ns)) for g in gaps if g.cause not in _WITHIN_AN_EPOCH]
        for first, end in pairwise(sorted({0, *seams, len(trace)})):
            time_ns, values = trace.time_ns[first:end], trace.values[first:end]
            ends_ns = int(time_ns[0]), int(time_ns[-1])
            # A read across a seam gives one type for both sides, which may round one of them.
            if seams and len(alone := hub.read(series.column.key, *ends_ns)) == len(values):
                values = alone.values
            own = [gap for gap in gaps if ends_ns[0] <= gap.stop_ns <= ends_ns[1]]
            self._put(hub, Trace(time_ns, values, tuple(own)))
        self.last_ns = int(trace.time_ns[-1])

    def _put(self, hub: Hub, trace: Trace) -> None:
        (series,), time_ns, dtype = self.series, trace.time_ns, trace.values.dtype
        arrays, cycles = [time_ns, trace.values], None
        if self.with_cycles:
            firsts = hub.read(f"{series.column.key}[0]", int(time_ns[0]), int(time_ns[-1]))
            arrays, cycles = [*arrays, time_ns.searchsorted(firsts.time_ns)], len(firsts)
        self.pieces.append(_Piece(self.spool.tell(), len(trace), dtype, cycles, trace.gaps))
        for array in arrays:
            self.spool.write(np.ascontiguousarray(array).data)
        series.samples += len(trace)
        series.dtypes += [dtype] * (dtype not in series.dtypes)

    def slices(self, series: Sequence[Series], most_samples: int) -> Iterator[Slice]:
        for offset_bytes, samples, dtype, cycles, gaps in self.pieces:
            values_bytes = offset_bytes + 8 * samples
            starts = self._get(values_bytes + dtype.itemsize * samples, np.dtype("i8"), range(cycles or 0))
            for first in range(0, samples, most_samples):
                own = range(first, min(first + most_samples, samples))
                time_ns = self._get(offset_bytes, np.dtype("i8"), own)
                yield Slice(
                    time_ns,
                    None,
                    [self._get(values_bytes, dtype, own)],
                    [gap for gap in gaps if time_ns[0] <= gap.stop_ns <= time_ns[-1]],
                    range(len(own))
                    if cycles is None
                    else starts[(starts >= first) & (starts < own.stop)] - first,
                )

    def _get(self, offset_bytes: int, dtype: np.dtype[Any], places: range) -> NDArray[Any]:
        self.spool.seek(offset_bytes + dtype.itemsize * places.start)
        return np.frombuffer(self.spool.read(dtype.itemsize * len(places)), dtype)


def spooled_lanes(
    hub: Hub,
    series: Sequence[Series],
    range_ns: tuple[int, int],
    spool: IO[bytes],
    report: Callable[[float], None],
    *,
    with_cycles: bool,
) -> list[Lane]:
    """One for each signal that has samples."""
    lanes: list[_SpooledLane] = []
    for each in series:
        info = None if each.is_element or not with_cycles else each.info
        try:
            pager, elements = Pager(hub, each.column.key, *range_ns), info.elements if info else 1
            lanes.append(_SpooledLane([each], {elements}, spool=spool, pager=pager, with_cycles=bool(info)))
        except UnknownSignalError:
            each.is_missing = True
    reading = lanes
    while reading := [lane for lane in reading if not (lane.series[0].is_missing or lane.pager.is_done)]:
        report(1 - sum(1 - lane.pager.share_done for lane in reading) / len(series))
        oldest = min(reading, key=lambda lane: lane.pager.next_ns)
        try:
            oldest.fill(hub)
        except UnknownSignalError:
            oldest.series[0].is_missing = True
    return [lane for lane in lanes if lane.pieces]
