"""Read many short signals that share their times. Finding the samples costs far more than copying them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.protocol.results import Trace, joined_values
from pipeline.store.query.signal_reader import SignalReader
from pipeline.store.query.view import GoneError, HoleError, Place, View


def traces_like(
    example: Trace, history: SignalReader, names: Sequence[str], start_ns: int, stop_ns: int
) -> list[Trace] | None:
    """`example` is every sample that `history` has in the range, and `names` are in all the same groups.

    None if the samples have changed since, so that each signal has to be asked by itself.
    """
    pieces: list[list[NDArray[Any]]] = []
    done = 0
    try:
        for span, place in history.raw_places(start_ns, min(stop_ns, int(example.time_ns[-1]))):
            if (found := _columns(span.view, place, names)) is None:
                return None
            times_ns = span.clock.move_to_wall(found[0])
            if not np.array_equal(times_ns, example.time_ns[done : done + len(times_ns)]):
                return None
            pieces.append(found[1])
            done += len(times_ns)
    except (GoneError, HoleError, KeyError):  # A KeyError is a CONFIG that has just dropped a signal.
        return None
    if done != len(example):
        return None
    return [
        replace(example, time_ns=example.time_ns.copy(), values=joined_values(own))
        for own in zip(*pieces, strict=True)
    ]


def _columns(
    view: View, place: Place, names: Sequence[str]
) -> tuple[NDArray[Any], list[NDArray[Any]]] | None:
    """The times, and each signal's values."""
    columns, by_type = [view.column_of(name) for name in names], defaultdict[str, list[int]](list)
    for column in dict.fromkeys(columns):
        by_type[view.plan.signals[column].stored_type].append(column)
    wanted, rows = max(place.first, place.raw_first), dict[int, NDArray[Any]]()
    for own in by_type.values():
        first, stream_ns, stored = view.samples(own, wanted, place.end)
        if first > wanted:
            return None
        rows.update(zip(own, stored, strict=True))
    return stream_ns, [view.plan.signals[column].physical(rows[column].copy()) for column in columns]
