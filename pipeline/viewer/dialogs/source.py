"""Ask for a source to add."""

from __future__ import annotations

from collections.abc import Sequence

from PyQt6.QtWidgets import QComboBox, QDialogButtonBox, QPushButton, QWidget

from pipeline.errors import PipelineError
from pipeline.protocol.source_settings import SourceSettings
from pipeline.quantities import parse_whole
from pipeline.text import printable
from pipeline.viewer.dialogs.form import FormDialog, plain_label
from pipeline.wire.udps import DEFAULT_PORT

CLOCKS = "track", "fixed", "utc"
CLOCK_HELP = """track: follow the producer's drift
fixed: keep one offset from the hub's time
utc: the stamps are Unix time already
Or type the label of a source whose timing card this one shares."""
KEPT = "It is added, and the hub keeps trying. Correct it above and Add again, or close this to keep it."


class SourceDialog(FormDialog):
    """`submitted` carries a SourceSettings. An empty label leaves the naming to the hub."""

    def __init__(self, parent: QWidget | None) -> None:
        super().__init__(parent, "Add a source", "Add")
        self._address = self.add_text("addr", "Address", f"HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT}")
        self._label = self.add_text("label", "Label", "Same as the address")
        self._group = self.add_text("multicast_group", "Multicast group", "None, for unicast")
        self._data_port = self.add_text("data_port", "Data port", "The address's port + 1")
        self._interface = self.add_text("interface", "Interface", "The one that faces the address")
        self._clock = self.add_field("clock", "Clock", QComboBox())
        self._clock.setEditable(True)
        self._clock.setCompleter(None)  # It would turn the label `t` into `track`.
        self._clock.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self._clock.addItems(CLOCKS)
        self._clock.setToolTip(CLOCK_HELP)
        self._group.textChanged.connect(self._offer_multicast)
        self._offer_multicast()
        self.progress, self.remove = plain_label(), QPushButton("Remove it")
        self.progress.setWordWrap(True)
        self.form.addRow(self.progress)
        self.remove.setAutoDefault(False)
        self.buttons.addButton(self.remove, QDialogButtonBox.ButtonRole.ResetRole)
        self.hide_progress()

    def show_progress(self, addr: str, notes: Sequence[str]) -> None:
        """The source is added, and its producer has not answered. `notes` are the hub's advice."""
        lines = [f"⚠ {printable(note)}" for note in notes]
        lines.append(KEPT if notes else f"Added. Waiting for {addr}…")
        self.progress.setText("\n".join(lines))
        self.progress.show()
        self.remove.show()
        for button in self.buttons.buttons():
            if self.buttons.buttonRole(button) == QDialogButtonBox.ButtonRole.RejectRole:
                button.setText("Close")  # It no longer undoes anything.
        if not self.isEnabled():
            self.setEnabled(True)
            self._address.setFocus()
        # The layouts would otherwise go by the last text until the next turn of the event loop.
        self.form.invalidate()
        if column := self.layout():
            column.invalidate()
            self.resize(self.width(), max(self.height(), column.totalHeightForWidth(self.width())))

    def hide_progress(self) -> None:
        self.progress.hide()
        self.remove.hide()

    def value(self) -> SourceSettings:
        group = self._group.text().strip()
        return SourceSettings(
            addr=self.parsed("addr", _address, self._address.text()),
            label=self._label.text().strip(),
            multicast_group=group,
            data_port=self.parsed("data_port", _port, self._data_port.text()) if group else 0,
            interface=self._interface.text().strip() if group else "",
            clock=self._clock.currentText().strip() or CLOCKS[0],
        )

    def _offer_multicast(self) -> None:
        for field in (self._data_port, self._interface):
            for widget in filter(None, (field, self.form.labelForField(field))):
                widget.setEnabled(bool(self._group.text().strip()))


def _address(text: str) -> str:
    if not text.strip():
        raise PipelineError(f"type the producer's HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT}")
    return text


def _port(text: str) -> int:
    return parse_whole(text, 1, 65535) if text.strip() else 0
