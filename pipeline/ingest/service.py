"""An ingest in its hub: it takes its settings from control's state, and reports back."""

from __future__ import annotations

import gc
import logging
import os
import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from pipeline.bus.client import Reporter, Subscriber, request
from pipeline.bus.endpoints import TRIGGER_STATE
from pipeline.errors import HubUnavailableError
from pipeline.ingest.receiver import Receiver
from pipeline.ingest.socket_groups import small_group_sockets
from pipeline.ingest.sockets import producer_ports
from pipeline.ingest.tracker import ClockPolicy
from pipeline.ingest.warmup import load_all_kernels
from pipeline.protocol.messages import GetState, HubState, Source, SourceReport
from pipeline.protocol.source_health import new_notes
from pipeline.protocol.source_settings import OWN_CLOCKS
from pipeline.protocol.triggers import Holds
from pipeline.runtime import pids, segments
from pipeline.runtime.cores import parse_cores, unavailable_note
from pipeline.runtime.instance import Instance
from pipeline.runtime.users import group_id
from pipeline.store.generation_table import NoRoomError
from pipeline.store.reader import StoreReader
from pipeline.store.retention import Retention
from pipeline.store.writer import StoreWriter

log = logging.getLogger(__name__)

REPORT_PERIOD_NS = 500_000_000


def serve(instance: Instance, number: int, stopping: threading.Event) -> None:
    load_all_kernels()
    with ExitStack() as stack:
        subscriber = stack.enter_context(closing(Subscriber(instance, HubState)))
        holds = stack.enter_context(closing(Subscriber(instance, Holds, endpoint=TRIGGER_STATE)))
        reporter = stack.enter_context(closing(Reporter(instance)))
        found = _await_source(instance, number, stopping)
        if found is None:
            return
        # An earlier ingest may have outlived supervisord. The store's lock waits for it to let go,
        # which is well before it has exited.
        threading.Thread(target=pids.stop_all, args=([instance.orphan_record(number)],)).start()
        ingest = stack.enter_context(closing(_Ingest(instance, *found)))
        gc.freeze()
        while not stopping.is_set():
            ingest.receiver.run_round()
            for state in subscriber.receive():
                assert isinstance(state, HubState)
                ingest.adopt(state)
            for wanted in holds.receive():
                assert isinstance(wanted, Holds)
                ingest.hold(wanted)
            report = ingest.report_if_due()
            if report:
                reporter.send(report)


def _await_source(
    instance: Instance, number: int, stopping: threading.Event
) -> tuple[HubState, Source] | None:
    """Control may be restarting, or be about to stop this program."""
    while not stopping.is_set():
        with suppress(HubUnavailableError):
            state = request(instance, GetState(), HubState, timeout_s=0.5)
            for source in state.sources:
                if source.number == number:
                    return state, source
        stopping.wait(0.1)
    return None


def _retention(state: HubState, source: Source) -> Retention:
    limits = state.settings
    return Retention(
        allowance_bytes=source.allowance_bytes,
        window_s=state.window_s,
        array_samples=limits.ring_temporal_samples,
        scalar_samples=limits.ring_scalar_samples,
        signal_bytes=limits.ring_max_bytes,
    )


