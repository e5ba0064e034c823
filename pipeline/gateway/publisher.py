"""What every client of a gateway is sent unasked: the greeting, changes of state, pushes and statistics.

`_ChangeReader` turns what has changed in the hub into messages, each encoded once for all clients, and
`Publisher` puts them into the clients' outboxes.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

from pipeline.client.local import LocalHub
from pipeline.errors import UnknownSignalError
from pipeline.gateway import events
from pipeline.gateway.connection import SLICE_BYTES, as_frames
from pipeline.gateway.counters import Counters
from pipeline.gateway.outbox import Message, Outbox
from pipeline.protocol.messages import HubState, Reports, Source
from pipeline.protocol.session import CalibrationList, MaxPointsUpdated
from pipeline.runtime.threads import run_in
from pipeline.store.query.feed import Feed
from pipeline.wire.frames import encode_push
from pipeline.wire.udps import Config

log = logging.getLogger(__name__)

STATE_PERIOD_S = 0.1
"""State is also polled with each push. This is for when there are no clients, or pushes are rare."""


@dataclass
class PushOptions:
    """What a client is sent unasked. The defaults are StreamHub's."""

    live: bool = True
    frames: bool = True
    """The default trigger's captures, as StreamHub's binary frames."""
    triggers: bool = False
    """The state and the captures of every trigger, as events."""


class Publisher:
    """Keeps all clients up to date. A new one gets the whole state, and then every change after it.

    Samples are read only while some client takes pushes, and a slow client delays no other.
    """

    def __init__(self, hub: LocalHub, counters: Counters, thread: Executor) -> None:
        self._hub = hub
        self._counters = counters
        self._thread = thread
        self._reader = _ChangeReader(hub)
        self._reading = asyncio.Lock()
        self._outboxes: dict[Outbox, PushOptions] = {}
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
            tasks.create_task(_repeat(self._poll_state, STATE_PERIOD_S))
            tasks.create_task(_repeat(self._push, 1 / settings.push_rate_hz))
            tasks.create_task(_repeat(self._send_stats, 1 / settings.stats_rate_hz))

    @asynccontextmanager
    async def serving(
        self, outbox: Outbox, options: PushOptions, write_at_once: Callable[[bytes], bool]
    ) -> AsyncIterator[None]:
        """Greet a client, and keep it informed until the block ends."""
        async with self._reading:
            await self._skip_unsent_samples()
            await self._poll(with_samples=False)
            for topic in self._greeting_topics():
                _put_state(outbox, topic, self.states[topic])
            self._outboxes[outbox], self._writers[outbox] = options, write_at_once
            self._has_clients.set()
        try:
            yield
        finally:
            del self._outboxes[outbox], self._writers[outbox]
            if not self._outboxes:
                self._has_clients.clear()

    async def set_live(self, options: PushOptions, enabled: bool) -> None:
        async with self._reading:
            await self._skip_unsent_samples()
            options.live = enabled

    def outboxes(self, test: Callable[[PushOptions], bool]) -> list[Outbox]:
        """Those of the clients whose options pass the test."""
        return [outbox for outbox, options in self._outboxes.items() if test(options)]

    async def catch_up(self) -> None:
        """Tell clients now of any change of state that has reached this process."""
        async with self._reading:
            await self._poll(with_samples=False)

    async def stats(self) -> Message:
        hub = self._hub
        encode = partial(
            events.stats, hub.state, hub.reports, hub.reports_age_s, self.clients, self._counters
        )
        return await run_in(self._thread, encode)

    def tell(self, topic: str, message: Message, *, but: Outbox | None = None) -> None:
        """Send a state to every client, without keeping it for those who come later."""
        for outbox in self._outboxes:
            if outbox is not but:
                _put_state(outbox, topic, message)

    def set_state(self, topic: str, message: Message) -> None:
        """Send a state to every client, and keep it for the greeting."""
        self.states[topic] = message
        self.tell(topic, message)

    @property
    def _has_live_clients(self) -> bool:
        return any(options.live for options in self._outboxes.values())

    async def _skip_unsent_samples(self) -> None:
        if not self._has_live_clients:
            await run_in(self._thread, self._reader.skip_samples)

    def _greeting_topics(self) -> list[str]:
        configs = [topic for topic in self.states if topic.startswith(events.config_topic(""))]
        return [events.SOURCES, *configs, events.CALIBRATION, events.TRIGGER_STATE]

    async def _poll_state(self) -> None:
        is_due = time.monotonic() - self._pushed_s > STATE_PERIOD_S
        if is_due and (self._outboxes or self._reader.has_control_changed):
            await self.catch_up()

    async def _push(self) -> None:
        await self._has_clients.wait()
        if self._has_live_clients:
            async with self._reading:
                await self._poll(with_samples=True)

    async def _send_stats(self) -> None:
        if self._outboxes:
            self.tell(events.STATS, await self.stats())

    async def _poll(self, *, with_samples: bool) -> None:
        changes = await run_in(self._thread, partial(self._reader.poll, with_samples=with_samples))
        if with_samples:
            self._pushed_s = time.monotonic()
        for is_live, neighbours in groupby(changes, lambda each: each.topic is None):
            if is_live:
                await self._send_live([message for _, message in neighbours if message])
                continue
            for topic, message in neighbours:
                assert topic is not None
                if message is None:
                    self.states.pop(topic, None)
                else:
                    self.set_state(topic, message)
                await asyncio.sleep(0)

    async def _send_live(self, messages: list[Message]) -> None:
        """A client that keeps up costs one system call for all the sources, and no turn of the event loop."""
        waiting = self.outboxes(lambda options: options.live)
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
    outbox.put_state(topic, message, may_overtake=topic != events.TRIGGER_STATE)


