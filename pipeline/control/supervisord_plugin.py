"""Runs inside supervisord, which loads it from deploy/supervisord.conf. Nothing else may import it.

It ties a hub to supervisord's own life, so a plain `supervisord -c` is as tidy as `streamhub up`.
Importing it claims and enters the run directory: supervisord opens its socket and logs before it
calls any plugin, so the import is the only moment early enough.
"""

from __future__ import annotations

import atexit
import fcntl
import io
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from supervisor import events, loggers
from supervisor.medusa.asyncore_25 import file_dispatcher
from supervisor.states import ProcessStates

from pipeline.control.forking import Forker
from pipeline.control.run_directory import LOCK_VARIABLE, NO_GATEWAY_VARIABLE, RunDirectory
from pipeline.errors import PipelineError
from pipeline.runtime import pids
from pipeline.runtime.instance import RUN_DIR_VARIABLE, UMASK_VARIABLE, Instance
from pipeline.runtime.locks import mark_as_used
from pipeline.runtime.segments import raise_descriptor_limit
from pipeline.text import printable

if TYPE_CHECKING:
    from pipeline.control.lifecycle import HubResources

FAILURE_PAUSE_S = 0.5


class _Alarm(file_dispatcher):  # type: ignore[misc]
    """Wakes supervisord's loop, which otherwise takes up to a second over each step of a restart."""

    def __init__(self) -> None:
        read_fd, self._write_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        super().__init__(read_fd)
        signal.set_wakeup_fd(self._write_fd, warn_on_full_buffer=False)

    def ring(self, _event: object = None) -> None:
        with suppress(BlockingIOError):
            os.write(self._write_fd, b"\0")

    def writable(self) -> bool:
        return False

    def handle_read(self) -> None:
        self.recv(4096)


class _ResourcesDispatcher(file_dispatcher):  # type: ignore[misc]
    """Tends the resources from supervisord's loop, since a process that forks should have no threads."""

    def __init__(self, resources: HubResources) -> None:
        super().__init__(resources.segment_server.fileno())
        self._resources = resources

    def readable(self) -> bool:
        # The loop asks this at least each second, whereas supervisord's tick event comes only every five.
        if self._resources.restore():
            signal.raise_signal(signal.SIGHUP)
        return True

    def writable(self) -> bool:
        return False

    def handle_read(self) -> None:
        self._resources.segment_server.serve()


class _LogFile(io.FileIO):
    """Drops what a full disk will not take. An ordinary file would raise at rollover, and end supervisord."""

    def write(self, data: Any, /) -> int:
        with suppress(OSError):
            super().write(data)
        return len(data)


def attach(supervisord: Any) -> object:
    """Called at the start and after each reload. It adds no remote calls, hence the bare object."""
    _pin_configuration_path(supervisord.options)
    roles = ["control", "ingest", "trigger", "recorder", "gateway"]
    if os.environ.get(NO_GATEWAY_VARIABLE):
        supervisord.remove_process_group("gateway")  # Nothing has been started yet.
        roles.remove("gateway")
    forker = Forker(roles)
    supervisord.options.fork, supervisord.options.execve = forker.fork, forker.execute
    events.subscribe(events.ProcessStateEvent, _alarm.ring)
    events.subscribe(events.ProcessGroupEvent, _alarm.ring)
    events.subscribe(events.ProcessStateRunningEvent, _record_process)
    events.subscribe(events.ProcessStateExitedEvent, _pause_after_failure)
    events.subscribe(events.SupervisorStoppingEvent, lambda _: _stop_together(supervisord))
    events.subscribe(events.SupervisorStoppingEvent, _follow_run_directory)
    _alarm.ring()  # The first programs would otherwise wait out one idle turn of the loop.
    return object()


