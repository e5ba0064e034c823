"""What a hub costs while nothing streams and nobody watches."""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack

from bench.hub import running_hub
from bench.result import Result
from bench.usage import all_pids, cpu_s, memory_bytes

SILENT_SOURCES = 3
ROUNDS, ROUND_S = 3, 3.0


def run() -> Iterator[Result]:
    with running_hub() as hub, ExitStack() as producers:
        for count, what in ((0, "no source"), (SILENT_SOURCES, f"{SILENT_SOURCES} silent sources")):
            for _ in range(count):
                silent = producers.enter_context(socket.socket(type=socket.SOCK_DGRAM))
                silent.bind(("127.0.0.1", 0))
                hub.add_source(f"127.0.0.1:{silent.getsockname()[1]}")
            time.sleep(1)
            pids = all_pids(hub)
            rounds = [_percent_of_a_core(pids) for _ in range(ROUNDS)]
            detail = f"{len(pids)} processes, {memory_bytes(pids) / 1e6:.0f} MB in all"
            yield Result.of_rounds(f"Percent of a core for a hub with {what}", rounds, detail)


def _percent_of_a_core(pids: list[int]) -> float:
    start_s = cpu_s(pids)
    time.sleep(ROUND_S)
    return 100 * (cpu_s(pids) - start_s) / ROUND_S
