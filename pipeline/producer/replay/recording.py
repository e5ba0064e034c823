"""Read a recording, a shot or a history as the streams that its sources once sent.

The archive has each signal's samples, but not the cycles that they came in. So signals with the same times
are gathered into groups, and groups with the same number of cycles into one stream. A recording is cut by
time, so it may begin and end within a cycle. Those samples are sent in an extra row, with its own CONFIG.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.client.archived import ArchiveHub
from pipeline.errors import PipelineError
from pipeline.producer.replay.streams import (
    CLOCK,
    Contents,
    PartCycle,
    ReadOptions,
    RowBlock,
    Stream,
    in_step,
    listed,
    sendable_names,
    sendable_unit,
)
from pipeline.producer.replay.tables import usual_step_ns
from pipeline.producer.signals import Signal
from pipeline.protocol.queries import SignalInfo
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS

PAGE_VALUES = 2**18
MIN_PAGE_SAMPLES = 4096
MAX_SLEW = 0.055
ROUNDING_NS = 2
"""Wall time follows a producer's to within these two, until that restarts or wraps."""
OVERLAP_PAUSE_NS = 10**8
"""A run that overlaps the last one is played this long after it."""
NO_GAP, GAP, LOSS = range(3)

MAX_UNEVEN_CYCLES = 32
MAX_UNEVEN_SHARE = 0.1
"""Signals of one source end within an update or two of each other, unless its CONFIG changed."""


def read_recording(path: Path, options: ReadOptions) -> Contents:
    if options.rate_hz or options.time or options.time_unit:
        raise PipelineError("each of its samples has a time; leave out --rate, --time and --time-unit")
    hub = ArchiveHub(path)
    notes, streams = hub.notes(), []
    by_source: dict[str, list[SignalInfo]] = defaultdict(list)
    for signal in _chosen(hub, options):
        by_source[signal.source_id].append(signal)
    for signals in by_source.values():
        grouped = _groups_by_stream(hub, signals, options)
        if not (options.signals or options.split):  # A time signal is not worth a port of its own.
            grouped = [groups for groups in grouped if not _only_times(groups)] or grouped
        streams += [_stream(hub, groups, notes) for groups in grouped]
        notes += _shortfalls(hub, signals, [group for groups in grouped for group in groups])
    if not streams:
        raise PipelineError("it has no samples")
    return Contents(streams, notes)


def _chosen(hub: ArchiveHub, options: ReadOptions) -> list[SignalInfo]:
    signals = [s for s in hub.signals() if options.source in (None, s.source_id, s.source_label)]
    if options.source is not None and not signals:
        labels = listed(source.label for source in hub.sources())
        raise PipelineError(f"it has no source {options.source!r}; give --source one of {labels}")
    spellings = [{s.name, s.key, f"{s.source_label}:{s.name}", s.matrix or s.name} for s in signals]
    for name in set(options.signals).difference(*spellings):
        raise PipelineError(
            f"it has no signal {name!r}; give --signal one of {listed(s.name for s in signals)}"
        )
    return [s for s, names in zip(signals, spellings, strict=True) if names & set(options.signals or names)]


def _shortfalls(hub: ArchiveHub, signals: Sequence[SignalInfo], played: Sequence[_Group]) -> Iterator[str]:
    samples = {signal.key: group.samples for group in played for signal in group.signals}
    absent = [signal.name for signal in signals if signal.key not in samples]
    if absent:
        yield f"left out, since it has no raw samples or only timed other signals: {listed(absent)}"
    held = {key: hub.signal_reader(key).count(EARLIEST_NS, LATEST_NS) for key in samples}
    most = max((held[key] - samples[key] for key in samples), default=0)
    if most:
        yield (
            f"{signals[0].source_label!r} begins or ends within a cycle, so up to {most:,} samples of a "
            "signal are left out at its ends; --split plays them too"
        )


