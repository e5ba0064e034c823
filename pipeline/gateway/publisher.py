"""Keeps every client of a gateway up to date: the greeting, changes of state, pushes and statistics."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from pipeline.client.local import LocalHub
from pipeline.gateway import events
from pipeline.gateway.connection import SLICE_BYTES, as_frames
from pipeline.gateway.counters import Counters
from pipeline.gateway.outbox import Message, Outbox
from pipeline.gateway.stats import stats_event
from pipeline.gateway.threads import run_in
from pipeline.gateway.watcher import Watcher

STATE_PERIOD_S = 0.1
"""State is also polled with each push. This is for when there are no clients, or pushes are rare."""


@dataclass
class Wants:
    """What a client is sent unasked. The defaults are StreamHub's."""

    live: bool = True
    frames: bool = True
    """Those of the default trigger's captures."""
    triggers: bool = False
    """The state and the captures of every trigger, as events."""


class Publisher:
    def __init__(self, hub: LocalHub, counters: Counters, thread: Executor) -> None:
        self._hub = hub
        self._counters = counters
        self._thread = thread
        self._watcher = Watcher(hub)
        self._watching = asyncio.Lock()
        self._outboxes: dict[Outbox, Wants] = {}
        self._writers: dict[Outbox, Callable[[bytes], bool]] = {}
        self._pushed_s = 0.0
        self._has_clients = asyncio.Event()
        self.states: dict[str, Message] = {}
        """What clients were last told, by topic."""

    @property
    def clients(self) -> int:
        return len(self._outboxes)

    async def run(self) -> None:
        settings = self._hub.state.settings
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(self._watch_state, STATE_PERIOD_S))
            tasks.create_task(_repeat(self._push, 1 / settings.push_rate_hz))
            tasks.create_task(_repeat(self._tell_stats, 1 / settings.stats_rate_hz))

    @asynccontextmanager
    async def subscription(
        self, outbox: Outbox, wants: Wants, write_at_once: Callable[[bytes], bool]
    ) -> AsyncIterator[None]:
        """Greet a client, and keep it informed until the block ends."""
        async with self._watching:
            await self._skip_unwatched()
            await self._poll(with_samples=False)
            for topic in self._greeting_topics():
                _put_state(outbox, topic, self.states[topic])
            self._outboxes[outbox], self._writers[outbox] = wants, write_at_once
            self._has_clients.set()
        try:
            yield
        finally:
            del self._outboxes[outbox], self._writers[outbox]
            if not self._outboxes:
                self._has_clients.clear()

    async def set_live(self, wants: Wants, enabled: bool) -> None:
        async with self._watching:
            await self._skip_unwatched()
            wants.live = enabled

    def outboxes(self, test: Callable[[Wants], bool]) -> list[Outbox]:
        return [outbox for outbox, wants in self._outboxes.items() if test(wants)]

    async def catch_up(self) -> None:
        """Tell clients now of any change of state that has reached this process."""
        async with self._watching:
            await self._poll(with_samples=False)

    async def stats(self) -> Message:
        hub = self._hub
        encode = partial(stats_event, hub.state, hub.reports, hub.reports_age_s, self.clients, self._counters)
        return await run_in(self._thread, encode)

    def tell(self, topic: str, message: Message, *, but: Outbox | None = None) -> None:
        for outbox in self._outboxes:
            if outbox is not but:
                _put_state(outbox, topic, message)

    def set_state(self, topic: str, message: Message) -> None:
        self.states[topic] = message
        self.tell(topic, message)

    @property
    def _is_watched(self) -> bool:
        return any(wants.live for wants in self._outboxes.values())

    async def _skip_unwatched(self) -> None:
        if not self._is_watched:
            await run_in(self._thread, self._watcher.skip_samples)

    def _greeting_topics(self) -> list[str]:
        configs = [topic for topic in self.states if topic.startswith(events.config_topic(""))]
        return [events.SOURCES, *configs, events.CALIBRATION, events.TRIGGER_STATE]

    async def _watch_state(self) -> None:
        is_due = time.monotonic() - self._pushed_s > STATE_PERIOD_S
        if is_due and (self._outboxes or self._watcher.has_news_of_control):
            await self.catch_up()

    async def _push(self) -> None:
        await self._has_clients.wait()
        if self._is_watched:
            async with self._watching:
                await self._poll(with_samples=True)

    async def _tell_stats(self) -> None:
        if self._outboxes:
            self.tell(events.STATS, await self.stats())

    async def _poll(self, *, with_samples: bool) -> None:
        news = await run_in(self._thread, partial(self._watcher.poll, with_samples=with_samples))
        if with_samples:
            self._pushed_s = time.monotonic()
        for is_live, run in groupby(news, lambda each: each.topic is None):
            if is_live:
                await self._send_live([message for _, message in run if message])
                continue
            for topic, message in run:
                assert topic is not None
                if message is None:
                    self.states.pop(topic, None)
                else:
                    self.set_state(topic, message)
                await asyncio.sleep(0)

    async def _send_live(self, messages: list[Message]) -> None:
        """A client that keeps up costs one system call for all the sources, and no turn of the event loop."""
        waiting = self.outboxes(lambda wants: wants.live)
        if sum(message.size_bytes for message in messages) <= SLICE_BYTES:
            frames = as_frames(messages)
            waiting = [each for each in waiting if not (each.is_idle and self._writers[each](frames))]
        for message in messages if waiting else ():
            for outbox in waiting:
                outbox.put_live(message)
            # Senders get their turn, or one round of many sources could overflow a prompt client's outbox.
            await asyncio.sleep(0)


def _put_state(outbox: Outbox, topic: str, message: Message) -> None:
    # `triggered` must not overtake the frame of its capture.
    outbox.put_state(topic, message, may_lead=topic != events.TRIGGER_STATE)


async def _repeat(step: Callable[[], Awaitable[None]], period_s: float) -> None:
    """Keep to the period without drifting, and never hurry to make up for late rounds."""
    due_s = time.monotonic()
    while True:
        await step()
        due_s = max(due_s + period_s, time.monotonic())
        await asyncio.sleep(due_s - time.monotonic())
