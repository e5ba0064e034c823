"""The headers of MARTe2's FileWriter files, binary and CSV, which its FileReader reads too."""

from __future__ import annotations

import codecs
import re
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.errors import PipelineError

COUNT = struct.Struct("<I")
"""How many signals follow."""
ENTRY = struct.Struct("<H32sI")
"""type code, name, elements"""
MAX_NAME_BYTES = 32
MAX_SIGNALS = 65_536
"""A binary file has no magic number, so a wild count is the first sign of another kind of file."""
MAX_RECORD_BYTES = 2**31 - 1
"""numpy's limit."""

_KINDS = "iuf"
_DTYPES = [np.dtype(f"<{code}") for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")]
_CODE_BY_TYPE_NAME = {dtype.name: dtype.itemsize * 8 * 64 + _KINDS.index(dtype.kind) * 4 for dtype in _DTYPES}
_DTYPE_BY_CODE = {_CODE_BY_TYPE_NAME[dtype.name]: dtype for dtype in _DTYPES}
_DTYPE_BY_TYPE_NAME = {dtype.name: dtype for dtype in _DTYPES}
# A char8 is an array of characters to MARTe2, and a bool has a kind of its own. Each takes a byte.
_DTYPE_BY_CODE |= {8 * 64 + 6 * 4: np.dtype("u1"), 8 * 64 + 10 * 4: np.dtype("u1")}
_FLAG_BITS = 0b11
_CSV_DECLARATION = re.compile(r" ?\((\w{1,32})\)\[([0-9]{1,10})\]")
# FileWriter takes any text as its separator. Where a name starts, only these can be told from it.
_CSV_SEPARATOR = re.compile(r"[,;|\s]+|\W")


class FileWriterError(PipelineError):
    """A header that cannot be read, or columns that cannot be written as one."""


@dataclass(frozen=True)
class Column:
    """One signal of a file."""

    name: str
    dtype: np.dtype[Any]
    elements: int = 1


@dataclass(frozen=True)
class CsvHeader:
    """What the first line of a CSV file says."""

    columns: tuple[Column, ...]
    separator: str


def record_dtype(columns: Sequence[Column]) -> np.dtype[np.void]:
    """One packed, little-endian record. A signal of one element is a scalar field."""
    return np.dtype(
        [(c.name, c.dtype.newbyteorder("<"), (c.elements,) if c.elements > 1 else ()) for c in columns]
    )


def is_binary_header(start: bytes) -> bool:
    """By its first four bytes. Text in UTF-32 aside, no other kind of file counts so few signals."""
    return len(start) >= COUNT.size and 0 < COUNT.unpack_from(start)[0] <= MAX_SIGNALS


def binary_header_bytes(start: bytes) -> int:
    """The length of the header that begins with these bytes, of which the first four count."""
    if len(start) < COUNT.size:
        raise FileWriterError(f"it has {len(start)} bytes, too few for a FileWriter header")
    count: int = COUNT.unpack_from(start)[0]
    if not 0 < count <= MAX_SIGNALS:
        raise FileWriterError(f"its header counts {count} signals, where 1 to {MAX_SIGNALS} are possible")
    return COUNT.size + count * ENTRY.size


def decode_binary_header(start: bytes) -> tuple[Column, ...]:
    """The columns of a file that begins with these bytes. A bool or a char8 is a uint8.

    FileWriter cuts names to 32 bytes. Those that are then alike are told apart, as `distinct_names` does it.
    """
    end = binary_header_bytes(start)
    if len(start) < end:
        raise FileWriterError(f"its header needs {end} bytes, but ends after {len(start)}")
    columns, entries, names = [], list(ENTRY.iter_unpack(start[COUNT.size : end])), binary_names(start)
    for (code, field, elements), written, distinct in zip(entries, names, distinct_names(names), strict=True):
        name = written if b"\0" in field else distinct
        dtype = _DTYPE_BY_CODE.get(code & ~_FLAG_BITS)
        if dtype is None:
            raise FileWriterError(f"signal {name!r} has type code {code}, which is no integer or float")
        columns.append(Column(name, dtype, elements))
    return _checked(columns)


def binary_names(start: bytes) -> list[str]:
    """As they stand in a whole header, less any part of a character at which one was cut."""
    entries = ENTRY.iter_unpack(start[COUNT.size : binary_header_bytes(start)])
    decode = codecs.getincrementaldecoder("utf-8")
    return [decode("replace").decode(field.partition(b"\0")[0]) for _, field, _ in entries]


def distinct_names(names: Sequence[str], max_bytes: int | None = None) -> list[str]:
    """The second of a name gets `_2`, and so on, in place of its end if it would grow too long."""
    taken, uses, distinct = set(names), Counter[str](), []
    for name in names:
        made = name
        while uses[name] and made in taken:
            uses[name] += 1
            suffix = f"_{uses[name]}"
            room_bytes = max_bytes and max_bytes - len(suffix)
            made = name.encode()[:room_bytes].decode(errors="ignore") + suffix
        uses[name] = uses[name] or 1
        taken.add(made)
        distinct.append(made)
    return distinct


def encode_binary_header(columns: Sequence[Column]) -> bytes:
    parts = [COUNT.pack(len(columns))]
    for column in _checked(columns):
        name = column.name.encode()
        if len(name) > MAX_NAME_BYTES or b"\0" in name:
            raise FileWriterError(
                f"{column.name!r} cannot name a signal of a FileWriter file; "
                f"use up to {MAX_NAME_BYTES} bytes, without NUL"
            )
        parts.append(ENTRY.pack(_CODE_BY_TYPE_NAME[column.dtype.name], name, column.elements))
    return b"".join(parts)


def is_csv_header(line: str) -> bool:
    return line.startswith("#") and _CSV_DECLARATION.search(line) is not None


def decode_csv_header(line: str) -> CsvHeader:
    """The first line of a CSV file. One of a single signal names no separator, and gets `,`."""
    if not is_csv_header(line):
        raise FileWriterError("its first line is not of the form `#Name (type)[elements],...`")
    *parts, rest = _CSV_DECLARATION.split(line[1:].rstrip("\r\n"))
    found = _CSV_SEPARATOR.match(parts[3]) if len(parts) > 3 else None
    separator = found[0] if found else ","
    if rest.strip().strip(separator if found else ",;"):
        raise FileWriterError(f"its header ends in {rest!r:.60}, which lacks `(type)[elements]`")
    columns: list[Column] = []
    for name, type_name, elements in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if columns and not name.startswith(separator):
            raise FileWriterError(f"its header has no {separator!r} before {name!r:.60}")
        name = name.removeprefix(separator) if columns else name
        if type_name.lower() not in _DTYPE_BY_TYPE_NAME:
            raise FileWriterError(f"signal {name!r} has type {type_name}, which is no integer or float")
        columns.append(Column(name, _DTYPE_BY_TYPE_NAME[type_name.lower()], int(elements)))
    return CsvHeader(_checked(columns), separator)


def encode_csv_header(columns: Sequence[Column], separator: str = ",") -> str:
    """The first line of a CSV file, without its line end."""
    for column in _checked(columns):
        name = column.name
        unreadable = _CSV_DECLARATION.search(name) or not name.isprintable()
        if unreadable or separator in name or re.match(r"[,;|\s]", name):
            raise FileWriterError(
                f"{name!r} cannot name a signal of a FileWriter CSV file; use printable text that starts "
                f"with a letter and has neither {separator!r} nor `(type)[elements]` in it"
            )
    return "#" + separator.join(f"{c.name} ({c.dtype.name})[{c.elements}]" for c in columns)


def _checked(columns: Sequence[Column]) -> tuple[Column, ...]:
    if not 0 < len(columns) <= MAX_SIGNALS:
        raise FileWriterError(f"there are {len(columns)} signals, where 1 to {MAX_SIGNALS} are possible")
    for column in columns:
        if not column.name:
            raise FileWriterError("a signal has no name")
        if column.dtype.name not in _CODE_BY_TYPE_NAME:
            raise FileWriterError(f"signal {column.name!r} is {column.dtype.name}, which FileWriter lacks")
        if column.elements < 1:
            raise FileWriterError(f"signal {column.name!r} has no elements")
    name, uses = Counter(column.name for column in columns).most_common(1)[0]
    if uses > 1:
        raise FileWriterError(f"{uses} signals are named {name!r}")
    record_bytes = sum(column.dtype.itemsize * column.elements for column in columns)
    if record_bytes > MAX_RECORD_BYTES:
        raise FileWriterError(f"a record has {record_bytes} bytes, over the limit of {MAX_RECORD_BYTES}")
    return tuple(columns)
