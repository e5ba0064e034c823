"""The pump's records and the memory that they point into, set up from Python."""

from __future__ import annotations

import mmap
import select
import socket
import struct
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.ingest.kernels.batch import BATCH_BYTES, BATCH_UPDATES
from pipeline.ingest.kernels.clock import HRT, Clock
from pipeline.ingest.kernels.constants import MAX_SOCKETS, NO_WRONG_LENGTH, STALL_NS
from pipeline.ingest.kernels.counters import Counters
from pipeline.ingest.kernels.decode import STAMPED, Interleaving, Timing
from pipeline.ingest.kernels.pump import Pump
from pipeline.ingest.kernels.receive import (
    BATCH_DATAGRAMS,
    CONTROL_BYTES,
    MAX_SEGMENTS,
    MESSAGE_COUNT,
    NONE,
    READ_MESSAGES,
    Datagram,
    Inbox,
    Message,
    MulticastDrops,
    Queue,
)
from pipeline.ingest.kernels.sequence import (
    HRT_BYTES,
    LOG_MARGIN_BYTES,
    NO_SLOT,
    PAST_UPDATES,
    SLOT_COUNT,
    PastUpdate,
    Slot,
)
from pipeline.ingest.plan import Plan
from pipeline.ingest.raw_format import COUNTER_BYTES, RawFormat
from pipeline.ingest.socket_groups import coalesce
from pipeline.ingest.sockets import Sockets
from pipeline.native.libc import EPOLL_EVENT_BYTES, IoVector, MessageHeader
from pipeline.native.records import Int64s, Spans, address, new, zeros
from pipeline.protocol.settings import HubSettings
from pipeline.store.generation_table import Rings
from pipeline.wire.udps import PacketType, header_only

MAX_TICKS_PER_S = 2**40
"""A CONFIG that claims more has something else in that field."""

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


