"""The field that a refusal is about: between the bus's name for it and the WebSocket protocol's."""

from __future__ import annotations

from pipeline.client.remote.query_json import SOURCE_NAMES
from pipeline.client.remote.recorder_json import COMMANDS
from pipeline.client.remote.trigger_json import SETTING_NAMES

_NAMES_BY_COMMAND = {"addSource": SOURCE_NAMES, "setTrigger": SETTING_NAMES, **dict(COMMANDS.values())}


def protocol_field(command: str, field: str) -> str:
    return _NAMES_BY_COMMAND.get(command, {}).get(field, field)


def bus_field(command: str, field: str) -> str:
    names = _NAMES_BY_COMMAND.get(command, {})
    return next((name for name, spelt in names.items() if spelt == field), field)
