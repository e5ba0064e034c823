"""Triggers and captures as the WebSocket protocol spells them, in both directions.

Times come twice: as StreamHub's float64 seconds, and as exact nanoseconds.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pipeline.protocol.ranges import seconds
from pipeline.protocol.results import StreamPosition, StreamRange
from pipeline.protocol.triggers import CaptureInfo, Missing, TriggerSettings, TriggerStates, TriggerStatus

Json = dict[str, Any]

_RESPELT = {
    "window_s": "windowSec",
    "pre_percent": "prePercent",
    "holdoff_s": "holdoffSec",
    "longer_s": "longerSec",
    "shorter_s": "shorterSec",
}
SETTING_NAMES = {name: _RESPELT.get(name, name) for name in TriggerSettings.model_fields}
BASE_SETTINGS = ("signal", "edge", "threshold", "hysteresis", "window_s", "pre_percent", "mode", "holdoff_s")
"""Those that StreamHub has."""
COMMAND_OF_ACTION = {
    "set": "setTrigger",
    "arm": "arm",
    "disarm": "disarm",
    "force": "forceTrigger",
    "stop": "trigStop",
    "lock": "lockTrigger",
    "remove": "removeTrigger",
}


def settings_json(settings: Mapping[str, Any]) -> Json:
    return {SETTING_NAMES[name]: value for name, value in settings.items()}


def parse_settings(fields: Json) -> TriggerSettings:
    return TriggerSettings(**{name: fields[key] for name, key in SETTING_NAMES.items() if key in fields})


def _window_json(time_ns: int, pre_ns: int, post_ns: int) -> Json:
    in_seconds = {"trigTime": seconds(time_ns), "preSec": pre_ns / 1e9, "postSec": post_ns / 1e9}
    return {**in_seconds, "trigNs": time_ns, "preNs": pre_ns, "postNs": post_ns}


def capture_json(capture: CaptureInfo) -> Json:
    missing = [
        {
            "sourceId": span.source_id,
            "t0": seconds(span.start_ns),
            "t1": seconds(span.stop_ns),
            "startNs": span.start_ns,
            "stopNs": span.stop_ns,
            "cause": span.cause,
            "signals": span.signals,
            "samples": span.samples,
            "lackingNs": span.lacking_ns,
        }
        for span in capture.missing
    ]
    return {
        "name": capture.trigger,
        "number": capture.number,
        "cause": capture.cause,
        **_window_json(capture.time_ns, capture.pre_ns, capture.post_ns),
        "sources": capture.source_ids,
        "summariesOnly": capture.summaries_only,
        "missing": missing,
        "suffixes": {
            source_id: StreamRange(last=StreamPosition(generation, cycle)).suffix
            for source_id, generation, cycle in capture.positions
        },
    }


def parse_capture(fields: Json) -> CaptureInfo:
    return CaptureInfo(
        number=fields["number"],
        trigger=fields["name"],
        cause=fields["cause"],
        time_ns=fields["trigNs"],
        pre_ns=fields["preNs"],
        post_ns=fields["postNs"],
        source_ids=fields["sources"],
        summaries_only=fields["summariesOnly"],
        missing=tuple(
            Missing(
                source_id=m["sourceId"],
                start_ns=m["startNs"],
                stop_ns=m["stopNs"],
                cause=m["cause"],
                signals=m.get("signals", ()),
                samples=m.get("samples", 0),
                lacking_ns=m.get("lackingNs", 0),
            )
            for m in fields["missing"]
        ),
        positions=tuple(
            (source_id, *stream.last)
            for source_id, suffix in fields.get("suffixes", {}).items()
            if (stream := StreamRange.split_from(suffix)[1])
        ),
    )


def status_json(status: TriggerStatus) -> Json:
    return {
        "name": status.name,
        "state": status.state,
        "mode": status.settings.mode,
        "stopped": status.stopped,
        **(_window_json(*status.latched) if status.latched else {}),
        "bufferFill": status.buffer_fill,
        "locked": status.locked,
        "settings": settings_json(status.settings.model_dump()),
        "notes": status.notes,
        "captureCount": status.capture_count,
        "missedTriggers": status.missed_triggers,
        "missedSamples": status.missed_samples,
        **({"lastCapture": capture_json(status.last_capture)} if status.last_capture else {}),
    }


def parse_status(fields: Json) -> TriggerStatus:
    return TriggerStatus(
        name=fields["name"],
        settings=parse_settings(fields["settings"]),
        state=fields["state"],
        stopped=fields["stopped"],
        locked=fields["locked"],
        buffer_fill=fields["bufferFill"],
        latched=(fields["trigNs"], fields["preNs"], fields["postNs"]) if "trigNs" in fields else None,
        capture_count=fields["captureCount"],
        missed_triggers=fields["missedTriggers"],
        missed_samples=fields["missedSamples"],
        notes=fields["notes"],
        last_capture=parse_capture(fields["lastCapture"]) if "lastCapture" in fields else None,
    )


def states_json(states: TriggerStates, *, with_captures: bool) -> Json:
    return {
        "version": states.version,
        "triggers": [status_json(status) for status in states.triggers],
        "lastNumber": states.last_number,
        "warnings": states.warnings,
        **({"captures": [capture_json(capture) for capture in states.captures]} if with_captures else {}),
    }


def parse_states(fields: Json) -> TriggerStates:
    return TriggerStates(
        version=fields["version"],
        triggers=tuple(map(parse_status, fields["triggers"])),
        captures=tuple(map(parse_capture, fields.get("captures", ()))),
        last_number=fields["lastNumber"],
        warnings=fields["warnings"],
    )
