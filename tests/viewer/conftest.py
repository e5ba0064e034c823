"""An X server of the tests' own, so that they neither need a desktop nor move the pointer on one."""

import os
import shutil

import pytest


@pytest.fixture(scope="session")
def display() -> str:
    """Qt exits if it loses its server, so this one is not stopped: it ends when its last client does."""
    xvfb = shutil.which("Xvfb")
    assert xvfb, "Xvfb is missing; `make test` installs it"
    reader, writer = os.pipe()
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    arguments = ["-displayfd", "3", "-screen", "0", "1920x1200x24", "-dpi", "96", "-nolisten", "tcp"]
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
def open_screen(qtbot, display, caplog):
    """Opens windows on hubs. vispy only logs what goes wrong in a frame, so a logged error fails the test."""
    from tests.viewer.screen import Screen

    screens = []

    def open_screen(hub):
        screens.append(Screen(qtbot, display, hub))
        return screens[-1]

    yield open_screen
    for screen in screens:
        screen.close()
    assert not [record for record in caplog.get_records("call") if record.levelname in ("WARNING", "ERROR")]
