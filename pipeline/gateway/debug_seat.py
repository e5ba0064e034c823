"""One client's right to act on the plants, and its own connections to their debug services.

A service resumes its loop when the connection that paused it ends. With one for each client, that holds
for a closed page as it does for a closed terminal.
"""

from __future__ import annotations

import hmac
import socket
from contextlib import suppress
from pathlib import Path

from pipeline.bus.files import read_limited
from pipeline.bus.settings import HubSettings
from pipeline.debug.client import Debugger
from pipeline.debug.protocol import watch_peer
from pipeline.errors import PipelineError
from pipeline.gateway.counters import Count, RefusalError
from pipeline.gateway.debug_watch import REPLY_TIMEOUT_S, ServiceWatch
from pipeline.gateway.threads import run_apart

_OFF = "this hub does not allow acting on a plant; start it with --debug-control, or set DebugControl = 1"


class DebugSeat:
    def __init__(self, settings: HubSettings, client_socket: socket.socket) -> None:
        self._settings, self._client_socket = settings, client_socket
        self._is_unlocked = False
        self._own: dict[ServiceWatch, Debugger] = {}
        self._borrowed: set[ServiceWatch] = set()

    def unlock(self, shown: str) -> None:
        """The file is read each time, so a new token counts at once."""
        if not self._settings.debug_control:
            raise RefusalError(Count.UNAUTHORISED_COMMANDS, _OFF)
        token = (read_limited(Path(self._settings.debug_token_file)) or b"").decode("utf-8-sig", "replace")
        if not token.strip() or not hmac.compare_digest(shown.encode(), token.strip().encode()):
            raise RefusalError(Count.WRONG_TOKENS, "that is not the debugger's token, which is not the hub's")
        with suppress(OSError):  # A tablet that leaves the network must not keep a plant paused.
            watch_peer(self._client_socket)
        self._is_unlocked = True

    def require_unlocked(self, kind: str) -> None:
        if not self._is_unlocked:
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
        self._is_unlocked = False
        debuggers = [*self._own.values(), *(watch.debugger for watch in self._borrowed)]
        self._own, self._borrowed = {}, set()
        for debugger in debuggers:
            with suppress(PipelineError):
                await run_apart(debugger.disconnect)
