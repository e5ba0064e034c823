"""Queries: the commands that read samples, of the live hub or of a shot, and their replies.

A `Query` is carried out by its handler in client/queries.py, in the script's own process or in a gateway.
Those that give traces or keep state between replies have their handlers in gateway/queries/ instead.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from pipeline.protocol.messages import CycleStatistics, Done
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS, Range, range_of_seconds, seconds
from pipeline.protocol.results import Coverage, Measurement, Run, Trace
from pipeline.protocol.schema import Command, CommandFields, ReplyType, RequestId, command, event
from pipeline.protocol.settings import MAX_WINDOW_S, ArrayLayout, Calibration, Scale
from pipeline.protocol.spelling import Json, Spelt, Wire, write_fields
from pipeline.protocol.triggers import MAX_HELD_RANGES

DEFAULT_ENVELOPE_POINTS = 2400
DEFAULT_MAX_GAPS = 1000
MAX_GAPS = 100_000
MAX_FRAME_SIGNALS = 256
MAX_CURSOR_TIMES = 8
MAX_NEWEST_SAMPLES = 65_536

Handle = Annotated[int, Field(strict=True)] | Annotated[str, Field(max_length=64)]
"""The name of a subscription or a cursor. The client chooses it, and it is private to that client."""
_Time = Annotated[int, Field(ge=EARLIEST_NS, le=LATEST_NS)]
_Count = Annotated[int, Field(ge=1)]
_Points = Annotated[int, Field(ge=2)]
_Number = Annotated[float, Wire.NON_FINITE]


class Query(Command[ReplyType]):
    """A command that reads samples, or what is known about them."""

    shot: Annotated[str, Field(min_length=1, max_length=320, coerce_numbers_to_str=True)] | None = None
    """What to read in place of the live hub: a shot's name, or `recordings/` and a recording's."""

    @property
    def is_slow(self) -> bool:
        """Whether a gateway keeps it out of the threads that serve small replies. True unless known."""
        return True

    @property
    def scanned_keys(self) -> list[str]:
        """The signals whose samples it goes through. A gateway refuses too many of those on disk."""
        return []


class Ranged(CommandFields):
    """A range of time. Each end is in Unix seconds, or in exact nanoseconds, or open."""

    t0: float | None = None
    t1: float | None = None
    start_ns: _Time | None = None
    stop_ns: _Time | None = None

    @property
    def range_ns(self) -> Range:
        start_ns, stop_ns = self.start_ns, self.stop_ns
        if start_ns is None:
            start_ns = EARLIEST_NS if self.t0 is None else range_of_seconds(self.t0, self.t0)[0]
        if stop_ns is None:
            stop_ns = LATEST_NS if self.t1 is None else range_of_seconds(self.t1, self.t1)[1]
        return start_ns, stop_ns


class SignalQuery(Ranged, Query[ReplyType]):
    """A query about one signal over a range. Most new queries are of this kind."""

    signal: str
    """A key."""

    @property
    def scanned_keys(self) -> list[str]:
        return [self.signal]


class SignalsQuery(Query[ReplyType]):
    """A query about several signals. A gateway makes a list of `signals` before it is carried out."""

    signals: str | list[str] = ""
    """Keys, as an array or joined by commas. By default, every signal."""

    @property
    def keys(self) -> list[str]:
        assert isinstance(self.signals, list)
        return self.signals


# What there is


@dataclass(frozen=True)
class SourceInfo:
    """A source, and how it is doing."""

    id: str
    label: str
    addr: str
    state: str
    """`connecting`, `connected` or `disconnected`."""
    total_received: int
    """In updates, as is the next."""
    total_lost: int
    counters: dict[str, int]
    cycle: Annotated[CycleStatistics, Wire.FLAT] = field(default_factory=CycleStatistics)
    samples_per_s: float = 0.0
    skew_ppm: float = 0.0
    notes: tuple[str, ...] = ()
    doubt: str = ""
    """`idle` if it answers but has stopped sending; `unknown` if all this is out of date; else empty."""


@dataclass(frozen=True)
class SignalInfo:
    """A signal, as queries give it."""

    source_id: str
    source_label: str
    name: str
    unit: str
    dtype: np.dtype[Any]
    """The type of the values that queries give."""
    shape: tuple[int, ...]
    """Of one cycle's values: empty, the number of elements, or the rows and columns."""
    sampling_rate_hz: Annotated[float, Spelt("samplingRate")]
    """As declared; 0 if it was not."""
    is_time: bool
    """Whether other signals take their times from this one."""
    range: tuple[float, float] | None = None
    """The two limits that the producer declared, if they are finite and rising."""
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


