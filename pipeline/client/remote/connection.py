"""The WebSocket to a remote hub: opening it, matching replies to requests, and opening it again."""

from __future__ import annotations

import itertools
import logging
import re
import socket
import ssl
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson
from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from pipeline.client.hub import Hub
from pipeline.client.remote.trace_frames import decode_traces
from pipeline.client.trigger import CaptureNews
from pipeline.errors import FieldError, HubUnavailableError, PipelineError
from pipeline.protocol.schema import COMMANDS, Command, ReplyType
from pipeline.protocol.session import ERROR_CODES
from pipeline.protocol.settings import TOKEN_PATTERN, Calibration, HubSettings
from pipeline.protocol.spelling import Json, dumps, from_wire
from pipeline.protocol.trace_layout import TRACES_VERSION
from pipeline.runtime.sockets import connect_from_own_port, silent_for_s
from pipeline.runtime.users import is_loopback
from pipeline.text import printable
from pipeline.wire.frames import CAPTURE_VERSION, PUSH_VERSION, decode_capture

OPEN_TIMEOUT_S = 10.0
CLOSE_TIMEOUT_S = 1.0
MAX_MESSAGE_BYTES = 2**30
OWN_GATEWAY_TIMEOUT_S = 3.0
SILENCE_S = 3.0
"""A hub sends statistics each second, and any answer begins well within this."""
_CLOSED = "the connection has been closed"
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}

_quiet_log = logging.getLogger(__name__)
# The library's debugging lines hold the token, and each of its errors reaches the caller anyway.
_quiet_log.setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Address:
    """Where a hub is, and how to connect to it. It is checked as it is made, and prints no secret."""

    url: str = field(repr=False)
    token: str = field(repr=False)
    tls: ssl.SSLContext | None
    timeout_s: float
    """How long the hub may leave a request unanswered."""

    def __post_init__(self) -> None:
        try:
            is_secure = parse_uri(self.url).secure
        except (InvalidURI, ValueError):
            raise PipelineError(f"{self} is not a hub's address, such as ws://127.0.0.1:8090") from None
        if self.tls and not is_secure:
            raise PipelineError(f"{self} would not use TLS; write wss://")
        if not re.fullmatch(TOKEN_PATTERN, self.token):
            raise PipelineError("a token has up to 512 ASCII letters, digits and punctuation marks")
        if not self.timeout_s > 0:
            raise PipelineError(f"the time-out must be above 0 s, not {self.timeout_s}")

    def __str__(self) -> str:
        """Without the parts that may hold a secret."""
        return printable(re.sub(r"//[^/]*@", "//", self.url.partition("?")[0]))


def own_gateway(settings: HubSettings) -> Address:
    """For a client on the hub's own machine, which asks what only the gateway knows. No token is sent."""
    host, tls = _LOOPBACK.get(settings.bind, settings.bind), None
    if settings.tls_certificate:
        # The certificate names the host as others know it, and this connection never leaves the machine.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    place = f"[{host}]" if ":" in host else host
    return Address(f"{'wss' if tls else 'ws'}://{place}:{settings.port}", "", tls, OWN_GATEWAY_TIMEOUT_S)


def _local_socket(url: str, timeout_s: float) -> socket.socket | None:
    """For a hub on this machine, whose own port and whose producers' ports must stay free.

    The library connects to any other, since only then does it follow a proxy's redirection.
    """
    uri = parse_uri(url)
    if uri.host != "localhost" and not is_loopback(uri.host):
        return None
    connection = connect_from_own_port(uri.host, uri.port, timeout_s, [uri.port])
    connection.settimeout(None)
    return connection


