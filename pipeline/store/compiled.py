"""Whether a subpackage's kernels are all in the cache. Asking does not import numba."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from pipeline.native.cache import cache_directory

_MARKER = "warm"
"""It lists the kernels' files, since a cleaner of old files may take those and leave the marker."""


def are_compiled(*subpackages: str) -> bool:
    directories = map(cache_directory, subpackages)
    return all(directory and _is_complete(directory) for directory in directories)


def uncompiled_roles() -> list[str]:
    """The processes of a hub whose `warmup` module has work to do."""
    return [role for role in ("ingest", "trigger") if not are_compiled("store", role)]


@cache
def mark_compiled(subpackage: str) -> None:
    """Call this once its kernels are loaded.

    Only the first call counts, in a process and its forks. At a later one the kernels come from memory,
    which says nothing of their files.
    """
    directory = cache_directory(subpackage)
    if directory is None or _is_complete(directory):
        return
    with suppress(OSError):  # The cache may be cleared under a running hub.
        names = [str(path.relative_to(directory)) for path in directory.glob("*/*.nb[ic]")]
        draft = directory / f"{_MARKER}.{os.getpid()}"
        draft.write_text("\n".join(names))
        draft.replace(directory / _MARKER)


def _is_complete(directory: Path) -> bool:
    try:
        names = (directory / _MARKER).read_text().splitlines()
        return bool(names) and all((directory / name).exists() for name in names)
    except (OSError, ValueError):
        return False
