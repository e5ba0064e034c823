"""Summarise a run of samples of any type into a Cell, and merge Cells.

Extremes are kept as *keys*: int64s that sort as the values do and lose no bit of them. So all that
comes after this file is written, and compiled, once for every type.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.native.jit import inlined, inner, inner_with_free_sums
from pipeline.native.memory import address_of, array_at, as_bytes, copy_bytes, items
from pipeline.native.records import Bytes
from pipeline.native.simd import BLOCK_VALUES, block_extremes, block_sums
from pipeline.store.kernels.rings import near_chunk, place_in_chunk
from pipeline.store.kernels.signal_group import BUCKET_SAMPLES, Cell, Column, SignalGroup

TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
U8, I8, U16, I16, U32, I32, U64, I64, F32, F64 = range(len(TYPES))

assert BUCKET_SAMPLES == BLOCK_VALUES

SIGN_BIT = -(2**63)
PLACE_MASK = BUCKET_SAMPLES - 1
_PLACES = np.arange(BUCKET_SAMPLES, dtype=np.int32)
FLOAT32_MAGNITUDE, FLOAT32_INFINITY = 2**31 - 1, 0xFF << 23
FLOAT64_MAGNITUDE, FLOAT64_INFINITY = 2**63 - 1, 0x7FF << 52


def values_of_keys(keys: NDArray[np.int64], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "f":
        bits = keys.astype(f"i{dtype.itemsize}")
        return np.where(bits < 0, bits ^ (2 ** (8 * dtype.itemsize - 1) - 1), bits).view(dtype)
    return (keys ^ SIGN_BIT if dtype == np.uint64 else keys).astype(dtype)


@inner
def _summarise_short_integers(values: NDArray[Any], cell: Cell) -> None:
    # With the place packed under the value, one vectorised pass finds both. Everything stays in 32 bits,
    # which doubles the SIMD lanes: the squares are summed once with their low bits cut, and once wrapping.
    low, high, total = np.int32(2**31 - 1), np.int32(-(2**31)), np.int32(0)
    cut_squares = wrapped_squares = np.uint32(0)
    for place in range(len(values)):
        value = np.int32(values[place])
        packed = np.int32(np.int32(value * BUCKET_SAMPLES) | _PLACES[place])
        low, high = min(low, packed), max(high, packed)
        total, square = np.int32(total + value), np.uint32(value * value)
        cut_squares = np.uint32(cut_squares + np.uint32(square // np.uint32(BUCKET_SAMPLES)))
        wrapped_squares = np.uint32(wrapped_squares + square)
    squares = int(np.int64(cut_squares)) * BUCKET_SAMPLES
    squares += (int(np.int64(wrapped_squares)) - squares) & 0xFFFFFFFF
    cell.finite, cell.total, cell.total_of_squares = len(values), float(total), float(squares)
    cell.low_key, cell.low_ns = int(low) // BUCKET_SAMPLES, int(low) & PLACE_MASK
    cell.high_key, cell.high_ns = int(high) // BUCKET_SAMPLES, int(high) & PLACE_MASK


@inner
def _find_places(values: NDArray[Any], low: Any, high: Any, cell: Cell) -> None:
    """The first minimum and the last maximum, so that a flat trace reaches both ends of its bucket."""
    first, last = np.int32(PLACE_MASK), np.int32(0)
    for place in range(len(values)):
        first = min(first, np.int32(place if values[place] == low else PLACE_MASK))
        last = max(last, np.int32(place if values[place] == high else 0))
    cell.low_ns, cell.high_ns = int(first), int(last)


@inner_with_free_sums
def _add_up(values: NDArray[Any], cell: Cell) -> None:
    """In a loop of its own, since its float64s would halve the SIMD lanes of any other work beside them."""
    total = squares = 0.0
    for place in range(len(values)):
        value = np.float64(values[place])
        total += value
        squares += value * value
    cell.finite, cell.total, cell.total_of_squares = len(values), total, squares


@inner
def _rises(values: NDArray[Any]) -> bool:
    rises = 0
    for place in range(len(values) - 1):
        rises += values[place] < values[place + 1]
    return rises == len(values) - 1


@inner
def _summarise_long_integers(values: NDArray[Any], key_flip: int, cell: Cell) -> None:
    _add_up(values, cell)
    low, high = values[0], values[-1]
    if _rises(values):  # As most do, being times or counters. Only AVX-512 has a minimum for 64 bits.
        cell.low_ns, cell.high_ns = 0, len(values) - 1
    else:
        for place in range(len(values)):
            low, high = min(low, values[place]), max(high, values[place])
        _find_places(values, low, high, cell)
    cell.low_key, cell.high_key = int(np.int64(low)) ^ key_flip, int(np.int64(high)) ^ key_flip


@inner
def _flipped(bits: Any, word: Any, magnitude: int) -> Any:
    """A float's key from its bits, or its bits from its key."""
    return word(bits ^ magnitude) if bits < 0 else bits


