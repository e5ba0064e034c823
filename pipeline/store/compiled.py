"""Whether a subpackage's kernels are all in the cache. Asking does not import numba."""

from __future__ import annotations

from contextlib import suppress

from pipeline.native.cache import cache_directory

_MARKER = "warm"


def are_compiled(*subpackages: str) -> bool:
    directories = map(cache_directory, subpackages)
    return all(directory and (directory / _MARKER).exists() for directory in directories)


def mark_compiled(subpackage: str) -> None:
    if directory := cache_directory(subpackage):
        with suppress(OSError):  # The cache may be cleared under a running hub.
            (directory / _MARKER).touch()
