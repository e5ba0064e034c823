"""Recordings: the recorder's buttons and indicator, the dialog that starts one, and their list."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QMouseEvent
from PyQt6.QtWidgets import (
    QDialogButtonBox,
    QFileDialog,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from pipeline.client.hub import Hub
from pipeline.errors import FieldError, PipelineError
from pipeline.protocol.recorder import RecordingInfo, RecordingStatus, ShotInfo, StartRecording
from pipeline.text import printable
from pipeline.viewer.feed.commands import Callback
from pipeline.viewer.model.state import ViewState
from pipeline.viewer.model.timeline import SECOND_NS, elapsed_text, moment_text, short_moment_text
from pipeline.viewer.model.units import size_text
from pipeline.viewer.widgets.actions import Actions, toggle_hidden
from pipeline.viewer.widgets.containers import kept_scroll, lay_out, required
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.fields import Choice
from pipeline.viewer.widgets.forms import FormDialog
from pipeline.viewer.widgets.style import bar_style, menu_bar_style
from pipeline.viewer.widgets.text import Text, cut_short, plain_label, spaced_tool_tip, tool_tip

HEIGHT_PT = 26
_TIPS = {
    "record": "Start or stop a recording (Ctrl+R)",
    "keep_shot": "Keep the capture that is shown, on the hub's disk (Ctrl+K)",
    "keep_all": "Keep every capture of this trigger, even with no window open",
    "shots": "List the shots and the recordings (Ctrl+L)",
}
MAX_TIP_NOTES = 12
Recording = RecordingStatus | RecordingInfo
MAX_NAME_CHARACTERS = 26


class RecorderBar(QWidget):
    """Starts and stops recordings, and keeps shots. It sits beside the menus, as the other bars are full."""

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
        add(menu, "shots", "Shots and recordings", "Ctrl+L", partial(toggle_hidden, shot_list), checks=True)
        actions["keep_shot"].setIconText("Keep")
        actions["keep_all"].setIconText("Keep all")
        self.indicator, self.buttons = Text(QSizePolicy.Policy.Fixed), {name: _Button() for name in _TIPS}
        row = lay_out(QHBoxLayout(self), self.indicator, margins=(0, 3, 4, 0), spacing=4)
        for name, button in self.buttons.items():
            button.setDefaultAction(actions[name])
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            row.addWidget(button)
        self.setFixedHeight(HEIGHT_PT)
        self._shown: object = None
        context.poller.recorder.reported.connect(self._announce)
        context.poller.recorder.reported.connect(self.refresh)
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
        text, kind = indicator_text(state, time.time_ns())
        colours = {"on": theme.lost, "fault": theme.warning, "off": theme.dim_text}
        self.indicator.write(text, colours[kind], is_flagged=kind == "on")
        last = recorder.recording if recorder else None
        if last:
            self.indicator.setToolTip(tool_tip(*map(printable, (last.path, *last.notes))))
        verb = "Stop recording" if _under_way(state) else "Record…"
        actions["record"].setText(verb)
        actions["record"].setIconText(verb)
        actions["keep_all"].setChecked(bool(recorder and state.session.trigger_name in recorder.keeping))
        actions["shots"].setChecked(not self._shot_list.isHidden())
        actions["shots"].setIconText(f"Shots ({len(state.shots):,})" if state.shots else "Shots")
        for name, tip in _TIPS.items():
            actions[name].setEnabled(not fault or (name == "shots" and recorder is not None))
            actions[name].setToolTip(tool_tip(fault or tip))
        # A menu bar lays out its corner only when it is given one.
        shown = (self.indicator.sizeHint(), [actions[name].iconText() for name in _TIPS])
        if shown != self._shown:
            self._shown = shown
            self.adjustSize()
            actions.bar.setCornerWidget(self)

    def _announce(self) -> None:
        """Tell how each recording ended, whoever ended it. Another may begin and end between two reports."""
        context, state = self._context, self._context.state
        if state.recorder is None:
            return
        before, newest, had_heard = self._last, state.recorder.recording, self._has_heard
        self._last, self._has_heard = newest, True
        if had_heard and _stage(before) != _stage(newest):
            context.poller.workers["recordings"].hurry()
            if before and _is_under_way(before) and not (newest and newest.request_id == before.request_id):
                tell = partial(self._tell_listed, before, self._planned)
                context.commands.send(lambda hub: hub.recorder().list(), tell, on="opening")
            if newest and not _is_under_way(newest):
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
        self._context.tell(_outcome_text(recording, planned), is_fault=_is_short(recording))

    def _toggle_recording(self) -> None:
        context, state = self._context, self._context.state
        if _under_way(state):
            context.commands.send(lambda hub: hub.recorder().stop(), on="recording")
            return
        keys = list(dict.fromkeys(entry.info.key for entry in state.entries_in(state.panes)))
        is_remote = bool(context.poller.connection.hub and context.poller.connection.hub.is_remote)
        dialog = RecordingDialog(context.window, None if is_remote else self._folder, keys)
        context.ask(dialog, self._start)

    def _start(self, asked: StartRecording, done: Callback, failed: Callback) -> None:
        def start(hub: Hub) -> RecordingStatus:
            signals, recorder = asked.signals or None, hub.recorder()
            return recorder.start(
                asked.path, signals, duration_s=asked.duration_s, pre_roll_s=asked.pre_roll_s
            )

        def started(recording: RecordingStatus) -> None:
            self._folder = Path(recording.path).parent
            done(recording)

        self._context.commands.send(start, started, failed, on="recording")

    def _keep(self) -> None:
        context, navigation = self._context, self._context.state.navigation
        if navigation.is_sweeping:
            raise PipelineError("this capture is still being collected")
        capture = navigation.capture
        if capture is None or navigation.shared.timeline.has_only_shots:
            raise PipelineError("no capture is shown; take one with Arm or Force, or go back to Captures")
        context.tell("Keeping the capture…")
        context.commands.send(
            lambda hub: hub.shots().keep(
                capture.trigger, capture_number=capture.number, capture_time_ns=capture.time_ns
            ),
            self._kept,
            on="shots",
        )

    def _kept(self, shot: ShotInfo) -> None:
        text = printable("; ".join((f"Kept as shot {shot.name}", *shot.notes)))
        self._context.tell(text, is_fault=bool(shot.notes))

    def _toggle_keeping(self) -> None:
        state = self._context.state
        name = state.session.trigger_name
        is_on = not (state.recorder and name in state.recorder.keeping)
        self._context.commands.send(lambda hub: hub.shots().keep_all(name, is_on), on="recording")


class RecordingDialog(FormDialog):
    """`submitted` carries a StartRecording."""

    def __init__(self, parent: QWidget | None, folder: Path | None, shown_keys: Sequence[str]) -> None:
        """There is no `folder` on a remote hub, which takes only a name."""
        super().__init__(parent, "Record", "Start")
        self._shown_keys, name = tuple(shown_keys), time.strftime("recording-%Y%m%d-%H%M%S")
        if folder:
            self._path = self.add_text("path", "New folder", "It must not exist yet", str(folder / name))
            browse = self.buttons.addButton("Browse…", QDialogButtonBox.ButtonRole.ResetRole)
            required(browse).clicked.connect(self._browse)
        else:
            self._path = self.add_text("path", "Name on the hub", "It must be new", name)
        options = {False: "All"} | ({True: f"The {len(shown_keys)} shown"} if shown_keys else {})
        self.signals = self.add_field("signals", "Signals", Choice(options, lambda _: None))
        self._duration = self.add_quantity(
            "duration_s", "Duration", "s", "Until stopped, or such as 30 s or 2 h"
        )
        self._pre_roll = self.add_quantity(
            "pre_roll_s", "Pre-roll", "s", "None, or how much of the past to include"
        )
        self._path.setSelection(len(self._path.text()) - len(name), len(name))

    def value(self) -> StartRecording:
        path = self._path.text().strip()
        if not path:
            raise FieldError("path", "a recording needs a name")
        return StartRecording(
            path=path,
            signals=self._shown_keys if self.signals.currentIndex() else (),
            duration_s=self._duration.value(),
            pre_roll_s=self._pre_roll.value() or 0.0,
        )

    def _browse(self) -> None:
        path = Path(self._path.text())
        dialog = QFileDialog(self, "The folder to record in", str(path.parent))
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(lambda folder: self._path.setText(str(Path(folder) / path.name)))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()


class RecordingList(QWidget):
    """The hub's recordings, newest first. It is hidden while there are none."""

    def __init__(self, context: Context, reopen: Callable[[RecordingInfo], object]) -> None:
        super().__init__()
        self._context = context
        self._listed: list[RecordingInfo] = []
        self.heading, self.view, self.open = plain_label(), QListWidget(), QToolButton()
        self.view.setFrameShape(self.view.Shape.NoFrame)
        self.view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.view.setSpacing(2)
        self.open.setText("Open")
        self.open.setToolTip("In a window of its own")
        self.open.setEnabled(False)
        open_chosen = context.slot(lambda: reopen(self._listed[self.view.currentRow()]))
        self.open.clicked.connect(open_chosen)
        self.view.itemActivated.connect(open_chosen)
        self.view.currentRowChanged.connect(lambda row: self.open.setEnabled(row >= 0))
        top = lay_out(QHBoxLayout(), (self.heading, 1), self.open)
        lay_out(QVBoxLayout(self), top, (self.view, 1), margins=(0, 3, 0, 0), spacing=3)
        context.poller.recorder.recordings_changed.connect(self._list)
        self.hide()

    def restyle(self) -> None:
        self.open.setStyleSheet(bar_style(self._context.theme))
        self._list()

    def _list(self) -> None:
        """The selection and the scroll stay where they were."""
        row = self.view.currentRow()
        chosen = self._listed[row].name if row >= 0 else None
        before, self._listed = self._listed, list(self._context.state.recordings[::-1])
        with kept_scroll(self.view):
            # Rows are kept if they can be, since Qt drops a double click whose row goes between its clicks.
            if [each.name for each in before] != [each.name for each in self._listed]:
                self.view.clear()
                self.view.addItems([""] * len(self._listed))
            for row, recording in enumerate(self._listed):
                self._describe(required(self.view.item(row)), recording)
                if recording.name == chosen:
                    self.view.setCurrentRow(row)
        self.heading.setText(f"Recordings ({len(self._listed):,})")
        self.setVisible(bool(self._listed))

    def _describe(self, item: QListWidgetItem, recording: RecordingInfo) -> None:
        extent = "under way" if _is_under_way(recording) else _extent_text(recording)
        when, mark = moment_text(recording.start_ns), "⚠ " * _is_short(recording)
        facts = short_moment_text(recording.start_ns), "failed" if recording.state == "failed" else extent
        item.setText(f"{mark}{printable(recording.name)}\n{' · '.join(facts)}")
        lines = recording.path, when, *recording.notes[:MAX_TIP_NOTES]
        item.setToolTip(spaced_tool_tip(map(printable, lines)))
        colour = QColor(*self._context.theme.warning) if mark else None
        item.setData(Qt.ItemDataRole.ForegroundRole, colour)


