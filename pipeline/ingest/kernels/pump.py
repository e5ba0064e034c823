"""The ingest's loop: receive a batch, check each datagram, put updates in order, write them, publish.

It stops wherever it needs Python, and goes on from there when it is called again.
"""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.batch import Batch, write_batch
from pipeline.ingest.kernels.decode import Decoder, classify_clocks, write_update
from pipeline.ingest.kernels.order import advance, offer
from pipeline.ingest.kernels.raw_udp import HOLD_NS, RawUdpState, release_held, take_raw
from pipeline.ingest.kernels.receive import Datagram, Inbox, receive
from pipeline.ingest.kernels.sequence import Sequence, Update, counters_of
from pipeline.native.jit import inlined, inner, kernel
from pipeline.native.memory import address_of, array_at, copy_bytes, items, load, record_at
from pipeline.native.records import Record, Span
from pipeline.store.kernels.rings import Commits, Pool, Ring, publish
from pipeline.wire.udps import (
    COUNTER_AT,
    FRAGMENT_AT,
    FRAGMENTS_AT,
    HEADER_BYTES,
    MAGIC,
    SIZE_AT,
    TYPE_AT,
    PacketType,
)

DRAINED, GO_ON, CONTROL_PACKET, EPOCH_OPENED, WIDE_FLOATS, POOL_LOW = range(6)
"""Why the pump stopped. A control packet is the datagram taken last. An epoch needs its
breakpoint before the next commit. Wide floats: the update in hand fits only if type code 9 means float64."""

BUSY_WAIT_NS = 4_000_000
"""The longest sleep while an update is being held back."""
MIN_LOOKAHEAD_NS, FIRST_LOOKAHEAD_NS, LONGEST_LOOKAHEAD_NS = 45_000_000, 250_000_000, 2_000_000_000

_DATA, _CONFIG, _DISCONNECT = int(PacketType.DATA), int(PacketType.CONFIG), int(PacketType.DISCONNECT)


class Pump(Record):
    """All the state of the loop. `ingest/pump_memory.py` owns the memory that it points into."""

    inbox: Inbox
    sequence: Sequence
    decoder: Decoder
    waiting: Update
    """One whose time cannot be classified without the next."""
    waiting_buffer: Span[np.uint8]
    waiting_until_ns: int
    commits: Commits
    rings: Span[Ring]
    has_unpublished: int
    pool_address: int
    low_water_chunks: int
    flushing_ns: int
    """If set, no datagram is taken, and all that is held back is dealt with as if this were the time."""
    raw: RawUdpState
    batch: Batch


@inlined
def _take(pump: Pump, datagram: Datagram) -> int:
    counters, data = counters_of(pump.sequence), array_at(datagram.address, datagram.size_bytes, np.uint8)
    counters.datagrams += 1
    if pump.raw.size_bytes:
        take_raw(pump.raw, pump.sequence, data, datagram.arrival_ns)
        return GO_ON
    if len(data) < HEADER_BYTES or load(data, 0, np.uint32) != MAGIC:
        counters.not_udps += 1
        return GO_ON
    kind, size_bytes = data[TYPE_AT], int(load(data, SIZE_AT, np.uint32))
    index, fragments = int(load(data, FRAGMENT_AT, np.uint16)), int(load(data, FRAGMENTS_AT, np.uint16))
    if size_bytes > len(data) - HEADER_BYTES:
        counters.truncated += 1
    elif kind == _DISCONNECT:
        return CONTROL_PACKET
    elif kind != _DATA and kind != _CONFIG:
        counters.unexpected_type += 1
    elif index >= fragments:
        counters.bad_fragment += 1
    elif kind == _CONFIG:
        return CONTROL_PACKET
    else:
        counter, payload = int(load(data, COUNTER_AT, np.uint32)), data[HEADER_BYTES:][:size_bytes]
        offer(pump.sequence, counter, index, fragments, payload, datagram.arrival_ns)
    return GO_ON


