"""Space pauses. A field of text that was clicked last would keep the key for itself."""

from __future__ import annotations

from PyQt6.QtCore import QEvent, QObject, Qt
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QLineEdit, QWidget


class SpaceKey(QObject):
    """Gives Space to the window's short cut from a field that is empty, where it would mean nothing."""

    def __init__(self, window: QWidget) -> None:
        super().__init__()
        for field in window.findChildren(QLineEdit):
            QObject.installEventFilter(field, self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:  # noqa: N802
        if not (isinstance(event, QKeyEvent) and isinstance(watched, QLineEdit)):
            return False
        is_space = event.type() == QEvent.Type.ShortcutOverride and event.key() == Qt.Key.Key_Space
        return is_space and not watched.text()
