"""The top bar: where in time the window looks, and the trigger's buttons."""

from __future__ import annotations

from functools import partial

from PyQt6.QtWidgets import QLabel, QSizePolicy, QToolBar, QToolButton, QWidget

from pipeline.quantities import duration_text
from pipeline.text import printable
from pipeline.viewer.model.ticks import HOUR_NS, MINUTE_NS
from pipeline.viewer.widgets.actions import Actions
from pipeline.viewer.widgets.badge import Badge
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.fields import Choice
from pipeline.viewer.widgets.status_bar import Text

SPANS_NS = [
    *(mantissa * 10**exponent for exponent in range(3, 10) for mantissa in (1, 2, 5)),
    *(seconds * 10**9 for seconds in (10, 30, 60, 120, 300, 600)),
]
HISTORY_SPANS_NS = [30 * MINUTE_NS, *(hours * HOUR_NS for hours in (1, 3, 6, 12, 24, 72, 168))]


class ViewBar(QToolBar):
    def __init__(self, context: Context, actions: Actions) -> None:
        super().__init__("View")
        self._context, state = context, context.state
        self.span = Choice({}, lambda span_ns: context.attempt(partial(self._set_span, span_ns)), 84)
        self.trigger_name = Choice({}, lambda name: context.attempt(partial(state.choose_trigger, name)), 96)
        self._spans: tuple[int, bool] | None = None
        self.badge, layouts, spacer = Badge(context), QToolButton(), QWidget()
        layouts.setText("Layout ▾")
        layouts.setMenu(actions.layout_menu)
        layouts.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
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
        if not self.span.is_open and (spans := (span_ns, state.has_history)) != self._spans:
            self._spans, offered_ns = spans, {*SPANS_NS, *HISTORY_SPANS_NS * state.has_history, span_ns}
            self.span.set_options({each: duration_text(each) for each in sorted(offered_ns)})
        self.span.show_value(span_ns)
        if state.opened:
            self.title.write(state.opened.title, self._context.theme.text)
            return
        self.trigger_name.set_options({status.name: printable(status.name) for status in state.triggers})
        self.trigger_name.show_value(state.session.trigger_name, printable(state.session.trigger_name))
        self.badge.refresh()

    def _set_span(self, span_ns: int) -> None:
        shared = self._context.state.navigation.shared
        shared.remember()
        shared.set_span(span_ns)
