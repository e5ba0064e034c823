"""The handlers of the queries that need more of a gateway than a thread: its budget, or a client's state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pipeline.client.arguments import HeldRange, checked_hold
from pipeline.client.local import LocalHub
from pipeline.client.queries import DirectHub
from pipeline.errors import PipelineError
from pipeline.gateway import events
from pipeline.gateway.access import as_told
from pipeline.gateway.context import Client, Gateway, handles
from pipeline.gateway.outbox import Message
from pipeline.gateway.queries.disk_load import Load, weigh
from pipeline.gateway.queries.runner import SMALL_POINTS, Plan, Queries, points_of
from pipeline.gateway.queries.zoom import zoom_reply
from pipeline.protocol import queries as schema
from pipeline.protocol.ranges import Range
from pipeline.protocol.results import Run, Trace
from pipeline.store.query.signal_reader import SignalReader


@handles(schema.Query)
async def _any_other(gateway: Gateway, client: Client, query: schema.Query[Any]) -> Message:
    return await gateway.queries.answer(query)


@handles(schema.Describe)
async def _describe(gateway: Gateway, client: Client, query: schema.Describe) -> Message:
    subject = await gateway.queries.subjects.find(query.shot)
    hub = subject.hub

    def told(note: str) -> str:
        return as_told(subject.relative(note), client.permit, gateway.settings.data_dir)

    def describe() -> Message:
        sources = [replace(each, notes=tuple(map(told, each.notes))) for each in hub.sources()]
        found = schema.Description(sources, hub.signals() if query.signals else None)
        if not isinstance(hub, LocalHub):
            found = found._replace(calibration=hub.calibrations(), notes=list(map(told, hub.notes())))
        return events.reply(query, found)

    return await subject.run(gateway.queries.small_threads, describe)


@handles(schema.Analyse)
async def _analyse(gateway: Gateway, client: Client, query: schema.Analyse) -> schema.Analysis:
    return await client.analyses.analyse(query)


@handles(schema.AnalyseMore)
async def _analyse_more(gateway: Gateway, client: Client, query: schema.AnalyseMore) -> schema.Analysis:
    return await client.analyses.analyse_more()


@handles(schema.HoldRanges)
async def _hold(gateway: Gateway, client: Client, command: schema.HoldRanges) -> schema.Held:
    ranges = [HeldRange(*each.range_ns, tuple(each.signals), each.spare) for each in command.ranges]
    return schema.Held(await client.hold_lease.hold(checked_hold(ranges, command.signals)))


@handles(schema.Subscribe)
async def _subscribe(gateway: Gateway, client: Client, command: schema.Subscribe) -> None:
    client.subscriptions.subscribe(command)


@handles(schema.Unsubscribe)
async def _unsubscribe(gateway: Gateway, client: Client, command: schema.Unsubscribe) -> None:
    client.subscriptions.unsubscribe(command.id)


@handles(schema.Follow)
async def _follow(gateway: Gateway, client: Client, command: schema.Follow) -> None:
    await client.cursors.follow(command)


@handles(schema.NextBlock)
async def _next_block(gateway: Gateway, client: Client, command: schema.NextBlock) -> None:
    await client.cursors.send_next(command)


@handles(schema.Unfollow)
async def _unfollow(gateway: Gateway, client: Client, command: schema.Unfollow) -> None:
    client.cursors.unfollow(command.id)


# Traces. Each of these sends its own reply, since that counts against the budget until it has gone.


@handles(schema.Zoom)
async def _zoom(gateway: Gateway, client: Client, query: schema.Zoom) -> None:
    async with zoom_reply(gateway.queries, query) as reply:
        await client.outbox.reply(reply)


@handles(schema.GetEnvelopes)
async def _get_envelopes(gateway: Gateway, client: Client, query: schema.GetEnvelopes) -> None:
    queries, budget = gateway.queries, gateway.queries.budget
    range_ns, point_limit = query.range_ns, query.n * len(query.signals)
    subject = await queries.subjects.find(query.shot)

    def plan() -> Plan[Message]:
        readers = subject.hub.signal_readers(query.signals)
        if point_limit > min(SMALL_POINTS, budget.max_zoom_points):
            hold(sum(min(each.count(*range_ns), query.n) for each in readers.values()))
        load = weigh(readers, *range_ns, min(query.n, budget.max_zoom_points))
        return Plan(load.is_heavy, partial(encode, readers, load))

    def encode(readers: dict[str, SignalReader], load: Load) -> Message:
        total, traces = 0, dict[str, Trace]()
        for key, reader in readers.items():
            traces[key] = reader.envelope(*range_ns, load.points[key])
            total += points_of(traces[key])
            hold(total)  # The count left out what has only summaries.
        return events.frame(schema.Envelopes(query.req_id, traces), query)

    with budget.share() as hold:
        threads = queries.threads_for(point_limit, len(query.signals))
        await client.outbox.reply(await queries.carry_out(subject, threads, plan))


@handles(schema.Read)
async def _read(gateway: Gateway, client: Client, query: schema.Read) -> None:
    queries = gateway.queries
    subject = await queries.subjects.find(query.shot)
    with queries.budget.share() as hold:
        plan = _Read(queries, subject.hub, query, hold).plan
        await client.outbox.reply(await queries.carry_out(subject, queries.small_threads, plan))


@dataclass(frozen=True)
class _Read:
    """Plans one `read`, of any of its three kinds. `hold` raises its share of the budget."""

    queries: Queries
    hub: DirectHub
    query: schema.Read
    hold: Callable[[int], None]

    def plan(self) -> Plan[Message]:
        query, reader = self.query, self.hub.signal_reader(self.query.signal)
        if query.n:
            return self._plan_envelope(reader, query.n)
        count = query.first or query.last
        return self._plan_counted(reader, count) if count else self._plan_raw(reader, *query.range_ns)

    def _plan_envelope(self, reader: SignalReader, points: int) -> Plan[Message]:
        key, range_ns = self.query.signal, self.query.range_ns
        max_points = min(points, self.queries.budget.max_zoom_points)
        if points > min(SMALL_POINTS, self.queries.part_points):
            points = min(points, reader.count(*range_ns))
            self.hold(points)
        load = weigh({key: reader}, *range_ns, max_points)
        is_heavy = load.is_heavy or points > SMALL_POINTS
        return Plan(is_heavy, lambda: self._reply(reader.envelope(*range_ns, load.points[key])))

    def _plan_counted(self, reader: SignalReader, count: int) -> Plan[Message]:
        """More samples than fit one reply become a read of the range of time that has them."""
        query, max_points = self.query, self.queries.budget.max_zoom_points
        start_ns, stop_ns = query.range_ns
        is_small = count <= min(SMALL_POINTS, max_points)
        if not is_small or reader.element is not None:
            start_ns, stop_ns = counted_range_ns(reader, start_ns, stop_ns, count, from_end=not query.first)
        if count > max_points:
            if sum(run.meets(*query.range_ns) for run in reader.runs()) > 1:
                raise PipelineError(
                    "a count above MaxZoomPoints must be of one run; add that run's suffix to the key"
                )
            return self._plan_raw(self.hub.signal_reader(query.signal), start_ns, stop_ns)
        points = count if is_small else min(count, reader.count(start_ns, stop_ns))
        self.hold(points)
        is_heavy = weigh({query.signal: reader}, start_ns, stop_ns).is_heavy or points > SMALL_POINTS
        read = reader.first if query.first else reader.last
        return Plan(is_heavy, lambda: self._reply(read(*query.range_ns, count)))

    def _plan_raw(self, reader: SignalReader, start_ns: int, stop_ns: int) -> Plan[Message]:
        """If the samples do not fit one reply, it has a part of the first run, and says how to go on."""
        key, part_points = self.query.signal, self.queries.part_points
        rest_key, listed_runs = key, None
        runs = [run for run in reader.runs() if run.meets(start_ns, stop_ns)]
        if runs:  # Or a read of a live signal might never end.
            stop_ns = min(stop_ns, max(run.stop_ns for run in runs))
        end_ns, points = stop_ns, reader.count(start_ns, stop_ns)
        if runs and points > part_points:
            reader.raw_places(start_ns, stop_ns)  # Refuses what a local read would: it is for memory.
            # Parts are cut by time, so they are all of one run, whatever others come meanwhile.
            listed_runs = runs if len(runs) > 1 else None
            reader = reader.of_run(runs[0])
            rest_key = str(self.hub.resolve(key)._replace(stream=runs[0].stream))
            end_ns = stop_ns = min(stop_ns, runs[0].stop_ns)
            if reader.count(start_ns, stop_ns) > part_points:
                end_ns = part_end_ns(reader.time_of_nth, start_ns, stop_ns, part_points)
            points = reader.count(start_ns, end_ns)
        self.hold(points)

        def encode() -> Message:
            trace, rest = reader.read(start_ns, end_ns), None
            if end_ns < stop_ns:
                rest = schema.Rest(rest_key, int(trace.time_ns[-1]) if len(trace) else end_ns, stop_ns)
            return self._reply(trace, listed_runs, rest)

        return Plan(weigh({key: reader}, start_ns, end_ns).is_heavy or points > SMALL_POINTS, encode)

    def _reply(self, trace: Trace, runs: list[Run] | None = None, rest: schema.Rest | None = None) -> Message:
        self.hold(points_of(trace))
        samples = schema.Samples(self.query.req_id, {self.query.signal: trace}, runs, rest)
        return events.frame(samples, self.query)


def counted_range_ns(
    reader: SignalReader, start_ns: int, stop_ns: int, count: int, *, from_end: bool
) -> Range:
    """A range of time that has all of the first or last `count` samples, by which to weigh reading them.

    Runs may overlap, so it is narrowed only if the run that is read first has them all.
    """
    runs = [run for run in reader.runs() if run.meets(start_ns, stop_ns)]
    if len(runs) > 1:
        reader = reader.of_run(runs[-1 if from_end else 0])
    edge_ns = reader.time_of_nth(start_ns, stop_ns, -count if from_end else count - 1)
    if edge_ns is None:
        return start_ns, stop_ns
    return (edge_ns, stop_ns) if from_end else (start_ns, edge_ns)


def part_end_ns(
    time_of_nth: Callable[[int, int, int], int | None], start_ns: int, stop_ns: int, max_points: int
) -> int:
    """Where the part that begins at `start_ns` should end, if the range has over `max_points`.

    The next part begins at this one's last sample, so this one must reach a later time than `start_ns`,
    even if so many samples share their times that it comes out too large.
    """
    beyond_ns, later_ns = time_of_nth(start_ns, stop_ns, max_points), time_of_nth(start_ns + 1, stop_ns, 0)
    return stop_ns if beyond_ns is None or later_ns is None else max(beyond_ns - 1, later_ns)
