"""What a debug service reports, and the reading of it from the service's JSON and log lines.

Every text in here came from the network, and may hold anything. MARTe2 does not publish the layout of its
replies, so other spellings of a field are taken too.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeVar, cast

from pipeline.debug.protocol import Value

T = TypeVar("T")
_MAX_TREE_DEPTH = 64
_LEVELS = {
    "debug": "Debug",
    "info": "Information",
    "information": "Information",
    "warn": "Warning",
    "warning": "Warning",
    "error": "FatalError",
    "fatal": "FatalError",
    "fatalerror": "FatalError",
    "critical": "FatalError",
}
_LOG_LINE = re.compile(r"(?:LOG[ |:]+)?\[?([A-Za-z]+)(?:\]|[ |:])[ |:]*(.*)", re.DOTALL)


@dataclass(frozen=True)
class Node:
    """An object of the tree, or a signal in it."""

    name: str
    path: str
    """Dotted, from the root, whose own is empty."""
    kind: str
    """`Node`, `Stage` or `Signal`; from MARTe2, a class's name."""
    signal: str = ""
    """The canonical name, if this is a signal or an alias of one."""
    children: tuple[Node, ...] = ()


@dataclass(frozen=True)
class SignalState:
    """One signal as the service had it when it was asked."""

    name: str
    aliases: tuple[str, ...] = ()
    dtype: str = ""
    elements: int = 1
    unit: str = ""
    value: Value = None
    forced: bool = False
    decimation: int = 0
    """0 unless it is traced."""
    breaks: tuple[str, ...] = ()
    """Conditions, such as `> 1.5`."""


@dataclass(frozen=True)
class ForceState:
    name: str
    value: Value
    by: str = ""
    """The client's address."""


@dataclass(frozen=True)
class BreakState:
    name: str
    comparison: str
    value: Value
    by: str = ""


@dataclass(frozen=True)
class TraceState:
    name: str
    decimation: int


@dataclass(frozen=True)
class Status:
    """Whether the loop runs, and every force, breakpoint and trace on it."""

    state: Literal["running", "stepping", "pausing", "paused"] = "running"
    """`pausing` lasts until the cycle under way has ended."""
    cycle: int | None = None
    """Cycles completed."""
    reason: str = ""
    """Of a stop: `pause`, `step`, or `break` and the condition."""
    holders: tuple[str, ...] = ()
    """The addresses of the clients that keep the loop paused. It resumes when the last has gone."""
    you: str = ""
    """This client's address, as in `holders` and `by`. It changes with each new connection."""
    forces: tuple[ForceState, ...] = ()
    breakpoints: tuple[BreakState, ...] = ()
    traces: tuple[TraceState, ...] = ()
    tree_version: int = 0
    """It changes when the loop registers a signal or a stage."""
    drops: int = 0
    """Traced cycles that were not sent."""
    receivers: int = 0
    """Of the traces."""
    clients: int = 0
    releases_forces: bool = False
    """Whether a force ends when its client goes away."""
    is_reported: bool = True
    """False if the service has no STATUS. The rest is then only what this client has asked of it."""

    @property
    def paused(self) -> bool:
        return self.state == "paused"

    @property
    def depends_on_you(self) -> bool:
        """Whether a pause, a breakpoint or a force would end with this client's connection."""
        if not self.is_reported:
            return self.paused or bool(self.breakpoints)
        owners = [*self.holders, *(point.by for point in self.breakpoints)]
        if self.releases_forces:
            owners += [force.by for force in self.forces]
        return self.you in owners


@dataclass(frozen=True)
class LogRecord:
    level: str
    """`Debug`, `Information`, `Warning` or `FatalError`; empty for a line that could not be parsed."""
    message: str
    """Such a line stands here as it came."""
    time_s: float | None = None
    """Unix time at the service, if the line has it."""


