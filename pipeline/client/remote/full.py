"""A hub that has our additions to the protocol. Each query runs there, so results equal the local ones."""

from __future__ import annotations

import itertools
import math
import time
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pipeline.client.hub import HeldRange, Plant, checked_hold, parse_plant
from pipeline.client.remote import query_json, recorder_json, trigger_json
from pipeline.client.remote.dial import Address
from pipeline.client.remote.link import CLOSED, Event, Link
from pipeline.client.remote.linked import LinkedHub, source_fields
from pipeline.client.remote.queries import RemoteQueries, checked_key, sendable, span_json
from pipeline.client.remote.shot import RemoteShot
from pipeline.client.trigger import CaptureNews
from pipeline.errors import BusyError, HubUnavailableError, PipelineError
from pipeline.protocol.messages import Unsaved
from pipeline.protocol.recorder import RecorderCommand, RecorderState
from pipeline.protocol.results import Block
from pipeline.protocol.settings import ArrayLayout, Calibration
from pipeline.protocol.triggers import TriggerCommand, TriggerStates

BLOCK_POLL_S = 0.01
BUSY_PAUSE_S = 0.1


class BaseProtocolError(HubUnavailableError):
    """The hub speaks only StreamHub's protocol."""


class RemoteHub(LinkedHub, RemoteQueries):
    def __init__(self, address: Address) -> None:
        self._watching: Link | None = None
        self._cursor_ids = itertools.count(1)
        self._abandoned: deque[int] = deque()
        """Cursors to give up. The garbage collector adds them, in any thread, so it may not send."""
        self._calibrations: list[Calibration] = []
        self._max_points = 0
        self._plants: dict[str, Plant] = {}
        self._watching_plants: Link | None = None
        self._is_holding = False
        super().__init__(address)

    def add_source(self, addr: str = "", label: str = "", **settings: Any) -> str:
        fields = source_fields(addr, label, settings, self.sources())
        return str(self._ask("addSource", ack=True, **fields)["id"])

    def remove_source(self, source: str) -> None:
        self._ask("removeSource", ack=True, id=source)

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        link, cursor_id = self._tidy_link(), next(self._cursor_ids)
        link.ask("follow", ack=True, id=cursor_id, signal=checked_key(key))
        blocks = self._blocks(link, cursor_id, math.inf if timeout_s is None else timeout_s)
        # A generator that was never started runs no `finally`.
        weakref.finalize(blocks, self._abandoned.append, cursor_id)
        return blocks

    def hold(self, ranges: Sequence[tuple[int, int] | HeldRange], keys: Sequence[str] = ()) -> list[str]:
        if not (ranges or self._is_holding):
            return []
        held = [
            span_json(*each.range_ns) | {"signals": sendable(each.keys), "spare": each.is_spare}
            for each in checked_hold(ranges, keys)
        ]
        self._is_holding = True
        reply = self._ask("hold", ranges=held)
        self._is_holding = bool(held)
        return list(reply["notes"])

    def plants(self) -> list[Plant]:
        link = self._link()
        if self._watching_plants is not link:
            labels = link.offer("getDebuggers").get("services", [])
            self._plants = {label: plant for label, plant in self._plants.copy().items() if label in labels}
            for label in labels:
                link.ask("watchDebugger", ack=True, service=label)
            self._watching_plants = link
        elif self._plants:  # So that a gateway which has stopped is noticed.
            link.ask("getDebuggers")
        return list(self._plants.copy().values())

    def calibrations(self) -> list[Calibration]:
        self._link()
        return list(self._calibrations)

    def calibrate(self, entry: Calibration) -> None:
        self._ask("setCalibration", ack=True, **entry.model_dump())

    def set_layout(self, source_id: str, name: str, layout: ArrayLayout) -> None:
        self._ask("setLayout", ack=True, sourceId=source_id, signal=name, layout=layout)

    def save_sources(self) -> str:
        return query_json.saved_path(self._ask("saveSources"))

    def reload_sources(self) -> str:
        return query_json.saved_path(self._ask("reloadConfig"))

    def unsaved(self) -> Unsaved:
        return query_json.parse_unsaved(self._ask("getUnsaved"))

    def _blocks(self, link: Link, cursor_id: int, timeout_s: float) -> Iterator[Block]:
        """A block is read only when it is wanted, so a slow caller sees an overrun, as it would locally."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            try:
                reply = self._patiently(link, "nextBlock", {"id": cursor_id})
            except HubUnavailableError:
                if link.end == CLOSED:
                    return
                raise
            if reply["traces"]:
                (trace,) = reply["traces"].values()
                yield Block(trace.time_ns, trace.values, trace.gaps, overrun_samples=reply["overrunSamples"])
                deadline_s = time.monotonic() + timeout_s
            elif reply["ended"] or time.monotonic() >= deadline_s:
                self._abandoned.append(cursor_id)
                return
            else:
                time.sleep(BLOCK_POLL_S)

    def _ask_triggers(self, command: TriggerCommand | None) -> TriggerStates:
        link = self._link()
        self._watch(link)
        if command is None:
            reply = link.ask("getTriggers")
        else:
            flag = {"stopped" if command.action == "stop" else "locked": command.flag}
            fields = {**trigger_json.settings_json(command.changes), **flag, "name": command.name}
            reply = link.ask(trigger_json.COMMAND_OF_ACTION[command.action], ack=True, **fields)
        states = trigger_json.parse_states(reply)
        link.news.post(states)
        return states

    def _ask_recorder(self, command: RecorderCommand) -> RecorderState:
        kind, fields = recorder_json.command_json(command)
        try:
            return recorder_json.parse_state(self._ask(kind, **fields))
        except PipelineError as error:
            if not str(error).startswith(f"unknown command {kind!r}"):
                raise
        return super()._ask_recorder(command)  # The gateway is of a release that had none.

    def _open_archive(self, name: str, path: str) -> RemoteShot:
        return RemoteShot(name, self._ask, self._max_points)

    def _watch(self, link: Link) -> None:
        if self._watching is not link:
            link.ask("watchTriggers", ack=True)
            self._watching = link

    def _hear(self, event: Event, news: CaptureNews) -> None:
        if event.get("type") == "capture":
            news.post(TriggerStates(version=0, triggers=(), captures=(trigger_json.parse_capture(event),)))
        elif event.get("type") == "triggers":  # It has what was captured while the link was down.
            news.post(trigger_json.parse_states(event))
        elif event.get("type") == "debugState":
            plant = parse_plant(event)
            if event["status"] is None and plant.label in self._plants:  # A new gateway has seen nothing yet.
                plant = replace(self._plants[plant.label], is_current=False)
            self._plants[plant.label] = plant
        elif event.get("type") == "calibration":
            self._calibrations = query_json.parse_calibration(event)

    def _open(self) -> Link:
        link = Link(self._address, self._hear)
        try:
            hello = link.offer("hello")
            if hello.get("protocol") != query_json.PROTOCOL:
                raise BaseProtocolError(f"another kind of hub is now at {self._address}; connect again")
            self._max_points = hello["maxZoomPoints"]
            link.ask("setPush", ack=True, live=False, captures=False)
            if self._watching:
                self._watch(link)
        except BaseException:
            link.close()
            raise
        return link

    def _send_window(self, link: Link) -> None:
        link.ask("setWindow", ack=True, seconds=self._kept_s)

    def _tidy_link(self) -> Link:
        link = self._link()
        with suppress(IndexError):
            while True:
                link.ask("unfollow", ack=True, id=self._abandoned.popleft())
        return link

    def _ask(self, kind: str, /, **fields: Any) -> Event:
        return self._patiently(self._tidy_link(), kind, fields)

    def _patiently(self, link: Link, kind: str, fields: Event) -> Event:
        deadline_s = time.monotonic() + self._address.timeout_s
        while time.monotonic() < deadline_s:
            with suppress(BusyError):
                return link.ask(kind, **fields)
            time.sleep(BUSY_PAUSE_S)
        return link.ask(kind, **fields)
