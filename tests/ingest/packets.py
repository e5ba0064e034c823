"""Datagrams for tests to send."""

import struct

import numpy as np

from pipeline.wire import udps
from pipeline.wire.udps import Config, Descriptor, PacketType, PublishMode, TimeMode

US, MS, S = 10**3, 10**6, 10**9
CODES = {dtype: code for code, dtype in udps.TYPE_CODES.items()}


def signal(name, dtype="f4", elements=1, mode=TimeMode.PACKET, rate_hz=0.0, **fields):
    """Unless it is timed by the packet, its time signal is the CONFIG's first."""
    defaults = {
        "type_code": CODES[dtype],
        "num_dimensions": int(elements > 1),
        "num_rows": elements,
        "time_signal_index": 0 if mode else udps.NO_TIME_SIGNAL,
    }
    return Descriptor(name, time_mode=mode, sampling_rate_hz=rate_hz, **defaults | fields)


class Format:
    """A CONFIG, and the updates that go with it."""

    def __init__(self, *signals, mode=PublishMode.STRICT, hrt_hz=S):
        self.config = Config(signals, mode, hrt_hz)
        self.payload = udps.encode_config(self.config)
        self.dtypes = self.config.wire_dtypes()

    def announcement(self, counter=0):
        return udps.fragment(PacketType.CONFIG, counter, self.payload)

    def update(self, counter, hrt, *values, cycles=1, datagram_bytes=udps.DEFAULT_DATAGRAM_BYTES):
        """`values` has an array, or one number to repeat, for each signal."""
        payload = struct.pack("<Q", hrt)
        if self.config.publish_mode == PublishMode.ACCUMULATE:
            payload += struct.pack("<I", cycles)
        for descriptor, dtype, given in zip(self.config.signals, self.dtypes, values, strict=True):
            payload += np.full(cycles * descriptor.elements, given, dtype).tobytes()
        return udps.fragment(PacketType.DATA, counter, payload, datagram_bytes)


def scalar(**options):
    """`v`, timed by the hrt."""
    return Format(signal("v", "i8"), **options)


def bursts(elements=10, rate_hz=10e3, time_type="u8", mode=TimeMode.FIRST_SAMPLE, **options):
    """`t`, and `v` anchored to it."""
    return Format(signal("t", time_type), signal("v", "i8", elements, mode, rate_hz), **options)
