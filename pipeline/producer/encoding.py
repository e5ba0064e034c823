"""A cycle's values as wire bytes. A value that the wire would misrepresent is refused."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.errors import PipelineError
from pipeline.producer.signals import Signal, describe, is_real, lengths_of
from pipeline.wire.udps import QUANTISATIONS, Config, Descriptor, PublishMode

HRT_FREQUENCY_HZ = 1_000_000_000
STRICT_PREFIX = struct.Struct("<Q")
ACCUMULATE_PREFIX = struct.Struct("<QI")
STRUCT_CODES = {"u1": "B", "i1": "b", "u2": "H", "i2": "h", "u4": "I", "i4": "i", "u8": "Q", "i8": "q"}
STRUCT_CODES |= {"f4": "f", "f8": "d"}

Cycle = list[bytes]
"""The bytes of each signal, in CONFIG order."""


class Encoder:
    """Makes the DATA payloads of one CONFIG."""

    def __init__(self, signals: Sequence[Signal], mode: PublishMode) -> None:
        self.config = Config(describe(signals), mode, HRT_FREQUENCY_HZ)
        parts = zip(signals, self.config.signals, self.config.wire_dtypes(), strict=True)
        self._signals = {part[0].name: _SignalEncoder(*part) for part in parts}

    def payload_bytes(self, cycles: int) -> int:
        prefix = ACCUMULATE_PREFIX if self.config.publish_mode == PublishMode.ACCUMULATE else STRICT_PREFIX
        return prefix.size + cycles * sum(signal.wire_bytes for signal in self._signals.values())

    def cycle(self, values: Mapping[str, ArrayLike]) -> Cycle:
        if not isinstance(values, Mapping):
            raise PipelineError(f"send takes a dict of values by signal name, not a {type(values).__name__}")
        if values.keys() != self._signals.keys():
            raise self._wrong_names(values)
        return [signal.encode(values[name]) for name, signal in self._signals.items()]

    def payload(self, hrt_ns: int, cycles: Sequence[Cycle]) -> bytes:
        if self.config.publish_mode == PublishMode.ACCUMULATE:
            prefix = ACCUMULATE_PREFIX.pack(hrt_ns, len(cycles))
        else:
            prefix = STRICT_PREFIX.pack(hrt_ns)
        return b"".join([prefix, *(part for signal in zip(*cycles, strict=True) for part in signal)])

    def _wrong_names(self, values: Mapping[str, ArrayLike]) -> PipelineError:
        missing = [name for name in self._signals if name not in values]
        unknown = [name for name in values if name not in self._signals]
        faults = [f"lacks {_some(missing)}"] if missing else []
        faults += [f"has the undeclared {_some(unknown)}"] if unknown else []
        return PipelineError(f"the cycle {' and '.join(faults)}; give a value for each declared signal")


def _some(names: Sequence[str], shown: int = 5) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + rest


class _SignalEncoder:
    def __init__(self, signal: Signal, descriptor: Descriptor, wire_dtype: np.dtype[Any]) -> None:
        self._descriptor = descriptor
        self._dtype = wire_dtype.newbyteorder("<")
        self._shape = lengths_of(signal)
        self._shapes = {self._shape, (descriptor.elements,)} | ({()} if descriptor.elements == 1 else set())
        self._packs_numbers = descriptor.elements == 1 and not descriptor.quant_type
        self._pack = struct.Struct("<" + STRUCT_CODES[self._dtype.str[1:]]).pack
        self.wire_bytes = descriptor.elements * wire_dtype.itemsize

    def encode(self, values: ArrayLike) -> bytes:
        if self._packs_numbers and isinstance(values, int | float):
            # Several times faster than numpy for one number. What it refuses gets a closer look below.
            try:
                return self._pack(values)
            except (struct.error, OverflowError):
                pass
        array = self._numbers(values)
        if array.shape not in self._shapes:
            raise self._refusal(f"has shape {self._shape}, but was given shape {array.shape}")
        if self._descriptor.quant_type:
            array = self._quantised(self._floats(array, np.dtype(np.float64)))
        elif array.dtype != self._dtype:
            array = self._floats(array, self._dtype) if self._dtype.kind == "f" else self._integers(array)
        return array.astype(self._dtype, copy=False).tobytes()

    def _numbers(self, values: ArrayLike) -> NDArray[Any]:
        with suppress(TypeError, ValueError):
            array = np.asarray(values)
            if array.dtype.kind == "f" and self._dtype.kind != "f" and isinstance(values, Sequence):
                # numpy makes rounded floats of a list such as [1, 2**63 + 1].
                array = np.array(values, dtype=object)
            if array.dtype.kind in "biuf":
                return array
            if array.dtype.kind == "O" and all(map(is_real, array.flat)):
                return array
        raise self._refusal(f"takes real numbers in shape {self._shape}, but was given {values!r:.60}")

    def _floats(self, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        try:
            with np.errstate(over="raise", under="ignore", invalid="ignore"):
                return array.astype(dtype)
        except (FloatingPointError, OverflowError):
            raise self._refusal(f"was given a value too large for {dtype.name}; scale it down") from None

    def _integers(self, array: NDArray[Any]) -> NDArray[Any]:
        if np.can_cast(array.dtype, self._dtype):
            return array
        limits = np.iinfo(self._dtype)
        if array.dtype.kind == "f":
            array = array.astype(np.promote_types(array.dtype, np.float64), copy=False)
        with np.errstate(invalid="ignore"):
            # Against max + 1, because a float holds that power of two exactly.
            fits = (array >= limits.min) & (array < limits.max + 1)
            if array.dtype.kind in "fO":
                fits &= array % 1 == 0
        if not np.all(fits):
            raise self._refusal(
                f"is {self._dtype.name}, which holds whole numbers from {limits.min} to {limits.max}, "
                f"but was given {array.flat[int(np.argmin(fits))]}; round it, or declare another type"
            )
        return array

    def _quantised(self, physical: NDArray[Any]) -> NDArray[Any]:
        kind = QUANTISATIONS[self._descriptor.quant_type]
        low, high = self._descriptor.range_min, self._descriptor.range_max
        if np.isnan(physical).any():
            raise self._refusal(
                "is quantised, and no step stands for NaN; give a number, or do not quantise it"
            )
        clamped = np.clip(physical, low, high)
        return np.asarray(np.rint((clamped - low) / (high - low) * kind.steps) + kind.lowest)

    def _refusal(self, fault: str) -> PipelineError:
        return PipelineError(" ".join(f"signal {self._descriptor.name!r} {fault}".splitlines()))
