"""An X server for commands that open a window, and the means to find that window from outside."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tests.support.waiting import wait_until


@contextmanager
def x_server() -> Iterator[str]:
    read_fd, write_fd = os.pipe()
    options = ["-displayfd", str(write_fd), "-nolisten", "tcp", "-noreset", "-screen", "0", "1280x800x24"]
    with (
        subprocess.Popen(["Xvfb", *options], pass_fds=[write_fd]) as xvfb,
        os.fdopen(read_fd) as announcement,
    ):
        os.close(write_fd)
        try:
            yield f":{int(announcement.readline())}"
        finally:
            xvfb.terminate()


def environment(**variables: str) -> dict[str, str]:
    """Ours, with no way to the user's desktop."""
    unwanted = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return {name: value for name, value in os.environ.items() if name not in unwanted} | variables


def xdotool(display: str, *arguments: object) -> str:
    command = ["xdotool", *map(str, arguments)]
    return subprocess.check_output(command, env=environment(DISPLAY=display), text=True, timeout=60)


def find_window(display: str, pid: int, title: str) -> str:
    """Waits until that process shows a window with this in its title."""
    search = ("search", "--sync", "--all", "--onlyvisible", "--pid", pid, "--name", title)

    def find() -> str | None:
        with suppress(subprocess.CalledProcessError):  # It gives up if any window closes during its search.
            return xdotool(display, *search).split()[0]
        return None

    return wait_until(find, 60)
