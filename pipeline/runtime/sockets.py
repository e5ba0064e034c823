"""Sockets that call a producer, a debug service or a hub: their local ports, and their silences.

Linux would pick a local port from its ephemeral range, where producers' own ports lie too. A hub that starts
first could then take a producer's port, or connect to itself.
"""

from __future__ import annotations

import errno
import random
import socket
import struct
from collections.abc import Collection
from contextlib import ExitStack, suppress

OWN_PORTS = range(61000, 65536)
"""Above Linux's usual ephemeral range."""
_random = random.SystemRandom()
"""Forks of one process would all draw the same numbers from any other."""

_LAST_DATA_RECEIVED_MS = struct.Struct("=52xI")
"""In Linux's `tcp_info`."""


def bind_own_port(unbound: socket.socket, host: str, avoided: Collection[int]) -> None:
    """Bind to a free one of OWN_PORTS, other than those `avoided`."""
    first = _random.randrange(len(OWN_PORTS))
    for port in (*OWN_PORTS[first:], *OWN_PORTS[:first]):
        if port in avoided:
            continue
        try:
            return unbound.bind((host, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise OSError(errno.EADDRINUSE, f"all ports from {OWN_PORTS.start} up are in use")


def connect_from_own_port(host: str, port: int, timeout_s: float, avoided: Collection[int]) -> socket.socket:
    """Over TCP. A port that Linux picked could be the very port of a server that is away."""
    fault = OSError("the host has no address")
    for family, kind, _, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        with ExitStack() as unless_connected:
            try:
                connection = unless_connected.enter_context(socket.socket(family, kind))
                with suppress(OSError):  # Thousands of connections in a minute use them all up.
                    bind_own_port(connection, "", avoided)
                connection.settimeout(timeout_s)
                connection.connect(address)
            except OSError as error:
                fault = error
            else:
                unless_connected.pop_all()
                return connection
    raise fault


def silent_for_s(connection: socket.socket) -> float:
    """Since data last arrived, whether or not this process has had the time to read it."""
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECEIVED_MS.size)
    return int(_LAST_DATA_RECEIVED_MS.unpack(info)[0]) / 1000
