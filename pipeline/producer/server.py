"""The producer's end of UDPS: its socket, the clients that have connected, and sending to them in order.

Where Linux allows, several datagrams leave in one system call (UDP_SEGMENT). Linux takes such a batch through
its network stack as one packet, and cuts it up at the end. On the wire, and to a receiver, the datagrams are
the same as if each had been sent alone.
"""

from __future__ import annotations

import errno
import logging
import select
import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address

from pipeline.errors import PipelineError
from pipeline.producer.signals import is_whole
from pipeline.wire.udps import HEADER, HEADER_BYTES, MAGIC, MAX_DATAGRAM_BYTES, PacketType

logger = logging.getLogger(__name__)

_PKTINFO_BYTES = 12

_Ancillary = list[tuple[int, int, bytes]]

UDP_SEGMENT = 103
MAX_SEGMENTS = 64
"""Newer kernels take 128."""
_SEGMENT_SIZE = struct.Struct("=H")
_REFUSALS = (errno.EINVAL, errno.EMSGSIZE, errno.EIO)
"""The first two for a segment over the path's MTU; EIO for IPsec, or a device that makes no checksums."""

Address = tuple[str, int]

IP_PKTINFO = 8  # The socket module names it only from Python 3.12.
# Datagrams queued for a vanished client count against the buffer until ARP gives up. The kernel queues
# one default buffer of them, so with the default size they would block the sends to everyone else.
SEND_BUFFER_BYTES = 4 * 2**20
_IP_MREQN = struct.Struct("=4s4si")
"""group, interface address, interface index"""


@dataclass
class _Client:
    heard_at_s: float
    route: Route
    """From the local address that the client called. It ignores replies from the machine's others."""


class UdpsServer:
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
            if self._waiting and not (more and _can_grow(self._waiting)):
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

    def _handle(self, kind: int, address: Address, ancillary: _Ancillary) -> None:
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


class Route:
    """The way from a socket to one client or group. It remembers which batches Linux refuses there."""

    def __init__(self, udp: socket.socket, address: Address, ancillary: _Ancillary) -> None:
        self.address = address
        self._udp = udp
        self._ancillary = ancillary
        self._max_segment_bytes = MAX_DATAGRAM_BYTES
        try:
            udp.getsockopt(socket.SOL_UDP, UDP_SEGMENT)
        except OSError:
            # A kernel that does not know the option would ignore it, and send a batch as one datagram.
            self._max_segment_bytes = 0

    def send(self, batch: Sequence[bytes]) -> None:
        """`batch` is one of `batches`. Raises OSError if its datagrams cannot be sent even one at a time."""
        size_bytes = len(batch[0])
        if len(batch) == 1 or size_bytes > self._max_segment_bytes:
            self._send_singly(batch)
            return
        segmenting = (socket.SOL_UDP, UDP_SEGMENT, _SEGMENT_SIZE.pack(size_bytes))
        try:
            # Joined here, which is quicker than having Linux gather the parts.
            self._udp.sendmsg((b"".join(batch),), [*self._ancillary, segmenting], 0, self.address)
        except OSError as error:
            if error.errno not in _REFUSALS:
                raise
            self._send_singly(batch)
            # Only now is it known that the batch was at fault, and not the route.
            self._max_segment_bytes = 0 if error.errno == errno.EIO else size_bytes - 1

    def _send_singly(self, datagrams: Sequence[bytes]) -> None:
        for datagram in datagrams:
            self._udp.sendmsg((datagram,), self._ancillary, 0, self.address)


def batches(datagrams: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    """In order, and as Linux takes them: of one size, but that the last of a batch may be shorter."""
    if len(datagrams) == 1:  # The commonest case, and one that gains nothing.
        yield datagrams
        return
    start = 0
    while start < len(datagrams):
        size_bytes = len(datagrams[start])
        stop, limit = start + 1, min(start + _capacity(size_bytes), len(datagrams))
        while stop < limit and len(datagrams[stop]) == size_bytes:
            stop += 1
        if stop < len(datagrams) and stop - start < MAX_SEGMENTS:
            room_bytes = min(size_bytes - 1, MAX_DATAGRAM_BYTES - (stop - start) * size_bytes)
            if len(datagrams[stop]) <= room_bytes:
                stop += 1
        yield datagrams[start:stop]
        start = stop


def _can_grow(datagrams: Sequence[bytes]) -> bool:
    """Whether another datagram like the first could follow these in one batch."""
    size_bytes = len(datagrams[0])
    return len(datagrams[-1]) == size_bytes and len(datagrams) < _capacity(size_bytes)


def _capacity(size_bytes: int) -> int:
    return min(MAX_SEGMENTS, MAX_DATAGRAM_BYTES // size_bytes)


def bind_udp(host: str, port: int) -> socket.socket:
    """Open a producer's socket. An error says what to change."""
    if not is_whole(port, 0, 65535):
        raise PipelineError(f"the port is {port!r}; use 1 to 65535, or 0 for any free one")
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        udp.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
        udp.bind((host, port))
    except (OSError, TypeError) as error:
        udp.close()
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            reason = "the port is in use; stop the other producer or choose another port"
        elif code == errno.EACCES:
            reason = "this user may not use that port; choose one from 1024 up"
        else:
            reason = f"{host!r} is not an IPv4 address of this machine; give one, such as 127.0.0.1"
        raise PipelineError(f"cannot stream from {host}:{port}: {reason}") from None
    return udp


def aim_at_group(udp: socket.socket, group: str, data_port: int | None, interface: str | None) -> Address:
    """Choose the interface that a listening socket's multicast leaves by, and return where it goes."""
    host, port = udp.getsockname()
    address = _ipv4(group)
    if address is None or not address.is_multicast:
        raise PipelineError(f"{group!r} is not a multicast group; those are 224.0.0.0 to 239.255.255.255")
    destination = (str(address), data_port or port + 1)
    if not is_whole(destination[1], 1, 65535):
        raise PipelineError(f"the data port is {destination[1]!r}; use 1 to 65535")
    request = _interface_request(interface or host)
    # Connecting looks up the route and sends nothing, so a dead end shows now rather than as silence.
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        try:
            for each in (udp, trial):
                each.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, request)
            trial.bind((host, 0))
            trial.connect(destination)
        except OSError as error:
            way = f"interface {interface!r}" if interface else "the default interface"
            raise PipelineError(
                f"cannot send from {host} to {group} on {way} ({error.strerror}); "
                "name an interface that is up, and use its address as the host"
            ) from None
    return destination


def _interface_request(interface: str) -> bytes:
    address = _ipv4(interface)
    if address:
        return _IP_MREQN.pack(bytes(4), address.packed, 0)
    indices = {name: index for index, name in socket.if_nameindex()}
    if interface not in indices:
        raise PipelineError(f"there is no interface {interface!r}; this machine has {', '.join(indices)}")
    return _IP_MREQN.pack(bytes(4), bytes(4), indices[interface])


def _ipv4(text: str) -> IPv4Address | None:
    try:
        return IPv4Address(str(text))
    except ValueError:
        return None
