"""The window: a canvas, a scroll bar and a status bar, and the beat that keeps them fresh."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor

from PyQt6.QtCore import Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QCloseEvent, QColor, QKeySequence, QPalette, QShortcut
from PyQt6.QtWidgets import QGridLayout, QHBoxLayout, QLabel, QScrollBar, QSizePolicy, QWidget

from pipeline.client.hub import Hub
from pipeline.viewer import status
from pipeline.viewer.canvas import Canvas
from pipeline.viewer.compose import compose
from pipeline.viewer.controls import Controls
from pipeline.viewer.drawing import Colour, Drawing
from pipeline.viewer.fetch import Fetcher, Snapshot
from pipeline.viewer.lease import Lease
from pipeline.viewer.state import ViewState
from pipeline.viewer.theme import DARK, FONT_PT, Theme, css

FRAME_MS = 33
DEFAULT_SIZE_PT = 1280, 720
MIN_SIZE_PT = 560, 240


class Window(QWidget):
    """Leaves the hub open when it closes."""

    _fetched = pyqtSignal(Future, arguments=("fetched",))

    def __init__(self, hub: Hub, theme: Theme = DARK) -> None:
        super().__init__()
        self.state, self._theme = ViewState(), theme
        self._fetcher, self._lease = Fetcher(hub), Lease(hub)
        self._queries = ThreadPoolExecutor(1, "viewer-queries")
        self._is_fetching = False
        self._shown: object = None
        self._fetched.connect(self._adopt, Qt.ConnectionType.QueuedConnection)

        self.canvas = Canvas(self.drawing)
        self._controls = Controls(self.state, self.canvas.widget)
        self._controls.changed.connect(self._show)
        self.scroll_bar = QScrollBar()
        self.scroll_bar.valueChanged.connect(self._scrolled)
        self.mode_label, self.pointer_label, self.page_label, self.health_label = (_label() for _ in range(4))
        self._arrange()
        # Left to the garbage collector, the canvas would release OpenGL in the middle of another's frame.
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        QShortcut(QKeySequence("Ctrl+Q"), self).activated.connect(self.close)

        self._beat = QTimer(self)
        self._beat.timeout.connect(self._fetch)
        self._beat.start(FRAME_MS)

    def drawing(self) -> Drawing:
        state = self.state
        state.resize(self.canvas.size_px, self.canvas.pixel_ratio)
        return compose(state.snapshot, state.page, state.timeline, state.layout, self._theme)

    def closeEvent(self, event: QCloseEvent | None) -> None:  # noqa: N802
        self._beat.stop()
        self._queries.shutdown()
        self._lease.close()
        super().closeEvent(event)

    def _arrange(self) -> None:
        theme = self._theme
        self.setWindowTitle("StreamHub")
        self.setMinimumSize(*MIN_SIZE_PT)
        self.resize(*DEFAULT_SIZE_PT)
        self.setPalette(QPalette(QColor(*theme.background)))
        self.scroll_bar.setStyleSheet(
            f"QScrollBar {{ background: {css(theme.lane)}; width: 12px }}"
            f"QScrollBar::handle {{ background: {css(theme.dim_text)}; min-height: 24px;"
            " margin: 2px; border-radius: 4px }"
            "QScrollBar::add-line, QScrollBar::sub-line { height: 0 }"
            "QScrollBar::add-page, QScrollBar::sub-page { background: none }"
        )
        # A long name must be cut short, not widen the window.
        self.pointer_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.mode_label.setMinimumWidth(110)
        bar = QHBoxLayout()
        bar.setContentsMargins(8, 2, 10, 6)
        bar.setSpacing(24)
        for label in (self.mode_label, self.pointer_label, self.page_label, self.health_label):
            bar.addWidget(label, int(label is self.pointer_label))
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(0)
        grid.addWidget(self.canvas.widget, 0, 0)
        grid.addWidget(self.scroll_bar, 0, 1)
        grid.addLayout(bar, 1, 0, 1, 2)
        grid.setRowStretch(0, 1)
        grid.setColumnStretch(0, 1)
        self.scroll_bar.hide()
        self.canvas.widget.setFocus()

    def _fetch(self) -> None:
        """One query at a time, so a slow hub lowers the frame rate and builds no queue."""
        self._lease.cover(self.state.timeline)
        if self._is_fetching:
            self._show_status()
        elif not self.isMinimized():
            self._is_fetching = True
            self._queries.submit(self._fetcher.fetch, self.state.request).add_done_callback(
                self._fetched.emit
            )

    def _adopt(self, fetched: Future[Snapshot]) -> None:
        self._is_fetching = False
        self.state.adopt(fetched.result())
        self._show()

    def _scrolled(self, first_lane: int) -> None:
        self.state.scroll_to(first_lane)
        self._show()

    def _show(self) -> None:
        state = self.state
        self.scroll_bar.blockSignals(True)
        self.scroll_bar.setRange(0, state.last_first_lane)
        self.scroll_bar.setPageStep(state.layout.rows)
        self.scroll_bar.setValue(state.first_lane)
        self.scroll_bar.blockSignals(False)
        self.scroll_bar.setVisible(state.last_first_lane > 0)
        self._show_status()
        sources = [(source.id, source.state) for source in state.snapshot.sources]
        picture = state.timeline, state.layout, state.page, state.snapshot.readings, sources
        if picture != self._shown:
            self._shown = picture
            self.canvas.widget.update()

    def _show_status(self) -> None:
        state, theme = self.state, self._theme
        health, is_well = status.health(state.snapshot.sources, is_answering=self._lease.is_answering)
        mode_colour = theme.good if state.timeline.is_live else theme.warning
        _write(self.mode_label, status.mode_text(state.timeline), mode_colour)
        _write(self.pointer_label, status.pointer_text(state, self._controls.pointer_px), theme.dim_text)
        _write(self.page_label, status.page_text(state), theme.dim_text)
        _write(self.health_label, health, theme.dim_text if is_well else theme.warning)


def _label() -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)  # Names come from the network.
    return label


def _write(label: QLabel, text: str, colour: Colour) -> None:
    label.setText(text)
    style = f"color: {css(colour)}; font-size: {FONT_PT}px"
    if label.styleSheet() != style:
        label.setStyleSheet(style)
