"""The window as sources, hubs and sessions come and go."""

import socket

import psutil
import pytest
from PyQt6 import sip
from PyQt6.QtWidgets import QMessageBox

import pipeline
from pipeline.client.connect import connect
from pipeline.protocol.settings import Calibration
from pipeline.protocol.triggers import TriggerSettings
from pipeline.viewer.model.layout import Plot
from pipeline.viewer.model.state import StreamerAddress
from pipeline.viewer.render.theme import DARK, rgba
from pipeline.viewer.session.files import SessionFile
from pipeline.viewer.widgets.source_statistics import StatisticsDialog
from pipeline.viewer.widgets.sources import SourceDialog
from tests.client.remote.plain_hub import FakeStreamHub
from tests.support.hub import free_port, silent_address
from tests.viewer.producers import BENCH, MS_NS, attach, stacked, streaming

SMALL = {"size_pt": (1100, 480)}


def test_a_source_is_added_watched_and_removed(hub, stack, open_screen):
    screen = open_screen(hub)
    screen.wait(lambda: any(text.startswith("No sources yet") for text in screen.texts()))
    streamer = stack.enter_context(pipeline.Streamer(BENCH, port=0))
    stack.enter_context(streaming(streamer))
    screen.press("ctrl+n")
    dialog = screen.dialog(SourceDialog)
    screen.submit(f"{(dead := silent_address())}\trig")
    screen.wait(lambda: f"{dead} does not answer; check that the producer runs" in dialog.progress.text())
    screen.wait(lambda: dialog.progress.height() >= dialog.progress.heightForWidth(dialog.progress.width()))
    screen.focus(dialog)
    screen.enter(dialog.fields["addr"], f"127.0.0.1:{streamer.port}")
    screen.wait(lambda: sip.isdeleted(dialog))
    screen.settle()
    assert screen.ink().any()

    commands = screen.window.commands
    screen.wait(lambda: commands.menus["Sources"].title() == "&Sources (1 unsaved)")
    screen.wait(lambda: screen.window.signal_tree.tree.topLevelItem(0).text(0) == "rig *")
    commands["keep"].trigger()
    screen.wait(lambda: commands.menus["Sources"].title() == "&Sources")
    with connect(hub.url) as colleague:
        colleague.calibrate(Calibration(source="rig", signal="Sine", scale=2))
    screen.wait(lambda: commands.menus["Sources"].title() == "&Sources (1 unsaved)")
    commands["reload"].trigger()
    assert "The unsaved calibration of rig:Sine is lost." in screen.dialog(QMessageBox).text()
    assert hub.state().calibration
    screen.press("alt+r")
    screen.wait(lambda: not hub.state().calibration and commands.menus["Sources"].title() == "&Sources")
    screen.focus()
    screen.press("i")
    statistics = screen.dialog(StatisticsDialog)
    screen.wait(lambda: sum(statistics.selected.cycle.histogram) > 10)
    screen.press("Escape")

    screen.focus()
    tree = screen.window.signal_tree.tree
    screen.menu(tree.mapToGlobal(tree.visualItemRect(tree.topLevelItem(0)).center()), "Remove this source…")
    screen.dialog(QMessageBox)
    screen.press("alt+r")
    screen.wait(lambda: not hub.state().sources and not screen.state.sources)


def test_placeholders_survive_and_fill_in(start_hub, stack, open_screen, tmp_path):
    address, file = silent_address(), SessionFile(tmp_path / "session.conf")
    plots = [Plot("rig:Sine", "#ff00ff", scaling="manual", per_division=2.0)], ["rig:Square"], ["rig:Word"]
    settings = TriggerSettings(signal="rig:Square", threshold=1, window_s=0.05, mode="single")
    file.save(stacked(*plots, trigger=settings, is_armed=True, **SMALL))
    saved, hub = file.load(), start_hub()
    screen = open_screen(hub)
    screen.wait(lambda: not screen.state.fault and screen.state.triggers)
    assert screen.texts().count("missing") == 3
    assert screen.pane().shown[0].colour == DARK.dim_text
    screen.press("ctrl+q")
    screen.close()
    assert (file.load().tree, file.load().trigger, file.load().is_armed) == (saved.tree, settings, True)

    screen = open_screen(hub)
    stack.enter_context(streaming(attach(stack, hub, BENCH, port=int(address.rpartition(":")[2]))))
    screen.wait(lambda: screen.navigation.capture)
    screen.settle()
    screen.wait(lambda: {"Sine", "2 V/div"} <= set(screen.texts()))
    assert screen.where(rgba("#ff00ff"), screen.pane().plot).any(axis=0).mean() > 0.9
    assert screen.timeline.span_ns == 50 * MS_NS


def test_a_session_leaves_a_trigger_that_someone_has_set(hub, client, stack, open_screen):
    stack.enter_context(streaming(attach(stack, hub, BENCH)))
    screen = open_screen(hub, stacked(["Sine"], trigger=TriggerSettings(signal="Square"), **SMALL))
    screen.wait(lambda: client.trigger().status().settings.signal)
    screen.close()
    client.trigger().set("Sine", threshold=0.25)
    screen = open_screen(hub)
    screen.wait(lambda: screen.window.trigger_bar.editors["threshold"].text() == "250 mV")
    screen.settle()
    assert client.trigger().status().settings.threshold == 0.25
    client.trigger().set("")


