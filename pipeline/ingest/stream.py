"""One source's datagrams on their way into its rings: the pump, and all that it stops for.

It opens no socket and reads no clock of its own. Its time is that up to which the inbox has been drained.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.ingest.kernels.pump import CONTROL_PACKET, DRAINED, EPOCH_OPENED, WIDE_FLOATS, run_pump
from pipeline.ingest.kernels.sequence import RELEASED
from pipeline.ingest.plan import Plan, plan_config
from pipeline.ingest.pump_memory import PumpMemory
from pipeline.ingest.raw_format import FIRST_COUNTER, RawFormat
from pipeline.ingest.timebase import TimeBase
from pipeline.native.records import address
from pipeline.protocol.settings import ArrayLayout, HubSettings
from pipeline.store.generation_table import NoRoomError, Rings
from pipeline.store.writer import StoreWriter
from pipeline.text import mebibytes
from pipeline.wire.udps import (
    HEADER,
    Config,
    ConfigError,
    ConfigParts,
    CutConfigError,
    PacketType,
    decode_config,
    encode_config,
)

RETRY_ROOM_NS = 1_000_000_000
REFILL_PERIOD_NS = 50_000_000
"""Between two looks for the memory that is on order, while the rings have none to grow into."""
FLUSH_LEAP_NS = 3600 * 10**9
"""Longer than anything is waited for."""


class Stream:
    """Runs the pump, and does what it stops for: a CONFIG, a new epoch, or more memory.

    It opens a generation of the rings for each CONFIG. The datagrams are UDPS, unless `raw` gives a layout.
    """

    def __init__(
        self,
        writer: StoreWriter,
        limits: HubSettings,
        wall_offset_ns: int,
        *,
        full_first: bool = False,
        raw: RawFormat | None = None,
    ) -> None:
        self.writer, self._limits = writer, limits
        time_unit_ns = raw.time_unit_ns if raw else 0
        self._plan_config = partial(plan_config, full_first=full_first, time_unit_ns=time_unit_ns)
        self.memory = PumpMemory(limits, writer.segment.counters, wall_offset_ns)
        self.memory.pump.pool_address = address(writer.supply.pool)
        self.counters = self.memory.counters
        self.timebase = TimeBase(
            self.counters, self.memory.sequence, has_hrt=raw is None, timer=raw.timer if raw else None
        )
        self._raw = raw
        self.plan: Plan | None = None
        self.config_ns = self.disconnect_ns = 0
        """When a CONFIG, usable or not, and a DISCONNECT last came."""
        self._payload, self._nine_is_float64 = b"", False
        self._layouts: Mapping[str, ArrayLayout] = {}
        self._layouts_lack_bytes = 0
        """The allowance that they need, while they are ignored for want of it."""
        self._parts = ConfigParts(limits.max_signals)
        self._refusal, self._updates_at_refusal = "", 0
        self._lack_of_room, self._retry_ns = "", 0
        sequence = self.memory.sequence
        sequence.counter_mask = 2**32 - 1
        if raw:
            self.memory.expect_raw(raw)
            sequence.origin, sequence.knows_origin = FIRST_COUNTER, True
            sequence.counter_mask = 256 ** int(self.memory.pump.raw.counter_bytes) - 1

    @property
    def now_ns(self) -> int:
        return int(self.memory.inbox.drained_ns)

    @property
    def last_arrival_ns(self) -> int:
        return int(self.memory.inbox.last_arrival_ns)

    @property
    def notes(self) -> list[str]:
        refusal = self._refusal if self.counters.updates == self._updates_at_refusal else ""
        readings = [*self.plan.notes, *self.timebase.notes] if self.plan and self.writer.live else []
        readings += self._raw.notes if self._raw else []
        if self.plan and self._layouts_lack_bytes:
            readings.append(
                f"the layouts are ignored, since they need at least {mebibytes(self._layouts_lack_bytes)}"
                " of rings; raise --memory"
            )
        return [note for note in (refusal, self._lack_of_room, *self.writer.notes, *readings) if note]

    def recent_updates(self) -> NDArray[Any]:
        """The PastUpdate of each that was released since the last restart, oldest first."""
        past, sequence = self.memory.past, self.memory.sequence
        first = max(sequence.first_counter, sequence.expected - len(past))
        counters = np.arange(first, sequence.expected)
        places = counters % len(past)
        places = places[(past["outcome"][places] == RELEASED) & (past["counter"][places] == counters)]
        # As plain words: numpy copies records field by field.
        rows = past.view(np.int64).reshape(len(past), -1)
        return np.asarray(rows[places].view(past.dtype).reshape(-1))

    def run(self, until_ns: int) -> None:
        """Process the inbox, and go on receiving until that time, or an earlier one at which work is due."""
        while True:
            due_ns = min(until_ns, self.timebase.due_ns)
            refill_ns = self.now_ns + REFILL_PERIOD_NS if self.writer.awaits_memory else due_ns
            outcome = self._pump(min(due_ns, refill_ns))
            if outcome == CONTROL_PACKET:
                self.take_control_packet(self.memory.reader.last_datagram())
            elif outcome == DRAINED and due_ns <= refill_ns:
                break
            elif outcome == DRAINED and not self.memory.reader.is_behind():
                self._maintain()
        now_ns = self.now_ns
        if now_ns >= self.timebase.due_ns:
            self.timebase.tick(now_ns, self.recent_updates)
            self._commit()
        if self._lack_of_room and now_ns >= self._retry_ns:
            self._open_generation()
        self._maintain()

    def take_control_packet(self, datagram: bytes) -> None:
        """A CONFIG fragment or a DISCONNECT, with a header that has been checked."""
        if HEADER.unpack_from(datagram)[1] == PacketType.DISCONNECT:
            # Later than all that came before it, even in the same batch.
            self.disconnect_ns = max(self.now_ns, self.last_arrival_ns) + 1
            return
        try:
            payload = self._parts.add(datagram, self.now_ns)
            if payload is not None:
                self.config_ns, self._refusal = self.now_ns, ""
                self.memory.sequence.config_ns = self.now_ns
                self.memory.inbox.keepalive.answered_ns = self.last_arrival_ns
                if self.plan is None or payload != self._payload:
                    self._change_config(payload)
        except ConfigError as error:
            self.counters.bad_config += 1
            if not isinstance(error, CutConfigError):
                self._drop_config()
            self.config_ns, self._refusal = self.now_ns, str(error)
            self._updates_at_refusal = self.counters.updates

    def take_raw_config(self) -> None:
        """A raw UDP source sends no CONFIG, so one is made. Call this once the stream has its time."""
        if self._raw is None:
            return
        try:
            self._change_config(encode_config(self._raw.config))
        except ConfigError as error:
            self._refusal, self._updates_at_refusal = str(error), self.counters.updates

    def set_layouts(self, layouts: Mapping[str, ArrayLayout]) -> None:
        """By signal name. Call it after any change of the writer's allowance too."""
        has_got_room = 0 < self._layouts_lack_bytes <= self.writer.retention.allowance_bytes
        if layouts == self._layouts and not has_got_room:
            return
        self._layouts = layouts
        if self.plan is None:
            return
        earlier, self.plan = self.writer.live, self._planned(self.plan.config)
        if earlier and earlier.generation.catalog.groups != self.plan.groups:
            # No flush: the CONFIG is the same, so what is unfinished or out of turn can go on waiting.
            self.timebase.settle()
            self._open_generation()
            if self.writer.live:
                _carry_ends(earlier, self.writer.live)

    def flush(self) -> None:
        """Write all that is being held back, and give it its wall time."""
        if not self.writer.live:
            return
        pump = self.memory.pump
        for leaps in (1, 2):  # An out-of-sequence streak ends in the first, and goes out in the second.
            pump.flushing_ns = self.now_ns + leaps * FLUSH_LEAP_NS
            while self._pump(0) != DRAINED:
                pass
        pump.flushing_ns = self.memory.sequence.next_check_ns = 0
        if self.writer.live:
            self.timebase.settle()
            self._commit()

    def _pump(self, until_ns: int) -> int:
        outcome = run_pump(self.memory.pump_address, until_ns)
        if outcome == EPOCH_OPENED:
            self.timebase.open_epochs(self._updates_in_run())
        elif outcome == WIDE_FLOATS and self.plan:
            self._nine_is_float64 = True
            self.plan = self._planned(self.plan.config)
            self._open_generation()
        elif outcome not in (DRAINED, CONTROL_PACKET):
            self._maintain()
        return outcome

    def _updates_in_run(self) -> int:
        """How far the counter of the update that was written last is from where a run begins."""
        sequence = self.memory.sequence
        following = sequence.update  # It is present if that update had to wait for it.
        if following.is_present and following.restarted:
            return 0
        counter = sequence.expected - 1 - (1 + following.lost if following.is_present else 0)
        return int((counter & sequence.counter_mask) - sequence.origin)

    def _maintain(self) -> None:
        self.writer.maintain(self.now_ns / 1e9)
        self.memory.pump.low_water_chunks = self.writer.low_water_chunks

    def _commit(self) -> None:
        if self.writer.live:
            self.writer.live.commit()

    def _change_config(self, payload: bytes) -> None:
        plan = self._plan_config(decode_config(payload, max_signals=self._limits.max_signals))
        max_bytes = min(self._limits.max_update_bytes, self._limits.max_unfinished_bytes)
        size_bytes = plan.head_bytes + plan.cycle_bytes
        if size_bytes > max_bytes:
            limit = "MaxUpdateMB" if max_bytes == self._limits.max_update_bytes else "MaxUnfinishedMB"
            raise ConfigError(
                f"an update would have {size_bytes} bytes, over the limit of {max_bytes} ({limit})"
            )
        self.flush()
        self.counters.config_changes += self.plan is not None
        self._payload, self._nine_is_float64, self._layouts_lack_bytes = payload, False, 0
        self.plan = self._planned(plan.config) if self._layouts else plan
        # Like a pause, a new CONFIG makes it likely that counters seen before are a restart.
        self.memory.sequence.in_sequence_ns = 0
        self._open_generation()

    def _planned(self, config: Config) -> Plan:
        """With the layouts, unless there would then be no room for any signal."""
        make = partial(self._plan_config, config, nine_is_float64=self._nine_is_float64)
        plan = make(layouts=self._layouts, max_signals=self._limits.max_signals)
        floor_bytes = self.writer.floor_bytes(plan.groups, self._payload) if plan.matrices else 0
        self._layouts_lack_bytes = floor_bytes if floor_bytes > self.writer.retention.allowance_bytes else 0
        return make() if self._layouts_lack_bytes else plan

    def _drop_config(self) -> None:
        """The producer has moved on, and its DATA might still fit the old CONFIG by chance."""
        self.flush()
        self.writer.freeze()
        self._unload()
        self.plan, self._lack_of_room = None, ""

    def _unload(self) -> None:
        self.memory.unload()
        self.timebase.clear()

    def _open_generation(self) -> None:
        assert self.plan is not None
        try:
            rings = self.writer.open_generation(self.plan.groups, self._payload)
        except NoRoomError as error:
            self._unload()
            self._lack_of_room, self._retry_ns = str(error), self.now_ns + RETRY_ROOM_NS
            return
        self._lack_of_room = ""
        self.memory.load(self.plan, rings)
        self.timebase.move_to(self.plan, self.memory.clocks, rings)
        self._commit()
        self._maintain()


def _carry_ends(earlier: Rings, later: Rings) -> None:
    """Let each group begin after its signals' last samples, which a burst that overlapped them would hide."""
    places = earlier.generation.catalog.places
    for writer, group in zip(later.writers, later.generation.catalog.groups, strict=True):
        groups_before = [places[signal.name][0] for signal in group.signals if signal.name in places]
        writer.last_ns = writer.idle_ns = earlier.writers["last_ns"][groups_before].max(initial=0)
