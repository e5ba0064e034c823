"""One client's held ranges. The trigger process and the recorder keep them, and bound them."""

from __future__ import annotations

import asyncio
import logging
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pipeline.client.hub import HeldRange
from pipeline.client.local import LocalHub
from pipeline.errors import PipelineError
from pipeline.gateway import events
from pipeline.gateway.outbox import Outbox
from pipeline.gateway.threads import run_apart
from pipeline.protocol.triggers import HOLD_LEASE_S

log = logging.getLogger(__name__)

RENEWAL_S = 1.0
"""Far shorter than the lease, so that the client soon hears of a new note."""
RELOADING_S = 5.0
"""Time enough for a page to load again, and to ask for the same ranges."""


class Holding:
    """Renews the lease for as long as the client is connected, and tells it when the notes change.

    A client cannot do that itself: a browser runs a hidden tab's timers once a minute.
    """

    def __init__(self, hub: LocalHub, outbox: Outbox) -> None:
        self._hub, self._outbox, self._holder = hub, outbox, uuid.uuid4().hex
        self._ranges: Sequence[HeldRange] = ()
        self._notes: list[str] | None = None
        """As the client has them. None after a refusal."""
        self._asking = asyncio.Lock()
        self._renewing: asyncio.Task[None] | None = None

    async def hold(self, ranges: Sequence[HeldRange]) -> list[str]:
        """If the hub cannot be reached, this raises, and the ranges are held as soon as it can be."""
        self._renewing = self._renewing or asyncio.create_task(self._renew())
        async with self._asking:
            self._ranges, self._notes = ranges, None
            self._notes = await self._ask()
            return self._notes

    async def close(self, lease_s: float) -> None:
        """The ranges stay for so long, for a client that comes back."""
        if self._renewing is None:
            return
        try:
            async with self._asking:  # Or a renewal that is on its way could arrive last.
                self._ranges = self._ranges if lease_s else ()
                with suppress(PipelineError):  # It lapses by itself.
                    await self._ask(lease_s or HOLD_LEASE_S)
        finally:
            self._renewing.cancel()

    async def _ask(self, lease_s: float = HOLD_LEASE_S) -> list[str]:
        return await run_apart(partial(self._hub.hold_for, self._holder, self._ranges, lease_s))

    async def _renew(self) -> None:
        while not self._outbox.closed:
            await asyncio.sleep(RENEWAL_S)
            async with self._asking:
                if not self._ranges or self._outbox.closed:
                    continue
                try:
                    notes = await self._ask()
                except PipelineError:
                    notes = ["the hub's trigger process is not answering, so the range may not be kept"]
                except Exception:
                    log.exception("a hold could not be renewed")
                    notes = ["the gateway failed to renew the hold; its log says why"]
                if notes != self._notes:
                    self._notes = notes
                    self._outbox.put_state("held", events.event("held", notes=notes))
