"""The classic BPF programs by which Linux shares one stream among many sockets. Pure.

Without root a socket's buffer is small, but a port may have many sockets. Each datagram has a running number,
and runs of consecutive numbers go to the sockets in turn. The choice affects only speed and how evenly the
buffers fill, never the result, since the reader goes by the arrival stamps.
"""

from __future__ import annotations

import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.ingest.kernels.constants import MESSAGE_CHARGE_BYTES
from pipeline.wire.udps import (
    COUNTER_AT,
    FRAGMENT_AT,
    FRAGMENTS_AT,
    HEADER_BYTES,
    MAX_DATAGRAM_BYTES,
    SIZE_AT,
)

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
    code: int
    k: int = 0
    skip_if_true: int = 0
    skip_if_false: int = 0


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


class Share(NamedTuple):
    """One socket's part of a multicast stream."""

    numbering: Numbering
    place: int
    sockets: int


def steering_program(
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


def filter_program(shares: Sequence[Share], buffer_bytes: int) -> bytes:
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
    least_bytes = payload_at + (numbering.size_bytes or HEADER_BYTES)
    too_short = [_Step(_LOAD_K, 0), _Step(_JUMP, len(steps))]
    return [_Step(_LOAD_LENGTH), _Step(_IF_AT_LEAST, least_bytes, len(too_short)), *too_short, *steps]


def _with_fragment(payload_at: int) -> list[_Step]:
    """From the counter in A to counter * fragments + fragment."""
    steps = [
        _Step(_STORE_M),
        *_little_endian(payload_at + FRAGMENTS_AT, 2),
        _Step(_X_FROM_M),
        _Step(_MULTIPLY_X),
    ]
    steps += [_Step(_STORE_M), *_little_endian(payload_at + FRAGMENT_AT, 2), _Step(_X_FROM_M), _Step(_ADD_X)]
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
