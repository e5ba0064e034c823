"""The debug services that the settings name, as a gateway's clients see them and act on them.

One `ServiceWatch` polls each service for all clients, who are only ever given what was last seen. So neither
their number nor a dead service slows anything. A client that acts on a plant does so in a `DebugSession`.
"""

from __future__ import annotations

import asyncio
import hmac
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path

from pipeline.debug.client import Debugger
from pipeline.debug.protocol import SILENCE_S, spelt
from pipeline.debug.results import LogRecord, Node, SignalState, Status
from pipeline.errors import PipelineError
from pipeline.gateway import events
from pipeline.gateway.connection import PacedConnection
from pipeline.gateway.counters import Count, RefusalError
from pipeline.gateway.outbox import Message, Outbox
from pipeline.protocol import debugger as schema
from pipeline.protocol.settings import HubSettings
from pipeline.runtime.files import read_limited
from pipeline.runtime.threads import run_apart

log = logging.getLogger(__name__)

POLL_PERIOD_S = 0.25
RETRY_S = 1.0
REPLY_TIMEOUT_S = 3.0
"""Longer than a service puts off its reply to PAUSE. A client's other commands wait meanwhile."""
MAX_POLLED_SIGNALS = 900
"""For all clients together. This many of the longest names fit into one command."""
LOG_LINES = 1000
LOG_REST_S = 0.001
"""After each line, so that a flood of them is dropped at the service and does not starve the gateway."""

_HEARTBEAT = events.event(schema.Heartbeat())
_CONTROL_IS_OFF = (
    "this hub does not allow acting on a plant; start it with --debug-control, or set DebugControl = 1"
)


class ServiceWatch:
    """Polls one debug service for its state, tree, values and log, and sends them to the clients that ask.

    It is connected only while a client needs it, since MARTe2's service takes one client at a time.
    """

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
        self._listeners: dict[Outbox, Sequence[str]] = {}
        """The clients that are sent the state, each with the signals whose values it wants."""
        self._users: set[Outbox] = set()
        """The clients that have sent a command."""
        self._task: asyncio.Task[None] | None = None
        self._poll_now = asyncio.Event()

    def join(self, outbox: Outbox, names: Sequence[str]) -> None:
        self._listeners[outbox] = names
        self._send_state(outbox)
        self._start()

    def leave(self, outbox: Outbox) -> None:
        self._listeners.pop(outbox, None)

    @contextmanager
    def in_use(self, outbox: Outbox) -> Iterator[None]:
        """Around a command. The connection stays until its client goes, and listeners soon see the effect."""
        self._users.add(outbox)
        self._start()
        try:
            yield
        finally:
            self._poll_now.set()

    def forget(self, outbox: Outbox) -> None:
        self.leave(outbox)
        self._users.discard(outbox)

    def _start(self) -> None:
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._run())

    def log_after(self, number: int) -> list[tuple[int, LogRecord]]:
        return [entry for entry in self._log.copy() if entry[0] > number]

    async def _run(self) -> None:
        while self._listeners or self._users:  # One may come while the connection is being closed.
            self._log = deque(maxlen=LOG_LINES)  # The service sends its recent lines again.
            reader, stopping = Debugger(self.address, timeout_s=REPLY_TIMEOUT_S), threading.Event()
            threading.Thread(target=self._read_log, args=(reader, self._log, stopping), daemon=True).start()
            try:
                while self._listeners or self._users:
                    await self._poll_and_send()
            finally:
                stopping.set()
                reader.close()
                self.fault = "connecting"
            await run_apart(self.debugger.disconnect)

    async def _poll_and_send(self) -> None:
        self._poll_now.clear()
        wanted = {name: None for names in self._listeners.values() for name in names}
        try:
            self.status, self._values = await run_apart(lambda: self._poll(list(wanted)))
            self.fault = ""
        except PipelineError as error:
            self.fault, self._values, self._tree_of = str(error), {}, ("", -1)
        for outbox in self._listeners:
            self._send_state(outbox)
        with suppress(TimeoutError):
            async with asyncio.timeout(RETRY_S if self.fault else POLL_PERIOD_S):
                await self._poll_now.wait()

    def _poll(self, wanted: Sequence[str]) -> tuple[Status, dict[str, SignalState]]:
        status = self.debugger.status()
        if not self.tree or self._tree_of != (status.you, status.tree_version):
            signals = self.debugger.signals()
            self.tree = _tree_event(self.label, self.debugger.tree(), signals)
            self._names = {s.name for s in signals if s.name.isprintable() and " " not in s.name}
            self._tree_number, self._tree_of = self._tree_number + 1, (status.you, status.tree_version)
        # No text of a client's reaches the service: only the names that the service itself gave.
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

    def _send_state(self, outbox: Outbox) -> None:
        signals = [self._values[name] for name in self._listeners[outbox] if name in self._values]
        state = schema.DebugState(
            service=self.label,
            trace_address=self.debugger.trace_address,
            fault=self.fault,
            tree_number=self._tree_number,
            log_number=self._log[-1][0] if self._log else 0,
            status=_loop_status(self.status) if self.status else None,
            signals=[schema.WatchedValue(s.name, spelt(s.value), s.forced, s.decimation) for s in signals],
        )
        outbox.put_state(f"debug {self.label}", events.event(state))


