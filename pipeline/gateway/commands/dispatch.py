"""Takes one command from a client: checks it and the client's right, runs its handler, and answers."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

import orjson

from pipeline.errors import FieldError, PipelineError
from pipeline.gateway import events
from pipeline.gateway.access import as_told
from pipeline.gateway.commands import debugger, recorder, sources, triggers  # noqa: F401 (they fill HANDLERS)
from pipeline.gateway.context import HANDLERS, Client, Gateway
from pipeline.gateway.counters import BadFieldError, Count, RefusalError, count_of
from pipeline.gateway.outbox import Message
from pipeline.gateway.queries import handlers  # noqa: F401 (likewise)
from pipeline.protocol.debugger import UnlockDebugger
from pipeline.protocol.messages import Done
from pipeline.protocol.schema import COMMANDS, Command, request_id_of
from pipeline.protocol.session import Refusal
from pipeline.protocol.spelling import Json

log = logging.getLogger(__name__)

_Command = TypeVar("_Command", bound=Command[Any])


async def obey(gateway: Gateway, client: Client, data: str | bytes) -> None:
    """Whatever is wrong with the command, the client gets an `error` and the connection stays open."""
    request_id, kind, field, problem, code = None, None, "", "", ""
    try:
        members = _json_object(data, gateway.settings.max_command_bytes)
        request_id = request_id_of(members)
        kind = _command_class(members.get("type"))
        await _execute(gateway, client, kind, members)
    except PipelineError as error:
        count, message, code = count_of(error), str(error), events.error_code(error)
        if kind and isinstance(error, FieldError) and error.field:
            names = {each.attribute: each.name for each in kind.client_fields()}
            field, problem = names.get(error.field, error.field), error.problem
    except Exception:
        log.exception("a command from %s failed", client.permit.who)
        count, message = Count.INTERNAL_ERRORS, "the gateway failed at this command; its log says why"
    else:
        return
    # Outside the handlers, whose tracebacks would keep a half-made reply alive for a slow client.
    gateway.counters[count] += 1
    message, problem = (
        as_told(text, client.permit, gateway.settings.data_dir) for text in (message, problem)
    )
    await client.outbox.reply(events.event(Refusal(message, code, field, problem), request_id))


def _json_object(data: str | bytes, max_command_bytes: int) -> Json:
    encoded = data.encode() if isinstance(data, str) else data
    if len(encoded) > max_command_bytes:
        raise RefusalError(
            Count.OVERSIZED_COMMANDS,
            f"the command has {len(encoded)} bytes, over the limit of {max_command_bytes} (MaxCommandKB)",
        )
    if isinstance(data, bytes):
        raise RefusalError(Count.BAD_COMMANDS, "a command is JSON in a text frame, and this frame is binary")
    try:
        members = orjson.loads(encoded)
    except orjson.JSONDecodeError as error:
        raise RefusalError(Count.BAD_COMMANDS, f"the command is not JSON: {error}") from None
    if not isinstance(members, dict):
        raise RefusalError(Count.BAD_COMMANDS, 'a command is a JSON object, such as {"type": "ping"}')
    return members


def _command_class(name: object) -> type[Command[Any]]:
    if not isinstance(name, str):
        raise RefusalError(Count.BAD_COMMANDS, 'the command needs a "type", such as "ping"')
    if name not in COMMANDS:
        hint = "".join(f"; did you mean {near}?" for near in get_close_matches(name[:80], COMMANDS, 1))
        raise RefusalError(Count.BAD_COMMANDS, f"unknown command {name[:80]!r}{hint}")
    return COMMANDS[name]


def parse_fields(kind: type[_Command], members: Mapping[str, Any]) -> _Command:
    try:
        return kind.parse(members)
    except FieldError as error:
        raise BadFieldError(error.field, error.problem, str(error)) from None


async def _execute(gateway: Gateway, client: Client, kind: type[Command[Any]], members: Json) -> None:
    if kind.right == "change" and client.permit.watch_only_because:
        reason = f"{kind.wire_type} changes the hub, so {client.permit.watch_only_because}"
        raise RefusalError(Count.UNAUTHORISED_COMMANDS, reason)
    if kind.right == "plant":
        client.debug_session.require_unlocked(kind.wire_type)
    # A script may send its changes and hang up at once. Its questions need no answers then.
    if client.outbox.closed and kind.right == "watch" and kind is not UnlockDebugger:
        return
    command = parse_fields(kind, members)
    handler = next(HANDLERS[base] for base in kind.__mro__ if base in HANDLERS)
    reply = await handler(gateway, client, command)
    if kind.right == "change":
        log.info("%s from %s: %.300r", kind.wire_type, client.permit.who, command.given())
    if kind.reply_event == "done":
        if command.ack:
            await client.outbox.reply(events.reply(command, Done() if reply is None else reply))
        return
    if reply is not None:
        await client.outbox.reply(reply if isinstance(reply, Message) else events.reply(command, reply))
    if command.ack:
        await client.outbox.reply(events.event(Done(), command.req_id))
