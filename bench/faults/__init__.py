"""The fault campaign: each sample sent is stored exactly, or is in a gap that an injected fault explains."""

from __future__ import annotations

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.faults.report import Report
from bench.faults.rig import DISK_BYTES, MOUNT_NAME, SHARED_MEMORY_BYTES
from bench.result import Curves, Result
from bench.stress import TIED_TO_PARENT

ROOT = Path(__file__).parents[2]


def run_campaign(output: Path, seed: int, minutes: float) -> Report:
    """With 0 minutes, one round and no windows. `output` gets the logs."""
    with tempfile.TemporaryDirectory() as disk:
        mounts = [
            f"mount -t tmpfs -o size={size_bytes} {MOUNT_NAME} {shlex.quote(path)}"
            for path, size_bytes in ((disk, DISK_BYTES), ("/dev/shm", SHARED_MEMORY_BYTES))
        ]
        script = " && ".join([*mounts, 'exec "$@"'])
        private = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *TIED_TO_PARENT]
        command = [*private, sys.executable, "-m", "bench.faults.campaign"]
        if subprocess.run([*command, disk, output.resolve(), str(seed), str(minutes)], cwd=ROOT).returncode:
            raise SystemExit("the campaign did not finish; it needs a private mount namespace")
    return Report.model_validate_json((output / "report.json").read_text())


def run(seed: int = 1, minutes: float = 0) -> Iterator[Result | Curves]:
    output = Path(tempfile.mkdtemp(prefix="streamhub-faults-"))
    print(f"Logs go to {output}", flush=True)
    yield from run_campaign(output, seed, minutes).results()
