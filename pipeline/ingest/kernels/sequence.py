"""Updates, and the state of putting them in counter order. `order` and `restarts` have the logic.

An update that is unfinished or must wait has a slot in a queue, and its fragments are in a log. Fragments may
come in any order and be of any size, so each is logged as it comes, and they are put in order only when the
update is wanted. Those that came in order are read where they lie.
"""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.counters import Counters
from pipeline.native.jit import inner, inner_view
from pipeline.native.memory import address_of, array_at, copy_bytes, items, load, record_at
from pipeline.native.records import Bytes, Record, Span
from pipeline.wire.udps import MAX_DATAGRAM_BYTES, MAX_FRAGMENTS

# Updates

HRT_BYTES = 8
ACCUMULATE_HEAD_BYTES = 12
WRONG_LENGTH = -1


class Lengths(Record):
    """The lengths that the CONFIG allows."""

    head_bytes: int
    """0 while there is no CONFIG."""
    cycle_bytes: int
    wide_cycle_bytes: int
    """If type code 9 means float64. Equal to `cycle_bytes` once an update has settled that."""
    max_bytes: int


class Update(Record):
    """One whole DATA payload, whose length fits the CONFIG."""

    is_present: int
    address: int
    """Of the values, which follow the head."""
    size_bytes: int
    cycles: int
    hrt: int
    arrival_ns: int
    lost: int
    """How many updates are missing just before it."""
    restarted: int
    """Whether its counter began again."""


@inner
def cycles_in(lengths: Lengths, head: Bytes, size_bytes: int) -> int:
    """Of a payload of `size_bytes` that begins with `head`, or WRONG_LENGTH."""
    if not 0 < lengths.head_bytes <= size_bytes <= lengths.max_bytes:
        return WRONG_LENGTH
    cycles = int(load(head, HRT_BYTES, np.uint32)) if lengths.head_bytes == ACCUMULATE_HEAD_BYTES else 1
    value_bytes = size_bytes - lengths.head_bytes
    fits = value_bytes == cycles * lengths.cycle_bytes or value_bytes == cycles * lengths.wide_cycle_bytes
    return cycles if fits else WRONG_LENGTH


# Slots

SLOT_COUNT = 2**14
"""Covers the reordering time at 300,000 updates a second."""
NO_SLOT = -1
FREE, PARTIAL, UNSORTED, HELD, OUT_OF_SEQUENCE = range(5)


class Place(Record):
    """Of one fragment in the log."""

    offset: np.int32
    size_bytes: np.int32
    """NOT_YET until it has come."""


NOT_YET = -1
_PLACE_BYTES = Place.dtype.itemsize
_DATAGRAM_ROOM_BYTES = MAX_DATAGRAM_BYTES + 8 + _PLACE_BYTES * MAX_FRAGMENTS
"""The most that one datagram can add to the log."""
LOG_MARGIN_BYTES = 2 * _DATAGRAM_ROOM_BYTES
"""As much again may be skipped at the log's end."""


class Slot(Record):
    """An update that is unfinished, or that waits for its turn."""

    state: int
    counter: int
    fragments: int
    received: int
    size_bytes: int
    opened_ns: int
    arrival_ns: int
    """Of its newest fragment."""
    hrt: int
    log_start: int
    """Where its Places are."""
    next_in_bucket: int
    """The next slot whose counter has the same low bits."""


class Slots(Record):
    """The queue of slots, a hash table that finds one by its counter, and the log of their fragments."""

    slots: Span[Slot]
    first_in_bucket: Span[np.int64]
    """By a counter's low bits."""
    first: int
    end: int
    """The queue's ends, which never wrap. Its first slot is never free."""
    log: Span[np.uint8]
    log_end: int


@inner
def slot_at(slots: Slots, number: int) -> Slot:
    slot: Slot = items(slots.slots)[number & (SLOT_COUNT - 1)]
    return slot


@inner
def find(slots: Slots, counter: int, state: int) -> int:
    """The number of the slot that has this counter and state, or NO_SLOT."""
    number: int = items(slots.first_in_bucket)[counter & (SLOT_COUNT - 1)]
    while number != NO_SLOT:
        slot = slot_at(slots, number)
        if slot.state == state and (slot.counter - counter) & 0xFFFFFFFF == 0:
            break
        number = slot.next_in_bucket
    return number


