"""The dialogs, in real windows."""

from dataclasses import replace

import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QPalette
from PyQt6.QtWidgets import QLabel

from pipeline.protocol.messages import CycleStatistics
from pipeline.protocol.queries import SourceInfo
from pipeline.protocol.settings import Calibration
from pipeline.protocol.source_settings import SourceSettings
from pipeline.viewer.widgets.recordings import RecordingDialog
from pipeline.viewer.widgets.source_statistics import StatisticsDialog
from pipeline.viewer.widgets.sources import CalibrationDialog, SourceDialog

ENTRY = Calibration(source="rig", signal="<b>Ip</b>", scale=1 / 3, offset=-2.0, unit="kA")
CYCLE = CycleStatistics(
    rate_hz=1000.0,
    rate_std_hz=12.5,
    fragments_per_cycle=3.0,
    bytes_per_cycle=4008.0,
    average_ms=1.0,
    std_ms=0.0125,
    min_ms=0.9,
    max_ms=1.4,
    histogram=(1000, *[0] * 18, 1),
)


def source(number, **changes):
    info = SourceInfo(
        f"s{number}", f"rig {number}", "127.0.0.1:1", "connected", 12_345, 0, {}, CYCLE, 1e6, -5
    )
    return replace(info, **changes)


@pytest.fixture
def show(qtbot):
    def show(dialog):
        qtbot.addWidget(dialog)
        with qtbot.waitExposed(dialog):
            dialog.show()
        return dialog

    return show


