"""Captures, from the event to the hold.

Each source gives its part of a pending capture once its samples have reached the end of the window, or once
it is given up. A part is a hold on the source's rings, so no sample is copied, and a list of what the
source lacks. The holds stay within the hub's memory reserve, so a part that does not fit has only summaries.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from pipeline.protocol.messages import HubState, Source
from pipeline.protocol.results import CountedGap, Coverage, Run, StreamPosition, StreamRange
from pipeline.protocol.settings import HubSettings
from pipeline.protocol.triggers import Hold, Missing
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.span_finder import SharedSpans
from pipeline.store.query.spans import picked
from pipeline.trigger.machine import Machine, Part, PendingCapture
from pipeline.trigger.sources import (
    MAX_LAG_NS,
    STALL_NS,
    GroupSize,
    SourceProgress,
    data_groups,
    rounding_bytes,
    runs_of,
    sizes,
    typical_signal,
)

PARTS_PER_TURN = 16
"""Each takes a few milliseconds. A burst over many sources must not hold up commands or other triggers."""
MIN_BACKLOG_CAPTURES = 3
"""Holding a backlog costs as much as collecting one capture, so fewer gain nothing by it."""
RATE_SPAN_NS = 250_000_000
"""A source's rate is measured over this much of its newest samples."""
RING_RAW_SHARE = 0.7
"""Of a source's allowance. Summaries and spare chunks take the rest."""

MAX_GAPS = 64
"""Of one signal. More are joined, since every client is sent the list. A trace has each one."""
_AT_THE_END = ("stalled", "silent")
_OF_THE_SOURCE = ("loss", "restart", "outage", "config")
"""These befall all of a source's signals at once, even one that is too slow to miss a sample."""

WRITING_LAG_NS = 5_000_000_000
"""A history that is further behind the rings is not counted on to take in what they have."""
HISTORY_RAW_SHARE = 0.7
"""Of the history's budget. Summaries and open segments take the rest."""


