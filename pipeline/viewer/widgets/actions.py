"""The menu bar: each thing that a menu, a button or a key can do, and the help sheet that lists them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QAction, QKeySequence, QPalette
from PyQt6.QtWidgets import QDialog, QFormLayout, QHBoxLayout, QMenu, QMenuBar, QWidget

from pipeline.client.trigger import Trigger
from pipeline.errors import PipelineError
from pipeline.viewer.feed.commands import Callback
from pipeline.viewer.model import edits
from pipeline.viewer.model.state import Session
from pipeline.viewer.session.files import SavedLayout, SavedLayouts, SessionFile
from pipeline.viewer.widgets.containers import lay_out, submenu
from pipeline.viewer.widgets.context import Context
from pipeline.viewer.widgets.files import Files
from pipeline.viewer.widgets.forms import LineDialog
from pipeline.viewer.widgets.sources import Sources
from pipeline.viewer.widgets.text import bold_label, menu_text, plain_label

GRIDS = (1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (2, 2), (1, 4), (4, 1)
"""Rows and columns."""
GESTURES = (
    ("Wheel", "Zoom time"),
    ("Drag", "Pan"),
    ("Shift+drag", "Zoom to a range"),
    ("Double-click", "Live, or the whole capture"),
    ("Wheel on an axis", "Change its scale"),
    ("Drag an axis", "Change its offset"),
    ("Double-click an axis", "Auto scale"),
    ("Click a legend", "Its scale on the left"),
    ("Double-click a legend", "Style and scale"),
    ("Drag a legend", "Move the trace"),
    ("Drag a heading", "Swap two panes"),
    ("Drag a signal", "Show it in that pane"),
    ("Drag the history bar", "Move across all that is held"),
    ("Tick a shot", "Overlay it"),
    ("Double-click a shot", "Open it"),
    ("Right-click", "Menu"),
)
COLUMNS = ("View", "File"), ("Pane", "Trigger", "Record", "Sources", "Help")


class Actions(dict[str, QAction]):
    """Every action of the menu bar, by name. Tool bars show the same objects, so all stay in step."""

    def __init__(
        self, context: Context, bar: QMenuBar, files: Files, sources: Sources, ask_path: Callable[[], object]
    ) -> None:
        super().__init__()
        self._context, self.bar = context, bar
        state, navigation, add = context.state, context.state.navigation, self.add
        titles = "File", "View", "Pane", "Trigger", "Record", "Sources", "Help"
        self.menus = {title: submenu(bar, f"&{title}") for title in titles}
        file, view, pane, trigger, _, hub, _ = self.menus.values()

        add(file, "open", "Open a recording or a shot…", "Ctrl+O", ask_path)
        add(file, "save", "Save layout", "Ctrl+S", files.save_session)
        add(file, "csv", "Export CSV…", "Ctrl+E", files.ask_csv)
        add(file, "png", "Save picture…", "Ctrl+P", files.ask_png)
        file.addSeparator()
        add(file, "quit", "Quit", "Ctrl+Q", context.window.close)

        add(view, "live", "Live", "L", navigation.go_live, checks=True)
        add(view, "pause", "Pause", "Space", navigation.toggle_pause, checks=True)
        add(view, "back", "Back", "Backspace", lambda: navigation.back(state.selected.id))
        add(view, "fit", "Fit", "F", partial(edits.fit, state))
        add(view, "in", "Zoom in", "+; =", partial(edits.zoom, state, 1))
        add(view, "out", "Zoom out", "-", partial(edits.zoom, state, -1))
        add(view, "earlier", "Earlier", "Left", partial(edits.pan, state, -1))
        add(view, "later", "Later", "Right", partial(edits.pan, state, 1))
        view.addSeparator()
        add(view, "cursors", "Cursors", "C", partial(edits.toggle_cursors, state), checks=True)
        add(view, "measure", "Measure", "M", partial(edits.toggle_measurements, state), checks=True)
        add(view, "other_cursor", "The other cursor", "J", partial(edits.choose_other_cursor, state))
        for name, text, keys, share in (
            ("cursor_earlier", "Move it earlier", "Shift+Left", -edits.CURSOR_STEP_SHARE),
            ("cursor_later", "Move it later", "Shift+Right", edits.CURSOR_STEP_SHARE),
            ("nudge_earlier", "Nudge it earlier", ",", -edits.CURSOR_NUDGE_SHARE),
            ("nudge_later", "Nudge it later", ".", edits.CURSOR_NUDGE_SHARE),
        ):
            add(view, name, text, keys, partial(edits.move_cursor, state, share))
        view.addSeparator()

        self.layout_menu = QMenu("Layout", bar)
        pane.addMenu(self.layout_menu)
        add(self.layout_menu, "undo", "Undo", "Ctrl+Z", partial(edits.undo, state))
        add(self.layout_menu, "redo", "Redo", "Ctrl+Shift+Z; Ctrl+Y", partial(edits.redo, state))
        self.layout_menu.addSeparator()
        for number, (rows, columns) in enumerate(GRIDS, 1):
            text = f"{rows} \N{MULTIPLICATION SIGN} {columns}"
            text += " (side by side)" * (rows == 1 < columns) + " (stacked)" * (columns == 1 < rows)
            set_grid = partial(edits.set_grid, state, rows, columns)
            add(self.layout_menu, f"grid{number}", text, f"Ctrl+{number}", set_grid)
        self.layout_menu.addSeparator()
        layouts = Layouts(context)
        add(self.layout_menu, "save_as", "Save as…", "Ctrl+Shift+S", layouts.ask_name)
        self.layout_menu.addMenu(layouts.open_menu)
        self.layout_menu.addMenu(layouts.delete_menu)
        add(pane, "next", "Select the next", "N", partial(edits.select_next, state))
        add(pane, "right", "Split side by side", "V", lambda: state.split(state.selected, "right"))
        add(pane, "below", "Split top and bottom", "H", lambda: state.split(state.selected, "bottom"))
        add(pane, "close", "Close", "Ctrl+W", lambda: edits.close_pane(state, state.selected))
        pane.addSeparator()
        add(pane, "pause_pane", "Pause this pane", "P", partial(edits.toggle_selected_pause, state))
        add(pane, "auto", "Auto scale", "U", lambda: edits.auto_scale(state, state.selected))
        for kind in state.kinds.values():
            if kind.shortcut:
                show = partial(self._show_beneath, kind.name)
                add(pane, f"show_{kind.name}", kind.title, kind.shortcut, show)

        add(trigger, "arm", "Arm", "A", self._arm)
        add(trigger, "stop", "Stop", "S", self._toggle_stop, checks=True)
        add(trigger, "force", "Force", "T", partial(self._capture, Trigger.force, "Not forced"))
        add(trigger, "disarm", "Disarm", "D", partial(context.commands.act_on_trigger, Trigger.disarm))
        trigger.addSeparator()
        add(trigger, "captures", "Captures", "K", self._toggle_captures, checks=True)
        self["stop"].setToolTip("Hold the next capture, rather than rearm (S)")
        self["captures"].setToolTip("Show this trigger's captures in place of the live view (K)")

        add(hub, "statistics", "Statistics…", "I", sources.show_statistics)
        if not state.is_private:
            add(hub, "add", "Add a source…", "Ctrl+N", sources.ask_source)
            hub.addMenu(sources.removal_menu)
            add(hub, "keep", "Save sources and calibration on the hub", "", sources.save)
            add(hub, "reload", "Reload them…", "", sources.ask_reload)
            sources.mark_unsaved_on(hub)
        self["save"].setVisible(files.can_save_session)

    def hide_unused(self) -> None:
        """Call once all have been added. A hidden action's keys do nothing either."""
        state, unused = self._context.state, ["Record"] * self._context.state.is_private
        if state.opened:
            unused = ["Trigger", "Record", "Sources"]
            self["live"].setVisible(False)
            self["pause"].setVisible(False)
        for title in unused:
            for action in filter(None, (self.menus[title].menuAction(), *self.menus[title].actions())):
                action.setVisible(False)

    def add(
        self, menu: QMenu, name: str, text: str, keys: str, act: Callable[[], object], *, checks: bool = False
    ) -> QAction:
        self[name] = action = QAction(text, self._context.window)
        action.setShortcuts(QKeySequence.listFromString(keys) if keys else [])
        action.setShortcutContext(Qt.ShortcutContext.WindowShortcut)
        action.setCheckable(checks)
        action.setToolTip(f"{text} ({keys})")
        action.triggered.connect(self._context.slot(act))
        menu.addAction(action)
        return action

    def refresh(self) -> None:
        state = self._context.state
        navigation, status = state.navigation, state.trigger
        checked = {
            "live": navigation.shared.timeline.is_live,
            "pause": navigation.is_paused,
            "cursors": state.session.has_cursors,
            "measure": any(pane.is_measured for pane in state.panes),
            "stop": status.stopped,
            "captures": navigation.shows_captures,
        }
        for name, is_checked in checked.items():
            self[name].setChecked(is_checked)
        self["back"].setEnabled(state.navigation.can_go_back(state.selected.id))
        self["undo"].setEnabled(state.layout_history.can_undo)
        self["redo"].setEnabled(state.layout_history.can_redo)
        self["disarm"].setEnabled(status.state != "idle")

    def _show_beneath(self, kind: str) -> None:
        state = self._context.state
        edits.show_beneath(state, state.selected, state.selected.plots, kind)

    def _arm(self) -> None:
        status = self._context.state.trigger
        if not status.settings.signal and status.state == "idle":
            raise PipelineError("choose the signal to trigger on first")

        def arm(trigger: Trigger) -> None:
            if status.stopped and not status.locked:  # A locked trigger takes no command but this.
                trigger.stop(False)
            trigger.arm()

        self._capture(arm, "Not armed")

    def _capture(self, act: Callable[[Trigger], object], outcome: str) -> None:
        navigation, last = self._context.state.navigation, self._context.state.trigger.last_capture
        self._context.commands.fire_trigger(act, partial(navigation.show_captures, after=last), outcome)

    def _toggle_stop(self) -> None:
        is_stopped = self._context.state.trigger.stopped
        self._context.commands.act_on_trigger(lambda trigger: trigger.stop(not is_stopped))

    def _toggle_captures(self) -> None:
        state = self._context.state
        if state.navigation.shows_captures:
            state.navigation.go_live()
        else:
            state.navigation.show_captures()
            state.navigation.follow_trigger(state.trigger)


