"""An ordinary CSV file, with a column for each signal."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay import time_columns
from pipeline.producer.replay.cells import Cells, Kind, Notation, values_of
from pipeline.producer.replay.choice import chosen, listed, sendable_names, sendable_unit
from pipeline.producer.replay.csv_times import Parts, may_be_time, time_reader
from pipeline.producer.replay.sheet import Sheet
from pipeline.producer.replay.spool import Piece, Spool
from pipeline.producer.replay.timing import Table, Values, track_of
from pipeline.producer.replay.track import Contents, Reading, Track
from pipeline.producer.signals import Signal

MIN_SUMMED_ROWS = 3


class _Group:
    """Columns that have one time, as they are read. Beside a longer group, its last rows are empty."""

    def __init__(self, sheet: Sheet, time: int | None, columns: Sequence[int], reading: Reading) -> None:
        self._sheet, self._time, self._columns = sheet, time, columns
        wanted = chosen([heading.name for heading in sheet.headings], reading)
        self.kinds = {n: Kind() for n in columns if sheet.headings[n].name in wanted}
        self.pieces: list[Piece] = []
        self.times_digest = hashlib.sha256()
        self.last_line = 0

    def begin(self, notation: Notation, reading: Reading, notes: list[str]) -> None:
        if self._time is not None:
            heading = self._sheet.headings[self._time]
            self._read_times = time_reader(
                heading, lambda: map(self._time_parts, self._sheet.batches([])), notation, reading, notes
            )

    def take(self, columns: list[Cells], notation: Notation, spool: Spool) -> None:
        own = self._own_rows(columns)
        if not len(own[self._columns[0]].lines):
            return
        stamps = [] if self._time is None else [self._read_times(*self._time_parts(columns))]
        self.times_digest.update(b"".join(each.tobytes() for each in stamps))
        self.pieces.append(
            spool.put([kind.learn(own[n], notation) for n, kind in self.kinds.items()] + stamps)
        )
        self.last_line = int(own[self._columns[0]].lines[-1])

    def _time_parts(self, columns: list[Cells]) -> Parts:
        assert self._time is not None
        own = self._own_rows(columns)
        return own[self._time], own.get(self._sheet.date_column_of(self._time))

    def _own_rows(self, columns: list[Cells]) -> dict[int | None, Cells]:
        own: dict[int | None, Cells] = {n: columns[n] for n in self._columns}
        if len(own) == len(columns):
            return own
        texts = [np.asarray(pc.not_equal(pc.utf8_trim_whitespace(each.text), "")) for each in own.values()]
        rows = np.flatnonzero(np.any(texts, axis=0))
        return {n: cells.take(rows) for n, cells in own.items()}


def read_wide(sheet: Sheet, reading: Reading) -> Contents:
    """Each column of times has a track, unless its times are those of another."""
    notes: list[str] = []
    notation, spool = Notation(reading.decimal, sheet.delimiter), Spool()
    first = next(sheet.batches([]), None)
    if first is None:
        raise PipelineError(f"it has no rows under the header on line {sheet.header_line}")
    times = [] if reading.rate_hz else _time_columns(sheet, first, notation, reading, notes)
    groups = [_Group(sheet, time, columns, reading) for time, columns in _groups(sheet, times).items()]
    groups = [group for group in groups if group.kinds]
    for group in groups:
        group.begin(notation, reading, notes)
    for columns in sheet.batches(notes):
        for group in groups:
            group.take(columns, notation, spool)
    notation.require_settled()

    alike: dict[tuple[bytes, int], list[_Group]] = {}
    for group in groups:
        if any(kind.has_numbers for kind in group.kinds.values()):
            alike.setdefault((group.times_digest.digest(), len(group.pieces)), []).append(group)
    if not alike:
        raise PipelineError("it has no column of numbers")
    clocks = {*times, *map(sheet.date_column_of, times)}
    for n, kind in (each for group in groups for each in group.kinds.items()):
        if n not in clocks and sheet.headings[n].text:
            notes += notes_on({sheet.headings[n].name: kind})
    return Contents([_track(sheet, each, times, spool, reading, notes) for each in alike.values()], notes)


def _time_columns(
    sheet: Sheet, first: list[Cells], notation: Notation, reading: Reading, notes: list[str]
) -> list[int]:
    headings, time = sheet.headings, sheet.time_column
    if time is None:
        lack = f"no column {reading.time!r}" if reading.time else "no column named time or t"
        names = listed(heading.name for heading in headings if heading.text)
        error = PipelineError(f"it has {lack}; give --rate, or --time with one of {names}")
        if reading.time:
            raise error
        spoken = [n for n, heading in enumerate(headings) if heading.speaks_of_time]
        dates = set(map(sheet.date_column_of, spoken))
        places = {
            headings[n].name: n for n in reversed(spoken) if n not in dates and sheet.times_like(n)[0] == n
        }
        rising = time_columns.only_rising(
            list(places)[::-1], lambda name: may_be_time(first[places[name]], notation), error, notes
        )
        time = places[rising]
    return [n for n in sheet.times_like(time) if n == time or may_be_time(first[n], notation)]


def _groups(sheet: Sheet, times: Sequence[int]) -> dict[int | None, Sequence[int]]:
    """A time serves the columns up to the next; or those before it, if the last column is a time."""
    width = len(sheet.headings)
    if len(times) < 2:
        return {times[0] if times else None: range(width)}
    if times[-1] == width - 1:
        starts = [time + 1 for time in times[:-1]]
    else:
        starts = [min(time, sheet.date_column_of(time) or time) or time for time in times[1:]]
    return {time: range(*ends) for time, *ends in zip(times, [0, *starts], [*starts, width], strict=True)}


def _track(
    sheet: Sheet, groups: list[_Group], times: Sequence[int], spool: Spool, reading: Reading, notes: list[str]
) -> Track:
    places = [
        (number, place, sheet.headings[n], kind)
        for number, group in enumerate(groups)
        for place, (n, kind) in enumerate(group.kinds.items())
        if kind.has_numbers and not (number and n in times)
    ]
    names = sendable_names([heading.name for _, _, heading, _ in places], notes)
    signals = [
        Signal(name, kind.type_name, unit=sendable_unit(heading.unit))
        for name, (_, _, heading, kind) in zip(names, places, strict=True)
    ]

    def batches(without_last_row: bool = False) -> Iterator[tuple[NDArray[Any] | None, Values]]:
        for pieces in zip(*(group.pieces for group in groups), strict=True):
            columns = [spool.get(piece) for piece in pieces]
            rows = len(columns[0][0]) - (without_last_row and pieces[0] is groups[0].pieces[-1])
            values = {
                signal.name: values_of(columns[number][place][:rows], str(signal.dtype))
                for signal, (number, place, _, _) in zip(signals, places, strict=True)
            }
            if rows:
                yield np.asarray(columns[0][-1][:rows]) if times else None, values

    clocks = {sheet.headings[n].name for n in times}
    has_totals = _ends_in_sums(batches(), [name for name in names if name not in clocks])
    if has_totals:
        notes.append(f"line {groups[0].last_line} has the sums of the rows above it, and is left out")
    return track_of(Table(signals, lambda: batches(has_totals), may_wrap=False), reading, notes)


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


def notes_on(kinds: Mapping[str, Kind]) -> list[str]:
    notes = [f"{name!r} has no numbers, and is left out" for name, k in kinds.items() if not k.has_numbers]
    return notes + [
        f"{name!r} does not fit one integer type, so its values beyond 2**53 are rounded to float64"
        for name, kind in kinds.items()
        if kind.rounds_integers
    ]