@inner
def _set_aside(pump: Pump, update: Update) -> None:
    waiting, buffer = pump.waiting, items(pump.waiting_buffer)
    copy_bytes(buffer, 0, array_at(update.address, update.size_bytes, np.uint8), 0, update.size_bytes)
    waiting.is_present, waiting.address, waiting.size_bytes = True, address_of(buffer), update.size_bytes
    waiting.cycles, waiting.hrt, waiting.arrival_ns = update.cycles, update.hrt, update.arrival_ns
    waiting.lost, waiting.restarted = update.lost, update.restarted
    wait_ns = MIN_LOOKAHEAD_NS
    for clock in items(pump.decoder.clocks):
        wait_ns = max(wait_ns, 2 * clock.timeline.usual_step_ns or FIRST_LOOKAHEAD_NS)
    pump.waiting_until_ns = update.arrival_ns + min(wait_ns, LONGEST_LOOKAHEAD_NS)


@inlined
def _after_writing(pump: Pump) -> int:
    pool = record_at(pump.pool_address, Pool)
    return POOL_LOW if pool.count - pool.promised < pump.low_water_chunks else GO_ON


@inner
def _write_next(pump: Pump) -> int:
    """Write the update that is waiting, or else the one in hand."""
    sequence, lengths, has_waited = pump.sequence, pump.sequence.lengths, pump.waiting.is_present > 0
    update = pump.waiting if has_waited else sequence.update
    if update.size_bytes != update.cycles * lengths.cycle_bytes:
        return WIDE_FLOATS
    lengths.wide_cycle_bytes = lengths.cycle_bytes
    has_new_epoch = False
    if classify_clocks(pump.decoder, update, sequence.update, has_waited):
        has_new_epoch = write_update(pump.decoder, update, sequence.update, counters_of(sequence))
        pump.has_unpublished = True
    else:
        _set_aside(pump, update)
    update.is_present = False
    return EPOCH_OPENED if has_new_epoch else _after_writing(pump)


@inlined
def _take_next(pump: Pump) -> int:
    """As many datagrams as make a steady batch, or else one."""
    inbox = pump.inbox
    datagrams = items(inbox.datagrams)[inbox.taken : inbox.count]
    may_batch = not pump.waiting.is_present and not pump.raw.size_bytes
    count = write_batch(pump.batch, pump.sequence, pump.decoder, datagrams) if may_batch else 0
    inbox.taken += max(count, 1)
    if not count:
        return _take(pump, datagrams[0])
    pump.has_unpublished = True
    return _after_writing(pump)


@inner
def _process_batch(pump: Pump) -> int:
    inbox, raw, outcome = pump.inbox, pump.raw, GO_ON
    while outcome == GO_ON:
        has_datagram = inbox.taken < inbox.count and not pump.flushing_ns
        # Time is that of the datagrams, so that a backlog is treated as if it had been read at once.
        now_ns = items(inbox.datagrams)[inbox.taken].arrival_ns if has_datagram else inbox.drained_ns
        now_ns = pump.flushing_ns or now_ns
        # Nothing may be given up for lost while it is being held back.
        seen_ns = raw.arrival_ns if raw.is_held else now_ns
        if advance(pump.sequence, seen_ns) or (pump.waiting.is_present and seen_ns >= pump.waiting_until_ns):
            outcome = _write_next(pump)
        elif raw.is_held and now_ns - raw.arrival_ns >= HOLD_NS:
            release_held(raw, pump.sequence)
        elif has_datagram:
            outcome = _take_next(pump)
        else:
            outcome = DRAINED
    return outcome


@kernel
def run_pump(pump_address: int, until_ns: int) -> int:
    """Receives nothing once the inbox has been drained up to `until_ns`.

    It takes an address, since numpy describes a record's every field each time that it is passed.
    """
    pump = record_at(pump_address, Pump)
    while True:
        outcome = _process_batch(pump)
        if pump.has_unpublished and outcome != EPOCH_OPENED:
            publish(pump.commits, items(pump.rings))
            pump.has_unpublished = False
        left_ns, slots = until_ns - pump.inbox.drained_ns, pump.sequence.slots
        if outcome != DRAINED or left_ns <= 0:
            return outcome
        is_busy = slots.first < slots.end or pump.waiting.is_present or pump.raw.is_held
        receive(pump.inbox, min(left_ns, BUSY_WAIT_NS) if is_busy else left_ns, pump.sequence.period_ns)
