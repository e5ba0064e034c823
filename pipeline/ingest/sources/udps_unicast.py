"""A UDPS producer that streams to each of its clients: calling it, keeping the session, and leaving."""

from __future__ import annotations

import socket
import time
from collections.abc import Collection
from contextlib import closing, suppress
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import psutil

from pipeline.ingest.sockets import Route, Sockets, route_to_producer
from pipeline.ingest.sources.connection import Connection, ProbeResult
from pipeline.protocol.messages import SourceState
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import SourceSettings
from pipeline.wire.udps import HEADER, Config, ConfigParts, PacketType, decode_config, header_only, is_udps

if TYPE_CHECKING:
    from pipeline.ingest.stream import Stream

CONNECT_PERIOD_NS = 500_000_000
ACK_PERIOD_NS = 5_000_000_000
UNANSWERED_NS = 1_000_000_000
"""Two CONNECTs without a CONFIG, and no DATA either."""
_PROBE_POLL_S = 0.05
_DATA_COUNTERS = ("updates", "wrong_length", "before_config")
"""Any of these shows that DATA is coming."""


class Heard(NamedTuple):
    """When each last came, or 0."""

    config_ns: int = 0
    update_ns: int = 0
    wrong_length_ns: int = 0
    """DATA that the CONFIG does not describe."""
    disconnect_ns: int = 0
    """A DISCONNECT, or Linux's word that the producer's port is closed."""


class Handshake:
    """When to send CONNECT and ACK, and what state that leaves a source in. It has no socket or clock."""

    def __init__(self, silence_ns: int) -> None:
        self._silence_ns = silence_ns
        self.state: SourceState = "connecting"
        self.unanswered_ns = 0
        """How long CONNECT has been repeated in vain."""
        self._asking_since_ns = self._connect_ns = self._ack_ns = self._moved_ns = 0

    @property
    def is_asking(self) -> bool:
        return self._asking_since_ns > 0

    def ask_anew(self, now_ns: int) -> None:
        """The producer does not know the port that we have from now on."""
        self._moved_ns, self._connect_ns = now_ns, 0

    def step(self, heard: Heard, now_ns: int) -> PacketType | None:
        """What to send now."""
        alive_ns = max(heard.config_ns, heard.update_ns)
        was_dismissed = heard.disconnect_ns > alive_ns
        has_changed = max(heard.wrong_length_ns, self._moved_ns) > alive_ns
        if alive_ns and not was_dismissed and not has_changed and now_ns - alive_ns < self._silence_ns:
            self.state, self._asking_since_ns, self.unanswered_ns = "connected", 0, 0
            if now_ns - self._ack_ns < ACK_PERIOD_NS:
                return None
            self._ack_ns = now_ns
            return PacketType.ACK
        if alive_ns > self._asking_since_ns or not self._asking_since_ns:
            self._asking_since_ns = now_ns
        self.unanswered_ns = now_ns - self._asking_since_ns
        if alive_ns and (was_dismissed or self.unanswered_ns >= UNANSWERED_NS):
            self.state = "disconnected"
        if now_ns - self._connect_ns < CONNECT_PERIOD_NS:
            return None
        self._connect_ns = self._ack_ns = now_ns
        return PacketType.CONNECT


