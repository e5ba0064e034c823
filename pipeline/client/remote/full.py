"""A hub that has our additions to the protocol. Each query runs there, so results equal the local ones."""

from __future__ import annotations

import itertools
import math
import re
import time
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pipeline.bus.settings import ArrayLayout, Calibration
from pipeline.bus.triggers import TriggerCommand, TriggerStates
from pipeline.client.hub import DEFAULT_ENVELOPE_POINTS, EARLIEST_NS, LATEST_NS, SignalInfo, SourceInfo
from pipeline.client.keys import MAX_KEY_CHARACTERS
from pipeline.client.ranges import checked_range_ns
from pipeline.client.remote import query_json, trigger_json
from pipeline.client.remote.dial import Address
from pipeline.client.remote.link import CLOSED, BusyError, Event, Link
from pipeline.client.remote.linked import KEYS_PER_QUERY, LinkedHub, batches, checked_points, source_fields
from pipeline.client.remote.pieces import join_pieces
from pipeline.client.trigger import CaptureNews
from pipeline.client.viewing import checked_hold
from pipeline.errors import HubUnavailableError, UnknownSignalError
from pipeline.store.results import Block, Measurement, Trace

BLOCK_POLL_S = 0.01
BUSY_PAUSE_S = 0.1
_SURROGATE = re.compile("[\ud800-\udfff]")


class BaseProtocolError(HubUnavailableError):
    """The hub speaks only StreamHub's protocol."""


class RemoteHub(LinkedHub):
    def __init__(self, address: Address) -> None:
        self._watching: Link | None = None
        self._cursor_ids = itertools.count(1)
        self._abandoned: deque[int] = deque()
        """Cursors to give up. The garbage collector adds them, in any thread, so it may not send."""
        self._calibrations: list[Calibration] = []
        self._max_points = 0
        """Of one reply."""
        self._is_holding = False
        super().__init__(address)

    def sources(self) -> list[SourceInfo]:
        return [query_json.parse_source(each) for each in self._ask("describe", signals=False)["sources"]]

    def signals(self) -> list[SignalInfo]:
        return [query_json.parse_signal(each) for each in self._ask("describe")["signals"]]

    def add_source(self, addr: str = "", label: str = "", **settings: Any) -> str:
        fields = source_fields(addr, label, settings, self.sources())
        return str(self._ask("addSource", ack=True, **fields)["id"])

    def remove_source(self, source: str) -> None:
        self._ask("removeSource", ack=True, id=source)

    def extent(self, key: str) -> tuple[int, int] | None:
        return _parse_extent(self._ask("getExtent", signals=[_checked(key)])["signals"][key])

    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        (start_ns, stop_ns), pieces = checked_range_ns(start_ns, stop_ns), []
        while True:
            reply = self._ask("read", signal=_checked(key), startNs=start_ns, stopNs=stop_ns)
            pieces.append(reply["traces"][key])
            if "rest" not in reply:
                return join_pieces(pieces)
            start_ns, stop_ns = reply["rest"]["startNs"], reply["rest"]["stopNs"]

    def envelope(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        points: int = DEFAULT_ENVELOPE_POINTS,
    ) -> Trace:
        reply = self._ask("read", signal=_checked(key), n=checked_points(points), **_span(start_ns, stop_ns))
        trace: Trace = reply["traces"][key]
        return trace

    def measure(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Measurement:
        reply = self._ask("measure", signals=[_checked(key)], **_span(start_ns, stop_ns))
        return query_json.parse_measurement(reply["signals"][key])

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        link, cursor_id = self._tidy_link(), next(self._cursor_ids)
        link.ask("follow", ack=True, id=cursor_id, signal=_checked(key))
        blocks = self._blocks(link, cursor_id, math.inf if timeout_s is None else timeout_s)
        # A generator that was never started runs no `finally`.
        weakref.finalize(blocks, self._abandoned.append, cursor_id)
        return blocks

    def extents(self, keys: Sequence[str]) -> dict[str, tuple[int, int] | None]:
        replies = (
            self._ask("getExtent", signals=each, skipUnknown=True) for each in batches(_sendable(keys))
        )
        return {key: _parse_extent(found) for reply in replies for key, found in reply["signals"].items()}

    def envelopes(self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int) -> dict[str, Trace]:
        points, span, traces = checked_points(points), _span(start_ns, stop_ns), dict[str, Trace]()
        for batch in batches(_sendable(keys), max(min(self._max_points // points, KEYS_PER_QUERY), 1)):
            traces |= self._ask("getEnvelopes", signals=batch, n=points, **span)["traces"]
        return traces

    def hold(self, ranges_ns: Sequence[tuple[int, int]], keys: Sequence[str]) -> list[str]:
        if not (ranges_ns or self._is_holding):
            return []
        self._is_holding, ranges = True, [_span(*each) for each in checked_hold(ranges_ns)]
        reply = self._ask("hold", ranges=ranges, signals=_sendable(keys))
        self._is_holding = bool(ranges)
        return list(reply["notes"])

    def calibrations(self) -> list[Calibration]:
        self._link()
        return list(self._calibrations)

    def calibrate(self, entry: Calibration) -> None:
        self._ask("setCalibration", ack=True, **entry.model_dump())

    def set_layout(self, source_id: str, name: str, layout: ArrayLayout) -> None:
        self._ask("setLayout", ack=True, sourceId=source_id, signal=name, layout=layout)

    def save_sources(self) -> str:
        return query_json.saved_path(self._ask("saveSources"))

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

    def _watch(self, link: Link) -> None:
        if self._watching is not link:
            link.ask("watchTriggers", ack=True)
            self._watching = link

    def _hear(self, event: Event, news: CaptureNews) -> None:
        if event.get("type") == "capture":
            news.post(TriggerStates(version=0, triggers=(), captures=(trigger_json.parse_capture(event),)))
        elif event.get("type") == "triggers":  # It has what was captured while the link was down.
            news.post(trigger_json.parse_states(event))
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


def _span(start_ns: int, stop_ns: int) -> Event:
    return dict(zip(("startNs", "stopNs"), checked_range_ns(start_ns, stop_ns), strict=True))


def _parse_extent(found: Event | None) -> tuple[int, int] | None:
    return (found["startNs"], found["stopNs"]) if found else None


def _sendable(keys: Sequence[str]) -> list[str]:
    """The others name nothing."""
    return [
        key for key in dict.fromkeys(keys) if len(key) <= MAX_KEY_CHARACTERS and not _SURROGATE.search(key)
    ]


def _checked(key: str) -> str:
    if not _sendable([key]):
        raise UnknownSignalError(f"there is no signal {key[:80]!r}...")
    return key
