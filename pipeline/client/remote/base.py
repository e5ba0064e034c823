"""A hub that speaks only StreamHub's protocol. Every query is made of `zoom`.

So times are as precise as float64 seconds, no gap is known, and there is one trigger, on an edge.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.bus.triggers import DEFAULT_TRIGGER, TriggerCommand, TriggerSettings, TriggerStates
from pipeline.client.hub import DEFAULT_ENVELOPE_POINTS, EARLIEST_NS, LATEST_NS, SignalInfo, SourceInfo
from pipeline.client.keys import resolve_key
from pipeline.client.remote.base_state import BaseState
from pipeline.client.remote.dial import Address
from pipeline.client.remote.link import Event, Link
from pipeline.client.remote.linked import LinkedHub, checked_points, checked_range_ns, source_fields
from pipeline.client.remote.trigger_json import BASE_SETTINGS, COMMAND_OF_ACTION, seconds, settings_json
from pipeline.client.trigger import CaptureNews
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.store.results import Block, Measurement, Trace
from pipeline.wire.frames import unix_nanoseconds

BLOCK_POLL_S = 0.03
"""StreamHub's own push period."""
MOST_POINTS = 2**30
_BASE_SOURCE_FIELDS = {"addr", "label", "multicastGroup", "dataPort"}


