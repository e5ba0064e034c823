"""What MARTe2's FileWriter writes, binary and CSV."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.records import fields_of, spans, track_of_records
from pipeline.producer.replay.sheet import HEADER_ROWS
from pipeline.producer.replay.text import open_text, with_plain_brackets
from pipeline.producer.replay.timing import Values
from pipeline.producer.replay.track import CHUNK_BYTES, Contents, Reading
from pipeline.wire import filewriter
from pipeline.wire.filewriter import Column, CsvHeader

LONGEST_HEADER = 2**22


def read_binary(path: Path, reading: Reading) -> Contents:
    with path.open("rb") as file:
        start = file.read(filewriter.COUNT.size)
        start += file.read(filewriter.binary_header_bytes(start) - len(start))
    dtype = filewriter.record_dtype(filewriter.decode_binary_header(start))
    rows, torn_bytes = divmod(path.stat().st_size - len(start), dtype.itemsize)

    def records() -> Iterator[Values]:
        with path.open("rb") as file:
            file.seek(len(start))
            for _, count in spans(rows, dtype.itemsize):
                data = file.read(count * dtype.itemsize)
                if len(data) < count * dtype.itemsize:
                    raise PipelineError("it was cut short while it played")
                yield fields_of(np.frombuffer(data, dtype))

    torn = f"the last record is torn, with {torn_bytes} of its {dtype.itemsize} bytes, and is left out"
    notes = [torn] if torn_bytes else []
    notes += [
        f"a second signal's name begins {cut!r}, which is all that FileWriter keeps; it is played as {name!r}"
        for cut, name in zip(filewriter.binary_names(start), dtype.names or (), strict=True)
        if cut != name
    ]
    return Contents([track_of_records(dtype, records, reading, notes, is_marte=True)], notes)


def has_csv_header(path: Path) -> bool:
    with open_text(path) as file:
        return _find_header(file) is not None


def _find_header(file: TextIO) -> tuple[int, str] | None:
    """Its line's number and text. A spreadsheet may have quoted or moved its cells, or put a title above."""
    for number in range(1, HEADER_ROWS + 1):
        line = with_plain_brackets(file.readline(LONGEST_HEADER)).replace('"', "").lstrip()
        if filewriter.is_csv_header(f"#{line}") and ("#" in line or line.rstrip().endswith("]")):
            return number, "#" + re.sub(r"(^|[,;|\t])#", r"\1", line, count=1)
    return None


def read_csv(path: Path, reading: Reading) -> Contents:
    with open_text(path) as file:
        header = filewriter.decode_csv_header((_find_header(file) or (0, ""))[1])
    notes: list[str] = []
    dtype = filewriter.record_dtype(header.columns)
    track = track_of_records(dtype, lambda: _csv_records(path, header, notes), reading, notes, is_marte=True)
    return Contents([track], list(dict.fromkeys(notes)))  # Each reading of the file gives the same ones.


def _csv_records(path: Path, header: CsvHeader, notes: list[str]) -> Iterator[Values]:
    width = sum(column.elements for column in header.columns)
    with open_text(path) as file:
        next_line = (_find_header(file) or (0, ""))[0] + 1
        while lines := file.readlines(CHUNK_BYTES):
            words = _words(lines, header.separator, has_arrays=width > len(header.columns))
            counts = pc.list_value_length(words).to_numpy().copy()
            if counts[-1] and not lines[-1].endswith(("\n", "\r")):
                last = next_line + len(lines) - 1
                if counts[-1] < width or lines[-1].count("{") > lines[-1].count("}"):
                    notes.append(f"the last record, on line {last}, is torn, and is left out")
                    counts[-1] = 0
                else:
                    notes.append(f"line {last} has no line end, so its last value may be cut short")
            filled = np.flatnonzero(counts)
            for row in filled[counts[filled] != width][:1]:
                raise PipelineError(
                    f"line {next_line + row} has {counts[row]} values, where the header has {width}; "
                    "mend it (a comma cannot be the decimal mark here)"
                )
            if len(filled):
                yield _columns(words.take(filled).flatten(), header.columns, filled + next_line)
            next_line += len(lines)


def _words(lines: Sequence[str], separator: str, *, has_arrays: bool) -> Any:
    """The numbers of each line, whichever way its arrays are written."""
    text = pc.replace_substring(pa.array(lines, pa.string()), separator.strip() or separator, " ")
    if not has_arrays:  # Any other comma is then a spreadsheet's decimal mark.
        text = pc.replace_substring_regex(text, r"(\d),(\d)", r"\1.\2")
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r'[{},"]', " "))
    return pc.utf8_split_whitespace(pc.if_else(pc.equal(text, ""), None, text)).fill_null([])


def _columns(words: Any, columns: Sequence[Column], lines: NDArray[Any]) -> Values:
    places = np.arange(len(words)).reshape(len(lines), -1)
    values, first = {}, 0
    for column in columns:
        own = words.take(places[:, first : first + column.elements].ravel())
        numbers = _numbers(own, column, lines)
        values[column.name] = numbers.reshape(len(lines), -1) if column.elements > 1 else numbers
        first += column.elements
    return values


def _numbers(words: Any, column: Column, lines: NDArray[Any]) -> NDArray[Any]:
    kind = pa.from_numpy_dtype(column.dtype)
    if column.dtype.kind == "f":  # FileWriter prints `?` for a float that it cannot format.
        words = pc.if_else(pc.equal(words, "?"), "NaN", words)
    elif pc.any(pc.match_substring(words, ".")).as_py():  # A spreadsheet may write 7 as 7.0.
        words = pc.replace_substring_regex(words, r"\.00?$", "")
    try:
        return np.asarray(words.cast(kind))
    except pa.ArrowInvalid:
        for place, word in enumerate(words):
            try:
                word.cast(kind)
            except pa.ArrowInvalid:
                raise PipelineError(
                    f"line {lines[place // column.elements]} has {word.as_py()!r:.60} for {column.name!r}, "
                    f"which is {column.dtype.name}; mend the value or the header"
                ) from None
        raise
