"""Dialogs that check their fields, hand the result over, and wait to hear how it went."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QPalette
from PyQt6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QVBoxLayout,
    QWidget,
)

from pipeline.errors import FieldError, PipelineError
from pipeline.quantities import parse_number
from pipeline.runtime.validation import field_error
from pipeline.text import printable
from pipeline.viewer.feed.worker import Reason
from pipeline.viewer.model.units import typed_text, understood_text
from pipeline.viewer.widgets.containers import lay_out, required
from pipeline.viewer.widgets.text import plain_label

Field = TypeVar("Field", bound=QWidget)
Edit = TypeVar("Edit", bound=QLineEdit)
Value = TypeVar("Value")

WIDTH_CHARACTERS = 76
MAX_FAULT_CHARACTERS = 400


def parse_field(name: str, parse: Callable[..., Value], *arguments: Any) -> Value:
    """What `parse` gives. If it refuses, that is a refusal of the named field."""
    try:
        return parse(*arguments)
    except PipelineError as error:
        raise FieldError(name, str(error)) from None


class QuantityEdit(QLineEdit):
    """A form's field for a number. At its right end it shows how it understands the text."""

    def __init__(
        self, name: str, text: str, parse: Callable[[str], float], describe: Callable[[float], str]
    ) -> None:
        super().__init__(text)
        self._name, self._parse, self._describe = name, parse, describe
        self.meaning = plain_label(role=QPalette.ColorRole.PlaceholderText)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 6, 0)
        row.addWidget(self.meaning, alignment=Qt.AlignmentFlag.AlignRight)
        self.textChanged.connect(self.refresh)

    def value(self) -> float | None:
        """None if it is empty. Raises FieldError."""
        return parse_field(self._name, self._parse, self.text()) if self.text().strip() else None

    def refresh(self) -> None:
        """Also after its unit has changed."""
        meaning = understood_text(self.text(), lambda text: self._describe(self._parse(text)))
        self.meaning.setText(printable(meaning))
        self.setTextMargins(0, 0, self.meaning.sizeHint().width() + 6 if meaning else 0, 0)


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
        """It stands under the field at fault, or else under the last."""
        QWidget.setParent(self.fault, self)
        self.fault.setWordWrap(True)
        self.fault.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.fault.hide()
        self.buttons = QDialogButtonBox(self)
        # Not the standard buttons, whose icons ignore the theme.
        self.buttons.addButton("Cancel", QDialogButtonBox.ButtonRole.RejectRole)
        required(self.buttons.addButton(action, QDialogButtonBox.ButtonRole.AcceptRole)).setDefault(True)
        self.buttons.accepted.connect(self.submit)
        self.buttons.rejected.connect(self.reject)
        self.finished.connect(self._enable)
        column = lay_out(QVBoxLayout(self), self.form, margins=(18, 18, 18, 14), spacing=10)
        column.addStretch()
        column.addWidget(self.buttons)
        self.setMinimumWidth(WIDTH_CHARACTERS * self.fontMetrics().averageCharWidth())

    def value(self) -> object:
        """What the fields say. Raises FieldError or ValidationError."""
        raise NotImplementedError

    def add_field(self, name: str, caption: str, widget: Field) -> Field:
        self.fields[name], self._captions[name] = widget, caption
        self.form.addRow(caption, widget)
        if len(self.fields) == 1:
            widget.setFocus()
        return widget

    def add_text(self, name: str, caption: str, hint: str = "", text: str = "") -> QLineEdit:
        return self.add_edit(name, caption, hint, QLineEdit(text))

    def add_quantity(self, name: str, caption: str, unit: str, hint: str = "") -> QuantityEdit:
        edit = QuantityEdit(name, "", partial(parse_number, unit=unit), partial(typed_text, unit=unit))
        return self.add_edit(name, caption, hint, edit)

    def add_edit(self, name: str, caption: str, hint: str, edit: Edit) -> Edit:
        edit.setPlaceholderText(hint)
        edit.textEdited.connect(self.fault.clear)
        return self.add_field(name, caption, edit)

    def submit(self) -> None:
        if not self.isEnabled():
            return
        try:
            value = self.value()
        except FieldError as error:
            self._show_fault(Reason.of(error))
        except ValidationError as error:
            self._show_fault(Reason.of(field_error(error)))
        else:
            self.fault.clear()
            self.setEnabled(False)
            self.submitted.emit(value)

    def refuse(self, reason: str) -> None:
        """Say why, and give the form back as it was filled in."""
        self._enable()
        self._show_fault(reason if isinstance(reason, Reason) else Reason(reason))

    def _enable(self) -> None:
        self.setEnabled(True)

    def _show_fault(self, reason: Reason) -> None:
        field = self.fields.get(reason.field)
        message = f"{self._captions[reason.field]}: {reason.problem}" if field else reason
        if self.form.indexOf(self.fault) >= 0:
            self.form.takeRow(self.fault)
        row = self.form.getWidgetPosition(field)[0] + 1 if field else self.form.rowCount()
        self.form.insertRow(row, "", self.fault)
        self.fault.setText(printable(message[:MAX_FAULT_CHARACTERS]))
        self.fault.show()
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))
        (field or next(iter(self.fields.values()))).setFocus()


class LineDialog(FormDialog):
    """Asks for one line of text, which `submitted` carries."""

    def __init__(
        self, parent: QWidget, title: str, action: str, caption: str, hint: str, field: str = "text"
    ) -> None:
        """`field` is what a refusal of the line calls it."""
        super().__init__(parent, title, action)
        self.line = self.add_text(field, caption, hint)

    def value(self) -> str:
        return self.line.text().strip()
