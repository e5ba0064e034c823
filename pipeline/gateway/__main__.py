"""`python -m pipeline.gateway`, as supervisord runs it."""

import argparse
import asyncio
import gc
import sys
import threading
import time
from functools import partial

from pipeline.client.local import LocalHub
from pipeline.errors import HubUnavailableError
from pipeline.gateway.service import run_gateway
from pipeline.runtime.process import keep_heap_trimmed, run_process
from pipeline.store.compiled import are_compiled
from pipeline.store.warmup import load_kernels

CONTROL_WAIT_S = 10.0
"""supervisord starts control and the gateway together, and either may be ready first."""
CONTROL_POLL_S = 0.05
SWITCH_INTERVAL_S = 0.0005
"""The event loop gives up the GIL at each system call, and a busy query would keep it for 5 ms each time."""


def preload() -> None:
    if are_compiled("store"):
        load_kernels()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipeline.gateway", description=__doc__)
    parser.add_argument("--run-dir")
    parser.add_argument("--port", type=int, metavar="N", help="default: the hub's")
    parser.add_argument("--bind", metavar="ADDRESS", help="default: the hub's")
    arguments = parser.parse_args()
    load_kernels()  # Before signals are caught, so that a stop need not wait for a compiler.
    gc.freeze()  # A full collection of numba's objects would hold up every client.
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    keep_heap_trimmed()
    run_process("gateway", partial(_serve, arguments.run_dir, arguments.bind, arguments.port))


def _serve(run_dir: str | None, bind: str | None, port: int | None, stopping: threading.Event) -> None:
    hub = _attach(run_dir, stopping)
    if hub:
        with hub:
            settings = hub.state.settings
            asyncio.run(run_gateway(hub, bind or settings.bind, port or settings.port, stopping))


def _attach(run_dir: str | None, stopping: threading.Event) -> LocalHub | None:
    deadline_s = time.monotonic() + CONTROL_WAIT_S
    while not stopping.is_set():
        try:
            return LocalHub(run_dir)
        except HubUnavailableError:
            if time.monotonic() > deadline_s:
                raise
        stopping.wait(CONTROL_POLL_S)
    return None


if __name__ == "__main__":
    main()
