"""The notes in a trigger's status, and the log of them."""

from __future__ import annotations

import logging
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from pipeline.protocol.messages import Source
from pipeline.protocol.triggers import CaptureInfo, TriggerSettings, lacks_of
from pipeline.text import printable
from pipeline.trigger.machine import MAX_CAPTURES_PER_S, Machine

log = logging.getLogger(__name__)

LISTED_SOURCES = 8


class Note(NamedTuple):
    """A warning in a trigger's status."""

    text: str
    topic: Hashable
    """Stays the same while only the figures in the text change."""


def too_large(settings: TriggerSettings, sources: Sequence[Source]) -> list[Note]:
    if not sources:
        return []
    names = ", ".join(f"{source.id} ({source.settings.label})" for source in sources[:LISTED_SOURCES])
    if len(sources) > LISTED_SOURCES:
        names += " and more"
    text = (
        f"a window of {settings.window_s:g} s will hold only summaries of {names};"
        " shorten it, or raise --memory (or RingMaxMB, if that is set) or --history"
    )
    return [Note(text, topic=("too large", names))]


def missed(machine: Machine) -> list[Note]:
    """One for each of its counts of trouble that is not 0."""
    counts = {
        "about {} events came faster than they could be captured"
        f" ({MAX_CAPTURES_PER_S} a second); raise the holdoff": machine.missed_triggers,
        "the trigger fell behind, and {} samples left the ring unseen": machine.missed_samples,
        "captures that fired at the first sample after a gap, since the level was crossed during it:"
        " {}": machine.gap_captures,
        "possible events whose duration a gap has hidden: {}": machine.unknown_durations,
        "possible events whose qualifier a gap has hidden: {}": machine.unknown_qualifiers,
    }
    return [Note(wording.format(count), topic=wording) for wording, count in counts.items() if count]


class NoteLog:
    """Logs a note or a shortfall when it first appears, since a trigger may repeat it many times a second."""

    def __init__(self) -> None:
        self._topics: set[tuple[str, Hashable]] = set()
        self._shortfalls: dict[str, set[tuple[str, str]]] = {}

    def notes(self, by_trigger: Mapping[str, Sequence[Note]]) -> None:
        texts = {(name, note.topic): note.text for name, notes in by_trigger.items() for note in notes}
        for name, topic in texts.keys() - self._topics:
            log.warning("trigger %r: %s", name, texts[name, topic])
        self._topics = set(texts)
        self._shortfalls = {name: each for name, each in self._shortfalls.items() if name in by_trigger}

    def capture(self, capture: CaptureInfo, sources: Sequence[Source]) -> None:
        labels = {source.id: source.settings.label for source in sources}
        known = self._shortfalls.get(capture.trigger, set())
        lacks = {(lack.source_id, lack.cause): lack for lack in lacks_of(capture.missing)}
        for source_id, cause in lacks.keys() - known:
            lack = lacks[source_id, cause]
            subject = printable(lack.subject(f"{source_id} ({labels.get(source_id, '')})"))
            start_s, stop_s = ((at_ns - capture.time_ns) / 1e9 for at_ns in (lack.start_ns, lack.stop_ns))
            log.warning(
                "capture %d of trigger %r lacks %s from %+.6g to %+.6g s: %s (%.3g s in all)",
                *(capture.number, capture.trigger, subject, start_s, stop_s, cause, lack.lacking_ns / 1e9),
            )
        self._shortfalls[capture.trigger] = set(lacks)
