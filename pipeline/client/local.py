"""A hub on this machine: state from its bus, and samples straight from its rings."""

from __future__ import annotations

import math
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from pipeline.client.attached import AttachedHub
from pipeline.client.descriptions import archived_infos, check_layout, signal_infos, source_info
from pipeline.client.hub import SignalInfo, SourceInfo
from pipeline.client.plants import Plant
from pipeline.client.viewing import ViewingHub
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.protocol import messages
from pipeline.protocol.settings import ArrayLayout, Calibration, SignalLayout
from pipeline.protocol.source_health import CONTROL_SILENCE_S
from pipeline.protocol.stock import one_source
from pipeline.runtime.validation import explain
from pipeline.store.cursor import BlockReader
from pipeline.store.reader import StoreReader
from pipeline.store.results import Block

BLOCK_POLL_S = 0.002


class LocalHub(AttachedHub):
    """Queries go on working while control is away, since they need only the rings."""

    _gateway: ViewingHub | None = None

    @property
    def is_answering(self) -> bool:
        return self.reports_age_s < CONTROL_SILENCE_S

    def plants(self) -> list[Plant]:
        """Through the gateway, since MARTe2's service takes only one connection, which its clients share."""
        if not self.state.settings.debug_services:
            return []
        # Not before, so that a hub's own processes never load a WebSocket client.
        from pipeline.client.remote.full import RemoteHub
        from pipeline.client.remote.own_gateway import own_gateway

        gateway = self._gateway = self._gateway or RemoteHub(own_gateway(self.state.settings))
        try:
            return gateway.plants()
        except PipelineError:  # The next hub may have another port.
            self._close_gateway()
            raise
        finally:
            if self._closing.is_set():
                self._close_gateway()

    def close(self) -> None:
        super().close()
        self._close_gateway()

    def _close_gateway(self) -> None:
        gateway, self._gateway = self._gateway, None
        if gateway:
            gateway.close()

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
                if stored := store.signals():
                    infos += signal_infos(source, stored, store.config(), state.layouts)
                elif disk := self.disk(source.id):  # Yesterday's can be seen before the producer is back.
                    infos += archived_infos(source.id, source.settings.label, disk, state.layouts)
        return infos

    def add_source(self, addr: str = "", label: str = "", **settings: Any) -> str:
        source = one_source(addr, label, settings, [each.label for each in self.sources()])
        added = self.command(messages.AddSource(settings=source, request_id=uuid.uuid4().hex), messages.Added)
        self.refresh()
        return added.id

    def remove_source(self, source: str) -> None:
        self.command(messages.RemoveSource(source=source, request_id=uuid.uuid4().hex), messages.Done)
        self.refresh()

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        found = self.resolve(key)
        # Made here, not in the generator, so that it starts from this call.
        store = self.store(found.source_id)
        reader = BlockReader(store, found.name, found.element)
        return self._blocks(reader, store, math.inf if timeout_s is None else timeout_s)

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
        return self._use_sources_file(messages.SaveSources())

    def reload_sources(self) -> str:
        path = self._use_sources_file(messages.ReloadConfig())
        self.refresh()
        return path

    def unsaved(self) -> messages.Unsaved:
        return self._unsaved

    def _use_sources_file(self, command: messages.Message) -> str:
        outcome = self.command(command, messages.FileOutcome)
        if outcome.error:
            raise PipelineError(outcome.error)
        return outcome.path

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
