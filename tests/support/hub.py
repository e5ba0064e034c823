"""A real hub for tests: `streamhub up`, on a free port and in a run directory of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pytest

from pipeline.bus.client import request
from pipeline.control.admission import followed_label
from pipeline.control.configuration import SETTINGS_VARIABLE
from pipeline.control.data_directory import DATA_DIR_VARIABLE
from pipeline.control.lifecycle import stop_hub
from pipeline.control.programs import Supervisor
from pipeline.control.registry import load_registry
from pipeline.control.run_directory import RunDirectory
from pipeline.control.status import read_status
from pipeline.errors import HubUnavailableError
from pipeline.protocol.messages import Added, AddSource, Done, GetState, HubState, RemoveSource
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.instance import Instance
from tests.support.waiting import wait_until

STREAMHUB = (sys.executable, "-m", "pipeline.cli")
START_TIMEOUT_S = 90.0


def free_port(kind: socket.SocketKind = socket.SOCK_STREAM) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def silent_address() -> str:
    """Where no producer is."""
    return f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"


def streamhub(
    *arguments: object, prefix: Sequence[str] = (), **options: Any
) -> subprocess.CompletedProcess[str]:
    command = [*prefix, *STREAMHUB, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def refusal(result: subprocess.CompletedProcess[str]) -> str:
    """The one line that a failed command printed."""
    assert result.returncode > 0, result
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ")
    return line


def namespace(kind: str, set_up: str) -> list[str]:
    """A prefix that runs a command in a new `net` or `mount` namespace, or else skips the test."""
    script = f'PATH="$PATH:/usr/sbin:/sbin" && {set_up} && exec "$@"'
    prefix = ["unshare", "--map-root-user", f"--{kind}", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip(f"needs a private {kind} namespace, in which to run `{set_up}`")
    return prefix


def offline() -> list[str]:
    """A prefix under which a command has only a loopback of its own, so no look-up or listener gets out."""
    return namespace("net", "ip link set lo up")


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def processes_in(run_dir: Path) -> list[psutil.Process]:
    """supervisord and its programs, orphans included: they all work in the run directory."""
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(run_dir) and is_alive(p)]


def leftovers(run_dir: Path) -> list[object]:
    """What a stopped hub should not have left."""
    instance = Instance(run_dir)
    return [
        *processes_in(run_dir),
        *instance.segments(),
        *instance.segment_records(),
        *run_dir.glob("*.sock"),
    ]


class RunningHub:
    """Ready once constructed.

    `arguments` go to the command, and `settings` are fields of HubSettings. `prefix` wraps the
    command, for instance to run it in a namespace. The data directory is inside the run directory,
    unless `--data-dir` says otherwise.
    """

    def __init__(
        self,
        run_dir: Path,
        *arguments: str,
        command: str = "up",
        prefix: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        self.instance = Instance(run_dir)
        self.run_dir = self.instance.run_dir
        self.port: int = settings.pop("port", None) or free_port()
        self.url = f"ws://127.0.0.1:{self.port}"
        self._output = tempfile.NamedTemporaryFile(prefix="hub-output-")  # noqa: SIM115 (closed by stop)
        self._final_output: str | None = None
        self.process = subprocess.Popen(
            [*prefix, *STREAMHUB, command, f"--port={self.port}", f"--run-dir={run_dir}", *arguments],
            env={
                **os.environ,
                SETTINGS_VARIABLE: json.dumps(settings, default=dict),
                DATA_DIR_VARIABLE: str(self.run_dir / "streamhub-data"),
                **(env or {}),
            },
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
        )
        try:
            wait_until(lambda: "is ready" in self.output or self.process.poll() is not None, START_TIMEOUT_S)
            assert self.process.poll() is None, f"the hub did not start: {self.output}"
        except BaseException:
            self.stop()
            raise

    @property
    def output(self) -> str:
        """What the command has printed so far."""
        return Path(self._output.name).read_text() if self._final_output is None else self._final_output

    def logs(self) -> str:
        return "".join(f"--- {log.name}\n{log.read_text()}" for log in sorted(self.run_dir.glob("*.log")))

    def status(self) -> dict[str, Any]:
        """What `status --json` prints, without the cost of starting a command."""
        return read_status(self.instance).model_dump(mode="json")

    def state(self) -> HubState:
        return request(self.instance, GetState(), HubState)

    def pid(self, role: str, source: str | None = None) -> int:
        """The first live process of a role, and of a source's id if given. Waits out a restart."""

        def find() -> int | None:
            with suppress(HubUnavailableError, psutil.NoSuchProcess):
                # From its file, so that this works while control is away.
                registry = load_registry(RunDirectory(self.instance))
                ids = {number: registry.source_id(number) for number in registry.sources}
                for program in Supervisor(self.instance).programs().values():
                    if program.role == role and source in (None, ids.get(program.number)):
                        return program.pid if program.pid and is_alive(psutil.Process(program.pid)) else None
            return None

        return wait_until(find)

    def kill(self, role: str, source: str | None = None) -> int:
        """`kill -9` a process, wait until it is dead, and return the pid that it had."""
        process = psutil.Process(self.pid(role, source))
        process.kill()
        wait_until(lambda: not is_alive(process))
        return process.pid

    def cli(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        return streamhub(*arguments, "--run-dir", self.run_dir)

    def add_source(self, addr: str, label: str = "", **settings: Any) -> str:
        source = SourceSettings(addr=addr, label=label, **settings)
        return request(self.instance, AddSource(settings=source, request_id=uuid.uuid4().hex), Added).id

    def remove_source(self, source: str) -> None:
        request(self.instance, RemoveSource(source=source, request_id=uuid.uuid4().hex), Done)

    def remove_sources(self) -> None:
        """Remove every source, and fail if any leaves its process or segment."""
        while sources := self.state().sources:
            followed = {followed_label(source.settings) for source in sources}
            self.remove_source(next(s.id for s in sources if s.settings.label not in followed))
        wait_until(lambda: all(p.role != "ingest" for p in Supervisor(self.instance).programs().values()))
        wait_until(lambda: not self.instance.segment_numbers())

    def stop(self) -> None:
        """Stop the hub, and fail if it leaves a process, a segment or a socket. May be called again."""
        if self._final_output is not None:
            return
        children: list[psutil.Process] = []
        if self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.terminate()
        try:
            self.process.wait(30)
            leaks = [*filter(is_alive, children), *leftovers(self.run_dir)]
        finally:
            self.process.kill()
            self.process.wait()
            self._final_output = self.output
            self._output.close()
        if leaks:
            with suppress(HubUnavailableError):
                stop_hub(self.instance)
        assert not leaks, f"the hub left {leaks}"

    def abandon(self) -> None:
        """Let go of a hub that the test has killed, leaving its remains for the test to examine."""
        self.process.wait(30)
        self._final_output = self.output
        self._output.close()
