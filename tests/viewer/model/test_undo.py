"""The steps that Undo takes."""

from pipeline.viewer.model.layout import Pane, Plot
from pipeline.viewer.model.undo import SCALING_S, LayoutHistory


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
