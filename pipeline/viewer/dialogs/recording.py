"""Start a recording."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from PyQt6.QtWidgets import QDialogButtonBox, QFileDialog, QWidget

from pipeline.errors import FieldError
from pipeline.protocol.recorder import StartRecording
from pipeline.viewer.dialogs.form import FormDialog
from pipeline.viewer.widgets.fields import Choice


class RecordingDialog(FormDialog):
    """`submitted` carries a StartRecording."""

    def __init__(self, parent: QWidget | None, folder: Path | None, shown_keys: Sequence[str]) -> None:
        """There is no `folder` on a remote hub, which takes only a name."""
        super().__init__(parent, "Record", "Start")
        self._shown_keys, name = tuple(shown_keys), time.strftime("recording-%Y%m%d-%H%M%S")
        if folder:
            self._path = self.add_text("path", "New folder", "It must not exist yet", str(folder / name))
            if browse := self.buttons.addButton("Browse…", QDialogButtonBox.ButtonRole.ResetRole):
                browse.clicked.connect(self._browse)
        else:
            self._path = self.add_text("path", "Name on the hub", "It must be new", name)
        options = {False: "All"} | ({True: f"The {len(shown_keys)} shown"} if shown_keys else {})
        self.signals = self.add_field("signals", "Signals", Choice(options, lambda _: None))
        self._duration = self.add_quantity(
            "duration_s", "Duration", "s", "Until stopped, or such as 30 s or 2 h"
        )
        self._pre_roll = self.add_quantity(
            "pre_roll_s", "Pre-roll", "s", "None, or how much of the past to include"
        )
        self._path.setSelection(len(self._path.text()) - len(name), len(name))

    def value(self) -> StartRecording:
        if not (path := self._path.text().strip()):
            raise FieldError("path", "a recording needs a name")
        return StartRecording(
            path=path,
            signals=self._shown_keys if self.signals.currentIndex() else (),
            duration_s=self._duration.value(),
            pre_roll_s=self._pre_roll.value() or 0.0,
        )

    def _browse(self) -> None:
        path = Path(self._path.text())
        dialog = QFileDialog(self, "The folder to record in", str(path.parent))
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(lambda folder: self._path.setText(str(Path(folder) / path.name)))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()
