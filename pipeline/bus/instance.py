"""Where one hub's sockets, locks, logs and segments are."""

from __future__ import annotations

import hashlib
import os
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

from pipeline.errors import HubUnavailableError

RUN_DIR_VARIABLE = "STREAMHUB_RUN_DIR"
SHARED_MEMORY_DIR = Path("/dev/shm")


def default_run_dir() -> Path:
    # Not XDG_RUNTIME_DIR: it vanishes at logout, and a service and a shell would disagree on it.
    return Path(os.environ.get(RUN_DIR_VARIABLE) or Path(tempfile.gettempdir(), f"streamhub-{os.getuid()}"))


class Instance:
    def __init__(self, run_dir: str | os.PathLike[str] | None = None) -> None:
        self.run_dir = (default_run_dir() if run_dir is None else Path(run_dir)).expanduser().resolve()

    @property
    def segment_prefix(self) -> str:
        return f"streamhub-{hashlib.sha256(os.fsencode(self.run_dir)).hexdigest()[:12]}-"

    def segment_name(self, source_number: int) -> str:
        return f"{self.segment_prefix}{source_number}"

    def segments(self) -> list[Path]:
        """The shared-memory files that this hub has now."""
        return sorted(SHARED_MEMORY_DIR.glob(f"{self.segment_prefix}*"))

    def log_path(self, program: str) -> Path:
        return self.run_dir / f"{program}.log"

    def socket_path(self, name: str) -> str:
        """A path that is short enough for a Unix socket, however deep the run directory is."""
        return f"/proc/self/fd/{self._directory_fd}/{name}.sock"

    def endpoint(self, name: str) -> str:
        return f"ipc://{self.socket_path(name)}"

    @cached_property
    def _directory_fd(self) -> int:
        try:
            fd = os.open(self.run_dir, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise HubUnavailableError(
                f"no hub at {self.run_dir} ({error.strerror}); start one with `streamhub up`,"
                " or name its run directory"
            ) from None
        weakref.finalize(self, os.close, fd)
        return fd