class Description(NamedTuple):
    """The sources and signals of the hub, or of a shot."""

    sources: list[SourceInfo]
    signals: Annotated[list[SignalInfo] | None, Wire.OPTIONAL] = None
    calibration: Annotated[list[Calibration] | None, Spelt("cal"), Wire.OPTIONAL] = None
    """Of a shot: the calibration that it was kept with."""
    notes: Annotated[list[str] | None, Wire.OPTIONAL] = None
    """Of a shot: a line for each thing that it lacks."""


@command("describe", right="watch", reply="description")
class Describe(Query[Description]):
    """Lists the sources and their signals."""

    signals: bool = True
    """Whether to list the signals."""


class Extent(NamedTuple):
    """The times of a signal's earliest and latest samples."""

    start_ns: int
    stop_ns: int
    runs: Annotated[list[Run] | None, Wire.OPTIONAL] = None
    """Oldest first."""

    def to_wire(self) -> Json:
        """Also `t0` and `t1`, the same times in Unix seconds."""
        return {"t0": seconds(self.start_ns), "t1": seconds(self.stop_ns), **write_fields(self)}


class Extents(NamedTuple):
    """How far some signals reach."""

    signals: dict[str, Extent | None]
    """By key; null for a signal that has no samples."""
    unknown: dict[str, str]
    """The keys that name no signal, each with the reason."""


@command("getExtent", right="watch", reply="extent")
class GetExtent(SignalsQuery[Extents]):
    """Asks how far signals reach, raw or summarised."""

    skip_unknown: bool = False
    """Leaves unknown keys out without a word."""
    runs: bool = False
    """Lists each signal's runs too."""

    @property
    def is_slow(self) -> bool:
        return False


@command("getCoverage", right="watch", reply="coverage")
class GetCoverage(SignalQuery[Coverage]):
    """Asks which parts of a range are raw, which are summarised, and which are missing."""

    max_gaps: Annotated[int, Field(ge=0, le=MAX_GAPS)] = DEFAULT_MAX_GAPS
    """Beyond this many, the nearest gaps of one cause are joined."""

    @property
    def is_slow(self) -> bool:
        """Counting gaps takes as long as there are many."""
        return self.max_gaps > 0

    @property
    def scanned_keys(self) -> list[str]:
        return []


# Measurements


class Measurements(NamedTuple):
    """The statistics of some signals."""

    signals: dict[str, Measurement]
    """By key."""
    unknown: dict[str, str]
    """The keys that name no signal, each with the reason."""


@command("measure", right="watch", reply="measurement")
class Measure(SignalsQuery[Measurements], Ranged):
    """Computes statistics of every finite sample in a range, however long it is."""

    @property
    def is_slow(self) -> bool:
        """Summaries answer most of it."""
        return False

    @property
    def scanned_keys(self) -> list[str]:
        return self.keys


@dataclass(frozen=True)
class Figures:
    """An oscilloscope's measurements. One that does not exist is null."""

    note: str
    count: int
    invalid: Annotated[int, Spelt("invalidCount")]
    minimum: Annotated[_Number, Spelt("min")]
    maximum: Annotated[_Number, Spelt("max")]
    peak_to_peak: _Number
    mean: _Number
    rms: _Number
    deviation: _Number
    frequency_hz: _Number
    rise_s: _Number
    duty: _Number
    """From 0 to 1."""


