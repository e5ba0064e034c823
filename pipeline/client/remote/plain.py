"""A plain StreamHub, or any hub that speaks only its protocol.

Every query is made of `zoom`. So times are as precise as float64 seconds, and gaps are only inferred. There
is one trigger, on an edge. Most commands have no reply, so the events that follow show their outcome.
"""

from __future__ import annotations

import math
import re
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import ValidationError

from pipeline.client.arguments import HeldRange, checked_hold, checked_points, checked_window_s
from pipeline.client.descriptions import check_layout, declared_range, layouts_of
from pipeline.client.hub import YEAR_1973_NS, Hub
from pipeline.client.keys import resolve_key, resolve_known
from pipeline.client.remote.connection import Address, Link, WebSocketHub
from pipeline.client.remote.plain_samples import PlainSamples, coverage_of_trace, measure_trace
from pipeline.client.replies import trimmed
from pipeline.client.trigger import CaptureNews
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.protocol import messages
from pipeline.protocol.queries import DEFAULT_ENVELOPE_POINTS, DEFAULT_MAX_GAPS, SignalInfo, SourceInfo
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, checked_range_ns
from pipeline.protocol.results import Block, Coverage, Measurement, Run, Trace
from pipeline.protocol.schema import Command
from pipeline.protocol.session import SetSignalLayout
from pipeline.protocol.settings import ArrayLayout, Calibration
from pipeline.protocol.spelling import Json, from_wire
from pipeline.protocol.triggers import (
    DEFAULT_TRIGGER,
    STREAMHUB_SETTINGS,
    CaptureInfo,
    GetTriggers,
    SetTrigger,
    TriggerAction,
    TriggerSettings,
    TriggerStates,
    TriggerStatus,
)
from pipeline.wire.frames import CaptureFrame, decode_push, unix_nanoseconds
from pipeline.wire.udps import TYPE_CODES, UNDOCUMENTED_FLOAT32

BLOCK_POLL_S = 0.03
"""StreamHub's own push period."""
WAITING_PUSHES = 8
"""Of each source. They are decoded only if someone asks, and a slow signal may not be in the last."""
FIRST_REACH_NS = 10**6
MAX_GROWTH = 64
"""Where a search by time starts, and how much further it may reach at each step."""
_STREAMHUB_SOURCE_FIELDS = {"addr", "label", "multicastGroup", "dataPort"}

T = TypeVar("T")


