"""Arranging panes and traces, and moving in time, with the real mouse and keys."""

from copy import deepcopy

import numpy as np
import pytest
from PyQt6.QtCore import QPoint, QTimer
from PyQt6.QtGui import QImage
from PyQt6.QtWidgets import QLabel, QMessageBox, QToolButton

from pipeline.viewer.model.layout import MIN_PANE_PT, PALETTE, Plot, panes_of
from pipeline.viewer.render.canvas import SIDE_PX
from pipeline.viewer.render.drawing import Label
from pipeline.viewer.render.theme import DARK, LIGHT, rgba
from pipeline.viewer.session.files import SavedLayouts, SessionFile
from pipeline.viewer.widgets.actions import GRIDS, HelpSheet
from pipeline.viewer.widgets.fields import FieldNote
from pipeline.viewer.widgets.forms import LineDialog
from pipeline.viewer.widgets.menus import TraceDialog
from tests.viewer.producers import MS_NS, stacked
from tests.viewer.screen import WHEEL_IN, WHEEL_OUT, pixels_of, runs

SMALL = {"size_pt": (1100, 560), "span_ns": 100 * MS_NS}


def test_a_first_start_shows_signals_and_their_values(bench, open_screen):
    screen = open_screen(bench)
    screen.settle()
    assert screen.plotted()[0] == ["rig:Sine", "rig:Square"]
    assert all(screen.ink(pane).any() for pane in range(len(screen.plotted())))
    screen.wait(lambda: screen.signal_item("Square").text(1) == "0 V")
    screen.press("ctrl+f")
    screen.do("type", "kev")
    screen.wait(lambda: screen.signal_item("Sine").isHidden())
    assert not screen.signal_item("Profile").isHidden()


def test_panes_split_resize_swap_and_close(bench, open_screen):
    screen = open_screen(bench, stacked(["Sine"], **SMALL))
    screen.settle()
    whole = screen.pane().box
    screen.click(screen.on_target("split", 0, lambda side: side == "left"))
    screen.wait(lambda: screen.plotted() == [[], ["Sine"]])
    assert screen.pane(0).box.width_px == pytest.approx(whole.width_px / 2, abs=3)
    border = screen.on_target("border", None)
    screen.drag(border, border + QPoint(100, 0))
    screen.wait(lambda: screen.pane(0).box.width_px == pytest.approx(whole.width_px / 2 + 100, abs=4))
    screen.drag(screen.on_target("border", None), screen.on_canvas(5, 50))
    screen.wait(lambda: screen.pane(0).box.width_px == MIN_PANE_PT)
    screen.drag(screen.on_target("heading", 1), screen.on_plot(5))
    screen.wait(lambda: screen.plotted() == [["Sine"], []])
    screen.click(screen.on_target("close", 1))
    screen.wait(lambda: screen.plotted() == [["Sine"]])
    assert screen.pane().box == whole


def test_the_eight_grids_keep_every_trace(bench, open_screen):
    screen = open_screen(bench, stacked(["Sine"], ["Square"], **SMALL))
    for number, grid in enumerate(GRIDS, 1):
        screen.press(f"ctrl+{number}")

        def shape():
            boxes = [screen.pane(each).box for each in range(len(screen.plotted()))]
            return len({box.top_px for box in boxes}), len({box.left_px for box in boxes})

        screen.wait(lambda grid=grid: shape() == grid)
        assert sorted(key for keys in screen.plotted() for key in keys) == ["Sine", "Square"]


def test_signals_are_dragged_double_clicked_moved_and_removed(bench, open_screen):
    screen = open_screen(bench, stacked([], [], **SMALL))
    screen.drag(screen.on_signal("Sine"), screen.on_plot(200, pane=1))
    screen.wait(lambda: screen.plotted() == [[], ["rig:Sine"]])
    screen.click(screen.on_signal("Square"), times=2)
    screen.wait(lambda: screen.plotted() == [[], ["rig:Sine", "rig:Square"]])
    screen.settle()
    assert screen.ink(1, 0).any()
    assert screen.pane(1).shown[0].colour != screen.pane(1).shown[1].colour
    screen.drag(screen.on_target("legend", 1), screen.on_plot(200))
    screen.wait(lambda: screen.plotted() == [["rig:Sine"], ["rig:Square"]])
    screen.menu(screen.on_target("legend", 1), "Remove from this pane")
    screen.wait(lambda: screen.plotted() == [["rig:Sine"], []])


