"""A recording, a shot or a history."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.client.archived import ArchiveHub
from pipeline.client.hub import SignalInfo
from pipeline.errors import PipelineError
from pipeline.producer.replay.choice import listed, sendable_names, sendable_unit
from pipeline.producer.replay.cycles import only_times, streams_of
from pipeline.producer.replay.records import in_step
from pipeline.producer.replay.strands import LOSS, Strand, run_ranges
from pipeline.producer.replay.timing import usual_step_ns
from pipeline.producer.replay.track import CLOCK, Chunk, Contents, PartCycle, Reading, Track
from pipeline.producer.signals import Signal
from pipeline.protocol.ranges import EARLIEST_NS, LATEST_NS


def read_recording(path: Path, reading: Reading) -> Contents:
    if reading.rate_hz or reading.time or reading.time_unit:
        raise PipelineError("each of its samples has a time; leave out --rate, --time and --time-unit")
    hub = ArchiveHub(path)
    notes, tracks = hub.notes(), []
    by_source: dict[str, list[SignalInfo]] = defaultdict(list)
    for signal in _chosen(hub, reading):
        by_source[signal.source_id].append(signal)
    for signals in by_source.values():
        streams = streams_of(hub, signals, reading)
        if not (reading.signals or reading.split):  # A time signal is not worth a port of its own.
            streams = [stream for stream in streams if not only_times(stream)] or streams
        tracks += [_track(hub, stream, notes) for stream in streams]
        notes += _shortfalls(hub, signals, [strand for stream in streams for strand in stream])
    if not tracks:
        raise PipelineError("it has no samples")
    return Contents(tracks, notes)


def _chosen(hub: ArchiveHub, reading: Reading) -> list[SignalInfo]:
    signals = [s for s in hub.signals() if reading.source in (None, s.source_id, s.source_label)]
    if reading.source is not None and not signals:
        labels = listed(source.label for source in hub.sources())
        raise PipelineError(f"it has no source {reading.source!r}; give --source one of {labels}")
    spellings = [{s.name, s.key, f"{s.source_label}:{s.name}", s.matrix or s.name} for s in signals]
    for name in set(reading.signals).difference(*spellings):
        raise PipelineError(
            f"it has no signal {name!r}; give --signal one of {listed(s.name for s in signals)}"
        )
    return [s for s, names in zip(signals, spellings, strict=True) if names & set(reading.signals or names)]


def _shortfalls(hub: ArchiveHub, signals: Sequence[SignalInfo], played: Sequence[Strand]) -> Iterator[str]:
    samples = {signal.key: strand.samples for strand in played for signal in strand.signals}
    if absent := [signal.name for signal in signals if signal.key not in samples]:
        yield f"left out, since it has no raw samples or only timed other signals: {listed(absent)}"
    held = {key: hub.signal_reader(key).count(EARLIEST_NS, LATEST_NS) for key in samples}
    if most := max((held[key] - samples[key] for key in samples), default=0):
        yield (
            f"{signals[0].source_label!r} begins or ends within a cycle, so up to {most:,} samples of a "
            "signal are left out at its ends; --split plays them too"
        )


def _clock_names(strands: Sequence[Strand]) -> list[str]:
    """A row's own time serves the first strand, if that has one sample in a row."""
    return [CLOCK if n == 0 and s.elements == 1 else f"{CLOCK}{n + 1}" for n, s in enumerate(strands)]


def _track(hub: ArchiveHub, strands: Sequence[Strand], notes: list[str]) -> Track:
    names = [each.name for strand in strands for each in strand.signals]
    sent_as = dict(zip(names, sendable_names(names, notes), strict=True))
    signals, clocks = _config(strands, [strand.elements for strand in strands], sent_as)
    chunks = partial(_chunks, hub, strands, sent_as)
    label = strands[0].signals[0].source_label
    ranges = run_ranges(hub, strands[0].signals[0].key, strands[0].start_ns, strands[0].stop_ns)
    duration_ns = sum(stop_ns - start_ns for _, start_ns, stop_ns in ranges)
    period_ns = usual_step_ns(next(chunk for chunk in chunks() if not chunk.part_cycle).time_ns)
    return Track(
        signals,
        chunks,
        period_ns,
        label=label,
        clocks=clocks[:-1],
        duration_ns=duration_ns,
        repeated_chunks=partial(_chunks, hub, [each.without_part_cycles() for each in strands], sent_as),
    )


def _config(
    strands: Sequence[Strand], widths: Sequence[int], sent_as: Mapping[str, str]
) -> tuple[list[Signal], list[Signal]]:
    """The signals of rows that have so many samples of each strand, and their clocks, with CLOCK last."""
    signals, clocks = [], {}
    for strand, width, clock in zip(strands, widths, _clock_names(strands), strict=True):
        shape = (width,) if width > 1 else ()
        clocks[clock] = Signal(clock, "uint64", shape, unit="ns")
        signals += [
            Signal(
                sent_as[each.name],
                each.dtype,
                each.shape if width == strand.elements > 1 else shape,
                unit=sendable_unit(each.unit),
                time_mode="full",
                rate_hz=each.sampling_rate_hz,
                time_signal=clock,
                range=each.range or (0.0, 0.0),
            )
            for each in strand.signals
        ]
    row_clock = clocks.pop(CLOCK, Signal(CLOCK, "uint64", unit="ns"))
    return signals, [*clocks.values(), row_clock]


def _chunks(hub: ArchiveHub, strands: Sequence[Strand], sent_as: Mapping[str, str]) -> Iterator[Chunk]:
    for parts in in_step([strand.read(hub) for strand in strands]):
        time_ns = np.ascontiguousarray(parts[0]["time_ns"][:, 0])
        values = {
            sent_as[s.name]: part[str(n)]
            for st, part in zip(strands, parts, strict=True)
            for n, s in enumerate(st.signals)
        }
        offsets_ns = {
            clock: part["time_ns"] - time_ns[:, np.newaxis]
            for part, clock in zip(parts, _clock_names(strands), strict=True)
        }
        row_offsets_ns = offsets_ns.pop(CLOCK, np.zeros((1, 1), np.int64))
        causes = np.max([part["gap"].max(axis=1) for part in parts], axis=0)
        gaps = {int(row): bool(causes[row] == LOSS) for row in np.flatnonzero(causes)}
        widths = [part.shape[1] for part in parts]
        if widths == [strand.elements for strand in strands]:
            yield Chunk(time_ns, values, gaps, list(offsets_ns.values()))
        else:
            part_cycle = PartCycle(*_config(strands, widths, sent_as))
            yield Chunk(time_ns, values, gaps, [*offsets_ns.values(), row_offsets_ns], part_cycle)
