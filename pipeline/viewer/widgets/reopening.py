"""Opens a file or one of the hub's shots or recordings in a window of its own, which closes with this one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from PyQt6 import sip
from PyQt6.QtWidgets import QFileDialog, QWidget

from pipeline.client.hub import Hub
from pipeline.protocol.recorder import RecordingInfo, ShotInfo
from pipeline.viewer.feed.opening import open_path, open_recording
from pipeline.viewer.feed.overlays import open_shot
from pipeline.viewer.model.opened import Opened
from pipeline.viewer.widgets.context import Context


class Reopening:
    def __init__(self, context: Context, new_window: Callable[[Hub, Opened], QWidget]) -> None:
        self._context, self._new_window = context, new_window
        self.windows: list[QWidget] = []

    def ask_path(self) -> None:
        dialog = QFileDialog(self._context.window, "Open the folder of a recording, a shot or a history")
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(self.open_path)
        self._context.open(dialog)

    def open_path(self, path: str) -> None:
        worker = self._context.poller.workers["opening"]
        worker.submit(partial(open_path, path), self._show, self._context.complain)

    def open_shot(self, shot: ShotInfo) -> None:
        def reopen(hub: Hub) -> tuple[Hub, Opened]:
            own = open_shot(hub, shot.name)
            return own, Opened.of_shot(shot, tuple(note for each in own.sources() for note in each.notes))

        self._context.commands.ask_recorder("opening", reopen, self._show)

    def open_recording(self, recording: RecordingInfo) -> None:
        self._context.commands.ask_recorder("opening", partial(open_recording, recording), self._show)

    def close_all(self) -> None:
        for window in self.windows:
            if not sip.isdeleted(window):
                window.close()

    def _show(self, found: tuple[Hub, Opened]) -> None:
        window = self._new_window(*found)
        self.windows = [*(each for each in self.windows if not sip.isdeleted(each)), window]
        window.show()
        window.activateWindow()
