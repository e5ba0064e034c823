"""The legend of the overlaid shots, which all panes share."""

from __future__ import annotations

import html
from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QAction, QColor, QIcon, QPixmap
from PyQt6.QtWidgets import QLabel, QToolBar

from pipeline.viewer.model import shot_edits
from pipeline.viewer.model.opened import shot_title
from pipeline.viewer.model.overlays import Overlay
from pipeline.viewer.model.recording import shot_lines
from pipeline.viewer.render.theme import shot_colour
from pipeline.viewer.widgets.context import Context

SWATCH_PT = 16, 5
TITLES_CHARACTERS, MIN_TITLE_CHARACTERS = 120, 8
"""The labels share the first, so that more shots fit."""


class OverlayBar(QToolBar):
    def __init__(self, context: Context) -> None:
        super().__init__("Overlay")
        self._context, self._shown = context, object()
        self.setIconSize(QSize(*SWATCH_PT))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.addWidget(QLabel("Overlay"))
        self.current = self._add("Current capture", partial(shot_edits.toggle_current_capture, context.state))
        self.current.setCheckable(True)
        self.current.setToolTip("Draw the trigger's captures over the shots, in the signals' own colours")
        self._add("Clear", partial(shot_edits.clear_overlays, context.state))
        self.addSeparator()
        self.resume = self._add("Show these shots", partial(shot_edits.show_only_shots, context.state))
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
        action = self._add(text, partial(shot_edits.toggle_overlay, state, shot))
        swatch = QPixmap(*SWATCH_PT)
        swatch.fill(QColor(*shot_colour(overlay.colour_number, self._context.theme)))
        action.setIcon(QIcon(swatch))
        lines = filter(None, (*shot_lines(shot), overlay.fault, "Click to take it off"))
        action.setToolTip(f"<p>{'<br>'.join(map(html.escape, lines))}</p>")
        return action

    def _add(self, text: str, act: Callable[[], object]) -> QAction:
        action = QAction(self)
        action.setIconText(text.replace("&", "&&"))
        action.setText(text.replace("&", "&&"))
        action.triggered.connect(self._context.slot(act))
        self.addAction(action)
        return action
