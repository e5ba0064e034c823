"""Compile every kernel into the cache. Asking whether that is needed does not import numba."""

from __future__ import annotations

from pipeline.native.cache import cache_directory

_MARKER = "warm"


def is_warm() -> bool:
    directories = [cache_directory(subpackage) for subpackage in ("store", "ingest")]
    return all(directory and (directory / _MARKER).exists() for directory in directories)


def load_all_kernels() -> None:
    from pipeline.ingest.kernels.pump import run_pump
    from pipeline.native.jit import load
    from pipeline.store.warmup import load_kernels, load_writing_kernels

    load_kernels()
    load_writing_kernels()
    load(run_pump, 0, 0)
    for subpackage in ("store", "ingest"):
        if directory := cache_directory(subpackage):
            (directory / _MARKER).touch()


if __name__ == "__main__":
    load_all_kernels()
