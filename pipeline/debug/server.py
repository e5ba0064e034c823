"""The service's two TCP ports, for commands and for the log. Each client has a thread of its own."""

from __future__ import annotations

import errno
import logging
import re
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

from pipeline.debug.commands import error_reply
from pipeline.debug.loop import Peer
from pipeline.debug.protocol import HEARTBEAT_S, MAX_COMMAND_BYTES, SILENCE_S, TOO_MANY_CLIENTS, watch_peer
from pipeline.errors import PipelineError
from pipeline.runtime.sockets import silent_for_s
from pipeline.text import printable

logger = logging.getLogger(__package__)

MAX_CLIENTS = 16
MAX_WATCHERS = MAX_CLIENTS // 2
"""So that users who may only look cannot keep out whoever has to release a force."""
ACCEPT_REST_S = 0.002
REST_PER_WORK = 4
"""Clients share the interpreter with the loop. This rest leaves it four fifths, whatever they send."""
_HTTP = re.compile(rb"host:.*|\S+ \S+ HTTP/[0-9.]+\s*", re.IGNORECASE | re.DOTALL)
BACKLOG_LINES = 1000
MAX_MESSAGE_CHARACTERS = 4000
LOG_POLL_S = 0.05


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except (OSError, TypeError) as error:
        reason = {
            errno.EADDRINUSE: "the port is in use; stop the other program or choose another port",
            errno.EACCES: "this user may not use that port; choose one from 1024 up",
        }.get(getattr(error, "errno", 0), f"{host!r} is not an IPv4 address of this machine; give one")
        raise PipelineError(f"cannot listen on {host}:{port}: {reason}") from None


class Server:
    """Serves each client until it leaves, vanishes, or stops the heartbeat that it has promised."""

    def __init__(self, listener: socket.socket, serve: Callable[[socket.socket, Peer], None]) -> None:
        self._listener, self._serve = listener, serve
        listener.settimeout(HEARTBEAT_S / 2)  # The same thread looks for silent clients.
        self._clients: dict[socket.socket, tuple[threading.Thread, Peer]] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._accept, name="debug-listener", daemon=True)
        self._thread.start()

    @property
    def clients(self) -> int:
        return len(self._clients)

    @property
    def watchers(self) -> int:
        return sum(bool(peer.watch_only_because) for _, peer in self._clients.copy().values())

    def close(self) -> None:
        self._stopping.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        for connection, (thread, _) in self._clients.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _accept(self) -> None:
        while not self._stopping.wait(ACCEPT_REST_S):
            self._drop_silent_clients()
            with suppress(OSError):  # No client came, it left at once, or there is no descriptor to spare.
                connection, (host, port) = self._listener.accept()
                if len(self._clients) >= MAX_CLIENTS:
                    with connection:
                        connection.send(error_reply(f"{TOO_MANY_CLIENTS}: the limit is {MAX_CLIENTS}"))
                    continue
                peer = Peer(f"{host}:{port}")
                thread = threading.Thread(
                    target=self._run_client, args=(connection, peer), name="debug-client", daemon=True
                )
                self._clients[connection] = thread, peer
                thread.start()

    def _drop_silent_clients(self) -> None:
        """Not in the client's own thread, which may be stuck in sending a reply."""
        for connection, (_, peer) in self._clients.copy().items():
            with suppress(OSError):
                if peer.has_heartbeat and silent_for_s(connection) > SILENCE_S:
                    peer.has_heartbeat = False
                    connection.shutdown(socket.SHUT_RDWR)
                    logger.warning("%s sent no heartbeat for %g s, and is dropped", peer, SILENCE_S)

    def _run_client(self, connection: socket.socket, peer: Peer) -> None:
        try:
            with connection, suppress(OSError):
                watch_peer(connection)
                self._serve(connection, peer)
        finally:
            del self._clients[connection]


def serve_commands(
    connection: socket.socket, answer: Callable[[bytes], bytes], clients: Callable[[], int]
) -> None:
    """Answer each line until the client leaves. A last line with no end may be cut short, and is refused."""
    is_skipping, worked_s = False, time.thread_time()
    with connection.makefile("rb") as lines:
        while line := lines.readline(MAX_COMMAND_BYTES):
            is_whole = line.endswith(b"\n")
            if _HTTP.fullmatch(line):  # Any web page can make a browser post commands to this port.
                connection.sendall(error_reply("this is a debug service, and speaks no HTTP"))
                return
            if not is_skipping and len(line) == MAX_COMMAND_BYTES and not is_whole:
                connection.sendall(error_reply(f"the command is over the limit of {MAX_COMMAND_BYTES} bytes"))
            elif not is_skipping:
                connection.sendall(answer(line) if is_whole else error_reply("the command has no line end"))
            is_skipping = not is_whole
            if is_whole and line.isspace():
                # These get no reply that could fail, so one by one they would long outlast their client.
                ahead = lines.peek()
                lines.read(len(ahead) - len(ahead.lstrip()))
            work_s, worked_s = time.thread_time() - worked_s, time.thread_time()
            time.sleep(min(work_s * REST_PER_WORK * clients(), 1.0))


class LogBacklog(logging.Handler):
    """Python's recent log records, which are copied from here to each reader of the log port.

    Logging only appends to a bounded queue, so no reader can hold up the thread that logs.
    """

    def __init__(self) -> None:
        super().__init__()
        self._records: deque[tuple[int, float, str, str]] = deque(maxlen=BACKLOG_LINES)
        self._count = 0

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = self.format(record)[:MAX_MESSAGE_CHARACTERS]
        except Exception:
            self.handleError(record)
        else:
            self._records.append((record.levelno, record.created, record.name, message))
            self._count += 1

    def serve(self, connection: socket.socket, _: Peer) -> None:
        """The backlog, then each new record, until the reader leaves."""
        poller = select.poll()
        poller.register(connection, select.POLLRDHUP)
        sent = max(self._count - BACKLOG_LINES, 0)
        while True:
            self.acquire()
            try:
                new_count, sent = self._count - sent, self._count
                records = list(islice(reversed(self._records), new_count))[::-1]
            finally:
                self.release()
            missed = new_count - len(records)
            if missed:
                records.insert(0, (logging.WARNING, records[0][1], "log", f"{missed} lines were dropped"))
            connection.sendall(b"".join(_log_line(*record) for record in records))
            if poller.poll(LOG_POLL_S * 1000):
                return


def _log_line(level: int, time_s: float, source: str, message: str) -> bytes:
    levels = ((logging.ERROR, "FatalError"), (logging.WARNING, "Warning"), (logging.INFO, "Information"))
    name = next((name for least, name in levels if level >= least), "Debug")
    stamp = datetime.fromtimestamp(time_s, UTC).isoformat(timespec="microseconds")
    return f"LOG {name} {stamp} {printable(f'{source}: {message}'[:MAX_MESSAGE_CHARACTERS])}\n".encode()
