"""Reductions of a whole block of numbers, given to LLVM as operations on one long vector.

LLVM cuts the vector up for whatever processor it runs on. Its loop vectoriser does worse here: it widens
16-bit values to 32, and has no way to find where an extreme lies.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from pipeline.native.memory import implemented_by

BLOCK_VALUES = 256
"""Each function here reads so many from the start of its array, which need not be aligned."""

_BIT, _INT16, _INT32, _INT64 = (ir.IntType(bits) for bits in (1, 16, 32, 64))
_Builder = Any


def _vector_of(element: Any, count: int = BLOCK_VALUES) -> Any:
    return ir.VectorType(element, count)


def _all(vector_type: Any, value: int) -> Any:
    return ir.Constant(vector_type, [value] * vector_type.count)


def _load(context: Any, builder: _Builder, array_type: Any, array: Any, element: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.load(builder.bitcast(data, _vector_of(element).as_pointer()), align=1)


def _call(builder: _Builder, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _reduce(builder: _Builder, operation: str, vector: Any) -> Any:
    kind = vector.type
    return _call(builder, f"llvm.vector.reduce.{operation}.v{kind.count}{kind.element}", kind.element, vector)


def _pick(builder: _Builder, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_vector_of(_INT32, len(places)), places))


def _place_of(builder: _Builder, vector: Any, value: Any, *, is_last: bool) -> Any:
    spread = _pick(builder, builder.insert_element(vector, value, _INT32(0)), [0] * BLOCK_VALUES)
    word = ir.IntType(BLOCK_VALUES)
    matches = builder.bitcast(builder.icmp_signed("==", vector, spread), word)
    name = f"llvm.{'ctlz' if is_last else 'cttz'}.{word}"
    zeros = builder.trunc(_call(builder, name, word, matches, _BIT(1)), _INT64)
    return builder.sub(_INT64(BLOCK_VALUES - 1), zeros) if is_last else zeros


def _extremes(_: Any, values: Any) -> Any:
    kind, result = values.dtype, types.UniTuple(types.int64, 4)
    is_float = isinstance(kind, types.Float)
    is_signed, bits = is_float or kind.signed, kind.bitwidth

    def generate(context: Any, builder: _Builder, _: Any, args: Any) -> Any:
        keys = _load(context, builder, values, args[0], ir.IntType(bits))
        if is_float:
            signs = builder.ashr(keys, _all(keys.type, bits - 1))
            keys = builder.xor(keys, builder.and_(signs, _all(keys.type, 2 ** (bits - 1) - 1)))
        low, high = (_reduce(builder, f"{'s' if is_signed else 'u'}{end}", keys) for end in ("min", "max"))
        widen = builder.sext if is_signed else builder.zext
        places = _place_of(builder, keys, low, is_last=False), _place_of(builder, keys, high, is_last=True)
        return context.make_tuple(builder, result, [widen(low, _INT64), widen(high, _INT64), *places])

    return result(values), generate


@implemented_by(_extremes)
def block_extremes(values: NDArray[Any]) -> tuple[int, int, int, int]:
    """The least, the greatest, and the places of the first least and the last greatest.

    A float comes as its bits, with all but the sign flipped if it is negative, which sort as it does.
    """
    raise NotImplementedError


def _sum_of_pairs(builder: _Builder, one: Any, other: Any) -> Any:
    """Of products, in the form that LLVM knows for a single instruction."""
    products = builder.mul(builder.sext(one, _vector_of(_INT32)), builder.sext(other, _vector_of(_INT32)))
    evens, odds = (_pick(builder, products, list(range(first, BLOCK_VALUES, 2))) for first in (0, 1))
    return builder.add(evens, odds)


def _short_sums(_: Any, values: Any) -> Any:
    result, shift = types.UniTuple(types.int64, 2), {types.int16: 0, types.uint16: 2**15}[values.dtype]

    def generate(context: Any, builder: _Builder, _: Any, args: Any) -> Any:
        shorts = _load(context, builder, values, args[0], _INT16)
        shorts = builder.xor(shorts, _all(shorts.type, -shift))
        total = _reduce(builder, "add", _sum_of_pairs(builder, shorts, _all(shorts.type, 1)))
        total = builder.sext(total, _INT64)
        # The squares stay in 32 bits: they are summed once with their low byte cut, and once wrapping.
        pairs = _sum_of_pairs(builder, shorts, shorts)
        cut = _reduce(builder, "add", builder.lshr(pairs, _all(pairs.type, 8)))
        rest = builder.sub(_reduce(builder, "add", pairs), builder.shl(cut, _INT32(8)))
        squares = builder.add(builder.shl(builder.zext(cut, _INT64), _INT64(8)), builder.zext(rest, _INT64))
        # Unsigned values were shifted down to be signed.
        squares = builder.add(squares, builder.mul(total, _INT64(2 * shift)))
        squares = builder.add(squares, _INT64(BLOCK_VALUES * shift**2))
        return context.make_tuple(
            builder, result, [builder.add(total, _INT64(BLOCK_VALUES * shift)), squares]
        )

    return result(values), generate


@implemented_by(_short_sums)
def block_sums(values: NDArray[Any]) -> tuple[int, int]:
    """The exact sum, and sum of squares, of 16-bit integers."""
    raise NotImplementedError
