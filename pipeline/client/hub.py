"""The interface that every way of reaching a hub offers."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pipeline.client.recorder import Recorder, Shots
from pipeline.client.trigger import CaptureNews, Trigger
from pipeline.errors import PipelineError
from pipeline.protocol.messages import CycleStatistics
from pipeline.protocol.recorder import RecorderCommand, RecorderState
from pipeline.protocol.settings import ArrayLayout
from pipeline.protocol.triggers import DEFAULT_TRIGGER, TriggerCommand, TriggerStates, TriggerStatus
from pipeline.store.results import Block, Coverage, Measurement, Run, Trace

DEFAULT_ENVELOPE_POINTS = 2400
DEFAULT_MAX_GAPS = 1000
MAX_GAPS = 100_000
EARLIEST_NS = -(2**62)
LATEST_NS = 2**62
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


def checked_range_ns(start_ns: float, stop_ns: float) -> tuple[int, int]:
    if start_ns != start_ns or stop_ns != stop_ns:
        raise PipelineError(f"a range is two times in nanoseconds, not {start_ns} to {stop_ns}")
    start_ns, stop_ns = (max(min(each, LATEST_NS), EARLIEST_NS) for each in (start_ns, stop_ns))
    return int(start_ns), int(stop_ns)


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

    def _read_each(self, keys: Sequence[str], start_ns: int, stop_ns: int) -> dict[str, Trace]:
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
