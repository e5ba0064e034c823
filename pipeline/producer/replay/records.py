"""Files of typed records, which FileWriter and numpy both write."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay import timing
from pipeline.producer.replay.choice import chosen
from pipeline.producer.replay.timing import Table, Values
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
    dtype: np.dtype[np.void], read: Callable[[], Iterator[Values]], reading: Reading, default_unit: str
) -> Track:
    names = dtype.names or ()
    wanted, time = chosen(names, reading), timing.time_name(names, reading)
    if time and signal_of(time, dtype[time]).shape != ():
        raise PipelineError(f"its time, {time!r}, is an array; give --time or --rate")

    def batches() -> Iterator[tuple[NDArray[Any] | None, Values]]:
        for values in read():
            yield values[time].reshape(-1) if time else None, values

    unit = reading.time_unit or (time and timing.unit_in_name(time)) or default_unit
    counts = "Counter" in names and dtype["Counter"].kind in "iu"
    signals = [signal_of(name, dtype[name]) for name in names if name in wanted]
    table = Table(signals, batches, timing.ns_per(unit) or 1, "Counter" if counts else None)
    return timing.track_of(table, reading)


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
