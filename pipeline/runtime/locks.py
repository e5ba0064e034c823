"""Locks on files, and marks on paths. The kernel releases both however their holder ends."""

from __future__ import annotations

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.runtime.instance import SHARED_MEMORY_DIR, Instance, path_digest

LOCK_WAIT_S = 1.0
"""Long enough for another command that only tests the lock, and for a hub that is just exiting."""


def lock_exclusively(path: Path, *, unless_marked: bool = False) -> int | None:
    """A descriptor that holds the lock, or None if another process does.

    With `unless_marked`, it is also None if another process has marked the path: its lock file was deleted.
    """
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    deadline_s = time.monotonic() + LOCK_WAIT_S
    while not _try_lock(fd, fcntl.LOCK_EX):
        if time.monotonic() >= deadline_s:
            os.close(fd)
            return None
        time.sleep(0.02)
    if unless_marked and other_users(path):
        os.close(fd)
        return None
    return fd


def claim_role(instance: Instance, role: str) -> int:
    """Lock out a second process of this role, which would silently take over the first one's sockets.

    The claim lasts as long as the returned descriptor.
    """
    lock_fd = lock_exclusively(instance.role_lock(role))
    if lock_fd is None:
        raise PipelineError(f"the hub in {instance.run_dir} already has a {role} process")
    return lock_fd


def is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        return not _try_lock(file.fileno(), fcntl.LOCK_SH)


def is_still_at(lock_fd: int, path: Path) -> bool:
    """Whether the locked file has been neither deleted nor moved."""
    try:
        return os.path.samestat(os.fstat(lock_fd), path.stat())
    except OSError:
        return False


def mark_as_used(path: Path) -> int:
    """A descriptor that tells `other_users` of this process, for as long as it is open.

    A lock goes with its file when that is deleted or moved. A mark is in no file system, so it cannot be.
    """
    return os.memfd_create(_mark_name(path))


def other_users(path: Path) -> list[int]:
    """The pids of this user's other processes that have marked the path."""
    wanted, found = f"/memfd:{_mark_name(path)} (deleted)", []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended.
            is_candidate = process.stat().st_uid == os.geteuid() and int(process.name) != os.getpid()
            if is_candidate and wanted in map(_target, (process / "fd").iterdir()):
                found.append(int(process.name))
    return found


def _mark_name(path: Path) -> str:
    # A container has its own shared memory, and may have its own directory of the same name.
    place = f"{SHARED_MEMORY_DIR.stat().st_dev} {path}"
    return f"hub-mark-{path_digest(place, 24)}"


def _target(descriptor: Path) -> str:
    try:
        return os.readlink(descriptor)  # noqa: PTH115 (it is no path)
    except OSError:
        return ""


def _try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
