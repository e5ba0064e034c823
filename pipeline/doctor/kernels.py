"""Whether a start will find the kernels compiled."""

from __future__ import annotations

import shlex
import sys

from platformdirs import user_cache_path

from pipeline.doctor.finding import Finding
from pipeline.ingest.warmup import is_warm
from pipeline.native.cache import cache_directory


def check_kernels() -> Finding:
    folder = user_cache_path("streamhub")
    if cache_directory("ingest") is None:
        summary = f"{folder} cannot be written, so every process compiles for minutes each time it starts"
        return Finding("fault", summary, "set XDG_CACHE_HOME to a folder that this user can write to")
    if is_warm():
        return Finding("ok", f"the kernels are compiled, in {folder}")
    summary = f"the kernels are not in {folder}, so this user's next start compiles for a minute or two"
    return Finding("warning", summary, f"run `{shlex.quote(sys.executable)} -m pipeline.ingest.warmup`")
