"""Local ports for sockets that call a producer.

Linux would pick one from its ephemeral range, where producers' own ports lie too. A hub that starts first
could then take a producer's port, or connect to itself.
"""

from __future__ import annotations

import errno
import random
import socket
from collections.abc import Collection

OWN_PORTS = range(61000, 65536)
"""Above Linux's usual ephemeral range."""
_dice = random.SystemRandom()
"""Forks of one process would all draw the same numbers from any other."""


def bind_own_port(unbound: socket.socket, host: str, avoided: Collection[int]) -> None:
    first = _dice.randrange(len(OWN_PORTS))
    for port in (*OWN_PORTS[first:], *OWN_PORTS[:first]):
        if port in avoided:
            continue
        try:
            return unbound.bind((host, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise OSError(errno.EADDRINUSE, f"all ports from {OWN_PORTS.start} up are in use")