class Analysis(NamedTuple):
    """Measurements and cursor values."""

    values: Annotated[list[float | str | None] | None, Wire.OPTIONAL] = None
    """One for each of `atNs`, or null where there is none."""
    figures: Annotated[Figures | None, Wire.OPTIONAL] = None
    partial: Annotated[bool | None, Wire.OPTIONAL] = None
    """Whether raw samples are left to read."""


@command("analyse", right="watch", reply="analysis")
class Analyse(SignalQuery[Analysis]):
    """Makes an oscilloscope's measurements of raw * scale + offset. Frequency, rise time and duty are of the
    newest million samples."""

    scale: Scale = 1.0
    offset: float = 0.0
    figures: bool = True
    """Whether to make the measurements, and not only read the cursors."""
    whole: bool = False
    """Begins to read all the samples. `analyseMore` goes on with it."""
    at_ns: Annotated[list[_Time], Field(max_length=MAX_CURSOR_TIMES, default_factory=list)]
    """The times of cursors."""


@command("analyseMore", right="watch", reply="analysis")
class AnalyseMore(Command[Analysis]):
    """Reads up to a million more samples for this client's last `analyse` with `whole`. Repeat it while the
    reply is `partial`."""


# Samples


class ZoomReply(NamedTuple):
    """Samples, as JSON.

    It may be large, so gateway/queries/zoom.py writes it in slices, and never makes one of these.
    """

    signals: dict[str, Any]
    """By key."""
    unknown: Annotated[dict[str, str] | None, Wire.OPTIONAL] = None
    """Added: the keys that name no signal, each with the reason."""


@command("zoom", right="watch", reply="zoom", is_from_streamhub=True)
class Zoom(Query[ZoomReply]):
    """Reads signals over a range, as JSON."""

    t0: float
    """Unix seconds, as is `t1`. Both ends are included."""
    t1: float
    n: float | None = None
    """The most points for each signal: by default 2,400, or `MaxPoints` if that is less. 0 or less gives
    every raw sample. A fraction is dropped, since a client may work it out from a width in pixels."""
    signals: str | list[str] = ""
    """Keys, joined by commas or (added) as an array. By default, every signal."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.t0 > self.t1:
            raise ValueError(f"t0 ({self.t0}) is after t1 ({self.t1})")
        return self


class Rest(NamedTuple):
    """The `read` that gives the next part. It begins with the last sample of this one."""

    signal: str
    start_ns: int
    stop_ns: int


class Samples(NamedTuple):
    """A frame of traces, with one signal's samples or envelope."""

    req_id: RequestId
    traces: dict[str, Trace]
    runs: Annotated[list[Run] | None, Wire.OPTIONAL] = None
    """The runs in the range, if there are several and they do not fit. This reply is of the first."""
    rest: Annotated[Rest | None, Wire.OPTIONAL] = None


@command("read", right="watch", reply="samples")
class Read(SignalQuery[Samples]):
    """Reads one signal in its own type, with exact times."""

    n: _Points | None = None
    """Asks for an envelope of at most this many points, in place of raw samples."""
    first: _Count | None = None
    """Asks for only the first so many raw samples. More than `MaxZoomPoints` must be of one run."""
    last: _Count | None = None
    """The same, for the last so many."""

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if sum(each is not None for each in (self.n, self.first, self.last)) > 1:
            raise ValueError("give at most one of n, first and last")
        return self


class Envelopes(NamedTuple):
    """A frame of traces, with an envelope for each key."""

    req_id: RequestId
    traces: dict[str, Trace]


@command("getEnvelopes", right="watch", reply="envelopes")
class GetEnvelopes(Ranged, Query[Envelopes]):
    """Reads the envelopes of several signals. Unknown keys are left out."""

    signals: Annotated[list[str], Field(max_length=MAX_FRAME_SIGNALS)]
    """Keys."""
    n: _Points = DEFAULT_ENVELOPE_POINTS
    """The most points for each."""


