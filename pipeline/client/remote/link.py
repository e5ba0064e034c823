"""One WebSocket, shared by any number of threads, each of which waits for its own reply."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson
from websockets.exceptions import ConnectionClosed

from pipeline.client.remote.dial import Address, dial
from pipeline.client.remote.field_names import bus_field
from pipeline.client.remote.trace_frames import TRACES_VERSION, decode_traces
from pipeline.client.trigger import CaptureNews
from pipeline.errors import BusyError, FieldError, HubUnavailableError, PipelineError, UnknownSignalError
from pipeline.runtime.sockets import silent_for_s
from pipeline.text import printable
from pipeline.wire.frames import CAPTURE_VERSION, PUSH_VERSION, decode_capture

Event = dict[str, Any]
CLOSED = "the connection has been closed"
SILENCE_S = 3.0
"""A hub sends statistics each second, and any answer begins well within this."""


_ERRORS = {"unknownSignal": UnknownSignalError, "unavailable": HubUnavailableError, "busy": BusyError}


def _refusal(command: str, error: Event) -> PipelineError:
    message = printable(str(error.get("message")))
    if "field" in error:
        return FieldError(
            bus_field(command, str(error["field"])), printable(str(error.get("problem"))), message
        )
    return _ERRORS.get(error.get("code", ""), PipelineError)(message)


@dataclass(eq=False)
class _Pending:
    ends_at_pong: bool
    reply: Event | None = None
    ended: threading.Event = field(default_factory=threading.Event)


class Link:
    """`hear` is given each event that answers no request, in the reading thread."""

    def __init__(self, address: Address, hear: Callable[[Event, CaptureNews], None]) -> None:
        self._address, self._hear = address, hear
        self._socket = dial(address)
        self.news = CaptureNews()
        self.end = ""
        """Why it no longer works; empty while it does."""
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

    def ask(self, kind: str, /, **fields: Any) -> Event:
        """For a command whose reply repeats its `reqId`. A refusal is raised."""
        return self._exchange(kind, fields, _Pending(ends_at_pong=False))

    def tell(self, kind: str, /, **fields: Any) -> Event:
        """For a command that may have no reply, or that the hub may not know. A ping marks its end."""
        return self._exchange(kind, fields, _Pending(ends_at_pong=True))

    def offer(self, kind: str, /, **fields: Any) -> Event:
        """As `tell`, but a refusal is no fault: one hub refuses what it lacks, and another ignores it."""
        try:
            return self.tell(kind, **fields)
        except PipelineError:
            if self.end:
                raise
        return {}

    def close(self) -> None:
        self._finish(CLOSED)
        self._socket.close()
        self._reader.join()

    def _exchange(self, kind: str, fields: Event, pending: _Pending) -> Event:
        with self._sending:  # Requests are listed in the order in which they leave.
            request_id = next(self._ids)
            try:
                command = orjson.dumps({**fields, "type": kind, "reqId": request_id})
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
                if (event := _parse(self._socket.recv())) and not self._answers(event):
                    self._hear(event, self.news)
        except ConnectionClosed as closed:
            reason = f" ({printable(closed.rcvd.reason)})" if closed.rcvd and closed.rcvd.reason else ""
            self._finish(f"the connection to the hub at {self._address} was lost{reason}")
        except Exception as error:
            self._finish(f"{self._address} sent what no hub would: {printable(repr(error))[:200]}")
            self._socket.close()

    def _answers(self, event: Event) -> bool:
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


def _parse(message: str | bytes) -> Event | None:
    if isinstance(message, str):
        return dict(orjson.loads(message))
    if message[0] == PUSH_VERSION:
        return {"type": "pushFrame", "frame": message}
    if message[0] == CAPTURE_VERSION:
        return {"type": "captureFrame", "frame": decode_capture(message)}
    return decode_traces(message) if message[0] == TRACES_VERSION else None
