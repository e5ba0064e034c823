"""A real hub, in a temporary directory, for as long as a benchmark needs it."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from pipeline.client.local import LocalHub
from pipeline.control.configuration import SETTINGS_VARIABLE

Found = TypeVar("Found")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running_hub(**settings: object) -> Iterator[LocalHub]:
    port = free_port()
    with tempfile.TemporaryDirectory() as directory:
        places = [f"--port={port}", f"--run-dir={directory}/run", f"--data-dir={directory}/data"]
        command = [sys.executable, "-m", "pipeline.cli", "up", *places]
        environment = {**os.environ, SETTINGS_VARIABLE: json.dumps(settings)}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout is not None
                if not any("is ready" in line for line in process.stdout):
                    raise SystemExit("the hub did not start")
                with LocalHub(f"{directory}/run") as hub:
                    yield hub
            finally:
                process.terminate()


def wait_for(find: Callable[[], Found | None], timeout_s: float = 30.0) -> Found:
    deadline_s = time.monotonic() + timeout_s
    while not (found := find()):
        if time.monotonic() > deadline_s:
            raise SystemExit(f"the hub did not get there in {timeout_s:g} s")
        time.sleep(0.02)
    return found
