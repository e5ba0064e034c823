"""The peak memory of `streamhub export`, on a recording and on one ten times as long."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.archives import record
from bench.result import Result

TEXT_SAMPLES, BINARY_SAMPLES = 2_000_000, 10_000_000
SAMPLES = {
    name: TEXT_SAMPLES if name.endswith("csv") else BINARY_SAMPLES
    for name in ("csv", "filewriter-csv", "parquet", "hdf5", "filewriter")
}
LEVEL = 1.1
# A child's own figure, since the one that `wait4` gives starts at its parent's.
MEASURED = """
import atexit, re
from pipeline.cli.main import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""


def run() -> Iterator[Result]:
    """The exports run side by side, since their time is not measured."""
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(os.cpu_count()) as threads:
        for samples in {TEXT_SAMPLES, BINARY_SAMPLES, 10 * TEXT_SAMPLES, 10 * BINARY_SAMPLES}:
            record(Path(directory, str(samples)), samples)
        peaks = {
            name: [threads.submit(_peak_mib, Path(directory), name, each) for each in (10 * samples, samples)]
            for name, samples in SAMPLES.items()
        }
        for name, samples in SAMPLES.items():
            long_mib, short_mib = (peak.result() for peak in peaks[name])
            detail = f"{long_mib:.0f} against {short_mib:.0f} MiB"
            title = f"Peak memory of a {name} export of {samples / 1e5:g} M samples / of {samples / 1e6:g} M"
            yield Result(title, long_mib / short_mib, detail, at_most=LEVEL)


def _peak_mib(directory: Path, name: str, samples: int) -> float:
    recording, output = directory / str(samples), directory / f"{name}-{samples}"
    command = [sys.executable, "-c", MEASURED, "export", str(recording), "-o", str(output), "--format", name]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert output.stat().st_size > samples
    output.unlink()
    return int(printed.split()[-1]) / 1024
