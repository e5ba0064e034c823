"""Updates whose counters are out of sequence. They are repeats or late, unless the producer has restarted.

A pulsed producer starts each shot from the same counter and hrt, so its updates look exactly like repeats.
They are therefore kept, as a *streak*, until what follows shows which they are. A streak that proves to be a
restart is adopted, and becomes the sequence.
"""

from __future__ import annotations

from pipeline.ingest.kernels.sequence import (
    HELD,
    MISSED,
    NO_SLOT,
    OUT_OF_SEQUENCE,
    PARTIAL,
    REORDER_NS,
    REPEAT_NS,
    Sequence,
    Slot,
    counters_of,
    discard,
    distance,
    find,
    free,
    is_repeat,
    outcome_of,
    past_of,
    slot_at,
)
from pipeline.native.jit import inner

NEAR_COUNTERS = 64
"""Updates may be of one streak if their counters are this close."""
FEW_UPDATES = 3
SHORT_SHOT_UPDATES = 8
MIN_PAUSE_NS = 20_000_000
MIN_STREAK_TIMEOUT_NS = 250_000_000
CERTAIN_NS = 1_000_000_000
"""No network repeats a stream for this long with nothing new in between."""
MIN_UPDATE_NS = 100
"""No producer is faster, so a counter that claims to be has restarted."""


@inner
def streak_timeout_ns(sequence: Sequence) -> int:
    """How long the next update of a streak is waited for."""
    wait_ns, streak = max(MIN_STREAK_TIMEOUT_NS, FEW_UPDATES * sequence.period_ns), sequence.streak
    if streak.shot_ns and not sequence.has_restarted and sequence.expected == sequence.first_counter + 1:
        # Nothing has shown the pace yet. A slow stream's second update would prove this a repeat after all.
        return max(wait_ns, sequence.first_ns + CERTAIN_NS + REORDER_NS - streak.last_ns)
    return wait_ns


@inner
def _is_near_streak(sequence: Sequence, counter: int) -> bool:
    streak = sequence.streak
    return (
        distance(counter, streak.lowest) >= -NEAR_COUNTERS
        and distance(counter, streak.highest) <= NEAR_COUNTERS
    )


@inner
def _continues_streak(sequence: Sequence, counter: int) -> bool:
    """For a counter that is in sequence too, so that a streak of one or two is weak evidence against it."""
    streak = sequence.streak
    return (
        _is_near_streak(sequence, counter)
        if streak.count >= FEW_UPDATES
        else distance(counter, streak.highest) == 1
    )


@inner
def _is_pause(sequence: Sequence, silence_ns: int) -> bool:
    return silence_ns > max(MIN_PAUSE_NS, FEW_UPDATES * sequence.period_ns)


@inner
def _may_part_shots(sequence: Sequence, silence_ns: int) -> bool:
    return silence_ns >= REPEAT_NS and _is_pause(sequence, silence_ns)


@inner
def may_overtake_restart(sequence: Sequence, arrival_ns: int) -> bool:
    """Whether an update that goes on from a short shot may be of the next, whose first are still to come."""
    if not _may_part_shots(sequence, arrival_ns - sequence.in_sequence_ns):
        return False
    if not sequence.has_restarted or sequence.held:
        return False
    streak, is_short = sequence.streak, sequence.expected - sequence.first_counter <= SHORT_SHOT_UPDATES
    return is_short and (streak.count == 0 or streak.has_later_hrt + streak.is_rerun > 0)


@inner
def is_new_sequence(sequence: Sequence, has_ended: bool) -> bool:
    """Whether the streak is a restart, and not repeats or late updates."""
    streak = sequence.streak
    if streak.count == 0 or sequence.lengths.head_bytes == 0:
        return False
    if not sequence.started or streak.has_later_hrt or streak.unexplained >= FEW_UPDATES:
        return True
    if streak.count < FEW_UPDATES:
        return has_ended and (streak.is_rerun > 0 or (streak.unexplained > 0 and streak.after_pause > 0))
    if streak.is_rerun and streak.after_pause:
        return True
    lasted_ns = streak.last_ns - streak.start_ns
    is_from_start = distance(streak.lowest, sequence.first_counter) < FEW_UPDATES
    return is_from_start + streak.after_pause + (lasted_ns >= REORDER_NS) >= 2 or lasted_ns >= CERTAIN_NS


