"""What the window asks of the hub, and what comes back. Samples are raw until they are drawn."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

from numpy.typing import NDArray

from pipeline.protocol.results import Run, Trace
from pipeline.protocol.settings import Calibration
from pipeline.viewer.model.timeline import Interval, Timeline

Place = tuple[int, str]
"""A pane's id, and a signal's key at the hub."""
Answer = TypeVar("Answer")


class SignalRequest(NamedTuple):
    """What a pane wants of one signal for each frame."""

    key: str
    is_bits: bool = False
    elements: int = 0
    """Of a vector, of which only one update is wanted."""
    suffix: str = ""
    """Picks the run of the capture on screen."""

    @property
    def run_key(self) -> str:
        return self.key + self.suffix


@dataclass(frozen=True)
class PaneRequest:
    """What one pane wants for a frame."""

    pane_id: int
    wanted: tuple[SignalRequest, ...]
    timeline: Timeline
    width_px: int
    is_drawn: bool = True
    """False if the pane needs only the time of its newest samples."""


@dataclass(frozen=True, eq=False)
class Reading:
    """One signal over one interval. Raw samples come with the one before and the one after."""

    extent: Interval | None = None
    trace: Trace | None = None
    interval: Interval | None = None
    width_px: int = 0
    bits: Trace | None = None
    """For each column of pixels, values that between them have every state of every bit."""
    are_bits_exact: bool = True
    vector: NDArray[Any] | None = None
    error: str = ""
    newest: Run | None = None
    """The newest of the runs that were asked for, in the hub's own time."""
    suffix: str = ""
    vector_ns: int | None = None
    """The time for which `vector` was asked, unless it is the newest."""

    def shifted(self, by_ns: int) -> Reading:
        extent, interval = (
            each and Interval(each.start_ns + by_ns, each.stop_ns + by_ns)
            for each in (self.extent, self.interval)
        )
        trace, bits = (None if each is None else _shifted(each, by_ns) for each in (self.trace, self.bits))
        return replace(self, extent=extent, trace=trace, interval=interval, bits=bits)


def _shifted(trace: Trace, by_ns: int) -> Trace:
    gaps = tuple(
        replace(gap, start_ns=gap.start_ns + by_ns, stop_ns=gap.stop_ns + by_ns) for gap in trace.gaps
    )
    return replace(trace, time_ns=trace.time_ns + by_ns, gaps=gaps, invalid_ns=trace.invalid_ns + by_ns)


@dataclass(frozen=True)
class Frame:
    """The answer to all the requests of one frame."""

    readings: Mapping[Place, Reading] = field(default_factory=dict)
    edge_ns: int | None = None
    """Where a live view ends."""
    width_px: int = 1
    """Of the pane whose pixels a live view scrolls by."""
    extent: Interval | None = None
    """Of all the signals that are drawn against time."""
    newest_ns: int = 0
    """How far their newest runs have got."""
    runs: Mapping[str, Sequence[Run]] = field(default_factory=dict)
    """Of each signal that has samples."""


@dataclass(frozen=True, eq=False)
class Overview:
    """All that a hub or a file holds, for the history bar."""

    extent: Interval
    summarised: tuple[Interval, ...] = ()
    """Where the outlined signal has only summaries."""
    key: str = ""
    """Of the signal that `trace` outlines."""
    trace: Trace | None = None


class Question(NamedTuple):
    """Asks for something that is computed from one signal over one range. Equal questions share an answer."""

    key: str
    start_ns: int
    stop_ns: int
    calibration: Calibration | None
    reached_ns: int
    """How far into the range the samples have come."""
    settings: Any = None
    """Those of the pane's analysis, if it has one."""
    is_settled: bool = False
    """Whether the view has stopped, so that its newest samples matter no more than the others."""
    shot: str = ""
    """The overlaid shot that it is asked of, in that shot's own time."""

    @property
    def subject(self) -> tuple[str, int, int, Calibration | None]:
        """The samples that it is about. Its answer is no guide to any others."""
        return self.key, self.start_ns, self.stop_ns, self.calibration


@dataclass(frozen=True)
class Partial(Generic[Answer]):
    """An answer that takes several steps, as far as it has got."""

    answer: Answer
    next_step: Callable[[], Answer | Partial[Answer]]


def in_steps(advance: Callable[[], Answer], is_done: Callable[[Answer], bool]) -> Answer | Partial[Answer]:
    """Take one step of a long computation. Unless that finishes it, the result says how to take the next."""
    found = advance()
    return found if is_done(found) else Partial(found, lambda: in_steps(advance, is_done))
