"""One client's subscriptions: chosen signals, at its own range and width, at its own pace.

A frame is read only when the last has gone, so a slow client gets fewer frames, and never a backlog.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from pipeline.client.live_view import live_edge_ns, run_at, with_neighbours
from pipeline.client.queries import find_signals
from pipeline.errors import PipelineError
from pipeline.gateway import events
from pipeline.gateway.access import Permit, as_told
from pipeline.gateway.counters import Count, Counters, RefusalError, count_of
from pipeline.gateway.outbox import Message, Outbox
from pipeline.gateway.queries.disk_load import weigh
from pipeline.gateway.queries.runner import Plan, Queries
from pipeline.gateway.queries.subjects import Subject
from pipeline.protocol.queries import Handle, Subscribe, SubscriptionFrame
from pipeline.protocol.ranges import EARLIEST_NS
from pipeline.protocol.results import Run, Trace, has_expired_within
from pipeline.protocol.session import Refusal
from pipeline.store.query.signal_reader import SignalReader

log = logging.getLogger(__name__)


MAX_SUBSCRIPTIONS = 64
UNKNOWN_PERIOD_S = 1.0
"""One that has found none of its signals looks again this often, since a search for a name is slow."""


class _Span(NamedTuple):
    start_ns: int
    stop_ns: int


@dataclass(eq=False)
class _Subscription:
    request: Subscribe
    due_s: float = 0.0
    shown: object = None
    """What the last frame was made from."""

    @property
    def points(self) -> int:
        return (self.request.newest or self.request.n) * len(self.request.signals)


class Subscriptions:
    """Sends each subscription its frames in turn, from one task. One that fails is ended with an error."""

    def __init__(self, queries: Queries, outbox: Outbox, counters: Counters, permit: Permit) -> None:
        self._queries = queries
        self._outbox = outbox
        self._counters = counters
        self._permit = permit
        self._subscriptions: dict[Handle, _Subscription] = {}
        self._changed = asyncio.Event()

    def subscribe(self, request: Subscribe) -> None:
        """It replaces the subscription that has its id."""
        if request.id not in self._subscriptions and len(self._subscriptions) >= MAX_SUBSCRIPTIONS:
            raise PipelineError(
                f"a client may have {MAX_SUBSCRIPTIONS} subscriptions; unsubscribe from one first"
            )
        subscription = _Subscription(request, time.monotonic())
        self._queries.budget.check(subscription.points)
        replaced = self._subscriptions.get(request.id)
        if replaced:  # One that is being dragged keeps its turn.
            subscription.due_s = min(subscription.due_s, replaced.due_s)
        self._subscriptions[request.id] = subscription
        self._changed.set()

    def unsubscribe(self, handle: Handle) -> None:
        self._subscriptions.pop(handle, None)

    async def run(self) -> None:
        while not self._outbox.closed:
            self._changed.clear()
            subscription = min(self._subscriptions.values(), key=lambda each: each.due_s, default=None)
            if subscription and subscription.due_s <= time.monotonic():
                subscription.due_s = time.monotonic() + 1 / subscription.request.rate_hz
                await self._send(subscription)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(subscription.due_s - time.monotonic() if subscription else None):
                    await self._changed.wait()

    async def _send(self, subscription: _Subscription) -> None:
        request, queries = subscription.request, self._queries
        try:
            subject = await queries.subjects.find(request.shot)
            queries.budget.hold(self, subscription.points)
            threads = queries.threads_for(subscription.points, len(request.signals))
            frame = await queries.carry_out(subject, threads, partial(self._plan, subject, subscription))
            if frame and request.id in self._subscriptions:
                await self._outbox.reply(frame)
        except RefusalError as error:  # The gateway is busy, and the next round tries again.
            self._counters[error.count] += 1
        except PipelineError as error:
            await self._end(subscription, count_of(error), str(error), events.error_code(error))
        except Exception:
            log.exception("a subscription failed")
            await self._end(subscription, Count.INTERNAL_ERRORS, "the gateway failed at it; its log says why")
        finally:
            queries.budget.release(self)

    async def _end(self, subscription: _Subscription, count: Count, reason: str, code: str = "") -> None:
        self._counters[count] += 1
        if self._subscriptions.get(subscription.request.id) is subscription:
            del self._subscriptions[subscription.request.id]
            reason = as_told(reason, self._permit, self._queries.hub.state.settings.data_dir)
            message = f"subscription {subscription.request.id!r} has ended: {reason}"
            await self._outbox.reply(
                events.event(Refusal(message, code, problem=reason), subscription.request.req_id)
            )

    def _plan(self, subject: Subject, subscription: _Subscription) -> Plan[Message | None]:
        """There is no frame if it would show what the last one did."""
        request = subscription.request
        readers, unknown = find_signals(subject.hub, request.signals, may_find_none=True)
        if not readers:
            subscription.due_s = max(subscription.due_s, time.monotonic() + UNKNOWN_PERIOD_S)
        all_runs = {key: reader.runs() for key, reader in readers.items()}
        runs = {key: found for key, found in all_runs.items() if found}
        start_ns, stop_ns = request.range_ns
        if request.window_s is not None and runs:
            span_ns = round(request.window_s * 1e9)
            ends_ns = [found[-1].stop_ns for found in runs.values()]
            stop_ns = live_edge_ns(ends_ns, span_ns, time.time_ns()) if request.shared_edge else max(ends_ns)
            start_ns = max(stop_ns - span_ns, EARLIEST_NS)
        in_range = [
            (key, max(run.start_ns, start_ns), min(run.stop_ns, stop_ns))
            for key, found in runs.items()
            for run in found
            if run.meets(start_ns, stop_ns)
        ]
        if subscription.shown == (in_range, unknown.keys()):
            return Plan(False, lambda: None)
        subscription.shown = in_range, unknown.keys()

        def frame(traces: dict[str, Trace]) -> Message:
            return events.frame(
                SubscriptionFrame(request.id, request.req_id, unknown, start_ns, stop_ns, traces)
            )

        count = request.newest
        if count:
            return Plan(False, lambda: frame(_newest_traces(readers, runs, count, stop_ns)))
        load = weigh(readers, start_ns, stop_ns, request.n)

        def envelope(key: str, points: int) -> Trace:
            trace = readers[key].envelope(start_ns, stop_ns, points)
            if trace.resolution_ns or not request.neighbours or key not in runs:
                return trace
            interval, pixel_ns = _Span(start_ns, stop_ns), (stop_ns - start_ns) // points
            return with_neighbours(subject.hub, key, trace, interval, runs[key], pixel_ns)

        return Plan(load.is_heavy, lambda: frame({key: envelope(key, n) for key, n in load.points.items()}))


def _newest_traces(
    readers: Mapping[str, SignalReader], runs: Mapping[str, Sequence[Run]], count: int, stop_ns: int
) -> dict[str, Trace]:
    """Each signal's last samples, up to the last whole update by `stop_ns`."""
    traces = {}
    for key, own in runs.items():
        run = run_at(own, stop_ns)
        if run:
            traces[key] = _newest(readers[key].of_run(run), run, count, stop_ns)
    return traces


def _newest(reader: SignalReader, run: Run, count: int, stop_ns: int) -> Trace:
    unfinished = 0
    if stop_ns < run.stop_ns:
        last = reader.last(run.start_ns, stop_ns, 1)
        if not last or has_expired_within(last, int(last.time_ns[0]), stop_ns + 1):
            return Trace(last.time_ns[:0], last.values[:0])  # What is older would be taken for that time's.
        span, place = reader.raw_places(int(last.time_ns[0]), stop_ns)[-1]
        unfinished = place.end % span.view.plan.elements if reader.element is None else 0
    trace = reader.last(run.start_ns, min(stop_ns, run.stop_ns), count + unfinished)
    return Trace(trace.time_ns[: -unfinished or None], trace.values[: -unfinished or None])
