"""Owning a run directory: its lock, its files, and clearing what a hub leaves there."""

from __future__ import annotations

import fcntl
import os
import stat
import time
from pathlib import Path

from pipeline.bus.instance import Instance
from pipeline.control import pids
from pipeline.errors import PipelineError

LOCK_VARIABLE = "STREAMHUB_LOCK_FD"
"""How `streamhub up` tells supervisord that the run has begun, and which descriptor holds its lock."""
LOCK_WAIT_S = 1.0
"""Outlasts another command's glance at the lock, and a hub that is just exiting."""
SOCKETS = ("supervisor", "control", "state", "reports")


class RunDirectory:
    """The directory may hold a user's files too, so only names that are ours are ever removed."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.path = instance.run_dir
        self.state_file = self.path / "streamhub-state.json"
        self.programs = self.path / "streamhub-programs"
        self.launcher_record = self.path / "streamhub-launcher.pid"
        self._lock_file = self.path / "streamhub.lock"

    def process_record(self, program: str) -> Path:
        return self.programs / f"{program}.pid"

    def claim(self) -> int:
        """Make the directory if need be and lock it. The lock lasts as long as the returned descriptor."""
        try:
            self._make_private()
            lock_fd = os.open(self._lock_file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except OSError as error:
            raise PipelineError(
                f"cannot use {self.path} as the run directory ({error.strerror}); choose another --run-dir"
            ) from None
        if not _lock(lock_fd, fcntl.LOCK_EX, LOCK_WAIT_S):
            os.close(lock_fd)
            raise PipelineError(
                f"a hub is already running in {self.path}; stop it with `streamhub down`,"
                " or choose another --run-dir"
            )
        return lock_fd

    def claim_role(self, role: str) -> int:
        """Lock out a second process of this role, which would silently take over the first one's sockets."""
        lock_fd = os.open(self.path / f"streamhub-{role}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        if not _lock(lock_fd, fcntl.LOCK_EX, LOCK_WAIT_S):
            os.close(lock_fd)
            raise PipelineError(f"the hub in {self.path} already has a {role} process")
        return lock_fd

    def is_claimed(self) -> bool:
        try:
            lock_file = self._lock_file.open("rb")
        except (FileNotFoundError, NotADirectoryError):
            return False
        except PermissionError:
            raise PipelineError(f"{self.path} is private to another user; run this as that user") from None
        with lock_file:
            return not _lock(lock_file.fileno(), fcntl.LOCK_SH, 0.0)

    def clear_processes(self) -> None:
        """End whatever outlived supervisord. The state and the rings stay, for its successor."""
        pids.stop_all(self.programs.glob("*.pid"))
        for path in self.programs.glob("*"):
            path.unlink(missing_ok=True)
        for name in SOCKETS:
            (self.path / f"{name}.sock").unlink(missing_ok=True)

    def clear(self) -> None:
        """Leave nothing of a run but its logs. Only the holder of the lock may do this."""
        self.clear_processes()
        for path in (*self.instance.segments(), self.state_file, self.launcher_record):
            path.unlink(missing_ok=True)

    def _make_private(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self.path.stat()
        if status.st_uid != os.geteuid():
            raise PipelineError(f"{self.path} belongs to another user; choose a --run-dir of your own")
        if not any(self.path.iterdir()):
            self.path.chmod(0o700)
        elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            # It has other uses (it could be /tmp itself), so its mode is not ours to change.
            raise PipelineError(f"others can write to {self.path}; choose a new or private --run-dir")
        self.programs.mkdir(mode=0o700, exist_ok=True)


def _lock(fd: int, kind: int, wait_s: float) -> bool:
    deadline_s = time.monotonic() + wait_s
    while True:
        try:
            fcntl.flock(fd, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline_s:
                return False
            time.sleep(0.02)
        else:
            return True


def write_atomically(path: Path, text: str) -> None:
    """Whole or not at all if the writer is killed. No fsync, since a run does not outlive a reboot."""
    draft = path.with_suffix(".draft")
    with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    draft.replace(path)
