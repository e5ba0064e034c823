"""The dialog that shows how each source's updates arrive, and what went wrong with them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from PyQt6.QtCore import QLineF, QRectF, QSignalBlocker, QSize, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent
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

from pipeline.protocol.messages import CycleStatistics
from pipeline.protocol.queries import SourceInfo
from pipeline.protocol.source_health import counted
from pipeline.text import printable
from pipeline.viewer.model.units import NO_VALUE, prefixed, quantity_text
from pipeline.viewer.widgets.containers import lay_out, required
from pipeline.viewer.widgets.text import Cell, TextTable, bold_label

SIZE_PX = 1200, 620
"""With its frame and a task bar, it fits a screen of 1280 by 720."""
TITLES = (
    *("Source", "State", "Received", "Lost", "Update\nrate", "Rate\nstd", "Sample\nrate"),
    *("Fragments\nper cycle", "Bytes\nper cycle", "Cycle\navg", "Cycle\nstd", "Cycle\nmin", "Cycle\nmax"),
    "Clock\nskew",
)
PADDING_PX = 10
MARGINS_PX = 14, 14, 14, 12
_CENTRED = Qt.AlignmentFlag.AlignCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class StatisticsDialog(QDialog):
    """A row for each source, and the details of the selected one."""

    def __init__(self, parent: QWidget | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Source statistics")
        self._sources: Sequence[SourceInfo] = ()
        self.table = TextTable(TITLES, text_columns=2)
        self.table.currentCellChanged.connect(self._show_details)
        self.heading = _heading("")
        self.histogram = _CycleHistogram()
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
        lay_out(QVBoxLayout(self), (self.table, 4), (details, 5), buttons, margins=MARGINS_PX, spacing=12)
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
        if sources:
            rows_px = (len(sources) + 1) * self.table.rowHeight(0)
            self.table.setMaximumHeight(required(self.table.horizontalHeader()).sizeHint().height() + rows_px)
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
        bar = required(self.notes.verticalScrollBar())
        if notes != self.notes.toPlainText():
            position = bar.value()
            self.notes.setPlainText(notes)
            bar.setValue(position)


def _heading(text: str) -> QLabel:
    label = bold_label(text)
    # A long label must not widen the dialog.
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return label


def _row(source: SourceInfo) -> list[Cell]:
    cycle = source.cycle
    times_ms = cycle.average_ms, cycle.std_ms, cycle.min_ms, cycle.max_ms
    figures = [
        quantity_text(float(cycle.rate_hz), "Hz"),
        quantity_text(float(cycle.rate_std_hz), "Hz", 3),
        quantity_text(float(source.samples_per_s), "S/s", 3),
        quantity_text(float(cycle.fragments_per_cycle), "", 3),
        f"{cycle.bytes_per_cycle:,.0f}",
        *(quantity_text(float(ms), "ms", 3) for ms in times_ms),
        f"{source.skew_ppm:+z,.1f} ppm",
    ]
    return [
        Cell(printable(source.label or source.addr)),
        Cell(printable(source.doubt or source.state), is_loss=source.state == "disconnected"),
        Cell(f"{source.total_received:,}"),
        Cell(f"{source.total_lost:,}", is_loss=source.total_lost > 0),
        *(Cell(figure if cycle.rate_hz else NO_VALUE) for figure in figures),
    ]


class _CycleHistogram(QWidget):
    """The histogram of a source's cycle times."""

    def __init__(self) -> None:
        super().__init__()
        self.cycle = CycleStatistics()
        self.setMinimumSize(QSize(320, 180))

    def show_cycle(self, cycle: CycleStatistics) -> None:
        if cycle != self.cycle:
            self.cycle = cycle
            self.update()

    def time_axis(self, intervals: int) -> tuple[str, list[str]]:
        """Its title, and labels at even steps from the shortest cycle to the longest."""
        power, unit = prefixed(self.cycle.max_ms, "ms")
        low, high = self.cycle.min_ms / 10.0**power, self.cycle.max_ms / 10.0**power
        step = (high - low) / intervals
        decimals = min(max(1 - math.floor(math.log10(step)), 0), 6) if 0 < step < math.inf else 3
        return f"Cycle time ({unit})", [f"{low + at * step:.{decimals}f}" for at in range(intervals + 1)]

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802 (Qt's name)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self.palette().base())
            painter.setPen(self._ink(0.18))
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            if max(self.cycle.histogram, default=0) > 0:
                self._draw_chart(painter)
            else:
                painter.setPen(self._ink(0.6))
                painter.drawText(self.rect(), _CENTRED, "No cycles to show")

    def _draw_chart(self, painter: QPainter) -> None:
        counts, metrics = self.cycle.histogram, self.fontMetrics()
        line_px, step = metrics.height(), _count_step(max(counts))
        top = -(-max(counts) // step) * step
        labels_px = metrics.horizontalAdvance(f"{max(top, 100):,}")
        left_px, bottom_px = line_px + labels_px + 2.2 * PADDING_PX, 2 * line_px + 1.6 * PADDING_PX
        plot = QRectF(self.rect()).adjusted(left_px, line_px, -2 * line_px, -bottom_px)
        for count in range(0, top + 1, step):
            y = round(plot.bottom() - plot.height() * count / top)
            painter.setPen(self._ink(0.1 if count else 0.4))
            painter.drawLine(QLineF(plot.left(), y, plot.right(), y))
            painter.setPen(self._ink(0.75))
            painter.drawText(QRectF(0, y - line_px, plot.left() - 6, 2 * line_px), _RIGHT, f"{count:,}")
        bin_px = plot.width() / len(counts)
        for at, count in enumerate(counts):
            if count > 0:  # One late cycle among thousands is what the reader is looking for.
                height_px = max(round(plot.height() * count / top), 2)
                left, right = round(plot.left() + at * bin_px) + 1, round(plot.left() + (at + 1) * bin_px) - 1
                bottom = round(plot.bottom())
                painter.fillRect(
                    left, bottom - height_px, right - left, height_px, self.palette().highlight()
                )
        self._draw_axes(painter, plot)

    def _draw_axes(self, painter: QPainter, plot: QRectF) -> None:
        line_px, intervals = self.fontMetrics().height(), 5 if plot.width() > 400 else 2
        title, labels = self.time_axis(intervals)
        for at, label in enumerate(labels):
            x = plot.left() + plot.width() * at / intervals
            painter.drawLine(QLineF(x, plot.bottom(), x, plot.bottom() + 4))
            painter.drawText(QRectF(x - 60, plot.bottom() + 5, 120, line_px), _CENTRED, label)
        painter.drawText(
            QRectF(plot.left(), plot.bottom() + line_px + 8, plot.width(), line_px), _CENTRED, title
        )
        painter.rotate(-90)
        painter.drawText(QRectF(-plot.bottom(), PADDING_PX - 2, plot.height(), line_px), _CENTRED, "Cycles")

    def _ink(self, opacity: float) -> QColor:
        colour = QColor(self.palette().text().color())
        colour.setAlphaF(opacity)
        return colour


def _count_step(highest: int) -> int:
    """A round number, of which five or fewer reach it."""
    decade = 10 ** max(len(str(highest)) - 2, 0)
    return int(next(factor * decade for factor in (1, 2, 5, 10, 20) if 5 * factor * decade >= highest))
