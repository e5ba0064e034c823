"""`streamhub view` as a process."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.hub import STREAMHUB, streamhub
from tests.viewer.screen import xdotool


def environment(**variables):
    unwanted = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return {name: value for name, value in os.environ.items() if name not in unwanted} | variables


def only_line(result):
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line


def view_without(module, run_dir):
    script = f"import sys; sys.modules[{module!r}] = None; from pipeline.cli.main import main; main()"
    command = [sys.executable, "-c", script, "view", f"--run-dir={run_dir}"]
    return subprocess.run(
        command, env=environment(DISPLAY="unused"), capture_output=True, text=True, timeout=60
    )


def test_without_a_display():
    assert "there is no display" in only_line(streamhub("view", env=environment()))


def test_without_the_extra(tmp_path):
    assert "streamhub-pipeline[viewer]" in only_line(view_without("vispy", tmp_path))


def test_without_qts_libraries(hub):
    assert "the viewer cannot load" in only_line(view_without("PyQt6.QtGui", hub.run_dir))


def test_without_a_hub(tmp_path, display, qapp):
    line = only_line(streamhub("view", "--run-dir", tmp_path, env=environment(DISPLAY=display)))
    assert f"no hub at {tmp_path}" in line


def test_with_a_display_that_cannot_be_opened(hub):
    line = only_line(streamhub("view", "--run-dir", hub.run_dir, env=environment(DISPLAY="nonsense")))
    assert "cannot open display nonsense" in line


def test_without_opengl(hub, display, qapp):
    env = environment(DISPLAY=display, QT_XCB_GL_INTEGRATION="none")
    assert "needs OpenGL" in only_line(streamhub("view", "--run-dir", hub.run_dir, env=env))


def test_the_viewers_logic_and_the_other_commands_load_no_qt():
    modules = "pipeline.cli.main, pipeline.viewer.compose, pipeline.viewer.status, pipeline.viewer.lease"
    script = f"import sys, {modules}; sys.exit('PyQt6' in sys.modules or 'vispy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_with_something_other_than_an_address():
    assert "such as ws://" in only_line(streamhub("view", "127.0.0.1:8090", env=environment()))


@pytest.mark.parametrize(("ending", "is_remote"), [("Ctrl+Q", False), ("SIGINT", False), ("SIGINT", True)])
def test_it_opens_a_window_and_ends_quietly(hub, display, qapp, ending, is_remote):
    command = [*STREAMHUB, "view", hub.url if is_remote else f"--run-dir={hub.run_dir}"]
    with subprocess.Popen(command, env=environment(DISPLAY=display), stderr=subprocess.PIPE) as viewer:
        try:
            search = (
                "search",
                "--sync",
                "--all",
                "--onlyvisible",
                "--pid",
                viewer.pid,
                "--name",
                "^StreamHub$",
            )
            window = xdotool(display, *search).split()[0]
            if ending == "SIGINT":
                viewer.send_signal(signal.SIGINT)
            else:
                xdotool(display, "windowfocus", "--sync", window, "key", "ctrl+q")
            assert (viewer.communicate(timeout=30)[1], viewer.returncode) == (b"", 0)
        finally:
            viewer.kill()
