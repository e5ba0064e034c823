"""Follow one signal through its source's generations, and show its new samples to a detector.

A detector's state changes only when a value moves past one of its levels. So where the summaries show that
the signal stays between two levels, only the first and the last sample are read.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.detector import Detector, DetectorState, check_type
from pipeline.native.records import Int64s
from pipeline.protocol.triggers import TriggerSettings
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.generation import Generation
from pipeline.store.kernels.cells import values_of_keys
from pipeline.store.kernels.signal_group import LOSS, PAUSE, RESTART
from pipeline.store.query.follower import GroupCursor, NewSamples, Position, SignalFollower
from pipeline.store.query.view import GoneError
from pipeline.store.reader import RingView, StoreReader
from pipeline.trigger.sources import newest_run

BEGINNING: Position = 0, 0

MAX_FED_SAMPLES = 2**19
"""In one scan, so that commands and other triggers have their turn."""
START_SILENCE_S = 0.25
"""After a pause this long, a stream starts anew."""

MIN_SKIPPED_SAMPLES = 8192
"""Fewer are fed faster than their summaries are looked at."""
COLUMNS = 64
NARROWING = 4
"""A busy range is looked at more closely only if it is this much shorter than the whole."""


@dataclass
class Findings:
    """What one scan has found."""

    hits_ns: Int64s = field(default_factory=lambda: np.empty(0, np.int64))
    """In wall time."""
    gap_hits_ns: Int64s = field(default_factory=lambda: np.empty(0, np.int64))
    unknown_durations: int = 0
    """These two are as in a detector's Events."""
    missed_samples: int = 0
    has_rewound: bool = False
    """Whether the signal's time has gone back, into an epoch that overlaps the last."""
    backlog_ns: int = 0
    """How much is left to scan."""


class ScannerState(NamedTuple):
    """What a scanner has learnt from the samples before its position."""

    detector: DetectorState | None
    first_ns: int | None
    resumed_ns: int
    through_ns: int
    newest_ns: int
    entered_ns: int


