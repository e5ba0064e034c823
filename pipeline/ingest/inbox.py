"""The memory and the epoll instance behind the pump's Inbox, and the choice of its naps."""

from __future__ import annotations

import mmap
import select
import socket
import struct
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.ingest.kernels.constants import MAX_SOCKETS, STALL_NS
from pipeline.ingest.kernels.merge import (
    CONTROL_BYTES,
    MESSAGE_COUNT,
    NONE,
    READ_MESSAGES,
    Message,
    Queue,
)
from pipeline.ingest.kernels.receive import BATCH_DATAGRAMS, MAX_SEGMENTS, Datagram, Inbox, MulticastDrops
from pipeline.ingest.socket_groups import coalesce
from pipeline.ingest.sockets import Sockets
from pipeline.native.libc import EPOLL_EVENT_BYTES, IoVector, MessageHeader
from pipeline.native.records import Int64s, Spans, new, zeros
from pipeline.wire.udps import PacketType, header_only

MESSAGE_STRIDE_BYTES = 2**16 + 1536
"""Room for any message. At a power of two, all the usual small ones would share a few cache sets."""
SHORTEST_NAP_NS, LONGEST_NAP_NS = 1_000_000, 4_000_000
LINK_BYTES_PER_NS = 2.5
"""10 Gb/s, as Linux counts it. A nap exceeds the shortest only as far as the buffers cover such a burst."""
CORE_WAKES_PER_S, LONGEST_CROWDED_NAP_NS = 4000, 20_000_000
"""A wake costs up to 40 us, which is more than a slow source's samples do. So many sources nap longer."""
NAP_SHARE, MAX_NAP_BYTES = 1 / 8, 16 * 2**20
"""Of the buffers. The rest is for Python's turn, and for waking late."""
CATCH_UP_SPEED, SPEED_SPAN_NS = 2, 40_000_000
"""An ingest that reads its backlog so much faster than real time has CPU to spare."""
REMOTE_REFUSAL_NS = 2_500_000_000
"""Linux refuses another host's datagrams once a second at most."""


def _addresses(array: NDArray[Any]) -> Int64s:
    return array.ctypes.data + array.strides[0] * np.arange(len(array), dtype=np.int64)


