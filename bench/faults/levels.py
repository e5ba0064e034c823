"""Whether memory, descriptors and segments stay level."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from pydantic import BaseModel

from bench.result import Curves, Result
from pipeline.runtime.instance import SHARED_MEMORY_DIR

MIB = 2**20
MEMORY = "MiB of private memory"
PLOTTED_POINTS = 10
MEMORY_SHARE, MEMORY_MIB = 0.03, 1.0
"""An allocator's floor wanders by a few of its arenas."""
DESCRIPTORS = 2
"""Stalled clients and history files come and go."""


class Level(NamedTuple):
    measure: str
    earlier: float
    later: float
    allowed: float


class Gauges(BaseModel):
    """Read between faults. A leak raises the floor, so each half of the readings is judged by its least."""

    seconds: list[float] = []
    readings: dict[str, list[float]] = {}
    pids: dict[str, set[int]] = {}

    def read(
        self, at_s: float, families: Mapping[str, Sequence[psutil.Process]], segments: Sequence[Path]
    ) -> None:
        found = {
            "segments": len(segments),
            "MiB of shared memory": shutil.disk_usage(SHARED_MEMORY_DIR).used / MIB,
        }
        for name, family in families.items():
            self.pids.setdefault(name, set()).add(family[0].pid)
            private_bytes = descriptors = 0
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    memory = process.memory_info()
                    private_bytes += memory.rss - memory.shared
                    descriptors += process.num_fds()
            found |= {f"{MEMORY}: {name}": private_bytes / MIB, f"descriptors: {name}": descriptors}
        self.seconds.append(at_s)
        for measure, value in found.items():
            self.readings.setdefault(measure, []).append(value)

    def results(self) -> Iterator[Result | Curves]:
        """Of the processes that lived throughout, since a new one starts afresh and can show no leak."""
        if len(self.seconds) < PLOTTED_POINTS:
            return
        steady = {
            measure: readings
            for measure, readings in self.readings.items()
            if len(self.pids.get(measure.partition(": ")[2], ())) <= 1
        }
        levels = [level_of(measure, readings) for measure, readings in steady.items()]
        counts = [each for each in levels if each.measure.startswith("descriptors")]
        for level in (*(each for each in levels if each not in counts), max(counts, key=_growth)):
            detail = f"from {level.earlier:.4g} to {level.later:.4g}"
            detail += f"; the most of {len(counts)} processes" * (level in counts)
            yield Result(f"Growth in {level.measure}", _growth(level), detail, at_most=level.allowed)
        for kind in (MEMORY, "descriptors"):
            lines = {
                measure.partition(": ")[2]: self._floor(readings)
                for measure, readings in steady.items()
                if measure.startswith(kind)
            }
            yield Curves(f"The floor of {kind}", "Minutes", kind, lines)

    def _floor(self, readings: Sequence[float]) -> list[tuple[float, float]]:
        parts = np.array_split(np.c_[np.divide(self.seconds, 60), readings], PLOTTED_POINTS)
        return [tuple(part.min(axis=0).round(1).tolist()) for part in parts]


def _growth(level: Level) -> float:
    return level.later - level.earlier


def level_of(measure: str, readings: Sequence[float]) -> Level:
    half = len(readings) // 2
    earlier, later = min(readings[:half]), min(readings[half:])
    if measure.startswith("MiB"):
        return Level(measure, earlier, later, MEMORY_MIB + MEMORY_SHARE * earlier)
    return Level(measure, earlier, later, 0 if measure == "segments" else DESCRIPTORS)