@dataclass(frozen=True)
class _Group:
    """A signal group of the recording, as rows of `elements` samples each. Its signals share their times."""

    signals: Sequence[SignalInfo]
    start_ns: int
    stop_ns: int
    """In its first run, and in its last."""
    rows: int
    elements: int
    """Samples in a row."""
    skipped: int = 0
    """The samples from `start_ns` on that come before its own."""
    head: int = 0
    tail: int = 0
    """Samples in a further row before the others, and in one after them; 0 if there is no such row."""

    @property
    def key(self) -> str:
        """Of the signal that stands for all of them."""
        return self.signals[0].key

    @property
    def samples(self) -> int:
        return self.head + self.rows * self.elements + self.tail

    def runs(self, hub: ArchiveHub) -> list[tuple[str, int, int]]:
        """Each run's suffix, and the range that the group has of it."""
        runs = hub.runs(self.key)
        starts_ns = [self.start_ns, *(run.start_ns for run in runs[1:])]
        stops_ns = [*(run.stop_ns for run in runs[:-1]), self.stop_ns]
        return list(zip((run.suffix for run in runs), starts_ns, stops_ns, strict=False))

    def without_part_cycles(self) -> _Group:
        """A head or a tail has one whole cycle in it, which stays."""
        skipped = self.skipped + (self.head and self.head - self.elements)
        rows = self.rows + bool(self.head) + bool(self.tail)
        return replace(self, rows=rows, skipped=skipped, head=0, tail=0)

    def read(self, hub: ArchiveHub) -> Iterator[NDArray[np.void]]:
        """Whole rows of samples, each with the fields `time_ns`, `gap`, and `0`, `1`... for its values."""
        pages, rest = self._every_sample(hub), np.empty(0, self._dtype)
        parts = (1, self.skipped), (1, self.head), (self.rows, self.elements), (1, self.tail)
        for number, (rows, width) in enumerate(parts):
            while rows and width:
                if len(rest) < width:
                    page = next(pages, None)
                    if page is None:
                        return
                    rest = np.concatenate([rest, page]) if len(rest) else page
                    continue
                taken = min(rows, len(rest) // width)
                if number:
                    yield rest[: taken * width].reshape(taken, width)
                rest, rows = rest[taken * width :], rows - taken

    @property
    def _dtype(self) -> np.dtype[np.void]:
        fields = [("time_ns", "i8"), ("gap", "u1")]
        return np.dtype(fields + [(str(n), signal.dtype) for n, signal in enumerate(self.signals)])

    def _every_sample(self, hub: ArchiveHub) -> Iterator[NDArray[np.void]]:
        clock = _ProducerClock()
        last_suffix = None
        for suffix, page_ns in self._pages(hub):
            traces = [hub.read(signal.key + suffix, *page_ns) for signal in self.signals]
            wall_ns = traces[0].time_ns
            page = np.zeros(len(wall_ns), self._dtype)
            is_restart, last_suffix = last_suffix not in (None, suffix), suffix
            producer_ns = hub.producer_times(self.key + suffix, *page_ns)
            page["time_ns"] = clock.follow(wall_ns, producer_ns, is_restart=is_restart)
            page["gap"][0] = GAP if is_restart else NO_GAP
            for gap in traces[0].gaps:
                if wall_ns[0] <= gap.stop_ns <= wall_ns[-1] and gap.stop_ns != self.start_ns:
                    page["gap"][wall_ns.searchsorted(gap.stop_ns)] = LOSS if gap.cause == "loss" else GAP
            for number, (signal, trace) in enumerate(zip(self.signals, traces, strict=True)):
                if not np.array_equal(trace.time_ns, wall_ns):
                    raise PipelineError(f"{signal.name!r} falls out of step; play it alone with --signal")
                page[str(number)] = trace.values
            yield page

    def _pages(self, hub: ArchiveHub) -> Iterator[tuple[str, tuple[int, int]]]:
        """Ranges that each have a bounded number of samples, and at least one; with their runs' suffixes."""
        samples = max(PAGE_VALUES // len(self.signals), MIN_PAGE_SAMPLES)
        for suffix, start_ns, last_ns in self.runs(hub):
            reader = hub.signal_reader(self.key + suffix)
            while start_ns <= last_ns and reader.time_of_nth(start_ns, last_ns, 0) is not None:
                next_ns = reader.time_of_nth(start_ns, last_ns, samples)
                stop_ns = last_ns if next_ns is None else max(next_ns - 1, start_ns)
                yield suffix, (start_ns, stop_ns)
                start_ns = stop_ns + 1


class _ProducerClock:
    """The producer's own spacing. Wall time gives the start, and the length of each break in its clock."""

    def __init__(self) -> None:
        self._last_ns: tuple[int, int, int] | None = None

    def follow(
        self, wall_ns: NDArray[np.int64], producer_ns: NDArray[np.int64], *, is_restart: bool
    ) -> NDArray[Any]:
        last_wall_ns, last_producer_ns, last_ns = self._last_ns or (wall_ns[0], producer_ns[0], wall_ns[0])
        wall_steps_ns = np.diff(wall_ns, prepend=last_wall_ns)
        steps_ns = np.diff(producer_ns, prepend=last_producer_ns)
        agrees = (np.abs(steps_ns - wall_steps_ns) <= ROUNDING_NS + MAX_SLEW * wall_steps_ns) & (steps_ns > 0)
        if is_restart:
            agrees[0], wall_steps_ns[0] = False, OVERLAP_PAUSE_NS
        time_ns = last_ns + np.cumsum(np.where(agrees, steps_ns, wall_steps_ns))
        self._last_ns = int(wall_ns[-1]), int(producer_ns[-1]), int(time_ns[-1])
        return np.asarray(time_ns)


def _groups_by_stream(
    hub: ArchiveHub, signals: Sequence[SignalInfo], options: ReadOptions
) -> list[list[_Group]]:
    """The groups of each UDPS stream that one source needs."""
    flat, may_trim = _flat_groups(hub, signals), not options.split
    whole = [_in_whole_cycles(hub, group) for group in flat]
    streams = _with_common_cycles([_better(*pair, may_trim) for pair in zip(flat, whole, strict=True)])
    if may_trim and sum(not _only_times(stream) for stream in streams) > 1 and all(whole):
        joined = _evened(hub, sorted(filter(None, whole), key=lambda group: group.elements))
        if joined:
            return [_with_part_cycles(hub, joined, flat)]
    return streams


def _only_times(stream: Sequence[_Group]) -> bool:
    return all(signal.is_time for group in stream for signal in group.signals)


def _flat_groups(hub: ArchiveHub, signals: Sequence[SignalInfo]) -> list[_Group]:
    """The signal groups, with one sample in a row."""
    groups: dict[tuple[int, int, int, int], list[SignalInfo]] = defaultdict(list)
    for signal in signals:
        runs = hub.runs(signal.key)
        count = hub.signal_reader(signal.key).count(EARLIEST_NS, LATEST_NS) if runs else 0
        if count:
            # Over a change of type, a query gives the type that holds both.
            dtype = np.promote_types(signal.dtype, hub.envelope(signal.key, points=2).values.dtype)
            place = runs[0].start_ns, runs[-1].stop_ns, count, signal.elements
            groups[place].append(replace(signal, dtype=dtype))
    return [_Group(members, *place[:3], elements=1) for place, members in groups.items()]


def _in_whole_cycles(hub: ArchiveHub, flat: _Group) -> _Group | None:
    key, elements = flat.key, flat.signals[0].elements
    if elements == 1:
        return flat
    firsts, lasts = hub.runs(f"{key}[0]"), hub.runs(f"{key}[{elements - 1}]")
    if not (firsts and lasts):
        return None
    cut = replace(flat, start_ns=firsts[0].start_ns, stop_ns=lasts[-1].stop_ns)
    samples = sum(hub.signal_reader(key + suffix).count(*range_ns) for suffix, *range_ns in cut.runs(hub))
    rows, rest = divmod(samples, elements)
    return None if rest or not rows else replace(cut, rows=rows, elements=elements)


def _better(flat: _Group, whole: _Group | None, may_trim: bool) -> _Group:
    """Whole cycles, unless that loses samples. Only a vector is worth that, since a burst can go flat."""
    return whole if whole and (whole.samples == flat.samples or (_is_vector(flat) and may_trim)) else flat


def _is_vector(group: _Group) -> bool:
    return any(signal.layout == "vector" for signal in group.signals)


def _with_part_cycles(hub: ArchiveHub, groups: list[_Group], flat: Sequence[_Group]) -> list[_Group]:
    """With a row at either end for the samples that lie outside the whole cycles.

    A CONFIG that lacked a group would end its clock. So such a row takes in the whole cycle next to it.
    """
    everything = [next(each for each in flat if each.signals == group.signals) for group in groups]
    before, after = [], []
    for group, full in zip(groups, everything, strict=True):
        first_run = hub.signal_reader(full.key + hub.runs(full.key)[0].suffix)
        before.append(first_run.count(full.start_ns, group.start_ns) - 1 + group.skipped)
        after.append(full.samples - before[-1] - group.samples)
    # Part of a vector is no value, and its elements would have the wrong numbers.
    heads, tails = (
        [0 if _is_vector(group) else count for group, count in zip(groups, counts, strict=True)]
        for counts in (before, after)
    )
    # UDPS cannot mark a gap within a row, and a hub would take the stamps after it for wild ones.
    for end, counts in enumerate((heads, tails)):
        widths = (count + group.elements for group, count in zip(groups, counts, strict=True))
        unbroken = (_unbroken_ends(hub, full)[end] for full in everything)
        if any(width > room for width, room in zip(widths, unbroken, strict=True)):
            counts[:] = [0] * len(counts)
    has_head, has_tail = any(heads), any(tails)
    if groups[0].rows <= has_head + has_tail:
        return groups
    return [
        replace(
            group,
            start_ns=full.start_ns,
            stop_ns=full.stop_ns,
            rows=group.rows - has_head - has_tail,
            skipped=lead - head,
            head=head + group.elements * has_head,
            tail=tail + group.elements * has_tail,
        )
        for group, full, lead, head, tail in zip(groups, everything, before, heads, tails, strict=True)
    ]


def _unbroken_ends(hub: ArchiveHub, flat: _Group) -> tuple[int, int]:
    """How many samples come before its first gap, and after its last."""
    ranges, counts = flat.runs(hub), []
    for is_last, (suffix, start_ns, stop_ns) in enumerate((ranges[0], ranges[-1])):
        key = flat.key + suffix
        gaps = hub.envelope(key, start_ns, stop_ns, points=2).gaps
        inside = [gap for gap in gaps if start_ns <= gap.start_ns and gap.stop_ns <= stop_ns]
        if inside:
            start_ns, stop_ns = (inside[-1].stop_ns, stop_ns) if is_last else (start_ns, inside[0].start_ns)
        counts.append(hub.signal_reader(key).count(start_ns, stop_ns))
    return counts[0], counts[1]


def _with_common_cycles(groups: Sequence[_Group]) -> list[list[_Group]]:
    streams: list[list[_Group]] = []
    for group in sorted(groups, key=lambda group: group.elements):
        fitting = (each for each in streams if each[0].rows == group.rows and _overlap([*each, group]))
        stream = next(fitting, None)
        if stream:
            stream.append(group)
        else:
            streams.append([group])
    return streams


def _overlap(groups: Sequence[_Group]) -> bool:
    ends_ns = [(group.start_ns, group.stop_ns) for group in groups]
    return max(map(min, ends_ns)) <= min(map(max, ends_ns))


def _evened(hub: ArchiveHub, groups: Sequence[_Group]) -> list[_Group] | None:
    """Cut to the same cycles. Each has its own clock, so only their gaps need to line up."""
    most = max(group.rows for group in groups)
    spare = min(MAX_UNEVEN_CYCLES, MAX_UNEVEN_SHARE * most + 2)
    leads = [_rows_before_a_gap(hub, group) for group in groups]
    skips = [lead - min(leads) if max(leads) - min(leads) <= spare else 0 for lead in leads]
    rows = min(group.rows - skip for group, skip in zip(groups, skips, strict=True))
    if most - rows > spare or rows < 1 or not _overlap(groups):
        return None
    return [
        replace(each, rows=rows, skipped=skip * each.elements)
        for each, skip in zip(groups, skips, strict=True)
    ]


def _rows_before_a_gap(hub: ArchiveHub, group: _Group) -> int:
    suffix, start_ns, stop_ns = group.runs(hub)[0]
    key = group.key + suffix
    gaps = hub.envelope(key, start_ns, stop_ns, points=2).gaps
    first = next((gap for gap in gaps if gap.start_ns >= group.start_ns), None)
    return hub.signal_reader(key).count(group.start_ns, first.start_ns) // group.elements if first else 0


def _clock_names(groups: Sequence[_Group]) -> list[str]:
    """A row's own time serves the first group, if that has one sample in a row."""
    return [CLOCK if n == 0 and s.elements == 1 else f"{CLOCK}{n + 1}" for n, s in enumerate(groups)]


def _stream(hub: ArchiveHub, groups: Sequence[_Group], notes: list[str]) -> Stream:
    names = [each.name for group in groups for each in group.signals]
    sent_as = dict(zip(names, sendable_names(names, notes), strict=True))
    signals, clocks = _config(groups, [group.elements for group in groups], sent_as)
    blocks = partial(_blocks, hub, groups, sent_as)
    period_ns = usual_step_ns(next(block for block in blocks() if not block.part_cycle).time_ns)
    return Stream(
        signals,
        blocks,
        period_ns,
        label=groups[0].signals[0].source_label,
        clocks=clocks[:-1],
        duration_ns=sum(stop_ns - start_ns for _, start_ns, stop_ns in groups[0].runs(hub)),
        repeated_blocks=partial(_blocks, hub, [each.without_part_cycles() for each in groups], sent_as),
    )


def _config(
    groups: Sequence[_Group], widths: Sequence[int], sent_as: Mapping[str, str]
) -> tuple[list[Signal], list[Signal]]:
    """The signals of rows that have so many samples of each group, and their clocks, with CLOCK last."""
    signals, clocks = [], {}
    for group, width, clock in zip(groups, widths, _clock_names(groups), strict=True):
        shape = (width,) if width > 1 else ()
        clocks[clock] = Signal(clock, "uint64", shape, unit="ns")
        signals += [
            Signal(
                sent_as[each.name],
                each.dtype,
                each.shape if width == group.elements > 1 else shape,
                unit=sendable_unit(each.unit),
                time_mode="full",
                rate_hz=each.sampling_rate_hz,
                time_signal=clock,
                range=each.range or (0.0, 0.0),
            )
            for each in group.signals
        ]
    row_clock = clocks.pop(CLOCK, Signal(CLOCK, "uint64", unit="ns"))
    return signals, [*clocks.values(), row_clock]


def _blocks(hub: ArchiveHub, groups: Sequence[_Group], sent_as: Mapping[str, str]) -> Iterator[RowBlock]:
    for parts in in_step([group.read(hub) for group in groups]):
        time_ns = np.ascontiguousarray(parts[0]["time_ns"][:, 0])
        values = {
            sent_as[s.name]: part[str(n)]
            for group, part in zip(groups, parts, strict=True)
            for n, s in enumerate(group.signals)
        }
        offsets_ns = {
            clock: part["time_ns"] - time_ns[:, np.newaxis]
            for part, clock in zip(parts, _clock_names(groups), strict=True)
        }
        row_offsets_ns = offsets_ns.pop(CLOCK, np.zeros((1, 1), np.int64))
        causes = np.max([part["gap"].max(axis=1) for part in parts], axis=0)
        gaps = {int(row): bool(causes[row] == LOSS) for row in np.flatnonzero(causes)}
        widths = [part.shape[1] for part in parts]
        if widths == [group.elements for group in groups]:
            yield RowBlock(time_ns, values, gaps, list(offsets_ns.values()))
        else:
            part_cycle = PartCycle(*_config(groups, widths, sent_as))
            yield RowBlock(time_ns, values, gaps, [*offsets_ns.values(), row_offsets_ns], part_cycle)
