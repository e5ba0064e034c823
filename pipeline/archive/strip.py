"""One strip's folder: which of its segments are there now, and whether they are whole."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, zip_longest
from pathlib import Path

from pipeline.archive import batches
from pipeline.archive.description import END_FILE, StripEnd, StripInfo, load
from pipeline.archive.level import Level
from pipeline.archive.names import LEVELS, SAMPLES, SegmentName, segment_names
from pipeline.archive.segment import Part, Segment
from pipeline.archive.strip_view import StripView
from pipeline.errors import PipelineError
from pipeline.store.clock_map import ENDLESS_NS, WallClock
from pipeline.store.spans import Span
from pipeline.store.view import GoneError, HoleError

SETTLED_NS = 2 * 10**9
"""A folder's time is coarse, so a change just after it was listed might not show."""


class Strip:
    def __init__(self, directory: Path, info: StripInfo, origin: int) -> None:
        self.directory, self.info, self._origin = directory, info, origin
        self.names = {signal.name for signal in info.signals}
        self.spans: list[Span] = []
        """One, unless something in the middle is damaged or missing."""
        self.end: StripEnd | None = None
        self._schemas = {level: batches.schema_of(info, level) for level in (SAMPLES, 0)}
        self._segments: dict[SegmentName, Segment] = {}
        self._listed_ns: int | None = None
        self._faults = 0
        """Of its segments, when it was laid out."""

    def refresh(self) -> None:
        """Raises GoneError if a file is evicted meanwhile."""
        try:
            changed_ns = self.directory.stat().st_mtime_ns
        except FileNotFoundError:
            raise GoneError from None
        if changed_ns == self._listed_ns and self.end and self._faults == self._count_faults():
            return
        known = self._segments
        if changed_ns != self._listed_ns:
            self.end = self._load_end()
            self._segments = {
                name: known.get(name)
                or Segment(self.directory, name, self._schemas[min(name.level, 0)], self.info.version)
                for name in segment_names(self.directory)
            }
        # Only the newest of each level can have grown.
        for name in {name.level: name for name in known}.values():
            if name in self._segments:
                known[name].look_again()
        while True:  # Laying it out may itself come upon damage, but upon each fault only once.
            with suppress(HoleError):
                self._faults = self._count_faults()
                self.spans = self._lay_out()
                break
        self._listed_ns = changed_ns if time.time_ns() - changed_ns > SETTLED_NS else None

    def segments(self, level: int) -> list[Segment]:
        return [segment for name, segment in self._segments.items() if name.level == level]

    def segments_in(self, start_ns: int, stop_ns: int) -> Iterator[Segment]:
        """Those with raw samples of a range."""
        for span in self.spans:
            assert isinstance(span.view, StripView)
            own = span.view.raw.segments if start_ns <= span.stop_ns else []
            for segment, later in zip_longest(own, own[1:]):
                if segment.name.first_ns <= stop_ns and (later is None or later.name.first_ns >= start_ns):
                    yield segment

    def damage(self) -> Iterator[str]:
        """A line for each file in which damage has been found so far."""
        for segment in self._segments.values():
            if segment.faults:
                count = sum(map(len, self._damaged_indices(segment)))
                what = "samples" if segment.name.level == SAMPLES else "samples' summaries"
                lost = f"{count:,} {what}" if count else f"its last {what}"
                yield f"{self.directory.name}/{segment.name} is damaged, and {lost} cannot be read"

    def damaged_files(self) -> Iterator[Path]:
        return (segment.path for segment in self._segments.values() if segment.faults)

    def drop_unused_indexes(self) -> None:
        for segment in self._segments.values():
            segment.drop_unused_index()

    def _load_end(self) -> StripEnd | None:
        try:
            return load(self.directory / END_FILE, StripEnd)
        except PipelineError:  # The segments tell the same, more slowly.
            return None

    def _count_faults(self) -> int:
        return sum(segment.faults for segment in self._segments.values())

    def _damaged_indices(self, segment: Segment) -> list[range]:
        """Where a file's last label is lost, its samples go up to the next file's, or to the strip's end."""
        later = (each.name for each in self.segments(segment.name.level) if each.name > segment.name)
        end = next((name.first_index for name in later), self.end.end_index if self.end else 0)
        found = segment.damaged_indices()
        return [range(each.start, end) if each.stop == ENDLESS_NS else each for each in found]

    def _lay_out(self) -> list[Span]:
        parts = {level: [part for each in self.segments(level) for part in each.parts()] for level in LEVELS}
        levels, runs = [Level(parts[level]) for level in LEVELS[1:]], _runs(parts[SAMPLES])
        damaged = {
            level: [each for own in self.segments(level) if own.faults for each in self._damaged_indices(own)]
            for level in LEVELS
        }
        if (
            not runs
            or (damaged[SAMPLES] and damaged[SAMPLES][-1].start >= runs[-1][-1].batches()[-1].end_index)
            # A history keeps the files that are held, and evicts those after them.
            or (self.end and self.segments(SAMPLES)[-1].name.serial + 1 < self.end.sample_segments)
        ):
            runs.append([])
        spans, start_ns = list[Span](), -ENDLESS_NS
        for raw in map(Level, runs):
            if (found := self._end_of(raw, levels)) is None:
                continue
            view = StripView(self.info, self._origin, raw, levels, *found)
            holes = _holes_in_summaries(view, [damaged[level] for level in LEVELS[1:]])
            view.damaged = [*damaged[SAMPLES], *(indices for indices, _, _ in holes)]
            # Summaries stand in for missing samples, so that a glitch among them still shows.
            for _, stop_ns, resume_ns in (*holes, (None, ENDLESS_NS, 0)):
                is_whole = start_ns == -ENDLESS_NS and not holes
                place = view.whole() if is_whole else view.locate(start_ns, stop_ns, view.end)
                if place and start_ns <= stop_ns:
                    lineage, indices = (self.info.epoch_ns, self.info.line_ns), range(place.first, place.end)
                    ends_ns = place.first_ns, place.last_ns
                    spans.append(
                        Span(view, WallClock(), range(1), view.end, *lineage, indices, *ends_ns, place)
                    )
                    start_ns = place.last_ns + 1
                if stop_ns < ENDLESS_NS:
                    start_ns = max(start_ns, resume_ns)
        return spans

    def _end_of(self, raw: Level, levels: list[Level]) -> tuple[int, int] | None:
        newest = raw.segments[-1] if raw.segments else None
        is_last = self.end and newest and newest.name.serial + 1 == self.end.sample_segments
        if self.end and is_last and newest and newest.is_sealed() and not newest.faults:
            return self.end.end_index, self.end.last_ns
        lasts = [raw.last()] if newest else [level.last() for level in levels]
        return max(((last.end_index, last.last_ns) for last in lasts if last), default=None)


