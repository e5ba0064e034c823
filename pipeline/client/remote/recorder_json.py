"""The recorder's commands and state as the WebSocket protocol spells them, in both directions."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from pipeline.client.remote import trigger_json
from pipeline.protocol import recorder as bus
from pipeline.protocol.recorder import HistoryStatus, RecorderState, RecordingInfo, RecordingStatus, ShotInfo
from pipeline.runtime.validation import Model

Json = dict[str, Any]
Names = Mapping[str, str]
"""The protocol's name for each field of a model."""

COMMANDS: dict[type[bus.RecorderCommand], tuple[str, Names]] = {
    bus.GetRecorder: ("getRecorder", {"recording_id": "recording"}),
    bus.ListShots: ("listShots", {"name": "shot"}),
    bus.ListRecordings: ("listRecordings", {"name": "name"}),
    bus.StartRecording: (
        "startRecording",
        {"path": "name", "signals": "signals", "duration_s": "durationSec", "pre_roll_s": "preRollSec"},
    ),
    bus.StopRecording: ("stopRecording", {}),
    bus.KeepShot: (
        "keepShot",
        {
            "trigger": "trigger",
            "capture_number": "captureNumber",
            "capture_time_ns": "trigNs",
            "number": "number",
            "label": "label",
            "pinned": "pinned",
        },
    ),
    bus.KeepAll: ("keepAllShots", {"trigger": "trigger", "is_on": "enabled"}),
    bus.NumberShots: ("numberShots", {"next_number": "nextNumber", "signal": "signal"}),
    bus.ChangeShot: ("changeShot", {"name": "shot", "label": "label", "pinned": "pinned"}),
    bus.DeleteShot: ("deleteShot", {"name": "shot"}),
}
_RECORDING = {
    "request_id": "id",
    "state": "state",
    "signals": "signals",
    "start_ns": "startNs",
    "stop_ns": "stopNs",
    "samples": "samples",
    "missed_samples": "missedSamples",
    "size_bytes": "sizeBytes",
    "notes": "notes",
}
_LISTED_RECORDING = {
    "name": "name",
    **{field: name for field, name in _RECORDING.items() if field in RecordingInfo.model_fields},
}
_HISTORY = {
    "budget_bytes": "budgetBytes",
    "size_bytes": "sizeBytes",
    "oldest_ns": "oldestNs",
    "oldest_raw_ns": "oldestRawNs",
    "missed_samples": "missedSamples",
}
_SHOT = {
    "name": "name",
    "number": "number",
    "state": "state",
    "label": "label",
    "pinned": "pinned",
    "size_bytes": "sizeBytes",
    "notes": "notes",
}
_STATE = {
    "keeping": "keeping",
    "number_signal": "numberSignal",
    "next_number": "nextNumber",
    "shot_count": "shotCount",
    "shots_bytes": "shotsBytes",
    "shots_revision": "shotsRevision",
    "warnings": "warnings",
}


def command_json(command: bus.RecorderCommand) -> tuple[str, Json]:
    """Its type, and its fields."""
    kind, names = COMMANDS[type(command)]
    return kind, {name: value for name, value in _spelt(command, names).items() if value != ()}


def state_json(state: RecorderState, *, with_paths: bool) -> Json:
    def path_json(path: str) -> Json:
        return {"path": path} if with_paths else {}

    recording = state.recording and {
        "name": PurePosixPath(state.recording.path).name,
        **_spelt(state.recording, _RECORDING),
        **path_json(state.recording.path),
    }
    shots = [
        {
            **_spelt(shot, _SHOT),
            "capture": trigger_json.capture_json(shot.capture),
            "settings": trigger_json.settings_json(shot.settings.model_dump()),
            **path_json(shot.path),
        }
        for shot in state.shots
    ]
    listed = [{**_spelt(each, _LISTED_RECORDING), **path_json(each.path)} for each in state.recordings]
    lists = {"shots": shots, "recordings": listed}
    return {
        "recording": recording,
        "history": _spelt(state.history, _HISTORY),
        **_spelt(state, _STATE),
        **lists,
    }


def parse_state(fields: Json) -> RecorderState:
    """A client that may only watch has names in place of paths."""
    found = fields["recording"]
    recording = found and RecordingStatus(path=found.get("path", found["name"]), **parsed(found, _RECORDING))
    shots = (
        ShotInfo(
            capture=trigger_json.parse_capture(each["capture"]),
            settings=trigger_json.parse_settings(each["settings"]),
            path=each.get("path", each["name"]),
            **parsed(each, _SHOT),
        )
        for each in fields["shots"]
    )
    history = HistoryStatus(**parsed(fields["history"], _HISTORY))
    listed = (
        RecordingInfo(path=each.get("path", each["name"]), **parsed(each, _LISTED_RECORDING))
        for each in fields.get("recordings", ())
    )
    return RecorderState(
        recording=recording,
        history=history,
        shots=tuple(shots),
        recordings=tuple(listed),
        **parsed(fields, _STATE),
    )


def parsed(fields: Json, names: Names) -> Json:
    """Those that are given, under the model's own names."""
    return {field: fields[name] for field, name in names.items() if fields.get(name) is not None}


def _spelt(model: Model, names: Names) -> Json:
    return {name: getattr(model, field) for field, name in names.items()}
