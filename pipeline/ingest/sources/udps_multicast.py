"""A UDPS producer that sends DATA once, to a multicast group.

The session is that of a unicast producer, and brings only the CONFIG. A producer that does not answer
CONNECT over UDP is called over TCP too.
"""

from __future__ import annotations

import errno
import socket
from collections.abc import Collection

from pipeline.errors import PipelineError
from pipeline.ingest.socket_groups import Numbering
from pipeline.ingest.sockets import Route, Sockets, route_to_producer, with_memberships
from pipeline.ingest.sources.udps_unicast import UNANSWERED_NS, ProbeSession, UdpsUnicast
from pipeline.protocol.source_settings import EVERY_ADDRESS, SourceSettings
from pipeline.runtime.sockets import bind_own_port
from pipeline.wire.udps import HEADER, HEADER_BYTES, MAGIC, PacketType, header_only

CONTROL_SOCKETS = 7
"""For the CONFIG, which has 400 fragments for 4,096 signals."""
MAX_FRAME_BYTES = 64 * 2**20
READ_BYTES = 2**20


class UdpsMulticast(UdpsUnicast):
    """Joins the group, and keeps a session with the producer beside it."""

    NO_DATA_REMEDY = "MulticastGroup, DataPort and Interface"
    _tcp: TcpControl | None = None

    @staticmethod
    def find_route(source: SourceSettings, avoided_ports: Collection[int]) -> Route:
        return with_memberships(route_to_producer(source, avoided_ports), source, avoided_ports)

    @classmethod
    def add_sockets(cls, source: SourceSettings, sockets: Sockets) -> None:
        sockets.open_to_producer(min(CONTROL_SOCKETS, sockets.max_sockets))
        group, port = source.multicast_group, source.kind.data_port
        try:
            sockets.join(group, port, Numbering())
        except (OSError, OverflowError) as error:
            reason = f"{error}; check DataPort"
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                reason = "the port is in use; stop the program that has it"
            interface = sockets.route.memberships[0].interface
            raise PipelineError(f"cannot join {group}:{port} on {interface}: {reason}") from None

    @property
    def notes(self) -> list[str]:
        if not self.sockets or not self._lacks_data(self._silence_ns):
            return super().notes
        place = f"{self._source.multicast_group}:{self._source.kind.data_port}"
        interfaces = " or ".join(each.interface for each in self.sockets.route.memberships)
        return [f"no DATA on {place} at interface {interfaces}; check Interface and DataPort", *super().notes]

    def tick(self) -> None:
        if self._tcp:
            for frame in self._tcp.exchange():
                self._stream.take_control_packet(frame)
            self._tcp = self._tcp if self._tcp.is_open else None
        super().tick()

    def close(self) -> None:
        if self._tcp:
            self._tcp.disconnect()
        self._tcp = None
        super().close()

    def _disconnect_ns(self) -> int:
        """A refusal means nothing, since the producer may stream with no UDP port for control."""
        return self._stream.disconnect_ns

    def _pump_may_send(self) -> tuple[bool, bool]:
        return False, self._handshake.is_asking

    def _send(self, sockets: Sockets, packet_type: PacketType) -> None:
        if not self._tcp and self._handshake.unanswered_ns >= UNANSWERED_NS:
            self._tcp = TcpControl(sockets.producer, self._avoided_ports)
        if self._tcp:
            self._tcp.send(packet_type)
        super()._send(sockets, packet_type)

    @staticmethod
    def _probe_session(sockets: Sockets) -> ProbeSession:
        return _ProbeSessionWithTcp(sockets)


class _ProbeSessionWithTcp(ProbeSession):
    """It tries TCP too, once CONNECT has gone unanswered over UDP."""

    _tcp: TcpControl | None = None

    def close(self) -> None:
        if self._tcp:
            self._tcp.disconnect()
        super().close()

    def _send_connect(self) -> None:
        super()._send_connect()
        if self._tcp is None and self._handshake.unanswered_ns >= UNANSWERED_NS:
            self._tcp = TcpControl(self._sockets.producer, {self._sockets.producer[1]})
            self._tcp.send(PacketType.CONNECT)

    def _receive(self) -> list[bytes]:
        frames = self._tcp.exchange() if self._tcp and self._tcp.is_open else []
        return frames + super()._receive()


class TcpControl:
    """A session's control channel over TCP. It never blocks. Once `is_open` is false it has closed itself."""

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
            data = self._socket.recv(READ_BYTES)
            self._received += data
            if not data:
                self.close()
        except BlockingIOError:
            pass
        except OSError:
            self.close()
        return self._frames()

    def disconnect(self) -> None:
        self.send(PacketType.DISCONNECT)
        self.exchange()
        self.close()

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
