"""A track's port: a Streamer that takes whole updates, and can tell when a receiver is behind."""

from __future__ import annotations

import socket
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.producer.encoding import ACCUMULATE_PREFIX
from pipeline.producer.replay.track import CLOCK, Track
from pipeline.producer.replay.updates import Update
from pipeline.producer.signals import Signal
from pipeline.producer.streamer import Streamer
from pipeline.wire import udps

SOCKETS = Path("/proc/net/udp")
MAX_BACKLOG_BYTES = 40_000
"""With what is sent before the next look, it fits Linux's default buffer of 208 KiB."""
DATAGRAM_OVERHEAD_BYTES = 900
"""About what the kernel adds to a datagram in a socket's buffer."""


class Outlet(Streamer):
    def __init__(self, track: Track, most_rows: int, **options: Any) -> None:
        self._usual = _with_clocks(track.signals, [*track.clocks, Signal(CLOCK, "uint64", unit="ns")])
        super().__init__(self._usual, mode="accumulate", cycles=most_rows, **options)
        self._unchecked_bytes = 0

    def send_update(self, update: Update, *, more: bool = False) -> None:
        """`more` is as for `send`."""
        if update.part_cycle:
            self.reconfigure(_with_clocks(update.part_cycle.signals, update.part_cycle.clocks))
        self._has_more = more
        payload = b"".join(
            [ACCUMULATE_PREFIX.pack(update.first_ns, update.rows), *(part.data for part in update.values)]
        )
        counter = self._update_count + update.skips_a_number
        datagrams = udps.fragment(udps.PacketType.DATA, counter, payload, self._datagram_bytes)
        self._publish(datagrams)
        self._update_count = counter + 1
        self._unchecked_bytes += len(payload) + DATAGRAM_OVERHEAD_BYTES * len(datagrams)
        if update.part_cycle:
            self.reconfigure(self._usual)

    def has_receiver_behind(self) -> bool:
        """UDPS has no flow control, but Linux shows the backlog of each socket on this machine."""
        if self._unchecked_bytes < MAX_BACKLOG_BYTES:
            return False
        self._audience.flush()  # Or the backlog would not show it.
        if max(_backlogs_bytes(self.clients).values(), default=0) > MAX_BACKLOG_BYTES:
            return True
        self._unchecked_bytes = 0
        return False


def _with_clocks(signals: Sequence[Signal], clocks: Sequence[Signal]) -> list[Signal]:
    """The recording of a replay has our clocks' names among its own, so ours make way."""
    suffix = ""
    while {clock.name + suffix for clock in clocks} & {signal.name for signal in signals}:
        suffix += "_"
    timed = [replace(signal, time_signal=f"{signal.time_signal}{suffix}") for signal in signals]
    return timed + [replace(clock, name=clock.name + suffix) for clock in clocks]


def _backlogs_bytes(clients: list[tuple[str, int]]) -> Counter[str]:
    """By port: a hub has many sockets on one."""
    names, backlogs_bytes = set(), Counter[str]()
    for host, port in clients:
        names.add(f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}")
        if host.startswith("127."):  # It may be bound to every address.
            names.add(f"00000000:{port:04X}")
    with suppress(OSError):
        for row in map(str.split, SOCKETS.read_text().splitlines()[1:]):
            if row[1] in names:
                backlogs_bytes[row[1]] += int(row[4].partition(":")[2], 16)
    return backlogs_bytes
