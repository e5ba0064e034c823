"""What a shared server does to a hub: it takes the CPU away, shares it out, or steps its clock."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

FROZEN_S, FREEZE_PERIOD_S = 0.1, 1.0
BUSY_PROCESSES = 4
TIED_TO_PARENT = ("setpriv", "--pdeathsig=TERM")
_STEPPED_CLOCK = """
import pathlib, time
real_ns, step_file = time.time_ns, pathlib.Path(__file__).with_name("step_ns")
time.time_ns = lambda: real_ns() + int(step_file.read_text())
"""


class HostClock:
    """The host's clock, as Python processes with its `environment` see it. The machine's own is untouched."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir()
        (directory / "sitecustomize.py").write_text(_STEPPED_CLOCK)
        self._directory = directory
        self.environment = {"PYTHONPATH": str(directory)}
        self.step(0)

    def step(self, ahead_ns: int) -> None:
        """To so far ahead of the machine's."""
        (self._directory / "next").write_text(str(ahead_ns))
        (self._directory / "next").replace(self._directory / "step_ns")


@contextmanager
def freezing(pid: int) -> Iterator[None]:
    """The first freeze begins at once."""
    stopping = threading.Event()

    def freeze() -> None:
        while not stopping.is_set():
            os.kill(pid, signal.SIGSTOP)
            stopping.wait(FROZEN_S)
            os.kill(pid, signal.SIGCONT)
            stopping.wait(FREEZE_PERIOD_S - FROZEN_S)

    thread = threading.Thread(target=freeze)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@contextmanager
def busy_neighbours() -> Iterator[None]:
    """Each has a session of its own, as another user's would: Linux may share the CPU out by sessions."""
    with ExitStack() as stack:
        for _ in range(BUSY_PROCESSES):
            command = [*TIED_TO_PARENT, sys.executable, "-S", "-c", "while True: pass"]
            stack.callback(stack.enter_context(subprocess.Popen(command, start_new_session=True)).kill)
        yield
