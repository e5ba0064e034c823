"""`streamhub demo`, with a display and without."""

import os
import re
import subprocess

import psutil
import pytest

from tests.support.hub import is_alive
from tests.support.waiting import wait_until

NO_DISPLAY = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
TERMINAL = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm", "COLUMNS": "120", "NO_COLOR": "1"}
ERASE_LINE = "\x1b[2K"


def test_with_no_display_the_demo_shows_a_live_table_and_ignores_the_users_cfg_file(start_hub):
    hub = start_hub(command="demo", env=NO_DISPLAY | TERMINAL | {"STREAMHUB_CONFIG": "absent.cfg"})
    for row in (r"magnetics .* connected .* [34]\.\d\d M ", r"diagnostics .* connected "):
        wait_until(lambda row=row: re.search(row, hub.output), 60)
    assert "No window: there is no display" in hub.output
    assert ERASE_LINE in hub.output, "the table is redrawn in place"
    hub.stop()
    assert hub.process.returncode == 0


def test_a_display_that_cannot_be_opened_gives_the_reason_and_the_table(start_hub, tmp_path):
    hub = start_hub(command="demo", env=NO_DISPLAY | {"DISPLAY": str(tmp_path / "absent:0")})
    wait_until(lambda: "Updates/s" in hub.output, 60)
    assert "No window: the viewer failed (Error: the viewer cannot open display" in hub.output


@pytest.fixture
def display():
    read_fd, write_fd = os.pipe()
    command = [
        "Xvfb",
        "-displayfd",
        str(write_fd),
        "-nolisten",
        "tcp",
        "-noreset",
        "-screen",
        "0",
        "1280x800x24",
    ]
    with subprocess.Popen(command, pass_fds=[write_fd]) as xvfb, os.fdopen(read_fd) as announcement:
        os.close(write_fd)
        try:
            yield NO_DISPLAY | {"DISPLAY": f":{int(announcement.readline())}", "QT_QPA_PLATFORM": "xcb"}
        finally:
            xvfb.terminate()


def test_with_a_display_the_demo_opens_the_viewer_and_ends_with_it(display, start_hub):
    hub = start_hub(command="demo", env=display)
    started = psutil.Process(hub.process.pid)
    (viewer,) = wait_until(lambda: [child for child in started.children() if "view" in child.cmdline()])
    search = ["xdotool", "search", "--sync", "--onlyvisible", "--pid", str(viewer.pid)]
    subprocess.run(search, env=os.environ | display, check=True, timeout=60)
    everything = started.children(recursive=True)

    viewer.terminate()  # It closes its window on this, and Xvfb has no window manager to ask.
    assert hub.process.wait(30) == 0
    assert not any(map(is_alive, everything))
    assert "No window" not in hub.output
