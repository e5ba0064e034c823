"""What the trigger process is told, and what it publishes. Times are the hub's wall time."""

import uuid
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, create_model, model_validator

from pipeline.protocol.messages import Done
from pipeline.protocol.ranges import seconds
from pipeline.protocol.results import StreamPosition, StreamRange
from pipeline.protocol.schema import Command, Message, command, event
from pipeline.protocol.settings import MAX_WINDOW_S
from pipeline.protocol.spelling import Json, Spelt, Wire, read_fields, write_fields
from pipeline.runtime.validation import ConflictError, Model

DEFAULT_TRIGGER = "default"
"""The one that StreamHub's own commands drive."""
MAX_TRIGGERS = 16
MIN_WINDOW_S = 1e-4
MAX_HOLDOFF_S = 60.0
MAX_DURATION_S = 86400.0
MAX_HELD_RANGES = 16
HOLD_LEASE_S = 15.0
STREAMHUB_SETTINGS = (
    "signal",
    "edge",
    "threshold",
    "hysteresis",
    "window_s",
    "pre_percent",
    "mode",
    "holdoff_s",
)
"""The fields of TriggerSettings that StreamHub has."""
_CLAMPED_RANGES = {
    "window_s": (MIN_WINDOW_S, MAX_WINDOW_S),
    "pre_percent": (0.0, 100.0),
    "holdoff_s": (0.0, MAX_HOLDOFF_S),
}

Kind = Literal["edge", "width", "window", "runt", "slope", "dropout", "mask", "start"]
Edge = Literal["rising", "falling", "both"]
Mode = Literal["normal", "single", "auto"]
Action = Literal["set", "arm", "disarm", "force", "stop", "lock", "remove"]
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
    """When a trigger fires and what it captures. Levels are in the signal's raw units.

    The manual's page on triggers says which fields each kind uses.
    """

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

    def to_wire(self) -> Json:
        """Also `t0` and `t1`, the span's ends in Unix seconds."""
        ends = {"t0": seconds(self.start_ns), "t1": seconds(self.stop_ns)}
        return {"sourceId": self.source_id, **ends, **write_fields(self)}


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


def _window_to_wire(time_ns: int, pre_ns: int, post_ns: int) -> Json:
    """Times come twice: as StreamHub's float64 seconds, and as exact nanoseconds."""
    in_seconds = {"trigTime": seconds(time_ns), "preSec": pre_ns / 1e9, "postSec": post_ns / 1e9}
    return {**in_seconds, "trigNs": time_ns, "preNs": pre_ns, "postNs": post_ns}


@event("capture")
class CaptureInfo(Model):
    """Describes one capture. Each is sent to the clients that watch triggers, before the capture's frame."""

    number: int
    """Grows with each capture of any trigger that is completed in a run of the hub."""
    trigger: Annotated[str, Spelt("name")]
    """The trigger's."""
    cause: Literal["signal", "forced", "auto"]
    time_ns: Annotated[int, Spelt("trigNs")]
    pre_ns: int
    post_ns: int
    source_ids: Annotated[tuple[str, ...], Spelt("sources")] = ()
    """The ids of the sources that have samples in it, or are too slow to have one."""
    summaries_only: tuple[str, ...] = ()
    """Those of them whose raw samples are not all held."""
    missing: tuple[Missing, ...] = ()
    """Empty if the capture is whole."""
    positions: Annotated[tuple[tuple[str, int, int], ...], Wire.NEVER] = ()
    """A source's id, and the generation and cycle that it had got to. Later runs may have the same times."""

    def to_wire(self) -> Json:
        """Also `trigTime`, `preSec` and `postSec`, its window in seconds; and `suffixes`, which gives for
        each source's id the ending of a key that picks the capture's run."""
        first = {"name": self.trigger, "number": self.number, "cause": self.cause}
        window = _window_to_wire(self.time_ns, self.pre_ns, self.post_ns)
        suffixes = {
            source_id: StreamRange(last=StreamPosition(generation, cycle)).suffix
            for source_id, generation, cycle in self.positions
        }
        return {**first, **window, **write_fields(self), "suffixes": suffixes}

    @classmethod
    def from_wire(cls, members: Json) -> Self:
        streams = {each: StreamRange.split_from(suffix)[1] for each, suffix in members["suffixes"].items()}
        positions = tuple((source_id, *stream.last) for source_id, stream in streams.items() if stream)
        return cls(**read_fields(cls, members), positions=positions)

    @property
    def start_ns(self) -> int:
        return self.time_ns - self.pre_ns

    @property
    def stop_ns(self) -> int:
        return self.time_ns + self.post_ns


