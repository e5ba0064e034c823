"""The connecting side of the bus: send a command, follow published state, report to control.

A ZeroMQ socket belongs to one thread at a time, and so does each object here.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

import zmq

from pipeline.bus.endpoints import COMMANDS, REPORTS, STATE, open_socket
from pipeline.errors import HubUnavailableError
from pipeline.protocol.messages import GetState, HubState, Refused
from pipeline.protocol.schema import Message, decode, encode
from pipeline.runtime.instance import Instance

COMMAND_TIMEOUT_S = 10.0
"""Long enough for supervisord to bring a killed process back."""
RETRY_S = 1.0

Reply = TypeVar("Reply", bound=Message)


def request(
    instance: Instance,
    command: Message,
    reply_type: type[Reply],
    *,
    endpoint: str = COMMANDS,
    timeout_s: float = COMMAND_TIMEOUT_S,
) -> Reply:
    """Send a command until it is answered, and return the reply or raise the refusal.

    The server may get the command more than once. Safe in any thread, since each call has its own socket.
    """
    with open_socket(zmq.DEALER) as socket:
        socket.connect(instance.endpoint(endpoint))
        tries = max(1, round(timeout_s / RETRY_S))
        for _ in range(tries):
            socket.send_multipart(encode(command))
            if socket.poll(round(1000 * timeout_s / tries)):
                reply = decode(socket.recv_multipart())
                if isinstance(reply, Refused):
                    raise reply.error()
                assert isinstance(reply, reply_type)
                return reply
    raise HubUnavailableError(
        f"the hub at {instance.run_dir} did not answer in {timeout_s:g} s; see `streamhub status`"
    )


def wait_for_hub(instance: Instance, stopping: threading.Event) -> HubState | None:
    """The hub's state as soon as control answers, or None if this process is told to stop first."""
    while not stopping.is_set():
        with suppress(HubUnavailableError):
            return request(instance, GetState(), HubState, timeout_s=0.3)
    return None


class _Link:
    """A socket that connects to one endpoint of a hub, and connects again whenever its server restarts."""

    def __init__(self, instance: Instance, endpoint: str, socket: zmq.Socket[bytes]) -> None:
        self._instance = instance  # Reconnecting goes through its descriptor.
        self.socket = socket
        socket.connect(instance.endpoint(endpoint))

    def close(self) -> None:
        self.socket.close()


class Subscriber(_Link):
    """Follows some kinds of published message, across restarts of their publisher.

    Published state is always whole, so one that falls behind skips to the newest and loses nothing.
    """

    def __init__(self, instance: Instance, *kinds: type[Message], endpoint: str = STATE) -> None:
        socket = open_socket(zmq.SUB, rcvhwm=16)
        for kind in kinds:
            socket.subscribe(kind.__name__)
        super().__init__(instance, endpoint, socket)
        self._decoded: dict[bytes, tuple[list[bytes], Message]] = {}

    def receive(self, timeout_s: float = 0.0) -> list[Message]:
        """The newest waiting message of each kind."""
        newest: dict[bytes, list[bytes]] = {}
        if timeout_s:
            self.socket.poll(round(1000 * timeout_s))
        while self.socket.getsockopt(zmq.EVENTS) == zmq.POLLIN:
            frames = self.socket.recv_multipart()
            newest[frames[0]] = frames
        # State is repeated each second. With many sources, decoding it costs every ingest a millisecond.
        for kind, frames in newest.items():
            if kind not in self._decoded or self._decoded[kind][0] != frames:
                self._decoded[kind] = frames, decode(frames)
        # Each is a new object all the same, since that is how a gateway knows that its sender lives.
        return [self._decoded[kind][1].model_copy() for kind in newest]


class EventSubscriber(_Link):
    """Follows one kind of published message, for a reader that needs every one and not only the newest."""

    def __init__(self, instance: Instance, kind: type[Message], *, endpoint: str, max_backlog: int) -> None:
        super().__init__(instance, endpoint, open_socket(zmq.SUB, subscribe=kind.__name__.encode()))
        self._max_backlog = max_backlog

    def receive(self) -> tuple[list[Message], int]:
        """The waiting messages, and how many older ones were dropped because there were too many."""
        waiting: deque[list[bytes]] = deque(maxlen=self._max_backlog)
        count = 0
        while count < 16 * self._max_backlog and self.socket.poll(0):
            waiting.append(self.socket.recv_multipart())
            count += 1
        return [decode(frames) for frames in waiting], count - len(waiting)


def wait_for_any(subscribers: Iterable[Subscriber | EventSubscriber], timeout_s: float) -> bool:
    """Wait until one of them has a message, and return whether any has."""
    readable, _, _ = zmq.select([subscriber.socket for subscriber in subscribers], [], [], timeout_s)
    return bool(readable)


class Reporter(_Link):
    """Sends to control without ever waiting for it: a report that cannot go now is soon out of date."""

    def __init__(self, instance: Instance) -> None:
        super().__init__(instance, REPORTS, open_socket(zmq.PUSH, sndhwm=4))

    def send(self, report: Message) -> None:
        with suppress(zmq.Again):
            self.socket.send_multipart(encode(report), zmq.NOBLOCK)