async def _repeat(step: Callable[[], Awaitable[None]], period_s: float) -> None:
    """Keep to the period without drifting, and never hurry to make up for late rounds."""
    due_s = time.monotonic()
    while True:
        await step()
        due_s = max(due_s + period_s, time.monotonic())
        await asyncio.sleep(due_s - time.monotonic())


class _Change(NamedTuple):
    """A new state of a topic, or a live frame."""

    topic: str | None
    """None for a live frame."""
    message: Message | None
    """None when the topic has ceased to exist."""


@dataclass
class _FollowedSource:
    number: int
    feed: Feed
    announced: Config | None = None


class _ChangeReader:
    """Compares the hub with what it last saw. It blocks, so it runs in one thread at a time."""

    def __init__(self, hub: LocalHub) -> None:
        self._hub = hub
        self._state: HubState | None = None
        self._reports: Reports | None = None
        self._sent: dict[str, Message] = {}
        self._followed: dict[str, _FollowedSource] = {}
        self._faulty: set[str] = set()

    @property
    def has_control_changed(self) -> bool:
        """Does not block."""
        return self._hub.state is not self._state or self._hub.reports is not self._reports

    def poll(self, *, with_samples: bool) -> list[_Change]:
        """What has happened since the last call, in the order in which clients must learn it."""
        state, reports = self._hub.state, self._hub.reports
        changes: list[_Change] = []
        if state is not self._state or reports is not self._reports:
            changes += self._if_changed(events.SOURCES, events.sources(state, reports))
        if state is not self._state:
            changes += self._forget_removed(state)
        for source in state.sources:
            with self._guarded(source.id):
                changes += self._poll_source(source, state, with_samples)
        if state is not self._state:
            calibration = CalibrationList(list(state.calibration))
            changes += self._if_changed(events.CALIBRATION, events.event(calibration))
            changes += self._if_changed(events.MAX_POINTS, events.event(MaxPointsUpdated(state.max_points)))
        self._state, self._reports = state, reports
        return changes

    def skip_samples(self) -> None:
        """Pass over what arrived while no client took pushes."""
        for source_id, followed in self._followed.items():
            with self._guarded(source_id):
                followed.feed.skip()

    def _poll_source(self, source: Source, state: HubState, with_samples: bool) -> list[_Change]:
        source_id, label = source.id, source.settings.label
        # The feed comes before the CONFIG is read, so whatever is sent after a `config` event is pushed.
        if source_id not in self._followed:
            self._followed[source_id] = _FollowedSource(source.number, self._hub.feed(source_id))
        followed = self._followed[source_id]
        vectors = tuple(e.signal for e in state.layouts if e.layout == "vector" and e.source == label)
        samples = followed.feed.advance(state.settings.max_push_points, vectors) if with_samples else []
        # And the CONFIG is read after the samples, so it is never older than they are.
        config = self._hub.config(source_id)
        changes = []
        if config is not None and config is not followed.announced:
            if config != followed.announced:  # A client may clear its plots at each one.
                changes.append(_Change(events.config_topic(source_id), events.config(source_id, config)))
            followed.announced = config
        if samples:
            changes.append(_Change(None, Message([encode_push(source_id, samples)], is_text=False)))
        return changes

    def _forget_removed(self, state: HubState) -> list[_Change]:
        # By number, since a source that is removed and added again has its old id but new rings.
        numbers = {source.number for source in state.sources}
        self._faulty &= {source.id for source in state.sources}
        removed = [source_id for source_id, each in self._followed.items() if each.number not in numbers]
        for source_id in removed:
            del self._followed[source_id]
        return [_Change(events.config_topic(source_id), None) for source_id in removed]

    def _if_changed(self, topic: str, message: Message) -> list[_Change]:
        if topic in self._sent and self._sent[topic].pieces == message.pieces:
            return []
        self._sent[topic] = message
        return [_Change(topic, message)]

    @contextmanager
    def _guarded(self, source_id: str) -> Iterator[None]:
        """One source's trouble must not stop the others' pushes, nor fill the log at the push rate."""
        try:
            yield
        except UnknownSignalError:
            pass  # It has just been removed.
        except Exception:
            if source_id not in self._faulty:
                self._faulty.add(source_id)
                log.exception("cannot read source %s", source_id)
