"""Which sets of sources, and how much calibration, a hub accepts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.bus.settings import SourceSettings
from pipeline.control import budget
from pipeline.errors import PipelineError
from pipeline.text import mebibytes

OWN_CLOCKS = ("track", "fixed", "utc")
"""Any other `clock` is the label of another source."""
MAX_CALIBRATIONS = 16_384
"""The table is published with every state."""


def labelled(source: SourceSettings) -> SourceSettings:
    return source if source.label.strip() else source.model_copy(update={"label": source.addr})


def followed_label(source: SourceSettings) -> str | None:
    return None if source.clock in OWN_CLOCKS else source.clock


def not_among(sources: Iterable[SourceSettings], others: Sequence[SourceSettings]) -> list[SourceSettings]:
    """The sources that share neither a label nor a stream with any of the others."""
    labels, streams = {other.label for other in others}, set(map(stream_of, others))
    return [source for source in sources if source.label not in labels and stream_of(source) not in streams]


def stream_of(source: SourceSettings) -> tuple[object, ...]:
    """Equal for two sources that would receive the same datagrams."""
    if not source.multicast_group:
        return (source.addr,)
    return (source.addr, source.multicast_group, source.data_port or source.port + 1, source.interface)


def check_count(count: int, max_sources: int, file: Path | None = None) -> None:
    """Cheap, so it comes before the work that each source takes: validation, and looking up its host."""
    if count > max_sources:
        found = f"{file} has too many sources: " if file else ""
        raise PipelineError(
            f"{found}the hub is limited to {max_sources} sources; remove some, or raise MaxSources"
        )


def check_calibration_count(count: int, file: Path | None = None) -> None:
    if count > MAX_CALIBRATIONS:
        found = f"{file} has {count:,} calibration entries, and " if file else ""
        raise PipelineError(
            f"{found}the hub is limited to {MAX_CALIBRATIONS:,} calibration entries;"
            " delete one by giving it scale 1, offset 0 and no unit"
        )


def check_sources(sources: Sequence[SourceSettings], *, max_sources: int, budget_bytes: int) -> None:
    """Raise PipelineError unless these sources, in any order, can run together."""
    check_count(len(sources), max_sources)
    _check_distinct(sources)
    _check_clocks(sources)
    if len(sources) > (capacity := budget.source_capacity(budget_bytes)):
        raise PipelineError(
            f"a memory budget of {mebibytes(budget_bytes)} holds {capacity} sources of"
            f" {mebibytes(budget.FLOOR_BYTES)}, the least that each needs;"
            " remove one, or raise MemoryMB (--memory)"
        )


def _check_distinct(sources: Sequence[SourceSettings]) -> None:
    labels: set[str] = set()
    streams: dict[object, str] = {}
    for source in sources:
        stream = stream_of(source)
        if stream in streams:
            raise PipelineError(f"{source.addr} is already a source, labelled {streams[stream]!r}")
        if source.label in labels:
            raise PipelineError(f"a source is already labelled {source.label!r}; choose another label")
        labels.add(source.label)
        streams[stream] = source.label


def _check_clocks(sources: Sequence[SourceSettings]) -> None:
    follows = {source.label: followed_label(source) for source in sources}
    remedy = f"use {', '.join(OWN_CLOCKS)} or the label of another source"
    for label, leader in follows.items():
        if leader == label:
            raise PipelineError(f"{label!r} cannot take its clock from itself; {remedy}")
        if leader is not None and leader not in follows:
            raise PipelineError(f"the Clock of {label!r} is {leader!r}, which labels no source; {remedy}")
    for label in follows:
        chain = [label]
        while (leader := follows[chain[-1]]) is not None:
            if leader in chain:
                circle = " -> ".join(map(repr, [*chain[chain.index(leader) :], leader]))
                raise PipelineError(f"clocks follow each other in a circle ({circle}); set one to track")
            chain.append(leader)
