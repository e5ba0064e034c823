"""What attaches a process to a hub on this machine: the state from its bus, its rings, and the leases."""

from __future__ import annotations

import os
import threading
import time
import uuid
import weakref
from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import zmq

from pipeline.bus.endpoints import (
    RECORDER_COMMANDS,
    TRIGGER_COMMANDS,
    TRIGGER_STATE,
    Reply,
    Subscriber,
    request,
)
from pipeline.client.direct import DirectHub
from pipeline.client.holds import ask_to_hold, by_source
from pipeline.client.keys import SignalKey, resolve_key, resolve_known
from pipeline.client.trigger import CaptureNews
from pipeline.client.viewing import SHORT_SAMPLES, HeldRange, ViewingHub, checked_hold
from pipeline.errors import HubUnavailableError, PipelineError, UnknownSignalError
from pipeline.protocol import messages
from pipeline.protocol.messages import HubState, Message, Reports, Unsaved
from pipeline.protocol.recorder import MAX_DAMAGED_FILES, RecorderCommand, RecorderState, ReportDamage
from pipeline.protocol.settings import MAX_WINDOW_S
from pipeline.protocol.triggers import (
    HOLD_LEASE_S,
    GetTriggers,
    TriggerCommand,
    TriggerStates,
    WantedRange,
    WantHolds,
)
from pipeline.runtime import segments
from pipeline.runtime.files import absolute
from pipeline.runtime.instance import Instance
from pipeline.store.feed import Feed
from pipeline.store.history import SignalHistory
from pipeline.store.layers import SharedSpans
from pipeline.store.reader import StoreReader
from pipeline.store.results import Trace
from pipeline.store.together import traces_like
from pipeline.wire.udps import Config

if TYPE_CHECKING:
    from pipeline.archive.source_reader import SourceReader

LISTEN_S = 0.1
"""How long `close` may have to wait for the listening thread."""
LEASE_RENEWAL_S = messages.WINDOW_LEASE_S / 3
HOLD_RENEWAL_S = HOLD_LEASE_S / 3
REPORT_TIMEOUT_S = 0.25
RECORDER_TIMEOUT_S = 30.0
"""Its first recording loads the store, and a busy disk can take seconds over a manifest."""


def _report_damage(instance: Instance, history: Path, files: list[Path]) -> bool:
    """Returns whether the recorder has heard it. The query that met the damage is waiting."""
    report = ReportDamage(files=tuple(str(path.relative_to(history)) for path in files[:MAX_DAMAGED_FILES]))
    try:
        request(instance, report, RecorderState, endpoint=RECORDER_COMMANDS, timeout_s=REPORT_TIMEOUT_S)
    except PipelineError:
        return False
    return True


