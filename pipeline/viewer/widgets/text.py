"""Labels, tables and tool tips for text that may have come from the network, and so must stay plain."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from PyQt6.QtCore import QModelIndex, QSize, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPalette
from PyQt6.QtWidgets import (
    QHeaderView,
    QLabel,
    QSizePolicy,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.widgets.containers import required
from pipeline.viewer.widgets.style import bold

LOSS_ROLE = Qt.ItemDataRole.UserRole
PADDING_PX = 20
MARGIN_PX = 3
"""What the style leaves beside a cell's text."""
PADDING_PT = 6
MAX_CHARACTERS = 600
MENU_CHARACTERS = 80


def plain_label(text: str = "", role: QPalette.ColorRole = QPalette.ColorRole.WindowText) -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setForegroundRole(role)
    label.setText(text)
    return label


def bold_label(text: str) -> QLabel:
    label = plain_label(text)
    label.setFont(bold(label.font()))
    return label


def tool_tip(*lines: str) -> str:
    """Qt takes a tool tip for rich text, which names from the network must never become."""
    return f"<p>{'<br>'.join(map(html.escape, lines))}</p>"


def spaced_tool_tip(lines: Iterable[str]) -> str:
    """Like `tool_tip`, but runs of spaces are kept, as in a label or a path."""
    return f"<p style='white-space: pre-wrap'>{html.escape(chr(10).join(lines))}</p>"


def cut_short(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[:characters] + "…"


def menu_text(text: str) -> str:
    """In a menu, `&` would mark a key."""
    return text[:MENU_CHARACTERS].replace("&", "&&")


class Text(QWidget):
    """Plain text that is cut short rather than widen the window, with the whole of it as a tool tip."""

    def __init__(self, policy: QSizePolicy.Policy) -> None:
        super().__init__()
        self.text, self.colour, self.is_flagged = "", (0, 0, 0, 255), False
        self.setSizePolicy(policy, QSizePolicy.Policy.Fixed)

    def write(self, text: str, colour: Colour, *, is_flagged: bool = False) -> None:
        text = text[:MAX_CHARACTERS]
        if (text, colour, is_flagged) == (self.text, self.colour, self.is_flagged):
            return
        before = self.sizeHint()
        self.text, self.colour, self.is_flagged = text, colour, is_flagged
        self.setToolTip(tool_tip(text) if text else "")
        if self.sizeHint() != before and self.sizePolicy().horizontalPolicy() != QSizePolicy.Policy.Ignored:
            self.updateGeometry()
        self.update()

    def sizeHint(self) -> QSize:  # noqa: N802
        # In steps, so that a figure that changes does not nudge its neighbours.
        metrics = self.fontMetrics()
        return QSize(
            -(-metrics.horizontalAdvance(self.text) // 12) * 12 + 2 * PADDING_PT + 2, metrics.height() + 6
        )

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802
        room = self.rect().adjusted(PADDING_PT, 0, -PADDING_PT, 0)
        with QPainter(self) as painter:
            if self.is_flagged:
                painter.fillRect(self.rect().adjusted(0, 1, 0, -1), QColor(*self.colour))
            painter.setPen(QColor("white") if self.is_flagged else QColor(*self.colour))
            text = self.fontMetrics().elidedText(self.text, Qt.TextElideMode.ElideRight, room.width())
            painter.drawText(room, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)


class Cell(NamedTuple):
    """One cell of a `TextTable`. A loss is shown in red."""

    text: str
    is_loss: bool = False


class TextTable(QTableWidget):
    """A table that is refreshed in place, so that it does not scroll or flicker.

    The first column takes the spare width. The others only ever grow, so that figures hold still.
    """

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
        across, down = required(self.horizontalHeader()), required(self.verticalHeader())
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
                item = self.item(row, column)
                if item is None:
                    item = QTableWidgetItem()
                    self.setItem(row, column, item)
                    item.setTextAlignment(self._alignments[column])
                item.setData(LOSS_ROLE, cell.is_loss)
                if item.text() != cell.text:
                    item.setText(cell.text)
                    width_px = self._width_px(cell.text)
                    if column and width_px > self.columnWidth(column):
                        self.setColumnWidth(column, width_px)

    def _width_px(self, text: str) -> int:
        return max(map(self.fontMetrics().horizontalAdvance, text.split("\n"))) + PADDING_PX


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
