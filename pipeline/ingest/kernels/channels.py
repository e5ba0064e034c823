"""Rearrange a matrix within its update, so that each of its channels lies there as any other signal does."""

from __future__ import annotations

import numpy as np

from pipeline.ingest.kernels.update import Update
from pipeline.native.jit import inlined, inner
from pipeline.native.memory import array_at, copy_bytes
from pipeline.native.records import Bytes, Record


class Interleaving(Record):
    """The channels take turns, each with a run of bytes: a row of the matrix, or one element."""

    cycle_offset_bytes: int
    channels: int
    cycle_turns: int
    run_bytes: int


@inlined
def _deal(target: Bytes, source: Bytes, channels: int, turns: int, run_bytes: int) -> None:
    for channel in range(channels):
        at, from_at = channel * turns * run_bytes, channel * run_bytes
        for turn in range(turns):
            copy_bytes(
                target, at + turn * run_bytes, source, from_at + turn * channels * run_bytes, run_bytes
            )


@inner
def separate_channels(matrix: Interleaving, update: Update, scratch: Bytes) -> None:
    channels, turns, run_bytes = matrix.channels, update.cycles * matrix.cycle_turns, matrix.run_bytes
    if turns <= 1:
        return
    data = array_at(update.address, update.size_bytes, np.uint8)[update.cycles * matrix.cycle_offset_bytes :]
    copy_bytes(scratch, 0, data, 0, channels * turns * run_bytes)
    # A constant size compiles to a move.
    if run_bytes == 1:
        _deal(data, scratch, channels, turns, 1)
    elif run_bytes == 2:
        _deal(data, scratch, channels, turns, 2)
    elif run_bytes == 4:
        _deal(data, scratch, channels, turns, 4)
    elif run_bytes == 8:
        _deal(data, scratch, channels, turns, 8)
    else:
        _deal(data, scratch, channels, turns, run_bytes)
