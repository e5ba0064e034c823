"""Updates whose counters are out of line. They are repeats or late, unless the producer has restarted.

A pulsed producer starts each shot from the same counter and hrt, so its updates look exactly like
repeats. Strays are therefore kept until what follows shows which they are.
"""

from __future__ import annotations

from pipeline.ingest.kernels.sequence import (
    MISSED,
    MOMENT_NS,
    REORDER_NS,
    Sequence,
    counters_of,
    discard,
    distance,
    fate_of,
    is_repeat,
    past_of,
)
from pipeline.ingest.kernels.slots import HELD, NO_SLOT, PARTIAL, STRAY, Slot, find, free, slot_at
from pipeline.native.jit import inner

NEAR_COUNTERS = 64
"""Strays agree with each other if their counters are this close."""
FEW_UPDATES = 3
SHORT_SHOT_UPDATES = 8
MIN_PAUSE_NS = 20_000_000
MIN_PATIENCE_NS = 250_000_000
CERTAIN_NS = 1_000_000_000
"""No network repeats a stream for this long with nothing new in between."""
MIN_UPDATE_NS = 100
"""No producer is faster, so a counter that claims to be has restarted."""


@inner
def patience_ns(sequence: Sequence) -> int:
    """How long the next stray of a run is waited for."""
    wait_ns, run = max(MIN_PATIENCE_NS, FEW_UPDATES * sequence.period_ns), sequence.run
    if run.shot_ns and not sequence.has_restarted and sequence.expected == sequence.first_counter + 1:
        # Nothing has shown the pace yet. A slow stream's second update would prove this a repeat after all.
        return max(wait_ns, sequence.first_ns + CERTAIN_NS + REORDER_NS - run.last_ns)
    return wait_ns


@inner
def _is_near_run(sequence: Sequence, counter: int) -> bool:
    run = sequence.run
    return distance(counter, run.lowest) >= -NEAR_COUNTERS and distance(counter, run.highest) <= NEAR_COUNTERS


@inner
def continues_run(sequence: Sequence, counter: int) -> bool:
    """For a counter that is in line too, so that one or two strays are weak evidence against it."""
    run = sequence.run
    return (
        _is_near_run(sequence, counter) if run.count >= FEW_UPDATES else distance(counter, run.highest) == 1
    )


@inner
def _is_pause(sequence: Sequence, silence_ns: int) -> bool:
    return silence_ns > max(MIN_PAUSE_NS, FEW_UPDATES * sequence.period_ns)


@inner
def _may_part_shots(sequence: Sequence, silence_ns: int) -> bool:
    return silence_ns >= MOMENT_NS and _is_pause(sequence, silence_ns)


@inner
def may_overtake_restart(sequence: Sequence, arrival_ns: int) -> bool:
    """Whether an update that goes on from a short shot may be of the next, whose first are still to come."""
    if not _may_part_shots(sequence, arrival_ns - sequence.in_line_ns):
        return False
    if not sequence.has_restarted or sequence.held:
        return False
    run, is_short = sequence.run, sequence.expected - sequence.first_counter <= SHORT_SHOT_UPDATES
    return is_short and (run.count == 0 or run.has_later_hrt + run.is_rerun > 0)


@inner
def run_is_new_line(sequence: Sequence, has_ended: bool) -> bool:
    run = sequence.run
    if run.count == 0 or sequence.lengths.head_bytes == 0:
        return False
    if not sequence.started or run.has_later_hrt or run.unexplained >= FEW_UPDATES:
        return True
    if run.count < FEW_UPDATES:
        return has_ended and (run.is_rerun > 0 or (run.unexplained > 0 and run.after_pause > 0))
    if run.is_rerun and run.after_pause:
        return True
    lasted_ns = run.last_ns - run.start_ns
    from_the_top = distance(run.lowest, sequence.first_counter) < FEW_UPDATES
    return from_the_top + run.after_pause + (lasted_ns >= REORDER_NS) >= 2 or lasted_ns >= CERTAIN_NS


@inner
def run_leads_into(sequence: Sequence, slot: Slot) -> bool:
    """Whether an update that is in line belongs with the strays before it, and not with the old line."""
    run = sequence.run
    if run.count == 0 or not continues_run(sequence, slot.counter):
        return False
    if run_is_new_line(sequence, False):
        return True
    silence_ns = run.start_ns - sequence.in_line_ns
    is_nearer_run = silence_ns > 2 * (slot.arrival_ns - run.last_ns)
    return run.after_pause > 0 and is_nearer_run and run_is_new_line(sequence, True)


@inner
def end_run(sequence: Sequence) -> None:
    sequence.adopting = run_is_new_line(sequence, True)
    if not sequence.adopting:
        sequence.run.count = 0


@inner
def _begins_shot(sequence: Sequence, slot: Slot) -> bool:
    is_first = distance(slot.counter, sequence.first_counter) == 0 and slot.hrt == sequence.first_hrt
    return sequence.started > 0 and is_first and slot.arrival_ns - sequence.first_ns >= MOMENT_NS


