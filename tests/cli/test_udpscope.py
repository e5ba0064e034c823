"""`udpscope` as a process, with a real window and a real pipeline behind it."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import psutil
import pytest

from pipeline.client.local import LocalHub
from pipeline.control.programs import Supervisor
from pipeline.errors import HubUnavailableError, UnknownSignalError
from pipeline.producer.simulator import SimulationSettings, simulate
from pipeline.protocol.source_settings import SourceSettings
from pipeline.runtime.instance import Instance
from pipeline.viewer.model.state import StreamerAddress
from pipeline.viewer.session.format import parse_session
from tests.support import marte
from tests.support.desktop import environment, find_window, x_server
from tests.support.hub import free_port, is_alive, offline, processes_in, refusal
from tests.support.waiting import wait_until

UDPSCOPE = (sys.executable, "-m", "pipeline.cli.udpscope")


@pytest.fixture(scope="module")
def display():
    with x_server() as name:
        yield name


@pytest.fixture
def streamer_port():
    stopping, ports = threading.Event(), []
    settings = SimulationSettings(port=0, stream="diagnostics")
    thread = threading.Thread(target=simulate, args=(settings, stopping, ports.append))
    thread.start()
    try:
        yield wait_until(lambda: ports)[0]
    finally:
        stopping.set()
        thread.join()


class Scope:
    def __init__(self, home, display, arguments, variables):
        self.display, self.temporary = display, home / "tmp"
        self.temporary.mkdir()
        env = environment(DISPLAY=display, TMPDIR=str(self.temporary), XDG_CONFIG_HOME=str(home), **variables)
        self.process = subprocess.Popen(
            [*UDPSCOPE, *map(str, arguments)],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )
        (self.run_dir,) = wait_until(lambda: list(self.temporary.glob("streamhub-*")), 60)
        self.instance = Instance(self.run_dir)

    def wait_for_window(self):
        find_window(self.display, self.process.pid, "UDPScope")

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def leftovers(self):
        return [*processes_in(self.run_dir), *self.instance.segments(), *self.temporary.glob("streamhub-*")]

    def end(self, number=signal.SIGTERM):
        """Returns what it printed, once every process that could print more has gone."""
        os.killpg(self.process.pid, number)
        return self.process.communicate(timeout=30)[0]


@pytest.fixture
def start(display, tmp_path_factory):
    with ExitStack() as stack:

        def start(*arguments, home=None, **variables):
            scope = Scope(home or tmp_path_factory.mktemp("home"), display, arguments, variables)
            stack.enter_context(scope.process)
            stack.callback(scope.process.kill)
            return scope

        yield start


def has_samples(hub, key):
    with suppress(UnknownSignalError):
        return hub.extent(key)


def test_a_scope_listens_to_a_stock_sender(start, tmp_path):
    port = free_port(socket.SOCK_DGRAM)
    scope = start("--marte-cfg", marte.write_cfg(tmp_path / "app.cfg", marte.sender(port)))
    scope.wait_for_window()
    marte.send(marte.records(range(10)), port)
    with LocalHub(scope.run_dir) as hub:
        wait_until(lambda: hub.read("streamer:Counter").values.tolist() == list(range(10)))
    assert (scope.end(), scope.leftovers()) == ("", [])


def test_two_scopes_run_private_pipelines_from_flags_and_file_and_leave_nothing(
    start, streamer_port, tmp_path
):
    (config := tmp_path / "udpscope/session.conf").parent.mkdir()
    saved = StreamerAddress("localhost", free_port(socket.SOCK_DGRAM), silence_s=5)
    config.write_text(
        f"udpscope 1 source host=localhost port={saved.port} silence=5"
        " calibration source=streamer signal=Ip scale=1000 unit=A"
        " array source=streamer signal=TeProfile layout=vector"
    )
    hubs = {
        name: str(tmp_path / "hubs")
        for name in ("STREAMHUB_RUN_DIR", "STREAMHUB_DATA_DIR", "STREAMHUB_CONFIG")
    }
    first = start("--port", streamer_port, "--max-mpts", 0.5, home=tmp_path, STREAMHUB_SETTINGS="?", **hubs)
    second = start("--config", config)
    first.wait_for_window()
    second.wait_for_window()

    with LocalHub(first.run_dir) as hub, LocalHub(second.run_dir) as other:
        expected = SourceSettings(label="streamer", addr=f"localhost:{streamer_port}", silence_s=5)
        assert [source.settings for source in hub.state.sources] == [expected]
        assert other.state.sources[0].settings.port == saved.port
        assert [each.state.settings.ring_max_bytes for each in (hub, other)] == [4_000_000, 64_000_000]
        assert [(entry.signal, entry.scale) for entry in hub.state.calibration] == [("Ip", 1000)]
        assert [(entry.signal, entry.layout) for entry in hub.state.layouts] == [("TeProfile", "vector")]
        wait_until(lambda: has_samples(hub, "streamer:Ip"), 60)
    assert sorted(Supervisor(first.instance).programs()) == ["control", "ingest-1", "recorder", "trigger"]
    everything = [psutil.Process(first.process.pid), *first.children(), *second.children()]
    assert not [each for process in everything for each in process.net_connections("tcp") if not each.raddr]

    for scope, number in ((first, signal.SIGINT), (second, signal.SIGTERM)):
        assert "Error" not in scope.end(number)
        assert (scope.process.returncode, scope.leftovers()) == (0, [])
    assert not any(map(is_alive, everything))
    assert not (tmp_path / "hubs").exists()
    assert parse_session(config.read_text()).source == saved, "a flag does not rewrite the saved source"


def test_a_killed_supervisord_comes_back_and_a_killed_scope_leaves_nothing(start, streamer_port):
    scope = start("--port", streamer_port)
    scope.wait_for_window()
    supervisor = Supervisor(scope.instance)
    os.kill(killed := supervisor.pid(), signal.SIGKILL)

    def is_revived():
        with suppress(HubUnavailableError):
            return supervisor.pid() != killed and "ingest-1" in supervisor.programs()

    wait_until(is_revived, 60)
    assert "gateway" not in supervisor.programs()
    wait_until(scope.instance.segments, 60)
    everything = scope.children()
    assert "supervisord was killed" in scope.end(signal.SIGKILL)
    assert not scope.leftovers()
    wait_until(lambda: not any(map(is_alive, everything)))


def test_the_scope_tidies_up_after_the_pipelines_owner_is_killed(start, streamer_port):
    scope = start("--port", streamer_port)
    scope.wait_for_window()
    wait_until(scope.instance.segments, 60)
    (owner,) = psutil.Process(scope.process.pid).children()
    owner.kill()
    scope.end()
    assert not scope.leftovers()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_it_while_it_starts_leaves_nothing(start, streamer_port, number):
    scope = start("--port", streamer_port)
    wait_until(scope.children)
    assert "Traceback" not in scope.end(number)
    assert not scope.leftovers()


def refused(tmp_path, *arguments, prefix=(), **variables):
    env = environment(TMPDIR=str(tmp_path), **variables)
    result = subprocess.run(
        [*prefix, *UDPSCOPE, *arguments], env=env, capture_output=True, text=True, timeout=60
    )
    assert not list(tmp_path.glob("streamhub-*"))
    return refusal(result)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "there is no display"),
        (["--port", "0"], "see `udpscope --help`"),
        (["--host", "two words"], "bad --host: "),
        (["--multicast", "127.0.0.1"], "bad --multicast: '127.0.0.1' is not a multicast group"),
        (["--silence", "0"], "bad --silence: "),
        (["--max-mpts", "nan"], "--max-mpts must be from 0.001"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, cause):
    assert cause in refused(tmp_path, *arguments)


def test_an_unknown_host_gets_one_line(tmp_path, display):
    line = refused(tmp_path, "--host", "absent.invalid", prefix=offline(), DISPLAY=display)
    assert "host 'absent.invalid'" in line
