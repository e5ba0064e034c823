"""What a gateway leases from the hub for its clients: a window of raw samples, and holds."""

from __future__ import annotations

import asyncio
import logging
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from pipeline.client.arguments import HeldRange
from pipeline.client.local import LocalHub
from pipeline.errors import PipelineError
from pipeline.gateway import events
from pipeline.gateway.outbox import Outbox
from pipeline.protocol.queries import Held
from pipeline.protocol.triggers import HOLD_LEASE_S
from pipeline.runtime.threads import run_apart

log = logging.getLogger(__name__)


PAUSE_S = 0.1
"""A client that drags its time axis sends a window with each frame; control needs only the last."""
RENEWAL_S = 1.0
"""Far shorter than the lease, so that the client soon hears of a new note."""
RELOADING_S = 5.0
"""Time enough for a page to load again, and to ask for the same ranges."""


class WindowLease:
    """Asks the hub for rings as long as the widest window that a client of this gateway shows."""

    def __init__(self, keep: Callable[[float], None]) -> None:
        self._keep = keep
        self._wanted_s: dict[object, float] = {}
        self._kept_s = 0.0
        self._changed = asyncio.Event()
        self._telling = asyncio.Lock()

    def want(self, client: object, seconds: float) -> None:
        """0 withdraws the client's request."""
        if seconds:
            self._wanted_s[client] = seconds
        else:
            self._wanted_s.pop(client, None)
        self._changed.set()

    async def apply(self) -> None:
        """Returns once the hub has been told of every request so far."""
        async with self._telling:
            widest_s = max(self._wanted_s.values(), default=0.0)
            if widest_s != self._kept_s:
                self._kept_s = widest_s
                await run_apart(partial(self._keep, widest_s))

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                await self.apply()
            except PipelineError as error:  # The hub's client goes on renewing the lease.
                log.warning("a window of %g s is not granted yet: %s", self._kept_s, error)
            await asyncio.sleep(PAUSE_S)


class HoldLease:
    """One client's held ranges. The trigger process and the recorder keep them, and bound them.

    It renews the lease for as long as the client is connected, and tells it when the notes change. A client
    cannot do that itself: a browser runs a hidden tab's timers once a minute.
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
                    self._outbox.put_state("held", events.event(Held(notes)))
