"""A hub from its start to its end: claiming its directories, running supervisord, and leaving nothing behind.

`HubResources` holds what the hub needs for as long as it runs. `Launcher` adds supervisord as a child, for
`streamhub up` and the like; under a plain `supervisord -c`, the plugin holds the resources instead.
"""

from __future__ import annotations

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

from pipeline.archive.layout import check_is_history
from pipeline.control import network
from pipeline.control.admission import without_repeats
from pipeline.control.budget import read_memory_limit
from pipeline.control.configuration import Configuration, pin_warnings
from pipeline.control.data_directory import DataDirectory, read_layouts
from pipeline.control.hosts import MAX_LOOKUPS, check_host, find_aliases, is_numeric
from pipeline.control.programs import Supervisor
from pipeline.control.registry import Registry, boot_time_s, save_registry
from pipeline.control.run_directory import LOCK_VARIABLE, NO_GATEWAY_VARIABLE, RunDirectory
from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.protocol.messages import HubState
from pipeline.protocol.wall_time import host_offset_ns
from pipeline.runtime import pids
from pipeline.runtime.files import NoRoomOnDiskError, read_limited
from pipeline.runtime.instance import RUN_DIR_VARIABLE, SHARED_MEMORY_DIR, Instance
from pipeline.runtime.locks import is_still_at, mark_as_used, other_users
from pipeline.runtime.segments import SegmentServer
from pipeline.runtime.users import group_id
from pipeline.text import warn

CHECK_PERIOD_S = 0.9
"""A directory is made again at the second check that misses it, so as not to get in the way of an `rm -r`,
or of a `mv` and then a link to the new place. Under a second, since supervisord's loop turns each second."""
CONFIGURATION = Path(__file__).with_name("supervisord.conf")
STOP_TIMEOUT_S = 10.0
"""supervisord kills a program that has not stopped in 3 s, or the recorder in 8 s."""
_PR_SET_PDEATHSIG = 1


class HubResources:
    """Holds a hub's run directory, data directory and segments, and leaves only logs when it is closed.

    It lives in the one process that the hub cannot outlive: `streamhub up`, or else supervisord. Until it
    is closed no other hub can take the path of either directory, even once that has been deleted or moved.
    """

    def __init__(self, directory: RunDirectory, configuration: Configuration, has_gateway: bool) -> None:
        settings = configuration.settings
        self._directory, self._data = directory, DataDirectory(Path(settings.data_dir))
        self._data_lock_fd: int | None = None
        self._data_fd: int | None = None
        """Follows the data directory if it is moved."""
        self._checked_s = 0.0
        self._missed: set[Path] = set()
        self._last_warning = ""
        with ExitStack() as stack:
            self.lock_fd = directory.claim()
            stack.callback(lambda: os.close(self.lock_fd))
            stack.callback(self._release_data)
            stack.callback(os.close, mark_as_used(directory.lock_file))
            stack.callback(directory.clear)
            directory.clear()
            self._group_id = group_id(settings.group)
            directory.set_access(self._group_id)
            network.check_tls(settings)
            if has_gateway:
                network.check_can_listen(settings.bind, settings.port)
            with suppress(NoRoomOnDiskError):
                self._claim_data()
            stack.callback(os.close, mark_as_used(self._data.lock_file))
            self.first_state = _write_first_state(directory, self._data, configuration)
            try:
                self._write_data()
            except NoRoomOnDiskError as error:
                self._warn_once(error)
            self.segment_server = SegmentServer(directory.instance, settings.group)
            stack.callback(self.segment_server.close)
            self._cleanup = stack.pop_all()

    def restore(self) -> bool:
        """Put back what has gone, and write what there was no room for. To be called at least each second.

        Returns True if the run directory is new, so that the hub's programs must be restarted in it.
        """
        if time.monotonic() - self._checked_s < CHECK_PERIOD_S:
            return False
        self._checked_s = time.monotonic()
        is_new = False
        locks = {self._directory.lock_file: self.lock_fd, self._data.lock_file: self._data_lock_fd}
        missed = {path for path, fd in locks.items() if fd is None or not is_still_at(fd, path)}
        lost = missed & self._missed
        self._missed = missed
        try:
            if self._directory.lock_file in lost:
                self._restore_run_directory()
                is_new = True
            if self._data.lock_file in lost:
                self._restore_data()
            if self._data.lock_file in lost or self._data.lock_file not in missed:
                self._write_data()
            self._last_warning = ""
        except (PipelineError, OSError) as error:
            self._warn_once(error)
        return is_new

    def close(self) -> None:
        self._cleanup.close()

    def _restore_run_directory(self) -> None:
        lock_fd = self._directory.claim(is_again=True)
        try:
            self._directory.set_access(self._group_id)
            self.segment_server.enter_run_directory()
        except BaseException:
            os.close(lock_fd)
            raise
        os.close(self.lock_fd)
        self.lock_fd = lock_fd
        warn(f"{self._directory.path} was deleted or moved; the hub restarts in a new one, with its rings")

    def _restore_data(self) -> None:
        """Claim the path anew. Saved sources are brought along from a directory that was only moved."""
        data, sources = self._data, None
        had_one = self._data_fd is not None
        if had_one:
            with suppress(PipelineError):
                sources = read_limited(Path(f"/proc/self/fd/{self._data_fd}", data.sources_file.name))
        self._claim_data()
        data.start_files.pop(data.sources_file, None)
        if sources:
            data.start_files[data.sources_file] = sources.decode(errors="replace")
        data.unwritten = {file for file in data.start_files if not file.exists()}
        if had_one:
            warn(f"{data.path} was deleted or moved; from now on the hub keeps its data in a new one")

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

    def _warn_once(self, error: Exception) -> None:
        if str(error) != self._last_warning:
            warn(f"the hub runs, and keeps trying: {error}")
        self._last_warning = str(error)


