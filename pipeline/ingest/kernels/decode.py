"""Write an update's values into the rings, each track by the rule of its time mode."""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.channels import Interleaving, separate_channels
from pipeline.ingest.kernels.clock import Clock, goes_by_arrival, note_arrival
from pipeline.ingest.kernels.counters import Counters
from pipeline.ingest.kernels.judge import BY_ARRIVAL, LONGEST_LEAP_NS, NEW_EPOCH, UNSURE, WILD, judge
from pipeline.ingest.kernels.stamps import (
    LEAST_ARRIVAL_PAUSE_NS,
    cycle_ns_of,
    fill_stamps,
    learn_first_cycle,
    place,
)
from pipeline.ingest.kernels.update import Update
from pipeline.native.jit import inner
from pipeline.native.memory import address_of, items
from pipeline.native.records import Int64s, Record, Span
from pipeline.store.kernels.append import Samples, TrackWriter, append, continues_block
from pipeline.store.kernels.track import LOSS, NO_GAP, PAUSE, RESTART

STAMPED, FIRST_ANCHORED, LAST_ANCHORED = range(3)
"""Each sample has a stamp; or each cycle's burst starts, or ends, at one."""

HOLE_SHARE = 0.75
"""A hole between bursts of this much of a burst is a gap; less is taken for the anchor's jitter."""
SNAP_NS = 5_000_000
SNAP_SMOOTHING = 0.01
"""These two are the reference's, for `setMonotonic`."""


class Timing(Record):
    """How a track's samples get their times."""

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


class Decoder(Record):
    clocks: Span[Clock]
    timings: Span[Timing]
    writers: Span[TrackWriter]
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


@inner
def _append_bursts(
    decoder: Decoder, clock: Clock, timing: Timing, writer: TrackWriter, stamps: Int64s
) -> None:
    samples, count, step_ns = decoder.samples, timing.elements, _step_ns(clock, timing)
    samples.count, samples.stamps_address = count, 0
    hole_ns = max((1 + HOLE_SHARE * count) * step_ns, LEAST_ARRIVAL_PAUSE_NS * goes_by_arrival(clock))
    for cycle in range(samples.cycles):
        anchor_ns = stamps[cycle * clock.elements]
        if decoder.snaps_anchors:
            anchor_ns = _snapped(timing, anchor_ns, writer.gap_cause != NO_GAP)
            if timing.smoothed_cycles and not timing.declared_step_ns:
                step_ns = max(min(timing.smooth_cycle_ns, LONGEST_LEAP_NS) / count, 1.0)
        else:
            timing.anchor_ns = 0
        first_ns = max(anchor_ns - _reach_ns(timing, step_ns), clock.timeline.epoch_line_ns)
        if timing.declared_step_ns and first_ns - writer.last_ns >= hole_ns:
            writer.gap_cause = max(writer.gap_cause, PAUSE)
        samples.first, samples.first_ns, samples.step_ns = cycle * count, first_ns, step_ns
        samples.tolerance_ns = clock.resolution_ns if writer.gap_cause == NO_GAP else 0
        if first_ns <= writer.last_ns and not continues_block(
            writer, first_ns, step_ns, samples.tolerance_ns
        ):
            # It overlaps the burst before: its end stays where it is, and the rest closes up.
            samples.step_ns = max((first_ns - writer.last_ns + (count - 1) * step_ns) / count, 1.0)
            samples.first_ns, samples.tolerance_ns = writer.last_ns + int(samples.step_ns), 0
        append(writer, samples)


@inner
def _write_clock(
    decoder: Decoder, clock: Clock, update: Update, following: Update, counters: Counters
) -> bool:
    """Returns whether it opened an epoch."""
    timeline, samples, timings = clock.timeline, decoder.samples, items(decoder.timings)
    cause, reach_ns = RESTART if update.restarted else LOSS if update.lost else NO_GAP, 0
    opens_epoch = clock.verdict >= NEW_EPOCH or update.arrival_ns >= timeline.interrupt_ns
    if opens_epoch:
        # The gap of a stall is withdrawn if a backlog follows. No reader sees it until that is known.
        cause = max(cause, RESTART if clock.verdict >= NEW_EPOCH else PAUSE)
        if not timeline.started and clock.needs_cycle:
            learn_first_cycle(clock, update, following)
        for number in range(clock.first_track, clock.end_track):
            reach_ns = max(reach_ns, _reach_ns(timings[number], _step_ns(clock, timings[number])))
    place(clock, update, following, reach_ns, opens_epoch)
    stamps = items(decoder.stamps)[: update.cycles * clock.elements]
    counters.wild_stamps += fill_stamps(clock, update, stamps) + (clock.verdict == WILD)
    counters.stamped_by_arrival += clock.verdict == BY_ARRIVAL
    cause = max(cause, PAUSE if timeline.paused else NO_GAP)
    for number in range(clock.first_track, clock.end_track):
        timing, writer = timings[number], items(decoder.writers)[number]
        writer.gap_cause, writer.gap_lost_updates = max(writer.gap_cause, cause), update.lost
        if timing.rule == STAMPED:
            samples.first, samples.count, samples.stamps_address = 0, len(stamps), address_of(stamps)
            append(writer, samples)
        else:
            _append_bursts(decoder, clock, timing, writer, stamps)
        timeline.end_ns = max(timeline.end_ns, writer.last_ns)
    note_arrival(timeline, update.arrival_ns)
    return opens_epoch


@inner
def judge_clocks(decoder: Decoder, update: Update, following: Update, has_waited: bool) -> bool:
    """Whether the update can be written now."""
    for clock in items(decoder.clocks):
        clock.verdict = judge(clock, update, following, has_waited)
        if clock.verdict == UNSURE:
            return False
    return True


@inner
def write_update(decoder: Decoder, update: Update, following: Update, counters: Counters) -> bool:
    """After `judge_clocks`. Returns whether an epoch was opened."""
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
        is_restart |= clock.verdict == NEW_EPOCH and clock.timeline.started > 0
        has_new_epoch |= _write_clock(decoder, clock, update, following, counters)
    counters.restarts += is_restart
    counters.samples += update.cycles * decoder.cycle_samples
    return has_new_epoch