@dataclass
class CaptureCollector:
    """Collects pending captures from the hub's sources, as they are at `now_ns`. Each turn has a new one."""

    _state: HubState
    _progress: Mapping[int, SourceProgress]
    _late_ingests: Container[int]
    _machines: list[Machine]
    _now_ns: int
    _parts_left: int = 0

    def collect(self, machine: Machine) -> int:
        """One trigger's turn. Returns how many of its pending captures, from the oldest on, are complete."""
        self._parts_left = PARTS_PER_TURN
        complete = [self._collect(machine, capture) for capture in machine.pending]
        return [*complete, False].index(False)

    def mark_backlog(self, machine: Machine) -> None:
        """Mark a trigger's captures if more of their parts are ready than one turn collects."""
        if len(machine.pending) < MIN_BACKLOG_CAPTURES or machine.pending[-1].is_in_backlog:
            return
        ready = 0
        for number, progress in self._progress.items():
            progress.update(self._now_ns)
            ready += sum(number not in c.parts and c.stop_ns <= progress.reached_ns for c in machine.pending)
        if ready > PARTS_PER_TURN:
            for capture in machine.pending:
                capture.is_in_backlog = True

    def _collect(self, machine: Machine, capture: PendingCapture) -> bool:
        """Add the parts that are ready. Returns whether the capture is complete."""
        now_ns, awaited = self._now_ns, dict[int, Source]()
        for source in self._state.sources:
            if source.number in capture.parts:
                continue
            if not self._parts_left:
                return False
            progress = self._progress[source.number]
            progress.update(now_ns)
            ended = _ended_run(capture, progress) if source.number == capture.source_number else None
            if ended:
                capture.parts[source.number] = self._part(machine, capture, source, "restart", ended)
                continue
            if progress.reached_ns < capture.stop_ns:
                awaited[source.number] = source
                continue
            capture.parts[source.number] = self._part(machine, capture, source, "")
            if source.number == capture.source_number:
                capture.lag_ns = now_ns - capture.stop_ns
        causes = {number: self._reason_to_give_up(capture, number) for number in awaited}
        # A silent source is given up last, since it may yet start within the window.
        is_early = not capture.parts and now_ns - capture.fired_ns < min(capture.post_ns, STALL_NS)
        if is_early or not all(causes.values()):
            return False
        for number, cause in causes.items():
            if not self._parts_left:
                return False
            capture.parts[number] = self._part(machine, capture, awaited[number], cause)
        return True

    def too_large(self, machine: Machine) -> list[Source]:
        """The sources of which this trigger's next capture would have only summaries, at present rates."""
        free_bytes = self._free_bytes(but=machine)
        scale, found = machine.settings.window_s * 1e9 / RATE_SPAN_NS, []
        every_size = (size for recent in self._recent_sizes.values() for size in recent)
        all_bytes = scale * sum(size.size_bytes for size in every_size)
        if _fits_history(self._state.settings, machine.settings.window_s, all_bytes):
            return []
        for source in self._state.sources:
            progress, recent = self._progress[source.number], self._recent_sizes[source.number]
            needed_bytes = scale * sum(size.size_bytes for size in recent)
            signal_bytes = scale * max((size.samples * size.widest_item_bytes for size in recent), default=0)
            is_capped = 0 < self._state.settings.ring_max_bytes < signal_bytes
            held_bytes = needed_bytes + rounding_bytes(progress.store) if needed_bytes else 0
            outgrows_rings = is_capped or needed_bytes > RING_RAW_SHARE * source.allowance_bytes
            if outgrows_rings or held_bytes > max(free_bytes, 0):
                found.append(source)
            else:
                free_bytes -= round(held_bytes)
        return found

    @cached_property
    def _recent_sizes(self) -> dict[int, list[GroupSize]]:
        found = {}
        for number, progress in self._progress.items():
            progress.update(self._now_ns)
            stop_ns = progress.reached_ns
            found[number] = list(sizes(progress.store, stop_ns - RATE_SPAN_NS, stop_ns, StreamRange()))
        return found

    def _free_bytes(self, but: Machine | None = None) -> int:
        parts = held_parts(machine for machine in self._machines if machine is not but)
        return self._state.reserve_bytes - sum(part.held_bytes for part in parts)

    def _reason_to_give_up(self, capture: PendingCapture, number: int) -> str:
        """Why a source that has not reached the end of the window is waited for no longer, or "" if it is."""
        progress = self._progress[number]
        if progress.is_between_samples(capture.stop_ns):
            # Not before the window is over, since an uneven source may send early.
            return "slow" if self._now_ns - capture.fired_ns >= capture.post_ns else ""
        if number in self._late_ingests:
            return ""
        if progress.is_stalled(self._now_ns):
            return "stalled" if progress.reached_ns >= capture.start_ns else "silent"
        is_behind = self._now_ns - capture.lag_ns - progress.reached_ns > MAX_LAG_NS
        return "behind" if is_behind and number != capture.source_number else ""

    def _part(
        self, machine: Machine, capture: PendingCapture, source: Source, cause: str, ended: Run | None = None
    ) -> Part:
        """`ended` is the run that the capture is of, if the source has gone on to another."""
        self._parts_left -= 1
        progress = self._progress[source.number]
        store, newest = progress.store, ended.stream if ended else progress.run
        stream = StreamRange(last=newest.last) if newest else StreamRange()
        found = list(sizes(store, capture.start_ns, capture.stop_ns, stream))
        is_excused = source.number == capture.source_number and not capture.needs_pre_window
        range_ns = capture.time_ns if is_excused else capture.start_ns, capture.stop_ns
        part = Part(
            source_id=source.id,
            missing=_missing_in(source.id, progress, range_ns, stream, cause),
            position=newest.last if newest else None,
            has_other_runs=sum(run.meets(capture.start_ns, capture.stop_ns) for run in runs_of(store)) > 1,
        )
        part.has_samples = any(size.samples for size in found)
        if not part.has_samples:
            part.has_samples = not part.missing  # It is slower than the window, and gives its last value.
            return part
        needed_bytes = round(sum(size.size_bytes for size in found)) + rounding_bytes(store)
        if needed_bytes > self._free_bytes() and machine.held:
            machine.held = machine.last_capture = None  # This one is about to replace it.
        free_bytes = self._free_bytes()
        fits = needed_bytes <= free_bytes
        is_short = not fits or any(size.raw_samples < size.samples for size in found)
        part.is_coarse = is_short and not _is_in_history(progress, capture.start_ns, capture.stop_ns, stream)
        part.is_in_history = is_short and not part.is_coarse
        others = len(self._state.sources) - len(capture.parts)
        part.held_bytes = needed_bytes if fits else max(free_bytes, 0) // (1 + others)
        part.hold = Hold(
            name=capture.id,
            source_number=source.number,
            start_ns=capture.start_ns,
            stop_ns=capture.stop_ns,
            max_bytes=self._state.budget_bytes if fits else part.held_bytes,
            position=part.position,
        )
        return part


def held_parts(machines: Iterable[Machine]) -> list[Part]:
    """The parts that take memory from the reserve."""
    pending = (capture for machine in machines for capture in (machine.held, *machine.pending) if capture)
    return [part for capture in pending for part in capture.parts.values() if part.hold]


