"""Whether a start will find the kernels compiled."""

from __future__ import annotations

import shlex
import sys

from platformdirs import user_cache_path

from pipeline.cli.doctor.finding import Finding
from pipeline.native.cache import cache_directory
from pipeline.store.compiled import uncompiled_roles


def check_kernels() -> Finding:
    folder = user_cache_path("streamhub")
    if cache_directory("ingest") is None:
        summary = f"{folder} cannot be written, so every process compiles for minutes each time it starts"
        return Finding("fault", summary, "set XDG_CACHE_HOME to a folder that this user can write to")
    roles = uncompiled_roles()
    if not roles:
        return Finding("ok", f"the kernels are compiled for this processor, in {folder}")
    summary = (
        f"{folder} lacks kernels for this processor, so this user's next start compiles for a minute or two"
    )
    commands = [f"{shlex.quote(sys.executable)} -m pipeline.{role}.warmup" for role in roles]
    return Finding("warning", summary, f"run `{' && '.join(commands)}`")
