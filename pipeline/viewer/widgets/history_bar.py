"""The bar beneath the panes, which outlines a whole history or file and moves the view across it."""

from __future__ import annotations

from functools import partial

import numpy as np
from PyQt6.QtCore import QLineF, QRect, Qt
from PyQt6.QtGui import QBrush, QColor, QMouseEvent, QPainter, QPaintEvent, QPixmap, QWheelEvent
from PyQt6.QtWidgets import QHBoxLayout, QMenu, QSizePolicy, QToolButton, QVBoxLayout, QWidget

from pipeline.analysis.samples import calibrated
from pipeline.errors import FieldError, PipelineError
from pipeline.quantities import duration_text
from pipeline.viewer.feed.commands import Callback
from pipeline.viewer.feed.worker import Reason
from pipeline.viewer.model import edits
from pipeline.viewer.model.readings import Overview
from pipeline.viewer.model.scale import auto_scale
from pipeline.viewer.model.timeline import (
    DAY_NS,
    HOUR_NS,
    MINUTE_NS,
    SECOND_NS,
    Interval,
    clock_ticks,
    time_ticks,
)
from pipeline.viewer.render.outline import are_harmless, bands_px, gap_spans_ns, outline, trace_points
from pipeline.viewer.render.theme import CHARACTER_PT, faded, trace_colour
from pipeline.viewer.widgets.actions import Actions
from pipeline.viewer.widgets.containers import lay_out
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.fields import menu_button
from pipeline.viewer.widgets.forms import LineDialog
from pipeline.viewer.widgets.pointer import wheel_notches
from pipeline.viewer.widgets.style import bar_style
from pipeline.viewer.widgets.text import Text

JUMPS_NS = {
    "10 s": 10 * SECOND_NS,
    "1 min": MINUTE_NS,
    "10 min": 10 * MINUTE_NS,
    "1 h": HOUR_NS,
    "1 day": DAY_NS,
}
CAPTION_PT = 120
PLOT_PT, AXIS_PT = 30, 14
MIN_VIEW_PT = 5
MARK_PT = 3
FONT_PT = 10


class HistoryBar(QWidget):
    """The outline with its caption and buttons. It is hidden while there is no history."""

    def __init__(self, context: Context, actions: Actions) -> None:
        super().__init__()
        self._context, self._actions = context, actions
        actions.add(actions.menus["View"], "all", "Show all", "Shift+F", self._show_all)
        actions.add(actions.menus["View"], "go", "Go to a time…", "G", self._ask_time)
        self.jumps = QMenu(self)
        for text, by_ns in JUMPS_NS.items():
            self.jumps.addAction(f"Back {text}", context.slot(partial(self._go_back, by_ns)))
        self.jumps.addSeparator()
        self.jumps.addAction(actions["go"])
        self.caption, self.strip = Text(QSizePolicy.Policy.Ignored), _OverviewStrip(context)
        self.buttons = {"jump": menu_button("Jump", self.jumps), "all": QToolButton(), "live": QToolButton()}
        for name in ("all", "live"):
            self.buttons[name].setDefaultAction(actions[name])
        self._lay_out()
        context.poller.recorder.overview_read.connect(self._describe)
        self._show(context.state.has_history)
        self._describe()

    def restyle(self) -> None:
        self.setStyleSheet(bar_style(self._context.theme))
        self._describe()

    def refresh(self) -> None:
        has_history = self._context.state.has_history
        if has_history == self.isHidden():
            self._show(has_history)
        if has_history:
            self.strip.refresh()

    def _lay_out(self) -> None:
        captioned = QWidget()
        captioned.setFixedWidth(CAPTION_PT)
        lay_out(QVBoxLayout(captioned), self.caption, margins=(0, 2, 0, 0))
        row, top = lay_out(QHBoxLayout(self), margins=(3, 0, 4, 0), spacing=4), Qt.AlignmentFlag.AlignTop
        row.addWidget(captioned, 0, top)
        row.addWidget(self.strip, 1)
        for button in self.buttons.values():
            button.setFixedHeight(30)
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            row.addWidget(button, 0, top)
        self.buttons["live"].setHidden(self._context.state.opened is not None)
        self.restyle()

    def _show(self, has_history: bool) -> None:
        self.setHidden(not has_history)
        for name in ("all", "go"):
            self._actions[name].setEnabled(has_history)

    def _describe(self) -> None:
        state = self._context.state
        entry = state.overview and state.catalogue.find(state.overview.key)
        length = duration_text(state.overview.extent.span_ns) if state.overview else "No samples yet"
        self.caption.write(length + (f" of {entry.title}" if entry else ""), self._context.theme.dim_text)

    def _whole(self) -> Interval:
        """The overview may be some seconds old."""
        state = self._context.state
        if state.overview is None:
            raise PipelineError("nothing is held yet")
        whole = state.overview.extent
        return Interval(whole.start_ns, max(whole.stop_ns, (state.frame.extent or whole).stop_ns))

    def _show_all(self) -> None:
        edits.show_all(self._context.state.navigation, self._whole())

    def _go_back(self, by_ns: int) -> None:
        self._context.complain(edits.go_back(self._context.state.navigation, self._whole(), by_ns))

    def _ask_time(self) -> None:
        context, hint = self._context, "14:05, 2025-03-31 14:05:30, or how far back: 90 s, 2 h"

        def go(text: str, done: Callback, failed: Callback) -> None:
            try:
                context.complain(edits.go_to(context.state.navigation, self._whole(), text))
            except PipelineError as error:
                failed(Reason.of(FieldError("text", str(error))))
            else:
                done(None)
                context.edited.emit()

        context.ask(LineDialog(context.window, "Go to a time", "Go", "Time", hint), go)


