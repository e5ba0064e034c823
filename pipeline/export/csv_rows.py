"""Samples as rows of CSV. No locale has a say, and no float stands in for a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from pipeline.text import printable

HEADER = b"signal,time_s,wallclock_s,value\n"
CALIBRATED_HEADER = b"signal,time_s,wallclock_s,value,calibration\n"

_FORMULA_STARTS = tuple("=+-@")
_THREE_DIGITS = np.array([f"{number:03}" for number in range(1000)], "S3")


def name_cell(name: str) -> bytes:
    """Text that a spreadsheet neither splits nor evaluates, even where its separator is a semicolon."""
    text = "\n".join(map(printable, name.split("\n")))
    if text.lstrip().startswith(_FORMULA_STARTS):
        text = f"'{text}"
    if text != text.strip() or any(character in text for character in ',;"\n'):
        text = '"{}"'.format(text.replace('"', '""'))
    return text.encode()


def rows(
    name: bytes, time_ns: NDArray[np.int64], values: NDArray[Any], origin_ns: int, tail: bytes = b""
) -> bytes:
    """Of one sample or more. The fields are laid side by side, and then lose the NULs that pad them."""
    fields = [*_seconds(time_ns - origin_ns), *_seconds(time_ns), numbers(values)]
    table = np.empty(len(values), [("", field.dtype) for field in fields] + [("end", "S1")])
    for column, field in zip(table.dtype.names or (), [*fields, b"\n"], strict=True):
        table[column] = field
    lines = table.tobytes().translate(None, b"\0")[:-1]
    return b"".join((name, lines.replace(b"\n", tail + b"\n" + name), tail, b"\n"))


def _seconds(time_ns: NDArray[np.int64]) -> list[NDArray[np.bytes_]]:
    """A comma, and the time with nine decimals, in parts."""
    whole, rest_ns = np.divmod(np.abs(time_ns), 10**9)
    signed = np.where(time_ns < 0, ~whole, whole)  # The complement tells -0 from 0.
    firsts = np.flatnonzero(np.diff(signed, prepend=signed[0] - 1))
    heads = np.array([f",-{~each}." if each < 0 else f",{each}." for each in signed[firsts].tolist()], "S")
    rest = rest_ns.astype(np.uint32)
    decimals = (_THREE_DIGITS.take(part) for part in (rest // 10**6, rest // 1000 % 1000, rest % 1000))
    return [np.repeat(heads, np.diff(firsts, append=len(signed))), *decimals]


def numbers(values: NDArray[Any]) -> NDArray[np.bytes_]:
    """A comma, and the fewest digits that give each value back in its own type."""
    listed = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    texts = np.array((b"," + listed[1:-1].replace(b",", b" ,")).split(b" "), "S25")
    if not np.isfinite(values).all():
        texts[np.isnan(values)], texts[values == np.inf], texts[values == -np.inf] = (
            b",NaN",
            b",Inf",
            b",-Inf",
        )
    return texts
