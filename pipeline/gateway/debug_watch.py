"""Watches the debug services that the settings name, on behalf of every client that wants to see them.

Clients are only ever given what was last seen, so neither their number nor a dead service slows anything.
"""

from __future__ import annotations

import asyncio
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count, islice
from typing import Any

from pipeline.debug.client import Debugger
from pipeline.debug.results import LogRecord, SignalState, Status
from pipeline.errors import PipelineError
from pipeline.gateway import debug_events
from pipeline.gateway.outbox import Message, Outbox
from pipeline.gateway.threads import run_apart
from pipeline.protocol.settings import HubSettings

PERIOD_S = 0.25
RETRY_S = 1.0
REPLY_TIMEOUT_S = 3.0
"""Longer than a service puts off its reply to PAUSE. A client's other commands wait meanwhile."""
MAX_POLLED_SIGNALS = 900
"""Of all clients together. So many of the longest names fit into one command."""
LOG_LINES = 1000
LOG_REST_S = 0.001
"""After each line, so that a flood of them is dropped at the service and does not starve the gateway."""


class ServiceWatch:
    """It is connected only while a client needs it, since MARTe2's service takes one client at a time."""

    def __init__(self, label: str, address: str) -> None:
        self.label, self.address = label, address
        self.debugger = Debugger(address, timeout_s=REPLY_TIMEOUT_S)
        self.status: Status | None = None
        """The last that was seen. It stays through a fault, since the forces in it may well do so."""
        self.fault = "connecting"
        self.tree: Message | None = None
        self._tree_number, self._tree_of = 0, ("", 0)
        self._names: set[str] = set()
        self._values: dict[str, SignalState] = {}
        self._log: deque[tuple[int, LogRecord]] = deque(maxlen=LOG_LINES)
        self._log_numbers = count(1)
        self._watchers: dict[Outbox, Sequence[str]] = {}
        self._users: set[Outbox] = set()
        self._task: asyncio.Task[None] | None = None
        self._has_news = asyncio.Event()

    def join(self, outbox: Outbox, names: Sequence[str]) -> None:
        self._watchers[outbox] = names
        self._tell(outbox)
        self._start()

    def leave(self, outbox: Outbox) -> None:
        self._watchers.pop(outbox, None)

    @contextmanager
    def in_use(self, outbox: Outbox) -> Iterator[None]:
        """Around a command. The connection stays until its client goes, and watchers soon see the effect."""
        self._users.add(outbox)
        self._start()
        try:
            yield
        finally:
            self._has_news.set()

    def forget(self, outbox: Outbox) -> None:
        self.leave(outbox)
        self._users.discard(outbox)

    def _start(self) -> None:
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._run())

    def log_after(self, number: int) -> list[tuple[int, LogRecord]]:
        return [entry for entry in self._log.copy() if entry[0] > number]

    async def _run(self) -> None:
        while self._watchers or self._users:  # One may come while the connection is being closed.
            self._log = deque(maxlen=LOG_LINES)  # The service sends its recent lines again.
            reader, stopping = Debugger(self.address, timeout_s=REPLY_TIMEOUT_S), threading.Event()
            threading.Thread(target=self._read_log, args=(reader, self._log, stopping), daemon=True).start()
            try:
                while self._watchers or self._users:
                    await self._look()
            finally:
                stopping.set()
                reader.close()
                self.fault = "connecting"
            await run_apart(self.debugger.disconnect)

    async def _look(self) -> None:
        self._has_news.clear()
        wanted = {name: None for names in self._watchers.values() for name in names}
        try:
            self.status, self._values = await run_apart(lambda: self._poll(list(wanted)))
            self.fault = ""
        except PipelineError as error:
            self.fault, self._values, self._tree_of = str(error), {}, ("", -1)
        for outbox in self._watchers:
            self._tell(outbox)
        with suppress(TimeoutError):
            async with asyncio.timeout(RETRY_S if self.fault else PERIOD_S):
                await self._has_news.wait()

    def _poll(self, wanted: Sequence[str]) -> tuple[Status, dict[str, SignalState]]:
        status = self.debugger.status()
        if not self.tree or self._tree_of != (status.you, status.tree_version):
            signals = self.debugger.signals()
            self.tree = debug_events.tree(self.label, self.debugger.tree(), signals)
            self._names = {s.name for s in signals if s.name.isprintable() and " " not in s.name}
            self._tree_number, self._tree_of = self._tree_number + 1, (status.you, status.tree_version)
        # No text of a watcher's reaches the service: only the names that the service itself gave.
        names = list(islice(filter(self._names.__contains__, wanted), MAX_POLLED_SIGNALS))
        if not names:
            return status, {}
        signals = self.debugger.signals(*names if status.is_reported else ())
        return status, {signal.name: signal for signal in signals}

    def _read_log(
        self, reader: Debugger, log: deque[tuple[int, LogRecord]], stopping: threading.Event
    ) -> None:
        while not stopping.is_set():
            with suppress(PipelineError):
                for record in reader.logs():
                    log.append((next(self._log_numbers), record))
                    time.sleep(LOG_REST_S)
            stopping.wait(RETRY_S)

    def _tell(self, outbox: Outbox) -> None:
        fields: dict[str, Any] = {
            "service": self.label,
            "traceAddress": self.debugger.trace_address,
            "fault": self.fault,
            "treeNumber": self._tree_number,
            "logNumber": self._log[-1][0] if self._log else 0,
        }
        signals = [self._values[name] for name in self._watchers[outbox] if name in self._values]
        outbox.put_state(f"debug {self.label}", debug_events.state(fields, self.status, signals))


def service_watches(settings: HubSettings) -> dict[str, ServiceWatch]:
    return {label: ServiceWatch(label, address) for label, address in settings.debug_addresses.items()}
