"""Edit a signal's calibration."""

from __future__ import annotations

from PyQt6.QtWidgets import QDialogButtonBox, QWidget

from pipeline.bus.settings import Calibration
from pipeline.text import printable
from pipeline.viewer.dialogs.form import FormDialog, plain_label
from pipeline.viewer.model.numbers import parse_number

MAX_NAME_CHARACTERS = 48


class CalibrationDialog(FormDialog):
    """`submitted` carries a Calibration of the same signal. Reset only fills in the fields."""

    def __init__(self, parent: QWidget | None, entry: Calibration, raw_unit: str) -> None:
        super().__init__(parent, "Calibrate", "Apply")
        self._entry, self._raw_unit = entry, raw_unit
        raw = f"raw ({_shortened(raw_unit)})" if raw_unit else "raw"
        self.form.addRow("Signal", plain_label(_shortened(f"{entry.source}:{entry.signal}")))
        self.form.addRow("Value", plain_label(f"{raw} \N{MULTIPLICATION SIGN} scale + offset"))
        self._scale = self.add_text("scale", "Scale", "1", _exact(entry.scale))
        self._offset = self.add_text("offset", "Offset", "0", _exact(entry.offset))
        self._unit = self.add_text("unit", "Unit", printable(raw_unit) or "None", entry.unit)
        if reset := self.buttons.addButton("Reset", QDialogButtonBox.ButtonRole.ResetRole):
            reset.clicked.connect(self._reset)
        self._scale.selectAll()

    def value(self) -> Calibration:
        unit = self._unit.text().strip()
        scale, offset = self._scale.text().strip() or "1", self._offset.text().strip() or "0"
        return Calibration(
            source=self._entry.source,
            signal=self._entry.signal,
            scale=self.parsed("scale", parse_number, scale),
            offset=self.parsed("offset", parse_number, offset, unit or self._raw_unit),
            unit=unit,
        )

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
