"""Read a generation back as the cycles that its producer sent: each with all its signals' values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s
from pipeline.protocol.results import Gap
from pipeline.store.generation import Generation
from pipeline.store.query.envelope import gaps_of_rows
from pipeline.store.query.follower import GroupCursor

BATCH_SAMPLES = 2**18


class Cycles(NamedTuple):
    times_ns: Int64s
    """Of the first signal's first sample in each."""
    values: list[NDArray[Any]]
    """For each signal, a row for each cycle."""
    gaps: list[Gap]
    """Each ends at one of the times."""
    overrun: int
    """How many left the rings unread just before these."""


class CycleReader:
    def __init__(self, generation: Generation, names: Sequence[str]) -> None:
        self._names, self._next = names, 0
        catalog = generation.catalog
        self._columns: dict[tuple[int, str], list[int]] = defaultdict(list)
        for track, column in (catalog.places[name] for name in names):
            self._columns[track, catalog.groups[track].signals[column].stored_type].append(column)
        self._cursors = {track: GroupCursor(generation, track) for track, _ in self._columns}
        cycle_samples = sum(catalog.groups[catalog.places[name][0]].elements for name in names)
        self._batch_cycles = BATCH_SAMPLES // max(cycle_samples, 1) + 1

    def read(self) -> Cycles | None:
        """None if there is nothing new yet. Raises GoneError once the generation has been removed."""
        while self._cursors:
            held = [(each.fresh(), each.view.plan.elements) for each in self._cursors.values()]
            spans = [(-(-fresh.place.raw_first // n), fresh.place.end // n) for fresh, n in held if fresh]
            if len(spans) < len(held):
                break
            first = max(self._next, *(oldest for oldest, _ in spans))
            end = min(first + self._batch_cycles, *(newest for _, newest in spans))
            if first >= end:
                break
            if cycles := self._take(first, end):
                self._next = end
                return cycles
        return None

    def _take(self, first: int, end: int) -> Cycles | None:
        """None if the writer got there first."""
        values, lines_ns = {}, []
        for (track, _), columns in self._columns.items():
            view = self._cursors[track].view
            elements = view.plan.elements
            start, line_ns, stored = view.samples(columns, first * elements, end * elements)
            if start > first * elements:
                return None
            lines_ns.append(line_ns[::elements].copy())
            for column, row in zip(columns, stored, strict=True):
                signal = view.plan.signals[column]
                values[signal.name] = signal.physical(row).reshape(-1, elements)
        view = next(iter(self._cursors.values())).view
        clock, rows = view.clock_map(), view.gaps(int(lines_ns[0][0]), int(lines_ns[0][-1]))
        rows = rows[rows["index"] < end * view.plan.elements]
        spans_ns = clock.move_to_wall(np.stack((rows["before_ns"], rows["after_ns"]), axis=1))
        return Cycles(
            clock.move_to_wall(lines_ns[0]),
            [values[name] for name in self._names],
            gaps_of_rows(rows, spans_ns, -(2**62)),
            first - self._next,
        )
