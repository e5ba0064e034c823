"""Where compiled kernels are kept. Importing this does not import numba."""

from __future__ import annotations

import hashlib
import logging
import os
import sys
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs

BOUNDS_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK") == "1"

_PACKAGE = Path(__file__).parents[1]
_STORE_SOURCES = ("native/*.py", "store/kernels/*.py")
_SOURCES = {
    "native": _STORE_SOURCES,
    "store": _STORE_SOURCES,
    "ingest": (*_STORE_SOURCES, "ingest/kernels/*.py", "wire/udps.py"),
    "trigger": ("native/*.py", "trigger/kernels/*.py"),
}


@cache
def cache_directory(subpackage: str) -> Path | None:
    """A directory for exactly these sources and settings, or None if it cannot be written.

    numba's own check misses an edit to a callee in another file, and the bounds-check setting.
    """
    digest = hashlib.sha256(f"{sys.version} {version('numba')} {BOUNDS_CHECKED}".encode())
    for path in sorted(path for pattern in _SOURCES[subpackage] for path in _PACKAGE.glob(pattern)):
        digest.update(os.fsencode(path.relative_to(_PACKAGE)) + path.read_bytes())
    directory = platformdirs.user_cache_path("streamhub") / "kernels" / digest.hexdigest()[:16]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        _warn_once(directory.parent, error.strerror)
        return None
    return directory


@cache
def _warn_once(directory: Path, reason: str) -> None:
    logging.getLogger(__name__).warning(
        "cannot keep compiled kernels in %s (%s), so each start is slow; set XDG_CACHE_HOME",
        directory,
        reason,
    )
