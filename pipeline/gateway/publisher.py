"""Keeps every client of a gateway up to date: the greeting, changes of state, pushes and statistics."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from functools import partial

from pipeline.client.local import LocalHub
from pipeline.gateway import events
from pipeline.gateway.counters import Counters
from pipeline.gateway.outbox import Message, Outbox
from pipeline.gateway.threads import run_in
from pipeline.gateway.watcher import Watcher

STATE_PERIOD_S = 0.1
"""State is also polled with each push. This is for when there are no clients, or pushes are rare."""


class Publisher:
    def __init__(self, hub: LocalHub, counters: Counters, thread: Executor) -> None:
        self._hub = hub
        self._counters = counters
        self._thread = thread
        self._watcher = Watcher(hub)
        self._watching = asyncio.Lock()
        self._outboxes: set[Outbox] = set()
        self.states: dict[str, Message] = {}
        """What clients were last told, by topic."""

    @property
    def clients(self) -> int:
        return len(self._outboxes)

    @property
    def control_silence_s(self) -> float:
        return time.monotonic() - self._watcher.control_heard_s

    async def run(self) -> None:
        settings = self._hub.state.settings
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(self.catch_up, STATE_PERIOD_S))
            tasks.create_task(_repeat(self._push, 1 / settings.push_rate_hz))
            tasks.create_task(_repeat(self._tell_stats, 1 / settings.stats_rate_hz))

    @asynccontextmanager
    async def subscription(self, outbox: Outbox) -> AsyncIterator[None]:
        """Greet a client, and keep it informed until the block ends."""
        async with self._watching:
            if not self._outboxes:
                await run_in(self._thread, self._watcher.skip_samples)
            await self._poll(with_samples=False)
            for topic in self._greeting_topics():
                outbox.put_state(topic, self.states[topic])
            self._outboxes.add(outbox)
        try:
            yield
        finally:
            self._outboxes.discard(outbox)

    async def catch_up(self) -> None:
        """Tell clients now of any change of state that has reached this process."""
        async with self._watching:
            await self._poll(with_samples=False)

    async def stats(self) -> Message:
        encode = partial(events.stats, self._hub.state, self._hub.reports, self.clients, self._counters)
        return await run_in(self._thread, encode)

    def tell(self, topic: str, message: Message, *, but: Outbox | None = None) -> None:
        for outbox in self._outboxes:
            if outbox is not but:
                outbox.put_state(topic, message)

    def _greeting_topics(self) -> list[str]:
        configs = [topic for topic in self.states if topic.startswith(events.config_topic(""))]
        return [events.SOURCES, *configs, events.CALIBRATION]

    async def _push(self) -> None:
        if self._outboxes:
            async with self._watching:
                await self._poll(with_samples=True)

    async def _tell_stats(self) -> None:
        if self._outboxes:
            self.tell(events.STATS, await self.stats())

    async def _poll(self, *, with_samples: bool) -> None:
        for topic, message in await run_in(
            self._thread, partial(self._watcher.poll, with_samples=with_samples)
        ):
            if topic is None:
                assert message is not None
                for outbox in self._outboxes:
                    outbox.put_live(message)
            elif message is None:
                self.states.pop(topic, None)
            else:
                self.states[topic] = message
                self.tell(topic, message)
            # Senders get their turn, or one round of many sources could overflow a prompt client's outbox.
            await asyncio.sleep(0)


async def _repeat(step: Callable[[], Awaitable[None]], period_s: float) -> None:
    """Keep to the period without drifting, and never hurry to make up for late rounds."""
    due_s = time.monotonic()
    while True:
        await step()
        due_s = max(due_s + period_s, time.monotonic())
        await asyncio.sleep(due_s - time.monotonic())
