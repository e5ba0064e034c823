"""Write an update's values into the rings, each signal group by the rule of its time mode."""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.clock import Clock, goes_by_arrival, note_arrival
from pipeline.ingest.kernels.counters import Counters
from pipeline.ingest.kernels.sequence import Update
from pipeline.ingest.kernels.stamps import (
    BY_ARRIVAL,
    LONGEST_LEAP_NS,
    MIN_ARRIVAL_PAUSE_NS,
    NEW_EPOCH,
    UNSURE,
    WILD,
    classify_reading,
    cycle_ns_of,
    fill_stamps,
    learn_first_cycle,
    place,
)
from pipeline.native.jit import inlined, inner
from pipeline.native.memory import address_of, array_at, copy_bytes, items
from pipeline.native.records import Bytes, Int64s, Record, Span
from pipeline.store.kernels.append import GroupWriter, Samples, append, continues_block
from pipeline.store.kernels.signal_group import (
    EVENLY_SPACED,
    LOSS,
    NO_GAP,
    PAUSE,
    RESTART,
    sample_count,
    time_in_block,
)

STAMPED, FIRST_ANCHORED, LAST_ANCHORED = range(3)
"""Each sample has a stamp; or each cycle's burst starts, or ends, at one."""

HOLE_SHARE = 0.75
"""A hole between bursts of this much of a burst is a gap; less is taken for the anchor's jitter."""
SNAP_NS = 5_000_000
SNAP_SMOOTHING = 0.01
"""These two are the reference's, for `setMonotonic`."""


class Timing(Record):
    """How a signal group's samples get their times."""

    rule: int
    elements: int
    declared_step_ns: float
    """0 if the samples are to fill their cycle."""
    # For `setMonotonic`
    anchor_ns: int
    """The last one, or 0."""
    snapped_ns: int
    smooth_cycle_ns: float
    smoothed_cycles: int


class Interleaving(Record):
    """A matrix whose channels take turns, each with a run of bytes: a row, or one element."""

    cycle_offset_bytes: int
    channels: int
    cycle_turns: int
    run_bytes: int


class Decoder(Record):
    """A CONFIG as the pump uses it. `timings` and `writers` have an entry for each signal group."""

    clocks: Span[Clock]
    timings: Span[Timing]
    writers: Span[GroupWriter]
    stamps: Span[np.int64]
    cycle_samples: int
    snaps_anchors: int
    samples: Samples
    matrices: Span[Interleaving]
    matrix_scratch: Span[np.uint8]


@inner
def _step_ns(clock: Clock, timing: Timing) -> float:
    return timing.declared_step_ns or max(min(cycle_ns_of(clock), LONGEST_LEAP_NS) / timing.elements, 1.0)


@inner
def _reach_ns(timing: Timing, step_ns: float) -> int:
    """From a burst's first sample to its anchor."""
    return int((timing.elements - 1) * step_ns + 0.5) if timing.rule == LAST_ANCHORED else 0


@inner
def _snapped(timing: Timing, anchor_ns: int, after_gap: bool) -> int:
    smooth_ns = anchor_ns
    if timing.anchor_ns and not after_gap:
        # A plain mean at first: an early error in the cycle would pile up a hundredfold in the anchors.
        timing.smoothed_cycles += 1
        weight = max(SNAP_SMOOTHING, 1 / timing.smoothed_cycles)
        timing.smooth_cycle_ns += weight * (anchor_ns - timing.anchor_ns - timing.smooth_cycle_ns)
        jitter_ns = anchor_ns - timing.snapped_ns - timing.smooth_cycle_ns
        if abs(jitter_ns) < SNAP_NS:
            smooth_ns -= int((1 - SNAP_SMOOTHING) * jitter_ns)
        else:
            timing.smoothed_cycles = 0
    timing.anchor_ns, timing.snapped_ns = anchor_ns, smooth_ns
    return smooth_ns


