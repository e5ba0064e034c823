"""A table of plain text that is refreshed in place, so that it does not scroll or flicker."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from PyQt6.QtCore import QModelIndex, Qt
from PyQt6.QtGui import QColor, QPainter
from PyQt6.QtWidgets import (
    QHeaderView,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableWidget,
    QTableWidgetItem,
)

LOSS_ROLE = Qt.ItemDataRole.UserRole
PADDING_PX = 20
MARGIN_PX = 3
"""What the style leaves beside a cell's text."""


class Cell(NamedTuple):
    text: str
    is_loss: bool = False


class _LossDelegate(QStyledItemDelegate):
    """It reads the palette as it paints, so follows the theme, and shows loss in a selected row too."""

    def paint(self, painter: QPainter | None, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        if painter is None or not index.data(LOSS_ROLE):
            super().paint(painter, option, index)
            return
        colour = option.palette.brightText().color()
        painter.save()
        painter.fillRect(option.rect, option.palette.base())
        painter.fillRect(option.rect, QColor(colour.red(), colour.green(), colour.blue(), 36))
        painter.setPen(colour)
        alignment = index.data(Qt.ItemDataRole.TextAlignmentRole)
        painter.drawText(option.rect.adjusted(MARGIN_PX, 0, -MARGIN_PX, 0), alignment, index.data())
        painter.restore()


class TextTable(QTableWidget):
    """The first column takes the spare width. The others only ever grow, so figures do not dance."""

    def __init__(self, titles: Sequence[str], text_columns: int) -> None:
        """Columns after the first `text_columns` hold figures."""
        super().__init__(0, len(titles))
        self._alignments = [
            Qt.AlignmentFlag.AlignVCenter
            | (Qt.AlignmentFlag.AlignLeft if column < text_columns else Qt.AlignmentFlag.AlignRight)
            for column in range(len(titles))
        ]
        self.setItemDelegate(_LossDelegate(self))
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setAlternatingRowColors(True)
        across, down = self.horizontalHeader(), self.verticalHeader()
        assert across is not None and down is not None  # noqa: PT018
        down.hide()
        down.setDefaultSectionSize(self.fontMetrics().height() + 10)
        across.setHighlightSections(False)
        across.setSectionsClickable(False)
        across.setMinimumSectionSize(6 * self.fontMetrics().averageCharWidth())
        across.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column, title in enumerate(titles):
            # Fusion leaves no room between a title and the line on its right.
            item = QTableWidgetItem("\n".join(f"{line}\N{NO-BREAK SPACE}" for line in title.split("\n")))
            item.setTextAlignment(self._alignments[column])
            self.setHorizontalHeaderItem(column, item)
            if column:
                self.setColumnWidth(column, self._width_px(title))

    def show_rows(self, rows: Sequence[Sequence[Cell]]) -> None:
        self.setRowCount(len(rows))
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if (item := self.item(row, column)) is None:
                    self.setItem(row, column, item := QTableWidgetItem())
                    item.setTextAlignment(self._alignments[column])
                item.setData(LOSS_ROLE, cell.is_loss)
                if item.text() != cell.text:
                    item.setText(cell.text)
                    if column and (width_px := self._width_px(cell.text)) > self.columnWidth(column):
                        self.setColumnWidth(column, width_px)

    def _width_px(self, text: str) -> int:
        return max(map(self.fontMetrics().horizontalAdvance, text.split("\n"))) + PADDING_PX
