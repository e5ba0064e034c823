"""A whole DATA payload, and the check of its length against the CONFIG."""

from __future__ import annotations

import numpy as np

from pipeline.native.jit import inner
from pipeline.native.memory import load
from pipeline.native.records import Bytes, Record

HRT_BYTES = 8
ACCUMULATE_HEAD_BYTES = 12
MISFIT = -1


class Lengths(Record):
    """The lengths that the CONFIG allows."""

    head_bytes: int
    """0 while there is no CONFIG."""
    cycle_bytes: int
    wide_cycle_bytes: int
    """If type code 9 means float64. Equal to `cycle_bytes` once an update has settled that."""
    max_bytes: int


class Update(Record):
    is_present: int
    address: int
    """Of the values, which follow the head."""
    size_bytes: int
    cycles: int
    hrt: int
    arrival_ns: int
    lost: int
    """How many updates are missing just before it."""
    restarted: int
    """Whether its counter began again."""


@inner
def cycles_in(lengths: Lengths, head: Bytes, size_bytes: int) -> int:
    """Of a payload of `size_bytes` that begins with `head`, or MISFIT."""
    if not 0 < lengths.head_bytes <= size_bytes <= lengths.max_bytes:
        return MISFIT
    cycles = int(load(head, HRT_BYTES, np.uint32)) if lengths.head_bytes == ACCUMULATE_HEAD_BYTES else 1
    value_bytes = size_bytes - lengths.head_bytes
    fits = value_bytes == cycles * lengths.cycle_bytes or value_bytes == cycles * lengths.wide_cycle_bytes
    return cycles if fits else MISFIT
