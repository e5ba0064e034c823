"""Starting and stopping a recording, and keeping captures as shots."""

from __future__ import annotations

import html
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QMouseEvent
from PyQt6.QtWidgets import QHBoxLayout, QSizePolicy, QToolButton, QWidget

from pipeline.errors import PipelineError
from pipeline.protocol.recorder import RecordingInfo, RecordingStatus, ShotInfo, StartRecording
from pipeline.text import printable
from pipeline.viewer.dialogs.recording import RecordingDialog
from pipeline.viewer.feed.commands import Told
from pipeline.viewer.model.recording import (
    Recording,
    indicator,
    is_short,
    is_under_way,
    outcome_text,
    under_way,
)
from pipeline.viewer.widgets.actions import Actions
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.status_bar import Text
from pipeline.viewer.widgets.style import bar_style, menu_bar_style

HEIGHT_PT = 26
_TIPS = {
    "record": "Start or stop a recording (Ctrl+R)",
    "keep_shot": "Keep the capture that is shown, on the hub's disk (Ctrl+K)",
    "keep_all": "Keep every capture of this trigger, even with no window open",
    "shots": "List the shots and the recordings (Ctrl+L)",
}


class _Button(QToolButton):
    """A second click would undo the first, or begin another recording, so a double click counts as one."""

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        pass


