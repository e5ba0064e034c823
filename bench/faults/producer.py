"""A UDPS producer that streams the known sequence, misbehaves on request, and keeps the ledger."""

from __future__ import annotations

import random
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from bench.faults.ledger import STEP_NS, UPDATE_NS, UPDATE_SAMPLES, Ledger
from pipeline.producer.server import UDP_SEGMENT
from pipeline.producer.signals import Encoder, Signal
from pipeline.wire import udps
from pipeline.wire.udps import PacketType, PublishMode

SIGNAL = "Count"
MUDDLED_SHARE = 0.2
MAX_HELD_DATAGRAMS = 32
FLOODED_UPDATES = 0, 100
"""A hub picks a socket by the counter. Junk for these, ahead of now, fills those of the next 2 s."""


def now_ns() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class Producer:
    """It has one client, the last to CONNECT. Samples that are due while it has none are sent to nobody."""

    def __init__(self, label: str, seed: int, wall_offset_ns: int) -> None:
        self._port = 0
        self._open()
        self.addr = f"127.0.0.1:{self._port}"
        self._dice, self._origin_ns = random.Random(seed), now_ns()
        self.ledger = Ledger(label, self._origin_ns + wall_offset_ns)
        self.connections: list[int] = []
        """For each CONNECT, the first sample that was sent after its answer."""
        self.newcomers: list[int] = []
        """Those of them that came from another address than the client's, as a new ingest's do."""
        self.repeats = self.reorders = False
        self._client: tuple[str, int] | None = None
        self._next = self._counter = self._configs = self._drops = self._deaf_until = 0
        self._held: list[bytes] = []
        self._is_idle = False
        """Whether samples pass unsent and uncounted, as between two runs."""
        self._cues: dict[int, Callable[[], None]] = {}
        """What to do before a sample's update."""
        self._backlog: list[list[bytes]] = []
        self._stalled_until = self._backlog_pace = 0
        self._configure()
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._stream, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._socket.close()

    def drop(self, updates: int) -> int:
        """Each loses one or all of its datagrams. Like the next three, returns the first sample affected."""
        with self._lock:
            self._flush()
            self._drops = updates
            return self._next

    def restart(self, *, deaf_s: float | None = None) -> int:
        """The clock and the counter begin again. One that is deaf for a while has forgotten its client."""
        with self._lock:
            self._begin_run()
            if deaf_s is not None:
                self._client, self._deaf_until = None, self._next + round(deaf_s * 1e9 / STEP_NS)
            return self._next

    def relaunch(self, away_updates: int) -> int:
        """Its port is closed for so long, and then a new run begins, with no client."""
        with self._lock:
            self._end_run()
            self._socket.close()
            self._client = None
            self._cues[self._next + away_updates * UPDATE_SAMPLES] = self._reopen
            return self._next

    def shoot(self, idle_updates: int, runs: list[tuple[int, int]]) -> list[int]:
        """Runs, each after a silence, and the last without end. Returns where each silence begins.

        A run is how many of its first updates are lost, and how many then arrive.
        """
        with self._lock:
            self._end_run()
            silences = [self._next]
            for lost, arriving in runs:
                start = silences[-1] + idle_updates * UPDATE_SAMPLES
                self._cues[start] = partial(self._begin_run, lost)
                silences.append(start + (lost + arriving) * UPDATE_SAMPLES)
            self._cues |= dict.fromkeys(silences[1:-1], self._end_run)
            return silences[:-1]

    def stall(self, updates: int, backlog_pace: int) -> int:
        """Keep so many back, and then send `backlog_pace` in the time of one, until none is left."""
        with self._lock:
            self._flush()
            self._stalled_until, self._backlog_pace = self._next + updates * UPDATE_SAMPLES, backlog_pace
            return self._next

    def run_ahead(self, updates: int) -> int:
        """Send so many at once, as a simulation might, and restart. The ledger's times no longer hold."""
        with self._lock:
            for _ in range(updates):
                self._send_update()
            self._origin_ns -= updates * UPDATE_NS
            self._begin_run()
            return self._next

    def reconfigure(self, *, is_announced: bool = True) -> int:
        with self._lock:
            self._flush()
            self._configure()
            if is_announced:
                self._send(self._config)
            return self._next

    def flood(self, size_bytes: int) -> int:
        """Send junk, of falling sizes so that it leaves no room in a buffer that it fills."""
        with self._lock:
            self._flush()
            for ahead in FLOODED_UPDATES:
                junk = udps.HEADER.pack(0, PacketType.DATA, self._counter + ahead, 0, 2, 0)
                self._send([junk.ljust(60_000)] * (size_bytes // 60_000) + [junk] * 200)
            return self._next

    def _open(self) -> None:
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", self._port))
        self._port = self._socket.getsockname()[1]

    def _reopen(self) -> None:
        self._open()
        self._begin_run()

    def _begin_run(self, lost_updates: int = 0) -> None:
        self._flush()
        self.ledger.epochs.append(self._next)
        self._counter, self._is_idle, self._drops = 0, False, lost_updates

    def _end_run(self) -> None:
        self._flush()
        self._is_idle = True

    def _configure(self) -> None:
        count = Signal(
            SIGNAL, "uint32", UPDATE_SAMPLES, time_mode="first", rate_hz=1e9 / STEP_NS, time_signal="Time"
        )
        # Before the sequence, so that DATA read by the wrong CONFIG could not pass for right.
        self._extras = {f"Extra{number}": number for number in range(self._configs % 3)}
        signals = [Signal("Time", "uint64"), *(Signal(name, "int16") for name in self._extras), count]
        self._encoder = Encoder(signals, PublishMode.STRICT)
        payload = udps.encode_config(self._encoder.config)
        self._config = udps.fragment(PacketType.CONFIG, self._configs, payload)
        self._configs += 1

    def _stream(self) -> None:
        while not self._stopping.wait((self._origin_ns + self._next * STEP_NS + UPDATE_NS - now_ns()) / 1e9):
            with self._lock:
                if cue := self._cues.pop(self._next, None):
                    cue()
                if self._is_idle:
                    self.ledger.sent = self._next = self._next + UPDATE_SAMPLES
                else:
                    self._answer()
                    self._send_update()

    def _answer(self) -> None:
        with suppress(BlockingIOError):
            while True:
                header, sender = self._socket.recvfrom(udps.HEADER_BYTES, socket.MSG_DONTWAIT)
                if udps.HEADER.unpack(header)[1] == PacketType.CONNECT and self._next >= self._deaf_until:
                    self._flush()
                    self.newcomers += [self._next] * (sender != self._client)
                    self._client = sender
                    self._send(self._config)
                    self.connections.append(self._next)

    def _send_update(self) -> None:
        first_ns = (self._next - self.ledger.epochs[-1]) * STEP_NS
        values = {"Time": first_ns, SIGNAL: np.arange(self._next, self._next + UPDATE_SAMPLES, dtype="u4")}
        payload = self._encoder.payload(first_ns + UPDATE_NS, [self._encoder.cycle(values | self._extras)])
        half_bytes = udps.HEADER_BYTES + len(payload) // 2
        datagrams = udps.fragment(PacketType.DATA, self._counter, payload, half_bytes)
        self._next, self._counter = self._next + UPDATE_SAMPLES, self._counter + 1
        if self._next <= self._stalled_until or self._backlog:
            self._work_off_backlog(datagrams)
            return
        if self._drops:
            self._drops -= 1
            datagrams = self._dice.sample(datagrams, self._dice.randrange(len(datagrams)))
        if self.repeats and self._dice.random() < MUDDLED_SHARE:
            datagrams += datagrams[: self._dice.randint(1, 2)]
        self._held += datagrams
        if not (
            self.reorders and self._dice.random() < MUDDLED_SHARE and len(self._held) < MAX_HELD_DATAGRAMS
        ):
            self._flush()

    def _work_off_backlog(self, newest: list[bytes]) -> None:
        """This lateness is not the ledger's, since the hub must see through it."""
        self._backlog.append(newest)
        self.ledger.sent = self._next
        if self._next > self._stalled_until:
            for datagrams in self._backlog[: self._backlog_pace]:
                self._send_at_once(datagrams)
            del self._backlog[: self._backlog_pace]

    def _flush(self) -> None:
        ledger, first = self.ledger, self.ledger.sent
        if first == self._next:
            return
        if self.reorders:
            self._dice.shuffle(self._held)
        ledger.sent = self._next
        self._send_at_once(self._held)
        self._held = []
        ledger.latest_ns = max(ledger.latest_ns, now_ns() - self._origin_ns - first * STEP_NS - UPDATE_NS)

    def _send_at_once(self, datagrams: list[bytes]) -> None:
        """In one call, which Linux cuts up.

        A sender that lost its core between two datagrams could outlast the hub's wait for the second, and
        cause a loss that nobody injected.
        """
        if self._client and datagrams:
            size = socket.SOL_UDP, UDP_SEGMENT, struct.pack("H", len(datagrams[0]))
            self._socket.sendmsg(datagrams, [size], 0, self._client)

    def _send(self, datagrams: list[bytes]) -> None:
        for datagram in datagrams if self._client else ():
            self._socket.sendto(datagram, self._client)