@inner
def streak_leads_into(sequence: Sequence, slot: Slot) -> bool:
    """Whether an update that is in sequence belongs with the streak before it, and not with the old one."""
    streak = sequence.streak
    if streak.count == 0 or not _continues_streak(sequence, slot.counter):
        return False
    if is_new_sequence(sequence, False):
        return True
    silence_ns = streak.start_ns - sequence.in_sequence_ns
    is_nearer_streak = silence_ns > 2 * (slot.arrival_ns - streak.last_ns)
    return streak.after_pause > 0 and is_nearer_streak and is_new_sequence(sequence, True)


@inner
def end_streak(sequence: Sequence) -> None:
    sequence.adopting = is_new_sequence(sequence, True)
    if not sequence.adopting:
        sequence.streak.count = 0


@inner
def _begins_shot(sequence: Sequence, slot: Slot) -> bool:
    is_first = distance(slot.counter, sequence.first_counter) == 0 and slot.hrt == sequence.first_hrt
    return sequence.started > 0 and is_first and slot.arrival_ns - sequence.first_ns >= REPEAT_NS


@inner
def _begins_another_shot(sequence: Sequence, slot: Slot) -> bool:
    """Whether the streak is over: it was a short shot, or the repeats of one."""
    streak = sequence.streak
    if not _begins_shot(sequence, slot):
        # The next shot's first update may have been overtaken.
        has_paused = _may_part_shots(sequence, slot.arrival_ns - streak.last_ns)
        return has_paused and sequence.started > 0 and is_new_sequence(sequence, True)
    if streak.shot_ns:
        return slot.arrival_ns - streak.shot_ns >= REPEAT_NS
    return slot.arrival_ns - streak.last_ns >= REORDER_NS


@inner
def _join_streak(sequence: Sequence, slot: Slot, after_pause: bool) -> None:
    streak = sequence.streak
    if streak.count == 0:
        streak.lowest = streak.highest = slot.counter
        streak.start_ns, streak.after_pause, streak.unexplained, streak.has_later_hrt = (
            slot.arrival_ns,
            after_pause,
            0,
            0,
        )
        age_ns = slot.arrival_ns - past_of(sequence, slot.counter).arrival_ns
        lasted_ns = sequence.update.arrival_ns - max(sequence.first_ns, sequence.resumed_ns)
        streak.is_rerun, streak.shot_ns = is_repeat(sequence, slot) and age_ns >= max(REPEAT_NS, lasted_ns), 0
    if _begins_shot(sequence, slot):
        streak.is_rerun, streak.shot_ns = True, slot.arrival_ns
    streak.lowest += min(distance(slot.counter, streak.lowest), 0)
    streak.highest += max(distance(slot.counter, streak.highest), 0)
    streak.count += 1
    streak.last_ns = slot.arrival_ns
    if not is_repeat(sequence, slot):
        streak.has_later_hrt |= slot.hrt > sequence.last_hrt
        streak.unexplained += outcome_of(sequence, slot.counter) != MISSED
    slot.state = OUT_OF_SEQUENCE


@inner
def keep_out_of_sequence(sequence: Sequence, number: int) -> bool:
    """False if it does not agree with the streak, which has now been ended: sort it again."""
    slots, slot = sequence.slots, slot_at(sequence.slots, number)
    after_pause = _is_pause(sequence, slot.arrival_ns - sequence.in_sequence_ns)
    if sequence.streak.count == 0:
        is_prompt_repeat = slot.arrival_ns - past_of(sequence, slot.counter).arrival_ns < REORDER_NS
        if is_prompt_repeat and is_repeat(sequence, slot) and not after_pause:
            discard(sequence, number)
            return True
    elif _begins_another_shot(sequence, slot):
        end_streak(sequence)
        return False
    else:
        duplicate = find(slots, slot.counter, OUT_OF_SEQUENCE)
        has_duplicate = (
            duplicate != NO_SLOT and slot_at(slots, duplicate).arrival_ns >= sequence.streak.start_ns
        )
        is_next_shot = sequence.streak.count >= FEW_UPDATES and _is_pause(
            sequence, slot.arrival_ns - sequence.streak.last_ns
        )
        is_prompt = has_duplicate and slot.arrival_ns - slot_at(slots, duplicate).arrival_ns < REPEAT_NS
        if is_prompt and slot_at(slots, duplicate).hrt == slot.hrt and not is_next_shot:
            counters_of(sequence).repeated_updates += 1
            free(slots, number)
            return True
        if has_duplicate or not _is_near_streak(sequence, slot.counter):
            end_streak(sequence)
            return False
    _join_streak(sequence, slot, after_pause)
    return True