class PlainHub(WebSocketHub):
    """A connection to such a hub. It refuses what the protocol lacks, and keeps holds and layouts itself."""

    def __init__(self, address: Address) -> None:
        self._state = state = _HeardState()
        self._samples = PlainSamples(self._link, state.pushed_ns, lambda: state.capture_frame)
        super().__init__(address)

    def close(self) -> None:
        super().close()
        self._samples.copies.clear()

    def sources(self) -> list[SourceInfo]:
        self._link()
        return self._state.sources()

    def signals(self) -> list[SignalInfo]:
        return list(self._listing().signals.values())

    def calibrations(self) -> list[Calibration]:
        self._link()
        return list(self._state.calibrations)

    # Samples

    def runs(self, key: str) -> list[Run]:
        extent = self.extent(key)
        return [Run(*extent)] if extent else []

    def runs_of(self, keys: Sequence[str]) -> dict[str, list[Run]]:
        return {key: [Run(*extent)] if extent else [] for key, extent in self.extents(keys).items()}

    def extent(self, key: str) -> tuple[int, int] | None:
        return self._samples.extent(*self._find(key))

    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        return self._samples.read(*self._find(key), self._asked_range_ns(key, start_ns, stop_ns))

    def _read_counted(self, key: str, start_ns: int, stop_ns: int, count: int, *, from_end: bool) -> Trace:
        return search_by_time(self, key, start_ns, stop_ns, count, from_end=from_end)

    def envelope(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        points: int = DEFAULT_ENVELOPE_POINTS,
    ) -> Trace:
        points, (key, signal) = checked_points(points), self._find(key)
        range_ns = self._asked_range_ns(key, start_ns, stop_ns)
        return self._samples.envelopes({key: signal}, range_ns, points, exact=True)[key]

    def measure(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Measurement:
        return measure_trace(self.read(key, start_ns, stop_ns))

    def coverage(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        max_gaps: int = DEFAULT_MAX_GAPS,
    ) -> Coverage:
        return coverage_of_trace(self.read(key, start_ns, stop_ns))

    def extents(self, keys: Sequence[str]) -> dict[str, tuple[int, int] | None]:
        spelt, signals = self._find_known(keys)
        found = self._samples.extents(signals)
        return {given: found[key] for given, key in spelt.items()}

    def envelopes(self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int) -> dict[str, Trace]:
        (spelt, signals), range_ns = self._find_known(keys), checked_range_ns(start_ns, stop_ns)
        found = self._samples.envelopes(signals, range_ns, checked_points(points), exact=False)
        return {given: found[key] for given, key in spelt.items()}

    def hold(self, ranges: Sequence[tuple[int, int] | HeldRange], keys: Sequence[str] = ()) -> list[str]:
        held = [each for each in checked_hold(ranges, keys) if not each.is_spare]
        signals = self._find_known(list(dict.fromkeys(key for each in held for key in each.keys)))[1]
        return self._samples.hold(signals, list(dict.fromkeys(each.range_ns for each in held)))

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        key, _ = self._find(key)
        held = self.extent(key)
        last_ns = held[1] if held else EARLIEST_NS
        return self._blocks(key, last_ns, math.inf if timeout_s is None else timeout_s)

    def _blocks(self, key: str, last_ns: int, timeout_s: float) -> Iterator[Block]:
        deadline_s = time.monotonic() + timeout_s
        while not self._is_closed:
            try:
                trace = self.read(key, last_ns)
            except UnknownSignalError:  # Its source has been removed.
                return
            fresh = trace.time_ns > last_ns
            if fresh.any():
                last_ns = int(trace.time_ns[-1])
                yield Block(trace.time_ns[fresh], trace.values[fresh])
                deadline_s = time.monotonic() + timeout_s
            elif time.monotonic() >= deadline_s:
                return
            time.sleep(BLOCK_POLL_S)

    def keep(self, seconds: float) -> None:
        self._window_s = checked_window_s(seconds)
        self._send_window(self._link())

    def _send_window(self, link: Link) -> None:
        link.try_tell(
            "setWindow", seconds=self._window_s, windowSec=self._window_s
        )  # Only the Go hub has it.

    # Commands

    def _ask(self, command: Command[Any]) -> Any:
        match command:
            case messages.AddSource():
                return messages.Added(id=self._add_source(command))
            case messages.RemoveSource():
                self._remove_source(command.source)
            case messages.SetCalibration():
                self._calibrate(command.entry)
            case SetSignalLayout():
                self._set_layout(command)
            case messages.SaveSources():
                return self._save_sources()
            case GetTriggers() | TriggerAction():
                link = self._link()
                if isinstance(command, TriggerAction):
                    self._change_trigger(link, command)
                return self._state.triggers()
            case _:
                return super()._ask(command)
        return messages.Done()

    def _add_source(self, command: messages.AddSource) -> str:
        fields, before = command.to_wire(), {source.id for source in self.sources()}
        added = sorted(fields.keys() - _STREAMHUB_SOURCE_FIELDS)
        if added:
            raise self._lacks(f"the source setting {added[0]}")

        def find() -> str | None:
            new = (s.id for s in self._state.sources() if s.id not in before and s.addr == fields["addr"])
            return next(new, None)

        self._link().tell(command.wire_type, **fields)
        return self._await(find, f"add {fields['addr']}")

    def _remove_source(self, source: str) -> None:
        ids = [each.id for each in self.sources() if source in (each.id, each.label)]
        if not ids:
            raise PipelineError(f"there is no source {source!r}")
        source_id = source if source in ids else ids[0]
        self._link().tell("removeSource", id=source_id)
        self._await(
            lambda: all(each.id != source_id for each in self._state.sources()), f"remove {source_id}"
        )

    def _calibrate(self, entry: Calibration) -> None:
        link, before = self._link(), self._state.calibrations
        link.tell("setCalibration", **entry.model_dump())
        # It answers only an entry that it accepts, and may have rounded the numbers.
        self._await(lambda: self._state.calibrations is not before, "take the calibration")

    def _set_layout(self, command: SetSignalLayout) -> None:
        label = self._listing().labels.get(command.source_id)
        if label is None:
            raise PipelineError(f"there is no source {command.source_id[:80]!r}")
        if command.layout in ("rows", "columns"):
            raise self._lacks("the channels of a matrix")
        check_layout(self.signals(), command.source_id, command.signal, command.layout)
        self._state.set_layout(label, command.signal, command.layout)

    def _save_sources(self) -> messages.FileOutcome:
        link, state = self._link(), self._state
        before = state.saved
        # Only our own hub repeats the request's id, which makes its event a reply.
        saved = link.tell("saveSources")
        if saved.get("type") != "configSaved":
            saved = self._await(lambda: None if state.saved is before else state.saved, "save its sources")
        error = "" if saved["ok"] else saved.get("error") or "the hub could not save its sources"
        return messages.FileOutcome(path=str(saved.get("path", "")), error=str(error))

    def _change_trigger(self, link: Link, command: TriggerAction) -> None:
        if command.name != DEFAULT_TRIGGER or not command.is_from_streamhub:
            raise self._lacks("named and locked triggers")
        if not isinstance(command, SetTrigger):
            link.tell(command.wire_type, **command.to_wire())
            return
        settings = TriggerSettings(**command.changes)
        if settings.kind != "edge" or settings.qualifier or settings.mode == "auto":
            raise self._lacks("any trigger but a plain edge, in normal or single mode")
        fields = settings.model_dump(include=set(STREAMHUB_SETTINGS))
        fields["signal"] = self._find(settings.signal)[0]
        link.tell(command.wire_type, **SetTrigger(**fields).to_wire())
        self._state.settings = settings

    def _await(self, outcome: Callable[[], T | None], action: str) -> T:
        """Wait for the events to show that the hub has obeyed."""
        found = self._state.wait(outcome, self._address.timeout_s)
        if not found:
            raise PipelineError(f"the hub at {self._address} did not {action}; its log may say why")
        return found

    def _hear(self, event: Json, news: CaptureNews) -> None:
        self._state.hear(event, news)

    def _prepare(self, link: Link) -> None:
        link.tell("getSources")
        for source in self._state.sources():
            link.try_tell("getConfig", sourceId=source.id)
        link.tell("getStats")
        if self._window_s:
            self._send_window(link)

    def _listing(self) -> _Listing:
        self._link()
        return self._state.listing()

    def _find(self, key: str) -> tuple[str, SignalInfo]:
        """The key as such a hub spells it, and its signal."""
        signals, labels, counts = self._listing()
        found = resolve_key(key, labels, counts.__getitem__)
        return str(found), signals[f"{found.source_id}:{found.name}"]

    def _find_known(self, keys: Sequence[str]) -> tuple[dict[str, str], dict[str, SignalInfo]]:
        """How such a hub spells each key that names a signal, and the signals by that spelling."""
        signals, labels, counts = self._listing()
        known = resolve_known(keys, labels, counts.__getitem__)
        by_key = {str(found): signals[f"{found.source_id}:{found.name}"] for found in known.values()}
        return {given: str(found) for given, found in known.items()}, by_key

    def _lacks(self, what: str) -> PipelineError:
        return PipelineError(f"the hub at {self._address} has only StreamHub's protocol, which lacks {what}")


class _Listing(NamedTuple):
    """The hub's signals, in the forms that resolving a key takes."""

    signals: dict[str, SignalInfo]
    """By key."""
    labels: dict[str, str]
    element_counts: dict[str, dict[str, int]]


class _HeardState:
    """What the hub has said of itself in its events. Any thread may use it, and it touches no socket."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._sources: list[Json] = []
        self._stats: dict[str, Json] = {}
        self._configs: dict[str, list[Json]] = {}
        self._trigger: Json = {}
        self._last_capture: CaptureInfo | None = None
        self._listing: _Listing | None = None
        self._layouts: dict[tuple[str, str], ArrayLayout] = {}
        """By label and name. Such a hub has none, so they are this connection's own."""
        self._pushes: dict[bytes, deque[bytes]] = defaultdict(lambda: deque(maxlen=WAITING_PUSHES))
        self._pushed_s: dict[str, dict[str, float]] = defaultdict(dict)
        self.capture_frame: CaptureFrame | None = None
        self.calibrations: list[Calibration] = []
        self.saved: Json | None = None
        """The newest `configSaved`."""
        self.settings = TriggerSettings()
        """Those last sent, since such a hub does not give them back."""

    def hear(self, event: Json, news: CaptureNews) -> None:
        with self._changed:
            match event.get("type"):
                case "sources":
                    self._sources = event["sources"] or []
                    ids = {source["id"] for source in self._sources}
                    self._configs = {each: found for each, found in self._configs.items() if each in ids}
                    for source_id in self._pushed_s.keys() - ids:
                        del self._pushed_s[source_id]
                    for encoded_id in self._pushes.keys() - {each.encode() for each in ids}:
                        del self._pushes[encoded_id]
                    self._listing = None
                case "pushFrame":
                    frame = event["frame"]
                    self._pushes[frame[2 : 2 + frame[1]]].append(frame)
                case "calibration":
                    self.calibrations = _calibrations(event)
                case "configSaved":
                    self.saved = event
                case "stats":
                    self._stats = event["sources"] or {}
                case "config":
                    self._configs[event["sourceId"]] = event["signals"] or []
                    self._listing = None
                case "triggerState":
                    self._trigger = event
                case "captureFrame":
                    self.capture_frame = event["frame"]
                    self._last_capture = self._describe(event["frame"])
                    news.post(self.triggers())
            self._changed.notify_all()

    def wait(self, condition: Callable[[], T], timeout_s: float) -> T:
        with self._changed:
            return self._changed.wait_for(condition, timeout_s)

    def sources(self) -> list[SourceInfo]:
        no_totals = {"totalReceived": 0, "totalLost": 0, "counters": {}}
        with self._changed:
            return [
                from_wire(SourceInfo, {**no_totals, **self._stats.get(each["id"], {}), **each})
                for each in self._sources
            ]

    def listing(self) -> _Listing:
        with self._changed:
            if self._listing is None:
                self._listing = listing = _Listing({}, {}, {})
                for source in self.sources():
                    signals = _signals(source, self._configs.get(source.id, []))
                    listing.labels[source.id] = source.label
                    listing.element_counts[source.id] = {signal.name: signal.elements for signal in signals}
                    for signal in signals:
                        layout = self._layouts.get((source.label, signal.name), "burst")
                        is_offered = layout in signal.layouts
                        listing.signals[signal.key] = replace(signal, layout=layout) if is_offered else signal
            return self._listing

    def set_layout(self, label: str, name: str, layout: ArrayLayout) -> None:
        with self._changed:
            self._layouts[label, name], self._listing = layout, None

    def pushed_ns(self, source_id: str, name: str) -> int | None:
        """The time of the newest sample that has been pushed of a signal, or of an element of it."""
        with self._changed:
            pushed_s = self._pushed_s[source_id]
            for frame in self._pushes.pop(source_id.encode(), ()):
                for pushed, (times_s, _) in decode_push(frame).signals.items():
                    if len(times_s) and np.isfinite(times_s[-1]):
                        pushed_s[pushed] = pushed_s[re.sub(r"\[[0-9]+\]\Z", "", pushed)] = float(times_s[-1])
            return _window_ns(pushed_s[name], 0, 0)[0] if name in pushed_s else None

    def triggers(self) -> TriggerStates:
        with self._changed:
            told, last = self._trigger, self._last_capture
            count = last.number if last else 0
            latched = None
            if "trigTime" in told:
                latched = _window_ns(told["trigTime"], told.get("preSec", 0), told.get("postSec", 0))
            status = TriggerStatus(
                name=DEFAULT_TRIGGER,
                settings=self.settings.model_copy(update={"mode": told.get("mode", self.settings.mode)}),
                state=told.get("state", "idle"),
                stopped=told.get("stopped", False),
                buffer_fill=min(told.get("bufferFill", 1.0), 1.0),
                latched=latched,
                capture_count=count,
                last_capture=last,
            )
        return TriggerStates(version=0, triggers=(status,), last_number=count)

    def _describe(self, frame: CaptureFrame) -> CaptureInfo:
        time_ns, pre_ns, post_ns = _window_ns(frame.time_s, frame.pre_s, frame.post_s)
        source_ids = {key.partition(":")[0] for key, (times_s, _) in frame.signals.items() if len(times_s)}
        return CaptureInfo(
            number=self._last_capture.number + 1 if self._last_capture else 1,
            trigger=DEFAULT_TRIGGER,
            cause="signal",
            time_ns=time_ns,
            pre_ns=pre_ns,
            post_ns=post_ns,
            source_ids=tuple(sorted(source_ids)),
        )


def _calibrations(event: Json) -> list[Calibration]:
    """Without any entry that could not be applied."""
    entries = []
    for members in event["cal"] or ():
        with suppress(ValidationError):
            entries.append(Calibration(**{n: v for n, v in members.items() if n in Calibration.model_fields}))
    return entries


def _window_ns(time_s: float, pre_s: float, post_s: float) -> tuple[int, int, int]:
    return int(unix_nanoseconds(np.array([time_s], np.float64))[0]), round(pre_s * 1e9), round(post_s * 1e9)


def _signals(source: SourceInfo, descriptors: list[Json]) -> list[SignalInfo]:
    types: dict[Any, str] = dict(TYPE_CODES)
    if any(each["typeCode"] == UNDOCUMENTED_FLOAT32 for each in descriptors):
        types |= {UNDOCUMENTED_FLOAT32: "f4", 9: "f8"}
    clocks = {each.get("timeSignalIdx") for each in descriptors if each.get("timeMode")}
    signals = []
    for index, each in enumerate(descriptors):
        rows, columns = max(each.get("numRows", 1), 1), max(each.get("numCols", 1), 1)
        shape = (rows, columns) if min(rows, columns) > 1 else (rows * columns,) * (rows * columns > 1)
        dtype = np.dtype("f8" if each.get("quantType") else types.get(each["typeCode"], "f8"))
        names = source.id, source.label, each["name"], each.get("unit", "")
        timing = each.get("samplingRate") or 0.0, index in clocks
        declared = declared_range(each.get("rangeMin") or 0, each.get("rangeMax") or 0)
        # As one column, since such a hub cannot split a matrix.
        layouts = () if index in clocks else layouts_of(rows * columns, 1, each.get("timeMode", 0))
        signals.append(SignalInfo(*names, dtype, shape, *timing, declared, layouts=layouts))
    return signals


def search_by_time(hub: Hub, key: str, start_ns: int, stop_ns: int, count: int, *, from_end: bool) -> Trace:
    """The first or last samples of a range, from a hub that cannot count.

    It reaches further from one end until it has enough. It asks for envelopes, so that a step into a dense
    burst costs no more than any other.
    """
    if stop_ns == LATEST_NS if from_end else start_ns < YEAR_1973_NS:  # An open end is no place to start.
        oldest_ns, newest_ns = hub.extent(key) or (start_ns, stop_ns)
        start_ns = max(start_ns, oldest_ns)
        stop_ns = max(min(stop_ns, newest_ns), start_ns - 1)
    reach_ns, points = FIRST_REACH_NS, 4 * count + 64
    while True:
        is_whole = reach_ns >= stop_ns - start_ns
        asked = start_ns, stop_ns
        if not is_whole:
            asked = (stop_ns - reach_ns, stop_ns) if from_end else (start_ns, start_ns + reach_ns)
        trace = hub.envelope(key, *asked, points)
        if trace.resolution_ns and len(trace) >= count:
            # Its points are real samples, so that many of them bound a range that has enough.
            edge_ns = int(trace.time_ns[-count if from_end else count - 1])
            enough = (edge_ns, stop_ns) if from_end else (start_ns, edge_ns)
            if enough[1] - enough[0] < min(reach_ns, stop_ns - start_ns):
                start_ns, stop_ns = enough
                continue
        if trace.resolution_ns:
            trace = hub.read(key, *asked)
        if is_whole or len(trace) >= count:
            return trimmed(trace, count, from_end=from_end)
        reach_ns = int(reach_ns * (min(1.25 * count / len(trace), MAX_GROWTH) if trace else MAX_GROWTH))
