"""Read several signal groups side by side, for the formats in which a row has them all.

Where a producer's time steps back, two runs have the same times. So each run gets a *rank*, and is merged
only with the other groups' runs of that rank.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.export.job import SignalGroup
from pipeline.protocol.results import STREAM_START, Run, StreamRange

Columns = list[NDArray[Any]]
"""Arrays of one length. The first holds the keys by which rows are matched."""


def run_ranks(groups: Sequence[SignalGroup]) -> list[list[int]]:
    """The rank of each run of each group.

    A source's signals agree on a run's rank, even if one of them lacks an earlier run. The newest runs of all
    sources have the last rank, 0.
    """
    by_source = defaultdict[str, list[tuple[StreamRange, int, Run]]](list)
    for number, group in enumerate(groups):
        info = group.signals[0].info
        source_id = group.source_id or (info.source_id if info else "")
        by_source[source_id] += [(run.stream or StreamRange(), number, run) for run in group.runs]
    ranks: list[list[int]] = [[] for _ in groups]
    for runs in by_source.values():
        by_rank, stops_ns, last = list[list[int]](), dict[int, int](), STREAM_START
        for stream, number, run in sorted(runs, key=lambda each: each[0].first):
            overlaps_rank = run.start_ns <= max(stops_ns.values(), default=run.start_ns)
            overlaps_own_group = number in stops_ns and run.start_ns <= stops_ns[number]
            if not by_rank or overlaps_own_group or (overlaps_rank and stream.first > last):
                by_rank.append([])
                stops_ns = {}
            by_rank[-1].append(number)
            stops_ns[number], last = run.stop_ns, max(last, stream.last)
        for rank, numbers in enumerate(by_rank, 1 - len(by_rank)):
            for number in numbers:
                ranks[number].append(rank)
    return ranks


def side_by_side(streams: Sequence[Iterator[tuple[int, Columns]]]) -> Iterator[tuple[int, list[Columns]]]:
    """Take rows from all the streams in step, so that each step ends at one key in all of them.

    A stream gives a rank and one or more rows at a time, and its keys may fall only when the rank rises. In a
    step, one that has nothing more of that rank is `[]`, and others may have no rows.
    """
    rests = [next(stream, None) for stream in streams]
    while any(rests):
        rank = min(rest[0] for rest in rests if rest)
        due = [rest[1] if rest and rest[0] == rank else [] for rest in rests]
        last_key = min(own[0][-1] for own in due if own)
        ends = [int(own[0].searchsorted(last_key, "right")) if own else 0 for own in due]
        yield rank, [[column[:end] for column in own] for own, end in zip(due, ends, strict=True)]
        for number, (own, end) in enumerate(zip(due, ends, strict=True)):
            if own and end < len(own[0]):
                rests[number] = rank, [column[end:] for column in own]
            elif own:
                rests[number] = next(streams[number], None)


def united(keys: Sequence[NDArray[np.int64]]) -> tuple[NDArray[np.int64], list[NDArray[np.int64]]]:
    """Rows for all the keys, and where each array's go. A key that one array repeats gets as many rows."""
    longest = max(keys, key=len)
    if all(not len(own) or np.array_equal(own, longest) for own in keys):
        every = np.arange(len(longest))
        return longest, [every[: len(own)] for own in keys]
    merged = np.sort(np.concatenate(keys), kind="stable")
    distinct = merged[np.diff(merged, prepend=merged[0] - 1) != 0]
    places = [distinct.searchsorted(own) for own in keys]
    repeats = [np.arange(len(own)) - own.searchsorted(own) for own in keys]
    counts = np.ones(len(distinct), np.int64)
    for own, repeat in zip(places, repeats, strict=True):
        np.maximum.at(counts, own, repeat + 1)
    firsts = np.cumsum(counts) - counts
    return distinct.repeat(counts), [
        firsts[own] + repeat for own, repeat in zip(places, repeats, strict=True)
    ]