class _Button(QToolButton):
    """A second click would undo the first, or begin another recording, so a double click counts as one."""

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        pass


def _stage(recording: RecordingStatus | None) -> tuple[str, bool] | None:
    return (recording.request_id, _is_under_way(recording)) if recording else None


def _extent_text(recording: Recording) -> str:
    length = f"{elapsed_text(recording.stop_ns - recording.start_ns)}, " if recording.stop_ns else ""
    return length + size_text(recording.size_bytes)


def _is_under_way(recording: Recording) -> bool:
    return recording.state in ("recording", "finishing")


def _is_short(recording: Recording) -> bool:
    return recording.state == "failed" or bool(recording.notes)


def _under_way(state: ViewState) -> RecordingStatus | None:
    recording = state.recorder.recording if state.recorder else None
    return recording if recording and _is_under_way(recording) else None


def indicator_text(state: ViewState, now_ns: int) -> tuple[str, Literal["on", "fault", "off"]]:
    """How a recording ended stays until the next one, since nobody may have been looking."""
    recording = _under_way(state)
    if recording is None:
        last = state.recorder.recording if state.recorder else None
        if last is None:
            return "", "off"
        name = cut_short(printable(_name(last)), MAX_NAME_CHARACTERS)
        if last.state == "failed":
            return f"⚠ Failed: {name}", "fault"
        return (f"⚠ Incomplete: {name}", "fault") if last.notes else (f"Recorded {name}", "off")
    if state.recorder_fault or state.fault:
        return "REC: the recorder is not answering", "fault"
    stop_ns = recording.stop_ns
    length = elapsed_text(min(now_ns, stop_ns or now_ns) - recording.start_ns)
    if recording.state == "finishing":
        length += ", finishing"
    elif stop_ns:
        length += f" of {elapsed_text(stop_ns - recording.start_ns)}"
    missed = f" · {recording.missed_samples:,} missed" * bool(recording.missed_samples)
    return f"● REC {length} · {size_text(recording.size_bytes)}{missed}", "on"


def _outcome_text(recording: Recording, planned: RecordingStatus | None) -> str:
    """Its name, its length and what it lacks. `planned` is how it was before it was stopped."""
    name, lacks = _name(recording), "; ".join(recording.notes)
    if recording.state == "failed":
        return printable(f"Recording {name} failed: {lacks}")
    early = ""
    if planned and planned.request_id == recording.request_id and planned.stop_ns and recording.stop_ns:
        is_early = planned.stop_ns - recording.stop_ns > SECOND_NS
        early = f", stopped before its {elapsed_text(planned.stop_ns - planned.start_ns)} were up" * is_early
    verdict = f"It is incomplete: {lacks}." if lacks else "It has every sample that arrived."
    return printable(
        f"Recorded {name} ({_extent_text(recording)}){early}. {verdict} It is in {recording.path}"
    )


def _name(recording: Recording) -> str:
    return PurePosixPath(recording.path).name
