"""Files of typed records, which FileWriter and numpy both write."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay import time_columns
from pipeline.producer.replay.choice import chosen, listed, sendable_names
from pipeline.producer.replay.timing import Table, Values, track_of
from pipeline.producer.replay.track import CHUNK_BYTES, Reading, Track
from pipeline.producer.signals import TYPE_CODE_BY_NAME, Signal

_WIDENED = {"bool": "uint8", "float16": "float32"}
"""Types that UDPS lacks, and the smallest that hold their every value."""


def signal_of(name: str, dtype: np.dtype[Any]) -> Signal:
    type_name = _WIDENED.get(dtype.base.name, dtype.base.name)
    if type_name not in TYPE_CODE_BY_NAME:
        raise PipelineError(f"{name!r} holds {dtype.base.name}, and UDPS has only integers and floats")
    return Signal(name, type_name, dtype.shape if dtype.shape != (1,) else ())


def spans(rows: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    """The first row of each chunk, and how many it has."""
    most = max(CHUNK_BYTES // row_bytes, 1)
    return ((first, min(most, rows - first)) for first in range(0, rows, most))


def track_of_records(
    dtype: np.dtype[np.void],
    read: Callable[[], Iterator[Values]],
    reading: Reading,
    notes: list[str],
    *,
    is_marte: bool,
) -> Track:
    names = dtype.names or ()
    first = next(read(), None)
    if first is None:
        raise PipelineError("it has no samples")
    wanted = list(filter(chosen(names, reading).__contains__, names))
    sent_as = dict(zip(wanted, sendable_names(wanted, notes), strict=True))
    signals = [signal_of(sent, dtype[name]) for name, sent in sent_as.items()]
    time, unit = None if reading.rate_hz else _time_name(first, reading, notes), "ns"
    if time:
        if signal_of("time", dtype[time]).shape != ():
            raise PipelineError(f"its time, {time!r}, is an array; give --time or --rate")
        unit = reading.time_unit or time_columns.unit_in_name(time)
        unit = unit or time_columns.unit_of_record(time, first[time].reshape(-1), notes, is_marte=is_marte)
    counts = "Counter" in names and dtype["Counter"].kind in "iu" and not dtype["Counter"].shape
    sent_as |= {"Counter": "Counter"} if counts else {}

    def batches() -> Iterator[tuple[NDArray[Any] | None, Values]]:
        for values in read():
            ticks = values[time].reshape(-1) if time else None
            yield ticks, {sent: values[name] for name, sent in sent_as.items()}

    table = Table(signals, batches, time_columns.ns_per(unit) or 1, "Counter" if counts else None)
    return track_of(table, reading, notes)


def _time_name(first: Values, reading: Reading, notes: list[str]) -> str:
    for name in sorted(first, key=lambda name: name != "Time"):
        if name == reading.time or (reading.time is None and time_columns.is_time_name(name)):
            return name
    lack = PipelineError(
        f"it has no signal {reading.time or 'Time'!r}; give --rate, or --time with one of {listed(first)}"
    )
    if reading.time:
        raise lack
    scalars = [name for name, values in first.items() if values.ndim == 1 and values.dtype.kind in "iuf"]
    spoken = list(filter(time_columns.speaks_of_time, scalars))
    return time_columns.only_rising(spoken, lambda name: time_columns.rises(first[name]), lack, notes)


def fields_of(records: NDArray[np.void]) -> Values:
    return {name: records[name] for name in records.dtype.names or ()}


def in_step(columns: Sequence[Iterator[NDArray[Any]]]) -> Iterator[list[NDArray[Any]]]:
    """Cut columns of one length, which come in pieces of any, at the same rows."""
    rests: list[NDArray[Any]] = [np.empty(0)] * len(columns)
    while True:
        rests = [
            rest if len(rest) else next(column, rest) for rest, column in zip(rests, columns, strict=True)
        ]
        if not (rows := min(map(len, rests))):
            return
        yield [rest[:rows] for rest in rests]
        rests = [rest[rows:] for rest in rests]