class InboxOwner:
    """Connects an Inbox to a source's sockets. Its buffers take memory only as far as they are used."""

    def __init__(self, inbox: Inbox, wall_offset_ns: int) -> None:
        self._inbox, self._spans = inbox, Spans()
        merge, attach = inbox.merge, self._spans.attach
        # Not numpy's own, which would ask for huge pages.
        self._memory = mmap.mmap(-1, MESSAGE_COUNT * MESSAGE_STRIDE_BYTES, mmap.MAP_PRIVATE)
        self.buffers = np.frombuffer(self._memory, np.uint8).reshape(MESSAGE_COUNT, -1)
        self.datagrams = attach(inbox, "datagrams", zeros(Datagram, BATCH_DATAGRAMS + MAX_SEGMENTS))
        self._lent = attach(inbox, "lent", np.zeros(BATCH_DATAGRAMS + 1, np.int32))
        attach(merge, "messages", zeros(Message, MESSAGE_COUNT))["address"] = _addresses(self.buffers)
        self._free = attach(merge, "free", np.zeros(MESSAGE_COUNT, np.int32))
        attach(merge, "events", np.zeros(MAX_SOCKETS * EPOLL_EVENT_BYTES, np.uint8))
        attach(merge, "waiting_fds", np.zeros(MAX_SOCKETS, np.int64))
        attach(merge, "error_words", np.zeros(2, np.int32))
        vectors = attach(merge, "vectors", zeros(IoVector, READ_MESSAGES))
        vectors["size_bytes"] = MESSAGE_STRIDE_BYTES
        self._controls = np.zeros((READ_MESSAGES, CONTROL_BYTES), np.uint8)
        headers = attach(merge, "headers", zeros(MessageHeader, READ_MESSAGES))
        headers["vectors_address"], headers["vector_count"] = _addresses(vectors), 1
        headers["control_address"], headers["control_bytes"] = _addresses(self._controls), CONTROL_BYTES
        for field, kind in (("ack", PacketType.ACK), ("connect", PacketType.CONNECT)):
            attach(inbox.probe, field, np.frombuffer(header_only(kind), np.uint8))
        inbox.wall_offset_ns = wall_offset_ns
        self._longest_nap_ns, self._capacity_bytes = LONGEST_NAP_NS, 0
        self._speed_mark_ns, self._is_catching_up = (time.monotonic_ns(), 2**62), False
        self.listen(None)

    def listen(self, sockets: Sockets | None) -> None:
        """Read these from now on. What had been read from others, and was not yet in a batch, is dropped."""
        inbox, merge = self._inbox, self._inbox.merge
        self._epoll, self._queues = select.epoll(), zeros(Queue, 1)
        self.add(sockets.readable if sockets else [])
        merge.epoll_fd, merge.waiting_count, merge.current_fd = self._epoll.fileno(), 0, NONE
        free = np.setdiff1d(np.arange(MESSAGE_COUNT), self._lent[: inbox.lent_count])
        self._free[: len(free)], merge.free_count = free[::-1], len(free)
        inbox.probe.may_connect = inbox.probe.may_ack = inbox.probe.is_given_up = False
        members = (
            [each.fileno() for each in sockets.multicast.sockets] if sockets and sockets.multicast else []
        )
        self._queues["is_multicast"][members] = True
        inbox.multicast_drops = new(MulticastDrops, witness_fd=members[0] if members else NONE)
        if sockets:
            self.fit_naps(sockets.stream_group.capacity_bytes)
        if sockets and sockets.route.producer and sockets.unicast and sockets.unicast.strangers:
            sockets.unicast.report_refusals()
            self._epoll.register(sockets.unicast.strangers, select.EPOLLERR)
            host, port = sockets.route.producer
            address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(host))
            self._spans.attach(inbox.probe, "producer", np.frombuffer(address, np.uint8))
            inbox.probe.fd = sockets.caller.fileno()
            inbox.probe.refusal_lasts_ns = 0 if sockets.route.is_local else REMOTE_REFUSAL_NS

    def add(self, readable: list[socket.socket]) -> None:
        """Read these too."""
        for each in readable:
            coalesce(each)
            self._epoll.register(each, select.EPOLLIN)
        queues = zeros(Queue, max([len(self._queues), *(each.fileno() + 1 for each in readable)]))
        queues[: len(self._queues)] = self._queues
        self._queues = self._spans.attach(self._inbox.merge, "queues", queues)

    def share_cores(self, sources_per_core: float) -> None:
        crowded_ns = round(sources_per_core / CORE_WAKES_PER_S * 1e9)
        self._longest_nap_ns = min(max(crowded_ns, LONGEST_NAP_NS), LONGEST_CROWDED_NAP_NS)
        self.fit_naps(self._capacity_bytes)

    def fit_naps(self, capacity_bytes: int) -> None:
        self._capacity_bytes, covered_ns = capacity_bytes, round(capacity_bytes / LINK_BYTES_PER_NS)
        self._inbox.longest_nap_ns = min(max(covered_ns, SHORTEST_NAP_NS), self._longest_nap_ns)
        self._inbox.nap_bytes = min(round(capacity_bytes * NAP_SHARE), MAX_NAP_BYTES)

    def is_behind(self) -> bool:
        """Whether more is waiting in the sockets than a nap may leave there, and it is not going fast."""
        inbox = self._inbox
        now_ns, drained_ns = time.monotonic_ns(), int(inbox.drained_ns)
        marked_ns, marked_drained_ns = self._speed_mark_ns
        elapsed_ns, read_ns = now_ns - marked_ns, drained_ns - marked_drained_ns
        if max(elapsed_ns, read_ns / CATCH_UP_SPEED) >= SPEED_SPAN_NS:
            self._is_catching_up = read_ns >= CATCH_UP_SPEED * elapsed_ns
            self._speed_mark_ns = now_ns, drained_ns
        has_backlog = inbox.lag_ns / STALL_NS * inbox.traffic.peak_bytes > inbox.nap_bytes
        return bool(has_backlog) and not self._is_catching_up

    def last_datagram(self) -> bytes:
        """The one that the pump took last."""
        address, size_bytes, _ = self.datagrams[self._inbox.taken - 1].tolist()
        at = address - self.buffers.ctypes.data
        return self._memory[at : at + size_bytes]
