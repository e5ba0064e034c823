"""Read groups side by side: a stretch of each at a time, all ending at one key. Pure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.export.job import SignalGroup
from pipeline.native.records import Int64s
from pipeline.protocol.results import STREAM_START, Run, StreamRange

Columns = list[NDArray[Any]]
"""Of one length. The first holds the keys."""


def turns_of(groups: Sequence[SignalGroup]) -> list[list[int]]:
    """For each run of each group, its turn. Runs are merged only with those of the same turn.

    A source's signals have one run in one turn, even if one of them lacks an earlier run. The newest runs of
    all sources have the last turn, 0.
    """
    by_source = defaultdict[str, list[tuple[StreamRange, int, Run]]](list)
    for number, group in enumerate(groups):
        info = group.series[0].info
        source_id = group.source_id or (info.source_id if info else "")
        by_source[source_id] += [(run.stream or StreamRange(), number, run) for run in group.runs]
    turns: list[list[int]] = [[] for _ in groups]
    for runs in by_source.values():
        by_turn, stops_ns, last = list[list[int]](), dict[int, int](), STREAM_START
        for stream, number, run in sorted(runs, key=lambda each: each[0].first):
            is_after_all = stream.first > last and run.start_ns <= max(
                stops_ns.values(), default=run.start_ns
            )
            if is_after_all or not by_turn or run.start_ns <= stops_ns.get(number, run.start_ns - 1):
                by_turn.append([])
                stops_ns = {}
            by_turn[-1].append(number)
            stops_ns[number], last = run.stop_ns, max(last, stream.last)
        for turn, numbers in enumerate(by_turn, 1 - len(by_turn)):
            for number in numbers:
                turns[number].append(turn)
    return turns


def side_by_side(streams: Sequence[Iterator[tuple[int, Columns]]]) -> Iterator[tuple[int, list[Columns]]]:
    """Each stream gives a turn, and one row or more. The keys may fall only when the turn rises.

    One that has nothing more in a turn is `[]`; others may have no rows.
    """
    rests = [next(stream, None) for stream in streams]
    while any(rests):
        turn = min(rest[0] for rest in rests if rest)
        due = [rest[1] if rest and rest[0] == turn else [] for rest in rests]
        last_key = min(own[0][-1] for own in due if own)
        ends = [int(own[0].searchsorted(last_key, "right")) if own else 0 for own in due]
        yield turn, [[column[:end] for column in own] for own, end in zip(due, ends, strict=True)]
        for number, (own, end) in enumerate(zip(due, ends, strict=True)):
            if own and end < len(own[0]):
                rests[number] = turn, [column[end:] for column in own]
            elif own:
                rests[number] = next(streams[number], None)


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
