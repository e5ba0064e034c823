"""Where the window's parts go."""

from __future__ import annotations

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QSplitter, QVBoxLayout, QWidget

SIDEBAR_PT = 232


def beside(signals: QWidget, shots: QWidget, canvas: QWidget) -> QSplitter:
    sidebar, splitter = QSplitter(Qt.Orientation.Vertical), QSplitter()
    for holder, first, second in ((sidebar, signals, shots), (splitter, sidebar, canvas)):
        holder.setHandleWidth(2)
        holder.addWidget(first)
        holder.addWidget(second)
        holder.setCollapsible(1, False)
    sidebar.setSizes([1000, 1200])
    splitter.setStretchFactor(1, 1)
    splitter.setSizes([SIDEBAR_PT, 1])
    return splitter


def column(head: QWidget, main: QWidget, *feet: QWidget) -> QWidget:
    widget = QWidget()
    layout = QVBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    for part in (head, main, *feet):
        layout.addWidget(part, int(part is main))
    return widget
