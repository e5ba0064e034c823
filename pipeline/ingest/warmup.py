"""Compile every kernel into the cache. Asking whether that is needed does not import numba."""

from __future__ import annotations

from pipeline.store.compiled import are_compiled, mark_compiled


def is_warm() -> bool:
    return are_compiled("store", "ingest")


def load_all_kernels() -> None:
    from pipeline.ingest.kernels.pump import run_pump
    from pipeline.ingest.kernels.statistics import measure_spacing
    from pipeline.native.jit import load
    from pipeline.store.warmup import load_kernels, load_writing_kernels

    load(run_pump, 0, 0)  # First, since at a cold start another process is compiling the readers' kernels.
    load(measure_spacing, 0, 0)
    load_writing_kernels()
    load_kernels()
    mark_compiled("store")
    mark_compiled("ingest")


if __name__ == "__main__":
    load_all_kernels()
