"""The sockets on which a source's datagrams arrive, with errors that say what to change."""

from __future__ import annotations

import errno
import socket
import struct
from contextlib import ExitStack, suppress

import psutil

from pipeline.bus.listening import bind_listener
from pipeline.bus.settings import SourceSettings
from pipeline.errors import PipelineError
from pipeline.text import mebibytes

# The socket module does not name these.
SO_TIMESTAMPNS, SO_MEMINFO, IP_MULTICAST_ALL = 35, 55, 49
_MEMINFO = struct.Struct("=32xI")
"""Its ninth word is the count of drops."""
_IP_MREQN = struct.Struct("=4s4si")
"""group, interface address, interface index"""
MOST_FOREIGN_READ = 16
"""At a time, so that a flood cannot keep the ingest from its stream."""
AMPLE_BUFFER_BYTES = 2 * 2**20
"""Covers 25 ms at 50 MS/s. A smaller buffer is worth a warning even before it has overflowed."""


class _Receiving:
    def __init__(self, buffer_bytes: int) -> None:
        self._wanted_bytes = buffer_bytes
        self._all: list[socket.socket] = []

    @property
    def fds(self) -> list[int]:
        """In the order of their opening."""
        return [each.fileno() for each in self._all]

    @property
    def buffer_bytes(self) -> int:
        # Linux reports twice what it granted, the rest being for its own records.
        return self._all[-1].getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2

    def kernel_drops(self) -> int:
        return sum(map(_drops, self._all))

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


class ListeningSocket(_Receiving):
    """For a stock UDPSender. It takes datagrams from anyone, since the sender's port is not known."""

    def __init__(self, source: SourceSettings, buffer_bytes: int) -> None:
        super().__init__(buffer_bytes)
        with ExitStack() as undo:
            undo.callback(self.close)
            bind_listener(self._open(), source)
            undo.pop_all()


class Sockets(_Receiving):
    """Making them sends nothing, but looks the host up, which may take long."""

    def __init__(self, source: SourceSettings, buffer_bytes: int) -> None:
        super().__init__(buffer_bytes)
        self.interface = ""
        """The one that has joined the group, if there is one."""
        self._strangers = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._stranger_drops = 0
        with ExitStack() as undo:
            undo.callback(self.close)
            self.producer, own_host = _route_to(source)
            # First, so that a CONFIG is not overtaken by the DATA that it describes.
            self._control = self._open()
            self._connect(own_host)
            if source.multicast_group:
                self._join(source, own_host)
            undo.pop_all()

    def send(self, datagram: bytes) -> None:
        # Reading the error clears it. It tells only that nobody took an earlier datagram.
        self._control.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        with suppress(ConnectionRefusedError):
            self._control.send(datagram)

    def take_foreign(self) -> int:
        """How many datagrams have come from other senders since the last call."""
        count, before, self._stranger_drops = 0, self._stranger_drops, _drops(self._strangers)
        with suppress(BlockingIOError):
            while count < MOST_FOREIGN_READ:
                self._strangers.recv(1)
                count += 1
        return count + (self._stranger_drops - before) % 2**32

    def close(self) -> None:
        super().close()
        self._strangers.close()

    def _connect(self, own_host: str) -> None:
        """Linux gives a connected socket its peer's datagrams, and another on the same port the rest.

        So no other sender can fill the stream's buffer, and no sender's address need be copied out.
        """
        self._control.bind((own_host, 0))
        self._control.connect(self.producer)
        self._strangers.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)  # Its drops count just as well.
        for each in (self._control, self._strangers):
            each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._strangers.bind(self._control.getsockname())
        for each in (self._control, self._strangers):  # Lest a third join them.
            each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)

    def _join(self, source: SourceSettings, own_host: str) -> None:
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


def _drops(udp: socket.socket) -> int:
    return int(_MEMINFO.unpack(udp.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, _MEMINFO.size))[0])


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
