"""A hub on this machine: state from its bus, and samples straight from its rings."""

from __future__ import annotations

import math
import os
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import zmq
from pydantic import ValidationError

from pipeline.bus import messages
from pipeline.bus.endpoints import TRIGGER_COMMANDS, TRIGGER_STATE, Reply, Subscriber, request
from pipeline.bus.instance import Instance
from pipeline.bus.messages import HubState, Message, Reports
from pipeline.bus.settings import (
    MAX_WINDOW_S,
    ArrayLayout,
    Calibration,
    SignalLayout,
    SourceSettings,
    explain,
)
from pipeline.bus.triggers import GetTriggers, TriggerCommand, TriggerStates
from pipeline.client.descriptions import check_layout, signal_infos, source_info
from pipeline.client.hub import DEFAULT_ENVELOPE_POINTS, EARLIEST_NS, LATEST_NS, SignalInfo, SourceInfo
from pipeline.client.keys import SignalKey, resolve_key, resolve_known
from pipeline.client.trigger import CaptureNews
from pipeline.client.viewing import ViewingHub
from pipeline.errors import HubUnavailableError, PipelineError, UnknownSignalError
from pipeline.store.cursor import BlockReader
from pipeline.store.feed import Feed
from pipeline.store.history import SignalHistory
from pipeline.store.reader import StoreReader
from pipeline.store.results import Block, Measurement, Trace
from pipeline.wire.udps import Config

LISTEN_S = 0.1
"""How long `close` may have to wait for the listening thread."""
BLOCK_POLL_S = 0.002
LEASE_RENEWAL_S = messages.WINDOW_LEASE_S / 3


