"""The rows of the shot list, newest first. Each has its whole label, and a box that overlays its shot."""

from __future__ import annotations

import html
from typing import Any

from PyQt6.QtCore import QAbstractListModel, QModelIndex, QRect, QRectF, QSize, Qt
from PyQt6.QtGui import QColor, QFont, QFontMetrics, QPainter
from PyQt6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from pipeline.protocol.recorder import ShotInfo
from pipeline.text import printable
from pipeline.viewer.model.clock import moment_text
from pipeline.viewer.model.recording import shot_lines, size_text
from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.render.theme import faded, shot_colour
from pipeline.viewer.widgets.context import Context

ROW_PT = 38
BOX_COLUMN_PT = 26
BOX_PT = 14
GAP_PT = 6
Align = Qt.AlignmentFlag


class ShotRows(QAbstractListModel):
    def __init__(self) -> None:
        super().__init__()
        self.shots: list[ShotInfo] = []

    def show_shots(self, shots: list[ShotInfo]) -> None:
        self.beginResetModel()
        self.shots = shots
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(self.shots)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        shot = self.shots[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return f"<p style='white-space: pre-wrap'>{html.escape(chr(10).join(shot_lines(shot)))}</p>"
        return printable(shot.name) if role == Qt.ItemDataRole.DisplayRole else None


class ShotDelegate(QStyledItemDelegate):
    def __init__(self, context: Context, view: QListView, rows: ShotRows) -> None:
        super().__init__(rows)
        self._context, self._view, self._rows = context, view, rows

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex) -> QSize:  # noqa: N802
        label, viewport = printable(self._rows.shots[index.row()].label), self._view.viewport()
        assert viewport is not None
        return QSize(0, ROW_PT + _wrapped_height_pt(option.fontMetrics, label, viewport.width()))

    def paint(self, painter: QPainter | None, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        assert painter is not None
        shot, theme, row = self._rows.shots[index.row()], self._context.theme, option.rect
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(row, QColor(*faded(theme.accent, 0.3)))
        painter.fillRect(row.left(), row.bottom(), row.width(), 1, QColor(*theme.background))
        self._paint_box(painter, shot, row)
        upper = QRect(
            row.left() + BOX_COLUMN_PT, row.top() + 3, row.width() - BOX_COLUMN_PT - 4, ROW_PT // 2 - 3
        )
        lower = upper.translated(0, upper.height())
        when = moment_text(shot.capture.time_ns)
        # Another day's is given to the minute, and without its year.
        _write(painter, upper, when[5:-3] if " " in when else when, theme.dim_text, Align.AlignRight)
        _write(painter, lower, size_text(shot.size_bytes), theme.dim_text, Align.AlignRight)
        if shot.notes:
            _write(painter, lower, "⚠", theme.warning)
        _write(painter, lower, "writing…" if shot.state == "writing" else "pinned" * shot.pinned, theme.good)
        painter.setPen(QColor(*theme.text))
        label, room = printable(shot.label), row.adjusted(BOX_COLUMN_PT, ROW_PT - 3, -4, 0)
        painter.drawText(room, _wrapping(option.fontMetrics, label, room.width()), label)
        bold = QFont(option.font)
        bold.setBold(True)
        painter.setFont(bold)
        _write(painter, upper, printable(shot.name), theme.text)
        painter.restore()

    def _paint_box(self, painter: QPainter, shot: ShotInfo, row: QRect) -> None:
        theme, overlay = self._context.theme, self._context.state.overlays.get(shot.name)
        box = QRectF(row.left() + 5.5, row.center().y() - BOX_PT / 2 + 0.5, BOX_PT, BOX_PT)
        colour = QColor(*shot_colour(overlay.colour_number, theme) if overlay else theme.dim_text)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(colour)
        painter.setBrush(colour if overlay else QColor(*theme.plot))
        painter.drawRoundedRect(box, 3, 3)
        if overlay:
            painter.setPen(QColor(*theme.plot))
            painter.drawText(box, Align.AlignCenter, "✓")


def _wrapping(metrics: QFontMetrics, label: str, width_pt: int) -> Qt.TextFlag:
    do_words_fit = all(metrics.horizontalAdvance(word) <= width_pt for word in label.split())
    return Qt.TextFlag.TextWordWrap if do_words_fit else Qt.TextFlag.TextWrapAnywhere


def _wrapped_height_pt(metrics: QFontMetrics, label: str, row_width_pt: int) -> int:
    room = QRect(0, 0, max(row_width_pt - BOX_COLUMN_PT - 4, 1), 0)
    return metrics.boundingRect(room, _wrapping(metrics, label, room.width()), label).height() if label else 0


def _write(painter: QPainter, room: QRect, text: str, colour: Colour, side: Align = Align.AlignLeft) -> None:
    """It takes its width out of the room."""
    metrics = painter.fontMetrics()
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room.width())
    painter.setPen(QColor(*colour))
    painter.drawText(room, side | Align.AlignVCenter | Qt.TextFlag.TextSingleLine, text)
    taken_pt = metrics.horizontalAdvance(text) + GAP_PT
    room.adjust(*((taken_pt, 0, 0, 0) if side == Align.AlignLeft else (0, 0, -taken_pt, 0)))
