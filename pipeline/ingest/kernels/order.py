"""Turn fragments into whole updates, in counter order. `offer` puts one in, and `advance` takes one out."""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.restarts import (
    MIN_STREAK_TIMEOUT_NS,
    NEAR_COUNTERS,
    adopt_streak,
    end_streak,
    is_new_sequence,
    keep_out_of_sequence,
    may_overtake_restart,
    streak_leads_into,
    streak_timeout_ns,
)
from pipeline.ingest.kernels.sequence import (
    ACCUMULATE_HEAD_BYTES,
    HELD,
    HRT_BYTES,
    MISSED,
    NO_SLOT,
    OUT_OF_SEQUENCE,
    PARTIAL,
    PAST_UPDATES,
    RELEASED,
    REORDER_NS,
    REPEAT_NS,
    SLOT_COUNT,
    UNSORTED,
    WRONG_LENGTH,
    Sequence,
    Slot,
    add_fragment,
    assemble,
    counters_of,
    cycles_in,
    discard,
    distance,
    find,
    fragment_equals,
    free,
    has_fragment,
    is_crowded,
    open_slot,
    past_of,
    slot_at,
    whole_payload,
)
from pipeline.native.jit import inlined, inner
from pipeline.native.memory import address_of, items, load
from pipeline.native.records import Bytes

CHECK_PERIOD_NS = 1_000_000
UNFINISHED_NS = 500_000_000
"""For the rest of an update that holds up no other: its sender may have been interrupted."""
SURE_UPDATES = 2048
"""So long a streak is decided at once. Holding more of a very fast stream would fill the sockets."""
VERY_FAST_NS = REORDER_NS * SURE_UPDATES // SLOT_COUNT
"""A stream that brings SURE_UPDATES in this time would fill the slots before a missing update is overdue."""
PERIOD_SMOOTHING = 8
LONGEST_PERIOD_NS = 60_000_000_000


@inlined
def _release(sequence: Sequence, payload: Bytes, fragments: int, arrival_ns: int) -> None:
    """Make this payload, which is next in sequence, the sequence's `update`."""
    counters, update = counters_of(sequence), sequence.update
    cycles = cycles_in(sequence.lengths, payload, len(payload))
    if cycles == WRONG_LENGTH:
        is_oversized = len(payload) > sequence.lengths.max_bytes
        counters.oversized_updates += is_oversized
        counters.wrong_length += not is_oversized
        return
    hrt, past = int(load(payload, 0, np.int64)), past_of(sequence, sequence.expected)
    past.outcome, past.counter, past.hrt, past.arrival_ns = RELEASED, sequence.expected, hrt, arrival_ns
    past.size_bytes, past.fragments = len(payload), fragments
    if not sequence.lost and not sequence.restarted and sequence.expected != sequence.first_counter:
        sequence.hrt_step = hrt - sequence.last_hrt
    sequence.expected += 1
    sequence.last_hrt = hrt
    counters.updates += 1
    if cycles:
        counters.lost_updates += sequence.lost
        if sequence.lost and arrival_ns - update.arrival_ns >= REPEAT_NS:
            sequence.resumed_ns = arrival_ns
        update.is_present, update.cycles, update.hrt = True, cycles, hrt
        update.address = address_of(payload) + sequence.lengths.head_bytes
        update.size_bytes = len(payload) - sequence.lengths.head_bytes
        # One that was overtaken is taken to have come with those that overtook it.
        update.arrival_ns = max(arrival_ns, update.arrival_ns + 1)
        update.lost, update.restarted = sequence.lost, sequence.restarted
        sequence.lost = sequence.restarted = 0


