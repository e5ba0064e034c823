"""Lists of processor cores, written as `taskset -c` takes them, and which cores this machine offers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby

from pipeline.text import Advice

MAX_CORES = 8192
"""The most that Linux can be built for."""


def parse_cores(text: str) -> list[int]:
    """The cores in the order given, since an ingest treats the first apart. Raises ValueError."""
    cores: dict[int, None] = {}
    for part in text.replace(",", " ").split():
        match = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < MAX_CORES:
            raise ValueError(f"{text[:80]!r} is not a list of cores such as 2, 2-3 or 6,2")
        for core in range(int(match[1]), int(match[2] or match[1]) + 1):
            if core in cores:
                raise ValueError(f"{text[:80]!r} has core {core} twice; name each once")
            cores[core] = None
    return list(cores)


def format_cores(cores: Iterable[int]) -> str:
    runs = ([core for _, core in run] for _, run in groupby(enumerate(cores), lambda at: at[1] - at[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def available_cores() -> set[int]:
    """The cores that are online and in our cpuset.

    That is more than our affinity, which leaves out the very cores that `isolcpus` or `CPUAffinity`
    has kept free for an ingest. Linux tells by what it grants, so a thread asks for them all.
    """

    def ask() -> set[int]:
        with suppress(PermissionError):  # A sandbox may forbid the call.
            os.sched_setaffinity(0, range(MAX_CORES))
        return os.sched_getaffinity(0)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(ask).result()


def unavailable_note(cores: str) -> str:
    """Why an ingest cannot be pinned to these, if it cannot."""
    return str(pinning_advice(cores) or "")


def pinning_advice(cores: str) -> Advice | None:
    if not cores:
        return None
    available = available_cores()
    missing = [core for core in parse_cores(cores) if core not in available]
    if not missing:
        return None
    return Advice(
        f"cannot pin to core {format_cores(missing)}, which is absent, offline or outside the hub's cpuset",
        f"choose Cores (--cores) from {format_cores(sorted(available))}",
    )