class AttachedHub(DirectHub):
    """It has what the hub's own processes need, beside the methods of ViewingHub."""

    def __init__(self, run_dir: str | os.PathLike[str] | None = None) -> None:
        self.instance = Instance(run_dir)
        if not os.path.exists(self.instance.socket_path("control")):  # noqa: PTH110
            raise HubUnavailableError(
                f"no hub at {self.instance.run_dir}; start one with `streamhub up`, or name its run directory"
            )
        self.state: HubState = self.command(messages.GetState(), HubState)
        """The newest that control has published. Replaced, never changed, and only by a later version."""
        self.reports: Reports = self.command(messages.GetReports(), Reports)
        self._unsaved = Unsaved()
        self._reported_s = time.monotonic()
        self._lock = threading.Lock()
        self._stores: dict[int, StoreReader] = {}
        self._disks: weakref.WeakKeyDictionary[StoreReader, SourceReader] = weakref.WeakKeyDictionary()
        self._lease = messages.WantWindow(holder=uuid.uuid4().hex, seconds=0)
        self._held: tuple[HeldRange, ...] = ()
        self._holding = threading.Lock()
        self._closing = threading.Event()
        self._capture_news = CaptureNews()
        self._listener = threading.Thread(target=self._listen, name="hub-state", daemon=True)
        self._listener.start()

    @property
    def reports_age_s(self) -> float:
        """How long ago control was last heard."""
        return time.monotonic() - self._reported_s

    def command(self, command: Message, reply_type: type[Reply]) -> Reply:
        """Blocks until control answers. A refusal is a PipelineError."""
        return request(self.instance, command, reply_type)

    def refresh(self) -> None:
        """Bring `state` up to date now, rather than when control's next publication arrives."""
        self._adopt(self.command(messages.GetState(), HubState))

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
        if not (state := self.state).settings.history_bytes:
            return None
        # Not before, so that a hub with no history never loads pyarrow.
        from pipeline.archive.layout import source_directory
        from pipeline.archive.source_reader import SourceReader

        store = self.store(source_id)
        with self._lock:
            for source in self.state.sources if store not in self._disks else ():
                if self._stores.get(source.number) is store:
                    directory = source_directory(state.history_dir, source_id)
                    report = partial(_report_damage, self.instance, state.history_dir)
                    self._disks[store] = SourceReader(directory, self.state.store_id(source), report)
            return self._disks.get(store)

    def config(self, source_id: str) -> Config | None:
        """The source's newest CONFIG, as received. The same object until there is another."""
        return self.store(source_id).config()

    def resolve(self, key: str) -> SignalKey:
        """Raises UnknownSignalError, with the nearest name, unless the key names exactly one signal."""
        return resolve_key(key, self._labels(), self._element_counts)

    def history(self, key: str) -> SignalHistory:
        return self.history_of(self.resolve(key))

    def history_of(self, key: SignalKey, shared: SharedSpans | None = None) -> SignalHistory:
        store, disk = self.store(key.source_id), self.disk(key.source_id)
        return SignalHistory(store, key.name, key.element, shared, disk, key.stream)

    def envelopes(self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int) -> dict[str, Trace]:
        return self._ask_each(keys, start_ns, stop_ns, lambda each: each.envelope(start_ns, stop_ns, points))

    def _read_each(self, keys: Sequence[str], start_ns: int, stop_ns: int) -> dict[str, Trace]:
        return self._ask_each(keys, start_ns, stop_ns, lambda each: each.read(start_ns, stop_ns))

    def _ask_each(
        self, keys: Sequence[str], start_ns: int, stop_ns: int, ask: Callable[[SignalHistory], Trace]
    ) -> dict[str, Trace]:
        """Where one signal's answer is a few raw samples, those that share its times are copied beside it."""
        traces, shared = dict[str, Trace](), SharedSpans()
        for group in self._signal_groups(keys):
            with suppress(UnknownSignalError):  # The source has just been removed.
                (key, first), *others = group.items()
                traces[key] = example = ask(history := self.history_of(first, shared))
                names, found = [each.name for _, each in others], None
                is_raw = not (example.resolution_ns or example.seams)
                if names and is_raw and 0 < len(example) <= SHORT_SAMPLES:
                    found = traces_like(example, history, names, start_ns, stop_ns)
                for number, (key, each) in enumerate(others):
                    traces[key] = found[number] if found else ask(self.history_of(each, shared))
        return {key: traces[key] for key in keys if key in traces}

    def _signal_groups(self, keys: Sequence[str]) -> list[dict[str, SignalKey]]:
        """Those that are in all the same tracks, in the rings and on disk. An element is alone."""
        groups, sources = defaultdict[object, dict[str, SignalKey]](dict), dict[str, Any]()
        for key, found in resolve_known(keys, self._labels(), self._element_counts).items():
            with suppress(UnknownSignalError):
                if found.source_id not in sources:
                    disk = self.disk(found.source_id)
                    generations = self.store(found.source_id).generations()
                    sources[found.source_id] = generations, disk.signal_sets(is_rough=True) if disk else ()
                generations, on_disk = sources[found.source_id]
                tracks = tuple(each.catalog.places.get(found.name, (None,))[0] for each in generations)
                files = tuple(found.name in each.columns for each in on_disk)
                layout = found.source_id, found.stream, tracks, files
                groups[layout if found.element is None else key][key] = found
        return list(groups.values())

    def histories(self, keys: Sequence[str]) -> dict[str, SignalHistory]:
        """Of the keys that name a signal, for one round of queries on this thread."""
        histories, shared = {}, SharedSpans()
        for key, found in resolve_known(keys, self._labels(), self._element_counts).items():
            with suppress(UnknownSignalError):  # Its source has been removed meanwhile.
                histories[key] = self.history_of(found, shared)
        return histories

    def feed(self, source_id: str) -> Feed:
        """Follows every signal of a source, from now on."""
        return Feed(self.store(source_id))

    def keep(self, seconds: float) -> None:
        if not 0 <= seconds <= MAX_WINDOW_S:
            raise PipelineError(f"a window of {seconds} s is outside 0 to {MAX_WINDOW_S:g} s")
        self._lease = messages.WantWindow(holder=self._lease.holder, seconds=seconds)
        self.command(self._lease, messages.Done)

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
        """On behalf of a gateway's client. It lapses unless it is repeated."""
        labels, ranges = self._labels(), list[WantedRange]()
        for each in held:
            ranges += by_source(each, resolve_known(each.keys, labels, self._element_counts).values())
        return ask_to_hold(self, WantHolds(holder=holder, ranges=tuple(ranges), lease_s=lease_s))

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

    def _labels(self) -> dict[str, str]:
        return {source.id: source.settings.label for source in self.state.sources}

    def _element_counts(self, source_id: str) -> Mapping[str, int]:
        counts, disk = self.store(source_id).element_counts(), self.disk(source_id)
        return ChainMap(counts, disk.element_counts()) if disk else counts

    def _ask_recorder(self, command: RecorderCommand) -> RecorderState:
        return request(
            self.instance, command, RecorderState, endpoint=RECORDER_COMMANDS, timeout_s=RECORDER_TIMEOUT_S
        )

    def _open_archive(self, name: str, path: str) -> ViewingHub:
        from pipeline.client.archived import ArchiveHub

        return ArchiveHub(path)

    def _recording_path(self, path: str | os.PathLike[str]) -> str:
        if not os.fspath(path):
            raise PipelineError("a recording needs a path")
        return str(absolute(os.fspath(path)))

    def _ask_triggers(self, command: TriggerCommand | None) -> TriggerStates:
        states = request(self.instance, command or GetTriggers(), TriggerStates, endpoint=TRIGGER_COMMANDS)
        self._capture_news.post(states)
        return states

    def _is_current(self, store: StoreReader) -> bool:
        """A source that is removed and added again keeps its id, but has new rings."""
        with self._lock:
            return store in self._stores.values()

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

    def _send_lease(self, lease: messages.WantWindow) -> None:
        with suppress(HubUnavailableError):  # It is sent again soon, or lapses by itself.
            request(self.instance, lease, messages.Done, timeout_s=1.0)

    def _listen(self) -> None:
        subscriber = Subscriber(self.instance, HubState, Reports, Unsaved)
        triggers = Subscriber(self.instance, TriggerStates, endpoint=TRIGGER_STATE)
        renewed_s = held_s = time.monotonic()
        while not self._closing.is_set():
            zmq.select([subscriber.socket, triggers.socket], [], [], LISTEN_S)
            for message in (*subscriber.receive(), *triggers.receive()):
                if isinstance(message, HubState):
                    self._adopt(message)
                elif isinstance(message, Reports):
                    self.reports, self._reported_s = message, time.monotonic()
                elif isinstance(message, Unsaved):
                    self._unsaved = message
                elif isinstance(message, TriggerStates):
                    self._capture_news.post(message)
            if self._lease.seconds and time.monotonic() - renewed_s > LEASE_RENEWAL_S:
                self._send_lease(self._lease)
                renewed_s = time.monotonic()
            if self._held and time.monotonic() - held_s > HOLD_RENEWAL_S:
                with self._holding, suppress(PipelineError):  # It is sent again soon.
                    self.hold_for(self._lease.holder, self._held)
                held_s = time.monotonic()
        subscriber.close()
        triggers.close()
