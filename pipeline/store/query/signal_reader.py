"""Queries on one signal, by wall time, across all that the rings, the holds and the disk have of it.

Start here to follow a query. `span_finder` finds the signal's spans, and a `SignalRange` of those is then
read, reduced (`envelope`), measured (`measure`) or counted (`coverage`).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.protocol.ranges import checked_range_ns
from pipeline.protocol.results import (
    Coverage,
    Measurement,
    Run,
    StreamRange,
    Trace,
    extent_of_runs,
    joined_values,
)
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.envelope import envelope_of
from pipeline.store.query.measure import measurement_of
from pipeline.store.query.signal_range import SignalRange, check_size
from pipeline.store.query.span_finder import Disk, SharedSpans, SpanFinder
from pipeline.store.query.spans import Span, split_runs
from pipeline.store.query.view import GoneError, HoleError, Place
from pipeline.store.reader import StoreReader

Result = TypeVar("Result")

MAX_ATTEMPTS = 20
"""Another is needed only if the writer removes a generation in the course of this one."""
MAX_OVERTAKEN_ATTEMPTS = 3
"""The history may have what the rings have just dropped. After so many, a read gives what it got."""
MAX_HOLES = 10_000
"""Each damaged file that a query finds costs it one more attempt."""


class SignalReader:
    """Answers queries about one signal. A query is repeated if its samples are removed while it runs.

    Ranges include both ends. Where runs overlap in wall time, a query takes in them all, unless `stream`
    picks some. `element` picks one of each cycle's values. Those have no summaries, only raw samples.

    Readers that are given one `shared` dict find each group's spans once between them, and so see the rings
    as they were at the first query. They belong to one thread, for one round of queries.
    """

    def __init__(
        self,
        store: StoreReader | None,
        name: str,
        element: int | None = None,
        shared: SharedSpans | None = None,
        disk: Disk | None = None,
        stream: StreamRange | None = None,
    ) -> None:
        self._finder = SpanFinder(store, disk, name, element, shared, stream)
        self.element = element

    def of_run(self, run: Run) -> SignalReader:
        return self._with(replace(self._finder, stream=run.stream))

    def flattened(self) -> SignalReader:
        """For a client that needs rising times: of the runs that reach over a time, it has the newest."""
        return self._with(replace(self._finder, is_flat=True))

    def runs(self) -> list[Run]:
        """Oldest first."""

        def of_element(whole: SignalRange) -> list[Run]:
            return list(filter(None, map(whole.run_of, split_runs(whole.spans))))

        if self.element is None:
            return self._retrying(lambda _: self._finder.runs())
        return self._query(-ENDLESS_NS, ENDLESS_NS, of_element)

    def extent(self) -> tuple[int, int] | None:
        return extent_of_runs(self.runs())

    def coverage(self, start_ns: int, stop_ns: int, max_gaps: int | None = None) -> Coverage:
        """Beyond `max_gaps`, the nearest gaps of a cause are joined. With 0, none is looked for."""
        return self._query(start_ns, stop_ns, lambda asked: asked.coverage(max_gaps))

    def count(self, start_ns: int, stop_ns: int) -> int:
        """How many samples `read` would give."""
        return self._query(start_ns, stop_ns, SignalRange.count)

    def time_of_nth(self, start_ns: int, stop_ns: int, number: int) -> int | None:
        """The time of `read(...).time_ns[number]`, or None if there are too few. It reads no values."""
        return self._query(start_ns, stop_ns, lambda asked: asked.time_of_nth(number))

    def read(self, start_ns: int, stop_ns: int) -> Trace:
        """Every raw sample of the range, run after run."""
        return self._query(start_ns, stop_ns, SignalRange.read)

    def first(self, start_ns: int, stop_ns: int, count: int) -> Trace:
        """The first `count` samples that `read` would give, with its gaps up to the last of those."""
        return self._query(start_ns, stop_ns, lambda asked: asked.first(count))

    def last(self, start_ns: int, stop_ns: int, count: int) -> Trace:
        """The last `count` samples that `read` would give, with its gaps from the first of those."""
        finder, range_ns = self._finder, checked_range_ns(start_ns, stop_ns)

        def query(needs_every_sample: bool) -> Trace:
            # A live view must not touch the disk, however early its range starts.
            from_ns = None
            if finder.disk:
                from_ns = SignalRange(finder, finder.spans_in_memory(), *range_ns).time_of_nth(-count)
            spans = finder.spans(range_ns[0] if from_ns is None else from_ns)
            return SignalRange(finder, spans, *range_ns, needs_every_sample).last(count)

        return self._retrying(query)

    def envelope(self, start_ns: int, stop_ns: int, points: int) -> Trace:
        """At most `points` samples: all of them if they fit, otherwise each column's extremes."""
        if not points >= 2:
            raise PipelineError(f"an envelope needs at least 2 points, not {points}")
        return self._query(start_ns, stop_ns, lambda asked: envelope_of(asked, int(min(points, ENDLESS_NS))))

    def measure(self, start_ns: int, stop_ns: int) -> Measurement:
        return self._query(start_ns, stop_ns, measurement_of)

    def range(self, start_ns: int, stop_ns: int) -> SignalRange:
        """For a caller that needs several answers about the very same samples, or more than fit in memory."""
        return self._query(start_ns, stop_ns, lambda asked: asked)

    def raw_places(self, start_ns: int, stop_ns: int) -> list[tuple[Span, Place]]:
        """Where the samples are that `read` would give, in its order. It refuses what `read` would."""
        parts = self._query(start_ns, stop_ns, lambda asked: list(asked.parts(asked.spans)))
        check_size(parts)
        return [(span, place) for span, place, _ in parts if place.raw]

    def disk_places(self, start_ns: int, stop_ns: int) -> list[tuple[Span, Place]]:
        """What the disk would answer for, raw or summarised."""

        def find(asked: SignalRange) -> list[tuple[Span, Place]]:
            on_disk = (span for span in asked.spans if span.view.is_on_disk)
            return [(span, place) for span, place, _ in asked.parts(on_disk)]

        return self._query(start_ns, stop_ns, find)

    def _with(self, finder: SpanFinder) -> SignalReader:
        other = copy(self)
        other._finder = finder
        return other

    def _query(self, start_ns: int, stop_ns: int, answer: Callable[[SignalRange], Result]) -> Result:
        finder, range_ns = self._finder, checked_range_ns(start_ns, stop_ns)

        def query(needs_every_sample: bool) -> Result:
            return answer(SignalRange(finder, finder.spans(range_ns[0]), *range_ns, needs_every_sample))

        return self._retrying(query)

    def _retrying(self, query: Callable[[bool], Result]) -> Result:
        """`query` is told whether to give up an attempt that the writer overtakes."""
        attempts = holes = 0
        while attempts < MAX_ATTEMPTS and holes < MAX_HOLES:
            try:
                return query(self._finder.disk is not None and attempts < MAX_OVERTAKEN_ATTEMPTS)
            except HoleError:
                holes += 1
            except GoneError:
                attempts += 1
            self._finder.forget()
        raise PipelineError("the samples are replaced faster than they can be read; try a shorter range")


