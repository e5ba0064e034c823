"""What a producer sends: its signals, the CONFIG that declares them, and their values as DATA payloads.

A declaration or a value that the wire would misrepresent is refused, with a message that says what to change.
"""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pipeline.errors import PipelineError
from pipeline.wire.udps import (
    NO_TIME_SIGNAL,
    QUANTISATIONS,
    TYPE_CODES,
    Config,
    Descriptor,
    PublishMode,
    TimeMode,
)

# The descriptor's fields have 64 and 32 bytes, and C receivers need the closing NUL.
MAX_NAME_BYTES = 63
MAX_UNIT_BYTES = 31

TYPE_CODE_BY_NAME = {np.dtype(dtype).name: code for code, dtype in TYPE_CODES.items()}
QUANT_CODE_BY_NAME = {np.dtype(kind.dtype).name: code for code, kind in QUANTISATIONS.items()}
TIME_MODE_BY_NAME = {
    "packet": TimeMode.PACKET,
    "first": TimeMode.FIRST_SAMPLE,
    "last": TimeMode.LAST_SAMPLE,
    "full": TimeMode.FULL_ARRAY,
}

HRT_FREQUENCY_HZ = 1_000_000_000
STRICT_PREFIX = struct.Struct("<Q")
ACCUMULATE_PREFIX = struct.Struct("<QI")
STRUCT_CODES = {"u1": "B", "i1": "b", "u2": "H", "i2": "h", "u4": "I", "i4": "i", "u8": "Q", "i8": "q"}
STRUCT_CODES |= {"f4": "f", "f8": "d"}

Cycle = list[bytes]
"""The bytes of each signal, in CONFIG order."""


@dataclass(frozen=True)
class Signal:
    """One signal of a `Streamer`: a scalar, an array or a matrix, given anew in each cycle."""

    name: str
    dtype: DTypeLike
    shape: int | tuple[int, ...] = ()
    """`()`, a length, or `(rows, columns)`."""
    _: KW_ONLY
    unit: str = ""
    time_mode: Literal["packet", "first", "last", "full"] = "packet"
    """What `time_signal` holds: nothing, the time of the first or last element, or that of each."""
    rate_hz: float = 0.0
    """Samples a second. With 0, receivers work it out."""
    time_signal: str | None = None
    """The signal that holds this one's time: nanoseconds if it is uint64, otherwise microseconds."""
    quantise: Literal["uint8", "int8", "uint16", "int16"] | None = None
    """Send steps of `range` in this type, in place of the values."""
    range: tuple[float, float] = (0.0, 0.0)
    """The physical full scale."""

    def __post_init__(self) -> None:
        if not _fits_field(self.name, MAX_NAME_BYTES) or not self.name:
            raise PipelineError(
                f"{self.name!r:.100} cannot name a signal; "
                f"use text of 1 to {MAX_NAME_BYTES} bytes, without NUL"
            )
        if not _fits_field(self.unit, MAX_UNIT_BYTES):
            raise self._refusal("unit", f"text of up to {MAX_UNIT_BYTES} bytes, without NUL")
        self._check_dtype()
        self._check_shape()
        self._check_timing()
        self._check_range()

    def _refusal(self, field: str, wanted: str) -> PipelineError:
        return PipelineError(f"signal {self.name!r} has {field} {getattr(self, field)!r}; use {wanted}")

    def _check_dtype(self) -> None:
        try:
            known = self.dtype is not None and np.dtype(self.dtype).name in TYPE_CODE_BY_NAME
        except (TypeError, ValueError):
            known = False
        if not known:
            raise self._refusal("dtype", f"one of {', '.join(TYPE_CODE_BY_NAME)}")

    def _check_shape(self) -> None:
        lengths = lengths_of(self)
        if len(lengths) > 2 or not all(is_whole(length, 1, 2**32 - 1) for length in lengths):
            raise self._refusal("shape", "(), a length, or (rows, columns), each at least 1")

    def _check_timing(self) -> None:
        if self.time_mode not in tuple(TIME_MODE_BY_NAME):
            raise self._refusal("time_mode", f"one of {', '.join(TIME_MODE_BY_NAME)}")
        if not is_real(self.rate_hz) or not 0 <= self.rate_hz < math.inf:
            raise self._refusal("rate_hz", "a finite rate, or 0 if it is not known")
        if not isinstance(self.time_signal, str | None):
            raise self._refusal("time_signal", "the name of a signal")
        if self.time_mode == "packet" and self.time_signal is not None:
            raise self._refusal("time_mode", "first, last or full, or its time_signal would be ignored")
        if self.time_mode == "full" and self.time_signal is None:
            raise self._refusal("time_signal", "the name of the array that holds the time of each element")

    def _check_range(self) -> None:
        if self.quantise not in (None, *QUANT_CODE_BY_NAME):
            raise self._refusal("quantise", f"None or one of {', '.join(QUANT_CODE_BY_NAME)}")
        try:
            low, high = self.range
            span = high - low
            usable = math.isfinite(span) and (span > 0 or (span == 0 and self.quantise is None))
        except (TypeError, ValueError, OverflowError):
            usable = False
        if not usable:
            raise self._refusal("range", "range=(low, high), both finite, with low below high")


