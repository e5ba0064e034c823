"""One client's right to act on the plants, and its own connections to their debug services.

A service resumes its loop when the connection that paused it ends. With one for each client, that holds
for a closed page as it does for a closed terminal. A page that loses its network behind a proxy closes
nothing, so an unlocked client also has to answer a heartbeat.
"""

from __future__ import annotations

import asyncio
import hmac
import logging
from pathlib import Path

from pipeline.debug.client import Debugger
from pipeline.debug.protocol import SILENCE_S
from pipeline.errors import PipelineError
from pipeline.gateway import events
from pipeline.gateway.connection import PacedConnection
from pipeline.gateway.counters import Count, RefusalError
from pipeline.gateway.debug_watch import REPLY_TIMEOUT_S, ServiceWatch
from pipeline.gateway.threads import run_apart
from pipeline.protocol.settings import HubSettings
from pipeline.runtime.files import read_limited

log = logging.getLogger(__name__)

_HEARTBEAT = events.event("heartbeat")
_OFF = "this hub does not allow acting on a plant; start it with --debug-control, or set DebugControl = 1"


class DebugSeat:
    """A client's pauses and breakpoints end when it locks, leaves or falls silent."""

    def __init__(self, settings: HubSettings, connection: PacedConnection, who: str) -> None:
        self._settings, self._connection, self._who = settings, connection, who
        self.is_unlocked = False
        self._heartbeat: asyncio.Task[None] | None = None
        self._own: dict[ServiceWatch, Debugger] = {}
        self._borrowed: set[ServiceWatch] = set()

    def unlock(self, shown: str, *, answers_events: bool) -> None:
        """The file is read each time, so a new token counts at once."""
        if not self._settings.debug_control:
            raise RefusalError(Count.UNAUTHORISED_COMMANDS, _OFF)
        token = (read_limited(Path(self._settings.debug_token_file)) or b"").decode("utf-8-sig", "replace")
        if not token.strip() or not hmac.compare_digest(shown.encode(), token.strip().encode()):
            raise RefusalError(Count.WRONG_TOKENS, "that is not the debugger's token, which is not the hub's")
        if self._heartbeat:
            self._heartbeat.cancel()
        self._heartbeat = asyncio.create_task(self._drop_when_silent(answers_events))
        self.is_unlocked = True

    def require_unlocked(self, kind: str) -> None:
        if not self.is_unlocked:
            locked = (
                f"{kind} acts on a live plant, so it needs unlockDebugger with the debugger's token first"
            )
            raise RefusalError(Count.UNAUTHORISED_COMMANDS, locked if self._settings.debug_control else _OFF)

    def debugger(self, watch: ServiceWatch, *, may_stop: bool) -> Debugger:
        """It blocks. MARTe2's service takes only one connection, so there the clients share the watch's."""
        if not watch.debugger.status().is_reported:
            if may_stop:
                self._borrowed.add(watch)
            return watch.debugger
        return self._own.setdefault(watch, Debugger(watch.address, timeout_s=REPLY_TIMEOUT_S))

    async def lock(self) -> None:
        """It also ends this client's pauses and breakpoints."""
        if self._heartbeat:
            self._heartbeat.cancel()
        await self._release()
        self._own, self._borrowed = {}, set()

    async def _release(self) -> None:
        """All plants at once, so that a service which does not answer delays no other."""
        self.is_unlocked = False
        endings = [debugger.close for debugger in self._own.copy().values()]
        endings += [watch.debugger.disconnect for watch in self._borrowed.copy()]
        await asyncio.gather(*map(run_apart, endings), return_exceptions=True)

    async def _drop_when_silent(self, answers_events: bool) -> None:
        """One that holds nothing may stay: it may be a script that reads only after its commands."""
        while True:
            await self._connection.wait_until_silent(_HEARTBEAT if answers_events else None)
            holds_a_plant = bool(self._own or self._borrowed) and await run_apart(self._holds_a_plant)
            if holds_a_plant and self._connection.is_silent:  # It may have spoken meanwhile.
                break
        log.warning("dropped %s, which held a plant and was silent for %g s", self._who, SILENCE_S)
        self._connection.transport.abort()
        await self._release()  # The session would first finish the command under way, which may be slow.

    def _holds_a_plant(self) -> bool:
        debuggers = [*self._own.copy().values(), *(watch.debugger for watch in self._borrowed.copy())]
        try:
            return any(debugger.status().depends_on_you for debugger in debuggers)
        except PipelineError:
            return True
