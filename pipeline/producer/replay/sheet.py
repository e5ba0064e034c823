"""The table in an ordinary CSV file: its header, and its columns a batch at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.errors import PipelineError
from pipeline.producer.replay import text, timing
from pipeline.producer.replay.cells import Cells
from pipeline.producer.replay.track import Reading

HEADER_ROWS = 100
"""How far down the header may be."""
BATCH_CELLS = 100_000
_UNIT = re.compile(r"(.+?)\s*(?:\[(\D[^\]]*|\d+[^\]\d,:][^\]]*)\]|\(([^)]+)\))")
"""`Ip [kA]` or `Ip (kA)`, but not the index of `Wave[3]`."""
_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Heading:
    text: str
    name: str
    unit: str


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    header_line: int
    headings: Sequence[Heading]
    time_column: int | None

    def batches(self) -> Iterator[list[Cells]]:
        width = len(self.headings)
        rows = dropwhile(lambda row: row[0] <= self.header_line, text.filled_rows(self.path, self.delimiter))
        while batch := list(islice(rows, BATCH_CELLS // width + 1)):
            lines = np.array([line for line, _ in batch])
            grid = (cells if len(cells) == width else self._fitted(line, cells) for line, cells in batch)
            columns = zip(self.headings, zip(*grid, strict=True), strict=True)
            yield [Cells(heading.name, pa.array(column, pa.string()), lines) for heading, column in columns]

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.headings)
        if len(cells) < width or "".join(cells[width:]).strip():
            hint = " (quote a decimal comma, or use semicolons)" if self.delimiter == "," else ""
            raise PipelineError(
                f"line {line} has {len(cells)} cells, but the header on line {self.header_line} has {width}; "
                f"mend or remove that line{hint * (len(cells) > width)}"
            )
        return cells[:width]


def open_sheet(path: Path, reading: Reading) -> Sheet:
    """The header is the first row that names the time, or with a rate, the widest above the numbers."""
    delimiter = text.delimiter_of(path)
    above: list[tuple[int, list[Heading]]] = []
    for line, cells in islice(text.filled_rows(path, delimiter), HEADER_ROWS):
        headings = _headings(cells)
        names_time = _time_column(headings, reading.time) is not None
        if names_time or not any(_NUMERIC.fullmatch(cell.strip()) for cell in cells):
            above.append((line, headings))
        elif above and _NUMERIC.fullmatch(next(cell.strip() for cell in cells if cell.strip())):
            break
    if not above:
        raise PipelineError("it has no header; add a first row of names, such as `time,Ip`")
    above.sort(key=lambda row: (-sum(bool(heading.text) for heading in row[1]), -row[0]))
    if reading.rate_hz:
        return Sheet(path, delimiter, *above[0], None)
    for line, headings in above:
        if (column := _time_column(headings, reading.time)) is not None:
            return Sheet(path, delimiter, line, headings, column)
    lack = f"no column {reading.time!r}" if reading.time else "no column named time or t"
    names = timing.listed(heading.name for heading in above[0][1] if heading.text)
    raise PipelineError(f"it has {lack}; give --rate, or --time with one of {names}")


def _time_column(headings: Sequence[Heading], wanted: str | None) -> int | None:
    for column, each in enumerate(headings):
        name = each.name.lower() if timing.ns_per(each.unit) else each.name
        if wanted in (each.text, each.name) if wanted else timing.is_time_name(name):
            return column
    return None


def _headings(cells: Sequence[str]) -> list[Heading]:
    texts = [" ".join(cell.split()) for cell in (cells[0].lstrip("#"), *cells[1:])]
    while len(texts) > 1 and not texts[-1]:
        texts.pop()
    parts = [(m[1], m[2] or m[3]) if (m := _UNIT.fullmatch(each)) else (each, "") for each in texts]
    names = [name for name, _ in parts]
    return [
        # `B (x)` beside `B (y)` has no unit.
        Heading(each, name, unit)
        if name and names.count(name) == 1
        else Heading(each, each or f"column{n}", "")
        for n, (each, (name, unit)) in enumerate(zip(texts, parts, strict=True), 1)
    ]


def unit_ns_of(heading: Heading, reading: Reading) -> int:
    unit = reading.time_unit or heading.unit or timing.unit_in_name(heading.name) or "s"
    if unit_ns := timing.ns_per(unit):
        return unit_ns
    raise PipelineError(f"its time, {heading.text!r}, has the unknown unit {unit!r}; give --time-unit")
