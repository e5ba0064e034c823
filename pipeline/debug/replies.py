"""Reads a service's JSON and log lines. Their layout is not published, so other spellings are taken too."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar, cast

from pipeline.debug.results import (
    BreakState,
    ForceState,
    LogRecord,
    Node,
    SignalState,
    Status,
    TraceState,
    Value,
)

T = TypeVar("T")

_DEEPEST = 64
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


def tree(fields: Fields, path: str = "", depth: int = 0) -> Node:
    kind = fields.get("", "class", "kind")
    is_signal = kind.lower().endswith("signal") or (not kind and fields.get("", "type") != "")
    return Node(
        name=fields.get("", "name") or fields.name,
        path=path,
        kind=kind or ("Signal" if is_signal else "Node"),
        signal=fields.get(path if is_signal else "", "signal"),
        children=tuple(_children(fields, path, depth)),
    )


def _children(fields: Fields, path: str, depth: int) -> Iterator[Node]:
    for child in fields.objects("children", "objects", "nodes", "items") if depth < _DEEPEST else ():
        yield tree(child, f"{path}.{child.name}" if path else child.name, depth + 1)


def signals(fields: Fields) -> list[SignalState]:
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


def status(fields: Fields) -> Status:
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
