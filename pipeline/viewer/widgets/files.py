"""The window's files: it saves its session, exports samples and pictures, and opens archives."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

from PyQt6 import sip
from PyQt6.QtCore import QBuffer, QLockFile, QObject, pyqtSignal
from PyQt6.QtGui import QImage
from PyQt6.QtWidgets import QFileDialog, QWidget

from pipeline.client.hub import Hub
from pipeline.errors import PipelineError
from pipeline.export.job import Exported
from pipeline.export.write import ExportResult, export_csv
from pipeline.protocol.recorder import RecordingInfo, ShotInfo
from pipeline.text import printable
from pipeline.viewer.feed.archives import open_path, open_recording, open_shot
from pipeline.viewer.model.layout import Pane
from pipeline.viewer.model.shots import OpenedArchive
from pipeline.viewer.model.state import OverlaidShot, Session, StreamerAddress
from pipeline.viewer.model.timeline import Interval
from pipeline.viewer.session.files import SavedLayouts, SessionFile
from pipeline.viewer.widgets.context import Context


class Files(QObject):
    """Saves the session, CSV and PNG. The hub holds a range from the moment that its export is asked for."""

    progressed = pyqtSignal(int, arguments=("percent",))
    """-1 once the export has ended."""

    def __init__(
        self, context: Context, shared_session: SharedSessionFile | None, streamer: StreamerAddress | None
    ) -> None:
        super().__init__()
        self._context, self._shared_session, self._streamer = context, shared_session, streamer
        self._folder = Path()
        self._cancelling = threading.Event()
        self._is_exporting = False

    @property
    def can_save_session(self) -> bool:
        return self._shared_session is not None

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
        assert self._shared_session is not None
        session = self._context.state.session
        session.source = self._streamer or session.source
        self._shared_session.save(self.session())
        self._context.tell(f"Saved {printable(str(self._shared_session.file.path))}")

    def ask_csv(self, pane: Pane | None = None) -> None:
        """What is on screen now, however long the choice of a name takes."""
        state = self._context.state
        navigation = state.navigation
        if self._is_exporting:
            raise PipelineError("an export is under way; wait for it, or cancel it")
        time_axis = navigation.of(pane.id) if pane else navigation.of(state.selected.id)
        panes = [pane] if pane else [each for each in state.panes if navigation.of(each.id) is time_axis]
        columns = {
            each.hub_key: Exported(each.title, state.shown_key(panes[0].id, each.hub_key), each.calibration)
            for each in state.entries_in(panes)
        }
        timeline = time_axis.timeline
        if timeline.has_only_shots:
            raise PipelineError("to export a shot, open it from the shot list")
        if not (columns and timeline.origin_ns):
            raise PipelineError("there are no samples on screen to export")
        span = timeline.capture or timeline.interval
        held = span, list(columns)
        navigation.exports.append(held)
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
        context, hub, shown_percent = self._context, self._context.poller.connection.hub, -1

        def progress(share: float) -> bool:
            nonlocal shown_percent
            percent = int(100 * share)
            if percent != shown_percent and not self._cancelling.is_set():
                shown_percent = percent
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
                context.tell(printable(text), is_fault=bool(outcome.notes or notes))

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


class SharedSessionFile:
    """A session file that several windows may have open. No window's layout is lost to another's save.

    The file belongs to the first window that opens it, for as long as that is open. Another window saves its
    changes as a backup. A window that replaces a session which it did not load backs that session up first.
    """

    def __init__(self, file: SessionFile, session: Session, *, locks: bool) -> None:
        """A window that saves only when it is told to takes no lock."""
        self.file = file
        self._known = deepcopy(session)
        """As this window last loaded or saved it."""
        self._lock = QLockFile(str(file.path.with_name(f".{file.path.name}.lock")))
        self._lock.setStaleLockTime(0)  # It lapses with its process, and not with time.
        self._is_first = locks and self._try_lock()
        self._has_saved = False

    def _try_lock(self) -> bool:
        """Whether no other window has the file. Where no lock can be made, the save says what is wrong."""
        with suppress(OSError):
            self.file.path.parent.mkdir(parents=True, exist_ok=True)
        is_locked = self._lock.isLocked() or self._lock.tryLock(0)
        return is_locked or self._lock.error() != QLockFile.LockError.LockFailedError

    def save(self, session: Session) -> None:
        """As the user asks, whichever window this is."""
        stored = SessionFile(self.file.path).load()
        is_own = (self._is_first or self._has_saved) and _lasting_part(stored) == _lasting_part(self._known)
        if not is_own and _lasting_part(stored) not in (_lasting_part(session), _lasting_part(Session())):
            SavedLayouts().back_up(stored)
        self.file.save(session)
        self._known, self._has_saved = deepcopy(session), True

    def close(self, session: Session) -> Path | None:
        """Returns the backup that took the session, if the file is another window's."""
        try:
            if not self._is_first and _lasting_part(session) == _lasting_part(self._known):
                return None
            if not self._try_lock():
                return SavedLayouts().back_up(session)
            self.save(session)
            return None
        finally:
            self._lock.unlock()


def _lasting_part(session: Session) -> object:
    """What takes long to make again. The rest changes with every use of a window."""
    return session.tree, session.calibrations, session.layouts


class ArchiveWindows:
    """Opens a folder, a shot or a recording in a window of its own, which closes with this one."""

    def __init__(self, context: Context, new_window: Callable[[Hub, OpenedArchive], QWidget]) -> None:
        self._context, self._new_window = context, new_window
        self.windows: list[QWidget] = []

    def ask_path(self) -> None:
        dialog = QFileDialog(self._context.window, "Open the folder of a recording, a shot or a history")
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(self.open_path)
        self._context.open(dialog)

    def open_path(self, path: str) -> None:
        worker = self._context.poller.workers["opening"]
        worker.submit(partial(open_path, path), self._show, self._context.complain)

    def open_shot(self, shot: ShotInfo) -> None:
        self._context.commands.send(partial(open_shot, shot), self._show, on="opening")

    def open_recording(self, recording: RecordingInfo) -> None:
        self._context.commands.send(partial(open_recording, recording), self._show, on="opening")

    def close_all(self) -> None:
        for window in self.windows:
            if not sip.isdeleted(window):
                window.close()

    def _show(self, found: tuple[Hub, OpenedArchive]) -> None:
        window = self._new_window(*found)
        self.windows = [*(each for each in self.windows if not sip.isdeleted(each)), window]
        window.show()
        window.activateWindow()
