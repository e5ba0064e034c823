"""The hub's shots: their list beneath the signals, and the legend of those that are overlaid."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from PyQt6.QtCore import QAbstractListModel, QModelIndex, QPoint, QRect, QRectF, QSize, Qt
from PyQt6.QtGui import (
    QAction,
    QColor,
    QFontMetrics,
    QHideEvent,
    QMouseEvent,
    QPainter,
    QPalette,
    QShowEvent,
)
from PyQt6.QtWidgets import (
    QHBoxLayout,
    QLabel,
    QListView,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolBar,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from pipeline.errors import PipelineError
from pipeline.protocol.recorder import MAX_LABEL_CHARACTERS, ShotInfo
from pipeline.text import printable
from pipeline.viewer.feed.commands import Callback
from pipeline.viewer.model import edits
from pipeline.viewer.model.shots import Overlay, shot_lines, shot_title
from pipeline.viewer.model.timeline import short_moment_text
from pipeline.viewer.model.units import count_text, size_text
from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.render.theme import faded, shot_colour
from pipeline.viewer.widgets.containers import kept_scroll, lay_out, pop_up_menu, required
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.files import ArchiveWindows
from pipeline.viewer.widgets.forms import LineDialog
from pipeline.viewer.widgets.recordings import RecordingList
from pipeline.viewer.widgets.style import bar_style, bold, swatch
from pipeline.viewer.widgets.text import cut_short, plain_label, spaced_tool_tip, tool_tip

MAX_NOTE_CHARACTERS = 84
HINT = "Tick shots to overlay them"
NO_SHOTS = "None yet. Keep saves the capture on screen."
ROW_PT = 38
BOX_COLUMN_PT = 26
BOX_PT = 14
GAP_PT = 6
Align = Qt.AlignmentFlag
SWATCH_PT = 16, 5
TITLES_CHARACTERS, MIN_TITLE_CHARACTERS = 120, 8
"""The labels share the first, so that more shots fit."""


class ShotList(QWidget):
    """The hub's shots, newest first, to overlay, open, label, pin and delete. Its recordings follow."""

    def __init__(self, context: Context, archive_windows: ArchiveWindows) -> None:
        super().__init__()
        self._context, self.rows = context, _ShotRows()
        self.view = view = _List(lambda row: context.attempt(partial(self._toggle, self.rows.shots[row])))
        view.setModel(self.rows)
        view.setItemDelegate(_ShotDelegate(context, view, self.rows))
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
            "Open": archive_windows.open_shot,
            "Label": self._ask_label,
            "Pin": self._pin,
            "Delete": self._ask_deletion,
        }
        self.commands = {text: self._action(text, act) for text, act in acts.items()}
        self.commands["Overlay"].setCheckable(True)
        self.commands["Pin"].setCheckable(True)
        self.commands["Pin"].setToolTip("A pinned shot is never evicted, and cannot be deleted")
        self.commands["Open"].setToolTip("In a window of its own")
        view.doubleClicked.connect(self.commands["Open"].trigger)
        self.buttons = {text: QToolButton() for text in ("Open", "Label", "Pin", "Delete")}
        self.recordings = RecordingList(context, archive_windows.open_recording)
        self._lay_out()
        required(view.selectionModel()).currentChanged.connect(self._show_choice)
        context.poller.recorder.shots_changed.connect(self._list)
        context.edited.connect(self._show_overlays)
        self._overlaid: list[str] = []
        self._list()
        self.hide()

    @property
    def chosen(self) -> ShotInfo | None:
        index = self.view.currentIndex()
        return self.rows.shots[index.row()] if index.isValid() else None

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        self._context.poller.recorder.wants_recordings = True
        self._context.poller.workers["recordings"].hurry()

    def hideEvent(self, event: QHideEvent | None) -> None:  # noqa: N802
        self._context.poller.recorder.wants_recordings = False

    def restyle(self) -> None:
        self.recordings.restyle()
        for button in self.buttons.values():
            button.setStyleSheet(bar_style(self._context.theme))

    def _lay_out(self) -> None:
        row = lay_out(QHBoxLayout(), spacing=3)
        for text, button in self.buttons.items():
            button.setDefaultAction(self.commands[text])
            button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            row.addWidget(button, len(text) + 2)
        parts = self.heading, (self.view, 1), self.notes, row, (self.recordings, 1)
        lay_out(QVBoxLayout(self), *parts, margins=(4, 3, 0, 3), spacing=3)
        self.restyle()

    def _action(self, text: str, act: Callable[[ShotInfo], object]) -> QAction:
        action = QAction(text, self)
        action.triggered.connect(self._context.slot(lambda: self.chosen and act(self.chosen)))
        action.triggered.connect(self._show_choice)
        return action

    def _list(self) -> None:
        """A new shot must not take the selection, or the rows that are being read, from under the pointer."""
        chosen, shots = self.chosen, self._context.state.shots[::-1]
        with kept_scroll(self.view, added_rows=max(len(shots) - len(self.rows.shots), 0)):
            self.rows.show_shots(list(shots))
            row = next((row for row, each in enumerate(shots) if chosen and each.name == chosen.name), None)
            self.view.setCurrentIndex(QModelIndex() if row is None else self.rows.index(row))
        size = size_text(sum(each.size_bytes for each in shots))
        self.heading.setText(f"{count_text(len(shots), 'shot')} · {size}" if shots else "Shots")
        self._show_choice()

    def _show_choice(self, *_: object) -> None:
        shot, commands = self.chosen, self.commands
        for action in commands.values():
            action.setEnabled(shot is not None)
        commands["Overlay"].setChecked(shot is not None and shot.name in self._context.state.overlays)
        commands["Pin"].setChecked(shot is not None and shot.pinned)
        notes = cut_short(printable("; ".join(shot.notes)), MAX_NOTE_CHARACTERS) if shot else ""
        self.notes.setText(notes or (HINT if self.rows.shots else NO_SHOTS))

    def _show_overlays(self) -> None:
        overlaid = list(self._context.state.overlays)
        if overlaid != self._overlaid:
            self._overlaid = overlaid
            self._show_choice()
            required(self.view.viewport()).update()

    def _pop_up(self, at: QPoint) -> None:
        if self.view.indexAt(at).isValid():
            menu = pop_up_menu(self)
            menu.addActions(self.commands.values())
            menu.popup(self.view.mapToGlobal(at))

    def _toggle(self, shot: ShotInfo) -> None:
        edits.toggle_overlay(self._context.state, shot)

    def _pin(self, shot: ShotInfo) -> None:
        self._context.commands.send(lambda hub: hub.shots().pin(shot.name, not shot.pinned), on="shots")

    def _ask_label(self, shot: ShotInfo) -> None:
        dialog = LineDialog(
            self._context.window, f"Shot {printable(shot.name)}", "Apply", "Label", "None", field="label"
        )
        dialog.line.setMaxLength(2 * MAX_LABEL_CHARACTERS)
        dialog.line.setText(shot.label)
        dialog.line.selectAll()

        def send(label: str, done: Callback, failed: Callback) -> None:
            self._context.commands.send(
                lambda hub: hub.shots().label(shot.name, label), done, failed, on="shots"
            )

        self._context.ask(dialog, send)

    def _ask_deletion(self, shot: ShotInfo) -> None:
        if shot.pinned:
            raise PipelineError(f"shot {printable(shot.name)} is pinned; unpin it first")
        text = f"Delete shot {shot_title(shot)}? It is erased from the hub's disk, for every user."
        delete = partial(self._context.commands.send, lambda hub: hub.shots().delete(shot.name), on="shots")
        self._context.confirm("Delete a shot", text, "&Delete", delete)


