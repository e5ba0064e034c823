"""What a query gives back. Times are int64 nanoseconds of the hub's wall time since the Unix epoch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.protocol.spelling import Json, Spelt, Wire, read_fields, write_fields

GapCause = Literal[
    "loss",
    "pause",
    "restart",
    "outage",
    "config",
    "expired",
    "overrun",
    "damaged",
    "not held",
    "stalled",
    "silent",
]


class StreamPosition(NamedTuple):
    """Where a cycle comes in all that its source has sent. Positions rise even where wall time does not."""

    generation: int
    cycle: int

    def __str__(self) -> str:
        return f"{self.generation}.{self.cycle}"


STREAM_START, STREAM_END = StreamPosition(-(2**62), 0), StreamPosition(2**62, 0)
_POSITION = r"(?:(-?[0-9]{1,19})\.([0-9]{1,19}))?"
_SUFFIX = re.compile(rf"@{_POSITION}~{_POSITION}\Z")


class StreamRange(NamedTuple):
    """Picks the runs that have any of these positions, each up to where a later one starts."""

    first: StreamPosition = STREAM_START
    last: StreamPosition = STREAM_END

    @property
    def suffix(self) -> str:
        """As the end of a key spells it."""
        first = "" if self.first == STREAM_START else self.first
        last = "" if self.last == STREAM_END else self.last
        return f"@{first}~{last}"

    @classmethod
    def split_from(cls, key: str) -> tuple[str, StreamRange | None]:
        """A key without its suffix, and what that picks."""
        if (found := _SUFFIX.search(key)) is None:
            return key, None
        first = StreamPosition(int(found[1]), int(found[2])) if found[1] else STREAM_START
        last = StreamPosition(int(found[3]), int(found[4])) if found[3] else STREAM_END
        return key[: found.start()], cls(first, last)


@dataclass(frozen=True)
class Run:
    """A part of a signal's stream over which wall time only rises. The next starts where time steps back.

    So a producer's runs count as one here for as long as each starts after the last has ended.
    """

    start_ns: int
    stop_ns: int
    """The times of its first and last sample."""
    stream: Annotated[StreamRange | None, Wire.NEVER] = None
    """None on a hub that cannot tell runs apart."""

    @property
    def suffix(self) -> str:
        """Add it to the signal's key, to ask about this run alone."""
        return self.stream.suffix if self.stream else ""

    def meets(self, start_ns: int, stop_ns: int) -> bool:
        return max(start_ns, self.start_ns) <= min(stop_ns, self.stop_ns)

    def to_wire(self) -> Json:
        """Also `suffix`: added to the signal's key, it picks this run alone."""
        return {**write_fields(self), "suffix": self.suffix}

    @classmethod
    def from_wire(cls, members: Json) -> Run:
        return cls(**read_fields(cls, members), stream=StreamRange.split_from(members["suffix"])[1])


def extent_of_runs(runs: Sequence[Run]) -> tuple[int, int] | None:
    return (min(run.start_ns for run in runs), max(run.stop_ns for run in runs)) if runs else None


@dataclass(frozen=True)
class Gap:
    """No samples lie between the two at `start_ns` and `stop_ns`, and no line should join them.

    `loss`: updates went missing. `pause`: the producer sent nothing for that time. `restart`: its
    time or counter began again, which opens an epoch. `outage`: the hub was not listening.
    `config`: the producer changed its signals. `expired`: what lay between is no longer held.
    `overrun`: the recorder fell behind, and the rings rolled before it had written them.
    `damaged`: a file has them, but fails its check.

    A gap may have no sample on one side, and then ends just outside the range or the summaries. So it is
    with some that are `expired`, and with three causes that only a Coverage has. `not held`: the range starts
    before the oldest sample. `stalled`: the samples stop within it. `silent`: they stopped before it.

    Where the next run overlaps the last, the `restart` between them stops earlier than it starts.
    """

    start_ns: int
    stop_ns: int
    cause: GapCause
    lost_updates: Annotated[int, Spelt("lost")] = 0
    """How many updates went missing."""


