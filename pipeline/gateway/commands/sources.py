"""The handlers for the connection itself, for sources and for settings."""

from __future__ import annotations

from functools import partial
from typing import Any

from pipeline.errors import PipelineError
from pipeline.gateway import events
from pipeline.gateway.context import Client, Gateway, answer_everyone, confirm, handles
from pipeline.gateway.outbox import Message
from pipeline.protocol import messages, session
from pipeline.protocol.schema import Command
from pipeline.runtime.threads import run_apart

# The connection


@handles(session.Ping)
async def _ping(gateway: Gateway, client: Client, command: session.Ping) -> Message:
    return events.event(session.Pong())


@handles(session.Hello)
async def _hello(gateway: Gateway, client: Client, command: session.Hello) -> session.Greeting:
    reason, max_points = client.permit.watch_only_because, gateway.settings.max_zoom_points
    return session.Greeting(session.PROTOCOL, not reason, reason, max_points, gateway.hub.state.run_id)


@handles(session.SetPush)
async def _set_push(gateway: Gateway, client: Client, command: session.SetPush) -> None:
    if command.live is not None:
        await gateway.publisher.set_live(client.push_options, command.live)
    if command.captures is not None:
        client.push_options.frames = command.captures


@handles(session.SetWindow)
async def _set_window(gateway: Gateway, client: Client, command: session.SetWindow) -> None:
    gateway.window.want(client, command.seconds)
    if command.ack:
        await gateway.window.apply()


# Watching


@handles(session.GetSources)
async def _get_sources(gateway: Gateway, client: Client, command: session.GetSources) -> None:
    await answer_everyone(gateway, client, events.SOURCES, gateway.publisher.states[events.SOURCES])


@handles(session.GetConfig)
async def _get_config(gateway: Gateway, client: Client, command: session.GetConfig) -> None:
    source_id, topic = command.source_id, events.config_topic(command.source_id)
    if topic in gateway.publisher.states:
        await answer_everyone(gateway, client, topic, gateway.publisher.states[topic])
    elif any(source.id == source_id for source in gateway.hub.state.sources):
        raise PipelineError(f"{source_id} has sent no CONFIG yet; a config event follows when it does")
    else:
        raise PipelineError(f"there is no source with id {source_id[:80]!r}; getSources lists them")


@handles(session.GetStats)
async def _get_stats(gateway: Gateway, client: Client, command: session.GetStats) -> None:
    await answer_everyone(gateway, client, events.STATS, await gateway.publisher.stats())


@handles(session.GetUnsaved)
async def _get_unsaved(gateway: Gateway, client: Client, command: session.GetUnsaved) -> messages.Unsaved:
    return gateway.hub.unsaved()


# Changing the hub

_ACKNOWLEDGING_TOPICS: dict[type, str] = {
    messages.SetMaxPoints: events.MAX_POINTS,
    messages.SetCalibration: events.CALIBRATION,
    messages.ReloadConfig: events.CALIBRATION,
}
"""StreamHub's clients wait for these events, so they are sent even if the command has changed nothing."""


@handles(messages.ControlCommand, session.SetSignalLayout)
async def _change_hub(gateway: Gateway, client: Client, command: Command[Any]) -> Any:
    """Clients have been told of the effects by the time that this returns."""
    topic = _ACKNOWLEDGING_TOPICS.get(type(command), "")
    before = gateway.publisher.states.get(topic)
    reply = await run_apart(partial(gateway.hub.ask, command))
    await gateway.publisher.catch_up()
    has_failed = isinstance(reply, messages.FileOutcome) and reply.error
    if before is not None and not has_failed:
        await confirm(gateway, client, topic, before)
    return reply
