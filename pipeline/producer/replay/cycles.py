"""Finds a source's cycles again. A recording is cut by time, so it may begin and end within one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.client.archived import ArchiveHub
from pipeline.client.hub import SignalInfo
from pipeline.producer.replay.strands import Strand, run_ranges
from pipeline.producer.replay.track import Reading
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS

MAX_UNEVEN_CYCLES = 32
MAX_UNEVEN_SHARE = 0.1
"""Signals of one source end within an update or two of each other, unless its CONFIG changed."""


def streams_of(hub: ArchiveHub, signals: Sequence[SignalInfo], reading: Reading) -> list[list[Strand]]:
    """The strands of each UDPS stream that one source needs."""
    flat, may_trim = _flat_strands(hub, signals), not reading.split
    whole = [_in_whole_cycles(hub, strand) for strand in flat]
    streams = _with_common_cycles([_better(*pair, may_trim) for pair in zip(flat, whole, strict=True)])
    if may_trim and sum(not only_times(stream) for stream in streams) > 1 and all(whole):
        joined = _evened(hub, sorted(filter(None, whole), key=lambda strand: strand.elements))
        if joined:
            return [_with_part_cycles(hub, joined, flat)]
    return streams


def only_times(stream: Sequence[Strand]) -> bool:
    return all(signal.is_time for strand in stream for signal in strand.signals)


def _flat_strands(hub: ArchiveHub, signals: Sequence[SignalInfo]) -> list[Strand]:
    groups: dict[tuple[int, int, int, int], list[SignalInfo]] = defaultdict(list)
    for signal in signals:
        runs = hub.runs(signal.key)
        if runs and (count := hub.signal_reader(signal.key).count(EARLIEST_NS, LATEST_NS)):
            # Over a change of type, a query gives the type that holds both.
            dtype = np.promote_types(signal.dtype, hub.envelope(signal.key, points=2).values.dtype)
            groups[runs[0].start_ns, runs[-1].stop_ns, count, signal.elements].append(
                replace(signal, dtype=dtype)
            )
    return [Strand(members, *place[:3], elements=1) for place, members in groups.items()]


def _in_whole_cycles(hub: ArchiveHub, flat: Strand) -> Strand | None:
    key, elements = flat.signals[0].key, flat.signals[0].elements
    if elements == 1:
        return flat
    firsts, lasts = hub.runs(f"{key}[0]"), hub.runs(f"{key}[{elements - 1}]")
    if not (firsts and lasts):
        return None
    ends_ns = firsts[0].start_ns, lasts[-1].stop_ns
    counts = (
        hub.signal_reader(key + suffix).count(*range_ns)
        for suffix, *range_ns in run_ranges(hub, key, *ends_ns)
    )
    rows, rest = divmod(sum(counts), elements)
    return None if rest or not rows else Strand(flat.signals, *ends_ns, rows, elements)


def _better(flat: Strand, whole: Strand | None, may_trim: bool) -> Strand:
    """A burst is as good when it is sent flat. A vector is not."""
    return whole if whole and (whole.samples == flat.samples or (_is_vector(flat) and may_trim)) else flat


def _is_vector(strand: Strand) -> bool:
    return any(signal.layout == "vector" for signal in strand.signals)


def _with_part_cycles(hub: ArchiveHub, strands: list[Strand], flat: Sequence[Strand]) -> list[Strand]:
    """With a row at either end for the samples that lie outside the whole cycles.

    A CONFIG that lacked a strand would end its clock. So such a row takes in the whole cycle next to it.
    """
    everything = [next(each for each in flat if each.signals == strand.signals) for strand in strands]
    before, after = [], []
    for strand, full in zip(strands, everything, strict=True):
        first_run = hub.signal_reader(full.signals[0].key + hub.runs(full.signals[0].key)[0].suffix)
        before.append(first_run.count(full.start_ns, strand.start_ns) - 1 + strand.skipped)
        after.append(full.samples - before[-1] - strand.samples)
    # Part of a vector is no value, and its elements would have the wrong numbers.
    heads, tails = (
        [0 if _is_vector(strand) else count for strand, count in zip(strands, counts, strict=True)]
        for counts in (before, after)
    )
    # UDPS cannot mark a gap within a row, and a hub would take the stamps after it for wild ones.
    for end, counts in enumerate((heads, tails)):
        widths = (count + strand.elements for strand, count in zip(strands, counts, strict=True))
        if any(
            width > _unbroken_ends(hub, full)[end] for full, width in zip(everything, widths, strict=True)
        ):
            counts[:] = [0] * len(counts)
    has_head, has_tail = any(heads), any(tails)
    if strands[0].rows <= has_head + has_tail:
        return strands
    return [
        replace(
            strand,
            start_ns=full.start_ns,
            stop_ns=full.stop_ns,
            rows=strand.rows - has_head - has_tail,
            skipped=lead - head,
            head=head + strand.elements * has_head,
            tail=tail + strand.elements * has_tail,
        )
        for strand, full, lead, head, tail in zip(strands, everything, before, heads, tails, strict=True)
    ]


def _unbroken_ends(hub: ArchiveHub, flat: Strand) -> tuple[int, int]:
    """How many samples come before its first gap, and after its last."""
    ranges = run_ranges(hub, flat.signals[0].key, flat.start_ns, flat.stop_ns)
    counts = []
    for is_last, (suffix, start_ns, stop_ns) in enumerate((ranges[0], ranges[-1])):
        key = flat.signals[0].key + suffix
        gaps = hub.envelope(key, start_ns, stop_ns, points=2).gaps
        if inside := [gap for gap in gaps if start_ns <= gap.start_ns and gap.stop_ns <= stop_ns]:
            start_ns, stop_ns = (inside[-1].stop_ns, stop_ns) if is_last else (start_ns, inside[0].start_ns)
        counts.append(hub.signal_reader(key).count(start_ns, stop_ns))
    return counts[0], counts[1]


def _with_common_cycles(strands: Sequence[Strand]) -> list[list[Strand]]:
    streams: list[list[Strand]] = []
    for strand in sorted(strands, key=lambda strand: strand.elements):
        fitting = (each for each in streams if each[0].rows == strand.rows and _overlap([*each, strand]))
        if stream := next(fitting, None):
            stream.append(strand)
        else:
            streams.append([strand])
    return streams


def _overlap(strands: Sequence[Strand]) -> bool:
    ends_ns = [(strand.start_ns, strand.stop_ns) for strand in strands]
    return max(map(min, ends_ns)) <= min(map(max, ends_ns))


def _evened(hub: ArchiveHub, strands: Sequence[Strand]) -> list[Strand] | None:
    """Cut to the same cycles. Each has its own clock, so only their gaps need to line up."""
    most = max(strand.rows for strand in strands)
    spare = min(MAX_UNEVEN_CYCLES, MAX_UNEVEN_SHARE * most + 2)
    leads = [_rows_before_a_gap(hub, strand) for strand in strands]
    skips = [lead - min(leads) if max(leads) - min(leads) <= spare else 0 for lead in leads]
    rows = min(strand.rows - skip for strand, skip in zip(strands, skips, strict=True))
    if most - rows > spare or rows < 1 or not _overlap(strands):
        return None
    return [
        replace(each, rows=rows, skipped=skip * each.elements)
        for each, skip in zip(strands, skips, strict=True)
    ]


def _rows_before_a_gap(hub: ArchiveHub, strand: Strand) -> int:
    suffix, *range_ns = run_ranges(hub, strand.signals[0].key, strand.start_ns, strand.stop_ns)[0]
    key = strand.signals[0].key + suffix
    gaps = hub.envelope(key, range_ns[0], range_ns[1], points=2).gaps
    first = next((gap for gap in gaps if gap.start_ns >= strand.start_ns), None)
    return hub.signal_reader(key).count(strand.start_ns, first.start_ns) // strand.elements if first else 0
