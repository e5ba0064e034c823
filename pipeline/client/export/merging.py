"""Read lanes side by side: a stretch of each at a time, all ending at one key. Pure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import Int64s

Columns = list[NDArray[Any]]
"""Of one length. The first holds the keys, which never fall."""


def side_by_side(streams: Sequence[Iterator[Columns]]) -> Iterator[list[Columns]]:
    """Each stream gives one row or more at a time. One that has ended is `[]`; others may have no rows."""
    rests: list[Columns] = [next(stream, []) for stream in streams]
    while any(rests):
        last_key = min(rest[0][-1] for rest in rests if rest)
        ends = [int(rest[0].searchsorted(last_key, "right")) if rest else 0 for rest in rests]
        yield [[column[:end] for column in rest] for rest, end in zip(rests, ends, strict=True)]
        rests = [
            [column[end:] for column in rest] if rest and end < len(rest[0]) else next(stream, [])
            for rest, end, stream in zip(rests, ends, streams, strict=True)
        ]


def united(keys: Sequence[Int64s]) -> tuple[Int64s, list[Int64s]]:
    """Rows for them all, and where each one's go. A key that one of them repeats has as many rows."""
    longest = max(keys, key=len)
    if all(not len(own) or np.array_equal(own, longest) for own in keys):
        every = np.arange(len(longest))
        return longest, [every[: len(own)] for own in keys]
    merged = np.sort(np.concatenate(keys), kind="stable")
    distinct = merged[np.diff(merged, prepend=merged[0] - 1) != 0]
    places = [distinct.searchsorted(own) for own in keys]
    turns = [np.arange(len(own)) - own.searchsorted(own) for own in keys]
    counts = np.ones(len(distinct), np.int64)
    for own, turn in zip(places, turns, strict=True):
        np.maximum.at(counts, own, turn + 1)
    firsts = np.cumsum(counts) - counts
    return distinct.repeat(counts), [firsts[own] + turn for own, turn in zip(places, turns, strict=True)]
