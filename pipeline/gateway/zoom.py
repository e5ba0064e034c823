"""Answers `zoom` and `/api/zoom` from the rings, the history or a shot, within the gateway's limits."""

from __future__ import annotations

import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pipeline.client.hub import DEFAULT_ENVELOPE_POINTS
from pipeline.client.local import LocalHub
from pipeline.gateway import disk_load, lookup
from pipeline.gateway.counters import Count, RefusalError
from pipeline.gateway.outbox import Message
from pipeline.gateway.requests import Zoom
from pipeline.gateway.selection import range_ns
from pipeline.gateway.subjects import Subject, Subjects
from pipeline.gateway.zoom_reply import Zoomed, encode_zoom
from pipeline.protocol.results import Trace
from pipeline.store.query.signal_reader import SignalReader

SMALL_POINTS = 50_000
"""A screenful of traces. Such a reply never waits for a larger one, nor is refused because of one."""
SMALL_KEYS = 64
"""Each signal costs a search of the rings, however few points it gives."""
FULL_REPLIES_HELD = 4
"""Larger replies that await their clients may total this many of the largest allowed."""


def points_of(trace: Trace) -> int:
    """Where raw samples have expired, a long history may have far more gaps than points."""
    return max(len(trace), len(trace.gaps))


class PointBudget:
    """Bounds one reply, and all the large replies that are being made or sent. Any thread may use it."""

    def __init__(self, max_zoom_points: int) -> None:
        self.max_zoom_points = max_zoom_points
        self._held: dict[object, int] = {}
        self._lock = threading.Lock()

    def check(self, points: int) -> None:
        if points > self.max_zoom_points:
            raise RefusalError(
                Count.OVERSIZED_ZOOMS,
                f"the reply would have at least {points} points, over the limit of {self.max_zoom_points}"
                " (MaxZoomPoints); ask for a shorter range, fewer signals or a smaller n",
            )

    def hold(self, holder: object, points: int) -> None:
        """Raise a holder's share to at least `points`, or refuse."""
        self.check(points)
        with self._lock:
            own = self._held.get(holder, 0)
            if points <= max(own, SMALL_POINTS):
                return
            if sum(self._held.values()) - own + points > FULL_REPLIES_HELD * self.max_zoom_points:
                raise RefusalError(
                    Count.BUSY_ZOOMS,
                    f"large replies to other clients fill the limit of {FULL_REPLIES_HELD} times"
                    f" {self.max_zoom_points} points (MaxZoomPoints); try again, or ask for at most"
                    f" {SMALL_POINTS} points",
                )
            self._held[holder] = points

    def lower(self, holder: object, points: int) -> None:
        """For a reply that has come out smaller than was feared."""
        with self._lock:
            if self._held.pop(holder, 0) and points > SMALL_POINTS:
                self._held[holder] = points

    def release(self, holder: object) -> None:
        with self._lock:
            self._held.pop(holder, None)


@dataclass(eq=False)
class _Query:
    subject: Subject
    start_ns: int
    stop_ns: int
    points: int
    """For each signal; 0 for every sample."""
    histories: dict[str, SignalReader] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    allowed: dict[str, int] = field(default_factory=dict)
    """`points`, as the limits leave them for each key."""


class Zoomer:
    def __init__(
        self,
        hub: LocalHub,
        subjects: Subjects,
        budget: PointBudget,
        small_threads: Executor,
        large_threads: Executor,
    ) -> None:
        self._hub = hub
        self._subjects = subjects
        self._small_threads = small_threads
        self._large_threads = large_threads
        self._budget = budget

    @asynccontextmanager
    async def answer(self, request: Zoom) -> AsyncIterator[Message]:
        """The reply counts against the budget until the block ends, so send it inside."""
        subject = await self._subjects.find(request.shot)
        query = _Query(subject, *range_ns(request.t0, request.t1), self._points(request.n))
        try:
            keys = await subject.run(
                self._small_threads, partial(lookup.keys_of, subject.hub, request.signals)
            )
            threads = self._small_threads if len(keys) <= SMALL_KEYS else self._large_threads
            if await subject.run(threads, partial(self._plan, query, keys)):
                threads = self._large_threads
            yield await subject.run(
                threads, partial(encode_zoom, request.req_id, self._read(query), query.unknown)
            )
        finally:
            self._budget.release(query)

    def _points(self, asked: float | None) -> int:
        if asked is None:
            return min(DEFAULT_ENVELOPE_POINTS, self._hub.state.max_points)
        return 0 if asked <= 0 else max(int(asked), 2)  # A minimum and a maximum.

    def _plan(self, query: _Query, keys: list[str]) -> bool:
        """Find the signals, and refuse before reading if they are too much. Returns whether it is large."""
        histories, query.unknown = lookup.find(query.subject.hub, keys)
        query.histories = {key: history.flattened() for key, history in histories.items()}
        is_large = self._expected_points(query) > SMALL_POINTS
        points = min(query.points, self._budget.max_zoom_points)
        is_heavy, query.allowed = disk_load.weigh(query.histories, query.start_ns, query.stop_ns, points)
        return is_heavy or is_large

    def _expected_points(self, query: _Query) -> int:
        most = query.points * len(query.histories)
        if 0 < most <= min(SMALL_POINTS, self._budget.max_zoom_points):
            return most
        expected = 0
        for history in query.histories.values():
            count = history.count(query.start_ns, query.stop_ns)
            expected += min(count, query.points or count)
            self._budget.hold(query, expected)
        return expected

    def _read(self, query: _Query) -> Iterator[Zoomed]:
        total = 0
        for key, history in query.histories.items():
            if points := query.allowed[key]:
                trace = history.envelope(query.start_ns, query.stop_ns, points)
            else:
                trace = history.read(query.start_ns, query.stop_ns)
            # The plan saw neither the samples that have arrived since, nor those left only as summaries.
            total += points_of(trace)
            self._budget.hold(query, total)
            yield Zoomed(key, trace, _invalid_count(history, trace, query))


def _invalid_count(history: SignalReader, trace: Trace, query: _Query) -> int:
    if not len(trace.invalid_ns):
        return len(trace) - int(np.count_nonzero(np.isfinite(trace.values)))
    # An envelope leaves them out. Its last span bounds the count, since more may have arrived by now.
    return history.measure(query.start_ns, min(query.stop_ns, int(trace.invalid_ns[-1, 1]))).invalid
