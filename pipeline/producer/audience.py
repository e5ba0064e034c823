"""A producer's clients: who has connected, and getting datagrams to them in order."""

from __future__ import annotations

import logging
import select
import socket
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.producer.route import Ancillary, Route, batches, can_grow
from pipeline.producer.sockets import Address
from pipeline.wire.udps import HEADER, HEADER_BYTES, MAGIC, PacketType

logger = logging.getLogger(__name__)

_PKTINFO_BYTES = 12


@dataclass
class _Client:
    heard_at_s: float
    route: Route
    """From the local address that the client called. It ignores replies from the machine's others."""


class Audience:
    """Owns the socket, and answers CONNECT, ACK and DISCONNECT on a thread.

    One lock covers the list of clients and every send, so nobody gets DATA ahead of its CONFIG.
    """

    def __init__(
        self,
        udp: socket.socket,
        config: Sequence[bytes],
        *,
        group: Address | None,
        timeout_s: float,
        max_clients: int,
    ) -> None:
        self._udp = udp
        self._config = config
        self._group = Route(udp, group, []) if group else None
        self._waiting: list[bytes] = []
        self._timeout_s = timeout_s
        self._max_clients = max_clients
        self._clients: dict[Address, _Client] = {}
        self._troubles: Counter[str] = Counter()
        self._closed = False
        self._changed = threading.Condition()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name="streamer-clients", daemon=True)
        self._thread.start()

    def addresses(self) -> list[Address]:
        with self._changed:
            self._expire()
            return list(self._clients)

    def wait_for_client(self, timeout_s: float | None) -> Address | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self.addresses(), timeout_s)
            return next(reversed(self._clients), None)

    def publish(self, datagrams: Sequence[bytes], *, more: bool = False) -> None:
        """`more` promises another call at once. These then wait for it, if they can share a system call."""
        with self._changed:
            self._waiting += datagrams
            if self._waiting and not (more and can_grow(self._waiting)):
                self._send_waiting()

    def flush(self) -> None:
        self.publish(())

    def announce(self, config: Sequence[bytes]) -> None:
        """Replace the CONFIG. It goes the way that DATA goes, so neither overtakes the other."""
        with self._changed:
            self.flush()
            self._config = config
            self.publish(config)

    def close(self) -> None:
        self.flush()
        self._wake_writer.send(b"\0")
        self._thread.join()
        with self._changed:
            self._closed = True
            self._clients.clear()
            self._changed.notify_all()
        for each in (self._udp, self._wake_reader, self._wake_writer):
            each.close()

    def _serve(self) -> None:
        poller = select.poll()
        poller.register(self._udp, select.POLLIN)
        poller.register(self._wake_reader, select.POLLIN)
        while self._wake_reader.fileno() not in dict(poller.poll()):
            try:
                header, ancillary, _, address = self._udp.recvmsg(
                    HEADER_BYTES, socket.CMSG_SPACE(_PKTINFO_BYTES), socket.MSG_DONTWAIT
                )
            except BlockingIOError:  # A datagram with a bad checksum wakes the poll and then vanishes.
                continue
            if len(header) == HEADER_BYTES:
                magic, kind, *_ = HEADER.unpack(header)
                if magic == MAGIC:
                    with self._changed:
                        self._handle(kind, address, ancillary)

    def _handle(self, kind: int, address: Address, ancillary: Ancillary) -> None:
        self._expire()
        if kind == PacketType.DISCONNECT:
            self._clients.pop(address, None)
        elif kind == PacketType.ACK and address in self._clients:
            self._clients[address].heard_at_s = time.monotonic()
        elif kind == PacketType.CONNECT:
            if address not in self._clients and len(self._clients) >= self._max_clients:
                self._complain(f"refused a client: the limit is {self._max_clients} (max_clients)", address)
                return
            # With the interface's index zeroed, the routing table still chooses the way out.
            reply_from = [(level, option, bytes(4) + info[4:]) for level, option, info in ancillary]
            route = Route(self._udp, address, reply_from)
            self._send(self._config, route)
            self._clients[address] = _Client(time.monotonic(), route)
            self._changed.notify_all()

    def _expire(self) -> None:
        oldest_s = time.monotonic() - self._timeout_s
        for address in [address for address, client in self._clients.items() if client.heard_at_s < oldest_s]:
            del self._clients[address]

    def _send_waiting(self) -> None:
        datagrams, self._waiting = self._waiting, []
        if self._group:
            self._send(datagrams, self._group)
            return
        self._expire()
        for client in self._clients.values():
            self._send(datagrams, client.route)

    def _send(self, datagrams: Sequence[bytes], route: Route) -> None:
        try:
            for batch in batches(datagrams):
                route.send(batch)
        except OSError as error:
            # A lost route to one client must stop neither the producer nor the other clients.
            self._complain(f"could not send: {error.strerror}", route.address)

    def _complain(self, trouble: str, address: Address) -> None:
        self._troubles[trouble] += 1
        count = self._troubles[trouble]
        if count.bit_count() == 1:  # The 1st, 2nd, 4th... time, since it may happen in every cycle.
            logger.warning("%s:%d: %s (%d so far)", *address, trouble, count)
