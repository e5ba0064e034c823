"""The parts of the Layout menu that save layouts under names, and open them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from PyQt6.QtWidgets import QMenu

from pipeline.errors import PipelineError
from pipeline.viewer.dialogs.line import Line, LineDialog
from pipeline.viewer.model import edits
from pipeline.viewer.model.saved_layouts import SavedLayout, SavedLayouts
from pipeline.viewer.model.session import Session
from pipeline.viewer.model.session_file import SessionFile
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.sources import menu_text


class Layouts:
    """Its menus are filled as they open, since another window may have saved a layout."""

    def __init__(self, context: Context) -> None:
        self._context, self._saved = context, SavedLayouts()
        self.open_menu = self._menu("Open", self._open)
        self.delete_menu = self._menu("Delete", self._ask_to_delete)

    def ask_name(self) -> None:
        dialog = LineDialog(self._context.window, "Save the layout", "Save", "Name", "Such as Magnetics")
        self._context.ask(dialog, self._submit)

    def _submit(self, name: Line, done: Callable[[object], None], failed: Callable[[str], None]) -> None:
        context = self._context
        try:
            file = SessionFile(self._saved.path_of(name.text))
            save = partial(self._save, file, name.text)
            if not file.path.exists():
                save()
                done(None)
                return
        except (PipelineError, OSError) as error:
            failed(str(error))
            return
        done(None)
        context.confirm(
            "Replace the layout?", f"There is a layout named {name.text}.", "Replace", context.slot(save)
        )

    def _save(self, file: SessionFile, name: str) -> None:
        state = self._context.state
        file.save(Session(state.tree, span_ns=state.live_span_ns))
        self._context.tell(f"Saved the layout as {name}")

    def _open(self, layout: SavedLayout) -> None:
        edits.open_layout(self._context.state, layout.load())

    def _ask_to_delete(self, layout: SavedLayout) -> None:
        context = self._context
        context.confirm(
            "Delete the layout?", f"{layout.title} is deleted.", "Delete", context.slot(layout.delete)
        )

    def _menu(self, title: str, act: Callable[[SavedLayout], None]) -> QMenu:
        menu = QMenu(title, self._context.window)

        def fill() -> None:
            menu.clear()
            groups = self._saved.named(), self._saved.backups()
            for layouts in groups:
                for layout in layouts:
                    menu.addAction(menu_text(layout.title), self._context.slot(partial(act, layout)))
                menu.addSeparator()
            if not any(groups) and (note := menu.addAction("None has been saved")):
                note.setEnabled(False)

        menu.aboutToShow.connect(fill)
        return menu
