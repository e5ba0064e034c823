"""What a hub with only StreamHub's protocol has said of itself. It touches no socket."""

from __future__ import annotations

import re
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pipeline.client.descriptions import declared_range, layouts_of
from pipeline.client.hub import SignalInfo, SourceInfo
from pipeline.client.remote.link import Event
from pipeline.client.remote.query_json import parse_calibration, parse_source
from pipeline.client.trigger import CaptureNews
from pipeline.protocol.settings import ArrayLayout, Calibration
from pipeline.protocol.triggers import (
    DEFAULT_TRIGGER,
    CaptureInfo,
    TriggerSettings,
    TriggerStates,
    TriggerStatus,
)
from pipeline.wire.frames import CaptureFrame, decode_push, unix_nanoseconds
from pipeline.wire.udps import TYPE_CODES, UNDOCUMENTED_FLOAT32

T = TypeVar("T")

WAITING_PUSHES = 8
"""Of each source. They are decoded only if someone asks, and a slow signal may not be in the last."""


class Listing(NamedTuple):
    signals: dict[str, SignalInfo]
    """By key."""
    labels: dict[str, str]
    element_counts: dict[str, dict[str, int]]


class BaseState:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._sources: list[Event] = []
        self._stats: dict[str, Event] = {}
        self._configs: dict[str, list[Event]] = {}
        self._trigger: Event = {}
        self._last_capture: CaptureInfo | None = None
        self._listing: Listing | None = None
        self._layouts: dict[tuple[str, str], ArrayLayout] = {}
        """By label and name. Such a hub has none, so they are this connection's own."""
        self._pushes: dict[bytes, deque[bytes]] = defaultdict(lambda: deque(maxlen=WAITING_PUSHES))
        self._pushed_s: dict[str, dict[str, float]] = defaultdict(dict)
        self.capture_frame: CaptureFrame | None = None
        self.calibrations: list[Calibration] = []
        self.saved: Event | None = None
        """The newest `configSaved`."""
        self.settings = TriggerSettings()
        """Those last sent, since such a hub does not give them back."""

    def hear(self, event: Event, news: CaptureNews) -> None:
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
                    self.calibrations = parse_calibration(event)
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
        with self._changed:
            return [parse_source({**self._stats.get(each["id"], {}), **each}) for each in self._sources]

    def listing(self) -> Listing:
        with self._changed:
            if self._listing is None:
                self._listing = listing = Listing({}, {}, {})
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
                    if len(times_s) and np.isfinite(time_s := float(times_s[-1])):
                        pushed_s[pushed] = pushed_s[re.sub(r"\[[0-9]+\]\Z", "", pushed)] = time_s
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


def _window_ns(time_s: float, pre_s: float, post_s: float) -> tuple[int, int, int]:
    return int(unix_nanoseconds(np.array([time_s], np.float64))[0]), round(pre_s * 1e9), round(post_s * 1e9)


def _signals(source: SourceInfo, descriptors: list[Event]) -> list[SignalInfo]:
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
