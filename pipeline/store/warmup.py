"""Load the store's kernels before they are first needed, compiling them if they are not cached."""

from __future__ import annotations

import numpy as np

from pipeline.native.jit import load
from pipeline.native.memory import fence_from_python
from pipeline.native.records import new, zeros
from pipeline.store.kernels import gaps, knots, reduce, search, series, trim
from pipeline.store.kernels.series import Commits, Series
from pipeline.store.kernels.track import Cell, Track

_WORDS, _BYTES = np.zeros(1, np.int64), np.zeros(1, np.uint8)


def load_kernels() -> None:
    """Those that readers use."""
    track, commits, every = new(Track), new(Commits), zeros(Series, 1)
    load(fence_from_python)
    load(series.take_snapshot, commits, every)
    load(series.was_lapped, commits, every)
    load(series.read_rows, every[0], 0, _BYTES)
    load(search.locate, track, 0, 0)
    load(search.oldest_raw, track)
    load(search.find_row_above, track, 0, 0, 0)
    load(search.read_times, track, 0, _WORDS)
    load(search.read_values, track, _WORDS, 0, 0, 0, _BYTES)
    load(gaps.read_gaps, track, new(gaps.GapQuery))
    load(reduce.reduce_to_columns, track, new(reduce.Reduction))
    load(reduce.list_extremes, zeros(Cell, 1).reshape(1, 1), 0, 0, _WORDS.reshape(1, 1), _WORDS)
    load(knots.move_to_wall, zeros(knots.Knot, 1), _WORDS)


def load_writing_kernels() -> None:
    every = zeros(Series, 1)
    load(fence_from_python)
    load(series.take_snapshot, new(Commits), every)
    load(series.commit, new(Commits), every)
    load(series.write_rows, every[0], _BYTES)
    load(trim.trim_track, new(Track), _WORDS, 0)
    load(trim.trim_to_allowance, every)
