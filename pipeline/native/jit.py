"""The decorators that make kernels.

Kernels run without numba's runtime, so they cannot allocate, and pay for no reference counts.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import UserProvidedCacheLocator
from numba.extending import register_jitable

from pipeline.native.cache import cache_directory

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _AnyInstallation(UserProvidedCacheLocator):  # type: ignore[misc]
    """numba files a kernel under its source's path, so each copy of the package would compile anew."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return "_".join(Path(py_file).parts[-3:-1])


def kernel(function: Function) -> Function:
    """An entry point: called from Python, cached on disk, and run without the GIL."""
    directory = cache_directory(function.__module__.split(".")[1])
    # numba reads the settings as it decorates. A user's script may have its own, so put them back.
    config = numba.config
    before = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(directory), f"{__name__}._AnyInstallation"
    try:
        return cast(Function, numba.njit(cache=directory is not None, nogil=True, **_OPTIONS)(function))
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before


def inner(function: Function) -> Function:
    """A function that only kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """As `inner`, for a small one on the hot path that the compiler would otherwise call."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def inner_view(function: Function) -> Function:
    """As `inner`, for one that returns an array, which numba allows only with its runtime."""
    return cast(Function, register_jitable(**_OPTIONS | {"_nrt": True})(function))


def inner_with_free_sums(function: Function) -> Function:
    """As `inner`, but sums may be reordered, so that they vectorise. NaN keeps its meaning."""
    return cast(Function, register_jitable(fastmath={"reassoc"}, **_OPTIONS)(function))


def load(entry: Callable[..., Any], *examples: object) -> None:
    """Make a kernel ready for arguments like these, without running it."""
    cast(Any, entry).compile(tuple(map(numba.typeof, examples)))