def _dial(address: Address) -> ClientConnection:
    """Open the WebSocket, or say in one line why that cannot be done."""
    timeout_s = min(address.timeout_s, OPEN_TIMEOUT_S)
    try:
        return connect(
            address.url,
            sock=_local_socket(address.url, timeout_s),
            ssl=address.tls,
            additional_headers={"Authorization": f"Bearer {address.token}"} if address.token else None,
            compression=None,
            proxy=None,  # A site's web proxy does not lead to its plant network.
            open_timeout=timeout_s,
            ping_interval=address.timeout_s / 2,
            ping_timeout=address.timeout_s,
            close_timeout=CLOSE_TIMEOUT_S,
            max_size=MAX_MESSAGE_BYTES,
            logger=_quiet_log,
            legacy=True,
        )
    except InvalidStatus as error:
        reason = f"HTTP {error.response.status_code}"
        with suppress(ValueError, LookupError, TypeError):
            reason = str(orjson.loads(bytes(error.response.body))["message"])
        kind = HubUnavailableError if error.response.status_code >= 500 else PipelineError
        raise kind(f"{address} refused the connection: {printable(reason)}") from None
    except ssl.SSLCertVerificationError as error:
        raise PipelineError(
            f"the certificate of {address} is not trusted ({error.verify_message}); name it, or its"
            " authority's, in SSL_CERT_FILE"
        ) from None
    except (ssl.SSLError, WebSocketException, ConnectionResetError):
        raise HubUnavailableError(
            f"{address} did not answer as a hub; check the port, and use wss:// if and only if it has TLS"
        ) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise HubUnavailableError(
            f"no hub at {address} ({cause}); check that it is running, and that its Bind serves this host"
        ) from None


def _refusal(command: str, error: Json) -> PipelineError:
    """The error that a local hub would have raised."""
    message = printable(str(error.get("message")))
    if "field" not in error:
        return ERROR_CODES.get(error.get("code", ""), PipelineError)(message)
    fields = COMMANDS[command].client_fields() if command in COMMANDS else []
    name = next((each.attribute for each in fields if each.name == error["field"]), str(error["field"]))
    return FieldError(name, printable(str(error.get("problem"))), message)


@dataclass(eq=False)
class _Pending:
    """A request that awaits its reply."""

    ends_at_pong: bool
    reply: Json | None = None
    ended: threading.Event = field(default_factory=threading.Event)


class Link:
    """One WebSocket, shared by any number of threads, each of which waits for its own reply.

    `hear` is given each event that answers no request, in the reading thread. Once a link has ended, every
    request raises HubUnavailableError.
    """

    def __init__(self, address: Address, hear: Callable[[Json, CaptureNews], None]) -> None:
        self._address, self._hear = address, hear
        self._socket = _dial(address)
        self.news = CaptureNews()
        self.end = ""
        """Why it no longer works; empty while it does."""
        self.was_closed_here = False
        """Whether `close` ended it, and not the hub or the network."""
        self._ids = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        self._lock = threading.Lock()
        self._sending = threading.Lock()
        self._answered_s = time.monotonic()
        self._reader = threading.Thread(target=self._read, name="hub-link", daemon=True)
        self._reader.start()

    @property
    def is_silent(self) -> bool:
        """Whether a request has waited SILENCE_S with not a byte received. A long reply is no silence."""
        if not self._pending or time.monotonic() - self._answered_s < SILENCE_S:
            return False
        try:
            return silent_for_s(self._socket.socket) >= SILENCE_S
        except OSError:  # It has just been closed.
            return True

    def send(self, command: Command[ReplyType]) -> ReplyType:
        """For one of our own gateways, which answers every command if it is asked to."""
        members = command.to_wire()
        if command.reply_event == "done":
            members["ack"] = True
        return from_wire(command.reply_type(), self.ask(command.wire_type, **members))

    def ask(self, kind: str, /, **fields: Any) -> Json:
        """For a command whose reply repeats its `reqId`. A refusal is raised."""
        return self._exchange(kind, fields, _Pending(ends_at_pong=False))

    def tell(self, kind: str, /, **fields: Any) -> Json:
        """For a command that may have no reply, or that the hub may not know. A ping marks its end."""
        return self._exchange(kind, fields, _Pending(ends_at_pong=True))

    def try_tell(self, kind: str, /, **fields: Any) -> Json:
        """As `tell`, but a refusal is no fault: one hub refuses what it lacks, and another ignores it."""
        try:
            return self.tell(kind, **fields)
        except PipelineError:
            if self.end:
                raise
        return {}

    def close(self) -> None:
        self.was_closed_here = self.was_closed_here or not self.end
        self._finish(_CLOSED)
        self._socket.close()
        self._reader.join()

    def _exchange(self, kind: str, fields: Json, pending: _Pending) -> Json:
        with self._sending:  # Requests are listed in the order in which they leave.
            request_id = next(self._ids)
            try:
                command = dumps({**fields, "type": kind, "reqId": request_id})
            except TypeError as error:
                raise PipelineError(f"bad {kind}: {error}") from None
            with self._lock:
                if self.end:
                    raise HubUnavailableError(self.end)
                if not self._pending:
                    self._answered_s = time.monotonic()
                self._pending[request_id] = pending
            with suppress(ConnectionClosed):  # The reader learns why, and ends the wait.
                self._socket.send(command, text=True)
                if pending.ends_at_pong:
                    self._socket.send('{"type":"ping"}')
        # The hub answers in turn, so the time runs from its last answer to anyone.
        timeout_s = self._address.timeout_s
        while not pending.ended.wait(self._answered_s + timeout_s - time.monotonic()):
            if time.monotonic() - self._answered_s >= timeout_s:
                self._finish(f"the hub at {self._address} did not answer in {timeout_s:g} s")
        if pending.reply is None:
            raise HubUnavailableError(self.end)
        if pending.reply.get("type") == "error":
            raise _refusal(kind, pending.reply)
        return pending.reply

    def _read(self) -> None:
        try:
            while True:
                event = _parse(self._socket.recv())
                if event and not self._answers(event):
                    self._hear(event, self.news)
        except ConnectionClosed as closed:
            reason = f" ({printable(closed.rcvd.reason)})" if closed.rcvd and closed.rcvd.reason else ""
            self._finish(f"the connection to the hub at {self._address} was lost{reason}")
        except Exception as error:
            self._finish(f"{self._address} sent what no hub would: {printable(repr(error))[:200]}")
            self._socket.close()

    def _answers(self, event: Json) -> bool:
        kind, request_id = event.get("type"), event.get("reqId")
        with self._lock:
            if kind == "pong":
                request_id = next((n for n, each in self._pending.items() if each.ends_at_pong), None)
            elif kind == "error" and request_id is None:  # The hub could not read the command's id.
                request_id = next(iter(self._pending), None)
            if request_id not in self._pending:
                return False
            pending, self._answered_s = self._pending[request_id], time.monotonic()
            pending.reply = pending.reply or event
            if kind == "pong" or not pending.ends_at_pong:
                self._pending.pop(request_id).ended.set()
        return True

    def _finish(self, reason: str) -> None:
        with self._lock:
            self.end = self.end or reason
            while self._pending:
                self._pending.popitem()[1].ended.set()
        self.news.end(self.end)


