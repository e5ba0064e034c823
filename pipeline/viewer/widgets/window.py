"""The main window: its parts, where they go, and the timer that keeps them fresh."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

from PyQt6.QtCore import QEvent, QObject, QSize, Qt, QTimer
from PyQt6.QtGui import QCloseEvent, QKeyEvent
from PyQt6.QtWidgets import (
    QLineEdit,
    QMainWindow,
    QMenuBar,
    QPlainTextEdit,
    QSplitter,
    QToolBar,
    QVBoxLayout,
    QWidget,
)

from pipeline.client.hub import Hub
from pipeline.errors import PipelineError
from pipeline.text import printable
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.readings import PaneRequest
from pipeline.viewer.model.shots import OpenedArchive
from pipeline.viewer.model.state import Session, StreamerAddress, ViewState
from pipeline.viewer.panes.table import KINDS
from pipeline.viewer.render.arrange import Arranger
from pipeline.viewer.render.canvas import Canvas
from pipeline.viewer.render.compose import compose
from pipeline.viewer.render.drawing import Drawing
from pipeline.viewer.render.scene import Scene
from pipeline.viewer.render.theme import Theme, css
from pipeline.viewer.session.files import SessionFile
from pipeline.viewer.widgets import status_bar
from pipeline.viewer.widgets.actions import Actions, HelpSheet, toggle_hidden
from pipeline.viewer.widgets.alarms import Alarms
from pipeline.viewer.widgets.containers import lay_out
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.files import ArchiveWindows, Files, SharedSessionFile
from pipeline.viewer.widgets.history_bar import HistoryBar
from pipeline.viewer.widgets.menus import Menus
from pipeline.viewer.widgets.pointer import Pointer
from pipeline.viewer.widgets.readout import Readout
from pipeline.viewer.widgets.recordings import RecorderBar
from pipeline.viewer.widgets.shots import OverlayBar, ShotList
from pipeline.viewer.widgets.signal_tree import SignalTree
from pipeline.viewer.widgets.sources import Sources
from pipeline.viewer.widgets.status_bar import StatusBar
from pipeline.viewer.widgets.style import apply_theme, bar_style
from pipeline.viewer.widgets.trigger_bar import TriggerBar
from pipeline.viewer.widgets.view_bar import ViewBar

FRAME_MS = 33
DELAY_S = 3.0
"""A frame that takes longer, as behind a download, leaves a picture that is no longer live."""
MIN_SIZE_PT = 640, 360
MAX_LINES = 3
"""More are scrolled to."""
MAX_NOTES = 1000
LINE_CHARACTERS = 170
SIDEBAR_PT = 232


class Window(QMainWindow):
    """One oscilloscope window, on a live hub or on an archive.

    As it closes, it closes its hub and saves its session. `save_fault` then says why, if it did not.
    A window on an `opened` file saves its session only when told to, since the layout is a live hub's.
    """

    def __init__(
        self,
        connect: Callable[[], Hub],
        session_file: SessionFile | None,
        session: Session,
        streamer: StreamerAddress | None = None,
        opened: OpenedArchive | None = None,
    ) -> None:
        super().__init__()
        self.state = ViewState(session, KINDS, is_private=streamer is not None, opened=opened)
        self.context = context = Context(self, self.state, connect)
        self.save_fault = ""
        self._shared_session = (
            SharedSessionFile(session_file, session, locks=opened is None) if session_file else None
        )
        apply_theme(context.theme)
        self.canvas = Canvas(self.drawing)
        self._arranger = Arranger(self.canvas.text_width_px)
        self.scene = self._arrange()
        self.files, sources = Files(context, self._shared_session, streamer), Sources(context)
        menu_bar = QMenuBar()
        self.setMenuBar(menu_bar)
        menu_bar.setNativeMenuBar(False)  # A desktop's own would leave out the recorder's buttons.
        self.archive_windows = ArchiveWindows(context, self._window_on)
        self.commands = Actions(context, menu_bar, self.files, sources, self.archive_windows.ask_path)
        self.shot_list, self.overlay_bar = ShotList(context, self.archive_windows), OverlayBar(context)
        self.recorder_bar = (
            None if opened or streamer else RecorderBar(context, self.commands, self.shot_list)
        )
        self.history_bar = HistoryBar(context, self.commands)
        self.notes = Notes(opened.notes if opened else ())
        self.view_bar, self.trigger_bar = ViewBar(context, self.commands), TriggerBar(context, self._span_of)
        menus = Menus(context, self.files, sources, self.trigger_bar)
        self.pointer = Pointer(context, self.canvas.widget, menus, lambda: self.scene)
        self.signal_tree, self.readout = SignalTree(context), Readout(context)
        self.signal_tree.signal_menu_wanted.connect(menus.pop_up_for_signal)
        self.signal_tree.source_menu_wanted.connect(menus.pop_up_for_source)
        self.status_bar = StatusBar(context, self.files, session_file)
        self.alarms = Alarms(context)
        self._add_own_actions()
        self._lay_out()
        self._space_key = _SpaceKey(self)

        context.edited.connect(self._show_edit)
        context.poller.changed.connect(self.canvas.widget.update)
        context.poller.measured.connect(lambda: self.readout.refresh(self.scene))
        self._readout_basis: object = None
        self.frame_timer = QTimer(self)
        self.frame_timer.timeout.connect(self._poll)
        self.frame_timer.start(FRAME_MS)

    def drawing(self) -> Drawing:
        self.scene = self._arrange()
        return compose(
            self.state, self.scene, self.pointer.gesture, self.context.theme, self.canvas.text_width_px
        )

    def closeEvent(self, event: QCloseEvent | None) -> None:  # noqa: N802
        self.frame_timer.stop()
        self.alarms.stop()
        self.files.cancel_export()
        self.archive_windows.close_all()
        try:
            if self._shared_session and not self.state.opened:
                backup = self._shared_session.close(self.files.session())
                if backup:
                    self.save_fault = printable(f"another window has the session; this one's is in {backup}")
        except PipelineError as error:
            self.save_fault = str(error)
        self.context.poller.close()
        super().closeEvent(event)

    def _window_on(self, hub: Hub, opened: OpenedArchive) -> Window:
        window = Window(
            lambda: hub, None, replace(deepcopy(self.files.session()), has_cursors=False), opened=opened
        )
        window.setWindowTitle(f"StreamHub: {opened.title}")
        return window

    def _arrange(self) -> Scene:
        return self._arranger.arrange(
            self.state, self.canvas.size_px, self.canvas.pixel_ratio, self.context.theme
        )

    def _add_own_actions(self) -> None:
        add, menus, tree = self.commands.add, self.commands.menus, self.signal_tree
        view, full = menus["View"], Qt.WindowState.WindowFullScreen
        view.addSeparator()
        add(view, "find", "Find a signal", "Ctrl+F", tree.begin_search)
        add(view, "signals", "Signal list", "Ctrl+B", partial(toggle_hidden, tree), checks=True)
        add(view, "light", "Light theme", "Ctrl+T", self._toggle_theme, checks=True)
        add(view, "full", "Full screen", "F11", lambda: self.setWindowState(self.windowState() ^ full))
        sheet = partial(HelpSheet, self, menus)
        add(menus["Help"], "help", "Keys and gestures", "F1; ?", lambda: self.context.open(sheet()))
        self.commands.hide_unused()

    def _lay_out(self) -> None:
        for bar in self._bars:
            bar.setMovable(False)
            self.addToolBar(bar)
            self.addToolBarBreak()
        self.trigger_bar.setHidden(self.state.opened is not None)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        # The legend is above the panes alone, or the first tick would move the list from under the pointer.
        panes = _beside(self.signal_tree, self.shot_list, _column(self.overlay_bar, self.canvas.widget))
        body = _column(self.notes, panes, self.history_bar, self.readout, self.status_bar)
        self.setCentralWidget(_column(self.alarms, body))
        self._restyle()
        self.setMinimumSize(*MIN_SIZE_PT)
        wanted, screen = QSize(*self.state.session.size_pt), self.screen()
        self.resize(wanted.boundedTo(screen.availableSize()) if screen else wanted)
        # Left to the garbage collector, the canvas would release OpenGL in the middle of another's frame.
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.canvas.widget.setFocus()

    @property
    def _bars(self) -> tuple[QToolBar, ...]:
        return self.view_bar, self.trigger_bar, self.trigger_bar.more_bar

    def _toggle_theme(self) -> None:
        session = self.state.session
        session.theme = "dark" if session.theme == "light" else "light"
        apply_theme(self.context.theme)
        self._restyle()

    def _restyle(self) -> None:
        for bar in (*self._bars, self.overlay_bar):
            bar.setStyleSheet(bar_style(self.context.theme))
        self.notes.restyle(self.context.theme)
        self.signal_tree.restyle()
        self.shot_list.restyle()
        self.history_bar.restyle()
        if self.recorder_bar:
            self.recorder_bar.restyle()

    def _span_of(self, entry: Entry) -> tuple[float, float] | None:
        timed = (shown for placed in self.scene.panes if placed.kind.has_waveforms for shown in placed.shown)
        scale = next((shown.scale for shown in timed if shown.entry == entry and shown.scale), None)
        return (scale.value_at(0), scale.value_at(1)) if scale else entry.range

    def _poll(self) -> None:
        """The scene is that of the last frame, so each request takes the time axis as it is now."""
        if not self.isMinimized():
            requests = [self._as_now(each.request) for each in self.scene.panes]
            self.context.poller.poll(requests, self.signal_tree.visible_keys)
            self._watch_silence()
            self._show_state()

    def _watch_silence(self) -> None:
        """A query that is never answered reports nothing, so the connection itself is asked."""
        poller, state, before = self.context.poller, self.state, self.state.silence
        if poller.connection.hub and not poller.connection.hub.is_answering:
            state.silence = "cut"
        else:
            is_late = poller.workers["frames"].waited_s > DELAY_S and not state.opened
            state.silence = "delayed" if is_late else ""
        if state.silence != before:
            poller.listed.emit()
            poller.changed.emit()

    def _as_now(self, request: PaneRequest) -> PaneRequest:
        state, pane_id = self.state, request.pane_id
        wanted = tuple(
            each if each.elements else each._replace(suffix=state.capture_suffix(pane_id, each.key))
            for each in request.wanted
        )
        return replace(request, wanted=wanted, timeline=state.navigation.of(pane_id).timeline)

    def _show_edit(self) -> None:
        self.canvas.widget.update()
        self.context.poller.recorder.follow_selection()
        self._show_state()

    def _show_state(self) -> None:
        state, scene, pointer = self.state, self.scene, self.pointer
        if not pointer.gesture.is_dragging:
            state.layout_history.record(state.tree, state.navigation.paused, time.monotonic())
        self.commands.refresh()
        self.commands["signals"].setChecked(not self.signal_tree.isHidden())
        self.commands["light"].setChecked(state.session.theme == "light")
        self.view_bar.refresh()
        self.history_bar.refresh()
        self.overlay_bar.refresh()
        self.status_bar.refresh()
        text = status_bar.pointer_text(state, scene, pointer.target, pointer.gesture.pointer_px)
        self.status_bar.pointer.write(
            text, self.context.theme.dim_text if text == status_bar.HINT else self.context.theme.text
        )
        traces = [
            (each.pane.id, each.pane.kind, each.pane.is_measured, [(s.title, s.colour) for s in each.traces])
            for each in scene.panes
        ]
        basis = traces, state.session.has_cursors, state.session.cursors_ns, self.size()
        if basis != self._readout_basis:
            self._readout_basis = basis
            self.readout.refresh(scene)


class Notes(QPlainTextEdit):
    """What an opened archive lacks, above its panes."""

    def __init__(self, notes: Sequence[str]) -> None:
        super().__init__()
        listed = [*notes[:MAX_NOTES], *[f"and {len(notes) - MAX_NOTES:,} more"] * (len(notes) > MAX_NOTES)]
        self.setPlainText("\n".join(f"⚠ {note}" for note in listed))
        self.setReadOnly(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        lines = sum(len(note) // LINE_CHARACTERS + 1 for note in listed)
        self.setFixedHeight(min(lines, MAX_LINES) * self.fontMetrics().lineSpacing() + 12)
        if not notes:
            self.hide()

    def restyle(self, theme: Theme) -> None:
        colours = f"background: {css(theme.panel)}; color: {css(theme.warning)}"
        self.setStyleSheet(f"QPlainTextEdit {{ {colours}; border: none; margin: 0 3px }}")


class _SpaceKey(QObject):
    """Gives Space to the window's short cut from a field that is empty, where it would mean nothing."""

    def __init__(self, window: QWidget) -> None:
        super().__init__()
        for field in window.findChildren(QLineEdit):
            QObject.installEventFilter(field, self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:  # noqa: N802
        if not (isinstance(event, QKeyEvent) and isinstance(watched, QLineEdit)):
            return False
        is_space = event.type() == QEvent.Type.ShortcutOverride and event.key() == Qt.Key.Key_Space
        return is_space and not watched.text()


def _beside(signals: QWidget, shots: QWidget, canvas: QWidget) -> QSplitter:
    sidebar, splitter = QSplitter(Qt.Orientation.Vertical), QSplitter()
    for holder, first, second in ((sidebar, signals, shots), (splitter, sidebar, canvas)):
        holder.setHandleWidth(2)
        holder.addWidget(first)
        holder.addWidget(second)
        holder.setCollapsible(1, False)
    sidebar.setSizes([1000, 1200])
    splitter.setStretchFactor(1, 1)
    splitter.setSizes([SIDEBAR_PT, 1])
    return splitter


def _column(head: QWidget, main: QWidget, *feet: QWidget) -> QWidget:
    widget = QWidget()
    lay_out(QVBoxLayout(widget), head, (main, 1), *feet, spacing=0)
    return widget
