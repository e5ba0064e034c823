"""UDPScope's long CSV: a row for each sample, and one signal after another.

Rows are made with numpy, thousands at a time. No locale has a say in them, and no float stands in for a time.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from pipeline.export.job import MAX_BLOCK_SAMPLES, ExportedSignal, Job, SignalGroup, block_samples, read_array
from pipeline.protocol.settings import Calibration
from pipeline.text import printable

BATCH_ROWS = 4096
"""No one call holds the GIL for more than a millisecond or so."""
MAX_REREAD_SIGNALS = 8
"""A group of more is spooled, since reading one of its signals costs much the same as reading all."""
SPOOLING_WORK = 0.1
"""How much of the progress shown for a sample is for spooling it."""
HEADER = b"signal,time_s,wallclock_s,value\n"
CALIBRATED_HEADER = b"signal,time_s,wallclock_s,value,calibration\n"

_FORMULA_STARTS = tuple("=+-@")
_THREE_DIGITS = np.array([f"{number:03}" for number in range(1000)], "S3")


def write(path: Path, job: Job) -> None:
    groups = {signal: group for group in job.groups for signal in group.signals}
    is_calibrated = any(map(job.applied, job.signals))
    with path.open("wb") as file, tempfile.TemporaryFile(dir=path.parent) as spool:
        wide = {
            group: _SpooledColumns(job, group, spool)
            for group in job.groups
            if len(group.signals) > MAX_REREAD_SIGNALS
        }
        file.write(CALIBRATED_HEADER if is_calibrated else HEADER)
        for signal in filter(groups.__contains__, job.signals):
            name, group = name_cell(signal.column.name), groups[signal]
            tail = _calibration_cell(job.applied(signal)) if is_calibrated else b""
            blocks = wide[group].samples_of(signal) if group in wide else _read(job, group, signal)
            for time_ns, values in blocks:
                for at in range(0, len(time_ns), BATCH_ROWS):
                    own = slice(at, at + BATCH_ROWS)
                    file.write(rows(name, time_ns[own], values[own], job.origin_ns, tail))


def _read(
    job: Job, group: SignalGroup, signal: ExportedSignal
) -> Iterator[tuple[NDArray[np.int64], NDArray[Any]]]:
    return ((each.time_ns, each.values[0]) for each in job.blocks(group, [signal], MAX_BLOCK_SAMPLES))


def _calibration_cell(applied: Calibration | None) -> bytes:
    return f",raw*{applied.scale}{applied.offset:+}".encode() if applied else b",raw"


class _SpooledBlock(NamedTuple):
    """In the spool it has its times, and then each signal's values."""

    offset_bytes: int
    samples: int
    dtypes: tuple[tuple[np.dtype[Any], int], ...]
    """For each signal, its type and the bytes that one sample of the times and the earlier signals takes."""


class _SpooledColumns:
    """Reads a wide group once, and then gives each of its signals whole, from a temporary file."""

    def __init__(self, job: Job, group: SignalGroup, spool: IO[bytes]) -> None:
        self._job, self._spool, self._blocks = job, spool, list[_SpooledBlock]()
        self._places = {signal: place for place, signal in enumerate(group.signals)}
        spool.seek(0, 2)
        for each in job.blocks(group, group.signals, block_samples(len(group.signals)), SPOOLING_WORK):
            before_bytes = np.cumsum([8, *(values.itemsize for values in each.values)]).tolist()
            dtypes = tuple(zip((values.dtype for values in each.values), before_bytes, strict=False))
            if self._blocks and dtypes == self._blocks[-1].dtypes:
                dtypes = self._blocks[-1].dtypes  # Shared, since there may be thousands of each.
            self._blocks.append(_SpooledBlock(spool.tell(), len(each.time_ns), dtypes))
            spool.writelines(np.ascontiguousarray(array).data for array in (each.time_ns, *each.values))

    def samples_of(self, signal: ExportedSignal) -> Iterator[tuple[NDArray[np.int64], NDArray[Any]]]:
        for offset_bytes, samples, dtypes in self._blocks:
            dtype, before_bytes = dtypes[self._places[signal]]
            self._job.count_done(samples * (1 - SPOOLING_WORK))
            time_ns = read_array(self._spool, offset_bytes, np.dtype(np.int64), samples)
            yield time_ns, read_array(self._spool, offset_bytes + before_bytes * samples, dtype, samples)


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
    """The rows of one or more samples. Their fields are laid side by side, and lose their padding NULs."""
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
        texts[np.isnan(values)] = b",NaN"
        texts[values == np.inf], texts[values == -np.inf] = b",Inf", b",-Inf"
    return texts