class RecorderBar(QWidget):
    """It sits beside the menus, where the other bars have no room."""

    def __init__(self, context: Context, actions: Actions, shot_list: QWidget) -> None:
        super().__init__()
        self._context, self._actions, self._shot_list = context, actions, shot_list
        self._folder, self._has_heard = Path().absolute(), False
        self._last: RecordingStatus | None = None
        self._planned: RecordingStatus | None = None
        """The recording before it was stopped, when its stop was still the planned one."""
        menu, add = actions.menus["Record"], actions.add
        add(menu, "record", "Record…", "Ctrl+R", self._toggle_recording).setAutoRepeat(False)
        menu.addSeparator()
        add(menu, "keep_shot", "Keep this capture", "Ctrl+K", self._keep)
        add(menu, "keep_all", "Keep all captures of this trigger", "", self._toggle_keeping, checks=True)
        add(
            menu,
            "shots",
            "Shots and recordings",
            "Ctrl+L",
            lambda: shot_list.setHidden(not shot_list.isHidden()),
            checks=True,
        )
        actions["keep_shot"].setIconText("Keep")
        actions["keep_all"].setIconText("Keep all")
        self.lamp, self.buttons = Text(QSizePolicy.Policy.Fixed), {name: _Button() for name in _TIPS}
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 3, 4, 0)
        row.setSpacing(4)
        row.addWidget(self.lamp)
        for name, button in self.buttons.items():
            button.setDefaultAction(actions[name])
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            row.addWidget(button)
        self.setFixedHeight(HEIGHT_PT)
        self._shown: object = None
        context.poller.stored.reported.connect(self._announce)
        context.poller.stored.reported.connect(self.refresh)
        context.poller.listed.connect(self.refresh)  # It tells when the hub itself has gone.
        context.edited.connect(self.refresh)
        self.restyle()

    def restyle(self) -> None:
        theme = self._context.theme
        self.setStyleSheet(bar_style(theme))
        self._actions.bar.setStyleSheet(menu_bar_style(theme))
        self.refresh()

    def refresh(self) -> None:
        state, theme, actions = self._context.state, self._context.theme, self._actions
        recorder, fault = state.recorder, state.recorder_fault
        text, kind = indicator(state, time.time_ns())
        colours = {"on": theme.lost, "fault": theme.warning, "off": theme.dim_text}
        self.lamp.write(text, colours[kind], is_flagged=kind == "on")
        if recorder and (last := recorder.recording):
            about = "<br>".join(html.escape(printable(line)) for line in (last.path, *last.notes))
            self.lamp.setToolTip(f"<p>{about}</p>")
        actions["record"].setText("Stop recording" if under_way(state) else "Record…")
        actions["record"].setIconText("Stop recording" if under_way(state) else "Record…")
        actions["keep_all"].setChecked(bool(recorder and state.session.trigger_name in recorder.keeping))
        actions["shots"].setChecked(not self._shot_list.isHidden())
        actions["shots"].setIconText(f"Shots ({len(state.shots):,})" if state.shots else "Shots")
        for name, tip in _TIPS.items():
            actions[name].setEnabled(not fault or (name == "shots" and recorder is not None))
            actions[name].setToolTip(f"<p>{html.escape(fault or tip)}</p>")
        # A menu bar lays out its corner only when it is given one.
        if (shown := (self.lamp.sizeHint(), [actions[name].iconText() for name in _TIPS])) != self._shown:
            self._shown = shown
            self.adjustSize()
            actions.bar.setCornerWidget(self)

    def _announce(self) -> None:
        """The end of each recording, whoever ended it. Between two reports another may begin, and end too."""
        context, state = self._context, self._context.state
        if state.recorder is None:
            return
        before, newest, had_heard = self._last, state.recorder.recording, self._has_heard
        self._last, self._has_heard = newest, True
        if had_heard and _stage(before) != _stage(newest):
            context.poller.workers["recordings"].hurry()
            if before and is_under_way(before) and not (newest and newest.request_id == before.request_id):
                tell = partial(self._tell_listed, before, self._planned)
                context.commands.ask_recorder("opening", lambda hub: hub.recorder().list(), tell)
            if newest and not is_under_way(newest):
                self._tell_outcome(newest, self._planned)
        if newest and newest.state == "recording":
            self._planned = newest

    def _tell_listed(
        self, before: RecordingStatus, planned: RecordingStatus | None, listed: Sequence[RecordingInfo]
    ) -> None:
        gone = before.model_copy(update={"state": "failed", "notes": ("its folder has gone",)})
        found: Recording = next((each for each in listed if each.request_id == before.request_id), gone)
        self._tell_outcome(found, planned)

    def _tell_outcome(self, recording: Recording, planned: RecordingStatus | None) -> None:
        (self._context.complain if is_short(recording) else self._context.tell)(
            outcome_text(recording, planned)
        )

    def _toggle_recording(self) -> None:
        context, state = self._context, self._context.state
        if under_way(state):
            context.commands.ask_recorder("recording", lambda hub: hub.recorder().stop())
            return
        entries = (state.catalogue.find(plot.key) for pane in state.panes for plot in pane.plots)
        keys = list(dict.fromkeys(entry.info.key for entry in entries if entry))
        is_remote = bool(context.poller.connection.hub and context.poller.connection.hub.is_remote)
        dialog = RecordingDialog(context.window, None if is_remote else self._folder, keys)

        def start(asked: StartRecording, done: Told, failed: Told) -> None:

            context.commands.ask_recorder(
                "recording",
                lambda hub: hub.recorder().start(
                    asked.path,
                    asked.signals or None,
                    duration_s=asked.duration_s,
                    pre_roll_s=asked.pre_roll_s,
                ),
                partial(self._remember_folder, done),
                failed,
            )

        context.ask(dialog, start)

    def _remember_folder(self, done: Told, recording: RecordingStatus) -> None:
        self._folder = Path(recording.path).parent
        done(recording)

    def _keep(self) -> None:
        context, navigation = self._context, self._context.state.navigation
        if navigation.is_sweeping:
            raise PipelineError("this capture is still being collected")
        if (capture := navigation.capture) is None or navigation.shared.timeline.has_only_shots:
            raise PipelineError("no capture is shown; take one with Arm or Force, or go back to Captures")
        context.tell("Keeping the capture…")
        context.commands.ask_recorder(
            "shots",
            lambda hub: hub.shots().keep(
                capture.trigger, capture_number=capture.number, capture_time_ns=capture.time_ns
            ),
            self._kept,
        )

    def _kept(self, shot: ShotInfo) -> None:
        text = printable("; ".join((f"Kept as shot {shot.name}", *shot.notes)))
        (self._context.complain if shot.notes else self._context.tell)(text)

    def _toggle_keeping(self) -> None:
        state = self._context.state
        name = state.session.trigger_name
        is_on = not (state.recorder and name in state.recorder.keeping)
        self._context.commands.ask_recorder("recording", lambda hub: hub.shots().keep_all(name, is_on))


def _stage(recording: RecordingStatus | None) -> tuple[str, bool] | None:
    return (recording.request_id, is_under_way(recording)) if recording else None
