"""What a command's handler works with: the gateway's shared parts, and the client who asks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pipeline.client.local import LocalHub
from pipeline.gateway.access import Permit
from pipeline.gateway.counters import Counters
from pipeline.gateway.debug_relay import DebugSession, ServiceWatch
from pipeline.gateway.leases import HoldLease, WindowLease
from pipeline.gateway.outbox import Message, Outbox
from pipeline.gateway.publisher import Publisher, PushOptions
from pipeline.gateway.queries.analysis import Analyses
from pipeline.gateway.queries.cursors import Cursors
from pipeline.gateway.queries.runner import Queries
from pipeline.gateway.recorder_link import RecorderLink
from pipeline.gateway.subscriptions import Subscriptions
from pipeline.gateway.trigger_relay import TriggerRelay
from pipeline.protocol.schema import Command
from pipeline.protocol.settings import HubSettings


@dataclass(frozen=True)
class Gateway:
    """The parts that all clients share."""

    hub: LocalHub
    settings: HubSettings
    counters: Counters
    publisher: Publisher
    queries: Queries
    window: WindowLease
    triggers: TriggerRelay
    recorder: RecorderLink
    debuggers: dict[str, ServiceWatch]
    watchers_queries: Queries
    """It refuses the recordings that are not open to those who may only watch."""

    def for_client(self, permit: Permit) -> Gateway:
        return replace(self, queries=self.watchers_queries) if permit.watch_only_because else self


@dataclass(frozen=True, eq=False)
class Client:
    """One WebSocket client: its rights, and all that the gateway keeps for it."""

    permit: Permit
    outbox: Outbox
    subscriptions: Subscriptions
    cursors: Cursors
    analyses: Analyses
    hold_lease: HoldLease
    debug_session: DebugSession
    push_options: PushOptions = field(default_factory=PushOptions)


_Command = TypeVar("_Command", bound=Command[Any])
Handler = Callable[[Gateway, Client, _Command], Awaitable[Any]]
"""It returns the command's reply, as a value or already as a Message, or None if there is no more to send.
It refuses by raising PipelineError."""

HANDLERS: dict[type, Handler[Any]] = {}


def handles(*kinds: type[_Command]) -> Callable[[Handler[_Command]], None]:
    """Declare the handler of some commands. A base class stands for those that have none of their own."""
    return lambda handler: HANDLERS.update(dict.fromkeys(kinds, handler))


async def answer_everyone(gateway: Gateway, client: Client, topic: str, message: Message) -> None:
    """StreamHub broadcasts these. The asker's copy is a reply, which paces a client that asks without end."""
    gateway.publisher.tell(topic, message, but=client.outbox)
    await client.outbox.reply(message)


async def confirm(gateway: Gateway, client: Client, topic: str, before: Message) -> None:
    """A command that changed nothing is acknowledged like one that did."""
    if gateway.publisher.states[topic] is before:
        await answer_everyone(gateway, client, topic, before)
