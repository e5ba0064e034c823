"""Room for updates that are unfinished or must wait: a queue of slots, with their fragments in a log.

Fragments may come in any order and be of any size, so each is logged as it comes, and they are put
in order only when the update is wanted. Those that came in order are read where they lie.
"""

from __future__ import annotations

import numpy as np

from pipeline.native.jit import inner, inner_view
from pipeline.native.memory import address_of, array_at, copy_bytes, items
from pipeline.native.records import Bytes, Record, Span
from pipeline.wire.udps import MAX_DATAGRAM_BYTES, MAX_FRAGMENTS

SLOT_COUNT = 2**14
"""Covers the reordering time at 300,000 updates a second."""
NO_SLOT = -1
FREE, PARTIAL, UNSORTED, HELD, STRAY = range(5)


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
    next_alike: int
    """The next slot whose counter has the same low bits."""


class Slots(Record):
    slots: Span[Slot]
    first_alike: Span[np.int64]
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
    number: int = items(slots.first_alike)[counter & (SLOT_COUNT - 1)]
    while number != NO_SLOT:
        slot = slot_at(slots, number)
        if slot.state == state and (slot.counter - counter) & 0xFFFFFFFF == 0:
            break
        number = slot.next_alike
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
    slot.next_alike = items(slots.first_alike)[counter & (SLOT_COUNT - 1)]
    items(slots.first_alike)[counter & (SLOT_COUNT - 1)] = number
    return number


@inner
def free(slots: Slots, number: int) -> None:
    slot = slot_at(slots, number)
    slot.state = FREE
    before = items(slots.first_alike)[slot.counter & (SLOT_COUNT - 1)]
    if before == number:
        items(slots.first_alike)[slot.counter & (SLOT_COUNT - 1)] = slot.next_alike
    else:
        while slot_at(slots, before).next_alike != number:
            before = slot_at(slots, before).next_alike
        slot_at(slots, before).next_alike = slot.next_alike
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
