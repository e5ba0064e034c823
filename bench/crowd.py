"""Many sources of 1 MS/s from one thread. As many C senders, which spin, would leave the hub no core."""

from __future__ import annotations

import socket
import struct
import threading
import time
from contextlib import ExitStack
from typing import Self

import numpy as np

from bench.hub import wait_for
from pipeline.client.local import LocalHub
from pipeline.producer.server import UDP_SEGMENT
from pipeline.wire import udps

RATE_HZ = 1e6
SAMPLES = 680
PERIOD_NS = round(SAMPLES * 1e9 / RATE_HZ)
MAX_AT_ONCE = 32
_CODES = {name: code for code, name in udps.TYPE_CODES.items()}
_PROBE = udps.Descriptor(
    "Probe",
    _CODES["i2"],
    num_dimensions=1,
    num_cols=SAMPLES,
    sampling_rate_hz=RATE_HZ,
    time_mode=udps.TimeMode.FIRST_SAMPLE,
    time_signal_index=0,
)
_CONFIG = udps.Config((udps.Descriptor("Time", _CODES["u8"]), _PROBE), hrt_frequency_hz=10**9)
_STAMPS = struct.Struct("<QQ")


def _datagram(number: int, samples: bytes) -> bytes:
    first_ns = number * PERIOD_NS
    return udps.fragment(udps.PacketType.DATA, number, _STAMPS.pack(first_ns, first_ns) + samples)[0]


class Crowd(ExitStack):
    """Its sources are the hub's, and stream int16 noise, for as long as it is entered.

    When it is behind, all that are due of a source go in one call.
    """

    def __init__(self, hub: LocalHub, count: int) -> None:
        super().__init__()
        self._hub, self._count = hub, count
        self._stopping = threading.Event()
        self._sockets: list[socket.socket] = []
        self._thread = threading.Thread(target=self._stream)
        self._sent_each = self._calls_each = 0

    def __enter__(self) -> Self:
        self._sockets = [self._add_source() for _ in range(self._count)]
        self._thread.start()
        self.callback(self._stop)
        return self

    @property
    def sent(self) -> int:
        return self._sent_each * self._count

    @property
    def datagrams_per_call(self) -> float:
        return self._sent_each / self._calls_each

    def count_lost(self) -> int:
        """Ends the streams. Returns how many datagrams the hub has not stored."""
        self._stop()
        for udp in self._sockets:
            udp.send(udps.header_only(udps.PacketType.DISCONNECT))
        wait_for(lambda: all(source.state != "connected" for source in self._hub.sources()))
        return self.sent - sum(source.total_received for source in self._hub.sources())

    def _add_source(self) -> socket.socket:
        udp = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        self.callback(self._hub.remove_source, self._hub.add_source(f"127.0.0.1:{udp.getsockname()[1]}"))
        return udp

    def _stream(self) -> None:
        for udp in self._sockets:
            udp.settimeout(30)
            udp.connect(udp.recvfrom(1)[1])
            udp.settimeout(None)
        for udp in self._sockets:
            udp.send(udps.fragment(udps.PacketType.CONFIG, 0, udps.encode_config(_CONFIG))[0])
            udp.setsockopt(socket.SOL_UDP, UDP_SEGMENT, len(_datagram(0, bytes(2 * SAMPLES))))
        noise = [
            row.tobytes() for row in np.random.default_rng(0).integers(-9999, 9999, (999, SAMPLES), "i2")
        ]
        start_ns = time.monotonic_ns()
        while not self._stopping.is_set():
            time.sleep(max(0, start_ns + (self._sent_each + 1) * PERIOD_NS - time.monotonic_ns()) / 1e9)
            end = min((time.monotonic_ns() - start_ns) // PERIOD_NS, self._sent_each + MAX_AT_ONCE)
            datagrams = [_datagram(k, noise[k % len(noise)]) for k in range(self._sent_each, end)]
            message = b"".join(datagrams)
            for udp in self._sockets:
                udp.send(message)
            self._sent_each, self._calls_each = end, self._calls_each + 1

    def _stop(self) -> None:
        self._stopping.set()
        self._thread.join()
