"""A form that checks its fields, hands the result over, and waits to hear how it went."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QPalette
from PyQt6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLabel, QLineEdit, QVBoxLayout, QWidget

from pipeline.bus.settings import Model, explain
from pipeline.errors import PipelineError
from pipeline.text import printable

Field = TypeVar("Field", bound=QWidget)
Value = TypeVar("Value")

WIDTH_CHARACTERS = 76
MAX_FAULT_CHARACTERS = 400


class FieldError(PipelineError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


def plain_label(text: str = "", role: QPalette.ColorRole = QPalette.ColorRole.WindowText) -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setForegroundRole(role)
    label.setText(text)
    return label


class FormDialog(QDialog):
    """After `submitted` it stays open and disabled, until its owner calls `accept` or `refuse`."""

    submitted = pyqtSignal(object, arguments=("value",))

    def __init__(self, parent: QWidget | None, title: str, action: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.fields: dict[str, QWidget] = {}
        """By the name of the model's field."""
        self._captions: dict[str, str] = {}
        self.form = QFormLayout()
        self.form.setHorizontalSpacing(14)
        self.form.setVerticalSpacing(8)
        self.fault = plain_label(role=QPalette.ColorRole.BrightText)
        self.fault.setWordWrap(True)
        self.fault.setAlignment(Qt.AlignmentFlag.AlignTop)
        # Its room is kept, so that the buttons stay under the pointer.
        self.fault.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        self.buttons = QDialogButtonBox(self)
        # Not the standard buttons, whose icons ignore the theme.
        self.buttons.addButton("Cancel", QDialogButtonBox.ButtonRole.RejectRole)
        if button := self.buttons.addButton(action, QDialogButtonBox.ButtonRole.AcceptRole):
            button.setDefault(True)
        self.buttons.accepted.connect(self.submit)
        self.buttons.rejected.connect(self.reject)
        self.finished.connect(self._wake)
        column = QVBoxLayout(self)
        column.setContentsMargins(18, 18, 18, 14)
        column.setSpacing(10)
        column.addLayout(self.form)
        column.addWidget(self.fault, 1)
        column.addWidget(self.buttons)
        self.setMinimumWidth(WIDTH_CHARACTERS * self.fontMetrics().averageCharWidth())

    def value(self) -> Model:
        """What the fields say. Raises FieldError or ValidationError."""
        raise NotImplementedError

    def add_field(self, name: str, caption: str, widget: Field) -> Field:
        self.fields[name], self._captions[name] = widget, caption
        self.form.addRow(caption, widget)
        if len(self.fields) == 1:
            widget.setFocus()
        return widget

    def add_text(self, name: str, caption: str, hint: str = "", text: str = "") -> QLineEdit:
        edit = QLineEdit(text)
        edit.setPlaceholderText(hint)
        edit.textEdited.connect(self.fault.clear)
        return self.add_field(name, caption, edit)

    def parsed(self, name: str, parse: Callable[..., Value], *arguments: Any) -> Value:
        """Lays a PipelineError at that field's door."""
        try:
            return parse(*arguments)
        except PipelineError as error:
            raise FieldError(name, f"{self._captions[name]}: {error}") from None

    def submit(self) -> None:
        if not self.isEnabled():
            return
        try:
            value = self.value()
        except FieldError as error:
            self._show_fault(str(error), error.name)
        except ValidationError as error:
            self._show_fault(explain(error, self._captions), str(next(iter(error.errors()[0]["loc"]), "")))
        else:
            self.fault.clear()
            self.setEnabled(False)
            self.submitted.emit(value)

    def refuse(self, reason: str) -> None:
        """Say why, and give the form back as it was filled in."""
        self._wake()
        self._show_fault(reason, next(iter(self.fields)))

    def _wake(self) -> None:
        self.setEnabled(True)

    def _show_fault(self, message: str, name: str) -> None:
        self.fault.setText(printable(message[:MAX_FAULT_CHARACTERS]))
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))
        if field := self.fields.get(name):
            field.setFocus()
