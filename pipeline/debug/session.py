"""Requests and replies on one connection at a time, which is made again when it has been lost."""

from __future__ import annotations

import re
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import orjson

from pipeline.debug.link import MAX_REPLY_BYTES, Link
from pipeline.debug.protocol import MAX_COMMAND_BYTES
from pipeline.debug.replies import Fields
from pipeline.errors import DebugUnavailableError, PipelineError
from pipeline.text import printable

_LAST_LINE = re.compile(rb"(?:(.*\})\s*+)?(OK\b[ A-Za-z0-9_]*+)\s*+|(?:OK|ERROR)\b.*", re.DOTALL)
"""OK may follow the JSON on its line."""
_HOLDING = ("PAUSE", "STEP", "BREAK", "FORCE")
"""The commands whose effect may last as long as the connection."""


class Reply(NamedTuple):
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
                self._exchange(link, "HEARTBEAT")  # An earlier release refuses it, and ignores the beats.
            reply = self._exchange(link, line)
        if reply.last_line.startswith("ERROR"):
            raise PipelineError(_cause(reply) or f"the service refused {line:.100}")
        return reply

    def hang_up(self, *farewells: str) -> None:
        """A service without our additions may not tidy up after a client, so it is sent the farewells."""
        with self.lock:
            try:
                for line in farewells:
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
        if reply.last_line.startswith("ERROR too many clients"):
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
                if last := _LAST_LINE.fullmatch(received):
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
