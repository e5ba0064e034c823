"""The default trigger's frames and states, told to clients in the order in which they happened.

A state waits here while an earlier capture is encoded, so `triggered` never comes before its frame.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from pipeline.gateway import events
from pipeline.gateway.counters import Count, Counters
from pipeline.gateway.outbox import Message
from pipeline.gateway.publisher import Publisher
from pipeline.protocol.triggers import CaptureInfo

log = logging.getLogger(__name__)

MAX_LAG_S = 1.0
"""A burst of captures is sent whole. One that has waited this long shows that encoding cannot keep up."""


class _Waiting(NamedTuple):
    capture: CaptureInfo
    since_s: float


class CaptureLine:
    def __init__(
        self,
        publisher: Publisher,
        counters: Counters,
        encode: Callable[[CaptureInfo], Awaitable[Message | None]],
    ) -> None:
        self._publisher = publisher
        self._counters = counters
        self._encode = encode
        self._items: deque[_Waiting | Message | asyncio.Event] = deque()
        self._filled = asyncio.Event()

    def add_capture(self, capture: CaptureInfo) -> None:
        self._add(_Waiting(capture, time.monotonic()))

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
            if isinstance(item, _Waiting):
                await self._send_frame(item.capture)
            elif isinstance(item, Message):
                self._publisher.set_state(events.TRIGGER_STATE, item)
                await asyncio.sleep(0)  # Senders get their turn.
            else:
                item.set()

    def _add(self, item: _Waiting | Message | asyncio.Event) -> None:
        self._items.append(item)
        self._filled.set()

    def _skip_if_behind(self) -> None:
        first = self._items[0]
        if isinstance(first, _Waiting) and time.monotonic() - first.since_s > MAX_LAG_S:
            *skipped, newest = (item for item in self._items if isinstance(item, _Waiting))
            self._counters[Count.SKIPPED_CAPTURES] += len(skipped)
            self._items = deque(i for i in self._items if i is newest or not isinstance(i, _Waiting))

    async def _send_frame(self, capture: CaptureInfo) -> None:
        if not self._publisher.outboxes(lambda wants: wants.frames):
            return
        try:
            frame = await self._encode(capture)
        except Exception:
            self._counters[Count.INTERNAL_ERRORS] += 1
            log.exception("cannot read capture %d", capture.number)
            return
        if frame:
            for outbox in self._publisher.outboxes(lambda wants: wants.frames):
                outbox.put_capture(frame)