def test_a_profile_gets_a_pane_of_its_own_and_a_matrix_gives_channels(bench, open_screen):
    screen = open_screen(bench, stacked(["Sine"], [], **SMALL))
    try:
        screen.menu(screen.on_signal("Profile"), "A vector")
        screen.wait(lambda: screen.signal_item("Profile").text(1) == "vector [8]")
        late = {screen.state.catalogue.find("Profile").hub_key: np.array([2.0])}
        screen.context.poller.latest_values_read.emit(late)
        assert screen.signal_item("Profile").text(1) == "vector [8]"
        screen.drag(screen.on_signal("Profile"), screen.on_plot(200))
        screen.wait(lambda: "profiles or signals in time, not both" in screen.status.notice.text)
        screen.drag(screen.on_signal("Profile"), screen.on_plot(200, pane=1))
        screen.wait(
            lambda: screen.plotted() == [["Sine"], ["rig:Profile"]] and len(screen.pane(1).shown[0].values)
        )
        screen.move_away()
        peak = runs(screen.ink(1)[screen.row_of(9, 1)]).mean(axis=1)
        assert peak == pytest.approx([screen.pane(1).plot.width_px * 3 / 7], abs=2)

        screen.menu(screen.on_signal("Grid"), "A channel in each row")
        screen.drag(screen.on_signal("Grid[1,:]"), screen.on_plot(200))
        screen.wait(lambda: set(screen.pane().shown[-1].values.tolist()) == {20})
    finally:
        for name in ("Profile", "Grid"):
            bench.client.set_layout(bench.client.sources()[0].id, name, "burst")


def test_a_trace_is_styled(bench, open_screen):
    screen = open_screen(bench, stacked(["Square"], **SMALL))
    screen.pause()
    screen.click(screen.on_target("legend"), times=2)
    dialog = screen.dialog(TraceDialog)
    screen.enter(dialog.alias, "<b>Gate</b>")
    screen.click(
        screen.on_widget(
            next(b for b in dialog.findChildren(QToolButton) if b.accessibleName() == PALETTE[3])
        )
    )
    screen.choose(dialog.choices["width_pt"], "4")
    screen.enter(dialog.per_division, "-1")
    screen.wait(lambda: FieldNote.of(dialog).text() == "Per division: must be more than 0")
    screen.enter(dialog.per_division, "2000 mV")
    screen.enter(dialog.offset, "0")
    screen.wait(lambda: {"<b>Gate</b>", "2 V/div", "-8 V", "8 V"} <= set(screen.texts()))
    ink = screen.where(rgba(PALETTE[3]), screen.pane().plot)
    assert np.median(ink.sum(axis=0)) == pytest.approx(4, abs=1)
    assert runs(ink.mean(axis=1) > 0.2).mean(axis=1) / len(ink) == pytest.approx(
        [0.5 - 3 / 16, 0.5], abs=0.01
    )


def test_an_axis_is_scaled_and_shifted(bench, open_screen):
    screen = open_screen(bench, stacked([Plot("Square", scaling="manual", per_division=1.0)], **SMALL))
    screen.settle()
    screen.click(screen.on_target("axis"), WHEEL_OUT, 2)
    screen.wait(lambda: "5 V/div" in screen.texts())
    row, axis = screen.row_of(0), screen.on_target("axis")
    screen.drag(axis, axis + QPoint(0, 60))
    screen.wait(lambda: screen.row_of(0) == pytest.approx(row + 60, abs=1))
    screen.click(screen.on_target("axis"), times=2)
    screen.wait(lambda: screen.state.panes[0].plots[0].scaling == "auto")


def test_modes_stack_traces_and_a_log_scale_has_decades(bench, open_screen):
    screen = open_screen(bench, stacked(["Sine", "Square"], **SMALL))
    screen.pause()
    screen.menu(screen.on_plot(100), "Mixed (a band each)")
    screen.move_away()
    sine, square = (np.flatnonzero(screen.ink(0, trace).any(axis=1)) for trace in (0, 1))
    assert sine[-1] < square[0]
    screen.menu(screen.on_plot(100), "Digital")
    screen.move_away()
    assert len(runs(screen.ink().mean(axis=1) > 0.3)) == 2
    screen.menu(screen.on_plot(100), "Normal (overlaid)")
    screen.menu(screen.on_target("legend"), "Log scale")
    screen.wait(lambda: screen.pane().shown[0].scale.is_log)
    assert screen.row_of(0.01) - screen.row_of(0.1) == pytest.approx(
        screen.row_of(0.1) - screen.row_of(1), abs=1
    )


