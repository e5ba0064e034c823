"""Ask a hub on this machine to keep ranges: in memory, by its trigger process, and in its history, by its
recorder. A range is safe if either keeps it, so a viewer is told only of what neither does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from pipeline.bus.endpoints import RECORDER_COMMANDS, TRIGGER_COMMANDS, request
from pipeline.client.keys import SignalKey
from pipeline.errors import HubUnavailableError, UnknownSignalError
from pipeline.protocol.triggers import HoldNotes, WantedRange, WantHolds
from pipeline.store.history import SignalHistory
from pipeline.store.layers import SharedSpans

if TYPE_CHECKING:
    from pipeline.client.attached import AttachedHub
    from pipeline.client.viewing import HeldRange

TRIGGER_TIMEOUT_S, RECORDER_TIMEOUT_S = 2.0, 1.0
"""A hold is asked for again soon, and a viewer's other queries may be waiting behind it."""
MAX_NAMED_SIGNALS = 256
"""Of one source. With more, all of it is asked for, which keeps the request small."""

EXPIRED = "some of the range had already left the rings and the history, and has only summaries"
NO_RECORDER = "the recorder is not answering, so the history may not keep the range; see `streamhub status`"


def by_source(held: HeldRange, keys: Iterable[SignalKey]) -> list[WantedRange]:
    names = defaultdict[str, set[str]](set)
    for key in keys:
        names[key.source_id].add(key.name)
    return [
        WantedRange(
            source_id=source_id,
            range_ns=held.range_ns,
            signals=tuple(sorted(own)) if len(own) <= MAX_NAMED_SIGNALS else (),
            is_spare=held.is_spare,
        )
        for source_id, own in names.items()
    ]


def ask_to_hold(hub: AttachedHub, wish: WantHolds) -> list[str]:
    """Returns a line for each thing that will not be kept at full resolution, spare ranges aside."""
    try:
        in_memory = request(
            hub.instance, wish, HoldNotes, endpoint=TRIGGER_COMMANDS, timeout_s=TRIGGER_TIMEOUT_S
        ).notes
    finally:  # The history can keep it even while the trigger process is away.
        on_disk = _ask_recorder(hub, wish)
    labels, lines = {source.id: source.settings.label for source in hub.state.sources}, []
    for number, wanted in enumerate(wish.ranges):
        if wanted.is_spare:
            continue
        with suppress(UnknownSignalError):  # Its source has just been removed.
            note = _note(hub, wanted, in_memory[number], on_disk[number]) if on_disk else in_memory[number]
            lines += [f"{labels.get(wanted.source_id, wanted.source_id)}: {note}"] * bool(note)
    return list(dict.fromkeys(lines))


def _ask_recorder(hub: AttachedHub, wish: WantHolds) -> Sequence[str]:
    """Nothing, if the hub keeps no history."""
    if not hub.state.settings.history_bytes:
        return ()
    try:
        reply = request(
            hub.instance, wish, HoldNotes, endpoint=RECORDER_COMMANDS, timeout_s=RECORDER_TIMEOUT_S
        )
    except HubUnavailableError:
        return [NO_RECORDER] * len(wish.ranges)
    return reply.notes


def _note(hub: AttachedHub, wanted: WantedRange, in_memory: str, on_disk: str) -> str:
    """From the notes of the two, each empty if it keeps all that it has of the range."""
    if bool(in_memory) == bool(on_disk):
        return on_disk
    store, disk, shared = hub.store(wanted.source_id), hub.disk(wanted.source_id), SharedSpans()
    for name in wanted.signals or list(store.element_counts())[:MAX_NAMED_SIGNALS]:
        anywhere = SignalHistory(store, name, None, shared, disk)
        if on_disk:
            in_rings = SignalHistory(store, name, None, shared)
            if anywhere.count(*wanted.range_ns) > in_rings.count(*wanted.range_ns):
                return on_disk
        elif anywhere.coverage(*wanted.range_ns, max_gaps=0).summarised:
            return EXPIRED
    return ""