def describe(signals: Sequence[Signal]) -> tuple[Descriptor, ...]:
    """The descriptors of signals that make sense together."""
    if not signals or not all(isinstance(signal, Signal) for signal in signals):
        raise PipelineError(
            "a Streamer needs a list of one or more Signal, such as [Signal('Ip', 'float32')]"
        )
    for name, uses in Counter(signal.name for signal in signals).items():
        if uses > 1:
            raise PipelineError(f"{uses} signals are named {name!r}; give each its own name")
    indices = {signal.name: index for index, signal in enumerate(signals)}
    descriptors = []
    for signal in signals:
        time_index = NO_TIME_SIGNAL
        if signal.time_signal is not None:
            if signal.time_signal not in indices:
                raise PipelineError(
                    f"signal {signal.name!r} takes its time from {signal.time_signal!r}, "
                    "which is not in the list of signals; add it"
                )
            time_index = indices[signal.time_signal]
            _check_time_signal(signal, signals[time_index])
        descriptors.append(_descriptor(signal, time_index))
    return tuple(descriptors)


def _check_time_signal(signal: Signal, times: Signal) -> None:
    if times.quantise:
        raise PipelineError(f"signal {times.name!r} holds the time of {signal.name!r}; do not quantise it")
    elements, stamps = elements_of(signal), elements_of(times)
    # A matrix of channels may have a stamp for each sample of one row, or of one column.
    if signal.time_mode == "full" and stamps not in (elements, *(n for n in lengths_of(signal) if n > 1)):
        raise PipelineError(
            f"signal {signal.name!r} has {elements} elements but its time signal {times.name!r} has "
            f"{stamps}; give them one shape, or use time_mode first or last"
        )


def _descriptor(signal: Signal, time_index: int) -> Descriptor:
    lengths = lengths_of(signal)
    rows, columns = (*lengths, 1, 1)[:2]
    return Descriptor(
        name=signal.name,
        type_code=TYPE_CODE_BY_NAME[np.dtype(signal.dtype).name],
        quant_type=QUANT_CODE_BY_NAME[signal.quantise] if signal.quantise else 0,
        num_dimensions=len(lengths),
        num_rows=int(rows),
        num_cols=int(columns),
        range_min=float(signal.range[0]),
        range_max=float(signal.range[1]),
        time_mode=TIME_MODE_BY_NAME[signal.time_mode],
        sampling_rate_hz=float(signal.rate_hz),
        time_signal_index=time_index,
        unit=signal.unit,
    )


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
        """Check and encode one cycle's values. They are copied."""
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


class _SignalEncoder:
    """Checks and packs one signal's values."""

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


def is_whole(value: object, lowest: int, highest: int) -> bool:
    return isinstance(value, Integral) and lowest <= int(value) <= highest


def is_real(value: object) -> bool:
    return isinstance(value, Real)


def lengths_of(signal: Signal) -> tuple[int, ...]:
    return tuple(signal.shape) if isinstance(signal.shape, Sequence) else (signal.shape,)


def elements_of(signal: Signal) -> int:
    return int(math.prod(lengths_of(signal)))


def _fits_field(text: object, max_bytes: int) -> bool:
    try:
        return isinstance(text, str) and "\0" not in text and len(text.encode()) <= max_bytes
    except UnicodeEncodeError:
        return False


def _some(names: Sequence[str], shown: int = 5) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + rest
