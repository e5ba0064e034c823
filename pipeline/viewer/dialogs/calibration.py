"""Edit a signal's calibration."""

from __future__ import annotations

from PyQt6.QtWidgets import QDialogButtonBox, QWidget

from pipeline.protocol.settings import Calibration
from pipeline.quantities import parse_number, parse_scale, with_unit
from pipeline.text import printable
from pipeline.viewer.dialogs.form import FormDialog, QuantityEdit, plain_label
from pipeline.viewer.model.units import quantity_text, typed_text

MAX_NAME_CHARACTERS = 48


class CalibrationDialog(FormDialog):
    """`submitted` carries a Calibration of the same signal. Reset only fills in the fields."""

    def __init__(self, parent: QWidget | None, entry: Calibration, raw_unit: str) -> None:
        super().__init__(parent, "Calibrate", "Apply")
        self._entry, self._raw_unit = entry, raw_unit
        raw = f"raw ({_shortened(raw_unit)})" if raw_unit else "raw"
        self.form.addRow("Signal", plain_label(_shortened(f"{entry.source}:{entry.signal}")))
        self.form.addRow("Value", plain_label(f"{raw} \N{MULTIPLICATION SIGN} scale + offset"))
        self._scale = QuantityEdit("scale", _exact(entry.scale), self._parse_scale, self._describe_scale)
        self._offset = QuantityEdit(
            "offset",
            _exact(entry.offset),
            lambda text: parse_number(text, self._shown_unit),
            lambda offset: typed_text(offset, self._shown_unit),
        )
        self.add_edit("scale", "Scale", "1", self._scale)
        self.add_edit("offset", "Offset", "0", self._offset)
        self._unit = self.add_text("unit", "Unit", printable(raw_unit) or "None", entry.unit)
        for edit in (self._scale, self._offset):
            self._unit.textChanged.connect(edit.refresh)
            edit.refresh()
        if reset := self.buttons.addButton("Reset", QDialogButtonBox.ButtonRole.ResetRole):
            reset.clicked.connect(self._reset)
        self._scale.selectAll()

    def value(self) -> Calibration:
        scale = self._scale.value()
        return Calibration(
            source=self._entry.source,
            signal=self._entry.signal,
            scale=1.0 if scale is None else scale,
            offset=self._offset.value() or 0.0,
            unit=self._unit.text().strip(),
        )

    @property
    def _shown_unit(self) -> str:
        return self._unit.text().strip() or self._raw_unit

    def _parse_scale(self, text: str) -> float:
        return parse_scale(text, self._shown_unit, self._raw_unit)

    def _describe_scale(self, scale: float) -> str:
        units = f"{self._shown_unit} per {self._raw_unit or 'raw unit'}" if self._shown_unit else ""
        return _shortened(with_unit(quantity_text(scale, "", 12), units))

    def _reset(self) -> None:
        self._scale.setText("1")
        self._offset.setText("0")
        self._unit.clear()
        self.fault.clear()


def _exact(number: float) -> str:
    """So that a field left alone keeps its value."""
    return repr(number).removesuffix(".0")


def _shortened(text: str) -> str:
    text = printable(text)
    return text if len(text) <= MAX_NAME_CHARACTERS else f"{text[: MAX_NAME_CHARACTERS - 1]}…"
