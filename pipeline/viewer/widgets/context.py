"""What each part of the window is given, so that none needs to know another."""

from __future__ import annotations

from collections.abc import Callable

from PyQt6.QtCore import QObject, Qt, pyqtSignal
from PyQt6.QtWidgets import QDialog, QWidget

from pipeline.client.viewing import ViewingHub
from pipeline.errors import PipelineError
from pipeline.viewer.draw.theme import THEMES, Theme
from pipeline.viewer.feed.commands import Commands
from pipeline.viewer.feed.polling import Poller
from pipeline.viewer.model.state import ViewState


class Context(QObject):
    edited = pyqtSignal(arguments=())
    """The user has changed the state."""
    said = pyqtSignal(str, bool, arguments=("text", "is_fault"))

    def __init__(self, window: QWidget, state: ViewState, connect: Callable[[], ViewingHub]) -> None:
        super().__init__()
        self.window, self.state = window, state
        self.poller = Poller(connect, state)
        self.commands = Commands(self.poller, state, self.complain)

    @property
    def theme(self) -> Theme:
        return THEMES[self.state.session.theme]

    def tell(self, text: str) -> None:
        self.said.emit(text, False)

    def complain(self, text: str) -> None:
        self.said.emit(text, True)

    def attempt(self, edit: Callable[[], object]) -> None:
        """Make a change, or say why it cannot be made."""
        try:
            edit()
        except PipelineError as error:
            self.complain(str(error))
        self.edited.emit()

    def slot(self, edit: Callable[[], object]) -> Callable[..., None]:
        return lambda *_: self.attempt(edit)

    def open(self, dialog: QDialog) -> None:
        """Beside the window, which goes on working."""
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.show()
        dialog.activateWindow()