@inner
def _begins_another_shot(sequence: Sequence, slot: Slot) -> bool:
    """Whether the run is over: it was a short shot, or the repeats of one."""
    run = sequence.run
    if not _begins_shot(sequence, slot):
        # The next shot's first update may have been overtaken.
        has_paused = _may_part_shots(sequence, slot.arrival_ns - run.last_ns)
        return has_paused and sequence.started > 0 and run_is_new_line(sequence, True)
    if run.shot_ns:
        return slot.arrival_ns - run.shot_ns >= MOMENT_NS
    return slot.arrival_ns - run.last_ns >= REORDER_NS


@inner
def _join_run(sequence: Sequence, slot: Slot, after_pause: bool) -> None:
    run = sequence.run
    if run.count == 0:
        run.lowest = run.highest = slot.counter
        run.start_ns, run.after_pause, run.unexplained, run.has_later_hrt = slot.arrival_ns, after_pause, 0, 0
        age_ns = slot.arrival_ns - past_of(sequence, slot.counter).arrival_ns
        line_ns = sequence.update.arrival_ns - max(sequence.first_ns, sequence.resumed_ns)
        run.is_rerun, run.shot_ns = is_repeat(sequence, slot) and age_ns >= max(MOMENT_NS, line_ns), 0
    if _begins_shot(sequence, slot):
        run.is_rerun, run.shot_ns = True, slot.arrival_ns
    run.lowest += min(distance(slot.counter, run.lowest), 0)
    run.highest += max(distance(slot.counter, run.highest), 0)
    run.count += 1
    run.last_ns = slot.arrival_ns
    if not is_repeat(sequence, slot):
        run.has_later_hrt |= slot.hrt > sequence.last_hrt
        run.unexplained += fate_of(sequence, slot.counter) != MISSED
    slot.state = STRAY


@inner
def keep_stray(sequence: Sequence, number: int) -> bool:
    """False if it does not agree with the run, which has now been ended: sort it again."""
    slots, slot = sequence.slots, slot_at(sequence.slots, number)
    after_pause = _is_pause(sequence, slot.arrival_ns - sequence.in_line_ns)
    if sequence.run.count == 0:
        is_echo = slot.arrival_ns - past_of(sequence, slot.counter).arrival_ns < REORDER_NS
        if is_echo and is_repeat(sequence, slot) and not after_pause:
            discard(sequence, number)
            return True
    elif _begins_another_shot(sequence, slot):
        end_run(sequence)
        return False
    else:
        twin = find(slots, slot.counter, STRAY)
        has_twin = twin != NO_SLOT and slot_at(slots, twin).arrival_ns >= sequence.run.start_ns
        is_next_shot = sequence.run.count >= FEW_UPDATES and _is_pause(
            sequence, slot.arrival_ns - sequence.run.last_ns
        )
        is_prompt = has_twin and slot.arrival_ns - slot_at(slots, twin).arrival_ns < MOMENT_NS
        if is_prompt and slot_at(slots, twin).hrt == slot.hrt and not is_next_shot:
            counters_of(sequence).repeated_updates += 1
            free(slots, number)
            return True
        if has_twin or not _is_near_run(sequence, slot.counter):
            end_run(sequence)
            return False
    _join_run(sequence, slot, after_pause)
    return True


@inner
def _explains_as_loss(sequence: Sequence, first: Slot) -> bool:
    """Whether a leap of the counter took as long as that many updates would."""
    leap = distance(first.counter, sequence.expected)
    hrt_advance = float(first.hrt) - float(sequence.last_hrt)
    has_had_time = leap * MIN_UPDATE_NS <= first.arrival_ns - sequence.in_line_ns
    return leap >= 0 and has_had_time and float(leap) * max(sequence.hrt_step, 0) <= 2 * hrt_advance


@inner
def _lost_at_start(sequence: Sequence, first: Slot) -> int:
    """How many updates a restarted producer sent before this one, as far as its counter shows that."""
    run, count = sequence.run, (first.counter & sequence.counter_mask) - sequence.origin
    pace_ns = max((run.last_ns - run.start_ns) // max(run.highest - run.lowest, 1), MIN_UPDATE_NS)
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
def _begin_line(sequence: Sequence, first: Slot) -> None:
    """Joining a stream is no loss, so only a restart has any."""
    lost = _lost_at_start(sequence, first) if sequence.started else 0
    counter = first.counter & sequence.counter_mask
    if counter == 0 or (counter == 1 and not lost and not sequence.knows_origin):
        sequence.origin, sequence.knows_origin = counter, True
    sequence.lost += lost
    sequence.restarted = sequence.has_restarted = sequence.started
    sequence.first_counter, sequence.first_hrt, sequence.first_ns = first.counter, first.hrt, first.arrival_ns


@inner
def adopt_run(sequence: Sequence) -> None:
    """Make the run the line."""
    slots, run, first = sequence.slots, sequence.run, NO_SLOT
    for number in range(slots.end - 1, slots.first - 1, -1):
        slot = slot_at(slots, number)
        is_earlier, ahead = slot.arrival_ns < run.start_ns, distance(slot.counter, run.lowest)
        if slot.state == PARTIAL and is_earlier and not -FEW_UPDATES < ahead < FEW_UPDATES:
            discard(sequence, number)
        elif slot.state == STRAY:
            # The first of the new line may have overtaken the last of the old.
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
            _begin_line(sequence, slot)
        sequence.expected = sequence.overdue = slot.counter
        sequence.started, sequence.in_line_ns, sequence.in_line_counter = True, run.last_ns, run.highest
    sequence.adopting = run.count = 0