class DebugSession:
    """One client's right to act on the plants, and its own connections to their debug services.

    The client's pauses and breakpoints end when it locks, leaves or falls silent. A service resumes its loop
    when the connection that paused it ends, so a connection for each client makes that hold for a closed
    page as it does for a closed terminal. A page that loses its network behind a proxy closes nothing, so an
    unlocked client also has to answer a heartbeat.
    """

    def __init__(self, settings: HubSettings, connection: PacedConnection, who: str) -> None:
        self._settings, self._connection, self._who = settings, connection, who
        self.is_unlocked = False
        self._heartbeat: asyncio.Task[None] | None = None
        self._own_connections: dict[ServiceWatch, Debugger] = {}
        self._shared: set[ServiceWatch] = set()
        """The watches over whose connection this client may have stopped a plant."""

    def unlock(self, shown: str, *, answers_events: bool) -> None:
        """The file is read each time, so a new token counts at once."""
        if not self._settings.debug_control:
            raise RefusalError(Count.UNAUTHORISED_COMMANDS, _CONTROL_IS_OFF)
        token = (read_limited(Path(self._settings.debug_token_file)) or b"").decode("utf-8-sig", "replace")
        if not token.strip() or not hmac.compare_digest(shown.encode(), token.strip().encode()):
            raise RefusalError(Count.WRONG_TOKENS, "that is not the debugger's token, which is not the hub's")
        if self._heartbeat:
            self._heartbeat.cancel()
        self._heartbeat = asyncio.create_task(self._drop_when_silent(answers_events))
        self.is_unlocked = True

    def require_unlocked(self, kind: str) -> None:
        if self.is_unlocked:
            return
        locked = f"{kind} acts on a live plant, so it needs unlockDebugger with the debugger's token first"
        reason = locked if self._settings.debug_control else _CONTROL_IS_OFF
        raise RefusalError(Count.UNAUTHORISED_COMMANDS, reason)

    def debugger(self, watch: ServiceWatch, *, may_stop: bool) -> Debugger:
        """It blocks. MARTe2's service takes only one connection, so there the clients share the watch's."""
        if not watch.debugger.status().is_reported:
            if may_stop:
                self._shared.add(watch)
            return watch.debugger
        return self._own_connections.setdefault(watch, Debugger(watch.address, timeout_s=REPLY_TIMEOUT_S))

    async def lock(self) -> None:
        """It also ends this client's pauses and breakpoints."""
        if self._heartbeat:
            self._heartbeat.cancel()
        await self._release()
        self._own_connections, self._shared = {}, set()

    async def _release(self) -> None:
        """All plants at once, so that a service which does not answer delays no other."""
        self.is_unlocked = False
        endings = [debugger.close for debugger in self._own_connections.copy().values()]
        endings += [watch.debugger.disconnect for watch in self._shared.copy()]
        await asyncio.gather(*map(run_apart, endings), return_exceptions=True)

    async def _drop_when_silent(self, answers_events: bool) -> None:
        """A silent client that has stopped no plant stays: it may be a script that reads only at its end."""
        while True:
            await self._connection.wait_until_silent(_HEARTBEAT if answers_events else None)
            may_hold_a_plant = bool(self._own_connections or self._shared)
            # The client may speak again while the services are being asked.
            if may_hold_a_plant and await run_apart(self._holds_a_plant) and self._connection.is_silent:
                break
        log.warning("dropped %s, which held a plant and was silent for %g s", self._who, SILENCE_S)
        self._connection.drop()
        await self._release()  # The session would first finish the command under way, which may be slow.

    def _holds_a_plant(self) -> bool:
        debuggers = list(self._own_connections.copy().values())
        debuggers += [watch.debugger for watch in self._shared.copy()]
        try:
            return any(debugger.status().depends_on_you for debugger in debuggers)
        except PipelineError:
            return True


def _loop_status(status: Status) -> schema.LoopStatus:
    return schema.LoopStatus(
        state=status.state,
        cycle=status.cycle,
        reason=status.reason,
        forces=[schema.ForcedValue(each.name, spelt(each.value)) for each in status.forces],
        breakpoints=[schema.BreakCondition(b.name, b.comparison, spelt(b.value)) for b in status.breakpoints],
        traces=[schema.TracedSignal(each.name, each.decimation) for each in status.traces],
        drops=status.drops,
        releases_forces=status.releases_forces,
        is_reported=status.is_reported,
    )


def _tree_event(service: str, root: Node, signals: Sequence[SignalState]) -> Message:
    def children(node: Node) -> list[schema.TreeNode]:
        return [schema.TreeNode(each.name, each.kind, each.signal, children(each)) for each in node.children]

    described = [schema.TreeSignal(each.name, each.dtype, each.elements, each.unit) for each in signals]
    return events.event(schema.DebugTree(service, children(root), described))
