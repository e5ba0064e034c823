"""StreamHub's binary WebSocket frames. They are little-endian, and carry float64 Unix seconds."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import PipelineError

PUSH_VERSION = 1
CAPTURE_VERSION = 2
_CAPTURE_TIMES = struct.Struct("<3d")
_U8, _U16, _U32 = struct.Struct("<B"), struct.Struct("<H"), struct.Struct("<I")
_FLOAT64 = np.dtype("<f8")

Samples = tuple[str, NDArray[np.int64], NDArray[Any]]
"""A key, times in Unix nanoseconds, and as many values of any numeric type."""
Points = tuple[NDArray[np.float64], NDArray[np.float64]]
"""Times in Unix seconds, and values."""


class FrameError(PipelineError):
    """Bytes that are not the frame they should be, or content that no frame can hold."""


@dataclass(frozen=True, eq=False)
class Push:
    """A live frame: one source's newest points, by signal name."""

    source_id: str
    signals: dict[str, Points]


@dataclass(frozen=True, eq=False)
class CaptureFrame:
    """A trigger's capture: its time, how far it reaches either side, and the points by key."""

    time_s: float
    pre_s: float
    post_s: float
    signals: dict[str, Points]


def unix_seconds(time_ns: NDArray[np.int64]) -> NDArray[np.float64]:
    # One division would round twice, since float64 cannot hold today's count of nanoseconds.
    seconds, rest_ns = np.divmod(time_ns, 10**9)
    return np.asarray(seconds + rest_ns / 1e9, np.float64)


def unix_nanoseconds(time_s: NDArray[np.float64]) -> NDArray[np.int64]:
    """Times that `unix_seconds` turns back into the same float64."""
    seconds = np.floor(time_s)
    return seconds.astype(np.int64) * 10**9 + np.rint((time_s - seconds) * 1e9).astype(np.int64)


def encode_push(source_id: str, signals: Iterable[Samples]) -> bytes:
    return b"".join([_U8.pack(PUSH_VERSION), _encode_text(_U8, source_id), *_encode_signals(signals)])


def decode_push(frame: bytes) -> Push:
    """The arrays are read-only views of the frame."""
    reader = _Reader(frame, PUSH_VERSION, "a push")
    return Push(reader.text(_U8), reader.signals())


def encode_capture_head(time_ns: int, pre_ns: int, post_ns: int, signal_count: int) -> bytes:
    """That many of `encode_signal` follow. A capture is too large to be joined in one go."""
    times = _CAPTURE_TIMES.pack(unix_seconds(np.array([time_ns]))[0], pre_ns / 1e9, post_ns / 1e9)
    return _U8.pack(CAPTURE_VERSION) + times + _U32.pack(signal_count)


def encode_signal(key: str, time_ns: NDArray[np.int64], values: NDArray[Any]) -> bytes:
    return b"".join(_encode_signals([(key, time_ns, values)])[1:])


def decode_capture(frame: bytes) -> CaptureFrame:
    """The arrays are read-only views of the frame."""
    reader = _Reader(frame, CAPTURE_VERSION, "a capture")
    time_s, pre_s, post_s = _CAPTURE_TIMES.unpack(reader.take(_CAPTURE_TIMES.size))
    return CaptureFrame(time_s, pre_s, post_s, reader.signals())


def _encode_text(length: struct.Struct, text: str) -> bytes:
    encoded = text.encode()
    try:
        return length.pack(len(encoded)) + encoded
    except struct.error:
        raise FrameError(f"{text[:40]!r}... has {len(encoded)} bytes, too many for a frame") from None


def _encode_signals(signals: Iterable[Samples]) -> list[bytes]:
    # A list keeps every array alive, so that no two of them can have the same id.
    signals = list(signals)
    parts = [_U32.pack(len(signals))]
    # Thousands of scalars share one array of times, and converting it costs more than all the rest.
    encoded_times: dict[int, bytes] = {}
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        for key, time_ns, values in signals:
            if len(time_ns) != len(values):
                raise FrameError(f"{key!r} has {len(time_ns)} times for {len(values)} values")
            times = encoded_times.get(id(time_ns))
            if times is None:
                times = _U32.pack(len(time_ns)) + unix_seconds(time_ns).astype(_FLOAT64).tobytes()
                encoded_times[id(time_ns)] = times
            parts += _encode_text(_U16, key), times, values.astype(_FLOAT64).tobytes()
    return parts


class _Reader:
    """Takes a frame's fields in turn, and raises FrameError rather than read past its end."""

    def __init__(self, frame: bytes, version: int, kind: str) -> None:
        self._frame = memoryview(frame)
        self._at = 0
        found = self.number(_U8)
        if found != version:
            raise FrameError(f"the frame has version {found}, but {kind} has {version}")

    def take(self, size_bytes: int) -> memoryview:
        start, self._at = self._at, self._at + size_bytes
        if self._at > len(self._frame):
            raise FrameError(f"the frame has {len(self._frame)} bytes, but needs at least {self._at}")
        return self._frame[start : self._at]

    def number(self, layout: struct.Struct) -> int:
        return int(layout.unpack(self.take(layout.size))[0])

    def text(self, length: struct.Struct) -> str:
        return str(self.take(self.number(length)), errors="replace")

    def signals(self) -> dict[str, Points]:
        """They end the frame."""
        signals = {}
        for _ in range(self.number(_U32)):
            key, count = self.text(_U16), self.number(_U32)
            numbers = np.frombuffer(self.take(2 * count * _FLOAT64.itemsize), _FLOAT64)
            signals[key] = numbers[:count], numbers[count:]
        extra_bytes = len(self._frame) - self._at
        if extra_bytes:
            raise FrameError(f"the frame has {extra_bytes} bytes after its last signal")
        return signals