class Scanner:
    """Finds the events in one signal from `position` on. It sees each sample once, or counts it as missed."""

    def __init__(
        self,
        store: StoreReader,
        name: str,
        element: int | None,
        settings: TriggerSettings,
        position: Position,
    ) -> None:
        self._store, self._name, self._element, self._settings = store, name, element, settings
        self._detector = None if settings.kind == "start" else Detector(settings)
        self._silence_ns = round((settings.longer_s or START_SILENCE_S) * 1e9)
        self._follower = SignalFollower(store, name, element, position, self._enter)
        self._now_ns = 0
        self._stream_ns, self._entered_ns = 0, -ENDLESS_NS
        self.first_ns: int | None = None
        self.resumed_ns = self.through_ns = -ENDLESS_NS
        """The first sample scanned, the first since the last silence, and the last."""
        has_begun = any(generation.serial == position[0] for generation in store.generations())
        self._newest_ns = self._newest_passed_ns() if has_begun else -ENDLESS_NS
        if has_begun and self._detector:
            self._detector.note_gap()

    @property
    def position(self) -> Position:
        return self._follower.position

    def state(self) -> ScannerState:
        detector = self._detector.state() if self._detector else None
        return ScannerState(
            detector, self.first_ns, self.resumed_ns, self.through_ns, self._newest_ns, self._entered_ns
        )

    def restore(self, state: ScannerState) -> None:
        """Go on from where a scanner with the same settings and position was."""
        self.first_ns, self.resumed_ns, self.through_ns = state.first_ns, state.resumed_ns, state.through_ns
        self._newest_ns, self._entered_ns = state.newest_ns, state.entered_ns
        if self._detector and state.detector:
            self._detector.restore(state.detector)

    def scan(self, now_ns: int) -> Findings | None:
        """None if there is nothing new. Raises PipelineError while the signal's type does not suit."""
        self._now_ns = now_ns
        return self._follower.poll(self._scan)

    def _newest_passed_ns(self) -> int:
        """Of the generations that begin before the position. A stream that starts after it is still news."""
        serial, index = self.position
        found_ns = -ENDLESS_NS
        for generation in self._store.generations():
            place = generation.catalog.places.get(self._name)
            if place and not generation.catalog.hold and generation.serial < serial + (index > 0):
                with suppress(GoneError):
                    found_ns = max(found_ns, newest_run(RingView(generation, place[0]))[0])
        return found_ns

    def _enter(self) -> None:
        """A later generation begins."""
        self._stream_ns, self._entered_ns = 0, self._now_ns
        if self._detector:
            self._detector.note_gap()

    def _scan(self, cursor: GroupCursor, fresh: NewSamples) -> Findings:
        view, clock, place = cursor.view, fresh.clock, fresh.place
        column = self._follower.column
        first, cursor.index = cursor.index, place.end
        check_type(self._settings, view.plan.signals[column].dtype)
        gaps = view.gaps(self._stream_ns, place.last_ns)
        gaps = gaps[(gaps["index"] >= first) & (gaps["index"] < place.end)]
        findings, last_ns = Findings(), place.last_ns
        if self.first_ns is None or first == 0:
            _, times_ns, _ = view.samples([column], first, first + 1)
            self.resumed_ns = clock.wall(int(times_ns[0]) if len(times_ns) else place.first_ns)
            self.first_ns = self.first_ns or self.resumed_ns
        if self._detector:
            cursor.index, last_ns = self._detect(self._detector, view, column, first, fresh, gaps, findings)
            gaps = gaps[gaps["index"] < cursor.index]
            findings.missed_samples += self._follower.unseen_samples
            self._follower.unseen_samples = 0
        else:
            findings.hits_ns = self._starts(view.generation, first, gaps, place.first_ns)
        findings.hits_ns = clock.move_to_wall(findings.hits_ns)
        findings.gap_hits_ns = clock.move_to_wall(findings.gap_hits_ns)
        is_long = gaps["after_ns"] - gaps["before_ns"] >= START_SILENCE_S * 1e9
        silences = gaps[(gaps["cause"] != LOSS) | is_long]
        if len(silences):
            self.resumed_ns = clock.wall(int(silences["after_ns"][-1]))
        findings.has_rewound = (first == 0 or len(silences) > 0) and self.resumed_ns < self.through_ns
        findings.backlog_ns = place.last_ns - last_ns
        self._stream_ns = last_ns
        self._newest_ns = self.through_ns = clock.wall(last_ns)
        return findings

    def _detect(
        self,
        detector: Detector,
        view: RingView,
        column: int,
        first: int,
        fresh: NewSamples,
        gaps: NDArray[Any],
        findings: Findings,
    ) -> tuple[int, int]:
        """Returns the index and the stream time that it has got to."""
        signal, end, gap_indices = view.plan.signals[column], fresh.place.end, gaps["index"]
        step, element = (1, 0) if self._element is None else (view.plan.elements, self._element)
        reached, last_ns, room = min(max(first, fresh.place.raw_first), end), self._stream_ns, MAX_FED_SAMPLES
        findings.missed_samples = reached - first
        if findings.missed_samples:
            detector.note_gap()
        ranges = (
            _busy_ranges(view, column, detector, reached, end, gap_indices) if step == 1 else [(reached, end)]
        )
        hits, gap_hits, fed = [findings.hits_ns], [findings.gap_hits_ns], first
        for low, high in ranges:
            reached = min(high, low + room)
            held, times_ns, stored = view.samples([column], low, reached)
            if held > low:
                findings.missed_samples += held - low
                detector.note_gap()
            last_ns = int(times_ns[-1]) if len(times_ns) else last_ns
            skipped = (element - held) % step
            inside, fed = gaps[(gap_indices >= fed) & (gap_indices < reached)], reached
            values = signal.physical(np.ascontiguousarray(stored[0, skipped::step]))
            after_gaps = np.clip(-((held + skipped - inside["index"]) // step), 0, len(values))
            own_ns = np.ascontiguousarray(times_ns[skipped::step])
            events = detector.feed(own_ns, values, after_gaps, after_gaps[inside["cause"] == RESTART])
            hits.append(events.hits_ns)
            gap_hits.append(events.gap_hits_ns)
            findings.unknown_durations += events.unknown_durations
            room -= reached - low
            if room <= 0:
                break
        findings.hits_ns, findings.gap_hits_ns = np.concatenate(hits), np.concatenate(gap_hits)
        return reached, last_ns

    def _starts(self, generation: Generation, first: int, gaps: NDArray[Any], first_ns: int) -> Int64s:
        """The stream times at which the source started, for a trigger of the kind `start`."""
        is_long = gaps["after_ns"] - gaps["before_ns"] >= self._silence_ns
        starts_ns = gaps["after_ns"][(gaps["cause"] == RESTART) | ((gaps["cause"] == PAUSE) & is_long)]
        # After an outage of the hub, only a silence that it was there to hear makes a start.
        was_listening = generation.catalog.cause == "config" or self._newest_ns == -ENDLESS_NS
        silent_from_ns = self._newest_ns if was_listening else self._entered_ns
        if first == 0 and self.resumed_ns - silent_from_ns >= self._silence_ns:
            return np.concatenate(([first_ns], starts_ns))
        return np.array(starts_ns, np.int64)


def _busy_ranges(
    view: RingView, column: int, detector: Detector, first: int, end: int, gap_indices: Int64s
) -> Iterator[tuple[int, int]]:
    """The ranges of indices that a detector must see, in order, and always with the first and the last."""
    if end - first < MIN_SKIPPED_SAMPLES:
        yield first, end
        return
    ends_ns = [view.samples([column], index, index + 1)[1] for index in (first, end - 1)]
    if not len(ends_ns[0]) or not len(ends_ns[1]):  # The writer has got there first.
        yield first, end
        return
    width_ns = int(ends_ns[1][0] - ends_ns[0][0]) // COLUMNS + 1
    heads, cells, coarse_ns = view.reduce([column], first, end, width_ns, COLUMNS + 2)
    if coarse_ns or heads["count"].sum() != end - first:
        yield first, end
        return
    signal, starts = view.plan.signals[column], heads["first_index"]
    lowest, highest = (
        signal.physical(values_of_keys(cells[key][:, 0], np.dtype(signal.stored_type)))
        for key in ("low_key", "high_key")
    )
    zones = np.where(cells["finite"][:, 0] == heads["count"], detector.zones(lowest, highest), -1)
    gaps_within = gap_indices[(gap_indices >= first) & (gap_indices < end)]
    zones[np.searchsorted(starts, gaps_within, "right") - 1] = -1
    ranges, edges = [[first, first + 1]], [*starts.tolist(), end]
    for number in np.flatnonzero((zones < 0) | (np.diff(zones, prepend=zones[0]) != 0)).tolist():
        _extend(ranges, edges[number] - 1, min(edges[number + int(zones[number] < 0)] + 1, end))
    _extend(ranges, end - 1, end)
    for low, high in ranges:
        if (high - low) * NARROWING <= end - first:
            yield from _busy_ranges(view, column, detector, low, high, gap_indices)
        else:
            yield low, high


def _extend(ranges: list[list[int]], low: int, high: int) -> None:
    if low <= ranges[-1][1]:
        ranges[-1][1] = max(ranges[-1][1], high)
    else:
        ranges.append([low, high])
