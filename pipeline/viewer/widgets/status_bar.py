"""The status bar: the view's mode, what is under the pointer, what is wrong, and what has been lost."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from PyQt6.QtWidgets import QHBoxLayout, QSizePolicy, QToolButton, QWidget

from pipeline.protocol.queries import SourceInfo
from pipeline.protocol.source_health import discarded, loss_text
from pipeline.protocol.triggers import CaptureInfo, lacks_of
from pipeline.quantities import duration_text
from pipeline.text import printable
from pipeline.viewer.model.catalogue import source_title
from pipeline.viewer.model.state import ViewState, liveness
from pipeline.viewer.model.timeline import clock_text, moment_text, shows_clock
from pipeline.viewer.model.units import count_text, quantity_text
from pipeline.viewer.render.scene import Scene, Target
from pipeline.viewer.session.files import SessionFile
from pipeline.viewer.widgets.containers import lay_out
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.files import Files
from pipeline.viewer.widgets.text import Text

MESSAGE_S = 10.0
HINT = "Wheel: zoom   Drag: pan   Right-click: menu   F1: help"
REACH_PT = 4
"""How far from a sample the pointer may be, and still read it."""


class StatusBar(QWidget):
    """A message takes the place of the standing faults for `MESSAGE_S`."""

    def __init__(self, context: Context, files: Files, session_file: SessionFile | None) -> None:
        super().__init__()
        self._context, self._session_file = context, session_file
        self._message, self._is_fault, self._posted_s = "", False, 0.0
        policy = QSizePolicy.Policy
        self.mode, self.health, self.loss = Text(policy.Fixed), Text(policy.Maximum), Text(policy.Fixed)
        self.pointer, self.notice = Text(policy.Ignored), Text(policy.Maximum)
        self.cancel = QToolButton()
        self.cancel.clicked.connect(files.cancel_export)
        self.cancel.hide()
        parts = self.mode, (self.pointer, 1), self.notice, self.cancel, self.health, self.loss
        lay_out(QHBoxLayout(self), *parts, margins=(2, 0, 4, 1), spacing=2)
        context.message_posted.connect(self._post)
        files.progressed.connect(self._show_progress)

    def refresh(self) -> None:
        context, state, theme = self._context, self._context.state, self._context.theme
        is_fresh = state.navigation.shared.timeline.is_live and (bool(state.opened) or liveness(state)[1])
        self.mode.write(_mode_text(state), theme.good if is_fresh else theme.warning)
        if time.monotonic() - self._posted_s < MESSAGE_S and self._message:
            self.notice.write(self._message, theme.warning if self._is_fault else theme.good)
        else:
            faults = (
                state.fault,
                context.poller.faults.get("holding", ""),  # Early, so that it is not cut off.
                self._session_file.fault if self._session_file else "",
                *context.poller.faults.values(),
                *_trigger_notes(state),
                *map(printable, state.recorder.warnings if state.recorder else ()),
            )
            self.notice.write("; ".join(dict.fromkeys(filter(None, faults))), theme.warning)
        if state.opened:
            return
        health, are_connected = health_summary(state.sources)
        if state.is_connecting:
            self.health.write("", theme.dim_text)
        elif not state.is_answering:
            self.health.write("The hub is not answering", theme.lost, is_flagged=True)
        else:
            self.health.write(health, theme.dim_text if are_connected else theme.warning)
        loss, has_lost = loss_summary(state.sources)
        self.loss.write(loss, theme.lost if has_lost else theme.dim_text, is_flagged=has_lost)

    def _post(self, text: str, is_fault: bool) -> None:
        self._message, self._is_fault, self._posted_s = text, is_fault, time.monotonic()
        self.refresh()

    def _show_progress(self, percent: int) -> None:
        self.cancel.setText(f"Exporting, {percent} %: cancel")
        self.cancel.setVisible(percent >= 0)


def _mode_text(state: ViewState) -> str:
    navigation, timeline = state.navigation, state.navigation.shared.timeline
    if timeline.is_live:
        return "FILE" if state.opened else liveness(state)[0]
    if timeline.has_only_shots:
        return "SHOTS"
    if state.opened:
        at_ns = timeline.origin_ns if timeline.capture else timeline.interval.start_ns
        return f"{'SHOT' if timeline.capture else 'FILE'} {moment_text(at_ns)}"
    if shows_clock(timeline):
        return f"HISTORY {moment_text(timeline.interval.start_ns)}"
    mode = "PAUSED" if navigation.is_paused else "CAPTURE" if timeline.capture else "HELD"
    cause = navigation.capture.cause if navigation.capture else "signal"
    at_ns = timeline.origin_ns if timeline.capture else timeline.stop_ns
    return f"{mode} {clock_text(at_ns, 1e6)}" + f" ({cause})" * (cause != "signal")


def health_summary(sources: Sequence[SourceInfo]) -> tuple[str, bool]:
    """The text, and whether every source is sending."""
    if any(source.doubt == "unknown" for source in sources):
        return "The hub's control process is not answering", False
    connected = sum(source.state == "connected" for source in sources)
    idle = sum(source.doubt == "idle" for source in sources)
    count = f"{connected}" if connected == len(sources) else f"{connected} of {len(sources)}"
    samples_per_s = sum(source.samples_per_s for source in sources)
    received = sum(source.total_received for source in sources)
    reconnects = sum(source.counters.get("reconnects", 0) for source in sources)
    parts = (
        f"{count} source{'s' * (len(sources) != 1)}",
        f"{idle} idle" * bool(idle),
        quantity_text(samples_per_s, "S/s", 3) if samples_per_s else "",
        count_text(received, "update"),
        count_text(reconnects, "reconnect") if reconnects else "",
    )
    return " · ".join(filter(None, parts)), connected == len(sources) and not idle


def loss_summary(sources: Sequence[SourceInfo]) -> tuple[str, bool]:
    """The text, and whether anything has been lost."""
    lost = sum(source.total_lost for source in sources)
    discards = sum(discarded(source.total_lost, source.counters) for source in sources)
    return loss_text(lost, discards), bool(lost or discards)


def _trigger_notes(state: ViewState) -> Iterator[str]:
    if state.navigation.capture and not (state.opened or state.navigation.shared.timeline.has_only_shots):
        yield from _shortfalls(state, state.navigation.capture)
    if state.trigger.state != "idle":
        yield from map(printable, state.trigger.notes)


def _shortfalls(state: ViewState, capture: CaptureInfo) -> Iterator[str]:
    titles = {source.id: source_title(source) for source in state.sources}
    for lack in lacks_of(capture.missing):
        subject = printable(lack.subject(titles.get(lack.source_id, "?")))
        yield f"the capture lacks {duration_text(lack.lacking_ns)} of {subject} ({printable(lack.cause)})"
    for source_id in capture.summaries_only:
        yield f"the capture has only the extremes of {titles.get(source_id, '?')}"


def pointer_text(
    state: ViewState, scene: Scene, target: Target | None, pointer_px: tuple[float, float] | None
) -> str:
    """The time of day and the samples under the pointer, or what can be done there."""
    if target is None or pointer_px is None:
        return HINT
    if target.action == "legend":
        return f"{printable(target.subject.plot.key)}     {target.hint}"
    placed, (x_px, y_px) = target.pane, pointer_px
    if target.hint or placed is None or not (placed.shown and placed.plot.holds(x_px, y_px)):
        return target.hint or HINT
    shares = [placed.plot.share_at(x_px + side * scene.tiling.px(REACH_PT)) for side in (0, -1, 1)]
    near = next((band.shown for band in placed.bands if band.box.holds(x_px, y_px)), [])
    shown = sorted(placed.traces, key=lambda each: each not in near)
    return "     ".join(placed.kind.read_out(state, placed, shown, shares)) or HINT