def _parse(message: str | bytes) -> Json | None:
    if isinstance(message, str):
        return dict(orjson.loads(message))
    if message[0] == PUSH_VERSION:
        return {"type": "pushFrame", "frame": message}
    if message[0] == CAPTURE_VERSION:
        return {"type": "captureFrame", "frame": decode_capture(message)}
    return decode_traces(message) if message[0] == TRACES_VERSION else None


class WebSocketHub(Hub):
    """What RemoteHub and PlainHub share: a link that is made again when it is lost.

    A call that was under way then fails, and the next one connects.
    """

    is_remote = True

    def __init__(self, address: Address) -> None:
        """It connects, so a subclass first makes what its `_hear` and `_prepare` use."""
        super().__init__()
        self._address, self._is_closed = address, False
        self._window_s = 0.0
        self._current: Link | None = None
        self._connecting = threading.Lock()
        self._link()

    @abstractmethod
    def _hear(self, event: Json, news: CaptureNews) -> None:
        """Take an event that answers no request, in the link's reading thread."""

    @abstractmethod
    def _prepare(self, link: Link) -> None:
        """Say again on a new link what the hub has forgotten, before anyone else uses it."""

    def _link(self) -> Link:
        with self._connecting:
            if self._is_closed:
                raise HubUnavailableError(_CLOSED)
            if self._current and self._current.end:
                self._current.close()
                self._current = None
            if self._current is None:
                link = Link(self._address, self._hear)
                try:
                    self._prepare(link)
                except BaseException:
                    link.close()
                    raise
                self._current = link
            return self._current

    def close(self) -> None:
        self._is_closed = True
        with self._connecting:
            if self._current:
                self._current.close()

    @property
    def is_answering(self) -> bool:
        link = self._current
        return link is not None and not link.end and not link.is_silent

    @property
    def capture_news(self) -> CaptureNews:
        return self._link().news

    def calibrations(self) -> list[Calibration]:
        self._link()
        return super().calibrations()
