"""Talking to a hub's supervisord."""

from __future__ import annotations

import http.client
import socket
import xmlrpc.client
from dataclasses import dataclass
from typing import Any

from supervisor.xmlrpc import Faults

from pipeline.errors import HubUnavailableError
from pipeline.runtime.instance import Instance

CALL_TIMEOUT_S = 5.0
"""No call that we make waits for a process, so only a frozen supervisord takes this long."""


@dataclass(frozen=True)
class Program:
    name: str
    """A role, then a source's number or a gateway's port: `control`, `ingest-3`, `gateway-8091`."""
    pid: int
    """0 while it has no process."""
    state: str
    """As supervisord names it. BACKOFF means that it failed and will be tried again."""

    @property
    def role(self) -> str:
        return self.name.partition("-")[0]

    @property
    def number(self) -> int | None:
        suffix = self.name.partition("-")[2]
        return int(suffix) if suffix.isdecimal() else None


class _UnixTransport(xmlrpc.client.Transport):
    """supervisor's own transport has no time-out."""

    def __init__(self, unix_socket: socket.socket) -> None:
        super().__init__()
        self._http = http.client.HTTPConnection("localhost")
        self._http.sock = unix_socket
        self._http.auto_open = 0

    def make_connection(self, host: object) -> http.client.HTTPConnection:
        return self._http


class Supervisor:
    """Each method raises HubUnavailableError if supervisord is absent, frozen or shutting down."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def pid(self) -> int:
        return int(self._call("getPID"))

    def programs(self) -> dict[str, Program]:
        return {
            info["name"]: Program(info["name"], info["pid"], info["statename"])
            for info in self._call("getAllProcessInfo")
        }

    def start(self, names: list[str]) -> None:
        """Start programs whose files have just been written."""
        self._call("reloadConfig")
        for name in names:
            self._call("addProcessGroup", name, tolerate=Faults.ALREADY_ADDED)

    def retire(self, name: str) -> bool:
        """Ask a program to stop, without waiting. Returns True once it has, and is forgotten."""
        self._call("stopProcess", name, False, tolerate=Faults.NOT_RUNNING)
        return bool(self._call("removeProcessGroup", name, tolerate=Faults.STILL_RUNNING))

    def shut_down(self) -> None:
        self._call("shutdown", tolerate=Faults.SHUTDOWN_STATE)

    def _call(self, method: str, *arguments: object, tolerate: int | None = None) -> Any:
        try:
            with socket.socket(socket.AF_UNIX) as unix_socket:
                unix_socket.settimeout(CALL_TIMEOUT_S)
                unix_socket.connect(self._instance.socket_path("supervisor"))
                proxy = xmlrpc.client.ServerProxy("http://localhost", _UnixTransport(unix_socket))
                return getattr(proxy.supervisor, method)(*arguments)
        except xmlrpc.client.Fault as fault:
            if fault.faultCode == tolerate:
                return None
            reason = "it is stopping" if fault.faultCode == Faults.SHUTDOWN_STATE else fault.faultString
        except (OSError, http.client.HTTPException, xmlrpc.client.Error):
            reason = "it does not answer, and may be starting or stopping"
        raise HubUnavailableError(f"cannot use the supervisord of {self._instance.run_dir}: {reason}")
