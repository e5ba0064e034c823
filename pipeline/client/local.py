"""A hub on this machine: its state comes from the bus, and its samples straight from the rings."""

from __future__ import annotations

import math
import os
import threading
import time
import uuid
import weakref
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from pipeline.bus.client import Reply, Subscriber, request, wait_for_any
from pipeline.bus.endpoints import RECORDER_COMMANDS, TRIGGER_COMMANDS, TRIGGER_STATE
from pipeline.client.arguments import HeldRange, checked_hold, checked_window_s
from pipeline.client.descriptions import archived_infos, check_layout, signal_infos, source_info
from pipeline.client.hub import SHORT_SAMPLES, Hub, Plant
from pipeline.client.keys import SignalKey, resolve_known
from pipeline.client.queries import DirectHub
from pipeline.client.trigger import CaptureNews
from pipeline.errors import HubUnavailableError, PipelineError, UnknownSignalError
from pipeline.protocol import messages
from pipeline.protocol.messages import HubState, Reports, Unsaved
from pipeline.protocol.queries import SignalInfo, SourceInfo
from pipeline.protocol.recorder import MAX_DAMAGED_FILES, RecorderCommand, RecorderState, ReportDamage
from pipeline.protocol.results import Block, Trace
from pipeline.protocol.schema import Command, Message
from pipeline.protocol.session import GetUnsaved, SetSignalLayout
from pipeline.protocol.settings import Calibration, SignalLayout
from pipeline.protocol.source_health import CONTROL_SILENCE_S
from pipeline.protocol.triggers import (
    HOLD_LEASE_S,
    GetTriggers,
    HoldNotes,
    TriggerAction,
    TriggerStates,
    WantedRange,
    WantHolds,
)
from pipeline.runtime import segments
from pipeline.runtime.files import absolute
from pipeline.runtime.instance import Instance
from pipeline.runtime.validation import explain
from pipeline.store.query.feed import Feed
from pipeline.store.query.follower import BlockReader
from pipeline.store.query.signal_reader import SignalReader, traces_like
from pipeline.store.query.span_finder import SharedSpans
from pipeline.store.reader import StoreReader
from pipeline.wire.udps import Config

if TYPE_CHECKING:
    from pipeline.archive.source_reader import SourceReader

BLOCK_POLL_S = 0.002
LISTEN_S = 0.1
"""How long `close` may have to wait for the listening thread."""
WINDOW_RENEWAL_S = messages.WINDOW_LEASE_S / 3
HOLD_RENEWAL_S = HOLD_LEASE_S / 3
REPORT_TIMEOUT_S = 0.25
RECORDER_TIMEOUT_S = 30.0
"""Its first recording loads the store, and a busy disk can take seconds over a manifest."""
MEMORY_HOLD_TIMEOUT_S, HISTORY_HOLD_TIMEOUT_S = 2.0, 1.0
"""A hold is asked for again soon, and a viewer's other queries may be waiting behind it."""
MAX_NAMED_SIGNALS = 256
"""Of one source in a hold request. With more, all of it is asked for, which keeps the request small."""

EXPIRED = "some of the range had already left the rings and the history, and has only summaries"
NO_RECORDER = "the recorder is not answering, so the history may not keep the range; see `streamhub status`"


