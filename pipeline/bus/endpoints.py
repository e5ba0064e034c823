"""The names of a hub's ZeroMQ sockets. Each is the Unix socket NAME.sock in the run directory.

A process takes commands at the socket that is named after its role.
"""

from __future__ import annotations

import zmq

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


def open_socket(kind: int, **options: int | bytes) -> zmq.Socket[bytes]:
    """A socket that drops what is unsent when it is closed, so that no process hangs as it exits.

    `options` are ZeroMQ's socket options, in lower case.
    """
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    for name, value in {"linger": 0, **options}.items():
        setattr(socket, name, value)
    return socket
