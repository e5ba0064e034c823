"""The streams that the C sender plays: noise in several shapes of update, as UDPS or as SPEAD."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.wire.udps import (
    DEFAULT_DATAGRAM_BYTES,
    HEADER_BYTES,
    TYPE_CODES,
    Config,
    Descriptor,
    PacketType,
    TimeMode,
    encode_config,
    fragment,
)

RATE_HZ = 50e6
DATAGRAM_SAMPLES = 680
DATAGRAM_PERIOD_NS = 13_600
"""That of 50 MS/s of int16. Every shape has it, so that the system's share of the work is alike."""
LOOP_DATAGRAMS = 1536
HEAP_DATAGRAMS = 256
"""Python then sees a SPEAD heap every 3.5 ms, which is how often the ingest wakes."""
SPEAD_ITEM = 0x1000

_CODES = {name: code for code, name in TYPE_CODES.items()}
_QUANTISED_U16 = 3


class Tape(NamedTuple):
    """As c/sender.c describes it."""

    greetings: list[bytes]
    loop: list[bytes]
    lap_updates: int
    lap_ns: int = 0
    time_words: int = 0


@dataclass(frozen=True)
class Shape:
    wire_type: str
    elements: int = 1
    signals: int = 1
    stamps: int = 0
    """How many elements its time signal has. Without one it is timed by the hrt."""
    is_quantised: bool = False
    datagram_period_ns: int = DATAGRAM_PERIOD_NS

    @property
    def fragments(self) -> int:
        size_bytes = 8 * (1 + self.stamps) + self.update_samples * np.dtype(self.wire_type).itemsize
        return -(-size_bytes // (DEFAULT_DATAGRAM_BYTES - HEADER_BYTES))

    @property
    def update_samples(self) -> int:
        return self.signals * self.elements

    @property
    def update_ns(self) -> int:
        return self.fragments * self.datagram_period_ns

    @property
    def rate_hz(self) -> float:
        """Of one signal."""
        return self.elements * 1e9 / self.update_ns

    def macros(self, keep_s: float) -> dict[str, object]:
        """For c/pairs.c."""
        return {
            "VALUE": "float" if self.wire_type == "f4" else f"{np.dtype(self.wire_type).name}_t",
            "ELEMENTS": self.elements,
            "SIGNALS": self.signals,
            "STAMPS": self.stamps,
            "QUANTISED": int(self.is_quantised),
            "STEP_S": 1 / self.rate_hz,
            "RING_SAMPLES": round(self.rate_hz * keep_s),
        }

    def tape(self) -> Tape:
        rng, updates, loop = np.random.default_rng(0), LOOP_DATAGRAMS // self.fragments, []
        for counter in range(updates):
            start_ns = counter * self.update_ns
            # With jitter, or the store would find them even and keep only the first.
            stamps_ns = start_ns + np.arange(self.stamps) * 1e9 / self.rate_hz
            stamps_ns[1:] += rng.uniform(0, 0.25e9 / self.rate_hz, self.stamps)[1:]
            payload = np.array([start_ns, *stamps_ns], np.uint64).tobytes()
            loop += fragment(
                PacketType.DATA, counter, payload + _noise(rng, self.wire_type, self.update_samples)
            )
        greetings = fragment(PacketType.CONFIG, 0, encode_config(self._config()))
        return Tape(greetings, loop, updates, updates * self.update_ns, 1 + self.stamps)

    def _config(self) -> Config:
        fields: dict[str, object] = {"type_code": _CODES["f4" if self.is_quantised else self.wire_type]}
        if self.is_quantised:
            fields |= {"quant_type": _QUANTISED_U16, "range_min": -10.0, "range_max": 10.0}
        if self.elements > 1:
            fields |= {"num_dimensions": 1, "num_cols": self.elements, "time_signal_index": 0}
            fields["time_mode"] = TimeMode.FULL_ARRAY if self.stamps > 1 else TimeMode.FIRST_SAMPLE
            fields["sampling_rate_hz"] = 0.0 if self.stamps > 1 else self.rate_hz
        time = Descriptor("Time", _CODES["u8"], num_dimensions=int(self.stamps > 1), num_cols=self.stamps)
        probes = [Descriptor(f"Probe{number or ''}", **fields) for number in range(self.signals)]
        return Config(tuple([time] * bool(self.stamps) + probes), hrt_frequency_hz=10**9)


INT16 = Shape("i2", DATAGRAM_SAMPLES, stamps=1)

STOCK_SIGNALS = f"Counter:uint32,Time:uint64,Probe:int16[{DATAGRAM_SAMPLES}]"


def stock_tape() -> Tape:
    """The samples of INT16, as a stock UDPSender with STOCK_SIGNALS sends them. Time counts nanoseconds."""
    rng = np.random.default_rng(0)
    loop = [
        struct.pack("<IQ", counter, counter * DATAGRAM_PERIOD_NS) + _noise(rng, "i2", DATAGRAM_SAMPLES)
        for counter in range(LOOP_DATAGRAMS)
    ]
    return Tape([], loop, LOOP_DATAGRAMS, LOOP_DATAGRAMS * DATAGRAM_PERIOD_NS)


def spead_tape() -> Tape:
    """The samples of INT16, as many to a datagram, in SPEAD-64-48 heaps of one item."""
    rng, heaps, size_bytes = np.random.default_rng(0), LOOP_DATAGRAMS // HEAP_DATAGRAMS, 2 * DATAGRAM_SAMPLES
    loop = []
    for number in range(heaps * HEAP_DATAGRAMS):
        heap, place = divmod(number, HEAP_DATAGRAMS)
        # The heap's counter and size, and this payload's offset and size.
        fields = enumerate((1 + heap, HEAP_DATAGRAMS * size_bytes, place * size_bytes, size_bytes), 1)
        pointers = [1 << 63 | item << 48 | value for item, value in fields] + [SPEAD_ITEM << 48] * (
            place == 0
        )
        head = struct.pack(f">4BI{len(pointers)}Q", 0x53, 4, 2, 6, len(pointers), *pointers)
        loop.append(head + _noise(rng, "i2", DATAGRAM_SAMPLES))
    return Tape([], loop, heaps)


def _noise(rng: np.random.Generator, wire_type: str, count: int) -> bytes:
    if wire_type == "f4":
        return rng.standard_normal(count, np.float32).tobytes()
    return rng.bytes(count * np.dtype(wire_type).itemsize)
