"""Finds the signals that a request names. It blocks, so it runs off the event loop."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.gateway.selection import keys_with_commas, split_keys
from pipeline.store.query.signal_reader import SignalReader

if TYPE_CHECKING:
    from pipeline.client.archived import ArchiveHub

MAX_UNKNOWN_KEYS = 16
"""Each costs a search for the nearest name."""


class Found(NamedTuple):
    histories: dict[str, SignalReader]
    unknown: dict[str, str]
    """The reason, by key."""


def keys_of(hub: LocalHub | ArchiveHub, signals: str | list[str]) -> list[str]:
    if isinstance(signals, list):
        return signals
    if not signals:
        return [signal.key for signal in hub.signals()]
    return split_keys(signals, _known_with_commas(hub) if "," in signals else ())


def _known_with_commas(hub: LocalHub | ArchiveHub) -> set[str]:
    known: set[str] = set()
    if not isinstance(hub, LocalHub):
        for signal in hub.signals():
            known |= keys_with_commas(signal.source_id, signal.source_label, [signal.matrix or signal.name])
        return known
    for source in hub.state.sources:
        with suppress(UnknownSignalError):  # It has just been removed.
            config, disk = hub.config(source.id), hub.disk(source.id)
            names = [signal.name for signal in config.signals] if config else []
            names += disk.element_counts() if disk else ()
            known |= keys_with_commas(source.id, source.settings.label, names)
    return known


def find(hub: LocalHub | ArchiveHub, keys: list[str], *, may_find_none: bool = False) -> Found:
    found = Found({}, {})
    for key in dict.fromkeys(keys):
        try:
            found.histories[key] = hub.signal_reader(key)
        except UnknownSignalError as error:
            # One stale key in a saved layout should not blank the other traces.
            found.unknown[key] = str(error)
            if len(found.unknown) > MAX_UNKNOWN_KEYS:
                raise UnknownSignalError(f"over {MAX_UNKNOWN_KEYS} keys are unknown: {error}") from None
    if found.unknown and not found.histories and not may_find_none:
        raise UnknownSignalError(next(iter(found.unknown.values())))
    return found
