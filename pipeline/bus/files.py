"""Reading a user's file within a limit, and replacing a file whole."""

from __future__ import annotations

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.wire.cfg import MAX_FILE_BYTES


def absolute(path: str | Path) -> Path:
    """The hub's processes work in the run directory, so a user's path must not stay relative."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (pathlib's raises on an unknown ~user)


def read_limited(path: Path) -> bytes | None:
    """The file's bytes, or None if there is no such file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise PipelineError(
            f"cannot read {path} ({error.strerror}); check its name and permissions"
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise PipelineError(
            f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB; is it the right file?"
        )
    return data


def write_atomically(path: Path, text: str) -> None:
    """For the run directory: whole or not at all if the writer is killed, but not proof against a reboot."""
    draft = path.with_suffix(".draft")
    with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    draft.replace(path)


def write_durably(path: Path, text: str) -> None:
    """Whole or not at all, even across a power cut. A file keeps its mode and links; a new one is private."""
    target = Path(os.path.realpath(path))
    try:
        fd, draft = tempfile.mkstemp(dir=target.parent, prefix=".streamhub-", suffix=".draft")
        try:
            with os.fdopen(fd, "w", encoding="utf-8") as file:
                with suppress(FileNotFoundError, PermissionError):
                    old = target.stat()
                    os.fchmod(fd, stat.S_IMODE(old.st_mode))
                    os.fchown(fd, -1, old.st_gid)
                file.write(text)
                file.flush()
                os.fsync(fd)
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
        directory_fd = os.open(target.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(directory_fd)
        finally:
            os.close(directory_fd)
    except OSError as error:
        raise PipelineError(
            f"cannot write {path} ({error.strerror}); its directory must exist, be writable and have room"
        ) from None
