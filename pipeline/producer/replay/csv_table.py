"""Find the table in a text file as a spreadsheet saves it, and read its columns a batch at a time.

The table may have titles above it, a row of units under its header, and totals or remarks below it.
"""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, TextIO

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay import time_columns
from pipeline.producer.replay.streams import BLOCK_BYTES, MAX_SIGNALS, ReadOptions

SAMPLE_CHARACTERS, SAMPLE_LINES = 2**17, 200
"""The delimiter is found from so much of the start."""
DELIMITERS = ",;\t| "
# Numbers under a short header give too little to tell the world's other code pages apart.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_FULL_WIDTH_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")

Row = tuple[int, list[str]]
"""A line's number, and its cells."""

HEADER_ROWS = 100
"""How far down the header may be."""
FOOTER_ROWS = 20
"""How many rows of totals and remarks may follow the samples."""
BATCH_CELLS = 100_000
_UNIT = re.compile(r"(.+?)\s*(?:\[(\D[^\]]*|\d+[^\]\d,:][^\]]*)\]|\(([^)]+)\))")
"""`Ip [kA]` or `Ip (kA)`, but not the index of `Wave[3]`."""
_BRACKETED = re.compile(r"\[(.*)\]|\((.*)\)")
_NUMERIC = re.compile(r"[-+\u2212]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_STAMP = re.compile(r"\d+:\d\d|\d[-/.]\d+[-/.]\d")
_STEMS = {
    r"(?i)time(stamp)?([._ ]?\d+)?|t(\.\d+)?": "time",
    r"t_?\d+": "t1",
    r"(t|(?i:time|timestamp))[._ ].+": "time_*",
    r".+[_ ](?i:time)": "*_time",
}
_TOTAL = re.compile(r"\s*((grand |sub-?)?totale?s?|summ?e?|somme|gesamt)\b\W*$", re.IGNORECASE)
_SUMMARY = re.compile(
    r"\s*(mean|average|avg|median|min|max|(min|max)imum|std\.? ?(dev)?|count|mittelwert)\W*$", re.IGNORECASE
)


class TextFile:
    """A text file that can be read again and again. chardet finds its encoding, from its start."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            start = file.read(chardet.DEFAULT_MAX_BYTES)
        self._encoding = chardet.detect(start, include_encodings=ENCODINGS)["encoding"]
        if self._encoding is None:
            raise PipelineError("it is not a FileWriter file, a CSV, an .npy or a recording")

    def open(self, newline: str | None = None) -> TextIO:
        """A byte that cannot be decoded does no harm in a remark. In a number or a name it is refused."""
        return self._path.open(encoding=self._encoding, errors="replace", newline=newline)

    def require_decoded(self, text: str, where: str) -> None:
        """Refuse a name or a unit in which `open` has replaced a byte. `where` says which line has it."""
        if "\N{REPLACEMENT CHARACTER}" not in text:
            return
        try:  # The file may have that very character, as an export can.
            with self._path.open(encoding=self._encoding) as file:
                while file.read(BLOCK_BYTES):
                    pass
        except UnicodeError:
            raise PipelineError(
                f"{where} has {text!r:.60}, which cannot be decoded as {self._encoding}; save it as UTF-8"
            ) from None

    def find_delimiter(self) -> str:
        """CleverCSV finds it, from the first lines."""
        with self.open() as file:
            sample = "".join(file.readlines(SAMPLE_CHARACTERS // 2)[:SAMPLE_LINES])[:SAMPLE_CHARACTERS]
        try:
            dialect = clevercsv.Detector().detect(sample, delimiters=DELIMITERS)
        except clevercsv.Error as error:
            raise PipelineError(f"it is not CSV, or is damaged ({error})") from None
        if dialect is None:
            raise PipelineError("its separator is in doubt; use commas, semicolons or tabs throughout")
        return dialect.delimiter or "\t"  # A file of one column has none, but `csv` needs one.

    def filled_rows(self, delimiter: str) -> Iterator[Row]:
        with self.open(newline="") as file:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    if "".join(cells).strip():
                        yield reader.line_num, cells
            except csv.Error as error:
                raise PipelineError(
                    f"line {reader.line_num} is not CSV ({error}); check its quotes"
                ) from None


def with_plain_brackets(heading: str) -> str:
    """A Chinese or Japanese keyboard types full-width ones."""
    return heading.translate(_FULL_WIDTH_BRACKETS)


@dataclass(frozen=True)
class Cells:
    """Some rows of one column, with their lines' numbers for messages."""

    name: str
    text: Any
    """Arrow strings."""
    lines: NDArray[np.int64]

    def take(self, rows: NDArray[np.intp]) -> Cells:
        return Cells(self.name, self.text.take(rows), self.lines[rows])

    def describe(self, where: Any) -> str | None:
        """The first cell for which `where` is true."""
        row = pc.index(where, True).as_py()
        if row < 0:
            return None
        return f"line {self.lines[row]} has {self.text[row].as_py()!r:.60} for {self.name!r}"


@dataclass(frozen=True)
class Heading:
    """A cell of the header: as it is written, and as a name and a unit."""

    text: str
    name: str
    unit: str

    @property
    def speaks_of_time(self) -> bool:
        return time_columns.speaks_of_time(self.name) or time_columns.ns_per(self.unit) is not None


@dataclass(frozen=True)
class CsvTable:
    """Where a file's table is, and how its columns are called."""

    file: TextFile
    delimiter: str
    header_line: int
    """The last, if a row of units follows the names."""
    headings: Sequence[Heading]
    time_column: int | None
    """The one that the user named, or that is plainly called the time."""

    @property
    def is_long(self) -> bool:
        """Whether it has a row for each sample, as an export does."""
        return {"signal", "value"} <= {heading.name.lower() for heading in self.headings}

    def times_like(self, time: int) -> list[int]:
        """With the others of its kind, in a file such as `Time,A,Time,B` or `t1,A,t2,B`."""
        stems = [_stem(heading.name) for heading in self.headings]
        alike = [n for n, stem in enumerate(stems) if stem == stems[time]]
        # Those that stand side by side are one time in several forms.
        return [time] if np.any(np.diff(alike) == 1) else alike

    def date_column_of(self, time: int) -> int | None:
        """The nearest that may hold the date, where this one has only the time of day."""
        dates = [n for n, each in enumerate(self.headings) if time_columns.speaks_of_dates(each.name)]
        return None if time in dates else min(dates, key=lambda n: abs(n - time), default=None)

    def batches(self, notes: list[str]) -> Iterator[list[Cells]]:
        width, rows = len(self.headings), self._rows_of_samples(notes)
        while batch := list(islice(rows, BATCH_CELLS // width + 1)):
            lines = np.array([line for line, _ in batch])
            grid = (cells if len(cells) == width else self._fitted(line, cells) for line, cells in batch)
            columns = zip(self.headings, zip(*grid, strict=True), strict=True)
            yield [Cells(heading.name, pa.array(column, pa.string()), lines) for heading, column in columns]

    def _rows_of_samples(self, notes: list[str]) -> Iterator[Row]:
        """Without subtotals, and without the totals and remarks below the table."""
        rows = dropwhile(lambda row: row[0] <= self.header_line, self.file.filled_rows(self.delimiter))
        last, left_out, is_long, totals = deque[Row](), [], self.is_long, 0
        for row in rows:
            is_total = _TOTAL.match(row[1][0]) is not None
            if is_total and not is_long and not self._has_time(row[1]):
                left_out.append(row[0])
                continue
            totals += is_total
            last.append(row)
            if len(last) > FOOTER_ROWS:
                yield last.popleft()
        # A signal that is called Total has more rows than the last one.
        if is_long and totals == 1 and len(last) > 1 and _TOTAL.match(last[-1][1][0]):
            left_out.append(last.pop()[0])
        while len(last) > 1 and self._is_footer(last[-1][1], last[0][1]):
            left_out.append(last.pop()[0])
        if len(last) > 1 and self._is_torn(last[-1][1]):
            notes.append(f"the last row, on line {last.pop()[0]}, is cut short, and is left out")
        if left_out:
            more = f", and so are {len(left_out) - 1:,} more" * (len(left_out) > 1)
            notes.append(f"line {min(left_out)} has totals or a remark, and is left out{more}")
        yield from last

    def _has_time(self, cells: list[str]) -> bool:
        times = [] if self.time_column is None else self.times_like(self.time_column)
        return any(re.search(r"\d", cells[n]) for n in times if n < len(cells))

    def _is_footer(self, cells: list[str], sample: list[str]) -> bool:
        filled = [cell for cell in cells if cell.strip()]
        if len(filled) == 1 and cells[0].strip() and not _is_sample(filled):
            return len(self.headings) > 1
        if self.time_column is not None and not self._has_time(cells):
            return True
        labels = [cell for cell in filled if cell not in sample] if not self.is_long else []
        if any(map(_TOTAL.match, labels)):
            return True
        return not self._has_time(cells) and any(map(_SUMMARY.match, labels))

    def _is_torn(self, cells: list[str]) -> bool:
        """Where each signal has its own times, a whole line may end with the last that has a sample left."""
        end = len(cells)
        if end >= len(self.headings):
            return False
        return not (self.headings[end].speaks_of_time and end in self.times_like(end)[1:])

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.headings)
        if len(cells) < width and not self._is_torn(cells):
            return cells + [""] * (width - len(cells))
        if len(cells) < width or "".join(cells[width:]).strip():
            hint = " (quote a decimal comma, or use semicolons)" if self.delimiter == "," else ""
            raise PipelineError(
                f"line {line} has {len(cells)} cells, but the header on line {self.header_line} has {width}; "
                f"mend or remove that line{hint * (len(cells) > width)}"
            )
        return cells[:width]


def find_table(file: TextFile, options: ReadOptions) -> CsvTable:
    """The header is the widest row above the numbers that names the time, or else the widest of all."""
    delimiter = file.find_delimiter()
    above: list[tuple[int, list[Heading]]] = []
    for line, written in islice(file.filled_rows(delimiter), HEADER_ROWS):
        width = sum(map(bool, written))
        if not options.signals and width > MAX_SIGNALS:
            raise PipelineError(
                f"line {line} has {width:,} columns, and the limit is {MAX_SIGNALS:,}; "
                "give each signal a column and each time a row, or choose some with --signal"
            )
        cells = list(map(with_plain_brackets, written))
        headings = _headings(cells)
        has_numbers = any(_NUMERIC.fullmatch(cell.strip()) for cell in cells)
        if above and _is_sample(cells) and (has_numbers or any(each.speaks_of_time for each in above[-1][1])):
            break
        if above and not has_numbers and _are_units(cells, above[-1][1]):
            above[-1] = line, _with_units(above[-1][1], cells)
        elif not has_numbers or _time_column(headings, options.time) is not None:
            above.append((line, headings))
    if not above:
        raise PipelineError("it has no header; add a first row of names, such as `time,Ip`")
    above.sort(key=lambda row: (-sum(bool(heading.text) for heading in row[1]), -row[0]))
    for line, headings in above:
        column = _time_column(headings, options.time)
        if column is not None and not options.rate_hz:
            return CsvTable(file, delimiter, line, headings, column)
    return CsvTable(file, delimiter, *above[0], None)


def _is_sample(cells: Sequence[str]) -> bool:
    first = next(cell.strip() for cell in cells if cell.strip())
    return bool(_NUMERIC.fullmatch(first) or (first[0].isdigit() and _STAMP.search(first)))


def _are_units(cells: Sequence[str], names: Sequence[Heading]) -> bool:
    """`(ms),(V)` under any names; and `ms,V` or `hh:mm:ss,V` under those of a time and its signals."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if len(filled) > len(names):
        return False
    if any(heading.unit for heading in names):  # The row can then only say the time's unit again.
        units_ns = (time_columns.ns_per(heading.unit) for heading in names)
        return any(
            unit_ns and unit_ns == time_columns.ns_per(_unit_in(cell))
            for unit_ns, cell in zip(units_ns, cells, strict=False)
        )
    if all(map(_BRACKETED.fullmatch, filled)):
        return True
    return any(
        heading.speaks_of_time
        and (time_columns.ns_per(cell.strip()) or cell.strip() in ("", "-") or "mm" in cell.lower())
        for heading, cell in zip(names, cells, strict=False)
    )


def _with_units(headings: Sequence[Heading], cells: Sequence[str]) -> list[Heading]:
    units = [*map(_unit_in, cells), *[""] * len(headings)]
    return [replace(each, unit=each.unit or unit) for each, unit in zip(headings, units, strict=False)]


def _unit_in(cell: str) -> str:
    unit = _BRACKETED.sub(r"\1\2", cell.strip()).strip()
    return "" if unit == "-" else unit


def _time_column(headings: Sequence[Heading], wanted: str | None) -> int | None:
    for column, each in enumerate(headings):
        name = each.name.lower() if time_columns.ns_per(each.unit) else each.name
        if wanted in (each.text, each.name) if wanted else time_columns.is_time_name(name):
            return column
    return None


def _stem(name: str) -> str:
    """What a file's times have in common: `Time` and `Time.1`, `t1` and `t2`, or `Time_A` and `Time_B`.

    `Time` and `time_on` have nothing, since the second is more likely a signal.
    """
    for pattern, stem in _STEMS.items():
        if re.fullmatch(pattern, name):
            return stem
    return name


def _name_and_unit(text: str) -> tuple[str, str]:
    match = _UNIT.fullmatch(text)
    return (match[1], match[2] or match[3]) if match else (text, "")


def _headings(cells: Sequence[str]) -> list[Heading]:
    texts = [" ".join(cell.split()) for cell in (cells[0].lstrip("#"), *cells[1:])]
    while len(texts) > 1 and not texts[-1]:
        texts.pop()
    parts = list(map(_name_and_unit, texts))
    units: dict[str, set[str]] = {}
    for name, unit in parts:
        units.setdefault(name, set()).add(unit)
    return [
        # `B (x)` beside `B (y)` has no unit.
        Heading(each, name, unit)
        if name and (len(units[name]) == 1 or (time_columns.ns_per(unit) and time_columns.is_time_name(name)))
        else Heading(each, each or f"column{n}", "")
        for n, (each, (name, unit)) in enumerate(zip(texts, parts, strict=True), 1)
    ]
