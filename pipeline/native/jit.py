"""The decorators that make kernels, and the linking that compiles each as one program.

Kernels run without numba's runtime, so they cannot allocate, and pay for no reference counts.

Left to itself, numba compiles a callee anew for each kind of caller, and at every level of calls it
optimises, and makes machine code of, all that lies below. That was most of a cold start.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import Linkage
from numba import types
from numba.core.caching import UserProvidedCacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from pipeline.native.cache import cache_directory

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
    _register_part(function, _OPTIONS | options)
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


# Linking


class _Part(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    """A kernel with all its parts, which are optimised together, once."""

    def _optimize_final_module(self) -> None:
        # Knowing every caller, LLVM drops the status codes and the parts of arrays that nobody reads.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class KernelCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Whole(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def _register_part(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let kernels call a function, by position only. It is compiled once for each set of argument types."""

    @cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags, target = Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {"nopython": True, "no_cpython_wrapper": True, **options})
        flags.no_compile = True
        part = _Part(target.codegen(), function.__qualname__)
        return compile_extra(cpu_target.typing_context, target, function, arguments, None, flags, {}, part)

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return None if keywords else compiled(tuple(map(types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(call)
