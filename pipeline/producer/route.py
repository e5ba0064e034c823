"""Sending datagrams to one address, several to a system call where Linux can do that (UDP_SEGMENT).

Linux takes such a batch through its network stack as one packet, and cuts it up at the end. On the wire,
and to a receiver, the datagrams are the same as if each had been sent alone.
"""

from __future__ import annotations

import errno
import socket
import struct
from collections.abc import Iterator, Sequence

from pipeline.producer.sockets import Address
from pipeline.wire.udps import MAX_DATAGRAM_BYTES

Ancillary = list[tuple[int, int, bytes]]

UDP_SEGMENT = 103
MAX_SEGMENTS = 64
"""Newer kernels take 128."""
_SEGMENT_SIZE = struct.Struct("=H")
_REFUSALS = (errno.EINVAL, errno.EMSGSIZE, errno.EIO)
"""The first two for a segment over the path's MTU; EIO for IPsec, or a device that makes no checksums."""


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


def can_grow(datagrams: Sequence[bytes]) -> bool:
    """Whether another datagram like the first could follow these in one batch."""
    size_bytes = len(datagrams[0])
    return len(datagrams[-1]) == size_bytes and len(datagrams) < _capacity(size_bytes)


def _capacity(size_bytes: int) -> int:
    return min(MAX_SEGMENTS, MAX_DATAGRAM_BYTES // size_bytes)


class Route:
    """The way from a socket to one client or group. It remembers which batches Linux refuses there."""

    def __init__(self, udp: socket.socket, address: Address, ancillary: Ancillary) -> None:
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
