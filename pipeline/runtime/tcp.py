"""What Linux knows of a TCP connection."""

from __future__ import annotations

import socket
import struct

_LAST_DATA_RECEIVED_MS = struct.Struct("=52xI")
"""In Linux's `tcp_info`."""


def silent_for_s(connection: socket.socket) -> float:
    """Since data last arrived, whether or not this process has had the time to read it."""
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECEIVED_MS.size)
    return int(_LAST_DATA_RECEIVED_MS.unpack(info)[0]) / 1000