class PumpMemory:
    """Owns every array that the pump points into, and loads a plan into it.

    The large buffers take memory only as far as they are used.
    """

    def __init__(self, limits: HubSettings, counters: Int64s, wall_offset_ns: int) -> None:
        self.pump = pump = new(Pump)
        self.pump_address = address(pump)
        self.inbox, self.sequence, self.decoder = pump.inbox, pump.sequence, pump.decoder
        self.counters: Counters = counters[: Counters.dtype.itemsize // 8].view(Counters.dtype)[0]
        self.reader = SocketReader(self.inbox, wall_offset_ns)
        self.clocks = zeros(Clock, 0)
        self._attach = Spans().attach
        sequence, slots = self.sequence, self.sequence.slots
        self._attach(slots, "slots", zeros(Slot, SLOT_COUNT))
        self._attach(slots, "first_in_bucket", np.full(SLOT_COUNT, NO_SLOT, np.int64))
        self._attach(slots, "log", np.zeros(limits.max_unfinished_bytes + LOG_MARGIN_BYTES, np.uint8))
        self.past = self._attach(sequence, "past", zeros(PastUpdate, PAST_UPDATES))
        self._attach(sequence, "assembly", np.zeros(limits.max_update_bytes, np.uint8))
        self._attach(pump, "waiting_buffer", np.zeros(limits.max_update_bytes, np.uint8))
        self._attach(pump.batch, "addresses", np.zeros(BATCH_UPDATES, np.int64))
        # A stamp has at least a byte of its update.
        self._attach(pump.batch, "stamps", np.zeros(BATCH_BYTES, np.int64))
        sequence.counters_address, sequence.unsorted = counters.ctypes.data, NO_SLOT
        sequence.lengths.max_bytes = limits.max_update_bytes

    def expect_raw(self, raw: RawFormat) -> None:
        """Take every datagram for one of this layout."""
        state = self.pump.raw
        state.size_bytes, state.writers = raw.size_bytes, raw.writers
        state.wrong_length_bytes = NO_WRONG_LENGTH
        state.buffer_bytes = HRT_BYTES + -(-raw.size_bytes // 8) * 8
        self._attach(state, "buffers", np.zeros(2 * state.buffer_bytes, np.uint8))
        state.key_writer, state.max_writers = raw.key_writer, raw.max_writers
        self._attach(state, "is_early", raw.early_bytes)
        if raw.counter:
            state.counter_offset_bytes = raw.offsets_bytes[raw.counter]
            state.counter_bytes = min(raw.counter.size_bytes, COUNTER_BYTES)

    def load(self, plan: Plan, rings: Rings) -> None:
        """Decode by this plan from now on. Its clocks start with no past."""
        decoder, lengths = self.decoder, self.sequence.lengths
        self.clocks = self._attach(decoder, "clocks", _clocks(plan))
        if self.pump.raw.size_bytes and plan.clocks[0].type_index != HRT:
            self.pump.raw.has_time, self.pump.raw.time = True, self.clocks[0]
        timings = zeros(Timing, len(plan.rules))
        for timing, rule in zip(timings, plan.rules, strict=True):
            timing.rule, timing.elements, timing.declared_step_ns = rule.kind, rule.elements, rule.step_ns
        self._attach(decoder, "timings", timings)
        self._attach(decoder, "writers", rings.writers)
        max_cycles = lengths.max_bytes // max(plan.cycle_bytes, 1) if plan.accumulates else 1
        max_stamps = max_cycles * max((clock.elements for clock in plan.clocks), default=0)
        self._attach(decoder, "stamps", np.zeros(max_stamps, np.int64))
        self._attach(decoder, "matrices", np.array(list(plan.matrices), Interleaving.dtype))
        self._attach(decoder, "matrix_scratch", np.zeros(lengths.max_bytes if plan.matrices else 0, np.uint8))
        decoder.cycle_samples = sum(signal.elements for signal in plan.config.signals)
        self._attach(self.pump, "rings", rings.records)
        self.pump.commits = rings.generation.commits
        lengths.head_bytes, lengths.cycle_bytes = plan.head_bytes, plan.cycle_bytes
        lengths.wide_cycle_bytes = plan.wide_cycle_bytes

    def unload(self) -> None:
        """Decode nothing until the next `load`."""
        # What comes meanwhile is counted as `before_config`, and not as lost when decoding goes on.
        self.sequence.lengths.head_bytes = self.sequence.started = self.sequence.lost = 0
        self.counters.before_config += self.sequence.update.is_present + self.pump.waiting.is_present
        self.sequence.update.is_present = self.pump.waiting.is_present = False


def _clocks(plan: Plan) -> NDArray[Any]:
    clocks = zeros(Clock, len(plan.clocks))
    for clock, planned in zip(clocks, plan.clocks, strict=True):
        for field in vars(planned).keys() & set(Clock.dtype.names or ()):
            clock[field] = getattr(planned, field)
        groups = [number for number, rule in enumerate(plan.rules) if rule.clock == planned.number]
        clock.first_group, clock.end_group = groups[0], groups[-1] + 1
        rules = plan.rules[clock.first_group : clock.end_group]
        clock.needs_cycle = not planned.declared_cycle_ns and (
            (plan.accumulates and planned.type_index == HRT)
            or any(rule.kind != STAMPED and not rule.step_ns and rule.elements > 1 for rule in rules)
        )
        if planned.type_index == HRT and plan.config.hrt_frequency_hz <= MAX_TICKS_PER_S:
            clock.timeline.ticks_per_s = plan.config.hrt_frequency_hz
    return clocks


def _addresses(array: NDArray[Any]) -> Int64s:
    return array.ctypes.data + array.strides[0] * np.arange(len(array), dtype=np.int64)


class SocketReader:
    """Connects the pump's Inbox to a source's sockets, and chooses how long it naps between batches."""

    def __init__(self, inbox: Inbox, wall_offset_ns: int) -> None:
        self._inbox, self._spans = inbox, Spans()
        merge, attach = inbox.merge, self._spans.attach
        # Not numpy's own, which would ask for huge pages.
        self._memory = mmap.mmap(-1, MESSAGE_COUNT * MESSAGE_STRIDE_BYTES, mmap.MAP_PRIVATE)
        self.buffers = np.frombuffer(self._memory, np.uint8).reshape(MESSAGE_COUNT, -1)
        self.datagrams = attach(inbox, "datagrams", zeros(Datagram, BATCH_DATAGRAMS + MAX_SEGMENTS))
        self._in_use = attach(inbox, "in_use", np.zeros(BATCH_DATAGRAMS + 1, np.int32))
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
            attach(inbox.keepalive, field, np.frombuffer(header_only(kind), np.uint8))
        inbox.wall_offset_ns = wall_offset_ns
        self._longest_nap_ns, self._capacity_bytes = LONGEST_NAP_NS, 0
        self._speed_start_ns, self._is_catching_up = (time.monotonic_ns(), 2**62), False
        self.listen(None)

    def listen(self, sockets: Sockets | None) -> None:
        """Read these from now on. What had been read from others, and was not yet in a batch, is dropped."""
        inbox, merge = self._inbox, self._inbox.merge
        self._epoll, self._queues = select.epoll(), zeros(Queue, 1)
        self.add(sockets.readable if sockets else [])
        merge.epoll_fd, merge.waiting_count, merge.current_fd = self._epoll.fileno(), 0, NONE
        free = np.setdiff1d(np.arange(MESSAGE_COUNT), self._in_use[: inbox.in_use_count])
        self._free[: len(free)], merge.free_count = free[::-1], len(free)
        inbox.keepalive.may_connect = inbox.keepalive.may_ack = inbox.keepalive.is_given_up = False
        members = (
            [each.fileno() for each in sockets.multicast.sockets] if sockets and sockets.multicast else []
        )
        self._queues["is_multicast"][members] = True
        inbox.multicast_drops = new(MulticastDrops, counting_fd=members[0] if members else NONE)
        if sockets:
            self.fit_naps(sockets.stream_group.capacity_bytes)
        if sockets and sockets.route.producer and sockets.unicast and sockets.unicast.foreign:
            sockets.unicast.report_refusals()
            self._epoll.register(sockets.unicast.foreign, select.EPOLLERR)
            host, port = sockets.producer
            address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(host))
            self._spans.attach(inbox.keepalive, "producer", np.frombuffer(address, np.uint8))
            inbox.keepalive.fd = sockets.caller.fileno()
            inbox.keepalive.refusal_lasts_ns = 0 if sockets.route.is_local else REMOTE_REFUSAL_NS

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
        start_ns, start_drained_ns = self._speed_start_ns
        elapsed_ns, read_ns = now_ns - start_ns, drained_ns - start_drained_ns
        if max(elapsed_ns, read_ns / CATCH_UP_SPEED) >= SPEED_SPAN_NS:
            self._is_catching_up = read_ns >= CATCH_UP_SPEED * elapsed_ns
            self._speed_start_ns = now_ns, drained_ns
        has_backlog = inbox.lag_ns / STALL_NS * inbox.traffic.peak_bytes > inbox.nap_bytes
        return bool(has_backlog) and not self._is_catching_up

    def last_datagram(self) -> bytes:
        """The one that the pump took last."""
        address, size_bytes, _ = self.datagrams[self._inbox.taken - 1].tolist()
        at = address - self.buffers.ctypes.data
        return self._memory[at : at + size_bytes]