@pytest.fixture
def fill(qtbot):
    """Types into fields, presses Enter, and returns what was submitted."""

    def fill(dialog, **texts):
        submitted = []
        dialog.submitted.connect(submitted.append)
        for name, text in texts.items():
            qtbot.keyClick(dialog.fields[name], Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
            qtbot.keyClicks(dialog.fields[name], text)
        qtbot.keyClick(next(iter(dialog.fields.values())), Qt.Key.Key_Return)
        return submitted

    return fill


def texts_of(table, row):
    return [table.item(row, column).text() for column in range(table.columnCount())]


def pixels_of(widget, colour):
    image = widget.grab().toImage()
    return [
        (x, y)
        for x in range(image.width())
        for y in range(image.height())
        if image.pixel(x, y) == colour.rgb()
    ]


def test_a_source_is_submitted_refused_and_accepted(show, fill, qtbot):
    dialog = show(SourceDialog(None))
    assert fill(dialog, addr=" 127.0.0.1 ") == [SourceSettings(addr="127.0.0.1:44500", label="")]
    assert (dialog.isVisible(), dialog.isEnabled(), fill(dialog)) == (True, False, [])
    dialog.refuse("<b>taken</b>")
    assert (dialog.isEnabled(), dialog.fault.text()) == (True, "<b>taken</b>")
    assert dialog.fault.textFormat() == Qt.TextFormat.PlainText
    typed = {
        "label": "rig",
        "multicast_group": "239.0.0.1",
        "data_port": "5",
        "interface": "lo",
        "clock": "t",
    }
    assert fill(dialog, **typed) == [SourceSettings(addr="127.0.0.1:44500", **typed)]
    assert dialog.fault.text() == ""
    dialog.accept()
    assert not dialog.isVisible()


@pytest.mark.parametrize(
    ("typed", "fault"),
    [
        ({}, "Address: type the producer's HOST:PORT"),
        ({"addr": "127.0.0.1:99999"}, "Address: '127.0.0.1:99999' is not HOST:PORT"),
        ({"addr": "127.0.0.1", "multicast_group": "127.0.0.2"}, "Multicast group: '127.0.0.2' is not"),
        ({"addr": "127.0.0.1", "multicast_group": "239.0.0.1", "data_port": "x"}, 'Data port: "x" is not'),
        ({"addr": "127.0.0.1", "label": "x" * 257}, "Label: "),
    ],
)
def test_a_sources_faults_are_shown_inline(show, fill, typed, fault):
    dialog = show(SourceDialog(None))
    assert (fill(dialog, **typed), dialog.isEnabled()) == ([], True)
    assert dialog.fault.text().startswith(fault)
    field = dialog.fields[next(reversed(typed), "addr")]
    assert dialog.focusWidget() is field
    dialog.layout().activate()
    assert 0 < dialog.fault.y() - field.geometry().bottom() < field.height()


def test_a_recordings_duration_shows_how_it_is_understood(show, fill):
    dialog = show(RecordingDialog(None, None, ()))
    assert fill(dialog, duration_s="0") == []
    assert dialog.fault.text() == "Duration: must be more than 0 s, not 0 s"
    (started,) = fill(dialog, duration_s="5m", pre_roll_s="2,5 ms")
    assert (started.duration_s, started.pre_roll_s) == (300, 0.0025)
    assert [dialog.fields[name].meaning.text() for name in ("duration_s", "pre_roll_s")] == [
        "= 5 min",
        "= 2.5 ms",
    ]


def test_tab_goes_down_the_fields(show, qtbot):
    dialog = show(CalibrationDialog(None, ENTRY, ""))
    for field in dialog.fields.values():
        assert dialog.focusWidget() is field
        qtbot.keyClick(field, Qt.Key.Key_Tab)
    assert dialog.focusWidget() in dialog.buttons.buttons()


def test_a_calibration_is_edited_checked_and_reset(show, fill, qtbot):
    dialog = show(CalibrationDialog(None, ENTRY, "V"))
    (name,) = (label for label in dialog.findChildren(QLabel) if "Ip" in label.text())
    assert name.textFormat() == Qt.TextFormat.PlainText
    assert fill(dialog) == [ENTRY]
    dialog.refuse("no token")
    for scale, fault in [
        ("0", "Scale: 0 would flatten"),
        ("1,500", "Scale: 1,500 could mean"),
        ("2m", 'Scale: "2m" could be in mA'),
    ]:
        assert fill(dialog, scale=scale) == []
        assert dialog.fault.text().startswith(fault)
    (entry,) = fill(dialog, scale="-2,5 A", offset="1.5 MA")
    assert (entry.signal, entry.scale, entry.offset, entry.unit) == (ENTRY.signal, -0.0025, 1500, "kA")
    dialog.refuse("no token")
    (entry,) = fill(dialog, scale="2 mT", offset="0", unit="mT")
    assert (entry.scale, dialog.fields["scale"].meaning.text()) == (2, "= 2 mT per V")
    dialog.refuse("no token")
    (reset,) = (button for button in dialog.buttons.buttons() if button.text() == "Reset")
    qtbot.mouseClick(reset, Qt.MouseButton.LeftButton)
    assert fill(dialog) == [Calibration(source="rig", signal=ENTRY.signal)]


def test_statistics_show_each_figure_and_fit_a_small_screen(show):
    dialog = show(StatisticsDialog(None))
    assert dialog.heading.text() == "No sources"
    troubled = source(
        1, total_lost=10, counters={"late_updates": 1200, "restarts": 0}, notes=("<i>a</i>", "b")
    )
    dialog.show_sources([troubled, source(2, label="x" * 256, state="connecting", cycle=CycleStatistics())])
    assert texts_of(dialog.table, 0) == [
        *("rig 1", "connected", "12,345", "10", "1 kHz", "12.5 Hz", "1 MS/s", "3", "4,008"),
        *("1 ms", "12.5 µs", "900 µs", "1.4 ms", "-5.0 ppm"),
    ]
    assert set(texts_of(dialog.table, 1)[4:]) == {"—"}
    assert (dialog.counters.rowCount(), texts_of(dialog.counters, 0)) == (
        1,
        ["updates that came too late", "1,200"],
    )
    assert dialog.notes.toPlainText() == "<i>a</i>\n\nb"
    assert dialog.histogram.time_axis(2) == ("Cycle time (ms)", ["0.90", "1.15", "1.40"])
    dialog.table.selectRow(1)
    dialog.grab()
    assert (dialog.width(), dialog.height(), dialog.table.horizontalScrollBar().maximum()) == (1200, 620, 0)


def test_loss_and_bars_take_the_palettes_colours(show):
    dialog = show(StatisticsDialog(None))
    palette, red, green = dialog.palette(), QColor(255, 0, 0), QColor(0, 200, 0)
    palette.setColor(QPalette.ColorRole.BrightText, red)
    palette.setColor(QPalette.ColorRole.Highlight, green)
    dialog.setPalette(palette)

    def redness():
        cell = dialog.table.visualItemRect(dialog.table.item(0, 3))
        colour = dialog.table.viewport().grab(cell).toImage().pixelColor(2, 2)
        return colour.red() - colour.green()

    dialog.show_sources([source(1)])
    assert redness() <= 0
    dialog.show_sources([source(1, total_lost=1)])
    assert redness() > 20
    bars, middle_px = pixels_of(dialog.histogram, green), dialog.histogram.width() / 2
    assert len({y for x, y in bars if x < middle_px}) > 100
    assert len({y for x, y in bars if x > middle_px}) == 2


def test_selection_and_scrolling_survive_a_refresh(show, qtbot):
    dialog = show(StatisticsDialog(None))
    notes = tuple(f"note {number}" for number in range(50))
    sources = [source(number, notes=notes) for number in range(40)]
    dialog.show_sources(sources)
    cell = dialog.table.visualItemRect(dialog.table.item(3, 0))
    qtbot.mouseClick(dialog.table.viewport(), Qt.MouseButton.LeftButton, pos=cell.center())
    bars = dialog.table.verticalScrollBar(), dialog.notes.verticalScrollBar()
    qtbot.waitUntil(lambda: all(bar.maximum() > 20 for bar in bars))
    for bar in bars:
        bar.setValue(20)
    dialog.show_sources([replace(each, total_received=1, notes=(*notes, "new")) for each in sources[1:]])
    dialog.grab()
    assert (dialog.selected.id, [bar.value() for bar in bars]) == ("s3", [20, 20])
    assert {index.row() for index in dialog.table.selectedIndexes()} == {2}
    dialog.show_sources([])
    assert (dialog.selected, dialog.notes.toPlainText()) == (None, "")
