"""Which samples a recording takes: the signals, and where in each source's stream it starts and stops.

A producer's time may run ahead of the hub's, or step back. So a start and a stop are counts of samples, and
times only add a pre-roll or cut a duration.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pipeline.archive.layout import GroupKey
from pipeline.client.keys import SignalKey, resolve_key
from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.protocol.messages import Source
from pipeline.protocol.recorder import RecordingStatus, StartRecording
from pipeline.recorder.context import Context
from pipeline.recorder.notes import SourceSignals, pre_roll_notes, pre_roll_reach_ns
from pipeline.recorder.state import Note, RecordingPlan, SourcePosition
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.spans import Span, whole_spans
from pipeline.store.query.view import GoneError, Place
from pipeline.store.reader import RingView, StoreReader

NEVER = 2**62
"""An index that no sample has."""


def plan_recording(context: Context, command: StartRecording, path: str, asked_ns: int) -> RecordingPlan:
    """Note where each source has got to, and how much of the pre-roll there is."""
    hub, pre_roll_ns = context.hub(), round(command.pre_roll_s * 1e9)
    keys = list(dict.fromkeys(_resolved(hub, command.signals)))
    names = {key.source_id: tuple(each.name for each in keys if each[0] == key[0]) for key in keys}
    starts, notes, reach_ns = {}, list[Note](), 0
    for source in hub.state.sources:
        if not names or source.id in names:
            with suppress(UnknownSignalError):  # It has just been removed.
                starts[source.number] = _start(context, source, asked_ns, pre_roll_ns)
    for source in hub.state.sources if pre_roll_ns else ():
        start = starts.get(source.number)
        if start:
            asked = SourceSignals.of_hub(hub, source.id), names.get(source.id), start.time_ns, pre_roll_ns
            notes += pre_roll_notes(*asked)
            reach_ns = max(reach_ns, pre_roll_reach_ns(*asked))
    status = RecordingStatus(
        request_id=command.request_id,
        path=path,
        state="recording",
        signals=tuple(map(str, keys)),
        start_ns=asked_ns - reach_ns,
        stop_ns=asked_ns + round(command.duration_s * 1e9) if command.duration_s else None,
        notes=tuple(note.text for note in notes),
    )
    return RecordingPlan(
        status=status,
        created_ns=asked_ns,
        pre_roll_ns=pre_roll_ns,
        names=names or None,
        starts=starts,
        notes=tuple(notes),
        stepped_ns=context.stepped_ns(),
    )


def _resolved(hub: LocalHub, keys: Sequence[str]) -> Iterator[SignalKey]:
    """The signals that some keys choose. An element means its array, and a matrix all of its channels."""
    labels = {source.id: source.settings.label for source in hub.state.sources}
    counts: dict[str, dict[str, int]] = {}
    for source_id in labels if keys else ():
        store = hub.store(source_id)
        matrices = {signal.matrix: 1 for signal in store.signals() if signal.matrix}
        counts[source_id] = matrices | store.element_counts()
    for key in keys:
        yield resolve_key(key, labels, counts.__getitem__)._replace(element=None, stream=None)


def _start(context: Context, source: Source, asked_ns: int, pre_roll_ns: int) -> SourcePosition:
    hub = context.hub()
    progress, now_ns = progress_of(hub.store(source.id)), context.now_ns()
    lead_ns, report = progress.newest_ns - now_ns, hub.reports.sources.get(source.id)
    if not pre_roll_ns:
        # Its times tell what has come while the store was being loaded, unless they run ahead.
        return progress.position(asked_ns if lead_ns <= (now_ns - asked_ns) // 10 else ENDLESS_NS)
    is_streaming = report and report.state == "connected" and report.samples_per_s and any(progress.counts)
    return progress.position(asked_ns + (lead_ns if is_streaming else max(lead_ns, 0)) - pre_roll_ns)


class SourceProgress(NamedTuple):
    """How far a source has got: the samples in each signal group, and the time of the newest."""

    generation: int = -1
    counts: tuple[int, ...] = ()
    newest_ns: int = -ENDLESS_NS
    is_shown: bool = True
    """Whether readers see all that is counted. An epoch's first samples wait for their times."""

    def position(self, time_ns: int) -> SourcePosition:
        return SourcePosition(generation=self.generation, counts=self.counts, time_ns=time_ns)


def progress_of(store: StoreReader) -> SourceProgress:
    while generation := store.newest():
        with suppress(GoneError):
            counts, newest_ns, is_shown = [], -ENDLESS_NS, True
            for number in range(len(generation.catalog.groups)):
                view = RingView(generation, number)
                spans = list(whole_spans(view))
                counts.append(spans[-1].end if spans else view.sample_count)
                newest_ns = max(newest_ns, spans[-1].stop_ns) if spans else newest_ns
                is_shown &= counts[-1] == (spans[-1].whole.end if spans and spans[-1].whole else 0)
            return SourceProgress(generation.serial, tuple(counts), newest_ns, is_shown)
    return SourceProgress()


def samples_to_record(
    group: GroupKey,
    span: Span,
    later: Iterable[Span],
    start: SourcePosition | None,
    stop: SourcePosition | None,
) -> Place | None:
    """The samples of a span that a recording takes. `later` are those that came after it.

    The times of a run that a later one overlaps do not say when it came, so there the counts decide.
    """
    start_ns = start.time_ns if start else ENDLESS_NS
    stop_ns = stop.time_ns if stop else ENDLESS_NS
    others = list(later) if span.stop_ns >= min(start_ns, stop_ns) else []
    is_overlaid = _has_begun(others, span.stop_ns)
    place = span.locate(-ENDLESS_NS, ENDLESS_NS if is_overlaid else stop_ns)
    if place is None:
        return None
    first = _index_after(start, group) if start else 0
    end = min(place.end, _index_after(stop, group)) if stop else place.end
    earlier = None if _has_begun(others, start_ns) else span.locate(start_ns)
    if earlier:
        first = min(first, max(earlier.first, earlier.raw_first))
    first = max(first, place.first)
    return place._replace(first=first, end=end) if first < end else None


def samples_of_earlier_hub(
    span: Span, later: Iterable[Span], start: SourcePosition | None, asked_ns: int
) -> Place | None:
    """What a recording takes of a span that an earlier start of the hub left in the history.

    Only a pre-roll reaches those samples, though their times may have run ahead into the recording's.
    """
    place = span.locate(start.time_ns, asked_ns - 1) if start else None
    if start and place and place.raw_first < place.end and not _has_begun(later, start.time_ns):
        return place._replace(first=max(place.first, place.raw_first))
    return None


def _has_begun(spans: Iterable[Span], time_ns: int) -> bool:
    return any(span.start_ns <= time_ns for span in spans)


def _index_after(position: SourcePosition, group: GroupKey) -> int:
    """The index of a signal group's first sample that came after a position."""
    if group.generation == position.generation:
        return position.counts[group.number]
    return 0 if group.generation > position.generation else NEVER
