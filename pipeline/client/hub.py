"""The interface that every way of reaching a hub offers."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.client.recorder import Recorder, Shots
from pipeline.client.trigger import CaptureNews, Trigger
from pipeline.errors import PipelineError
from pipeline.protocol.messages import CycleStatistics, Unsaved
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, Range, checked_range_ns
from pipeline.protocol.recorder import RecorderCommand, RecorderState
from pipeline.protocol.results import Block, Coverage, Measurement, Run, Trace
from pipeline.protocol.settings import ArrayLayout, Calibration
from pipeline.protocol.triggers import DEFAULT_TRIGGER, TriggerCommand, TriggerStates, TriggerStatus
from pipeline.protocol.triggers import MAX_HELD_RANGES as MAX_HELD_RANGES


@dataclass(frozen=True)
class Plant:
    """The control loop behind one debug service. Every text came from the network."""

    label: str
    state: str = "running"
    """`running`, `stepping`, `pausing` or `paused`."""
    cycle: int | None = None
    reason: str = ""
    """Of a stop: `pause`, `step`, or `break` and the condition."""
    forces: tuple[str, ...] = ()
    """Such as `Gain = 4`."""
    breakpoints: tuple[str, ...] = ()
    """Such as `Speed > 1.5`."""
    is_current: bool = True
    """False while the service is out of reach. The rest is then what was last seen."""


def parse_plant(event: dict[str, Any]) -> Plant:
    """From a `debugState` event."""
    status, is_current = event["status"], not event["fault"]
    if not status:
        return Plant(event["service"], is_current=is_current)
    forces = tuple(f"{each['name']} = {each['value']}" for each in status["forces"])
    points = tuple(f"{each['name']} {each['comparison']} {each['value']}" for each in status["breakpoints"])
    stop = status["state"], status["cycle"], status["reason"]
    return Plant(event["service"], *stop, forces, points, is_current)


DEFAULT_ENVELOPE_POINTS = 2400
DEFAULT_MAX_GAPS = 1000
MAX_GAPS = 100_000
YEAR_1973_NS = 10**17
"""Any date of ours in seconds, milliseconds or microseconds is a smaller number than this."""
MIN_UNIX_SECONDS = 10**8


@dataclass(frozen=True)
class SourceInfo:
    id: str
    label: str
    addr: str
    state: str
    """`connecting`, `connected` or `disconnected`."""
    total_received: int
    total_lost: int
    counters: dict[str, int]
    cycle: CycleStatistics = field(default_factory=CycleStatistics)
    samples_per_s: float = 0.0
    skew_ppm: float = 0.0
    notes: tuple[str, ...] = ()
    doubt: str = ""
    """`idle` if it answers but has stopped sending; `unknown` if all this is out of date; else empty."""


@dataclass(frozen=True)
class SignalInfo:
    source_id: str
    source_label: str
    name: str
    unit: str
    dtype: np.dtype[Any]
    """The type of the values that queries give."""
    shape: tuple[int, ...]
    """Of one cycle's values: (), (elements,) or (rows, columns)."""
    sampling_rate_hz: float
    """As declared; 0 if it was not."""
    is_time: bool
    """Whether other signals take their times from this one."""
    range: tuple[float, float] | None = None
    """As declared, if it was: finite, and rising."""
    layout: ArrayLayout = "burst"
    layouts: tuple[ArrayLayout, ...] = ()
    """Those that it can be given; none for a scalar."""
    matrix: str = ""
    """The name of the matrix of which it is one channel. The two fields above are then the matrix's."""

    @property
    def key(self) -> str:
        return f"{self.source_id}:{self.name}"

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


def checked_max_gaps(max_gaps: int) -> int:
    if not 0 <= max_gaps <= MAX_GAPS:
        raise PipelineError(f"max_gaps is 0 to {MAX_GAPS:,}, not {max_gaps}")
    return int(max_gaps)


