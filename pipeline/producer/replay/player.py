"""Serves tracks, each on its own port and thread."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

from pipeline.errors import PipelineError
from pipeline.producer.replay.outlet import Outlet
from pipeline.producer.replay.pacing import Pacer
from pipeline.producer.replay.track import Track
from pipeline.producer.replay.updates import Cutter
from pipeline.wire import udps

logger = logging.getLogger(__name__)

CLIENT_POLL_S = 0.02
BACKLOG_POLL_S = 0.0005
NOTABLE_WAIT_S = 10


@dataclass(frozen=True)
class Playing:
    speed: float = 1.0
    loop: bool = False
    max_gap_ns: int | None = None


class _Deck:
    """Plays one track."""

    def __init__(self, track: Track, playing: Playing, stopping: threading.Event, **options: Any) -> None:
        self.first_ns = int(next(track.chunks()).time_ns[0])
        self.cutter = Cutter(track, playing.speed, playing.max_gap_ns)
        self.outlet = Outlet(track, self.cutter.most_rows, **options)
        self.pacer = Pacer(playing.speed)
        self.rows = self._last_ns = 0
        self._stopping = stopping

    def play(self, shift_ns: int) -> int:
        """One pass. Returns the time of its last row."""
        try:
            updates = self.cutter.updates(shift_ns, is_repeat=self.rows > 0)
            for update in self.pacer.paced(updates, self._wait_until):
                self.outlet.send_update(update, more=self.pacer.is_next_due)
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
        while self.outlet.has_receiver_behind() and not self._stopping.wait(BACKLOG_POLL_S):
            pass
        return None if self._stopping.is_set() else time.monotonic()


class Player:
    """Opens a port for each track: `port` and those after it, or any free ones if that is 0.

    The other options are a Streamer's. Every method returns soon after `stopping` is set.
    """

    def __init__(
        self,
        tracks: Sequence[Track],
        playing: Playing,
        stopping: threading.Event,
        *,
        host: str = "127.0.0.1",
        port: int = udps.DEFAULT_PORT,
        **options: Any,
    ) -> None:
        self._playing, self._stopping = playing, stopping
        self._decks: list[_Deck] = []
        if options.get("multicast_group") and len(tracks) > 1:
            raise PipelineError(
                f"it needs {len(tracks)} streams, and a group takes one; choose with --source or --signal"
            )
        if host.startswith("127.") and not options.get("multicast_group"):
            options["datagram_bytes"] = udps.MAX_DATAGRAM_BYTES
        with ExitStack() as outlets:
            for number, track in enumerate(tracks):
                deck = _Deck(track, playing, stopping, host=host, port=port and port + number, **options)
                outlets.enter_context(deck.outlet)
                self._decks.append(deck)
            self._outlets = outlets.pop_all()

    @property
    def ports(self) -> list[int]:
        return [deck.outlet.port for deck in self._decks]

    @property
    def rows_sent(self) -> int:
        return sum(deck.rows for deck in self._decks)

    def wait_for_clients(self) -> bool:
        """Until each port has one."""
        while not all(deck.outlet.clients for deck in self._decks):
            if self._stopping.wait(CLIENT_POLL_S):
                return False
        return True

    def play(self) -> None:
        """The clock starts as Unix time, so that `Clock = utc` lines the tracks up exactly."""
        first_ns, start_ns = min(deck.first_ns for deck in self._decks), time.time_ns()
        pause_ns = max(deck.cutter.pause_ns for deck in self._decks)
        for deck in self._decks:
            deck.pacer.start(start_ns, time.monotonic())
        with ThreadPoolExecutor(len(self._decks)) as threads:
            while not self._stopping.is_set():
                passes = [threads.submit(deck.play, start_ns - first_ns) for deck in self._decks]
                start_ns = max(each.result() for each in passes) + pause_ns
                if not self._playing.loop:
                    return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outlets.close()
