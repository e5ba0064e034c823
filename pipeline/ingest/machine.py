"""The pump's records, and the memory that they point into."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.ingest.inbox import InboxOwner
from pipeline.ingest.kernels.batch import BATCH_BYTES, BATCH_UPDATES
from pipeline.ingest.kernels.channels import Interleaving
from pipeline.ingest.kernels.clock import HRT, Clock
from pipeline.ingest.kernels.counters import Counters
from pipeline.ingest.kernels.decode import STAMPED, Timing
from pipeline.ingest.kernels.pump import Pump
from pipeline.ingest.kernels.sequence import PAST_UPDATES, Past
from pipeline.ingest.kernels.slots import LOG_MARGIN_BYTES, NO_SLOT, SLOT_COUNT, Slot
from pipeline.ingest.kernels.update import HRT_BYTES
from pipeline.ingest.plan import Plan
from pipeline.ingest.raw_format import COUNTER_BYTES, Stock
from pipeline.native.records import Int64s, Spans, address, new, zeros
from pipeline.protocol.settings import HubSettings
from pipeline.store.rings import Rings

MAX_TICKS_PER_S = 2**40
"""A CONFIG that claims more has something else in that field."""
NO_MISFIT = -1


class Machine:
    """The large buffers take memory only as far as they are used."""

    def __init__(self, limits: HubSettings, counters: Int64s, wall_offset_ns: int) -> None:
        self.pump = pump = new(Pump)
        self.pump_address = address(pump)
        self.inbox, self.sequence, self.decoder = pump.inbox, pump.sequence, pump.decoder
        self.counters: Counters = counters[: Counters.dtype.itemsize // 8].view(Counters.dtype)[0]
        self.inbox_owner = InboxOwner(self.inbox, wall_offset_ns)
        self.clocks = zeros(Clock, 0)
        self._attach = Spans().attach
        sequence, slots = self.sequence, self.sequence.slots
        self._attach(slots, "slots", zeros(Slot, SLOT_COUNT))
        self._attach(slots, "first_alike", np.full(SLOT_COUNT, NO_SLOT, np.int64))
        self._attach(slots, "log", np.zeros(limits.max_unfinished_bytes + LOG_MARGIN_BYTES, np.uint8))
        self.past = self._attach(sequence, "past", zeros(Past, PAST_UPDATES))
        self._attach(sequence, "assembly", np.zeros(limits.max_update_bytes, np.uint8))
        self._attach(pump, "waiting_room", np.zeros(limits.max_update_bytes, np.uint8))
        self._attach(pump.batch, "addresses", np.zeros(BATCH_UPDATES, np.int64))
        # A stamp has at least a byte of its update.
        self._attach(pump.batch, "stamps", np.zeros(BATCH_BYTES, np.int64))
        sequence.counters_address, sequence.unsorted = counters.ctypes.data, NO_SLOT
        sequence.lengths.max_bytes = limits.max_update_bytes

    def expect_bare(self, stock: Stock) -> None:
        """Take every datagram for one of this sender's."""
        bare = self.pump.bare
        bare.size_bytes, bare.writers, bare.misfit_bytes = stock.size_bytes, stock.writers, NO_MISFIT
        bare.room_bytes = HRT_BYTES + -(-stock.size_bytes // 8) * 8
        self._attach(bare, "rooms", np.zeros(2 * bare.room_bytes, np.uint8))
        bare.key_writer, bare.max_writers = stock.key_writer, stock.max_writers
        self._attach(bare, "is_early", stock.early_bytes)
        if counter := stock.counter:
            bare.counter_offset_bytes = stock.offsets_bytes[counter]
            bare.counter_bytes = min(counter.size_bytes, COUNTER_BYTES)

    def load(self, plan: Plan, rings: Rings) -> None:
        """Decode by this plan from now on. Its clocks start with no past."""
        decoder, lengths = self.decoder, self.sequence.lengths
        self.clocks = self._attach(decoder, "clocks", _clocks(plan))
        if self.pump.bare.size_bytes and plan.clocks[0].type_index != HRT:
            self.pump.bare.has_time, self.pump.bare.time = True, self.clocks[0]
        timings = zeros(Timing, len(plan.rules))
        for timing, rule in zip(timings, plan.rules, strict=True):
            timing.rule, timing.elements, timing.declared_step_ns = rule.kind, rule.elements, rule.step_ns
        self._attach(decoder, "timings", timings)
        self._attach(decoder, "writers", rings.writers)
        most_cycles = lengths.max_bytes // max(plan.cycle_bytes, 1) if plan.accumulates else 1
        most_stamps = most_cycles * max((clock.elements for clock in plan.clocks), default=0)
        self._attach(decoder, "stamps", np.zeros(most_stamps, np.int64))
        self._attach(decoder, "matrices", np.array(list(plan.matrices), Interleaving.dtype))
        self._attach(decoder, "matrix_scratch", np.zeros(lengths.max_bytes if plan.matrices else 0, np.uint8))
        decoder.cycle_samples = sum(signal.elements for signal in plan.config.signals)
        self._attach(self.pump, "series", rings.records)
        self.pump.commits = rings.generation.commits
        lengths.head_bytes, lengths.cycle_bytes = plan.head_bytes, plan.cycle_bytes
        lengths.wide_cycle_bytes = plan.wide_cycle_bytes

    def unload(self) -> None:
        """Decode nothing until the next `load`."""
        # What comes meanwhile is counted as `before_config`, and not as lost when the line is taken up again.
        self.sequence.lengths.head_bytes = self.sequence.started = self.sequence.lost = 0
        self.counters.before_config += self.sequence.update.is_present + self.pump.waiting.is_present
        self.sequence.update.is_present = self.pump.waiting.is_present = False


def _clocks(plan: Plan) -> NDArray[Any]:
    clocks = zeros(Clock, len(plan.clocks))
    for clock, planned in zip(clocks, plan.clocks, strict=True):
        for field in vars(planned).keys() & set(Clock.dtype.names or ()):
            clock[field] = getattr(planned, field)
        tracks = [number for number, rule in enumerate(plan.rules) if rule.clock == planned.number]
        clock.first_track, clock.end_track = tracks[0], tracks[-1] + 1
        rules = plan.rules[clock.first_track : clock.end_track]
        clock.needs_cycle = not planned.declared_cycle_ns and (
            (plan.accumulates and planned.type_index == HRT)
            or any(rule.kind != STAMPED and not rule.step_ns and rule.elements > 1 for rule in rules)
        )
        if planned.type_index == HRT and plan.config.hrt_frequency_hz <= MAX_TICKS_PER_S:
            clock.timeline.ticks_per_s = plan.config.hrt_frequency_hz
    return clocks
