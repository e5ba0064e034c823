"""The newest run of each benchmark, as kept in docs/performance.json."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path
from typing import Literal

import psutil
from pydantic import BaseModel, ConfigDict

from bench.result import Curves, Result


class Run(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    machine: str
    results: list[Result] = []
    curves: list[Curves] = []
    failure: str = ""

    @property
    def holds(self) -> bool:
        return not self.failure and all(result.holds for result in self.results)


class Figures(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    version: Literal[1]
    runs: dict[str, Run]


def load_runs(path: Path) -> dict[str, Run]:
    return Figures.model_validate_json(path.read_bytes()).runs if path.exists() else {}


def save_runs(path: Path, runs: dict[str, Run]) -> None:
    path.write_text(Figures(version=1, runs=runs).model_dump_json(indent=1, exclude_defaults=True) + "\n")


def describe_machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release().partition('-')[0]}, "
        f"Python {platform.python_version()}, "
        f"`rmem_max` {int(Path('/proc/sys/net/core/rmem_max').read_text()):,}"
    )