class Fields:
    """A JSON object, whatever the case of its keys. What is missing or of another type gives the default."""

    def __init__(self, source: object) -> None:
        items = source.items() if isinstance(source, dict) else [("name", source)]
        self._fields = {key.lower().replace("_", ""): value for key, value in items}

    def get(self, default: T, *keys: str) -> T:
        found = (self._fields[key] for key in keys if type(self._fields.get(key)) is type(default))
        return cast(T, next(found, default))

    def texts(self, *keys: str) -> tuple[str, ...]:
        return tuple(item for item in self.get(list[object](), *keys) if isinstance(item, str))

    def objects(self, *keys: str) -> list[Fields]:
        """Those that have a name."""
        return [fields for fields in map(Fields, self.get(list[object](), *keys)) if fields.name]

    @property
    def name(self) -> str:
        return self.get("", "name", "path", "signal")

    @property
    def value(self) -> Value:
        return _value(self._fields.get("value"), 0)


def _value(source: object, depth: int) -> Value:
    if isinstance(source, list) and depth < 2:
        return [_value(element, depth + 1) for element in source]
    if isinstance(source, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(source[:100])
    return source if isinstance(source, int | float) else None


def read_tree(fields: Fields, path: str = "", depth: int = 0) -> Node:
    kind = fields.get("", "class", "kind")
    is_signal = kind.lower().endswith("signal") or (not kind and fields.get("", "type") != "")
    children = fields.objects("children", "objects", "nodes", "items") if depth < _MAX_TREE_DEPTH else []
    prefix = f"{path}." if path else ""
    return Node(
        name=fields.get("", "name") or fields.name,
        path=path,
        kind=kind or ("Signal" if is_signal else "Node"),
        signal=fields.get(path if is_signal else "", "signal"),
        children=tuple(read_tree(each, f"{prefix}{each.name}", depth + 1) for each in children),
    )


def read_signals(fields: Fields) -> list[SignalState]:
    return [
        SignalState(
            name=each.name,
            aliases=each.texts("aliases"),
            dtype=each.get("", "type", "dtype"),
            elements=each.get(1, "elements", "numberofelements"),
            unit=each.get("", "unit", "units"),
            value=each.value,
            forced=each.get(False, "forced", "isforcing"),
            decimation=each.get(0, "decimation"),
            breaks=each.texts("breaks"),
        )
        for each in fields.objects("signals")
    ]


def read_status(fields: Fields) -> Status:
    state: Any = fields.get("paused" if fields.get(False, "paused") else "", "state").lower()
    cycle = fields.get(-1, "cycle")
    return Status(
        state=state if state in ("stepping", "pausing", "paused") else "running",
        cycle=None if cycle < 0 else cycle,
        reason=fields.get("", "reason"),
        holders=fields.texts("holders"),
        you=fields.get("", "you"),
        forces=tuple(
            ForceState(each.name, each.value, each.get("", "by")) for each in fields.objects("forces")
        ),
        breakpoints=tuple(
            BreakState(each.name, each.get("", "comparison"), each.value, each.get("", "by"))
            for each in fields.objects("breakpoints")
        ),
        traces=tuple(TraceState(each.name, each.get(1, "decimation")) for each in fields.objects("traces")),
        tree_version=fields.get(0, "treeversion"),
        drops=fields.get(0, "drops"),
        receivers=fields.get(0, "receivers"),
        clients=fields.get(0, "clients"),
        releases_forces=fields.get(False, "releasesforces"),
    )


def log_record(line: str) -> LogRecord:
    match = _LOG_LINE.fullmatch(line)
    if not match or match[1].lower() not in _LEVELS:
        return LogRecord("", line)
    level, (stamp, _, message) = _LEVELS[match[1].lower()], match[2].partition(" ")
    if re.match(r"(19[7-9]|2[0-9]{2})[0-9]-.*T", stamp):
        with suppress(ValueError, OverflowError, OSError):
            return LogRecord(level, message, datetime.fromisoformat(stamp).timestamp())
    return LogRecord(level, match[2])
