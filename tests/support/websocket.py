"""Clients of a gateway: one that keeps all it receives, one that reads only when told, and HTTP."""

import http.client
import itertools
import json
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Self

from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect
from websockets.uri import parse_uri

from pipeline.client.remote.trace_frames import decode_traces
from pipeline.protocol.trace_layout import TRACES_VERSION
from pipeline.wire.frames import CAPTURE_VERSION, decode_capture, decode_push

Event = dict[str, Any]
TIMEOUT_S = 30.0


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse_event(message: str | bytes) -> Event:
    """A binary frame reads as an event too, of type `push`, `captureFrame`, or that of its header."""
    if isinstance(message, str):
        return json.loads(message, parse_constant=_reject_constant)
    if message[0] == TRACES_VERSION:
        return decode_traces(message)
    if message[0] == CAPTURE_VERSION:
        frame = decode_capture(message)
        times = {"trigTime": frame.time_s, "preSec": frame.pre_s, "postSec": frame.post_s}
        return {"type": "captureFrame", **times, "signals": frame.signals, "sizeBytes": len(message)}
    push = decode_push(message)
    return {"type": "push", "sourceId": push.source_id, "signals": push.signals}


class WebSocketClient:
    """`events` has all that has arrived. A mark is a position in it, from which `wait` and `seen` look.

    It is constructed once its greeting has begun. `options` go to websockets' `connect`.
    """

    def __init__(self, url: str, **options: Any) -> None:
        self._resources = ExitStack()
        self.socket = self._resources.enter_context(connect(url, max_size=None, proxy=None, **options))
        self.events: list[Event] = []
        self._request_ids = itertools.count(1)
        self._arrived = threading.Condition()
        self._end: Exception | None = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.wait("sources")

    def send(self, kind: str, /, **fields: Any) -> int:
        """Returns the mark after which the command's effects appear."""
        return self.send_raw(json.dumps({"type": kind, **fields}))

    def send_raw(self, message: str | bytes) -> int:
        mark = len(self.events)
        self.socket.send(message)
        return mark

    def seen(self, kind: str, since: int = 0) -> list[Event]:
        return [event for event in self.events[since:] if event["type"] == kind]

    def wait(
        self, kind: str, since: int = 0, test: Callable[[Event], Any] = bool, timeout_s: float = TIMEOUT_S
    ) -> Event:
        """The first such event after the mark."""
        return self._wait(since, lambda event: event["type"] == kind and test(event), kind, timeout_s)

    def ask(self, kind: str, reply: str, /, **fields: Any) -> Event:
        return self.wait(reply, self.send(kind, **fields))

    def refusal(self, kind: str, /, **fields: Any) -> str:
        return self.ask(kind, "error", **fields)["message"]

    def sync(self) -> None:
        """Returns once every earlier command has been carried out."""
        self.ask("ping", "pong")

    def zoom(self, signals: str | list[str] | None, **fields: Any) -> Event:
        """The `zoom` or `error` that answers; by default, for every sample ever."""
        request_id = next(self._request_ids)
        mark = self.send(
            "zoom", **{"reqId": request_id, "t0": 0, "t1": 4e9, "n": 0, "signals": signals, **fields}
        )
        return self._wait(mark, lambda event: event.get("reqId") == request_id, "zoom", TIMEOUT_S)

    def trace(self, key: str, **fields: Any) -> Event:
        reply = self.zoom(key, **fields)
        assert reply["type"] == "zoom", reply
        return reply["signals"][key]

    def add_source(self, addr: str, **fields: Any) -> str:
        """Returns the id, once the source's `config` has come."""
        mark = self.send("addSource", addr=addr, **fields)
        listing = self.wait("sources", mark, lambda event: any(s["addr"] == addr for s in event["sources"]))
        source = next(s["id"] for s in listing["sources"] if s["addr"] == addr)
        self.wait("config", mark, lambda event: event["sourceId"] == source)
        return source

    def pushed(self, source: str, name: str) -> list[float]:
        """Every value of a signal that has been pushed."""
        frames = [event["signals"] for event in self.seen("push") if event["sourceId"] == source]
        return [value for signals in frames if name in signals for value in signals[name][1].tolist()]

    def counters(self) -> dict[str, int]:
        self.sync()  # A periodic event that was already on its way would be out of date.
        return self.ask("getStats", "stats")["gateway"]["counters"]

    def wait_closed(self) -> ConnectionClosed:
        self._reader.join(TIMEOUT_S)
        assert isinstance(self._end, ConnectionClosed), f"not closed: {self._end!r}"
        return self._end

    def close(self) -> None:
        self._resources.close()
        self.wait_closed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, since: int, test: Callable[[Event], Any], what: str, timeout_s: float) -> Event:
        deadline_s = time.monotonic() + timeout_s
        with self._arrived:
            for position in itertools.count(since):
                while position >= len(self.events):
                    left_s = deadline_s - time.monotonic()
                    assert left_s > 0 and self._end is None, (  # noqa: PT018
                        f"no fitting {what!r}; ended: {self._end!r}; errors: {self.seen('error', since)}"
                    )
                    self._arrived.wait(left_s)
                if test(self.events[position]):
                    break
        return self.events[position]

    def _read(self) -> None:
        try:
            while True:
                event = parse_event(self.socket.recv())
                with self._arrived:
                    self.events.append(event)
                    self._arrived.notify_all()
        except Exception as end:
            with self._arrived:
                self._end = end
                self._arrived.notify_all()


