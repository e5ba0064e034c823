"""The table of commands. A handler refuses by raising PipelineError, or ValidationError for a bad field."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pipeline.gateway.context import Client, Gateway
from pipeline.gateway.outbox import Message
from pipeline.gateway.requests import Request

Result = dict[str, Any] | None
"""The fields of the `done` event, for a client that asked for one."""
Fields = TypeVar("Fields", bound=Request)
Handler = Callable[[Gateway, Client, Fields], Awaitable[Result]]


@dataclass(frozen=True)
class Command:
    fields: type[Request]
    handle: Handler[Any]
    changes_hub: bool
    """Such a command is not for clients that may only watch."""
    acts_on_plant: bool = False
    """Such a one takes the debugger's own token, whoever the client is."""


COMMANDS: dict[str, Command] = {}


def command(
    kind: str, fields: type[Fields], *, changes_hub: bool, acts_on_plant: bool = False
) -> Callable[[Handler[Fields]], Handler[Fields]]:
    def register(handle: Handler[Fields]) -> Handler[Fields]:
        COMMANDS[kind] = Command(fields, handle, changes_hub, acts_on_plant)
        return handle

    return register


async def answer_everyone(gateway: Gateway, client: Client, topic: str, message: Message) -> None:
    """StreamHub broadcasts these. The asker's copy is a reply, which paces a client that asks without end."""
    gateway.publisher.tell(topic, message, but=client.outbox)
    await client.outbox.reply(message)


async def confirm(gateway: Gateway, client: Client, topic: str, before: Message) -> None:
    """A command that changed nothing is acknowledged like one that did."""
    if gateway.publisher.states[topic] is before:
        await answer_everyone(gateway, client, topic, before)
