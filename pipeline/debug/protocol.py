"""What the service and the client agree on. docs/reference/debugger.md says which parts are published."""

from __future__ import annotations

import operator
import socket
from collections.abc import Callable
from typing import Any

from pipeline.errors import PipelineError

VERSION = 1
"""Of our additions. It stands in the reply to TREE, where a service without them has none."""
DEFAULT_PORT = 8080
TRACE_PORT_OFFSET, LOG_PORT_OFFSET = 1, 2
MAX_COMMAND_BYTES = 64 * 2**10
MAX_COUNT = 2**32 - 1
"""Of a decimation, and of the cycles of a step."""
EVERYTHING = "*"
"""In place of a path, wherever something is looked at or undone."""
TOO_MANY_CLIENTS = "too many clients"
"""The cause with which a full service's error begins."""

Value = int | float | list["Value"] | None
"""Integers are exact, floats may be NaN or infinite, and None is a value that the service does not give."""

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
LOG_LEVELS = ("Debug", "Information", "Warning", "FatalError")

HEARTBEAT_S = 1.0
SILENCE_S = 5.0
"""Whoever holds a plant is heard from each HEARTBEAT_S, and is taken to have gone after this long.

TCP's keep-alive cannot tell, since a proxy or a tunnel answers it in the place of a client that has gone.
"""

VANISHED_S = 10
"""A peer that acknowledges nothing for this long has gone."""


def watch_peer(connection: socket.socket) -> None:
    """Make the connection fail if its peer vanishes without a word, as one whose cable is pulled does."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 2)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, VANISHED_S * 1000)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def unknown_path(path: str) -> PipelineError:
    return PipelineError(f"unknown path {path!r:.100}: no signal's name or alias ends with it")


def spelt(value: Value, max_elements: int = 8) -> str:
    """For people. A whole float has no `.0`, and a long array is cut short."""
    if isinstance(value, list):
        shown = [spelt(element, max_elements) for element in value[:max_elements]]
        return f"[{', '.join(shown + ['...'] * (len(value) > max_elements))}]"
    if isinstance(value, float):
        return f"{value:.9g}"
    return "" if value is None else str(value)
