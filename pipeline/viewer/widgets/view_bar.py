"""The top bar: where in time the window looks, and the trigger's state and buttons."""

from __future__ import annotations

from functools import partial

from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent
from PyQt6.QtWidgets import QLabel, QSizePolicy, QToolBar, QWidget

from pipeline.quantities import duration_text
from pipeline.text import printable
from pipeline.viewer.model import edits
from pipeline.viewer.model.timeline import HOUR_NS, MINUTE_NS
from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.render.theme import rgba
from pipeline.viewer.widgets.actions import Actions
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.fields import Choice, menu_button
from pipeline.viewer.widgets.style import bold
from pipeline.viewer.widgets.text import Text, tool_tip

SPANS_NS = [
    *(mantissa * 10**exponent for exponent in range(3, 10) for mantissa in (1, 2, 5)),
    *(seconds * 10**9 for seconds in (10, 30, 60, 120, 300, 600)),
]
HISTORY_SPANS_NS = [30 * MINUTE_NS, *(hours * HOUR_NS for hours in (1, 3, 6, 12, 24, 72, 168))]
SIZE_PT = 138, 23


class ViewBar(QToolBar):
    """A window on a file has its title in place of the trigger's part."""

    def __init__(self, context: Context, actions: Actions) -> None:
        super().__init__("View")
        self._context, state = context, context.state
        self.span = Choice({}, lambda span_ns: context.attempt(partial(edits.set_span, state, span_ns)), 84)
        self.trigger_name = Choice({}, lambda name: context.attempt(partial(state.choose_trigger, name)), 96)
        self._spans: tuple[int, bool] | None = None
        self.badge, layouts, spacer = _Badge(context), menu_button("Layout", actions.layout_menu), QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

        self.addActions([actions[name] for name in ("live", "pause", "back", "fit")])
        self.addWidget(QLabel("Span"))
        self.addWidget(self.span)
        self.addSeparator()
        self.addWidget(layouts)
        self.addActions([actions[name] for name in ("cursors", "measure")])
        self.title = Text(QSizePolicy.Policy.Maximum)
        self.addWidget(spacer)
        if state.opened:
            self.addWidget(self.title)
            return
        self.addWidget(QLabel("Trigger"))
        self.addWidget(self.trigger_name)
        self.addWidget(self.badge)
        self.addActions([actions[name] for name in ("arm", "stop", "force", "disarm", "captures")])

    def refresh(self) -> None:
        state = self._context.state
        span_ns = state.navigation.shared.timeline.span_ns
        spans = span_ns, state.has_history
        if not self.span.is_open and spans != self._spans:
            self._spans, offered_ns = spans, {*SPANS_NS, *HISTORY_SPANS_NS * state.has_history, span_ns}
            self.span.set_options({each: duration_text(each) for each in sorted(offered_ns)})
        self.span.show_value(span_ns)
        if state.opened:
            self.title.write(state.opened.title, self._context.theme.text)
            return
        self.trigger_name.set_options({status.name: printable(status.name) for status in state.triggers})
        self.trigger_name.show_value(state.session.trigger_name, printable(state.session.trigger_name))
        self.badge.refresh()


class _Badge(QWidget):
    """The trigger's state, with how far its pre-window has filled or its capture has come."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self.text, self.fill, self._colour = "", 1.0, context.theme.dim_text
        self.setFixedSize(*SIZE_PT)

    def refresh(self) -> None:
        status = self._context.state.trigger
        self.setToolTip(tool_tip(f"{status.capture_count:,} captures", *status.notes))
        shown = self._describe()
        if shown != (self.text, self.fill, self._colour):
            self.text, self.fill, self._colour = shown
            self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802
        whole = QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(*self._colour[:3], 56))
            painter.drawRoundedRect(whole.adjusted(0, 0, (self.fill - 1) * whole.width(), 0), 3, 3)
            painter.setPen(QColor(*self._colour))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(whole, 3, 3)
            painter.setFont(bold(painter.font()))
            painter.drawText(whole, Qt.AlignmentFlag.AlignCenter, self.text)

    def _describe(self) -> tuple[str, float, Colour]:
        state, theme, status = self._context.state, self._context.theme, self._context.state.trigger
        if state.fault or "triggers" in self._context.poller.faults:
            return "UNKNOWN", 0.0, theme.dim_text
        if status.state == "armed":
            fill = status.buffer_fill
            return "ARMED" + f" {int(100 * fill)}%" * (fill < 1), fill, theme.warning
        if status.state == "collecting":
            time_ns, _, post_ns = status.latched or (0, 0, 0)
            reached_ns = state.frame.newest_ns - time_ns
            return "COLLECTING", round(min(max(reached_ns / max(post_ns, 1), 0), 1), 2), rgba(theme.traces[1])
        if status.state == "triggered":
            return "STOPPED" if status.stopped else "TRIGGERED", 1.0, theme.good
        return "IDLE", 0.0, theme.dim_text
