"""How each source's updates arrive, and what went wrong with them."""

from __future__ import annotations

from collections.abc import Sequence

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QGridLayout,
    QLabel,
    QPlainTextEdit,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from pipeline.client.hub import SourceInfo
from pipeline.protocol.messages import CycleStatistics
from pipeline.protocol.source_health import counted
from pipeline.text import printable
from pipeline.viewer.dialogs.form import plain_label
from pipeline.viewer.dialogs.histogram import CycleHistogram
from pipeline.viewer.dialogs.table import Cell, TextTable
from pipeline.viewer.model.units import NO_VALUE, quantity_text

SIZE_PX = 1200, 620
"""With its frame and a task bar, it fits a screen of 1280 by 720."""
TITLES = (
    *("Source", "State", "Received", "Lost", "Update\nrate", "Rate\nstd", "Sample\nrate"),
    *("Fragments\nper cycle", "Bytes\nper cycle", "Cycle\navg", "Cycle\nstd", "Cycle\nmin", "Cycle\nmax"),
    "Clock\nskew",
)


class StatisticsDialog(QDialog):
    def __init__(self, parent: QWidget | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Source statistics")
        self._sources: Sequence[SourceInfo] = ()
        self.table = TextTable(TITLES, text_columns=2)
        self.table.currentCellChanged.connect(self._show_details)
        self.heading = _heading("")
        self.histogram = CycleHistogram()
        self.counters = TextTable(("What", "Count"), text_columns=1)
        self.counters.setSelectionMode(TextTable.SelectionMode.NoSelection)
        self.counters.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.notes = QPlainTextEdit()
        self.notes.setReadOnly(True)
        self.notes.setPlaceholderText("None")
        buttons = QDialogButtonBox()
        buttons.addButton("Close", QDialogButtonBox.ButtonRole.RejectRole)
        buttons.rejected.connect(self.reject)

        details = QGridLayout()
        details.setHorizontalSpacing(14)
        details.setVerticalSpacing(6)
        headings = self.heading, _heading("Causes of loss, and other events"), _heading("Notes")
        parts = zip(headings, (self.histogram, self.counters, self.notes), (9, 7, 6), strict=True)
        for at, (heading, part, stretch) in enumerate(parts):
            details.addWidget(heading, 0, at)
            details.addWidget(part, 1, at)
            details.setColumnStretch(at, stretch)
        details.setRowStretch(1, 1)
        column = QVBoxLayout(self)
        column.setContentsMargins(14, 14, 14, 12)
        column.setSpacing(12)
        column.addWidget(self.table, 4)
        column.addLayout(details, 5)
        column.addWidget(buttons)
        self.resize(*SIZE_PX)
        self._show_details()

    @property
    def selected(self) -> SourceInfo | None:
        row = self.table.currentRow()
        return self._sources[row] if 0 <= row < len(self._sources) else None

    def show_sources(self, sources: Sequence[SourceInfo]) -> None:
        """The selection stays with its source, and nothing scrolls."""
        before, self._sources = self.selected, tuple(sources)
        row = next((at for at, source in enumerate(sources) if before and source.id == before.id), 0)
        with QSignalBlocker(self.table):
            self.table.setAutoScroll(False)
            self.table.show_rows([_row(source) for source in sources])
            if row != self.table.currentRow():
                self.table.setCurrentCell(row, 0)
            self.table.setAutoScroll(True)
        if sources and (header := self.table.horizontalHeader()):
            rows_px = (len(sources) + 1) * self.table.rowHeight(0)
            self.table.setMaximumHeight(header.sizeHint().height() + rows_px)
        self._show_details()

    def _show_details(self) -> None:
        source = self.selected
        self.heading.setText(
            printable(f"Cycle times of {source.label} ({source.addr})") if source else "No sources"
        )
        self.histogram.show_cycle(source.cycle if source else CycleStatistics())
        entries = counted(source.counters if source else {})
        self.counters.show_rows([(Cell(printable(each.words)), Cell(f"{each.total:,}")) for each in entries])
        notes = "\n\n".join(map(printable, source.notes if source else ()))
        if notes != self.notes.toPlainText() and (bar := self.notes.verticalScrollBar()):
            position = bar.value()
            self.notes.setPlainText(notes)
            bar.setValue(position)


def _heading(text: str) -> QLabel:
    label = plain_label(text)
    font = label.font()
    font.setBold(True)
    label.setFont(font)
    # A long label must not widen the dialog.
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return label


def _row(source: SourceInfo) -> list[Cell]:
    cycle = source.cycle
    figures = [
        quantity_text(float(cycle.rate_hz), "Hz"),
        quantity_text(float(cycle.rate_std_hz), "Hz", 3),
        quantity_text(float(source.samples_per_s), "S/s", 3),
        quantity_text(float(cycle.fragments_per_cycle), "", 3),
        f"{cycle.bytes_per_cycle:,.0f}",
        *(
            quantity_text(float(ms), "ms", 3)
            for ms in (cycle.average_ms, cycle.std_ms, cycle.min_ms, cycle.max_ms)
        ),
        f"{source.skew_ppm:+z,.1f} ppm",
    ]
    return [
        Cell(printable(source.label or source.addr)),
        Cell(printable(source.doubt or source.state), is_loss=source.state == "disconnected"),
        Cell(f"{source.total_received:,}"),
        Cell(f"{source.total_lost:,}", is_loss=source.total_lost > 0),
        *(Cell(figure if cycle.rate_hz else NO_VALUE) for figure in figures),
    ]
