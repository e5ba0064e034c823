"""Adding and removing sources, their statistics, and their signals' calibration."""

from __future__ import annotations

from functools import partial

from PyQt6.QtWidgets import QMenu

from pipeline.bus.settings import Calibration
from pipeline.client.hub import SourceInfo
from pipeline.text import printable
from pipeline.viewer.dialogs.calibration import CalibrationDialog
from pipeline.viewer.dialogs.source import SourceDialog
from pipeline.viewer.dialogs.statistics import StatisticsDialog
from pipeline.viewer.model.catalogue import Entry, source_title
from pipeline.viewer.widgets.context import Context

MENU_CHARACTERS = 80


def menu_text(text: str) -> str:
    """In a menu, `&` would mark a key."""
    return text[:MENU_CHARACTERS].replace("&", "&&")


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
        self._context.ask(SourceDialog(self._context.window), self._context.commands.add_source)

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

    def _refresh(self) -> None:
        self.removal_menu.setEnabled(bool(self._context.state.sources))
        if self._statistics and self._statistics.isVisible():
            self._statistics.show_sources(self._context.state.sources)

    def _list_for_removal(self) -> None:
        self.removal_menu.clear()
        for source in self._context.state.sources:
            self.removal_menu.addAction(menu_text(source_title(source)), partial(self.ask_removal, source))
