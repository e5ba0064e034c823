"""Reading a user's file within a limit, and replacing a file whole."""

from __future__ import annotations

import errno
import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.runtime.instance import SHARED_MEMORY_DIR, path_digest
from pipeline.wire.cfg import MAX_FILE_BYTES

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class NoRoomOnDiskError(PipelineError):
    """A write that may succeed once something has been deleted."""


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
    """For the run directory: whole or not at all if the writer is killed, but not proof against a reboot.

    On a full disk the text goes to shared memory, and the path becomes a link, which takes no block.
    Read it with `read_run_file`.
    """
    draft, earlier = path.with_name(f"{path.name}.draft"), _overflow_file(path)
    draft.unlink(missing_ok=True)
    try:
        with open(
            draft, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            file.write(text)
    except OSError as error:
        draft.unlink(missing_ok=True)
        if error.errno not in NO_ROOM:
            raise
        fd, overflow = tempfile.mkstemp(dir=SHARED_MEMORY_DIR, prefix=_overflow_prefix(path.parent))
        try:
            with os.fdopen(fd, "w", encoding="utf-8") as file:
                file.write(text)
            draft.symlink_to(overflow)
        except OSError:
            Path(overflow).unlink()
            raise
    draft.replace(path)
    if earlier:
        with suppress(OSError):
            earlier.unlink()


def read_run_file(path: Path) -> bytes:
    """What `write_atomically` wrote. Raises FileNotFoundError if that has gone."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        # A logout can empty shared memory, and any user can then take the name that a link leads to.
        if os.fstat(file.fileno()).st_uid != path.lstat().st_uid:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        return file.read()


def overflow_files(directory: Path) -> list[Path]:
    """The files in shared memory that stand in for those of a directory on a full disk."""
    return list(SHARED_MEMORY_DIR.glob(f"{_overflow_prefix(directory)}*"))


def _overflow_prefix(directory: Path) -> str:
    # Short, since ext4 keeps only a link of under 60 bytes in its inode.
    return f"streamhub-{path_digest(directory)}."


def _overflow_file(path: Path) -> Path | None:
    with suppress(OSError):
        target = path.readlink()
        if str(target).startswith(str(SHARED_MEMORY_DIR / _overflow_prefix(path.parent))):
            return target
    return None


def sync(path: Path) -> None:
    """Wait until a file, or a directory's list of names, would outlast a power cut."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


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
        sync(target.parent)
    except OSError as error:
        raise (NoRoomOnDiskError if error.errno in NO_ROOM else PipelineError)(
            f"cannot write {path} ({error.strerror}); its directory must exist, be writable and have room"
        ) from None
