"""What an opened file lacks, above its panes."""

from __future__ import annotations

from collections.abc import Sequence

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QPlainTextEdit

from pipeline.viewer.render.theme import Theme, css

MAX_LINES = 3
"""More are scrolled to."""
MAX_NOTES = 1000
LINE_CHARACTERS = 170


class Notes(QPlainTextEdit):
    def __init__(self, notes: Sequence[str]) -> None:
        super().__init__()
        listed = [*notes[:MAX_NOTES], *[f"and {len(notes) - MAX_NOTES:,} more"] * (len(notes) > MAX_NOTES)]
        self.setPlainText("\n".join(f"⚠ {note}" for note in listed))
        self.setReadOnly(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        lines = sum(len(note) // LINE_CHARACTERS + 1 for note in listed)
        self.setFixedHeight(min(lines, MAX_LINES) * self.fontMetrics().lineSpacing() + 12)
        if not notes:
            self.hide()

    def restyle(self, theme: Theme) -> None:
        colours = f"background: {css(theme.panel)}; color: {css(theme.warning)}"
        self.setStyleSheet(f"QPlainTextEdit {{ {colours}; border: none; margin: 0 3px }}")
