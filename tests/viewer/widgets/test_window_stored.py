"""The history bar, recordings, shots and files, in real windows on one hub."""

from contextlib import ExitStack

import numpy as np
import pytest
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QMessageBox

import pipeline
from pipeline.client.connect import connect
from pipeline.protocol.settings import Calibration
from pipeline.viewer.feed.archives import open_path
from pipeline.viewer.render.theme import shot_colour
from pipeline.viewer.session.files import SessionFile
from pipeline.viewer.widgets.forms import LineDialog
from pipeline.viewer.widgets.recordings import RecordingDialog
from tests.support.hub import RunningHub
from tests.support.waiting import wait_until
from tests.viewer.producers import BENCH, MS_NS, attach, stacked, streaming
from tests.viewer.screen import Screen, runs


@pytest.fixture(scope="module")
def recorded_hub(tmp_path_factory):
    """A hub with a history, and two shots of a rising edge. The second has twice the first's scale."""
    with ExitStack() as stack:
        running = RunningHub(tmp_path_factory.mktemp("hub"), history_bytes=2**28)
        stack.callback(running.stop)
        stack.enter_context(streaming(attach(stack, running, BENCH, clock="fixed")))
        client = running.client = stack.enter_context(connect(running.run_dir))
        wait_until(lambda: client.signals() and client.measure("Sine").count > 100_000)
        trigger = client.trigger()
        trigger.set(signal="Square", threshold=1.5, window_s=0.008, pre_percent=25, mode="single")
        for count, scale in enumerate((1, 2), 1):
            client.calibrate(Calibration(source="rig", signal="Square", scale=scale))
            trigger.arm()
            wait_until(lambda count=count: client.triggers()[0].capture_count == count)
            client.shots().keep()
        client.calibrate(Calibration(source="rig", signal="Square", scale=0.5))
        trigger.arm()
        wait_until(lambda: client.triggers()[0].capture_count == 3)
        yield running


def press(screen, name):
    button = screen.window.recorder_bar.buttons[name]
    screen.wait(button.isEnabled)
    screen.click(screen.on_widget(button))


def on_shot(screen, name, x_pt=12):
    shots = screen.window.shot_list
    row = screen.wait(lambda: [n for n, each in enumerate(shots.rows.shots) if each.name == name])[0]
    screen.on_widget(shots.view)
    return shots.view.viewport().mapToGlobal(
        shots.view.visualRect(shots.rows.index(row)).topLeft() + QPoint(x_pt, 18)
    )


def top_and_fall(screen, colour):
    """The row of a step's top, and the column in which it ends."""
    ink = screen.where(colour, screen.pane().plot)
    top = int(np.flatnonzero(ink.sum(axis=1) > 100)[0])
    return top, runs(ink[top])[-1, 1]


def test_overlays_and_measuring_between_the_cursors_outlive_a_restart(recorded_hub, open_screen):
    screen = open_screen(recorded_hub, stacked(["rig:Square"]))
    press(screen, "shots")
    screen.click(on_shot(screen, "2"))
    screen.wait(lambda: screen.timeline.has_only_shots)
    screen.press("c", "m")
    screen.click(screen.on_widget(screen.window.readout.between_cursors))
    screen.press("space")  # It pauses, and leaves alone the box that was clicked last.
    screen.wait(lambda: screen.navigation.is_paused)
    screen.close()

    screen = open_screen(recorded_hub)
    screen.wait(lambda: screen.timeline.has_only_shots)
    assert (list(screen.state.overlays), screen.window.readout.between_cursors.isChecked()) == (["2"], True)
    screen.wait(lambda: screen.where(shot_colour(0, screen.context.theme), screen.pane().plot).any())


def test_shots_are_overlaid_on_the_capture_labelled_reopened_and_deleted(recorded_hub, open_screen):
    screen = open_screen(recorded_hub, stacked(["rig:Square"]))
    window, theme = screen.window, screen.context.theme
    press(screen, "shots")
    for name in ("1", "2"):
        screen.click(on_shot(screen, name))
    screen.click(screen.on_widget(window.overlay_bar.widgetForAction(window.overlay_bar.current)))
    screen.wait(lambda: [len(each.values) > 700 for each in screen.pane().traces] == [True] * 3)
    fall = screen.column_of(screen.timeline.origin_ns + 2_495_000)
    for colour, volts in (
        (screen.pane().shown[0].colour, 1.5),
        (shot_colour(0, theme), 3),
        (shot_colour(1, theme), 6),
    ):
        assert top_and_fall(screen, colour) == pytest.approx((screen.row_of(volts), fall), abs=3)

    screen.press("m")
    screen.wait(lambda: [screen.readout(row).get("Max") for row in range(3)] == ["1.5 V", "3 V", "6 V"])

    press(screen, "keep_shot")
    screen.wait(lambda: screen.status.notice.text.startswith("Kept as shot 3"))
    assert recorded_hub.client.shots().info(3).capture.time_ns == screen.timeline.origin_ns

    screen.click(screen.on_widget(window.shot_list.buttons["Label"]))
    screen.dialog(LineDialog)
    screen.submit("<b>R&D")
    screen.wait(lambda: window.overlay_bar.entries[1].text().startswith(" 2 · <b>R&&D"))
    assert recorded_hub.client.shots().info(2).label == "<b>R&D"

    screen.focus()
    screen.click(screen.on_widget(window.shot_list.buttons["Open"]))
    (other,) = screen.wait(lambda: window.archive_windows.windows)
    screen.wait(lambda: len(other.scene.panes[0].shown[0].values) > 700)
    (placed,) = other.scene.panes
    assert placed.timeline.origin_ns == recorded_hub.client.shots().info(2).capture.time_ns
    assert placed.shown[0].values.max() == 6
    other.close()

    screen.focus()
    screen.click(screen.on_widget(window.shot_list.buttons["Delete"]))
    question = screen.dialog(QMessageBox)
    screen.click(screen.on_widget(next(each for each in question.buttons() if "Delete" in each.text())))
    screen.wait(lambda: list(screen.state.overlays) == ["1"])
    assert [each.name for each in recorded_hub.client.shots().list()] == ["1", "3"]


