"""A hub's triggers and their captures as a script uses them, the same over any connection."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from pydantic import ValidationError

from pipeline.client.keys import SignalKey, resolve_key
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol import triggers
from pipeline.protocol.queries import SignalInfo
from pipeline.protocol.ranges import EARLIEST_NS
from pipeline.protocol.results import (
    Measurement,
    StreamPosition,
    StreamRange,
    Trace,
    has_expired_within,
    joined_values,
)
from pipeline.protocol.schema import Command, ReplyType
from pipeline.protocol.triggers import CaptureInfo, Missing, TriggerSettings, TriggerStates, TriggerStatus
from pipeline.runtime.validation import field_error

REMEMBERED_CAPTURES = 1024
SUMMARY_POINTS = 200_000
"""What a capture gives of a signal whose raw samples are not held."""
MAX_RAW_SAMPLES = 2**28
"""Of one signal. A query takes no more from the disk."""


class _Hub(Protocol):
    """What a Trigger uses of a Hub, whose module imports this one."""

    @property
    def capture_news(self) -> CaptureNews: ...

    def ask(self, command: Command[ReplyType]) -> ReplyType: ...

    def signals(self) -> list[SignalInfo]: ...

    def measure(self, key: str, start_ns: int, stop_ns: int) -> Measurement: ...

    def envelope(self, key: str, start_ns: int, stop_ns: int, points: int) -> Trace: ...

    def read(self, key: str, start_ns: int, stop_ns: int) -> Trace: ...

    def read_last(self, key: str, start_ns: int, stop_ns: int, count: int) -> Trace: ...

    def read_each(self, keys: Sequence[str], start_ns: int, stop_ns: int) -> dict[str, Trace]: ...


def stream_of(capture: CaptureInfo, source_id: str) -> StreamRange:
    """Picks what a capture has of a source, whatever other runs have its times."""
    for own_id, generation, cycle in capture.positions:
        if own_id == source_id:
            return StreamRange(last=StreamPosition(generation, cycle))
    return StreamRange()


def captured_key(capture: CaptureInfo, key: str) -> str:
    """`key` begins with its source's id. A hub with only StreamHub's protocol gives no positions."""
    return key + stream_of(capture, key.partition(":")[0]).suffix if capture.positions else key


def _held_samples(hub: _Hub, key: str, start_ns: int, stop_ns: int) -> Trace:
    """Every raw sample that is held, and the extremes of the rest."""
    raw = hub.read(key, start_ns, stop_ns)
    # The history may have what no hold could, and a script that comes late may find the hold taken over.
    expired = [gap for gap in raw.gaps if gap.cause == "expired"]
    traces, gaps = [raw], [gap for gap in raw.gaps if gap.cause != "expired"]
    for gap in expired:
        within_ns = max(gap.start_ns + 1, start_ns), min(gap.stop_ns - 1, stop_ns)
        outline = hub.envelope(key, *within_ns, max(SUMMARY_POINTS // len(expired), 2))
        if outline.resolution_ns:
            traces.append(outline)
            gaps += [each for each in outline.gaps if each not in gaps]
        else:
            gaps.append(gap)
    if len(traces) == 1:
        return raw
    times_ns = np.concatenate([trace.time_ns for trace in traces])
    order = np.argsort(times_ns, kind="stable")
    return Trace(
        times_ns[order],
        joined_values([trace.values for trace in traces])[order],
        tuple(sorted(gaps, key=lambda gap: gap.start_ns)),
        max(trace.resolution_ns for trace in traces),
        np.concatenate([trace.invalid_ns for trace in traces]),
    )


def _is_missing(capture: CaptureInfo, key: SignalKey) -> bool:
    own = (span.signals for span in capture.missing if span.source_id == key.source_id)
    return key.source_id not in capture.source_ids or any(not names or key.name in names for names in own)


@dataclass(frozen=True, eq=False)
class Capture(Mapping[str, Trace]):
    """The traces around one trigger, by key. Any spelling of a key that the hub accepts will do."""

    number: int
    cause: str
    """`signal`, `forced` or `auto`."""
    time_ns: int
    start_ns: int
    stop_ns: int
    missing: tuple[Missing, ...]
    """Each span for which a source has no samples. Empty if the capture is whole."""
    summaries_only: tuple[str, ...]
    """The ids of the sources whose traces are envelopes, because their raw samples were not held."""
    _traces: dict[str, Trace] = field(repr=False)
    _labels: dict[str, str] = field(repr=False)
    hub_keys: dict[str, str] = field(repr=False)
    """For each of its keys, one with which to ask the hub for the same run."""

    def __getitem__(self, key: str) -> Trace:
        if key in self._traces:
            return self._traces[key]

        def names(source_id: str) -> dict[str, int]:
            parts = (each.partition(":") for each in self._traces)
            return {name: 1 for own_id, _, name in parts if own_id == source_id}

        try:
            return self._traces[str(resolve_key(key, self._labels, names))]
        except PipelineError as error:
            raise KeyError(f"in this capture, {error}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._traces)

    def __len__(self) -> int:
        return len(self._traces)


class CaptureNews:
    """A connection posts each TriggerStates that it hears here, and scripts wait for what is in them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._captures: deque[CaptureInfo] = deque(maxlen=REMEMBERED_CAPTURES)
        self._end = ""

    def post(self, states: TriggerStates) -> None:
        held = (each.last_capture for each in states.triggers if each.last_capture)
        with self._changed:
            newest = self._captures[-1].number if self._captures else 0
            fresh = {each.number: each for each in (*held, *states.captures) if each.number > newest}
            self._captures.extend(fresh[number] for number in sorted(fresh))
            self._changed.notify_all()

    def end(self, reason: str) -> None:
        with self._changed:
            self._end = reason
            self._changed.notify_all()

    def wait(self, trigger: str, after_number: int, timeout_s: float | None) -> CaptureInfo | None:
        def find() -> CaptureInfo | None:
            for capture in self._captures:
                if capture.number > after_number and capture.trigger == trigger:
                    return capture
            if self._end:
                raise HubUnavailableError(self._end)
            return None

        with self._changed:
            return self._changed.wait_for(find, timeout_s)


