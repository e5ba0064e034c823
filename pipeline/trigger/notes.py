"""What the triggers tell their users in words, and the log."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence

from pipeline.protocol.messages import Source
from pipeline.protocol.triggers import CaptureInfo, TriggerSettings, TriggerStatus, lacks_of
from pipeline.text import printable
from pipeline.trigger.machine import MAX_CAPTURES_PER_S, Machine

log = logging.getLogger(__name__)

LISTED_SOURCES = 8


def too_large(settings: TriggerSettings, sources: Sequence[Source]) -> list[str]:
    if not sources:
        return []
    names = ", ".join(f"{source.id} ({source.settings.label})" for source in sources[:LISTED_SOURCES])
    names += " and more" * (len(sources) > LISTED_SOURCES)
    return [
        f"a window of {settings.window_s:g} s will hold only summaries of {names};"
        " shorten it, or raise --memory (or RingMaxMB, if that is set) or --history"
    ]


def missed(machine: Machine) -> list[str]:
    notes = []
    if machine.missed_triggers:
        notes.append(
            f"about {machine.missed_triggers} events came faster than they could be captured"
            f" ({MAX_CAPTURES_PER_S} a second); raise the holdoff"
        )
    if machine.missed_samples:
        notes.append(f"the trigger fell behind, and {machine.missed_samples} samples left the ring unseen")
    if machine.gap_captures:
        notes.append(
            "captures that fired at the first sample after a gap, since the level was crossed during it:"
            f" {machine.gap_captures}"
        )
    if machine.unknown_durations:
        notes.append(f"possible events whose duration a gap has hidden: {machine.unknown_durations}")
    if machine.unknown_qualifiers:
        notes.append(f"possible events whose qualifier a gap has hidden: {machine.unknown_qualifiers}")
    return notes


class Journal:
    """Logs a note or a shortfall when it first appears, since a trigger may repeat it many times a second."""

    def __init__(self) -> None:
        self._notes: set[tuple[str, str]] = set()
        self._shortfalls: dict[str, set[tuple[str, str]]] = {}

    def notes(self, statuses: Sequence[TriggerStatus]) -> None:
        found = {(s.name, re.sub("[0-9.]+", "", note)): note for s in statuses for note in s.notes}
        for name, wording in found.keys() - self._notes:
            log.warning("trigger %r: %s", name, found[name, wording])
        self._notes = set(found)
        self._shortfalls = {s.name: self._shortfalls[s.name] for s in statuses if s.name in self._shortfalls}

    def capture(self, capture: CaptureInfo, sources: Sequence[Source]) -> None:
        labels, known = (
            {s.id: s.settings.label for s in sources},
            self._shortfalls.get(capture.trigger, set()),
        )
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
