"""What a hub with only StreamHub's protocol has said of itself. It touches no socket."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from pipeline.bus.triggers import DEFAULT_TRIGGER, CaptureInfo, TriggerSettings, TriggerStates, TriggerStatus
from pipeline.client.hub import SignalInfo, SourceInfo
from pipeline.client.remote.link import Event
from pipeline.client.remote.query_json import parse_source
from pipeline.client.trigger import CaptureNews
from pipeline.wire.frames import CaptureFrame, unix_nanoseconds
from pipeline.wire.udps import TYPE_CODES, UNDOCUMENTED_FLOAT32

T = TypeVar("T")


class BaseState:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._sources: list[Event] = []
        self._stats: dict[str, Event] = {}
        self._configs: dict[str, list[Event]] = {}
        self._trigger: Event = {}
        self._last_capture: CaptureInfo | None = None
        self.settings = TriggerSettings()
        """Those last sent, since such a hub does not give them back."""

    def hear(self, event: Event, news: CaptureNews) -> None:
        with self._changed:
            match event.get("type"):
                case "sources":
                    self._sources = event["sources"] or []
                    ids = {source["id"] for source in self._sources}
                    self._configs = {each: found for each, found in self._configs.items() if each in ids}
                case "stats":
                    self._stats = event["sources"] or {}
                case "config":
                    self._configs[event["sourceId"]] = event["signals"] or []
                case "triggerState":
                    self._trigger = event
                case "captureFrame":
                    self._last_capture = self._describe(event["frame"])
                    news.post(self.triggers())
            self._changed.notify_all()

    def wait(self, condition: Callable[[], T], timeout_s: float) -> T:
        with self._changed:
            return self._changed.wait_for(condition, timeout_s)

    def sources(self) -> list[SourceInfo]:
        with self._changed:
            return [parse_source({**self._stats.get(each["id"], {}), **each}) for each in self._sources]

    def signals(self) -> list[SignalInfo]:
        with self._changed:
            return [
                signal
                for source in self.sources()
                for signal in _signals(source, self._configs.get(source.id, []))
            ]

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
        signals.append(SignalInfo(*names, dtype, shape, each.get("samplingRate") or 0.0, index in clocks))
    return signals
