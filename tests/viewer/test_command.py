"""`streamhub view` as a process."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from pipeline.cli.main import app
from pipeline.errors import PipelineError
from tests.support.desktop import environment, find_window, xdotool
from tests.support.hub import STREAMHUB, streamhub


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
    assert f"no hub is running in {tmp_path}" in line


def test_with_a_display_that_cannot_be_opened(hub):
    line = only_line(streamhub("view", "--run-dir", hub.run_dir, env=environment(DISPLAY="nonsense")))
    assert "cannot open display nonsense" in line


def test_without_opengl(hub, display, qapp):
    env = environment(DISPLAY=display, QT_XCB_GL_INTEGRATION="none")
    assert "needs OpenGL" in only_line(streamhub("view", "--run-dir", hub.run_dir, env=env))


def test_the_other_commands_and_the_session_file_load_no_qt():
    modules = "pipeline.cli.main, pipeline.cli.udpscope, pipeline.viewer.session.files"
    script = f"import sys, {modules}; sys.exit('PyQt6' in sys.modules or 'vispy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["127.0.0.1:8090"], "such as ws://"),
        (["http://127.0.0.1:8090"], "such as ws://"),
        (["ws://127.0.0.1:99999"], "such as ws://"),
        (["--host", "127.0.0.1:8090"], "a port goes after --port"),
        (["--host", ""], "not a host's name"),
        (["ws://127.0.0.1:1", "-p", "1"], "not both"),
        (["-p", "1", "--run-dir", "elsewhere"], "not both"),
        (["-p", "1", "--token", "two words"], "a token has"),
        (["--token", "abc"], "--token is for a hub's address"),
        (["no/such/recording"], "recording is not a recording, a shot or a history: it does not exist"),
        ([__file__], "it is not a folder with an archive.json"),
        (["recording", "-p", "1"], "a path is opened with no hub"),
    ],
)
def test_a_mistake_is_refused_before_there_is_a_window(arguments, cause, monkeypatch):
    monkeypatch.setattr("pipeline.cli.view.check_window", pytest.fail)
    with pytest.raises(PipelineError, match=cause):
        app(["view", *arguments], standalone_mode=False)


@pytest.mark.parametrize(
    ("arguments", "url"),
    [
        ("--host rig-7.lab --port 81", "ws://rig-7.lab:81"),
        ("-host rig-7.lab -port 81", "ws://rig-7.lab:81"),
        ("-H rig-7.lab -p 81", "ws://rig-7.lab:81"),
        ("-p 81", "ws://127.0.0.1:81"),
        ("-host ::1", "ws://[::1]:8090"),
        ("--host [::1]", "ws://[::1]:8090"),
        ("wss://rig-7.lab/hub", "wss://rig-7.lab/hub"),
    ],
)
def test_the_address_that_the_flags_give(arguments, url, monkeypatch):
    calls = []
    monkeypatch.setattr("pipeline.cli.view.check_window", lambda: None)
    monkeypatch.setattr("pipeline.client.connect.connect", lambda *where, token: (*where, token))
    monkeypatch.setattr(
        "pipeline.viewer.app.run", lambda connect, *_, title: calls.append((connect(), title))
    )
    app(["view", *arguments.split(), "--token", "abc"], standalone_mode=False)
    assert calls == [((url, "abc"), f"StreamHub: {url}")]


@contextmanager
def window_of(display, *arguments, **variables):
    """Yields the process and its window. It must end by itself, and well."""
    command = [*STREAMHUB, "view", *map(str, arguments)]
    env = environment(DISPLAY=display, **variables)
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as viewer:
        try:
            yield viewer, find_window(display, viewer.pid, "StreamHub")
            assert viewer.wait(30) == 0
        finally:
            viewer.kill()


@pytest.mark.parametrize(("ending", "is_remote"), [("Ctrl+Q", False), ("SIGINT", True)])
def test_it_opens_a_window_ends_quietly_and_saves_its_session(
    hub, display, qapp, tmp_path, ending, is_remote
):
    where = ["-port", hub.port] if is_remote else ["--run-dir", hub.run_dir]
    with window_of(display, *where, XDG_CONFIG_HOME=str(tmp_path)) as (viewer, window):
        if ending == "SIGINT":
            viewer.send_signal(signal.SIGINT)
        else:
            xdotool(display, "windowfocus", "--sync", window, "key", "ctrl+q")
        assert viewer.communicate(timeout=30)[1] == ""
    assert (tmp_path / "streamhub/session.conf").read_text().startswith("udpscope 1\n")


def test_a_faulty_session_is_reported_and_left_alone(hub, display, qapp, tmp_path):
    (config := tmp_path / "mine.conf").write_text("udpscope 1\nview span=0,5\n")
    with window_of(display, "--run-dir", hub.run_dir, "--config", config) as (viewer, _):
        viewer.terminate()
        assert f"Warning: {config}, line 2: 'span=0,5' has a comma" in viewer.communicate(timeout=30)[1]
    assert config.read_text() == "udpscope 1\nview span=0,5\n"
