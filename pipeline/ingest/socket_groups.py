"""Many sockets that receive one stream between them, so that it has more buffer than Linux gives any one."""

from __future__ import annotations

import ctypes
import fcntl
import math
import os
import resource
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from pipeline.ingest.kernels.constants import MAX_SOCKETS, SO_RXQ_OVFL, SO_TIMESTAMPNS, STALL_NS, UDP_GRO
from pipeline.ingest.steering import Numbering, Share, filter_program, steering_program
from pipeline.text import mebibytes

if TYPE_CHECKING:
    from pipeline.ingest.kernels.receive import Traffic

# The socket module does not name these.
SO_ATTACH_FILTER, SO_ATTACH_REUSEPORT_CBPF, SO_MEMINFO, IP_RECVERR, IP_MULTICAST_ALL = 26, 51, 55, 11, 49
_MEMINFO = struct.Struct("=32xI")
"""Its ninth word is the count of drops."""
_PROGRAM = struct.Struct("HP")
_INSTRUCTION_BYTES = 8

GROUP_BYTES, SMALL_GROUP_BYTES = 208 * 2**20, 64 * 2**20
"""As Linux counts them: 1.3 s at 50 MS/s of int16, and 0.2 s at 10 Gb/s. Only a backlog takes memory."""
FIRST_STREAM_SOCKETS, MAX_STREAM_SOCKETS = 127, MAX_SOCKETS - 1
"""Primes, so that a counter of any stride reaches them all. One more socket is for other senders."""
BACKLOG_NS = 1_000_000_000
"""A stream that fills the first sockets in less gets the rest. A busy machine may be too slow for seconds."""
MAX_FOREIGN_READ = 16
"""At a time, so that a flood cannot keep the ingest from its stream."""

MAX_MULTICAST_SOCKETS = 64
STALL_MARGIN = 1.3
"""A stall starts with a nap's worth waiting, and ends some time before the ingest has caught up."""
MAX_COPIES_PER_S = 2e6
"""Linux offers a multicast message to each socket, at about 0.17 us each. This is a third of a core."""
FIRST_MULTICAST_BYTES, MIN_MULTICAST_BYTES = 11 * 2**20, 3 * 2**19
"""Until its rate is known, a stream has what 50 MS/s can afford. A slow one keeps room for a burst."""
MEASURED_PERIODS = 20
RATE_SPAN_S = 0.9
DELIVERY_S = 0.001
"""By then no datagram is still on its way from one socket to the next."""


def open_udp(wanted_bytes: int) -> socket.socket:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, wanted_bytes)
    udp.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    udp.setsockopt(socket.IPPROTO_IP, IP_MULTICAST_ALL, 0)
    return udp


def coalesce(udp: socket.socket) -> None:
    """Let Linux hand over several datagrams as one message."""
    with suppress(OSError):  # It can from version 5.0, and this only saves time.
        udp.setsockopt(socket.SOL_UDP, UDP_GRO, 1)


def granted_bytes(wanted_bytes: int) -> int:
    """The buffer that a socket gets, as Linux counts it: twice what was asked for, up to `rmem_max`."""
    with open_udp(wanted_bytes) as trial:
        return trial.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)


def unicast_sockets(wanted_bytes: int, buffer_bytes: int) -> int:
    """A `SocketBufferKB` beyond GROUP_BYTES is made up for too, if Linux grants less."""
    return min(math.ceil(max(GROUP_BYTES, 2 * wanted_bytes) / buffer_bytes), MAX_STREAM_SOCKETS)


def small_group_sockets(wanted_bytes: int) -> int:
    """For a hub that is short of memory. Its budget leaves room for so many to be full."""
    sockets = max(SMALL_GROUP_BYTES, 2 * wanted_bytes) // granted_bytes(wanted_bytes)
    return min(sockets, FIRST_STREAM_SOCKETS)


def sysctl_remedy(wanted_bytes: int) -> str:
    return f"as root, run `sysctl -w net.core.rmem_max={wanted_bytes}` and restart the hub"


def _attach(udp: socket.socket, option: int, program: bytes) -> None:
    code = ctypes.create_string_buffer(program)
    described = _PROGRAM.pack(len(program) // _INSTRUCTION_BYTES, ctypes.addressof(code))
    udp.setsockopt(socket.SOL_SOCKET, option, described)


def _drops(udp: socket.socket) -> int:
    return int(_MEMINFO.unpack(udp.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, _MEMINFO.size))[0])


