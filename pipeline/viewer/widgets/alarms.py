"""A paused loop and forced signals show across the whole window, and in its title. Nothing dismisses them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtWidgets import QLabel, QSizePolicy, QVBoxLayout, QWidget

from pipeline.client.hub import Plant
from pipeline.text import printable
from pipeline.viewer.feed.worker import Worker
from pipeline.viewer.widgets.containers import lay_out
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.text import plain_label

PERIOD_MS = 250
MAX_NAMED = 4
MAX_CHARACTERS = 400
_COLOURS = {"paused": ("#c62828", "white"), "forced": ("#ffb854", "#1d2330"), "armed": ("#2a6fd6", "white")}
"""Of the background and of the text, in either theme."""


class Alarm(NamedTuple):
    """One line across the window, in the page's words."""

    kind: Literal["paused", "forced", "armed"]
    text: str


class Alarms(QWidget):
    """The banners. They have a timer of their own, so that the title of a minimised window stays true."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context, self._worker = context, Worker("plants")
        self._plants: Sequence[Plant] = ()
        self.shown: list[Alarm] = []
        self._title_marks = ""
        self._column = lay_out(QVBoxLayout(self), spacing=1)
        self.hide()
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        if not (context.state.opened or context.state.is_private):
            self._timer.start(PERIOD_MS)

    def stop(self) -> None:
        self._timer.stop()
        self._worker.close()

    def _poll(self) -> None:
        hub = self._context.poller.connection.hub
        if hub and self._worker.is_due:
            self._worker.submit(hub.plants, self._adopt, self._adopt_failure)
        is_heard = hub is not None and hub.is_answering
        plants = [each if is_heard else replace(each, is_current=False) for each in self._plants]
        alarms = [alarm for plant in plants for alarm in _alarms_of(plant)]
        if alarms != self.shown:
            self._show(alarms)

    def _adopt(self, plants: Sequence[Plant]) -> None:
        self._plants = plants

    def _adopt_failure(self, _reason: str) -> None:
        """A force may well outlast the hub, so its alarm stays."""
        self._plants = [replace(each, is_current=False) for each in self._plants]

    def _show(self, alarms: list[Alarm]) -> None:
        self.shown = alarms
        for label in self.findChildren(QLabel):
            label.hide()
            label.deleteLater()
        for alarm in alarms:
            self._column.addWidget(_banner(alarm))
        self.setVisible(bool(alarms))
        window, kinds = self._context.window, {alarm.kind for alarm in alarms}
        marks = "".join(f"{kind.upper()} · " for kind in ("paused", "forced") if kind in kinds)
        window.setWindowTitle(marks + window.windowTitle().removeprefix(self._title_marks))
        self._title_marks = marks


def _alarms_of(plant: Plant) -> Iterator[Alarm]:
    age = "" if plant.is_current else " (when last seen; it is out of reach now)"
    if plant.state == "stepping":
        yield Alarm("paused", f"STEPPING: the loop of {plant.label} is about to pause{age}")
    elif plant.state != "running":
        cycle = f" after cycle {plant.cycle}" * (plant.state == "paused" and plant.cycle is not None)
        place = f", at {plant.reason}" * plant.reason.startswith("break")
        yield Alarm("paused", f"PAUSED: the loop of {plant.label} stopped{cycle}{place}{age}")
    if plant.forces:
        yield Alarm("forced", f"FORCED on {plant.label}: {_listed(plant.forces)}{age}")
    if plant.breakpoints and plant.state == "running":
        yield Alarm("armed", f"The loop of {plant.label} will pause when {_listed(plant.breakpoints)}{age}")


def _listed(texts: Sequence[str]) -> str:
    more = len(texts) - MAX_NAMED
    named = "; ".join(texts[:MAX_NAMED])[:MAX_CHARACTERS]
    return named + f"; and {more} more" * (more > 0)


def _banner(alarm: Alarm) -> QLabel:
    label = plain_label(printable(alarm.text))
    background, ink = _COLOURS[alarm.kind]
    label.setAlignment(Qt.AlignmentFlag.AlignCenter)
    label.setWordWrap(True)
    # A long name must not widen the window.
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    label.setStyleSheet(f"background: {background}; color: {ink}; font-weight: 600; padding: 4px 10px")
    return label
