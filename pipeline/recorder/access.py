"""Who may read what the recorder writes.

Files have the modes that their owner's shell would give them. In the data directory, the folders above them
keep out everyone but the hub's Group.
"""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path

from pipeline.recorder.context import Context
from pipeline.recorder.disk import reason
from pipeline.runtime.instance import UMASK_VARIABLE
from pipeline.runtime.users import group_id, share

_GROUP_READING = stat.S_IRGRP | stat.S_IXGRP
_SHARED_FOLDER = stat.S_ISGID | 0o750
_OUR_NAMES = re.compile(
    r"history|shots|recordings|(debug-)?token|data\.lock|session\.conf|\.streamhub-.*"
    r"|(sources|source-ids|layouts|triggers|shots|shots-budget|recording)\.json"
)


def set_access(context: Context) -> None:
    group = group_id(context.settings.group)
    umask = int(os.environ.get(UMASK_VARIABLE, 0o077))
    os.umask(umask if group is None else umask & ~_GROUP_READING)
    context.warn("access", "")
    try:
        for folder in (context.history_dir, context.shots_dir, context.recordings_dir):
            if folder.exists():
                make_folder(context, folder)
        if group is not None:
            _let_through(context, group)
    except OSError as error:
        context.warn("access", f"cannot set who may read {error.filename} ({reason(error)})")


def make_folder(context: Context, folder: Path) -> None:
    """One of those at the top of the data directory."""
    folder.mkdir(mode=0o700, exist_ok=True)
    status, group = folder.stat(), group_id(context.settings.group)
    is_shared = stat.S_IMODE(status.st_mode) == _SHARED_FOLDER
    if group is None:
        if is_shared:
            folder.chmod(0o700)
    elif not is_shared or status.st_gid != group:
        for path in (*folder.rglob("*"), folder):
            if not path.is_symlink():
                share(path, group, _SHARED_FOLDER if path.is_dir() else 0o640)


def _let_through(context: Context, group: int) -> None:
    """The token and the hub's other files there are private by their own modes."""
    data_dir, status = context.data_dir, context.data_dir.stat()
    if status.st_mode & (stat.S_IXGRP if status.st_gid == group else stat.S_IXOTH):
        return
    if all(_OUR_NAMES.fullmatch(path.name) for path in data_dir.iterdir()):
        share(data_dir, group, 0o710)
    else:
        context.warn(
            "access",
            f"Group cannot read the history or shots, since that would expose the other files in {data_dir};"
            " choose a new --data-dir",
        )
