"""Read the raw samples of a range: all of them, the first or last n, or a block at a time.

Everything here goes by sample index, so a count is exact and costs the same at any rate. It works on spans,
so it is the same for rings, holds and files.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.native.records import Int64s
from pipeline.protocol.results import Coverage, Gap, Run, Trace, join_runs, joined_values
from pipeline.store.catalog import StoredSignal
from pipeline.store.clock_map import ENDLESS_NS
from pipeline.store.query.coverage import (
    CoverageQuery,
    Stretch,
    expired_gaps,
    stretches_in,
    with_expired,
    without_overlap,
)
from pipeline.store.query.span_finder import SpanFinder
from pipeline.store.query.spans import Span, gaps_in, run_of, split_runs
from pipeline.store.query.view import COPY_SAMPLES, GoneError, Place, View, each_gap, element_indices

MAX_DISK_SAMPLES = 2**28
"""That one query may take raw from the disk, which can hold far more than fits in memory."""


class Part(NamedTuple):
    """What one span has of a range, raw or summarised."""

    span: Span
    place: Place
    column: int

    @property
    def signal(self) -> StoredSignal:
        return self.span.view.plan.signals[self.column]


class RunParts(NamedTuple):
    """One run, the range that is asked of it, and what its spans have of that."""

    spans: list[Span]
    parts: list[Part]
    start_ns: int
    stop_ns: int


class PartSamples(NamedTuple):
    """What reading a `RawPart` gave."""

    times_ns: Int64s
    values: NDArray[Any]
    is_whole: bool
    """Whether none of the part's had expired."""


class RawPart(NamedTuple):
    """The raw samples that one span has of a range."""

    span: Span
    indices: range
    """Of every element, even where one is picked."""
    run: int
    """The place of its run in `SignalRange.runs`."""
    gap: Gap | None
    """Since the part before, unless the span's own gaps tell of that."""


class GroupBlock(NamedTuple):
    """Consecutive samples of signals that share their times. They are all of one span."""

    time_ns: Int64s
    producer_ns: Int64s | None
    """Only the disk gives these."""
    values: list[NDArray[Any]]
    """For each name asked for."""
    gaps: list[Gap]
    """Those since the last sample of the block before, up to this one's last."""
    run: int
    view: View
    indices: range
    """Of the samples, in the view."""