class SocketGroup:
    """Sockets that are to be read as one. Whoever makes it closes it, even if `open` fails."""

    def __init__(self, wanted_bytes: int, numbering: Numbering) -> None:
        self._wanted_bytes, self._numbering = wanted_bytes, numbering
        self._buffer_bytes = granted_bytes(wanted_bytes)
        self.sockets: list[socket.socket] = []
        """Those that get the stream."""

    @property
    def capacity_bytes(self) -> int:
        """As Linux counts them."""
        return len(self.sockets) * self._buffer_bytes

    def close(self) -> None:
        for each in self.sockets:
            each.close()

    def _add_socket(self) -> socket.socket:
        self.sockets.append(open_udp(self._wanted_bytes))
        return self.sockets[-1]


class UnicastGroup(SocketGroup):
    """An SO_REUSEPORT group, in which Linux picks each datagram's socket by our program.

    With a producer, all other senders share one more socket, and so cannot crowd the stream out.
    """

    def __init__(
        self, wanted_bytes: int, numbering: Numbering, producer: tuple[str, int] | None = None
    ) -> None:
        super().__init__(wanted_bytes, numbering)
        self._producer = producer
        self.foreign: socket.socket | None = None
        self._foreign_drops = 0
        self._most_sockets = 0

    def open(self, bind: Callable[[socket.socket], None], most: int) -> None:
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        wanted = min(unicast_sockets(self._wanted_bytes, self._buffer_bytes), most)
        self._most_sockets = min(wanted, most_files // 2)
        if self._producer:
            self.foreign = open_udp(0)  # Its drops count just as well.
        first_socket = self._add_socket()
        # Linux stops a threaded process for tens of milliseconds each time that its table of files grows.
        os.close(fcntl.fcntl(first_socket, fcntl.F_DUPFD, min(wanted + 64, most_files - 1)))
        for _ in range(min(wanted, FIRST_STREAM_SOCKETS) - 1):
            self._add_socket()
        first, *others = members = [*filter(None, [self.foreign]), *self.sockets]
        # Alone at first. With SO_REUSEPORT it would join the group of another of this user's hubs, unnoticed.
        bind(first)
        for each in members:
            each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        for each in others:
            each.bind(first.getsockname())
        self._steer()

    def grow_for(self, traffic: Traffic) -> list[socket.socket]:
        """Give a fast stream all the sockets that it may have. Returns the new ones, which must be read."""
        before = len(self.sockets)
        if before >= self._most_sockets or traffic.peak_bytes * BACKLOG_NS / STALL_NS <= self.capacity_bytes:
            return []
        first, wanted, self._most_sockets = self.sockets[0], self._most_sockets, 0
        try:
            while len(self.sockets) < wanted:
                udp = self._add_socket()
                udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                udp.setsockopt(socket.IPPROTO_IP, IP_RECVERR, first.getsockopt(socket.IPPROTO_IP, IP_RECVERR))
                udp.bind(first.getsockname())
            self._steer()
        except OSError:  # The system has no more to give, and the stream goes on with what it had.
            while len(self.sockets) > before:
                self.sockets.pop().close()
        return self.sockets[before:]

    def report_refusals(self) -> None:
        """Have Linux tell any one of the sockets when the producer's port is closed."""
        for each in filter(None, [self.foreign, *self.sockets]):
            each.setsockopt(socket.IPPROTO_IP, IP_RECVERR, 1)

    def number_by_ip_header(self) -> None:
        """For a stream whose counter stands still."""
        if self._numbering.counter_bytes:
            self._numbering = replace(self._numbering, counter_bytes=0)
            self._steer()

    def drops(self) -> int:
        return sum(map(_drops, self.sockets))

    def take_foreign(self) -> int:
        """How many datagrams have come from other senders since the last call."""
        if self.foreign is None:
            return 0
        count, before, self._foreign_drops = 0, self._foreign_drops, _drops(self.foreign)
        with suppress(OSError):  # It is empty, or has an error that the pump will see too.
            while count < MAX_FOREIGN_READ:
                self.foreign.recv(1)
                count += 1
        return count + (self._foreign_drops - before) % 2**32

    def close(self) -> None:
        super().close()
        if self.foreign:
            self.foreign.close()

    def _steer(self) -> None:
        if self.foreign or len(self.sockets) > 1:
            program = steering_program(self._numbering, self._buffer_bytes, len(self.sockets), self._producer)
            _attach(self.sockets[0], SO_ATTACH_REUSEPORT_CBPF, program)


class MulticastGroup(SocketGroup):
    """Linux steers no multicast, but offers each message to every socket. So each has a filter for its share.

    Each socket with a share thus costs time for every message, so no more have one than the stream needs.
    """

    def __init__(self, wanted_bytes: int, numbering: Numbering) -> None:
        super().__init__(wanted_bytes, numbering)
        self._sharing = 0
        """How many of the sockets have a share."""
        self._set_membership: Callable[[socket.socket, bool], None]
        self._fitted: tuple[int, int, int] | None = None
        """The time of the last fit, and the messages and bytes by then."""
        self._highest_messages_per_s = self._highest_bytes_per_s = 0.0

    @property
    def capacity_bytes(self) -> int:
        return self._sharing * self._buffer_bytes

    def open(
        self, place: tuple[str, int], set_membership: Callable[[socket.socket, bool], None], most: int
    ) -> None:
        self._set_membership = set_membership
        for _ in range(
            min(unicast_sockets(self._wanted_bytes, self._buffer_bytes), MAX_MULTICAST_SOCKETS, most)
        ):
            udp = self._add_socket()
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            udp.bind(place)  # To the group, so that it hears no other that uses the port.
        self.sockets[0].setsockopt(socket.SOL_SOCKET, SO_RXQ_OVFL, 1)
        self._share_among(self._sockets_for(FIRST_MULTICAST_BYTES), self._numbering)

    def number_by_ip_header(self) -> None:
        """For a stream whose counter stands still."""
        if self._numbering.counter_bytes:
            self._share_among(self._sharing, replace(self._numbering, counter_bytes=0))

    def fit_to(self, traffic: Traffic, now_ns: int) -> None:
        """A burst needs room. Only a lasting rate costs too much CPU."""
        totals = int(traffic.messages), int(traffic.charged_bytes)
        if self._fitted is None:
            self._fitted = now_ns, *totals
        elif (elapsed_s := (now_ns - self._fitted[0]) / 1e9) >= RATE_SPAN_S:
            messages, size_bytes = totals[0] - self._fitted[1], totals[1] - self._fitted[2]
            self._highest_messages_per_s = max(self._highest_messages_per_s, messages / elapsed_s)
            self._highest_bytes_per_s = max(self._highest_bytes_per_s, size_bytes / elapsed_s)
            self._fitted = now_ns, *totals
        is_measured = traffic.busy_periods >= MEASURED_PERIODS
        least_bytes = MIN_MULTICAST_BYTES if is_measured else FIRST_MULTICAST_BYTES
        needed = self._sockets_for(max(least_bytes, STALL_MARGIN * traffic.peak_bytes))
        affordable = int(MAX_COPIES_PER_S / max(self._highest_messages_per_s, 1))
        if (sharing := max(min(needed, affordable), 1)) != self._sharing:
            self._share_among(sharing, self._numbering)

    @property
    def shortfall_note(self) -> str:
        """Empty unless the stream has been too fast for the sockets to last through a stall."""
        lasts_ms = self.capacity_bytes / max(self._highest_bytes_per_s, 1) * 1e3
        if lasts_ms >= STALL_NS / 1e6:
            return ""
        is_capped = self._buffer_bytes < 2 * self._wanted_bytes
        return (
            f"this multicast stream fills its sockets' {mebibytes(self.capacity_bytes // 2)}"
            f" in {lasts_ms:.0f} ms, so a busy machine may drop datagrams;"
            f" {sysctl_remedy(self._wanted_bytes) if is_capped else 'raise SocketBufferKB'}, or use unicast"
        )

    def _sockets_for(self, size_bytes: float) -> int:
        return min(math.ceil(size_bytes / self._buffer_bytes), len(self.sockets))

    def _share_among(self, sharing: int, numbering: Numbering) -> None:
        """Each takes its new share before any gives up its old one. The reader drops the copies."""
        before = [Share(self._numbering, place, self._sharing) for place in range(self._sharing)]
        after = [Share(numbering, place, sharing) for place in range(sharing)]
        for place, udp in enumerate(self.sockets[:sharing]):
            self._keep(udp, [*before[place : place + 1], after[place]])
            if place >= self._sharing:
                self._set_membership(udp, True)
        time.sleep(DELIVERY_S)
        for udp, share in zip(self.sockets[: self._sharing], after, strict=False):
            self._keep(udp, [share])
        for udp in self.sockets[sharing : self._sharing]:
            self._set_membership(udp, False)
        self._sharing, self._numbering = sharing, numbering

    def _keep(self, udp: socket.socket, shares: list[Share]) -> None:
        _attach(udp, SO_ATTACH_FILTER, filter_program(shares, self._buffer_bytes))