class LocalHub(ViewingHub):
    """Beside the methods of ViewingHub, it has what the hub's own processes need.

    Queries go on working while control is away, since they need only the rings.
    """

    def __init__(self, run_dir: str | os.PathLike[str] | None = None) -> None:
        self.instance = Instance(run_dir)
        if not os.path.exists(self.instance.socket_path("control")):  # noqa: PTH110
            raise HubUnavailableError(
                f"no hub at {self.instance.run_dir}; start one with `streamhub up`, or name its run directory"
            )
        self.state: HubState = self.command(messages.GetState(), HubState)
        """The newest that control has published. Replaced, never changed, and only by a later version."""
        self.reports: Reports = self.command(messages.GetReports(), Reports)
        self._lock = threading.Lock()
        self._stores: dict[int, StoreReader] = {}
        self._lease = messages.WantWindow(holder=uuid.uuid4().hex, seconds=0)
        self._closing = threading.Event()
        self._capture_news = CaptureNews()
        self._listener = threading.Thread(target=self._listen, name="hub-state", daemon=True)
        self._listener.start()

    # For the hub's processes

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
                        self._stores[source.number] = StoreReader(self.instance.segment_name(source.number))
                    return self._stores[source.number]
        raise UnknownSignalError(f"there is no source {source_id!r}")

    def config(self, source_id: str) -> Config | None:
        """The source's newest CONFIG, as received. The same object until there is another."""
        return self.store(source_id).config()

    def resolve(self, key: str) -> SignalKey:
        """Raises UnknownSignalError, with the nearest name, unless the key names exactly one signal."""
        return resolve_key(key, self._labels(), self._element_counts)

    def history(self, key: str) -> SignalHistory:
        found = self.resolve(key)
        return SignalHistory(self.store(found.source_id), found.name, found.element)

    def histories(self, keys: Sequence[str]) -> dict[str, SignalHistory]:
        """Of the keys that name a signal."""
        histories = {}
        for key, found in resolve_known(keys, self._labels(), self._element_counts).items():
            with suppress(UnknownSignalError):  # Its source has been removed meanwhile.
                histories[key] = SignalHistory(self.store(found.source_id), found.name, found.element)
        return histories

    def feed(self, source_id: str) -> Feed:
        """Follows every signal of a source, from now on."""
        return Feed(self.store(source_id))

    # Hub

    def sources(self) -> list[SourceInfo]:
        reports = self.reports.sources
        return [
            source_info(source, reports.get(source.id) or messages.SourceReport(number=source.number))
            for source in self.state.sources
        ]

    def signals(self) -> list[SignalInfo]:
        infos, state = [], self.state
        for source in state.sources:
            with suppress(UnknownSignalError):  # It has been removed meanwhile.
                store = self.store(source.id)
                infos += signal_infos(source, store.signals(), store.config(), state.layouts)
        return infos

    def add_source(self, addr: str, label: str = "", **settings: Any) -> str:
        try:
            source = SourceSettings(addr=addr, label=label, **settings)
        except ValidationError as error:
            raise PipelineError(f"bad source {explain(error)}") from None
        added = self.command(messages.AddSource(settings=source, request_id=uuid.uuid4().hex), messages.Added)
        self.refresh()
        return added.id

    def remove_source(self, source: str) -> None:
        self.command(messages.RemoveSource(source=source, request_id=uuid.uuid4().hex), messages.Done)
        self.refresh()

    def keep(self, seconds: float) -> None:
        if not 0 <= seconds <= MAX_WINDOW_S:
            raise PipelineError(f"a window of {seconds} s is outside 0 to {MAX_WINDOW_S:g} s")
        self._lease = messages.WantWindow(holder=self._lease.holder, seconds=seconds)
        self.command(self._lease, messages.Done)

    def extent(self, key: str) -> tuple[int, int] | None:
        return self.history(key).extent()

    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        return self.history(key).read(start_ns, stop_ns)

    def envelope(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        points: int = DEFAULT_ENVELOPE_POINTS,
    ) -> Trace:
        return self.history(key).envelope(start_ns, stop_ns, points)

    def measure(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Measurement:
        return self.history(key).measure(start_ns, stop_ns)

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        found = self.resolve(key)
        # Made here, not in the generator, so that it starts from this call.
        store = self.store(found.source_id)
        reader = BlockReader(store, found.name, found.element)
        return self._blocks(reader, store, math.inf if timeout_s is None else timeout_s)

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._capture_news.end("the connection has been closed")
        self._listener.join()
        if self._lease.seconds:
            self._send_lease(self._lease.model_copy(update={"seconds": 0}))
        self._stores.clear()

    # ViewingHub

    def extents(self, keys: Sequence[str]) -> dict[str, tuple[int, int] | None]:
        return {key: history.extent() for key, history in self.histories(keys).items()}

    def envelopes(self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int) -> dict[str, Trace]:
        return {key: each.envelope(start_ns, stop_ns, points) for key, each in self.histories(keys).items()}

    def calibrations(self) -> list[Calibration]:
        return list(self.state.calibration)

    def calibrate(self, entry: Calibration) -> None:
        self.command(messages.SetCalibration(entry=entry), messages.Done)
        self.refresh()

    def set_layout(self, source_id: str, name: str, layout: ArrayLayout) -> None:
        if (label := self._labels().get(source_id)) is None:
            raise PipelineError(f"there is no source {source_id[:80]!r}")
        check_layout(self.signals(), source_id, name, layout)
        try:
            entry = SignalLayout(source=label, signal=name, layout=layout)
        except ValidationError as error:
            raise PipelineError(f"bad layout {explain(error)}") from None
        self.command(messages.SetLayout(entry=entry), messages.Done)
        self.refresh()

    def save_sources(self) -> str:
        outcome = self.command(messages.SaveSources(), messages.FileOutcome)
        if outcome.error:
            raise PipelineError(outcome.error)
        return outcome.path

    def _labels(self) -> dict[str, str]:
        return {source.id: source.settings.label for source in self.state.sources}

    def _element_counts(self, source_id: str) -> dict[str, int]:
        return self.store(source_id).element_counts()

    def _ask_triggers(self, command: TriggerCommand | None) -> TriggerStates:
        states = request(self.instance, command or GetTriggers(), TriggerStates, endpoint=TRIGGER_COMMANDS)
        self._capture_news.post(states)
        return states

    def _blocks(self, reader: BlockReader, store: StoreReader, timeout_s: float) -> Iterator[Block]:
        deadline_s = time.monotonic() + timeout_s
        while not self._closing.is_set():
            if block := reader.next_block():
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

    def _adopt(self, state: HubState) -> None:
        with self._lock:
            is_new_hub = state.wall_offset_ns != self.state.wall_offset_ns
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
        subscriber = Subscriber(self.instance, HubState, Reports)
        triggers = Subscriber(self.instance, TriggerStates, endpoint=TRIGGER_STATE)
        renewed_s = time.monotonic()
        while not self._closing.is_set():
            zmq.select([subscriber.socket, triggers.socket], [], [], LISTEN_S)
            for message in (*subscriber.receive(), *triggers.receive()):
                if isinstance(message, HubState):
                    self._adopt(message)
                elif isinstance(message, Reports):
                    self.reports = message
                elif isinstance(message, TriggerStates):
                    self._capture_news.post(message)
            if self._lease.seconds and time.monotonic() - renewed_s > LEASE_RENEWAL_S:
                self._send_lease(self._lease)
                renewed_s = time.monotonic()
        subscriber.close()
        triggers.close()
