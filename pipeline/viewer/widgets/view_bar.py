"""The top bar: where in time the window looks, and the trigger's buttons."""

from __future__ import annotations

from functools import partial

from PyQt6.QtWidgets import QLabel, QSizePolicy, QToolBar, QToolButton, QWidget

from pipeline.text import printable
from pipeline.viewer.model.ticks import duration_text
from pipeline.viewer.model.timeline import MAX_SPAN_NS
from pipeline.viewer.widgets.actions import Actions
from pipeline.viewer.widgets.badge import Badge
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.fields import Choice

SPANS_NS = [
    *(mantissa * 10**exponent for exponent in range(3, 10) for mantissa in (1, 2, 5)),
    *(seconds * 10**9 for seconds in (10, 30, 60, 120, 300)),
    MAX_SPAN_NS,
]


class ViewBar(QToolBar):
    def __init__(self, context: Context, actions: Actions) -> None:
        super().__init__("View")
        self._context, state = context, context.state
        self.span = Choice({}, lambda span_ns: context.attempt(partial(self._set_span, span_ns)), 84)
        self.trigger_name = Choice({}, lambda name: context.attempt(partial(state.choose_trigger, name)), 96)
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
        self.addWidget(spacer)
        self.addWidget(QLabel("Trigger"))
        self.addWidget(self.trigger_name)
        self.addWidget(self.badge)
        self.addActions([actions[name] for name in ("arm", "stop", "force", "disarm", "captures")])

    def refresh(self) -> None:
        state = self._context.state
        span_ns = state.navigation.shared.timeline.span_ns
        if not self.span.is_open:
            self.span.set_options({each: duration_text(each) for each in sorted({*SPANS_NS, span_ns})})
        self.span.show_value(span_ns)
        self.trigger_name.set_options({status.name: printable(status.name) for status in state.triggers})
        self.trigger_name.show_value(state.session.trigger_name, printable(state.session.trigger_name))
        self.badge.refresh()

    def _set_span(self, span_ns: int) -> None:
        shared = self._context.state.navigation.shared
        shared.remember()
        shared.set_span(span_ns)
