"""The binding side of the bus, as control, the trigger process and the recorder each run it."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar

import zmq
from pydantic import ValidationError

from pipeline.bus.client import Subscriber
from pipeline.bus.endpoints import REPORTS, open_socket
from pipeline.errors import PipelineError
from pipeline.protocol.messages import Refused
from pipeline.protocol.schema import Message, decode, encode
from pipeline.runtime.instance import Instance
from pipeline.runtime.locks import claim_role
from pipeline.runtime.users import share_socket, user_name
from pipeline.runtime.validation import explain

log = logging.getLogger(__name__)

MAX_COMMAND_BYTES = 2**20
ANSWERING_S = 0.02
"""How long `answer` takes commands. They do not queue up behind a slow loop, and a flood does not stop it."""
PENDING_POLL_S = 0.005
"""How often to look whether another thread has finished a reply."""
_CREDENTIALS = re.compile(r":([0-9]+):[0-9]+:([0-9]+)$")
"""ZeroMQ ends a Unix socket's peer address with the uid, gid and pid that Linux gave it."""

Result = TypeVar("Result")
Handlers = Mapping[type[Message], Callable[[Any], Result]]
"""The handler of each type of command. One that is listed under a base class takes its subclasses too."""


class Server:
    """The sockets of the one process that has `role` in a hub. A second such process is refused.

    Every command gets one reply: what its handler returns, or `Refused` if the handler raises PipelineError,
    the command has no handler or it cannot be decoded. Any other exception reaches the caller. Each
    change to the hub is logged with the user who made it. Members of `group` may connect too.

    A process with a plain loop calls `answer` at each turn, and one with an event loop runs `answer_forever`.
    """

    def __init__(
        self,
        instance: Instance,
        role: str,
        group: str,
        *,
        max_command_bytes: int = MAX_COMMAND_BYTES,
        logs_refusals: bool = False,
    ) -> None:
        self._instance, self._role, self._group = instance, role, group
        self._max_command_bytes = max_command_bytes
        self._logs_refusals = logs_refusals
        self._pending: dict[_Request, Future[Message]] = {}
        self._resources = ExitStack()
        try:
            self._resources.callback(os.close, claim_role(instance, role))
            self._commands = self._bind(zmq.ROUTER, role)
            share_socket(instance, role, group)
        except BaseException:
            self.close()
            raise

    def publisher(self, endpoint: str, *, max_backlog: int) -> Callable[[Message], None]:
        """A function that publishes and never waits. A subscriber `max_backlog` behind misses messages."""
        socket = self._bind(zmq.PUB, endpoint, max_backlog)
        share_socket(self._instance, endpoint, self._group)

        def publish(message: Message) -> None:
            socket.send_multipart(encode(message))

        return publish

    def answer(
        self,
        handlers: Handlers[Message | Future[Message]],
        wait_s: float,
        *,
        woken_by: Iterable[Subscriber] = (),
    ) -> None:
        """Wait up to `wait_s` for a command, or a message for one of `woken_by`, and answer what has come.

        A handler with slow work to do returns a Future, and a later call sends its result.
        """
        sockets = [self._commands, *(subscriber.socket for subscriber in woken_by)]
        zmq.select(sockets, [], [], min(wait_s, PENDING_POLL_S) if self._pending else wait_s)

        until_s = time.monotonic() + ANSWERING_S
        while time.monotonic() < until_s and self._commands.poll(0):
            request = _Request(self._commands.recv_multipart(copy=False))
            self._reply(request, partial(self._handle, request, handlers))
        for request in [request for request, future in self._pending.items() if future.done()]:
            self._reply(request, self._pending.pop(request).result)

    async def answer_forever(self, handlers: Handlers[Awaitable[Message]]) -> None:
        """Answer each command in a task of its own, so that a slow one holds up no other."""
        import asyncio  # Only here, since a process with a plain loop has no other use for it.

        import zmq.asyncio

        async def answer(request: _Request) -> None:
            try:
                reply = await self._handle(request, handlers)
            except PipelineError as error:
                reply = Refused.of(error)
            await commands.send_multipart(self._reply_frames(request, reply))

        with zmq.asyncio.Socket(self._commands) as commands:
            async with asyncio.TaskGroup() as answers:
                while True:
                    answers.create_task(answer(_Request(await commands.recv_multipart(copy=False))))
                    await asyncio.sleep(0)  # A receive that finds a message waiting does not yield.

    async def reports(self) -> AsyncIterator[Message]:
        """What each `Reporter` sends. Only the hub's own user can, whatever the group."""
        import zmq.asyncio

        with zmq.asyncio.Socket(self._bind(zmq.PULL, REPORTS)) as reports:
            while True:
                try:
                    report = _decode(await reports.recv_multipart())
                except PipelineError as error:
                    log.warning("ignored a report: %s", error)
                else:
                    yield report

    def close(self) -> None:
        self._resources.close()

    def _bind(self, kind: int, endpoint: str, max_backlog: int = 1024) -> zmq.Socket[bytes]:
        socket = open_socket(kind, maxmsgsize=self._max_command_bytes, sndhwm=max_backlog)
        self._resources.enter_context(socket)
        socket.bind(self._instance.endpoint(endpoint))
        return socket

    def _reply(self, request: _Request, outcome: Callable[[], Message | Future[Message]]) -> None:
        """Send what `outcome` gives, or its refusal. A Future is kept until it is done."""
        try:
            reply = outcome()
        except PipelineError as error:
            reply = Refused.of(error)
        if isinstance(reply, Future):
            self._pending[request] = reply
        else:
            self._commands.send_multipart(self._reply_frames(request, reply))

    def _handle(self, request: _Request, handlers: Handlers[Result]) -> Result:
        command = request.command = _decode(request.frames)
        for kind in type(command).__mro__:
            if kind in handlers:
                return handlers[kind](command)
        raise PipelineError(f"{type(command).__name__} is not a command for the {self._role} process")

    def _reply_frames(self, request: _Request, reply: Message) -> list[bytes]:
        command = request.command
        if isinstance(reply, Refused):
            if self._logs_refusals:
                log.info("refused: %s", reply.reason)
        elif command is not None and command.is_change:
            fields = command.model_dump(exclude={"request_id"}, exclude_defaults=True)
            log.info("%s from %s: %.300r", type(command).__name__, request.sender(), fields)
        return [request.route, *encode(reply)]


class _Request:
    """One command as a ROUTER received it, with `copy=False`: a copy would not say who sent it."""

    def __init__(self, parts: Sequence[zmq.Frame]) -> None:
        self.route, *self.frames = (part.bytes for part in parts)
        self._last_part = parts[-1]
        self.command: Message | None = None
        """Once it has been decoded."""

    def sender(self) -> str:
        with suppress(zmq.ZMQError):
            found = _CREDENTIALS.search(str(self._last_part.get("Peer-Address")))
            if found:
                return f"user {user_name(int(found[1]))}, pid {found[2]}"
        return "an unknown user"


def _decode(frames: list[bytes]) -> Message:
    try:
        return decode(frames)
    except ValidationError as error:
        raise PipelineError(explain(error)) from None
    except ValueError as error:
        raise PipelineError(f"not a message of this version of the hub ({str(error)[:200]})") from None
