"""Every trace has an axis, nothing is cut off on a small laptop, and keys move the cursors."""

from contextlib import ExitStack

import numpy as np
import pytest

from pipeline import Signal
from pipeline.viewer.model.panes import Pane, Plot, grid
from pipeline.viewer.model.session import Session
from pipeline.viewer.widgets.trace_dialog import TraceDialog
from tests.support.hub import RunningHub
from tests.viewer.producers import MS_NS, attach, stacked, streaming

LAPTOP = {"size_pt": (1280, 800), "span_ns": 200 * MS_NS}
LEVELS = {
    "high": (100, ""),
    "low": (60, ""),
    "PlasmaCurrentFromRogowskiCoil": (-412_345.6, "A"),
    "LineAveragedElectronDensity": (2.5, "1e19 m^-3"),
    "LoopVoltageAtTheMidplane": (-0.0123456, "V"),
}


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    """A hub whose signals stay at their levels."""
    signals = [Signal(name, "float64", unit=unit) for name, (_, unit) in LEVELS.items()]
    values = {name: level for name, (level, _) in LEVELS.items()}
    with ExitStack() as stack:
        running = RunningHub(tmp_path_factory.mktemp("hub"))
        stack.callback(running.stop)
        stack.enter_context(streaming(attach(stack, running, signals), lambda _: values))
        yield running


def axes(screen):
    return [[each.title for each in band.axes] for band in screen.pane().bands]


def test_traces_share_a_scale_until_parted_and_each_has_an_axis(levels, open_screen):
    current = "PlasmaCurrentFromRogowskiCoil"
    screen = open_screen(levels, stacked(["high", "low", current], **LAPTOP))
    screen.wait(lambda: axes(screen) == [["high", current]])
    high_row, low_row = (np.flatnonzero(screen.ink(0, trace).any(axis=1)).mean() for trace in (0, 1))
    assert (high_row, low_row) == pytest.approx((screen.row_of(100), screen.row_of(60)), abs=1.5)
    assert "A (right)" in screen.texts()

    screen.click(screen.on_target("legend", matches=lambda shown: shown.title == "low"), times=2)
    dialog = screen.dialog(TraceDialog)
    assert (dialog.per_division.text(), dialog.offset.text()) == ("2", "60")
    dialog.close()
    screen.focus()
    screen.menu(screen.on_target("legend", matches=lambda shown: shown.title == "low"), "Own scale")
    screen.wait(lambda: axes(screen) == [["low", "high"], [current]])  # The click brought it to the left.
    screen.close()
    reopened = open_screen(levels)
    reopened.wait(lambda: axes(reopened) == [["high", "low"], [current]])


def test_legends_and_measurements_are_whole_and_keys_move_the_cursors(levels, open_screen):
    tree = grid([Pane(list(map(Plot, LEVELS))), Pane([Plot("high")]), Pane(), Pane()], 2, 2)
    screen = open_screen(levels, Session(tree, **LAPTOP))
    screen.wait(lambda: len(axes(screen)) == 2 and all(axes(screen)))
    screen.press("m", "j", "shift+Right", "period", "j", "shift+Left", "comma", "comma")
    screen.wait(lambda: screen.state.session.cursors_ns == (-135_800_000, -64_400_000))
    screen.wait(lambda: screen.readout(4).get("At B") == screen.readout(4).get("Mean") == "-12.35 mV")

    labels, width_px = screen.window.drawing().labels, screen.window.canvas.text_width_px
    assert {*LEVELS, "1e19 m^-3", "V (right)"} <= {label.text for label in labels}
    assert [label.text for label in labels if width_px(label.text, label.is_bold) > label.room_px] == []
    table = screen.window.readout.table
    assert table.horizontalHeader().length() <= table.viewport().width()
    shown = [column for column in range(table.columnCount()) if not table.isColumnHidden(column)]
    assert all(table.columnWidth(column) >= table.sizeHintForColumn(column) for column in shown)
