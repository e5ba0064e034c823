"""A client's connection to a debug service: lines with deadlines, and over them requests and replies."""

from __future__ import annotations

import re
import select
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import orjson

from pipeline.debug.protocol import (
    DEFAULT_PORT,
    HEARTBEAT_S,
    LOG_PORT_OFFSET,
    MAX_COMMAND_BYTES,
    TOO_MANY_CLIENTS,
    watch_peer,
)
from pipeline.debug.results import Fields
from pipeline.errors import DebugUnavailableError, PipelineError
from pipeline.runtime.sockets import connect_from_own_port
from pipeline.text import printable

MAX_REPLY_BYTES = 16 * 2**20
_LAST_LINE = re.compile(rb"(?:(.*\})\s*+)?(OK\b[ A-Za-z0-9_]*+)\s*+|(?:OK|ERROR)\b.*", re.DOTALL)
"""OK may follow the JSON on its line."""
_HOLDING = ("PAUSE", "STEP", "BREAK", "FORCE")
"""The commands whose effect may last as long as the connection."""


def parse_address(address: str | int) -> tuple[str, int]:
    """`HOST:PORT`, `HOST` or `PORT`, with an IPv6 host in brackets."""
    text = f":{address}" if str(address).isdecimal() else str(address)
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]*))(?::([0-9]{1,5}))?", text.strip())
    if not match or not 1 <= int(match[3] or DEFAULT_PORT) <= 65535:
        raise PipelineError(f"{address!r} is not a debug service's address, such as 127.0.0.1:{DEFAULT_PORT}")
    return match[1] or match[2] or "127.0.0.1", int(match[3] or DEFAULT_PORT)


class Reply(NamedTuple):
    """All that a service sent for one command: any JSON, and the line of OK or ERROR that ends it."""

    body: bytes
    last_line: str

    @property
    def matches(self) -> int:
        """The number that it ends with. A service that gives none is taken to have matched one."""
        match = re.search(r"\b([0-9]{1,10})$", self.last_line)
        return int(match[1]) if match else 1

    @property
    def fields(self) -> Fields:
        try:
            return Fields(orjson.loads(self.body.decode(errors="replace")))
        except orjson.JSONDecodeError:
            raise PipelineError(f"the service's reply is not JSON: {self.body[:80]!r}") from None


class Session:
    """Requests and replies on one connection at a time, which is made again when it has been lost.

    Any thread may ask. Hold `lock` to keep several requests together.
    """

    def __init__(self, host: str, port: int, timeout_s: float) -> None:
        self._host, self._port, self._timeout_s = host, port, timeout_s
        self.lock = threading.RLock()
        self.losses = 0
        """How often the service has closed the connection or been away, as when its program restarts."""
        self._link: Link | None = None
        self._owes_reply = False
        self._is_extended = self.is_closed = False

    def is_extended(self) -> bool:
        """Whether the service has our additions to the published commands."""
        with self.lock:
            self._connected()
            return self._is_extended

    def ask(self, line: str) -> Reply:
        """A line is never sent twice, since the first may have been obeyed."""
        if not line.isprintable():
            raise PipelineError(f"a command cannot hold a line break or a control character: {line!r:.100}")
        if len(line.encode()) >= MAX_COMMAND_BYTES:
            raise PipelineError(f"the command is over the limit of {MAX_COMMAND_BYTES} bytes")
        with self.lock:
            link = self._connected()
            if self._is_extended and line.startswith(_HOLDING) and not link.has_heartbeat:
                link.start_heartbeat()
                self._exchange(link, "HEARTBEAT")
            reply = self._exchange(link, line)
        if reply.last_line.startswith("ERROR"):
            raise PipelineError(_cause(reply) or f"the service refused {line:.100}")
        return reply

    def hang_up(self, *undo_commands: str) -> None:
        """A service without our additions may not tidy up after a client, so it is sent these commands."""
        with self.lock:
            try:
                for line in undo_commands:
                    with suppress(DebugUnavailableError):
                        if not self._is_extended:
                            self._exchange(self._open_link(), line)
            finally:
                self._drop()

    def _connected(self) -> Link:
        if self.is_closed:
            raise PipelineError("this Debugger is closed; make a new one")
        return self._open_link()

    def _open_link(self) -> Link:
        if self._link and self._owes_reply:  # It would be taken for the next one.
            with suppress(DebugUnavailableError):
                self._read_reply(self._link, "")
        if self._link and self._link.is_open():
            return self._link
        self.losses += self._link is not None
        self._drop()
        try:
            link = self._link = Link(self._host, self._port, self._timeout_s)
            # A published command, since a service may leave one that it does not know unanswered.
            reply = self._exchange(link, "TREE")
        except BaseException:
            self.losses += self._link is None
            self._drop()
            raise
        if reply.last_line.startswith(f"ERROR {TOO_MANY_CLIENTS}"):
            self._drop()
            raise DebugUnavailableError(f"the debug service has {_cause(reply)}")
        self._is_extended = re.search(rb'"Protocol": ?[1-9]', reply.body) is not None
        return link

    def _exchange(self, link: Link, line: str) -> Reply:
        """Ctrl-C leaves the connection as it is, since a pause and breakpoints would end with it."""
        self._owes_reply = True
        with suppress(OSError):  # Reading finds that out too.
            link.send(line.encode())
        return self._read_reply(link, line)

    def _read_reply(self, link: Link, line: str) -> Reply:
        deadline_s, body = time.monotonic() + self._timeout_s, bytearray()
        try:
            while len(body) < MAX_REPLY_BYTES and time.monotonic() < deadline_s:
                received = link.read_line(deadline_s, MAX_REPLY_BYTES)
                last = _LAST_LINE.fullmatch(received)
                if last:
                    self._owes_reply = False
                    text = (last[2] or received).decode(errors="replace").strip()
                    return Reply(bytes(body) + (last[1] or b""), text)
                body += received
            if len(body) < MAX_REPLY_BYTES:
                raise TimeoutError
            fault = f"sent a reply of over {MAX_REPLY_BYTES} bytes to"
        except TimeoutError:
            fault = f"took over {self._timeout_s:g} s to answer"
        except OSError:
            fault = "closed the connection before it answered"
            self.losses += 1
        self._drop()
        raise DebugUnavailableError(
            f"{self._host}:{self._port} {fault} {line:.60}; check that it is a debug service, and still runs"
        )

    def _drop(self) -> None:
        if self._link:
            self._link.close()
        self._link, self._owes_reply = None, False


