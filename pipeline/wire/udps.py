"""UDPS framing and CONFIG payloads. DATA is decoded by the ingest kernel alone."""

from __future__ import annotations

import struct
from collections import Counter
from dataclasses import astuple, dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from pipeline.errors import PipelineError

MAGIC = 0x53504455
HEADER = struct.Struct("<IBIHHI")
"""magic, packet type, counter, fragment index, fragment count, payload bytes"""
HEADER_BYTES = HEADER.size
TYPE_AT, COUNTER_AT, FRAGMENT_AT, FRAGMENTS_AT, SIZE_AT = 4, 5, 9, 11, 13
"""Where the header's fields lie, for code that cannot use `struct`."""
DESCRIPTOR = struct.Struct("<64sBBBIIddBdI32s")
NO_TIME_SIGNAL = 0xFFFFFFFF
DEFAULT_PORT = 44500
DEFAULT_DATAGRAM_BYTES = 1400
MAX_DATAGRAM_BYTES = 65507
MAX_FRAGMENTS = 0xFFFF


class PacketType(IntEnum):
    DATA = 0
    CONFIG = 1
    ACK = 2
    CONNECT = 3
    DISCONNECT = 4


class PublishMode(IntEnum):
    STRICT = 0
    ACCUMULATE = 1
    DECIMATE = 2


class TimeMode(IntEnum):
    PACKET = 0
    FIRST_SAMPLE = 1
    LAST_SAMPLE = 2
    FULL_ARRAY = 3


TYPE_CODES = {0: "u1", 1: "i1", 2: "u2", 3: "i2", 4: "u4", 5: "i4", 6: "u8", 7: "i8", 9: "f4", 10: "f8"}
"""The documented codes, as numpy types."""
UNDOCUMENTED_FLOAT32 = 8
"""Some producers may number the floats 8 and 9 rather than 9 and 10."""


@dataclass(frozen=True)
class Quantisation:
    """The integers `lowest` to `lowest + steps` span a signal's range."""

    dtype: str
    lowest: int
    steps: int


QUANTISATIONS = {
    1: Quantisation("u1", 0, 255),
    2: Quantisation("i1", -127, 254),
    3: Quantisation("u2", 0, 65535),
    4: Quantisation("i2", -32767, 65534),
}


class ConfigError(PipelineError):
    """A CONFIG that cannot be used."""


class CutConfigError(ConfigError):
    """A payload too short to be a CONFIG, which therefore says nothing of what the producer sends."""


@dataclass(frozen=True)
class Descriptor:
    """One signal of a CONFIG, with its fields as they were received, in wire order."""

    name: str
    type_code: int
    quant_type: int = 0
    num_dimensions: int = 0
    num_rows: int = 1
    num_cols: int = 1
    range_min: float = 0.0
    range_max: float = 0.0
    time_mode: int = TimeMode.PACKET
    sampling_rate_hz: float = 0.0
    time_signal_index: int = NO_TIME_SIGNAL
    unit: str = ""

    @property
    def elements(self) -> int:
        return max(self.num_rows, 1) * max(self.num_cols, 1)


@dataclass(frozen=True)
class Config:
    """What a producer says of its stream: its signals in wire order, and how it sends them."""

    signals: tuple[Descriptor, ...]
    publish_mode: int = PublishMode.STRICT
    hrt_frequency_hz: int = 0
    """0 when the producer does not say."""

    def wire_dtypes(self, *, nine_is_float64: bool = False) -> list[np.dtype[np.generic]]:
        """How each signal's values travel in DATA."""
        shifted = nine_is_float64 or any(s.type_code == UNDOCUMENTED_FLOAT32 for s in self.signals)
        codes = {**TYPE_CODES, UNDOCUMENTED_FLOAT32: "f4", 9: "f8" if shifted else "f4"}
        return [
            np.dtype(QUANTISATIONS[s.quant_type].dtype if s.quant_type else codes[s.type_code])
            for s in self.signals
        ]


def encode_config(config: Config) -> bytes:
    parts = [struct.pack("<I", len(config.signals))]
    for signal in config.signals:
        name, *numbers, unit = astuple(signal)
        parts.append(DESCRIPTOR.pack(name.encode(), *numbers, unit.encode()))
    parts.append(struct.pack("<BQ", config.publish_mode, config.hrt_frequency_hz))
    return b"".join(parts)


