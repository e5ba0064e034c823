"""Undo, named layouts, two windows on one session, and Space, with the real mouse and keys."""

from copy import deepcopy

import pytest
from PyQt6.QtCore import QPoint
from PyQt6.QtWidgets import QMessageBox, QToolButton

from pipeline.errors import PipelineError
from pipeline.viewer.dialogs.line import LineDialog
from pipeline.viewer.model.panes import Pane, Plot, panes_of
from pipeline.viewer.model.saved_layouts import MAX_BACKUPS, SavedLayouts
from pipeline.viewer.model.session import Session
from pipeline.viewer.model.session_file import SessionFile
from pipeline.viewer.model.undo import SCALING_S, LayoutHistory
from tests.viewer.producers import MS_NS, stacked

SMALL = {"size_pt": (1100, 560), "span_ns": 100 * MS_NS}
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
    screen.click(screen.on_widget(button))
    screen.wait(menu.isVisible)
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


def test_turns_of_a_wheel_are_one_step_and_a_new_change_ends_redo():
    pane = Pane([Plot("a")])
    history = LayoutHistory(pane)
    for per_division, now_s in ((2, 0), (5, SCALING_S / 2), (10, 2 * SCALING_S)):
        pane.plots = [Plot("a", scaling="manual", per_division=per_division)]
        history.record(pane, {}, now_s)
    assert history.undo().restore().plots[0].per_division == 5
    assert (history.undo().restore() is pane, pane.plots, history.undo()) == (True, [Plot("a")], None)
    pane.mode = "mixed"
    history.record(pane, {}, 9)
    assert not history.can_redo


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


@pytest.mark.parametrize("name", ["", "x" * 61, "a\0b"])
def test_a_name_that_no_file_can_have_is_refused(name):
    with pytest.raises(PipelineError, match="1 to 60 printable"):
        SavedLayouts().path_of(name)


def test_only_the_newest_backups_are_kept():
    saved = SavedLayouts()
    for number in range(MAX_BACKUPS + 1):
        saved.back_up(Session(Pane([Plot(str(number))])))
    assert [each.load().tree.plots[0].key for each in saved.backups()] == list("87654321")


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
