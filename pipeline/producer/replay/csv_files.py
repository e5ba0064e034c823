"""Read an ordinary CSV file, in either of its two layouts.

A *wide* file has a column for each signal, and one or more columns of times. A *long* one, such as our own
export, has a row for each sample: `signal,time_s,wallclock_s,value`.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay import time_columns
from pipeline.producer.replay.csv_cells import (
    ColumnType,
    Notation,
    Parts,
    may_be_time,
    time_reader,
    values_of,
)
from pipeline.producer.replay.csv_table import Cells, CsvTable, TextFile, find_table
from pipeline.producer.replay.streams import (
    MAX_SIGNALS,
    Contents,
    ReadOptions,
    Stream,
    chosen,
    in_step,
    listed,
    sendable_names,
    sendable_unit,
)
from pipeline.producer.replay.tables import Table, Values, stream_of
from pipeline.producer.signals import Signal

MIN_SUMMED_ROWS = 3

_ESCAPED_FORMULAS = tuple(f"'{start}" for start in "=+-@")


def read_csv(file: TextFile, options: ReadOptions) -> Contents:
    table = find_table(file, options)
    for heading in table.headings:
        for text in (heading.text, heading.unit):
            file.require_decoded(text, f"the header on line {table.header_line}")
    return _read_long(table, options) if table.is_long else _read_wide(table, options)


class _FilePart(NamedTuple):
    offset_bytes: int
    size_bytes: int


class _ColumnFile:
    """A nameless temporary file of parsed columns, so that text is parsed once, in bounded memory.

    Any thread may read it.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)

    def put(self, columns: list[Any]) -> _FilePart:
        batch = pa.record_batch(columns, names=[str(number) for number in range(len(columns))])
        start_bytes = self._file.tell()
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._file.flush()
        return _FilePart(start_bytes, self._file.tell() - start_bytes)

    def get(self, part: _FilePart) -> list[Any]:
        data = os.pread(self._file.fileno(), part.size_bytes, part.offset_bytes)
        return list(pa.ipc.open_stream(data).read_next_batch().columns)


class _ColumnGroup:
    """Columns that have one time, as they are read. Beside a longer group, its last rows are empty."""

    def __init__(
        self, table: CsvTable, time: int | None, columns: Sequence[int], options: ReadOptions
    ) -> None:
        self._table, self._time, self._columns = table, time, columns
        wanted = chosen([heading.name for heading in table.headings], options)
        self.types = {n: ColumnType() for n in columns if table.headings[n].name in wanted}
        self.parts: list[_FilePart] = []
        self.times_digest = hashlib.sha256()
        self.last_line = 0

    def begin(self, notation: Notation, options: ReadOptions, notes: list[str]) -> None:
        if self._time is not None:
            heading = self._table.headings[self._time]
            parts = map(self._time_parts, self._table.batches([]))
            self._read_times = time_reader(heading, parts, notation, options, notes)

    def take(self, columns: list[Cells], notation: Notation, parsed: _ColumnFile) -> None:
        own = self._own_rows(columns)
        if not len(own[self._columns[0]].lines):
            return
        stamps = [] if self._time is None else [self._read_times(*self._time_parts(columns))]
        self.times_digest.update(b"".join(each.tobytes() for each in stamps))
        numbers = [column_type.learn(own[n], notation) for n, column_type in self.types.items()]
        self.parts.append(parsed.put(numbers + stamps))
        self.last_line = int(own[self._columns[0]].lines[-1])

    def _time_parts(self, columns: list[Cells]) -> Parts:
        assert self._time is not None
        own = self._own_rows(columns)
        return own[self._time], own.get(self._table.date_column_of(self._time))

    def _own_rows(self, columns: list[Cells]) -> dict[int | None, Cells]:
        own: dict[int | None, Cells] = {n: columns[n] for n in self._columns}
        if len(own) == len(columns):
            return own
        texts = [np.asarray(pc.not_equal(pc.utf8_trim_whitespace(each.text), "")) for each in own.values()]
        rows = np.flatnonzero(np.any(texts, axis=0))
        return {n: cells.take(rows) for n, cells in own.items()}


