"""All of a source's sockets, with errors that say what to change."""

from __future__ import annotations

import errno
import socket
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from functools import partial

from pipeline.errors import PipelineError
from pipeline.ingest.routes import Route, is_broadcast
from pipeline.ingest.socket_groups import MAX_STREAM_SOCKETS, MulticastGroup, UnicastGroup
from pipeline.ingest.steering import Numbering
from pipeline.ingest.stock import COUNTER_BYTES, Stock
from pipeline.protocol.source_settings import RawUdpKind, SourceSettings
from pipeline.runtime.sockets import bind_own_port

CONTROL_SOCKETS = 7
"""For a multicast producer's CONFIG, which has 400 fragments for 4,096 signals."""


class Sockets:
    """Making them sends nothing to the producer. No group has more than `most`."""

    def __init__(
        self,
        source: SourceSettings,
        route: Route,
        buffer_bytes: int,
        avoided_ports: Collection[int],
        most: int = MAX_STREAM_SOCKETS,
    ) -> None:
        self.route, self._most = route, most
        self.unicast: UnicastGroup | None = None
        self.multicast: MulticastGroup | None = None
        self.own_ports: set[int] = set()
        """Those that were free to choose."""
        with ExitStack() as self._opened:
            if route.producer:
                self._call(source, route.producer, buffer_bytes, avoided_ports)
            if source.multicast_group:
                self._join(source, buffer_bytes)
            elif not route.producer:
                self._listen(source, buffer_bytes)
            self._opened = self._opened.pop_all()

    @property
    def stream_group(self) -> UnicastGroup | MulticastGroup:
        """The one that DATA comes to."""
        group = self.multicast or self.unicast
        assert group is not None
        return group

    @property
    def readable(self) -> list[socket.socket]:
        return [each for group in (self.unicast, self.multicast) if group for each in group.sockets]

    @property
    def caller(self) -> socket.socket:
        """The one that sends to the producer."""
        assert self.unicast is not None
        return self.unicast.sockets[0]

    def send(self, datagram: bytes) -> None:
        assert self.route.producer is not None
        # Reading the error clears it. It tells only that an earlier datagram did not get there.
        self.caller.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        with suppress(ConnectionRefusedError, BlockingIOError):
            self.caller.sendto(datagram, self.route.producer)

    def close(self) -> None:
        self._opened.close()

    def _call(
        self,
        source: SourceSettings,
        producer: tuple[str, int],
        buffer_bytes: int,
        avoided_ports: Collection[int],
    ) -> None:
        bind = partial(bind_own_port, host=self.route.own_host, avoided=avoided_ports)
        self.unicast = self._opened.enter_context(closing(UnicastGroup(buffer_bytes, Numbering(), producer)))
        self.unicast.open(bind, min(CONTROL_SOCKETS, self._most) if source.multicast_group else self._most)
        # A group's sockets cannot be connected. This one shows `ss` and `streamhub doctor` whom they receive.
        marker = self._opened.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        bind(marker)
        marker.connect(producer)
        self.own_ports = {each.getsockname()[1] for each in (self.caller, marker)}

    def _listen(self, source: SourceSettings, buffer_bytes: int) -> None:
        """It takes datagrams from anyone, since a stock sender's port is not known."""
        self.unicast = self._opened.enter_context(closing(UnicastGroup(buffer_bytes, _numbering(source))))
        # Every socket of a group would get all of a broadcast.
        gets_broadcasts = is_broadcast(source.destination) or is_broadcast(source.host)
        self.unicast.open(partial(bind_listener, source=source), 1 if gets_broadcasts else self._most)

    def _join(self, source: SourceSettings, buffer_bytes: int) -> None:
        group, port = source.multicast_group, data_port(source)
        self.multicast = self._opened.enter_context(closing(MulticastGroup(buffer_bytes, _numbering(source))))
        try:
            self.multicast.open((group, port), self._set_memberships, self._most)
        except (OSError, OverflowError) as error:
            if source.marte_signals and isinstance(error, OSError):
                raise RawUdpKind(source).listening_error(error) from None
            in_use = getattr(error, "errno", None) == errno.EADDRINUSE
            reason = (
                "the port is in use; stop the program that has it" if in_use else f"{error}; check DataPort"
            )
            interface = self.route.memberships[0].interface
            raise PipelineError(f"cannot join {group}:{port} on {interface}: {reason}") from None

    def _set_memberships(self, udp: socket.socket, is_member: bool) -> None:
        for membership in self.route.memberships:
            membership.set(udp, is_member)


def bind_listener(udp: socket.socket, source: SourceSettings) -> None:
    try:
        udp.bind((source.host, source.port))
    except OSError as error:
        raise RawUdpKind(source).listening_error(error) from None


def data_port(source: SourceSettings) -> int:
    """Where a multicast source's datagrams arrive."""
    return source.port if source.marte_signals else source.data_port or source.port + 1


def producer_ports(source: SourceSettings) -> set[int]:
    """Those that no socket of ours may take by chance."""
    return {source.port, data_port(source)}


def _numbering(source: SourceSettings) -> Numbering:
    if not source.marte_signals:
        return Numbering()
    stock = Stock(source)
    # A count that wraps sooner would never reach most of the sockets.
    if not stock.counter or stock.counter.size_bytes < 2:
        return Numbering(stock.size_bytes, counter_bytes=0)
    counter_bytes = min(stock.counter.size_bytes, COUNTER_BYTES)
    return Numbering(
        stock.size_bytes, stock.offsets_bytes[stock.counter], counter_bytes, max(stock.writers, 1)
    )
