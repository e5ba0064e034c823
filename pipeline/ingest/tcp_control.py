"""A multicast producer's control channel over TCP, for one that does not answer CONNECT over UDP."""

from __future__ import annotations

import socket
from collections.abc import Collection

from pipeline.protocol.source_settings import EVERY_ADDRESS
from pipeline.runtime.sockets import bind_own_port
from pipeline.wire.udps import HEADER, HEADER_BYTES, MAGIC, PacketType, header_only

MAX_FRAME_BYTES = 64 * 2**20
READ_BYTES = 2**20


class TcpControl:
    """Never blocks. Once `is_open` is false it has closed itself."""

    def __init__(self, producer: tuple[str, int], avoided_ports: Collection[int]) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._unsent, self._received = b"", bytearray()
        self.is_open = True
        try:
            bind_own_port(self._socket, EVERY_ADDRESS, avoided_ports)
        except OSError:
            self.close()
        else:
            self._socket.connect_ex(producer)

    def send(self, kind: PacketType) -> None:
        self._unsent = self._unsent or header_only(kind)

    def exchange(self) -> list[bytes]:
        """Send what is waiting, and return each whole CONFIG or DISCONNECT frame that has come."""
        try:
            if self._unsent:
                self._unsent = self._unsent[self._socket.send(self._unsent) :]
            if data := self._socket.recv(READ_BYTES):
                self._received += data
            else:
                self.close()
        except BlockingIOError:
            pass
        except OSError:
            self.close()
        return self._frames()

    def close(self) -> None:
        self._socket.close()
        self.is_open = False

    def _frames(self) -> list[bytes]:
        frames = []
        while len(self._received) >= HEADER_BYTES:
            magic, kind, _, index, count, size_bytes = HEADER.unpack_from(self._received)
            if magic != MAGIC or size_bytes > MAX_FRAME_BYTES:
                self.close()
                break
            if len(self._received) < HEADER_BYTES + size_bytes:
                break
            if kind == PacketType.DISCONNECT or (kind == PacketType.CONFIG and index < count):
                frames.append(bytes(self._received[: HEADER_BYTES + size_bytes]))
            del self._received[: HEADER_BYTES + size_bytes]
        return frames
