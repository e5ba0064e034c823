"""Cover a run of samples with the coarsest rows of summaries that are short enough."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pipeline.archive import rows as r
from pipeline.archive import summaries
from pipeline.archive.level import Level
from pipeline.archive.summaries import Summaries


@dataclass
class Choice:
    levels: Sequence[Level]
    """The finest first."""
    columns: Sequence[int]
    width_ns: int
    from_samples: Callable[[int, int], Iterator[Summaries]]
    """For raw samples that no row stands for."""
    coarse_ns: int = 0
    """The answer: the longest row that had to be used although it did not fit."""


def cover(choice: Choice, raw_first: int, first: int, end: int) -> Summaries:
    """In order. Where raw samples have expired, the last row may reach beyond `end`."""
    pieces, open_ranges = list[Summaries](), [(first, end)] * (first < end)
    for number in reversed(range(len(choice.levels))):
        finer_first = min([raw_first, *(level.first_index for level in choice.levels[:number])])
        left: list[tuple[int, int]] = []
        for low, high in open_ranges:
            taken = _taken(choice, choice.levels[number], finer_first, low, high)
            lows = np.append(low, r.ends(taken.heads))
            highs = np.append(taken.heads[r.FIRST_INDEX], high)
            holes = np.flatnonzero(lows < highs)
            left += zip(lows[holes].tolist(), highs[holes].tolist(), strict=True)
            edges = pairwise([0, *holes.tolist(), taken.row_count])
            pieces += [taken.take(slice(*each)) for each in edges]
        open_ranges = left
    for low, high in open_ranges:
        if max(low, raw_first) < high:
            pieces += choice.from_samples(max(low, raw_first), high)
    pieces = sorted(
        (each for each in pieces if each.row_count), key=lambda each: each.heads[r.FIRST_INDEX, 0]
    )
    return summaries.joined(pieces or [summaries.no_summaries(len(choice.columns))])


def _taken(choice: Choice, level: Level, finer_first: int, first: int, end: int) -> Summaries:
    rows = level.summaries(choice.columns, first, end)
    heads = rows.heads
    spans_ns = heads[r.LAST_NS] - heads[r.FIRST_NS]
    fits = (spans_ns <= choice.width_ns // 2) & (r.ends(heads) <= end)
    is_all_there_is = heads[r.FIRST_INDEX] < finer_first
    choice.coarse_ns = max(choice.coarse_ns, int(spans_ns[is_all_there_is & ~fits].max(initial=0)))
    is_taken = is_all_there_is | (fits & ~_is_between(~fits))
    return rows if is_taken.all() else rows.take(is_taken)


def _is_between(is_misfit: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A row or two among misfits go to the finer level with them, which is one range and not many."""
    padded = np.concatenate(([False, False], is_misfit, [False, False]))
    return np.asarray((padded[:-4] | padded[1:-3]) & (padded[3:-1] | padded[4:]))