@inlined
def _count_continuing(
    clock: Clock, timing: Timing, writer: GroupWriter, step_ns: float, stamps: Int64s
) -> int:
    """How many of these anchors' bursts go on with the newest block, and so can be written as one."""
    block, index, reach_ns = writer.block, sample_count(writer.group), _reach_ns(timing, step_ns)
    if writer.gap_cause != NO_GAP or block.first_stamp != EVENLY_SPACED or block.step_ns != step_ns:
        return 0
    count = 0
    while count * clock.elements < len(stamps):
        due_ns = time_in_block(writer.group, block, index + count * timing.elements)
        if abs(stamps[count * clock.elements] - reach_ns - due_ns) > clock.resolution_ns:
            break
        count += 1
    return count


@inner
def _append_bursts(
    decoder: Decoder, clock: Clock, timing: Timing, writer: GroupWriter, stamps: Int64s
) -> None:
    samples, count, step_ns = decoder.samples, timing.elements, _step_ns(clock, timing)
    hole_ns = max((1 + HOLE_SHARE * count) * step_ns, MIN_ARRIVAL_PAUSE_NS * goes_by_arrival(clock))
    may_join = not decoder.snaps_anchors and step_ns + clock.resolution_ns + 1 < hole_ns
    cycle = samples.stamps_address = 0
    while cycle < samples.cycles:
        anchor_ns = stamps[cycle * clock.elements]
        if decoder.snaps_anchors:
            anchor_ns = _snapped(timing, anchor_ns, writer.gap_cause != NO_GAP)
            if timing.smoothed_cycles and not timing.declared_step_ns:
                step_ns = max(min(timing.smooth_cycle_ns, LONGEST_LEAP_NS) / count, 1.0)
        else:
            timing.anchor_ns = 0
        first_ns = max(anchor_ns - _reach_ns(timing, step_ns), clock.timeline.epoch_stream_ns)
        if timing.declared_step_ns and first_ns - writer.last_ns >= hole_ns:
            writer.gap_cause = max(writer.gap_cause, PAUSE)
        bursts = 1
        if may_join and cycle + 1 < samples.cycles:
            bursts = max(
                _count_continuing(clock, timing, writer, step_ns, stamps[cycle * clock.elements :]), 1
            )
        samples.first, samples.count = cycle * count, bursts * count
        samples.first_ns, samples.step_ns = first_ns, step_ns
        samples.tolerance_ns = clock.resolution_ns if writer.gap_cause == NO_GAP else 0
        if first_ns <= writer.last_ns and not continues_block(
            writer, first_ns, step_ns, samples.tolerance_ns
        ):
            # It overlaps the burst before: its end stays where it is, and the rest closes up.
            samples.step_ns = max((first_ns - writer.last_ns + (count - 1) * step_ns) / count, 1.0)
            samples.first_ns, samples.tolerance_ns = writer.last_ns + int(samples.step_ns), 0
        append(writer, samples)
        cycle += bursts


@inner
def append_groups(decoder: Decoder, clock: Clock, stamps: Int64s, cause: int, lost_updates: int) -> None:
    """Write the decoder's `samples` into each group of a clock, after a gap if there is a `cause`."""
    samples = decoder.samples
    for number in range(clock.first_group, clock.end_group):
        timing, writer = items(decoder.timings)[number], items(decoder.writers)[number]
        writer.gap_cause, writer.gap_lost_updates = max(writer.gap_cause, cause), lost_updates
        samples.cycle_samples = clock.elements if timing.rule == STAMPED else timing.elements
        if timing.rule == STAMPED:
            samples.first, samples.count, samples.stamps_address = 0, len(stamps), address_of(stamps)
            append(writer, samples)
        else:
            _append_bursts(decoder, clock, timing, writer, stamps)
        clock.timeline.end_ns = max(clock.timeline.end_ns, writer.last_ns)


