"""One client's places in the signals that it follows, sample by sample."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from pipeline.errors import PipelineError
from pipeline.gateway import events
from pipeline.gateway.outbox import Message, Outbox
from pipeline.gateway.queries.runner import Queries
from pipeline.protocol.queries import BlockReply, Follow, Handle, NextBlock
from pipeline.runtime.threads import run_in
from pipeline.store.query.follower import BlockReader

MAX_CURSORS = 256


class _Cursor(NamedTuple):
    key: str
    source_number: int
    reader: BlockReader


class Cursors:
    """Serves `follow` and `nextBlock`.

    A block is read only when the client asks for it, so a slow client sees an overrun and builds no queue.
    """

    def __init__(self, queries: Queries, outbox: Outbox) -> None:
        self._queries = queries
        self._outbox = outbox
        self._cursors: dict[Handle, _Cursor | None] = {}
        """None once its source has been removed."""

    async def follow(self, request: Follow) -> None:
        if request.id not in self._cursors and len(self._cursors) >= MAX_CURSORS:
            raise PipelineError(f"a client may follow {MAX_CURSORS} signals at once; give one up first")
        work = partial(self._open, request.signal)
        self._cursors[request.id] = await run_in(self._queries.small_threads, work)

    def unfollow(self, handle: Handle) -> None:
        self._cursors.pop(handle, None)

    async def send_next(self, request: NextBlock) -> None:
        if request.id not in self._cursors:
            raise PipelineError(f"nothing is followed under the id {request.id!r}; send follow first")
        queries = self._queries
        try:
            # Before the read, since a block that has been taken cannot be put back.
            queries.budget.hold(self, queries.part_points)
            frame, points = await run_in(queries.small_threads, partial(self._next, request))
            queries.budget.lower(self, points)
            await self._outbox.reply(frame)
        finally:
            queries.budget.release(self)

    def _open(self, key: str) -> _Cursor:
        hub = self._queries.hub
        found = hub.resolve(key)
        number = next((source.number for source in hub.state.sources if source.id == found.source_id), -1)
        return _Cursor(key, number, BlockReader(hub.store(found.source_id), found.name, found.element))

    def _next(self, request: NextBlock) -> tuple[Message, int]:
        handle, cursor = request.id, self._cursors[request.id]
        block = cursor.reader.next_block(self._queries.part_points) if cursor else None
        if cursor and block:
            reply = BlockReply(request.req_id, handle, {cursor.key: block}, block.overrun_samples)
            return events.frame(reply, request), len(block)
        if cursor and all(
            source.number != cursor.source_number for source in self._queries.hub.state.sources
        ):
            self._cursors[handle] = cursor = None  # Its reader would keep the removed source's memory.
        return events.frame(BlockReply(request.req_id, handle, {}, ended=cursor is None), request), 0
