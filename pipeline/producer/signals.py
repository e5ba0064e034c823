"""What a producer declares about its signals, and the CONFIG that follows from it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from pipeline.errors import PipelineError
from pipeline.wire.udps import NO_TIME_SIGNAL, QUANTISATIONS, TYPE_CODES, Descriptor, TimeMode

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


def is_whole(value: object, lowest: int, highest: int) -> bool:
    return isinstance(value, Integral) and lowest <= int(value) <= highest


def is_real(value: object) -> bool:
    return isinstance(value, Real)


def lengths_of(signal: Signal) -> tuple[int, ...]:
    return tuple(signal.shape) if isinstance(signal.shape, Sequence) else (signal.shape,)


def _fits_field(text: object, max_bytes: int) -> bool:
    try:
        return isinstance(text, str) and "\0" not in text and len(text.encode()) <= max_bytes
    except UnicodeEncodeError:
        return False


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
    elements, stamps = math.prod(lengths_of(signal)), math.prod(lengths_of(times))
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
