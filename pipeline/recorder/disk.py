"""What the recorder asks of a file system."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

BLOCK_BYTES = 512
"""The unit of `st_blocks`."""
MOST_MARGIN_BYTES = 256 * 2**20


def reason(error: Exception) -> str:
    """pyarrow's own text for an OSError is several times as long."""
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)


def margins(path: Path) -> tuple[int, int]:
    """The free bytes, and how many of them the history leaves to others."""
    usage = shutil.disk_usage(path)
    return usage.free, min(usage.total // 20, MOST_MARGIN_BYTES)


def used_bytes(folder: Path) -> int:
    """Of what can be seen: it is also asked when a disk has just failed."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in ("", *names):
            with suppress(OSError):
                total += Path(parent, name).lstat().st_blocks * BLOCK_BYTES
    return total


def sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def sync_folder(folder: Path) -> None:
    """Returns once all that is in it would outlast a power cut."""
    for path in (*folder.rglob("*"), folder):
        with suppress(FileNotFoundError):  # The draft of a manifest.
            sync(path)
    with suppress(PermissionError):  # A drop folder can be written, but not read.
        sync(folder.parent)
