"""An export in the long format: `signal,time_s,wallclock_s,value`, a row for each sample."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.cells import Cells, Kind, Notation, values_of
from pipeline.producer.replay.choice import MAX_SIGNALS, chosen, sendable_names
from pipeline.producer.replay.csv_times import time_reader
from pipeline.producer.replay.csv_wide import notes_on
from pipeline.producer.replay.records import in_step
from pipeline.producer.replay.sheet import Sheet
from pipeline.producer.replay.spool import Piece, Spool
from pipeline.producer.replay.timing import Table, Values, track_of
from pipeline.producer.replay.track import Contents, Reading
from pipeline.producer.signals import Signal

_ESCAPED_FORMULAS = tuple(f"'{start}" for start in "=+-@")


@dataclass
class _Series:
    name: str
    kind: Kind = field(default_factory=Kind)
    pieces: list[Piece] = field(default_factory=list)
    times_digest: Any = field(default_factory=hashlib.sha256)


def read_long(sheet: Sheet, reading: Reading) -> Contents:
    """Signals with the same times share a track."""
    spool, notes = Spool(), list[str]()
    series = _spooled(sheet, reading, spool, notes)
    wanted = chosen(list(series), reading)
    groups: dict[bytes, list[_Series]] = defaultdict(list)
    for each in series.values():
        if each.name in wanted and each.kind.has_numbers:
            groups[each.times_digest.digest()].append(each)
    if not groups:
        raise PipelineError("it has no samples")
    notes += notes_on({name: each.kind for name, each in series.items() if name in wanted})
    for group in groups.values():
        for each, name in zip(group, sendable_names([each.name for each in group], notes), strict=True):
            each.name = name
    tables = [
        Table(
            [Signal(s.name, s.kind.type_name) for s in group], partial(_batches, spool, group), may_wrap=False
        )
        for group in groups.values()
    ]
    tracks = [track_of(table, reading, notes) for table in tables]
    return Contents(tracks, list(dict.fromkeys(notes)))


def _spooled(sheet: Sheet, reading: Reading, spool: Spool, notes: list[str]) -> dict[str, _Series]:
    time = sheet.time_column
    if reading.rate_hz:
        raise PipelineError("each of its samples has a time; leave --rate out")
    if time is None:
        raise PipelineError(f"it has no column {reading.time or 'time'!r}; give --time")
    names = [heading.name.lower() for heading in sheet.headings]
    notation, series = Notation(reading.decimal, sheet.delimiter), dict[str, _Series]()
    read_times = time_reader(
        sheet.headings[time],
        lambda: ((each[time], None) for each in sheet.batches([])),
        notation,
        reading,
        notes,
    )
    for columns in sheet.batches(notes):
        time_ns = read_times(columns[time], None)
        keys = pc.utf8_trim_whitespace(columns[names.index("signal")].text).dictionary_encode()
        values, numbers = columns[names.index("value")], np.asarray(keys.indices)
        for number, key in enumerate(keys.dictionary.to_pylist()):
            name, rows = (
                key[1:] if key.startswith(_ESCAPED_FORMULAS) else key,
                np.flatnonzero(numbers == number),
            )
            each = series.setdefault(name, _Series(name))
            if len(series) > MAX_SIGNALS:
                raise PipelineError(f"it has more than the limit of {MAX_SIGNALS:,} signals")
            plain = each.kind.learn(Cells(name, values.text.take(rows), values.lines[rows]), notation)
            each.pieces.append(spool.put([time_ns[rows], plain]))
            each.times_digest.update(time_ns[rows].tobytes())
    notation.require_settled()
    return series


def _batches(spool: Spool, group: Sequence[_Series]) -> Iterator[tuple[NDArray[Any], Values]]:
    def values(each: _Series) -> Iterator[NDArray[Any]]:
        return (values_of(spool.get(piece)[1], each.kind.type_name) for piece in each.pieces)

    times = (np.asarray(spool.get(piece)[0]) for piece in group[0].pieces)
    for time_ns, *parts in in_step([times, *map(values, group)]):
        yield time_ns, {each.name: part for each, part in zip(group, parts, strict=True)}