class SlowClient:
    """Reads only when asked, through a small socket buffer, and shows frames as they were sent."""

    def __init__(self, port: int) -> None:
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * 1024)
        self.socket.settimeout(TIMEOUT_S)
        self.socket.connect(("127.0.0.1", port))
        self._protocol = ClientProtocol(parse_uri(f"ws://127.0.0.1:{port}"), max_size=None)
        self._waiting: list[Any] = []
        self._protocol.send_request(self._protocol.connect())
        self._flush()
        assert self._next().status_code == 101

    def send(self, kind: str, /, **fields: Any) -> None:
        self._protocol.send_text(json.dumps({"type": kind, **fields}).encode())
        self._flush()

    def send_ping_frame(self) -> None:
        self._protocol.send_ping(b"there?")
        self._flush()

    def read_frame(self) -> Frame:
        return self._next()

    def read_event(self) -> Event:
        """It passes over pings, and answers none."""
        while (frame := self.read_frame()).opcode is Opcode.PING:
            pass
        assert frame.fin, "the message is in several frames"
        return parse_event(bytes(frame.data).decode() if frame.opcode is Opcode.TEXT else bytes(frame.data))

    def read_until(self, kind: str) -> Event:
        while (event := self.read_event())["type"] != kind:
            pass
        return event

    def read_bytes(self, size_bytes: int) -> None:
        """Take in this much, and leave the rest with the gateway."""
        while size_bytes > 0:
            size_bytes -= self._read_some(size_bytes)

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next(self) -> Any:
        while not self._waiting:
            self._read_some(65536)
        return self._waiting.pop(0)

    def _read_some(self, max_bytes: int) -> int:
        data = self.socket.recv(max_bytes)
        if not data:
            raise ConnectionResetError("the gateway closed the connection")
        self._protocol.receive_data(data)
        assert self._protocol.parser_exc is None
        self._waiting += self._protocol.events_received()
        return len(data)

    def _flush(self) -> None:
        self.socket.sendall(b"".join(self._protocol.data_to_send()))


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Event:
        return parse_event(self.body.decode())


def http_get(
    port: int,
    path: str,
    headers: Mapping[str, str] | None = None,
    *,
    host: str = "127.0.0.1",
    method: str = "GET",
    tls: ssl.SSLContext | None = None,
) -> HttpReply:
    connection = (
        http.client.HTTPSConnection(host, port, timeout=TIMEOUT_S, context=tls)
        if tls
        else http.client.HTTPConnection(host, port, timeout=TIMEOUT_S)
    )
    try:
        connection.request(method, path, headers=dict(headers or {}))
        reply = connection.getresponse()
        return HttpReply(reply.status, reply.headers, reply.read())
    finally:
        connection.close()


def is_serving(port: int) -> bool:
    with suppress(OSError):
        return http_get(port, "/healthz").status == 200
    return False