class Trigger:
    """A handle on one of the hub's triggers, which goes on working when the script has ended."""

    def __init__(self, hub: _Hub, name: str) -> None:
        self._hub, self.name = hub, name
        self._seen_number = hub.ask(triggers.GetTriggers()).last_number
        self._earlier_ns: int | None = None
        """The time of the newest capture that was still under way at the arming."""

    def set(self, signal: str, **settings: Any) -> Self:
        """Replace all its settings, and make it if it is new. What is not given takes its default."""
        try:
            changes = TriggerSettings(signal=signal, **settings).model_dump()
        except ValidationError as error:
            raise field_error(error, lead="bad trigger: ") from None
        self._command(triggers.SetTrigger, **changes)
        return self

    def arm(self) -> Self:
        """Watch the samples that arrive from now on. `wait` then passes over earlier captures."""
        states = self._command(triggers.Arm)
        self._seen_number, self._earlier_ns = states.last_number, None
        for status in states.triggers:
            if status.name == self.name and status.state == "collecting" and status.latched:
                self._earlier_ns = status.latched[0]
        return self

    def disarm(self) -> None:
        self._command(triggers.Disarm)
        self._earlier_ns = None

    def force(self) -> Self:
        """Capture around the newest sample."""
        self._command(triggers.ForceTrigger)
        return self

    def stop(self, stopped: bool = True) -> None:
        """Hold the next capture rather than rearm after it."""
        self._command(triggers.StopTrigger, stopped=stopped)

    def lock(self, locked: bool = True) -> None:
        """A locked trigger can be armed, but not otherwise changed."""
        self._command(triggers.LockTrigger, locked=locked)

    def remove(self) -> None:
        self._command(triggers.RemoveTrigger)

    def status(self) -> TriggerStatus:
        for status in self._hub.ask(triggers.GetTriggers()).triggers:
            if status.name == self.name:
                return status
        raise PipelineError(f"there is no trigger {self.name!r}; set it first")

    def wait(self, timeout_s: float | None = None, signals: Sequence[str] | None = None) -> Capture:
        """The next capture that this handle has not returned. Raises TimeoutError if none comes."""
        info = self._next(timeout_s)
        if info is None:
            status = self.status()
            notes = "".join(f"; {note}" for note in status.notes)
            raise TimeoutError(
                f"no capture in {timeout_s:g} s; trigger {self.name!r} is {status.state}{notes}"
            )
        return self._read(info, signals)

    def last(self, signals: Sequence[str] | None = None) -> Capture | None:
        """The capture that the hub holds for this trigger."""
        info = self.status().last_capture
        return None if info is None else self._read(info, signals)

    def _next(self, timeout_s: float | None) -> CaptureInfo | None:
        began_s, left_s = time.monotonic(), timeout_s
        while info := self._hub.capture_news.wait(self.name, self._seen_number, left_s):
            self._seen_number, earlier_ns = info.number, self._earlier_ns
            if earlier_ns is None or info.time_ns >= earlier_ns:
                self._earlier_ns = None
            if earlier_ns is None or info.time_ns > earlier_ns:
                return info
            left_s = None if timeout_s is None else timeout_s - (time.monotonic() - began_s)
        return None

    def _command(self, kind: type[triggers.TriggerAction], /, **fields: Any) -> TriggerStates:
        try:
            command = kind(name=self.name, **fields)
        except ValidationError as error:
            raise field_error(error, lead="bad trigger: ") from None
        return self._hub.ask(command)

    def _read(self, info: CaptureInfo, keys: Sequence[str] | None) -> Capture:
        hub, known = self._hub, self._hub.signals()
        labels = {signal.source_id: signal.source_label for signal in known}
        counts: dict[str, dict[str, int]] = {source_id: {} for source_id in labels}
        for signal in known:
            counts[signal.source_id][signal.name] = signal.elements
        if keys is None:
            keys = [signal.key for signal in known if signal.source_id in info.source_ids]
        elif isinstance(keys, str):
            keys = [keys]
        resolved = (resolve_key(key, labels, counts.__getitem__) for key in keys)
        chosen = {str(found): found for found in resolved}
        hub_keys, span = {key: captured_key(info, key) for key in chosen}, (info.start_ns, info.stop_ns)
        # A source's signals of one shape have as many samples each, so one stands for thousands.
        shapes = {
            key: (found.source_id, counts[found.source_id][found.name] if found.element is None else 1)
            for key, found in chosen.items()
        }
        examples = {shape: hub_keys[key] for key, shape in shapes.items()}
        fits = {shape: hub.measure(key, *span).count <= MAX_RAW_SAMPLES for shape, key in examples.items()}
        raw = hub.read_each([hub_keys[key] for key, shape in shapes.items() if fits[shape]], *span)
        traces, coarse = {}, set[str]()
        for key, found in chosen.items():
            hub_key = hub_keys[key]
            if not fits[shapes[key]]:
                traces[key] = hub.envelope(hub_key, *span, SUMMARY_POINTS)
            elif hub_key in raw and all(gap.cause != "expired" for gap in raw[hub_key].gaps):
                traces[key] = raw[hub_key]
            else:
                traces[key] = _held_samples(hub, hub_key, *span)
            if traces[key].resolution_ns:
                coarse.add(found.source_id)
            elif not len(traces[key]) and not _is_missing(info, found):
                traces[key] = _last_before(hub, hub_key, span[0]) or traces[key]
        times_ns = info.time_ns, info.start_ns, info.stop_ns
        return Capture(
            info.number, info.cause, *times_ns, info.missing, tuple(sorted(coarse)), traces, labels, hub_keys
        )


def _last_before(hub: _Hub, key: str, start_ns: int) -> Trace | None:
    """The value that a slow signal has throughout a capture in which it has no sample."""
    found = hub.read_last(key, EARLIEST_NS, start_ns - 1, 1)
    if not found or has_expired_within(found, int(found.time_ns[0]), start_ns):
        return None
    return Trace(found.time_ns, found.values)