def decode_config(payload: bytes, *, max_signals: int | None = None) -> Config:
    count = int.from_bytes(payload[:4], "little")
    end = 4 + count * DESCRIPTOR.size
    if len(payload) < end:
        raise CutConfigError(f"the CONFIG has {len(payload)} bytes, but {count} signals need {end}")
    if max_signals is not None and count > max_signals:
        raise ConfigError(f"the CONFIG has {count} signals, over the limit of {max_signals} (MaxSignals)")
    signals = tuple(_descriptor(payload, at) for at in range(4, end, DESCRIPTOR.size))
    for name, uses in Counter(signal.name for signal in signals).items():
        if uses > 1:
            raise ConfigError(f"the CONFIG has {uses} signals named {name!r}; give each its own name")
    trailer = payload[end:]
    mode = trailer[0] if trailer else PublishMode.STRICT
    if mode > max(PublishMode):
        raise ConfigError(f"the CONFIG has publish mode {mode}; 0, 1 and 2 are known")
    return Config(signals, mode, int.from_bytes(trailer[1:9], "little") if len(trailer) >= 9 else 0)


def _descriptor(payload: bytes, at: int) -> Descriptor:
    name, *numbers, unit = DESCRIPTOR.unpack_from(payload, at)
    fields: tuple[Any, ...] = (_text(name), *numbers, _text(unit))
    signal = Descriptor(*fields)
    if signal.type_code not in TYPE_CODES and signal.type_code != UNDOCUMENTED_FLOAT32:
        raise ConfigError(f"signal {signal.name!r} has type code {signal.type_code}; 0 to 10 are known")
    if signal.quant_type and signal.quant_type not in QUANTISATIONS:
        raise ConfigError(f"signal {signal.name!r} has quantisation {signal.quant_type}; 0 to 4 are known")
    return signal


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


def header_only(kind: PacketType) -> bytes:
    """A CONNECT, ACK or DISCONNECT."""
    return HEADER.pack(MAGIC, kind, 0, 0, 1, 0)


def is_udps(packet: bytes) -> bool:
    """Whether it has a sound header, and all the payload that this claims."""
    if len(packet) < HEADER_BYTES:
        return False
    magic, _, _, index, count, size_bytes = HEADER.unpack_from(packet)
    return bool(magic == MAGIC and index < count and HEADER_BYTES + size_bytes <= len(packet))


def fragment(
    kind: PacketType, counter: int, payload: bytes, datagram_bytes: int = DEFAULT_DATAGRAM_BYTES
) -> list[bytes]:
    room = datagram_bytes - HEADER_BYTES
    parts = [payload[at : at + room] for at in range(0, len(payload), room)]
    return [
        HEADER.pack(MAGIC, kind, counter % 2**32, index, len(parts), len(part)) + part
        for index, part in enumerate(parts)
    ]


LONGEST_ASSEMBLY_NS = 400_000_000
"""Less than the time between CONNECTs: a producer may give all its CONFIGs one counter."""


class ConfigParts:
    """Puts a CONFIG together from its fragments, in bounded memory, and never mixes two."""

    def __init__(self, max_signals: int) -> None:
        self._max_signals = max_signals
        self._parts: dict[int, bytes] = {}
        self._identity, self._started_ns, self._size_bytes = (0, 0), 0, 0
        self._is_refused = False

    def add(self, datagram: bytes, now_ns: int) -> bytes | None:
        """The payload, once it is whole. The datagram's header has been checked."""
        _, _, counter, index, count, size_bytes = HEADER.unpack_from(datagram)
        part = datagram[HEADER_BYTES : HEADER_BYTES + size_bytes]
        is_stale = now_ns - self._started_ns > LONGEST_ASSEMBLY_NS
        is_another = is_stale or (counter, count) != self._identity
        if self._is_refused and not is_another:
            return None
        if is_another or not self._parts or self._parts.get(index, part) != part:
            self._is_refused = False
            self._parts, self._identity, self._started_ns, self._size_bytes = {}, (counter, count), now_ns, 0
        self._size_bytes += 0 if index in self._parts else len(part)
        self._parts[index] = part
        if self._size_bytes > self._max_signals * DESCRIPTOR.size + MAX_DATAGRAM_BYTES:
            self._parts, self._is_refused = {}, True
            raise ConfigError(
                f"the CONFIG has more signals than the limit of {self._max_signals} (MaxSignals)"
            )
        if len(self._parts) < count:
            return None
        parts, self._parts = self._parts, {}
        return b"".join(parts[index] for index in range(count))