def _cause(reply: Reply) -> str:
    return printable(reply.last_line.removeprefix("ERROR").lstrip(" :")[:500])


class Link:
    """One TCP connection, which sends lines and reads them by a deadline.

    Any failure raises OSError, and a deadline that passes its subclass TimeoutError.
    """

    def __init__(self, host: str, port: int, timeout_s: float) -> None:
        try:
            if port > 65535:  # The resolver would wrap it round, to some other program's.
                raise OverflowError("there is no such port")
            services_ports = range(port - LOG_PORT_OFFSET, port + LOG_PORT_OFFSET + 1)
            self._socket = connect_from_own_port(host, port, timeout_s, services_ports)
        except (OSError, UnicodeError, OverflowError) as error:
            raise DebugUnavailableError(
                f"no debug service answers at {host}:{port} ({getattr(error, 'strerror', None) or error});"
                " check the address, or start one with `streamhub debug demo`"
            ) from None
        watch_peer(self._socket)
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        self._unread = bytearray()
        self._sending, self._closed = threading.Lock(), threading.Event()
        self.has_heartbeat = False

    def start_heartbeat(self) -> None:
        self.has_heartbeat = True
        arguments = weakref.WeakMethod(self.send), self._closed
        threading.Thread(target=_send_heartbeats, args=arguments, name="debug-heartbeat", daemon=True).start()

    def is_open(self) -> bool:
        """Also discards what came unasked, which would be taken for the next reply."""
        self._unread.clear()
        try:
            return not self._poller.poll(0) or bool(self._socket.recv(MAX_REPLY_BYTES))
        except OSError:
            return False

    def send(self, line: bytes) -> None:
        with self._sending:
            self._socket.sendall(line + b"\n")

    def read_line(self, deadline_s: float, max_bytes: int) -> bytes:
        """With its end. A longer one comes in pieces, and what has come of one outlasts a TimeoutError."""
        searched = 0
        while (end := self._unread.find(b"\n", searched, max_bytes)) < 0 and len(self._unread) < max_bytes:
            searched, left_s = len(self._unread), deadline_s - time.monotonic()
            if left_s <= 0 or not self._poller.poll(min(left_s, 86400) * 1000):
                raise TimeoutError
            more = self._socket.recv(2**16)
            if not more:
                raise ConnectionResetError
            self._unread += more
        line = bytes(self._unread[: max_bytes if end < 0 else end + 1])
        del self._unread[: len(line)]
        return line

    def close(self) -> None:
        self._closed.set()
        with self._sending:  # Or a heartbeat could go to whatever gets the descriptor next.
            self._socket.close()


def _send_heartbeats(send: weakref.WeakMethod[Callable[[bytes], None]], closed: threading.Event) -> None:
    """An empty line gets no reply, so it can go while a reply is awaited. A forgotten link still ends."""
    while not closed.wait(HEARTBEAT_S):
        method = send()
        if method is None:
            return
        with suppress(OSError):  # The link's user finds that out too.
            method(b"")
        del method
