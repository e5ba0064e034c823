"""The list of keys in a command. StreamHub's clients join them with commas, which a name may hold too."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from pipeline.client.hub import Hub
from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError

_PICKS = re.compile(r"(\[[0-9]+,:\]|\[:,[0-9]+\])?(\[[0-9]+\])?(@[-.0-9]*~[-.0-9]*)?\Z")
"""What may follow a name of the CONFIG: a channel, then an element, then a run."""
_SEPARATOR = re.compile(r",(?!(?<=[0-9],):\]|(?<=\[:,)[0-9]+\])")
"""A comma, but for that of a channel's `[2,:]` or `[:,2]`."""


def keys_of(hub: Hub, signals: str | list[str]) -> list[str]:
    """It blocks, so it runs off the event loop."""
    if isinstance(signals, list):
        return signals
    if not signals:
        return [signal.key for signal in hub.signals()]
    return split_keys(signals, _known_with_commas(hub) if "," in signals else ())


def _known_with_commas(hub: Hub) -> set[str]:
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


def keys_with_commas(source_id: str, label: str, names: Iterable[str]) -> set[str]:
    """Each spelling of a source's keys that a plain split would break."""
    affected = names if "," in label else [name for name in names if "," in name]
    return {
        key for name in affected for key in (name, f"{source_id}:{name}", f"{label}:{name}") if "," in key
    }


def split_keys(text: str, known_with_commas: Collection[str]) -> list[str]:
    """Split at commas, but not in a channel or a known key. Of several that could begin, the longest wins."""
    parts = _SEPARATOR.split(text)
    spans = sorted({len(_SEPARATOR.split(key)) for key in known_with_commas}, reverse=True)
    keys = []
    at = 0
    while at < len(parts):
        key = parts[at]
        for span in spans:
            joined = ",".join(parts[at : at + span])
            if joined in known_with_commas or _PICKS.sub("", joined) in known_with_commas:
                key = joined
                break
        at += len(_SEPARATOR.split(key))
        if key:
            keys.append(key)
    return keys