def test_time_is_zoomed_panned_and_brought_back(bench, open_screen):
    screen = open_screen(bench, stacked(["Sine"], ["Square"], **SMALL))
    screen.settle()
    screen.click(screen.on_plot(300), WHEEL_OUT)
    screen.wait(lambda: (screen.timeline.is_live, screen.timeline.span_ns) == (True, 140 * MS_NS))
    screen.drag(screen.on_plot(300), screen.on_plot(400))
    screen.wait(lambda: screen.status.mode.text.startswith("HELD"))
    held = screen.timeline
    pointed_ns = held.interval.time_at(200 / screen.pane().plot.width_px)
    screen.drag(screen.on_plot(200, pane=1), screen.on_plot(350, pane=1))
    screen.wait(lambda: screen.column_of(pointed_ns) == pytest.approx(350, abs=0.01))
    screen.drag(screen.on_plot(350), screen.on_plot(500), holding="shift")
    screen.wait(lambda: screen.column_of(pointed_ns) == pytest.approx(0, abs=0.01))
    assert screen.timeline.span_ns == pytest.approx(held.span_ns * 150 / screen.pane().plot.width_px, abs=2)
    screen.click(screen.on_button("back"))
    screen.press("BackSpace")
    screen.wait(lambda: screen.timeline == held)
    screen.press("f")
    screen.wait(lambda: screen.timeline.span_ns > 1000 * MS_NS)
    screen.click(screen.on_button("live"))
    screen.choose(screen.window.view_bar.span, "20 µs")
    screen.wait(lambda: (screen.timeline.is_live, screen.timeline.span_ns) == (True, 20_000))
    screen.click(screen.on_plot(300), WHEEL_IN)
    screen.wait(lambda: not screen.timeline.is_live)
    screen.click(screen.on_plot(300), times=2)
    screen.wait(lambda: screen.timeline.is_live)


def test_one_pane_pauses_while_the_other_runs(bench, open_screen):
    screen = open_screen(bench, stacked(["Sine"], ["Sine"], **SMALL))
    screen.settle()
    screen.click(screen.on_target("pause"))
    screen.wait(lambda: "paused" in screen.texts())
    screen.move_away()
    # The paused view's last samples may still be on their way.
    screen.wait(lambda: screen.pane(1).timeline.stop_ns > screen.pane(0).timeline.stop_ns + 1500 * MS_NS)
    screen.settle()
    stop_ns, picture = screen.pane(1).timeline.stop_ns, screen.ink(0)
    screen.wait(lambda: screen.pane(1).timeline.stop_ns > stop_ns + 300 * MS_NS)
    assert (screen.ink(0) == picture).all()
    screen.press("p")
    screen.wait(lambda: screen.pane(0).timeline.is_live)


def test_the_light_theme_the_help_sheet_and_the_picture(bench, open_screen, tmp_path):
    screen = open_screen(bench, stacked(["Square"], **SMALL))
    screen.settle()
    screen.press("ctrl+t")
    screen.wait(lambda: screen.context.theme is LIGHT)
    screen.press("ctrl+p")
    screen.save_as(tmp_path / "shot")
    pixels = pixels_of(QImage(str(tmp_path / "shot.png")))
    assert pixels.shape[1::-1] == SMALL["size_pt"]
    assert (pixels == rgba(LIGHT.traces[0])[:3]).all(axis=2).sum() > 500
    assert np.median(pixels) > 230
    screen.press("F1")
    texts = {label.text() for label in screen.dialog(HelpSheet).findChildren(QLabel)}
    assert {"Space", "Pause", "Ctrl+1 to 8", "Ctrl+Z", "Shift+drag"} <= texts


def test_text_is_right_after_the_atlas_has_filled_up(bench, open_screen):
    screen = open_screen(bench, stacked([], **SMALL))
    screen.wait(lambda: screen.state.catalogue.signals)
    canvas = screen.window.canvas
    before = pixels_of(canvas.widget.grabFramebuffer())
    for number in range(200):
        (box,) = canvas._atlas.place([Label(f"{number}" + "W" * 100, 0, 0, 2000, DARK.text)])
        assert 0 < box.bottom_px <= SIDE_PX
    assert (pixels_of(canvas.widget.grabFramebuffer()) == before).all()


# Layouts

APART, MERGED = [["Sine"], ["Square"]], [["Sine", "Square"]]


