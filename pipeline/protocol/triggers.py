"""What the trigger process is told, and what it publishes. Times are the hub's wall time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from pipeline.protocol.messages import Message
from pipeline.protocol.settings import MAX_WINDOW_S
from pipeline.runtime.validation import ConflictError, Model

DEFAULT_TRIGGER = "default"
"""The one that StreamHub's own commands drive."""
MAX_TRIGGERS = 16
MIN_WINDOW_S = 1e-4
MAX_HOLDOFF_S = 60.0
MAX_DURATION_S = 86400.0
MAX_HELD_RANGES = 16
HOLD_LEASE_S = 15.0

Kind = Literal["edge", "width", "window", "runt", "slope", "dropout", "mask", "start"]
Edge = Literal["rising", "falling", "both"]
Mode = Literal["normal", "single", "auto"]
Phase = Literal["idle", "armed", "collecting", "triggered"]


def _name(text: str) -> str:
    if not 1 <= len(text) <= 64 or not text.isprintable():
        raise ValueError("a trigger's name has 1 to 64 printable characters")
    return text


def encodable(text: str) -> str:
    text.encode()  # A lone surrogate could be neither published nor saved.
    return text


TriggerName = Annotated[str, AfterValidator(_name)]
Key = Annotated[str, Field(max_length=400), AfterValidator(encodable)]
_Duration = Annotated[float, Field(gt=0, le=MAX_DURATION_S)]
_Bits = Annotated[int, Field(ge=0, lt=2**64)]


class Qualifier(Model):
    """The trigger fires only while this signal is above one level, below another, or both."""

    signal: Annotated[Key, Field(min_length=1)]
    above: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.above is None and self.below is None:
            raise ConflictError("above", "a qualifier needs a level to be above or below")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ConflictError("below", "nothing is both above the one level and below the other")
        return self


class TriggerSettings(Model):
    """Levels are in the signal's raw units. docs/trigger.md says which fields each kind uses."""

    signal: Key = ""
    edge: Edge = "rising"
    threshold: float = 0.0
    hysteresis: Annotated[float, Field(ge=0)] = 0.0
    window_s: Annotated[float, Field(ge=MIN_WINDOW_S, le=MAX_WINDOW_S)] = 1.0
    pre_percent: Annotated[float, Field(ge=0, le=100)] = 20.0
    mode: Mode = "normal"
    holdoff_s: Annotated[float, Field(ge=0, le=MAX_HOLDOFF_S)] = 0.2
    """The default is StreamHub's pause before it rearms."""
    kind: Kind = "edge"
    upper: float | None = None
    """The second level, above `threshold`."""
    crossing: Literal["enter", "leave"] = "leave"
    longer_s: _Duration | None = None
    shorter_s: _Duration | None = None
    mask: _Bits = 0
    pattern: _Bits | None = None
    """What the masked bits must equal; by default, all ones."""
    qualifier: Qualifier | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        kind, longer_s, shorter_s = self.kind, self.longer_s, self.shorter_s
        if kind in ("window", "runt", "slope") and (self.upper is None or self.upper <= self.threshold):
            raise ConflictError("upper", f"a {kind} trigger needs an upper level above its lower one")
        if (
            kind == "window"
            and self.crossing == "leave"
            and 2 * self.hysteresis > self.upper_level - self.threshold
        ):
            raise ConflictError(
                "hysteresis", "the hysteresis leaves no inside to the window; use under half its height"
            )
        if kind in ("width", "slope") and longer_s is None and shorter_s is None:
            raise ConflictError("longer_s", f"a {kind} trigger needs a time to be longer or shorter than")
        if kind == "dropout" and longer_s is None:
            raise ConflictError("longer_s", "a dropout trigger needs a time to be longer than")
        if longer_s and shorter_s and longer_s > shorter_s:
            raise ConflictError(
                "shorter_s", f"nothing is both longer than {longer_s:g} s and shorter than {shorter_s:g} s"
            )
        if kind == "mask" and not self.mask:
            raise ConflictError("mask", "a mask trigger needs a mask other than 0")
        if kind == "mask" and (self.pattern or 0) & ~self.mask:
            raise ConflictError("pattern", "a mask trigger needs a pattern within its mask")
        return self

    @property
    def upper_level(self) -> float:
        return self.threshold if self.upper is None else self.upper

    @property
    def pre_ns(self) -> int:
        return round(self.window_s * 1e9 * (self.pre_percent / 100))

    @property
    def post_ns(self) -> int:
        return round(self.window_s * 1e9) - self.pre_ns


# What the trigger process publishes

LISTED_SIGNALS = 3


class Missing(Model):
    """A span of a capture for which a source has no samples."""

    source_id: str
    start_ns: int
    stop_ns: int
    cause: str
    """That of a Gap; or `silent`, `stalled`, `behind` or `not held`."""
    signals: tuple[str, ...] = ()
    """The names of those that lack it, unless all do."""
    samples: int = 0
    """How many the fastest of them lacks."""
    lacking_ns: int = 0
    """The time that those stand for. It is less than the span, which may also join several gaps."""


