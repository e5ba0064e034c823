"""Follows the trigger process, message by message, and passes commands on to it."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
import uuid
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any

from pipeline.bus.client import COMMAND_TIMEOUT_S, EventSubscriber, request, wait_for_any
from pipeline.bus.endpoints import TRIGGER_COMMANDS, TRIGGER_STATE
from pipeline.errors import HubUnavailableError
from pipeline.gateway import events
from pipeline.gateway.capture_line import CaptureLine
from pipeline.gateway.counters import Count, Counters
from pipeline.gateway.outbox import Message
from pipeline.gateway.publisher import Publisher
from pipeline.gateway.threads import run_apart, run_in
from pipeline.protocol.triggers import (
    DEFAULT_TRIGGER,
    GetTriggers,
    TriggerCommand,
    TriggerStates,
    TriggerStatus,
)
from pipeline.runtime.instance import Instance

log = logging.getLogger(__name__)

LISTEN_S, STOPPING_POLL_S = 1.0, 0.1
SILENCE_S = 3.0
"""The process publishes each second, and a restart may wait half of one."""
START_S = 15.0
"""It starts with the gateway, and may have kernels to load before it says anything."""
ECHO_S = 0.5
"""How long a reply waits for the publications that came before it."""
MAX_BACKLOG = 256
"""Of messages. Each is whole, so a gateway that is further behind than this can drop the oldest."""
AWAY = "the trigger process is not answering; see `streamhub status`"

_UNHEARD = TriggerStates(version=-1, triggers=(TriggerStatus(name=DEFAULT_TRIGGER),))


class TriggerListener:
    """Unlike the bus's Subscriber, it gives every message, since clients are told of every transition."""

    def __init__(self, instance: Instance, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._subscriber = EventSubscriber(
            instance, TriggerStates, endpoint=TRIGGER_STATE, max_backlog=MAX_BACKLOG
        )

    def receive(self) -> tuple[list[TriggerStates], int]:
        """What has come, after waiting a moment for any, and how many messages were dropped."""
        until_s = time.monotonic() + LISTEN_S
        while not (wait_for_any([self._subscriber], STOPPING_POLL_S) or self._stopping.is_set()):
            if time.monotonic() > until_s:
                break
        heard, dropped = self._subscriber.receive()
        return [message for message in heard if isinstance(message, TriggerStates)], dropped

    def close(self) -> None:
        self._subscriber.close()


class TriggerRelay:
    def __init__(
        self, instance: Instance, publisher: Publisher, line: CaptureLine, counters: Counters
    ) -> None:
        self._instance = instance
        self._publisher = publisher
        self._line = line
        self._counters = counters
        self.states = _UNHEARD
        """The newest heard, which may be old while the process is away."""
        self.is_up = False
        self._heard_s = time.monotonic()
        self._heard = asyncio.Event()
        self._told = self._default_state()
        publisher.set_state(events.TRIGGER_STATE, self._told)

    @property
    def is_starting(self) -> bool:
        return self.states is _UNHEARD and self._silence_s < START_S

    @property
    def _silence_s(self) -> float:
        return time.monotonic() - self._heard_s

    async def run(self, listener: TriggerListener, thread: Executor) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._line.run())
            tasks.create_task(self._ask_at_start())
            while True:
                heard, dropped = await run_in(thread, listener.receive)
                self._counters[Count.SKIPPED_TRIGGER_STATES] += dropped
                for states in heard:
                    self._adopt(states)
                    await asyncio.sleep(0)
                if self.is_up and not heard and self._silence_s > SILENCE_S:
                    log.warning(AWAY)
                    self.is_up = False
                    self._announce()

    async def get(self) -> TriggerStates:
        return await self._ask(GetTriggers())

    async def command(self, name: str, action: str, **fields: Any) -> TriggerStates:
        """Clients have been told of the effects by the time that this returns."""
        fields |= {"request_id": uuid.uuid4().hex, "name": name, "action": action}
        states = await self._ask(TriggerCommand(**fields))
        if name == DEFAULT_TRIGGER:
            await self._line.flush()
        return states

    def overview(self) -> Message:
        return events.triggers(self.states, is_up=self.is_up)

    async def _ask(self, question: GetTriggers | TriggerCommand) -> TriggerStates:
        # A restart is worth waiting for. A long absence would hold up each client's other commands.
        timeout_s = COMMAND_TIMEOUT_S if self.is_starting else max(COMMAND_TIMEOUT_S - self._silence_s, 1.0)
        try:
            states = await run_apart(partial(self._request, question, timeout_s))
        except HubUnavailableError:
            raise HubUnavailableError(AWAY) from None
        # Taking the reply at once would pass over the transitions that are still on their way.
        with suppress(TimeoutError):
            async with asyncio.timeout(ECHO_S if self.is_up else 0):
                while self.states.version < states.version:
                    self._heard.clear()
                    await self._heard.wait()
        if states.version > self.states.version or not self.is_up:
            self._adopt(states)
        return states

    def _request(self, question: GetTriggers | TriggerCommand, timeout_s: float) -> TriggerStates:
        return request(
            self._instance, question, TriggerStates, endpoint=TRIGGER_COMMANDS, timeout_s=timeout_s
        )

    async def _ask_at_start(self) -> None:
        """The first clients should not have to wait for the next publication."""
        with suppress(HubUnavailableError):
            await self.get()

    def _adopt(self, states: TriggerStates) -> None:
        self._heard_s, before, was_up = time.monotonic(), self.states, self.is_up
        self._heard.set()
        if states.version < before.version:
            return
        self.states, self.is_up = states, True
        if before is not _UNHEARD:
            if not was_up:
                log.info("the trigger process is answering again")
            self._pass_on_captures(states, before.last_number)
        if not was_up or (states.triggers, states.warnings) != (before.triggers, before.warnings):
            self._announce()

    def _pass_on_captures(self, states: TriggerStates, told_number: int) -> None:
        held = (status.last_capture for status in states.triggers if status.last_capture)
        fresh = {each.number: each for each in (*held, *states.captures) if each.number > told_number}
        for _, capture in sorted(fresh.items()):
            if watchers := self._publisher.outboxes(lambda wants: wants.triggers):
                message = events.capture(capture)
                for outbox in watchers:
                    outbox.put_capture(message)
            if capture.trigger == DEFAULT_TRIGGER and capture.source_ids:
                self._line.add_capture(capture)

    def _announce(self) -> None:
        if watchers := self._publisher.outboxes(lambda wants: wants.triggers):
            overview = self.overview()
            for outbox in watchers:
                outbox.put_state(events.TRIGGERS, overview, may_lead=False)
        if (message := self._default_state()).pieces != self._told.pieces:
            self._told = message
            self._line.add_state(message)

    def _default_state(self) -> Message:
        status = next(status for status in self.states.triggers if status.name == DEFAULT_TRIGGER)
        if not self.is_up:
            status = status.model_copy(update={"notes": (AWAY, *status.notes)})
        return events.trigger_state(status, is_up=self.is_up)
