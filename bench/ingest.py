"""Samples per CPU second of a hub's ingest process, against C receivers with the same sender."""

from __future__ import annotations

import math
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench.hub import running_hub, wait_for
from bench.result import Result
from bench.sender import DATAGRAM_SAMPLES, RATE_HZ, compile_c, sending
from pipeline.client.local import LocalHub
from pipeline.control.status import read_status
from pipeline.store.retention import Wishes

WINDOW_S = 0.2
RING_SAMPLES = round(RATE_HZ * Wishes(0, WINDOW_S).keep_s)
"""What the ingest keeps raw for that window. As float64 pairs it is 1 GB."""
WARM_UP_S, MEASURED_S = 2.5, 2.5
ROUNDS = 11
"""Many and short, since a shared machine changes speed from one second to the next."""
PEERS = (
    ("discard", "C, recvmmsg and discard", 0.5),
    ("pairs", "C, recv and float64 pairs", 1.25),
    ("batched pairs", "C, recvmmsg and float64 pairs", -math.inf),
)


class Receiving(NamedTuple):
    pid: int
    count_received: Callable[[], int]
    """Once the sender has left."""


Receiver = Callable[[int], AbstractContextManager[Receiving]]


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory, running_hub(window_s=WINDOW_S) as hub:
        sender, discard, pairs = (compile_c(name, Path(directory)) for name in ("sender", "discard", "pairs"))
        receivers: dict[str, Receiver] = {
            "discard": partial(_c_receiver, discard, ()),
            "ingest": partial(_ingest, hub),
            "pairs": partial(_c_receiver, pairs, (RATE_HZ, RING_SAMPLES, 0)),
            "batched pairs": partial(_c_receiver, pairs, (RATE_HZ, RING_SAMPLES, 1)),
        }
        rounds = [{name: _measure(sender, each) for name, each in receivers.items()} for _ in range(ROUNDS)]
    speeds = {name: median(each[name][0] for each in rounds) / 1e6 for name in receivers}
    for peer, title, target in PEERS:
        ratios = [each["ingest"][0] / each[peer][0] for each in rounds]
        detail = f"{speeds['ingest']:.0f} against {speeds[peer]:.0f} MS per CPU second"
        detail += f"; rounds {min(ratios):.2f} to {max(ratios):.2f}"
        yield Result(f"Ingest at 50 MS/s / {title}", median(ratios), detail, at_least=target)
    lost = {name: sum(each[name][1] for each in rounds) for name in receivers}
    detail = "the C receivers lost " + ", ".join(str(lost[peer]) for peer, _, _ in PEERS)
    yield Result("Datagrams that the ingest lost", lost["ingest"], detail, at_most=0)


def _cpu_s(pid: int) -> float:
    """Of all a process's threads. This is the id that clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~pid << 3 | 2)


def _measure(sender: Path, receiver: Receiver) -> tuple[float, int]:
    """Samples per CPU second, and datagrams lost."""
    with sending(sender, WARM_UP_S, WARM_UP_S + MEASURED_S) as (port, counts), receiver(port) as receiving:
        (warm, warm_cpu_s), (sent, cpu_s) = ((count, _cpu_s(receiving.pid)) for count in counts)
        return (sent - warm) * DATAGRAM_SAMPLES / (cpu_s - warm_cpu_s), sent - receiving.count_received()


@contextmanager
def _c_receiver(program: Path, arguments: tuple[float, ...], port: int) -> Iterator[Receiving]:
    with subprocess.Popen(
        [str(part) for part in (program, port, *arguments)], stdout=subprocess.PIPE
    ) as process:
        try:
            yield Receiving(process.pid, lambda: int(process.communicate(timeout=10)[0]))
        finally:
            process.kill()


@contextmanager
def _ingest(hub: LocalHub, port: int) -> Iterator[Receiving]:
    source_id = hub.add_source(f"127.0.0.1:{port}")

    def find_pid() -> int | None:
        return next(
            (each.pid for each in read_status(hub.instance).processes if each.source == source_id), None
        )

    def count_received() -> int:
        return wait_for(lambda: sum(s.total_received for s in hub.sources() if s.state == "disconnected"))

    try:
        yield Receiving(wait_for(find_pid), count_received)
    finally:
        hub.remove_source(source_id)
