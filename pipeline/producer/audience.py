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

from pipeline.producer.sockets import Address
from pipeline.wire.udps import HEADER, HEADER_BYTES, MAGIC, PacketType

logger = logging.getLogger(__name__)

Ancillary = list[tuple[int, int, bytes]]
_PKTINFO_BYTES = 12


@dataclass
class _Client:
    heard_at_s: float
    reply_from: Ancillary
    """Names the local address that the client called. It ignores replies from the machine's others."""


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
        self._group = group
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

    def publish(self, datagrams: Sequence[bytes]) -> None:
        with self._changed:
            if self._group:
                self._send(datagrams, self._group, [])
                return
            self._expire()
            for address, client in self._clients.items():
                self._send(datagrams, address, client.reply_from)

    def announce(self, config: Sequence[bytes]) -> None:
        """Replace the CONFIG. It goes the way that DATA goes, so neither overtakes the other."""
        with self._changed:
            self._config = config
            self.publish(config)

    def close(self) -> None:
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
            self._send(self._config, address, reply_from)
            self._clients[address] = _Client(time.monotonic(), reply_from)
            self._changed.notify_all()

    def _expire(self) -> None:
        oldest_s = time.monotonic() - self._timeout_s
        for address in [address for address, client in self._clients.items() if client.heard_at_s < oldest_s]:
            del self._clients[address]

    def _send(self, datagrams: Sequence[bytes], address: Address, reply_from: Ancillary) -> None:
        try:
            for datagram in datagrams:
                self._udp.sendmsg((datagram,), reply_from, 0, address)
        except OSError as error:
            # A lost route to one client must stop neither the producer nor the other clients.
            self._complain(f"could not send: {error.strerror}", address)

    def _complain(self, trouble: str, address: Address) -> None:
        self._troubles[trouble] += 1
        count = self._troubles[trouble]
        if count.bit_count() == 1:  # The 1st, 2nd, 4th... time, since it may happen in every cycle.
            logger.warning("%s:%d: %s (%d so far)", *address, trouble, count)
