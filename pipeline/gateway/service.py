"""The gateway process: it puts the parts together, listens, and stops in good time."""

from __future__ import annotations

import errno
import logging
import socket
import ssl
import threading
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, cast

from websockets.asyncio.server import Server, serve

from pipeline.client.local import LocalHub
from pipeline.errors import PipelineError
from pipeline.gateway.access import Access
from pipeline.gateway.connection import REQUEST_TIMEOUT_S, PacedConnection, close_server
from pipeline.gateway.context import Gateway
from pipeline.gateway.counters import new_counters
from pipeline.gateway.debug_relay import ServiceWatch
from pipeline.gateway.leases import WindowLease
from pipeline.gateway.publisher import Publisher
from pipeline.gateway.queries.runner import PointBudget, Queries
from pipeline.gateway.queries.subjects import Subjects
from pipeline.gateway.recorder_link import RecorderLink
from pipeline.gateway.routes import Router
from pipeline.gateway.trigger_relay import TriggerRelay
from pipeline.protocol.settings import HubSettings
from pipeline.runtime.threads import run_apart, run_until_one_ends

log = logging.getLogger(__name__)

SMALL_QUERY_THREADS = 4
LARGE_QUERY_THREADS = 2
"""Encoding holds the GIL, so more would finish no sooner."""
READABLE_COMMANDS = 16
"""A command of up to this many times the limit gets an error. A longer one closes its connection."""


async def run_gateway(hub: LocalHub, bind: str, port: int, stopping: threading.Event) -> None:
    with ExitStack() as pools:

        def pool(name: str, threads: int) -> Executor:
            executor = ThreadPoolExecutor(threads, name)
            pools.callback(executor.shutdown, cancel_futures=True)
            return executor

        settings, counters = hub.state.settings, new_counters()
        publisher = Publisher(hub, counters, pool("push", 1))
        budget = PointBudget(settings.max_zoom_points)
        readers = pool("small", SMALL_QUERY_THREADS), pool("large", LARGE_QUERY_THREADS)
        recorder = RecorderLink(hub.instance)

        def queries(*, is_for_watchers: bool) -> Queries:
            subjects = Subjects(hub, recorder, readers[0], is_for_watchers=is_for_watchers)
            return Queries(hub, subjects, budget, *readers)

        triggers = TriggerRelay(hub, publisher, counters, pool("capture", 1))
        pools.callback(triggers.close)
        gateway = Gateway(
            hub,
            settings,
            counters,
            publisher,
            queries(is_for_watchers=False),
            WindowLease(hub.keep),
            triggers,
            recorder,
            {label: ServiceWatch(label, address) for label, address in settings.debug_addresses.items()},
            queries(is_for_watchers=True),
        )
        router = Router(gateway, Access(settings, bind), pool("metrics", 1))
        server = await _listen(router, settings, bind, port)
        log.info("listening on %s port %d%s", bind, port, " with TLS" if settings.tls_certificate else "")
        await run_until_one_ends(
            publisher.run(),
            gateway.window.run(),
            triggers.run(pool("trigger", 1), stopping),
            run_apart(stopping.wait),
            before_cancelling=lambda: close_server(server),
        )


async def _listen(router: Router, settings: HubSettings, bind: str, port: int) -> Server:
    # Below this level it reports each connection, and at the lowest their URLs, which may hold the token.
    logging.getLogger("websockets").setLevel(logging.WARNING)
    tls = _tls_context(settings)
    try:
        return await serve(
            router.serve_websocket,
            **_address_options(bind, port),
            process_request=router.process_request,
            create_connection=cast(type[PacedConnection], router.create_connection),
            compression=None,  # It would encode each push again for each client.
            ping_interval=None,  # `stats` events find a dead peer, and need no answer from a simple client.
            open_timeout=None,
            max_size=READABLE_COMMANDS * settings.max_command_bytes,
            max_queue=4,
            server_header=None,
            backlog=settings.max_clients + 128,  # They all come back at once after a restart.
            ssl=tls,
            ssl_handshake_timeout=REQUEST_TIMEOUT_S if tls else None,
        )
    except (OSError, UnicodeError, OverflowError) as error:
        remedies: dict[int | None, str] = {
            errno.EADDRINUSE: f"port {port} is already in use; stop what holds it, or choose another --port",
            errno.EACCES: f"port {port} needs privileges; choose a --port of 1024 or above",
        }
        raise PipelineError(
            remedies.get(getattr(error, "errno", None))
            or f"cannot listen on {bind!r} port {port}; give --bind an address of this machine"
        ) from None


def _address_options(bind: str, port: int) -> dict[str, Any]:
    if bind != "::":
        return {"host": bind, "port": port}
    # asyncio would make it refuse IPv4.
    return {"sock": socket.create_server((bind, port), family=socket.AF_INET6, dualstack_ipv6=True)}


def _tls_context(settings: HubSettings) -> ssl.SSLContext | None:
    if not settings.tls_certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password at all, OpenSSL would ask a terminal for one.
        context.load_cert_chain(settings.tls_certificate, settings.tls_key or None, password="")
    except OSError as error:
        raise PipelineError(
            f"cannot use the TLS certificate {settings.tls_certificate} with the key {settings.tls_key}"
            f" ({error.strerror}); they must be a matching pair of PEM files, with no passphrase"
        ) from None
    return context
