"""The commands with which a gateway's client uses a debug service, and the events that it gets back.

A client names a service by its label, and never by an address. Values in events are text, since JSON has no
NaN and a browser no 64-bit integer. The service's own line protocol is in the `debug` package.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, StrictBool, field_validator

from pipeline.protocol.messages import Done
from pipeline.protocol.schema import Command, ReplyType, command, event
from pipeline.protocol.spelling import Spelt

MAX_WATCHED_SIGNALS = 300
MAX_CYCLES = 2**32 - 1
"""The largest count that a debug service takes."""

_Number = Annotated[str, Field(coerce_numbers_to_str=True)]


class ServiceCommand(Command[ReplyType]):
    """A command about one debug service."""

    service: str
    """A label from `DebugServices`."""


# Watching


class DebuggerList(NamedTuple):
    """The debug services that the hub knows."""

    services: list[str]
    """Their labels."""
    allows_control: bool
    """Whether anyone can be given the right `plant`."""


@command("getDebuggers", right="watch", reply="debuggers")
class GetDebuggers(Command[DebuggerList]):
    """Lists the debug services."""


class ForcedValue(NamedTuple):
    """A signal that is forced."""

    name: str
    value: str


class BreakCondition(NamedTuple):
    """A breakpoint."""

    name: str
    comparison: str
    value: str


class TracedSignal(NamedTuple):
    """A signal that is traced."""

    name: str
    decimation: int


class LoopStatus(NamedTuple):
    """What the control loop behind a debug service is doing."""

    state: str
    """`running`, `stepping`, `pausing` or `paused`."""
    cycle: int | None
    reason: str
    """Of a stop: `pause`, `step`, or `break` and the condition."""
    forces: list[ForcedValue]
    breakpoints: list[BreakCondition]
    traces: list[TracedSignal]
    drops: int
    releases_forces: bool
    is_reported: bool


class WatchedValue(NamedTuple):
    """A signal that this client watches."""

    name: str
    value: str
    """Text for people: floats have nine digits, and arrays eight elements."""
    forced: bool
    decimation: int


@event("debugState")
class DebugState(NamedTuple):
    """Sent four times a second to the clients that watch a debug service."""

    service: str
    trace_address: str
    """The `addr` of the source that has its traces."""
    fault: str
    """Why the service cannot be reached, or empty."""
    tree_number: int
    log_number: int
    status: LoopStatus | None
    """While there is a fault, it is the last that was seen, or null."""
    signals: list[WatchedValue]


@command("watchDebugger", right="watch")
class WatchDebugger(ServiceCommand[Done]):
    """Asks for `debugState`, at once and from then on."""

    signals: Annotated[tuple[str, ...], Field(max_length=MAX_WATCHED_SIGNALS)] = ()
    """The canonical names of those whose values are wanted."""
    enabled: bool = True


class TreeNode(NamedTuple):
    """An object of the application."""

    name: str
    kind: str
    signal: str
    """Its canonical name, if it is a signal."""
    children: list["TreeNode"]


class TreeSignal(NamedTuple):
    """A signal of the application."""

    name: str
    dtype: Annotated[str, Spelt("type")]
    elements: int
    unit: str


@event("debugTree")
class DebugTree(NamedTuple):
    """The application's objects and signals. It has no `reqId`."""

    service: str
    children: list[TreeNode]
    signals: list[TreeSignal]


@command("getDebugTree", right="watch", reply="debugTree")
class GetDebugTree(ServiceCommand[DebugTree]):
    """Asks for the tree. Send it when `treeNumber` changes."""


class LogLine(NamedTuple):
    """A record of the application's log."""

    number: int
    level: str
    time: float | None
    message: str


class DebugLog(NamedTuple):
    """A part of the application's log."""

    service: str
    records: list[LogLine]


@command("getDebugLog", right="watch", reply="debugLog")
class GetDebugLog(ServiceCommand[DebugLog]):
    """Asks for the log. Send it when `logNumber` rises."""

    after: int = 0
    """The `number` of the last record that the client has."""


class Matches(NamedTuple):
    """How many signals a path has matched."""

    matches: int


@command("debugTrace", right="change")
class DebugTrace(ServiceCommand[Matches]):
    """Traces signals."""

    path: str
    decimation: Annotated[int, Field(ge=0, le=MAX_CYCLES)] = 1
    """0 stops the trace."""


# Acting on a plant


@command("unlockDebugger", right="watch")
class UnlockDebugger(Command[Done]):
    """Gives this connection the right `plant`."""

    token: str
    """The debugger's, which is not the hub's."""
    heartbeat: bool = False
    """Whether the client answers `heartbeat` events, which then take the place of WebSocket pings."""


@event("heartbeat")
class Heartbeat(NamedTuple):
    """Sent each second to an unlocked client that asked for it. Any command answers it."""


@command("lockDebugger", right="watch")
class LockDebugger(Command[Done]):
    """Takes the right `plant` away. Like leaving, it ends this client's pauses and breakpoints."""


class LoopState(NamedTuple):
    """Where a command has left the loop."""

    state: str
    cycle: int | None


class ConfirmedCommand(ServiceCommand[ReplyType]):
    """A command that disturbs a running plant, so a program must not send it unasked."""

    confirmed: Annotated[StrictBool, Field(validate_default=True)] = False
    """It must be true."""

    @field_validator("confirmed")
    @classmethod
    def _require(cls, confirmed: bool) -> bool:
        if not confirmed:
            raise ValueError("this acts on a live plant; ask the user, and then set it to true")
        return confirmed


@command("debugForce", right="plant")
class DebugForce(ConfirmedCommand[Matches]):
    """Forces signals to a value."""

    path: str
    value: _Number | list[_Number]
    """A number, its text, or a list of them."""


@command("debugUnforce", right="plant")
class DebugUnforce(ServiceCommand[Matches]):
    """Releases forced signals; by default, all."""

    path: str = "*"


@command("debugBreak", right="plant")
class DebugBreak(ConfirmedCommand[Matches]):
    """Sets a breakpoint."""

    path: str
    comparison: Literal["<", "<=", "==", "!=", ">=", ">"]
    value: _Number


@command("debugUnbreak", right="plant")
class DebugUnbreak(ServiceCommand[Matches]):
    """Clears breakpoints; by default, all."""

    path: str = "*"


@command("debugPause", right="plant")
class DebugPause(ConfirmedCommand[LoopState]):
    """Pauses the loop."""


@command("debugStep", right="plant")
class DebugStep(ConfirmedCommand[LoopState]):
    """Runs some cycles, and pauses."""

    cycles: Annotated[int, Field(ge=1, le=MAX_CYCLES)] = 1


@command("debugResume", right="plant")
class DebugResume(ServiceCommand[LoopState]):
    """Lets the loop run again."""
