"""A client's connection: lines out, and lines in by a deadline."""

from __future__ import annotations

import re
import select
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress

from pipeline.debug.protocol import DEFAULT_PORT, HEARTBEAT_S, LOG_PORT_OFFSET, watch_peer
from pipeline.errors import DebugUnavailableError, PipelineError
from pipeline.runtime.ports import connect_from_own_port

MAX_REPLY_BYTES = 16 * 2**20


def parse_address(address: str | int) -> tuple[str, int]:
    """`HOST:PORT`, `HOST` or `PORT`, with an IPv6 host in brackets."""
    text = f":{address}" if str(address).isdecimal() else str(address)
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]*))(?::([0-9]{1,5}))?", text.strip())
    if not match or not 1 <= int(match[3] or DEFAULT_PORT) <= 65535:
        raise PipelineError(f"{address!r} is not a debug service's address, such as 127.0.0.1:{DEFAULT_PORT}")
    return match[1] or match[2] or "127.0.0.1", int(match[3] or DEFAULT_PORT)


def _beat(send: weakref.WeakMethod[Callable[[bytes], None]], closed: threading.Event) -> None:
    """An empty line gets no reply, so it can go while a reply is awaited. A forgotten link still ends."""
    while not closed.wait(HEARTBEAT_S) and (method := send()):
        with suppress(OSError):  # The link's user finds that out too.
            method(b"")
        del method


class Link:
    """Any failure raises OSError, and a deadline that passes its subclass TimeoutError."""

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
        threading.Thread(target=_beat, args=arguments, name="debug-heartbeat", daemon=True).start()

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

    def read_line(self, deadline_s: float, most_bytes: int) -> bytes:
        """With its end. A longer one comes in pieces, and what has come of one outlasts a TimeoutError."""
        searched = 0
        while (end := self._unread.find(b"\n", searched, most_bytes)) < 0 and len(self._unread) < most_bytes:
            searched, left_s = len(self._unread), deadline_s - time.monotonic()
            if left_s <= 0 or not self._poller.poll(min(left_s, 86400) * 1000):
                raise TimeoutError
            if not (more := self._socket.recv(2**16)):
                raise ConnectionResetError
            self._unread += more
        line = bytes(self._unread[: most_bytes if end < 0 else end + 1])
        del self._unread[: len(line)]
        return line

    def close(self) -> None:
        self._closed.set()
        with self._sending:  # Or a heartbeat could go to whatever gets the descriptor next.
            self._socket.close()
