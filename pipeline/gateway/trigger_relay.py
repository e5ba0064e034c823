"""The trigger process as a gateway's clients see it: its states and captures out, their commands in.

`TriggerRelay` follows every published state, since clients are told of every transition. The default
trigger's captures also go out as StreamHub's frames, which `CaptureQueue` keeps in order with its states.
"""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pipeline.bus.client import COMMAND_TIMEOUT_S, EventSubscriber, request, wait_for_any
from pipeline.bus.endpoints import TRIGGER_COMMANDS, TRIGGER_STATE
from pipeline.client.keys import SignalKey
from pipeline.client.local import LocalHub
from pipeline.client.trigger import stream_of
from pipeline.errors import HubUnavailableError, UnknownSignalError
from pipeline.gateway import events
from pipeline.gateway.counters import Count, Counters
from pipeline.gateway.outbox import Message
from pipeline.gateway.publisher import Publisher
from pipeline.protocol.triggers import (
    DEFAULT_TRIGGER,
    CaptureInfo,
    DefaultTriggerState,
    GetTriggers,
    TriggerAction,
    TriggerCommand,
    TriggerList,
    TriggerStates,
    TriggerStatus,
)
from pipeline.runtime.threads import run_apart, run_in
from pipeline.store.query.signal_reader import SignalReader
from pipeline.wire.frames import encode_capture_head, encode_signal

log = logging.getLogger(__name__)


LISTEN_S, STOPPING_POLL_S = 1.0, 0.1
SILENCE_S = 3.0
"""The process publishes each second, and a restart may wait half of one."""
START_S = 15.0
"""It starts with the gateway, and may have kernels to load before it says anything."""
ECHO_S = 0.5
"""How long a reply waits for the publications that came before it."""
MAX_BACKLOG = 256
"""In messages. Each is a whole state, so a gateway that is further behind can drop the oldest."""
AWAY = "the trigger process is not answering; see `streamhub status`"

_NOTHING_HEARD = TriggerStates(version=-1, triggers=(TriggerStatus(name=DEFAULT_TRIGGER),))

MAX_LAG_S = 1.0
"""A burst of captures is sent whole. One that has waited this long shows that encoding cannot keep up."""
MAX_SIGNAL_POINTS = 20_000
"""StreamHub's limit."""
MAX_FRAME_POINTS = 8_000_000
"""128 MB. Beyond 400 signals each gets fewer points, or 4,096 of them would make a frame of 1.3 GB."""
PIECE_BYTES = 128 * 1024


