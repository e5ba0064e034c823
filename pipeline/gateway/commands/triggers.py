"""The handlers of the trigger's commands."""

from __future__ import annotations

from pipeline.gateway import events
from pipeline.gateway.context import Client, Gateway, confirm, handles
from pipeline.gateway.outbox import Message
from pipeline.protocol.spelling import to_wire
from pipeline.protocol.triggers import (
    DEFAULT_TRIGGER,
    GetTriggers,
    TriggerAction,
    TriggerStates,
    WatchTriggers,
)


@handles(TriggerAction)
async def _pass_on(gateway: Gateway, client: Client, command: TriggerAction) -> TriggerStates:
    before = gateway.publisher.states[events.TRIGGER_STATE]
    states = await gateway.triggers.command(command)
    if command.name == DEFAULT_TRIGGER:
        await confirm(gateway, client, events.TRIGGER_STATE, before)
    return states


@handles(GetTriggers)
async def _get_triggers(gateway: Gateway, client: Client, command: GetTriggers) -> Message:
    members = {"available": True, **to_wire(await gateway.triggers.get())}
    return events.text_message(command.reply_event, members, command.req_id)


@handles(WatchTriggers)
async def _watch_triggers(gateway: Gateway, client: Client, command: WatchTriggers) -> None:
    client.push_options.triggers = command.enabled
    if command.enabled:
        await client.outbox.reply(gateway.triggers.overview())
