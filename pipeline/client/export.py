"""Export raw samples as CSV, in UDPScope's long format.

Text is far slower to write than the rings are to read. So all samples first go to a binary spool, the
oldest of every signal first, and the rings are free to roll while the rows are written.
"""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from pipeline.bus.settings import Calibration
from pipeline.client import csv_rows
from pipeline.client.calibrate import calibrated
from pipeline.client.hub import Hub
from pipeline.client.paging import Pager
from pipeline.errors import PipelineError, UnknownSignalError
from pipeline.text import printable

BATCH_ROWS = 4096
"""No one call holds the GIL for more than a millisecond or so."""
SPOOLING_SHARE = 0.1
"""Of the progress shown."""


class ExportCancelledError(PipelineError):
    """The caller's `progress` said to stop."""


@dataclass(frozen=True)
class Exported:
    name: str
    """What the rows call it."""
    key: str
    calibration: Calibration | None


@dataclass(frozen=True)
class ExportResult:
    rows: int
    notes: tuple[str, ...]
    """A line for each thing that the file lacks."""


class _Piece(NamedTuple):
    """In the spool, its times and then its values."""

    offset_bytes: int
    samples: int
    dtype: np.dtype[Any]


@dataclass
class _Signal:
    column: Exported
    pager: Pager | None = None
    is_missing: bool = False
    pieces: list[_Piece] = field(default_factory=list)


def export_csv(
    hub: Hub,
    path: str | os.PathLike[str],
    columns: Sequence[Exported],
    start_ns: int,
    stop_ns: int,
    origin_ns: int,
    progress: Callable[[float], bool] | None = None,
) -> ExportResult:
    """Write each signal's raw samples in turn. `time_s` counts from `origin_ns`.

    `progress` gets the share done, and returns False to cancel. Only a success changes the file at `path`.
    """

    def report(share: float) -> None:
        if progress and not progress(share):
            raise ExportCancelledError("the export was cancelled")

    signals = [_Signal(column) for column in columns]
    try:
        target = _checked_target(path)
        with _replacing(target) as file, tempfile.TemporaryFile(dir=target.parent) as spool:
            for share in _fill(spool, hub, signals, int(start_ns), int(stop_ns)):
                report(share * SPOOLING_SHARE)
            total, written = sum(piece.samples for signal in signals for piece in signal.pieces), 0
            file.write(csv_rows.HEADER)
            for signal in signals:
                for rows in _write(file, spool, signal, int(origin_ns)):
                    written += rows
                    report(SPOOLING_SHARE + (1 - SPOOLING_SHARE) * (written / total))
            report(1.0)
    except OSError as error:
        raise PipelineError(f"cannot write {printable(os.fspath(path))}: {error.strerror or error}") from None
    return ExportResult(total, tuple(note for signal in signals for note in _notes(signal)))


def _fill(spool: IO[bytes], hub: Hub, signals: list[_Signal], start_ns: int, stop_ns: int) -> Iterator[float]:
    """Yields the share done."""
    reading: list[tuple[_Signal, Pager]] = []
    for signal in signals:
        try:
            signal.pager = Pager(hub, signal.column.key, start_ns, stop_ns)
            reading.append((signal, signal.pager))
        except UnknownSignalError:
            signal.is_missing = True
    while reading := [
        (signal, pager) for signal, pager in reading if not (signal.is_missing or pager.is_done)
    ]:
        yield 1 - sum(1 - pager.share_done for _, pager in reading) / len(signals)
        signal, pager = min(reading, key=lambda each: each[1].next_ns)
        try:
            trace = pager.read()
        except UnknownSignalError:
            signal.is_missing = True
            continue
        if len(trace):
            signal.pieces.append(_Piece(spool.tell(), len(trace), trace.values.dtype))
            for array in (trace.time_ns, trace.values):
                spool.write(np.ascontiguousarray(array).data)


def _write(file: IO[bytes], spool: IO[bytes], signal: _Signal, origin_ns: int) -> Iterator[int]:
    """Yields the number of rows in each batch."""
    name = csv_rows.name_cell(signal.column.name)
    for offset_bytes, count, dtype in signal.pieces:
        spool.seek(offset_bytes)
        time_ns = np.frombuffer(spool.read(8 * count), np.int64)
        values = np.frombuffer(spool.read(dtype.itemsize * count), dtype)
        for at in range(0, count, BATCH_ROWS):
            batch = calibrated(values[at : at + BATCH_ROWS], signal.column.calibration)
            file.write(csv_rows.rows(name, time_ns[at : at + BATCH_ROWS], batch, origin_ns))
            yield len(batch)


def _notes(signal: _Signal) -> Iterator[str]:
    name, pager = printable(signal.column.name), signal.pager
    if signal.is_missing or pager is None:
        yield f"{name} went missing during the export" if signal.pieces else f"{name} is missing"
    elif pager.has_expired:
        yield f"{name}: {'some' if signal.pieces else 'all'} of its raw samples have expired"
    elif not signal.pieces:
        yield f"{name} has no samples in this range"
    if pager and pager.gaps and signal.pieces:
        yield f"{name} has {pager.gaps:,} gap{'s' * (pager.gaps > 1)}"


def _checked_target(path: str | os.PathLike[str]) -> Path:
    """Through any link. A rename would replace a device or a read-only file without complaint."""
    if "\0" in os.fspath(path):
        raise OSError("a file's name cannot hold a NUL")
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError("it is not a plain file; choose another name")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError("it is read-only; choose another name")
    return target


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    partial = target.with_name(f".export-{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # There may be no file yet, or no modes on this file system.
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
