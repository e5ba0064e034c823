"""An X server of the tests' own, so that they neither need a desktop nor move the pointer on one."""

import os
import shutil
from contextlib import ExitStack
from functools import partial

import pytest

import pipeline
from pipeline.client.connect import connect
from pipeline.viewer.session.files import SessionFile
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until
from tests.viewer.producers import BENCH, attach, streaming


@pytest.fixture(scope="session")
def display() -> str:
    """Qt exits if it loses its server, so this one is not stopped: it ends when its last client does."""
    xvfb = shutil.which("Xvfb")
    assert xvfb, "Xvfb is missing; `make test` installs it"
    reader, writer = os.pipe()
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    arguments = ["-displayfd", "3", "-screen", "0", "1920x1200x24", "-dpi", "96", "-nolisten", "tcp"]
    arguments.append("-r")  # Or a key would repeat, if a busy machine held xdotool up before it let go.
    actions = [(os.POSIX_SPAWN_DUP2, writer, 3), *quiet]
    os.posix_spawn(xvfb, [xvfb, *arguments, "-terminate"], os.environ, file_actions=actions)
    os.close(writer)
    with os.fdopen(reader) as announced:
        number = announced.readline().strip()
    assert number, "Xvfb did not start"
    return f":{number}"


@pytest.fixture(scope="session")
def qapp_args(display: str) -> list[str]:
    return ["tests", "-platform", "xcb", "-display", display]


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def client(hub):
    with pipeline.connect(hub.run_dir) as client:
        yield client


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """A hub that has had a second of `producers.BENCH`, and goes on receiving it."""
    with ExitStack() as stack:
        running = RunningHub(tmp_path_factory.mktemp("hub"))
        stack.callback(running.stop)
        stack.enter_context(streaming(attach(stack, running, BENCH, clock="fixed")))
        running.client = stack.enter_context(connect(running.run_dir))
        wait_until(lambda: running.client.signals() and running.client.measure("Sine").count > 100_000)
        yield running


@pytest.fixture
def open_screen(qtbot, display, caplog, tmp_path):
    """Opens windows on hubs. vispy only logs what goes wrong in a frame, so a logged error fails the test."""
    from tests.viewer.screen import Screen

    screens = []

    def open_screen(where, session=None, **options):
        """With no session, that of `tmp_path/session.conf`, where each window saves its own."""
        file, attach = (
            SessionFile(tmp_path / "session.conf"),
            partial(connect, getattr(where, "run_dir", where)),
        )
        screens.append(Screen(qtbot, display, attach, file, session or file.load(), **options))
        return screens[-1]

    yield open_screen
    for screen in screens:
        screen.close()
    assert not [record for record in caplog.get_records("call") if record.levelname in ("WARNING", "ERROR")]