class Layouts:
    """Saves layouts under names. Its menus are filled as they open, as other windows save them too."""

    def __init__(self, context: Context) -> None:
        self._context, self._saved = context, SavedLayouts()
        self.open_menu = self._menu("Open", self._open)
        self.delete_menu = self._menu("Delete", self._ask_to_delete)

    def ask_name(self) -> None:
        dialog = LineDialog(self._context.window, "Save the layout", "Save", "Name", "Such as Magnetics")
        self._context.ask(dialog, self._submit)

    def _submit(self, name: str, done: Callback, failed: Callback) -> None:
        context = self._context
        try:
            file = SessionFile(self._saved.path_of(name))
            save = partial(self._save, file, name)
            if not file.path.exists():
                save()
                done(None)
                return
        except (PipelineError, OSError) as error:
            failed(str(error))
            return
        done(None)
        context.confirm(
            "Replace the layout?", f"There is a layout named {name}.", "Replace", context.slot(save)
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
            if not any(groups):
                self._context.add_action(menu, "None has been saved", lambda: None).setEnabled(False)

        menu.aboutToShow.connect(fill)
        return menu


class HelpSheet(QDialog):
    """The sheet of keys and gestures. Its keys are read from the menus, so it cannot fall behind them."""

    def __init__(self, parent: QWidget, menus: Mapping[str, QMenu]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Keys and gestures")
        columns = [_column({title: list(_keys(menus[title])) for title in titles}) for titles in COLUMNS]
        columns.append(_column({"Mouse": GESTURES}))
        lay_out(QHBoxLayout(self), *columns, margins=(20, 12, 20, 18), spacing=36)


def _keys(menu: QMenu) -> Iterator[tuple[str, str]]:
    for action in (each for each in menu.actions() if each.isVisible()):
        inner = action.menu()
        if isinstance(inner, QMenu):
            lines = list(_keys(inner))
            numbered = [keys for keys, _ in lines if keys[-1].isdigit()]
            if numbered:
                yield f"{numbered[0]} to {numbered[-1][-1]}", action.text()
            yield from ((keys, f"{action.text()}: {text}") for keys, text in lines if keys not in numbered)
        elif not action.shortcut().isEmpty():
            keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
            yield keys, action.text().removesuffix("…")


def _column(sections: Mapping[str, Sequence[tuple[str, str]]]) -> QFormLayout:
    form = QFormLayout()
    form.setHorizontalSpacing(16)
    form.setVerticalSpacing(4)
    for title, lines in sections.items():
        if not lines:
            continue
        heading = bold_label(title)
        heading.setContentsMargins(0, 10, 0, 0)
        form.addRow(heading)
        for keys, meaning in lines:
            form.addRow(plain_label(keys, QPalette.ColorRole.Link), plain_label(meaning))
    return form


def toggle_hidden(widget: QWidget) -> None:
    widget.setHidden(not widget.isHidden())
