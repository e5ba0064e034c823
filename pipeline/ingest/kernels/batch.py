"""The short way for a steady stream: check many one-datagram updates together, and write them as one.

It takes only updates about which there is nothing to decide, and leaves the state as the long way through
`order`, `stamps` and `decode` would. Any other update ends the batch, and goes the long way.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.ingest.kernels.clock import HRT, Clock, first_reading_ns, goes_by_arrival, note_arrival
from pipeline.ingest.kernels.decode import Decoder, append_groups
from pipeline.ingest.kernels.order import note_in_sequence
from pipeline.ingest.kernels.sequence import HRT_BYTES, RELEASED, Sequence, Update, counters_of, past_of
from pipeline.ingest.kernels.stamps import (
    FOLLOWS,
    LAST_STREAM_NS,
    LONGEST_LEAP_NS,
    MIN_LAG_NS,
    learn_cycle,
    read_sound_stamps,
    usual_after,
)
from pipeline.native.jit import inlined, inner
from pipeline.native.memory import address_of, array_at, items, load
from pipeline.native.records import Int64s, Record, Span
from pipeline.store.kernels.signal_group import NO_GAP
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

BATCH_UPDATES, BATCH_BYTES = 128, 2**17
"""The pool of chunks is looked at only between batches."""
DECLINED_DATAGRAMS = 16
"""So many go the long way after a try that came to nothing, so that an unsteady stream pays little."""

_DATA = int(PacketType.DATA)


class Batch(Record):
    """Working memory for the updates that are written together."""

    addresses: Span[np.int64]
    """Of each update's values."""
    stamps: Span[np.int64]
    """The stream time of each element of each update, for one clock after another."""
    update: Update
    """Each in turn."""
    declined: int
    """How many more datagrams are to go the long way."""
    updates: int
    """How many have gone the short way."""


@inlined
def _is_steady(sequence: Sequence, decoder: Decoder) -> bool:
    lengths, slots = sequence.lengths, sequence.slots
    is_pending = slots.first < slots.end or sequence.streak.count or sequence.lost or sequence.restarted
    is_plain = lengths.head_bytes == HRT_BYTES and lengths.wide_cycle_bytes == lengths.cycle_bytes
    is_rearranged = len(items(decoder.matrices)) or decoder.snaps_anchors
    return bool(sequence.started and is_plain and not is_pending and not is_rearranged)


@inlined
def _hrt_before(address: int) -> int:
    return int(array_at(address - HRT_BYTES, 1, np.int64)[0])


