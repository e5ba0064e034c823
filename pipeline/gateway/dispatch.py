"""Carries out one command. Importing the modules that have them fills the table."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from pipeline.gateway import (  # noqa: F401
    commands,
    debug_commands,
    events,
    query_commands,
    recorder_commands,
    requests,
    trigger_commands,
)
from pipeline.gateway.command_table import COMMANDS
from pipeline.gateway.context import Client, Gateway
from pipeline.gateway.counters import Count, RefusalError

log = logging.getLogger(__name__)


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
    if found.acts_on_plant:
        client.debug_session.require_unlocked(kind)
    # A script may send its changes and hang up at once. Its questions need no answers then.
    if client.outbox.closed and not (found.changes_hub or found.acts_on_plant or kind == "unlockDebugger"):
        return
    try:
        request = found.fields.parse(fields)
        result = await found.handle(gateway, client, request)
    except ValidationError as error:
        raise requests.bad_fields(kind, error) from None
    if found.changes_hub:
        log.info("%s from %s: %.300r", kind, client.permit.who, request.given())
    if request.ack:
        await client.outbox.reply(events.reply("done", request.req_id, **result or {}))