def _ended_run(capture: PendingCapture, progress: SourceProgress) -> Run | None:
    """The run that fired, if time has stepped back since. The next one is no part of the capture."""
    if progress.run is None:
        return None
    capture.position = capture.position or progress.run.last
    fired_at = StreamPosition(*capture.position)
    if progress.run.first <= fired_at:
        return None
    earlier = runs_of(progress.store)[:-1]
    return next((run for run in earlier if run.stream and run.stream.last >= fired_at), None)


def _missing_in(
    source_id: str, progress: SourceProgress, range_ns: tuple[int, int], stream: StreamRange, end_cause: str
) -> list[Missing]:
    """What a capture lacks of one source, from the coverage of each of its signal groups.

    `end_cause` is why the source was given up, if it was. A gap that its signals share is listed once.
    """
    start_ns, stop_ns = range_ns
    shared, groups = SharedSpans(), []
    for _, plan in data_groups(progress.store.newest()):
        name = typical_signal(progress.store, plan)
        reader = SignalReader(progress.store, name, None, shared, progress.disk, stream)
        coverage = reader.coverage(start_ns, stop_ns, MAX_GAPS)
        samples = coverage.raw_samples + coverage.summarised_samples + coverage.lacking_samples
        groups.append((samples, [signal.name for signal in plan.signals], _unheld(coverage)))
    if progress.run is None:
        whole = CountedGap(start_ns, stop_ns, "silent", lacking_ns=stop_ns - start_ns)
        groups = [(0, [], [whole])]
    listed: dict[CountedGap, list[int]] = defaultdict(list)
    groups.sort(key=lambda group: -group[0])
    for number, (_, _, gaps) in enumerate(groups):
        known = list(listed)
        for gap in gaps:
            same = gap if gap in listed else next((each for each in known if _is_same(each, gap)), gap)
            listed[same].append(number)
    missing = []
    for gap, numbers in sorted(listed.items(), key=lambda each: each[0].start_ns):
        is_shared = (gap.cause in _OF_THE_SOURCE and numbers[0] == 0) or len(set(numbers)) == len(groups)
        names = tuple(name for n in sorted(set(numbers)) for name in groups[n][1])
        cause: str = "not held" if gap.cause == "expired" else gap.cause
        if cause in _AT_THE_END and end_cause in ("restart", "behind"):
            cause = end_cause
        missing.append(
            Missing(
                source_id=source_id,
                start_ns=max(gap.start_ns, start_ns),
                stop_ns=min(gap.stop_ns, stop_ns),
                cause=cause,
                signals=() if is_shared else names,
                samples=gap.samples,
                lacking_ns=gap.lacking_ns,
            )
        )
    return [span for span in missing if span.start_ns < span.stop_ns]


def _unheld(coverage: Coverage) -> list[CountedGap]:
    """The gaps, but for those that still have summaries: a capture has their extremes, and says so."""

    def is_summarised(gap: CountedGap) -> bool:
        return any(
            gap.start_ns < span.stop_ns and span.start_ns < gap.stop_ns for span in coverage.summarised
        )

    return [gap for gap in coverage.gaps if gap.cause != "expired" or not is_summarised(gap)]


def _is_same(one: CountedGap, other: CountedGap) -> bool:
    """Whether two signals' gaps come of one event. Their ends differ, as the times of their samples do."""
    if one.cause == "expired" or not (one.start_ns < other.stop_ns and other.start_ns < one.stop_ns):
        return False
    return one.cause == other.cause or {one.cause, other.cause} == set(_AT_THE_END)


def _fits_history(settings: HubSettings, window_s: float, size_bytes: float) -> bool:
    """Whether the history is long enough for a window."""
    expires_sooner = 0 < settings.history_age_s < window_s
    return 0 < size_bytes <= HISTORY_RAW_SHARE * settings.history_bytes and not expires_sooner


def _is_in_history(progress: SourceProgress, start_ns: int, stop_ns: int, stream: StreamRange) -> bool:
    """Whether every sample of a range is raw in the history, or is about to be."""
    disk, generation = progress.disk, progress.store.newest()
    if disk is None or generation is None:
        return False
    disk.forget()
    for _, plan in data_groups(generation):
        name = typical_signal(progress.store, plan)
        spans = picked(disk.spans(name, None), stream)
        if not spans or spans[-1].stop_ns < min(stop_ns, progress.reached_ns - WRITING_LAG_NS):
            return False
        both = SignalReader(progress.store, name, disk=disk, stream=stream)
        written = SignalReader(None, name, disk=disk, stream=stream)
        written_ns = min(stop_ns, spans[-1].stop_ns)
        for reader, until_ns in ((written, written_ns), (both, stop_ns)):
            # Counted first, since more may arrive meanwhile.
            if both.measure(start_ns, until_ns).count > reader.count(start_ns, until_ns):
                return False
    return True