def test_the_history_bar_moves_the_view(recorded_hub, open_screen):
    screen = open_screen(recorded_hub, stacked(["rig:Sine"], span_ns=40 * MS_NS))
    bar = screen.window.history_bar
    whole = screen.wait(lambda: screen.state.overview).extent
    middle, quarter = screen.on_widget(bar.strip), QPoint(bar.strip.width() // 4, 0)
    screen.drag(middle, middle - quarter)
    now = screen.state.overview.extent
    assert whole.time_at(0.24) <= screen.timeline.interval.time_at(0.5) <= now.time_at(0.26)
    screen.settle()
    assert screen.ink().any(axis=0).all()
    screen.click(screen.on_widget(bar.buttons["all"]))
    assert screen.timeline.interval.covers(whole)
    screen.click(screen.on_widget(bar.buttons["live"]))
    assert (screen.timeline.is_live, screen.timeline.span_ns) == (True, 40 * MS_NS)


def test_a_colleagues_short_recording_is_told_listed_and_opened_through_a_gateway(
    recorded_hub, open_screen, tmp_path
):
    screen = open_screen(recorded_hub.url, stacked(["rig:Sine"]))
    press(screen, "record")
    screen.dialog(RecordingDialog).reject()
    recorded_hub.client.recorder().start(tmp_path / "theirs", ["Sine"], pre_roll_s=3600, duration_s=0.01)
    screen.wait(lambda: screen.window.recorder_bar.indicator.text == "⚠ Incomplete: theirs")
    assert "of the 3600 s pre-roll was available" in screen.status.notice.text
    screen.focus()
    press(screen, "shots")
    view = screen.window.shot_list.recordings.view
    screen.wait(lambda: view.count() and view.item(0).text().startswith("⚠ theirs") and view.isVisible())
    row = view.item(0)
    screen.window.shot_list.recordings.restyle()
    assert view.item(0) is row, "a new row would lose a double click that is half done"
    screen.on_widget(view)
    screen.click(view.viewport().mapToGlobal(view.visualItemRect(view.item(0)).center()), times=2)
    (other,) = screen.wait(lambda: screen.window.archive_windows.windows)
    screen.wait(lambda: len(other.scene.panes[0].shown[0].values) > 700)
    assert "pre-roll" in other.notes.toPlainText()


def test_a_recording_is_made_and_then_opened_with_no_hub(
    recorded_hub, open_screen, qtbot, display, tmp_path, stack
):
    screen = open_screen(recorded_hub, stacked(["rig:Sine"]))
    screen.wait(lambda: screen.pane().shown[0].entry)
    (taken := tmp_path / "taken").mkdir()
    press(screen, "record")
    dialog = screen.dialog(RecordingDialog)
    screen.choose(dialog.signals, "The 1 shown")
    dialog.fields["pre_roll_s"].setText("500 ms")
    screen.focus(dialog)
    screen.enter(dialog.fields["path"], str(taken))
    screen.wait(lambda: "exists" in dialog.fault.text())
    screen.enter(dialog.fields["path"], str(path := tmp_path / "new"))
    screen.wait(lambda: screen.window.recorder_bar.indicator.text.startswith("● REC"))
    screen.focus()
    bar = screen.window.recorder_bar
    stop = bar.buttons["record"]
    QTest.mouseClick(stop, Qt.MouseButton.LeftButton)
    screen.wait(lambda: bar.indicator.text == "Recorded new")
    assert screen.status.notice.text.startswith("Recorded new")
    assert str(path) in screen.status.notice.text
    QTest.mouseDClick(stop, Qt.MouseButton.LeftButton)  # Its second half, after the hub has obeyed the first.
    QTest.mouseRelease(stop, Qt.MouseButton.LeftButton)
    assert not [each for each in screen.window.findChildren(RecordingDialog) if each.isVisible()]
    assert not list(taken.iterdir())
    screen.close()

    saved, (hub, opened) = (tmp_path / "session.conf").read_bytes(), open_path(path)
    file = SessionFile(tmp_path / "session.conf")
    screen = Screen(qtbot, display, lambda: hub, file, stacked(["rig:Square"]), opened=opened)
    stack.callback(screen.close)
    screen.wait(lambda: screen.plotted() == [["rig:Sine"]])
    screen.settle()
    with pipeline.open(path) as recording:
        assert (screen.timeline.origin_ns, screen.timeline.stop_ns) == recording.extent("Sine")
    assert screen.timeline.span_ns > 500 * MS_NS
    assert screen.ink().any(axis=0).all()
    assert screen.window.trigger_bar.isHidden()
    screen.press("a", "l", "m")
    screen.wait(lambda: screen.readout().get("Frequency") == "50 Hz")
    assert not screen.timeline.is_live
    assert not screen.status.notice.text
    screen.close()
    assert (tmp_path / "session.conf").read_bytes() == saved
