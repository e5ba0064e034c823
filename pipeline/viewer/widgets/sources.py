"""Adding and removing sources, their statistics, and their signals' calibration."""

from __future__ import annotations

from functools import partial

from PyQt6 import sip
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QMenu

from pipeline.client.hub import SourceInfo
from pipeline.protocol.messages import Unsaved
from pipeline.protocol.settings import Calibration
from pipeline.protocol.source_settings import SourceSettings
from pipeline.text import printable
from pipeline.viewer.dialogs.calibration import CalibrationDialog
from pipeline.viewer.dialogs.source import SourceDialog
from pipeline.viewer.dialogs.statistics import StatisticsDialog
from pipeline.viewer.model.catalogue import Entry, source_title
from pipeline.viewer.model.unsaved import reload_text, unsaved_count, unsaved_lines
from pipeline.viewer.widgets.context import Context

MENU_CHARACTERS = 80


def menu_text(text: str) -> str:
    """In a menu, `&` would mark a key."""
    return text[:MENU_CHARACTERS].replace("&", "&&")


class _Adding:
    """Keeps the dialog open until the producer has answered, with the hub's advice if it has not."""

    def __init__(self, context: Context) -> None:
        dialog = SourceDialog(context.window)
        self._context, self.dialog = context, dialog
        self._added: tuple[str, SourceSettings] | None = None
        """The id and the settings of the source that the dialog has added."""
        dialog.submitted.connect(self._add)
        dialog.remove.clicked.connect(self._take_back)
        # A signal keeps a partial alive, and so this, but not a bound method.
        follow = partial(self._follow)
        context.poller.listed.connect(follow)
        dialog.finished.connect(lambda _: context.poller.listed.disconnect(follow))

    def _add(self, settings: SourceSettings) -> None:
        dialog = self.dialog
        if self._added and self._added[1] == settings:
            dialog.setEnabled(True)
            return

        def done(source_id: str) -> None:
            if not sip.isdeleted(dialog):
                self._added = source_id, settings
                dialog.show_progress(settings.addr, ())

        def failed(reason: str) -> None:
            (self._context.complain if sip.isdeleted(dialog) else dialog.refuse)(reason)

        self._take_back()
        self._context.commands.add_source(settings, done, failed)

    def _take_back(self) -> None:
        if self._added:
            # It fails only if a colleague has removed it first.
            self._context.commands.remove_source(self._added[0], lambda _: None)
        self._added = None
        self.dialog.hide_progress()

    def _follow(self) -> None:
        if self._added is None:
            return
        source_id, settings = self._added
        for source in self._context.state.sources:
            if (source.id, source.addr) != (source_id, settings.addr):
                continue
            if source.state == "connected":
                self._added = None
                self._context.tell(f"Receiving {source_title(source)}")
                self.dialog.accept()
            else:
                self.dialog.show_progress(source.addr, source.notes)


class Sources:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._statistics: StatisticsDialog | None = None
        self.removal_menu = QMenu("Remove a source", context.window)
        self.removal_menu.aboutToShow.connect(self._list_for_removal)
        context.poller.listed.connect(self._refresh)

    def show_statistics(self) -> None:
        self._statistics = self._statistics or StatisticsDialog(self._context.window)
        self._statistics.show_sources(self._context.state.sources)
        self._statistics.show()
        self._statistics.activateWindow()

    def ask_source(self) -> None:
        self._context.open(_Adding(self._context).dialog)

    def ask_calibration(self, entry: Entry) -> None:
        present = entry.calibration or Calibration(source=entry.info.source_label, signal=entry.info.name)
        self._context.ask(
            CalibrationDialog(self._context.window, present, entry.info.unit),
            self._context.commands.calibrate,
        )

    def ask_removal(self, source: SourceInfo) -> None:
        text = f"Remove {source_title(source)}? Its samples are lost, for every user of this hub."
        remove = partial(self._context.commands.remove_source, source.id)
        self._context.confirm("Remove a source", text, "&Remove", remove)

    def save(self) -> None:
        self._context.commands.save_sources(
            lambda path: self._context.tell(f"The hub saved {printable(path)}")
        )

    def ask_reload(self) -> None:
        context = self._context
        reload = partial(
            context.commands.reload_sources, lambda path: context.tell(f"The hub reloaded {printable(path)}")
        )

        def ask(unsaved: Unsaved) -> None:
            context.confirm("Reload the sources file", reload_text(unsaved), "&Reload", reload)

        context.commands.ask_unsaved(ask)

    def mark_unsaved_on(self, menu: QMenu) -> None:
        """Its title counts what a restart would undo, and its last lines name those things."""
        title, lines = menu.title(), list[QAction]()

        def mark() -> None:
            unsaved = self._context.state.unsaved
            count = unsaved_count(unsaved)
            menu.setTitle(f"{title} ({count:,} unsaved)" if count else title)
            while lines:
                sip.delete(lines.pop())
            for text in ["A restart of the hub undoes these:", *unsaved_lines(unsaved)] if count else ():
                lines.append(line := QAction(menu_text(text), menu))
                line.setEnabled(False)
                menu.addAction(line)

        menu.addSeparator()
        self._context.poller.stored.unsaved_changed.connect(mark)

    def _refresh(self) -> None:
        self.removal_menu.setEnabled(bool(self._context.state.sources))
        if self._statistics and self._statistics.isVisible():
            self._statistics.show_sources(self._context.state.sources)

    def _list_for_removal(self) -> None:
        self.removal_menu.clear()
        for source in self._context.state.sources:
            self.removal_menu.addAction(menu_text(source_title(source)), partial(self.ask_removal, source))
