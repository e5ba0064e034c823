"""Small editors that follow a value which may change elsewhere, except while the user is at them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from PyQt6.QtCore import QPoint, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QPalette, QWheelEvent
from PyQt6.QtWidgets import QComboBox, QLabel, QLineEdit, QMenu, QToolButton, QWidget

from pipeline.errors import PipelineError
from pipeline.quantities import parse_bits, parse_number
from pipeline.text import printable
from pipeline.viewer.model.units import quantity_text, typed_text, understood_text
from pipeline.viewer.widgets.containers import required

SHOWN_DIGITS = 6
NOTE_WIDTH_PT, NOTE_MARGIN_PT = 420, 4


class FieldNote(QLabel):
    """A line that hangs under a field: how its text is understood, or why it is refused. A window has one."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self.subject: QWidget | None = None
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()

    @classmethod
    def of(cls, field: QWidget) -> FieldNote:
        window = field.window() or field
        return window.findChild(cls, options=Qt.FindChildOption.FindDirectChildrenOnly) or cls(window)

    def show_under(self, field: QWidget, text: str, *, is_refusal: bool = False) -> None:
        window, palette = field.window() or field, field.palette()
        edge = palette.color(
            QPalette.ColorRole.BrightText if is_refusal else QPalette.ColorRole.PlaceholderText
        )
        self.subject = field
        self.setStyleSheet(
            f"background: {palette.window().color().name()}; color: {palette.text().color().name()};"
            f" border: 1px solid {edge.name()}; border-radius: 3px; padding: 3px 6px"
        )
        self.setText(printable(text))
        self.setWordWrap(False)
        width_pt = min(self.sizeHint().width(), NOTE_WIDTH_PT, window.width())
        self.setWordWrap(width_pt < self.sizeHint().width())
        self.resize(width_pt, self.heightForWidth(width_pt) if self.wordWrap() else self.sizeHint().height())
        corner = field.mapTo(window, QPoint(0, field.height() + NOTE_MARGIN_PT))
        self.move(max(min(corner.x(), window.width() - width_pt - NOTE_MARGIN_PT), 0), corner.y())
        self.setVisible(bool(text))
        self.raise_()

    def hide_for(self, field: QWidget) -> None:
        if self.subject is field:
            self.hide()


class NumberInput(QLineEdit):
    """What is typed stays, and is marked, until its owner has applied it or Escape drops it."""

    finished = pyqtSignal(arguments=())
    """It was edited, and then got Enter or Escape or lost the focus."""

    def __init__(self, width_pt: int = 0, blank: str = "", *, is_bits: bool = False) -> None:
        """It may be left empty, for None, if `blank` says what that means."""
        super().__init__()
        self._unit, self._shown, self._is_bits = "", "", is_bits
        self.is_edited = False
        self.setPlaceholderText(blank)
        if width_pt:
            self.setFixedWidth(width_pt)
        self.textEdited.connect(self._show_meaning)
        self.editingFinished.connect(self._finish)

    def value(self) -> float | None:
        """Raises PipelineError."""
        return None if not self.text().strip() and self.placeholderText() else self._parse(self.text())

    def show_value(self, value: float | None, unit: str = "") -> None:
        self._unit, before = unit, self._shown
        self._shown = "" if value is None else self._text_of(value, SHOWN_DIGITS)
        # A unit that does not fit would push the number out of sight.
        if value is not None and not self._is_bits and not self._fits(self._shown):
            self._shown = quantity_text(float(value), "", SHOWN_DIGITS)
        # Text that was not taken gives way if a colleague, or a drag, sets the value.
        is_outdated = self._shown != before and not self.hasFocus()
        if is_outdated if self.is_edited else self.text() != self._shown:
            self.revert()

    def revert(self) -> None:
        if self.is_edited:
            self.is_edited = False
            self.setStyleSheet("")
            FieldNote.of(self).hide_for(self)
        self.setText(self._shown)
        self.setCursorPosition(0)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        if event and event.key() == Qt.Key.Key_Escape and self.is_edited:
            self.revert()
            self.clearFocus()
            self.finished.emit()
            return
        super().keyPressEvent(event)
        # Text that is refused keeps the focus, so that it can be mended, or dropped with Escape.
        if event and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and not self.is_edited:
            self.clearFocus()

    def _finish(self) -> None:
        if self.is_edited:
            self.finished.emit()

    def _show_meaning(self, typed: str) -> None:
        self.is_edited = True
        self.setStyleSheet("QLineEdit { border: 1px dashed palette(bright-text); padding: 1px }")
        meaning = understood_text(typed, lambda text: self._text_of(self._parse(text), 12))
        FieldNote.of(self).show_under(self, meaning)

    def _fits(self, text: str) -> bool:
        return self.fontMetrics().horizontalAdvance(text) <= self.maximumWidth() - 6

    def _parse(self, typed: str) -> float:
        return parse_bits(typed) if self._is_bits else parse_number(typed, self._unit)

    def _text_of(self, value: float, digits: int) -> str:
        return f"{value:#x}" if self._is_bits else typed_text(value, self._unit, digits)


class NumberField(NumberInput):
    """A number that stands alone, and is applied as its field is left."""

    def __init__(self, caption: str, accept: Callable[[float], object]) -> None:
        """If `accept` raises PipelineError, the text stays, with the reason under it."""
        super().__init__()
        self.caption, self._accept = caption, accept

    def _finish(self) -> None:
        if not self.is_edited:
            return
        try:
            self._accept(self._parse(self.text()))
        except PipelineError as error:
            FieldNote.of(self).show_under(self, f"{self.caption}: {error}", is_refusal=True)
        else:
            self.revert()


class Choice(QComboBox):
    """A list of values with captions. It reports only what the user picks, and not what it is set to."""

    def __init__(
        self, options: Mapping[Any, str], chosen: Callable[[Any], object], width_pt: int = 0
    ) -> None:
        """`options` has the caption of each value."""
        super().__init__()
        self._options: dict[Any, str] = {}
        self.set_options(options)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setMaxVisibleItems(24)
        if width_pt:
            self.setFixedWidth(width_pt)
            self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.activated.connect(lambda index: chosen(list(self._options)[index]))

    @property
    def is_open(self) -> bool:
        return required(self.view()).isVisible()

    def set_options(self, options: Mapping[Any, str]) -> None:
        if list(options.items()) != list(self._options.items()):
            self._options = dict(options)
            self.clear()
            self.addItems(self._options.values())

    def show_value(self, value: Any, otherwise: str = "") -> None:
        """`otherwise` stands for a value that is not among the options."""
        if not self.is_open:
            self.setPlaceholderText(otherwise or " ")
            self.setCurrentIndex(list(self._options).index(value) if value in self._options else -1)

    def showPopup(self) -> None:  # noqa: N802
        view = required(self.view())
        view.setMinimumWidth(min(view.sizeHintForColumn(0) + 40, 600))
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent | None) -> None:  # noqa: N802
        """A wheel that strays over the bar must not change a trigger."""


def menu_button(title: str, menu: QMenu) -> QToolButton:
    button = QToolButton()
    button.setText(f"{title} ▾")
    button.setMenu(menu)
    button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    return button
