"""Asks the hub for rings as long as the widest window that a client of this gateway shows."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from pipeline.errors import PipelineError
from pipeline.gateway.threads import run_apart

log = logging.getLogger(__name__)

PAUSE_S = 0.1
"""A client that drags its time axis sends a window with each frame; control needs only the last."""


class WindowLease:
    def __init__(self, keep: Callable[[float], None]) -> None:
        self._keep = keep
        self._wanted_s: dict[object, float] = {}
        self._kept_s = 0.0
        self._changed = asyncio.Event()
        self._telling = asyncio.Lock()

    def want(self, client: object, seconds: float) -> None:
        """0 withdraws the client's wish."""
        if seconds:
            self._wanted_s[client] = seconds
        else:
            self._wanted_s.pop(client, None)
        self._changed.set()

    async def apply(self) -> None:
        """Returns once the hub has been told of every wish so far."""
        async with self._telling:
            if (widest_s := max(self._wanted_s.values(), default=0.0)) != self._kept_s:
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
