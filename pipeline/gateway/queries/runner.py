"""Runs queries off the event loop, within the gateway's limit on the points of its replies."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from pipeline.client.local import LocalHub
from pipeline.gateway import events
from pipeline.gateway.counters import Count, RefusalError
from pipeline.gateway.outbox import Message
from pipeline.gateway.queries.disk_load import weigh
from pipeline.gateway.queries.keys import keys_of
from pipeline.gateway.queries.subjects import Subject, Subjects
from pipeline.protocol.queries import Query, Ranged, SignalsQuery
from pipeline.protocol.results import Trace

T = TypeVar("T")

MAX_PART_POINTS = 500_000
"""Of one reply to a long `read`. Up to 8 MB: enough to fill a fast link, and others still get their turn."""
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

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Gives `hold` for one reply. What that holds is released when the block ends."""
        holder = object()
        try:
            yield partial(self.hold, holder)
        finally:
            self.release(holder)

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


class Plan(NamedTuple, Generic[T]):
    """The work of a query whose signals have been found, and whether it is for the large replies' threads."""

    is_heavy: bool
    work: Callable[[], T]


@dataclass(frozen=True)
class Queries:
    """The threads and the budget that queries share. Small replies have threads of their own, so that a
    screenful of traces never waits behind someone's large read."""

    hub: LocalHub
    subjects: Subjects
    budget: PointBudget
    small_threads: Executor
    large_threads: Executor

    @property
    def part_points(self) -> int:
        return min(MAX_PART_POINTS, self.budget.max_zoom_points)

    def threads_for(self, points: int, keys: int) -> Executor:
        return self.small_threads if points <= SMALL_POINTS and keys <= SMALL_KEYS else self.large_threads

    async def carry_out(self, subject: Subject, threads: Executor, plan: Callable[[], Plan[T]]) -> T:
        """Work that turns out to be heavy is moved out of the way of small replies."""

        def begin() -> Plan[T]:
            planned = plan()
            if planned.is_heavy and threads is not self.large_threads:
                return planned
            result = planned.work()
            return Plan(False, lambda: result)

        is_heavy, work = await subject.run(threads, begin)
        return await subject.run(self.large_threads, work) if is_heavy else work()

    async def answer(self, query: Query[Any]) -> Message:
        """The reply to any query that has a handler in client/queries.py."""
        subject, threads = await self.subjects.find(query.shot), self.small_threads
        hub = subject.hub
        if isinstance(query, SignalsQuery):
            keys = await subject.run(threads, partial(keys_of, hub, query.signals))
            query, threads = query.model_copy(update={"signals": keys}), self.threads_for(0, len(keys))

        def plan() -> Plan[Message]:
            is_heavy = query.is_slow
            if isinstance(query, Ranged):
                is_heavy |= weigh(hub.signal_readers(query.scanned_keys), *query.range_ns).is_heavy
            return Plan(is_heavy, lambda: events.reply(query, hub.ask(query)))

        return await self.carry_out(subject, threads, plan)
