"""The names and backups of layouts."""

import pytest

from pipeline.errors import PipelineError
from pipeline.viewer.model.layout import Pane, Plot
from pipeline.viewer.model.state import Session
from pipeline.viewer.session.files import MAX_BACKUPS, SavedLayouts


@pytest.fixture(autouse=True)
def own_layouts(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.mark.parametrize("name", ["", "x" * 61, "a\0b"])
def test_a_name_that_no_file_can_have_is_refused(name):
    with pytest.raises(PipelineError, match="1 to 60 printable"):
        SavedLayouts().path_of(name)


def test_only_the_newest_backups_are_kept():
    saved = SavedLayouts()
    for number in range(MAX_BACKUPS + 1):
        saved.back_up(Session(Pane([Plot(str(number))])))
    assert [each.load().tree.plots[0].key for each in saved.backups()] == list("87654321")