class Hub(ABC):
    """A connection to a hub. Its methods may be called from any thread.

    A key is `source:signal`, with the source's id or label, or just `signal` if only one source has it.
    `signal[i]` picks element i of each update, and a Run's `suffix` picks that run. Ranges include both ends.
    """

    _capture_news: CaptureNews

    @abstractmethod
    def sources(self) -> list[SourceInfo]: ...

    @abstractmethod
    def signals(self) -> list[SignalInfo]: ...

    @abstractmethod
    def add_source(self, addr: str = "", label: str = "", **settings: Any) -> str:
        """Start receiving from `HOST:PORT`, and return the source's id.

        With `marte_cfg=PATH`, listen to that application's stock UDPSender instead: on `addr` if it is
        given, and otherwise on loopback. The file is read here, not by the hub.
        """

    @abstractmethod
    def remove_source(self, source: str) -> None:
        """Stop receiving from the source with this id or label, and free its rings."""

    @abstractmethod
    def keep(self, seconds: float) -> None:
        """Ask for rings that hold this much, for as long as this connection is open."""

    @abstractmethod
    def extent(self, key: str) -> tuple[int, int] | None:
        """The earliest and latest times of the samples held, raw or summarised; None if there are none."""

    def runs(self, key: str) -> list[Run]:
        """Oldest first. There is more than one only where a run starts before the last one has ended."""
        extent = self.extent(key)
        return [Run(*extent)] if extent else []

    @abstractmethod
    def read(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Trace:
        """Every raw sample that is held in the range, run after run."""

    @abstractmethod
    def envelope(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        points: int = DEFAULT_ENVELOPE_POINTS,
    ) -> Trace:
        """At most `points` samples: all of them if they fit, otherwise each column's extremes."""

    @abstractmethod
    def measure(self, key: str, start_ns: int = EARLIEST_NS, stop_ns: int = LATEST_NS) -> Measurement: ...

    @abstractmethod
    def coverage(
        self,
        key: str,
        start_ns: int = EARLIEST_NS,
        stop_ns: int = LATEST_NS,
        max_gaps: int = DEFAULT_MAX_GAPS,
    ) -> Coverage:
        """What is held of the range, raw or summarised, and what lacks. It reads next to no samples.

        Beyond `max_gaps`, the nearest gaps of a cause are joined. With 0, none is looked for.
        """

    @abstractmethod
    def blocks(self, key: str, timeout_s: float | None = None) -> Iterator[Block]:
        """Each sample that arrives from this call on, once. Ends after `timeout_s` without any."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _ask_triggers(self, command: TriggerCommand | None) -> TriggerStates:
        """Carry out the command, if any. From the first call on, `_capture_news` hears of every capture."""

    def _asked_range_ns(self, key: str, start_ns: float, stop_ns: float) -> tuple[int, int]:
        """Refuses the mistakes that would otherwise give nothing, or everything, with no sign."""
        first_ns, last_ns = checked_range_ns(start_ns, stop_ns)
        if first_ns > last_ns + 1:  # One more is the empty range of a loop that finds nothing new.
            raise PipelineError(f"the range ends before it starts ({start_ns} to {stop_ns}); swap its ends")
        is_early = EARLIEST_NS < last_ns < YEAR_1973_NS
        if is_early or (MIN_UNIX_SECONDS <= first_ns < YEAR_1973_NS and last_ns == LATEST_NS):
            extent = self.extent(key)  # A host with no battery may really think that it is 1970.
            if extent and extent[0] >= YEAR_1973_NS:
                raise PipelineError(
                    f"{stop_ns if is_early else start_ns} is not a time in nanoseconds since 1970, as a range"
                    f" needs; {key[:80]!r} has {extent[0]} to {extent[1]}"
                )
        return first_ns, last_ns

    def read_each(self, keys: Sequence[str], start_ns: int, stop_ns: int) -> dict[str, Trace]:
        """As `read`. A hub may share work between the signals, and leave out a key that names none."""
        return {key: self.read(key, start_ns, stop_ns) for key in keys}

    def _ask_recorder(self, command: RecorderCommand) -> RecorderState:
        raise PipelineError("this hub has no recorder, so it keeps no recordings or shots")

    def _open_archive(self, name: str, path: str) -> Hub:
        """A shot or a recording, given what a query calls it and where it is on the hub's machine."""
        raise PipelineError("this hub has no shots or recordings")

    def _recording_path(self, path: str | os.PathLike[str]) -> str:
        """As the hub is to be told it."""
        return os.fspath(path)

    def recorder(self) -> Recorder:
        return Recorder(self)

    def shots(self) -> Shots:
        return Shots(self)

    def trigger(self, name: str = DEFAULT_TRIGGER) -> Trigger:
        return Trigger(self, name)

    def triggers(self) -> list[TriggerStatus]:
        return list(self._ask_triggers(None).triggers)

    def latest(self, key: str, seconds: float) -> Trace:
        """The raw samples of the window that ends at the signal's newest one, and are of its run."""
        if not seconds >= 0:
            raise PipelineError(f"a window is 0 s or more, not {seconds} s")
        run = (self.runs(key) or [Run(EARLIEST_NS, EARLIEST_NS)])[-1]
        start_ns = run.stop_ns - round(min(seconds * 1e9, LATEST_NS)) + 1
        return self.read(key + run.suffix, start_ns, run.stop_ns)

    @property
    def is_answering(self) -> bool:
        """False once the hub, or the link to it, has been silent for a few seconds. It never blocks."""
        return True

    def plants(self) -> list[Plant]:
        """Those of the hub's debug services. The first call starts watching them, so ask again soon."""
        return []

    @property
    def short_samples(self) -> int:
        """`envelopes` of this many points give what `read` would, wherever that fits. 0 if they do not."""
        return 0

    @abstractmethod
    def extents(self, keys: Sequence[str]) -> dict[str, tuple[int, int] | None]:
        """As `extent`. Cheap enough for each frame, so a base-protocol hub's start may be approximate."""

    def runs_of(self, keys: Sequence[str]) -> dict[str, list[Run]]:
        """As `runs`, and as cheap as `extents`."""
        return {key: [Run(*extent)] if extent else [] for key, extent in self.extents(keys).items()}

    @abstractmethod
    def envelopes(
        self, keys: Sequence[str], start_ns: int, stop_ns: int, points: int
    ) -> dict[str, Trace]: ...

    @abstractmethod
    def hold(self, ranges: Sequence[Range | HeldRange], keys: Sequence[str] = ()) -> list[str]:
        """Keep signals' samples in these ranges after the rings and the history have rolled, for any query.

        It replaces what this connection held before, and lasts as long as the connection. Returns a line for
        each thing that is not kept at full resolution. Repeat it every second or so, since those can change.
        """

    @abstractmethod
    def calibrations(self) -> list[Calibration]: ...

    @abstractmethod
    def calibrate(self, entry: Calibration) -> None:
        """`calibrations` shows it once this returns."""

    @abstractmethod
    def set_layout(self, source_id: str, name: str, layout: ArrayLayout) -> None:
        """Say what an array's elements are. `name` is as the producer sends it."""

    @abstractmethod
    def save_sources(self) -> str:
        """Have the hub write its sources and calibration to its SourcesFile. Returns the path."""

    def reload_sources(self) -> str:
        """Have it take that file's calibration, and add the sources that it lacks. Returns the path."""
        raise PipelineError("only a live StreamHub Pipeline can be told from here to reload its sources")

    def unsaved(self) -> Unsaved:
        """What `save_sources` would keep from a restart. Nothing, if the hub cannot tell."""
        return Unsaved()

    is_remote = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


SHORT_SAMPLES = 4096
"""A query costs more than this many samples do, so signals with fewer are read many at a time."""


class HeldRange(NamedTuple):
    """A range of time to keep."""

    start_ns: int
    stop_ns: int
    keys: tuple[str, ...] = ()
    """Its signals, if they are not those of the whole request."""
    is_spare: bool = False
    """Whether it is kept only in case the user returns. It then gives way to others, and has no notes."""

    @property
    def range_ns(self) -> Range:
        return self.start_ns, self.stop_ns


def checked_hold(ranges: Sequence[Range | HeldRange], keys: Sequence[str]) -> tuple[HeldRange, ...]:
    """Each once, and with its keys."""
    given = (HeldRange(*each) for each in ranges)
    held = dict.fromkeys(
        HeldRange(*checked_range_ns(*each.range_ns), tuple(each.keys or keys), each.is_spare)
        for each in given
    )
    if len(held) > MAX_HELD_RANGES:
        raise PipelineError(f"a connection can hold {MAX_HELD_RANGES} ranges, not {len(held)}")
    if any(each.start_ns > each.stop_ns for each in held):
        raise PipelineError("a range to hold cannot end before it starts")
    return tuple(held)
