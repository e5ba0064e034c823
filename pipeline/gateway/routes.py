"""Every HTTP request: the access checks, then a WebSocket upgrade or one of the plain routes."""

from __future__ import annotations

import asyncio
import gc
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

import orjson
from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from pipeline.errors import PipelineError
from pipeline.gateway import events, metrics, page
from pipeline.gateway.access import Access, Permit, as_told
from pipeline.gateway.commands.dispatch import parse_fields
from pipeline.gateway.connection import PacedConnection
from pipeline.gateway.context import Gateway
from pipeline.gateway.counters import Count, RefusalError, count_of
from pipeline.gateway.queries.zoom import zoom_reply
from pipeline.gateway.recorder_link import AWAY as RECORDER_AWAY
from pipeline.gateway.session import serve_client
from pipeline.protocol.queries import Zoom
from pipeline.protocol.schema import RequestId
from pipeline.protocol.session import Refusal
from pipeline.runtime.threads import run_apart, run_in
from pipeline.runtime.users import LocalUser, group_id, is_loopback, local_user

log = logging.getLogger(__name__)


COLLECTION_DELAY_S = 5.0
"""A garbage collection holds up every client for some milliseconds, so clients that leave share one."""
_STATUSES = {
    Count.FOREIGN_HOSTS: HTTPStatus.FORBIDDEN,
    Count.FOREIGN_ORIGINS: HTTPStatus.FORBIDDEN,
    Count.WRONG_TOKENS: HTTPStatus.UNAUTHORIZED,
    Count.EXCESS_CLIENTS: HTTPStatus.SERVICE_UNAVAILABLE,
    Count.BUSY_ZOOMS: HTTPStatus.SERVICE_UNAVAILABLE,
}
_STATUSES_OF_CODES = {
    "unknownSignal": HTTPStatus.NOT_FOUND,
    "unknownShot": HTTPStatus.NOT_FOUND,
    "unavailable": HTTPStatus.SERVICE_UNAVAILABLE,
}


@dataclass
class _Exchange:
    """One HTTP request, and the means to answer it."""

    connection: PacedConnection
    method: str
    query: dict[str, str]
    permit: Permit = field(default_factory=Permit)
    response: Response | None = None

    async def respond(
        self,
        status: HTTPStatus,
        body: Sequence[bytes],
        content_type: str = "application/json",
        more_headers: Mapping[str, str] | None = None,
    ) -> None:
        headers = Headers(
            {
                "Connection": "close",
                "Content-Type": content_type,
                "Content-Length": str(sum(map(len, body))),
                "Cache-Control": "no-store",
                "X-Content-Type-Options": "nosniff",  # Names from the network must never be read as HTML.
                **(more_headers or {}),
            }
        )
        if self.permit.origin:
            headers["Access-Control-Allow-Origin"] = self.permit.origin
        if status == HTTPStatus.UNAUTHORIZED:
            headers["WWW-Authenticate"] = "Bearer"
        if status == HTTPStatus.METHOD_NOT_ALLOWED:
            headers["Allow"] = "GET, HEAD"
        self.response = Response(status.value, status.phrase, headers)
        await self.connection.send_http(self.response, () if self.method == "HEAD" else body)

    async def fail(self, status: HTTPStatus, message: str) -> None:
        await self.respond(status, events.event(Refusal(message), self.request_id).pieces)

    @property
    def request_id(self) -> RequestId:
        """A query has only text, but a client that sent a number looks for one."""
        text = self.query.get("reqId")
        return int(text) if text and text.isdecimal() and len(text) < 19 else text


