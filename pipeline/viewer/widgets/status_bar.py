"""The status bar: the view's mode, what is under the pointer, what is wrong, and what has been lost."""

from __future__ import annotations

import html
import time

from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent
from PyQt6.QtWidgets import QHBoxLayout, QSizePolicy, QToolButton, QWidget

from pipeline.text import printable
from pipeline.viewer.model.health import liveness
from pipeline.viewer.model.session_file import SessionFile
from pipeline.viewer.model.state import CONNECTING
from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.widgets import status
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.files import Files

MESSAGE_S = 10.0
PADDING_PT = 6
MAX_CHARACTERS = 600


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
        self.setToolTip(f"<p>{html.escape(text)}</p>" if text else "")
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


class StatusBar(QWidget):
    def __init__(self, context: Context, files: Files, session_file: SessionFile | None) -> None:
        super().__init__()
        self._context, self._session_file = context, session_file
        self._message, self._is_fault, self._said_s = "", False, 0.0
        policy = QSizePolicy.Policy
        self.mode, self.health, self.loss = Text(policy.Fixed), Text(policy.Maximum), Text(policy.Fixed)
        self.pointer, self.notice = Text(policy.Ignored), Text(policy.Maximum)
        self.cancel = QToolButton()
        self.cancel.clicked.connect(files.cancel_export)
        self.cancel.hide()
        row = QHBoxLayout(self)
        row.setContentsMargins(2, 0, 4, 1)
        row.setSpacing(2)
        for widget in (self.mode, self.pointer, self.notice, self.cancel, self.health, self.loss):
            row.addWidget(widget, int(widget is self.pointer))
        context.said.connect(self._say)
        files.progressed.connect(self._show_progress)

    def refresh(self) -> None:
        context, state, theme = self._context, self._context.state, self._context.theme
        is_fresh = state.navigation.shared.timeline.is_live and (bool(state.opened) or liveness(state)[1])
        self.mode.write(status.mode_text(state), theme.good if is_fresh else theme.warning)
        if time.monotonic() - self._said_s < MESSAGE_S and self._message:
            self.notice.write(self._message, theme.warning if self._is_fault else theme.good)
        else:
            faults = (
                state.fault,
                context.poller.troubles.get("holding", ""),  # Early, so that it is not cut off.
                self._session_file.fault if self._session_file else "",
                *context.poller.troubles.values(),
                *status.trigger_notes(state),
                *map(printable, state.recorder.warnings if state.recorder else ()),
            )
            self.notice.write("; ".join(dict.fromkeys(filter(None, faults))), theme.warning)
        if state.opened:
            return
        health, are_connected = status.health(state.sources)
        if state.fault == CONNECTING:
            self.health.write("", theme.dim_text)
        elif not state.is_answering:
            self.health.write("The hub is not answering", theme.lost, is_flagged=True)
        else:
            self.health.write(health, theme.dim_text if are_connected else theme.warning)
        loss, has_lost = status.loss(state.sources)
        self.loss.write(loss, theme.lost if has_lost else theme.dim_text, is_flagged=has_lost)

    def _say(self, text: str, is_fault: bool) -> None:
        self._message, self._is_fault, self._said_s = text, is_fault, time.monotonic()
        self.refresh()

    def _show_progress(self, percent: int) -> None:
        self.cancel.setText(f"Exporting, {percent} %: cancel")
        self.cancel.setVisible(percent >= 0)
