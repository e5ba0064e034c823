"""The trigger's state at a glance, with how far its pre-window has filled or its capture has come."""

from __future__ import annotations

import html

from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent
from PyQt6.QtWidgets import QWidget

from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.render.theme import rgba
from pipeline.viewer.widgets.context import Context

SIZE_PT = 138, 23


class Badge(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self.text, self.fill, self._colour = "", 1.0, context.theme.dim_text
        self.setFixedSize(*SIZE_PT)

    def refresh(self) -> None:
        status = self._context.state.trigger
        notes = "".join(f"<br>{html.escape(note)}" for note in status.notes)
        self.setToolTip(f"<p>{status.capture_count:,} captures{notes}</p>")
        if (shown := self._describe()) != (self.text, self.fill, self._colour):
            self.text, self.fill, self._colour = shown
            self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802
        whole = QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(*self._colour[:3], 56))
            painter.drawRoundedRect(whole.adjusted(0, 0, (self.fill - 1) * whole.width(), 0), 3, 3)
            painter.setPen(QColor(*self._colour))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(whole, 3, 3)
            font = painter.font()
            font.setBold(True)
            painter.setFont(font)
            painter.drawText(whole, Qt.AlignmentFlag.AlignCenter, self.text)

    def _describe(self) -> tuple[str, float, Colour]:
        state, theme, status = self._context.state, self._context.theme, self._context.state.trigger
        if state.fault or "triggers" in self._context.poller.troubles:
            return "UNKNOWN", 0.0, theme.dim_text
        if status.state == "armed":
            fill = status.buffer_fill
            return "ARMED" + f" {int(100 * fill)}%" * (fill < 1), fill, theme.warning
        if status.state == "collecting":
            time_ns, _, post_ns = status.latched or (0, 0, 0)
            reached_ns = state.frame.newest_ns - time_ns
            return "COLLECTING", round(min(max(reached_ns / max(post_ns, 1), 0), 1), 2), rgba(theme.traces[1])
        if status.state == "triggered":
            return "STOPPED" if status.stopped else "TRIGGERED", 1.0, theme.good
        return "IDLE", 0.0, theme.dim_text
