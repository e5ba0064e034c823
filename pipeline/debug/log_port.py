"""Python's log records, kept in a bounded backlog and copied from there to each reader of the log port."""

from __future__ import annotations

import logging
import select
import socket
from collections import deque
from datetime import UTC, datetime
from itertools import islice

from pipeline.debug.controls import Peer
from pipeline.text import printable

BACKLOG_LINES = 1000
MAX_MESSAGE_CHARACTERS = 4000
POLL_S = 0.05


def _line(level: int, time_s: float, source: str, message: str) -> bytes:
    levels = ((logging.ERROR, "FatalError"), (logging.WARNING, "Warning"), (logging.INFO, "Information"))
    name = next((name for least, name in levels if level >= least), "Debug")
    stamp = datetime.fromtimestamp(time_s, UTC).isoformat(timespec="microseconds")
    return f"LOG {name} {stamp} {printable(f'{source}: {message}'[:MAX_MESSAGE_CHARACTERS])}\n".encode()


class Backlog(logging.Handler):
    """Logging only appends here, so no reader can hold up the thread that logs."""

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
                news, sent = self._count - sent, self._count
                records = list(islice(reversed(self._records), news))[::-1]
            finally:
                self.release()
            if missed := news - len(records):
                records.insert(0, (logging.WARNING, records[0][1], "log", f"{missed} lines were dropped"))
            connection.sendall(b"".join(_line(*record) for record in records))
            if poller.poll(POLL_S * 1000):
                return
