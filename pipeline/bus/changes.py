"""Commands as they arrive on the bus, and the log of who changed the hub with them."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from contextlib import suppress

import zmq

from pipeline.protocol.messages import Message, Refused, decode, encode
from pipeline.runtime.users import user_name

log = logging.getLogger(__name__)

_NOT_CHANGES = (b"Get", b"List", b"Want", b"Report")
"""How the names of questions, leases and reports begin. Any other command is taken for a change."""
_CREDENTIALS = re.compile(r":([0-9]+):[0-9]+:([0-9]+)$")
"""ZeroMQ ends a Unix socket's peer address with the uid, gid and pid that Linux gave it."""


class Incoming:
    """One command from a ROUTER's `recv_multipart(copy=False)`. A copy would not say who sent it."""

    def __init__(self, parts: Sequence[zmq.Frame]) -> None:
        self._route, *self.frames = (part.bytes for part in parts)
        self._last_part = parts[-1]

    def answered(self, reply: Message) -> list[bytes]:
        """Log the command if it has changed the hub, and return the frames of the reply."""
        if not isinstance(reply, Refused) and not self.frames[0].startswith(_NOT_CHANGES):
            command = decode(self.frames)
            fields = command.model_dump(exclude={"request_id"}, exclude_defaults=True)
            log.info("%s from %s: %.300r", type(command).__name__, self._sender(), fields)
        return [self._route, *encode(reply)]

    def _sender(self) -> str:
        with suppress(zmq.ZMQError):
            if found := _CREDENTIALS.search(str(self._last_part.get("Peer-Address"))):
                return f"user {user_name(int(found[1]))}, pid {found[2]}"
        return "an unknown user"