@inner_with_free_sums
def _summarise_floats(values: NDArray[Any], word: Any, magnitude: int, infinity: int, cell: Cell) -> None:
    bits = array_at(address_of(values), len(values), word)
    low, high = highest, lowest = word(magnitude), word(-magnitude - 1)
    _add_up(values, cell)
    if np.isfinite(cell.total):  # Then so is every value.
        for place in range(len(values)):
            key = _flipped(bits[place], word, magnitude)
            low, high = min(low, key), max(high, key)
    else:
        finite, total, squares = word(0), 0.0, 0.0
        for place in range(len(values)):
            is_finite = word(bits[place] & magnitude) < word(infinity)
            key = _flipped(bits[place], word, magnitude)
            low, high = min(low, key if is_finite else highest), max(high, key if is_finite else lowest)
            finite = word(finite + is_finite)
            value = np.float64(values[place])
            value = value if is_finite else np.float64(0)
            total += value
            squares += value * value
        cell.finite, cell.total, cell.total_of_squares = finite, total, squares
    cell.low_key, cell.high_key = low, high
    _find_places(bits, _flipped(low, word, magnitude), _flipped(high, word, magnitude), cell)


@inner
def gather(group: SignalGroup, column: Column, index: int, out: Bytes) -> None:
    """Fill `out` with one signal's values from `index` on."""
    ring, size, at = items(group.rings)[column.ring], column.item_bytes, 0
    while at < len(out):
        place = place_in_chunk(ring, index)
        count = min((len(out) - at) // size, ring.chunk_rows - place)
        start, stride = column.offset_bytes + place * column.stride_bytes, column.stride_bytes
        if stride == size:
            copy_bytes(out, at, near_chunk(ring), start, count * size)
        elif size == 4:  # The sizes of nearly all scalars; a constant one compiles to a move.
            for k in range(count):
                copy_bytes(out, at + 4 * k, near_chunk(ring), start + k * stride, 4)
        elif size == 8:
            for k in range(count):
                copy_bytes(out, at + 8 * k, near_chunk(ring), start + k * stride, 8)
        else:
            for k in range(count):
                copy_bytes(out, at + size * k, near_chunk(ring), start + k * stride, size)
        index += count
        at += count * size


@inlined
def _values_address(group: SignalGroup, column: Column, index: int, count: int) -> int:
    """Of samples within one finest bucket, side by side."""
    if column.stride_bytes == column.item_bytes:
        ring = items(group.rings)[column.ring]
        place = place_in_chunk(ring, index)
        return int(ring.near_address + column.offset_bytes + place * column.item_bytes)
    scratch = items(group.scratch)
    gather(group, column, index, as_bytes(scratch)[: count * column.item_bytes])
    return address_of(scratch)


@inner
def summarise(group: SignalGroup, column: Column, index: int, count: int, cell: Cell) -> None:
    """Summarise samples that lie within one finest bucket.

    `low_ns` and `high_ns` come back as places within the run, for the caller to turn into times.
    """
    address, kind = _values_address(group, column, index, count), column.type_index
    if kind == I16:
        _summarise_short_integers(array_at(address, count, np.int16), cell)
    elif kind == U16:
        _summarise_short_integers(array_at(address, count, np.uint16), cell)
    elif kind == I8:
        _summarise_short_integers(array_at(address, count, np.int8), cell)
    elif kind == U8:
        _summarise_short_integers(array_at(address, count, np.uint8), cell)
    elif kind == F32:
        values = array_at(address, count, np.float32)
        _summarise_floats(values, np.int32, FLOAT32_MAGNITUDE, FLOAT32_INFINITY, cell)
    elif kind == F64:
        values = array_at(address, count, np.float64)
        _summarise_floats(values, np.int64, FLOAT64_MAGNITUDE, FLOAT64_INFINITY, cell)
    elif kind == I32:
        _summarise_long_integers(array_at(address, count, np.int32), 0, cell)
    elif kind == U32:
        _summarise_long_integers(array_at(address, count, np.uint32), 0, cell)
    elif kind == I64:
        _summarise_long_integers(array_at(address, count, np.int64), 0, cell)
    else:
        _summarise_long_integers(array_at(address, count, np.uint64), SIGN_BIT, cell)


@inlined
def _summarise_short_block(values: NDArray[Any], cell: Cell) -> None:
    total, squares = block_sums(values)
    cell.finite, cell.total, cell.total_of_squares = BUCKET_SAMPLES, float(total), float(squares)
    cell.low_key, cell.high_key, cell.low_ns, cell.high_ns = block_extremes(values)


@inlined
def _summarise_float_block(values: NDArray[Any], cell: Cell) -> bool:
    """False if it has NaN or an infinity."""
    _add_up(values, cell)
    cell.low_key, cell.high_key, cell.low_ns, cell.high_ns = block_extremes(values)
    return bool(np.isfinite(cell.total))


@inlined
def summarise_bucket(group: SignalGroup, column: Column, index: int, cell: Cell) -> None:
    """As `summarise`, for a whole bucket. It is quicker for the types in which fast signals come."""
    kind = column.type_index
    if kind == I16:
        address = _values_address(group, column, index, BUCKET_SAMPLES)
        _summarise_short_block(array_at(address, BUCKET_SAMPLES, np.int16), cell)
    elif kind == U16:
        address = _values_address(group, column, index, BUCKET_SAMPLES)
        _summarise_short_block(array_at(address, BUCKET_SAMPLES, np.uint16), cell)
    elif kind == F32:
        address = _values_address(group, column, index, BUCKET_SAMPLES)
        if not _summarise_float_block(array_at(address, BUCKET_SAMPLES, np.float32), cell):
            summarise(group, column, index, BUCKET_SAMPLES, cell)
    else:
        summarise(group, column, index, BUCKET_SAMPLES, cell)


@inlined
def merge(into: Cell, later: Cell) -> None:
    """An empty Cell is one whose `finite` is 0, whatever its other fields hold."""
    if later.finite == 0:
        return
    is_first = into.finite == 0
    # By masks, since on noise no branch could be predicted.
    lower, higher = (
        -(is_first | (later.low_key < into.low_key)),
        -(is_first | (later.high_key >= into.high_key)),
    )
    into.low_key ^= (into.low_key ^ later.low_key) & lower
    into.low_ns ^= (into.low_ns ^ later.low_ns) & lower
    into.high_key ^= (into.high_key ^ later.high_key) & higher
    into.high_ns ^= (into.high_ns ^ later.high_ns) & higher
    into.total = later.total + (0.0 if is_first else into.total)
    into.total_of_squares = later.total_of_squares + (0.0 if is_first else into.total_of_squares)
    into.finite += later.finite
