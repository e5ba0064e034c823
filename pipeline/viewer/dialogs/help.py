"""The sheet of keys and gestures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from PyQt6.QtGui import QKeySequence, QPalette
from PyQt6.QtWidgets import QDialog, QFormLayout, QHBoxLayout, QMenu, QWidget

from pipeline.viewer.dialogs.form import plain_label

GESTURES = (
    ("Wheel", "Zoom time"),
    ("Drag", "Pan"),
    ("Shift+drag", "Zoom to a range"),
    ("Double-click", "Live, or the whole capture"),
    ("Wheel on an axis", "Change its scale"),
    ("Drag an axis", "Change its offset"),
    ("Double-click an axis", "Auto scale"),
    ("Click a legend", "Its scale on the left"),
    ("Double-click a legend", "Style and scale"),
    ("Drag a legend", "Move the trace"),
    ("Drag a heading", "Swap two panes"),
    ("Drag a signal", "Show it in that pane"),
    ("Drag the history bar", "Move across all that is held"),
    ("Tick a shot", "Overlay it"),
    ("Double-click a shot", "Open it"),
    ("Right-click", "Menu"),
)
COLUMNS = ("View", "File"), ("Pane", "Trigger", "Record", "Sources", "Help")


class HelpSheet(QDialog):
    def __init__(self, parent: QWidget, menus: Mapping[str, QMenu]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Keys and gestures")
        row = QHBoxLayout(self)
        row.setContentsMargins(20, 12, 20, 18)
        row.setSpacing(36)
        for titles in COLUMNS:
            row.addLayout(_column({title: keys for title in titles if (keys := list(_keys(menus[title])))}))
        row.addLayout(_column({"Mouse": GESTURES}))


def _keys(menu: QMenu) -> Iterator[tuple[str, str]]:
    for action in (each for each in menu.actions() if each.isVisible()):
        if isinstance(inner := action.menu(), QMenu):
            lines = list(_keys(inner))
            numbered = [keys for keys, _ in lines if keys[-1].isdigit()]
            if numbered:
                yield f"{numbered[0]} to {numbered[-1][-1]}", action.text()
            yield from ((keys, f"{action.text()}: {text}") for keys, text in lines if keys not in numbered)
        elif text := action.shortcut().toString(QKeySequence.SequenceFormat.NativeText):
            yield text, action.text().removesuffix("…")


def _column(sections: Mapping[str, Iterable[tuple[str, str]]]) -> QFormLayout:
    form = QFormLayout()
    form.setHorizontalSpacing(16)
    form.setVerticalSpacing(4)
    for title, lines in sections.items():
        heading = plain_label(title)
        font = heading.font()
        font.setBold(True)
        heading.setFont(font)
        heading.setContentsMargins(0, 10, 0, 0)
        form.addRow(heading)
        for keys, meaning in lines:
            form.addRow(plain_label(keys, QPalette.ColorRole.Link), plain_label(meaning))
    return form
