"""`DebugService`: what MARTe2's DebugService does, for a Python loop."""

from __future__ import annotations

import logging
import socket
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pipeline.debug import server
from pipeline.debug.commands import Commands, error_reply
from pipeline.debug.loop import Controls, Hook, Loop, Peer
from pipeline.debug.protocol import DEFAULT_PORT, LOG_PORT_OFFSET, TOO_MANY_CLIENTS, TRACE_PORT_OFFSET
from pipeline.debug.sender import Sender
from pipeline.debug.traces import TraceBuffer, TraceSet
from pipeline.debug.variables import Registry, Variable
from pipeline.errors import PipelineError
from pipeline.producer.server import bind_udp
from pipeline.producer.signals import Encoder, Signal, is_whole
from pipeline.runtime.users import group_id, is_loopback, local_user
from pipeline.wire.udps import PublishMode

logger = logging.getLogger(__package__)

_TRIES_AT_FREE_PORTS = 20


class DebugService:
    """Lets a client trace, force, break and step a loop.

        debug = DebugService()
        speed = debug.signal("App.Data.Speed", unit="m/s")
        after_plant = debug.stage("App.Plant", outputs=[speed])
        with debug:
            while True:
                speed.value = measure()
                after_plant()

    It listens from `start`, or the `with`, until `close`. One thread runs the loop.

    Args:
        host: The local address to listen on. On loopback, only this user, root and `group` can change the
            loop. On any other there is no authentication: whoever reaches it has the plant.
        port: The TCP port for commands. Traces are on the next (UDP), and the log on the one after (TCP).
            0 picks three free ones, and `port` then gives the first.
        group: A Unix group, by name or number, whose members can change the loop too.
        release_forces: Release a client's forces when it goes away.
        buffer_bytes: How much the traces may queue before samples are dropped.
    """

    def __init__(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = DEFAULT_PORT,
        group: str = "",
        release_forces: bool = False,
        buffer_bytes: int = 4 * 2**20,
    ) -> None:
        if not is_whole(port, 0, 65535 - LOG_PORT_OFFSET):
            raise PipelineError(f"the port is {port!r}; use 1 to 65533, since the next two are taken as well")
        if not is_whole(buffer_bytes, 1, 2**40):
            raise PipelineError(f"buffer_bytes is {buffer_bytes!r}; use a whole number above 0")
        self._host, self._port, self._release_forces = host, int(port), bool(release_forces)
        self._group_id = group_id(str(group))
        self._registry, self._controls = Registry(), Controls()
        self._loop = Loop(self._controls, TraceBuffer(buffer_bytes))
        self._commands = Commands(self._registry, self._controls, self._own_status)
        self._running: ExitStack | None = None

    @property
    def port(self) -> int:
        """The TCP port for commands."""
        return self._port

    @property
    def cycle(self) -> int:
        """How many cycles are complete."""
        return self._controls.cycle

    @property
    def paused_ns(self) -> int:
        """How long the loop has been held in all. A paced loop adds it to its deadlines."""
        return self._loop.paused_ns

    def signal(
        self,
        name: str,
        dtype: DTypeLike = "float64",
        shape: int | tuple[int, ...] = (),
        *,
        value: ArrayLike | None = None,
        unit: str = "",
    ) -> Variable:
        """Register a signal by dotted name. The loop reads and writes the result's `value`, at first 0."""
        declared = Signal(name, dtype, shape, unit=unit)
        variable = Variable(declared)
        if value is not None:
            (encoded,) = Encoder([declared], PublishMode.STRICT).cycle({name: value})
            first = np.frombuffer(encoded, variable.dtype).reshape(variable.shape)
            variable.value = first.copy() if variable.shape else first.item()
        with self._registry.lock:
            self._registry.add_signal(variable)
        return variable

    def stage(self, path: str, *, inputs: Iterable[Variable] = (), outputs: Iterable[Variable] = ()) -> Hook:
        """Register the cycle's next stage, and return the hook to call once that stage has done its work.

        Its signals get the aliases `path.In.Name` and `path.Out.Name`. The last stage's hook ends the
        cycle: it samples the traces, at the `time_ns` that it is given or else now, and waits out a pause.
        """
        inputs, outputs = list(inputs), list(outputs)
        with self._registry.lock:
            self._registry.add_stage(path, inputs, outputs)
            return self._loop.add_stage(outputs)

    def start(self) -> None:
        """Open the ports. Starting again does nothing."""
        if self._running:
            return
        commands, traces, log = self._open_ports()
        self._port = commands.getsockname()[1]
        logging.basicConfig()  # Or else our handler would silence a program that has set up none.
        backlog = server.LogBacklog()
        self._running = running = ExitStack()
        logging.root.addHandler(backlog)
        running.callback(logging.root.removeHandler, backlog)
        running.callback(server.Server(log, backlog.serve).close)
        self._sender = Sender(self._loop, traces)
        running.callback(self._sender.close)
        with self._registry.lock:  # So that no client's thread looks for the server before it is there.
            self._server = server.Server(commands, self._serve)
        running.callback(self._server.close)

    def close(self) -> None:
        """Free the ports, let the loop run and release every force. Any thread may call it, and again."""
        running, self._running = self._running, None
        if running:
            running.close()
        with self._controls.changed:
            self._controls.forces.clear()
            self._controls.traces = TraceSet({})
            self._controls.resume()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_ports(self) -> tuple[socket.socket, socket.socket, socket.socket]:
        for _ in range(0 if self._port else _TRIES_AT_FREE_PORTS):
            with suppress(PipelineError):
                return self._open_from(0)
        return self._open_from(self._port)

    def _open_from(self, port: int) -> tuple[socket.socket, socket.socket, socket.socket]:
        with ExitStack() as stack:
            commands = stack.enter_context(server.listen(self._host, port))
            port = commands.getsockname()[1]
            traces = stack.enter_context(bind_udp(self._host, port + TRACE_PORT_OFFSET))
            log = server.listen(self._host, port + LOG_PORT_OFFSET)
            stack.pop_all()
        return commands, traces, log

    def _serve(self, connection: socket.socket, peer: Peer) -> None:
        self._identify(connection, peer)
        with self._registry.lock:
            port = self._server
        if peer.watch_only_because and port.watchers > server.MAX_WATCHERS:
            limit = f"the limit is {server.MAX_WATCHERS} of users who may only look"
            connection.sendall(error_reply(f"{TOO_MANY_CLIENTS}: {limit}"))
            return
        try:
            server.serve_commands(connection, partial(self._commands.answer, peer), lambda: port.clients)
        finally:
            with self._controls.changed:
                undone = self._controls.forget(peer, release_forces=self._release_forces)
            if undone:
                logger.warning("%s has gone: %s", peer, "; ".join(undone))

    def _identify(self, connection: socket.socket, peer: Peer) -> None:
        other, own = connection.getpeername(), connection.getsockname()
        # A program can call a loopback port from any address of the machine, so both ends count.
        if not is_loopback(other[0]) and not is_loopback(own[0]):
            return
        user = local_user(other, own, self._group_id)
        if user is None:
            peer.watch_only_because = "its client left before its user was known; wait for the reply"
            return
        peer.user = user.name
        if not user.may_change:
            peer.watch_only_because = (
                f"the user {user.name} may only look; give the DebugService a group that has that user"
            )

    def _own_status(self) -> dict[str, Any]:
        return {
            "TreeVersion": self._registry.version,
            "Drops": self._sender.drops,
            "Receivers": self._sender.receivers,
            "Clients": self._server.clients,
            "ReleasesForces": self._release_forces,
        }