@inlined
def _count_in_order(sequence: Sequence, datagrams: NDArray[Any], addresses: Int64s) -> int:
    """How many are whole updates that follow one another. It notes their addresses."""
    payload_bytes = HRT_BYTES + sequence.lengths.cycle_bytes
    count = min(len(datagrams), len(addresses), BATCH_BYTES // payload_bytes)
    for k in range(count):
        if datagrams[k].size_bytes != HEADER_BYTES + payload_bytes:
            return k
        data = array_at(datagrams[k].address, HEADER_BYTES, np.uint8)
        difference = (int(load(data, 0, np.uint32)) ^ MAGIC) | (int(data[TYPE_AT]) ^ _DATA)
        difference |= int(load(data, COUNTER_AT, np.uint32)) ^ ((sequence.expected + k) & 0xFFFFFFFF)
        difference |= int(load(data, FRAGMENT_AT, np.uint16)) | (int(load(data, FRAGMENTS_AT, np.uint16)) ^ 1)
        if difference | (int(load(data, SIZE_AT, np.uint32)) ^ payload_bytes):
            return k
        addresses[k] = datagrams[k].address + HEADER_BYTES + HRT_BYTES
    return count


@inner
def _count_on_pace(batch: Batch, clock: Clock, datagrams: NDArray[Any], stamps: Int64s) -> int:
    """How many a clock puts a usual step apart, with no sign of a stall. It fills in their stamps."""
    timeline, update, elements = clock.timeline, batch.update, clock.elements
    if not timeline.started or timeline.paused or goes_by_arrival(clock) or timeline.end_ns > LAST_STREAM_NS:
        return 0
    if timeline.cycles != 1 or (clock.type_index == HRT and elements > 1):
        return 0
    shift_ns, usual_ns = timeline.reading_stream_ns - timeline.reading_ns, timeline.usual_step_ns
    stream_ns, arrival_ns, last_ns = timeline.stream_ns, timeline.arrival_ns, timeline.last_stamp_ns
    for k in range(len(datagrams)):
        update.address = items(batch.addresses)[k]
        update.hrt = _hrt_before(update.address)
        clock.reading_ns = first_reading_ns(clock, update)
        step_ns = clock.reading_ns - (stream_ns - shift_ns)
        elapsed_ns = datagrams[k].arrival_ns - arrival_ns
        if not 0 < step_ns <= min(2 * usual_ns, LONGEST_LEAP_NS) or 0 < clock.wrap_ns < 2 * step_ns:
            return k
        stream_ns, arrival_ns, usual_ns = (
            stream_ns + step_ns,
            arrival_ns + elapsed_ns,
            usual_after(usual_ns, step_ns),
        )
        if not 0 < elapsed_ns <= step_ns + MIN_LAG_NS or arrival_ns >= timeline.interrupt_ns:
            return k
        # Samples that fill their cycle would each have a spacing of their own.
        if stream_ns <= last_ns or (clock.needs_cycle and step_ns != timeline.cycle_ns):
            return k
        if elements == 1:
            stamps[k] = stream_ns
        elif not read_sound_stamps(clock, update, stream_ns, stamps[k * elements : (k + 1) * elements]):
            return k
        last_ns = stamps[(k + 1) * elements - 1]
    return len(datagrams)


@inner
def _pass_updates(sequence: Sequence, datagrams: NDArray[Any], addresses: Int64s) -> None:
    """Move the sequence on, and leave in it what it remembers of each."""
    for k in range(len(datagrams)):
        counter, hrt, arrival_ns = sequence.expected, _hrt_before(addresses[k]), datagrams[k].arrival_ns
        past = past_of(sequence, counter)
        past.outcome, past.counter, past.hrt, past.arrival_ns = RELEASED, counter, hrt, arrival_ns
        past.size_bytes, past.fragments = datagrams[k].size_bytes - HEADER_BYTES, 1
        sequence.expected, sequence.hrt_step, sequence.last_hrt = counter + 1, hrt - sequence.last_hrt, hrt
        note_in_sequence(sequence, counter & 0xFFFFFFFF, arrival_ns)
    sequence.update.arrival_ns = datagrams[-1].arrival_ns


@inner
def _write_clock(decoder: Decoder, clock: Clock, datagrams: NDArray[Any], stamps: Int64s, hrt: int) -> None:
    timeline, elements = clock.timeline, clock.elements
    append_groups(decoder, clock, stamps, NO_GAP, 0)
    end_ns, shift_ns = timeline.end_ns, timeline.reading_stream_ns - timeline.reading_ns
    for k in range(len(datagrams)):
        stream_ns, arrival_ns = stamps[k * elements], datagrams[k].arrival_ns
        timeline.usual_step_ns = usual_after(timeline.usual_step_ns, stream_ns - timeline.stream_ns)
        learn_cycle(timeline, float(stream_ns - timeline.stream_ns))
        timeline.elapsed_ns = arrival_ns - timeline.arrival_ns
        timeline.stream_ns, timeline.arrival_ns = stream_ns, arrival_ns
        # Each update's samples reach as far beyond its last stamp as those of the last update do.
        timeline.end_ns = end_ns - stamps[-1] + stamps[(k + 1) * elements - 1]
        note_arrival(timeline, arrival_ns)
    timeline.reading_ns = timeline.seen_ns = clock.reading_ns = timeline.stream_ns - shift_ns
    timeline.reading_stream_ns, timeline.reading_arrival_ns = timeline.stream_ns, timeline.arrival_ns
    timeline.last_stamp_ns, timeline.last_ticks, clock.reading_kind = stamps[-1], hrt, FOLLOWS


@inner
def _write_steady(batch: Batch, sequence: Sequence, decoder: Decoder, datagrams: NDArray[Any]) -> int:
    addresses, stamps, samples = items(batch.addresses), items(batch.stamps), decoder.samples
    count = in_order = _count_in_order(sequence, datagrams, addresses)
    batch.update.cycles, batch.update.size_bytes, at = 1, sequence.lengths.cycle_bytes, 0
    for clock in items(decoder.clocks):
        count = _count_on_pace(batch, clock, datagrams[:count], stamps[at:])
        at += in_order * clock.elements
    if not count:
        return 0
    _pass_updates(sequence, datagrams[:count], addresses)
    samples.data_bytes, samples.cycles, at = batch.update.size_bytes, count, 0
    samples.cycles_address = address_of(addresses)
    for clock in items(decoder.clocks):
        own_stamps = stamps[at : at + count * clock.elements]
        _write_clock(decoder, clock, datagrams[:count], own_stamps, sequence.last_hrt)
        at += in_order * clock.elements
    samples.cycles_address = 0
    counters = counters_of(sequence)
    counters.datagrams += count
    counters.updates += count
    batch.updates += count
    counters.samples += count * decoder.cycle_samples
    return count


@inlined
def write_batch(batch: Batch, sequence: Sequence, decoder: Decoder, datagrams: NDArray[Any]) -> int:
    """Returns how many of the datagrams it has taken. Call only when no update is in hand or waiting."""
    if batch.declined:
        batch.declined -= 1
        return 0
    count = _write_steady(batch, sequence, decoder, datagrams) if _is_steady(sequence, decoder) else 0
    batch.declined = 0 if count else DECLINED_DATAGRAMS
    return count
