"""What scripts and viewers are told of a source and of its signals."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, get_args

import numpy as np

from pipeline.errors import PipelineError
from pipeline.protocol.messages import Source, SourceReport
from pipeline.protocol.queries import SignalInfo, SourceInfo
from pipeline.protocol.settings import ArrayLayout, SignalLayout
from pipeline.protocol.source_health import doubt_of
from pipeline.store.catalog import StoredSignal
from pipeline.wire.udps import Config, Descriptor, TimeMode

if TYPE_CHECKING:
    from pipeline.archive.source_reader import SourceReader


def source_info(source: Source, report: SourceReport, age_s: float) -> SourceInfo:
    names = source.id, source.settings.label, source.settings.addr
    totals = report.total_received, report.total_lost, dict(report.counters)
    figures = report.cycle, report.samples_per_s, report.skew_ppm
    return SourceInfo(*names, report.state, *totals, *figures, report.notes, doubt_of(report, age_s))


def signal_infos(
    source: Source, stored: list[StoredSignal], config: Config | None, layouts: Iterable[SignalLayout]
) -> list[SignalInfo]:
    label, infos = source.settings.label, []
    descriptors = {each.name: each for each in config.signals} if config else {}
    chosen = {each.signal: each.layout for each in layouts if each.source == label}
    for signal in stored:
        name = signal.matrix or signal.name
        sent = descriptors.get(name) or Descriptor(name, 0)  # The CONFIG may have changed meanwhile.
        possible = () if signal.is_time else layouts_of(sent.num_rows, sent.num_cols, sent.time_mode)
        # The ingest may have declined to split a matrix, and then says why in its notes.
        is_in_force = chosen.get(name) in possible and (chosen[name] == "vector" or bool(signal.matrix))
        infos.append(
            SignalInfo(
                source_id=source.id,
                source_label=label,
                name=signal.name,
                unit=signal.unit,
                dtype=signal.dtype,
                shape=signal.shape,
                sampling_rate_hz=signal.rate_hz,
                is_time=signal.is_time,
                range=declared_range(sent.range_min, sent.range_max),
                layout=chosen[name] if is_in_force else "burst",
                layouts=possible,
                matrix=signal.matrix,
            )
        )
    return infos


def archived_infos(
    source_id: str, label: str, reader: SourceReader, layouts: Iterable[SignalLayout]
) -> list[SignalInfo]:
    """Every signal that is on disk, as it was last described."""
    chosen = {each.signal: each.layout for each in layouts if each.source == label}
    newest = {signal.name: signal for each in reader.signal_sets() for signal in each.records}
    infos = []
    for signal in sorted(newest.values(), key=lambda signal: signal.position):
        layout = chosen.get(signal.matrix or signal.name, "burst")
        infos.append(
            SignalInfo(
                source_id=source_id,
                source_label=label,
                name=signal.name,
                unit=signal.unit,
                dtype=np.dtype("f8" if signal.quantised else signal.type),
                shape=signal.shape,
                sampling_rate_hz=signal.rate_hz,
                is_time=signal.is_time,
                range=declared_range(*signal.range),
                layout=layout if signal.matrix or (layout == "vector" and signal.shape) else "burst",
                matrix=signal.matrix,
            )
        )
    return infos


def declared_range(lowest: float, highest: float) -> tuple[float, float] | None:
    """A producer that declares none sends two zeros."""
    return (float(lowest), float(highest)) if -math.inf < lowest < highest < math.inf else None


def layouts_of(rows: int, columns: int, time_mode: int) -> tuple[ArrayLayout, ...]:
    """Only packet time leaves it open whether the elements follow each other in time."""
    if max(rows, columns) <= 1:
        return ()
    possible: tuple[ArrayLayout, ...] = ("burst", "vector") if time_mode == TimeMode.PACKET else ("burst",)
    return (*possible, "rows", "columns") if min(rows, columns) > 1 else possible


def check_layout(signals: Iterable[SignalInfo], source_id: str, name: str, layout: str) -> None:
    """A signal that is not there may have any layout, since its producer may be off."""
    possible = next(
        (s.layouts for s in signals if s.source_id == source_id and (s.matrix or s.name) == name),
        get_args(ArrayLayout),
    )
    allowed = possible or ("burst",)
    if layout not in allowed:
        raise PipelineError(f"the layout of {name[:80]!r} can be {' or '.join(allowed)}, not {layout[:80]!r}")