def _write_first_state(
    directory: RunDirectory, data: DataDirectory, configuration: Configuration
) -> HubState:
    """Check the settings against claimed directories, and write the first state."""
    settings = configuration.settings
    if settings.history_bytes:
        check_is_history(data.path / "history")
    if not settings.token:
        settings = settings.model_copy(update={"token": data.token(), "token_file": str(data.token_file)})
    if settings.debug_control:
        data.token(Path(settings.debug_token_file))
    host_addresses, host_warnings = _check_hosts(configuration)
    aliases = find_aliases(configuration.sources, host_addresses)
    sources, repeats = without_repeats(configuration.sources, aliases)
    if repeats:
        configured = {source.label for source in settings.sources}
        own = tuple(source for source in sources if source.label in configured)
        settings = settings.model_copy(update={"sources": own})
        configuration = replace(configuration, saved_sources=sources[len(own) :])
    warnings = [*configuration.warnings, *host_warnings, *repeats, *pin_warnings(configuration)]
    _check_listeners(configuration)
    registry = Registry.begin(
        replace(configuration, settings=settings, warnings=warnings),
        data.load_ids(),
        free_bytes=shutil.disk_usage(SHARED_MEMORY_DIR).free,
        memory_limit=read_memory_limit(reserved_bytes=configuration.reserved_bytes),
        wall_offset_ns=host_offset_ns(),
    )
    registry.aliases = aliases
    data.adopt_shots_budget(settings.shots_bytes, may_delete=configuration.may_delete_shots)
    with suppress(NoRoomOnDiskError):  # Control tries again.
        if data.path.exists():
            data.save_ids(registry.ids)
    try:
        registry.layouts = read_layouts(data.layouts_file)
    except PipelineError as error:
        registry.saves_layouts = False
        registry.layouts_warning = (
            f"{error}, so layouts will not outlive the hub; mend or delete it, and restart"
        )
    state = registry.state(boot_time_s(), registry.wall_offset_ns)
    try:
        save_registry(directory, registry)
    except OSError as error:
        raise PipelineError(
            f"cannot write to {directory.path} ({error.strerror}); choose another --run-dir"
        ) from None
    return state


def _check_hosts(configuration: Configuration) -> tuple[dict[str, str], list[str]]:
    """Each name's address, and warnings. An unknown host is refused only if it was just typed.

    At boot nobody is there to edit the file, and one retired machine must not stop the hub from starting.
    """
    hosts = sorted({source.host for source in configuration.sources if not is_numeric(source.host)})
    with ThreadPoolExecutor(MAX_LOOKUPS) as threads:
        lookups = {host: threads.submit(check_host, host) for host in hosts}
    addresses, warnings = {}, []
    for host, lookup in lookups.items():
        try:
            addresses[host] = lookup.result()
        except PipelineError as error:
            if host in configuration.flag_hosts:
                raise
            warnings.append(f"at start, {error}")
    return addresses, warnings


def _check_listeners(configuration: Configuration) -> None:
    """As with hosts, only a source that was just typed is refused. Its ingest reports on any other."""
    for source in configuration.settings.sources:
        if source.host in configuration.flag_hosts:
            source.kind.check_can_receive()