class _OverviewStrip(QWidget):
    """All that is held, at a glance. Only the view's frame is painted anew as the view moves."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._background: tuple[object, QPixmap] | None = None
        self._edges_pt: tuple[int, int] | None = None
        self._drag_offset_ns: int | None = None
        self.setFixedHeight(PLOT_PT + AXIS_PT)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setToolTip(
            "<p>Click or drag: move the view<br>Wheel: zoom<br>Hatched: only summaries are left"
            "<br>Orange marks: shots</p>"
        )
        context.poller.recorder.overview_read.connect(self.update)
        context.poller.recorder.shots_changed.connect(self.update)

    def view_edges_pt(self) -> tuple[int, int] | None:
        """A view beyond either end is shown at that end."""
        state, width_pt = self._context.state, self.width()
        timeline = state.navigation.shared.timeline
        if state.overview is None or timeline.has_only_shots:
            return None
        whole = state.overview.extent
        stop_ns = whole.stop_ns if timeline.is_live else timeline.stop_ns
        left, right = (
            min(max((at_ns - whole.start_ns) * width_pt // whole.span_ns, 0), width_pt)
            for at_ns in (stop_ns - timeline.span_ns, stop_ns)
        )
        left = min(max(left - max(MIN_VIEW_PT - right + left, 0) // 2, 0), width_pt - MIN_VIEW_PT)
        return left, max(right, left + MIN_VIEW_PT)

    def refresh(self) -> None:
        if self.view_edges_pt() != self._edges_pt:
            self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802
        state, theme = self._context.state, self._context.theme
        basis = state.overview, id(state.shots), self.size(), self.devicePixelRatioF(), theme
        if not self._background or self._background[0] != basis:
            self._background = basis, self._paint_background(state.overview)
        self._edges_pt = self.view_edges_pt()
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._background[1])
            if self._edges_pt:
                left, right = self._edges_pt
                painter.fillRect(left, 0, right - left, PLOT_PT, QColor(*faded(theme.accent, 0.3)))
                painter.setPen(QColor(*theme.accent).lighter(100 if theme.is_light else 130))
                painter.drawRect(left, 0, right - left - 1, PLOT_PT - 1)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        state = self._context.state
        if event and event.button() == Qt.MouseButton.LeftButton and state.overview:
            shared, at_ns = state.navigation.shared, self._time_at(state.overview, event)
            view = shared.timeline.interval
            is_on_view = view.start_ns <= at_ns <= view.stop_ns and not shared.timeline.has_only_shots
            self._drag_offset_ns = view.time_at(0.5) - at_ns if is_on_view else 0
            shared.remember()
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        state = self._context.state
        if event and state.overview and self._drag_offset_ns is not None:
            at_ns = self._time_at(state.overview, event) + self._drag_offset_ns
            self._context.attempt(partial(edits.centre_on, state.navigation, state.overview.extent, at_ns))

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        self._drag_offset_ns = None

    def wheelEvent(self, event: QWheelEvent | None) -> None:  # noqa: N802
        if event:
            notches = wheel_notches(event)[1]
            self._context.attempt(partial(self._context.state.navigation.shared.zoom, notches))

    def _time_at(self, overview: Overview, event: QMouseEvent) -> int:
        return overview.extent.time_at(event.position().x() / self.width())

    def _paint_background(self, overview: Overview | None) -> QPixmap:
        theme, ratio = self._context.theme, self.devicePixelRatioF()
        picture = QPixmap(self.size() * ratio)
        picture.setDevicePixelRatio(ratio)
        picture.fill(QColor(*theme.background))
        with QPainter(picture) as painter:
            font = self.font()
            font.setPixelSize(FONT_PT)
            painter.setFont(font)
            painter.fillRect(0, 0, self.width(), PLOT_PT, QColor(*theme.plot))
            if overview:
                self._paint_axis(painter, overview)
                self._paint_trace(painter, overview)
                self._paint_marks(painter, overview)
        return picture

    def _x_pt(self, overview: Overview, time_ns: int) -> int:
        return (time_ns - overview.extent.start_ns) * self.width() // overview.extent.span_ns

    def _summarised_pt(self, overview: Overview) -> list[tuple[int, int]]:
        ends_ns = ((span.start_ns, span.stop_ns) for span in overview.summarised)
        ends_pt = [[min(max(self._x_pt(overview, ns), 0), self.width()) for ns in ends] for ends in ends_ns]
        return [(left_pt, right_pt) for left_pt, right_pt in ends_pt if left_pt < right_pt]

    def _paint_axis(self, painter: QPainter, overview: Overview) -> None:
        theme = self._context.theme
        hatching = QBrush(QColor(*theme.edge), Qt.BrushStyle.BDiagPattern)
        for left_pt, right_pt in self._summarised_pt(overview):
            painter.fillRect(left_pt, 0, right_pt - left_pt, PLOT_PT, hatching)
        opened, whole, characters = self._context.state.opened, overview.extent, self.width() / CHARACTER_PT
        shot = opened.capture if opened else None
        for tick in time_ticks(whole, shot.time_ns, characters) if shot else clock_ticks(whole, characters):
            x_pt = self._x_pt(overview, tick.time_ns)
            half_pt = painter.fontMetrics().horizontalAdvance(tick.label) // 2
            painter.fillRect(x_pt, 0, 1, PLOT_PT, QColor(*theme.grid))
            painter.fillRect(x_pt, PLOT_PT, 1, 2, QColor(*theme.dim_text))
            if half_pt <= x_pt <= self.width() - half_pt:
                painter.setPen(QColor(*theme.dim_text))
                painter.drawText(x_pt - half_pt, PLOT_PT + AXIS_PT - 2, tick.label)

    def _paint_trace(self, painter: QPainter, overview: Overview) -> None:
        state, theme, width_pt = self._context.state, self._context.theme, self.width()
        entry, trace = state.catalogue.find(overview.key), overview.trace
        if entry is None or trace is None:
            return
        calibrate = partial(calibrated, calibration=entry.calibration)
        scale = auto_scale(calibrate(trace.values))
        if scale:
            foot_pt, height_pt = PLOT_PT - 3, PLOT_PT - 7
            plots = (each for pane in (state.selected, *state.panes) for each in enumerate(pane.plots))
            place, colour = next(
                ((n, p.colour) for n, p in plots if state.catalogue.find(p.key) == entry), (0, "")
            )
            painter.setPen(QColor(*faded(trace_colour(colour, place, theme), 0.75)))
            for run in filter(len, trace.by_run()):
                points = trace_points(run, overview.extent, width_pt, lambda x: scale.shares(calibrate(x)))
                shape = outline(points, width_pt, 1e9)
                columns = np.flatnonzero(np.isfinite(shape.lows))
                ends_pt = (foot_pt - height_pt * each[columns] for each in (shape.lows, shape.highs))
                for x_pt, low_pt, high_pt in zip(columns.tolist(), *ends_pt, strict=True):
                    painter.drawLine(QLineF(x_pt, low_pt, x_pt, high_pt - 0.5))
        spans_ns, is_harmless = gap_spans_ns(trace.gaps), are_harmless(trace.gaps)
        for chosen, ink in ((is_harmless, theme.silent), (~is_harmless, theme.lost)):
            for left, right in zip(*bands_px(spans_ns[chosen], overview.extent, width_pt, 2), strict=True):
                painter.fillRect(left, 0, right - left, PLOT_PT, QColor(*faded(ink, 0.22)))
                painter.fillRect(left, 0, right - left, 2, QColor(*ink))

    def _paint_marks(self, painter: QPainter, overview: Overview) -> None:
        theme = self._context.theme
        for x_pt in {self._x_pt(overview, shot.capture.time_ns) for shot in self._context.state.shots}:
            if 0 <= x_pt <= self.width():
                painter.fillRect(x_pt - 1, PLOT_PT - MARK_PT, MARK_PT, 2 * MARK_PT, QColor(*theme.warning))
        for left_pt, raw_pt in self._summarised_pt(overview):
            painter.fillRect(min(raw_pt, self.width() - 1), 0, 1, PLOT_PT, QColor(*theme.text))
            text = "summaries only"
            plate = painter.fontMetrics().boundingRect(text).adjusted(-4, 0, 4, 0)
            if plate.width() + MARK_PT < raw_pt - left_pt:
                plate = QRect(min(raw_pt, self.width()) - plate.width() - 1, 1, plate.width(), plate.height())
                painter.fillRect(plate, QColor(*faded(theme.plot, 0.85)))
                painter.setPen(QColor(*theme.text))
                painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, text)
