"""A stream's connection to its producer: opening it, keeping it alive, and saying why it is silent."""

from __future__ import annotations

from contextlib import suppress

from pipeline.ingest.connection import Connection
from pipeline.ingest.handshake import UNANSWERED_NS, Handshake, Heard
from pipeline.ingest.sockets import Sockets, data_port
from pipeline.ingest.stream import Stream
from pipeline.ingest.tcp_control import TcpControl
from pipeline.protocol.messages import SourceState
from pipeline.protocol.source_settings import SourceSettings
from pipeline.wire.udps import PacketType, header_only


class Link:
    """A UDPS source's side of the conversation. The pump itself calls a producer that has gone."""

    def __init__(self, stream: Stream, source: SourceSettings, connection: Connection) -> None:
        self._stream, self._source, self._connection = stream, source, connection
        self._silence_ns = round(min(source.silence_s, 1e9) * 1e9)
        self._handshake = Handshake(self._silence_ns)
        self._tcp: TcpControl | None = None
        self._updates, self._misfits = int(stream.counters.updates), int(stream.counters.wrong_length)
        self._unread = int(stream.counters.before_config)
        self._update_ns = self._misfit_ns = self._unread_ns = 0

    @property
    def state(self) -> SourceState:
        return "disconnected" if self._connection.fault else self._handshake.state

    @property
    def notes(self) -> list[str]:
        source, sockets, notes = self._source, self._connection.sockets, []
        if sockets and sockets.multicast and self._lacks_data(self._silence_ns):
            place = f"{source.multicast_group}:{data_port(source)}"
            interfaces = " or ".join(each.interface for each in sockets.route.memberships)
            notes.append(f"no DATA on {place} at interface {interfaces}; check Interface and DataPort")
        if sockets and self._handshake.unanswered_ns >= UNANSWERED_NS:
            notes.append(f"{source.addr} does not answer; check that the producer runs, and the firewall")
        return notes

    def tend(self) -> None:
        """Call several times a second."""
        stream, counters, connection = self._stream, self._stream.counters, self._connection
        if self._tcp:
            for frame in self._tcp.exchange():
                stream.take_control_packet(frame)
            self._tcp = self._tcp if self._tcp.is_open else None
        arrival_ns = stream.last_arrival_ns  # Dated now, DATA would outlive a DISCONNECT that followed it.
        if counters.updates != self._updates:
            self._updates, self._update_ns = int(counters.updates), arrival_ns
        if counters.wrong_length != self._misfits:
            self._misfits, self._misfit_ns = int(counters.wrong_length), arrival_ns
        if counters.before_config != self._unread:
            self._unread, self._unread_ns = int(counters.before_config), arrival_ns
        if route := connection.tend(is_silent=self._lacks_data(UNANSWERED_NS)):
            self.close()
            connection.open(route)
            self._handshake.ask_anew(stream.now_ns)
        if connection.sockets:
            self._converse(connection.sockets)

    def close(self) -> None:
        if self._tcp:
            self._tcp.send(PacketType.DISCONNECT)
            self._tcp.exchange()
            self._tcp.close()
        if self._connection.sockets:
            with suppress(OSError):
                self._connection.sockets.send(header_only(PacketType.DISCONNECT))
        self._connection.close()
        self._tcp = None

    def _lacks_data(self, for_ns: int) -> bool:
        heard_ns = max(self._update_ns, self._misfit_ns, self._unread_ns, self._connection.opened_ns)
        return self._stream.now_ns - heard_ns > for_ns

    def _converse(self, sockets: Sockets) -> None:
        stream, handshake, probe = self._stream, self._handshake, self._stream.machine.inbox.probe
        # A multicast producer may stream with no UDP port for control.
        refused_ns = 0 if sockets.multicast else int(probe.refused_ns)
        heard = Heard(
            stream.config_ns, self._update_ns, self._misfit_ns, max(stream.disconnect_ns, refused_ns)
        )
        before = handshake.state
        kind = handshake.step(heard, stream.now_ns)
        stream.counters.reconnects += (before, handshake.state) == ("disconnected", "connected")
        probe.may_ack = not sockets.multicast
        probe.may_connect = not sockets.multicast or handshake.is_asking
        # A firewall may keep another host's refusals from us. It answered once, so it would if it were there.
        probe.is_given_up = (
            not sockets.route.is_local and stream.config_ns > 0 and handshake.unanswered_ns >= UNANSWERED_NS
        )
        if kind is not None:
            self._send(sockets, kind)

    def _send(self, sockets: Sockets, kind: PacketType) -> None:
        if sockets.multicast and not self._tcp and self._handshake.unanswered_ns >= UNANSWERED_NS:
            assert sockets.route.producer is not None
            self._tcp = TcpControl(sockets.route.producer, self._connection.avoided_ports)
        if self._tcp:
            self._tcp.send(kind)
        try:
            sockets.send(header_only(kind))
        except OSError as error:
            # Nothing is arriving, and this machine's address may have changed.
            if kind == PacketType.CONNECT:
                self.close()
                self._connection.fail(
                    f"cannot send to {self._source.addr} ({error.strerror}); check the network"
                )
