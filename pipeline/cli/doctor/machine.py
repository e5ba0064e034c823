"""The checks of the host: shared memory, a limit on memory, the disk, the compiled kernels and OpenGL."""

from __future__ import annotations

import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from pipeline.cli.doctor.finding import Finding
from pipeline.cli.doctor.hub import CheckedHub
from pipeline.cli.view import has_display, has_viewer
from pipeline.control import budget
from pipeline.control.budget import MemoryLimit, read_memory_limit
from pipeline.control.registry import load_registry
from pipeline.control.run_directory import RunDirectory
from pipeline.errors import PipelineError
from pipeline.native.cache import cache_directory
from pipeline.protocol.settings import MIB, HubSettings
from pipeline.recorder.disk import margins, used_bytes
from pipeline.runtime.instance import SHARED_MEMORY_DIR
from pipeline.store.compiled import uncompiled_roles
from pipeline.text import FIRST_COMPILATION, mebibytes

_UNFIT_FILE_SYSTEMS = dict.fromkeys(("tmpfs", "ramfs"), "is emptied by a reboot") | dict.fromkeys(
    ("nfs", "nfs4", "cifs", "smb3", "fuse.sshfs"), "stalls the recorder when the network does"
)
OPENGL_TRIAL = (sys.executable, "-P", "-m", "pipeline.cli.doctor.opengl_trial")
OPENGL_TIMEOUT_S = 60.0
_PACKAGES_REMEDY = "install the system packages that docs/reference/viewer.md lists"
_DRIVER_REMEDY = "update the graphics driver, or set LIBGL_ALWAYS_SOFTWARE=1 to draw without it"


def check_memory(hub: CheckedHub) -> Finding:
    """Whether shared memory can hold the budget."""
    if not os.access(SHARED_MEMORY_DIR, os.W_OK | os.X_OK):
        return Finding(
            "fault", f"{SHARED_MEMORY_DIR} cannot be written", "mount a tmpfs there, with mode 1777"
        )
    status, asked_bytes = hub.status, hub.settings.memory_bytes
    usage = shutil.disk_usage(SHARED_MEMORY_DIR)
    room_bytes = usage.free + (status.memory.used_bytes if status else 0)
    total_bytes = psutil.virtual_memory().total
    if asked_bytes > total_bytes:
        # A tmpfs may be mounted larger than the machine's memory, and then nothing lowers the budget.
        return Finding(
            "fault" if budget.affordable_bytes(asked_bytes, room_bytes) > total_bytes else "warning",
            f"a budget of {mebibytes(asked_bytes)} is more than this machine's {mebibytes(total_bytes)}",
            "lower MemoryMB (--memory)",
        )
    return judge_memory_room(asked_bytes, room_bytes, usage.total, _source_count(hub))


def judge_memory_room(asked_bytes: int, room_bytes: int, size_bytes: int, sources: int) -> Finding:
    """`room_bytes` is what is free in a file system of `size_bytes`, and what the hub has there already."""
    room = f"{SHARED_MEMORY_DIR} has {mebibytes(room_bytes)} for a budget of {mebibytes(asked_bytes)}"
    budget_bytes = budget.affordable_bytes(asked_bytes, room_bytes)
    if budget_bytes == asked_bytes:
        return Finding("ok", room)
    needed_mib = math.ceil((asked_bytes * 100 / budget.USABLE_PERCENT + size_bytes - room_bytes) / MIB)
    remedy = (
        f"as root, run `mount -o remount,size={needed_mib}M {SHARED_MEMORY_DIR}` and put that size in"
        f" /etc/fstab (in Docker, --shm-size={needed_mib}m)"
    )
    if budget.source_capacity(budget_bytes) < max(sources, 1):
        return Finding("fault", f"{room}, too little for the sources' rings", remedy)
    summary = f"{room}, so the hub can take only {mebibytes(budget_bytes)} and rings may be shorter"
    return Finding("warning", summary, f"{remedy}, or lower MemoryMB (--memory)")


def check_memory_limit(hub: CheckedHub) -> Finding:
    """Whether the limit of a container or a unit can hold the processes and the budget."""
    if hub.status is None:
        return judge_limit(hub.settings, read_memory_limit(), _source_count(hub))
    # The hub may run in a unit, under another limit than this shell's.
    try:
        limit = load_registry(RunDirectory(hub.instance)).memory_limit
    except PipelineError:
        return Finding("ok", "only the hub's user can read it; one that is too low is a warning of the hub's")
    return judge_limit(hub.settings, limit, _source_count(hub))