class TriggerStatus(Model):
    """One trigger, as its commands and its transitions have left it."""

    name: str
    settings: TriggerSettings = TriggerSettings()
    state: Phase = "idle"
    stopped: bool = False
    locked: bool = False
    buffer_fill: float = 1.0
    """From 0 to 1 (assumed). An armed trigger does not fire below 1."""
    latched: Annotated[tuple[int, int, int] | None, Wire.NEVER] = None
    """The time, pre-window and post-window of the newest capture, while collecting or triggered."""
    capture_count: int = 0
    missed_triggers: int = 0
    """The events that it had to pass over."""
    missed_samples: int = 0
    """The samples that it had to pass over."""
    notes: tuple[str, ...] = ()
    """What stands in its way, a line each."""
    last_capture: Annotated[CaptureInfo | None, Wire.OPTIONAL] = None
    """The one that is held. A capture with no samples does not replace it."""

    def to_wire(self) -> Json:
        """Also `mode`; and, while it is collecting or triggered, the window that was latched at the edge:
        `trigTime`, `preSec` and `postSec` in seconds, and `trigNs`, `preNs` and `postNs`."""
        first = {"name": self.name, "state": self.state, "mode": self.settings.mode, "stopped": self.stopped}
        window = _window_to_wire(*self.latched) if self.latched else {}
        then = {"bufferFill": self.buffer_fill, "locked": self.locked, "settings": self.settings}
        return {**first, **window, **then, "notes": self.notes, **write_fields(self)}

    @classmethod
    def from_wire(cls, members: Json) -> Self:
        latched = (members["trigNs"], members["preNs"], members["postNs"]) if "trigNs" in members else None
        return cls(**read_fields(cls, members), latched=latched)


class TriggerStates(Message):
    """Published at each change of any trigger's state, and at least each second."""

    version: int
    """Grows, across restarts of the process too."""
    triggers: tuple[TriggerStatus, ...]
    captures: Annotated[tuple[CaptureInfo, ...], Wire.LAST] = ()
    """Those of the last few seconds, oldest first, so that a subscriber can miss a message."""
    last_number: int = 0
    """Of the newest capture."""
    warnings: tuple[str, ...] = ()


@event("triggerState", is_from_streamhub=True)
class DefaultTriggerState(NamedTuple):
    """Sent at each transition or other change of the trigger named `default`. StreamHub has `state`, `mode`,
    `stopped`, `trigTime`, `preSec`, `postSec` and `bufferFill`."""

    status: Annotated[TriggerStatus, Wire.FLAT]
    available: bool
    """False while the trigger process is silent. The rest is then the last that was heard."""


@event("triggers")
class TriggerList(NamedTuple):
    """Sent at each change to the clients that watch triggers. As the answer to `getTriggers` it also has
    `captures`: those of the last few seconds, oldest first."""

    version: int
    """Grows with each change."""
    triggers: tuple[TriggerStatus, ...]
    last_number: int
    """Of the newest capture."""
    warnings: tuple[str, ...]
    available: bool
    """False while the trigger process is silent."""


class Hold(Model):
    """A range of one source that its ingest is to keep in memory."""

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
    """All that ingests should keep for captures and watchers. Each holds what is new, and drops the rest."""

    holds: tuple[Hold, ...]


# Commands that any client may send


@command("getTriggers", right="watch", reply="triggers")
class GetTriggers(Command[TriggerStates]):
    """Asks for every trigger's status, and the recent captures."""


@command("watchTriggers", right="watch")
class WatchTriggers(Command[Done]):
    """Asks for `triggers` now and at each change, and for `capture` at each capture of any trigger."""

    enabled: bool = True


class TriggerAction(Command[TriggerStates]):
    """A command that changes one trigger. It reaches the trigger process as a TriggerCommand."""

    action: ClassVar[Action]

    name: TriggerName = DEFAULT_TRIGGER
    """Added: which trigger."""

    def for_bus(self) -> "TriggerCommand":
        return TriggerCommand(
            request_id=uuid.uuid4().hex, name=self.name, action=self.action, **self._details()
        )

    def _details(self) -> dict[str, Any]:
        return {}


