"""Read files of typed records: MARTe2's FileWriter files, binary and CSV, and numpy's `.npy`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay import time_columns
from pipeline.producer.replay.csv_table import HEADER_ROWS, TextFile, with_plain_brackets
from pipeline.producer.replay.streams import (
    BLOCK_BYTES,
    MAX_SIGNALS,
    Contents,
    ReadOptions,
    chosen,
    listed,
    sendable_names,
)
from pipeline.producer.replay.tables import Table, Values, stream_of
from pipeline.producer.signals import TYPE_CODE_BY_NAME, Signal
from pipeline.wire import filewriter
from pipeline.wire.filewriter import Column, CsvHeader

_WIDENED = {"bool": "uint8", "float16": "float32"}
"""Types that UDPS lacks, and the smallest that hold their every value."""

MAX_HEADER_CHARACTERS = 2**22


def read_filewriter_binary(path: Path, options: ReadOptions) -> Contents:
    with path.open("rb") as file:
        start = file.read(filewriter.COUNT.size)
        start += file.read(filewriter.binary_header_bytes(start) - len(start))
    dtype = filewriter.record_dtype(filewriter.decode_binary_header(start))
    rows, torn_bytes = divmod(path.stat().st_size - len(start), dtype.itemsize)

    def records() -> Iterator[Values]:
        with path.open("rb") as file:
            file.seek(len(start))
            for _, count in _block_ranges(rows, dtype.itemsize):
                data = file.read(count * dtype.itemsize)
                if len(data) < count * dtype.itemsize:
                    raise PipelineError("it was cut short while it played")
                yield _fields_of(np.frombuffer(data, dtype))

    torn = f"the last record is torn, with {torn_bytes} of its {dtype.itemsize} bytes, and is left out"
    notes = [torn] if torn_bytes else []
    for cut, name in zip(filewriter.binary_names(start), dtype.names or (), strict=True):
        if cut.encode() not in start:
            notes.append(f"a signal's name cannot be decoded as UTF-8; it is played as {name!r}")
        elif cut != name:
            notes.append(
                f"a second signal's name begins {cut!r}, which is all that FileWriter keeps; "
                f"it is played as {name!r}"
            )
    return _contents_of(dtype, records, options, notes, is_marte=True)


def read_filewriter_csv(file: TextFile, options: ReadOptions) -> Contents | None:
    """None if it has no FileWriter header."""
    found = _find_header(file)
    if found is None:
        return None
    header_line, header, notes = found[0], filewriter.decode_csv_header(found[1]), list[str]()
    for column in header.columns:
        file.require_decoded(column.name, f"the header on line {header_line}")
    records = partial(_csv_records, file, header, header_line, notes)
    contents = _contents_of(filewriter.record_dtype(header.columns), records, options, notes, is_marte=True)
    return replace(contents, notes=list(dict.fromkeys(notes)))  # Each pass over the file gives the same ones.


def _find_header(file: TextFile) -> tuple[int, str] | None:
    """Its line's number and text. A spreadsheet may have quoted or moved its cells, or put a title above."""
    with file.open() as text:
        for number in range(1, HEADER_ROWS + 1):
            line = with_plain_brackets(text.readline(MAX_HEADER_CHARACTERS)).replace('"', "").lstrip()
            if filewriter.is_csv_header(f"#{line}") and ("#" in line or line.rstrip().endswith("]")):
                return number, "#" + re.sub(r"(^|[,;|\t])#", r"\1", line, count=1)
    return None


def _csv_records(file: TextFile, header: CsvHeader, header_line: int, notes: list[str]) -> Iterator[Values]:
    width = sum(column.elements for column in header.columns)
    with file.open() as text:
        for _ in range(header_line):
            text.readline(MAX_HEADER_CHARACTERS)
        next_line = header_line + 1
        while lines := text.readlines(BLOCK_BYTES):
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


def read_npy(path: Path, options: ReadOptions) -> Contents:
    """It has one signal, a channel in each row or column, or records."""
    array = _mapped(path)
    if array.size == 0 or array.itemsize == 0:
        raise PipelineError("it has no samples")
    if not 1 <= array.ndim <= (1 if array.dtype.names else 2):
        raise PipelineError(f"its shape is {array.shape}; save one or two dimensions, or one of records")
    if array.dtype.names:
        rows, row_bytes = len(array), array.itemsize

        def records() -> Iterator[Values]:
            for first, count in _block_ranges(rows, row_bytes):
                yield _fields_of(np.array(_mapped(path)[first : first + count]))

        return _contents_of(array.dtype, records, options, [], is_marte=False)
    if not options.rate_hz:
        raise PipelineError("an array has no times; give its samples a second with --rate")
    return _channels(path, array, options)


