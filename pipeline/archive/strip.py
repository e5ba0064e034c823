"""One strip's folder: which of its segments are there now, and whether they are whole."""

from __future__ import annotations

import time
from pathlib import Path

from pipeline.archive import batches
from pipeline.archive.description import END_FILE, StripEnd, StripInfo, load
from pipeline.archive.level import Level
from pipeline.archive.names import LEVELS, SAMPLES, SegmentName, segment_names
from pipeline.archive.segment import Segment
from pipeline.archive.strip_view import StripView
from pipeline.errors import PipelineError
from pipeline.store.clock_map import ENDLESS_NS, WallClock
from pipeline.store.spans import Span
from pipeline.store.view import GoneError

SETTLED_NS = 2 * 10**9
"""A folder's time is coarse, so a change just after it was listed might not show."""


class Strip:
    def __init__(self, directory: Path, info: StripInfo, origin: int) -> None:
        self.directory, self.info, self._origin = directory, info, origin
        self.names = {signal.name for signal in info.signals}
        self.spans: list[Span] = []
        """One, unless a segment in the middle is damaged or missing."""
        self.end: StripEnd | None = None
        self._schemas = {level: batches.schema_of(info, level) for level in (SAMPLES, 0)}
        self._segments: dict[SegmentName, Segment] = {}
        self._listed_ns: int | None = None

    def refresh(self) -> None:
        """Raises GoneError if a file is evicted meanwhile."""
        try:
            changed_ns = self.directory.stat().st_mtime_ns
        except FileNotFoundError:
            raise GoneError from None
        has_hole = any(segment.has_hole for segment in self._segments.values())
        if changed_ns == self._listed_ns and self.end and not has_hole:
            return
        known = self._segments
        if changed_ns != self._listed_ns:
            self.end = self._load_end()
            self._segments = {
                name: known.get(name) or Segment(self.directory, name, self._schemas[min(name.level, 0)])
                for name in segment_names(self.directory)
            }
        # Only the newest of each level can have grown.
        for name in {name.level: name for name in known}.values():
            if name in self._segments:
                known[name].look_again()
        self.spans = self._lay_out()
        self._listed_ns = changed_ns if time.time_ns() - changed_ns > SETTLED_NS else None

    def segments(self, level: int) -> list[Segment]:
        return [segment for name, segment in self._segments.items() if name.level == level]

    def drop_unused_indexes(self) -> None:
        for segment in self._segments.values():
            segment.drop_unused_index()

    def _load_end(self) -> StripEnd | None:
        try:
            return load(self.directory / END_FILE, StripEnd)
        except PipelineError:  # The segments tell the same, more slowly.
            return None

    def _lay_out(self) -> list[Span]:
        levels = [Level(self._filled(level)) for level in LEVELS[1:]]
        runs: list[list[Segment]] = []
        for segment in self._filled(SAMPLES):
            if runs and _leads_to(runs[-1][-1], segment):
                runs[-1].append(segment)
            else:
                runs.append([segment])
        spans, start_ns = list[Span](), -ENDLESS_NS
        for raw in map(Level, runs or [[]]):
            if found := self._end_of(raw, levels):
                view = StripView(self.info, self._origin, raw, levels, *found)
                # Summaries stand in for a missing segment, so that a glitch in it still shows.
                if place := view.locate(start_ns, ENDLESS_NS, view.end) if spans else view.whole():
                    lineage = self.info.epoch_ns, self.info.line_ns
                    spans.append(
                        Span(
                            view,
                            WallClock(),
                            range(1),
                            view.end,
                            *lineage,
                            range(place.first, place.end),
                            place.first_ns,
                            place.last_ns,
                            place,
                        )
                    )
                    start_ns = place.last_ns + 1
        return spans

    def _filled(self, level: int) -> list[Segment]:
        return [segment for segment in self.segments(level) if segment.is_sealed() or segment.batches()]

    def _end_of(self, raw: Level, levels: list[Level]) -> tuple[int, int] | None:
        newest = raw.segments[-1] if raw.segments else None
        if self.end and newest and newest.name.serial + 1 == self.end.sample_segments and newest.is_sealed():
            return self.end.end_index, self.end.last_ns
        lasts = [raw.last()] if newest else [level.last() for level in levels]
        return max(((last.end_index, last.last_ns) for last in lasts if last), default=None)


def _leads_to(earlier: Segment, later: Segment) -> bool:
    if earlier.is_sealed():
        return later.name.serial == earlier.name.serial + 1
    return earlier.batches()[-1].end_index == later.name.first_index
