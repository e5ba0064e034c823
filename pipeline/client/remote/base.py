"""A hub that speaks only StreamHub's protocol. Every query is made of `zoom`.

So times are as precise as float64 seconds, gaps are only inferred, and there is one trigger, on an edge.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

from pipeline.client.descriptions import check_layout
from pipeline.client.hub import (
    DEFAULT_ENVELOPE_POINTS,
    DEFAULT_MAX_GAPS,
    HeldRange,
    SignalInfo,
    SourceInfo,
    checked_hold,
)
from pipeline.client.keys import resolve_key, resolve_known
from pipeline.client.remote.base_samples import BaseSamples, coverage, measure
from pipeline.client.remote.base_state import BaseState, Listing
from pipeline.client.remote.dial import Address
from pipeline.client.remote.link import Event, Link
from pipeline.client.remote.linked import LinkedHub, checked_points, source_fields
from pipeline.client.remote.query_json import saved_path
from pipeline.client.remote.trigger_json import BASE_SETTINGS, COMMAND_OF_ACTION, settings_json
from pipeline.client.trigger import CaptureNews
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, checked_range_ns
from pipeline.protocol.results import Block, Coverage, Measurement, Trace
from pipeline.protocol.settings import ArrayLayout, Calibration
from pipeline.protocol.triggers import DEFAULT_TRIGGER, TriggerCommand, TriggerSettings, TriggerStates

BLOCK_POLL_S = 0.03
"""StreamHub's own push period."""
_BASE_SOURCE_FIELDS = {"addr", "label", "multicastGroup", "dataPort"}


class PlainHub(LinkedHub):
    def __init__(self, address: Address) -> None:
        self._state = BaseState()
        self._samples = BaseSamples(self._link, self._state)
        super().__init__(address)

    def sources(self) -> list[SourceInfo]:
        self._link()
        return self._state.sources()

    def signals(self) -> list[SignalInfo]:
        return list(self._listing().signals.values())

    def add_source(self, addr: str = "", label: str = "", **settings: Any) -> str:
        others = self.sources()
        fields, before = source_fields(addr, label, settings, others), {source.id for source in others}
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
        return self._samples.extent(*self._find(key))

    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        return self._samples.read(*self._find(key), self._asked_range_ns(key, start_ns, stop_ns))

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
        return measure(self.read(key, start_ns, stop_ns))

    def coverage(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        max_gaps: int = DEFAULT_MAX_GAPS,
    ) -> Coverage:
        return coverage(self.read(key, start_ns, stop_ns))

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

    def calibrations(self) -> list[Calibration]:
        self._link()
        return list(self._state.calibrations)

    def calibrate(self, entry: Calibration) -> None:
        link, state = self._link(), self._state
        before = state.calibrations
        link.tell("setCalibration", **entry.model_dump())
        # It answers only an entry that it accepts, and may have rounded the numbers.
        if not state.wait(lambda: state.calibrations is not before, self._address.timeout_s):
            raise PipelineError(
                f"the hub at {self._address} did not take the calibration; its log may say why"
            )

    def set_layout(self, source_id: str, name: str, layout: ArrayLayout) -> None:
        if (label := self._listing().labels.get(source_id)) is None:
            raise PipelineError(f"there is no source {source_id[:80]!r}")
        if layout in ("rows", "columns"):
            raise self._lacks("the channels of a matrix")
        check_layout(self.signals(), source_id, name, layout)
        self._state.set_layout(label, name, layout)

    def save_sources(self) -> str:
        link, state = self._link(), self._state
        before = state.saved
        # Only our own hub repeats the request's id, which makes its event a reply.
        if (reply := link.tell("saveSources")).get("type") == "configSaved":
            return saved_path(reply)
        if saved := state.wait(lambda: state.saved is not before and state.saved, self._address.timeout_s):
            return saved_path(saved)
        raise PipelineError(f"the hub at {self._address} did not save its sources; its log may say why")

    def close(self) -> None:
        super().close()
        self._samples.copies.clear()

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

    def _listing(self) -> Listing:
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
