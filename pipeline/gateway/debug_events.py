"""The debugger's events. Values are text, since JSON has no NaN and a browser no 64-bit integer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pipeline.debug.protocol import spelt
from pipeline.debug.results import LogRecord, Node, SignalState, Status
from pipeline.gateway.events import RequestId, event, reply
from pipeline.gateway.outbox import Message

MAX_LOG_CHARACTERS = 4000


def state(fields: dict[str, Any], status: Status | None, signals: Sequence[SignalState]) -> Message:
    values = [
        {"name": s.name, "value": spelt(s.value), "forced": s.forced, "decimation": s.decimation}
        for s in signals
    ]
    return event("debugState", **fields, status=status and _status(status), signals=values)


def _status(status: Status) -> dict[str, Any]:
    return {
        "state": status.state,
        "cycle": status.cycle,
        "reason": status.reason,
        "forces": [{"name": force.name, "value": spelt(force.value)} for force in status.forces],
        "breakpoints": [
            {"name": point.name, "comparison": point.comparison, "value": spelt(point.value)}
            for point in status.breakpoints
        ],
        "traces": [{"name": trace.name, "decimation": trace.decimation} for trace in status.traces],
        "drops": status.drops,
        "releasesForces": status.releases_forces,
        "isReported": status.is_reported,
    }


def tree(service: str, root: Node, signals: Sequence[SignalState]) -> Message:
    described = [{"name": s.name, "type": s.dtype, "elements": s.elements, "unit": s.unit} for s in signals]
    return event("debugTree", service=service, children=_children(root), signals=described)


def _children(node: Node) -> list[dict[str, Any]]:
    return [
        {"name": child.name, "kind": child.kind, "signal": child.signal, "children": _children(child)}
        for child in node.children
    ]


def log(service: str, entries: Sequence[tuple[int, LogRecord]], request_id: RequestId) -> Message:
    records = [
        {"number": number, "level": r.level, "time": r.time_s, "message": r.message[:MAX_LOG_CHARACTERS]}
        for number, r in entries
    ]
    return reply("debugLog", request_id, service=service, records=records)
