"""Many sockets that receive one stream between them, so that it has more buffer than Linux gives any one.

Without root a socket's buffer is small, but a port may have many sockets. Each datagram has a running number,
and a classic BPF program deals runs of consecutive numbers to the sockets in turn. The choice affects only
speed and how evenly the buffers fill, never the result, since the pump goes by the arrival stamps.
"""

from __future__ import annotations

import ctypes
import fcntl
import math
import os
import resource
import socket
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from pipeline.ingest.kernels.constants import (
    MAX_SOCKETS,
    MESSAGE_CHARGE_BYTES,
    SO_RXQ_OVFL,
    SO_TIMESTAMPNS,
    STALL_NS,
    UDP_GRO,
)
from pipeline.text import mebibytes
from pipeline.wire.udps import (
    COUNTER_AT,
    FRAGMENT_AT,
    FRAGMENTS_AT,
    HEADER_BYTES,
    MAX_DATAGRAM_BYTES,
    SIZE_AT,
)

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


@dataclass(frozen=True)
class Numbering:
    """Where a stream's datagrams have their running number. By default it is UDPS's."""

    size_bytes: int = 0
    """Of each raw UDP datagram, or 0 for UDPS."""
    counter_at: int = COUNTER_AT
    counter_bytes: int = 4
    """With 0, the number is the IP header's identification, which nearly all senders count up."""
    repeats: int = 1
    """How many raw UDP datagrams have each count."""


def _open_udp(wanted_bytes: int) -> socket.socket:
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
    with _open_udp(wanted_bytes) as trial:
        return trial.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)


def unicast_sockets(wanted_bytes: int, buffer_bytes: int) -> int:
    """A `SocketBufferKB` beyond GROUP_BYTES is made up for too, if Linux grants less."""
    return min(math.ceil(max(GROUP_BYTES, 2 * wanted_bytes) / buffer_bytes), MAX_STREAM_SOCKETS)


