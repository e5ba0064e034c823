"""Whether the data directory can be written, will last, and has room for the history and the shots."""

from __future__ import annotations

import os
from pathlib import Path

import psutil

from pipeline.cli.doctor.finding import Finding
from pipeline.protocol.settings import HubSettings
from pipeline.recorder.disk import margins, used_bytes
from pipeline.text import mebibytes

_UNFIT = dict.fromkeys(("tmpfs", "ramfs"), "is emptied by a reboot") | dict.fromkeys(
    ("nfs", "nfs4", "cifs", "smb3", "fuse.sshfs"), "stalls the recorder when the network does"
)


def check_disk(settings: HubSettings, *, is_ours: bool) -> list[Finding]:
    """`is_ours` is whether the hub is this user's, and so whether our own rights say anything."""
    data_dir = Path(os.path.realpath(settings.data_dir))
    nearest = next(path for path in (data_dir, *data_dir.parents) if os.path.exists(path))  # noqa: PTH110
    if is_ours and not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        summary = f"the data directory is {data_dir}, but {nearest} is no folder that this user can write to"
        return [Finding("fault", summary, "choose another --data-dir, or give that one to the hub's user")]
    kept_bytes = used_bytes(data_dir / "history")
    if settings.shots_bytes:
        kept_bytes += used_bytes(data_dir / "shots")
    findings = [judge_room(settings, *margins(nearest), kept_bytes)]
    if (kind := _file_system(nearest)) in _UNFIT:
        summary = f"{data_dir} is on {kind}, which {_UNFIT[kind]}"
        findings.append(Finding("warning", summary, "choose a --data-dir on a local disk"))
    return findings


def judge_room(settings: HubSettings, free_bytes: int, margin_bytes: int, kept_bytes: int) -> Finding:
    free = f"{settings.data_dir} has {mebibytes(free_bytes)} free"
    if free_bytes <= margin_bytes:
        return Finding(
            "fault", f"{free}, too little to record", "free some of the disk, or choose another --data-dir"
        )
    growth_bytes = max(settings.history_bytes + settings.shots_bytes - kept_bytes, 0)
    summary = free
    if growth_bytes:
        summary += f", and the history and the shots may take {mebibytes(growth_bytes)} more"
    if (short_bytes := growth_bytes + margin_bytes - free_bytes) <= 0:
        return Finding("ok", summary)
    remedy = f"free {mebibytes(short_bytes)}, or lower HistoryMB (--history) or ShotsMB (--shots-budget)"
    return Finding("warning", summary, remedy)


def _file_system(path: Path) -> str:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")