def _enter_run_directory() -> RunDirectory:
    directory = RunDirectory(Instance())
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As for the programs, which inherit our numpy.
    if LOCK_VARIABLE in os.environ:
        os.set_inheritable(int(os.environ.pop(LOCK_VARIABLE)), False)
        mark_as_used(directory.lock_file)
    else:
        # Slow to import, and needed only where `up` has not done this already.
        from pipeline.control.configuration import default_config, gather_configuration
        from pipeline.control.lifecycle import HubResources
        from pipeline.control.network import access_lines

        configuration = gather_configuration(directory.instance, default_config())
        resources = HubResources(directory, configuration, has_gateway=True)
        atexit.register(resources.close)
        _ResourcesDispatcher(resources)
        state = resources.first_state
        warnings = [f"Warning: {warning}" for warning in state.warnings]
        for line in (*warnings, *access_lines(state.settings, state.settings.bind)):
            print(printable(line), file=sys.stderr)
    atexit.register(directory.clear)
    _change_to(directory)
    os.environ[UMASK_VARIABLE] = str(os.umask(0o077))
    os.environ[RUN_DIR_VARIABLE] = str(directory.path)
    raise_descriptor_limit()
    return directory


def _change_to(directory: RunDirectory) -> None:
    os.chdir(directory.path)
    # systemd-tmpfiles deletes old files in /tmp, a running hub's lock too, unless their directory is locked.
    with suppress(OSError):
        fcntl.flock(os.open(".", os.O_RDONLY), fcntl.LOCK_SH)
    os.environ["PATH"] = os.pathsep.join([_directory_of_our_python3(directory), *os.get_exec_path()])


def _follow_run_directory(_event: object) -> None:
    """`HubResources` asks for a reload once it has made a deleted run directory again."""
    with suppress(OSError):
        _change_to(_directory)


def _directory_of_our_python3(directory: RunDirectory) -> str:
    """The programs run `python3`, which must be the interpreter in which we are installed."""
    python = Path(sys.executable)
    with suppress(OSError):
        if python.with_name("python3").samefile(python):
            return str(python.parent)
    # Outside a virtual environment, /usr/bin/python3 may be older than /usr/bin/python3.11.
    with suppress(FileExistsError):
        (directory.programs / "python3").symlink_to(python)
    return f"/proc/self/cwd/{directory.programs.name}"


def _pin_configuration_path(options: Any) -> None:
    """A relative `-c` is read again later, from the run directory, and a reload parses argv afresh."""
    given = options.configfile
    options.configfile = str(Path(options.here, Path(given).name))
    for prefix in ("", "-c", "--configuration="):
        sys.argv[:] = [prefix + options.configfile if word == prefix + given else word for word in sys.argv]


def _record_process(event: Any) -> None:
    """Children outlive a killed supervisord. This is how the next start finds them."""
    pids.record(_directory.process_record(event.process.config.name), event.process.pid)


def _pause_after_failure(event: Any) -> None:
    """A killed program restarts at once. One that fails, or dies as it starts, would spin, so it waits."""
    if event.process.exitstatus > 0 or time.time() - event.process.laststart < FAILURE_PAUSE_S:
        event.process.state = ProcessStates.BACKOFF
        event.process.delay = time.time() + FAILURE_PAUSE_S
        event.process.backoff = 1  # supervisord caps the delay at this many seconds.


def _stop_together(supervisord: Any) -> None:
    """Left alone, supervisord stops one program at a time, and hundreds of ingests would take minutes."""
    for group in supervisord.process_groups.values():
        group.stop_all()


try:
    _directory = _enter_run_directory()
except PipelineError as error:
    sys.exit(f"Error: {printable(str(error))}")
_alarm = _Alarm()
loggers.open = _LogFile
# supervisord prints a client's broken connection, and under `streamhub up` that goes to a file too.
sys.stdout, sys.stderr = (
    io.TextIOWrapper(_LogFile(fd, "w", closefd=False), errors="backslashreplace", write_through=True)
    for fd in (1, 2)
)
