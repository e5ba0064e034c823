"""A gateway's CPU with 50 clients, against its CPU with one."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from statistics import median
from typing import NamedTuple

from websockets.asyncio.client import ClientConnection, connect

from bench.crowd import Crowd
from bench.hub import running_hub
from bench.result import Result
from bench.usage import cpu_s, pids_of
from pipeline.client.local import LocalHub

MANY = 50
SOURCES = 3
WARM_UP_S, MEASURED_S = 0.5, 2.5
ROUNDS = 5


class Load(NamedTuple):
    cpu_percent: float
    served_share: float
    """Of the pushes due, for the client that got the fewest."""


def run() -> Iterator[Result]:
    with running_hub(window_s=1) as hub, Crowd(hub, SOURCES):
        rounds = [[asyncio.run(_load(hub, count)) for count in (MANY, 1)] for _ in range(ROUNDS)]
    percents = (median(load.cpu_percent for load in loads) for loads in zip(*rounds, strict=True))
    detail = "{:.3g} against {:.3g}% of a core".format(*percents)
    ratios = (many.cpu_percent / one.cpu_percent for many, one in rounds)
    yield Result.of_rounds(f"A gateway's CPU with {MANY} clients / with one", ratios, detail, at_most=5)
    title, shares = (
        f"Pushes that the worst served of {MANY} got / those due",
        (m.served_share for m, _ in rounds),
    )
    yield Result.of_rounds(title, shares, f"{SOURCES} sources at 1 MS/s", at_least=0.97)


async def _load(hub: LocalHub, count: int) -> Load:
    settings, gateway, pushes = hub.state.settings, pids_of(hub, "gateway"), [0] * count

    async def read(client: ClientConnection, number: int) -> None:
        async for message in client:
            pushes[number] += isinstance(message, bytes)

    async with asyncio.TaskGroup() as readers, AsyncExitStack() as clients:
        for number in range(count):
            client = await clients.enter_async_context(connect(f"ws://127.0.0.1:{settings.port}", proxy=None))
            readers.create_task(read(client, number))
        await asyncio.sleep(WARM_UP_S)
        pushes[:], start_s, start_cpu_s = [0] * count, time.monotonic(), cpu_s(gateway)
        await asyncio.sleep(MEASURED_S)
        used_s, elapsed_s = cpu_s(gateway) - start_cpu_s, time.monotonic() - start_s
        return Load(100 * used_s / elapsed_s, min(pushes) / (SOURCES * settings.push_rate_hz * elapsed_s))
