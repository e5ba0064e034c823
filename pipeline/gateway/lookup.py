"""Finds the signals that a request names. It blocks, so it runs off the event loop."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.gateway.selection import keys_with_commas, split_keys
from pipeline.store.history import SignalHistory

MAX_UNKNOWN_KEYS = 16
"""Each costs a search for the nearest name."""


class Found(NamedTuple):
    histories: dict[str, SignalHistory]
    unknown: dict[str, str]
    """The reason, by key."""


def keys_of(hub: LocalHub, signals: str | list[str]) -> list[str]:
    if isinstance(signals, list):
        return signals
    if not signals:
        return [signal.key for signal in hub.signals()]
    known: set[str] = set()
    for source in hub.state.sources if "," in signals else ():
        with suppress(UnknownSignalError):  # It has just been removed.
            if config := hub.config(source.id):
                names = [signal.name for signal in config.signals]
                known |= keys_with_commas(source.id, source.settings.label, names)
    return split_keys(signals, known)


def find(hub: LocalHub, keys: list[str], *, may_find_none: bool = False) -> Found:
    found = Found({}, {})
    for key in dict.fromkeys(keys):
        try:
            found.histories[key] = hub.history(key)
        except UnknownSignalError as error:
            # One stale key in a saved layout should not blank the other traces.
            found.unknown[key] = str(error)
            if len(found.unknown) > MAX_UNKNOWN_KEYS:
                raise UnknownSignalError(f"over {MAX_UNKNOWN_KEYS} keys are unknown: {error}") from None
    if found.unknown and not found.histories and not may_find_none:
        raise UnknownSignalError(next(iter(found.unknown.values())))
    return found
