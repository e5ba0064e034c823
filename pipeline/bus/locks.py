"""File locks, which the kernel releases however their holder ends."""

from __future__ import annotations

import fcntl
import os
import time
from pathlib import Path

LOCK_WAIT_S = 1.0
"""Outlasts another command's glance at the lock, and a hub that is just exiting."""


def lock_exclusively(path: Path) -> int | None:
    """A descriptor that holds the lock, or None if another process does."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    deadline_s = time.monotonic() + LOCK_WAIT_S
    while not _try_lock(fd, fcntl.LOCK_EX):
        if time.monotonic() >= deadline_s:
            os.close(fd)
            return None
        time.sleep(0.02)
    return fd


def is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        return not _try_lock(file.fileno(), fcntl.LOCK_SH)


def _try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