class Launcher:
    """A hub whose supervisord is a child of this process. Call `start`, and then `poll` at least each second.

    The hub ends with this process, however that ends. Leaving the `with` block leaves nothing but logs.
    """

    def __init__(self, instance: Instance, configuration: Configuration, *, has_gateway: bool = True) -> None:
        self.instance = instance
        self.has_gateway = has_gateway
        self.directory = RunDirectory(instance)
        self._supervisord: subprocess.Popen[bytes] | None = None
        with ExitStack() as stack:
            self._resources = HubResources(self.directory, configuration, has_gateway)
            stack.callback(self._resources.close)
            self.first_state = self._resources.first_state
            stack.enter_context(self._resources.segment_server.serving())
            stack.callback(self._stop_supervisord)
            pids.record(self.directory.launcher_record, os.getpid())
            self._cleanup = stack.pop_all()

    def start(self) -> None:
        """Start supervisord, without waiting for the hub to be ready."""
        variables = {
            RUN_DIR_VARIABLE: str(self.directory.path),
            LOCK_VARIABLE: str(self._resources.lock_fd),
            NO_GATEWAY_VARIABLE: "" if self.has_gateway else "1",
        }
        try:
            tempfile.gettempdir()
        except FileNotFoundError:  # All are full. supervisord writes nothing there, but insists on one.
            variables["TMPDIR"] = str(SHARED_MEMORY_DIR)
        with self._open_log("supervisord-errors") as errors:
            self._supervisord = _start_child(
                *("-m", "supervisor.supervisord", "--nodaemon", "--silent", "-c", str(CONFIGURATION)),
                env=os.environ | variables,
                pass_fds=[self._resources.lock_fd],
                cwd=self.directory.path,
                stdout=errors,
                stderr=errors,
            )

    def start_module(self, log_name: str, module: str, *arguments: str) -> subprocess.Popen[bytes]:
        """Run `python -m module` beside the hub. It is stopped before the hub is."""
        with self._open_log(log_name) as log:
            child = _start_child("-m", module, *arguments, stdout=log, stderr=log)
        self._cleanup.callback(_stop_child, child)
        return child

    def _open_log(self, name: str) -> BinaryIO:
        """An empty log, private even where the directory is not."""
        path = self.instance.log_path(name)
        path.touch(mode=0o600)
        return path.open("wb")

    def poll(self) -> Literal["running", "revived", "stopped"]:
        """Look at supervisord. If it was killed, start another on the same state and rings."""
        if self._resources.restore():
            pids.record(self.directory.launcher_record, os.getpid())
            if self._supervisord:
                self._supervisord.send_signal(signal.SIGHUP)
        status = self._supervisord.poll() if self._supervisord else None
        if status is None:
            return "running"
        if status == 0:
            return "stopped"
        if status > 0:
            log = self.instance.log_path("supervisord-errors")
            raise PipelineError(f"supervisord failed ({last_log_line(log)}); see {log}")
        self.directory.spare_ingests()
        self.directory.clear_processes()
        self.start()
        return "revived"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _stop_supervisord(self) -> None:
        if self._supervisord:
            _stop_child(self._supervisord)


def last_log_line(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip().rpartition("\n")[2]
    except OSError:
        return ""


def _start_child(*arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Run this Python as a child that ends when we do, however we end, and that Ctrl-C does not reach."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0),
        **options,
    )


def _stop_child(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    child.send_signal(signal.SIGCONT)  # It may have been frozen.
    try:
        child.wait(STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def stop_hub(instance: Instance) -> bool:
    """Returns once nothing is left: True if the hub was running, False if it had crashed."""
    directory = RunDirectory(instance)
    # They are found even if the directory has been deleted or moved.
    holders = other_users(directory.lock_file)
    was_running = directory.is_claimed() or bool(holders)
    if not was_running and not directory.state_file.exists() and not instance.segments():
        raise HubUnavailableError(f"no hub is running in {directory.path}; name its --run-dir")
    if directory.path.exists():
        is_ours = directory.is_ours()
    else:
        is_ours = bool(holders) or all(path.lstat().st_uid == os.geteuid() for path in instance.segments())
    if not is_ours:
        raise PipelineError(f"the hub in {directory.path} is another user's; only they can stop it")
    asked = was_running and pids.send_signal(directory.launcher_record, signal.SIGTERM)
    if holders and not asked:
        for pid in holders:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        asked = True
    deadline_s = time.monotonic() + 2 * STOP_TIMEOUT_S
    while directory.is_claimed() or (holders and other_users(directory.lock_file)):
        if time.monotonic() > deadline_s:
            raise PipelineError(f"the hub has not stopped; see {instance.log_path('supervisord')}")
        if not asked:
            with suppress(HubUnavailableError):
                Supervisor(instance).shut_down()
                asked = True
        time.sleep(0.02)
    if directory.state_file.exists() or instance.segments():
        lock_fd = directory.claim()
        try:
            directory.clear()
        finally:
            os.close(lock_fd)
    return was_running