@inner
def _explains_as_loss(sequence: Sequence, first: Slot) -> bool:
    """Whether a leap of the counter took as long as that many updates would."""
    leap = distance(first.counter, sequence.expected)
    hrt_advance = float(first.hrt) - float(sequence.last_hrt)
    has_had_time = leap * MIN_UPDATE_NS <= first.arrival_ns - sequence.in_sequence_ns
    return leap >= 0 and has_had_time and float(leap) * max(sequence.hrt_step, 0) <= 2 * hrt_advance


@inner
def _lost_at_start(sequence: Sequence, first: Slot) -> int:
    """How many updates a restarted producer sent before this one, as far as its counter shows that."""
    streak, count = sequence.streak, (first.counter & sequence.counter_mask) - sequence.origin
    pace_ns = max((streak.last_ns - streak.start_ns) // max(streak.highest - streak.lowest, 1), MIN_UPDATE_NS)
    # One that begins to send when it answers a CONNECT was running already.
    has_just_connected = sequence.config_ns >= first.arrival_ns - REORDER_NS - 2 * pace_ns
    if count <= 0 or not (sequence.knows_origin or has_just_connected):
        return 0
    # A counter that began elsewhere claims more updates than the silence, or a restarted hrt, has room for.
    if float(count) * pace_ns > 2.0 * (first.arrival_ns - sequence.update.arrival_ns + REORDER_NS):
        return 0
    if first.hrt < sequence.last_hrt and float(count) * sequence.hrt_step > 4.0 * first.hrt:
        return 0
    return count


@inner
def _begin_sequence(sequence: Sequence, first: Slot) -> None:
    """Joining a stream is no loss, so only a restart has any."""
    lost = _lost_at_start(sequence, first) if sequence.started else 0
    counter = first.counter & sequence.counter_mask
    if counter == 0 or (counter == 1 and not lost and not sequence.knows_origin):
        sequence.origin, sequence.knows_origin = counter, True
    sequence.lost += lost
    sequence.restarted = sequence.has_restarted = sequence.started
    sequence.first_counter, sequence.first_hrt, sequence.first_ns = first.counter, first.hrt, first.arrival_ns


@inner
def adopt_streak(sequence: Sequence) -> None:
    """Make the streak the sequence."""
    slots, streak, first = sequence.slots, sequence.streak, NO_SLOT
    for number in range(slots.end - 1, slots.first - 1, -1):
        slot = slot_at(slots, number)
        is_earlier, ahead = slot.arrival_ns < streak.start_ns, distance(slot.counter, streak.lowest)
        if slot.state == PARTIAL and is_earlier and not -FEW_UPDATES < ahead < FEW_UPDATES:
            discard(sequence, number)
        elif slot.state == OUT_OF_SEQUENCE:
            # The first of the new sequence may have overtaken the last of the old.
            belongs = not is_earlier or (-NEAR_COUNTERS <= ahead < 0 and not is_repeat(sequence, slot))
            if not belongs or find(slots, slot.counter, HELD) != NO_SLOT:
                discard(sequence, number)
                continue
            slot.state = HELD
            sequence.held += 1
            if first == NO_SLOT or distance(slot.counter, slot_at(slots, first).counter) < 0:
                first = number
    if first != NO_SLOT:
        slot = slot_at(slots, first)
        if sequence.started and _explains_as_loss(sequence, slot):
            sequence.lost += distance(slot.counter, sequence.expected)
        else:
            _begin_sequence(sequence, slot)
        sequence.expected = sequence.overdue = slot.counter
        sequence.started, sequence.in_sequence_ns, sequence.in_sequence_counter = (
            True,
            streak.last_ns,
            streak.highest,
        )
    sequence.adopting = streak.count = 0
