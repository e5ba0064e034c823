"""An ingest in its hub: it takes its settings from control's state, and reports back."""

from __future__ import annotations

import gc
import logging
import re
import threading
from contextlib import ExitStack, closing
from functools import partial

from pipeline.bus.client import Reporter, Subscriber, request
from pipeline.bus.endpoints import TRIGGER_STATE
from pipeline.errors import HubUnavailableError
from pipeline.ingest.pinning import Pinning
from pipeline.ingest.receiver import Receiver
from pipeline.ingest.socket_groups import small_group_sockets
from pipeline.ingest.sockets import producer_ports
from pipeline.ingest.tracker import Policy
from pipeline.ingest.warmup import load_all_kernels
from pipeline.protocol.messages import GetState, HubState, Source, SourceReport
from pipeline.protocol.triggers import Holds
from pipeline.runtime import pids, segments
from pipeline.runtime.instance import Instance
from pipeline.runtime.users import group_id
from pipeline.store.reader import StoreReader
from pipeline.store.retention import Retention
from pipeline.store.shelf import NoRoomError
from pipeline.store.writer import StoreWriter

REPORT_PERIOD_NS = 500_000_000

_log = logging.getLogger(__name__)


def serve(instance: Instance, number: int, stopping: threading.Event) -> None:
    load_all_kernels()
    with ExitStack() as stack:
        subscriber = stack.enter_context(closing(Subscriber(instance, HubState)))
        holds = stack.enter_context(closing(Subscriber(instance, Holds, endpoint=TRIGGER_STATE)))
        reporter = stack.enter_context(closing(Reporter(instance)))
        if (found := _await_source(instance, number, stopping)) is None:
            return
        # The store's lock waits for that one to let go, which is well before it has exited.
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
            if report := ingest.report_if_due():
                reporter.send(report)


def _await_source(
    instance: Instance, number: int, stopping: threading.Event
) -> tuple[HubState, Source] | None:
    """Control may be restarting, or be about to stop this program."""
    while not stopping.is_set():
        try:
            state = request(instance, GetState(), HubState, timeout_s=0.5)
        except HubUnavailableError:
            state = None
        if state and (source := next((each for each in state.sources if each.number == number), None)):
            return state, source
        stopping.wait(0.1)
    return None


def _wishes(state: HubState, source: Source) -> Retention:
    limits = state.settings
    return Retention(
        allowance_bytes=source.allowance_bytes,
        window_s=state.window_s,
        array_samples=limits.ring_temporal_samples,
        scalar_samples=limits.ring_scalar_samples,
        signal_bytes=limits.ring_max_bytes,
    )


class _Ingest:
    def __init__(self, instance: Instance, state: HubState, source: Source) -> None:
        self._instance, self._source = instance, source
        group = group_id(state.settings.group)
        segment = partial(segments.find_or_make, instance, source.number)
        self._writer = StoreWriter(segment, state.max_budget_bytes, _wishes(state, source), group=group)
        self.receiver = Receiver(self._writer, source.settings, state.settings, state.wall_offset_ns)
        if state.max_budget_bytes < state.settings.memory_bytes:
            self.receiver.connection.max_sockets = small_group_sockets(state.settings.socket_buffer_bytes)
        self._pinning = Pinning(source.settings.cores)
        self._version, self._leader_number = -1, -1
        self._report, self._reported_ns = SourceReport(number=source.number), 0
        self._holds = self._writer.holds
        """Those that have been tried too, so that one that is empty or fails is tried once."""
        self.adopt(state)

    def adopt(self, state: HubState) -> None:
        source = next((each for each in state.sources if each.number == self._source.number), None)
        if source is None or state.version <= self._version:
            return
        self._version, stream, clock = state.version, self.receiver.stream, source.settings.clock
        self._writer.retention = _wishes(state, source)
        self._pinning.share_with(each.settings.cores for each in state.sources)
        stream.machine.inbox_owner.share_cores(len(state.sources) / self._pinning.hub_cores)
        self.receiver.connection.avoid_ports(
            [port for each in state.sources for port in producer_ports(each.settings)]
        )
        label = source.settings.label
        stream.set_layouts({entry.signal: entry.layout for entry in state.layouts if entry.source == label})
        stream.timebase.set_correction(state.correction)
        stream.machine.decoder.snaps_anchors = state.monotonic
        leader = next((each for each in state.sources if each.settings.label == clock), None)
        if clock in ("track", "fixed", "utc"):
            stream.timebase.set_policy(Policy(clock))
        elif leader and leader.number != self._leader_number:
            self._leader_number = leader.number
            store = StoreReader(partial(segments.find, self._instance, leader.number))
            stream.timebase.set_policy(Policy(leader=store))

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
                _log.warning("%s: a capture lasts only as long as the rings: %s", self._source.id, error)
        self._holds = set(wanted)

    def report_if_due(self) -> SourceReport | None:
        receiver, before = self.receiver, self._report
        if (
            receiver.stream.now_ns - self._reported_ns < REPORT_PERIOD_NS
            and receiver.link.state == before.state
        ):
            return None
        self._report, self._reported_ns = receiver.report(self._source.number), receiver.stream.now_ns
        self._pinning.apply()
        if note := self._pinning.note:
            self._report = self._report.model_copy(update={"notes": (*self._report.notes, note)})
        name = f"{self._source.id} ({self._source.settings.label})"
        if self._report.state != before.state:
            _log.info("%s is %s", name, self._report.state)
        # A note whose figures move is logged once.
        known = {_without_figures(note) for note in before.notes}
        for note in self._report.notes:
            if _without_figures(note) not in known:
                _log.warning("%s: %s", name, note)
        return self._report

    def close(self) -> None:
        self.receiver.close()
        self._writer.close()


def _without_figures(note: str) -> str:
    return re.sub("[0-9.]+", "", note)
