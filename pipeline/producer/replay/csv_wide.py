"""An ordinary CSV file, with a column for each signal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError
from pipeline.producer.replay.cells import Kind, Notation, times_ns, values_of
from pipeline.producer.replay.choice import chosen
from pipeline.producer.replay.sheet import Sheet, unit_ns_of
from pipeline.producer.replay.spool import Spool
from pipeline.producer.replay.timing import Table, Values, track_of
from pipeline.producer.replay.track import Contents, Reading
from pipeline.producer.signals import Signal


def read_wide(sheet: Sheet, reading: Reading) -> Contents:
    headings, time = sheet.headings, sheet.time_column
    wanted = chosen([heading.name for heading in headings], reading)
    kinds = {n: Kind() for n, heading in enumerate(headings) if heading.name in wanted}
    unit_ns = 1 if time is None else unit_ns_of(headings[time], reading)
    notation, spool, pieces = Notation(reading.decimal, sheet.delimiter), Spool(), []
    for columns in sheet.batches():
        stamps = [] if time is None else [times_ns(columns[time], notation, unit_ns)]
        pieces.append(spool.put([kind.learn(columns[n], notation) for n, kind in kinds.items()] + stamps))
    notation.require_settled()
    if not pieces:
        raise PipelineError(f"it has no rows under the header on line {sheet.header_line}")
    signals = {
        place: Signal(headings[n].name, kind.type_name, unit=headings[n].unit)
        for place, (n, kind) in enumerate(kinds.items())
        if kind.has_numbers
    }
    if not signals:
        raise PipelineError("it has no column of numbers")

    def batches() -> Iterator[tuple[NDArray[Any] | None, Values]]:
        for columns in map(spool.get, pieces):
            values = {s.name: values_of(columns[place], str(s.dtype)) for place, s in signals.items()}
            yield None if time is None else np.asarray(columns[-1]), values

    noted = {headings[n].name: kind for n, kind in kinds.items() if n != time and headings[n].text}
    return Contents(
        [track_of(Table(list(signals.values()), batches, may_wrap=False), reading)], notes_on(noted)
    )


def notes_on(kinds: Mapping[str, Kind]) -> list[str]:
    notes = [f"{name!r} has no numbers, and is left out" for name, k in kinds.items() if not k.has_numbers]
    return notes + [
        f"{name!r} does not fit one integer type, so its values beyond 2**53 are rounded to float64"
        for name, kind in kinds.items()
        if kind.rounds_integers
    ]