class _List(QListView):
    """A click in the first column ticks the row."""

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
        index = self.indexAt(event.pos())
        if index.isValid():
            self._ticked(index.row())
        return True


class _ShotRows(QAbstractListModel):
    """Qt's model of the list."""

    def __init__(self) -> None:
        super().__init__()
        self.shots: list[ShotInfo] = []

    def show_shots(self, shots: list[ShotInfo]) -> None:
        self.beginResetModel()
        self.shots = shots
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(self.shots)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        shot = self.shots[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return spaced_tool_tip(shot_lines(shot))
        return printable(shot.name) if role == Qt.ItemDataRole.DisplayRole else None


class _ShotDelegate(QStyledItemDelegate):
    """Paints a row: its whole label, and a box that overlays its shot."""

    def __init__(self, context: Context, view: QListView, rows: _ShotRows) -> None:
        super().__init__(rows)
        self._context, self._view, self._rows = context, view, rows

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex) -> QSize:  # noqa: N802
        label, viewport = printable(self._rows.shots[index.row()].label), required(self._view.viewport())
        return QSize(0, ROW_PT + _wrapped_height_pt(option.fontMetrics, label, viewport.width()))

    def paint(self, painter: QPainter | None, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        assert painter is not None
        shot, theme, row = self._rows.shots[index.row()], self._context.theme, option.rect
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(row, QColor(*faded(theme.accent, 0.3)))
        painter.fillRect(row.left(), row.bottom(), row.width(), 1, QColor(*theme.background))
        self._paint_box(painter, shot, row)
        upper = QRect(
            row.left() + BOX_COLUMN_PT, row.top() + 3, row.width() - BOX_COLUMN_PT - 4, ROW_PT // 2 - 3
        )
        lower = upper.translated(0, upper.height())
        _write(painter, upper, short_moment_text(shot.capture.time_ns), theme.dim_text, Align.AlignRight)
        _write(painter, lower, size_text(shot.size_bytes), theme.dim_text, Align.AlignRight)
        if shot.notes:
            _write(painter, lower, "⚠", theme.warning)
        _write(painter, lower, "writing…" if shot.state == "writing" else "pinned" * shot.pinned, theme.good)
        painter.setPen(QColor(*theme.text))
        label, room = printable(shot.label), row.adjusted(BOX_COLUMN_PT, ROW_PT - 3, -4, 0)
        painter.drawText(room, _wrapping(option.fontMetrics, label, room.width()), label)
        painter.setFont(bold(option.font))
        _write(painter, upper, printable(shot.name), theme.text)
        painter.restore()

    def _paint_box(self, painter: QPainter, shot: ShotInfo, row: QRect) -> None:
        theme, overlay = self._context.theme, self._context.state.overlays.get(shot.name)
        box = QRectF(row.left() + 5.5, row.center().y() - BOX_PT / 2 + 0.5, BOX_PT, BOX_PT)
        colour = QColor(*shot_colour(overlay.colour_number, theme) if overlay else theme.dim_text)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(colour)
        painter.setBrush(colour if overlay else QColor(*theme.plot))
        painter.drawRoundedRect(box, 3, 3)
        if overlay:
            painter.setPen(QColor(*theme.plot))
            painter.drawText(box, Align.AlignCenter, "✓")


def _wrapping(metrics: QFontMetrics, label: str, width_pt: int) -> Qt.TextFlag:
    do_words_fit = all(metrics.horizontalAdvance(word) <= width_pt for word in label.split())
    return Qt.TextFlag.TextWordWrap if do_words_fit else Qt.TextFlag.TextWrapAnywhere


def _wrapped_height_pt(metrics: QFontMetrics, label: str, row_width_pt: int) -> int:
    room = QRect(0, 0, max(row_width_pt - BOX_COLUMN_PT - 4, 1), 0)
    return metrics.boundingRect(room, _wrapping(metrics, label, room.width()), label).height() if label else 0


def _write(painter: QPainter, room: QRect, text: str, colour: Colour, side: Align = Align.AlignLeft) -> None:
    """Write at one side of `room`, and shrink that by the width of the text."""
    metrics = painter.fontMetrics()
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room.width())
    painter.setPen(QColor(*colour))
    painter.drawText(room, side | Align.AlignVCenter | Qt.TextFlag.TextSingleLine, text)
    taken_pt = metrics.horizontalAdvance(text) + GAP_PT
    room.adjust(*((taken_pt, 0, 0, 0) if side == Align.AlignLeft else (0, 0, -taken_pt, 0)))