@dataclass(frozen=True)
class CountedGap(Gap):
    """A gap, with what it lacks of one range. Both figures stay true when gaps are joined."""

    samples: int = 0
    """Those that have expired, or else those that would have come at the signal's own rate."""
    lacking_ns: int = 0
    """The time that they stand for: a missed sample lacks one period, not the two between its neighbours."""


class SampleSpan(NamedTuple):
    """All the samples that the hub received between two times. There may be gaps among them."""

    start_ns: int
    stop_ns: int
    samples: int


@dataclass(frozen=True)
class Coverage:
    """What is held of one signal over a range, in rings, holds and files together. Each list is oldest first.

    Every sample of the range is either in one of the `raw` spans, or within one of the `gaps`.
    """

    raw: tuple[SampleSpan, ...]
    summarised: tuple[SampleSpan, ...]
    """Where only summaries are left. Each is also within an `expired` gap."""
    gaps: tuple[CountedGap, ...]

    @property
    def is_whole(self) -> bool:
        return not (self.gaps or self.summarised)

    @property
    def raw_samples(self) -> int:
        """As many as `read` gives."""
        return sum(span.samples for span in self.raw)

    @property
    def summarised_samples(self) -> int:
        return sum(span.samples for span in self.summarised)

    @property
    def lacking_samples(self) -> int:
        return sum(gap.samples for gap in self.gaps)

    @property
    def lacking_ns(self) -> int:
        return sum(gap.lacking_ns for gap in self.gaps)

    def lacks(self) -> dict[GapCause, tuple[int, int]]:
        """By cause, the samples and the nanoseconds that lack."""
        totals: dict[GapCause, tuple[int, int]] = {}
        for gap in self.gaps:
            samples, lacking_ns = totals.get(gap.cause, (0, 0))
            totals[gap.cause] = samples + gap.samples, lacking_ns + gap.lacking_ns
        return totals


class Seam(NamedTuple):
    """Where in a trace a run begins that overlaps an earlier one: how many of each thing come before it."""

    samples: int
    gaps: int
    """The next gap is the `restart` between the two runs."""
    invalid_spans: int


@dataclass(frozen=True, eq=False)
class Trace:
    """Real samples of one signal: run after run, and each in time order. The arrays are the caller's own.

    Values have the signal's own type; a quantised signal reads as float64.
    """

    time_ns: NDArray[np.int64]
    values: NDArray[Any]
    gaps: tuple[Gap, ...] = ()
    """Those that touch the range. An envelope merges gaps that are closer than its resolution."""
    resolution_ns: int = 0
    """0 when every sample is here. Otherwise these are the minimum and maximum of spans this long."""
    invalid_ns: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """In an envelope, the [start, stop] of each span that holds NaN or an infinity."""
    seams: tuple[Seam, ...] = ()
    """Empty unless runs overlap in the range."""

    def __len__(self) -> int:
        return len(self.time_ns)

    @property
    def time_s(self) -> NDArray[np.float64]:
        """Unix seconds, which float64 holds only to 238 ns."""
        seconds, rest_ns = np.divmod(self.time_ns, 10**9)
        return np.asarray(seconds + rest_ns / 1e9, np.float64)

    def by_run(self) -> list[Trace]:
        """Its parts between the seams, oldest first. Time only rises in each."""
        if not self.seams:
            return [self]
        edges = Seam(0, -1, 0), *self.seams, Seam(len(self), len(self.gaps), len(self.invalid_ns))
        return [
            Trace(
                self.time_ns[first.samples : end.samples],
                self.values[first.samples : end.samples],
                self.gaps[first.gaps + 1 : end.gaps],
                self.resolution_ns,
                self.invalid_ns[first.invalid_spans : end.invalid_spans],
            )
            for first, end in pairwise(edges)
        ]

    def with_runs(self, parts: Sequence[Trace]) -> Trace:
        """With these in place of those that `by_run` gives."""
        return _joined(parts, [self.gaps[seam.gaps] for seam in self.seams])


