"""The table of commands. A handler refuses by raising PipelineError, or ValidationError for a bad field."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from pipeline.bus import messages
from pipeline.bus.endpoints import Reply
from pipeline.bus.settings import Calibration, SourceSettings
from pipeline.errors import PipelineError
from pipeline.gateway import events, requests
from pipeline.gateway.context import Client, Gateway
from pipeline.gateway.counters import Count, RefusalError
from pipeline.gateway.outbox import Message
from pipeline.gateway.requests import Request
from pipeline.gateway.threads import run_apart

log = logging.getLogger(__name__)

Fields = TypeVar("Fields", bound=Request)
Handler = Callable[[Gateway, Client, Fields], Awaitable[None]]


@dataclass(frozen=True)
class Command:
    fields: type[Request]
    handle: Handler[Any]
    changes_hub: bool
    """Such a command is not for clients that may only watch."""


COMMANDS: dict[str, Command] = {}


def command(
    kind: str, fields: type[Fields], *, changes_hub: bool
) -> Callable[[Handler[Fields]], Handler[Fields]]:
    def register(handle: Handler[Fields]) -> Handler[Fields]:
        COMMANDS[kind] = Command(fields, handle, changes_hub)
        return handle

    return register


async def execute(gateway: Gateway, client: Client, fields: Mapping[str, Any]) -> None:
    kind = fields.get("type")
    if not isinstance(kind, str):
        raise RefusalError(Count.BAD_COMMANDS, 'the command needs a "type", such as "ping"')
    if kind not in COMMANDS:
        hint = "".join(f"; did you mean {near}?" for near in get_close_matches(kind[:80], COMMANDS, 1))
        raise RefusalError(Count.BAD_COMMANDS, f"unknown command {kind[:80]!r}{hint}")
    found = COMMANDS[kind]
    if found.changes_hub and (reason := client.permit.watch_only_because):
        raise RefusalError(Count.UNAUTHORISED_COMMANDS, f"{kind} changes the hub, so {reason}")
    # A script may send its changes and hang up at once. Its questions need no answers then.
    if client.outbox.closed and not found.changes_hub:
        return
    try:
        await found.handle(gateway, client, found.fields.parse(fields))
    except ValidationError as error:
        raise requests.bad_fields(kind, error) from None
    if found.changes_hub:
        log.info("%s from %s", kind, client.peer)


async def _ask_control(gateway: Gateway, question: messages.Message, reply_type: type[Reply]) -> Reply:
    """Clients have been told of the effects by the time that this returns."""
    reply = await run_apart(partial(gateway.hub.command, question, reply_type))
    await run_apart(gateway.hub.refresh)
    await gateway.publisher.catch_up()
    return reply


async def _answer_everyone(gateway: Gateway, client: Client, topic: str, message: Message) -> None:
    """StreamHub broadcasts these. The asker's copy is a reply, which paces a client that asks without end."""
    gateway.publisher.tell(topic, message, but=client.outbox)
    await client.outbox.reply(message)


async def _confirm(gateway: Gateway, client: Client, topic: str, before: Message) -> None:
    """A command that changed nothing is acknowledged like one that did."""
    if gateway.publisher.states[topic] is before:
        await _answer_everyone(gateway, client, topic, before)


# Watching


@command("ping", Request, changes_hub=False)
async def _ping(gateway: Gateway, client: Client, _: Request) -> None:
    await client.outbox.reply(events.event("pong"))


@command("getSources", Request, changes_hub=False)
async def _get_sources(gateway: Gateway, client: Client, _: Request) -> None:
    await _answer_everyone(gateway, client, events.SOURCES, gateway.publisher.states[events.SOURCES])


@command("getConfig", requests.GetConfig, changes_hub=False)
async def _get_config(gateway: Gateway, client: Client, request: requests.GetConfig) -> None:
    topic = events.config_topic(request.source_id)
    if message := gateway.publisher.states.get(topic):
        await _answer_everyone(gateway, client, topic, message)
    elif any(source.id == request.source_id for source in gateway.hub.state.sources):
        raise PipelineError(
            f"{request.source_id} has sent no CONFIG yet; a config event follows when it does"
        )
    else:
        raise PipelineError(f"there is no source with id {request.source_id[:80]!r}; getSources lists them")


@command("getStats", Request, changes_hub=False)
async def _get_stats(gateway: Gateway, client: Client, _: Request) -> None:
    await _answer_everyone(gateway, client, events.STATS, await gateway.publisher.stats())


@command("zoom", requests.Zoom, changes_hub=False)
async def _zoom(gateway: Gateway, client: Client, request: requests.Zoom) -> None:
    async with gateway.zoomer.answer(request) as reply:
        await client.outbox.reply(reply)


@command("setWindow", requests.SetWindow, changes_hub=False)
async def _set_window(gateway: Gateway, client: Client, request: requests.SetWindow) -> None:
    gateway.window.want(client, request.seconds)


# Changing the hub


@command("addSource", requests.AddSource, changes_hub=True)
async def _add_source(gateway: Gateway, client: Client, request: requests.AddSource) -> None:
    settings = SourceSettings(**request.model_dump(exclude_none=True))
    await run_apart(partial(gateway.hub.add_source, **settings.model_dump()))
    await gateway.publisher.catch_up()


@command("removeSource", requests.RemoveSource, changes_hub=True)
async def _remove_source(gateway: Gateway, client: Client, request: requests.RemoveSource) -> None:
    await run_apart(partial(gateway.hub.remove_source, request.id))
    await gateway.publisher.catch_up()


@command("setMaxPoints", requests.SetMaxPoints, changes_hub=True)
async def _set_max_points(gateway: Gateway, client: Client, request: requests.SetMaxPoints) -> None:
    before = gateway.publisher.states[events.MAX_POINTS]
    await _ask_control(gateway, messages.SetMaxPoints(max_points=request.max_points), messages.Done)
    await _confirm(gateway, client, events.MAX_POINTS, before)


@command("setMonotonic", requests.SetMonotonic, changes_hub=True)
async def _set_monotonic(gateway: Gateway, client: Client, request: requests.SetMonotonic) -> None:
    await _ask_control(gateway, messages.SetMonotonic(enabled=request.enabled), messages.Done)


@command("setCalibration", requests.SetCalibration, changes_hub=True)
async def _set_calibration(gateway: Gateway, client: Client, request: requests.SetCalibration) -> None:
    before = gateway.publisher.states[events.CALIBRATION]
    await _ask_control(
        gateway, messages.SetCalibration(entry=Calibration(**request.model_dump())), messages.Done
    )
    await _confirm(gateway, client, events.CALIBRATION, before)


@command("saveSources", Request, changes_hub=True)
async def _save_sources(gateway: Gateway, client: Client, _: Request) -> None:
    outcome = await _ask_control(gateway, messages.SaveSources(), messages.FileOutcome)
    await client.outbox.reply(events.file_outcome("configSaved", outcome))


@command("reloadConfig", Request, changes_hub=True)
async def _reload_config(gateway: Gateway, client: Client, _: Request) -> None:
    before = gateway.publisher.states[events.CALIBRATION]
    outcome = await _ask_control(gateway, messages.ReloadConfig(), messages.FileOutcome)
    if not outcome.error:
        await _confirm(gateway, client, events.CALIBRATION, before)
    await client.outbox.reply(events.file_outcome("configReloaded", outcome))