def small_group_sockets(wanted_bytes: int) -> int:
    """For a hub that is short of memory. Its budget leaves room for so many to be full."""
    sockets = max(SMALL_GROUP_BYTES, 2 * wanted_bytes) // granted_bytes(wanted_bytes)
    return min(sockets, FIRST_STREAM_SOCKETS)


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
        self.sockets.append(_open_udp(self._wanted_bytes))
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
        self._max_sockets = 0

    def open(self, bind: Callable[[socket.socket], None], most: int) -> None:
        max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        wanted = min(unicast_sockets(self._wanted_bytes, self._buffer_bytes), most)
        self._max_sockets = min(wanted, max_files // 2)
        if self._producer:
            self.foreign = _open_udp(0)  # Its drops count just as well.
        first_socket = self._add_socket()
        # Linux stops a threaded process for tens of milliseconds each time that its table of files grows.
        os.close(fcntl.fcntl(first_socket, fcntl.F_DUPFD, min(wanted + 64, max_files - 1)))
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
        if before >= self._max_sockets or traffic.peak_bytes * BACKLOG_NS / STALL_NS <= self.capacity_bytes:
            return []
        first, wanted, self._max_sockets = self.sockets[0], self._max_sockets, 0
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
            program = _steering_program(
                self._numbering, self._buffer_bytes, len(self.sockets), self._producer
            )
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
        wanted = unicast_sockets(self._wanted_bytes, self._buffer_bytes)
        for _ in range(min(wanted, MAX_MULTICAST_SOCKETS, most)):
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
        elapsed_s = (now_ns - self._fitted[0]) / 1e9
        if elapsed_s >= RATE_SPAN_S:
            messages, size_bytes = totals[0] - self._fitted[1], totals[1] - self._fitted[2]
            self._highest_messages_per_s = max(self._highest_messages_per_s, messages / elapsed_s)
            self._highest_bytes_per_s = max(self._highest_bytes_per_s, size_bytes / elapsed_s)
            self._fitted = now_ns, *totals
        is_measured = traffic.busy_periods >= MEASURED_PERIODS
        floor_bytes = MIN_MULTICAST_BYTES if is_measured else FIRST_MULTICAST_BYTES
        needed = self._sockets_for(max(floor_bytes, STALL_MARGIN * traffic.peak_bytes))
        affordable = int(MAX_COPIES_PER_S / max(self._highest_messages_per_s, 1))
        sharing = max(min(needed, affordable), 1)
        if sharing != self._sharing:
            self._share_among(sharing, self._numbering)

    @property
    def shortfall_note(self) -> str:
        """Empty unless the stream has been too fast for the sockets to last through a stall."""
        lasts_ms = self.capacity_bytes / max(self._highest_bytes_per_s, 1) * 1e3
        if lasts_ms >= STALL_NS / 1e6:
            return ""
        remedy = "raise SocketBufferKB"
        if self._buffer_bytes < 2 * self._wanted_bytes:
            remedy = f"as root, run `sysctl -w net.core.rmem_max={self._wanted_bytes}` and restart the hub"
        return (
            f"this multicast stream fills its sockets' {mebibytes(self.capacity_bytes // 2)}"
            f" in {lasts_ms:.0f} ms, so a busy machine may drop datagrams; {remedy}, or use unicast"
        )

    def _sockets_for(self, size_bytes: float) -> int:
        return min(math.ceil(size_bytes / self._buffer_bytes), len(self.sockets))

    def _share_among(self, sharing: int, numbering: Numbering) -> None:
        """Each takes its new share before any gives up its old one. The reader drops the copies."""
        before = [_Share(self._numbering, place, self._sharing) for place in range(self._sharing)]
        after = [_Share(numbering, place, sharing) for place in range(sharing)]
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

    def _keep(self, udp: socket.socket, shares: list[_Share]) -> None:
        _attach(udp, SO_ATTACH_FILTER, _filter_program(shares, self._buffer_bytes))


# The BPF programs

RUNS_IN_A_BUFFER = 3
"""A run must fit its socket even where a network driver charges twice what loopback does."""
ETHERNET_BYTES, JUMBO_BYTES = 1472, 9000
FOREIGN_SOCKET, FIRST_STREAM_SOCKET = 0, 1
"""Places in a unicast producer's group."""

# From linux/filter.h. A is the accumulator, X the index, M[0] a scratch word, and K the constant.
_LOAD_WORD, _LOAD_HALF, _LOAD_BYTE, _LOAD_HALF_AT_X, _LOAD_LENGTH = 0x20, 0x28, 0x30, 0x48, 0x80
_LOAD_K, _LOAD_M, _X_FROM_M, _X_FROM_IP_HEADER, _STORE_M, _X_FROM_A = 0x00, 0x60, 0x61, 0xB1, 0x02, 0x07
_ADD_K, _ADD_X, _MULTIPLY_X, _DIVIDE_K, _DIVIDE_X = 0x04, 0x0C, 0x2C, 0x34, 0x3C
_SHIFT_LEFT_K, _MODULO_K = 0x64, 0x94
_JUMP, _IF_EQUAL, _IF_GREATER, _IF_AT_LEAST, _RETURN_K, _RETURN_A = 0x05, 0x15, 0x25, 0x35, 0x06, 0x16
_IP_HEADER = -0x100000
_IP_ID_AT, _IP_SOURCE_AT = _IP_HEADER + 4, _IP_HEADER + 12
_UDP_HEADER_BYTES = 8
_KEEP_WHOLE, _DROP = 2**32 - 1, 0
_INSTRUCTION = struct.Struct("=HBBI")


class _Step(NamedTuple):
    """One BPF instruction."""

    code: int
    k: int = 0
    skip_if_true: int = 0
    skip_if_false: int = 0


class _Share(NamedTuple):
    """One socket's part of a multicast stream."""

    numbering: Numbering
    place: int
    sockets: int


def _steering_program(
    numbering: Numbering, buffer_bytes: int, sockets: int, producer: tuple[str, int] | None
) -> bytes:
    """For SO_ATTACH_REUSEPORT_CBPF. With a `producer`, one more socket comes first, and gets all the rest."""
    steps = [*_run_number(numbering, buffer_bytes, 0), _Step(_MODULO_K, sockets)]
    if producer is None:
        return _assembled([*steps, _Step(_RETURN_A)])
    host, port = producer
    check = [
        _Step(_LOAD_WORD, _IP_SOURCE_AT),
        _Step(_IF_EQUAL, int.from_bytes(socket.inet_aton(host)), skip_if_false=3),
        _Step(_X_FROM_IP_HEADER, _IP_HEADER),
        _Step(_LOAD_HALF_AT_X, _IP_HEADER),
        _Step(_IF_EQUAL, port, skip_if_true=1),
        _Step(_RETURN_K, FOREIGN_SOCKET),
    ]
    return _assembled([*check, *steps, _Step(_ADD_K, FIRST_STREAM_SOCKET), _Step(_RETURN_A)])


def _filter_program(shares: Sequence[_Share], buffer_bytes: int) -> bytes:
    """For SO_ATTACH_FILTER. It keeps a datagram that is in any of the shares."""
    steps = []
    for share in shares:
        steps += _run_number(share.numbering, buffer_bytes, _UDP_HEADER_BYTES)
        steps += [_Step(_MODULO_K, share.sockets), _Step(_IF_EQUAL, share.place, skip_if_false=1)]
        steps += [_Step(_RETURN_K, _KEEP_WHOLE)]
    return _assembled([*steps, _Step(_RETURN_K, _DROP)])


def _run_number(numbering: Numbering, buffer_bytes: int, payload_at: int) -> list[_Step]:
    """Into A. It is 0 for a datagram that is too short, where a load would stop the program."""
    if numbering.counter_bytes:
        steps = _little_endian(payload_at + numbering.counter_at, numbering.counter_bytes)
    else:
        steps = [_Step(_LOAD_HALF, _IP_ID_AT)]
    if numbering.size_bytes:
        repeats = numbering.repeats if numbering.counter_bytes else 1
        steps += [_Step(_DIVIDE_K, max(_run_datagrams(buffer_bytes, numbering.size_bytes) // repeats, 1))]
    else:
        steps += _with_fragment(payload_at) if numbering.counter_bytes else []
        steps += _divided_by_run(buffer_bytes, payload_at)
    floor_bytes = payload_at + (numbering.size_bytes or HEADER_BYTES)
    too_short = [_Step(_LOAD_K, 0), _Step(_JUMP, len(steps))]
    return [_Step(_LOAD_LENGTH), _Step(_IF_AT_LEAST, floor_bytes, len(too_short)), *too_short, *steps]


def _with_fragment(payload_at: int) -> list[_Step]:
    """From the counter in A to counter * fragments + fragment."""
    steps = []
    for field_at, operation in (FRAGMENTS_AT, _MULTIPLY_X), (FRAGMENT_AT, _ADD_X):
        steps += [_Step(_STORE_M), *_little_endian(payload_at + field_at, 2)]
        steps += [_Step(_X_FROM_M), _Step(operation)]
    return steps


def _divided_by_run(buffer_bytes: int, payload_at: int) -> list[_Step]:
    """Larger datagrams make shorter runs. The header has the size, even if Linux coalesced several."""
    ethernet, jumbo, largest = (
        _run_datagrams(buffer_bytes, size_bytes)
        for size_bytes in (ETHERNET_BYTES, JUMBO_BYTES, MAX_DATAGRAM_BYTES)
    )
    return [
        _Step(_STORE_M),
        *_little_endian(payload_at + SIZE_AT, 2),
        _Step(_IF_GREATER, ETHERNET_BYTES, skip_if_true=2),
        _Step(_LOAD_K, ethernet),
        _Step(_JUMP, 4),
        _Step(_IF_GREATER, JUMBO_BYTES, skip_if_true=2),
        _Step(_LOAD_K, jumbo),
        _Step(_JUMP, 1),
        _Step(_LOAD_K, largest),
        _Step(_X_FROM_A),
        _Step(_LOAD_M),
        _Step(_DIVIDE_X),
    ]


def _run_datagrams(buffer_bytes: int, size_bytes: int) -> int:
    """A datagram that is too large for Ethernet is charged for each frame."""
    charge_bytes = -(-size_bytes // ETHERNET_BYTES) * (ETHERNET_BYTES + MESSAGE_CHARGE_BYTES)
    return max(buffer_bytes // charge_bytes // RUNS_IN_A_BUFFER, 1)


def _little_endian(at: int, size_bytes: int) -> list[_Step]:
    """Into A, a byte at a time, since BPF loads big-endian."""
    steps = [_Step(_LOAD_BYTE, at + size_bytes - 1)]
    for lower_at in reversed(range(at, at + size_bytes - 1)):
        steps += [_Step(_SHIFT_LEFT_K, 8), _Step(_X_FROM_A), _Step(_LOAD_BYTE, lower_at), _Step(_ADD_X)]
    return steps


def _assembled(steps: Sequence[_Step]) -> bytes:
    return b"".join(
        _INSTRUCTION.pack(step.code, step.skip_if_true, step.skip_if_false, step.k % 2**32) for step in steps
    )