def _runs(parts: list[Part]) -> list[list[Part]]:
    starts = [number for number, pair in enumerate(pairwise(parts), 1) if not _leads_to(*pair)]
    return [parts[first:end] for first, end in pairwise([0, *starts, len(parts)]) if first < end]


def _leads_to(earlier: Part, later: Part) -> bool:
    if earlier.segment.is_sealed() and not (earlier.known_faults or later.known_faults):
        return later.segment.name.serial == earlier.segment.name.serial + 1
    return earlier.batches()[-1].end_index == later.first_index


def _holes_in_summaries(view: StripView, damaged: list[list[range]]) -> list[tuple[range, int, int]]:
    """Where damaged summaries were the finest thing left: the samples, and the times on either side."""
    holes = []
    for number, level in enumerate(view.levels):
        for indices in damaged[number]:
            own = range(indices.start, min(indices.stop, view.raw_first))
            finer = zip(view.levels[:number], damaged, strict=False)
            if not own or any(_has_all(*each, own) for each in finer):
                continue
            # Without an earlier batch, the level only starts later, and a coarser one serves as usual.
            if before := next(level.batches(own.start - 1, own.start), None):
                after = (
                    next(level.batches(own.stop, own.stop + 1), None) if own.stop < view.raw_first else None
                )
                holes.append((own, before.last_ns, after.first_ns if after else view.raw.first_ns))
    return sorted(holes, key=lambda hole: hole[1])


def _has_all(level: Level, damaged: list[range], indices: range) -> bool:
    is_hit = any(each.start < indices.stop and indices.start < each.stop for each in damaged)
    return level.first_index <= indices.start and not is_hit
