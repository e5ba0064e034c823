"""The histogram of a source's cycle times."""

from __future__ import annotations

import math

from PyQt6.QtCore import QLineF, QRectF, QSize, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent
from PyQt6.QtWidgets import QWidget

from pipeline.protocol.messages import CycleStatistics
from pipeline.viewer.model.units import prefixed

PADDING_PX = 10
_CENTRED = Qt.AlignmentFlag.AlignCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class CycleHistogram(QWidget):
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
