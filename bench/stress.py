"""What a shared server does to a hub: it takes the CPU away for a while, or shares it with others."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

FROZEN_S, FREEZE_PERIOD_S = 0.1, 1.0
BUSY_PROCESSES = 4
TIED_TO_PARENT = ("setpriv", "--pdeathsig=TERM")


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
