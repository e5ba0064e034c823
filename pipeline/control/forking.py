"""supervisord runs our programs in its own forks, without starting Python again.

Importing numba and loading the kernels takes seconds and some 100 MB. Done once, before the first
fork, it lets a program start or come back in a moment, and all of a hub's processes share that memory.

A program's `__main__` has a `main()`, and may have a `preload()`. Neither its import nor `preload`
may start a thread or keep a descriptor: a fork has none of its parent's threads, and closes those.
"""

from __future__ import annotations

import ctypes
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

_ARGUMENTS_FIELDS = slice(45, 47)
"""`arg_start` and `arg_end`, among those after the name in /proc/PID/stat."""


class Forker:
    """Stands in for the `os.fork` and `os.execve` with which supervisord starts a program."""

    def __init__(self, roles: Iterable[str]) -> None:
        self._packages = [f"pipeline.{role}" for role in roles]
        self._mains: dict[tuple[str, ...], Callable[[], None]] = {}

    def fork(self) -> int:
        self._load()
        # Until `execute` has dropped supervisord's handlers, a stop sent to the child would be lost.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        pid = -1
        try:
            pid = os.fork()
            return pid
        finally:
            if pid:
                signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def execute(self, filename: str, arguments: list[str], environment: dict[str, str]) -> NoReturn:
        _drop_signal_handlers()
        main = self._mains.get(tuple(arguments[:3]))
        if main is None:
            os.execve(filename, arguments, environment)
        # A collection would copy every shared page, and might close a descriptor whose number is in new use.
        gc.freeze()
        os.closerange(3, 1 + max(int(path.name) for path in Path("/proc/self/fd").iterdir()))
        _show_in_ps(arguments)
        os.environ.update(environment)
        sys.argv[:] = arguments[2:]
        status = _exit_status(main)
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)  # An ordinary exit would run supervisord's clean-up, of the whole hub.

    def _load(self) -> None:
        """Before each fork, since kernels that were not compiled at first may be by now."""
        is_first = not self._mains
        gc.disable()  # Imports make little garbage, and collecting takes a tenth of their time.
        for package in self._packages:
            # A program that fails here is run by a new Python, and fails in its own log.
            with suppress(Exception):
                program = import_module(f"{package}.__main__")
                if hasattr(program, "preload"):
                    program.preload()
                self._mains["python3", "-m", package] = program.main
        if is_first:
            gc.freeze()  # Or supervisord's own collections would copy the shared pages.
        gc.enable()


def _drop_signal_handlers() -> None:
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _show_in_ps(arguments: list[str]) -> None:
    """setproctitle would join the arguments into one, and tools that look for a program would miss it."""
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    start, end = map(int, fields[_ARGUMENTS_FIELDS])
    title = os.fsencode("\0".join(arguments))[: end - start - 1]
    ctypes.memmove(start, title.ljust(end - start, b"\0"), end - start)
    with suppress(OSError):  # /proc may be read-only.
        Path("/proc/self/comm").write_text(arguments[0])


def _exit_status(main: Callable[[], None]) -> int:
    try:
        main()
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    except BaseException:
        traceback.print_exc()
        return 1
    return 0
