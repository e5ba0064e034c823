"""The commands that we add for remote scripts and viewers. They only watch."""

from __future__ import annotations

from functools import partial

from pipeline.client.hub import HeldRange, checked_hold
from pipeline.client.remote.query_json import PROTOCOL
from pipeline.gateway import events
from pipeline.gateway.command_table import command
from pipeline.gateway.context import Client, Gateway
from pipeline.gateway.query_requests import (
    Analyse,
    Describe,
    Follow,
    GetCoverage,
    GetEnvelopes,
    GetExtent,
    Handled,
    Hold,
    Measure,
    Read,
    Subscribe,
)
from pipeline.gateway.requests import Request
from pipeline.gateway.server_paths import as_told


@command("hello", Request, changes_hub=False)
async def _hello(gateway: Gateway, client: Client, request: Request) -> None:
    fields = {
        "protocol": PROTOCOL,
        "mayChange": not client.permit.watch_only_because,
        **({"watchOnlyBecause": reason} if (reason := client.permit.watch_only_because) else {}),
        "maxZoomPoints": gateway.settings.max_zoom_points,
        "runId": gateway.hub.state.run_id,
    }
    await client.outbox.reply(events.reply("hello", request.req_id, **fields))


@command("describe", Describe, changes_hub=False)
async def _describe(gateway: Gateway, client: Client, request: Describe) -> None:
    told = partial(as_told, permit=client.permit, data_dir=gateway.settings.data_dir)
    await client.outbox.reply(await gateway.queries.describe(request, told))


@command("getExtent", GetExtent, changes_hub=False)
async def _get_extent(gateway: Gateway, client: Client, request: GetExtent) -> None:
    await client.outbox.reply(await gateway.queries.extent(request))


@command("measure", Measure, changes_hub=False)
async def _measure(gateway: Gateway, client: Client, request: Measure) -> None:
    await client.outbox.reply(await gateway.queries.measure(request))


@command("getCoverage", GetCoverage, changes_hub=False)
async def _get_coverage(gateway: Gateway, client: Client, request: GetCoverage) -> None:
    await client.outbox.reply(await gateway.queries.coverage(request))


@command("analyse", Analyse, changes_hub=False)
async def _analyse(_: Gateway, client: Client, request: Analyse) -> None:
    await client.outbox.reply(await client.analyses.analyse(request))


@command("analyseMore", Request, changes_hub=False)
async def _analyse_more(_: Gateway, client: Client, request: Request) -> None:
    await client.outbox.reply(await client.analyses.analyse_more(request))


@command("read", Read, changes_hub=False)
async def _read(gateway: Gateway, client: Client, request: Read) -> None:
    await gateway.queries.read(request, client.outbox)


@command("getEnvelopes", GetEnvelopes, changes_hub=False)
async def _get_envelopes(gateway: Gateway, client: Client, request: GetEnvelopes) -> None:
    await gateway.queries.envelopes(request, client.outbox)


@command("hold", Hold, changes_hub=False)
async def _hold(_: Gateway, client: Client, request: Hold) -> None:
    ranges = [HeldRange(*each.range_ns, tuple(each.signals), each.spare) for each in request.ranges]
    notes = await client.holding.hold(checked_hold(ranges, request.signals))
    await client.outbox.reply(events.reply("held", request.req_id, notes=notes))


@command("subscribe", Subscribe, changes_hub=False)
async def _subscribe(_: Gateway, client: Client, request: Subscribe) -> None:
    client.subscriptions.subscribe(request)


@command("unsubscribe", Handled, changes_hub=False)
async def _unsubscribe(_: Gateway, client: Client, request: Handled) -> None:
    client.subscriptions.unsubscribe(request.id)


@command("follow", Follow, changes_hub=False)
async def _follow(_: Gateway, client: Client, request: Follow) -> None:
    await client.cursors.follow(request)


@command("nextBlock", Handled, changes_hub=False)
async def _next_block(_: Gateway, client: Client, request: Handled) -> None:
    await client.cursors.send_next(request)


@command("unfollow", Handled, changes_hub=False)
async def _unfollow(_: Gateway, client: Client, request: Handled) -> None:
    client.cursors.unfollow(request.id)
