"""Records of processes, by which they can be signalled later with no risk of hitting a stranger."""

from __future__ import annotations

import ctypes
import errno
import os
import select
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.runtime.files import read_run_file, write_atomically

GRACE_S = 3.0
"""As long as supervisord gives a program to stop."""
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
"""conda's Python has no functions for these system calls. Their numbers are the same on x86 and Arm."""


def record(path: Path, pid: int) -> None:
    # A process that has gone needs no record, and a full disk must not stop supervisord.
    with suppress(OSError):
        write_atomically(path, _identity(pid))


def send_signal(path: Path, number: signal.Signals) -> bool:
    """Returns whether the recorded process was still there."""
    pidfd = _open(path)
    if pidfd is None:
        return False
    _send(pidfd, number)
    os.close(pidfd)
    return True


def stop_all(paths: Iterable[Path]) -> None:
    """End the recorded processes, by force if need be, and drop their records."""
    paths = list(paths)
    pidfds = [pidfd for pidfd in map(_open, paths) if pidfd is not None]
    for number in (signal.SIGTERM, signal.SIGKILL):
        for pidfd in pidfds:
            _send(pidfd, number)
            _send(pidfd, signal.SIGCONT)  # It may have been frozen.
        deadline_s = time.monotonic() + GRACE_S
        for pidfd in pidfds:
            exited = select.poll()
            exited.register(pidfd, select.POLLIN)
            exited.poll(1000 * max(0.0, deadline_s - time.monotonic()))
    for pidfd in pidfds:
        os.close(pidfd)
    for path in paths:
        path.unlink(missing_ok=True)


def _identity(pid: int) -> str:
    """Pids are reused, but never with the same start time in the same boot."""
    after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    start_ticks = int(after_name[19])
    return f"{pid} {start_ticks} {Path('/proc/sys/kernel/random/boot_id').read_text()}"


def _open(path: Path) -> int | None:
    try:
        recorded = read_run_file(path).decode()
        pid = int(recorded.partition(" ")[0])
    except (OSError, ValueError):
        return None
    pidfd = _system_call(_PIDFD_OPEN, pid, 0)
    if pidfd < 0:
        return None
    # Compared after opening, so that the descriptor is known to hold the recorded process.
    with suppress(OSError):
        if _identity(pid) == recorded:
            return pidfd
    os.close(pidfd)
    return None


def _send(pidfd: int, number: signal.Signals) -> None:
    if _system_call(_PIDFD_SEND_SIGNAL, pidfd, number, 0, 0) < 0:
        code = ctypes.get_errno()
        if code != errno.ESRCH:
            raise OSError(code, os.strerror(code))


def _system_call(*words: int) -> int:
    return int(ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, words)))
