"""Ask for one line of text."""

from __future__ import annotations

from PyQt6.QtWidgets import QWidget

from pipeline.runtime.validation import Model
from pipeline.viewer.dialogs.form import FormDialog


class Line(Model):
    text: str


class LineDialog(FormDialog):
    """`submitted` carries a Line."""

    def __init__(
        self, parent: QWidget, title: str, action: str, caption: str, hint: str, field: str = "text"
    ) -> None:
        """`field` is what a refusal of the line calls it."""
        super().__init__(parent, title, action)
        self.line = self.add_text(field, caption, hint)

    def value(self) -> Line:
        return Line(text=self.line.text().strip())
