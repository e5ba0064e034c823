"""The file that an export makes: whole or not at all."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def drafted(path: str | os.PathLike[str], *, may_replace: bool) -> Iterator[Path]:
    """An empty file beside the target, which takes its place if all goes well. Refusals are OSErrors."""
    target = _checked_target(path, may_replace)
    draft = target.with_name(f".export-{uuid.uuid4().hex}.partial")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # There may be no file yet, or no modes on this file system.
                shutil.copymode(target, draft)
            yield draft
            os.fsync(file.fileno())
        draft.replace(_checked_target(path, may_replace))  # One may have been made meanwhile.
    finally:
        draft.unlink(missing_ok=True)


def _checked_target(path: str | os.PathLike[str], may_replace: bool) -> Path:
    """Through any link. A rename would replace a device or a read-only file without complaint."""
    if "\0" in os.fspath(path):
        raise OSError("a file's name cannot hold a NUL")
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError("it is not a plain file; choose another name")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError("it is read-only; choose another name")
    if target.exists() and not may_replace:
        raise OSError("it exists already; choose another name, or replace it with --force")
    return target
