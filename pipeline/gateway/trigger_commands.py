"""The trigger's commands."""

from __future__ import annotations

from typing import Any

from pipeline.client.remote.trigger_json import states_json
from pipeline.gateway import events
from pipeline.gateway.command_table import Result, command, confirm
from pipeline.gateway.context import Client, Gateway
from pipeline.gateway.requests import Request
from pipeline.gateway.trigger_requests import LockTrigger, Named, SetTrigger, TrigStop, WatchTriggers
from pipeline.protocol.triggers import DEFAULT_TRIGGER


async def _act(gateway: Gateway, client: Client, request: Named, action: str, **fields: Any) -> Result:
    before = gateway.publisher.states[events.TRIGGER_STATE]
    states = await gateway.triggers.command(request.name, action, **fields)
    if request.name == DEFAULT_TRIGGER:
        await confirm(gateway, client, events.TRIGGER_STATE, before)
    return states_json(states, with_captures=True) if request.ack else None


@command("setTrigger", SetTrigger, changes_hub=True)
async def _set(gateway: Gateway, client: Client, request: SetTrigger) -> Result:
    return await _act(gateway, client, request, "set", changes=request.changes, flag=request.locked)


@command("arm", Named, changes_hub=True)
@command("rearm", Named, changes_hub=True)
async def _arm(gateway: Gateway, client: Client, request: Named) -> Result:
    return await _act(gateway, client, request, "arm")


@command("disarm", Named, changes_hub=True)
async def _disarm(gateway: Gateway, client: Client, request: Named) -> Result:
    return await _act(gateway, client, request, "disarm")


@command("forceTrigger", Named, changes_hub=True)
async def _force(gateway: Gateway, client: Client, request: Named) -> Result:
    return await _act(gateway, client, request, "force")


@command("trigStop", TrigStop, changes_hub=True)
async def _stop(gateway: Gateway, client: Client, request: TrigStop) -> Result:
    return await _act(gateway, client, request, "stop", flag=request.stopped)


@command("lockTrigger", LockTrigger, changes_hub=True)
async def _lock(gateway: Gateway, client: Client, request: LockTrigger) -> Result:
    return await _act(gateway, client, request, "lock", flag=request.locked)


@command("removeTrigger", Named, changes_hub=True)
async def _remove(gateway: Gateway, client: Client, request: Named) -> Result:
    return await _act(gateway, client, request, "remove")


@command("getTriggers", Request, changes_hub=False)
async def _get(gateway: Gateway, client: Client, request: Request) -> None:
    fields = states_json(await gateway.triggers.get(), with_captures=True)
    await client.outbox.reply(events.reply("triggers", request.req_id, available=True, **fields))


@command("watchTriggers", WatchTriggers, changes_hub=False)
async def _watch(gateway: Gateway, client: Client, request: WatchTriggers) -> None:
    client.push_options.triggers = request.enabled
    if request.enabled:
        await client.outbox.reply(gateway.triggers.overview())
