"""deploy/supervisord.conf with no `streamhub up` around it."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import pipeline
from pipeline.control.lifecycle import stop_hub
from pipeline.control.status import is_listening, read_status
from pipeline.errors import HubUnavailableError
from pipeline.runtime.instance import Instance
from tests.support.counter import CountingProducer
from tests.support.hub import (
    RunningHub,
    free_port,
    is_alive,
    leftovers,
    processes_in,
    refusal,
    silent_address,
)
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.executable).parent


def run(
    tool: str, *arguments: str, file: Path | str = "deploy/supervisord.conf"
) -> subprocess.CompletedProcess[str]:
    command = [TOOLS / tool, "-c", file, *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)


@pytest.fixture
def instance(tmp_path, monkeypatch):
    """Its path is too long for a socket, and has every character that means something to supervisord."""
    instance = Instance(tmp_path / ("deep %(x)s ;#* " * 9))
    monkeypatch.setenv("STREAMHUB_RUN_DIR", str(instance.run_dir))
    monkeypatch.setenv("STREAMHUB_CONFIG", str(tmp_path / "hub.cfg"))
    yield instance
    with suppress(HubUnavailableError):
        stop_hub(instance)


def test_supervisord_and_supervisorctl_run_a_whole_hub(instance, tmp_path):
    port = free_port()

    def received() -> int:
        with suppress(HubUnavailableError):
            return read_status(instance).sources[0].total_received
        return 0

    with CountingProducer() as producer:
        source = f'Sources = {{ Coils = {{ Addr = "{producer.addr}" }} }}'
        (tmp_path / "hub.cfg").write_text(f"Hub = {{ WSPort = {port} {source} }}")
        started = run("supervisord")
        assert (started.returncode, "TrustedNetworks" in started.stderr) == (0, True)
        wait_until(lambda: received() and is_listening(instance, "gateway", port), 60, poll_s=0.1)
        states = dict(line.split()[:2] for line in run("supervisorctl", "status").stdout.splitlines())
        assert (
            states.items() >= dict.fromkeys(("control", "trigger", "gateway", "ingest-1"), "RUNNING").items()
        )
        assert "already running" in refusal(run("supervisord"))

        instance.segment_path(1).unlink()  # As logind does at a logout. Only supervisord outlives a reload.
        before = {process.pid for process in read_status(instance).processes}
        assert run("supervisorctl", "reload").returncode == 0
        received_before = producer.sent_samples // 1000
        wait_until(lambda: received() > received_before + 10, 60, poll_s=0.1)
        assert before.isdisjoint(process.pid for process in read_status(instance).processes)
        with pipeline.connect(instance.run_dir) as client:
            assert client.read("Coils:Count").values[0] == 0

    assert run("supervisorctl", "shutdown").returncode == 0
    wait_until(lambda: not leftovers(instance.run_dir))


def test_a_plain_supervisord_makes_its_run_directory_again_and_can_be_stopped_without_it(instance, tmp_path):
    def is_up() -> bool:
        with suppress(HubUnavailableError):
            return is_listening(instance, "gateway", port) and len(read_status(instance).sources) == 1
        return False

    port = free_port()
    source = f'Sources = {{ a = {{ Addr = "{silent_address()}" }} }}'
    (tmp_path / "hub.cfg").write_text(f"Hub = {{ WSPort = {port} {source} }}")
    assert run("supervisord").returncode == 0
    wait_until(is_up, 60, poll_s=0.1)
    first = processes_in(instance.run_dir)
    instance.run_dir.rename(tmp_path / "first")
    wait_until(lambda: sum(map(is_alive, first)) == 1, 60)
    wait_until(is_up, 60, poll_s=0.1)
    processes = processes_in(instance.run_dir)
    instance.run_dir.rename(tmp_path / "second")
    assert stop_hub(instance)
    wait_until(lambda: not any(map(is_alive, processes)))
    assert instance.segments() == []


def test_a_bad_cfg_file_stops_supervisord_with_one_line(instance, tmp_path):
    (tmp_path / "hub.cfg").write_text("Hub = {\nWSPort = eighty }")
    assert "hub.cfg, line 2: WSPort takes a number" in refusal(run("supervisord"))
    assert "no hub at" in refusal(run("supervisorctl", "status"))


def test_the_programs_run_in_our_python_even_where_python3_is_another(instance, tmp_path):
    (tmp_path / "hub.cfg").write_text(f"Hub = {{ WSPort = {free_port()} }}")
    (tmp_path / "python3").symlink_to("/bin/false")
    (tmp_path / "python3.x").symlink_to(Path(sys.executable).resolve())
    subprocess.run(
        [tmp_path / "python3.x", "-m", "supervisor.supervisord", "-c", ROOT / "deploy/supervisord.conf"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PATH": str(tmp_path)},
        check=True,
        timeout=60,
    )
    wait_until(lambda: (instance.run_dir / "control.sock").exists())
    wait_until(lambda: read_status(instance).warnings == [], 60)


def test_a_disk_that_fills_as_a_log_is_due_to_roll_over_does_not_stop_the_hub(tmp_path):
    log, rollover_bytes = tmp_path / "supervisord.log", 5 * 2**20
    log.write_bytes(bytes(rollover_bytes - 2500))
    hub = RunningHub(tmp_path)
    try:
        supervisord = psutil.Process(hub.status()["supervisord_pid"])
        size_bytes = log.stat().st_size
        assert rollover_bytes - 2500 < size_bytes < rollover_bytes
        supervisord.rlimit(psutil.RLIMIT_FSIZE, (size_bytes, psutil.RLIM_INFINITY))
        for _ in range(8):  # Each is worth three lines.
            hub.kill("gateway")
        assert psutil.Process(hub.pid("gateway")).parent() == supervisord
        assert log.stat().st_size == size_bytes
    finally:
        hub.stop()
    assert (tmp_path / "supervisord-errors.log").read_text() == ""


def test_only_the_plugin_imports_what_is_private_to_supervisor():
    """The tests above, and those of forking, guard its use of them."""
    public = {"supervisor.xmlrpc", "supervisor.supervisorctl"}  # For clients and for plugins.
    folder = Path(pipeline.__file__).parent
    users = {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*.py")
        if set(re.findall(r"^ *(?:from|import) (supervisor\b[\w.]*)", path.read_text(), re.MULTILINE))
        - public
    }
    assert users == {"control/supervisord_plugin.py"}
