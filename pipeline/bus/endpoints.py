"""The ZeroMQ sockets that reach control and the trigger. Each object belongs to one thread at a time."""

from __future__ import annotations

from contextlib import suppress
from typing import TypeVar

import zmq

from pipeline.errors import HubUnavailableError
from pipeline.protocol.messages import Message, Refused, decode, encode
from pipeline.runtime.instance import Instance

COMMANDS = "control"
"""Control's ROUTER."""
STATE = "state"
"""Control's PUB: HubState on each change, Reports twice a second, and both at least each second."""
REPORTS = "reports"
"""Control's PULL."""

TRIGGER_COMMANDS = "trigger"
"""The trigger process's ROUTER."""
TRIGGER_STATE = "trigger-state"
"""Its PUB: TriggerStates and Holds on each change, and both at least each second."""

RECORDER_COMMANDS = "recorder"
"""The recorder's ROUTER."""

COMMAND_TIMEOUT_S = 10.0
"""Long enough for supervisord to bring a killed process back."""
RETRY_S = 1.0

Reply = TypeVar("Reply", bound=Message)


def open_socket(kind: int) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.linger = 0
    return socket


def request(
    instance: Instance,
    command: Message,
    reply_type: type[Reply],
    *,
    endpoint: str = COMMANDS,
    timeout_s: float = COMMAND_TIMEOUT_S,
) -> Reply:
    """Send a command until it is answered. Safe in any thread, since each call has its own socket."""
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


class Subscriber:
    def __init__(self, instance: Instance, *kinds: type[Message], endpoint: str = STATE) -> None:
        self._instance = instance  # Reconnecting goes through its descriptor.
        self.socket = open_socket(zmq.SUB)
        self.socket.rcvhwm = 16
        for kind in kinds:
            self.socket.subscribe(kind.__name__)
        self.socket.connect(instance.endpoint(endpoint))
        self._decoded: dict[bytes, tuple[list[bytes], Message]] = {}

    def receive(self, timeout_s: float = 0.0) -> list[Message]:
        """The newest waiting message of each kind."""
        newest: dict[bytes, list[bytes]] = {}
        if timeout_s:
            self.socket.poll(round(1000 * timeout_s))
        while self.socket.getsockopt(zmq.EVENTS) == zmq.POLLIN:
            frames = self.socket.recv_multipart()
            newest[frames[0]] = frames
        # State is repeated each second, and that of many sources would cost every ingest a millisecond.
        for kind, frames in newest.items():
            if kind not in self._decoded or self._decoded[kind][0] != frames:
                self._decoded[kind] = frames, decode(frames)
        # Each is a new object all the same, since that is how a gateway knows that its sender lives.
        return [self._decoded[kind][1].model_copy() for kind in newest]

    def close(self) -> None:
        self.socket.close()


class Reporter:
    """Sends to control without ever waiting for it: a report that cannot go now is soon out of date."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._socket = open_socket(zmq.PUSH)
        self._socket.sndhwm = 4
        self._socket.connect(instance.endpoint(REPORTS))

    def send(self, report: Message) -> None:
        with suppress(zmq.Again):
            self._socket.send_multipart(encode(report), zmq.NOBLOCK)

    def close(self) -> None:
        self._socket.close()