@dataclass
class SignalRange:
    """One signal over one range of wall time, as its spans were when they were found.

    So all its answers are about the same samples. A method raises GoneError if those have since been
    removed; `SignalReader` then finds the spans again and repeats it.
    """

    finder: SpanFinder
    spans: list[Span]
    start_ns: int
    stop_ns: int
    needs_every_sample: bool = False
    """Whether a read that the writer overtakes raises GoneError. If not, it gives what it got, and a gap."""

    def runs(self) -> list[Run]:
        """Those that reach into the range, whole and oldest first."""
        return [run for run in map(run_of, split_runs(self.spans)) if run.meets(self.start_ns, self.stop_ns)]

    def coverage(self, max_gaps: int | None = None) -> Coverage:
        return self._coverage_query().coverage(max_gaps)

    def count(self) -> int:
        """How many samples `read` would give."""
        return sum(len(self.raw_indices(part)) for part in self.parts(self.spans))

    def time_of_nth(self, number: int) -> int | None:
        """The time of `read().time_ns[number]`, or None if there are too few. It reads no values."""
        for part in self.parts(reversed(self.spans) if number < 0 else self.spans):
            indices = self.raw_indices(part)
            if -len(indices) <= number < len(indices):
                return part.span.clock.wall(_stream_time_of(part, indices[number]))
            number += len(indices) if number < 0 else -len(indices)
        return None

    def read(self) -> Trace:
        return self.read_runs(self.by_run(), self.expired_before_oldest())

    def first(self, count: int) -> Trace:
        """As `read`, up to the sample at which there are `count`."""
        runs, is_full = self._counted(count, from_end=False)
        trace = self.read_runs(runs, self.expired_before_oldest())
        if is_full and not len(trace):
            raise GoneError  # The writer has taken them all, and the first ones are now later.
        return trace

    def last(self, count: int) -> Trace:
        """As `read`, from the sample from which there are `count`."""
        runs, is_full = self._counted(count, from_end=True)
        return self.read_runs(runs, [] if is_full else self.expired_before_oldest())

    def raw_parts(self) -> list[RawPart]:
        """Where the samples are that `read` would give, in its order."""
        runs = [run for run in split_runs(self.spans) if run_of(run).meets(self.start_ns, self.stop_ns)]
        found, last_ns, has_expired = list[RawPart](), 0, False
        for number, run in enumerate(runs):
            for span, place, _ in self.parts(run):
                has_expired |= not place.is_raw
                if not place.raw:
                    continue
                gap, first_ns = None, span.time_of(place.raw.start)
                if found and number != found[-1].run:
                    gap = Gap(last_ns, first_ns, "restart")
                elif found and has_expired:
                    gap = Gap(last_ns, first_ns, "expired")
                elif found:
                    near = gaps_in([found[-1].span, span], first_ns, first_ns, 0)
                    gap = next((each for each in near if each.stop_ns == first_ns), None)
                found.append(RawPart(span, place.raw, number, gap))
                last_ns, has_expired = span.clock.wall(place.last_ns), False
        return found

    def blocks(
        self, names: Sequence[str], max_samples: int, parts: Sequence[RawPart] | None = None
    ) -> Iterator[GroupBlock]:
        """Every raw sample of some signals that are in all the same groups as this one, in bounded memory.

        A caller that has the `raw_parts` already may give them.
        """
        gaps = list[Gap]()
        for number, (span, indices, run, seam) in enumerate(self.raw_parts() if parts is None else parts):
            view = span.view
            columns = [view.column_of(name) for name in names]
            gaps += [seam] if seam else []
            for first in indices[::max_samples]:
                end = min(first + max_samples, indices.stop)
                block = view.raw_block(columns, first, end)
                if block.first > first:
                    raise GoneError
                rows = block.gaps
                if seam or number == 0:  # The gap before the part is told already, or is before the range.
                    rows = rows[rows["index"] > indices.start]
                gaps += each_gap(rows, span.clock)
                own = element_indices(range(first, end), self.finder.element, view.plan.elements)
                if not own:
                    continue
                picked = slice(own.start - first, None, own.step)
                values = zip(columns, block.values, strict=True)
                yield GroupBlock(
                    span.clock.move_to_wall(block.stream_ns)[picked],
                    None if block.producer_ns is None else block.producer_ns[picked],
                    [view.plan.signals[column].physical(stored[picked]) for column, stored in values],
                    gaps,
                    run,
                    view,
                    own,
                )
                gaps = []

    # What follows is shared with `envelope` and `measure`.

    def parts(self, spans: Iterable[Span]) -> Iterator[Part]:
        """Each is located only when it is asked for, since a history may have thousands of spans."""
        for span in spans:
            place = span.locate(self.start_ns, self.stop_ns)
            if place:
                yield Part(span, place, span.view.column_of(self.finder.name))

    def by_run(self) -> list[RunParts]:
        """The runs that reach into the range, or else one with nothing."""
        return [
            RunParts(run, list(self.parts(run)), self.start_ns, self.stop_ns) for run in self._run_spans()
        ]

    def raw_indices(self, part: Part) -> range:
        return element_indices(part.place.raw, self.finder.element, part.span.view.plan.elements)

    def raw_extent(self, parts: Iterable[Part]) -> tuple[int, int] | None:
        """The times of the first and last raw sample."""
        held = [part for part in parts if self.raw_indices(part)]
        if not held:
            return None
        first_ns = held[0].span.time_of(self.raw_indices(held[0])[0])
        return first_ns, held[-1].span.time_of(self.raw_indices(held[-1])[-1])

    def run_of(self, spans: list[Span]) -> Run | None:
        """An element has no summaries, so its run reaches only as far as its raw samples, if it has any."""
        run = run_of(spans)
        if self.finder.element is None:
            return run
        extent = self.raw_extent(SignalRange(self.finder, spans, -ENDLESS_NS, ENDLESS_NS).parts(spans))
        return Run(*extent, run.stream) if extent else None

    def expired_before_oldest(self) -> list[Gap]:
        return self._coverage_query().expired_before_oldest()

    def read_runs(self, runs: list[RunParts], expired_before: list[Gap]) -> Trace:
        check_size(part for run in runs for part in run.parts)
        traces = [self.read_run(run, expired_before if run is runs[0] else []) for run in runs]
        return self.joined_runs(runs, traces)

    def read_run(self, run: RunParts, expired_before: list[Gap]) -> Trace:
        got = self.samples_of(run.parts)
        expired = expired_before + self.expired_in(run, got)
        gaps = with_expired(_gaps_outside(run, expired), expired)
        times_ns = joined_times([each.times_ns for each in got])
        return Trace(times_ns, self.joined_values([each.values for each in got]), tuple(gaps))

    def samples_of(self, parts: list[Part]) -> list[PartSamples]:
        """The rings are read first, since they roll while the disk is being read."""
        in_memory = {n: self.samples(part) for n, part in enumerate(parts) if not part.span.view.is_on_disk}
        if self.needs_every_sample and any(
            len(got.times_ns) < len(self.raw_indices(parts[number])) for number, got in in_memory.items()
        ):
            raise GoneError
        return [in_memory.get(number) or self.samples(part) for number, part in enumerate(parts)]

    def samples(self, part: Part) -> PartSamples:
        indices, times, values = self.raw_indices(part), list[Int64s](), list[NDArray[Any]]()
        is_whole = part.place.is_raw
        # An element is read a little at a time, so that the whole array is never copied at once.
        stride = max(len(indices), 1) if indices.step == 1 else math.ceil(COPY_SAMPLES / indices.step)
        for at in range(0, len(indices), stride):
            wanted = indices[at : at + stride]
            first, stream_ns, stored = part.span.view.samples([part.column], wanted[0], wanted[-1] + 1)
            if first > wanted[0]:  # The writer got there first, and what is returned must have no hole.
                times, values, is_whole = [], [], False
            picked = slice((wanted[0] - first) % indices.step, None, indices.step)
            times.append(part.span.clock.move_to_wall(np.ascontiguousarray(stream_ns[picked])))
            values.append(part.signal.physical(np.ascontiguousarray(stored[0, picked])))
        values.append(np.empty(0, part.signal.dtype))
        return PartSamples(joined_times(times), joined_values(values), is_whole)

    def expired_in(self, run: RunParts, got: list[PartSamples]) -> list[Gap]:
        """The gaps where `samples_of` a run's parts got less than the hub once had."""
        if all(each.is_whole for each in got):
            return []
        stretches = [each for pair in zip(run.parts, got, strict=True) for each in self._stretches(*pair)]
        gaps = list[Gap](expired_gaps(without_overlap(stretches), self.finder.element))
        first_ns = next((each.times_ns[0] for each in got if len(each.times_ns)), None)
        if run.start_ns <= -ENDLESS_NS and first_ns is not None:
            # A range with no start begins where the samples do.
            return [gap for gap in gaps if gap.start_ns >= first_ns]
        return gaps

    def joined_runs(self, runs: list[RunParts], traces: list[Trace]) -> Trace:
        if len(traces) == 1:
            return traces[0]
        found = ((self.run_of(run.spans), trace) for run, trace in zip(runs, traces, strict=True))
        kept = [(run, trace) for run, trace in found if run]
        return join_runs(kept) if kept else traces[-1]

    def joined_values(self, arrays: list[NDArray[Any]]) -> NDArray[Any]:
        """If there are none, the result still has the signal's type."""
        if len(arrays) == 1 and len(arrays[0]):
            return arrays[0]
        return joined_values([*arrays, np.empty(0, self.finder.dtype())])

    def _run_spans(self) -> list[list[Span]]:
        runs = split_runs(self.spans)
        return [
            run for run in runs if run[0].start_ns <= self.stop_ns and run[-1].stop_ns >= self.start_ns
        ] or [[]]

    def _coverage_query(self) -> CoverageQuery:
        finder, spans = self.finder, self.spans
        had_earlier = bool(spans) and self.start_ns < spans[0].start_ns and finder.has_lost_earlier(spans[0])
        return CoverageQuery(spans, finder.name, finder.element, self.start_ns, self.stop_ns, had_earlier)

    def _counted(self, count: int, *, from_end: bool) -> tuple[list[RunParts], bool]:
        """As `by_run`, as far from one end as has `count` raw samples; and whether there are so many."""
        step, runs = -1 if from_end else 1, list[RunParts]()
        for spans in self._run_spans()[::step]:
            parts, start_ns, stop_ns = list[Part](), self.start_ns, self.stop_ns
            for part in self.parts(spans[::step]):
                indices, place = self.raw_indices(part), part.place
                if len(indices) >= count and from_end:
                    place = place._replace(
                        first=indices[-count], first_ns=_stream_time_of(part, indices[-count])
                    )
                    start_ns = part.span.clock.wall(place.first_ns)
                elif len(indices) >= count:
                    last = indices[count - 1]
                    place = place._replace(end=last + 1, last_ns=_stream_time_of(part, last))
                    stop_ns = part.span.clock.wall(place.last_ns)
                parts.append(part._replace(place=place))
                count -= len(indices)
                if count <= 0:
                    break
            runs.append(RunParts(spans, parts[::step], start_ns, stop_ns))
            if count <= 0:
                break
        return runs[::step], count <= 0

    def _stretches(self, part: Part, got: PartSamples) -> list[Stretch]:
        """By what was read, which is less than was found if the writer has overtaken the reader."""
        span, place, _ = part
        if not len(got.times_ns):
            return [] if got.is_whole else stretches_in(span, place, (place.end, 0))
        first = place.first if got.is_whole else self.raw_indices(part)[-len(got.times_ns)]
        start_ns, stop_ns = int(got.times_ns[0]), int(got.times_ns[-1])
        *earlier, raw = stretches_in(span, place, (first, start_ns))
        return [*earlier, raw._replace(start_ns=start_ns, stop_ns=stop_ns)]


