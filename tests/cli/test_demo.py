"""`streamhub demo`, with a display and without."""

import re

import psutil

from pipeline.client.local import LocalHub
from pipeline.viewer.model.layout import panes_of
from pipeline.viewer.session.format import parse_session
from tests.support.desktop import find_window, x_server
from tests.support.hub import is_alive
from tests.support.waiting import wait_until

NO_DISPLAY = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
TERMINAL = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm", "COLUMNS": "120", "NO_COLOR": "1"}
ERASE_LINE = "\x1b[2K"


def test_with_no_display_the_demo_shows_a_live_table_and_ignores_the_users_cfg_file(start_hub, tmp_path):
    (tmp_path / "streamhub-demo").mkdir()
    (tmp_path / "streamhub-demo/triggers.json").write_text("of the last demo")
    variables = NO_DISPLAY | TERMINAL | {"STREAMHUB_CONFIG": "absent.cfg"}
    hub = start_hub(command="demo", run_dir=tmp_path, env=variables)
    for row in (r"magnetics .* connected .* [34]\.\d\d M ", r"diagnostics .* connected "):
        wait_until(lambda row=row: re.search(row, hub.output), 60)
    assert "No window: there is no display" in hub.output
    assert "starts afresh" in hub.output
    assert not (tmp_path / "streamhub-demo/triggers.json").exists()
    wait_until(lambda: hub.status()["recorder"]["history"]["oldest_raw_ns"], poll_s=0.2)
    wait_until(lambda: ERASE_LINE in hub.output)  # The table is redrawn in place.
    hub.stop()
    assert hub.process.returncode == 0


def test_a_display_that_cannot_be_opened_gives_the_reason_and_the_table(start_hub, tmp_path):
    hub = start_hub(command="demo", env=NO_DISPLAY | {"DISPLAY": str(tmp_path / "absent:0")})
    wait_until(lambda: "Updates/s" in hub.output, 60)
    assert "No window: the viewer failed (Error: the viewer cannot open display" in hub.output


def test_with_a_display_the_demo_opens_the_viewer_on_its_own_layout_and_ends_with_it(start_hub, tmp_path):
    with x_server() as display:
        variables = {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb", "XDG_CONFIG_HOME": str(tmp_path)}
        hub = start_hub(command="demo", env=NO_DISPLAY | variables)
        started = psutil.Process(hub.process.pid)
        (viewer,) = wait_until(lambda: [child for child in started.children() if "view" in child.cmdline()])
        find_window(display, viewer.pid, "StreamHub")
        everything = started.children(recursive=True)

        copy = hub.run_dir / "streamhub-demo/session.conf"
        assert f"--config={copy}" in viewer.cmdline()
        session = parse_session(copy.read_text())
        panes = list(panes_of(session.tree))
        assert [pane.kind for pane in panes] == ["time", "time", "time", "vector", "spectrum", "time"]
        assert not session.is_armed
        keys = {session.trigger.signal, *(plot.key for pane in panes for plot in pane.plots)}
        with LocalHub(hub.run_dir) as client:
            wait_until(lambda: all(map(client.config, (source.id for source in client.state.sources))), 60)
            assert len({client.resolve(key) for key in keys}) == 9
            assert [(entry.signal, entry.layout) for entry in client.state.layouts] == [
                ("TeProfile", "vector")
            ]

        viewer.terminate()  # It closes its window on this, and Xvfb has no window manager to ask.
        assert hub.process.wait(30) == 0
    assert not any(map(is_alive, everything))
    assert "No window" not in hub.output
    assert not (tmp_path / "streamhub").exists()
