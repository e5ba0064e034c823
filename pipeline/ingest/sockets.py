"""The sockets on which a source's datagrams arrive, with errors that say what to change."""

from __future__ import annotations

import errno
import socket
import struct
from contextlib import ExitStack

import psutil

from pipeline.bus.settings import SourceSettings
from pipeline.errors import PipelineError
from pipeline.ingest.kernels.receive import ANY_SENDER
from pipeline.ingest.machine import Tap
from pipeline.text import mebibytes

# The socket module does not name these.
SO_TIMESTAMPNS, SO_MEMINFO, IP_MULTICAST_ALL = 35, 55, 49
_MEMINFO = struct.Struct("=32xI")
"""Its ninth word is the count of drops."""
_IP_MREQN = struct.Struct("=4s4si")
"""group, interface address, interface index"""
AMPLE_BUFFER_BYTES = 2 * 2**20
"""Covers 25 ms at 50 MS/s. A smaller buffer is worth a warning even before it has overflowed."""


class Sockets:
    """Making them sends nothing, but looks the host up, which may take long."""

    def __init__(self, source: SourceSettings, buffer_bytes: int) -> None:
        self._wanted_bytes = buffer_bytes
        self.interface = ""
        """The one that has joined the group, if there is one."""
        self._all: list[socket.socket] = []
        with ExitStack() as undo:
            undo.callback(self.close)
            self.producer, own_host = _route_to(source)
            self._control = self._open()
            self._control.bind((own_host, 0))
            sender = struct.pack("=H", socket.AF_INET) + struct.pack("!H", self.producer[1])
            sender += socket.inet_aton(self.producer[0])
            # Control first, so that a CONFIG is not overtaken by the DATA that it describes.
            self.taps = [Tap(self._control.fileno(), struct.unpack("=q", sender)[0])]
            if source.multicast_group:
                self.taps.append(Tap(self._join(source, own_host).fileno(), ANY_SENDER))
            undo.pop_all()
        # Linux reports twice what it granted, the rest being for its own records.
        self.buffer_bytes = self._all[-1].getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2

    def send(self, datagram: bytes) -> None:
        self._control.sendto(datagram, self.producer)

    def kernel_drops(self) -> int:
        reports = (each.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, _MEMINFO.size) for each in self._all)
        return sum(_MEMINFO.unpack(report)[0] for report in reports)

    def buffer_note(self) -> str:
        is_enough = self.buffer_bytes >= AMPLE_BUFFER_BYTES and not self.kernel_drops()
        if is_enough or self.buffer_bytes >= self._wanted_bytes:
            return ""
        return (
            f"the socket buffer has {mebibytes(self.buffer_bytes)} of the {mebibytes(self._wanted_bytes)}"
            " asked for, so bursts may be dropped;"
            f" run `sysctl -w net.core.rmem_max={self._wanted_bytes}`"
        )

    def close(self) -> None:
        for each in self._all:
            each.close()

    def _open(self) -> socket.socket:
        udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._all.append(udp)
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self._wanted_bytes)
        udp.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        udp.setsockopt(socket.IPPROTO_IP, IP_MULTICAST_ALL, 0)
        return udp

    def _join(self, source: SourceSettings, own_host: str) -> socket.socket:
        group, port = source.multicast_group, source.data_port or source.port + 1
        self.interface = _interface_name(source.interface or own_host)
        udp = self._open()
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            # Bound to the group, so that it hears no other that uses the port.
            udp.bind((group, port))
            request = _IP_MREQN.pack(socket.inet_aton(group), bytes(4), socket.if_nametoindex(self.interface))
            udp.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
        except (OSError, OverflowError) as error:
            in_use = getattr(error, "errno", None) == errno.EADDRINUSE
            reason = (
                "the port is in use; stop the program that has it" if in_use else f"{error}; check DataPort"
            )
            raise PipelineError(f"cannot join {group}:{port} on {self.interface}: {reason}") from None
        return udp


def _route_to(source: SourceSettings) -> tuple[tuple[str, int], str]:
    """The producer's address, and this machine's own that faces it."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        try:
            trial.connect((source.host, source.port))
        except (socket.gaierror, UnicodeError, TypeError):
            raise PipelineError(
                f"the host {source.host!r} is unknown; check its spelling, or give its address"
            ) from None
        except OSError as error:
            raise PipelineError(f"cannot reach {source.addr} ({error.strerror}); check the address") from None
        return trial.getpeername(), trial.getsockname()[0]


def _interface_name(name_or_address: str) -> str:
    interfaces = psutil.net_if_addrs()
    for name, addresses in interfaces.items():
        if name_or_address in (name, *(each.address for each in addresses)):
            return name.partition(":")[0]  # An alias such as eth0:1 joins through its device.
    raise PipelineError(
        f"there is no interface {name_or_address!r}; this machine has {', '.join(interfaces)}"
    )
