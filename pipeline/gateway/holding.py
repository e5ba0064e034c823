"""One client's held ranges. The trigger process keeps them, and bounds them."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pipeline.client.local import LocalHub
from pipeline.errors import PipelineError
from pipeline.gateway.threads import run_apart


class Holding:
    def __init__(self, hub: LocalHub) -> None:
        self._hub, self._holder = hub, uuid.uuid4().hex
        self._has_held = False

    async def hold(self, ranges_ns: Sequence[tuple[int, int]], keys: Sequence[str]) -> list[str]:
        self._has_held = True
        return await run_apart(partial(self._hub.hold_for, self._holder, ranges_ns, keys))

    async def release(self) -> None:
        if self._has_held:
            with suppress(PipelineError):  # It lapses by itself.
                await self.hold((), ())