def judge_limit(settings: HubSettings, limit: MemoryLimit | None, sources: int) -> Finding:
    if limit is None:
        return Finding("ok", "no container or unit limits memory")
    fault = budget.limit_fault(settings, limit, sources)
    if fault:
        return Finding("fault", *fault)
    warning = budget.limit_warning(settings, limit, sources)
    if warning:
        return Finding("warning", *warning)
    sizes = mebibytes(limit.limit_bytes), mebibytes(settings.memory_bytes)
    return Finding("ok", "a limit of {} holds the processes and a budget of {}".format(*sizes))


def _source_count(hub: CheckedHub) -> int:
    return len(hub.other_sources) + (len(hub.status.sources) if hub.status else 0)


def check_disk(settings: HubSettings, *, is_ours: bool) -> list[Finding]:
    """Whether the data directory can be written, will last, and has room for the history and the shots.

    `is_ours` is whether the hub is this user's, and so whether our own rights say anything.
    """
    data_dir = Path(os.path.realpath(settings.data_dir))
    nearest = next(path for path in (data_dir, *data_dir.parents) if os.path.exists(path))  # noqa: PTH110
    if is_ours and not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        summary = f"the data directory is {data_dir}, but {nearest} is no folder that this user can write to"
        return [Finding("fault", summary, "choose another --data-dir, or give that one to the hub's user")]
    kept_bytes = used_bytes(data_dir / "history")
    if settings.shots_bytes:
        kept_bytes += used_bytes(data_dir / "shots")
    findings = [judge_disk_room(settings, *margins(nearest), kept_bytes)]
    kind = _file_system(nearest)
    if kind in _UNFIT_FILE_SYSTEMS:
        summary = f"{data_dir} is on {kind}, which {_UNFIT_FILE_SYSTEMS[kind]}"
        findings.append(Finding("warning", summary, "choose a --data-dir on a local disk"))
    return findings


def judge_disk_room(settings: HubSettings, free_bytes: int, margin_bytes: int, kept_bytes: int) -> Finding:
    free = f"{settings.data_dir} has {mebibytes(free_bytes)} free"
    if free_bytes <= margin_bytes:
        return Finding(
            "fault", f"{free}, too little to record", "free some of the disk, or choose another --data-dir"
        )
    growth_bytes = max(settings.history_bytes + settings.shots_bytes - kept_bytes, 0)
    summary = free
    if growth_bytes:
        summary += f", and the history and the shots may take {mebibytes(growth_bytes)} more"
    short_bytes = growth_bytes + margin_bytes - free_bytes
    if short_bytes <= 0:
        return Finding("ok", summary)
    remedy = f"free {mebibytes(short_bytes)}, or lower HistoryMB (--history) or ShotsMB (--shots-budget)"
    return Finding("warning", summary, remedy)


def _file_system(path: Path) -> str:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")


def check_kernels() -> Finding:
    """Whether a start will find the kernels compiled."""
    folder = user_cache_path("streamhub")
    if cache_directory("ingest") is None:
        summary = f"{folder} cannot be written, so each start of a process compiles for {FIRST_COMPILATION}"
        return Finding("fault", summary, "set XDG_CACHE_HOME to a folder that this user can write to")
    roles = uncompiled_roles()
    if not roles:
        return Finding("ok", f"the kernels are compiled for this processor, in {folder}")
    summary = (
        f"{folder} lacks kernels for this processor, so this user's next start compiles for"
        f" {FIRST_COMPILATION}"
    )
    commands = [f"{shlex.quote(sys.executable)} -m pipeline.{role}.warmup" for role in roles]
    return Finding("warning", summary, f"run `{' && '.join(commands)}`")


def check_opengl(trial: Sequence[str] = OPENGL_TRIAL, timeout_s: float = OPENGL_TIMEOUT_S) -> Finding:
    """Whether the viewer can draw here. A child process tries, since a bad driver would end this one."""
    if not has_viewer():
        return Finding("ok", "the `viewer` extra is not installed, and a server needs none")
    if not has_display():
        remedy = "run the viewer on a desktop or through `ssh -X`, or use the browser page"
        return Finding(
            "warning", "there is no display, so no window can open, though the hub needs none", remedy
        )
    try:
        child = subprocess.run(
            trial, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout_s
        )
    except subprocess.TimeoutExpired:
        return Finding(
            "fault", f"OpenGL did not start in {timeout_s:g} s", f"check the display, or {_DRIVER_REMEDY}"
        )
    if child.returncode < 0:
        return Finding(
            "fault", f"starting OpenGL crashed ({signal.strsignal(-child.returncode)})", _DRIVER_REMEDY
        )
    if child.returncode:
        reason = _last_line(child.stderr).removeprefix("Error: ") or f"exit status {child.returncode}"
        return Finding("fault", reason, _PACKAGES_REMEDY)
    return Finding("ok", _last_line(child.stdout))


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
