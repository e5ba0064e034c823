"""The notes of a recording or a shot, which say what it lacks, signal by signal."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.archive.layout import source_directory
from pipeline.archive.source_reader import SourceReader
from pipeline.client.local import LocalHub
from pipeline.client.missing_samples import missing_text, names_text, signal_groups, summed_coverage
from pipeline.client.trigger import stream_of
from pipeline.errors import UnknownSignalError
from pipeline.protocol.results import CountedGap, StreamRange
from pipeline.protocol.triggers import CaptureInfo
from pipeline.recorder.state import Note
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.reader import StoreReader
from pipeline.text import printable

_NOTHING_SENT_CAUSES = ("pause", "restart", "config", "not held", "stalled", "silent")
"""In these gaps nothing was sent, so a recording has all that there was."""
_MISSED_CAUSES = ("overrun", "expired")
"""The copier counts these samples exactly, and they have a note of their own."""


class SourceSignals(NamedTuple):
    """One source's signals, in the hub's rings and history or in one archive."""

    label: str
    store: StoreReader | None
    disk: SourceReader | None

    @classmethod
    def of_hub(cls, hub: LocalHub, source_id: str) -> SourceSignals:
        """As the hub holds them. A source that has been removed has none."""
        label = next((each.settings.label for each in hub.state.sources if each.id == source_id), source_id)
        with suppress(UnknownSignalError):
            return cls(label, hub.store(source_id), hub.disk(source_id))
        return cls(label, None, None)

    @classmethod
    def of_archive(cls, archive: Path, source_id: str, label: str) -> SourceSignals:
        return cls(label, None, SourceReader(source_directory(archive, source_id)))

    def groups(self, chosen: Collection[str] | None = None) -> list[list[str]]:
        """The names that share their times. The rings know them once the producer has been heard."""
        generations = self.store.generations() if self.store else ()
        plans = [plan for generation in generations for plan in generation.catalog.groups]
        if self.disk and not plans:
            plans = self.disk.plans()
        return signal_groups(
            [
                each.name
                for each in plan.signals
                if chosen is None or each.name in chosen or each.matrix in chosen
            ]
            for plan in plans
        )

    def signal_reader(
        self, name: str, stream: StreamRange | None = None, element: int | None = None
    ) -> SignalReader:
        return SignalReader(self.store, name, element, disk=self.disk, stream=stream)

    def line(self, names: list[str], remark: str) -> str:
        """The text of a note on some of its signals."""
        return printable(f"{self.label}:{names_text(names)}: {remark}")


def pre_roll_notes(
    signals: SourceSignals,
    chosen: Collection[str] | None,
    start_ns: int,
    pre_roll_ns: int,
    lapped: Collection[str] = (),
) -> Iterator[Note]:
    """A note for each signal whose raw samples do not reach back to the start, or do so only in a hold.

    Samples that stop early mean that the producer had stopped, unless the signal is among the `lapped`.
    """
    stop_ns = start_ns + pre_roll_ns
    for names in signals.groups(chosen):
        reader = signals.signal_reader(names[0], StreamRange() if signals.store else None)
        raw = reader.coverage(start_ns, stop_ns, 0).raw
        ends_ns = [start_ns, *(end_ns for span in raw for end_ns in span[:2]), stop_ns]
        holes_ns = list(zip(ends_ns[::2], ends_ns[1::2], strict=True))
        if raw and names[0] not in lapped:
            holes_ns.pop()
        holes = [reader.coverage(*hole_ns, 1) for hole_ns in holes_ns if hole_ns[0] < hole_ns[1]]
        if not all(hole.is_whole for hole in holes):
            samples = sum(hole.lacking_samples for hole in holes)
            lacking_ns = sum(max(to_ns - from_ns, 0) for from_ns, to_ns in holes_ns)
            there_s = max(pre_roll_ns - lacking_ns, 0) / 1e9
            there = f"only {there_s:.6g} s of the {pre_roll_ns / 1e9:g} s pre-roll was available"
            count = f", so it lacks {samples:,} samples" if samples else ""
            yield Note(kind="pre-roll", text=signals.line(names, there + count))


def pre_roll_reach_ns(
    signals: SourceSignals, chosen: Collection[str] | None, start_ns: int, pre_roll_ns: int
) -> int:
    """How much of the pre-roll there is, for the signal that reaches back furthest."""
    stop_ns, reach_ns = start_ns + pre_roll_ns, 0
    for names in signals.groups(chosen):
        reader = signals.signal_reader(names[0], StreamRange() if signals.store else None)
        raw = reader.coverage(start_ns, stop_ns, 0).raw
        if raw:
            first_ns = raw[0].start_ns
            if first_ns <= start_ns or reader.coverage(start_ns, first_ns, 1).is_whole:
                return pre_roll_ns
            reach_ns = max(reach_ns, stop_ns - first_ns)
    return reach_ns


def recording_notes(written: SourceSignals, origin_ns: int) -> Iterator[Note]:
    """Notes on the samples that were sent during a recording, and that never reached the rings."""
    everything = -ENDLESS_NS, ENDLESS_NS
    for names in written.groups():
        gaps = summed_coverage(written.signal_reader(names[0]).coverage, *everything).gaps
        lost = [gap for gap in gaps if gap.cause not in (*_NOTHING_SENT_CAUSES, *_MISSED_CAUSES)]
        if lost:
            missing = missing_text(lost, origin_ns, everything)
            yield Note(kind="lost", text=written.line(names, f"lacks {missing}"))


def last_values_ns(live: SourceSignals, capture: CaptureInfo, stream: StreamRange) -> dict[str, int]:
    """When the last cycle before a capture began, for each signal that is too slow to have a sample in it."""
    found: dict[str, int] = {}
    for names in live.groups():
        ask = partial(live.signal_reader(names[0], stream).coverage, capture.start_ns, capture.stop_ns)
        if not ask(0).raw and ask(1).is_whole:
            cycle_starts = live.signal_reader(names[0], stream, element=0)
            earlier = cycle_starts.coverage(-ENDLESS_NS, capture.start_ns, 0)
            found |= dict.fromkeys(names, earlier.raw[-1].stop_ns) if earlier.raw else {}
    return found


def shot_notes(
    written: SourceSignals, live: SourceSignals, capture: CaptureInfo, source_id: str
) -> tuple[list[str], bool]:
    """What a shot lacks of one source, and whether any of its samples are only summarised."""
    range_ns, notes, is_coarse = (capture.start_ns, capture.stop_ns), list[str](), False
    groups = written.groups()
    for names in groups:
        coverage = summed_coverage(written.signal_reader(names[0]).coverage, *range_ns)
        gaps, is_coarse = list(coverage.gaps), is_coarse or bool(coverage.summarised)
        # The files cannot tell why a window's ends are empty, nor a rate from one sample. The hub can.
        if gaps or coverage.raw_samples < 2:
            reader = live.signal_reader(names[0], stream_of(capture, source_id))
            around = summed_coverage(reader.coverage, *range_ns)
            if around.raw_samples == coverage.raw_samples and (live.store or live.disk):
                gaps = list(around.gaps)
        gaps = [gap for gap in gaps if not _is_before_its_run(gap, capture, source_id)]
        if gaps:
            note = f"lacks {missing_text(gaps, capture.time_ns, range_ns)}"
            if coverage.summarised:
                note += "; only summaries were left of some, so raise --memory or --history"
            notes.append(written.line(names, note))
    causes = {each.cause for each in capture.missing if each.source_id == source_id}
    if not groups and source_id in capture.source_ids:
        notes.append(printable(f"{written.label}: its samples had gone before they could be written"))
    elif not groups and causes:
        notes.append(printable(f"{written.label}: it has no samples ({', '.join(sorted(causes))})"))
    return notes, is_coarse


def _is_before_its_run(gap: CountedGap, capture: CaptureInfo, source_id: str) -> bool:
    """A trigger on the start of a run does not miss what came before, so its capture lists nothing there."""
    is_leading = gap.cause in _NOTHING_SENT_CAUSES and gap.start_ns < capture.start_ns < gap.stop_ns
    return is_leading and not any(
        each.source_id == source_id and each.start_ns < gap.stop_ns - 1 for each in capture.missing
    )