# Following a signal, sample by sample


@command("follow", right="watch")
class Follow(Query[Done]):
    """Puts a cursor at a live signal's newest sample, for `nextBlock`."""

    id: Handle
    """A number or a string that names the cursor."""
    signal: str
    """A key."""

    @model_validator(mode="after")
    def _check_live(self) -> Self:
        if self.shot is not None:
            raise ValueError("a shot gets no new samples; use read")
        return self


class BlockReply(NamedTuple):
    """A frame of traces, with the raw samples since the last one. It has no trace if there are none."""

    req_id: RequestId
    id: Handle
    traces: dict[str, Trace]
    overrun_samples: int = 0
    """How many samples left the ring unread just before these."""
    ended: bool = False
    """True once the source has been removed."""


@command("nextBlock", right="watch", reply="block")
class NextBlock(Command[BlockReply]):
    """Takes the samples that have come since the cursor's last block. It is answered at once."""

    id: Handle


@command("unfollow", right="watch")
class Unfollow(Command[Done]):
    """Forgets a cursor."""

    id: Handle


# Subscriptions


@event("view")
class SubscriptionFrame(NamedTuple):
    """A frame of traces, with all that a subscription shows now."""

    id: Handle
    req_id: RequestId
    """That of the `subscribe` which it answers."""
    unknown: dict[str, str]
    """The keys that name no signal, each with the reason."""
    start_ns: int
    stop_ns: int
    traces: dict[str, Trace]


@command("subscribe", right="watch")
class Subscribe(Ranged, Query[Done]):
    """Asks for a `view` frame whenever the samples in a range change. It replaces one with the same `id`."""

    id: Handle
    """A number or a string that names the subscription."""
    signals: Annotated[list[str], Field(min_length=1, max_length=MAX_FRAME_SIGNALS)]
    """Keys."""
    n: _Points = DEFAULT_ENVELOPE_POINTS
    """The most points for each."""
    window_s: Annotated[float | None, Field(gt=0, le=MAX_WINDOW_S)] = None
    """In place of a range: a live window that ends at the last sample of any signal's newest run."""
    rate_hz: Annotated[float, Field(ge=0.01, le=60)] = 30.0
    """The most frames in a second."""
    shared_edge: bool = False
    """Ends a live window where the oscilloscope's ends."""
    neighbours: bool = False
    """Adds the nearest sample on either side of the range to a trace that is raw."""
    newest: Annotated[int, Field(ge=1, le=MAX_NEWEST_SAMPLES)] | None = None
    """In place of a window or a range: each signal's last so many samples."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.window_s is not None and self.range_ns != (EARLIEST_NS, LATEST_NS):
            raise ValueError("give windowSec for a live view or a range for a fixed one, not both")
        if self.newest and (self.window_s is not None or self.range_ns[0] != EARLIEST_NS):
            raise ValueError("newest takes neither windowSec nor the start of a range")
        return self


@command("unsubscribe", right="watch")
class Unsubscribe(Command[Done]):
    """Ends a subscription."""

    id: Handle


# Holds


class RangeToHold(Ranged):
    """A range whose samples are to be kept."""

    signals: list[str] = Field(default_factory=list)
    """Its keys, if they are not those of the whole request."""
    spare: bool = False
    """Marks one that the user may return to. It gives way to anyone's other ranges, and has no notes."""


@event("held")
class Held(NamedTuple):
    """The answer to `hold`. It is sent again, with no `reqId`, whenever the notes change."""

    notes: list[str]
    """A line for each thing that is not kept at full resolution."""


@command("hold", right="watch", reply="held")
class HoldRanges(Command[Held]):
    """Keeps samples after the rings and the history have moved on. It replaces this client's last `hold`."""

    ranges: Annotated[list[RangeToHold], Field(max_length=MAX_HELD_RANGES)]
    """An empty array ends the hold."""
    signals: list[str] = Field(default_factory=list)
    """Keys. Unknown ones are passed over."""
