"""A raw UDP source: MARTe2's stock UDPSender, which sends values with no header and hears nothing back."""

from __future__ import annotations

import socket
from collections import deque
from collections.abc import Collection
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np
import psutil

from pipeline.errors import PipelineError
from pipeline.ingest.kernels.constants import NO_WRONG_LENGTH
from pipeline.ingest.raw_format import COUNTER_BYTES, RawFormat
from pipeline.ingest.socket_groups import Numbering
from pipeline.ingest.sockets import Route, Sockets, with_memberships
from pipeline.ingest.sources.connection import Connection, ProbeResult
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.source_settings import EVERY_ADDRESS, RawUdpKind, SourceSettings

if TYPE_CHECKING:
    from pipeline.ingest.stream import Stream

STRIDE_UPDATES = 16
"""So many equal leaps of the counter in a row are its stride, and no loss."""
SILENT_CYCLES = 2.5
"""A slow sender is not called disconnected for one missed cycle."""


class RawUdp(Connection):
    """Listens, and never sends. It takes datagrams from anyone, since the sender's port is not known."""

    def __init__(self, stream: Stream, source: SourceSettings, buffer_bytes: int) -> None:
        super().__init__(stream, source, buffer_bytes)
        self._heard_ns, self._intervals_ns = 0, deque([0, 0], maxlen=2)

    @staticmethod
    def raw_format(source: SourceSettings) -> RawFormat:
        return RawFormat(source)

    @staticmethod
    def find_route(source: SourceSettings, avoided_ports: Collection[int]) -> Route:
        route = Route(producer=None, own_host=source.host)
        return with_memberships(route, source, avoided_ports) if source.multicast_group else route

    @classmethod
    def add_sockets(cls, source: SourceSettings, sockets: Sockets) -> None:
        kind, numbering = RawUdpKind(source), _numbering(cls.raw_format(source))

        def bind(udp: socket.socket) -> None:
            try:
                udp.bind((source.host, source.port))
            except OSError as error:
                raise kind.listening_error(error) from None

        if source.multicast_group:
            try:
                sockets.join(source.multicast_group, kind.data_port, numbering)
            except OSError as error:
                raise kind.listening_error(error) from None
        else:
            # Every socket of a group would get all of a broadcast.
            gets_broadcasts = _is_broadcast(source.destination) or _is_broadcast(source.host)
            sockets.listen(bind, numbering, 1 if gets_broadcasts else sockets.max_sockets)

    @property
    def notes(self) -> list[str]:
        if self.sockets is None:
            return super().notes
        return [self._silence_note(), self._wrong_length_note(), self._stride_note(), *super().notes]

    def tick(self) -> None:
        stream, before = self._stream, self.state
        # Only a group's membership can lapse.
        self._reopen_if_needed(is_silent=before != "connected" and bool(self._source.multicast_group))
        heard_ns = int(stream.memory.pump.raw.arrival_ns)
        if self.fault:
            self.state = "disconnected"
        elif not heard_ns:
            self.state = "connecting"
        else:
            if heard_ns != self._heard_ns:
                self._intervals_ns.append(heard_ns - (self._heard_ns or heard_ns))
                self._heard_ns = heard_ns
            # The lesser of two intervals, since one may be the pause between two runs.
            silence_ns = max(self._silence_ns, SILENT_CYCLES * min(self._intervals_ns))
            self.state = "connected" if stream.now_ns - heard_ns < silence_ns else "disconnected"
        stream.counters.reconnects += (before, self.state) == ("disconnected", "connected")

    def _silence_note(self) -> str:
        if self._stream.last_arrival_ns:
            return ""
        return self._source.kind.unreachable_note or f"nothing has arrived on {self._source.addr} yet"

    def _wrong_length_note(self) -> str:
        raw = self._stream.memory.pump.raw
        if raw.wrong_length_bytes == NO_WRONG_LENGTH:
            return ""
        return (
            f"a datagram had {raw.wrong_length_bytes} bytes, but the cfg's signals take {raw.size_bytes};"
            " check that the application runs this cfg, and that nothing else sends to this port"
        )

    def _stride_note(self) -> str:
        leaps = np.diff(self._stream.recent_updates()["counter"][-1 - STRIDE_UPDATES :])
        counter = RawUdpKind(self._source).counter_signal
        if not counter or len(leaps) < STRIDE_UPDATES or not 1 < leaps.min() == leaps.max():
            return ""
        return (
            f"{counter.name} rises by {leaps[0]} with each datagram, so the rest count as lost;"
            " if that is meant, use --counter-signal ''"
        )

    # For `streamhub doctor`

    @staticmethod
    def is_received_here(source: SourceSettings) -> bool:
        places = {(source.multicast_group or source.host, source.port), (EVERY_ADDRESS, source.port)}
        return any(each.laddr in places for each in psutil.net_connections("udp4"))

    @classmethod
    def probe(cls, source: SourceSettings, limits: HubSettings) -> ProbeResult:
        with closing(cls._open_for_probe(source, limits)) as sockets:
            datagrams = sockets.receive(cls.probe_timeout_s)
        if not datagrams and source.kind.unreachable_note:
            raise PipelineError(source.kind.unreachable_note)
        if not datagrams:
            summary = f"nothing arrived on {source.addr} in {cls.probe_timeout_s:g} s"
            remedy = "check that the application runs, its Address and Port, and the firewall"
            return ProbeResult("fault", summary, remedy)
        raw = cls.raw_format(source)
        if len(datagrams[0]) != raw.size_bytes:
            summary = f"a datagram had {len(datagrams[0])} bytes, but the cfg's signals take {raw.size_bytes}"
            return ProbeResult("fault", summary, "check that the application runs this cfg")
        return ProbeResult("ok", f"{len(raw.signals)} signals arrive on {source.addr}")


def _numbering(raw: RawFormat) -> Numbering:
    # A count that wraps sooner would never reach most of the sockets.
    if not raw.counter or raw.counter.size_bytes < 2:
        return Numbering(raw.size_bytes, counter_bytes=0)
    counter_bytes = min(raw.counter.size_bytes, COUNTER_BYTES)
    return Numbering(raw.size_bytes, raw.offsets_bytes[raw.counter], counter_bytes, max(raw.writers, 1))


def _is_broadcast(host: str) -> bool:
    addresses = (address for each in psutil.net_if_addrs().values() for address in each)
    return host == "255.255.255.255" or any(host == address.broadcast for address in addresses)