@inner
def is_crowded(slots: Slots) -> bool:
    """Whether the next datagram might not fit."""
    if slots.first == slots.end:
        return False
    used_bytes = slots.log_end - slot_at(slots, slots.first).log_start
    return slots.end - slots.first == SLOT_COUNT or used_bytes + LOG_MARGIN_BYTES > len(items(slots.log))


@inner
def _allocate(slots: Slots, size_bytes: int) -> int:
    left_bytes = len(items(slots.log)) - slots.log_end % len(items(slots.log))
    start = slots.log_end + (left_bytes if size_bytes > left_bytes else 0)
    slots.log_end = start + size_bytes
    return start


@inner_view
def _places(slots: Slots, slot: Slot) -> Bytes:
    log = items(slots.log)
    return array_at(address_of(log) + slot.log_start % len(log), slot.fragments, Place)


@inner
def open_slot(slots: Slots, counter: int, fragments: int, arrival_ns: int) -> int:
    number, slot = slots.end, slot_at(slots, slots.end)
    slots.end += 1
    slot.state, slot.counter, slot.fragments, slot.opened_ns = PARTIAL, counter, fragments, arrival_ns
    slot.received = slot.size_bytes = 0
    slots.log_end += -slots.log_end % _PLACE_BYTES
    slot.log_start = _allocate(slots, fragments * _PLACE_BYTES)
    for place in _places(slots, slot):
        place.size_bytes = NOT_YET
    slot.next_in_bucket = items(slots.first_in_bucket)[counter & (SLOT_COUNT - 1)]
    items(slots.first_in_bucket)[counter & (SLOT_COUNT - 1)] = number
    return number


@inner
def free(slots: Slots, number: int) -> None:
    slot = slot_at(slots, number)
    slot.state = FREE
    before = items(slots.first_in_bucket)[slot.counter & (SLOT_COUNT - 1)]
    if before == number:
        items(slots.first_in_bucket)[slot.counter & (SLOT_COUNT - 1)] = slot.next_in_bucket
    else:
        while slot_at(slots, before).next_in_bucket != number:
            before = slot_at(slots, before).next_in_bucket
        slot_at(slots, before).next_in_bucket = slot.next_in_bucket
    while slots.first < slots.end and slot_at(slots, slots.first).state == FREE:
        slots.first += 1
    if slots.first == slots.end:
        slots.log_end = 0  # An orderly stream then uses the same few pages over and over.


@inner
def has_fragment(slots: Slots, slot: Slot, index: int) -> bool:
    return bool(_places(slots, slot)[index].size_bytes != NOT_YET)


@inner
def fragment_equals(slots: Slots, slot: Slot, index: int, payload: Bytes) -> bool:
    place, log = _places(slots, slot)[index], items(slots.log)
    if place.size_bytes != len(payload):
        return False
    difference = 0
    for at in range(len(payload)):
        difference |= log[place.offset + at] ^ payload[at]
    return difference == 0


@inner
def add_fragment(slots: Slots, slot: Slot, index: int, payload: Bytes, arrival_ns: int) -> None:
    place, log = _places(slots, slot)[index], items(slots.log)
    place.offset, place.size_bytes = _allocate(slots, len(payload)) % len(log), len(payload)
    copy_bytes(log, place.offset, payload, 0, len(payload))
    slot.received += 1
    slot.size_bytes += len(payload)
    slot.arrival_ns = arrival_ns


@inner
def assemble(slots: Slots, slot: Slot, out: Bytes) -> None:
    """Fill `out` with a whole update's payload, or with as much of its start as fits."""
    at = 0
    for place in _places(slots, slot):
        size_bytes = min(place.size_bytes, len(out) - at)
        copy_bytes(out, at, items(slots.log), place.offset, size_bytes)
        at += size_bytes
        if at == len(out):
            break


@inner_view
def whole_payload(slots: Slots, slot: Slot, room: Bytes) -> Bytes:
    """In the log, or else in `room`. It outlasts the slot, until the next fragment is added."""
    start = end = int(_places(slots, slot)[0].offset)
    is_scattered = False
    for place in _places(slots, slot):
        is_scattered |= place.offset != end
        end += place.size_bytes
    if is_scattered:
        assemble(slots, slot, room[: slot.size_bytes])
    return array_at(address_of(room if is_scattered else items(slots.log)[start:]), slot.size_bytes, np.uint8)


# The sequence

REORDER_NS = 40_000_000
"""How long a missing update is waited for. With the time between checks it stays under 50 ms."""
REPEAT_NS = 2 * REORDER_NS
"""A true repeat comes within this time of its original."""
PAST_UPDATES = 4096
UNSEEN, RELEASED, MISSED = range(3)