@pytest.fixture(autouse=True)
def own_layouts(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def keys_in(session):
    return [[plot.key for plot in pane.plots] for pane in panes_of(session.tree)]


def pick(screen, submenu, text):
    """The first item of a submenu of the Layout button."""
    menu = screen.window.commands.layout_menu
    button = next(each for each in screen.window.view_bar.findChildren(QToolButton) if each.menu() is menu)
    # Qt 6.7 runs a button's menu in a loop of its own, which a wait for the click could never leave.
    outcome, timer = [], QTimer()

    def pick_once_open():
        if menu.isVisible():
            timer.stop()
            try:
                outcome.append(pick_from(screen, menu, submenu, text))
            finally:
                menu.close()

    timer.timeout.connect(pick_once_open)
    timer.start(10)
    screen.click(screen.on_widget(button))
    screen.wait(lambda: outcome)


def pick_from(screen, menu, submenu, text):
    screen.catch_up()
    action = next(each for each in menu.actions() if each.text() == submenu)
    screen.click(menu.mapToGlobal(menu.actionGeometry(action).center()))
    inner = action.menu()
    screen.wait(inner.isVisible)
    first = inner.actions()[0]
    assert first.text() == text
    middle = inner.mapToGlobal(inner.actionGeometry(first).center())
    screen.point(middle - QPoint(9, 0))
    screen.click(middle)
    screen.wait(lambda: not menu.isVisible())


def test_a_merge_and_a_drag_are_each_undone_in_one_step_and_redone(bench, open_screen):
    screen = open_screen(bench, stacked(*APART, **SMALL))
    screen.settle()
    first = deepcopy(screen.state.tree)
    border = screen.on_target("border", None)
    screen.drag(border, border + QPoint(0, 60))
    screen.click(screen.on_target("pause", 1))
    paused = screen.wait(lambda: dict(screen.navigation.paused))
    dragged = deepcopy(screen.state.tree)
    assert dragged != first
    screen.press("ctrl+1")
    screen.wait(lambda: screen.plotted() == MERGED)
    screen.press("ctrl+z")
    screen.wait(lambda: screen.state.tree == dragged)
    assert screen.navigation.paused == paused
    screen.press("ctrl+z")
    screen.wait(lambda: screen.state.tree == first)
    assert not screen.window.commands["undo"].isEnabled()
    screen.press("ctrl+shift+z", "ctrl+y")
    screen.wait(lambda: screen.plotted() == MERGED)


def test_a_layout_is_saved_under_a_name_opened_and_deleted(bench, open_screen):
    screen, name = open_screen(bench, stacked(*APART, **SMALL)), "../A/B"
    screen.settle()
    screen.press("ctrl+shift+s")
    screen.dialog(LineDialog)
    screen.submit(name)
    (saved,) = screen.wait(SavedLayouts().named)
    assert (saved.title, saved.path.parent.name) == (name, "layouts")
    screen.focus()
    screen.press("ctrl+1", "minus")
    screen.wait(lambda: screen.timeline.span_ns > SMALL["span_ns"])
    pick(screen, "Open", name)
    screen.wait(lambda: (screen.plotted(), screen.timeline.span_ns) == (APART, SMALL["span_ns"]))
    screen.press("ctrl+z")
    screen.wait(lambda: screen.plotted() == MERGED)

    screen.press("ctrl+shift+s")
    screen.dialog(LineDialog)
    screen.submit(name)
    screen.dialog(QMessageBox)
    screen.press("Return")  # Cancel.
    screen.focus()
    assert keys_in(saved.load()) == APART
    pick(screen, "Delete", name)
    question = screen.dialog(QMessageBox)
    screen.click(screen.on_widget(next(each for each in question.buttons() if each.text() == "Delete")))
    screen.wait(lambda: not SavedLayouts().named())


def test_a_second_window_leaves_the_first_ones_layout_and_loses_none_of_its_own(bench, open_screen, tmp_path):
    file = SessionFile(tmp_path / "session.conf")
    file.save(stacked(*APART, **SMALL))
    first, unchanged, second = open_screen(bench), open_screen(bench), open_screen(bench)
    second.press("ctrl+1")
    second.wait(lambda: second.plotted() == MERGED)
    second.close()
    assert (keys_in(file.load()), [keys_in(each.load()) for each in SavedLayouts().backups()]) == (
        APART,
        [MERGED],
    )
    first.focus()
    first.press("v")
    edited = first.wait(lambda: len(first.plotted()) == 3 and first.plotted())
    first.close()
    unchanged.close()
    assert (keys_in(file.load()), len(SavedLayouts().backups())) == (edited, 1)
    assert not list(tmp_path.glob(".*"))


def test_space_pauses_whatever_was_clicked_last(bench, open_screen):
    screen = open_screen(bench, stacked(*APART, **SMALL))
    screen.settle()
    search = screen.window.signal_tree.filter
    for place in (screen.on_button("cursors"), screen.on_signal("Word"), screen.on_widget(search)):
        was_paused = screen.navigation.is_paused
        screen.click(place)
        screen.press("space")
        screen.wait(lambda was_paused=was_paused: screen.navigation.is_paused != was_paused)
    screen.do("type", "a b")
    screen.wait(lambda: search.text() == "a b")
    assert (screen.navigation.is_paused, screen.state.session.has_cursors) == (True, True)
