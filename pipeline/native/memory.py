"""Raw memory for kernels. All pointer tricks are here; everything else indexes arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from pipeline.native.cache import BOUNDS_CHECKED
from pipeline.native.jit import inner, inner_view, kernel
from pipeline.native.records import SPAN_ITEMS, AnyRecord, Bytes, Span

Scalar = TypeVar("Scalar", bound=np.generic)
Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_LINE_BYTES = 64
_INT64 = ir.IntType(64)


def implemented_by(definition: Callable[..., Any]) -> Callable[[Function], Function]:
    """Replace a typed declaration with the numba intrinsic that does the work."""
    return lambda _: cast(Any, intrinsic(definition))


def _make_array(context: Any, builder: Any, array_type: Any, address: Any, length: Any) -> Any:
    array = context.make_array(array_type)(context, builder)
    item_bytes = _INT64(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    data = builder.inttoptr(address, array.data.type)
    populate_array(array, data=data, shape=[length], strides=[item_bytes], itemsize=item_bytes, meminfo=None)
    return array._getvalue()


def _array_at(_: Any, address: Any, length: Any, kind: Any) -> Any:
    array_type = types.Array(kind.dtype, 1, "C")
    return (
        array_type(types.int64, types.int64, kind),
        lambda context, builder, _, args: _make_array(context, builder, array_type, args[0], args[1]),
    )


@implemented_by(_array_at)
def array_at(address: int, length: int, kind: type[Any]) -> NDArray[Any]:
    """An array of a numpy scalar type or a Record class."""
    raise NotImplementedError


def _items(_: Any, span: Any) -> Any:
    array_type = types.Array(from_dtype(SPAN_ITEMS[next(iter(span.fields))]), 1, "C")

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        words = builder.bitcast(args[0], _INT64.as_pointer())
        address, length = (builder.load(builder.gep(words, [_INT64(word)])) for word in (0, 1))
        return _make_array(context, builder, array_type, address, length)

    return array_type(span), generate


@implemented_by(_items)
def items(span: Span[Any]) -> NDArray[Any]:
    raise NotImplementedError


def _record_at(_: Any, address: Any, kind: Any) -> Any:
    return (
        kind.dtype(types.int64, kind),
        lambda context, builder, _, args: builder.inttoptr(args[0], context.get_value_type(kind.dtype)),
    )


@implemented_by(_record_at)
def record_at(address: int, kind: type[AnyRecord]) -> AnyRecord:
    raise NotImplementedError


def _address_of(_: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        is_array = isinstance(target, types.Array)
        pointer = context.make_array(target)(context, builder, args[0]).data if is_array else args[0]
        return builder.ptrtoint(pointer, _INT64)

    return types.int64(target), generate


@implemented_by(_address_of)
def address_of(target: Any) -> int:
    """Of an array or a record."""
    raise NotImplementedError


def _load_unaligned(_: Any, address: Any, at: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        # Added to the pointer, not to the address, or no loop of loads would be vectorised.
        pointer = builder.gep(builder.inttoptr(args[0], cgutils.voidptr_t), [args[1]])
        return builder.load(
            builder.bitcast(pointer, context.get_value_type(kind.dtype).as_pointer()), align=1
        )

    return kind.dtype(types.int64, types.int64, kind), generate


@implemented_by(_load_unaligned)
def _load_at(address: int, at: int, kind: type[Scalar]) -> Scalar:
    raise NotImplementedError


def _memcpy_definition(_: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, target, source, args[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@implemented_by(_memcpy_definition)
def _memcpy(target_address: int, source_address: int, size_bytes: int) -> None:
    raise NotImplementedError


def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        int32 = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading, in_every_cache, as_data = int32(0), int32(3), int32(1)
        builder.call(
            function, [builder.inttoptr(args[0], cgutils.voidptr_t), for_reading, in_every_cache, as_data]
        )

    return types.void(types.int64), generate


@implemented_by(_prefetch)
def _prefetch_line(address: int) -> None:
    raise NotImplementedError


@inner
def prefetch(address: int, size_bytes: int) -> None:
    """Start bringing memory that is about to be used into the cache. Any address is harmless."""
    for at in range(0, size_bytes, CACHE_LINE_BYTES):
        _prefetch_line(address + at)


def _fence(_: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@implemented_by(_fence)
def fence() -> None:
    """No load or store moves across this, in the compiler or the processor."""
    raise NotImplementedError


@kernel
def fence_from_python() -> None:
    fence()


@inner
def _check(array: Bytes, at: int, size_bytes: int) -> None:
    if BOUNDS_CHECKED and not 0 <= at <= at + size_bytes <= len(array):
        raise IndexError("a raw access is out of bounds")


@inner
def load(source: Bytes, at: int, kind: type[Scalar]) -> Scalar:
    """A little-endian number at any alignment."""
    _check(source, at, array_at(0, 0, kind).itemsize)
    return _load_at(address_of(source), at, kind)


@inner
def copy_bytes(target: Bytes, target_at: int, source: Bytes, source_at: int, size_bytes: int) -> None:
    _check(target, target_at, size_bytes)
    _check(source, source_at, size_bytes)
    _memcpy(address_of(target) + target_at, address_of(source) + source_at, size_bytes)


@inner_view
def as_bytes(array: NDArray[Any]) -> Bytes:
    return array_at(address_of(array), len(array) * array.itemsize, np.uint8)
