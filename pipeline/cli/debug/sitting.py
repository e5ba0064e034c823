"""One run of `streamhub debug`: its connection, its questions, and how long it stays.

A pause and a breakpoint end with their connection. So a single command that makes one stays until it is
over, where the prompt just goes on.
"""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

from pipeline.debug.client import Debugger
from pipeline.debug.protocol import DEFAULT_PORT, EVERYTHING
from pipeline.debug.results import Status
from pipeline.errors import DebugUnavailableError, PipelineError
from pipeline.text import printable

POLL_S = 0.05
MAX_NAMES = 8


class Sitting:
    def __init__(self, host: str | None, port: int | None, timeout_s: float, *, is_confirmed: bool) -> None:
        self.host, self.port = host or "127.0.0.1", port or DEFAULT_PORT
        self._timeout_s, self._is_confirmed = timeout_s, is_confirmed
        self.is_prompt = False

    def aim(self, host: str | None, port: int | None) -> None:
        """The options may follow the command as well as precede it."""
        if self.is_prompt and (host, port) != (None, None):
            raise PipelineError("a prompt stays with one service; open another for --host or --port")
        self.host, self.port = host or self.host, self.port if port is None else port

    @cached_property
    def debugger(self) -> Debugger:
        host = f"[{self.host}]" if self.host.count(":") > 1 else self.host
        return Debugger(f"{host}:{self.port}", timeout_s=self._timeout_s)

    def close(self) -> None:
        if "debugger" in vars(self):
            self.debugger.close()

    def names(self, *paths: str) -> str:
        """What the paths stand for, since a short one may match more than was meant."""
        names = [printable(signal.name) for signal in self.debugger.signals(*paths)]
        return ", ".join(names[:MAX_NAMES]) + f" and {len(names) - MAX_NAMES} more" * (len(names) > MAX_NAMES)

    def checked(self, paths: Sequence[str] | None) -> Sequence[str]:
        """One that is unknown is refused before any is acted on."""
        if paths:
            self.debugger.signals(*paths)
        return paths or [EVERYTHING]

    def confirm(self, deed: str, is_confirmed: bool) -> None:
        if is_confirmed or self._is_confirmed:
            return
        if not sys.stdin or not sys.stdin.isatty():
            raise PipelineError("this acts on a live plant, and there is no terminal to ask on; add --yes")
        self.debugger.status()  # There is no use in asking if the service is away.
        choices = "y/N/always" if self.is_prompt else "y/N"
        question = f"{deed}, on the live plant at {self.host}:{self.port}? [{choices}] "
        print(question, end="", file=sys.stderr, flush=True)  # Seen even if the output is redirected.
        answer = sys.stdin.readline().strip().lower()
        self._is_confirmed = self.is_prompt and answer in ("a", "always")
        if answer not in ("y", "yes") and not self._is_confirmed:
            raise PipelineError("not confirmed, so nothing was changed")

    def settled(self, status: Status) -> Status:
        """Once a long step or a slow cycle has ended, or another client has resumed the loop."""
        return self._poll(status, lambda now: now.state in ("paused", "running"))

    def wait_for_break(self, timeout_s: float | None) -> Status:
        def is_over(now: Status) -> bool:
            is_hit = now.paused and now.you in now.holders and now.reason.startswith("break")
            if not is_hit and not any(point.by == now.you for point in now.breakpoints):
                raise PipelineError("another client has cleared the breakpoint")
            return is_hit

        if not (status := self.debugger.status()).is_reported:
            raise PipelineError("this service does not say when its loop stops; use the prompt")
        if not is_over(status := self._poll(status, is_over, timeout_s)):
            raise PipelineError(f"the condition was not met within {timeout_s:g} s")
        return status

    def keep_pause(self, hold_s: float | None) -> None:
        if self.is_prompt and hold_s is None:
            return
        status = self.debugger.status()
        if hold_s is None and status.state != "running":
            print("It stays paused until Ctrl-C here, or `streamhub debug resume`.", flush=True)
        with suppress(KeyboardInterrupt):
            status = self._poll(status, lambda now: now.state == "running", hold_s)
        if status.state != "running" and len(status.holders) > 1:
            print("Another client keeps the loop paused.")
        else:
            if status.state != "running" and self.is_prompt:
                self.debugger.resume()
            print("The loop runs again.")

    def keep_force(self) -> None:
        if not self.is_prompt and (status := self.debugger.status()).releases_forces:
            print(
                "This service releases a force when its client goes, so it lasts until Ctrl-C here.",
                flush=True,
            )
            with suppress(KeyboardInterrupt):
                self._poll(status, lambda now: not any(force.by == now.you for force in now.forces))

    def _poll(
        self, status: Status, is_over: Callable[[Status], bool], timeout_s: float | None = None
    ) -> Status:
        deadline_s, you = time.monotonic() + (math.inf if timeout_s is None else timeout_s), status.you
        while not is_over(status) and (left_s := deadline_s - time.monotonic()) > 0:
            time.sleep(min(POLL_S, left_s))
            if (status := self.debugger.status()).you != you:
                raise DebugUnavailableError("the connection was lost, and with it any pause or breakpoint")
        return status