class _Ingest:
    """A receiver, kept in step with the hub's state and with the trigger's holds."""

    def __init__(self, instance: Instance, state: HubState, source: Source) -> None:
        self._instance, self._source = instance, source
        group = group_id(state.settings.group)
        segment = partial(segments.find_or_make, instance, source.number)
        self._writer = StoreWriter(segment, state.max_budget_bytes, _retention(state, source), group=group)
        self.receiver = Receiver(self._writer, source.settings, state.settings, state.wall_offset_ns)
        if state.max_budget_bytes < state.settings.memory_bytes:
            self.receiver.connection.max_sockets = small_group_sockets(state.settings.socket_buffer_bytes)
        self._pinning = Pinning(source.settings.cores)
        self._version, self._clock_source_number = -1, -1
        self._report, self._reported_ns = SourceReport(number=source.number), 0
        self._holds = self._writer.holds
        """Those that have been tried too, so that one that is empty or fails is tried once."""
        self.adopt(state)

    def adopt(self, state: HubState) -> None:
        source = next((each for each in state.sources if each.number == self._source.number), None)
        if source is None or state.version <= self._version:
            return
        self._version, stream, clock = state.version, self.receiver.stream, source.settings.clock
        self._writer.retention = _retention(state, source)
        self._pinning.share_with(each.settings.cores for each in state.sources)
        stream.memory.reader.share_cores(len(state.sources) / self._pinning.hub_cores)
        self.receiver.connection.avoid_ports(
            [port for each in state.sources for port in producer_ports(each.settings)]
        )
        label = source.settings.label
        stream.set_layouts({entry.signal: entry.layout for entry in state.layouts if entry.source == label})
        stream.timebase.set_correction(state.correction)
        stream.memory.decoder.snaps_anchors = state.monotonic
        clock_source = next((each for each in state.sources if each.settings.label == clock), None)
        if clock in OWN_CLOCKS:
            stream.timebase.set_policy(ClockPolicy(clock))
        elif clock_source and clock_source.number != self._clock_source_number:
            self._clock_source_number = clock_source.number
            store = StoreReader(partial(segments.find, self._instance, clock_source.number))
            stream.timebase.set_policy(ClockPolicy(clock_source=store))

    def hold(self, holds: Holds) -> None:
        wanted = {hold.name: hold for hold in holds.holds if hold.source_number == self._source.number}
        for name in self._holds - wanted.keys():
            self._writer.release(name)
        for hold in (wanted[name] for name in wanted.keys() - self._holds):
            try:
                self._writer.add_hold(
                    hold.name, hold.start_ns, hold.stop_ns, hold.max_bytes, hold.position, hold.signals
                )
            except NoRoomError as error:
                log.warning("%s: a capture lasts only as long as the rings: %s", self._source.id, error)
        self._holds = set(wanted)

    def report_if_due(self) -> SourceReport | None:
        receiver, before = self.receiver, self._report
        is_due = receiver.stream.now_ns - self._reported_ns >= REPORT_PERIOD_NS
        if not is_due and receiver.connection.state == before.state:
            return None
        self._report, self._reported_ns = receiver.report(self._source.number), receiver.stream.now_ns
        self._pinning.apply()
        if self._pinning.note:
            notes = (*self._report.notes, self._pinning.note)
            self._report = self._report.model_copy(update={"notes": notes})
        name = f"{self._source.id} ({self._source.settings.label})"
        if self._report.state != before.state:
            log.info("%s is %s", name, self._report.state)
        for note in new_notes(self._report.notes, before.notes):
            log.warning("%s: %s", name, note)
        return self._report

    def close(self) -> None:
        self.receiver.close()
        self._writer.close()


def helper_cores(own: Sequence[int], hub: Collection[int], receiving: Collection[int]) -> set[int]:
    """Where the threads go that back memory and carry messages: off every receive thread, if they can be."""
    spare = set(own[1:] or hub) - {own[0]}
    return spare.difference(receiving) or spare or {own[0]}


class Pinning:
    """Keeps an ingest's threads on the cores that its source names, if it names any.

    It is made and used on the receive thread.
    """

    def __init__(self, cores: str) -> None:
        self._text, self._own = cores, parse_cores(cores)
        self._hub = os.sched_getaffinity(0)
        self.hub_cores = len(self._hub)
        self._receiving: set[int] = set()
        self.note = unavailable_note(cores)
        """Samples matter more than cores, so an ingest that cannot be pinned runs where the hub does."""

    def share_with(self, every_sources_cores: Iterable[str]) -> None:
        self._receiving = {parse_cores(cores)[0] for cores in every_sources_cores if cores}
        self.apply()

    def apply(self) -> None:
        """Call it regularly, since a new thread starts on its parent's core."""
        if not self._own or self.note:
            return
        helpers, receiver = helper_cores(self._own, self._hub, self._receiving), threading.get_native_id()
        for thread in map(int, os.listdir("/proc/self/task")):  # noqa: PTH208
            try:
                os.sched_setaffinity(thread, self._own[:1] if thread == receiver else helpers)
            except ProcessLookupError:
                continue  # The thread has ended.
            except OSError as error:  # A core has been taken away, or a sandbox forbids the call.
                refusal = f"cannot pin ({error.strerror}); allow the hub sched_setaffinity, or remove Cores"
                self.note = unavailable_note(self._text) or refusal
