"""Receivers that each have a sender of their own, and take turns at being sent to."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.hub import running_hub, wait_for
from bench.sender import Sender, compile_c, playing
from bench.streams import DATAGRAM_PERIOD_NS, HEAP_DATAGRAMS, INT16, Shape, spead_tape
from pipeline.client.local import LocalHub
from pipeline.control.status import read_status
from pipeline.protocol.settings import HubSettings
from pipeline.store.retention import Retention

WINDOW_S = 0.2
KEEP_S = Retention(0, WINDOW_S).keep_s
"""What the ingest keeps raw for that window, and so the peers too. For INT16 as float64 pairs it is 1 GB."""
WARM_UP_S, LEAD_IN_S, TURN_S = 2.5, 0.25, 1.0
"""The first fills the rings. Turns are short, since a shared machine changes speed from second to second."""
BUFFER_BYTES = HubSettings().socket_buffer_bytes


@dataclass
class Receiver:
    sender: Sender
    pid: int
    update_datagrams: int
    count_updates: Callable[[], int]
    """Once the sender has left."""
    is_peer: bool = True
    at_once: tuple[int, int] = (1, 1)
    """As `Sender.order` takes it."""

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Between its turns a peer is stopped, or its polling would disturb the others."""
        os.kill(self.pid, signal.SIGCONT)
        yield
        if self.is_peer:
            time.sleep(0.02)
            os.kill(self.pid, signal.SIGSTOP)

    def order(
        self, duration_s: float, period_ns: float = DATAGRAM_PERIOD_NS, at_once: tuple[int, int] | None = None
    ) -> None:
        updates = round(duration_s * 1e9 / period_ns / self.update_datagrams)
        self.sender.order(updates * self.update_datagrams, period_ns, at_once or self.at_once)

    def warm_up(self, duration_s: float) -> None:
        with self.turn():
            self.order(duration_s)
            self.sender.wait()

    def datagram_cpu_s(self) -> float:
        """Over one turn, for all its threads."""
        clock = ~self.pid << 3 | 2  # As clock_getcpuclockid(3) gives it.
        with self.turn():
            self.order(LEAD_IN_S)
            self.order(TURN_S)
            (before, start_s), (sent, end_s) = (
                (self.sender.wait(), time.clock_gettime(clock)) for _ in range(2)
            )
        return (end_s - start_s) / (sent - before)

    def finish(self) -> int:
        """Returns how many datagrams were in the updates that it did not get whole."""
        os.kill(self.pid, signal.SIGCONT)
        self.sender.leave()
        return self.sender.sent - self.count_updates() * self.update_datagrams


class Field(ExitStack):
    """Starts receivers, warms each up, and ends them when it is closed."""

    def __init__(self, hub: LocalHub, buffer_bytes: int = BUFFER_BYTES) -> None:
        super().__init__()
        self._hub, self._buffer_bytes = hub, buffer_bytes
        self._directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._sender = compile_c("sender", self._directory)

    def ingest(self, shape: Shape) -> Receiver:
        hub, sender = self._hub, self.enter_context(playing(self._sender, shape.tape()))
        source_id = hub.add_source(f"127.0.0.1:{sender.port}", silence_s=3600)
        self.callback(hub.remove_source, source_id)

        def find_pid() -> int | None:
            processes = read_status(hub.instance).processes
            return next((each.pid for each in processes if each.source == source_id), None)

        def count_updates() -> int:
            (source,) = wait_for(lambda: [each for each in hub.sources() if each.state == "disconnected"])
            return source.total_received

        receiver = Receiver(sender, wait_for(find_pid), shape.fragments, count_updates, is_peer=False)
        receiver.warm_up(WARM_UP_S)
        return receiver

    def discard(self, **macros: object) -> Receiver:
        return self._c_peer("discard", INT16, macros)

    def pairs(self, shape: Shape, *, by_batches: bool = False) -> Receiver:
        return self._c_peer("pairs", shape, shape.macros(KEEP_S) | {"BY_BATCHES": int(by_batches)})

    def fill(self) -> Receiver:
        return self._c_peer("fill", INT16, {})

    def spead2(self) -> Receiver:
        sender = self.enter_context(playing(self._sender, spead_tape()))
        kept_heaps = round(KEEP_S * 1e9 / DATAGRAM_PERIOD_NS / HEAP_DATAGRAMS)
        command = sys.executable, "-m", "bench.spead_receiver", sender.port, self._buffer_bytes, kept_heaps
        return self._peer(command, sender, HEAP_DATAGRAMS, KEEP_S)

    def _c_peer(self, name: str, shape: Shape, macros: dict[str, object]) -> Receiver:
        sender = self.enter_context(playing(self._sender, shape.tape()))
        command = compile_c(name, self._directory, **macros), sender.port, self._buffer_bytes
        return self._peer(command, sender, shape.fragments, LEAD_IN_S)

    def _peer(
        self, command: tuple[object, ...], sender: Sender, update_datagrams: int, warm_up_s: float
    ) -> Receiver:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **pipes))
        self.callback(process.kill)

        def count_updates() -> int:
            return int(process.communicate(timeout=10)[0]) // update_datagrams

        receiver = Receiver(sender, process.pid, update_datagrams, count_updates)
        receiver.warm_up(warm_up_s)
        return receiver


@contextmanager
def bench_hub(buffer_bytes: int = BUFFER_BYTES) -> Iterator[LocalHub]:
    """One whose rings hold KEEP_S of any signal."""
    least = {"ring_temporal_samples": 1000, "ring_scalar_samples": 1000}
    with running_hub(window_s=WINDOW_S, socket_buffer_bytes=buffer_bytes, **least) as hub:
        yield hub


def take_turns(receivers: dict[str, Receiver], rounds: int) -> dict[str, list[float]]:
    """The CPU seconds that each spent on a datagram, in each round."""
    costs_s: dict[str, list[float]] = {name: [] for name in receivers}
    for _ in range(rounds):
        for name, receiver in receivers.items():
            costs_s[name].append(receiver.datagram_cpu_s())
    return costs_s