def check_size(parts: Iterable[Part]) -> None:
    """Refuses to take more from the disk than fits in memory."""
    count = sum(len(part.place.raw) for part in parts if part.span.view.is_on_disk)
    if count > MAX_DISK_SAMPLES:
        raise PipelineError(
            f"the range has {count:,} raw samples on disk, and one query takes at most {MAX_DISK_SAMPLES:,};"
            " choose a shorter range"
        )


def joined_times(arrays: list[Int64s]) -> Int64s:
    return joined_values([*arrays, np.empty(0, np.int64)])


def _gaps_outside(run: RunParts, expired: list[Gap]) -> list[Gap]:
    """A run's stored gaps, without those deep in expired ones. Hours of summaries may have millions."""
    if not expired:
        return gaps_in(run.spans, run.start_ns, run.stop_ns, 0)
    found, from_ns = list[Gap](), run.start_ns
    for gap in sorted(expired, key=lambda gap: gap.start_ns):
        found += gaps_in(run.spans, from_ns, min(max(gap.start_ns, from_ns), run.stop_ns), 0)
        from_ns = min(max(gap.stop_ns, from_ns), run.stop_ns)
    return list(dict.fromkeys(found + gaps_in(run.spans, from_ns, run.stop_ns, 0)))


def _stream_time_of(part: Part, index: int) -> int:
    """Within the part, even if the sample has just expired."""
    return min(part.span.view.time_of(index), part.place.last_ns)