def _optional_setting(name: str) -> Any:
    """A field of TriggerSettings that may be left out. One that is clamped has no limits."""
    field = TriggerSettings.model_fields[name]
    limits = () if name in _CLAMPED_RANGES else field.metadata
    return Annotated[field.annotation, None, *limits] | None, None


_SettingChanges: Any = create_model(
    "_SettingChanges",
    __base__=TriggerAction,
    **{name: _optional_setting(name) for name in TriggerSettings.model_fields},
)


@command("setTrigger", right="change", is_from_streamhub=True)
class SetTrigger(_SettingChanges):  # type: ignore[misc]
    """Changes a trigger's settings, and makes the trigger if it is new."""

    action: ClassVar[Action] = "set"

    locked: bool | None = None
    """Added: locks it in the same step."""
    clamp: bool = True
    """Added. StreamHub's clients count on values being clamped. False has one out of range refused."""

    @property
    def changes(self) -> dict[str, Any]:
        """The trigger process checks these against each other, and against the settings that stay."""
        given = self.model_dump(include=set(TriggerSettings.model_fields), exclude_none=True)
        for name, (lowest, highest) in _CLAMPED_RANGES.items():
            if self.clamp and name in given:
                given[name] = min(max(given[name], lowest), highest)
        if "signal" not in given:
            return dict(given)
        # StreamHub's clients always name the signal, and must get a plain edge whatever was set before.
        return {**TriggerSettings().model_dump(exclude=set(STREAMHUB_SETTINGS)), **given}

    def _details(self) -> dict[str, Any]:
        return {"changes": self.changes, "flag": self.locked}


@command("arm", right="change", is_from_streamhub=True)
class Arm(TriggerAction):
    """Watches the samples that arrive from now on."""

    action = "arm"


@command("rearm", right="change", is_from_streamhub=True)
class Rearm(Arm):
    """The same as `arm`."""


@command("disarm", right="change", is_from_streamhub=True)
class Disarm(TriggerAction):
    """Makes a trigger idle."""

    action = "disarm"


@command("trigStop", right="change", is_from_streamhub=True)
class StopTrigger(TriggerAction):
    """Stops or resumes rearming after a capture."""

    action = "stop"

    stopped: bool | None = None
    """Without it, the command toggles."""

    def _details(self) -> dict[str, Any]:
        return {"flag": self.stopped}


@command("forceTrigger", right="change", is_from_streamhub=True)
class ForceTrigger(TriggerAction):
    """Captures around the newest sample."""

    action = "force"


@command("lockTrigger", right="change")
class LockTrigger(TriggerAction):
    """Locks or unlocks a trigger. A locked one can be armed, but not otherwise changed."""

    action = "lock"

    locked: bool = True

    def _details(self) -> dict[str, Any]:
        return {"flag": self.locked}


@command("removeTrigger", right="change")
class RemoveTrigger(TriggerAction):
    """Removes a trigger, and frees its capture. `default` goes back to its first settings."""

    action = "remove"


# Commands that only the hub's own machine sends


class GetCaptures(Message):
    """Answered with TakenCaptures."""

    is_change = False

    after_number: int


class TakenCapture(Model):
    """A capture, with what the recorder needs in order to keep it."""

    capture: CaptureInfo
    settings: TriggerSettings
    """As they were when it fired."""


class TakenCaptures(Message):
    """The answer to GetCaptures."""

    captures: tuple[TakenCapture, ...]
    """Those that are held or still remembered, oldest first."""
    last_number: int


class TriggerCommand(Message):
    """Any TriggerAction, in the one form that the trigger process takes. Answered with TriggerStates."""

    request_id: str
    """Tells a retry from a second request."""
    name: TriggerName = DEFAULT_TRIGGER
    action: Action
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
    """Keep these ranges, in place of the holder's last. Answered with HoldNotes.

    The trigger process keeps them in memory, and the recorder in the history. It lapses after `lease_s`
    unless it is repeated; no range ends it at once.
    """

    is_change = False

    holder: Annotated[str, Field(min_length=1, max_length=64)]
    ranges: tuple[WantedRange, ...] = ()
    lease_s: Annotated[float, Field(gt=0, le=HOLD_LEASE_S)] = HOLD_LEASE_S


class HoldNotes(Message):
    """The answer to WantHolds."""

    notes: tuple[str, ...]
    """For each range in turn, why it is not kept at full resolution, or nothing."""
