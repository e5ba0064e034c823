"""The state of putting updates in counter order, and what it remembers of those that have gone by."""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.counters import Counters
from pipeline.ingest.kernels.slots import HELD, PARTIAL, STRAY, Slot, Slots, free, slot_at
from pipeline.ingest.kernels.update import Lengths, Update
from pipeline.native.jit import inner
from pipeline.native.memory import items, record_at
from pipeline.native.records import Record, Span

REORDER_NS = 40_000_000
"""How long a missing update is waited for. With the time between checks it stays under 50 ms."""
MOMENT_NS = 2 * REORDER_NS
"""A true repeat comes within this time of its original."""
PAST_UPDATES = 4096
UNSEEN, RELEASED, MISSED = range(3)


class Past(Record):
    fate: int
    counter: int
    hrt: int
    arrival_ns: int
    size_bytes: int
    fragments: int


class Run(Record):
    """The strays that have come since the last update that was in line."""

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
    """Whether it began with a copy that came later after its original than the whole line had lasted."""
    shot_ns: int
    """When a copy of the line's first update came, too long after it to be a repeat. 0 if none has."""


class Sequence(Record):
    slots: Slots
    lengths: Lengths
    counters_address: int
    past: Span[Past]
    assembly: Span[np.uint8]
    update: Update
    """The one released last. Its values last until the sequence is next called."""
    started: int
    expected: int
    """The next counter in line. It does not wrap."""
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
    in_line_ns: int
    """When an update last came that was in line."""
    in_line_counter: int
    in_line_gap_ns: int
    """From the one before."""
    period_ns: int
    run: Run
    adopting: int
    """Whether the run is to become the line, once what is held has gone out."""
    next_check_ns: int


@inner
def counters_of(sequence: Sequence) -> Counters:
    return record_at(sequence.counters_address, Counters)


@inner
def distance(counter: int, origin: int) -> int:
    """How far ahead a counter is, the short way round."""
    return ((counter - origin + 2**31) & 0xFFFFFFFF) - 2**31


@inner
def past_of(sequence: Sequence, counter: int) -> Past:
    past: Past = items(sequence.past)[counter & (PAST_UPDATES - 1)]
    return past


@inner
def fate_of(sequence: Sequence, counter: int) -> int:
    past = past_of(sequence, counter)
    return past.fate if distance(past.counter, counter) == 0 else UNSEEN


@inner
def is_repeat(sequence: Sequence, slot: Slot) -> bool:
    return fate_of(sequence, slot.counter) == RELEASED and past_of(sequence, slot.counter).hrt == slot.hrt


@inner
def _is_echo(sequence: Sequence, slot: Slot) -> bool:
    """Whether a whole update had its counter moments before. A later one may be the next shot's."""
    age_ns: int = slot.opened_ns - past_of(sequence, slot.counter).arrival_ns
    return fate_of(sequence, slot.counter) == RELEASED and age_ns < MOMENT_NS


@inner
def discard(sequence: Sequence, number: int) -> None:
    """Give up an update, and count it by what it most likely was."""
    slot, counters = slot_at(sequence.slots, number), counters_of(sequence)
    if slot.size_bytes > sequence.lengths.max_bytes:
        counters.oversized_updates += 1
    elif slot.state == PARTIAL and _is_echo(sequence, slot):
        counters.repeated_fragments += slot.received
    elif slot.state == PARTIAL:
        counters.incomplete_updates += 1
    elif slot.state == STRAY and not sequence.started:
        counters.before_config += 1
    elif is_repeat(sequence, slot):
        counters.repeated_updates += 1
    else:
        counters.late_updates += 1
    sequence.held -= slot.state == HELD
    free(sequence.slots, number)
