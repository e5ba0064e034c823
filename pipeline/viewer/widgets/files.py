"""What the window writes: its session, its samples and its picture."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QBuffer, QObject, pyqtSignal
from PyQt6.QtGui import QImage
from PyQt6.QtWidgets import QFileDialog

from pipeline.errors import PipelineError
from pipeline.export.job import Exported
from pipeline.export.write import ExportResult, export_csv
from pipeline.text import printable
from pipeline.viewer.model.panes import Pane
from pipeline.viewer.model.session import OverlaidShot, Session, StreamerAddress
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.session_keeper import SessionKeeper


class Files(QObject):
    progressed = pyqtSignal(int, arguments=("percent",))
    """-1 once the export has ended."""

    def __init__(
        self, context: Context, keeper: SessionKeeper | None, streamer: StreamerAddress | None
    ) -> None:
        super().__init__()
        self._context, self._keeper, self._streamer = context, keeper, streamer
        self._folder = Path()
        self._cancelling = threading.Event()
        self._is_exporting = False

    @property
    def can_save_session(self) -> bool:
        return self._keeper is not None

    def session(self) -> Session:
        state, size = self._context.state, self._context.window.size()
        self._context.commands.remember_trigger()
        size_pt = size.width(), size.height()
        session = replace(state.session, tree=state.saved_tree(), span_ns=state.live_span_ns, size_pt=size_pt)
        if state.overlays:
            shots = (overlay.shot for overlay in state.overlays.values())
            session.overlays = tuple(OverlaidShot(shot.name, shot.capture.time_ns) for shot in shots)
            session.has_only_shots = state.navigation.shared.timeline.has_only_shots
        return session

    def save_session(self) -> None:
        """Unlike the save at exit, it records a streamer that was named on the command line."""
        assert self._keeper is not None
        session = self._context.state.session
        session.source = self._streamer or session.source
        self._keeper.save(self.session())
        self._context.tell(f"Saved {printable(str(self._keeper.file.path))}")

    def ask_csv(self, pane: Pane | None = None) -> None:
        """What is on screen now, however long the choice of a name takes."""
        state = self._context.state
        navigation = state.navigation
        if self._is_exporting:
            raise PipelineError("an export is under way; wait for it, or cancel it")
        navigator = navigation.of(pane.id) if pane else navigation.of(state.selected.id)
        panes = [pane] if pane else [each for each in state.panes if navigation.of(each.id) is navigator]
        entries = (state.catalogue.find(plot.key) for each in panes for plot in each.plots)
        columns = {
            each.hub_key: Exported(each.title, state.shown_key(panes[0].id, each.hub_key), each.calibration)
            for each in entries
            if each
        }
        timeline = navigator.timeline
        if timeline.has_only_shots:
            raise PipelineError("to export a shot, open it from the shot list")
        if not (columns and timeline.origin_ns):
            raise PipelineError("there are no samples on screen to export")
        span = timeline.capture or timeline.interval
        navigation.exports.append(held := (span, list(columns)))
        # A file has one range and one zero of time.
        others = [] if pane else [each for each in state.panes if each.plots and each not in panes]
        notes = [f"it leaves out {len(others)} of the panes, which have another time axis"] * bool(others)

        def choose(path: Path | None) -> None:
            if path:
                self._export(path, list(columns.values()), held, timeline.origin_ns, notes)
            else:
                navigation.exports.remove(held)

        self._ask_path("capture" if timeline.capture else "view", "csv", choose)

    def ask_png(self) -> None:
        picture = self._context.window.grab().toImage()

        def save(path: Path | None) -> None:
            if path:
                self._context.poller.workers["export"].submit(
                    partial(_write_png, picture, path),
                    lambda _: self._context.tell(f"Saved {printable(str(path))}"),
                    self._context.complain,
                )

        self._ask_path("picture", "png", save)

    def cancel_export(self) -> None:
        self._cancelling.set()

    def _ask_path(self, what: str, suffix: str, choose: Callable[[Path | None], None]) -> None:
        dialog = QFileDialog(self._context.window, f"Save the {what}", str(self._folder), f"*.{suffix}")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffix)
        dialog.selectFile(f"{what}.{suffix}")

        def finish(is_accepted: int) -> None:
            path = Path(dialog.selectedFiles()[0]) if is_accepted else None
            self._folder = path.parent if path else self._folder
            choose(path)

        dialog.finished.connect(finish)
        self._context.open(dialog)

    def _export(
        self,
        path: Path,
        columns: list[Exported],
        held: tuple[Interval, Sequence[str]],
        origin_ns: int,
        notes: list[str],
    ) -> None:
        span = held[0]
        context, hub, told = self._context, self._context.poller.connection.hub, [-1]

        def progress(share: float) -> bool:
            if told[0] != (percent := int(100 * share)) and not self._cancelling.is_set():
                told[0] = percent
                self.progressed.emit(percent)
            return not self._cancelling.is_set()

        def job() -> ExportResult:
            if hub is None:
                raise PipelineError("the hub is not answering")
            return export_csv(hub, path, columns, span.start_ns, span.stop_ns, origin_ns, progress)

        def end(outcome: ExportResult | str) -> None:
            self._is_exporting = False
            context.state.navigation.exports.remove(held)
            self.progressed.emit(-1)
            if isinstance(outcome, str):
                context.complain(outcome)
            else:
                text = "; ".join((f"Saved {outcome.rows:,} samples in {path}", *outcome.notes, *notes))
                (context.complain if outcome.notes or notes else context.tell)(printable(text))

        self._is_exporting = True
        self._cancelling.clear()
        context.poller.workers["export"].submit(job, end, end)


def _write_png(picture: QImage, path: Path) -> None:
    buffer = QBuffer()
    picture.save(buffer, "PNG")
    try:
        path.write_bytes(buffer.data().data())
    except OSError as error:
        raise PipelineError(f"cannot write {path}: {error.strerror}") from None