def has_expired_within(trace: Trace, start_ns: int, stop_ns: int) -> bool:
    """Whether samples that lay between two times are no longer held."""
    return any(g.cause == "expired" and g.start_ns < stop_ns and g.stop_ns > start_ns for g in trace.gaps)


def join_runs(found: Sequence[tuple[Run, Trace]]) -> Trace:
    """One trace from what each of one run or more has of a range, oldest first."""
    kept = [(run, trace) for run, trace in found if len(trace) or trace.gaps or trace.resolution_ns]
    runs, traces = zip(*(kept or found[-1:]), strict=True)
    restarts = [Gap(earlier.stop_ns, later.start_ns, "restart") for earlier, later in pairwise(runs)]
    return _joined(traces, restarts)


def joined_values(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """In a type that holds each value exactly, since a new CONFIG may have changed a signal's."""
    filled = [array for array in arrays if len(array)] or arrays[-1:]
    if len(filled) == 1:
        return filled[0]
    with np.errstate(invalid="ignore"):  # A NaN may be a signalling one.
        return np.concatenate(filled, dtype=_exact_type(filled), casting="unsafe")


def _exact_type(arrays: Sequence[NDArray[Any]]) -> np.dtype[Any]:
    """numpy's own choice for a 64-bit integer beside another kind is float64, which rounds beyond 2^53."""
    common = np.result_type(*{array.dtype for array in arrays})
    integers = [array for array in arrays if array.dtype.kind in "iu"]
    if common != np.float64 or not integers:
        return common
    lowest, highest = min(int(a.min()) for a in integers), max(int(a.max()) for a in integers)
    if len(integers) == len(arrays):
        for dtype in (arrays[-1].dtype, np.dtype(np.int64), np.dtype(np.uint64)):
            if np.iinfo(dtype).min <= lowest and highest <= np.iinfo(dtype).max:
                return dtype
    return common if max(-lowest, highest) <= 2**53 else np.dtype(np.longdouble)


def _joined(parts: Sequence[Trace], restarts: Sequence[Gap]) -> Trace:
    if len(parts) == 1:
        return parts[0]
    gaps, seams, samples, invalid_spans = list(parts[0].gaps), [], 0, 0
    for (earlier, later), restart in zip(pairwise(parts), restarts, strict=True):
        samples, invalid_spans = samples + len(earlier), invalid_spans + len(earlier.invalid_ns)
        seams.append(Seam(samples, len(gaps), invalid_spans))
        gaps += restart, *later.gaps
    return Trace(
        np.concatenate([part.time_ns for part in parts]),
        joined_values([part.values for part in parts]),
        tuple(gaps),
        max(part.resolution_ns for part in parts),
        np.concatenate([part.invalid_ns for part in parts]),
        tuple(seams),
    )


@dataclass(frozen=True, eq=False)
class Block(Trace):
    """The samples that arrived since the previous block."""

    overrun_samples: int = 0
    """How many left the ring unread just before these, because the reader fell behind."""


@dataclass(frozen=True)
class Measurement:
    """Statistics of the finite samples in a range; NaN where there are none."""

    count: int
    """All samples, the invalid ones included."""
    invalid: Annotated[int, Spelt("invalidCount")]
    """How many of them are NaN or infinite."""
    minimum: Annotated[float, Spelt("min"), Wire.NON_FINITE]
    maximum: Annotated[float, Spelt("max"), Wire.NON_FINITE]
    mean: Annotated[float, Wire.NON_FINITE]
    rms: Annotated[float, Wire.NON_FINITE]
    resolution_ns: int = 0
    """0 when exact. Otherwise raw samples have expired, and the range's ends are only this precise."""
    gaps: Annotated[tuple[Gap, ...], Wire.OPTIONAL] = ()
    """Where the hub had samples that these figures leave out, since it no longer holds them in any form."""