class TriggerRelay:
    """Keeps the triggers' newest state, sends it to clients, and passes their commands on.

    It outlasts the trigger process: while that is away, clients are told so, and commands fail quickly.
    """

    def __init__(self, hub: LocalHub, publisher: Publisher, counters: Counters, encoder: Executor) -> None:
        self._instance = hub.instance
        self._publisher = publisher
        self._counters = counters
        self._subscriber = EventSubscriber(
            hub.instance, TriggerStates, endpoint=TRIGGER_STATE, max_backlog=MAX_BACKLOG
        )
        self._captures = CaptureQueue(
            publisher, counters, lambda capture: run_in(encoder, partial(_encode_capture, hub, capture))
        )
        self.states = _NOTHING_HEARD
        """The newest heard, which may be old while the process is away."""
        self.is_up = False
        self._heard_s = time.monotonic()
        self._heard = asyncio.Event()
        self._sent_state = self._default_state()
        publisher.set_state(events.TRIGGER_STATE, self._sent_state)

    @property
    def is_starting(self) -> bool:
        return self.states is _NOTHING_HEARD and self._silence_s < START_S

    @property
    def _silence_s(self) -> float:
        return time.monotonic() - self._heard_s

    async def run(self, thread: Executor, stopping: threading.Event) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._captures.run())
            tasks.create_task(self._ask_at_start())
            while True:
                heard, dropped = await run_in(thread, partial(self._receive, stopping))
                self._counters[Count.SKIPPED_TRIGGER_STATES] += dropped
                for states in heard:
                    assert isinstance(states, TriggerStates)
                    self._adopt(states)
                    await asyncio.sleep(0)
                if self.is_up and not heard and self._silence_s > SILENCE_S:
                    log.warning(AWAY)
                    self.is_up = False
                    self._announce()

    async def get(self) -> TriggerStates:
        return await self._ask(GetTriggers())

    async def command(self, action: TriggerAction) -> TriggerStates:
        """Clients have been told of the effects by the time that this returns."""
        states = await self._ask(action.for_bus())
        if action.name == DEFAULT_TRIGGER:
            await self._captures.flush()
        return states

    def overview(self) -> Message:
        states = self.states
        return events.event(
            TriggerList(states.version, states.triggers, states.last_number, states.warnings, self.is_up)
        )

    def close(self) -> None:
        self._subscriber.close()

    def _receive(self, stopping: threading.Event) -> tuple[Sequence[object], int]:
        """What has come, after waiting a moment for any, and how many messages were dropped."""
        until_s = time.monotonic() + LISTEN_S
        while not stopping.is_set() and time.monotonic() < until_s:
            if wait_for_any([self._subscriber], STOPPING_POLL_S):
                break
        return self._subscriber.receive()

    async def _ask(self, question: GetTriggers | TriggerCommand) -> TriggerStates:
        # A restart is worth waiting for. A long absence would hold up each client's other commands.
        timeout_s = COMMAND_TIMEOUT_S if self.is_starting else max(COMMAND_TIMEOUT_S - self._silence_s, 1.0)
        ask = partial(request, self._instance, question, TriggerStates, endpoint=TRIGGER_COMMANDS)
        try:
            states = await run_apart(partial(ask, timeout_s=timeout_s))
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

    async def _ask_at_start(self) -> None:
        """The first clients should not have to wait for the next publication."""
        with suppress(HubUnavailableError):
            await self.get()

    def _adopt(self, states: TriggerStates) -> None:
        before, was_up = self.states, self.is_up
        self._heard_s = time.monotonic()
        self._heard.set()
        if states.version < before.version:
            return
        self.states, self.is_up = states, True
        if before is not _NOTHING_HEARD:
            if not was_up:
                log.info("the trigger process is answering again")
            self._pass_on_captures(states, before.last_number)
        if not was_up or (states.triggers, states.warnings) != (before.triggers, before.warnings):
            self._announce()

    def _pass_on_captures(self, states: TriggerStates, sent_number: int) -> None:
        held = (status.last_capture for status in states.triggers if status.last_capture)
        fresh = {each.number: each for each in (*held, *states.captures) if each.number > sent_number}
        outboxes = self._publisher.outboxes(lambda options: options.triggers)
        for _, capture in sorted(fresh.items()):
            if outboxes:
                message = events.event(capture)
                for outbox in outboxes:
                    outbox.put_capture(message)
            if capture.trigger == DEFAULT_TRIGGER and capture.source_ids:
                self._captures.add_capture(capture)

    def _announce(self) -> None:
        outboxes = self._publisher.outboxes(lambda options: options.triggers)
        if outboxes:
            overview = self.overview()
            for outbox in outboxes:
                outbox.put_state(events.TRIGGERS, overview, may_overtake=False)
        message = self._default_state()
        if message.pieces != self._sent_state.pieces:
            self._sent_state = message
            self._captures.add_state(message)

    def _default_state(self) -> Message:
        status = next(status for status in self.states.triggers if status.name == DEFAULT_TRIGGER)
        if not self.is_up:
            status = status.model_copy(update={"notes": (AWAY, *status.notes)})
        return events.event(DefaultTriggerState(status, self.is_up))


class _WaitingCapture(NamedTuple):
    capture: CaptureInfo
    since_s: float


