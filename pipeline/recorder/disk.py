"""What the recorder asks of a file system."""

from __future__ import annotations

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

STAT_BLOCK_BYTES = 512
"""The unit of `st_blocks`."""
MAX_MARGIN_BYTES = 256 * 2**20


class OpenFolder:
    """Knows a folder by what it is rather than by its name, so it can tell that a user has moved it.

    The descriptor also keeps a new folder from getting the inode of a deleted one.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd: int | None = None
        self.reopen()

    @property
    def is_replaced(self) -> bool:
        """Whether its path now leads to another folder than it did, or to none."""
        try:
            status = self._path.stat()
        except OSError:
            return self._fd is not None
        return self._fd is None or not os.path.samestat(status, os.fstat(self._fd))

    def new_path(self) -> Path | None:
        """Where it is now, unless it has been deleted."""
        with suppress(OSError):
            path = Path(f"/proc/self/fd/{self._fd}").readlink()
            if self._fd is not None and os.path.samestat(path.stat(), os.fstat(self._fd)):
                return path
        return None

    def reopen(self, path: Path | None = None) -> None:
        """Take whatever is at the path now."""
        self.close()
        self._path = path or self._path
        with suppress(OSError):
            self._fd = os.open(self._path, os.O_PATH)

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)


def is_full(error: Exception) -> bool:
    """Whether an error, or the one that it stands for, says that the disk is full."""
    cause = error if isinstance(error, OSError) else error.__context__
    return isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT)


def reason(error: Exception) -> str:
    """pyarrow's own text for an OSError is several times as long."""
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)


def margins(path: Path) -> tuple[int, int]:
    """The free bytes, and how many of them the history leaves to others."""
    usage = shutil.disk_usage(path)
    return usage.free, min(usage.total // 20, MAX_MARGIN_BYTES)


def used_bytes(folder: Path) -> int:
    """Of what can be seen: it is also asked when a disk has just failed."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in ("", *names):
            with suppress(OSError):
                total += Path(parent, name).lstat().st_blocks * STAT_BLOCK_BYTES
    return total


def sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def _sync_tree(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # The draft of a manifest.
            if path.is_dir() and not path.is_symlink():
                _sync_tree(path)
            else:
                sync(path)
    sync(folder)


def sync_folder(folder: Path) -> None:
    """Returns once all that is in it would outlast a power cut."""
    _sync_tree(folder)
    with suppress(PermissionError):  # A drop folder can be written, but not read.
        sync(folder.parent)
