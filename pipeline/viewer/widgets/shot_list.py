"""The hub's shots, beneath the signals: overlay, reopen, label, pin and delete. Its recordings follow."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import QModelIndex, QPoint, Qt
from PyQt6.QtGui import QAction, QHideEvent, QMouseEvent, QPalette, QShowEvent
from PyQt6.QtWidgets import QHBoxLayout, QListView, QMenu, QSizePolicy, QToolButton, QVBoxLayout, QWidget

from pipeline.errors import PipelineError
from pipeline.protocol.recorder import MAX_LABEL_CHARACTERS, ShotInfo
from pipeline.text import printable
from pipeline.viewer.dialogs.form import plain_label
from pipeline.viewer.dialogs.line import Line, LineDialog
from pipeline.viewer.feed.commands import Told
from pipeline.viewer.model import shot_edits
from pipeline.viewer.model.opened import shot_title
from pipeline.viewer.model.recording import size_text
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.recording_list import RecordingList
from pipeline.viewer.widgets.reopening import Reopening
from pipeline.viewer.widgets.shot_rows import BOX_COLUMN_PT, ShotDelegate, ShotRows
from pipeline.viewer.widgets.style import bar_style

MAX_NOTE_CHARACTERS = 84
HINT = "Tick shots to overlay them"
NO_SHOTS = "None yet. Keep saves the capture on screen."


class _List(QListView):
    def __init__(self, ticked: Callable[[int], object]) -> None:
        super().__init__()
        self._ticked = ticked

    def mousePressEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        super().mousePressEvent(event)
        self._tick(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        if not self._tick(event):
            super().mouseDoubleClickEvent(event)

    def _tick(self, event: QMouseEvent | None) -> bool:
        if not event or event.button() != Qt.MouseButton.LeftButton or event.pos().x() >= BOX_COLUMN_PT:
            return False
        if (index := self.indexAt(event.pos())).isValid():
            self._ticked(index.row())
        return True


class ShotList(QWidget):
    def __init__(self, context: Context, reopening: Reopening) -> None:
        super().__init__()
        self._context, self.rows = context, ShotRows()
        self.view = view = _List(lambda row: context.attempt(partial(self._toggle, self.rows.shots[row])))
        view.setModel(self.rows)
        view.setItemDelegate(ShotDelegate(context, view, self.rows))
        view.setResizeMode(view.ResizeMode.Adjust)
        view.setFrameShape(view.Shape.NoFrame)
        view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.customContextMenuRequested.connect(self._pop_up)
        self.heading, self.notes = plain_label(), plain_label(role=QPalette.ColorRole.PlaceholderText)
        self.notes.setWordWrap(True)
        for label in (self.heading, self.notes):
            label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        acts = {
            "Overlay": self._toggle,
            "Open": reopening.open_shot,
            "Label": self._ask_label,
            "Pin": self._pin,
        }
        self.commands = {
            text: self._action(text, act) for text, act in (acts | {"Delete": self._ask_deletion}).items()
        }
        self.commands["Overlay"].setCheckable(True)
        self.commands["Pin"].setCheckable(True)
        self.commands["Pin"].setToolTip("A pinned shot is never evicted, and cannot be deleted")
        self.commands["Open"].setToolTip("In a window of its own")
        view.doubleClicked.connect(self.commands["Open"].trigger)
        self.buttons = {text: QToolButton() for text in ("Open", "Label", "Pin", "Delete")}
        self.recordings = RecordingList(context, reopening.open_recording)
        self._lay_out()
        selection = view.selectionModel()
        assert selection is not None
        selection.currentChanged.connect(self._show_choice)
        context.poller.stored.shots_changed.connect(self._list)
        context.edited.connect(self._show_overlays)
        self._overlaid: list[str] = []
        self._list()
        self.hide()

    @property
    def chosen(self) -> ShotInfo | None:
        index = self.view.currentIndex()
        return self.rows.shots[index.row()] if index.isValid() else None

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        self._context.poller.stored.wants_recordings = True
        self._context.poller.workers["recordings"].hurry()

    def hideEvent(self, event: QHideEvent | None) -> None:  # noqa: N802
        self._context.poller.stored.wants_recordings = False

    def restyle(self) -> None:
        self.recordings.restyle()
        for button in self.buttons.values():
            button.setStyleSheet(bar_style(self._context.theme))

    def _lay_out(self) -> None:
        row = QHBoxLayout()
        row.setSpacing(3)
        for text, button in self.buttons.items():
            button.setDefaultAction(self.commands[text])
            button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            row.addWidget(button, len(text) + 2)
        column = QVBoxLayout(self)
        column.setContentsMargins(4, 3, 0, 3)
        column.setSpacing(3)
        column.addWidget(self.heading)
        column.addWidget(self.view, 1)
        column.addWidget(self.notes)
        column.addLayout(row)
        column.addWidget(self.recordings, 1)
        self.restyle()

    def _action(self, text: str, act: Callable[[ShotInfo], object]) -> QAction:
        action = QAction(text, self)
        action.triggered.connect(self._context.slot(lambda: self.chosen and act(self.chosen)))
        action.triggered.connect(self._show_choice)
        return action

    def _list(self) -> None:
        """A new shot must not take the selection, or the rows that are being read, from under the pointer."""
        chosen, shots, bar = self.chosen, self._context.state.shots[::-1], self.view.verticalScrollBar()
        assert bar is not None
        scrolled, added = bar.value(), len(shots) - len(self.rows.shots)
        self.rows.show_shots(list(shots))
        row = next((row for row, each in enumerate(shots) if chosen and each.name == chosen.name), None)
        self.view.setCurrentIndex(QModelIndex() if row is None else self.rows.index(row))
        self.view.scrollToBottom()  # This lays the rows out, and so gives the bar its range.
        bar.setValue(scrolled and scrolled + max(added, 0))
        size = size_text(sum(each.size_bytes for each in shots))
        self.heading.setText(f"{len(shots):,} shot{'s' * (len(shots) != 1)} · {size}" if shots else "Shots")
        self._show_choice()

    def _show_choice(self, *_: object) -> None:
        shot, commands = self.chosen, self.commands
        for action in commands.values():
            action.setEnabled(shot is not None)
        commands["Overlay"].setChecked(shot is not None and shot.name in self._context.state.overlays)
        commands["Pin"].setChecked(shot is not None and shot.pinned)
        notes = printable("; ".join(shot.notes)) if shot else ""
        if len(notes) > MAX_NOTE_CHARACTERS:
            notes = notes[:MAX_NOTE_CHARACTERS] + "…"
        self.notes.setText(notes or (HINT if self.rows.shots else NO_SHOTS))

    def _show_overlays(self) -> None:
        if (overlaid := list(self._context.state.overlays)) != self._overlaid:
            self._overlaid = overlaid
            self._show_choice()
            if viewport := self.view.viewport():
                viewport.update()

    def _pop_up(self, at: QPoint) -> None:
        if self.view.indexAt(at).isValid():
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addActions(self.commands.values())
            menu.popup(self.view.mapToGlobal(at))

    def _toggle(self, shot: ShotInfo) -> None:
        shot_edits.toggle_overlay(self._context.state, shot)

    def _pin(self, shot: ShotInfo) -> None:
        self._context.commands.ask_recorder("shots", lambda hub: hub.shots().pin(shot.name, not shot.pinned))

    def _ask_label(self, shot: ShotInfo) -> None:
        dialog = LineDialog(
            self._context.window, f"Shot {printable(shot.name)}", "Apply", "Label", "None", field="label"
        )
        dialog.line.setMaxLength(2 * MAX_LABEL_CHARACTERS)
        dialog.line.setText(shot.label)
        dialog.line.selectAll()

        def send(line: Line, done: Told, failed: Told) -> None:
            ask = self._context.commands.ask_recorder
            ask("shots", lambda hub: hub.shots().label(shot.name, line.text), done, failed)

        self._context.ask(dialog, send)

    def _ask_deletion(self, shot: ShotInfo) -> None:
        if shot.pinned:
            raise PipelineError(f"shot {printable(shot.name)} is pinned; unpin it first")
        text = f"Delete shot {shot_title(shot)}? It is erased from the hub's disk, for every user."
        delete = partial(
            self._context.commands.ask_recorder, "shots", lambda hub: hub.shots().delete(shot.name)
        )
        self._context.confirm("Delete a shot", text, "&Delete", delete)