class PastUpdate(Record):
    """What is remembered of a counter that has gone by, to tell a repeat from a restart."""

    outcome: int
    counter: int
    hrt: int
    arrival_ns: int
    size_bytes: int
    fragments: int


class Streak(Record):
    """The out-of-sequence updates that have come since the last one that was in sequence."""

    count: int
    lowest: int
    highest: int
    start_ns: int
    last_ns: int
    after_pause: int
    unexplained: int
    """How many are neither repeats nor late."""
    has_later_hrt: int
    is_rerun: int
    """Whether it began with a copy that came later after its original than the whole sequence had lasted."""
    shot_ns: int
    """When a copy of the sequence's first update came, too long after it to be a repeat. 0 if none has."""


class Sequence(Record):
    """A source's updates on their way into counter order.

    Each is released at most once, and each that is not released is counted.
    """

    slots: Slots
    lengths: Lengths
    counters_address: int
    past: Span[PastUpdate]
    assembly: Span[np.uint8]
    update: Update
    """The one released last. Its values last until the sequence is next called."""
    started: int
    expected: int
    """The next counter in sequence. It does not wrap."""
    first_counter: int
    first_hrt: int
    first_ns: int
    """These three are of the first update since the last restart."""
    resumed_ns: int
    """When updates last came again after a silence in which some were lost. That may have been a restart."""
    has_restarted: int
    origin: int
    """The counter that the producer's runs begin with."""
    knows_origin: int
    """Whether that is known, and not only assumed."""
    counter_mask: int
    """The bits that the producer's own counter has; 0 if it has none."""
    config_ns: int
    """When a CONFIG last came."""
    overdue: int
    """Updates before this counter are no longer waited for."""
    overflow_end_ns: int
    """Until then, updates are likely to be missing because the sockets were full."""
    held: int
    unsorted: int
    """The slot that has just become whole, or NO_SLOT."""
    lost: int
    restarted: int
    """These two go out with the next update."""
    last_hrt: int
    hrt_step: int
    in_sequence_ns: int
    """When an update last came that was in sequence."""
    in_sequence_counter: int
    in_sequence_gap_ns: int
    """From the one before."""
    period_ns: int
    streak: Streak
    adopting: int
    """Whether the streak is to become the sequence, once what is held has gone out."""
    next_check_ns: int


@inner
def counters_of(sequence: Sequence) -> Counters:
    return record_at(sequence.counters_address, Counters)


@inner
def distance(counter: int, origin: int) -> int:
    """How far ahead a counter is, the short way round."""
    return ((counter - origin + 2**31) & 0xFFFFFFFF) - 2**31


@inner
def past_of(sequence: Sequence, counter: int) -> PastUpdate:
    past: PastUpdate = items(sequence.past)[counter & (PAST_UPDATES - 1)]
    return past


@inner
def outcome_of(sequence: Sequence, counter: int) -> int:
    past = past_of(sequence, counter)
    return past.outcome if distance(past.counter, counter) == 0 else UNSEEN


@inner
def is_repeat(sequence: Sequence, slot: Slot) -> bool:
    return outcome_of(sequence, slot.counter) == RELEASED and past_of(sequence, slot.counter).hrt == slot.hrt


@inner
def _is_prompt_repeat(sequence: Sequence, slot: Slot) -> bool:
    """Whether a whole update had its counter moments before. A later one may be the next shot's."""
    age_ns: int = slot.opened_ns - past_of(sequence, slot.counter).arrival_ns
    return outcome_of(sequence, slot.counter) == RELEASED and age_ns < REPEAT_NS


@inner
def discard(sequence: Sequence, number: int) -> None:
    """Give up an update, and count it by what it most likely was."""
    slot, counters = slot_at(sequence.slots, number), counters_of(sequence)
    if slot.size_bytes > sequence.lengths.max_bytes:
        counters.oversized_updates += 1
    elif slot.state == PARTIAL and _is_prompt_repeat(sequence, slot):
        counters.repeated_fragments += slot.received
    elif slot.state == PARTIAL:
        counters.incomplete_updates += 1
    elif slot.state == OUT_OF_SEQUENCE and not sequence.started:
        counters.before_config += 1
    elif is_repeat(sequence, slot):
        counters.repeated_updates += 1
    else:
        counters.late_updates += 1
    sequence.held -= slot.state == HELD
    free(sequence.slots, number)