@inlined
def note_in_sequence(sequence: Sequence, counter: int, arrival_ns: int) -> None:
    # One long pause must not make the source seem slow. Two in a row do, at once, for a shot may be short.
    gap_ns, period_ns = min(arrival_ns - sequence.in_sequence_ns, LONGEST_PERIOD_NS), sequence.period_ns
    period_ns += (min(gap_ns, 8 * period_ns + MIN_STREAK_TIMEOUT_NS // 4) - period_ns) // PERIOD_SMOOTHING
    sequence.period_ns, sequence.in_sequence_gap_ns = (
        max(period_ns, min(gap_ns, sequence.in_sequence_gap_ns)),
        gap_ns,
    )
    sequence.in_sequence_ns, sequence.in_sequence_counter, sequence.streak.count = arrival_ns, counter, 0


@inlined
def offer(
    sequence: Sequence, counter: int, index: int, fragments: int, payload: Bytes, arrival_ns: int
) -> None:
    """Call only when `advance` has nothing to give."""
    is_next = sequence.started and distance(counter, sequence.expected) == 0
    is_plain = fragments == 1 and not sequence.streak.count and sequence.lengths.head_bytes
    if is_next and is_plain and not may_overtake_restart(sequence, arrival_ns):
        _release(sequence, payload, 1, arrival_ns)
        if distance(counter, sequence.expected):
            counters_of(sequence).reordered_updates += sequence.held > 0
            note_in_sequence(sequence, counter, arrival_ns)
    else:
        _log_fragment(sequence, counter, index, fragments, payload, arrival_ns)


@inner
def _log_fragment(
    sequence: Sequence, counter: int, index: int, fragments: int, payload: Bytes, arrival_ns: int
) -> None:
    """Keep a fragment in its update's slot. If that makes the update whole, it is left to be sorted."""
    slots, counters = sequence.slots, counters_of(sequence)
    number = find(slots, counter, PARTIAL)
    if number != NO_SLOT:
        slot = slot_at(slots, number)
        if slot.fragments != fragments or has_fragment(slots, slot, index):
            if slot.fragments == fragments and fragment_equals(slots, slot, index, payload):
                counters.repeated_fragments += 1
                return
            # Another update has the same counter, and the two must not be mixed.
            discard(sequence, number)
            number = NO_SLOT
    if number == NO_SLOT:
        number = open_slot(slots, counter, fragments, arrival_ns)
    slot = slot_at(slots, number)
    if slot.size_bytes + len(payload) > sequence.lengths.max_bytes:
        # Its fragments are ticked off but not kept, so that it is counted once.
        add_fragment(slots, slot, index, payload[:0], arrival_ns)
        slot.size_bytes += len(payload)
        if slot.received == fragments:
            discard(sequence, number)
        return
    add_fragment(slots, slot, index, payload, arrival_ns)
    if slot.received == fragments:
        head = items(sequence.assembly)[: min(slot.size_bytes, ACCUMULATE_HEAD_BYTES)]
        assemble(slots, slot, head)
        is_checked = sequence.lengths.head_bytes or len(head) < HRT_BYTES
        if is_checked and cycles_in(sequence.lengths, head, slot.size_bytes) == WRONG_LENGTH:
            counters.wrong_length += 1
            free(slots, number)
        else:
            slot.state, slot.hrt, sequence.unsorted = UNSORTED, int(load(head, 0, np.int64)), number


@inner
def _sort(sequence: Sequence, number: int) -> bool:
    """Decide whether a whole update is in sequence. False if that must wait until the streak is settled."""
    slots, slot, streak = sequence.slots, slot_at(sequence.slots, number), sequence.streak
    if not sequence.started or not sequence.lengths.head_bytes:
        return keep_out_of_sequence(sequence, number)
    ahead = distance(slot.counter, sequence.expected)
    if ahead == -1 and slot.hrt > sequence.last_hrt and not sequence.held and not streak.count:
        sequence.expected, ahead = sequence.expected - 1, 0  # A producer that does not count.
    # From the newest in sequence too, or a stream would leave the sequence while a gap in it is waited for.
    # Both are measured from `expected`: half a turn ahead of it may seem to be behind the newest.
    newest_ahead = max(distance(sequence.in_sequence_counter + 1, sequence.expected), 0)
    if not 0 <= ahead < newest_ahead + SLOT_COUNT:
        return keep_out_of_sequence(sequence, number)
    if (
        ahead < NEAR_COUNTERS
        and slot.hrt > sequence.last_hrt
        and may_overtake_restart(sequence, slot.arrival_ns)
    ):
        return keep_out_of_sequence(sequence, number)
    if streak_leads_into(sequence, slot):
        sequence.adopting = True  # A restarted counter has caught up with the old one.
        return False
    duplicate = find(slots, slot.counter, HELD)
    if duplicate != NO_SLOT and slot_at(slots, duplicate).hrt == slot.hrt:
        counters_of(sequence).repeated_updates += 1
        free(slots, number)
        return True
    if duplicate != NO_SLOT:
        # It came before its turn, so it is the less likely owner of the counter.
        discard(sequence, duplicate)
    counters_of(sequence).reordered_updates += ahead == 0 and sequence.held > 0
    slot.state = HELD
    sequence.held += 1
    note_in_sequence(sequence, slot.counter, slot.arrival_ns)
    return True


@inner
def _stop_waiting_before(sequence: Sequence, counter: int) -> None:
    sequence.overdue = max(sequence.overdue, sequence.expected + distance(counter, sequence.expected))


@inner
def _is_outlier(sequence: Sequence, slot: Slot) -> bool:
    """Whether it is alone, far ahead of a sequence that has gone on without it, as a last shot's is."""
    return (
        sequence.in_sequence_ns - slot.arrival_ns > REORDER_NS // 2
        and distance(slot.counter, sequence.in_sequence_counter) > NEAR_COUNTERS
        and find(sequence.slots, slot.counter + 1, HELD) == NO_SLOT
    )


@inner
def _gap_wait_ns(sequence: Sequence, now_ns: int) -> int:
    """How long an update is held for those before it."""
    # Holding costs half as much again, which would keep full sockets full.
    if now_ns < sequence.overflow_end_ns and not counters_of(sequence).reordered_updates:
        return 0
    if sequence.held < SURE_UPDATES:
        return REORDER_NS
    span_ns: int = now_ns - slot_at(sequence.slots, sequence.slots.end - SURE_UPDATES).opened_ns
    return span_ns if span_ns < VERY_FAST_NS else REORDER_NS


@inner
def _expire(sequence: Sequence, now_ns: int) -> None:
    """Stop waiting for whatever has been waited for long enough."""
    slots, streak = sequence.slots, sequence.streak
    if streak.count and now_ns - streak.last_ns > streak_timeout_ns(sequence):
        end_streak(sequence)
    elif streak.count >= SURE_UPDATES or (streak.count and now_ns - streak.start_ns >= REORDER_NS):
        sequence.adopting = is_new_sequence(sequence, False)
    gap_wait_ns = _gap_wait_ns(sequence, now_ns)
    for number in range(slots.first, slots.end):
        slot = slot_at(slots, number)
        if now_ns - slot.opened_ns < gap_wait_ns or sequence.adopting:
            break
        waited_ns = now_ns - slot.arrival_ns
        is_in_sequence = slot.state == HELD and distance(slot.counter, sequence.in_sequence_counter) <= 0
        if waited_ns < (gap_wait_ns if is_in_sequence else REORDER_NS):
            continue
        if slot.state == HELD and _is_outlier(sequence, slot):
            discard(sequence, number)
        elif slot.state == HELD:
            _stop_waiting_before(sequence, slot.counter)
        elif slot.state == PARTIAL:
            is_behind = sequence.started and distance(slot.counter, sequence.expected) < 0
            if is_behind or waited_ns > UNFINISHED_NS:
                discard(sequence, number)
        elif slot.state == OUT_OF_SEQUENCE:
            is_in_streak = streak.count and slot.arrival_ns >= streak.start_ns
            if not is_in_streak or (not sequence.lengths.head_bytes and waited_ns > MIN_STREAK_TIMEOUT_NS):
                discard(sequence, number)


@inner
def _make_room(sequence: Sequence) -> None:
    """Free the oldest slot, or arrange for it to be released."""
    slots, slot = sequence.slots, slot_at(sequence.slots, sequence.slots.first)
    if slot.state == HELD:
        _stop_waiting_before(sequence, slot.counter)
    elif slot.state == PARTIAL:
        counters_of(sequence).unfinished_overflow += 1
        free(slots, slots.first)
    elif is_new_sequence(sequence, False):
        sequence.adopting = True
    else:
        discard(sequence, slots.first)


@inner
def _count_missing(sequence: Sequence, most: int) -> int:
    """How many counters are missing before the next that is held, up to `most`.

    It looks at no more than twice the slots in use, so a datagram's counter cannot keep it long.
    """
    slots = sequence.slots
    for count in range(1, slots.end - slots.first + 1):
        if count == most or find(slots, sequence.expected + count, HELD) != NO_SLOT:
            return count
    for number in range(slots.first, slots.end):
        slot = slot_at(slots, number)
        if slot.state == HELD:
            most = min(most, (slot.counter - sequence.expected) & 0xFFFFFFFF)
    return most


@inner
def _skip(sequence: Sequence, count: int) -> None:
    """Give up the next `count` updates for lost. Only the newest can be remembered."""
    sequence.expected += count
    sequence.lost += count
    for counter in range(sequence.expected - min(count, PAST_UPDATES), sequence.expected):
        past = past_of(sequence, counter)
        past.outcome, past.counter = MISSED, counter


@inner
def _release_or_skip(sequence: Sequence) -> bool:
    """False if the next in sequence is missing, and still waited for."""
    number = find(sequence.slots, sequence.expected, HELD)
    if number != NO_SLOT:
        slot = slot_at(sequence.slots, number)
        payload = whole_payload(sequence.slots, slot, items(sequence.assembly))
        _release(sequence, payload, slot.fragments, slot.arrival_ns)
        sequence.held -= 1
        free(sequence.slots, number)
    elif sequence.adopting or sequence.expected < sequence.overdue:
        most = 2**32 if sequence.adopting else sequence.overdue - sequence.expected
        _skip(sequence, _count_missing(sequence, most))
    else:
        return False
    return True


@inner
def advance(sequence: Sequence, now_ns: int) -> bool:
    """Whether the sequence's `update` is present. All that arrived before `now_ns` has been offered."""
    while not sequence.update.is_present:
        if sequence.held and _release_or_skip(sequence):
            continue
        if sequence.adopting:
            adopt_streak(sequence)
            sequence.next_check_ns = 0
        elif sequence.unsorted != NO_SLOT:
            if _sort(sequence, sequence.unsorted):
                sequence.unsorted = NO_SLOT
        elif is_crowded(sequence.slots):
            _make_room(sequence)
        elif now_ns >= sequence.next_check_ns:
            sequence.next_check_ns = now_ns + CHECK_PERIOD_NS
            _expire(sequence, now_ns)
        else:
            return False
    return True