class UdpsUnicast(Connection):
    """Sends CONNECT until a CONFIG comes, then ACKs. The pump itself calls a producer that has gone."""

    NO_DATA_REMEDY: ClassVar[str] = "that its application runs"

    def __init__(self, stream: Stream, source: SourceSettings, buffer_bytes: int) -> None:
        super().__init__(stream, source, buffer_bytes)
        self._handshake = Handshake(self._silence_ns)
        self._counts = {name: int(getattr(stream.counters, name)) for name in _DATA_COUNTERS}
        self._counted_ns = dict.fromkeys(_DATA_COUNTERS, 0)
        """When each of those counters last rose."""

    @staticmethod
    def find_route(source: SourceSettings, avoided_ports: Collection[int]) -> Route:
        return route_to_producer(source, avoided_ports)

    @classmethod
    def add_sockets(cls, source: SourceSettings, sockets: Sockets) -> None:
        sockets.open_to_producer(sockets.max_sockets)

    @property
    def notes(self) -> list[str]:
        if self.sockets and self._handshake.unanswered_ns >= UNANSWERED_NS:
            silent = f"{self._source.addr} does not answer; check that the producer runs, and the firewall"
            return [silent, *super().notes]
        return super().notes

    def tick(self) -> None:
        stream = self._stream
        for name in _DATA_COUNTERS:
            count = int(getattr(stream.counters, name))
            if count != self._counts[name]:
                # If it were dated now, DATA would outlive a DISCONNECT that followed it.
                self._counts[name], self._counted_ns[name] = count, stream.last_arrival_ns
        if self._reopen_if_needed(is_silent=self._lacks_data(UNANSWERED_NS)):
            self._handshake.ask_anew(stream.now_ns)
        if self.sockets:
            self._step_handshake(self.sockets)
        self.state = "disconnected" if self.fault else self._handshake.state

    def close(self) -> None:
        if self.sockets:
            with suppress(OSError):
                self.sockets.send(header_only(PacketType.DISCONNECT))
        super().close()

    def _lacks_data(self, for_ns: int) -> bool:
        return self._stream.now_ns - max(*self._counted_ns.values(), self._opened_ns) > for_ns

    def _step_handshake(self, sockets: Sockets) -> None:
        stream, handshake, keepalive = self._stream, self._handshake, self._stream.memory.inbox.keepalive
        update_ns, wrong_length_ns = self._counted_ns["updates"], self._counted_ns["wrong_length"]
        heard = Heard(stream.config_ns, update_ns, wrong_length_ns, self._disconnect_ns())
        before = handshake.state
        packet_type = handshake.step(heard, stream.now_ns)
        stream.counters.reconnects += (before, handshake.state) == ("disconnected", "connected")
        keepalive.may_ack, keepalive.may_connect = self._pump_may_send()
        # A firewall may keep another host's refusals from us. It answered once, so it would if it were there.
        keepalive.is_given_up = (
            not sockets.route.is_local and stream.config_ns > 0 and handshake.unanswered_ns >= UNANSWERED_NS
        )
        if packet_type is not None:
            self._send(sockets, packet_type)

    def _disconnect_ns(self) -> int:
        return max(self._stream.disconnect_ns, int(self._stream.memory.inbox.keepalive.refused_ns))

    def _pump_may_send(self) -> tuple[bool, bool]:
        """ACK, and CONNECT."""
        return True, True

    def _send(self, sockets: Sockets, packet_type: PacketType) -> None:
        try:
            sockets.send(header_only(packet_type))
        except OSError as error:
            # Nothing is arriving, and this machine's address may have changed.
            if packet_type == PacketType.CONNECT:
                self.close()
                self._fail(f"cannot send to {self._source.addr} ({error.strerror}); check the network")

    # For `streamhub doctor`

    @staticmethod
    def is_received_here(source: SourceSettings) -> bool:
        """A producer may serve only its newest client, so a CONNECT could take another hub's stream."""
        producer = socket.gethostbyname(source.host), source.port
        return any(each.raddr == producer for each in psutil.net_connections("udp4"))

    @classmethod
    def probe(cls, source: SourceSettings, limits: HubSettings) -> ProbeResult:
        with closing(cls._open_for_probe(source, limits)) as sockets:
            with closing(cls._probe_session(sockets)) as session:
                config, has_data = session.await_stream(limits.max_signals, cls.probe_timeout_s)
            has_foreign = sockets.unicast is not None and sockets.unicast.take_foreign() > 0
        if config is None and has_foreign:
            summary = f"{source.addr} answers from another address or port"
            return ProbeResult("fault", summary, "name the address that the producer sends from")
        if config is None:
            summary = f"{source.addr} sent no CONFIG in {cls.probe_timeout_s:g} s"
            return ProbeResult("fault", summary, "check that the producer runs, its port, and the firewall")
        described = f"{source.addr} describes {len(config.signals)} signals"
        if has_data:
            return ProbeResult("ok", f"{described}, and sends DATA")
        summary = f"{described}, but no DATA came in {cls.probe_timeout_s:g} s"
        return ProbeResult("warning", summary, f"unless it is between pulses, check {cls.NO_DATA_REMEDY}")

    @staticmethod
    def _probe_session(sockets: Sockets) -> ProbeSession:
        return ProbeSession(sockets)


class ProbeSession:
    """A short session with a producer, in plain Python. Closing it sends DISCONNECT."""

    def __init__(self, sockets: Sockets) -> None:
        self._sockets, self._handshake = sockets, Handshake(silence_ns=0)

    def await_stream(self, max_signals: int, timeout_s: float) -> tuple[Config | None, bool]:
        """The CONFIG if one came, and whether any DATA did."""
        parts, config, has_data = ConfigParts(max_signals), None, False
        deadline_s = time.monotonic() + timeout_s
        while not (config and has_data) and time.monotonic() < deadline_s:
            now_ns = time.monotonic_ns()
            if config is None and self._handshake.step(Heard(), now_ns):
                self._send_connect()
            for packet in filter(is_udps, self._receive()):
                packet_type = HEADER.unpack_from(packet)[1]
                has_data |= packet_type == PacketType.DATA
                payload = parts.add(packet, now_ns) if packet_type == PacketType.CONFIG else None
                if payload is not None:
                    config = decode_config(payload, max_signals=max_signals)
        return config, has_data

    def close(self) -> None:
        self._sockets.send(header_only(PacketType.DISCONNECT))

    def _send_connect(self) -> None:
        self._sockets.send(header_only(PacketType.CONNECT))

    def _receive(self) -> list[bytes]:
        return self._sockets.receive(_PROBE_POLL_S)