class CaptureQueue:
    """Sends the default trigger's frames and states in the order in which they happened.

    A state waits here while an earlier capture is encoded, so `triggered` never comes before its frame.
    If encoding cannot keep up, all but the newest capture are skipped. No state is.
    """

    def __init__(
        self,
        publisher: Publisher,
        counters: Counters,
        encode: Callable[[CaptureInfo], Awaitable[Message | None]],
    ) -> None:
        self._publisher = publisher
        self._counters = counters
        self._encode = encode
        self._items: deque[_WaitingCapture | Message | asyncio.Event] = deque()
        self._filled = asyncio.Event()

    def add_capture(self, capture: CaptureInfo) -> None:
        self._add(_WaitingCapture(capture, time.monotonic()))

    def add_state(self, message: Message) -> None:
        self._add(message)

    async def flush(self) -> None:
        """Returns once all that has been added is in the clients' outboxes."""
        reached = asyncio.Event()
        self._add(reached)
        await reached.wait()

    async def run(self) -> None:
        while True:
            await self._filled.wait()
            self._skip_if_behind()
            item = self._items.popleft()
            if not self._items:
                self._filled.clear()
            if isinstance(item, _WaitingCapture):
                await self._send_frame(item.capture)
            elif isinstance(item, Message):
                self._publisher.set_state(events.TRIGGER_STATE, item)
                await asyncio.sleep(0)  # Senders get their turn.
            else:
                item.set()

    def _add(self, item: _WaitingCapture | Message | asyncio.Event) -> None:
        self._items.append(item)
        self._filled.set()

    def _skip_if_behind(self) -> None:
        first = self._items[0]
        if isinstance(first, _WaitingCapture) and time.monotonic() - first.since_s > MAX_LAG_S:
            *skipped, newest = (item for item in self._items if isinstance(item, _WaitingCapture))
            self._counters[Count.SKIPPED_CAPTURES] += len(skipped)
            self._items = deque(i for i in self._items if i is newest or not isinstance(i, _WaitingCapture))

    async def _send_frame(self, capture: CaptureInfo) -> None:
        if not self._publisher.outboxes(lambda options: options.frames):
            return
        try:
            frame = await self._encode(capture)
        except Exception:
            self._counters[Count.INTERNAL_ERRORS] += 1
            log.exception("cannot read capture %d", capture.number)
            return
        if frame:
            for outbox in self._publisher.outboxes(lambda options: options.frames):
                outbox.put_capture(frame)


def _encode_capture(hub: LocalHub, capture: CaptureInfo) -> Message | None:
    """The version 2 frame, or None if no signal has a sample in it. It blocks, so it runs in a thread."""
    readers: dict[str, SignalReader] = {}
    current: set[str] = set()
    for source_id in capture.source_ids:
        with suppress(UnknownSignalError):  # It has just been removed.
            store, stream = hub.store(source_id), stream_of(capture, source_id)
            names = [signal.name for signal in store.signals()]
            current.update(f"{source_id}:{name}" for name in names)
            # A CONFIG may have dropped a signal since the capture began.
            for name in dict.fromkeys([*names, *store.element_counts()]):
                readers[f"{source_id}:{name}"] = hub.signal_reader_of(
                    SignalKey(source_id, name, None, stream)
                )
    points = min(max(MAX_FRAME_POINTS // max(len(readers), 1), 2), MAX_SIGNAL_POINTS)
    pieces, piece = list[bytes](), bytearray()
    signal_count = point_count = 0
    for key, reader in readers.items():
        trace = reader.envelope(capture.start_ns, capture.stop_ns, points)
        if len(trace) or key in current:
            piece += encode_signal(key, trace.time_ns, trace.values)
            signal_count += 1
            point_count += len(trace)
        if len(piece) >= PIECE_BYTES:
            pieces.append(bytes(piece))
            piece.clear()
            time.sleep(0)  # Offers the GIL to the event loop.
    if not point_count:
        return None
    head = encode_capture_head(capture.time_ns, capture.pre_ns, capture.post_ns, signal_count)
    return Message([head, *pieces, bytes(piece)], is_text=False)