def traces_like(
    example: Trace, reader: SignalReader, names: Sequence[str], start_ns: int, stop_ns: int
) -> list[Trace] | None:
    """The traces of many short signals that share their times. Finding samples costs more than copying them.

    `example` is every sample that `reader` has in the range, and `names` are in all the same groups as its
    signal. Returns None if the samples have changed since, so that each signal has to be asked by itself.
    """
    blocks: list[list[NDArray[Any]]] = []
    done = 0
    try:
        for span, place in reader.raw_places(start_ns, min(stop_ns, int(example.time_ns[-1]))):
            view = span.view
            columns = [view.column_of(name) for name in names]
            first, stream_ns, stored = view.mixed_samples(columns, place.raw.start, place.end)
            expected_ns = example.time_ns[done : done + len(stream_ns)]
            if first > place.raw.start or not np.array_equal(span.clock.move_to_wall(stream_ns), expected_ns):
                return None
            signals = (view.plan.signals[column] for column in columns)
            blocks.append([signal.physical(row.copy()) for signal, row in zip(signals, stored, strict=True)])
            done += len(stream_ns)
    except (GoneError, KeyError):  # A KeyError is a CONFIG that has just dropped a signal.
        return None
    if done != len(example):
        return None
    return [
        replace(example, time_ns=example.time_ns.copy(), values=joined_values(own))
        for own in zip(*blocks, strict=True)
    ]
