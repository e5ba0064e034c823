"""The decorators that make kernels.

Kernels run without numba's runtime, so they cannot allocate, and pay for no reference counts.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import UserProvidedCacheLocator

from pipeline.native.cache import cache_directory
from pipeline.native.linking import KernelCompiler, register_part

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "forceinline": False,
    "fastmath": False,
}
"""All are given, since a function would inherit the others from whichever caller was compiled first."""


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
        compiler = numba.njit(cache=bool(directory), nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)
        return cast(Function, compiler(function))
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before


def _part(function: Function, **options: object) -> Function:
    register_part(function, _OPTIONS | options)
    return function


def inner(function: Function) -> Function:
    """A function that only kernels call."""
    return _part(function)


def inlined(function: Function) -> Function:
    """As `inner`, for a small one on the hot path that the compiler would otherwise call."""
    return _part(function, forceinline=True)


def inner_view(function: Function) -> Function:
    """As `inner`, for one that returns an array, which numba allows only with its runtime."""
    return _part(function, _nrt=True)


def inner_with_free_sums(function: Function) -> Function:
    """As `inner`, but sums may be reordered, so that they vectorise. NaN keeps its meaning."""
    return _part(function, fastmath={"reassoc"})


def load(entry: Callable[..., Any], *examples: object) -> None:
    """Make a kernel ready for arguments like these, without running it."""
    cast(Any, entry).compile(tuple(map(numba.typeof, examples)))
