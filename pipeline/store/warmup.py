"""Load the store's kernels before they are first needed, compiling them if they are not cached."""

from __future__ import annotations

import numpy as np

from pipeline.native.jit import load
from pipeline.native.memory import fence_from_python
from pipeline.native.records import new, zeros
from pipeline.store.kernels import breakpoints, gaps, reduce, rings, search, trim
from pipeline.store.kernels.rings import Commits, Ring
from pipeline.store.kernels.signal_group import Cell, SignalGroup

_WORDS, _BYTES = np.zeros(1, np.int64), np.zeros(1, np.uint8)


def load_kernels() -> None:
    """Those that readers use."""
    group, commits, every = new(SignalGroup), new(Commits), zeros(Ring, 1)
    load(fence_from_python)
    load(rings.take_snapshot, commits, every)
    load(rings.was_lapped, commits, every)
    load(rings.read_rows, every[0], 0, _BYTES)
    load(search.locate, group, 0, 0)
    load(search.oldest_raw, group)
    load(search.find_row_above, group, 0, 0, 0)
    load(search.read_times, group, 0, _WORDS)
    load(search.read_values, group, _WORDS, 0, 0, 0, _BYTES)
    load(gaps.read_gaps, group, new(gaps.GapQuery))
    load(reduce.reduce_to_columns, group, new(reduce.Reduction))
    load(reduce.list_extremes, zeros(Cell, 1).reshape(1, 1), 0, 0, _WORDS.reshape(1, 1), _WORDS)
    load(breakpoints.move_to_wall, zeros(breakpoints.ClockBreakpoint, 1), _WORDS)


def load_writing_kernels() -> None:
    every = zeros(Ring, 1)
    load(fence_from_python)
    load(rings.take_snapshot, new(Commits), every)
    load(rings.commit, new(Commits), every)
    load(rings.write_rows, every[0], _BYTES)
    load(trim.trim_group, new(SignalGroup), _WORDS, 0)
    load(trim.trim_to_allowance, every)
