"""What each part of the window is given, so that none needs to know another."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from PyQt6 import sip
from PyQt6.QtCore import QObject, Qt, pyqtSignal
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QDialog, QMessageBox, QWidget

from pipeline.client.hub import Hub
from pipeline.errors import PipelineError
from pipeline.viewer.feed.commands import Commands
from pipeline.viewer.feed.polling import Poller
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.render.theme import THEMES, Theme
from pipeline.viewer.widgets.forms import FormDialog


class Context(QObject):
    """The state, the hub and the status bar, as each part of the window reaches them.

    A change that is made through `attempt` or `slot` is drawn at once, or its refusal is shown.
    """

    edited = pyqtSignal(arguments=())
    """The user has changed the state."""
    message_posted = pyqtSignal(str, bool, arguments=("text", "is_fault"))

    def __init__(self, window: QWidget, state: ViewState, connect: Callable[[], Hub]) -> None:
        super().__init__()
        self.window, self.state = window, state
        self.poller = Poller(connect, state)
        self.commands = Commands(self.poller, state, self.complain)

    @property
    def theme(self) -> Theme:
        return THEMES[self.state.session.theme]

    def tell(self, text: str, *, is_fault: bool = False) -> None:
        """In the status bar."""
        self.message_posted.emit(text, is_fault)

    def complain(self, text: str) -> None:
        self.message_posted.emit(text, True)

    def attempt(self, edit: Callable[[], object]) -> None:
        """Make a change, or say why it cannot be made."""
        try:
            edit()
        except PipelineError as error:
            self.complain(str(error))
        self.edited.emit()

    def slot(self, edit: Callable[[], object]) -> Callable[..., None]:
        return lambda *_: self.attempt(edit)

    def add_action(
        self, widget: QWidget, text: str, edit: Callable[[], object], is_checked: bool | None = None
    ) -> QAction:
        """An item of a menu or a button of a tool bar. It is a toggle if `is_checked` is given."""
        action = QAction(text, widget)
        action.setCheckable(is_checked is not None)
        action.setChecked(bool(is_checked))
        action.triggered.connect(self.slot(edit))
        widget.addAction(action)
        return action

    def open(self, dialog: QDialog) -> None:
        """Beside the window, which goes on working."""
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.show()
        dialog.activateWindow()

    def ask(self, dialog: FormDialog, send: Callable[..., None]) -> None:
        """`send` takes the form's value, `done` and `failed`. The form may be closed before either."""

        def done(_: object) -> None:
            if not sip.isdeleted(dialog):
                dialog.accept()

        dialog.submitted.connect(lambda value: send(value, done, partial(self.refuse, dialog)))
        self.open(dialog)

    def refuse(self, dialog: FormDialog, reason: str) -> None:
        """In the form, or in the status bar if the form has been closed."""
        if sip.isdeleted(dialog):
            self.complain(reason)
        else:
            dialog.refuse(reason)

    def confirm(self, title: str, text: str, verb: str, act: Callable[[], object]) -> None:
        question = QMessageBox(self.window)
        question.setWindowTitle(title)
        question.setTextFormat(Qt.TextFormat.PlainText)
        question.setText(text)
        question.setDefaultButton(question.addButton("Cancel", QMessageBox.ButtonRole.RejectRole))
        question.addButton(verb, QMessageBox.ButtonRole.AcceptRole)
        question.accepted.connect(act)
        self.open(question)