class LocalHub(DirectHub):
    """A connection to a hub in a run directory. The hub's own processes use one too.

    A thread follows what control and the trigger process publish, and renews this connection's window and
    holds. Queries go on working while control is away, since they need only the rings.
    """

    def __init__(self, run_dir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self.instance = Instance(run_dir)
        if not os.path.exists(self.instance.socket_path("control")):  # noqa: PTH110
            raise HubUnavailableError(
                f"no hub at {self.instance.run_dir}; start one with `streamhub up`, or name its run directory"
            )
        self.state: HubState = request(self.instance, messages.GetState(), HubState)
        """The newest that control has published. Replaced, never changed, and only by a later version."""
        self.reports: Reports = request(self.instance, messages.GetReports(), Reports)
        self._unsaved = Unsaved()
        self._reported_s = time.monotonic()
        self._lock = threading.Lock()
        self._stores: dict[int, StoreReader] = {}
        self._disks: weakref.WeakKeyDictionary[StoreReader, SourceReader] = weakref.WeakKeyDictionary()
        self._lease = messages.WantWindow(holder=uuid.uuid4().hex, seconds=0)
        self._held: tuple[HeldRange, ...] = ()
        self._holding = threading.Lock()
        self._closing = threading.Event()
        self._gateway: Hub | None = None
        self._listener = threading.Thread(target=self._listen, name="hub-state", daemon=True)
        self._listener.start()

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._capture_news.end("the connection has been closed")
        self._listener.join()
        if self._lease.seconds:
            self._send_lease(self._lease.model_copy(update={"seconds": 0}))
        with suppress(HubUnavailableError):  # It lapses by itself.
            self.hold((), ())
        self._stores.clear()
        self._close_gateway()

    @property
    def reports_age_s(self) -> float:
        """How long ago control was last heard."""
        return time.monotonic() - self._reported_s

    @property
    def is_answering(self) -> bool:
        return self.reports_age_s < CONTROL_SILENCE_S

    # Commands

    def _ask(self, command: Command[Any]) -> Any:
        match command:
            case messages.ControlCommand():
                return self._ask_control(command.for_bus(), command.reply_type())
            case GetTriggers() | TriggerAction():
                states = request(self.instance, command.for_bus(), TriggerStates, endpoint=TRIGGER_COMMANDS)
                self._capture_news.post(states)
                return states
            case RecorderCommand():
                return _ask_recorder(self.instance, command.for_bus(), RecorderState, RECORDER_TIMEOUT_S)
            case SetSignalLayout():
                return self._ask_control(messages.SetLayout(entry=self._layout_entry(command)), messages.Done)
            case GetUnsaved():
                return self._unsaved
        return super()._ask(command)

    def _ask_control(self, command: Message, reply_type: type[Message]) -> Message:
        """`state` shows the effects once this returns."""
        reply = request(self.instance, command, reply_type)
        self.refresh()
        return reply

    def _layout_entry(self, command: SetSignalLayout) -> SignalLayout:
        label = self._labels().get(command.source_id)
        if label is None:
            raise PipelineError(f"there is no source {command.source_id[:80]!r}")
        check_layout(self.signals(), command.source_id, command.signal, command.layout)
        try:
            return SignalLayout(source=label, signal=command.signal, layout=command.layout)
        except ValidationError as error:
            raise PipelineError(f"bad layout {explain(error)}") from None

    def _open_archive(self, name: str, path: str) -> Hub:
        # Not before, so that a script that opens none never loads pyarrow.
        from pipeline.client.archived import ArchiveHub

        return ArchiveHub(path)

    def _recording_path(self, path: str | os.PathLike[str]) -> str:
        if not os.fspath(path):
            raise PipelineError("a recording needs a path")
        return str(absolute(os.fspath(path)))

    def plants(self) -> list[Plant]:
        """Through the gateway, since MARTe2's service takes only one connection, which its clients share."""
        if not self.state.settings.debug_services:
            return []
        # Not before, so that a hub's own processes never load a WebSocket client.
        from pipeline.client.remote.connection import own_gateway
        from pipeline.client.remote.hub import RemoteHub

        gateway = self._gateway = self._gateway or RemoteHub(own_gateway(self.state.settings))
        try:
            return gateway.plants()
        except PipelineError:  # The next hub may have another port.
            self._close_gateway()
            raise
        finally:
            if self._closing.is_set():
                self._close_gateway()

    def _close_gateway(self) -> None:
        gateway, self._gateway = self._gateway, None
        if gateway:
            gateway.close()

    # Sources and signals

    def sources(self) -> list[SourceInfo]:
        reports, age_s = self.reports.sources, self.reports_age_s
        return [
            source_info(source, reports.get(source.id) or messages.SourceReport(number=source.number), age_s)
            for source in self.state.sources
        ]

    def signals(self) -> list[SignalInfo]:
        infos, state = [], self.state
        for source in state.sources:
            with suppress(UnknownSignalError):  # It has been removed meanwhile.
                store = self.store(source.id)
                stored = store.signals()
                if stored:
                    infos += signal_infos(source, stored, store.config(), state.layouts)
                    continue
                disk = self.disk(source.id)
                if disk:  # Yesterday's can be seen before the producer is back.
                    infos += archived_infos(source.id, source.settings.label, disk, state.layouts)
        return infos

    def calibrations(self) -> list[Calibration]:
        return list(self.state.calibration)

    def store(self, source_id: str) -> StoreReader:
        """A source's rings. They read as empty until its ingest has made them."""
        with self._lock:
            for source in self.state.sources:
                if source.id == source_id:
                    if source.number not in self._stores:
                        segment = partial(segments.find, self.instance, source.number)
                        self._stores[source.number] = StoreReader(segment)
                    return self._stores[source.number]
        raise UnknownSignalError(f"there is no source {source_id!r}")

    def disk(self, source_id: str) -> SourceReader | None:
        """A source's rolling history, if the hub keeps one."""
        state = self.state
        if not state.settings.history_bytes:
            return None
        # Not before, so that a hub with no history never loads pyarrow.
        from pipeline.archive.layout import source_directory
        from pipeline.archive.source_reader import SourceReader

        store = self.store(source_id)
        with self._lock:
            if store in self._disks:
                return self._disks[store]
            for source in self.state.sources:
                if self._stores.get(source.number) is store:
                    directory = source_directory(state.history_dir, source_id)
                    report = partial(_report_damage, self.instance, state.history_dir)
                    self._disks[store] = SourceReader(directory, self.state.store_id(source), report)
            return self._disks.get(store)

    def config(self, source_id: str) -> Config | None:
        """The source's newest CONFIG, as received. The same object until there is another."""
        return self.store(source_id).config()

    def _labels(self) -> dict[str, str]:
        return {source.id: source.settings.label for source in self.state.sources}

    def _element_counts(self, source_id: str) -> Mapping[str, int]:
        counts, disk = self.store(source_id).element_counts(), self.disk(source_id)
        return ChainMap(counts, disk.element_counts()) if disk else counts

    # Samples

    def signal_reader_of(self, key: SignalKey, shared: SharedSpans | None = None) -> SignalReader:
        store, disk = self.store(key.source_id), self.disk(key.source_id)
        return SignalReader(store, key.name, key.element, shared, disk, key.stream)

    def _ask_each(
        self, keys: Sequence[str], start_ns: int, stop_ns: int, ask: Callable[[SignalReader], Trace]
    ) -> dict[str, Trace]:
        """Where one signal's answer is a few raw samples, those that share its times are copied beside it."""
        traces, shared = dict[str, Trace](), SharedSpans()
        for group in self._signal_groups(keys):
            with suppress(UnknownSignalError):  # The source has just been removed.
                (key, first), *others = group.items()
                reader = self.signal_reader_of(first, shared)
                traces[key] = example = ask(reader)
                names, found = [each.name for _, each in others], None
                is_raw = not (example.resolution_ns or example.seams)
                if names and is_raw and 0 < len(example) <= SHORT_SAMPLES:
                    found = traces_like(example, reader, names, start_ns, stop_ns)
                for number, (key, each) in enumerate(others):
                    traces[key] = found[number] if found else ask(self.signal_reader_of(each, shared))
        return {key: traces[key] for key in keys if key in traces}

    def _signal_groups(self, keys: Sequence[str]) -> list[dict[str, SignalKey]]:
        """The keys that share their times in every generation and file. An element is alone."""
        groups, sources = defaultdict[object, dict[str, SignalKey]](dict), dict[str, Any]()
        for key, found in resolve_known(keys, self._labels(), self._element_counts).items():
            with suppress(UnknownSignalError):
                if found.source_id not in sources:
                    disk = self.disk(found.source_id)
                    generations = self.store(found.source_id).generations()
                    sources[found.source_id] = generations, disk.signal_sets(is_rough=True) if disk else ()
                generations, on_disk = sources[found.source_id]
                in_rings = tuple(each.catalog.places.get(found.name, (None,))[0] for each in generations)
                files = tuple(found.name in each.columns for each in on_disk)
                layout = found.source_id, found.stream, in_rings, files
                groups[layout if found.element is None else key][key] = found
        return list(groups.values())

    def feed(self, source_id: str) -> Feed:
        """Follows every signal of a source, from now on."""
        return Feed(self.store(source_id))

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        found = self.resolve(key)
        # Made here, not in the generator, so that it starts from this call.
        store = self.store(found.source_id)
        reader = BlockReader(store, found.name, found.element)
        return self._blocks(reader, store, math.inf if timeout_s is None else timeout_s)

    def _blocks(self, reader: BlockReader, store: StoreReader, timeout_s: float) -> Iterator[Block]:
        deadline_s = time.monotonic() + timeout_s
        while not self._closing.is_set():
            block = reader.next_block()
            if block:
                yield block
                deadline_s = time.monotonic() + timeout_s
            elif time.monotonic() >= deadline_s or not self._is_current(store):
                return
            else:
                self._closing.wait(BLOCK_POLL_S)

    def _is_current(self, store: StoreReader) -> bool:
        """A source that is removed and added again keeps its id, but has new rings."""
        with self._lock:
            return store in self._stores.values()

    # The window and holds, which are leases

    def keep(self, seconds: float) -> None:
        self._lease = messages.WantWindow(holder=self._lease.holder, seconds=checked_window_s(seconds))
        request(self.instance, self._lease, messages.Done)

    def _send_lease(self, lease: messages.WantWindow) -> None:
        with suppress(HubUnavailableError):  # It is sent again soon, or lapses by itself.
            request(self.instance, lease, messages.Done, timeout_s=1.0)

    def hold(self, ranges: Sequence[tuple[int, int] | HeldRange], keys: Sequence[str] = ()) -> list[str]:
        with self._holding:
            held = checked_hold(ranges, keys)
            if not (held or self._held):
                return []
            self._held = held or self._held
            notes = self.hold_for(self._lease.holder, held)
            self._held = held
            return notes

    def hold_for(self, holder: str, held: Sequence[HeldRange], lease_s: float = HOLD_LEASE_S) -> list[str]:
        """As `hold`, on behalf of a gateway's client. It lapses unless it is repeated.

        The trigger process keeps the ranges in memory, and the recorder in the history. A range is safe if
        either keeps it, so there are notes only on what neither does.
        """
        labels = self._labels()
        ranges = [wanted for each in held for wanted in self._by_source(each)]
        wanted_holds = WantHolds(holder=holder, ranges=tuple(ranges), lease_s=lease_s)
        try:
            in_memory = request(
                self.instance,
                wanted_holds,
                HoldNotes,
                endpoint=TRIGGER_COMMANDS,
                timeout_s=MEMORY_HOLD_TIMEOUT_S,
            ).notes
        finally:  # The history can keep it even while the trigger process is away.
            on_disk = self._hold_in_history(wanted_holds)
        lines = []
        for number, wanted in enumerate(ranges):
            if wanted.is_spare:
                continue
            with suppress(UnknownSignalError):  # Its source has just been removed.
                note = in_memory[number]
                if on_disk:
                    note = self._hold_note(wanted, note, on_disk[number])
                if note:
                    lines.append(f"{labels.get(wanted.source_id, wanted.source_id)}: {note}")
        return list(dict.fromkeys(lines))

    def _by_source(self, held: HeldRange) -> list[WantedRange]:
        names = defaultdict[str, set[str]](set)
        for key in resolve_known(held.keys, self._labels(), self._element_counts).values():
            names[key.source_id].add(key.name)
        return [
            WantedRange(
                source_id=source_id,
                range_ns=held.range_ns,
                signals=tuple(sorted(own)) if len(own) <= MAX_NAMED_SIGNALS else (),
                is_spare=held.is_spare,
            )
            for source_id, own in names.items()
        ]

    def _hold_in_history(self, wanted_holds: WantHolds) -> Sequence[str]:
        """The recorder's note on each range. Nothing, if the hub keeps no history."""
        if not self.state.settings.history_bytes:
            return ()
        try:
            return _ask_recorder(self.instance, wanted_holds, HoldNotes, HISTORY_HOLD_TIMEOUT_S).notes
        except HubUnavailableError:
            return [NO_RECORDER] * len(wanted_holds.ranges)

    def _hold_note(self, wanted: WantedRange, in_memory: str, on_disk: str) -> str:
        """From the notes of the two, each empty if it keeps all that it has of the range."""
        if bool(in_memory) == bool(on_disk):
            return on_disk
        store, disk, shared = self.store(wanted.source_id), self.disk(wanted.source_id), SharedSpans()
        for name in wanted.signals or list(store.element_counts())[:MAX_NAMED_SIGNALS]:
            anywhere = SignalReader(store, name, None, shared, disk)
            if on_disk:
                in_rings = SignalReader(store, name, None, shared)
                if anywhere.count(*wanted.range_ns) > in_rings.count(*wanted.range_ns):
                    return on_disk
            elif anywhere.coverage(*wanted.range_ns, max_gaps=0).summarised:
                return EXPIRED
        return ""

    # Following the hub's state

    def refresh(self) -> None:
        """Bring `state` up to date now, rather than when control's next publication arrives."""
        self._adopt(request(self.instance, messages.GetState(), HubState))

    def _adopt(self, state: HubState) -> None:
        with self._lock:
            is_new_hub = state.run_id != self.state.run_id
            if is_new_hub:
                self._stores.clear()
                self._capture_news.end("the hub has been restarted")
                self._capture_news = CaptureNews()
            if is_new_hub or state.version > self.state.version:
                self.state = state
                # A mapping would keep a removed source's memory from the system.
                for number in self._stores.keys() - {source.number for source in state.sources}:
                    del self._stores[number]

    def _listen(self) -> None:
        subscriber = Subscriber(self.instance, HubState, Reports, Unsaved)
        triggers = Subscriber(self.instance, TriggerStates, endpoint=TRIGGER_STATE)
        renewed_s = held_s = time.monotonic()
        while not self._closing.is_set():
            wait_for_any([subscriber, triggers], LISTEN_S)
            for message in (*subscriber.receive(), *triggers.receive()):
                if isinstance(message, HubState):
                    self._adopt(message)
                elif isinstance(message, Reports):
                    self.reports, self._reported_s = message, time.monotonic()
                elif isinstance(message, Unsaved):
                    self._unsaved = message
                elif isinstance(message, TriggerStates):
                    self._capture_news.post(message)
            if self._lease.seconds and time.monotonic() - renewed_s > WINDOW_RENEWAL_S:
                self._send_lease(self._lease)
                renewed_s = time.monotonic()
            if self._held and time.monotonic() - held_s > HOLD_RENEWAL_S:
                with self._holding, suppress(PipelineError):  # It is sent again soon.
                    self.hold_for(self._lease.holder, self._held)
                held_s = time.monotonic()
        subscriber.close()
        triggers.close()


def _ask_recorder(instance: Instance, command: Message, reply_type: type[Reply], timeout_s: float) -> Reply:
    return request(instance, command, reply_type, endpoint=RECORDER_COMMANDS, timeout_s=timeout_s)


def _report_damage(instance: Instance, history: Path, files: list[Path]) -> bool:
    """Returns whether the recorder has heard it. The query that met the damage is waiting."""
    report = ReportDamage(files=tuple(str(path.relative_to(history)) for path in files[:MAX_DAMAGED_FILES]))
    try:
        _ask_recorder(instance, report, RecorderState, REPORT_TIMEOUT_S)
    except PipelineError:
        return False
    return True
