"""The bar beneath the panes, for moving across a history or a file."""

from __future__ import annotations

from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QHBoxLayout, QMenu, QSizePolicy, QToolButton, QVBoxLayout, QWidget

from pipeline.errors import FieldError, PipelineError
from pipeline.quantities import duration_text
from pipeline.viewer.dialogs.line import Line, LineDialog
from pipeline.viewer.feed.commands import Told
from pipeline.viewer.model import history
from pipeline.viewer.model.refusal import Reason
from pipeline.viewer.model.ticks import DAY_NS, HOUR_NS, MINUTE_NS
from pipeline.viewer.model.timeline import SECOND_NS, Interval
from pipeline.viewer.widgets.actions import Actions
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.overview_strip import OverviewStrip
from pipeline.viewer.widgets.status_bar import Text
from pipeline.viewer.widgets.style import bar_style

JUMPS_NS = {
    "10 s": 10 * SECOND_NS,
    "1 min": MINUTE_NS,
    "10 min": 10 * MINUTE_NS,
    "1 h": HOUR_NS,
    "1 day": DAY_NS,
}
CAPTION_PT = 120


class HistoryBar(QWidget):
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
        self.caption, self.strip = Text(QSizePolicy.Policy.Ignored), OverviewStrip(context)
        self.buttons = {name: QToolButton() for name in ("jump", "all", "live")}
        self.buttons["jump"].setText("Jump ▾")
        self.buttons["jump"].setMenu(self.jumps)
        self.buttons["jump"].setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        for name in ("all", "live"):
            self.buttons[name].setDefaultAction(actions[name])
        self._lay_out()
        context.poller.stored.overviewed.connect(self._describe)
        self._show(context.state.has_history)
        self._describe()

    def restyle(self) -> None:
        self.setStyleSheet(bar_style(self._context.theme))
        self._describe()

    def refresh(self) -> None:
        if (has_history := self._context.state.has_history) == self.isHidden():
            self._show(has_history)
        if has_history:
            self.strip.refresh()

    def _lay_out(self) -> None:
        captioned = QWidget()
        captioned.setFixedWidth(CAPTION_PT)
        column = QVBoxLayout(captioned)
        column.setContentsMargins(0, 2, 0, 0)
        column.addWidget(self.caption)
        row, top = QHBoxLayout(self), Qt.AlignmentFlag.AlignTop
        row.setContentsMargins(3, 0, 4, 0)
        row.setSpacing(4)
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
        history.show_all(self._context.state.navigation, self._whole())

    def _go_back(self, by_ns: int) -> None:
        self._context.complain(history.go_back(self._context.state.navigation, self._whole(), by_ns))

    def _ask_time(self) -> None:
        context, hint = self._context, "14:05, 2025-03-31 14:05:30, or how far back: 90 s, 2 h"

        def go(line: Line, done: Told, failed: Told) -> None:
            try:
                context.complain(history.go_to(context.state.navigation, self._whole(), line.text))
            except PipelineError as error:
                failed(Reason.of(FieldError("text", str(error))))
            else:
                done(None)
                context.edited.emit()

        context.ask(LineDialog(context.window, "Go to a time", "Go", "Time", hint), go)
