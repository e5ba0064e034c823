"""The commands for sources, settings and `zoom`."""

from __future__ import annotations

from functools import partial

from pipeline.bus.client import Reply
from pipeline.client.remote.query_json import unsaved_json
from pipeline.errors import PipelineError
from pipeline.gateway import events, requests
from pipeline.gateway.command_table import Result, answer_everyone, command, confirm
from pipeline.gateway.context import Client, Gateway
from pipeline.gateway.requests import Request
from pipeline.gateway.threads import run_apart
from pipeline.protocol import messages
from pipeline.protocol.settings import Calibration
from pipeline.protocol.source_settings import SourceSettings


async def _ask_control(gateway: Gateway, question: messages.Message, reply_type: type[Reply]) -> Reply:
    """Clients have been told of the effects by the time that this returns."""
    reply = await run_apart(partial(gateway.hub.command, question, reply_type))
    await run_apart(gateway.hub.refresh)
    await gateway.publisher.catch_up()
    return reply


# Watching


@command("ping", Request, changes_hub=False)
async def _ping(gateway: Gateway, client: Client, _: Request) -> None:
    await client.outbox.reply(events.event("pong"))


@command("getSources", Request, changes_hub=False)
async def _get_sources(gateway: Gateway, client: Client, _: Request) -> None:
    await answer_everyone(gateway, client, events.SOURCES, gateway.publisher.states[events.SOURCES])


@command("getConfig", requests.GetConfig, changes_hub=False)
async def _get_config(gateway: Gateway, client: Client, request: requests.GetConfig) -> None:
    topic = events.config_topic(request.source_id)
    if message := gateway.publisher.states.get(topic):
        await answer_everyone(gateway, client, topic, message)
    elif any(source.id == request.source_id for source in gateway.hub.state.sources):
        raise PipelineError(
            f"{request.source_id} has sent no CONFIG yet; a config event follows when it does"
        )
    else:
        raise PipelineError(f"there is no source with id {request.source_id[:80]!r}; getSources lists them")


@command("getStats", Request, changes_hub=False)
async def _get_stats(gateway: Gateway, client: Client, _: Request) -> None:
    await answer_everyone(gateway, client, events.STATS, await gateway.publisher.stats())


@command("getUnsaved", Request, changes_hub=False)
async def _get_unsaved(gateway: Gateway, client: Client, request: Request) -> None:
    await client.outbox.reply(events.reply("unsaved", request.req_id, **unsaved_json(gateway.hub.unsaved())))


@command("zoom", requests.Zoom, changes_hub=False)
async def _zoom(gateway: Gateway, client: Client, request: requests.Zoom) -> None:
    async with gateway.zoomer.answer(request) as reply:
        await client.outbox.reply(reply)


@command("setWindow", requests.SetWindow, changes_hub=False)
async def _set_window(gateway: Gateway, client: Client, request: requests.SetWindow) -> None:
    gateway.window.want(client, request.seconds)
    if request.ack:
        await gateway.window.apply()


@command("setPush", requests.SetPush, changes_hub=False)
async def _set_push(gateway: Gateway, client: Client, request: requests.SetPush) -> None:
    if request.live is not None:
        await gateway.publisher.set_live(client.push_options, request.live)
    if request.captures is not None:
        client.push_options.frames = request.captures


# Changing the hub


@command("addSource", requests.AddSource, changes_hub=True)
async def _add_source(gateway: Gateway, client: Client, request: requests.AddSource) -> Result:
    if request.cores is not None:
        # A client could put an ingest on a core that the server keeps for a real-time application.
        raise PipelineError("cores cannot be set through a gateway; use `streamhub source add` on the server")
    settings = SourceSettings(**request.given())
    source_id = await run_apart(partial(gateway.hub.add_source, **settings.model_dump()))
    await gateway.publisher.catch_up()
    return {"id": source_id}


@command("removeSource", requests.RemoveSource, changes_hub=True)
async def _remove_source(gateway: Gateway, client: Client, request: requests.RemoveSource) -> None:
    await run_apart(partial(gateway.hub.remove_source, request.id))
    await gateway.publisher.catch_up()


@command("setMaxPoints", requests.SetMaxPoints, changes_hub=True)
async def _set_max_points(gateway: Gateway, client: Client, request: requests.SetMaxPoints) -> None:
    before = gateway.publisher.states[events.MAX_POINTS]
    await _ask_control(gateway, messages.SetMaxPoints(max_points=request.max_points), messages.Done)
    await confirm(gateway, client, events.MAX_POINTS, before)


@command("setMonotonic", requests.SetMonotonic, changes_hub=True)
async def _set_monotonic(gateway: Gateway, client: Client, request: requests.SetMonotonic) -> None:
    await _ask_control(gateway, messages.SetMonotonic(enabled=request.enabled), messages.Done)


@command("setCalibration", requests.SetCalibration, changes_hub=True)
async def _set_calibration(gateway: Gateway, client: Client, request: requests.SetCalibration) -> None:
    before = gateway.publisher.states[events.CALIBRATION]
    await _ask_control(gateway, messages.SetCalibration(entry=Calibration(**request.given())), messages.Done)
    await confirm(gateway, client, events.CALIBRATION, before)


@command("setLayout", requests.SetLayout, changes_hub=True)
async def _set_layout(gateway: Gateway, client: Client, request: requests.SetLayout) -> None:
    await run_apart(partial(gateway.hub.set_layout, request.source_id, request.signal, request.layout))
    await gateway.publisher.catch_up()


@command("saveSources", Request, changes_hub=True)
async def _save_sources(gateway: Gateway, client: Client, request: Request) -> None:
    outcome = await _ask_control(gateway, messages.SaveSources(), messages.FileOutcome)
    await client.outbox.reply(events.file_outcome("configSaved", outcome, request.req_id))


@command("reloadConfig", Request, changes_hub=True)
async def _reload_config(gateway: Gateway, client: Client, request: Request) -> None:
    before = gateway.publisher.states[events.CALIBRATION]
    outcome = await _ask_control(gateway, messages.ReloadConfig(), messages.FileOutcome)
    if not outcome.error:
        await confirm(gateway, client, events.CALIBRATION, before)
    await client.outbox.reply(events.file_outcome("configReloaded", outcome, request.req_id))