class OverlayBar(QToolBar):
    """The legend of the overlaid shots, which all panes share."""

    def __init__(self, context: Context) -> None:
        super().__init__("Overlay")
        self._context, self._shown = context, object()
        self.setIconSize(QSize(*SWATCH_PT))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.addWidget(QLabel("Overlay"))
        self.current = self._add("Current capture", partial(edits.toggle_current_capture, context.state))
        self.current.setCheckable(True)
        self.current.setToolTip("Draw the trigger's captures over the shots, in the signals' own colours")
        self._add("Clear", partial(edits.clear_overlays, context.state))
        self.addSeparator()
        self.resume = self._add("Show these shots", partial(edits.show_only_shots, context.state))
        self.entries: list[QAction] = []
        self.hide()

    def refresh(self) -> None:
        state, theme = self._context.state, self._context.theme
        if not state.overlays and self.isHidden():
            return
        self.setVisible(bool(state.overlays))
        timeline = state.navigation.shared.timeline
        self.current.setChecked(timeline.capture is not None and not timeline.has_only_shots)
        self.resume.setVisible(timeline.capture is None)
        shown = theme.is_light, [(each, each.shot, each.fault) for each in state.overlays.values()]
        if shown != self._shown:
            self._shown = shown
            for action in self.entries:
                self.removeAction(action)
                action.deleteLater()
            self.entries = [self._add_entry(overlay) for overlay in state.overlays.values()]

    def _add_entry(self, overlay: Overlay) -> QAction:
        state, shot, title = self._context.state, overlay.shot, shot_title(overlay.shot)
        most = TITLES_CHARACTERS // len(state.overlays) - 6
        if len(title) > most:
            title = (
                f"{title[:most]}…" if most > len(shot.name) + MIN_TITLE_CHARACTERS else title.split(" ")[0]
            )
        text = f" {title}{' ⚠' * bool(overlay.fault or shot.notes)}  \N{MULTIPLICATION SIGN}"
        action = self._add(text, partial(edits.toggle_overlay, state, shot))
        action.setIcon(swatch(shot_colour(overlay.colour_number, self._context.theme), *SWATCH_PT))
        lines = filter(None, (*shot_lines(shot), overlay.fault, "Click to take it off"))
        action.setToolTip(tool_tip(*lines))
        return action

    def _add(self, text: str, act: Callable[[], object]) -> QAction:
        action = self._context.add_action(self, text.replace("&", "&&"), act)
        action.setIconText(action.text())
        return action
