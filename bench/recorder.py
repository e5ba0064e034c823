"""Copying rings to a recording, against writing as many bytes to one plain file."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from bench.archives import begin_recording, noise
from bench.result import Result
from bench.rings import filled_rings
from pipeline.store.reader import StoreReader

SAMPLES = 200_000_000
WRITE_BYTES = 4 * 2**20
ROUNDS = 5


def run() -> Iterator[Result]:
    values = noise(SAMPLES)
    with filled_rings(values) as store, tempfile.TemporaryDirectory() as directory:
        path, ours, theirs = Path(directory, "written"), [], []
        _record(path, store)
        size_bytes = sum(file.stat().st_size for file in _files(path))
        data = memoryview(np.resize(values.view(np.uint8), size_bytes))
        for _ in range(ROUNDS):
            shutil.rmtree(path)
            theirs.append(_write_plainly(path, data))
            shutil.rmtree(path)
            ours.append(_record(path, store))
    for stage, title in enumerate(("to the page cache", "to the disk")):
        our_s, their_s = ([each[stage] for each in rounds] for rounds in (ours, theirs))
        ratios = [plain_s / recorded_s for plain_s, recorded_s in zip(their_s, our_s, strict=True)]
        detail = (
            f"{size_bytes / median(our_s) / 1e6:.0f} against {size_bytes / median(their_s) / 1e6:.0f} MB/s"
        )
        yield Result.of_rounds(f"Speed of recording {title} / plain writes", ratios, detail, at_least=0.5)


def _record(path: Path, store: StoreReader) -> tuple[float, float]:
    copier, start_s = begin_recording(path, store), perf_counter()
    while copier.advance(0.0):
        pass
    copier.close()
    assert copier.counts.written == SAMPLES
    return _finish(path, start_s)


def _write_plainly(path: Path, data: memoryview) -> tuple[float, float]:
    path.mkdir()
    start_s = perf_counter()
    with (path / "plain").open("wb", buffering=0) as file:
        for at in range(0, len(data), WRITE_BYTES):
            file.write(data[at : at + WRITE_BYTES])
    return _finish(path, start_s)


def _finish(path: Path, start_s: float) -> tuple[float, float]:
    """The seconds until the system had it all, and until the disk had."""
    written_s = perf_counter()
    for name in _files(path):
        with name.open("rb") as file:
            os.fsync(file.fileno())
    return written_s - start_s, perf_counter() - start_s


def _files(path: Path) -> list[Path]:
    return [each for each in path.rglob("*") if each.is_file()]
