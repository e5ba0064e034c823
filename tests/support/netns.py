"""Runs a test's function in a private network namespace, where multicast cannot leave the test."""

from __future__ import annotations

import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import pytest

T = TypeVar("T")

ROOT = Path(__file__).parents[2]
_SET_UP = 'ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo && exec "$@"'
_ENTER = ["unshare", "--map-root-user", "--net", "sh", "-c", _SET_UP, "sh"]
# Many systems leave `ip` off an ordinary user's path.
_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])


def run_in_namespace(function: Callable[..., T], *args: Any, timeout_s: float = 60.0) -> T:
    """Call a module-level function in a child process that has only `lo`, with a multicast route on it.

    Arguments and the result are pickled. If the function raises, the test fails with the child's
    traceback; where namespaces are unavailable, it is skipped. Processes that the function leaves in
    its process group are killed.
    """
    if reason := _unavailable():
        pytest.skip(f"needs a private network namespace: {reason}")
    with tempfile.TemporaryDirectory() as directory:
        exchange, log = Path(directory, "exchange"), Path(directory, "log")
        exchange.write_bytes(pickle.dumps(args))
        python = [sys.executable, "-W", "error", "-m", "tests.support.netns"]
        # To a file, since a grandchild could hold a pipe open after the child has gone.
        with log.open("w") as output:
            child = subprocess.Popen(
                [*_ENTER, *python, function.__module__, function.__name__, exchange],
                cwd=ROOT,
                env={**os.environ, "PATH": _PATH},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            fault = f"exited with {code}" if (code := child.wait(timeout_s)) else None
        except subprocess.TimeoutExpired:
            fault = f"took over {timeout_s} s"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        if fault:
            pytest.fail(f"{function.__name__} {fault}:\n{log.read_text(errors='replace')}", pytrace=False)
        return pickle.loads(exchange.read_bytes())


@cache
def _unavailable() -> str | None:
    try:
        trial = subprocess.run(
            [*_ENTER, "true"], env={**os.environ, "PATH": _PATH}, capture_output=True, text=True
        )
    except FileNotFoundError:
        return "unshare is not installed"
    return (trial.stderr.strip() or "unshare failed") if trial.returncode else None


def _call(module: str, name: str, exchange: Path) -> None:
    function = getattr(importlib.import_module(module), name)
    exchange.write_bytes(pickle.dumps(function(*pickle.loads(exchange.read_bytes()))))


if __name__ == "__main__":
    _call(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
