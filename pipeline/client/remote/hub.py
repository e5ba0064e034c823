"""One of our own hubs, and its shots, through a gateway. Queries run there, so results equal local ones."""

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

from pipeline.client.arguments import HeldRange, checked_hold, checked_key, checked_window_s, sendable_keys
from pipeline.client.hub import Hub, Plant
from pipeline.client.remote.connection import Address, Link, WebSocketHub
from pipeline.client.trigger import CaptureNews
from pipeline.errors import BusyError, HubUnavailableError
from pipeline.protocol import queries, session
from pipeline.protocol.ranges import Range
from pipeline.protocol.recorder import RECORDING_PREFIX
from pipeline.protocol.results import Block
from pipeline.protocol.schema import Command, ReplyType
from pipeline.protocol.spelling import Json, from_wire
from pipeline.protocol.triggers import CaptureInfo, GetTriggers, TriggerAction, TriggerStates, WatchTriggers

BLOCK_POLL_S = 0.01
BUSY_PAUSE_S = 0.1


class PlainProtocolError(HubUnavailableError):
    """The hub speaks only StreamHub's protocol, so it takes a PlainHub."""


class RemoteHub(WebSocketHub):
    """A connection to a gateway. If it is lost, the next call connects again and renews the window."""

    def __init__(self, address: Address) -> None:
        self._is_holding = False
        self._watching_triggers: Link | None = None
        self._watching_plants: Link | None = None
        self._plants: dict[str, Plant] = {}
        self._cursor_ids = itertools.count(1)
        self._abandoned: deque[int] = deque()
        """Cursors to give up. The garbage collector adds them, in any thread, so it may not send."""
        super().__init__(address)

    def keep(self, seconds: float) -> None:
        self._window_s = checked_window_s(seconds)
        self.ask(session.SetWindow(seconds=self._window_s))

    def hold(self, ranges: Sequence[Range | HeldRange], keys: Sequence[str] = ()) -> list[str]:
        if not (ranges or self._is_holding):
            return []
        wanted = [
            queries.RangeToHold(
                start_ns=start_ns, stop_ns=stop_ns, signals=sendable_keys(own), spare=is_spare
            )
            for start_ns, stop_ns, own, is_spare in checked_hold(ranges, keys)
        ]
        self._is_holding = True
        notes = self.ask(queries.HoldRanges(ranges=wanted)).notes
        self._is_holding = bool(wanted)
        return notes

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        link, cursor_id = self._link_without_abandoned_cursors(), next(self._cursor_ids)
        link.send(queries.Follow(id=cursor_id, signal=checked_key(key)))
        blocks = self._blocks(link, cursor_id, math.inf if timeout_s is None else timeout_s)
        # A generator that was never started runs no `finally`.
        weakref.finalize(blocks, self._abandoned.append, cursor_id)
        return blocks

    def _blocks(self, link: Link, cursor_id: int, timeout_s: float) -> Iterator[Block]:
        """A block is read only when it is wanted, so a slow caller sees an overrun, as it would locally."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            try:
                reply = self._send_patiently(link, queries.NextBlock(id=cursor_id))
            except HubUnavailableError:
                if link.was_closed_here:
                    return
                raise
            if reply.traces:
                (trace,) = reply.traces.values()
                yield Block(trace.time_ns, trace.values, trace.gaps, overrun_samples=reply.overrun_samples)
                deadline_s = time.monotonic() + timeout_s
            elif reply.ended or time.monotonic() >= deadline_s:
                self._abandoned.append(cursor_id)
                return
            else:
                time.sleep(BLOCK_POLL_S)

    def plants(self) -> list[Plant]:
        # Not before, so that a script that only reads samples starts sooner.
        from pipeline.protocol.debugger import GetDebuggers, WatchDebugger

        link = self._link()
        if self._watching_plants is not link:
            labels = link.send(GetDebuggers()).services
            self._plants = {label: plant for label, plant in self._plants.copy().items() if label in labels}
            for label in labels:
                link.send(WatchDebugger(service=label))
            self._watching_plants = link
        elif self._plants:  # So that a gateway which has stopped is noticed.
            link.send(GetDebuggers())
        return list(self._plants.copy().values())

    def _open_archive(self, name: str, path: str) -> RemoteShot:
        return RemoteShot(self, name)

    def _ask(self, command: Command[Any]) -> Any:
        link = self._link_without_abandoned_cursors()
        if not isinstance(command, GetTriggers | TriggerAction):
            return self._send_patiently(link, command)
        self._watch_triggers(link)
        states = link.send(command)
        link.news.post(states)
        return states

    def _send_patiently(self, link: Link, command: Command[ReplyType]) -> ReplyType:
        """It is sent again for as long as the gateway has no room for the reply."""
        deadline_s = time.monotonic() + self._address.timeout_s
        while time.monotonic() < deadline_s:
            with suppress(BusyError):
                return link.send(command)
            time.sleep(BUSY_PAUSE_S)
        return link.send(command)

    def _link_without_abandoned_cursors(self) -> Link:
        link = self._link()
        with suppress(IndexError):
            while True:
                link.send(queries.Unfollow(id=self._abandoned.popleft()))
        return link

    def _prepare(self, link: Link) -> None:
        hello = link.try_tell(session.Hello.wire_type)
        if hello.get("protocol") != session.PROTOCOL:
            raise PlainProtocolError(f"another kind of hub is now at {self._address}; connect again")
        self._max_points = from_wire(session.Greeting, hello).max_zoom_points
        link.send(session.SetPush(live=False, captures=False))
        if self._watching_triggers:
            self._watch_triggers(link)
        if self._window_s:
            link.send(session.SetWindow(seconds=self._window_s))

    def _watch_triggers(self, link: Link) -> None:
        if self._watching_triggers is not link:
            link.send(WatchTriggers())
            self._watching_triggers = link

    def _hear(self, event: Json, news: CaptureNews) -> None:
        match event.get("type"):
            case "capture":
                news.post(TriggerStates(version=0, triggers=(), captures=(from_wire(CaptureInfo, event),)))
            case "triggers":  # It has what was captured while the link was down.
                news.post(from_wire(TriggerStates, event))
            case "calibration":
                self._calibration = from_wire(session.CalibrationList, event).entries
            case "debugState":
                plant = self._plant(event)
                self._plants[plant.label] = plant

    def _plant(self, event: Json) -> Plant:
        from pipeline.protocol.debugger import DebugState

        state = from_wire(DebugState, event)
        status, is_current = state.status, not state.fault
        if status is None:  # A new gateway has seen nothing yet.
            known = self._plants.get(state.service)
            return replace(known, is_current=False) if known else Plant(state.service, is_current=is_current)
        forces = tuple(f"{each.name} = {each.value}" for each in status.forces)
        breakpoints = tuple(f"{each.name} {each.comparison} {each.value}" for each in status.breakpoints)
        return Plant(
            state.service, status.state, status.cycle, status.reason, forces, breakpoints, is_current
        )


class RemoteShot(Hub):
    """A shot or a recording on a remote hub, read over that hub's connection. Closing it leaves that open."""

    is_remote = True

    def __init__(self, hub: RemoteHub, name: str) -> None:
        self._hub, self._name = hub, name
        kind = "recording" if name.startswith(RECORDING_PREFIX) else "shot"
        calibration = self.ask(queries.Describe(signals=False)).calibration or []
        super().__init__(f"{name.removeprefix(RECORDING_PREFIX)} is a {kind}", calibration)
        self._max_points = hub._max_points

    def notes(self) -> list[str]:
        """A line for each thing that it lacks."""
        return self.ask(queries.Describe(signals=False)).notes or []

    def _ask(self, command: Command[Any]) -> Any:
        if isinstance(command, queries.Query):
            return self._hub.ask(command.model_copy(update={"shot": self._name}))
        return super()._ask(command)
