"""The wheel, the systemd unit and the kernel settings. `installations.py` is the slow, thorough check."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from pipeline.control.status import is_listening, read_status
from pipeline.protocol.settings import HubSettings
from pipeline.runtime.instance import Instance
from tests.deploy.manual import ROOT, Unit, deployment_line
from tests.support.counter import CountingProducer
from tests.support.desktop import environment
from tests.support.hub import free_port, leftovers
from tests.support.waiting import wait_until

SHARED = ("60-streamhub.conf", "streamhub.service", "supervisord.conf")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel, unpacked."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True, timeout=60)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def places(site, tmp_path):
    return {
        "/opt/streamhub/bin": Path(sys.executable).parent,
        "/opt/streamhub": next(site.glob("*.data/data")),
        "/etc/streamhub": tmp_path,
        "/var/lib/streamhub": tmp_path,
        "/run/streamhub": tmp_path / "run",
    }


@pytest.fixture
def unit(places):
    return Unit(places["/opt/streamhub"] / "share/streamhub/streamhub.service", places)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_the_wheel_has_the_whole_package_and_the_files_of_deploy(site, places):
    shipped = contents(site / "pipeline")
    assert shipped == contents(ROOT / "pipeline")
    assert shipped.keys() >= {"gateway/web/index.html", "control/supervisord.conf", "cli/demo.conf"}
    shared = contents(places["/opt/streamhub"] / "share/streamhub")
    assert shared == {name: (ROOT / "deploy" / name).read_bytes() for name in SHARED}


def test_only_an_extra_brings_qt(site):
    metadata = next(site.glob("*.dist-info/METADATA")).read_text()
    needs = re.findall("Requires-Dist: ((?:pyqt|vispy).*)", metadata, re.IGNORECASE)
    assert {need.partition("; ")[2] for need in needs} == {"extra == 'viewer'"}


def test_the_kernel_settings_allow_the_buffer_that_a_source_asks_for():
    lines = [line for line in (ROOT / "deploy/60-streamhub.conf").read_text().splitlines() if line]
    settings = dict(line.split(" = ") for line in lines if not line.startswith("#"))
    assert int(settings["net.core.rmem_max"]) == HubSettings().socket_buffer_bytes


def test_the_unit_waits_for_the_network_and_the_clock(unit):
    for key in ("Wants", "After"):
        (targets,) = re.findall(f"^{key}=(.*)", unit.text, re.MULTILINE)
        assert set(targets.split()) == {"network-online.target", "time-sync.target"}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_finds_no_fault_in_the_unit(unit, tmp_path):
    (file := tmp_path / "streamhub.service").write_text(unit.text)
    result = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True, timeout=60)
    # A key that it does not know is only a warning, and it also reports on the machine's own units.
    assert (result.returncode, "streamhub" in result.stdout + result.stderr) == (0, False), result


def test_the_units_commands_run_a_hub_from_the_wheel_with_no_qt(unit, places, site, tmp_path):
    for name in ("PyQt6", "vispy"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    variables = environment(**unit.environment, PYTHONPATH=os.pathsep.join(map(str, (site, tmp_path))))
    options = {"cwd": unit.working_directory, "env": variables}
    instance, port = Instance(places["/run/streamhub"]), free_port()

    def follow(words):
        line = shlex.split(deployment_line(words, places))
        return subprocess.check_output(line, text=True, timeout=60, **options)

    with CountingProducer() as producer:
        source = f'Sources = {{ coils = {{ Addr = "{producer.addr}" }} }}'
        (tmp_path / "hub.cfg").write_text(f"Hub = {{ WSPort = {port} SocketBufferKB = 200 {source} }}")
        for command in unit.preparations:
            subprocess.run(command, check=True, **options)
        with subprocess.Popen(unit.start, **options) as supervisord:
            try:
                wait_until(lambda: (instance.run_dir / "control.sock").exists(), 60)
                wait_until(lambda: is_listening(instance, "gateway", port), 60, poll_s=0.1)
                wait_until(lambda: read_status(instance).sources[0].total_received, 60, poll_s=0.1)
                assert f"data directory {tmp_path}/data" in follow("streamhub status")
                assert re.search("ok +Source coils", follow("bin/streamhub doctor"))
            finally:
                supervisord.terminate()
    assert (supervisord.returncode, leftovers(instance.run_dir)) == (0, [])
