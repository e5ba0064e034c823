"""Runs the queries that we add to StreamHub's protocol, within the limits that `zoom` has."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

from pipeline.client.local import LocalHub
from pipeline.client.remote import query_json
from pipeline.client.remote.trace_frames import encode_traces
from pipeline.client.remote.trigger_json import seconds
from pipeline.gateway import events, lookup
from pipeline.gateway.outbox import Message, Outbox
from pipeline.gateway.query_requests import Describe, GetEnvelopes, GetExtent, Measure, Read
from pipeline.gateway.raw_piece import PIECE_POINTS, piece_end_ns
from pipeline.gateway.threads import run_in
from pipeline.gateway.zoom import SMALL_KEYS, SMALL_POINTS, PointBudget
from pipeline.store.history import SignalHistory
from pipeline.store.results import Trace


def traces_frame(header: dict[str, Any], traces: dict[str, Trace]) -> Message:
    return Message(encode_traces(header, traces), is_text=False)


class Queries:
    def __init__(
        self, hub: LocalHub, budget: PointBudget, small_threads: Executor, large_threads: Executor
    ) -> None:
        self.hub = hub
        self.budget = budget
        self.small_threads = small_threads
        self._large_threads = large_threads
        self.piece_points = min(PIECE_POINTS, budget.max_zoom_points)

    def threads_for(self, points: int, keys: int = 1) -> Executor:
        return self.small_threads if points <= SMALL_POINTS and keys <= SMALL_KEYS else self._large_threads

    async def describe(self, request: Describe) -> Message:
        def describe() -> Message:
            fields = {"sources": [query_json.source_json(each) for each in self.hub.sources()]}
            if request.signals:
                fields["signals"] = [query_json.signal_json(each) for each in self.hub.signals()]
            return events.reply("description", request.req_id, **fields)

        return await run_in(self.small_threads, describe)

    async def extent(self, request: GetExtent) -> Message:
        def extent(history: SignalHistory) -> dict[str, Any] | None:
            if (held := history.extent()) is None:
                return None
            return {"t0": seconds(held[0]), "t1": seconds(held[1]), "startNs": held[0], "stopNs": held[1]}

        return await self._of_each("extent", request, extent, skips_unknown=request.skip_unknown)

    async def measure(self, request: Measure) -> Message:
        asked = request.range_ns
        return await self._of_each(
            "measurement", request, lambda history: query_json.measurement_json(history.measure(*asked))
        )

    async def read(self, request: Read, outbox: Outbox) -> None:
        holder = object()
        try:
            points, encode = await run_in(self.small_threads, partial(self._plan_read, request, holder))
            await outbox.reply(await run_in(self.threads_for(points), encode))
        finally:
            self.budget.release(holder)

    async def envelopes(self, request: GetEnvelopes, outbox: Outbox) -> None:
        holder, asked, most = object(), request.range_ns, request.n * len(request.signals)

        def encode() -> Message:
            histories, traces = self.hub.histories(request.signals), dict[str, Trace]()
            if most > min(SMALL_POINTS, self.budget.max_zoom_points):
                self.budget.hold(
                    holder, sum(min(each.count(*asked), request.n) for each in histories.values())
                )
            total = 0
            for key, history in histories.items():
                traces[key] = history.envelope(*asked, min(request.n, self.budget.max_zoom_points))
                total += len(traces[key])
                self.budget.hold(holder, total)  # The count left out what has only summaries.
            return traces_frame({"type": "envelopes", "reqId": request.req_id}, traces)

        try:
            await outbox.reply(await run_in(self.threads_for(most, len(request.signals)), encode))
        finally:
            self.budget.release(holder)

    async def _of_each(
        self,
        kind: str,
        request: GetExtent | Measure,
        query: Callable[[SignalHistory], Any],
        *,
        skips_unknown: bool = False,
    ) -> Message:
        def answer() -> Message:
            histories, unknown = (
                (self.hub.histories(keys), {}) if skips_unknown else lookup.find(self.hub, keys)
            )
            signals = {key: query(history) for key, history in histories.items()}
            return events.reply(kind, request.req_id, signals=signals, unknown=unknown)

        keys = await run_in(self.small_threads, partial(lookup.keys_of, self.hub, request.signals))
        return await run_in(self.threads_for(0, len(keys)), answer)

    def _plan_read(self, request: Read, holder: object) -> tuple[int, Callable[[], Message]]:
        """The points expected, and the work that makes the reply."""
        history = self.hub.history(request.signal)
        start_ns, stop_ns = request.range_ns
        end_ns, points = stop_ns, request.n or 0
        if not 0 < points <= min(SMALL_POINTS, self.piece_points):
            held = history.extent() or (start_ns, stop_ns)
            if not request.n and start_ns <= held[1]:
                end_ns = stop_ns = min(stop_ns, held[1])  # Or a read of a live signal might never end.
            points = history.count(start_ns, stop_ns)
            if request.n:
                points = min(points, request.n)
            elif points > self.piece_points:
                end_ns = piece_end_ns(history.count, max(start_ns, held[0]), stop_ns, self.piece_points)
                points = history.count(start_ns, end_ns)
            self.budget.hold(holder, points)

        def encode() -> Message:
            if request.n:
                trace = history.envelope(start_ns, stop_ns, min(request.n, self.budget.max_zoom_points))
            else:
                trace = history.read(start_ns, end_ns)
            self.budget.hold(holder, len(trace))
            header: dict[str, Any] = {"type": "samples", "reqId": request.req_id}
            if end_ns < stop_ns:
                from_ns = int(trace.time_ns[-1]) if len(trace) else end_ns
                header["rest"] = {"startNs": from_ns, "stopNs": stop_ns}
            return traces_frame(header, {request.signal: trace})

        return points, encode