class Router:
    """The callbacks of the websockets server. No route runs before `Access` has admitted the request.

    WebSocket clients and `/api/zoom` requests count together against MaxClients.
    """

    def __init__(self, gateway: Gateway, access: Access, threads: Executor) -> None:
        self._gateway = gateway
        self._access = access
        self._group_id = group_id(gateway.settings.group)
        self._threads = threads
        self._registry = metrics.make_registry(gateway)
        self._clients: dict[ServerConnection, Permit] = {}
        self._is_collection_due = False
        self._routes: dict[str, Callable[[_Exchange], Awaitable[None]]] = {
            "/api/zoom": self._zoom,
            "/healthz": self._health,
            "/metrics": self._metrics,
        }
        self._listing = ", ".join(self._routes)
        self._routes |= {path: partial(self._page_file, file) for path, file in page.files().items()}

    def create_connection(self, *arguments: Any, **options: Any) -> PacedConnection:
        connection = PacedConnection(*arguments, **options)

        def count() -> None:
            self._gateway.counters[Count.BAD_REQUESTS] += connection.made_bad_request

        connection.call_when_lost(count)
        return connection

    async def process_request(self, connection: ServerConnection, request: Request) -> Response | None:
        """Returns None to let the upgrade go ahead, or else the response, which has already been sent."""
        assert isinstance(connection, PacedConnection)
        path, _, query = request.path.partition("?")
        exchange = _Exchange(connection, request.method, dict(parse_qsl(query)))
        try:
            await self._route(exchange, path, request.headers)
        except TimeoutError:
            self._gateway.counters[Count.STALLED_CLIENTS] += 1
        return exchange.response

    async def serve_websocket(self, connection: ServerConnection) -> None:
        assert isinstance(connection, PacedConnection)
        try:
            permit = self._clients[connection]
            await serve_client(self._gateway.for_client(permit), connection, permit)
        finally:
            self._collect_garbage_soon()

    def _collect_garbage_soon(self) -> None:
        """A broken connection's exceptions keep its last reply in a cycle.

        Python collects by the count of objects and not by their size, so megabytes could wait for hours.
        """

        def collect() -> None:
            self._is_collection_due = False
            gc.collect()

        if not self._is_collection_due:
            self._is_collection_due = True
            asyncio.get_running_loop().call_later(COLLECTION_DELAY_S, collect)

    async def _route(self, exchange: _Exchange, path: str, headers: Headers) -> None:
        try:
            token = exchange.query.pop("token", "")
            is_upgrade = any("websocket" in value.lower() for value in headers.get_all("Upgrade"))
            if path in page.files() and not is_upgrade:
                # The page has to load, to take the token out of the address bar and say if it is wrong.
                token, user = "", None
            else:
                user = await self._local_user(exchange.connection)
            exchange.permit = self._access.admit(exchange.connection.peer, headers, token, user)
            if is_upgrade:
                self._count_as_client(exchange)
            elif path not in self._routes:
                known = f"the oscilloscope at /, WebSocket clients, {self._listing}"
                await exchange.fail(HTTPStatus.NOT_FOUND, f"this gateway serves {known}")
            elif exchange.method not in ("GET", "HEAD"):
                await exchange.fail(HTTPStatus.METHOD_NOT_ALLOWED, f"{path} takes GET")
            else:
                await self._routes[path](exchange)
        except PipelineError as error:
            count = count_of(error)
            self._gateway.counters[count] += 1
            otherwise = _STATUSES_OF_CODES.get(events.error_code(error), HTTPStatus.BAD_REQUEST)
            # A browser shows its page nothing of a refused upgrade, so the reason has to be here.
            total = self._gateway.counters[count]
            if count in _STATUSES and total.bit_count() == 1:  # The 1st, 2nd, 4th...: a flood fills no log.
                log.warning("refused %s (%s: %d so far): %s", exchange.connection.peer, count, total, error)
            message = as_told(str(error), exchange.permit, self._gateway.settings.data_dir)
            await exchange.fail(_STATUSES.get(count, otherwise), message)

    async def _local_user(self, connection: PacedConnection) -> LocalUser | None:
        peer, own = connection.remote_address, connection.local_address
        if not is_loopback(connection.peer) or not own:
            return None
        return await run_apart(partial(local_user, peer[:2], own[:2], self._group_id))

    def _count_as_client(self, exchange: _Exchange) -> None:
        """Count a connection as a client until all work for it has ended."""
        limit = self._gateway.settings.max_clients
        if len(self._clients) >= limit:
            raise RefusalError(
                Count.EXCESS_CLIENTS,
                f"this gateway has its limit of {limit} clients (MaxClients); attach another with"
                " `streamhub gateway`",
            )
        connection, task = exchange.connection, asyncio.current_task()
        assert task is not None
        self._clients[connection] = exchange.permit
        task.add_done_callback(lambda _: self._clients.pop(connection))

    async def _page_file(self, file: page.PageFile, exchange: _Exchange) -> None:
        await exchange.respond(HTTPStatus.OK, [file.body], file.content_type, page.HEADERS)

    async def _zoom(self, exchange: _Exchange) -> None:
        request = parse_fields(Zoom, {**exchange.query, "reqId": exchange.request_id})
        self._count_as_client(exchange)
        async with zoom_reply(self._gateway.for_client(exchange.permit).queries, request) as reply:
            await exchange.respond(HTTPStatus.OK, reply.pieces)

    async def _health(self, exchange: _Exchange) -> None:
        """A silent producer is no fault of the hub's: pulsed machines are silent most of the day."""
        hub, triggers = self._gateway.hub, self._gateway.triggers
        answering = {
            "control": metrics.control_is_up(self._gateway),
            "the trigger process": triggers.is_up or triggers.is_starting,
        }
        faults = "; ".join(f"{name} is not answering" for name, is_up in answering.items() if not is_up)
        states = Counter(report.state for report in events.source_reports(hub.state, hub.reports).values())
        body: dict[str, object] = {"status": faults or "ok", "sources": states}
        # Clients are served without the recorder, so its troubles do not take a gateway out of service.
        recorder = await run_in(self._threads, self._gateway.recorder.glance)
        warnings = recorder.warnings if recorder else (RECORDER_AWAY,)
        if warnings:
            body["warnings"] = [
                as_told(each, exchange.permit, hub.state.settings.data_dir) for each in warnings
            ]
        await exchange.respond(
            HTTPStatus.SERVICE_UNAVAILABLE if faults else HTTPStatus.OK, [orjson.dumps(body)]
        )

    async def _metrics(self, exchange: _Exchange) -> None:
        body = await run_in(self._threads, partial(generate_latest, self._registry))
        await exchange.respond(HTTPStatus.OK, [body], CONTENT_TYPE_PLAIN_0_0_4)