@inner
def _write_clock(
    decoder: Decoder, clock: Clock, update: Update, following: Update, counters: Counters
) -> bool:
    """Returns whether it opened an epoch."""
    timeline, timings = clock.timeline, items(decoder.timings)
    cause, reach_ns = RESTART if update.restarted else LOSS if update.lost else NO_GAP, 0
    opens_epoch = clock.reading_kind >= NEW_EPOCH or update.arrival_ns >= timeline.interrupt_ns
    if opens_epoch:
        # The gap of a stall is withdrawn if a backlog follows. No reader sees it until that is known.
        cause = max(cause, RESTART if clock.reading_kind >= NEW_EPOCH else PAUSE)
        if not timeline.started and clock.needs_cycle:
            learn_first_cycle(clock, update, following)
        for number in range(clock.first_group, clock.end_group):
            items(decoder.writers)[number].gap_opens_epoch = True
            reach_ns = max(reach_ns, _reach_ns(timings[number], _step_ns(clock, timings[number])))
    place(clock, update, following, reach_ns, opens_epoch)
    stamps = items(decoder.stamps)[: update.cycles * clock.elements]
    counters.wild_stamps += fill_stamps(clock, update, stamps) + (clock.reading_kind == WILD)
    counters.stamped_by_arrival += clock.reading_kind == BY_ARRIVAL
    append_groups(decoder, clock, stamps, max(cause, PAUSE if timeline.paused else NO_GAP), update.lost)
    note_arrival(timeline, update.arrival_ns)
    return opens_epoch


@inlined
def _deinterleave(target: Bytes, source: Bytes, channels: int, turns: int, run_bytes: int) -> None:
    for channel in range(channels):
        at, from_at = channel * turns * run_bytes, channel * run_bytes
        for turn in range(turns):
            copy_bytes(
                target, at + turn * run_bytes, source, from_at + turn * channels * run_bytes, run_bytes
            )


@inner
def separate_channels(matrix: Interleaving, update: Update, scratch: Bytes) -> None:
    """Rearrange a matrix within its update, so that each channel lies there as any other signal does."""
    channels, turns, run_bytes = matrix.channels, update.cycles * matrix.cycle_turns, matrix.run_bytes
    if turns <= 1:
        return
    data = array_at(update.address, update.size_bytes, np.uint8)[update.cycles * matrix.cycle_offset_bytes :]
    copy_bytes(scratch, 0, data, 0, channels * turns * run_bytes)
    # A constant size compiles to a move.
    if run_bytes == 1:
        _deinterleave(data, scratch, channels, turns, 1)
    elif run_bytes == 2:
        _deinterleave(data, scratch, channels, turns, 2)
    elif run_bytes == 4:
        _deinterleave(data, scratch, channels, turns, 4)
    elif run_bytes == 8:
        _deinterleave(data, scratch, channels, turns, 8)
    else:
        _deinterleave(data, scratch, channels, turns, run_bytes)


@inner
def classify_clocks(decoder: Decoder, update: Update, following: Update, has_waited: bool) -> bool:
    """Whether the update can be written now."""
    for clock in items(decoder.clocks):
        clock.reading_kind = classify_reading(clock, update, following, has_waited)
        if clock.reading_kind == UNSURE:
            return False
    return True


@inner
def write_update(decoder: Decoder, update: Update, following: Update, counters: Counters) -> bool:
    """After `classify_clocks`. Returns whether an epoch was opened."""
    for matrix in items(decoder.matrices):
        separate_channels(matrix, update, items(decoder.matrix_scratch))
    samples = decoder.samples
    samples.data_address, samples.data_bytes, samples.cycles = (
        update.address,
        update.size_bytes,
        update.cycles,
    )
    has_new_epoch, is_restart = False, update.restarted > 0
    for clock in items(decoder.clocks):
        is_restart |= clock.reading_kind == NEW_EPOCH and clock.timeline.started > 0
        has_new_epoch |= _write_clock(decoder, clock, update, following, counters)
    counters.restarts += is_restart
    counters.samples += update.cycles * decoder.cycle_samples
    return has_new_epoch
