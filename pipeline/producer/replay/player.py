"""Send streams, each from its own port and thread, and no faster than a receiver on this machine reads."""

from __future__ import annotations

import logging
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pipeline.errors import PipelineError
from pipeline.producer.replay.streams import CLOCK, Stream
from pipeline.producer.replay.updates import Pacer, Update, UpdateCutter
from pipeline.producer.signals import ACCUMULATE_PREFIX, Signal
from pipeline.producer.streamer import Streamer
from pipeline.wire import udps

logger = logging.getLogger(__name__)

CLIENT_POLL_S = 0.02
BACKLOG_POLL_S = 0.0005
NOTABLE_WAIT_S = 10

SOCKETS = Path("/proc/net/udp")
MAX_BACKLOG_BYTES = 40_000
"""With what is sent before the next look, it fits Linux's default buffer of 208 KiB."""
DATAGRAM_OVERHEAD_BYTES = 900
"""About what the kernel adds to a datagram in a socket's buffer."""


@dataclass(frozen=True)
class PlayOptions:
    speed: float = 1.0
    loop: bool = False
    max_gap_ns: int | None = None


class Player:
    """Opens a port for each stream: `port` and those after it, or any free ones if that is 0.

    The other options are a Streamer's. Every method returns soon after `stopping` is set.
    """

    def __init__(
        self,
        streams: Sequence[Stream],
        play_options: PlayOptions,
        stopping: threading.Event,
        *,
        host: str = "127.0.0.1",
        port: int = udps.DEFAULT_PORT,
        **options: Any,
    ) -> None:
        self._play_options, self._stopping = play_options, stopping
        self._players: list[_StreamPlayer] = []
        if options.get("multicast_group") and len(streams) > 1:
            raise PipelineError(
                f"it needs {len(streams)} streams, and a group takes one; choose with --source or --signal"
            )
        if host.startswith("127.") and not options.get("multicast_group"):
            options["datagram_bytes"] = udps.MAX_DATAGRAM_BYTES
        with ExitStack() as streamers:
            for number, stream in enumerate(streams):
                player = _StreamPlayer(
                    stream, play_options, stopping, host=host, port=port and port + number, **options
                )
                streamers.enter_context(player.streamer)
                self._players.append(player)
            self._streamers = streamers.pop_all()

    @property
    def ports(self) -> list[int]:
        return [player.streamer.port for player in self._players]

    @property
    def rows_sent(self) -> int:
        return sum(player.rows for player in self._players)

    def wait_for_clients(self) -> bool:
        """Until each port has one."""
        while not all(player.streamer.clients for player in self._players):
            if self._stopping.wait(CLIENT_POLL_S):
                return False
        return True

    def play(self) -> None:
        """The clock starts as Unix time, so that `Clock = utc` lines the streams up exactly."""
        first_ns, start_ns = min(player.first_ns for player in self._players), time.time_ns()
        pause_ns = max(player.cutter.pause_ns for player in self._players)
        for player in self._players:
            player.pacer.start(start_ns, time.monotonic())
        with ThreadPoolExecutor(len(self._players)) as threads:
            while not self._stopping.is_set():
                passes = [threads.submit(player.play, start_ns - first_ns) for player in self._players]
                start_ns = max(each.result() for each in passes) + pause_ns
                if not self._play_options.loop:
                    return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._streamers.close()


class _StreamPlayer:
    """Plays one stream."""

    def __init__(
        self, stream: Stream, play_options: PlayOptions, stopping: threading.Event, **options: Any
    ) -> None:
        self.first_ns = int(next(stream.blocks()).time_ns[0])
        self.cutter = UpdateCutter(stream, play_options.speed, play_options.max_gap_ns)
        self.streamer = UpdateStreamer(stream, self.cutter.max_rows, **options)
        self.pacer = Pacer(play_options.speed)
        self.rows = self._last_ns = 0
        self._stopping = stopping

    def play(self, shift_ns: int) -> int:
        """One pass. Returns the time of its last row."""
        try:
            updates = self.cutter.updates(shift_ns, is_repeat=self.rows > 0)
            for update in self.pacer.paced(updates, self._wait_until):
                self.streamer.send_update(update, more=self.pacer.is_next_due)
                self.rows += update.rows
                self._last_ns = update.last_ns
        except BaseException:
            self._stopping.set()
            raise
        return self._last_ns

    def _wait_until(self, due_s: float) -> float | None:
        wait_s = due_s - time.monotonic()
        if wait_s > NOTABLE_WAIT_S:
            logger.info("the next sample is %.0f s away; --max-gap shortens such waits", wait_s)
        if wait_s > 0:
            self._stopping.wait(min(wait_s, threading.TIMEOUT_MAX))
        while self.streamer.has_receiver_behind() and not self._stopping.wait(BACKLOG_POLL_S):
            pass
        return None if self._stopping.is_set() else time.monotonic()


class UpdateStreamer(Streamer):
    """A stream's port: a Streamer that takes whole updates, and can tell when a receiver is behind."""

    def __init__(self, stream: Stream, max_rows: int, **options: Any) -> None:
        self._usual = _with_clocks(stream.signals, [*stream.clocks, Signal(CLOCK, "uint64", unit="ns")])
        super().__init__(self._usual, mode="accumulate", cycles=max_rows, **options)
        self._unchecked_bytes = 0

    def send_update(self, update: Update, *, more: bool = False) -> None:
        """`more` is as for `send`."""
        if update.part_cycle:
            self.reconfigure(_with_clocks(update.part_cycle.signals, update.part_cycle.clocks))
        self._has_more = more
        prefix = ACCUMULATE_PREFIX.pack(update.first_ns, update.rows)
        payload = b"".join([prefix, *(part.data for part in update.values)])
        self._update_count += update.skips_a_number
        datagrams = self._next_datagrams(payload)
        self._publish(datagrams)
        self._unchecked_bytes += len(payload) + DATAGRAM_OVERHEAD_BYTES * len(datagrams)
        if update.part_cycle:
            self.reconfigure(self._usual)

    def has_receiver_behind(self) -> bool:
        """UDPS has no flow control, but Linux shows the backlog of each socket on this machine."""
        if self._unchecked_bytes < MAX_BACKLOG_BYTES:
            return False
        self._server.flush()  # Or the backlog would not show it.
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