def test_a_malformed_session_is_reported_and_kept(hub, open_screen, tmp_path):
    (path := tmp_path / "session.conf").write_text(text := "udpscope 1\ntree\n  split sideways 0.5\n")
    screen = open_screen(hub)
    screen.wait(lambda: "line 3" in screen.status.notice.text)
    screen.press("v", "ctrl+s")
    screen.wait(lambda: screen.status.notice.text.startswith("the session was not saved"))
    screen.close()
    assert path.read_text() == text


def test_only_an_explicit_save_records_the_streamer_of_the_command_line(hub, open_screen, tmp_path):
    file, saved, given = (
        SessionFile(tmp_path / "session.conf"),
        StreamerAddress(port=1),
        StreamerAddress(port=2),
    )
    open_screen(hub, stacked([], source=saved), streamer=given).close()
    assert file.load().source == saved
    screen = open_screen(hub, streamer=given)
    screen.press("ctrl+s")
    screen.wait(lambda: file.load().source == given)


@pytest.mark.parametrize("way", ["run_dir", "url"])
def test_the_window_outlives_its_hub_and_finds_the_next(start_hub, stack, open_screen, way):
    port = free_port()
    screen = open_screen(f"ws://127.0.0.1:{port}", stacked(["Sine"], **SMALL)) if way == "url" else None
    if screen:
        screen.wait(lambda: str(port) in screen.status.notice.text)
    first = start_hub(port=port)
    screen = screen or open_screen(first, stacked(["Sine"], **SMALL))
    with streaming(attach(stack, first, BENCH, "before")):
        screen.settle()
    first.stop()
    screen.wait(lambda: screen.status.health.text == "The hub is not answering")
    assert screen.ink().any()
    second = start_hub(run_dir=first.run_dir, port=port)
    stack.enter_context(streaming(attach(stack, second, BENCH, "after")))
    screen.wait(lambda: screen.status.health.text.startswith("1 source"))
    screen.wait(lambda: (entry := screen.pane().shown[0].entry) and entry.key == "after:Sine")
    screen.wait(lambda: screen.timeline.is_live)
    stop_ns = screen.timeline.stop_ns
    screen.wait(lambda: screen.timeline.stop_ns > stop_ns + 100 * MS_NS and screen.ink().any())


def test_a_slow_first_connection_raises_no_alarm(stack, open_screen):
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    screen = open_screen(f"ws://127.0.0.1:{silent.getsockname()[1]}", stacked(["Sine"], **SMALL))
    screen.wait(lambda: screen.status.notice.text == "Connecting")
    assert not screen.status.health.is_flagged
    silent.close()
    screen.wait(lambda: screen.status.health.text == "The hub is not answering")


def test_the_window_responds_and_closes_while_the_gateway_is_frozen(hub, stack, open_screen):
    stack.enter_context(streaming(attach(stack, hub, BENCH)))
    screen = open_screen(hub.url, stacked(["Sine"], **SMALL))
    screen.settle()
    gateway = psutil.Process(hub.pid("gateway"))
    gateway.suspend()
    try:
        screen.wait(lambda: screen.status.health.text == "The hub is not answering")
        screen.press("t", "space", "v")
        screen.wait(lambda: screen.status.mode.text.startswith("PAUSED") and len(screen.plotted()) == 2)
        assert screen.ink().any()
        screen.close()
    finally:
        gateway.resume()


def test_a_hub_with_only_the_base_protocol(open_screen):
    with FakeStreamHub(refuses_unknown=False) as base:
        base.lost = range(200, 300)
        screen = open_screen(base.url)
        screen.settle()
        screen.press("f")
        screen.wait(lambda: not screen.timeline.is_live)
        screen.settle()
        columns = screen.ink().any(axis=0)
        assert [columns[len(columns) * share // 100] for share in (10, 25, 90)] == [True, False, True]
        screen.choose(screen.window.trigger_bar.editors["signal"], "Ramp")
        screen.press("t")
        screen.wait(lambda: screen.navigation.capture)
        screen.settle()
        assert screen.pane().shown[0].values[1:-1].tolist() == list(range(498, 508))
        screen.choose(screen.window.trigger_bar.editors["kind"], "Runt")
        screen.wait(lambda: "only StreamHub's protocol" in screen.status.notice.text)
        screen.close()


def test_names_stay_text_and_thousands_of_signals_are_listed(hub, stack, open_screen):
    name = "<h1>x</h1>&amp;\x1b" + "W" * 40
    signals = [pipeline.Signal(each, "int8", unit="<br>") for each in (name, *(f"s{n}" for n in range(2000)))]
    streamer = attach(stack, hub, signals, "<i>rig</i>")
    streamer.send(dict.fromkeys((each.name for each in signals), 7))
    screen = open_screen(hub)
    screen.settle()
    assert len(screen.plotted()) == 8
    screen.point(screen.on_target("legend"))
    screen.wait(lambda: screen.status.pointer.text.startswith(r"<i>rig</i>:<h1>x</h1>&amp;\x1bWWW"))
    assert screen.window.width() == 1280
    screen.enter(screen.window.signal_tree.filter, "s1999")
    screen.wait(lambda: screen.signal_item("s1999").text(1) == "7 <br>")
