"""Which signal a key names."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from pipeline.errors import UnknownSignalError
from pipeline.protocol.results import StreamRange

MAX_KEY_CHARACTERS = 400
"""A label, a name and an index."""
MAX_SUFFIXED_CHARACTERS = MAX_KEY_CHARACTERS + 100
"""The same, and the suffix that picks a run."""
MAX_SUGGESTION_CANDIDATES = 2000


class SignalKey(NamedTuple):
    """A key that has been resolved. `str` gives it back in the one spelling that cannot be misread."""

    source_id: str
    name: str
    element: int | None = None
    stream: StreamRange | None = None

    def __str__(self) -> str:
        index = "" if self.element is None else f"[{self.element}]"
        return f"{self.source_id}:{self.name}{index}{self.stream.suffix if self.stream else ''}"


ElementCounts = Callable[[str], Mapping[str, int]]
"""Gives the signals of the source with an id."""


def resolve_key(key: str, labels: Mapping[str, str], element_counts: ElementCounts) -> SignalKey:
    """`labels` is by source id."""
    found = _match(key, labels, element_counts)
    if found:
        return found
    raise UnknownSignalError(f"there is no signal {key!r}{_suggestion(key, labels, element_counts)}")


def resolve_known(
    keys: Iterable[str], labels: Mapping[str, str], element_counts: ElementCounts
) -> dict[str, SignalKey]:
    """Those that name exactly one signal. No nearest name is sought, so it suits each frame."""
    known = {}
    for key in keys:
        with suppress(UnknownSignalError):
            found = _match(key, labels, element_counts)
            if found:
                known[key] = found
    return known


def _match(key: str, labels: Mapping[str, str], element_counts: ElementCounts) -> SignalKey | None:
    """Names may hold any character, so each reading is tried against the known ones, most literal first."""
    if len(key) > MAX_SUFFIXED_CHARACTERS:
        raise UnknownSignalError(f"there is no signal {key[:80]!r}...")
    indexed = re.fullmatch(r"(.*)\[([0-9]{1,10})\]", key, re.DOTALL)
    for text, element in [(key, None), *([(indexed[1], int(indexed[2]))] if indexed else [])]:
        for readings in _readings(text, labels):
            found = [
                SignalKey(source, name, element)
                for source, name in readings
                if name in element_counts(source)
            ]
            if len(found) > 1:
                raise UnknownSignalError(
                    f"{key!r} could be {' or '.join(map(str, found[:4]))}; name the source"
                )
            if found:
                count = element_counts(found[0].source_id)[found[0].name]
                if element is not None and element >= count:
                    raise UnknownSignalError(f"there is no {key!r}: the elements are 0 to {count - 1}")
                return found[0]
    # Of two suffixes the last counts, so that a run's can be added to any key.
    unsuffixed, stream = StreamRange.split_from(key)
    signal = _match(unsuffixed, labels, element_counts) if stream else None
    return signal._replace(stream=stream) if signal else None


def _readings(text: str, labels: Mapping[str, str]) -> Iterator[list[tuple[str, str]]]:
    source, _, name = text.partition(":")
    yield [(source, name)] if source in labels else []
    yield [
        (source, text[len(label) + 1 :]) for source, label in labels.items() if text.startswith(f"{label}:")
    ]
    yield [(source, text) for source in labels]


def _suggestion(key: str, labels: Mapping[str, str], element_counts: ElementCounts) -> str:
    candidates: list[str] = []
    for source, label in labels.items():
        prefix = next(
            (p for p in (f"{source}:", f"{label}:") if key.startswith(p)), f"{label}:" * (":" in key)
        )
        candidates += [prefix + name for name in element_counts(source)]
    return _nearest(key, tuple(candidates[:MAX_SUGGESTION_CANDIDATES]))


@lru_cache(maxsize=32)
def _nearest(key: str, candidates: tuple[str, ...]) -> str:
    """It can take 0.1 s, and a trigger that waits for its signal asks twenty times a second."""
    nearest = difflib.get_close_matches(key, candidates, 1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
