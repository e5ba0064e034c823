"""Open a hub's files and sockets to the `Group` of its settings."""

from __future__ import annotations

import grp
import os
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.runtime.instance import Instance


def group_id(group: str) -> int | None:
    """None when no group is set."""
    if not group:
        return None
    try:
        return (grp.getgrgid(int(group)) if group.isdecimal() else grp.getgrnam(group)).gr_gid
    except (KeyError, ValueError, OverflowError):
        raise PipelineError(f"Group {group!r} is not a group on this machine; `id` lists yours") from None


def share(path: Path, group_id: int, mode: int) -> None:
    os.chown(path, -1, group_id)
    path.chmod(mode)


def share_socket(instance: Instance, name: str, group: str) -> None:
    """With no group it stays private, whoever else can enter the run directory."""
    if (found := group_id(group)) is not None:
        share(Path(instance.socket_path(name)), found, 0o660)
