"""The run directory: its lock, its permissions, and clearing what a hub leaves there."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.runtime import pids, segments
from pipeline.runtime.files import overflow_files
from pipeline.runtime.instance import Instance, private_hub_message
from pipeline.runtime.locks import is_locked, lock_exclusively
from pipeline.runtime.users import share

LOCK_VARIABLE = "STREAMHUB_LOCK_FD"
"""How `streamhub up` tells supervisord that the run has begun, and which descriptor holds its lock."""
NO_GATEWAY_VARIABLE = "STREAMHUB_NO_GATEWAY"
"""How a launcher tells supervisord, along with LOCK_VARIABLE, that this hub serves no port."""
SOCKETS = ("supervisor", "control", "state", "reports", "trigger", "trigger-state", "recorder")
_OUR_NAMES = re.compile(r"streamhub[-.].*|.*\.(sock|pid|lock|log|log\.1)")
_GROUP_ACCESS = stat.S_IRGRP | stat.S_IXGRP


class RunDirectory:
    """Where one hub keeps its sockets, locks, logs and state while it runs.

    The directory may hold a user's files too, so only names that are ours are ever removed.
    """

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.path = instance.run_dir
        self.state_file = self.path / "streamhub-state.json"
        self.programs = self.path / "streamhub-programs"
        self.launcher_record = self.path / "streamhub-launcher.pid"
        self.lock_file = self.path / "streamhub.lock"

    def process_record(self, program: str) -> Path:
        return self.programs / f"{program}.pid"

    def claim(self, *, is_again: bool = False) -> int:
        """Make the directory if need be and lock it. The lock lasts as long as the returned descriptor.

        `is_again` is for the hub that had it before it was deleted or moved, and that no other may replace.
        """
        try:
            self._make()
            lock_fd = lock_exclusively(self.lock_file, unless_marked=not is_again)
        except OSError as error:
            raise PipelineError(
                f"cannot use {self.path} as the run directory ({error.strerror}); choose another --run-dir"
            ) from None
        if lock_fd is None:
            raise PipelineError(
                f"a hub is already running in {self.path}; stop it with `streamhub down`,"
                " or choose another --run-dir"
            )
        return lock_fd

    def is_claimed(self) -> bool:
        try:
            return is_locked(self.lock_file)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except PermissionError:
            raise PipelineError(private_hub_message(self.path)) from None
        except OSError as error:
            raise PipelineError(f"cannot use {self.path} ({error.strerror}); check --run-dir") from None

    def is_ours(self) -> bool:
        """Whether this user may stop and start its processes, as a colleague in its Group may not."""
        return os.access(self.path, os.W_OK)

    def set_access(self, group_id: int | None) -> None:
        """Make a claimed directory private, or open to one group, whatever an earlier run left it as."""
        self.lock_file.chmod(0o600)
        status = self.path.stat()
        # One with other uses (it could be a home, or /run) is not ours to open or to close.
        is_only_ours = all(_OUR_NAMES.fullmatch(path.name) for path in self.path.iterdir())
        if group_id is None:
            if is_only_ours:
                self.path.chmod(0o700)
            return
        if not is_only_ours and (status.st_gid, status.st_mode & _GROUP_ACCESS) != (group_id, _GROUP_ACCESS):
            raise PipelineError(f"Group would expose the other files in {self.path}; choose a new --run-dir")
        try:
            share(self.lock_file, group_id, 0o640)
            if is_only_ours:
                share(self.path, group_id, 0o750)
        except OSError as error:
            raise PipelineError(
                f"cannot give {self.path} to Group ({error.strerror}); name a group that you are in"
            ) from None

    def spare_ingests(self) -> None:
        """Keep them from `clear_processes`, so that each goes on receiving until its successor is ready."""
        for record in self.programs.glob("ingest-*.pid"):
            orphan = self.instance.orphan_record(int(record.stem.removeprefix("ingest-")))
            if not orphan.exists():  # Or else this one had not taken over yet.
                record.rename(orphan)

    def stop_orphans(self, but: Collection[int] = ()) -> None:
        spared = {self.instance.orphan_record(number) for number in but}
        pids.stop_all(set(self.path.glob("streamhub-orphan-*.pid")) - spared)

    def is_abandoned(self, role: str) -> bool:
        """Whether a process claimed the role, and has gone."""
        with suppress(FileNotFoundError):
            return not is_locked(self.instance.role_lock(role))
        return False

    def clear_processes(self) -> None:
        """End whatever outlived supervisord. The state and the rings stay, for its successor."""
        pids.stop_all(self.programs.glob("*.pid"))
        for path in self.programs.glob("*"):
            path.unlink(missing_ok=True)
        for name in SOCKETS:
            (self.path / f"{name}.sock").unlink(missing_ok=True)

    def clear(self) -> None:
        """Leave nothing of a run but its logs. Only the holder of the lock may do this."""
        self.clear_processes()
        self.stop_orphans()
        for path in (
            *self.instance.segments(),
            *self.instance.segment_records(),
            self.path / f"{segments.SOCKET}.sock",
            self.state_file,
            self.launcher_record,
            self.instance.triggers_file,
            self.instance.recorder_file,
            *self.path.glob("streamhub-*.draft"),
        ):
            path.unlink(missing_ok=True)
        for path in (*overflow_files(self.path), *overflow_files(self.programs)):
            with suppress(OSError):  # Any user can make a file of such a name.
                path.unlink()

    def _make(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self.path.stat()
        if status.st_uid != os.geteuid():
            raise PipelineError(f"{self.path} belongs to another user; choose a --run-dir of your own")
        if not any(self.path.iterdir()):
            self.path.chmod(0o700)
        elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            # They could have planted a program for supervisord to run.
            raise PipelineError(f"others can write to {self.path}; choose a new or private --run-dir")
        self.programs.mkdir(mode=0o700, exist_ok=True)