def _read_wide(table: CsvTable, options: ReadOptions) -> Contents:
    """Each column of times has a stream, unless its times are those of another."""
    notes: list[str] = []
    notation, parsed = Notation(options.decimal, table.delimiter), _ColumnFile()
    first = next(table.batches([]), None)
    if first is None:
        raise PipelineError(f"it has no rows under the header on line {table.header_line}")
    times = [] if options.rate_hz else _time_columns(table, first, notation, options, notes)
    groups = [_ColumnGroup(table, time, columns, options) for time, columns in _groups(table, times).items()]
    groups = [group for group in groups if group.types]
    for group in groups:
        group.begin(notation, options, notes)
    for columns in table.batches(notes):
        for group in groups:
            group.take(columns, notation, parsed)
    notation.require_settled()

    alike: dict[tuple[bytes, int], list[_ColumnGroup]] = {}
    for group in groups:
        if any(column_type.has_numbers for column_type in group.types.values()):
            alike.setdefault((group.times_digest.digest(), len(group.parts)), []).append(group)
    if not alike:
        raise PipelineError("it has no column of numbers")
    clocks = {*times, *map(table.date_column_of, times)}
    for n, column_type in (each for group in groups for each in group.types.items()):
        if n not in clocks and table.headings[n].text:
            notes += _notes_on(table.headings[n].name, column_type)
    return Contents([_stream(table, each, times, parsed, options, notes) for each in alike.values()], notes)


def _time_columns(
    table: CsvTable, first: list[Cells], notation: Notation, options: ReadOptions, notes: list[str]
) -> list[int]:
    headings, time = table.headings, table.time_column
    if time is None:
        lack = f"no column {options.time!r}" if options.time else "no column named time or t"
        names = listed(heading.name for heading in headings if heading.text)
        error = PipelineError(f"it has {lack}; give --rate, or --time with one of {names}")
        if options.time:
            raise error
        spoken = [n for n, heading in enumerate(headings) if heading.speaks_of_time]
        dates = set(map(table.date_column_of, spoken))
        places = {
            headings[n].name: n for n in reversed(spoken) if n not in dates and table.times_like(n)[0] == n
        }
        rising = time_columns.only_rising(
            list(places)[::-1], lambda name: may_be_time(first[places[name]], notation), error, notes
        )
        time = places[rising]
    return [n for n in table.times_like(time) if n == time or may_be_time(first[n], notation)]


def _groups(table: CsvTable, times: Sequence[int]) -> dict[int | None, Sequence[int]]:
    """A time serves the columns up to the next; or those before it, if the last column is a time."""
    width = len(table.headings)
    if len(times) < 2:
        return {times[0] if times else None: range(width)}
    if times[-1] == width - 1:
        starts = [time + 1 for time in times[:-1]]
    else:
        starts = [min(time, table.date_column_of(time) or time) or time for time in times[1:]]
    return {time: range(*ends) for time, *ends in zip(times, [0, *starts], [*starts, width], strict=True)}


def _stream(
    table: CsvTable,
    groups: list[_ColumnGroup],
    times: Sequence[int],
    parsed: _ColumnFile,
    options: ReadOptions,
    notes: list[str],
) -> Stream:
    places = [
        (number, place, table.headings[n], column_type)
        for number, group in enumerate(groups)
        for place, (n, column_type) in enumerate(group.types.items())
        if column_type.has_numbers and not (number and n in times)
    ]
    names = sendable_names([heading.name for _, _, heading, _ in places], notes)
    signals = [
        Signal(name, column_type.type_name, unit=sendable_unit(heading.unit))
        for name, (_, _, heading, column_type) in zip(names, places, strict=True)
    ]

    def batches(without_last_row: bool = False) -> Iterator[tuple[NDArray[Any] | None, Values]]:
        for parts in zip(*(group.parts for group in groups), strict=True):
            columns = [parsed.get(part) for part in parts]
            rows = len(columns[0][0]) - (without_last_row and parts[0] is groups[0].parts[-1])
            values = {
                signal.name: values_of(columns[number][place][:rows], str(signal.dtype))
                for signal, (number, place, _, _) in zip(signals, places, strict=True)
            }
            if rows:
                yield np.asarray(columns[0][-1][:rows]) if times else None, values

    clocks = {table.headings[n].name for n in times}
    has_totals = _ends_in_sums(batches(), [name for name in names if name not in clocks])
    if has_totals:
        notes.append(f"line {groups[0].last_line} has the sums of the rows above it, and is left out")
    return stream_of(Table(signals, lambda: batches(has_totals), may_wrap=False), options, notes)


