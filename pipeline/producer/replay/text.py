"""A text file's lines and cells. Libraries work out its encoding and its dialect."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import chardet
import clevercsv

from pipeline.errors import PipelineError

SAMPLE_BYTES = 2**16
SAMPLE_LINES = 200
DELIMITERS = ",;\t| "
# Numbers under a short header give too little to tell the world's other code pages apart.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_FULL_WIDTH_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")

Row = tuple[int, list[str]]
"""A line's number, and its cells."""


def encoding_of(path: Path) -> str | None:
    """None if it is not text."""
    with path.open("rb") as file:
        return chardet.detect(
            file.read(SAMPLE_BYTES), include_encodings=ENCODINGS, no_match_encoding="utf-8"
        )["encoding"]


def open_text(path: Path, newline: str | None = None) -> TextIO:
    return path.open(encoding=encoding_of(path), errors="replace", newline=newline)


def with_plain_brackets(heading: str) -> str:
    """A Chinese or Japanese keyboard types full-width ones."""
    return heading.translate(_FULL_WIDTH_BRACKETS)


def delimiter_of(path: Path) -> str:
    with open_text(path) as file:
        sample = "".join(file.readlines(SAMPLE_BYTES)[:SAMPLE_LINES])[: 2 * SAMPLE_BYTES]
    try:
        dialect = clevercsv.Detector().detect(sample, delimiters=DELIMITERS)
    except clevercsv.Error as error:
        raise PipelineError(f"it is not CSV, or is damaged ({error})") from None
    if dialect is None:
        raise PipelineError("its separator is in doubt; use commas, semicolons or tabs throughout")
    return dialect.delimiter or "\t"  # A file of one column has none.


def filled_rows(path: Path, delimiter: str) -> Iterator[Row]:
    with open_text(path, newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield reader.line_num, cells
        except csv.Error as error:
            raise PipelineError(f"line {reader.line_num} is not CSV ({error}); check its quotes") from None
