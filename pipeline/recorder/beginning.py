"""From a command to a recording's plan: which signals, and from where in each source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pipeline.client.keys import SignalKey, resolve_key
from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.protocol.messages import Source
from pipeline.protocol.recorder import RecordingStatus, StartRecording
from pipeline.recorder.context import Context
from pipeline.recorder.lacks import Signals, pre_roll_notes, pre_roll_reach_ns
from pipeline.recorder.marks import reach_of
from pipeline.recorder.saved import Mark, Plan
from pipeline.store.clock_map import ENDLESS_NS


def plan_recording(context: Context, command: StartRecording, path: str, asked_ns: int) -> Plan:
    hub, pre_roll_ns = context.hub(), round(command.pre_roll_s * 1e9)
    keys = list(dict.fromkeys(_resolved(hub, command.signals)))
    names = {key.source_id: tuple(each.name for each in keys if each[0] == key[0]) for key in keys}
    starts, notes, reach_ns = {}, list[str](), 0
    for source in hub.state.sources:
        if not names or source.id in names:
            with suppress(UnknownSignalError):  # It has just been removed.
                starts[source.number] = _start(context, source, asked_ns, pre_roll_ns)
    for source in hub.state.sources if pre_roll_ns else ():
        if start := starts.get(source.number):
            asked = Signals.of_hub(hub, source.id), names.get(source.id), start.time_ns, pre_roll_ns
            notes += pre_roll_notes(*asked)
            reach_ns = max(reach_ns, pre_roll_reach_ns(*asked))
    status = RecordingStatus(
        request_id=command.request_id,
        path=path,
        state="recording",
        signals=tuple(map(str, keys)),
        start_ns=asked_ns - reach_ns,
        stop_ns=asked_ns + round(command.duration_s * 1e9) if command.duration_s else None,
        notes=tuple(notes),
    )
    return Plan(
        status=status,
        created_ns=asked_ns,
        pre_roll_ns=pre_roll_ns,
        names=names or None,
        starts=starts,
        stepped_ns=context.stepped_ns(),
    )


def _resolved(hub: LocalHub, keys: Sequence[str]) -> Iterator[SignalKey]:
    """An element means its array, and a matrix all of its channels."""
    labels = {source.id: source.settings.label for source in hub.state.sources}
    counts: dict[str, dict[str, int]] = {}
    for source_id in labels if keys else ():
        store = hub.store(source_id)
        matrices = {signal.matrix: 1 for signal in store.signals() if signal.matrix}
        counts[source_id] = matrices | store.element_counts()
    for key in keys:
        yield resolve_key(key, labels, counts.__getitem__)._replace(element=None, stream=None)


def _start(context: Context, source: Source, asked_ns: int, pre_roll_ns: int) -> Mark:
    hub = context.hub()
    reach, now_ns = reach_of(hub.store(source.id)), context.now_ns()
    lead_ns, report = reach.newest_ns - now_ns, hub.reports.sources.get(source.id)
    if not pre_roll_ns:
        # Its times tell what has come while the store was being loaded, unless they run ahead.
        return reach.mark(asked_ns if lead_ns <= (now_ns - asked_ns) // 10 else ENDLESS_NS)
    is_streaming = report and report.state == "connected" and report.samples_per_s and any(reach.counts)
    return reach.mark(asked_ns + (lead_ns if is_streaming else max(lead_ns, 0)) - pre_roll_ns)
