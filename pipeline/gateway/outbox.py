"""What waits to be sent to one client. It touches no socket.

Messages leave in the order they came, and each kind is bounded in its own way:

- A live frame is worth nothing once it is late, so it may be skipped.
- A state is whole, so it may be skipped once a later one of its topic is waiting.
- A capture may be far larger than the limit, so it is skipped only in favour of a later capture.
- A reply is never skipped. Its sender waits until it has gone, and only then takes the next command.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from pipeline.gateway.counters import Count, Counters


class Message:
    """One WebSocket message. It is shared by all who get it, and its pieces are never joined if large."""

    __slots__ = ("is_text", "pieces", "size_bytes")

    def __init__(self, pieces: Sequence[bytes], *, is_text: bool) -> None:
        self.pieces = pieces
        self.is_text = is_text
        self.size_bytes = sum(map(len, pieces))


@dataclass(slots=True, eq=False)
class _Entry:
    """A state has a `topic`, a reply has `sent`, a capture says so, and any other is a live frame."""

    message: Message
    topic: str | None = None
    sent: asyncio.Event | None = None
    may_overtake: bool = True
    is_capture: bool = False

    @property
    def is_live(self) -> bool:
        return self.topic is None and not self.sent and not self.is_capture


class Outbox:
    """One client's queue. Putting never waits, and a client that falls behind skips to the present.

    One task runs `deliver`. When that ends the outbox is `closed`, and all that is put later is dropped.
    """

    def __init__(self, max_queued_bytes: int, counters: Counters) -> None:
        self._max_queued_bytes = max_queued_bytes
        self._counters = counters
        self._entries: deque[_Entry] = deque()
        self._newest: dict[str, _Entry] = {}
        self._filled = asyncio.Event()
        self._capture_bytes = {True: 0, False: 0}
        """Of events and of frames, apart, since a small event must not displace the only frame."""
        self.skippable_bytes = 0
        self.closed = False
        self._is_sending = False

    @property
    def is_idle(self) -> bool:
        """Whether all that was put here has gone, so that a message which bypasses it overtakes none."""
        return not (self._entries or self._is_sending or self.closed)

    def put_live(self, message: Message) -> None:
        if self.closed:
            return
        # Room is made first, so that a frame larger than the whole limit still reaches a prompt client.
        if self.skippable_bytes + message.size_bytes > self._max_queued_bytes:
            self._skip_to_present()
        self.skippable_bytes += message.size_bytes
        self._append(_Entry(message))

    def put_capture(self, message: Message) -> None:
        if self.closed:
            return
        is_text = message.is_text
        if self._capture_bytes[is_text] > self._max_queued_bytes:
            kept = deque(e for e in self._entries if not (e.is_capture and e.message.is_text == is_text))
            self._counters[Count.SKIPPED_CAPTURES] += len(self._entries) - len(kept)
            self._entries, self._capture_bytes[is_text] = kept, 0
        self._capture_bytes[is_text] += message.size_bytes
        self._append(_Entry(message, is_capture=True))

    def put_state(self, topic: str, message: Message, *, may_overtake: bool = True) -> None:
        """Unless it `may_overtake`, it stays behind all that was put before it, whatever is skipped."""
        if self.closed:
            return
        superseded = self._newest.get(topic)
        if superseded:
            self.skippable_bytes += superseded.message.size_bytes
        self._newest[topic] = entry = _Entry(message, topic, may_overtake=may_overtake)
        self._append(entry)
        if superseded and self.skippable_bytes > self._max_queued_bytes:
            # The newest frame is the present, and the last of a shot has none to follow it.
            frames = (each for each in reversed(self._entries) if each.is_live)
            self._skip_to_present(next(frames, None))

    async def reply(self, message: Message) -> None:
        """Returns when the message has been sent, or never can be."""
        if not self.closed:
            sent = asyncio.Event()
            self._append(_Entry(message, sent=sent))
            await sent.wait()

    async def deliver(self, send: Callable[[Message], Awaitable[None]]) -> None:
        """Send messages one at a time until that fails or is cancelled, which closes the outbox."""
        try:
            while True:
                await self._filled.wait()
                await self._send_first(send)
        finally:
            self.closed = True
            for entry in self._entries:
                if entry.sent:
                    entry.sent.set()
            self._entries.clear()
            self._newest.clear()
            self.skippable_bytes = 0

    async def _send_first(self, send: Callable[[Message], Awaitable[None]]) -> None:
        entry = self._entries.popleft()
        if not self._entries:
            self._filled.clear()
        if entry.topic is not None and self._newest[entry.topic] is entry:
            del self._newest[entry.topic]
        elif entry.is_capture:
            self._capture_bytes[entry.message.is_text] -= entry.message.size_bytes
        elif entry.sent is None:
            self.skippable_bytes -= entry.message.size_bytes
        self._is_sending = True
        try:
            await send(entry.message)
        finally:
            self._is_sending = False
            if entry.sent:
                entry.sent.set()

    def _append(self, entry: _Entry) -> None:
        self._entries.append(entry)
        self._filled.set()

    def _skip_to_present(self, frame: _Entry | None = None) -> None:
        # A topic's newest state takes the place of its oldest, so `sources` still comes before `config`.
        kept: dict[_Entry, None] = {}
        for entry in self._entries:
            if entry.topic is not None:
                if entry.may_overtake or entry is self._newest[entry.topic]:
                    kept[self._newest[entry.topic]] = None
            elif not entry.is_live or entry is frame:
                kept[entry] = None
            else:
                self._counters[Count.SKIPPED_FRAMES] += 1
        self._entries = deque(kept)
        self.skippable_bytes = frame.message.size_bytes if frame else 0
