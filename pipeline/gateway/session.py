"""One WebSocket client, from its greeting to its going."""

from __future__ import annotations

import asyncio
import logging

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from pipeline.gateway.access import Permit
from pipeline.gateway.commands.dispatch import obey
from pipeline.gateway.connection import PacedConnection
from pipeline.gateway.context import Client, Gateway
from pipeline.gateway.counters import Count
from pipeline.gateway.debug_relay import DebugSession
from pipeline.gateway.leases import RELOADING_S, HoldLease
from pipeline.gateway.outbox import Outbox
from pipeline.gateway.queries.analysis import Analyses
from pipeline.gateway.queries.cursors import Cursors
from pipeline.gateway.subscriptions import Subscriptions
from pipeline.protocol.triggers import HOLD_LEASE_S

log = logging.getLogger(__name__)


async def serve_client(gateway: Gateway, connection: PacedConnection, permit: Permit) -> None:
    outbox = Outbox(gateway.settings.max_queued_bytes, gateway.counters)
    subscriptions = Subscriptions(gateway.queries, outbox, gateway.counters, permit)
    cursors = Cursors(gateway.queries, outbox)
    debug_session = DebugSession(gateway.settings, connection, permit.who)
    client = Client(
        permit,
        outbox,
        subscriptions,
        cursors,
        Analyses(gateway.queries),
        HoldLease(gateway.hub, outbox),
        debug_session,
    )
    tasks = [asyncio.create_task(job) for job in (_send(gateway, connection, client), subscriptions.run())]
    try:
        async with gateway.publisher.serving(client.outbox, client.push_options, connection.write_at_once):
            await _receive(gateway, connection, client)
    finally:
        gateway.window.want(client, 0)
        for task in tasks:
            task.cancel()
        for watch in gateway.debuggers.values():
            watch.forget(outbox)
        await debug_session.lock()
        await asyncio.wait(tasks)
    await client.hold_lease.close(_hold_lease_s(connection))


def _hold_lease_s(connection: PacedConnection) -> float:
    """How long what a client held outlasts it. One that was cut off may come back, and so may a page."""
    if not connection.was_closed_by_client:
        return HOLD_LEASE_S
    return 0.0 if connection.close_code == CloseCode.NORMAL_CLOSURE else RELOADING_S


async def _send(gateway: Gateway, connection: PacedConnection, client: Client) -> None:
    try:
        await client.outbox.deliver(connection.send_message)
    except TimeoutError:
        gateway.counters[Count.STALLED_CLIENTS] += 1
        log.warning("dropped %s, which read nothing for %g s", client.permit.who, connection.stall_timeout_s)
    except (ConnectionClosed, OSError):
        pass  # The receiving side finds that out too.


async def _receive(gateway: Gateway, connection: PacedConnection, client: Client) -> None:
    """Commands take effect in the order sent, and the next is not read until a reply has gone."""
    try:
        async for data in connection:
            await obey(gateway, client, data)
            await asyncio.sleep(0)  # Taking a command that is already waiting does not yield.
    except ConnectionClosed as closed:
        if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG and not closed.rcvd_then_sent:
            gateway.counters[Count.OVERSIZED_COMMANDS] += 1
