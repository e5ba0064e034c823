"""Runs the queries that we add to StreamHub's protocol, within the limits that `zoom` has."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from pipeline.client.local import LocalHub
from pipeline.client.remote import query_json
from pipeline.client.remote.trace_frames import encode_traces
from pipeline.gateway import disk_load, events, lookup
from pipeline.gateway.outbox import Message, Outbox
from pipeline.gateway.query_requests import Describe, GetCoverage, GetEnvelopes, GetExtent, Measure, Read
from pipeline.gateway.raw_piece import PIECE_POINTS, piece_end_ns
from pipeline.gateway.subjects import Subject, Subjects
from pipeline.gateway.zoom import SMALL_KEYS, SMALL_POINTS, PointBudget, points_of
from pipeline.protocol.ranges import seconds
from pipeline.protocol.results import Trace, extent_of_runs
from pipeline.store.query.signal_reader import SignalReader

T = TypeVar("T")


class Plan(NamedTuple, Generic[T]):
    is_heavy: bool
    work: Callable[[], T]


def traces_frame(header: dict[str, Any], traces: dict[str, Trace]) -> Message:
    return Message(encode_traces(header, traces), is_text=False)


class Queries:
    def __init__(
        self,
        hub: LocalHub,
        subjects: Subjects,
        budget: PointBudget,
        small_threads: Executor,
        large_threads: Executor,
    ) -> None:
        self.hub = hub
        self.subjects = subjects
        self.budget = budget
        self.small_threads = small_threads
        self._large_threads = large_threads
        self.piece_points = min(PIECE_POINTS, budget.max_zoom_points)

    def threads_for(self, points: int, keys: int = 1) -> Executor:
        return self.small_threads if points <= SMALL_POINTS and keys <= SMALL_KEYS else self._large_threads

    async def carry_out(self, subject: Subject, threads: Executor, plan: Callable[[], Plan[T]]) -> T:
        """Work that turns out to be heavy is moved out of the way of small replies."""

        def begin() -> Plan[T]:
            if (planned := plan()).is_heavy and threads is not self._large_threads:
                return planned
            result = planned.work()
            return Plan(False, lambda: result)

        is_heavy, work = await subject.run(threads, begin)
        return await subject.run(self._large_threads, work) if is_heavy else work()

    async def describe(self, request: Describe, told: Callable[[str], str]) -> Message:
        """`told` gives a note as this client may read it."""
        subject = await self.subjects.find(request.shot)

        def describe() -> Message:
            hub = subject.hub
            sources = [
                {
                    **query_json.source_json(each),
                    "notes": [told(subject.relative(note)) for note in each.notes],
                }
                for each in hub.sources()
            ]
            fields: dict[str, Any] = {"sources": sources}
            if request.signals:
                fields["signals"] = [query_json.signal_json(each) for each in hub.signals()]
            if not isinstance(hub, LocalHub):
                fields["cal"] = [entry.model_dump() for entry in hub.calibrations()]
                fields["notes"] = [told(subject.relative(note)) for note in hub.notes()]
            return events.reply("description", request.req_id, **fields)

        return await subject.run(self.small_threads, describe)

    async def extent(self, request: GetExtent) -> Message:
        def extent(history: SignalReader) -> dict[str, Any] | None:
            runs = history.runs()
            if (held := extent_of_runs(runs)) is None:
                return None
            ends = {"t0": seconds(held[0]), "t1": seconds(held[1]), "startNs": held[0], "stopNs": held[1]}
            return ends | ({"runs": list(map(query_json.run_json, runs))} if request.runs else {})

        return await self._of_each("extent", request, extent, skips_unknown=request.skip_unknown)

    async def measure(self, request: Measure) -> Message:
        asked = request.range_ns
        return await self._of_each(
            "measurement", request, lambda history: query_json.measurement_json(history.measure(*asked))
        )

    async def coverage(self, request: GetCoverage) -> Message:
        def answer() -> Message:
            found = subject.hub.signal_reader(request.signal).coverage(*request.range_ns, request.max_gaps)
            return events.reply("coverage", request.req_id, **query_json.coverage_json(found))

        subject = await self.subjects.find(request.shot)
        # Counting gaps takes as long as there are many.
        return await subject.run(self._large_threads if request.max_gaps else self.small_threads, answer)

    async def read(self, request: Read, outbox: Outbox) -> None:
        holder, subject = object(), await self.subjects.find(request.shot)
        try:
            plan = partial(self._plan_read, subject, request, holder)
            await outbox.reply(await self.carry_out(subject, self.small_threads, plan))
        finally:
            self.budget.release(holder)

    async def envelopes(self, request: GetEnvelopes, outbox: Outbox) -> None:
        holder, asked, most = object(), request.range_ns, request.n * len(request.signals)
        subject, points = await self.subjects.find(request.shot), min(request.n, self.budget.max_zoom_points)

        def plan() -> Plan[Message]:
            histories = subject.hub.signal_readers(request.signals)
            if most > min(SMALL_POINTS, self.budget.max_zoom_points):
                self.budget.hold(
                    holder, sum(min(each.count(*asked), request.n) for each in histories.values())
                )
            load = disk_load.weigh(histories, *asked, points)
            return Plan(load.is_heavy, partial(encode, histories, load))

        def encode(histories: dict[str, SignalReader], load: disk_load.Load) -> Message:
            total, traces = 0, dict[str, Trace]()
            for key, history in histories.items():
                traces[key] = history.envelope(*asked, load.points[key])
                total += points_of(traces[key])
                self.budget.hold(holder, total)  # The count left out what has only summaries.
            return traces_frame({"type": "envelopes", "reqId": request.req_id}, traces)

        try:
            threads = self.threads_for(most, len(request.signals))
            await outbox.reply(await self.carry_out(subject, threads, plan))
        finally:
            self.budget.release(holder)

    async def _of_each(
        self,
        kind: str,
        request: GetExtent | Measure,
        query: Callable[[SignalReader], Any],
        *,
        skips_unknown: bool = False,
    ) -> Message:
        def plan() -> Plan[Message]:
            found = lookup.Found(hub.signal_readers(keys), {}) if skips_unknown else lookup.find(hub, keys)
            is_heavy = (
                isinstance(request, Measure) and disk_load.weigh(found.histories, *request.range_ns).is_heavy
            )
            return Plan(is_heavy, partial(answer, found))

        def answer(found: lookup.Found) -> Message:
            signals = {key: query(history) for key, history in found.histories.items()}
            return events.reply(kind, request.req_id, signals=signals, unknown=found.unknown)

        subject = await self.subjects.find(request.shot)
        hub = subject.hub
        keys = await subject.run(self.small_threads, partial(lookup.keys_of, hub, request.signals))
        return await self.carry_out(subject, self.threads_for(0, len(keys)), plan)

    def _plan_read(self, subject: Subject, request: Read, holder: object) -> Plan[Message]:
        history, rest_key = subject.hub.signal_reader(request.signal), request.signal
        header: dict[str, Any] = {"type": "samples", "reqId": request.req_id}
        start_ns, stop_ns = request.range_ns
        end_ns, points = stop_ns, request.n or 0
        most_points = min(points, self.budget.max_zoom_points)
        if not 0 < points <= min(SMALL_POINTS, self.piece_points):
            runs = [run for run in history.runs() if run.meets(start_ns, stop_ns)]
            if runs and not request.n:  # Or a read of a live signal might never end.
                end_ns = stop_ns = min(stop_ns, max(run.stop_ns for run in runs))
            points = history.count(start_ns, stop_ns)
            if request.n:
                points = min(points, request.n)
            elif runs and points > self.piece_points:
                history.raw_places(start_ns, stop_ns)  # Refuses what a local read would: it is for memory.
                # Pieces are cut by time, so they are all of one run, whatever others come meanwhile.
                if len(runs) > 1:
                    header["runs"] = list(map(query_json.run_json, runs))
                history = history.of_run(runs[0])
                rest_key = str(subject.hub.resolve(request.signal)._replace(stream=runs[0].stream))
                end_ns = stop_ns = min(stop_ns, runs[0].stop_ns)
                if history.count(start_ns, stop_ns) > self.piece_points:
                    from_ns = max(start_ns, runs[0].start_ns)
                    end_ns = piece_end_ns(history.count, from_ns, stop_ns, self.piece_points)
                points = history.count(start_ns, end_ns)
            self.budget.hold(holder, points)
        load = disk_load.weigh({request.signal: history}, start_ns, end_ns, most_points)

        def encode() -> Message:
            if request.n:
                trace = history.envelope(start_ns, stop_ns, load.points[request.signal])
            else:
                trace = history.read(start_ns, end_ns)
            self.budget.hold(holder, points_of(trace))
            if end_ns < stop_ns:
                from_ns = int(trace.time_ns[-1]) if len(trace) else end_ns
                header["rest"] = {"signal": rest_key, "startNs": from_ns, "stopNs": stop_ns}
            return traces_frame(header, {request.signal: trace})

        return Plan(load.is_heavy or points > SMALL_POINTS, encode)