def _channels(path: Path, array: NDArray[Any], options: ReadOptions) -> Contents:
    if array.ndim == 2 and array.shape[0] == array.shape[1] > 1 and not options.channels:
        raise PipelineError(f"its shape is {array.shape}; give --channels rows or --channels columns")
    in_rows = options.channels == "rows" if options.channels else array.shape[0] < array.shape[-1]

    def by_channel() -> NDArray[Any]:
        mapped = _mapped(path)
        return mapped[np.newaxis] if mapped.ndim == 1 else mapped if in_rows else mapped.T

    channels, samples = by_channel().shape
    if channels > MAX_SIGNALS:
        raise PipelineError(f"it has {channels:,} channels, over the limit of {MAX_SIGNALS:,}")
    names = [f"ch{number}" for number in range(channels)]
    wanted = chosen(names, options)
    signals = [_signal_of(name, array.dtype) for name in names if name in wanted]
    row_bytes = channels * array.itemsize

    def batches() -> Iterator[tuple[None, Values]]:
        for first, count in _block_ranges(samples, row_bytes):
            block = np.array(by_channel()[:, first : first + count], order="C")
            yield None, dict(zip(names, block, strict=True))

    return Contents([stream_of(Table(signals, batches), options)])


_NPY_ERRORS = (ValueError, TypeError, ArithmeticError, SyntaxError, TokenError)
"""numpy evaluates a header as Python, and lets out whatever that raises."""


def _mapped(path: Path) -> NDArray[Any]:
    """Mapped anew for each block, so that the pages which have been played are let go. It never unpickles."""
    try:
        with np.errstate(over="raise"):
            return np.lib.format.open_memmap(path, mode="r")
    except _NPY_ERRORS as error:
        cause = "it is cut short" if _is_cut_short(path) else " ".join(str(error).split())
        raise PipelineError(f"it cannot be read as an array of numbers: {cause:.200}") from None


def _is_cut_short(path: Path) -> bool:
    """Whether a .npy file has a sound header, which declares more values than follow it."""
    with suppress(*_NPY_ERRORS), path.open("rb") as file:
        major, _ = np.lib.format.read_magic(file)
        read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
        return not dtype.hasobject and file.tell() + math.prod(shape) * dtype.itemsize > path.stat().st_size
    return False


def _contents_of(
    dtype: np.dtype[np.void],
    read: Callable[[], Iterator[Values]],
    options: ReadOptions,
    notes: list[str],
    *,
    is_marte: bool,
) -> Contents:
    names = dtype.names or ()
    first = next(read(), None)
    if first is None:
        raise PipelineError("it has no samples")
    wanted = list(filter(chosen(names, options).__contains__, names))
    sent_as = dict(zip(wanted, sendable_names(wanted, notes), strict=True))
    signals = [_signal_of(sent, dtype[name]) for name, sent in sent_as.items()]
    time, unit = None if options.rate_hz else _time_name(first, options, notes), "ns"
    if time:
        if _signal_of("time", dtype[time]).shape != ():
            raise PipelineError(f"its time, {time!r}, is an array; give --time or --rate")
        unit = options.time_unit or time_columns.unit_in_name(time)
        unit = unit or time_columns.unit_of_record(time, first[time].reshape(-1), notes, is_marte=is_marte)
    counts = "Counter" in names and dtype["Counter"].kind in "iu" and not dtype["Counter"].shape
    sent_as |= {"Counter": "Counter"} if counts else {}

    def batches() -> Iterator[tuple[NDArray[Any] | None, Values]]:
        for values in read():
            ticks = values[time].reshape(-1) if time else None
            yield ticks, {sent: values[name] for name, sent in sent_as.items()}

    table = Table(signals, batches, time_columns.ns_per(unit) or 1, "Counter" if counts else None)
    return Contents([stream_of(table, options, notes)], notes)


def _time_name(first: Values, options: ReadOptions, notes: list[str]) -> str:
    for name in sorted(first, key=lambda name: name != "Time"):
        if name == options.time or (options.time is None and time_columns.is_time_name(name)):
            return name
    lack = PipelineError(
        f"it has no signal {options.time or 'Time'!r}; give --rate, or --time with one of {listed(first)}"
    )
    if options.time:
        raise lack
    scalars = [name for name, values in first.items() if values.ndim == 1 and values.dtype.kind in "iuf"]
    spoken = list(filter(time_columns.speaks_of_time, scalars))
    return time_columns.only_rising(spoken, lambda name: time_columns.rises(first[name]), lack, notes)


def _signal_of(name: str, dtype: np.dtype[Any]) -> Signal:
    type_name = _WIDENED.get(dtype.base.name, dtype.base.name)
    if type_name not in TYPE_CODE_BY_NAME:
        raise PipelineError(f"{name!r} holds {dtype.base.name}, and UDPS has only integers and floats")
    return Signal(name, type_name, dtype.shape if dtype.shape != (1,) else ())


def _block_ranges(rows: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    """The first row of each block, and how many it has."""
    most = max(BLOCK_BYTES // row_bytes, 1)
    return ((first, min(most, rows - first)) for first in range(0, rows, most))


def _fields_of(records: NDArray[np.void]) -> Values:
    return {name: records[name] for name in records.dtype.names or ()}
