"""Where compiled kernels are kept. Importing this does not import numba."""

from __future__ import annotations

import hashlib
import logging
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs

BOUNDS_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK") == "1"

_KERNELS_BYTES = 4 * 2**20
"""More than any one directory's kernels take."""
_PACKAGE = Path(__file__).parents[1]
_STORE_SOURCES = ("native/*.py", "store/kernels/*.py")
_DETECTOR_SOURCES = ("native/*.py", "analysis/detector.py")
_SOURCES = {
    "native": _STORE_SOURCES,
    "store": _STORE_SOURCES,
    "ingest": (*_STORE_SOURCES, "ingest/kernels/*.py", "wire/udps.py"),
    "analysis": _DETECTOR_SOURCES,
    "trigger": _DETECTOR_SOURCES,
}
_CODE_VARIABLES = (
    "NUMBA_CPU_NAME",
    "NUMBA_CPU_FEATURES",
    "NUMBA_ENABLE_AVX",
    "NUMBA_OPT",
    "NUMBA_LOOP_VECTORIZE",
    "NUMBA_SLP_VECTORIZE",
)
"""The settings that change the machine code, beside the bounds checks."""


@cache
def cache_directory(subpackage: str) -> Path | None:
    """A directory for exactly these sources, settings and processor, or None if it cannot be written.

    numba's own check misses an edit to a callee in another file, llvmlite's version and most settings.
    It does notice another processor, but only as it loads a kernel, which is too late to tell the user.
    """
    digest = hashlib.sha256(_describe_compiler().encode())
    for path in sorted(path for pattern in _SOURCES[subpackage] for path in _PACKAGE.glob(pattern)):
        digest.update(os.fsencode(path.relative_to(_PACKAGE)) + path.read_bytes())
    directory = platformdirs.user_cache_path("streamhub") / "kernels" / digest.hexdigest()[:16]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory) as probe:
            # numba fails where it cannot save a kernel. One that is there loads on a full disk too.
            if not any(directory.glob("*/*.nbi")):
                os.posix_fallocate(probe.fileno(), 0, _KERNELS_BYTES)
    except OSError as error:
        _warn_once(directory.parent, error.strerror)
        return None
    return directory


@cache
def _describe_compiler() -> str:
    settings = {name: os.environ.get(name) for name in _CODE_VARIABLES}
    versions = sys.version, version("numba"), version("llvmlite")
    return repr((versions, BOUNDS_CHECKED, settings, _describe_processor()))


def _describe_processor() -> list[str]:
    """What numba takes from this machine, so that code for a processor named in full is used on any.

    LLVM is asked, since the flags in /proc/cpuinfo also change with Linux's version and the microcode.
    """
    from llvmlite import binding

    description = [binding.get_process_triple()]
    name = os.environ.get("NUMBA_CPU_NAME")
    if name is None:
        description.append(binding.get_host_cpu_name())
    if "NUMBA_CPU_FEATURES" not in os.environ and str(name).lower() != "generic":
        with suppress(RuntimeError):  # LLVM cannot list them on every architecture.
            description.append(binding.get_host_cpu_features().flatten())
    return description


@cache
def _warn_once(directory: Path, reason: str) -> None:
    logging.getLogger(__name__).warning(
        "cannot keep compiled kernels in %s (%s), so each start is slow; set XDG_CACHE_HOME",
        directory,
        reason,
    )
