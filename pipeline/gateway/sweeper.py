"""Free what clients leave behind. A broken connection's exceptions keep its last reply in a cycle."""

from __future__ import annotations

import asyncio
import gc

DELAY_S = 5.0
"""A collection holds up every client for some milliseconds, so departures share one."""


class Sweeper:
    """Python collects by the count of objects, not their size, so megabytes could wait for hours."""

    def __init__(self) -> None:
        self._is_due = False

    def sweep_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_later(DELAY_S, self._sweep)

    def _sweep(self) -> None:
        self._is_due = False
        gc.collect()
