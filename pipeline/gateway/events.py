"""The JSON events of the StreamHub protocol, apart from the reply to `zoom`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import orjson

from pipeline.client.remote.trigger_json import capture_json, states_json, status_json
from pipeline.errors import HubUnavailableError, UnknownSignalError
from pipeline.gateway.counters import Count, RefusalError, UnknownShotError
from pipeline.gateway.outbox import Message
from pipeline.protocol.messages import FileOutcome, HubState, Reports, SourceReport
from pipeline.protocol.settings import Calibration
from pipeline.protocol.triggers import CaptureInfo, TriggerStates, TriggerStatus
from pipeline.wire.udps import Config

RequestId = int | float | str | None

# Topics: each names a state, of which only the newest matters.
SOURCES = "sources"
CALIBRATION = "calibration"
MAX_POINTS = "maxPointsUpdated"
STATS = "stats"
TRIGGER_STATE = "triggerState"
TRIGGERS = "triggers"


def config_topic(source_id: str) -> str:
    return f"config {source_id}"


def event(kind: str, **fields: Any) -> Message:
    return Message([orjson.dumps({"type": kind, **fields})], is_text=True)


def reply(kind: str, request_id: RequestId, /, **fields: Any) -> Message:
    return event(kind, **fields, **({} if request_id is None else {"reqId": request_id}))


def error(message: str, request_id: RequestId = None, code: str = "", **about: str) -> Message:
    """`about` is the `field` and its `problem`, if one field is at fault."""
    return reply("error", request_id, message=message, **({"code": code} if code else {}), **about)


def error_code(refusal: Exception) -> str:
    """For the refusals that a program may want to tell from the rest."""
    if isinstance(refusal, UnknownSignalError):
        return "unknownSignal"
    if isinstance(refusal, UnknownShotError):
        return "unknownShot"
    if isinstance(refusal, HubUnavailableError):
        return "unavailable"
    return "busy" if isinstance(refusal, RefusalError) and refusal.count is Count.BUSY_ZOOMS else ""


def source_reports(state: HubState, reports: Reports) -> dict[str, SourceReport]:
    """By id. The two are published apart, so a new source may have no report yet."""
    return {s.id: reports.sources.get(s.id) or SourceReport(number=s.number) for s in state.sources}


def sources(state: HubState, reports: Reports) -> Message:
    by_id = source_reports(state, reports)
    listing = [
        {"id": s.id, "label": s.settings.label, "addr": s.settings.addr, "state": by_id[s.id].state}
        for s in state.sources
    ]
    return event("sources", sources=listing)


def config(source_id: str, received: Config) -> Message:
    signals = [
        {
            "name": signal.name,
            "typeCode": signal.type_code,
            "quantType": signal.quant_type,
            "numDimensions": signal.num_dimensions,
            "numRows": signal.num_rows,
            "numCols": signal.num_cols,
            "rangeMin": signal.range_min,
            "rangeMax": signal.range_max,
            "timeMode": signal.time_mode,
            "samplingRate": signal.sampling_rate_hz,
            "timeSignalIdx": signal.time_signal_index,
            "unit": signal.unit,
        }
        for signal in received.signals
    ]
    return event("config", sourceId=source_id, publishMode=received.publish_mode, signals=signals)


def calibration(entries: Iterable[Calibration]) -> Message:
    return event("calibration", cal=[entry.model_dump() for entry in entries])


def max_points(points: int) -> Message:
    return event("maxPointsUpdated", maxPoints=points)


def trigger_state(status: TriggerStatus, *, is_up: bool) -> Message:
    return event("triggerState", **status_json(status), available=is_up)


def triggers(states: TriggerStates, *, is_up: bool) -> Message:
    return event("triggers", **states_json(states, with_captures=False), available=is_up)


def capture(info: CaptureInfo) -> Message:
    return event("capture", **capture_json(info))


def file_outcome(kind: str, outcome: FileOutcome, request_id: RequestId = None) -> Message:
    failure = {"error": outcome.error} if outcome.error else {}
    return reply(kind, request_id, ok=not outcome.error, path=outcome.path, **failure)
