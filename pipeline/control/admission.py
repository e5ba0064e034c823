"""Which sets of sources, and how much calibration, a hub accepts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from pipeline.control import budget
from pipeline.errors import FieldError, PipelineError
from pipeline.protocol.source_settings import OWN_CLOCKS, SourceSettings
from pipeline.text import mebibytes

MAX_CALIBRATIONS = 16_384
"""The table is published with every state."""

Aliases = Mapping[str, str]
"""For an `addr`, the one spelling of its producer's address."""
NO_ALIASES: Aliases = MappingProxyType({})


def labelled(source: SourceSettings) -> SourceSettings:
    return source if source.label.strip() else source.model_copy(update={"label": source.addr})


def followed_label(source: SourceSettings) -> str | None:
    return None if source.clock in OWN_CLOCKS else source.clock


def not_among(
    sources: Iterable[SourceSettings], others: Sequence[SourceSettings], aliases: Aliases = NO_ALIASES
) -> list[SourceSettings]:
    """The sources that share neither a label nor a stream with any of the others."""
    labels, streams = {other.label for other in others}, {stream_of(other, aliases) for other in others}
    return [each for each in sources if each.label not in labels and stream_of(each, aliases) not in streams]


def without_repeats(
    sources: Iterable[SourceSettings], aliases: Aliases, running: Iterable[SourceSettings] = ()
) -> tuple[list[SourceSettings], list[str]]:
    """The first source of each stream, and a warning for each other. A file may name one producer twice.

    A source that took its clock from one that is left out takes it from the one that stays.
    """
    firsts = {stream_of(source, aliases): source for source in running}
    kept, warnings, replacements = [], [], {}
    for source in sources:
        first = firsts.setdefault(stream_of(source, aliases), source)
        if first is source:
            kept.append(source)
        elif first.label != source.label:
            replacements[source.label] = first.label
            warnings.append(f"{_repeat_text(source, first)}, so {source.label!r} is left out")
    for number, source in enumerate(kept):
        leader = replacements.get(followed_label(source) or "")
        if leader:
            kept[number] = source.model_copy(update={"clock": "track" if leader == source.label else leader})
    return kept, warnings


def stream_of(source: SourceSettings, aliases: Aliases = NO_ALIASES) -> tuple[object, ...]:
    """Equal for two sources that would receive the same datagrams."""
    kind = source.kind
    return kind.stream_key(source.addr if kind.listens else aliases.get(source.addr, source.addr))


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
    capacity = budget.source_capacity(budget_bytes)
    if len(sources) > capacity:
        raise PipelineError(
            f"a memory budget of {mebibytes(budget_bytes)} holds {capacity} sources of"
            f" {mebibytes(budget.FLOOR_BYTES)}, the least that each needs;"
            " remove one, or raise MemoryMB (--memory)"
        )


def check_is_new(source: SourceSettings, others: Iterable[SourceSettings], aliases: Aliases) -> None:
    stream = stream_of(source, aliases)
    for other in others:
        if stream_of(other, aliases) == stream:
            raise FieldError("addr", _repeat_text(source, other))


def _repeat_text(source: SourceSettings, first: SourceSettings) -> str:
    spelling = f" (as {first.addr})" if first.addr != source.addr else ""
    return f"{source.addr} is already a source{spelling}, labelled {first.label!r}"


def _check_distinct(sources: Sequence[SourceSettings]) -> None:
    labels: set[str] = set()
    streams: dict[object, SourceSettings] = {}
    for source in sources:
        stream = stream_of(source)
        if stream in streams:
            raise FieldError("addr", _repeat_text(source, streams[stream]))
        if source.label in labels:
            raise FieldError("label", f"a source is already labelled {source.label!r}; choose another label")
        labels.add(source.label)
        streams[stream] = source


def _check_clocks(sources: Sequence[SourceSettings]) -> None:
    follows = {source.label: followed_label(source) for source in sources}
    remedy = f"use {', '.join(OWN_CLOCKS)} or the label of another source"
    for label, leader in follows.items():
        if leader == label:
            raise FieldError("clock", f"{label!r} cannot take its clock from itself; {remedy}")
        if leader is not None and leader not in follows:
            raise FieldError(
                "clock", f"the Clock of {label!r} is {leader!r}, which labels no source; {remedy}"
            )
    for label in follows:
        chain = [label]
        while (leader := follows[chain[-1]]) is not None:
            if leader in chain:
                circle = " -> ".join(map(repr, [*chain[chain.index(leader) :], leader]))
                raise FieldError(
                    "clock", f"clocks follow each other in a circle ({circle}); set one to track"
                )
            chain.append(leader)
