"""What the recorder asks of a file system: room, durability, who may read, and whether a folder has moved."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.errors import reason_of
from pipeline.runtime.files import NO_ROOM, sync
from pipeline.runtime.instance import UMASK_VARIABLE
from pipeline.runtime.users import group_id, share

STAT_BLOCK_BYTES = 512
"""The unit of `st_blocks`."""
MAX_MARGIN_BYTES = 256 * 2**20
_GROUP_READING = stat.S_IRGRP | stat.S_IXGRP
_SHARED_FOLDER = stat.S_ISGID | 0o750
_OUR_NAMES = re.compile(
    r"history|shots|recordings|(debug-)?token|data\.lock|session\.conf|\.streamhub-.*"
    r"|(sources|source-ids|layouts|triggers|shots|shots-budget|recording)\.json"
)


def margins(path: Path) -> tuple[int, int]:
    """The free bytes of a path's disk, and how many of them the history leaves to others."""
    usage = shutil.disk_usage(path)
    return usage.free, min(usage.total // 20, MAX_MARGIN_BYTES)


def used_bytes(folder: Path) -> int:
    """The disk that a folder takes. It skips what it cannot see, since a disk may have just failed."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in ("", *names):
            with suppress(OSError):
                total += Path(parent, name).lstat().st_blocks * STAT_BLOCK_BYTES
    return total


def is_full(error: Exception) -> bool:
    """Whether an error, or the one that it stands for, says that the disk is full."""
    cause = error if isinstance(error, OSError) else error.__context__
    return isinstance(cause, OSError) and cause.errno in NO_ROOM


def sync_folder(folder: Path) -> None:
    """Wait until all that is in a folder would outlast a power cut."""
    _sync_tree(folder)
    with suppress(PermissionError):  # A drop folder can be written, but not read.
        sync(folder.parent)


def _sync_tree(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # The draft of a manifest.
            if path.is_dir() and not path.is_symlink():
                _sync_tree(path)
            else:
                sync(path)
    sync(folder)


class OpenFolder:
    """Knows a folder by its inode rather than by its name, so it can tell that a user has moved it.

    The descriptor that it holds also keeps a new folder from getting the inode of a deleted one.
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


def set_access(data_dir: Path, folders: Iterable[Path], group_name: str) -> str:
    """Decide who may read what the recorder writes. Returns a warning, or "" if all is as it should be.

    Files get the modes that their owner's shell would give them. The `folders` above them, at the top of the
    data directory, keep out everyone but the hub's Group.
    """
    group = group_id(group_name)
    umask = int(os.environ.get(UMASK_VARIABLE, 0o077))
    os.umask(umask if group is None else umask & ~_GROUP_READING)
    try:
        for folder in folders:
            if folder.exists():
                make_folder(folder, group_name)
        return "" if group is None else _let_group_in(data_dir, group)
    except OSError as error:
        return f"cannot set who may read {error.filename} ({reason_of(error)})"


def make_folder(folder: Path, group_name: str) -> None:
    """Make a folder at the top of the data directory, or correct who may read it."""
    folder.mkdir(mode=0o700, exist_ok=True)
    status, group = folder.stat(), group_id(group_name)
    is_shared = stat.S_IMODE(status.st_mode) == _SHARED_FOLDER
    if group is None:
        if is_shared:
            folder.chmod(0o700)
    elif not is_shared or status.st_gid != group:
        for path in (*folder.rglob("*"), folder):
            if not path.is_symlink():
                share(path, group, _SHARED_FOLDER if path.is_dir() else 0o640)


def _let_group_in(data_dir: Path, group: int) -> str:
    """Only if all the files there are the hub's, since the token and the like are private by their modes."""
    status = data_dir.stat()
    if status.st_mode & (stat.S_IXGRP if status.st_gid == group else stat.S_IXOTH):
        return ""
    if all(_OUR_NAMES.fullmatch(path.name) for path in data_dir.iterdir()):
        share(data_dir, group, 0o710)
        return ""
    return (
        f"Group cannot read the history or shots, since that would expose the other files in {data_dir};"
        " choose a new --data-dir"
    )