class BaseProtocolHub(LinkedHub):
    def __init__(self, address: Address) -> None:
        self._state = BaseState()
        super().__init__(address)

    def sources(self) -> list[SourceInfo]:
        self._link()
        return self._state.sources()

    def signals(self) -> list[SignalInfo]:
        self._link()
        return self._state.signals()

    def add_source(self, addr: str, label: str = "", **settings: Any) -> str:
        fields, before = source_fields(addr, label, settings), {source.id for source in self.sources()}
        if added := sorted(fields.keys() - _BASE_SOURCE_FIELDS):
            raise self._lacks(f"the source setting {added[0]}")

        def find() -> str | None:
            new = (s.id for s in self._state.sources() if s.id not in before and s.addr == fields["addr"])
            return next(new, None)

        self._link().tell("addSource", **fields)
        if source_id := self._state.wait(find, self._address.timeout_s):
            return source_id
        raise PipelineError(f"the hub at {self._address} did not add {fields['addr']}; its log may say why")

    def remove_source(self, source: str) -> None:
        ids = [each.id for each in self.sources() if source in (each.id, each.label)]
        if not ids:
            raise PipelineError(f"there is no source {source!r}")
        source_id = source if source in ids else ids[0]
        self._link().tell("removeSource", id=source_id)
        if not self._state.wait(lambda: not self._has_source(source_id), self._address.timeout_s):
            raise PipelineError(f"the hub at {self._address} did not remove {source_id}; its log may say why")

    def extent(self, key: str) -> tuple[int, int] | None:
        outline = self._zoom(key, EARLIEST_NS, LATEST_NS, DEFAULT_ENVELOPE_POINTS).time_ns
        if not len(outline):
            return None
        # The extremes of the end columns need not be the end samples.
        head = self._zoom(key, EARLIEST_NS, int(outline[0]), 0).time_ns
        tail = self._zoom(key, int(outline[-1]), LATEST_NS, 0).time_ns
        return int((head if len(head) else outline)[0]), int((tail if len(tail) else outline)[-1])

    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        return self._zoom(key, start_ns, stop_ns, 0)

    def envelope(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        points: int = DEFAULT_ENVELOPE_POINTS,
    ) -> Trace:
        points = min(checked_points(points), MOST_POINTS)
        trace = self._zoom(key, start_ns, stop_ns, points)
        # A reply does not say whether it was cut. One that was has at least a point for each column.
        if len(trace) < points // 2 or len(self._zoom(key, start_ns, stop_ns, 2 * points + 2)) == len(trace):
            return trace
        span_ns = int(trace.time_ns[-1] - trace.time_ns[0])
        return replace(trace, resolution_ns=span_ns // (points // 2) + 1)

    def measure(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Measurement:
        values = self.read(key, start_ns, stop_ns).values
        finite = values[np.isfinite(values)]
        if not len(finite):
            return Measurement(len(values), len(values), math.nan, math.nan, math.nan, math.nan)
        wide = finite.astype(np.float64)
        with np.errstate(all="ignore"):
            mean, rms = float(wide.mean()), math.sqrt(wide @ wide / len(wide))
        extremes = finite.min().item(), finite.max().item()
        return Measurement(len(values), len(values) - len(finite), *extremes, mean, rms)

    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        key, _ = self._find(key)
        held = self.extent(key)
        return self._blocks(
            key, held[1] if held else EARLIEST_NS, math.inf if timeout_s is None else timeout_s
        )

    def _blocks(self, key: str, last_ns: int, timeout_s: float) -> Iterator[Block]:
        deadline_s = time.monotonic() + timeout_s
        while not self._is_closed:
            try:
                trace = self.read(key, last_ns)
            except UnknownSignalError:  # Its source has been removed.
                return
            if (fresh := trace.time_ns > last_ns).any():
                last_ns = int(trace.time_ns[-1])
                yield Block(trace.time_ns[fresh], trace.values[fresh])
                deadline_s = time.monotonic() + timeout_s
            elif time.monotonic() >= deadline_s:
                return
            time.sleep(BLOCK_POLL_S)

    def _ask_triggers(self, command: TriggerCommand | None) -> TriggerStates:
        link = self._link()
        if command is not None:
            if command.name != DEFAULT_TRIGGER or command.action in ("lock", "remove"):
                raise self._lacks("named and locked triggers")
            if command.action == "set":
                self._set_trigger(link, TriggerSettings(**command.changes))
            else:
                flag = {} if command.flag is None else {"stopped": command.flag}
                link.tell(COMMAND_OF_ACTION[command.action], **flag)
        return self._state.triggers()

    def _set_trigger(self, link: Link, settings: TriggerSettings) -> None:
        if settings.kind != "edge" or settings.qualifier or settings.mode == "auto":
            raise self._lacks("any trigger but a plain edge, in normal or single mode")
        fields = {**settings.model_dump(include=set(BASE_SETTINGS)), "signal": self._find(settings.signal)[0]}
        link.tell("setTrigger", **settings_json(fields))
        self._state.settings = settings

    def _hear(self, event: Event, news: CaptureNews) -> None:
        self._state.hear(event, news)

    def _open(self) -> Link:
        link = Link(self._address, self._hear)
        try:
            link.tell("getSources")
            for source in self._state.sources():
                link.offer("getConfig", sourceId=source.id)
            link.tell("getStats")
        except BaseException:
            link.close()
            raise
        return link

    def _send_window(self, link: Link) -> None:
        link.offer("setWindow", seconds=self._kept_s, windowSec=self._kept_s)  # Only the Go hub has it.

    def _has_source(self, source_id: str) -> bool:
        return any(source.id == source_id for source in self._state.sources())

    def _find(self, key: str) -> tuple[str, np.dtype[Any]]:
        """The key as such a hub spells it, and the type of its values."""
        known = {signal.key: signal for signal in self.signals()}
        labels = {signal.source_id: signal.source_label for signal in known.values()}
        counts: dict[str, dict[str, int]] = {source_id: {} for source_id in labels}
        for signal in known.values():
            counts[signal.source_id][signal.name] = signal.elements
        found = resolve_key(key, labels, counts.__getitem__)
        return str(found), known[f"{found.source_id}:{found.name}"].dtype

    def _zoom(self, key: str, start_ns: int, stop_ns: int, points: int) -> Trace:
        key, dtype = self._find(key)
        start_s, stop_s = map(seconds, checked_range_ns(start_ns, stop_ns))
        found: Event = {}
        if start_s <= stop_s:
            reply = self._link().ask("zoom", t0=start_s, t1=stop_s, n=points, signals=key)
            found = (reply["signals"] or {}).get(key, {})
        return Trace(unix_nanoseconds(np.array(found.get("t") or [], np.float64)), _values(found, dtype))

    def _lacks(self, what: str) -> PipelineError:
        return PipelineError(f"the hub at {self._address} has only StreamHub's protocol, which lacks {what}")


def _values(found: Event, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    numbers = found.get("v") or []
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(numbers, np.float64).astype(dtype)  # A null becomes NaN.
    # Nine digits can round the largest integers up, past their type.
    lowest, highest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return np.array([min(max(round(number), lowest), highest) for number in numbers], dtype)