class Lack(NamedTuple):
    """All that a capture lacks of some signals for one cause."""

    source_id: str
    signals: tuple[str, ...]
    cause: str
    start_ns: int
    stop_ns: int
    """From the first of its gaps to the last."""
    samples: int
    lacking_ns: int

    def subject(self, source_title: str) -> str:
        names = ", ".join(self.signals[:LISTED_SIGNALS]) + " and more" * (len(self.signals) > LISTED_SIGNALS)
        return f"{source_title}: {names}" if names else source_title


def lacks_of(missing: Iterable[Missing]) -> list[Lack]:
    groups: dict[tuple[str, tuple[str, ...], str], list[Missing]] = {}
    for span in missing:
        groups.setdefault((span.source_id, span.signals, span.cause), []).append(span)
    return [
        Lack(
            *key,
            spans[0].start_ns,
            spans[-1].stop_ns,
            sum(span.samples for span in spans),
            # Shots of the first release have only the span.
            sum(span.lacking_ns or span.stop_ns - span.start_ns for span in spans),
        )
        for key, spans in groups.items()
    ]


class CaptureInfo(Model):
    number: int
    """Grows with each capture of any trigger that is completed in a run of the hub."""
    trigger: str
    cause: Literal["signal", "forced", "auto"]
    time_ns: int
    pre_ns: int
    post_ns: int
    source_ids: tuple[str, ...] = ()
    """Those that have samples in it."""
    summaries_only: tuple[str, ...] = ()
    """Those of them whose raw samples are not all held."""
    missing: tuple[Missing, ...] = ()
    positions: tuple[tuple[str, int, int], ...] = ()
    """A source's id, and the generation and cycle that it had got to. Later runs may have the same times."""

    @property
    def start_ns(self) -> int:
        return self.time_ns - self.pre_ns

    @property
    def stop_ns(self) -> int:
        return self.time_ns + self.post_ns


class TriggerStatus(Model):
    name: str
    settings: TriggerSettings = TriggerSettings()
    state: Phase = "idle"
    stopped: bool = False
    locked: bool = False
    buffer_fill: float = 1.0
    """From 0 to 1. An armed trigger does not fire below 1."""
    latched: tuple[int, int, int] | None = None
    """The time, pre-window and post-window of the newest capture, while collecting or triggered."""
    capture_count: int = 0
    missed_triggers: int = 0
    missed_samples: int = 0
    notes: tuple[str, ...] = ()
    last_capture: CaptureInfo | None = None
    """The one that is held. A capture with no samples does not replace it."""


class TriggerStates(Message):
    """Published at each change of any trigger's state, and at least each second."""

    version: int
    """Grows, across restarts of the process too."""
    triggers: tuple[TriggerStatus, ...]
    captures: tuple[CaptureInfo, ...] = ()
    """Those of the last few seconds, oldest first, so that a subscriber can miss a message."""
    last_number: int = 0
    """Of the newest capture."""
    warnings: tuple[str, ...] = ()


class Hold(Model):
    name: str
    source_number: int
    start_ns: int
    stop_ns: int
    max_bytes: int
    position: tuple[int, int] | None = None
    """For a capture, how far the source had got. Without it, all the runs in the range are held."""
    signals: tuple[str, ...] = ()
    """If it is to have only some of the source's."""


class Holds(Message):
    """All that ingests should keep for captures and watchers. Each lends what is new, and drops the rest."""

    holds: tuple[Hold, ...]


# Commands to the trigger process. Each may be Refused, and is otherwise answered with TriggerStates.


class GetTriggers(Message):
    pass


class GetCaptures(Message):
    """Answered with TakenCaptures instead."""

    after_number: int


class TakenCapture(Model):
    capture: CaptureInfo
    settings: TriggerSettings
    """As they were when it fired."""


class TakenCaptures(Message):
    captures: tuple[TakenCapture, ...]
    """Those that are held or still remembered, oldest first."""
    last_number: int


class TriggerCommand(Message):
    request_id: str
    """Tells a retry from a second request."""
    name: TriggerName = DEFAULT_TRIGGER
    action: Literal["set", "arm", "disarm", "force", "stop", "lock", "remove"]
    changes: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For `set`, which makes the trigger if need be: fields of TriggerSettings. The others stay."""
    flag: bool | None = None
    """For `stop`, where None toggles, and for `lock`. For `set`, whether to lock it afterwards."""


class WantedRange(Model):
    """What a holder wants kept of one source."""

    source_id: str
    range_ns: tuple[int, int]
    signals: tuple[str, ...] = ()
    """By name. With none, all of them."""
    is_spare: bool = False
    """Whether it is on no screen just now, and so gives way to anyone's range that is."""


class WantHolds(Message):
    """Keep these ranges, in place of the holder's last. Answered with HoldNotes instead.

    The trigger process keeps them in memory, and the recorder in the history. It lapses after `lease_s`
    unless it is repeated; no range ends it at once.
    """

    holder: Annotated[str, Field(min_length=1, max_length=64)]
    ranges: tuple[WantedRange, ...] = ()
    lease_s: Annotated[float, Field(gt=0, le=HOLD_LEASE_S)] = HOLD_LEASE_S


class HoldNotes(Message):
    notes: tuple[str, ...]
    """For each range in turn, why it is not kept at full resolution, or nothing."""
