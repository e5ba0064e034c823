"""Small editors that follow a value which may change elsewhere, except while the user is at them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QWheelEvent
from PyQt6.QtWidgets import QComboBox, QLineEdit

from pipeline.errors import PipelineError
from pipeline.viewer.model.numbers import parse_number
from pipeline.viewer.model.units import quantity_text

SHOWN_DIGITS = 6


class NumberField(QLineEdit):
    entered = pyqtSignal(object, arguments=("value",))
    refused = pyqtSignal(str, arguments=("reason",))

    def __init__(self, width_pt: int = 0, blank: str = "", *, is_bits: bool = False) -> None:
        """It may be left empty, for None, if `blank` says what that means."""
        super().__init__()
        self._unit, self._shown, self._is_bits = "", "", is_bits
        self.setPlaceholderText(blank)
        if width_pt:
            self.setFixedWidth(width_pt)
        self.editingFinished.connect(self._finish)
        self.returnPressed.connect(self.clearFocus)

    def show_value(self, value: float | None, unit: str = "") -> None:
        # A unit that does not fit would push the number out of sight.
        self._unit = unit
        if value is None or self._is_bits:
            self._shown = "" if value is None else f"{value:#x}"
        elif self._fits(text := quantity_text(float(value), unit, SHOWN_DIGITS)):
            self._shown = text
        else:
            self._shown = quantity_text(float(value), "", SHOWN_DIGITS)
        if not self.isModified() and self.text() != self._shown:
            self.setText(self._shown)
            self.setCursorPosition(0)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        if event and event.key() == Qt.Key.Key_Escape and self.isModified():
            self.setText(self._shown)
            self.clearFocus()
        else:
            super().keyPressEvent(event)

    def _fits(self, text: str) -> bool:
        return self.fontMetrics().horizontalAdvance(text) <= self.maximumWidth() - 6

    def _finish(self) -> None:
        if not self.isModified():
            return
        typed = self.text().strip()
        self.setText(self._shown)
        try:
            value = None if not typed and self.placeholderText() else self._parse(typed)
        except PipelineError as error:
            self.refused.emit(str(error))
        else:
            self.entered.emit(value)

    def _parse(self, typed: str) -> float:
        if not self._is_bits:
            return parse_number(typed, self._unit)
        try:
            return int(typed, 0)
        except ValueError:
            raise PipelineError(f"{typed[:40]!r} is not a whole number, such as 12, 0x0c or 0b1100") from None


class Choice(QComboBox):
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
        return bool((view := self.view()) and view.isVisible())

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
        if view := self.view():
            view.setMinimumWidth(min(view.sizeHintForColumn(0) + 40, 600))
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent | None) -> None:  # noqa: N802
        """A wheel that strays over the bar must not change a trigger."""
