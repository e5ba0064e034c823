"""The hub's recordings, beneath its shots. Each opens in a window of its own."""

from __future__ import annotations

import html
from collections.abc import Callable

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import QHBoxLayout, QListWidget, QListWidgetItem, QToolButton, QVBoxLayout, QWidget

from pipeline.protocol.recorder import RecordingInfo
from pipeline.text import printable
from pipeline.viewer.dialogs.form import plain_label
from pipeline.viewer.model.clock import moment_text
from pipeline.viewer.model.recording import extent_text, is_short, is_under_way
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.style import bar_style

MAX_TIP_NOTES = 12


class RecordingList(QWidget):
    """Newest first. It is hidden while there are none."""

    def __init__(self, context: Context, reopen: Callable[[RecordingInfo], object]) -> None:
        super().__init__()
        self._context = context
        self._listed: list[RecordingInfo] = []
        self.heading, self.view, self.open = plain_label(), QListWidget(), QToolButton()
        self.view.setFrameShape(self.view.Shape.NoFrame)
        self.view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.view.setSpacing(2)
        self.open.setText("Open")
        self.open.setToolTip("In a window of its own")
        self.open.setEnabled(False)
        open_chosen = context.slot(lambda: reopen(self._listed[self.view.currentRow()]))
        self.open.clicked.connect(open_chosen)
        self.view.itemActivated.connect(open_chosen)
        self.view.currentRowChanged.connect(lambda row: self.open.setEnabled(row >= 0))
        top = QHBoxLayout()
        top.addWidget(self.heading, 1)
        top.addWidget(self.open)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 3, 0, 0)
        column.setSpacing(3)
        column.addLayout(top)
        column.addWidget(self.view, 1)
        context.poller.stored.recordings_changed.connect(self._list)
        self.hide()

    def restyle(self) -> None:
        self.open.setStyleSheet(bar_style(self._context.theme))
        self._list()

    def _list(self) -> None:
        """The selection and the scroll stay where they were."""
        row, bar = self.view.currentRow(), self.view.verticalScrollBar()
        assert bar is not None
        chosen, scrolled = self._listed[row].name if row >= 0 else None, bar.value()
        self.view.clear()
        self._listed = list(self._context.state.recordings[::-1])
        for recording in self._listed:
            self.view.addItem(item := self._item(recording))
            if recording.name == chosen:
                self.view.setCurrentItem(item)
        self.view.scrollToBottom()  # This lays the rows out, and so gives the bar its range.
        bar.setValue(scrolled)
        self.heading.setText(f"Recordings ({len(self._listed):,})")
        self.setVisible(bool(self._listed))

    def _item(self, recording: RecordingInfo) -> QListWidgetItem:
        extent = "under way" if is_under_way(recording) else extent_text(recording)
        when, mark = moment_text(recording.start_ns), "⚠ " * is_short(recording)
        # Another day's is given to the minute, and without its year.
        facts = (
            f"{when[5:-3] if ' ' in when else when} · {'failed' if recording.state == 'failed' else extent}"
        )
        item = QListWidgetItem(f"{mark}{printable(recording.name)}\n{facts}")
        lines = map(printable, (recording.path, when, *recording.notes[:MAX_TIP_NOTES]))
        item.setToolTip(f"<p style='white-space: pre-wrap'>{html.escape(chr(10).join(lines))}</p>")
        if mark:
            item.setForeground(QColor(*self._context.theme.warning))
        return item
