"""Where one hub's sockets, locks, logs and segments are."""

from __future__ import annotations

import hashlib
import os
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pipeline.errors import HubUnavailableError

RUN_DIR_VARIABLE = "STREAMHUB_RUN_DIR"
UMASK_VARIABLE = "STREAMHUB_UMASK"
"""How supervisord, which keeps its own files private, tells the recorder the umask of whoever started it."""
SHARED_MEMORY_DIR = Path("/dev/shm")


def standard_run_dir() -> Path:
    # Not XDG_RUNTIME_DIR: it vanishes at logout, and a service and a shell would disagree on it.
    # Nor TMPDIR, which a batch system or a login may set for one shell and not for the next.
    return Path(f"/tmp/streamhub-{os.getuid()}")


def path_digest(path: str | Path, digits: int = 12) -> str:
    """Stands for a path in a name that has to be short."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:digits]


def private_hub_message(run_dir: Path) -> str:
    return f"{run_dir} is private to another user; ask them to set Group to a group of yours"


class Instance:
    """One hub, known by its run directory. Every spelling of that directory gives the same names.

    It only works out names, and the hub need not be running. A socket's path is valid for as long as this
    object lives, since it goes through a descriptor of the directory.
    """

    def __init__(self, run_dir: str | os.PathLike[str] | None = None) -> None:
        given = (os.environ.get(RUN_DIR_VARIABLE) or standard_run_dir()) if run_dir is None else run_dir
        # pathlib's own methods raise on an unknown ~user and on a loop of links.
        self.run_dir = Path(os.path.realpath(os.path.expanduser(given)))  # noqa: PTH111
        self.segment_prefix = f"streamhub-{path_digest(self.run_dir)}-"
        self.triggers_file = self.run_dir / "streamhub-triggers.json"
        """What the trigger process leaves for its successor."""
        self.recorder_file = self.run_dir / "streamhub-recorder.json"
        """What the recorder leaves for its successor."""

    def segment_name(self, source_number: int) -> str:
        return f"{self.segment_prefix}{source_number}"

    def segment_path(self, source_number: int) -> Path:
        return SHARED_MEMORY_DIR / self.segment_name(source_number)

    def segments(self) -> list[Path]:
        """The names that this hub has in shared memory now. A segment can outlive its name."""
        return sorted(SHARED_MEMORY_DIR.glob(f"{self.segment_prefix}*"))

    def segment_record(self, source_number: int) -> Path:
        """An empty file, which says that the segment server keeps this source's segment open."""
        return self.run_dir / f"streamhub-segment-{source_number}"

    def segment_records(self) -> list[Path]:
        return sorted(self.run_dir.glob("streamhub-segment-*"))

    def segment_numbers(self) -> set[int]:
        """The numbers of the sources that have a segment, with or without a name."""
        endings = (path.name.rpartition("-")[2] for path in (*self.segments(), *self.segment_records()))
        return {int(ending) for ending in endings if ending.isdecimal()}

    def orphan_record(self, source_number: int) -> Path:
        """Names an ingest that has outlived its supervisord, until its successor takes over."""
        return self.run_dir / f"streamhub-orphan-{source_number}.pid"

    def role_lock(self, role: str) -> Path:
        """Locked by the one process that has this role."""
        return self.run_dir / f"streamhub-{role}.lock"

    def log_path(self, program: str) -> Path:
        return self.run_dir / f"{program}.log"

    def socket_path(self, name: str) -> str:
        """A path that is short enough for a Unix socket, however deep the run directory is."""
        fd = self._directory_fd
        # A hub makes its run directory again if it is deleted. Open sockets reconnect by the same number.
        with suppress(OSError):
            if not os.path.samestat(os.fstat(fd), self.run_dir.stat()):
                new_fd = os.open(self.run_dir, os.O_RDONLY | os.O_DIRECTORY)
                os.dup2(new_fd, fd, inheritable=False)
                os.close(new_fd)
        return f"/proc/self/fd/{fd}/{name}.sock"

    def endpoint(self, name: str) -> str:
        return f"ipc://{self.socket_path(name)}"

    @cached_property
    def _directory_fd(self) -> int:
        try:
            fd = os.open(self.run_dir, os.O_RDONLY | os.O_DIRECTORY)
        except PermissionError:
            raise HubUnavailableError(private_hub_message(self.run_dir)) from None
        except OSError as error:
            raise HubUnavailableError(
                f"no hub at {self.run_dir} ({error.strerror}); start one with `streamhub up`,"
                " or name its run directory"
            ) from None
        weakref.finalize(self, os.close, fd)
        return fd
