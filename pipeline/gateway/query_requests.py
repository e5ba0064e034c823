"""The fields of the queries that we add to StreamHub's protocol."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import Field, model_validator

from pipeline.client.hub import DEFAULT_ENVELOPE_POINTS, DEFAULT_MAX_GAPS, MAX_GAPS
from pipeline.gateway.requests import Query, Request
from pipeline.gateway.selection import range_ns
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS
from pipeline.protocol.settings import MAX_WINDOW_S, Scale
from pipeline.protocol.triggers import MAX_HELD_RANGES

MAX_VIEW_SIGNALS = 256
MAX_CURSORS = 8
MAX_NEWEST_SAMPLES = 65_536

Handle = Annotated[int, Field(strict=True)] | Annotated[str, Field(max_length=64)]
"""Chosen by the client, and private to it."""
_Time = Annotated[int, Field(ge=EARLIEST_NS, le=LATEST_NS)]


class Describe(Query):
    signals: bool = True


class GetExtent(Query):
    signals: str | list[str] = ""
    skip_unknown: bool = False
    runs: bool = False


class Ranged(Request):
    """Each end is in Unix seconds, or in exact nanoseconds, or open."""

    t0: float | None = None
    t1: float | None = None
    start_ns: _Time | None = None
    stop_ns: _Time | None = None

    @property
    def range_ns(self) -> tuple[int, int]:
        start_ns = EARLIEST_NS if self.t0 is None else range_ns(self.t0, self.t0)[0]
        stop_ns = LATEST_NS if self.t1 is None else range_ns(self.t1, self.t1)[1]
        return (
            start_ns if self.start_ns is None else self.start_ns,
            stop_ns if self.stop_ns is None else self.stop_ns,
        )


class Measure(Ranged, Query):
    signals: str | list[str] = ""


class GetCoverage(Ranged, Query):
    signal: str
    max_gaps: Annotated[int, Field(ge=0, le=MAX_GAPS)] = DEFAULT_MAX_GAPS


class Analyse(Ranged, Query):
    signal: str
    scale: Scale = 1.0
    offset: float = 0.0
    figures: bool = True
    whole: bool = False
    at_ns: Annotated[list[_Time], Field(max_length=MAX_CURSORS, default_factory=list)]


class Read(Ranged, Query):
    signal: str
    n: Annotated[int, Field(ge=2)] | None = None


class GetEnvelopes(Ranged, Query):
    signals: Annotated[list[str], Field(max_length=MAX_VIEW_SIGNALS)]
    n: Annotated[int, Field(ge=2)] = DEFAULT_ENVELOPE_POINTS


class RangeToHold(Ranged):
    signals: list[str] = Field(default_factory=list)
    spare: bool = False


class Hold(Request):
    ranges: Annotated[list[RangeToHold], Field(max_length=MAX_HELD_RANGES)]
    signals: list[str] = Field(default_factory=list)


class Handled(Request):
    id: Handle


class Follow(Handled, Query):
    signal: str

    @model_validator(mode="after")
    def _check_live(self) -> Self:
        if self.shot is not None:
            raise ValueError("a shot gets no new samples; use read")
        return self


class Subscribe(Handled, Ranged, Query):
    signals: Annotated[list[str], Field(min_length=1, max_length=MAX_VIEW_SIGNALS)]
    n: Annotated[int, Field(ge=2)] = DEFAULT_ENVELOPE_POINTS
    window_s: Annotated[float | None, Field(alias="windowSec", gt=0, le=MAX_WINDOW_S)] = None
    rate_hz: Annotated[float, Field(ge=0.01, le=60)] = 30.0
    shared_edge: bool = False
    neighbours: bool = False
    newest: Annotated[int, Field(ge=1, le=MAX_NEWEST_SAMPLES)] | None = None

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.window_s is not None and self.range_ns != (EARLIEST_NS, LATEST_NS):
            raise ValueError("give windowSec for a live view or a range for a fixed one, not both")
        if self.newest and (self.window_s is not None or self.range_ns[0] != EARLIEST_NS):
            raise ValueError("newest takes neither windowSec nor the start of a range")
        return self
