"""Running supervisord as the child of a command, and stopping a hub however it was started."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

from pipeline.control.configuration import Configuration
from pipeline.control.owner import RunOwner
from pipeline.control.run_directory import LOCK_VARIABLE, NO_GATEWAY_VARIABLE, RunDirectory
from pipeline.control.supervision import Supervisor
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.runtime import pids
from pipeline.runtime.instance import RUN_DIR_VARIABLE, SHARED_MEMORY_DIR, Instance
from pipeline.runtime.locks import other_users

CONFIGURATION = Path(__file__).with_name("supervisord.conf")
STOP_TIMEOUT_S = 10.0
"""supervisord kills a program that has not stopped in 3 s, or the recorder in 8 s."""
_PR_SET_PDEATHSIG = 1


def _start_child(*arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Run this Python as a child that ends when we do, however we end, and that Ctrl-C does not reach."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0),
        **options,
    )


def _stop_child(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    child.send_signal(signal.SIGCONT)  # It may have been frozen.
    try:
        child.wait(STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def last_log_line(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip().rpartition("\n")[2]
    except OSError:
        return ""


class Launcher:
    """Owns a run directory from its creation, and leaves nothing there but logs when it is closed."""

    def __init__(self, instance: Instance, configuration: Configuration, *, has_gateway: bool = True) -> None:
        self.instance = instance
        self.has_gateway = has_gateway
        self.directory = RunDirectory(instance)
        self._supervisord: subprocess.Popen[bytes] | None = None
        with ExitStack() as stack:
            self._owner = stack.enter_context(closing(RunOwner(self.directory, configuration, has_gateway)))
            self.first_state = self._owner.first_state
            stack.enter_context(self._owner.keeper.serving())
            stack.callback(self._stop_supervisord)
            pids.record(self.directory.launcher_record, os.getpid())
            self._cleanup = stack.pop_all()

    def start(self) -> None:
        variables = {
            RUN_DIR_VARIABLE: str(self.directory.path),
            LOCK_VARIABLE: str(self._owner.lock_fd),
            NO_GATEWAY_VARIABLE: "" if self.has_gateway else "1",
        }
        try:
            tempfile.gettempdir()
        except FileNotFoundError:  # All are full. supervisord writes nothing there, but insists on one.
            variables["TMPDIR"] = str(SHARED_MEMORY_DIR)
        with self._open_log("supervisord-errors") as errors:
            self._supervisord = _start_child(
                *("-m", "supervisor.supervisord", "--nodaemon", "--silent", "-c", str(CONFIGURATION)),
                env=os.environ | variables,
                pass_fds=[self._owner.lock_fd],
                cwd=self.directory.path,
                stdout=errors,
                stderr=errors,
            )

    def start_module(self, log_name: str, module: str, *arguments: str) -> subprocess.Popen[bytes]:
        """Run `python -m module` beside the hub. It is stopped before the hub is."""
        with self._open_log(log_name) as log:
            child = _start_child("-m", module, *arguments, stdout=log, stderr=log)
        self._cleanup.callback(_stop_child, child)
        return child

    def _open_log(self, name: str) -> BinaryIO:
        """An empty log, private even where the directory is not."""
        path = self.instance.log_path(name)
        path.touch(mode=0o600)
        return path.open("wb")

    def poll(self) -> Literal["running", "revived", "stopped"]:
        """Look at supervisord. If it was killed, start another on the same state and rings."""
        if self._owner.restore():
            pids.record(self.directory.launcher_record, os.getpid())
            if self._supervisord:
                self._supervisord.send_signal(signal.SIGHUP)
        status = self._supervisord.poll() if self._supervisord else None
        if status is None:
            return "running"
        if status == 0:
            return "stopped"
        if status > 0:
            log = self.instance.log_path("supervisord-errors")
            raise PipelineError(f"supervisord failed ({last_log_line(log)}); see {log}")
        self.directory.spare_ingests()
        self.directory.clear_processes()
        self.start()
        return "revived"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _stop_supervisord(self) -> None:
        if self._supervisord:
            _stop_child(self._supervisord)


def stop_hub(instance: Instance) -> bool:
    """Returns once nothing is left: True if the hub was running, False if it had crashed."""
    directory = RunDirectory(instance)
    # They are found even if the directory has been deleted or moved.
    owners = other_users(directory.lock_file)
    was_running = directory.is_claimed() or bool(owners)
    if not was_running and not directory.state_file.exists() and not instance.segments():
        raise HubUnavailableError(f"no hub is running in {directory.path}; name its --run-dir")
    if not (directory.is_ours() if directory.path.exists() else owners or _are_ours(instance.segments())):
        raise PipelineError(f"the hub in {directory.path} is another user's; only they can stop it")
    asked = was_running and pids.send_signal(directory.launcher_record, signal.SIGTERM)
    if owners and not asked:
        for pid in owners:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        asked = True
    deadline_s = time.monotonic() + 2 * STOP_TIMEOUT_S
    while directory.is_claimed() or (owners and other_users(directory.lock_file)):
        if time.monotonic() > deadline_s:
            raise PipelineError(f"the hub has not stopped; see {instance.log_path('supervisord')}")
        if not asked:
            with suppress(HubUnavailableError):
                Supervisor(instance).shut_down()
                asked = True
        time.sleep(0.02)
    if directory.state_file.exists() or instance.segments():
        lock_fd = directory.claim()
        try:
            directory.clear()
        finally:
            os.close(lock_fd)
    return was_running


def _are_ours(paths: list[Path]) -> bool:
    return all(path.lstat().st_uid == os.geteuid() for path in paths)
