"""The steps that Undo takes, and the names and backups of layouts."""

import pytest

from pipeline.errors import PipelineError
from pipeline.viewer.model.layout import Pane, Plot
from pipeline.viewer.model.state import Session
from pipeline.viewer.model.undo import SCALING_S, LayoutHistory
from pipeline.viewer.session.files import MAX_BACKUPS, SavedLayouts


@pytest.fixture(autouse=True)
def own_layouts(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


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


@pytest.mark.parametrize("name", ["", "x" * 61, "a\0b"])
def test_a_name_that_no_file_can_have_is_refused(name):
    with pytest.raises(PipelineError, match="1 to 60 printable"):
        SavedLayouts().path_of(name)


def test_only_the_newest_backups_are_kept():
    saved = SavedLayouts()
    for number in range(MAX_BACKUPS + 1):
        saved.back_up(Session(Pane([Plot(str(number))])))
    assert [each.load().tree.plots[0].key for each in saved.backups()] == list("87654321")
