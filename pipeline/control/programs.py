"""A hub's programs under supervisord: asking about them, and starting and stopping those that come and go.

Those are the ingests and the attached gateways. The others are in deploy/supervisord.conf.
"""

from __future__ import annotations

import http.client
import socket
import xmlrpc.client
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from supervisor.xmlrpc import Faults

from pipeline.control.registry import Registry
from pipeline.control.run_directory import RunDirectory
from pipeline.errors import HubUnavailableError
from pipeline.runtime import segments
from pipeline.runtime.files import write_atomically
from pipeline.runtime.instance import Instance

CALL_TIMEOUT_S = 5.0
"""No call that we make waits for a process, so only a frozen supervisord takes this long."""
# The same policy as the programs in deploy/supervisord.conf, with smaller logs since there may be hundreds.
_TEMPLATE = """\
[program:{name}]
command = python3 -m {arguments}
autorestart = true
startsecs = 0
stopwaitsecs = 3
redirect_stderr = true
stdout_logfile = {name}.log
stdout_logfile_maxbytes = 1MB
stdout_logfile_backups = 1
"""


@dataclass(frozen=True)
class Program:
    """One program, as supervisord last reported it."""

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
    """A client of supervisord's XML-RPC interface.

    Each method raises HubUnavailableError if supervisord is absent, frozen or shutting down.
    """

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

    def remove(self, name: str) -> bool:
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


def ingest_program(number: int) -> str:
    return f"ingest-{number}"


def gateway_program(port: int) -> str:
    return f"gateway-{port}"


def wanted_programs(registry: Registry) -> dict[str, str]:
    """Each program's module and arguments, by name."""
    ingests = {
        ingest_program(number): f"pipeline.ingest --run-dir . --source {number}"
        for number in registry.sources
    }
    gateways = {
        gateway_program(port): f"pipeline.gateway --run-dir . --port {port} --bind={bind}"
        for port, bind in registry.gateways.items()
    }
    return ingests | gateways


def reconcile(directory: RunDirectory, wanted: Mapping[str, str]) -> set[str]:
    """Take one step toward running just the wanted programs, and return those that exist afterwards.

    It works from what it finds rather than from what it remembers, so it may be killed at any point.
    """
    supervisor = Supervisor(directory.instance)
    present = {
        name
        for name, program in supervisor.programs().items()
        if program.role in ("ingest", "gateway") and program.number is not None
    }
    present -= {name for name in present - wanted.keys() if supervisor.remove(name)}
    _remove_leftovers(directory, keep=present | wanted.keys())
    missing = [name for name in wanted if name not in present]
    if missing:
        for name in missing:
            text = _TEMPLATE.format(name=name, arguments=wanted[name])
            write_atomically(directory.programs / f"{name}.conf", text)
        supervisor.start(missing)
        for file in (directory.programs / f"{name}.conf" for name in missing):
            # On a full disk it leads to shared memory, where supervisord must not find another user's later.
            if file.is_symlink():
                write_atomically(file, "")
    return present | wanted.keys()


def _remove_leftovers(directory: RunDirectory, keep: set[str]) -> None:
    instance = directory.instance
    # A source that was removed before its new ingest had started would keep its old one.
    directory.stop_orphans(but=[int(name.removeprefix("ingest-")) for name in keep if "ingest-" in name])
    for number in instance.segment_numbers():
        if ingest_program(number) not in keep:
            segments.remove(instance, number)
    for file in directory.programs.glob("*.conf"):
        if file.stem not in keep:
            log = instance.log_path(file.stem)
            for path in (log, log.with_suffix(".log.1"), directory.process_record(file.stem), file):
                path.unlink(missing_ok=True)
