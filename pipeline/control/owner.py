"""Holding a hub's two directories and its segments for a whole run, whatever is done to their files."""

from __future__ import annotations

import os
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from pipeline.control import access, network
from pipeline.control.configuration import Configuration
from pipeline.control.data_directory import DataDirectory
from pipeline.control.run import begin_run
from pipeline.control.run_directory import RunDirectory
from pipeline.errors import PipelineError
from pipeline.runtime import sharing
from pipeline.runtime.files import NoRoomOnDiskError, read_limited
from pipeline.runtime.locks import is_still_at, mark_as_used
from pipeline.runtime.segments import SegmentKeeper
from pipeline.text import printable

LOOK_PERIOD_S = 0.9
"""A directory is made again at the second look that misses it, so as not to get in the way of an `rm -r`, or
of a `mv` and then a link to the new place. Under a second, since supervisord's loop turns once a second."""


class RunOwner:
    """Begins a run, and leaves nothing of it but logs when it is closed.

    It lives in the one process that the run cannot outlive: `streamhub up`, or else supervisord. Until it
    is closed no other hub can take the path of either directory, even once that has been deleted or moved.
    """

    def __init__(self, directory: RunDirectory, configuration: Configuration, has_gateway: bool) -> None:
        settings = configuration.settings
        self._directory, self._data = directory, DataDirectory(Path(settings.data_dir))
        self._data_lock_fd: int | None = None
        self._data_fd: int | None = None
        """Follows the data directory if it is moved."""
        self._looked_s = 0.0
        self._missed: set[Path] = set()
        self._complaint = ""
        with ExitStack() as stack:
            self.lock_fd = directory.claim()
            stack.callback(lambda: os.close(self.lock_fd))
            stack.callback(self._release_data)
            stack.callback(os.close, mark_as_used(directory.lock_file))
            stack.callback(directory.clear)
            directory.clear()
            self._group_id = sharing.group_id(settings.group)
            directory.set_access(self._group_id)
            access.check_tls(settings)
            if has_gateway:
                network.check_can_listen(settings.bind, settings.port)
            with suppress(NoRoomOnDiskError):
                self._claim_data()
            stack.callback(os.close, mark_as_used(self._data.lock_file))
            self.first_state = begin_run(directory, self._data, configuration)
            try:
                self._write_data()
            except NoRoomOnDiskError as error:
                self._complain(error)
            self.keeper = stack.enter_context(closing(SegmentKeeper(directory.instance, settings.group)))
            self._cleanup = stack.pop_all()

    def restore(self) -> bool:
        """Put back what has gone, and write what there was no room for. To be called at least each second.

        Returns True if the run directory is new, so that the hub's programs must be restarted in it.
        """
        if time.monotonic() - self._looked_s < LOOK_PERIOD_S:
            return False
        self._looked_s, is_new = time.monotonic(), False
        locks = {self._directory.lock_file: self.lock_fd, self._data.lock_file: self._data_lock_fd}
        missed = {path for path, fd in locks.items() if fd is None or not is_still_at(fd, path)}
        lost, self._missed = missed & self._missed, missed
        try:
            if self._directory.lock_file in lost:
                self._restore_run_directory()
                is_new = True
            if self._data.lock_file in lost:
                self._restore_data()
            if self._data.lock_file in lost or self._data.lock_file not in missed:
                self._write_data()
            self._complaint = ""
        except (PipelineError, OSError) as error:
            self._complain(error)
        return is_new

    def close(self) -> None:
        self._cleanup.close()

    def _restore_run_directory(self) -> None:
        lock_fd = self._directory.claim(is_again=True)
        try:
            self._directory.set_access(self._group_id)
            self.keeper.enter_run_directory()
        except BaseException:
            os.close(lock_fd)
            raise
        os.close(self.lock_fd)
        self.lock_fd = lock_fd
        _warn(f"{self._directory.path} was deleted or moved; the hub restarts in a new one, with its rings")

    def _restore_data(self) -> None:
        data, had_one, sources = self._data, self._data_fd is not None, None
        if had_one:
            with suppress(PipelineError):
                sources = read_limited(Path(f"/proc/self/fd/{self._data_fd}", data.sources_file.name))
        self._claim_data()
        data.start_files.pop(data.sources_file, None)
        if sources:
            data.start_files[data.sources_file] = sources.decode(errors="replace")
        data.unwritten = {file for file in data.start_files if not file.exists()}
        if had_one:
            _warn(f"{data.path} was deleted or moved; from now on the hub keeps its data in a new one")

    def _claim_data(self) -> None:
        lock_fd = self._data.claim()
        self._release_data()
        self._data_lock_fd = lock_fd
        self._data_fd = os.open(self._data.path, os.O_PATH)

    def _write_data(self) -> None:
        if self._data_lock_fd is None:
            raise NoRoomOnDiskError(f"there is no room to make {self._data.path}")
        self._data.write_start_files()

    def _release_data(self) -> None:
        for fd in (self._data_lock_fd, self._data_fd):
            if fd is not None:
                os.close(fd)
        self._data_lock_fd = self._data_fd = None

    def _complain(self, error: Exception) -> None:
        if str(error) != self._complaint:
            _warn(f"the hub runs, and keeps trying: {error}")
        self._complaint = str(error)


def _warn(line: str) -> None:
    with suppress(OSError):  # A closed terminal is no reason to stop acquiring.
        print(f"Warning: {printable(line)}", file=sys.stderr, flush=True)
