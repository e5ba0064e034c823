"""Rings that hold one evenly spaced signal, filled through the store's own writer."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.records import new
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.store.catalog import GroupPlan, StoredSignal
from pipeline.store.kernels.append import Samples, write_samples
from pipeline.store.kernels.breakpoints import EPOCH
from pipeline.store.reader import StoreReader
from pipeline.store.retention import Retention
from pipeline.store.writer import StoreWriter

NAME = "Probe"
STEP_NS = 1000
UPDATE_SAMPLES = 100_000
FIRST_NS = 1_800_000_000 * 10**9
BUDGET_BYTES = 2**30

Append = Callable[[NDArray[Any]], None]


@contextmanager
def fillable_rings(dtype: np.dtype[Any], kept_samples: int) -> Iterator[tuple[StoreReader, Append]]:
    segment = f"streamhub-bench-{os.getpid()}"
    writer = StoreWriter(segment, BUDGET_BYTES, Retention(BUDGET_BYTES, array_samples=kept_samples))
    written = 0

    def append(values: NDArray[Any]) -> None:
        nonlocal written
        for first in range(0, len(values), UPDATE_SAMPLES):
            part, first_ns = values[first : first + UPDATE_SAMPLES], FIRST_NS + written * STEP_NS
            data = {"data_address": part.ctypes.data, "data_bytes": part.nbytes, "cycles": 1}
            write_samples(
                rings.writers[0], new(Samples, count=len(part), first_ns=first_ns, step_ns=STEP_NS, **data)
            )
            rings.commit()
            writer.maintain(written * STEP_NS / 1e9)
            writer.supply.collect(wait=True)
            written += len(part)

    try:
        signal = StoredSignal(NAME, dtype.str[1:], 0)
        rings = writer.open_generation((GroupPlan(0, UPDATE_SAMPLES, False, (signal,)),), b"")
        rings.add_breakpoint(0, FIRST_NS, FIRST_NS, 0.0, EPOCH, 0)
        yield StoreReader(segment), append
    finally:
        writer.close()
        (SHARED_MEMORY_DIR / segment).unlink()


@contextmanager
def filled_rings(values: NDArray[Any]) -> Iterator[StoreReader]:
    with fillable_rings(values.dtype, len(values)) as (store, append):
        append(values)
        yield store
