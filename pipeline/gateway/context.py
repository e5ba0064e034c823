"""What commands and HTTP routes work with: the gateway's shared parts, and the client who asks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from pipeline.client.local import LocalHub
from pipeline.gateway.access import Permit
from pipeline.gateway.counters import Counters
from pipeline.gateway.cursors import Cursors
from pipeline.gateway.debug_relay import DebugSession, ServiceWatch
from pipeline.gateway.figures import Analyses
from pipeline.gateway.holding import Holding
from pipeline.gateway.outbox import Outbox
from pipeline.gateway.publisher import Publisher, PushOptions
from pipeline.gateway.queries import Queries
from pipeline.gateway.recorder_line import RecorderLine
from pipeline.gateway.subscriptions import Subscriptions
from pipeline.gateway.trigger_relay import TriggerRelay
from pipeline.gateway.window import WindowLease
from pipeline.gateway.zoom import Zoomer
from pipeline.protocol.settings import HubSettings


@dataclass(frozen=True)
class Gateway:
    hub: LocalHub
    settings: HubSettings
    counters: Counters
    publisher: Publisher
    zoomer: Zoomer
    queries: Queries
    window: WindowLease
    triggers: TriggerRelay
    recorder: RecorderLine
    debuggers: dict[str, ServiceWatch]
    watchers_reading: tuple[Zoomer, Queries]
    """These refuse the recordings that are not open to watchers."""

    def for_client(self, permit: Permit) -> Gateway:
        zoomer, queries = self.watchers_reading
        return replace(self, zoomer=zoomer, queries=queries) if permit.watch_only_because else self


@dataclass(frozen=True, eq=False)
class Client:
    permit: Permit
    outbox: Outbox
    subscriptions: Subscriptions
    cursors: Cursors
    analyses: Analyses
    holding: Holding
    debug_session: DebugSession
    push_options: PushOptions = field(default_factory=PushOptions)