def _ends_in_sums(batches: Iterator[tuple[NDArray[Any] | None, Values]], names: Sequence[str]) -> bool:
    """Whether the last row has totals with no label: its columns' sums, at a time that is out of step."""
    sums, terms, last = np.zeros((3, len(names)))
    last_ns = np.empty(0, np.int64)
    for time_ns, values in batches:
        with np.errstate(all="ignore"):
            sums += [np.nansum(values[name], dtype=np.float64) for name in names]
        terms += [np.count_nonzero(values[name]) for name in names]
        last = np.array([values[name][-1] for name in names], np.float64)
        last_ns = last_ns if time_ns is None else np.r_[last_ns, time_ns[-3:]][-3:]
    if len(last_ns) == 3 and 0 < last_ns[2] - last_ns[1] <= 1.5 * (last_ns[1] - last_ns[0]):
        return False
    is_filled = np.isfinite(last) & np.isfinite(sums)
    are_sums = np.allclose(sums[is_filled] / 2, last[is_filled], rtol=1e-5, atol=0)
    return are_sums and bool(np.any(is_filled & (last != 0) & (terms > MIN_SUMMED_ROWS)))


def _notes_on(name: str, column_type: ColumnType) -> Iterator[str]:
    if not column_type.has_numbers:
        yield f"{name!r} has no numbers, and is left out"
    if column_type.rounds_integers:
        yield f"{name!r} does not fit one integer type, so its values beyond 2**53 are rounded to float64"


@dataclass
class _LongSignal:
    """One signal of a long file, as it is read."""

    name: str
    first_line: int
    column_type: ColumnType = field(default_factory=ColumnType)
    parts: list[_FilePart] = field(default_factory=list)
    times_digest: Any = field(default_factory=hashlib.sha256)


def _read_long(table: CsvTable, options: ReadOptions) -> Contents:
    """Signals with the same times share a stream."""
    parsed, notes = _ColumnFile(), list[str]()
    signals = _parse_long(table, options, parsed, notes)
    wanted = chosen(list(signals), options)
    groups: dict[bytes, list[_LongSignal]] = defaultdict(list)
    for each in signals.values():
        if each.name not in wanted:
            continue
        notes += _notes_on(each.name, each.column_type)
        if each.column_type.has_numbers:
            if not each.name:
                raise PipelineError(f"line {each.first_line} names no signal; mend or remove that line")
            table.file.require_decoded(each.name, f"line {each.first_line}")
            groups[each.times_digest.digest()].append(each)
    if not groups:
        raise PipelineError("it has no samples")
    for group in groups.values():
        for each, name in zip(group, sendable_names([each.name for each in group], notes), strict=True):
            each.name = name
    streams = []
    for group in groups.values():
        declared = [Signal(each.name, each.column_type.type_name) for each in group]
        rows = Table(declared, partial(_long_batches, parsed, group), may_wrap=False)
        streams.append(stream_of(rows, options, notes))
    return Contents(streams, list(dict.fromkeys(notes)))


def _parse_long(
    table: CsvTable, options: ReadOptions, parsed: _ColumnFile, notes: list[str]
) -> dict[str, _LongSignal]:
    time = table.time_column
    if options.rate_hz:
        raise PipelineError("each of its samples has a time; leave --rate out")
    if time is None:
        raise PipelineError(f"it has no column {options.time or 'time'!r}; give --time")
    names = [heading.name.lower() for heading in table.headings]
    notation, signals = Notation(options.decimal, table.delimiter), dict[str, _LongSignal]()
    parts = ((each[time], None) for each in table.batches([]))
    read_times = time_reader(table.headings[time], parts, notation, options, notes)
    for columns in table.batches(notes):
        time_ns = read_times(columns[time], None)
        keys = pc.utf8_trim_whitespace(columns[names.index("signal")].text).dictionary_encode()
        values, numbers = columns[names.index("value")], np.asarray(keys.indices)
        for number, key in enumerate(keys.dictionary.to_pylist()):
            name = key[1:] if key.startswith(_ESCAPED_FORMULAS) else key
            rows = np.flatnonzero(numbers == number)
            each = signals.setdefault(name, _LongSignal(name, int(values.lines[rows[0]])))
            if len(signals) > MAX_SIGNALS:
                raise PipelineError(f"it has more than the limit of {MAX_SIGNALS:,} signals")
            plain = each.column_type.learn(replace(values.take(rows), name=name), notation)
            each.parts.append(parsed.put([time_ns[rows], plain]))
            each.times_digest.update(time_ns[rows].tobytes())
    notation.require_settled()
    return signals


def _long_batches(parsed: _ColumnFile, group: Sequence[_LongSignal]) -> Iterator[tuple[NDArray[Any], Values]]:
    def values(each: _LongSignal) -> Iterator[NDArray[Any]]:
        return (values_of(parsed.get(part)[1], each.column_type.type_name) for part in each.parts)

    times = (np.asarray(parsed.get(part)[0]) for part in group[0].parts)
    for time_ns, *columns in in_step([times, *map(values, group)]):
        yield time_ns, {each.name: column for each, column in zip(group, columns, strict=True)}
