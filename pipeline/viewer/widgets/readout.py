"""The table beneath the panes: the cursors, and each measured trace's figures."""

from __future__ import annotations

import math

from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import QCheckBox, QHBoxLayout, QHeaderView, QSizePolicy, QVBoxLayout, QWidget

from pipeline.analysis.measurements import Statistics
from pipeline.quantities import duration_text, split_prefix
from pipeline.viewer.model.timeline import HOUR_NS, clock_text, shows_clock
from pipeline.viewer.model.units import NO_VALUE, quantity_text
from pipeline.viewer.render.scene import PaneScene, Scene, TraceScene
from pipeline.viewer.widgets.containers import lay_out, required
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.text import Cell, TextTable, plain_label, tool_tip

CURSOR_TITLES = "At A", "At B", "ΔV"
FIGURE_TITLES = "Min", "Max", "Pk-pk", "Mean", "RMS", "Std dev", "Frequency", "Rise", "Duty", "Invalid"
ROWS_SHARE = 1 / 6
"""Of the window's height. More rows are scrolled to, so that the table does not crowd out the panes."""
ROW_PT = 19
NAME_PT = 120
MAX_COLUMN_PT = 148
PADDING_PT = 2
SCROLL_BAR_PT = 16


class Readout(QWidget):
    """Cursor values and figures. It is hidden unless there are cursors, or a pane is measured."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self.cursor_label = plain_label()
        self.cursor_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.between_cursors = QCheckBox("Measure between the cursors")
        self.between_cursors.setChecked(context.state.session.measures_between)
        self.between_cursors.toggled.connect(
            lambda is_on: setattr(context.state.session, "measures_between", is_on)
        )
        self.table = table = TextTable(("Trace", *CURSOR_TITLES, *FIGURE_TITLES), 1)
        across, down = required(table.horizontalHeader()), required(table.verticalHeader())
        down.setMinimumSectionSize(ROW_PT)
        down.setDefaultSectionSize(ROW_PT)
        across.setSectionResizeMode(0, QHeaderView.ResizeMode.Interactive)
        across.resizeSection(0, NAME_PT)
        table.setSelectionMode(table.SelectionMode.NoSelection)
        table.setFrameShape(table.Shape.NoFrame)
        self._top = QWidget()
        lay_out(QHBoxLayout(self._top), (self.cursor_label, 1), self.between_cursors, margins=(4, 0, 0, 2))
        lay_out(QVBoxLayout(self), self._top, table, margins=(3, 0, 3, 2), spacing=0)
        self.hide()

    def refresh(self, scene: Scene) -> None:
        session, table = self._context.state.session, self.table
        timed = [placed for placed in scene.panes if placed.kind.has_waveforms]
        is_measured = any(placed.pane.is_measured and placed.shown for placed in timed)
        self.setVisible(session.has_cursors or is_measured)
        if self.isHidden():
            return
        self._top.setVisible(session.has_cursors)
        self.between_cursors.setVisible(is_measured)
        timeline = self._context.state.navigation.shared.timeline
        zero_ns = timeline.origin_ns if shows_clock(timeline) else None
        self.cursor_label.setText(_cursor_text(*session.cursors_ns, zero_ns))
        timed.sort(key=lambda placed: not placed.pane.is_measured)
        listed = [
            (each, shown)
            for each in timed
            for shown in each.traces
            if session.has_cursors or each.pane.is_measured
        ]
        figures = [self._figures(placed, shown) for placed, shown in listed]
        table.show_rows([self._row(*each, found) for each, found in zip(listed, figures, strict=True)])
        for row, ((_, shown), found) in enumerate(zip(listed, figures, strict=True)):
            item = required(table.item(row, 0))
            item.setForeground(QColor(*shown.colour))
            item.setToolTip(tool_tip(found.note if found and found.note else shown.title))
        shown_columns = [True] + [session.has_cursors] * len(CURSOR_TITLES)
        shown_columns += [is_measured] * len(FIGURE_TITLES)
        shown_columns[-1] &= any(found and found.invalid for found in figures)
        for column, is_shown in enumerate(shown_columns):
            table.setColumnHidden(column, not is_shown)
        max_rows = int(self._context.window.height() * ROWS_SHARE / ROW_PT)
        self._fit(min(len(listed), max_rows))

    def _fit(self, rows: int) -> None:
        table = self.table
        header, scroll_bar = required(table.horizontalHeader()), required(table.horizontalScrollBar())
        needed_pt = {
            column: max(table.sizeHintForColumn(column), header.sectionSizeHint(column)) + PADDING_PT
            for column in range(table.columnCount())
            if not table.isColumnHidden(column)
        }
        room_pt = table.width() - SCROLL_BAR_PT
        name_pt = min(max(needed_pt.pop(0), NAME_PT), room_pt // 3)
        # Even columns hold still as live figures change. They give way where that would hide the last.
        even_pt = min((room_pt - name_pt) // max(len(needed_pt), 1), MAX_COLUMN_PT)
        while even_pt > 0 and name_pt + sum(max(even_pt, each) for each in needed_pt.values()) > room_pt:
            even_pt -= 1
        table.setColumnWidth(0, name_pt)
        for column, width_pt in needed_pt.items():
            table.setColumnWidth(column, max(even_pt, width_pt))
        bar_pt = scroll_bar.sizeHint().height() if header.length() > table.width() - SCROLL_BAR_PT else 0
        table.setFixedHeight(header.sizeHint().height() + rows * ROW_PT + bar_pt + 1)

    def _figures(self, placed: PaneScene, shown: TraceScene) -> Statistics | None:
        place = placed.pane.id, shown.entry.answer_key if shown.entry else ""
        return self._context.poller.statistics.get(place) if placed.pane.is_measured else None

    def _row(self, placed: PaneScene, shown: TraceScene, found: Statistics | None) -> list[Cell]:
        place = placed.pane.id, shown.entry.answer_key if shown.entry else ""
        a, b = self._context.poller.cursor_values.get(place, (math.nan, math.nan))
        # A unit that takes no prefix is the same in each cell, and is said once.
        unit = shown.unit if split_prefix(shown.unit) else ""
        name = shown.title + f" ({shown.unit})" * (unit != shown.unit)
        cells = [Cell(name + " *" * bool(found and found.note))]
        cells += [Cell(quantity_text(value, unit)) for value in (a, b, b - a)]
        if found is None:
            is_coming = placed.pane.is_measured and shown.reading.extent is not None
            return cells + [Cell("…" * is_coming)] * len(FIGURE_TITLES)
        levels = found.minimum, found.maximum, found.peak_to_peak, found.mean, found.rms, found.deviation
        cells += [Cell(quantity_text(value, unit)) for value in levels]
        cells += [Cell(quantity_text(found.frequency_hz, "Hz")), Cell(quantity_text(found.rise_s, "s", 3))]
        cells += [Cell(quantity_text(100 * found.duty, "%", 3))]
        return [*cells, Cell(f"{found.invalid:,}", is_loss=found.invalid > 0)]


def _cursor_text(a_ns: int, b_ns: int, zero_ns: int | None) -> str:
    """A and B have the digits that tell them apart. Given the axis's zero, they are times of day."""
    apart_ns = b_ns - a_ns
    digits = 4 + max(len(str(max(abs(a_ns), abs(b_ns)))) - len(str(abs(apart_ns))), 0)
    a, b = (quantity_text(at_ns / 1e9, "s", digits) for at_ns in (a_ns, b_ns))
    if zero_ns is not None:
        a, b = (clock_text(zero_ns + at_ns, abs(apart_ns) / 1000) for at_ns in (a_ns, b_ns))
    apart = quantity_text(apart_ns / 1e9, "s") if abs(apart_ns) < HOUR_NS else duration_text(apart_ns)
    rate = quantity_text(1e9 / abs(apart_ns), "Hz") if apart_ns else NO_VALUE
    return f"A  {a}        B  {b}        Δt  {apart}        1/Δt  {rate}"
