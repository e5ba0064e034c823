"""The hub under test, its producers, and the means to watch and to hurt its processes."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from bench.faults.ledger import UPDATE_SAMPLES
from bench.faults.producer import SIGNAL, Producer
from bench.stress import TIED_TO_PARENT, HostClock
from pipeline.client.local import LocalHub
from pipeline.control.configuration import SETTINGS_VARIABLE
from pipeline.control.lifecycle import stop_hub
from pipeline.control.programs import Supervisor
from pipeline.errors import PipelineError

Found = TypeVar("Found")

MIB = 2**20
DISK_BYTES, SHARED_MEMORY_BYTES = 48 * MIB, 96 * MIB
MOUNT_NAME = "streamhub-faults"
"""Only a file system that was mounted under this name is ever filled."""
WINDOW_S = 30.0
"""Longer than any restart takes on a busy machine."""
SOCKET_BUFFER_BYTES = MIB
SETTINGS = {
    "history_bytes": 24 * MIB,
    "memory_bytes": 64 * MIB,
    "window_s": WINDOW_S,
    "socket_buffer_bytes": SOCKET_BUFFER_BYTES,
    # So that the rings are no longer than the window needs, and can lap the recorder.
    "ring_temporal_samples": 1,
    "ring_scalar_samples": 1,
}
LABELS = ("a", "b")
PATIENCE_S = 90.0


class StuckError(Exception):
    """The hub did not get over a fault, so the campaign cannot go on."""


def wait_for(what: str, find: Callable[[], Found | None]) -> Found:
    deadline_s, reason = time.monotonic() + PATIENCE_S, ""
    while time.monotonic() < deadline_s:
        try:
            if found := find():
                return found
        except (PipelineError, OSError, psutil.Error) as error:
            reason = f" ({error})"
        time.sleep(0.1)
    raise StuckError(f"waited {PATIENCE_S:g} s for {what}{reason}")


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Rig:
    """`disk` is a small file system of its own. It has the run directory too, as a server's root disk may."""

    def __init__(self, disk: Path, seed: int, stack: ExitStack) -> None:
        self.disk, self.run_dir, self.data_dir = disk, disk / "run", disk / "data"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"ws://127.0.0.1:{self.port}"
        places = [f"--port={self.port}", f"--run-dir={self.run_dir}", f"--data-dir={self.data_dir}"]
        self.clock = HostClock(disk / "clock")
        self.up = stack.enter_context(
            subprocess.Popen(
                [*TIED_TO_PARENT, sys.executable, "-m", "pipeline.cli", "up", *places],
                env=os.environ | self.clock.environment | {SETTINGS_VARIABLE: json.dumps(SETTINGS)},
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        stack.callback(self.up.terminate)
        if not any("is ready" in line for line in self.up.stdout):
            raise StuckError("the hub did not start")
        self.hub = stack.enter_context(LocalHub(self.run_dir))
        stack.callback(self._stop)
        self.producers: dict[str, Producer] = {}
        self.ids: dict[str, str] = {}
        for number, label in enumerate(LABELS):
            producer = Producer(label, seed * len(LABELS) + number, self.hub.state.wall_offset_ns)
            self.producers[label] = stack.enter_context(closing(producer))
            self.ids[label] = self.hub.add_source(producer.addr, label)
        self.await_stream()

    def processes(self) -> dict[str, psutil.Process]:
        """By role, and an ingest by its source's label too. Those that are between two lives are left out."""
        supervisor = Supervisor(self.hub.instance)
        names = {f"ingest-{each.number}": f"ingest {each.settings.label}" for each in self.hub.state.sources}
        pids = {names.get(name, name): program.pid for name, program in supervisor.programs().items()}
        pids |= {"supervisord": supervisor.pid(), "up": self.up.pid}
        return {name: psutil.Process(pid) for name, pid in pids.items() if pid}

    def process(self, name: str) -> psutil.Process:
        return wait_for(name, lambda: self.processes().get(name))

    def inhabitants(self) -> list[psutil.Process]:
        """supervisord and its programs, orphans included: they all work in the run directory."""
        return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(self.run_dir) and is_alive(p)]

    def newest(self, label: str) -> int:
        """One more than the number of the newest sample that a reader can see."""
        values = self.hub.latest(f"{label}:{SIGNAL}", 0.001).values
        return int(values[-1]) + 1 if len(values) else 0

    def await_stream(self) -> None:
        """Until each source's rings have some updates that had not been sent at the call."""
        goals = {label: each.ledger.sent + 5 * UPDATE_SAMPLES for label, each in self.producers.items()}
        wait_for("new samples", lambda: all(self.newest(label) >= goal for label, goal in goals.items()))

    def starvation(self, *names: str) -> Callable[[], float]:
        """Gives how long these processes, or their successors, have since been ready to run but had no core.

        That lengthens a recovery, so it is added to a fault's allowance. It never explains a gap by itself.
        """
        before = {task: ns for name in names for task, ns in self._waits_ns(name).items()}

        def starved_s(name: str) -> float:
            return max(ns - before.get(task, 0) for task, ns in self._waits_ns(name).items()) / 1e9

        return lambda: sum(map(starved_s, names))

    def _waits_ns(self, name: str) -> dict[Path, int]:
        waits_ns = {Path(): 0}
        for task in Path(f"/proc/{self.process(name).pid}/task").iterdir():
            with suppress(OSError):
                waits_ns[task] = int((task / "schedstat").read_text().split()[1])
        return waits_ns

    def _stop(self) -> None:
        with suppress(PipelineError):
            stop_hub(self.hub.instance)
